//! Takes in the mistakes that the emulator found: what each does to the launch, and who is to blame.

use super::arguments::Passed;
use crate::device::Cause;
use crate::emulator::{Found, KernelMistake, Memory, Program, Run, Touch};
use crate::explain::InKernel;
use crate::rules::{Base, Odds, Status};
use crate::scenario::model::machine::Machine;
use crate::scenario::model::step::Step;
use crate::scenario::plan::SourceLaunch;

/// Gives the cause of each of the run's undefined values.
pub fn report(step: &mut Step, program: &Program, launch: &SourceLaunch, passed: &[Passed], run: &Run) -> Vec<Cause> {
    let described = |found: &Found| InKernel::new(found.clone(), launch.shape());
    let undefined = step.machine.device.trace_undefined(step.at, launch.shape(), run);
    let slots = program.parameters(&launch.lowered_name).unwrap_or_default();
    let argument_at = |offset: u32| {
        let is_there = |it: &&Passed| u64::from(slots[it.position.0].offset) + it.position.1 == u64::from(offset);
        passed.iter().find(is_there).map(|argument| argument.pointer)
    };
    for found in &run.found {
        if let KernelMistake::Undefined { used_as, used_line, .. } = found.mistake {
            if let Some(index) = run.undefined_behind(found) {
                step.blame_undefined(undefined[index], used_as, used_line);
            }
            continue;
        }
        add_effect(step, &found.mistake);
        let mistake = InKernel { argument: found.mistake.parameter_offset().and_then(argument_at), ..described(found) };
        if !has_earlier_cause(step, &mistake) {
            step.machine.causes.record_in_kernel(step.at, mistake);
        }
    }
    undefined
}

/// A null argument may come from an allocation that failed, or that went into another copy of the pointer.
fn has_earlier_cause(step: &mut Step, mistake: &InKernel) -> bool {
    let (KernelMistake::NullPointer { .. }, Some(pointer)) = (&mistake.found.mistake, mistake.argument) else {
        return false;
    };
    let Machine { lints, causes, names, .. } = step.machine;
    match pointer.place.base {
        Base::Allocation(id) => causes.explains_null(id),
        _ => lints
            .repointings
            .blame_null(pointer, step.at, names)
            .map(|(at, cause)| causes.record(at, cause, names))
            .is_some(),
    }
}

fn add_effect(step: &mut Step, mistake: &KernelMistake) {
    use KernelMistake::*;
    let fault = match mistake {
        OutOfBounds { touch: touch @ Touch { memory: Memory::Global(_), .. }, furthest } => {
            return ask_the_rules(step, touch, *furthest);
        }
        UseAfterFree { touch, .. } | HostMemory(touch) => {
            return ask_the_rules(step, touch, touch.offset + i64::from(touch.bytes));
        }
        NullPointer { .. } => (Status::IllegalAddress, Odds::Certain),
        Misaligned(_) => (Status::MisalignedAddress, Odds::Certain),
        AssertionFailed(_) => (Status::Assert, Odds::Certain),
        Trap => (Status::LaunchFailed, Odds::Certain),
        Wild { .. } | HeapExhausted { .. } | StackOverflow { .. } => (Status::IllegalAddress, Odds::Likely),
        OutOfBounds { .. } if mistake.is_far_past_shared_memory() => (Status::IllegalAddress, Odds::Likely),
        OutOfBounds { .. } | StoreToConstant(_) | BadFree { .. } | DivergentBarrier(_) | Deadlock { .. } => {
            step.effect.undefined_after = true;
            return Status::KERNEL_FAULTS.into_iter().for_each(|fault| step.machine.cuda.errors.allow(fault));
        }
        Undefined { .. } | Race(_) | Endless => return,
    };
    step.effect.fault(fault.0, fault.1);
}

/// They know what such an access usually does on a GPU. The runner is confined, so it need not be withheld.
fn ask_the_rules(step: &mut Step, touch: &Touch, end: i64) {
    let Memory::Global(id) = touch.memory else { return };
    let start = step.machine.start_of(id);
    let effect = touch.usual_effect(&step.machine.cuda, start, end);
    effect.fault.into_iter().for_each(|(status, odds)| step.effect.fault(status, odds));
    step.effect.stray_stores.extend(effect.stray_stores);
    step.effect.undefined_after |= effect.undefined_after;
    if effect.undefined_after {
        step.machine.cuda.errors.allow(Status::IllegalAddress);
    }
}
