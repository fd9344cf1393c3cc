//! Takes in the mistakes that the emulator found: what each does to the launch, and who is to blame.

use crate::device::{self, Cause, Launch};
use crate::emulator::{KernelMistake, Run};
use crate::explain::InKernel;
use crate::rules::Base;
use crate::scenario::model::machine::Machine;
use crate::scenario::model::step::Step;

/// Gives the cause of each of the run's undefined values.
pub fn report(step: &mut Step, launch: &Launch, run: &Run) -> Vec<Cause> {
    let undefined = step.machine.device.trace_undefined(step.at, launch.shape, run);
    for found in &run.found {
        if let KernelMistake::Undefined { used_as, used_line, .. } = found.mistake {
            if let Some(index) = run.undefined_behind(found) {
                step.blame_undefined(undefined[index], used_as, used_line);
            }
            continue;
        }
        // The runner is confined, so a launch need not be withheld for what it does wrong.
        device::add_fault(&mut step.machine.cuda, &found.mistake, &mut step.effect);
        let mistake = launch.describe(found);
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
