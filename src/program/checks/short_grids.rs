//! Keeps what a short grid left out under watch. Programs leave a tail to another launch or to the host on purpose, so it
//! is only a finding if nothing does that work, and something uses the old values.

use std::ops::Range;

use super::probes::Work;
use super::{memory, places, report};
use crate::device::Launch;
use crate::emulator::{Run, Touched};
use crate::explain::launches::InLaunch;
use crate::explain::{InProgram, ShortGrid, WhyUnread};
use crate::program::call_site::CallSite;
use crate::program::host::shadow::{self, WATCHED};
use crate::program::state::{LeftBehind, Reach, Runtime};
use crate::rules::{AllocationId, Intent, Place};

/// Of each end of what was left behind.
const MAX_WATCHED_BYTES: usize = 4096;
/// A host that does the work itself stores an element within so many loads.
const MAX_LOADS_BEFORE_STORE: usize = 16;
/// A launch that starts further into its array than a border does is meant for a part of it.
const MAX_BORDER_BYTES: usize = 64;
/// For one allocation. Of further ones only the start is kept.
const MAX_REACHES: usize = 8;

/// For a launch whose kernel would do more with more blocks.
pub fn suspect(runtime: &mut Runtime, call_site: &CallSite, launch: &Launch, grid: ShortGrid, work: Work) {
    let (Work { first, last, done_at, is_store, .. }, at) = (work, call_site.at);
    let id = grid.allocation;
    if !is_store {
        if let Some(upload) = runtime.suspects.uploads.get_mut(&id) {
            upload.why = Some((at, WhyUnread::ShortGrid(grid)));
        }
        return;
    }
    let is_rounded_down = (0..3).all(|axis| grid.needed[axis] - launch.shape.grid[axis] <= 1);
    let has_shared_work = |reach: &Reach| {
        reach.start >= first.start || (reach.kernel == launch.symbol && reach.grid != launch.shape.grid)
    };
    if (done_at > MAX_BORDER_BYTES && !is_rounded_down)
        || runtime.suspects.reaches.get(&id).is_some_and(|reaches| reaches.iter().any(has_shared_work))
        || runtime.suspects.left_behind.contains_key(&id)
    {
        return;
    }
    runtime.record(id).left_out_by = Some((at, InLaunch::ShortGrid(grid.clone())));
    let watched = [
        first.start..first.end.min(first.start + MAX_WATCHED_BYTES),
        last.start.max(last.end.saturating_sub(MAX_WATCHED_BYTES))..last.end,
    ];
    let old = memory::load(runtime, Place::start_of(id).moved(first.start as i64), watched[0].len() as u64);
    let left = LeftBehind {
        at,
        kernel: launch.symbol.clone(),
        grid,
        watched,
        done_at,
        has_values: old.undefined.is_empty(),
        is_on_device: true,
        is_used: false,
        on_host: Vec::new(),
        loaded: Vec::new(),
    };
    runtime.suspects.left_behind.insert(id, left);
    if let Some(start) = runtime.record(id).address {
        watch_on_host(runtime, call_site, id, 0..usize::MAX, start);
    }
}

/// Notes where a launch stored, for the launches after it.
pub fn note_reach(runtime: &mut Runtime, launch: &Launch, run: &Run) {
    for touched in run.touched.iter().filter(|touched| !touched.written.is_empty()) {
        let (reaches, grid) = (runtime.suspects.reaches.entry(touched.id).or_default(), launch.shape.grid);
        let start = touched.written.hull().start;
        match reaches.iter().position(|it| it.grid == grid && it.kernel == launch.symbol) {
            None if reaches.len() < MAX_REACHES => reaches.push(Reach { kernel: launch.symbol.clone(), grid, start }),
            position => {
                let reach = &mut reaches[position.unwrap_or(0)];
                reach.start = reach.start.max(start);
            }
        }
    }
}

/// For the accesses of a kernel, or with no `launch` of a library.
pub fn note_kernel_use(runtime: &mut Runtime, launch: Option<&Launch>, touched: &Touched) {
    let Some(left) = runtime.suspects.left_behind.get_mut(&touched.id).filter(|left| left.is_on_device) else { return };
    let [is_read, is_written] = [&touched.read, &touched.written]
        .map(|bytes| left.watched.iter().any(|watched| bytes.first_in(watched.clone()).is_some()));
    let own_grid = launch.filter(|launch| launch.symbol == left.kernel).map(|launch| launch.shape.grid);
    // Another kernel that updates the whole array carries the old values on. One for just the tail does the work.
    let is_next_stage = left.has_values
        && own_grid.is_none()
        && is_read
        && touched.written.first_in(left.done_at..left.done_at + 1).is_some();
    left.is_used |= is_read;
    if (is_written && !is_next_stage) || own_grid.is_some_and(|grid| grid != left.grid.shape.grid) {
        dismiss(runtime, touched.id);
    }
}

/// For a copy, or with no `from` a fill.
pub fn note_copy(runtime: &mut Runtime, call_site: &CallSite, to: Place, from: Option<Place>, bytes: u64) {
    if runtime.suspects.left_behind.is_empty() {
        return;
    }
    let overlap = |runtime: &Runtime, end: Place| {
        let left = runtime.suspects.left_behind.get(&end.allocation()?).filter(|left| left.is_on_device)?;
        let copied = end.offset.max(0) as usize..(end.offset + bytes as i64).max(0) as usize;
        left.watched.iter().any(|watched| overlaps(watched, &copied)).then_some((end.allocation()?, copied))
    };
    if let Some((id, _)) = overlap(runtime, to) {
        leave_device(runtime, id);
    }
    let on_host = to.allocation().filter(|&id| runtime.cuda.allocations[id].space.is_host_visible());
    let address = on_host.map(|id| places::address_of(runtime, id).wrapping_add_signed(to.offset));
    for left in runtime.suspects.left_behind.values_mut() {
        if address.is_some_and(|start| left.on_host.iter().any(|watched| overlaps(watched, &(start..start + bytes)))) {
            stop_watching_host(left);
        }
    }
    // A copy within the device is no use yet, since the rest may be done there.
    if let Some(((id, copied), address)) = from.and_then(|from| overlap(runtime, from)).zip(address) {
        watch_on_host(runtime, call_site, id, copied, address);
    }
}

/// For host code's access to bytes that are `WATCHED`.
pub fn note_host_access(runtime: &mut Runtime, bytes: Range<u64>, intent: Intent) {
    let mut all = runtime.suspects.left_behind.iter_mut();
    let Some((&id, left)) = all.find(|(_, left)| left.on_host.iter().any(|watched| overlaps(watched, &bytes))) else {
        return;
    };
    match intent {
        Intent::Read if left.loaded.len() < MAX_LOADS_BEFORE_STORE => left.loaded.push(bytes),
        Intent::Write if left.loaded.is_empty() || left.loaded.iter().any(|loaded| overlaps(loaded, &bytes)) => {
            dismiss(runtime, id)
        }
        _ => stop_watching_host(left),
    }
}

/// For an allocation that is freed or overwritten. The host may still have a copy, and do the rest there.
pub fn leave_device(runtime: &mut Runtime, id: AllocationId) {
    runtime.suspects.reaches.remove(&id);
    let is_hosts_too = runtime.record(id).address.is_some();
    let Some(left) = runtime.suspects.left_behind.get_mut(&id) else { return };
    left.is_on_device = false;
    if is_hosts_too || left.on_host.is_empty() {
        settle(runtime, id);
    }
}

pub fn settle_all(runtime: &mut Runtime) {
    for id in Vec::from_iter(runtime.suspects.left_behind.keys().copied()) {
        settle(runtime, id);
    }
}

fn settle(runtime: &mut Runtime, id: AllocationId) {
    let Some(mut left) = runtime.suspects.left_behind.remove(&id) else { return };
    stop_watching_host(&mut left);
    // What has no values is blamed as it is used.
    // Nothing watched the host before the launch, so only the source shows whether it may have done its share first.
    if left.is_used && left.has_values && !runtime.source.follows_partial_loop(left.at) {
        let has_comma = runtime.source.has_comma_in_shape(left.at);
        let mistake = if has_comma { InLaunch::CommaInShape(id) } else { InLaunch::ShortGrid(left.grid) };
        report::in_program(runtime, left.at, &InProgram::InLaunch(mistake));
    }
}

/// The program has done the rest, or has shown that it chooses its grids on purpose.
fn dismiss(runtime: &mut Runtime, id: AllocationId) {
    if let Some(mut left) = runtime.suspects.left_behind.remove(&id) {
        stop_watching_host(&mut left);
        runtime.record(id).left_out_by.take_if(|(at, _)| *at == left.at);
    }
}

/// The host has these `bytes` of the allocation at `address`.
fn watch_on_host(runtime: &mut Runtime, call_site: &CallSite, id: AllocationId, bytes: Range<usize>, address: u64) {
    let left = &runtime.suspects.left_behind[&id];
    if !left.has_values || left.is_used {
        return;
    }
    let on_host = |offset: usize| address + (offset.clamp(bytes.start, bytes.end) - bytes.start) as u64;
    for addresses in left.watched.clone().map(|watched| on_host(watched.start)..on_host(watched.end)) {
        if !addresses.is_empty()
            && (places::is_static_or_allocated(runtime, addresses.start)
                || places::watch_frame(runtime, call_site, addresses.clone()))
        {
            shadow::set(addresses.clone(), WATCHED);
            runtime.suspects.left_behind.get_mut(&id).expect("it was just seen").on_host.push(addresses);
        }
    }
}

fn stop_watching_host(left: &mut LeftBehind) {
    left.is_used |= !std::mem::take(&mut left.loaded).is_empty();
    for addresses in left.on_host.drain(..) {
        shadow::clear(addresses, WATCHED);
    }
}

fn overlaps<T: Ord>(one: &Range<T>, other: &Range<T>) -> bool {
    one.start < other.end && other.start < one.end
}
