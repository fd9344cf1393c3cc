//! Which words go with which mistake inside a kernel.

use super::mistake::{InKernel, classify};
use super::teller::Teller;
use super::{access, threads};
use crate::emulator::{Found, KernelMistake, Race, Side};
use crate::explain::finding::{Finding, InSource, RaceSides, Words};
use crate::explain::names::{Scene, capitalized};
use crate::rules::Site;
use crate::units::Bytes;

pub fn explain_in_kernel(scene: Scene, at: Site, mistake: &InKernel) -> Finding {
    let Found { line, thread, count, ref also_at, .. } = mistake.found;
    let mut teller = Teller { scene, mistake, related: Vec::new() };
    let Words { message, fix } = words(&mut teller);
    let race = match &mistake.found.mistake {
        KernelMistake::Race(Race { touch, other, .. }) => {
            Some(RaceSides { place: teller.place(touch), sides: [Side { thread, line, verb: touch.verb }, *other] })
        }
        _ => None,
    };
    let mut related = teller.related;
    related.extend(also_at.iter().map(|&line| (line, "and again here".to_owned())));
    related.retain(|(line, _)| *line != 0);
    let (kind, severity) = classify(&mistake.found.mistake);
    let source = InSource { line, related, thread: thread.index, block: thread.block, count, race };
    Finding { kind, severity, at, message, fix, source: Some(source) }
}

fn words(teller: &mut Teller) -> Words {
    use KernelMistake::*;
    let found = &teller.mistake.found;
    let thread = capitalized(teller.thread(found.thread));
    match &found.mistake {
        OutOfBounds { touch, furthest } => access::out_of_bounds(teller, &thread, touch, *furthest),
        Wild { verb, origin, shared_name } => access::wild(teller, &thread, *verb, *origin, shared_name),
        Misaligned(touch) => access::misaligned(teller, &thread, touch),
        NullPointer { verb, origin } => access::null_pointer(teller, &thread, *verb, *origin),
        HeapExhausted { bytes, heap_bytes, used_line } => {
            access::heap_exhausted(teller, *bytes, *heap_bytes, *used_line)
        }
        UseAfterFree { touch, freed_line } => access::use_after_free(teller, &thread, touch, *freed_line),
        HostMemory(touch) => access::host_memory(teller, &thread, touch),
        StoreToConstant(touch) => Words::new(
            format!("{thread} {}, which kernels can only read.", teller.touching(touch)),
            "Keep what kernels write in a __device__ variable or in device memory.",
        ),
        BadFree { why, first_line } => access::bad_free(teller, &thread, *why, *first_line),
        Undefined { value, used_as, used_line } => access::undefined(teller, &thread, value, *used_as, *used_line),
        Race(race) => threads::race(teller, &thread, race),
        DivergentBarrier(skip) => threads::divergent_barrier(teller, &thread, *skip),
        Deadlock { wait, other_lines } => threads::deadlock(teller, &thread, *wait, other_lines),
        AssertionFailed(text) => Words::new(
            format!(
                "{thread} finds that `{text}` is false. The kernel stops, and every CUDA call after the next wait fails."
            ),
            "Mend what the assertion guards against: the launch's arguments, or the code before it.",
        ),
        Trap => Words::new(
            format!("{thread} reaches a trap. The kernel stops, and every CUDA call after the next wait fails."),
            "Mend what leads here. The compiler also puts a trap where code is sure to be undefined.",
        ),
        StackOverflow { depth, stack_bytes } => Words::new(
            format!(
                "{thread} is {depth} calls deep, which overflows its stack of {}, so the kernel faults.",
                Bytes(*stack_bytes)
            ),
            "See that the recursion ends, or make it a loop. cudaLimitStackSize gives threads more stack.",
        ),
        Endless => Words::new(
            format!("{thread} was still in this loop when the emulator's budget ran out. It may never end."),
            "Check that the loop's condition can become false: an unsigned index is never below 0, and a flag that another thread sets must be volatile or atomic.",
        ),
    }
}
