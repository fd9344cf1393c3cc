//! Marks the user's local variables as unset when their function is entered. Host code does that without a lock.

use std::ops::Range;
use std::sync::OnceLock;

use super::stack::Frame;
use super::{raw, shadow};

/// No two functions' first hooks lie as close as this.
const CODE_STEP: u64 = 16;

static LAYOUTS: OnceLock<Layouts> = OnceLock::new();

/// One function's.
pub struct Layout {
    pub code: Range<u64>,
    /// From its frame pointer. Parameters are left out.
    pub variables: Vec<Range<i64>>,
    pub is_main: bool,
}

struct Layouts {
    start: u64,
    /// For each step of code from `start`, the number of its function.
    by_code: Vec<u32>,
    all: Vec<Layout>,
}

/// `all` are in the order of their addresses.
pub fn install(mut all: Vec<Layout>) {
    all.retain(|layout| layout.is_main || !layout.variables.is_empty());
    let (start, mut by_code) = (all.first().map_or(0, |first| first.code.start), Vec::new());
    for (number, Layout { code, .. }) in (0..).zip(&all) {
        // The step in which a function starts may hold the end of another, but not its own hook.
        by_code.resize(((code.start - start) / CODE_STEP + 1) as usize, u32::MAX);
        by_code.resize((code.end - start).div_ceil(CODE_STEP) as usize, number);
    }
    LAYOUTS.get_or_init(|| Layouts { start, by_code, all });
}

/// Where the code starts, and for each step of it `u32::MAX` if `enter` has nothing to do there.
pub fn table() -> (u64, &'static [u32]) {
    LAYOUTS.get().map_or((0, &[]), |layouts| (layouts.start, &layouts.by_code))
}

/// True for `main`.
#[inline]
pub fn enter(frame: Frame, stack_pointer: u64) -> bool {
    let layout = LAYOUTS.get().and_then(|layouts| {
        let number = layouts.by_code.get((frame.resumes_at.wrapping_sub(layouts.start) / CODE_STEP) as usize)?;
        layouts.all.get(*number as usize)
    });
    let Some(layout) = layout else { return false };
    for Range { start, end } in &layout.variables {
        let range = frame.base.wrapping_add_signed(*start)..frame.base.wrapping_add_signed(*end);
        if range.start >= stack_pointer && range.end <= frame.base {
            raw::bytes(range.clone()).fill(raw::UNSET_BYTE);
            shadow::set(range, shadow::UNSET);
        }
    }
    layout.is_main
}
