//! The words for a race inside a kernel, by its cause.

use super::race_causes::{RaceCause, Slip};
use super::reporter::{Reporter, thread_verb};
use crate::emulator::{Apart, CopyFault, Race, Verb};
use crate::explain::cure::Cure;
use crate::explain::finding::Words;
use crate::explain::names::AXES;

pub fn words(reporter: &mut Reporter, thread: &str, race: &Race) -> Words {
    let Race { touch, other, apart, is_same_value, is_stale, copy, .. } = race;
    if let Some(fault) = copy {
        return race_with_copy(reporter, thread, race, *fault);
    }
    let other_thread = reporter.thread(other.thread);
    reporter.add_related(other.line, &format!("{other_thread} {} it here", thread_verb(other.verb)));
    if *is_stale && reporter.mistake.is_at_texture {
        return Words::new(
            format!(
                "{thread} {}, and {other_thread} {} it. Textures and surfaces are read through a cache, and no barrier makes that cache see this launch's stores. It may give the old value, with no error.",
                reporter.access(touch),
                thread_verb(other.verb)
            ),
            "Read it in a later launch, or write to a second array and swap the two between launches.",
        );
    } else if *is_stale {
        return Words::new(
            format!(
                "{thread} {}, and {other_thread} {} it. The load goes through the read-only cache, as with __ldg or a const __restrict__ pointer, and no barrier makes that cache see this launch's stores. It may give the old value, with no error.",
                reporter.access(touch),
                thread_verb(other.verb)
            ),
            "Use a plain load, with no __ldg or __restrict__, for memory that the same launch writes.",
        )
        .cured_by(Cure::PlainLoad);
    }
    let what = format!("{thread} {}, and {other_thread} {} it", reporter.access(touch), thread_verb(other.verb));
    let array = reporter.array(&touch.memory);
    if let Some(RaceCause::SameIndex(slip)) = reporter.mistake.race {
        return same_index(reporter, &what, slip, *is_same_value);
    } else if *is_same_value {
        return Words::new(
            format!(
                "{what}, with nothing to order the two. Every store writes the same value, so this is harmless on today's GPUs, but it is still a race."
            ),
            "Let one thread store it, or use an atomic.",
        );
    }
    let why = match apart {
        Apart::Lanes => "Threads of one warp need not run in lockstep",
        Apart::Warps => "Warps run in no set order",
        Apart::Blocks => "Blocks run in no set order, and __syncthreads() does not reach between them",
    };
    let barrier = if reporter.mistake.is_in_lockstep { "__syncwarp()" } else { "__syncthreads()" };
    let unordered = format!(
        "{what}, with nothing to order the two. {why}, so the result may change from run to run, with no error."
    );
    let lines = [other.line.min(reporter.mistake.found.line), other.line.max(reporter.mistake.found.line)];
    let cause = reporter.mistake.race.unwrap_or(match apart {
        Apart::Blocks => RaceCause::BetweenBlocks,
        _ => RaceCause::NoBarrier { lines, between: true, at_loop_end: false },
    });
    match cause {
        RaceCause::Update { line } => Words::new(
            format!("{what}. Each loads the old value and stores its own result, with nothing to order the two, so updates are lost, with no error."),
            "Make the update one atomic step: atomicAdd for a sum or a count, atomicMax or atomicMin for an extreme. If the old value is needed, use the one that the atomic returns.",
        )
        .cured_by(Cure::Atomic { line }),
        RaceCause::CheckThenAct => Words::new(
            format!("{what}. The plain load and the atomic are two steps, and other threads can come between them, with no error."),
            "Decide from the value that the atomic returns, with no load before it. Or repeat an atomicCAS until it finds the value that was loaded.",
        ),
        RaceCause::Reread => Words::new(
            format!("{what}. Other threads can change it between the atomic and this load, so several get the same slot, with no error."),
            "Take the index from the value that the atomic returns, as in `int slot = atomicAdd(counter, 1)`. That is the count from before, and no other thread gets it.",
        ),
        RaceCause::OnePlace | RaceCause::SameIndex(_) => Words::new(
            format!("{what}. They store different values, and whichever comes last stays, with no error."),
            "Give each thread an element of its own. If their values are meant to be combined, use an atomic such as atomicAdd, or reduce them first and let one thread store the result.",
        ),
        RaceCause::InPlace { .. } if let Some([input, output]) = &reporter.mistake.aliases => Words::new(
            format!("{what}. `{input}` and `{output}` are the same array, so the kernel changes it while other threads still need its old values. They may get either, with no error."),
            format!("Pass a second array for `{output}`, and take the results from there. If the work has several rounds, swap the two between launches."),
        ),
        RaceCause::InPlace { .. } if *apart == Apart::Blocks => Words::new(
            format!("{what}. The kernel changes {array} in place, while other threads still need its old values. {why}, so they may get either, with no error."),
            format!("Write the results to a second array, so that the launch only reads {array}. If the work has several rounds, make each a launch, and swap the two arrays between them."),
        ),
        RaceCause::InPlace { line } => Words::new(
            format!("{what}. The statement changes {array} in place, while other threads still need its old values. {why}, so they may get either, with no error."),
            format!("Split the statement: load into a local variable, call {barrier}, store, and call {barrier} again before the next load. Keep those calls outside any branch that only some threads take.{} Or write to a second array.", if *apart == Apart::Lanes && !reporter.mistake.is_in_lockstep { " If a single warp does this work, use __syncwarp() for both, inside that warp's branch." } else { "" }),
        )
        .cured_by(Cure::SplitUpdate { line }),
        RaceCause::NoBarrier { lines, between, at_loop_end } => {
            let [first, second] = lines.map(|line| reporter.line(line));
            let gap = if lines[0] == lines[1] { "between the two accesses".into() } else { format!("between {first} and {second}") };
            let place = match (between, at_loop_end) {
                (true, true) => format!("{gap}, and again at the end of the loop's body"),
                (false, true) => format!("at the end of the loop's body, after {second}, so that no thread starts the next round early"),
                _ => gap,
            };
            Words::new(unordered, format!("Put {barrier} {place}. It must be outside any branch that only some of these threads take."))
                .cured_by(Cure::Barrier { lines })
        }
        RaceCause::Lockstep => Words::new(
            unordered,
            "Keep each lane's sum in a variable, and add the others' with __shfl_down_sync. Or split every step: load into the variable, call __syncwarp(), store it, and call __syncwarp() again.",
        ),
        RaceCause::Handshake => Words::new(
            unordered,
            "A flag, a lock or a ticket only orders other memory with fences. Call __threadfence() after writing the data and before the atomic that sets the flag or unlocks, and again after the atomic that sees the flag or locks. If other threads of the block write the data, call __syncthreads() before that atomic too.",
        ),
        RaceCause::BesideAtomics(Verb::Store) => Words::new(
            unordered,
            format!("Take the plain store out of this kernel. Give {array} its first value before the launch, as with cudaMemset."),
        ),
        RaceCause::BesideAtomics(_) => Words::new(
            unordered,
            format!("{array} is only complete once every block has ended. Read it in a second launch, or on the host."),
        ),
        RaceCause::BetweenBlocks => Words::new(
            unordered,
            "Split the kernel into two launches, so that every block has finished the one access before any makes the other. To pass data within one launch takes a flag that is set and read by atomics, with __threadfence() on both sides.",
        ),
    }
}

/// `what` names the two accesses.
fn same_index(reporter: &mut Reporter, what: &str, slip: Slip, is_same_value: bool) -> Words {
    let shape = reporter.mistake.shape;
    let usual = |axis: usize| format!("blockIdx.{0} * blockDim.{0} + threadIdx.{0}", AXES[axis]);
    let (why, fix, cure) = match slip {
        Slip::BlocksOverlap { axis, step, line } => {
            if let Some(line) = line.filter(|&line| line != reporter.mistake.found.line) {
                reporter.add_related(line, &format!("blockIdx.{} is added here", AXES[axis]));
            }
            (
                format!("each block starts only {step} after the last, but has {} threads", shape.block[axis]),
                format!("Multiply blockIdx.{0} by blockDim.{0}: the index is `{1}`.", AXES[axis], usual(axis)),
                Some(Cure::BlockOffset { axis }),
            )
        }
        Slip::IgnoresBlock(axis) => (
            format!("it leaves out blockIdx.{}, and the grid has {} blocks that way", AXES[axis], shape.grid[axis]),
            format!("Give each block its own part, with `{}`. If the blocks' results are meant to be added up there, use atomicAdd.", usual(axis)),
            Some(Cure::BlockOffset { axis }),
        ),
        Slip::IgnoresThread(axis) => (
            format!("it leaves out threadIdx.{}, and a block has {} threads that way", AXES[axis], shape.block[axis]),
            format!("Use threadIdx.{} in the index too, or launch blocks that are 1 in that dimension.", AXES[axis]),
            None,
        ),
        Slip::RowsOverlap { length, axis } if let Some(width) = untested_width(reporter, length, axis) => (
            format!("rows are `{width}` long, but threads past that go on into the next row"),
            "Let a thread go on only if each of its coordinates is inside, as in `if (x >= width || y >= height) return;`. With && there, or with only the whole index tested, these get through.".into(),
            None,
        ),
        Slip::RowsOverlap { length, .. } => (
            format!("its rows start only {length} apart, and run into each other"),
            "In `row * width + column`, the factor must be the length of this array's own rows, and the column must be tested against that length. In a transpose, the result's rows are as long as the input has rows.".into(),
            None,
        ),
    };
    let so = if is_same_value {
        "Their values agree, but other elements may be left out"
    } else {
        "One result is lost, with no error"
    };
    Words::new(format!("{what}. The two compute the same index: {why}. {so}."), fix).cured_by(cure)
}

/// The parameter that is the rows' length, if the grid was rounded up from it. Then the factor is right.
fn untested_width<'a>(reporter: &Reporter<'a>, length: u64, axis: usize) -> Option<&'a str> {
    let (shape, numbers) = (reporter.mistake.shape, &reporter.mistake.numbers);
    let threads = u64::from(shape.grid[axis]) * u64::from(shape.block[axis]);
    let fits_grid = |size: u64| size.next_multiple_of(shape.block[axis].into()) == threads;
    let (name, size) = numbers.iter().filter(|it| fits_grid(it.1 as u64)).max_by_key(|it| it.1)?;
    (*size as u64 == length).then_some(name)
}

fn race_with_copy(reporter: &mut Reporter, thread: &str, race: &Race, fault: CopyFault) -> Words {
    let (Race { touch, other, .. }, is_own) = (race, race.other.thread == reporter.mistake.found.thread);
    let (other_thread, access) = (reporter.thread(other.thread), reporter.access(touch));
    let copy =
        if is_own { "its own asynchronous copy".into() } else { format!("an asynchronous copy by {other_thread}") };
    let so = if touch.verb == Verb::Load { "it may get the old value" } else { "either may land last" };
    if fault != CopyFault::TooSoon {
        reporter.add_related(other.line, "the copy begins here");
    }
    match fault {
        CopyFault::TooSoon => {
            reporter.add_related(other.line, &format!("{other_thread} {} it here", thread_verb(other.verb)));
            Words::new(
                format!(
                    "{thread} begins an asynchronous copy to {}, and {other_thread} {} it, with nothing to order the two. The copy may land at once, while that stage is still in use.",
                    reporter.place(touch),
                    thread_verb(other.verb)
                ),
                "Put __syncthreads() between the last use of a stage and the copy that fills it again. With a cuda::pipeline, call consumer_release() after the one and producer_acquire() before the other. With mbarriers, wait for one that the readers arrive at when they are done.",
            )
        }
        CopyFault::NoBarrier { wait_line } => {
            reporter.add_related(wait_line, &format!("{other_thread} waits for it here"));
            Words::new(
                format!(
                    "{thread} {access}, which {copy} fills. A thread's wait covers only its own copies, and no barrier comes between that wait and this access, so {so}, with no error."
                ),
                "Wait for the copy first, and put __syncthreads() after that wait. A barrier before the wait does not help. If an mbarrier waits for the copy, wait for that phase here.",
            )
        }
        CopyFault::SourceChanged => Words::new(
            format!(
                "{thread} {access} while {copy} from it may still be in flight. A copy may read at any time until its wait, so it may get the new value, with no error."
            ),
            "Have the thread that copies wait for the copy before anything changes its source, with __syncthreads() after that wait if another thread does.",
        ),
        CopyFault::OthersWait => Words::new(
            format!(
                "{thread} {access}, which {copy} fills. Other warps have waited for that copy, but not this one, so {so}, with no error."
            ),
            "Have every thread that uses the data wait for the mbarrier's phase, or put __syncthreads() after the wait.",
        ),
        CopyFault::NoWait => Words::new(
            format!(
                "{thread} {access} while {copy} to it is still in flight. Nothing has waited for that copy, so {so}, with no error."
            ),
            format!(
                "Have the thread that copies wait first: with cp.async.wait_all, or by committing the copy and then a wait that leaves only later groups pending (__pipeline_wait_prior, cp.async.wait_group, consumer_wait).{}",
                if is_own {
                    ""
                } else {
                    " Then put __syncthreads() after that wait, since a barrier alone does not wait for copies."
                }
            ),
        ),
    }
}
