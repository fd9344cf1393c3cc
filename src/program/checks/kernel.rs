//! Runs a kernel on the device, and takes in the results: what it read and wrote, and who is to blame for its mistakes.

use std::sync::Arc;

use super::blame::{self, UsedBy};
use super::{graphs, hints, launches, lints, memory, order, places, pointers, report, short_grids, textures};
use crate::device::{self, Cause, Job, Launch, Way};
use crate::emulator::{
    self, Found, KernelMistake, Lapse, Memory, PointerOrigin, Program, Run, Touch, Touched, Use, Verb, place_of,
};
use crate::explain::children::InChildren;
use crate::explain::{InKernel, InProgram, OnHost, is_launchs_size};
use crate::program::call_site::CallSite;
use crate::program::host::raw;
use crate::program::state::{Runtime, WholeUse};
use crate::rules::{AllocationId, Base, ByteSet, Effect, Intent, Place, Pointer, Queued, Shape, Site};
use crate::toolchain::DebugInfo;

/// A launch that uses an allocation in more pieces than this has them kept as a bit for each byte.
const MAX_RANGES: usize = 1024;
/// A larger allocation holds data, and is not searched for pointers.
const MAX_SEARCHED_BYTES: i64 = 1 << 20;

pub fn run(runtime: &mut Runtime, command: &Launch, launch: &emulator::Launch, watch: emulator::Watch) -> Run {
    let (first_new, mut screening) = (runtime.cuda.allocations.next_id(), runtime.screening.take());
    let (program, budget) = (&command.program, &mut { runtime.budget });
    let (memory, cuda, mut host) = memory::split(runtime);
    let (run, way) = match &mut screening {
        Some(screening) => {
            let (backing, is_of_library) = (&mut host, command.is_of_library);
            screening.launch(Job { memory, cuda, backing, program, launch, is_of_library, watch, budget })
        }
        None => (memory.launch(cuda, &mut host, program, launch, watch, budget), Way::Emulated),
    };
    (runtime.budget, runtime.screening) = (*budget, screening);
    match way {
        Way::Emulated | Way::Screened(None) => {}
        Way::EmulatedSince(why) => {
            runtime.findings.note(format!("`{}` was emulated, and not checked on the GPU, since {why}.", command.name));
        }
        Way::Screened(_) if runtime.findings.report.has_used_gpu => {}
        Way::Screened(Some(gpu)) => {
            runtime.findings.report.has_used_gpu = true;
            runtime.findings.note(format!("Long launches were checked on the {gpu}. Their traffic is only a sample."));
            // The process may be killed before its next report.
            runtime.findings.publish();
        }
    }
    for (id, _) in runtime.cuda.allocations.since(first_new).filter(|(_, block)| !block.is_null()) {
        runtime.names.name_heap_block(id);
        runtime.memory.records.entry(id).or_default();
    }
    run
}

/// `loaded` has the cause of each of the launch's own undefined values.
pub fn take_back(
    runtime: &mut Runtime,
    call_site: &CallSite,
    work: &Queued,
    launch: &Launch,
    run: &Run,
    loaded: &[Option<Cause>],
) {
    for touched in &run.touched {
        if Some(touched.id) == runtime.code.grid_workspace {
            continue;
        } else if !run.lapses.contains(&Lapse::OnlyBounds) {
            note_order(runtime, call_site, work, launch.pointer_into(touched.id), touched);
        } else if !touched.written.is_empty() {
            runtime.cuda.allocations[touched.id].last_write = Some(call_site.at);
        }
        runtime.device.memory.commit(touched, |mark| loaded[mark.value()?], Some(work.ticket));
        lints::note_kernel_use(runtime, touched);
        short_grids::note_kernel_use(runtime, Some(launch), touched);
        graphs::note_if_condition(runtime, call_site.at, touched.id);
        note_coverage(runtime, call_site, launch.shape, touched);
    }
}

/// For what a library's function touches.
pub fn note_accesses(
    runtime: &mut Runtime,
    call_site: &CallSite,
    work: &Queued,
    named: Option<Pointer>,
    touched: &Touched,
) {
    hints::note_use(runtime, touched.id, None);
    short_grids::note_kernel_use(runtime, None, touched);
    note_order(runtime, call_site, work, named, touched);
}

/// Holds what `work` touched against other work, and records it. `named` is the argument that points there, if any does.
fn note_order(runtime: &mut Runtime, call_site: &CallSite, work: &Queued, named: Option<Pointer>, touched: &Touched) {
    let named = named.unwrap_or_else(|| places::start_of(runtime, touched.id));
    let mut accesses = Vec::new();
    for (bytes, intent) in [(&touched.written, Intent::Write), (&touched.read, Intent::Read)] {
        match bytes.has_more_ranges_than(MAX_RANGES) {
            true => accesses.push((touched.access(named, &bytes.hull(), intent), Some(bytes))),
            false => accesses.extend(bytes.ranges().map(|range| (touched.access(named, &range, intent), None))),
        }
    }
    let upcoming = order::Upcoming { stream: work.ticket.stream, after: &work.after };
    let own_use = touched.read.is_empty().then_some(WholeUse::Overwrite);
    for (access, only) in &accesses {
        order::check(runtime, call_site.at, access, *only, &work.after, Some(work.ticket.stream));
        order::check_threads(runtime, call_site.at, upcoming, access, *only, own_use);
    }
    order::note_use(runtime, work, Some(touched.id), own_use);
    for (access, only) in &accesses {
        match only {
            Some(bytes) => order::note_scattered(runtime, call_site, work, access, bytes),
            None => order::note(runtime, call_site, work, access),
        }
    }
}

/// What a launch could have written: its arguments, its module's variables, and what pointers in those lead to.
pub fn within_reach(runtime: &Runtime, program: &Arc<Program>, pointers: &[(u32, Pointer)]) -> Vec<AllocationId> {
    let allocations = &runtime.cuda.allocations;
    let passed = pointers.iter().filter_map(|(_, pointer)| pointer.place.allocation());
    let module =
        runtime.code.modules.iter().filter(|it| matches!(&it.program, Some(Ok(it)) if Arc::ptr_eq(it, program)));
    let roots = passed.chain(module.flat_map(|it| it.variables.values().copied()));
    let pointers_in = |id| {
        let words = (allocations[id].bytes <= MAX_SEARCHED_BYTES).then(|| memory::words(runtime, id));
        words.into_iter().flatten().filter_map(|word| place_of(word, allocations)?.allocation())
    };
    let reached = device::lints::reachable(&runtime.cuda, roots, pointers_in);
    reached.filter(|&id| allocations[id].is_live() && !runtime.is_elsewhere(id)).collect()
}

/// Notes a launch whose threads wrote one element each, and left the rest of the array undefined.
fn note_coverage(
    runtime: &mut Runtime,
    call_site: &CallSite,
    shape: Shape,
    &Touched { id, ref written, .. }: &Touched,
) {
    let Some(first) = written.ranges().next() else { return };
    let size = runtime.names.allocation(id).dtype.map_or(0, |dtype| dtype.size());
    let is_one_each = first == (0..shape.threads().saturating_mul(size) as usize) && written.ranges().nth(1).is_none();
    let is_short = is_one_each && shape.threads() > 1 && memory::is_undefined_at(runtime, id, first.end);
    runtime.record(id).partly_written_by = is_short.then_some((call_site.at, shape, size));
}

/// Gives the cause of each of the run's undefined values. `written` has the launch's arguments as the source does.
pub fn report_mistakes(
    runtime: &mut Runtime,
    call_site: &CallSite,
    launch: &Launch,
    written: &[String],
    run: &Run,
    effect: &mut Effect,
) -> Vec<Option<Cause>> {
    let loaded = trace(runtime, call_site, launch, run);
    note_first_uses(runtime, run);
    if let Some(is_local) = run.offspring.used_parents_memory {
        report::in_program(runtime, call_site.at, &InProgram::InChildren(InChildren::UsedParentsMemory { is_local }));
    }
    for found in &run.found {
        if let KernelMistake::Undefined { used_as, used_line, .. } = &found.mistake {
            if let Some(cause) = run.undefined_behind(found).and_then(|index| loaded[index]) {
                blame::undefined(runtime, call_site.at, cause, UsedBy::Kernel(*used_as, *used_line));
            }
            continue;
        }
        let mistake = describe(runtime, call_site, launch, run, found);
        device::add_fault(&mut runtime.cuda, &mistake.found.mistake, effect);
        if let KernelMistake::OutOfBounds { touch, .. } | KernelMistake::UseAfterFree { touch, .. } =
            &mistake.found.mistake
            && let Touch { memory: Memory::Global(id), verb: Verb::Store | Verb::Atomic, .. } = *touch
        {
            // What the kernel meant to store there is missing.
            report::leave_unwritten(runtime, call_site.at, [id]);
        }
        if mistake.gives_index && found.mistake.is_error() {
            let stored = run.touched.iter().filter(|touched| !touched.written.is_empty());
            report::leave_unwritten(runtime, call_site.at, stored.map(|touched| touched.id));
        }
        let report = |runtime: &mut Runtime| {
            report::in_kernel(runtime, call_site.at, &mistake, is_launchs_fault(launch, &mistake))
        };
        match mistake.found.mistake {
            _ if blame_other_cause(runtime, call_site, launch, run, &mistake) => {}
            KernelMistake::OutOfBounds { .. } | KernelMistake::Wild { .. } | KernelMistake::Race(_)
                if launches::blame_cause(runtime, call_site.at, launch, written, &mistake) => {}
            KernelMistake::NullPointer { .. } => {
                let before = runtime.findings.report.findings.len();
                blame::null_pointer(runtime, call_site, mistake.argument.map(|pointer| pointer.operand), report);
                let failed_malloc = runtime.suspects.nulls_from_malloc.values().map(|(_, (_, line))| *line).min();
                if let Some(line) = failed_malloc
                    && runtime.findings.report.findings.len() > before
                {
                    runtime.findings.relate(Site::at_line(line), "this gave null earlier, which may be why");
                }
            }
            _ => report(runtime),
        }
    }
    for touched in run.touched.iter().filter(|touched| touched.read.ranges().next().is_some()) {
        if let Some((at, _)) = runtime.suspects.stand_in_writes.remove(&touched.id) {
            report::in_program(runtime, at, &InProgram::StandIn { variable: touched.id, intent: Intent::Write });
        }
    }
    note_nulls(runtime, run);
    loaded
}

/// The pointer from a failed `malloc` may be among the nulls that its launch stored.
fn note_nulls(runtime: &mut Runtime, run: &Run) {
    let Some(failed) = run.failed_malloc else { return };
    for touched in &run.touched {
        let mut nulls = ByteSet::default();
        for (at, _) in runtime.device.memory.words(touched.id, &touched.written).filter(|(_, word)| *word == 0) {
            nulls.insert(at..at + 8);
        }
        if !nulls.is_empty() {
            runtime.suspects.nulls_from_malloc.insert(touched.id, (nulls, failed));
        }
    }
}

/// The size and the line of a failed `malloc` of an earlier launch, if this one has loaded a null that it left.
fn loaded_null(runtime: &Runtime, run: &Run) -> Option<(u64, u32)> {
    run.touched.iter().find_map(|touched| {
        let (nulls, failed) = runtime.suspects.nulls_from_malloc.get(&touched.id)?;
        let at = nulls.first_shared_with(&touched.read)?;
        (runtime.device.memory.contents(touched.id)?.slice(at..at + 1).to_vec() == [0]).then_some(*failed)
    })
}

/// Memory that has values by the time a kernel first touches it was not mistaken for the memory that it replaced.
fn note_first_uses(runtime: &mut Runtime, run: &Run) {
    for id in run.touched.iter().map(|touched| touched.id) {
        let Some(suspect) = runtime.suspects.allocated_over.get_mut(&id).filter(|it| !it.is_used_by_kernel) else {
            continue;
        };
        suspect.is_used_by_kernel = true;
        if !memory::is_all_undefined(runtime, Place::start_of(id), runtime.cuda.allocations[id].bytes as u64) {
            runtime.suspects.allocated_over.remove(&id);
        }
    }
}

fn trace(runtime: &mut Runtime, call_site: &CallSite, launch: &Launch, run: &Run) -> Vec<Option<Cause>> {
    let mut causes = Vec::new();
    for (value, cause) in run.undefined.iter().zip(runtime.device.trace_undefined(call_site.at, launch, run)) {
        // The size looked wrong already, so a load of what it left out is proof enough.
        if let Cause::LeftOut(_) = cause {
            blame::undefined(runtime, call_site.at, cause, UsedBy::Kernel(Use::Later, value.line));
        }
        // A library's kernels load their own scratch freely.
        let is_scratch = launch.is_of_library && value.line == 0 && value.mistake.undefined_at().is_none();
        causes.push((!is_scratch || cause == Cause::Reported).then_some(cause));
    }
    causes
}

/// Adds what the emulator cannot know: which host variable an address is in, and what a pointer was never set to.
fn describe(runtime: &mut Runtime, call_site: &CallSite, launch: &Launch, run: &Run, found: &Found) -> InKernel {
    use KernelMistake::*;
    let mut mistake = launch.describe(run, found);
    if let Some(Touch { memory: Memory::Shared { name, bytes }, .. }) = found.mistake.touch() {
        let described = runtime.job.kernels.unoptimised.iter();
        let read = || described.flat_map(|text| DebugInfo::new(text).struct_arrays()).collect();
        mistake.shared_element_bytes =
            runtime.code.struct_arrays.get_or_insert_with(read).get(&(name.clone(), *bytes)).copied();
    }
    let (found, argument) = (&mut mistake.found, mistake.argument);
    if let Wild { verb, origin, .. } = found.mistake
        && argument.is_some_and(|pointer| pointer.place.base == Base::Null)
    {
        found.mistake = NullPointer { verb, origin };
    }
    let failed_malloc = match argument {
        _ if runtime.suspects.nulls_from_malloc.is_empty() => None,
        Some(pointer) => pointers::null_from_malloc(runtime, call_site, pointer.operand),
        None => loaded_null(runtime, run),
    };
    match (&mut found.mistake, failed_malloc) {
        (NullPointer { .. }, Some((bytes, line))) => {
            found.mistake = HeapExhausted { bytes, heap_bytes: runtime.cuda.heap_bytes, used_line: found.line };
            found.line = line;
        }
        (HostMemory(touch), _) if matches!(touch.memory, Memory::Global(id) if runtime.is_elsewhere(id)) => {
            let address = touch.offset as u64;
            match places::place(runtime, call_site, address) {
                Place { base: Base::Allocation(id), offset }
                    if raw::is_mapped(address) && !runtime.host.arena.contains(address) =>
                {
                    (touch.memory, touch.offset) = (Memory::Global(id), offset);
                }
                _ => found.mistake = Wild { verb: touch.verb, origin: PointerOrigin::Unknown, shared_name: None },
            }
        }
        _ => {}
    }
    mistake
}

/// True if the mistake has been put down to something else, which is then the finding.
fn blame_other_cause(
    runtime: &mut Runtime,
    call_site: &CallSite,
    launch: &Launch,
    run: &Run,
    mistake: &InKernel,
) -> bool {
    use KernelMistake::*;
    let used_at = if mistake.found.line == 0 { call_site.at } else { Site::at_line(mistake.found.line) };
    match mistake.found.mistake {
        _ if textures::blame_handle(runtime, launch, mistake, [call_site.at, used_at]) => true,
        NullPointer { origin: PointerOrigin::StoredIn(variable), .. }
            if runtime.suspects.stand_in_writes.contains_key(&variable) =>
        {
            let (at, is_allocator) = runtime.suspects.stand_in_writes.remove(&variable).expect("it was just seen");
            let written = InProgram::StandIn { variable, intent: Intent::Write };
            report::in_program(
                runtime,
                at,
                &if is_allocator { InProgram::AllocatedIntoVariable { variable, used_at } } else { written },
            );
            true
        }
        // A copy to the variable has failed, and been reported.
        NullPointer { origin: PointerOrigin::StoredIn(variable), .. } => {
            runtime.record(variable).left_unwritten_by.is_some()
        }
        UseAfterFree { touch: Touch { memory: Memory::Global(id), .. }, freed_line: None } => {
            blame::blame_free(runtime, call_site, id, launch.pointer_into(id).is_some())
        }
        HostMemory(Touch { memory: Memory::Global(id), offset, .. }) => {
            let start = places::start_of(runtime, id);
            if blame::stand_in(runtime, call_site.at, start)
                || (!is_launchs_fault(launch, mistake) && blame::blame_shallow_copy(runtime, run, id, offset, used_at))
            {
                return true;
            }
            let is_virtual_call = runtime.is_elsewhere(id) && runtime.debug.is_in_virtual_table(offset as u64);
            if is_virtual_call {
                report::in_program(
                    runtime,
                    used_at,
                    &InProgram::OnHost(OnHost::HostBuiltObject { launched_at: call_site.at }),
                );
            }
            is_virtual_call
        }
        OutOfBounds { touch: Touch { memory: Memory::Global(id), .. }, furthest } => {
            blame::blame_size(runtime, id, furthest, used_at) || textures::blame_resource(runtime, id, mistake, used_at)
        }
        // A library's kernels order their own accesses by means that may not show in PTX.
        Race(ref race) => launch.is_of_library && mistake.found.line == 0 && race.other.line == 0,
        DivergentBarrier(_) => launch.is_of_library && mistake.found.line == 0,
        _ => false,
    }
}

fn is_launchs_fault(launch: &Launch, mistake: &InKernel) -> bool {
    use KernelMistake::*;
    match mistake.found.mistake {
        OutOfBounds { ref touch, furthest } => is_launchs_size(touch, furthest),
        NullPointer { .. } => mistake.argument.is_some(),
        HostMemory(Touch { memory: Memory::Global(id), .. })
        | UseAfterFree { touch: Touch { memory: Memory::Global(id), .. }, freed_line: None } => {
            launch.pointer_into(id).is_some()
        }
        _ => false,
    }
}
