//! What a launch's results mean, whichever front end made it: its faults, its excuses and its undefined values.

use super::causes::{Cause, Causes};
use super::command::Launch;
use super::memory::DeviceMemory;
use crate::emulator::{KernelMistake, Memory, Misuse, Run, Stop, Touch, Wait};
use crate::rules::{AllocationId, Context, Effect, Odds, Operand, Place, Pointer, Site, Status};

pub struct Device {
    pub memory: DeviceMemory,
    pub causes: Causes,
}

impl Device {
    pub fn new(memory_bytes: u64) -> Self {
        Self { memory: DeviceMemory::new(memory_bytes), causes: Causes::default() }
    }

    /// The cause of each of a launch's undefined values. Call it before the launch's stores are committed.
    pub fn trace_undefined(&mut self, at: Site, launch: &Launch, run: &Run) -> Vec<Cause> {
        let mut causes = Vec::new();
        for (index, value) in run.undefined.iter().enumerate() {
            let loaded = value.mistake.undefined_at().map(|(id, offset)| {
                let known = self.memory.contents(id).and_then(|contents| contents.undefined.cause_at(offset as usize));
                known.unwrap_or(Cause::Unwritten(id))
            });
            causes.push(match value.is_explained_by(&run.found) {
                true => Cause::Reported,
                false => self.causes.trace(at, index, value.line, loaded, || launch.describe(run, value)),
            });
        }
        causes
    }
}

/// Adds what the mistake does to the launch on a GPU.
pub fn add_fault(cuda: &mut Context, mistake: &KernelMistake, effect: &mut Effect) {
    use KernelMistake::*;
    let (status, odds) = match *mistake {
        OutOfBounds { touch: ref touch @ Touch { memory: Memory::Global(id), .. }, furthest } => {
            return add_access_fault(cuda, id, touch, furthest, effect);
        }
        UseAfterFree { ref touch, .. } | HostMemory(ref touch) => {
            if let Memory::Global(id) = touch.memory {
                add_access_fault(cuda, id, touch, touch.offset + i64::from(touch.bytes), effect);
            }
            return;
        }
        NullPointer { .. } | Texture(Misuse::Place { .. }) => (Status::IllegalAddress, Odds::Certain),
        Misaligned(_) | Texture(Misuse::Alignment { .. }) => (Status::MisalignedAddress, Odds::Certain),
        AssertionFailed(_) => (Status::Assert, Odds::Certain),
        Trap => (Status::LaunchFailed, Odds::Certain),
        Wild { .. } | HeapExhausted { .. } | StackOverflow { .. } | Texture(Misuse::Handle) => {
            (Status::IllegalAddress, Odds::Likely)
        }
        OutOfBounds { .. } if mistake.is_far_past_shared_memory() => (Status::IllegalAddress, Odds::Likely),
        OutOfBounds { .. } | StoreToConstant(_) | BadFree { .. } | DivergentBarrier(_) | Deadlock { .. } => {
            effect.undefined_after = true;
            return Status::KERNEL_FAULTS.into_iter().for_each(|fault| cuda.errors.allow(fault));
        }
        Undefined { .. } | Race(_) | Endless => return,
        Texture(Misuse::Object { .. } | Misuse::Geometry { .. } | Misuse::Type { .. }) => return,
    };
    effect.fault(status, odds);
}

/// The rules know what a bad access to global memory usually does, if it goes on to the byte `end`.
fn add_access_fault(cuda: &mut Context, id: AllocationId, touch: &Touch, end: i64, effect: &mut Effect) {
    // The rules' own mistakes are dropped, so the pointer needs no name.
    let usual = touch.usual_effect(cuda, Pointer { place: Place::start_of(id), operand: Operand(0) }, end);
    if let Some((status, odds)) = usual.fault {
        effect.fault(status, odds);
    }
    effect.stray_stores.extend(usual.stray_stores);
    if usual.undefined_after {
        effect.undefined_after = true;
        cuda.errors.allow(Status::IllegalAddress);
    }
}

/// A launch runs by itself here, so it cannot see the host or another stream end its wait. Call this where one may.
pub fn excuse_polling(run: &mut Run) {
    let is_polling = |mistake: &_| matches!(mistake, KernelMistake::Deadlock { wait: Wait::Spinning { .. }, .. });
    excuse(run, "a wait that the host or another stream may end", is_polling);
}

/// Turns what may be no mistake at all into something that the emulator cannot follow, and drops what came after it.
pub fn excuse(run: &mut Run, what: &str, may_be_right: impl Fn(&KernelMistake) -> bool) {
    if let Some(index) = run.found.iter().position(|found| may_be_right(&found.mistake)) {
        run.stop = Some(Stop::Unsupported { what: what.into(), line: run.found[index].line });
        run.found.truncate(index);
    }
}
