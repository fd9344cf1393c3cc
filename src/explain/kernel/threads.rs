//! The words for threads that race, or that fail to meet.

use super::teller::{Teller, does};
use crate::emulator::{Apart, Race, Skip, Verb, Wait};
use crate::explain::finding::Words;

pub fn race(teller: &mut Teller, thread: &str, race: &Race) -> Words {
    let Race { touch, other, apart, is_same_value, is_stale } = race;
    let other_thread = teller.thread(other.thread);
    teller.relate(other.line, &format!("{other_thread} {} it here", does(other.verb)));
    if *is_stale {
        return Words::new(
            format!(
                "{thread} {}, and {other_thread} {} it. The load goes through the read-only cache, as with __ldg or a const __restrict__ pointer, and no barrier makes that cache see this launch's stores. It may give the old value, with no error.",
                teller.touching(touch),
                does(other.verb)
            ),
            "Use a plain load, with no __ldg or __restrict__, for memory that the same launch writes.",
        );
    }
    let what = format!(
        "{thread} {}, and {other_thread} {} it, with nothing to order the two.",
        teller.touching(touch),
        does(other.verb)
    );
    if *is_same_value {
        return Words::new(
            format!(
                "{what} Every store writes the same value, so this is harmless on today's GPUs, but it is still a race."
            ),
            "Let one thread store it, or use an atomic.",
        );
    }
    let (why, order) = match apart {
        Apart::Lanes => (
            "Threads of one warp need not run in lockstep",
            "Put __syncthreads(), or within one warp __syncwarp(), between the two accesses.",
        ),
        Apart::Warps => (
            "Warps run in no set order",
            "Put __syncthreads() between the two accesses, where every thread reaches it.",
        ),
        Apart::Blocks => (
            "Blocks run in no set order, and __syncthreads() does not reach between them",
            "Write to a separate array, or split the work into two launches. A flag or a lock needs __threadfence() and atomics of the whole device.",
        ),
    };
    let is_update = other.line == teller.mistake.found.line && ![touch.verb, other.verb].contains(&Verb::Atomic);
    let atomics = match (is_update, touch.memory.is_shared() || *apart == Apart::Blocks) {
        (false, _) => "",
        (true, true) => " If many threads update one place, use an atomic, such as atomicAdd.",
        (true, false) => {
            " If many threads update one place, use an atomic, such as atomicAdd. If they read each other's elements, write to a separate array."
        }
    };
    Words::new(
        format!("{what} {why}, so the result may change from run to run, with no error."),
        format!("{order}{atomics}"),
    )
}

pub fn divergent_barrier(teller: &mut Teller, thread: &str, skip: Skip) -> Words {
    let what = match skip {
        Skip::Ends { branch_line } => {
            // A later line is only the last branch that the thread met on its way out.
            if branch_line <= teller.mistake.found.line {
                teller.relate(branch_line, "the threads part here");
            }
            format!("{thread} skips this barrier, while others of its block wait at it.")
        }
        Skip::OtherBarrier { line } => {
            teller.relate(line, "the others wait here");
            "Part of a block waits at this barrier, while the rest waits at another.".into()
        }
        Skip::OwnLane { mask } => {
            return Words::new(
                format!(
                    "{thread} makes this call with the mask {mask:#010x}, which leaves out its own lane. That is undefined: the others do not wait for it, and the warp may hang or fault."
                ),
                "Name exactly the lanes that make the call: take the mask from __ballot_sync of the branch's own condition.",
            );
        }
    };
    Words::new(
        format!("{what} That is undefined: the block may hang, or go on before all its threads are ready."),
        "Move __syncthreads() out of the branch or loop, so that every thread of the block reaches it as often as the others.",
    )
}

pub fn deadlock(teller: &mut Teller, thread: &str, wait: Wait, other_lines: &[u32]) -> Words {
    other_lines.iter().for_each(|&line| teller.relate(line, "other threads wait here"));
    let (what, fix) = match wait {
        Wait::Lanes(missing) => (
            format!("for lanes {missing:#010x} of its warp, which its mask names but which never come"),
            "Let every lane in the mask make this call, or name only those that do: take the mask from __ballot_sync before the branch.",
        ),
        Wait::Spinning { blocks_not_started: 0 } => (
            "in this loop for a value that no running thread will ever store".into(),
            "See that the thread which sets the flag, or releases the lock, is not itself waiting.",
        ),
        Wait::Spinning { blocks_not_started } => (
            format!(
                "in this loop, and so do as many blocks as a large GPU holds, so the other {blocks_not_started} never start"
            ),
            "Blocks cannot wait for each other. Split the work into two launches.",
        ),
        Wait::Barrier => (
            "at this barrier for threads that never come".into(),
            "Give every thread the same barrier and the same count.",
        ),
    };
    Words::new(format!("{thread} waits {what}. The kernel may never end."), fix)
}
