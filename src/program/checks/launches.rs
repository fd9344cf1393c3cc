//! Puts a kernel's mistake on its launch, or on an earlier line, where that is its cause. Also keeps what a short grid
//! left out under watch: more launches or the host may yet do the rest, so it is only a finding once none has.

use super::probes::{self, Beyond};
use super::{memory, places, report};
use crate::device::Launch;
use crate::emulator::{KernelMistake, Memory, Touch, Verb};
use crate::explain::launches::InLaunch;
use crate::explain::{self, FindingKind, InKernel, InProgram, Overrun, RaceCause, Severity, WhyUnread};
use crate::program::host::raw;
use crate::program::state::{LeftBehind, Runtime};
use crate::rules::{AllocationId, ByteSet, MAX_BLOCK_THREADS, Place, Shape, Site};

/// So much of what was left behind is compared, to see whether the host has done it.
const MAX_WATCHED_BYTES: usize = 64;

fn blame(runtime: &mut Runtime, at: Site, mistake: InLaunch) {
    report::in_program(runtime, at, &InProgram::InLaunch(mistake));
}

/// For an overrun or a race. True if it has been put down to something else, which is then the finding.
pub fn blame_cause(runtime: &mut Runtime, at: Site, launch: &Launch, written: &[String], mistake: &InKernel) -> bool {
    let (found, grade) = (&mistake.found, explain::classify_in_kernel(&mistake.found.mistake));
    if mistake.follows_race && mistake.race.is_some() {
        return true;
    }
    let used_at = if found.line == 0 { at } else { Site::at_line(found.line) };
    let stored = match found.mistake.touch() {
        Some(&Touch { memory: Memory::Global(id), verb, .. }) if verb != Verb::Load || mistake.race.is_some() => {
            Some(id)
        }
        _ => None,
    };
    let is_same_index = matches!(mistake.race, Some(RaceCause::SameIndex(_)));
    let mut wraps = probes::probed(runtime, launch).wraps.clone();
    wraps.retain(|(shape, ..)| *shape == launch.shape);
    if let Some(cause) =
        wraps.iter().position(|(.., accesses)| found.instruction.is_some_and(|it| accesses.contains(&it)))
    {
        wraps.swap(0, cause);
        let (wraps, shape) = (Vec::from_iter(wraps.into_iter().map(|(_, wrap, _)| wrap)), launch.shape);
        let (at, unwritten) = (Site::at_line(wraps[0].line), (FindingKind::UninitializedRead, Severity::Error));
        if let Some(id) = stored {
            runtime.record(id).left_out_by =
                Some((at, InLaunch::Wrapped { grade: unwritten, wraps: wraps.clone(), shape, used_at }));
        }
        blame(runtime, at, InLaunch::Wrapped { grade, wraps, shape, used_at });
        return true;
    }
    if let Some(id) = stored.filter(|_| is_same_index) {
        if grade.1 == Severity::Error {
            report::leave_unwritten(runtime, used_at, [id]);
        } else {
            let explain::Finding { fix, cure, .. } = explain::explain_in_kernel(runtime.scene(), at, mistake);
            runtime.record(id).left_out_by = Some((used_at, InLaunch::LeftOut { allocation: id, fix, cure }));
        }
    }
    let overrun = explain::cause_of_overrun(runtime.scene(), mistake);
    let is_overrun = matches!(found.mistake, KernelMistake::OutOfBounds { .. });
    let is_by_shape = matches!(overrun, Overrun::FewerThanThreads(_) | Overrun::FewerThanBlocks(_));
    if (is_overrun || (is_same_index && grade.1 == Severity::Error))
        && let Some((names, positions)) = crossed_arguments(launch, written, mistake)
    {
        blame(runtime, at, InLaunch::SwappedArguments { kind: grade.0, names, positions, used_at });
    } else if is_by_shape && is_swapped(runtime, at, launch.shape) {
        blame(runtime, at, InLaunch::SwappedShape { shape: launch.shape, used_at: Some(used_at) });
    } else if let (Overrun::TooSmall { told, wanted }, Some(&Touch { memory: Memory::Global(allocation), .. })) =
        (overrun, found.mistake.touch())
        && let Some(allocated_at) = runtime.cuda.allocations[allocation].allocated_at()
        && runtime.record(allocation).is_users
    {
        runtime.record(allocation).is_undersized = true;
        blame(runtime, allocated_at, InLaunch::TooSmall { allocation, told, wanted, launched_at: at, used_at });
    } else {
        return false;
    }
    true
}

/// Two sizes that differ, each passed under the name of the other's parameter.
fn crossed_arguments(launch: &Launch, written: &[String], mistake: &InKernel) -> Option<([String; 2], [usize; 2])> {
    let launched = launch.as_launched();
    let parameters = Vec::from_iter(launched.parameters().map(|(name, _)| name));
    let place_of = |argument: &String| parameters.iter().position(|name| name.eq_ignore_ascii_case(argument));
    let value = |position: usize| mistake.numbers.iter().find(|(name, _)| name == parameters[position]).map(|it| it.1);
    written.iter().take(parameters.len()).enumerate().find_map(|(one, argument)| {
        let other =
            place_of(argument).filter(|&other| other > one && written.get(other).and_then(place_of) == Some(one))?;
        (value(one)? != value(other)?).then(|| ([argument.clone(), written[other].clone()], [one, other]))
    })
}

/// Whether a launch that has gone wrong looks like <<<threads, blocks>>>, by its numbers or else by its names.
pub fn is_swapped(runtime: &Runtime, at: Site, shape: Shape) -> bool {
    let (grid, block) = (shape.blocks(), shape.block_threads());
    let [first, second] = runtime.source.launch_shape(at).map(|text| text.to_lowercase());
    let names_grid =
        |text: &str| ["grid", "blocks", "/"].iter().any(|it| text.contains(it)) && !text.contains("blocksize");
    let names_block = |text: &str| ["thread", "block"].iter().any(|it| text.contains(it)) && !names_grid(text);
    let by_numbers = grid % 32 == 0 && block % 32 != 0;
    (32..=MAX_BLOCK_THREADS).contains(&grid)
        && !names_grid(&first)
        && !names_block(&second)
        && (by_numbers || names_grid(&second) || names_block(&first))
}

pub fn note_short_grid(runtime: &mut Runtime, at: Site, Beyond { mut grid, bytes, is_store }: Beyond) {
    let id = grid.allocation;
    grid.has_comma = runtime.source.has_comma_in_shape(at);
    if !is_store {
        if let Some(upload) = runtime.suspects.uploads.get_mut(&id) {
            upload.why = Some((at, WhyUnread::ShortGrid(grid)));
        }
        return;
    }
    runtime.record(id).left_out_by = Some((at, InLaunch::ShortGrid(grid.clone())));
    let Some(first) = bytes.ranges().next() else { return };
    let watched = first.start..first.end.min(first.start + MAX_WATCHED_BYTES);
    let old = memory::load(runtime, Place::start_of(id).moved(watched.start as i64), watched.len() as u64);
    // What has no values yet is blamed as it is used.
    if old.undefined.is_empty() {
        let on_host = runtime.record(id).address.map(|start| start + watched.start as u64);
        let left = LeftBehind { at, grid, watched, old: old.to_vec(), is_used: on_host.is_some(), on_host };
        runtime.suspects.left_behind.entry(id).or_insert(left);
    }
}

/// For a kernel's or a library's accesses.
pub fn note_kernel_use(runtime: &mut Runtime, id: AllocationId, read: &ByteSet, written: &ByteSet) {
    let Some(left) = runtime.suspects.left_behind.get_mut(&id) else { return };
    left.is_used |= read.first_in(left.watched.clone()).is_some();
    if written.first_in(left.watched.clone()).is_some() {
        runtime.suspects.left_behind.remove(&id);
    }
}

/// For a copy, or with no `from` a fill.
pub fn note_copy(runtime: &mut Runtime, to: Place, from: Option<Place>, bytes: u64) {
    let offset_in = |runtime: &Runtime, end: Place| {
        let offset = runtime.suspects.left_behind.get(&end.allocation()?)?.watched.start as i64 - end.offset;
        (0..bytes as i64).contains(&offset).then_some((end.allocation()?, offset))
    };
    if let Some((id, _)) = offset_in(runtime, to) {
        settle(runtime, id);
    }
    if let Some((id, offset)) = from.and_then(|from| offset_in(runtime, from)) {
        let copy = to.allocation().filter(|&id| runtime.cuda.allocations[id].space.is_host_visible());
        let on_host = copy.map(|id| places::address_of(runtime, id).wrapping_add_signed(to.offset + offset));
        let left = runtime.suspects.left_behind.get_mut(&id).expect("it was just seen");
        (left.is_used, left.on_host) = (true, on_host.or(left.on_host));
    }
}

/// For an allocation whose values are at their end.
pub fn settle(runtime: &mut Runtime, id: AllocationId) {
    let Some(LeftBehind { at, grid, old, is_used, on_host, .. }) = runtime.suspects.left_behind.remove(&id) else {
        return;
    };
    let is_as_it_was = |start: u64| {
        let end = start + old.len() as u64;
        raw::is_mapped(start) && raw::is_mapped(end - 1) && raw::bytes(start..end) == old
    };
    if is_used && on_host.is_none_or(is_as_it_was) {
        blame(runtime, at, InLaunch::ShortGrid(grid));
    }
}

/// For one of CUDA's allocations that is being freed. It may hold the host's copy of what was left behind in another.
pub fn settle_with_copies(runtime: &mut Runtime, id: AllocationId) {
    let bytes = runtime.cuda.allocations[id].bytes as u64;
    let addresses = runtime.record(id).address.map_or(0..0, |start| start..start + bytes);
    let copied =
        runtime.suspects.left_behind.iter().filter(|(_, it)| it.on_host.is_some_and(|at| addresses.contains(&at)));
    for id in Vec::from_iter(copied.map(|(&id, _)| id).chain([id])) {
        settle(runtime, id);
    }
}

pub fn settle_all(runtime: &mut Runtime) {
    for id in Vec::from_iter(runtime.suspects.left_behind.keys().copied()) {
        settle(runtime, id);
    }
}
