//! Lends allocations to the emulator for one launch, and takes in what the kernel read and wrote.

use std::collections::HashMap;

use super::{lints, memory, order, places};
use crate::emulator::{self, Launch, Program, Run, Touched};
use crate::program::contents::{CauseId, Contents};
use crate::program::here::Here;
use crate::program::state::{Runtime, WholeUse};
use crate::rules::{AllocationId, ByteSet, Context, Intent, Place, Pointer, Queued, Shape, Space};

/// A launch that uses an allocation in more pieces than this has them kept as a bit for each byte.
const MOST_RANGES: usize = 1024;

/// For each allocation that the kernel touched, the causes of its undefined bytes before the launch.
pub type CausesBefore = HashMap<AllocationId, Vec<CauseId>>;

pub fn run(runtime: &mut Runtime, program: &Program, launch: &Launch) -> (Run, CausesBefore) {
    let (first_new, mut before) = (runtime.cuda.allocations.next_id(), CausesBefore::new());
    // The emulator has the context while it runs, and a stand-in keeps its place meanwhile.
    let mut cuda = std::mem::replace(&mut runtime.cuda, Context::new(runtime.device.platform));
    let mut budget = runtime.budget;
    let mut fetch = |cuda: &Context, id: AllocationId| {
        let contents = memory::lend(runtime, &cuda.allocations[id], id)?;
        let (bytes, causes) = contents.into_launch();
        before.insert(id, causes);
        Some(bytes)
    };
    let run = emulator::run(program, launch, &mut cuda, &mut fetch, &mut budget);
    (runtime.cuda, runtime.budget) = (cuda, budget);
    for id in Vec::from_iter(runtime.cuda.allocations.iter().skip(first_new.index()).map(|(id, _)| id)) {
        if runtime.cuda.allocations[id].is_null() {
            continue;
        }
        runtime.names.name_heap_block(id);
        if runtime.cuda.allocations[id].is_live() {
            runtime.memory.resident_bytes += runtime.cuda.allocations[id].bytes as u64;
        }
        runtime.record(id);
    }
    (run, before)
}

/// One allocation as a launch leaves it.
pub struct Left<'a> {
    pub touched: Touched,
    pub causes_before: Vec<CauseId>,
    /// For each of the launch's own undefined values.
    pub loaded: &'a [CauseId],
    /// Into it, under the name of the argument that leads there, if one does.
    pub named: Pointer,
}

pub fn take_back(runtime: &mut Runtime, here: &Here, work: &Queued, shape: Shape, left: Left) {
    let Left { touched, mut causes_before, loaded, named } = left;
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
    if touched.float_sizes != 0 {
        lints::note_float_use(runtime, touched.id, touched.float_sizes, !touched.read.is_empty());
    } else if !touched.written.is_empty() {
        runtime.record(touched.id).float_sizes = 0;
    }

    let Touched { id, bytes, written, .. } = touched;
    // Only a block that the kernel made itself has undefined bytes that it neither was given nor computed.
    if causes_before.is_empty() && runtime.cuda.allocations[id].space == Space::Heap && !bytes.is_all_defined() {
        causes_before = vec![places::unwritten_cause(runtime, id); bytes.data.len()];
    }
    let contents = Contents::from_launch(bytes, causes_before, loaded);
    note_coverage(runtime, here, id, shape, &written, &contents);
    if runtime.record(id).address.is_none() {
        return runtime.record(id).contents = Some(contents);
    }
    if is_scattered(&written) {
        return memory::store_scattered(runtime, id, contents, written, work.ticket);
    }
    for range in written.ranges() {
        memory::store(
            runtime,
            here,
            Place::start_of(id).moved(range.start as i64),
            contents.slice(range),
            Some(work.ticket),
        );
    }
}

fn is_scattered(bytes: &ByteSet) -> bool {
    bytes.ranges().nth(MOST_RANGES).is_some()
}

/// Notes a launch whose threads wrote one element each, and left the rest of the array undefined.
fn note_coverage(
    runtime: &mut Runtime,
    here: &Here,
    id: AllocationId,
    shape: Shape,
    written: &ByteSet,
    contents: &Contents,
) {
    let Some(first) = written.ranges().next() else { return };
    let size = runtime.names.allocation(id).dtype.map_or(0, |dtype| dtype.size());
    let is_one_each = first == (0..shape.threads().saturating_mul(size) as usize) && written.ranges().nth(1).is_none();
    let is_short = is_one_each && shape.threads() > 1 && contents.cause_at(first.end) != CauseId::DEFINED;
    runtime.record(id).partly_written_by = is_short.then_some((here.at, shape, size));
}
