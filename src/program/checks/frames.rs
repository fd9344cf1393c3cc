//! Forgets what is known of stack memory when its function returns, since the next function will use it afresh.

use std::ops::Range;

use crate::program::here::Here;
use crate::program::host::{shadow, stack};
use crate::program::state::Runtime;
use crate::program::threads::own_number;

/// False for memory that is on no frame of this thread, or on a library's.
pub fn watch(runtime: &mut Runtime, here: &Here, range: Range<u64>) -> bool {
    let stack = stack::bounds();
    let Some(frame) = here.frames.iter().find(|frame| frame.base >= range.end && stack.contains(&range.start)) else {
        return false;
    };
    // Below the user's innermost frame lie a library's, which come and go unwatched.
    if here.variable_at(&runtime.debug, range.start).is_none() && here.is_in_library {
        return false;
    }
    runtime.host.on_stack.entry(own_number()).or_default().insert((frame.base, range));
    watch_return(frame.base);
    true
}

pub fn watch_return(frame_base: u64) {
    stack::LOWEST_WATCHED_FRAME.set(stack::LOWEST_WATCHED_FRAME.get().min(frame_base));
}

/// For every frame up to this one. `main` is watched whatever is known of its memory.
pub fn leave(runtime: &mut Runtime, frame_base: u64, main: Option<u64>) {
    let watched = runtime.host.on_stack.entry(own_number()).or_default();
    for (_, range) in watched.extract_if(|(base, _)| *base <= frame_base) {
        shadow::clear(range.clone(), u8::MAX);
        if runtime.host.variables.remove(&range.start).is_some() {
            runtime.cuda.allocations.on_host.remove(range);
        }
    }
    let still_watched = watched.iter().map(|(base, _)| *base).chain(main.filter(|&base| base > frame_base));
    stack::LOWEST_WATCHED_FRAME.set(still_watched.min().unwrap_or(u64::MAX));
}
