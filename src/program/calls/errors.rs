//! How every call ends: the last error, sticky errors, and failures that the program ignores.

use super::{Caller, diagram};
use crate::explain::{FindingKind, InProgram};
use crate::program::checks::{consequences, memory, nulls, tell};
use crate::program::codes::{self, Code, Outcome};
use crate::program::host::machine_code;
use crate::program::report::{CallRow, Line};
use crate::program::state::LastError;
use crate::program::threads::own_number;

const MOST_CALLS: usize = 200;

/// Runs a function that needs a context that no kernel has ruined.
pub fn in_context(caller: &mut Caller, function: impl FnOnce(&mut Caller) -> Outcome) -> Outcome {
    let mistakes = caller.runtime.findings.mistakes;
    caller.runtime.threads.begin_call(&mut caller.runtime.cuda.order);
    let outcome = caller.runtime.sticky_error().map_or_else(|| function(caller), Err);
    memory::deliver(caller.runtime);
    let sticky = caller.runtime.sticky_error();
    let outcome = sticky.map_or(outcome, Err);
    if let Err(code) = outcome.or_else(|code| if code == Code::NotReady { Ok(()) } else { Err(code) }) {
        note_failure(caller, code, sticky.is_some() || caller.runtime.findings.mistakes != mistakes);
    }
    list(caller, outcome);
    if caller.has_queued {
        caller.note_work_queued();
    }
    outcome
}

/// `is_explained` if a finding already tells why it failed.
fn note_failure(caller: &mut Caller, code: Code, is_explained: bool) {
    let (function, at) = (caller.here.callee, caller.here.at);
    let is_out_of_memory = code == Code::MemoryAllocation;
    let is_known = uses_result(caller);
    let earlier = caller.runtime.errors.remove(&own_number()).filter(|it| it.launched_since.is_none());
    let mut ignored = earlier.map(|it| it.ignored).unwrap_or_default();
    if !is_known && !is_explained {
        let (failure, why) = (code.to_string(), caller.why.take());
        tell::in_program(caller.runtime, at, &InProgram::IgnoredFailure { function, failure, why, is_out_of_memory });
        let finding = (if is_out_of_memory { FindingKind::OutOfMemory } else { FindingKind::InvalidArgument }, at);
        ignored.extend(Some(finding).filter(|it| !ignored.contains(it)));
    }
    if !is_known || is_explained {
        consequences::leave_unwritten(caller.runtime, at, std::mem::take(&mut caller.targets));
        if let Some(out) = caller.sets_pointer {
            nulls::note_failed_allocation(caller.runtime, &caller.here, out, caller.written.first());
        }
    }
    // What is explained already cannot also be stale.
    let error = LastError { code, function, at, ignored, is_known: is_known && !is_explained, launched_since: None };
    caller.runtime.errors.insert(own_number(), error);
    caller.runtime.findings.report.has_failed_call = true;
}

pub fn last_error(caller: &mut Caller, clears: bool) -> Outcome {
    let (thread, is_used) = (own_number(), uses_result(caller));
    let errors = &mut caller.runtime.errors;
    let last = if clears { errors.remove(&thread) } else { errors.get(&thread).cloned() };
    match last.clone().filter(|_| is_used) {
        // This is the program's way of checking those calls.
        Some(LastError { ignored, launched_since: None, .. }) => {
            for (kind, at) in ignored {
                caller.runtime.findings.withdraw(kind, at);
                consequences::withdraw(caller.runtime, at);
                caller.runtime.suspects.failed_allocations.retain(|failed| failed.at != at);
            }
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

/// Whether the user's code does anything with what the call returns. A library is taken to.
fn uses_result(caller: &Caller) -> bool {
    let frame = caller.here.frames.first().filter(|_| !caller.here.is_in_library);
    frame.is_none_or(|frame| machine_code::fate_of_result(frame.resumes_at).is_read)
}

fn list(caller: &mut Caller, outcome: Outcome) {
    if caller.runtime.findings.report.calls.len() < MOST_CALLS {
        let status = codes::texts(codes::number(outcome))[0].to_string_lossy().into_owned();
        let state = caller.runtime.job.with_state.then(|| diagram::draw(caller.runtime, &caller.here));
        let name = caller.kernel.take().map_or(caller.here.callee.into(), |kernel| format!("{kernel}<<<>>>"));
        caller.runtime.findings.report.calls.push(CallRow { name, line: Line::of(caller.here.at), status, state });
    }
}
