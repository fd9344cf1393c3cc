//! Why a byte is undefined, and how that follows its value from one launch to the next.
//!
//! To copy an undefined value is no mistake, so a cause only becomes a finding when the value is used. The finding is
//! then placed at the first load of it, unless an earlier mistake left the byte unwritten.

use std::collections::HashMap;

use crate::emulator::{KernelMistake, Use};
use crate::explain::InKernel;
use crate::rules::{AllocationId, Mistake, Site};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cause {
    /// Nothing has written it since this allocation was made. It may have been copied elsewhere since.
    Unwritten(AllocationId),
    /// A kernel computed it from an undefined value.
    Loaded(LoadId),
    /// A copy or a fill should have written it, but was too short.
    LeftOut(ShortCopyId),
    /// A library, such as cuBLAS, computed it from an unwritten value. The front end knows that call by this number.
    ReadByLibrary(usize),
    /// A mistake that has been reported, such as a race, left it so.
    Reported,
    /// It could be anything, and that is nobody's mistake.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct LoadId(usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ShortCopyId(usize);

/// What the causes refer to.
#[derive(Default)]
pub struct Causes {
    /// Each with its launch.
    loads: Vec<(Site, InKernel)>,
    /// By launch, the value's number there, its line and what it loaded, so that a loop of launches makes only one.
    known_loads: HashMap<(Site, usize, u32, Option<Cause>), LoadId>,
    short_copies: Vec<(Site, Mistake)>,
}

impl Causes {
    /// The launch that first loaded the value, and that load as a finding about this use of it.
    pub fn load(&self, id: LoadId, how: Use, line: u32) -> (Site, InKernel) {
        let (launch, mut load) = self.loads[id.0].clone();
        if let KernelMistake::Undefined { used_as, used_line, .. } = &mut load.found.mistake {
            (*used_as, *used_line) = (how, line);
        }
        (launch, load)
    }

    pub fn add_short_copy(&mut self, at: Site, mistake: Mistake) -> Cause {
        self.short_copies.push((at, mistake));
        Cause::LeftOut(ShortCopyId(self.short_copies.len() - 1))
    }

    /// The call that was too short, and its mistake, now that the rest is needed at `used_at`.
    pub fn short_copy(&self, id: ShortCopyId, used_at: Site) -> (Site, Mistake) {
        let (at, mut mistake) = self.short_copies[id.0].clone();
        if let Mistake::PartlyFilled { needed_at, .. } = &mut mistake {
            *needed_at = used_at;
        }
        (at, mistake)
    }

    /// The cause of a launch's `index`-th undefined value. `loaded` is that of the global memory that it came from.
    pub(super) fn trace(
        &mut self,
        at: Site,
        index: usize,
        line: u32,
        loaded: Option<Cause>,
        describe: impl FnOnce() -> InKernel,
    ) -> Cause {
        let unwritten = match loaded {
            Some(Cause::Unwritten(origin)) => Some(origin),
            Some(earlier) => return earlier,
            None => None,
        };
        Cause::Loaded(*self.known_loads.entry((at, index, line, loaded)).or_insert_with(|| {
            self.loads.push((at, InKernel { unwritten, ..describe() }));
            LoadId(self.loads.len() - 1)
        }))
    }
}
