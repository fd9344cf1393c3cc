//! Global memory, as a launch borrows it from its owner.

use super::bytes::Mark;
use crate::rules::{AllocationId, Context};

pub const PAGE_BYTES: usize = 4096;

/// Global memory, as a launch borrows it. It may be called from any of the emulator's threads, one call at a time.
pub trait GlobalMemory: Send {
    /// The allocation's bytes, moved out in O(1), at full length (a lazily committed `vec![0; len]` is fine). Pages need
    /// not be current until `page_in`. `None` if there is no room. At most once per allocation and launch.
    fn lend(&mut self, cuda: &Context, id: AllocationId) -> Option<Vec<u8>>;

    /// Makes one page current (`bytes` is that page of the lent Vec; the last may be short) and says what is known of it.
    /// At most once per page and launch, before the first access, in no fixed order. `None` if that is too much work.
    fn page_in(&mut self, cuda: &Context, id: AllocationId, page: usize, bytes: &mut [u8]) -> Option<PageMarks>;
}

/// Only `Mark::DEFINED`, `Mark::NEVER_WRITTEN` and `Mark::UNKNOWN`. `Mixed` has one for each byte of the page.
pub enum PageMarks {
    Uniform(Mark),
    Mixed(Box<[Mark]>),
}
