//! How every call ends: the last error, sticky errors, and failures that the program ignores.

use std::thread;

use super::{Caller, diagram};
use crate::explain::{FindingKind, InProgram};
use crate::program::checks::{memory, tell};
use crate::program::codes::{self, Code, Outcome};
use crate::program::host::raw;
use crate::program::report::{CallRow, Line};
use crate::program::source::pointer_text;
use crate::program::state::LastError;

const MOST_CALLS: usize = 200;

/// Runs a function that needs a context that no kernel has ruined.
pub fn in_context(caller: &mut Caller, function: impl FnOnce(&mut Caller) -> Outcome) -> Outcome {
    let mistakes = caller.runtime.findings.mistakes;
    let outcome = caller.runtime.sticky_error().map_or_else(|| function(caller), Err);
    memory::deliver(caller.runtime);
    let sticky = caller.runtime.sticky_error();
    let outcome = sticky.map_or(outcome, Err);
    if let Err(code) = outcome.or_else(|code| if code == Code::NotReady { Ok(()) } else { Err(code) }) {
        note_failure(caller, code, sticky.is_some() || caller.runtime.findings.mistakes != mistakes);
    }
    list(caller, outcome);
    outcome
}

/// `is_explained` if a finding already tells why it failed.
fn note_failure(caller: &mut Caller, code: Code, is_explained: bool) {
    let (function, at) = (caller.here.callee, caller.here.at);
    let is_out_of_memory = code == Code::MemoryAllocation;
    let is_known = uses_result(caller) || (is_out_of_memory && tests_pointer(caller));
    let earlier = caller.runtime.errors.remove(&thread::current().id()).filter(|it| it.launched_since.is_none());
    let mut ignored = earlier.map(|it| it.ignored).unwrap_or_default();
    if !is_known && !is_explained {
        let (failure, why) = (code.to_string(), caller.why.take());
        tell::in_program(caller.runtime, at, &InProgram::IgnoredFailure { function, failure, why, is_out_of_memory });
        caller.runtime.suspects.has_failed_allocation |= function.contains("alloc") || function.contains("Alloc");
        let finding = (if is_out_of_memory { FindingKind::OutOfMemory } else { FindingKind::InvalidArgument }, at);
        ignored.extend(Some(finding).filter(|it| !ignored.contains(it)));
    }
    // What is explained already cannot also be stale.
    let error = LastError { code, function, at, ignored, is_known: is_known && !is_explained, launched_since: None };
    caller.runtime.errors.insert(thread::current().id(), error);
    caller.runtime.findings.report.has_failed_call = true;
}

pub fn last_error(caller: &mut Caller, clears: bool) -> Outcome {
    let (thread, is_used) = (thread::current().id(), uses_result(caller));
    let errors = &mut caller.runtime.errors;
    let last = if clears { errors.remove(&thread) } else { errors.get(&thread).cloned() };
    match last.clone().filter(|_| is_used) {
        // This is the program's way of checking those calls.
        Some(LastError { ignored, launched_since: None, .. }) => {
            ignored.into_iter().for_each(|(kind, at)| caller.runtime.findings.withdraw(kind, at))
        }
        Some(LastError { is_known: true, launched_since: Some(launched_at), code, function, at, .. }) => {
            let stale = InProgram::StaleError { failure: code.to_string(), function, failed_at: at, launched_at };
            tell::in_program(caller.runtime, caller.here.at, &stale);
        }
        _ => {}
    }
    if let Some(LastError { at, .. }) = last.as_ref().filter(|_| is_used) {
        caller.runtime.suspects.refused_launches.values_mut().filter(|it| it.0 == *at).for_each(|it| it.1 = true);
    }
    let outcome = caller.runtime.sticky_error().or(last.map(|last| last.code)).map_or(Ok(()), Err);
    list(caller, outcome);
    outcome
}

/// Whether the user's code does anything with what the call returns. Unoptimised code that does so begins by moving
/// or testing the register that holds it, and macros make no difference to that. If in doubt, it does.
fn uses_result(caller: &Caller) -> bool {
    let Some(frame) = caller.here.frames.first().filter(|_| !caller.here.is_in_library) else { return true };
    let mut code: &[u8] = &raw::read::<[u8; 16]>(frame.resumes_at);
    // `add rsp, N` drops the arguments that were passed on the stack.
    if let [0x48, 0x83, 0xc4, _, rest @ ..] = code {
        code = rest;
    }
    if let [0x40..=0x4f, rest @ ..] = code {
        // With this bit in its prefix, the instruction names r8 in place of eax.
        if code[0] & 4 != 0 {
            return false;
        }
        code = rest;
    }
    match *code {
        // mov, test and cmp from eax.
        [0x89 | 0x85 | 0x39 | 0x3b, operands, ..] => operands >> 3 & 7 == 0,
        // cmp with a constant, and sign extension.
        [0x83 | 0x81, 0xf8, ..] | [0x3d | 0x98, ..] | [0x63, 0xc0..=0xff, ..] => true,
        // A push, or a jump to where the branches of a `?:` join.
        [0x50, ..] => true,
        [0xeb | 0xe9, ..] => !caller.runtime.source.starts_with(caller.here.at, caller.here.callee),
        _ => false,
    }
}

/// An allocator's failure also shows in the pointer, which it leaves null.
fn tests_pointer(caller: &Caller) -> bool {
    let pointer = caller.written.first().and_then(|text| pointer_text(text)?.strip_prefix('&'));
    pointer.is_some_and(|name| caller.runtime.source.tests_for_null(caller.here.at, name.trim()))
}

fn list(caller: &mut Caller, outcome: Outcome) {
    if caller.runtime.findings.report.calls.len() < MOST_CALLS {
        let status = codes::texts(codes::number(outcome))[0].to_string_lossy().into_owned();
        let state = caller.runtime.job.with_state.then(|| diagram::draw(caller.runtime, &caller.here));
        let name = caller.kernel.take().map_or(caller.here.callee.into(), |kernel| format!("{kernel}<<<>>>"));
        caller.runtime.findings.report.calls.push(CallRow { name, line: Line::of(caller.here.at), status, state });
    }
}
