//! `guard_allocations`: every device allocation is fenced, and its slack holds a pattern that is checked after each launch.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::backend::Location;
use crate::backend::cuda::driver::{self, Result};
use crate::backend::cuda::fenced::Fenced;
use crate::backend::cuda::memory;
use crate::scenario::observation::Overrun;
use crate::scenario::plan::StepId;

const PATTERN: u8 = 0xa5;
/// The slack before an allocation can be megabytes. Only the nearest part is watched.
const MOST_WATCHED_BYTES: u64 = 64 << 10;

/// By address: the memory, its size, and the step that made it.
#[derive(Default)]
pub struct Guards(BTreeMap<u64, (Fenced, u64, StepId)>);

impl Guards {
    pub fn alloc(&mut self, bytes: u64, step: StepId) -> Result<u64> {
        let fenced = Fenced::new(bytes)?;
        slack(&fenced, bytes).try_for_each(|range| paint(&range))?;
        driver::synchronize()?;
        Ok(self.0.entry(fenced.address()).or_insert((fenced, bytes, step)).0.address())
    }

    /// `None` if the address is not one of these.
    pub fn free(&mut self, address: u64) -> Option<Result<()>> {
        self.0.remove(&address).map(|(fenced, ..)| fenced.free())
    }

    /// Waits for the device, and finds the changed byte nearest to each allocation.
    pub fn inspect(&self) -> Result<Vec<Overrun>> {
        driver::synchronize()?;
        let mut overruns = Vec::new();
        for (fenced, bytes, step) in self.0.values() {
            for range in slack(fenced, *bytes) {
                let mut seen = vec![0; (range.end - range.start) as usize];
                // SAFETY: the range is mapped, and the copy ends before it returns.
                unsafe {
                    memory::copy_between(
                        (Location::Device, Location::Host),
                        seen.as_mut_ptr() as u64,
                        range.start,
                        seen.len() as u64,
                        None,
                    )
                }?;
                let changed = range
                    .clone()
                    .zip(seen)
                    .filter(|(_, byte)| *byte != PATTERN)
                    .map(|(at, _)| at.wrapping_sub(fenced.address()) as i64);
                if let Some(offset) = changed.min_by_key(|offset| offset.abs()) {
                    overruns.push(Overrun { allocated_by: *step, offset });
                    paint(&range).and_then(|()| driver::synchronize())?;
                }
            }
        }
        Ok(overruns)
    }
}

fn slack(fenced: &Fenced, bytes: u64) -> impl Iterator<Item = Range<u64>> + use<> {
    let before = fenced.mapped().start.max(fenced.address() - MOST_WATCHED_BYTES)..fenced.address();
    [before, fenced.address() + bytes..fenced.mapped().end].into_iter().filter(|range| !range.is_empty())
}

fn paint(range: &Range<u64>) -> Result<()> {
    // SAFETY: slack is mapped, and belongs to nobody.
    unsafe { memory::memset(range.start, PATTERN, range.end - range.start) }
}
