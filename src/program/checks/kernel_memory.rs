//! Lends allocations to the emulator for one launch, and takes in what the kernel read and wrote.

use super::{lints, memory, order, places};
use crate::device::{Cause, Launch};
use crate::emulator::{self, Program, Run, Touched};
use crate::program::here::Here;
use crate::program::state::{Runtime, WholeUse};
use crate::rules::{ByteSet, Intent, Place, Queued, Shape};

/// A launch that uses an allocation in more pieces than this has them kept as a bit for each byte.
const MOST_RANGES: usize = 1024;

pub fn run(runtime: &mut Runtime, program: &Program, launch: &emulator::Launch) -> Run {
    let (first_new, mut budget) = (runtime.cuda.allocations.next_id(), runtime.budget);
    let (memory, cuda, mut host) = memory::split(runtime);
    let run = memory.launch(cuda, &mut host, program, launch, &mut budget);
    runtime.budget = budget;
    for (id, _) in runtime.cuda.allocations.since(first_new).filter(|(_, block)| !block.is_null()) {
        runtime.names.name_heap_block(id);
        runtime.memory.records.entry(id).or_default();
    }
    run
}

/// `loaded` has the cause of each of the launch's own undefined values.
pub fn take_back(
    runtime: &mut Runtime,
    here: &Here,
    work: &Queued,
    launch: &Launch,
    touched: &Touched,
    loaded: &[Option<Cause>],
) {
    let named = launch.pointer_into(touched.id).unwrap_or_else(|| places::start_of(runtime, touched.id));
    let mut accesses = Vec::new();
    for (bytes, intent) in [(&touched.written, Intent::Write), (&touched.read, Intent::Read)] {
        match is_scattered(bytes) {
            true => accesses.push((touched.access(named, &bytes.hull(), intent), Some(bytes))),
            false => accesses.extend(bytes.ranges().map(|range| (touched.access(named, &range, intent), None))),
        }
    }
    let upcoming = order::Upcoming { stream: work.ticket.stream, after: &work.after };
    let own_use = touched.read.is_empty().then_some(WholeUse::Overwrite);
    for (access, only) in &accesses {
        order::check(runtime, here.at, access, *only, &work.after, Some(work.ticket.stream));
        order::check_threads(runtime, here.at, upcoming, access, *only, own_use);
    }
    order::note_use(runtime, work, Some(touched.id), own_use);
    for (access, only) in &accesses {
        match only {
            Some(bytes) => order::note_scattered(runtime, here, work, access, bytes),
            None => order::note(runtime, here, work, access),
        }
    }
    runtime.device.memory.commit(touched, |mark| loaded[mark.value()?], Some(work.ticket));
    lints::note_kernel_use(runtime, touched);
    note_coverage(runtime, here, launch.shape, touched);
}

fn is_scattered(bytes: &ByteSet) -> bool {
    bytes.ranges().nth(MOST_RANGES).is_some()
}

/// Notes a launch whose threads wrote one element each, and left the rest of the array undefined.
fn note_coverage(runtime: &mut Runtime, here: &Here, shape: Shape, &Touched { id, ref written, .. }: &Touched) {
    let Some(first) = written.ranges().next() else { return };
    let size = runtime.names.allocation(id).dtype.map_or(0, |dtype| dtype.size());
    let is_one_each = first == (0..shape.threads().saturating_mul(size) as usize) && written.ranges().nth(1).is_none();
    let is_short = is_one_each
        && shape.threads() > 1
        && memory::is_all_undefined(runtime, Place::start_of(id).moved(first.end as i64), 1);
    runtime.record(id).partly_written_by = is_short.then_some((here.at, shape, size));
}
