//! What a launch's results mean, whichever front end made it.

use super::causes::{Cause, Causes};
use super::memory::DeviceMemory;
use crate::emulator::Run;
use crate::rules::{Shape, Site};

pub struct Device {
    pub memory: DeviceMemory,
    pub causes: Causes,
}

impl Device {
    pub fn new(memory_bytes: u64) -> Self {
        Self { memory: DeviceMemory::new(memory_bytes), causes: Causes::default() }
    }

    /// The cause of each of a launch's undefined values. Call it before the launch's stores are committed.
    pub fn trace_undefined(&mut self, at: Site, shape: Shape, run: &Run) -> Vec<Cause> {
        let mut causes = Vec::new();
        for (index, value) in run.undefined.iter().enumerate() {
            let loaded = value.mistake.undefined_at().map(|(id, offset)| {
                let known = self.memory.contents(id).and_then(|contents| contents.undefined.cause_at(offset as usize));
                known.unwrap_or(Cause::Unwritten(id))
            });
            causes.push(match value.is_explained_by(&run.found) {
                true => Cause::Reported,
                false => self.causes.trace(at, shape, index, value, loaded),
            });
        }
        causes
    }
}
