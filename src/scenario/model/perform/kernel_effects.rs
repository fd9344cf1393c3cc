//! Brings what an emulated kernel read and wrote into the model, as the accesses and the contents of its launch.

use std::ops::Range;

use crate::device::{Cause, Launch};
use crate::emulator::{KernelMistake, Run};
use crate::rules::{AllocationId, Clock, Intent, Pointer};
use crate::scenario::model::contents::Snapshot;
use crate::scenario::model::image::Image;
use crate::scenario::model::machine::Machine;
use crate::scenario::model::step::Step;

/// Of one allocation. Those after it are not held against other streams, which can only miss a race, not invent one.
const MOST_RANGES: usize = 64;

pub fn note_reads(step: &mut Step, run: &Run, launch: &Launch, after: &Clock) {
    for touched in &run.touched {
        let pointer = pointer_to(step, touched.id, launch);
        for range in touched.read.ranges().take(MOST_RANGES) {
            let access = touched.access(pointer, &range, Intent::Read);
            step.check(&access);
            let contents = step.load(&access, after);
            step.need_what_was_left_out(&contents);
        }
    }
}

/// Gives the contents that have to be written once the launch is committed, since they have too many ranges to list.
pub fn store_writes(
    step: &mut Step,
    run: Run,
    launch: &Launch,
    undefined: &[Cause],
    after: &Clock,
) -> Vec<(AllocationId, Range<i64>, Snapshot)> {
    let is_racy =
        run.found.iter().any(|found| matches!(found.mistake, KernelMistake::Race(_)) && found.mistake.is_error());
    let mut unlisted = Vec::new();
    for touched in run.touched.iter().filter(|touched| !touched.written.is_empty()) {
        let (id, pointer) = (touched.id, pointer_to(step, touched.id, launch));
        let Machine { device, memory, .. } = step.machine;
        device.memory.commit(touched, |mark| Some(mark.value().map_or(Cause::Unknown, |index| undefined[index])), None);
        let mut ranges = touched.written.ranges();
        let listed = Vec::from_iter(ranges.by_ref().take(MOST_RANGES));
        // The rest goes by whole pages, with the bytes between the stores as the kernel saw them.
        let rest = ranges.next().map_or(0..0, |next| next.start..touched.written.hull().end);
        let pages = touched.written.page_ranges().map(|pages| pages.start.max(rest.start)..pages.end.min(rest.end));
        let rest = Vec::from_iter(pages.filter(|range| !range.is_empty()));
        let kept_bytes: usize = listed.iter().chain(&rest).map(Range::len).sum();
        // If most of the mirror is wanted, it becomes the image as it is.
        let is_dense = device.memory.contents(id).is_some_and(|mirror| kept_bytes > mirror.len() / 2);
        let whole = if is_dense { device.memory.remove(id) } else { None }.map(|it| memory.store.add_image(it));
        let contents = |Machine { device, memory, scope, cuda, .. }: &mut Machine, range: &Range<usize>| {
            let (image, start) = match (whole, device.memory.contents(id)) {
                (Some(whole), _) if !is_racy => (whole, 0),
                (_, Some(mirror)) if !is_racy => {
                    let aligned = range.start / 8 * 8..range.end;
                    (memory.store.add_image(mirror.slice(aligned.clone())), aligned.start)
                }
                _ => return Snapshot::new(),
            };
            let image = Image { id, image, start, is_exact: !run.is_inexact };
            image.snapshot(range.clone(), &mut memory.store, scope, &cuda.allocations)
        };
        for range in listed {
            let (access, contents) = (touched.access(pointer, &range, Intent::Write), contents(step.machine, &range));
            step.check(&access);
            step.store(&access, contents, after);
        }
        unlisted
            .extend(rest.iter().map(|range| (id, range.start as i64..range.end as i64, contents(step.machine, range))));
    }
    unlisted
}

/// Under the name of the argument that leads there, if one does.
fn pointer_to(step: &mut Step, id: AllocationId, launch: &Launch) -> Pointer {
    launch.pointer_into(id).unwrap_or_else(|| step.machine.start_of(id))
}
