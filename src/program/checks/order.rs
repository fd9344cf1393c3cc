//! Holds an access against the work that is queued, and flags the host memory that such work uses.

use super::{frames, tell};
use crate::explain::InProgram;
use crate::program::here::Here;
use crate::program::host::shadow::{self, QUEUED_READ, QUEUED_WRITE};
use crate::program::state::Runtime;
use crate::rules::{Access, Agent, Clock, Intent, Mistake, Queued, Site, StreamId, intersection};

/// `after` is what has ended before the access, and `stream` is where it runs, unless the host makes it.
pub fn check(runtime: &mut Runtime, at: Site, access: &Access, after: &Clock, stream: Option<StreamId>) {
    let Some(allocation) = access.allocation().filter(|_| access.bytes > 0) else { return };
    if let Some(made) = runtime.record(allocation).allocated_by.filter(|&made| !after.has_seen(made)) {
        // Its later uses are the same mistake.
        runtime.record(allocation).allocated_by = None;
        return tell::in_program(runtime, at, &InProgram::UsedBeforeAllocated { allocation, made });
    }
    let conflicts = runtime.cuda.pending.conflicts(access, after);
    let Some(conflict) = conflicts.iter().min_by_key(|conflict| after.has_seen(conflict.with)) else { return };
    let empty_wait = stream.and_then(|stream| runtime.suspects.empty_waits.get(&stream));
    if after.has_seen(conflict.with) {
        let by_habit = runtime.cuda.ordered_by_habit(access, conflict);
        return by_habit.iter().for_each(|mistake| tell::mistake(runtime, at, mistake));
    } else if let Some(&waited_at) = empty_wait {
        tell::in_program(runtime, waited_at, &InProgram::WaitForUnrecordedEvent { used_at: at, other: conflict.with });
    } else {
        tell::mistake(
            runtime,
            at,
            &Mistake::Unordered { access: *access, with: conflict.with, theirs: conflict.intent },
        );
    }
    runtime.suspects.has_skipped_work = true;
}

/// Records that `work` makes the access.
pub fn note(runtime: &mut Runtime, here: &Here, work: &Queued, access: &Access) {
    work.note(&mut runtime.cuda, access);
    let Some(id) = access.allocation().filter(|&id| runtime.cuda.allocations[id].is_live()) else { return };
    let is_over = access.agent == Agent::Host || runtime.cuda.order.host().is_sure_of(work.ticket);
    let Some(start) = runtime.record(id).address.filter(|_| !is_over) else { return };
    let range = intersection(&access.range(), &runtime.cuda.allocations[id].whole());
    let addresses = start + range.start as u64..start + range.end as u64;
    if !runtime.is_elsewhere(id) || frames::watch(runtime, here, addresses.clone()) {
        shadow::set(addresses, if access.intent == Intent::Write { QUEUED_WRITE } else { QUEUED_READ });
    }
}
