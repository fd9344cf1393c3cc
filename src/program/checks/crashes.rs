//! Explains a crash of host code that no check saw coming.

use super::tell;
use crate::emulator::place_at;
use crate::explain::InProgram;
use crate::program::here::{NOWHERE, site_of};
use crate::program::host::stack::{self, Frame};
use crate::program::state::Runtime;
use crate::rules::Site;

/// A variable this large is more likely to have filled the stack than recursion is.
const LARGE_BYTES: u64 = 1 << 20;

pub struct Crash {
    pub is_segfault: bool,
    pub frame: Frame,
    pub stack_pointer: u64,
    /// Those that hold a function's arguments, or its own pointers.
    pub registers: Vec<u64>,
}

pub fn explain(runtime: &mut Runtime, crash: &Crash) {
    let whole = stack::whole();
    if crash.is_segfault && crash.stack_pointer < whole.start + LARGE_BYTES && crash.frame.base < whole.end {
        let at = large_variable(runtime, crash.frame).unwrap_or_else(|| site_of(&runtime.debug, crash.frame));
        return tell::in_program(runtime, at, &InProgram::HostStackOverflow);
    }
    // libc keeps no frame pointers, so this takes the unwinder.
    let at = stack::return_addresses().into_iter().find_map(|address| runtime.debug.site(address)).unwrap_or(NOWHERE);
    if at == NOWHERE || runtime.findings.has_error() {
        return;
    }
    let allocations = &runtime.cuda.allocations;
    let on_device = |&address: &u64| {
        place_at(address, allocations)?
            .allocation()
            .filter(|&id| runtime.memory.records.contains_key(&id) && !allocations[id].space.is_host_visible())
    };
    let is_in_library = crash.is_segfault && runtime.debug.site(crash.frame.resumes_at).is_none();
    match crash.registers.iter().find_map(on_device).filter(|_| is_in_library) {
        Some(allocation) => tell::in_program(runtime, at, &InProgram::DevicePointerInLibrary(allocation)),
        None => runtime.findings.note(format!("The host code crashed at {}.", runtime.scene().site(at))),
    }
}

fn large_variable(runtime: &Runtime, innermost: Frame) -> Option<Site> {
    let functions = innermost.and_callers().filter_map(|frame| runtime.debug.function(frame.resumes_at));
    let variables = functions.flat_map(|function| &function.variables).map(|(_, variable)| variable);
    variables.max_by_key(|it| it.shape.bytes).filter(|it| it.shape.bytes >= LARGE_BYTES)?.declared_at
}
