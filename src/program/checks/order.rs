//! Holds an access against the work that is queued, and flags the host memory that such work uses.

use std::ops::Range;
use std::sync::atomic::Ordering;

use super::{graphs, places, report};
use crate::explain::InProgram;
use crate::explain::graphs::Need;
use crate::program::call_site::CallSite;
use crate::program::host::shadow::{self, QUEUED_READ, QUEUED_WRITE};
use crate::program::host::stack;
use crate::program::state::{Runtime, WholeUse};
use crate::program::threads::IS_THREADED;
use crate::rules::{
    Access, Agent, AllocationId, ByteSet, Clock, Conflict, Intent, Mistake, Queued, Site, StreamId, Ticket,
    intersection,
};

/// The queued work that the access is not sure to come after. It may touch `only` some of the bytes in its range.
pub fn conflicts(runtime: &mut Runtime, access: &Access, only: Option<&ByteSet>, after: &Clock) -> Vec<Conflict> {
    if let Some(id) =
        access.allocation().filter(|&id| runtime.record(id).forgotten.is_some_and(|it| !after.is_sure_of(it)))
    {
        let name = runtime.scene().name(id).to_owned();
        runtime.findings.lapse(format!(
            "So many launches that nothing had waited for use scattered parts of `{name}` that \
             the earliest were forgotten."
        ));
    }
    let mut conflicts = runtime.cuda.pending.conflicts_of(access, only, after);
    // The driver calls host functions one at a time.
    if runtime.threads.own().cleared.is_some() {
        conflicts.retain(|conflict| !runtime.queues.host_functions.contains(&conflict.with));
    }
    conflicts
}

/// `after` is what has ended before the access, and `stream` is where it runs, unless the host makes it.
pub fn check(
    runtime: &mut Runtime,
    at: Site,
    access: &Access,
    only: Option<&ByteSet>,
    after: &Clock,
    stream: Option<StreamId>,
) {
    let Some(allocation) = access.allocation().filter(|_| access.bytes > 0) else { return };
    if let Some(made) = runtime.record(allocation).allocated_by.filter(|&made| !graphs::has_ended(runtime, made, after))
    {
        // Its later uses are the same mistake.
        runtime.record(allocation).allocated_by = None;
        if !graphs::blame_missing_dependency(runtime, at, made, Need::Allocated(allocation)) {
            report::in_program(runtime, at, &InProgram::UsedBeforeAllocated { allocation, made });
        }
        return;
    }
    let conflicts = conflicts(runtime, access, only, after);
    let Some(conflict) = conflicts.iter().min_by_key(|conflict| after.has_seen(conflict.with)) else { return };
    let need = Need::SameBytes { access: *access, theirs: conflict.intent };
    // The host reads a pageable source as the upload is queued, though its stream, or its node, does wait for the other.
    let is_staged = access.agent == Agent::Host
        && stream.is_some_and(|stream| match runtime.cuda.order.is_lane(stream) {
            true => runtime.cuda.order.before(stream).is_sure_of(conflict.with),
            false => stream == conflict.with.stream,
        });
    if !is_staged && graphs::blame_missing_dependency(runtime, at, conflict.with, need) {
        return report::leave_unwritten(runtime, at, [allocation]);
    }
    if after.has_seen(conflict.with) {
        if let Some(mistake) = runtime.cuda.implicit_sync(access, conflict) {
            report::mistake(runtime, at, &mistake);
        }
        return;
    } else if let Some((waited_at, record)) = stream.and_then(|stream| idle_wait(runtime, stream, conflict.with)) {
        report::in_program(runtime, waited_at, &InProgram::IdleWait { used_at: at, other: conflict.with, record });
    } else if is_staged && runtime.queues.host_functions.contains(&conflict.with) {
        report::in_program(
            runtime,
            at,
            &InProgram::StagedBeforeHostFunction { pointer: access.pointer, function: conflict.with },
        );
    } else {
        report::mistake(
            runtime,
            at,
            &Mistake::Unordered { access: *access, with: conflict.with, theirs: conflict.intent },
        );
    }
    report::leave_unwritten(runtime, at, [allocation]);
}

/// The stream's last wait for an event, with that event's record, if it looks meant for `work` but does not cover it.
fn idle_wait(runtime: &Runtime, stream: StreamId, work: Ticket) -> Option<(Site, Option<(Site, StreamId)>)> {
    let wait = runtime.suspects.event_waits.get(&stream)?;
    match wait.record {
        None => Some((wait.at, None)),
        Some((at, on, ref queued)) => {
            let is_too_early = on == work.stream && queued.has_seen(work);
            (is_too_early || on == stream).then_some((wait.at, Some((at, on))))
        }
    }
}

/// Where a call's work runs, and what has ended by then.
#[derive(Clone, Copy)]
pub struct Upcoming<'a> {
    pub stream: StreamId,
    pub after: &'a Clock,
}

/// Holds `work` against what other host threads have queued. If nothing orders the two calls, then a wait that
/// happened to cover the other's work is luck, and one stream only keeps the two from overlapping.
pub fn check_threads(
    runtime: &mut Runtime,
    at: Site,
    work: Upcoming,
    access: &Access,
    only: Option<&ByteSet>,
    own: Option<WholeUse>,
) {
    let (Some(allocation), true) = (access.allocation(), IS_THREADED.load(Ordering::Relaxed)) else { return };
    for Conflict { with, intent, .. } in runtime.cuda.pending.conflicts_of(access, only, &Clock::default()) {
        let uses = [own, runtime.queues.uses.get(&(with, allocation)).copied()];
        if runtime.threads.comes_after(with.queued_by) || !work.after.has_seen(with) || runtime.is_elsewhere(allocation)
        {
            continue;
        } else if !runtime.cuda.order.take_turns(work.stream, with.stream) {
            return report::mistake(runtime, at, &Mistake::Unordered { access: *access, with, theirs: intent });
        } else if own == Some(WholeUse::Download) {
            // A thread may look at a flag on the device to see how far another has come.
            runtime.threads.learn_of(with.queued_by);
        } else if uses.contains(&Some(WholeUse::Overwrite)) && !uses.contains(&Some(WholeUse::Download)) {
            if runtime.record(allocation).left_unwritten_by.is_none() {
                report::in_program(runtime, at, &InProgram::SharedByThreads { allocation, other: with });
            }
            return report::leave_unwritten(runtime, at, [allocation]);
        }
    }
}

pub fn note_use(runtime: &mut Runtime, work: &Queued, allocation: Option<AllocationId>, own: Option<WholeUse>) {
    if let Some((id, own)) = allocation.zip(own)
        && IS_THREADED.load(Ordering::Relaxed)
    {
        runtime.queues.uses.insert((work.ticket, id), own);
    }
}

/// Records that `work` makes the access.
pub fn note(runtime: &mut Runtime, call_site: &CallSite, work: &Queued, access: &Access) {
    work.note(&mut runtime.cuda, access);
    flag(runtime, call_site, work, access, [access.range()].into_iter());
}

/// As `note`, for only these of the bytes in its range.
pub fn note_scattered(runtime: &mut Runtime, call_site: &CallSite, work: &Queued, access: &Access, bytes: &ByteSet) {
    let Some(id) = access.allocation() else { return };
    runtime.cuda.note_store(call_site.at, access);
    let forgotten = runtime.cuda.pending.note_scattered(id, bytes.clone(), access, work.ticket, &work.after);
    if let Some(earlier) = forgotten.filter(|&earlier| !runtime.threads.are_all_sure_of(&runtime.cuda.order, earlier)) {
        runtime.record(id).forgotten = Some(earlier);
    }
    flag(runtime, call_site, work, access, bytes.ranges().map(|range| range.start as i64..range.end as i64));
}

fn flag(
    runtime: &mut Runtime,
    call_site: &CallSite,
    work: &Queued,
    access: &Access,
    ranges: impl Iterator<Item = Range<i64>>,
) {
    let Some(id) = access.allocation().filter(|&id| runtime.cuda.allocations[id].is_live()) else { return };
    let is_over = access.agent == Agent::Host || runtime.cuda.order.host().is_sure_of(work.ticket);
    let (Some(start), false) = (runtime.record(id).address, is_over) else { return };
    let (whole, is_elsewhere) = (runtime.cuda.allocations[id].whole(), runtime.is_elsewhere(id));
    for range in ranges.map(|range| intersection(&range, &whole)) {
        let addresses = start + range.start as u64..start + range.end as u64;
        // A library's frames come and go unwatched. Elsewhere a flag that has outlived its memory is harmless.
        if is_elsewhere
            && stack::whole().contains(&addresses.start)
            && !places::watch_frame(runtime, call_site, addresses.clone())
        {
            continue;
        }
        shadow::set(addresses, if access.intent == Intent::Write { QUEUED_WRITE } else { QUEUED_READ });
    }
}
