//! Where in the program a call into the runtime comes from, and what it can see from there.

use super::debug::{DebugInfo, Function, Variable};
use super::host::raw;
use super::host::stack::{self, Frame};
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
    /// The calling code was compiled with checks. If not it has no `frames`, and its loads and stores go unseen.
    pub is_checked: bool,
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
        Self { callee, at, frames, is_in_library: is_in_library(depth), is_checked: true }
    }

    /// For a call of CUDA's, which any code may make.
    pub fn of_any_code(debug: &DebugInfo, callee: &'static str, caller: Frame) -> Self {
        if debug.is_checked(caller.resumes_at) {
            return Self::new(debug, callee, caller);
        }
        // Such code keeps no frame pointers, so this takes the unwinder.
        let callers = stack::return_addresses().into_iter().skip_while(|&address| address != caller.resumes_at);
        let is_users = Vec::from_iter(callers.map(|it| (it, debug.open(it).and_then(|_| debug.site(it)).is_some())));
        let at = debug.stack_site(is_users.iter().filter_map(|&(address, is_users)| is_users.then_some(address)));
        let is_in_library = is_in_library(is_users.iter().position(|&(_, is_users)| is_users));
        Self { callee, at, frames: Vec::new(), is_in_library, is_checked: false }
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
        self.holders(debug, start, bytes).next()
    }

    pub fn holders<'a>(&'a self, debug: &'a DebugInfo, start: u64, bytes: u64) -> impl Iterator<Item = &'a Variable> {
        let holds = move |(address, variable, _): &(u64, &Variable, _)| {
            let words = if variable.shape.bytes <= MAX_HOLDER_BYTES { variable.shape.bytes / 8 } else { 0 };
            let points_in = |word: u64| raw::read::<u64>(address + 8 * word).wrapping_sub(start) < bytes.max(1);
            !variable.name.starts_with("__") && (0..words).any(points_in)
        };
        self.variables(debug).filter(holds).map(|(_, variable, _)| variable)
    }
}

/// `depth` is that of the user's innermost frame.
fn is_in_library(depth: Option<usize>) -> bool {
    depth.is_none_or(|depth| depth >= WRAPPER_FRAMES)
}

/// As `CallSite::at`, for callers that need no more.
pub fn site_of(debug: &DebugInfo, caller: Frame) -> Site {
    debug.stack_site(caller.and_callers().map(|frame| frame.resumes_at).filter(|&code| debug.site(code).is_some()))
}
