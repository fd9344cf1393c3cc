//! Where in the program a call into the runtime comes from, and what it can see from there.

use super::debug::{DebugInfo, Function, Variable};
use super::host::raw;
use super::host::stack::Frame;
use crate::rules::Site;

/// No line of the user's is involved.
pub const NOWHERE: Site = Site(0);
/// `cuda_runtime.h` wraps some calls in templates, and a launch goes through two stubs.
const WRAPPER_FRAMES: usize = 3;
/// A larger variable is not searched for a pointer.
const MAX_HOLDER_BYTES: u64 = 128;

#[derive(Clone)]
pub struct CallSite {
    /// The function that was called, or nothing for a load or a store.
    pub callee: &'static str,
    /// The stack of the user's own lines.
    pub at: Site,
    /// The user's own, innermost first.
    pub frames: Vec<Frame>,
    /// A header's code made the call, as Thrust's does.
    pub is_in_library: bool,
}

/// A variable that exists now.
#[derive(Clone)]
pub struct LiveVariable {
    pub address: u64,
    pub variable: Variable,
    /// `None` for a static one.
    pub frame: Option<Frame>,
}

impl CallSite {
    pub fn new(debug: &DebugInfo, callee: &'static str, caller: Frame) -> Self {
        let is_users = |frame: &Frame| debug.site(frame.resumes_at).is_some();
        let depth = caller.and_callers().position(|frame| is_users(&frame));
        let frames = Vec::from_iter(caller.and_callers().filter(is_users));
        let at = debug.stack_site(frames.iter().map(|frame| frame.resumes_at));
        Self { callee, at, frames, is_in_library: depth.is_none_or(|depth| depth >= WRAPPER_FRAMES) }
    }

    /// The frame that made the call, unless a library did.
    pub fn users_frame(&self) -> Option<Frame> {
        if self.is_in_library { None } else { self.frames.first().copied() }
    }

    pub fn function<'a>(&self, debug: &'a DebugInfo) -> Option<&'a Function> {
        debug.function(self.frames.first()?.resumes_at)
    }

    /// Innermost first, and the static ones last.
    pub fn variables<'a>(&'a self, debug: &'a DebugInfo) -> impl Iterator<Item = (u64, &'a Variable, Option<Frame>)> {
        let locals = |&frame: &Frame| {
            debug.locals(frame.resumes_at, frame.base).map(move |(address, variable)| (address, variable, Some(frame)))
        };
        self.frames.iter().flat_map(locals).chain(debug.statics().map(|(address, variable)| (address, variable, None)))
    }

    pub fn variable_at(&self, debug: &DebugInfo, address: u64) -> Option<LiveVariable> {
        let mut all = self.variables(debug);
        let (address, variable, frame) =
            all.find(|(start, it, _)| (*start..start + it.shape.bytes).contains(&address))?;
        Some(LiveVariable { address, variable: variable.clone(), frame })
    }

    /// A pointer, or a small object such as a `std::vector`, that points to `start` or up to `bytes` after it.
    pub fn holder<'a>(&'a self, debug: &'a DebugInfo, start: u64, bytes: u64) -> Option<&'a Variable> {
        let holds = |(address, variable, _): &(u64, &Variable, _)| {
            let words = if variable.shape.bytes <= MAX_HOLDER_BYTES { variable.shape.bytes / 8 } else { 0 };
            let points_in = |word: u64| raw::read::<u64>(address + 8 * word).wrapping_sub(start) < bytes.max(1);
            !variable.name.starts_with("__") && (0..words).any(points_in)
        };
        self.variables(debug).find(holds).map(|(_, variable, _)| variable)
    }
}

/// As `CallSite::at`, for callers that need no more.
pub fn site_of(debug: &DebugInfo, caller: Frame) -> Site {
    debug.stack_site(caller.and_callers().map(|frame| frame.resumes_at).filter(|&code| debug.site(code).is_some()))
}
