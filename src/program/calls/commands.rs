//! Runs a command on its stream, there and then: checks it, orders it against other work, and moves its bytes.
//! It does not know which function of the runtime made the command. One that is for a graph's node is kept instead.

use std::mem::take;
use std::sync::atomic::Ordering;

use super::call::Caller;
use super::{children, modules};
use crate::device::{self, Command, Contents, Launch, Memcpy, Memset};
use crate::emulator::{self, KernelMistake, Run, Stop};
use crate::explain::AllocationName;
use crate::program::checks::{blame, hints, kernel, memory, order, places, pointers, probes, report, short_grids};
use crate::program::codes::{Code, Outcome};
use crate::program::findings::Stopped;
use crate::program::gpu::{PRINTF_SIZE_LIMIT, STACK_SIZE_LIMIT};
use crate::program::host::raw;
use crate::program::state::{Runtime, WholeUse};
use crate::program::threads::{IS_THREADED, own_number};
use crate::rules::{
    Access, Allocation, Base, Call, Direction, Effect, Mistake, Origin, Pointer, Site, Space, check_access,
};
use crate::units::Bytes;

/// More than a program may print in all.
const MAX_OUTPUT_BYTES: usize = 256 << 20;

pub fn run(caller: &mut Caller, command: &Command) -> Outcome {
    let outcome = match command {
        Command::Copy(Memcpy { to, .. }) | Command::Fill(Memset { to, .. }, _) if to.is_empty() => Ok(()),
        _ if caller.recording.is_some() => record(caller, command),
        Command::Copy(memcpy) => copy(caller, memcpy),
        Command::Fill(memset, bytes) => fill(caller, memset, &memset.value.to_le_bytes()[..*bytes as usize]),
        Command::Launch(kernel) => children::run(caller, kernel, launch),
    };
    stop_after_loss(caller.runtime, caller.call_site.at);
    outcome
}

/// Checks what the driver checks as it makes a node. That leaves out a captured fill, and all that a kernel does.
fn record(caller: &mut Caller, command: &Command) -> Outcome {
    let ends = Vec::from_iter(command.ends().iter().filter_map(|end| end.start.place.allocation()));
    // A graph's own memory is not live until it is launched.
    let has_all_memory = !ends.iter().any(|id| caller.runtime.graphs.memory.contains_key(id));
    let is_by_hand = caller.recording.as_ref().is_some_and(|it| it.stream.is_none());
    match command {
        Command::Copy(memcpy) if has_all_memory => check_copy(caller, memcpy)?,
        Command::Fill(memset, _) if has_all_memory && is_by_hand => check_fill(caller, memset)?,
        _ => {}
    }
    let Caller { runtime, call_site, written, recording, .. } = caller;
    let recording = recording.get_or_insert_default();
    for id in ends {
        let variable = runtime.record(id).address.and_then(|start| call_site.variable_at(&runtime.debug, start));
        recording.locals.extend(variable.and_then(|it| it.frame).map(|frame| (id, frame.base)));
    }
    recording.commands.push(command.clone());
    recording.written.clone_from(written);
    Ok(())
}

fn stop_after_loss(runtime: &mut Runtime, at: Site) {
    if let Some(error) = runtime.device.memory.loss.get() {
        report::stop(runtime, Stopped::Unchecked, at, &format!("the GPU did not give back an array ({error})"));
    }
}

fn copy(caller: &mut Caller, memcpy: &Memcpy) -> Outcome {
    check_copy(caller, memcpy)?;
    let (&Memcpy { first_row, to, from }, at) = (memcpy, caller.call_site.at);
    let (stream, (load, loads_after)) = (first_row.stream, first_row.scheduled_load(&caller.runtime.cuda));
    let stores_after = caller.runtime.cuda.order.before(stream);
    let rows = || {
        let starts = from.starts().zip(to.starts());
        starts.map(|(from, to)| [Access { pointer: from, ..load }, Access { pointer: to, ..first_row.store() }])
    };
    for [load, store] in rows() {
        order::check(caller.runtime, at, &load, None, &loads_after, Some(stream));
        order::check(caller.runtime, at, &store, None, &stores_after, Some(stream));
    }
    let download = (first_row.direction == Direction::DeviceToHost).then_some(WholeUse::Download);
    let (upcoming, mut overwrite) = (order::Upcoming { stream, after: &stores_after }, None);
    for [load, store] in rows() {
        if !IS_THREADED.load(Ordering::Relaxed) {
            break;
        }
        if overwrite.is_none() && memory::differ(caller.runtime, [store.pointer.place, load.pointer.place], to.width) {
            overwrite = Some(WholeUse::Overwrite);
        }
        order::check_threads(caller.runtime, at, upcoming, &load, None, download);
        order::check_threads(caller.runtime, at, upcoming, &store, None, overwrite);
    }
    let work = caller.apply(Call::Copy(first_row), &mut Effect::default()).expect("a copy is queued");
    let Caller { runtime, call_site, .. } = caller;
    order::note_use(runtime, &work, to.start.place.allocation(), overwrite);
    order::note_use(runtime, &work, from.start.place.allocation(), download);
    if runtime.cuda.errors.has_struck_by(&work.after) {
        return Ok(());
    }
    memory::deliver(runtime);
    blame::note_fetched(runtime, from.start.place.allocation());
    if let (Some(id), Direction::HostToDevice) = (to.start.place.allocation(), first_row.direction) {
        runtime.record(id).uploaded_at = Some(at);
    }
    if let (Some(one), Some(other), Direction::HostToDevice | Direction::DeviceToHost) =
        (to.start.place.allocation(), from.start.place.allocation(), first_row.direction)
    {
        if first_row.direction == Direction::DeviceToHost && runtime.names.details(other).counterpart.is_none() {
            runtime.names.details_mut(other).has_replaced_values =
                memory::has_nonzero_values(runtime, to.start.place, to.width);
        }
        runtime.names.details_mut(one).counterpart = Some(other);
        runtime.names.details_mut(other).counterpart = Some(one);
    }
    for [load, store] in rows() {
        pointers::note_download(runtime, store.pointer.place, load.pointer.place, to.width);
        short_grids::note_copy(runtime, call_site, store.pointer.place, Some(load.pointer.place), to.width);
        hints::note_copy(runtime, call_site, store.pointer.place, load.pointer.place, to.width);
        let places = [store.pointer.place, load.pointer.place];
        if let Some(cause) = memory::copy(runtime, call_site, places, to.width, work.ticket) {
            blame::undefined(runtime, at, cause, blame::UsedBy::Host(load));
        }
        order::note(runtime, call_site, &work, &load);
        order::note(runtime, call_site, &work, &store);
    }
    Ok(())
}

fn check_copy(caller: &mut Caller, &Memcpy { first_row, to, from }: &Memcpy) -> Outcome {
    let mut effect = Effect::default();
    Call::Copy(first_row).check(&caller.runtime.cuda, &mut effect);
    if effect.mistakes.is_empty() {
        check_access(&caller.runtime.cuda, &Access { bytes: to.span(), ..first_row.store() }, &mut effect);
        check_access(&caller.runtime.cuda, &Access { bytes: from.span(), ..first_row.load() }, &mut effect);
        if to.span() == to.width {
            effect.mistakes.extend(first_row.overlap());
        }
    }
    // One wrong size or one swap is one mistake, though both ends show it.
    effect.mistakes.truncate(1);
    if matches!(effect.mistakes[..], [Mistake::WrongDirection { .. }]) {
        // The two ends may have been swapped.
        caller.targets.extend(from.start.place.allocation());
    }
    caller.judge(&effect)?;
    for end in [to, from] {
        let Pointer { place, operand } = end.start;
        let is_nowhere = match place.base {
            Base::Allocation(id) => caller.runtime.is_elsewhere(id) && !raw::is_mapped(place.offset as u64),
            Base::Null | Base::Unknown => true,
        };
        let why = format!("`{}` is not the address of any memory", caller.runtime.names.operand(operand).text);
        caller.require(!is_nowhere, Code::InvalidValue, &why)?;
        if end.span() > caller.runtime.job.memory_bytes {
            report::out_of_room(caller.runtime, caller.call_site.at, &format!("it copies {}", Bytes(end.span())));
        }
    }
    Ok(())
}

fn check_fill(caller: &mut Caller, memset: &Memset) -> Outcome {
    let (to, mut effect) = (memset.to, Effect::default());
    memset.call(to.span()).check(&caller.runtime.cuda, &mut effect);
    caller.judge(&effect)?;
    caller.require(to.start.place.allocation().is_some(), Code::InvalidValue, "there is no memory at that address")?;
    if to.span() > caller.runtime.job.memory_bytes {
        report::out_of_room(caller.runtime, caller.call_site.at, &format!("it sets {}", Bytes(to.span())));
    }
    Ok(())
}

/// Repeats `pattern` along each row, which is not empty.
fn fill(caller: &mut Caller, memset: &Memset, pattern: &[u8]) -> Outcome {
    check_fill(caller, memset)?;
    let (to, stream, at) = (memset.to, memset.stream(), caller.call_site.at);
    let (after, mut overwrite) = (caller.runtime.cuda.order.before(stream), None);
    for store in memset.stores() {
        order::check(caller.runtime, at, &store, None, &after, Some(stream));
        if IS_THREADED.load(Ordering::Relaxed) {
            let differs = |old: Contents| old.to_vec().iter().zip(pattern.iter().cycle()).any(|(old, new)| old != new);
            if overwrite.is_none() && memory::any_piece(caller.runtime, store.pointer.place, to.width, differs) {
                overwrite = Some(WholeUse::Overwrite);
            }
            order::check_threads(
                caller.runtime,
                at,
                order::Upcoming { stream, after: &after },
                &store,
                None,
                overwrite,
            );
        }
    }
    let work = caller.apply(memset.call(to.width), &mut Effect::default()).expect("a memset is queued");
    let Caller { runtime, call_site, .. } = caller;
    order::note_use(runtime, &work, to.start.place.allocation(), overwrite);
    if !runtime.cuda.errors.has_struck_by(&work.after) {
        let row = match pattern.iter().all(|&byte| byte == pattern[0]) {
            true => Contents::filled(to.width as usize, pattern[0]),
            false => Contents::defined(pattern.repeat(to.width as usize / pattern.len())),
        };
        for store in memset.stores() {
            short_grids::note_copy(runtime, call_site, store.pointer.place, None, to.width);
            memory::store(runtime, call_site, store.pointer.place, &row, Some(work.ticket));
            order::note(runtime, call_site, &work, &store);
        }
    }
    Ok(())
}

/// Of one grid. `None` if an earlier fault keeps it from running.
fn launch(caller: &mut Caller, launch: &Launch, max_children: u64, is_child: bool) -> Outcome<Option<Run>> {
    let (name, mut effect) = (&launch.name, Effect::default());
    caller.runtime.errors.entry(own_number()).and_modify(|error| error.launched_since = Some(caller.call_site.at));
    if caller.runtime.cuda.errors.has_struck_by(&caller.runtime.cuda.order.before(launch.stream)) {
        caller.runtime.findings.report.has_faulted = true;
        caller.apply(launch.call(), &mut effect);
        return Ok(None);
    }

    let grid_workspace = launch.is_cooperative.then(|| grid_workspace(caller.runtime));
    caller.runtime.refresh_budget();
    let mut meter = caller.runtime.meter.clone();
    meter.begin(name, launch.shape.blocks());
    let watch = |progress| meter.watch(progress);
    // The driver enlarges the stack for what a kernel is known to need, which leaves out recursion.
    let stack_limit = caller.runtime.limit(STACK_SIZE_LIMIT)?;
    let stack_bytes = launch.stack_bytes.map(|needed| stack_limit.max(needed.into()));
    let gpu = launch.program.calls_runtime.then(|| caller.runtime.gpu.clone());
    let emulated = emulator::Launch {
        grid_workspace,
        stack_bytes,
        max_output_bytes: MAX_OUTPUT_BYTES,
        max_children: Some(max_children),
        shared_limits: children::shared_limits(caller.runtime, &launch.program),
        figures: gpu.as_ref().map(|gpu| gpu as _),
        is_child,
        number: caller.runtime.meter.launches(),
        ..launch.for_emulator(caller.call_site.at)
    };
    let is_probed = !is_child && probes::admit(caller.runtime, launch);
    let locals = probe_before(caller, launch, &emulated, is_probed);
    let mut run = kernel::run(caller.runtime, launch, &emulated, Some(&watch));
    if let Some(locals) = locals {
        probes::add_locals(&mut run, locals, launch.shape);
    }
    stop_after_loss(caller.runtime, caller.call_site.at);
    excuse(caller.runtime, &mut run);
    let loaded = kernel::report_mistakes(caller.runtime, &caller.call_site, launch, &caller.written, &run, &mut effect);
    note_run(caller.runtime, caller.call_site.at, launch, &run);

    let printf_bytes = caller.runtime.limit(PRINTF_SIZE_LIMIT)?;
    if run.output.len() as u64 > printf_bytes {
        caller.runtime.findings.note(format!(
            "`{name}` prints more than a GPU's buffer of {} holds (cudaLimitPrintfFifoSize), so a GPU would lose some.",
            Bytes(printf_bytes)
        ));
    }

    let work = caller.apply(launch.call(), &mut effect).expect("a launch is queued");
    let Caller { runtime, call_site, .. } = caller;
    kernel::take_back(runtime, call_site, &work, launch, &run, &loaded);
    hints::note_launch(runtime, call_site.at, launch, &run);
    if is_probed && let Some((grid, work)) = probes::look_beyond(runtime, launch, &emulated, &run) {
        short_grids::suspect(runtime, call_site, launch, grid, work);
    }
    short_grids::note_reach(runtime, launch, &run);
    // What the optimiser has made of the code around a mistake of a local variable is anyone's guess.
    if run.has_dropped_threads || run.found.iter().any(|found| found.mistake.is_of_local()) {
        let targets = kernel::within_reach(runtime, &launch.program, &launch.pointers);
        report::leave_unwritten(runtime, call_site.at, targets);
    }
    // After a fault a GPU runs no more of the dropped threads either.
    if run.has_dropped_threads && runtime.cuda.errors.sticky_error().is_none() {
        let site = runtime.scene().site(call_site.at);
        runtime.findings.lapse(format!(
            "Some threads of `{name}`, launched at {site}, were not run to their end, since their way rests on \
             undefined values."
        ));
    }
    if !run.output.is_empty() || !run.assertions.is_empty() {
        runtime.queues.output.push((work.ticket, take(&mut run.output), take(&mut run.assertions)));
    }
    meter.end(run.progress);
    runtime.meter = meter;
    Ok(Some(run))
}

/// The probes that need the launch's own inputs. Gives what the unoptimised code shows of local variables, if anything.
fn probe_before(caller: &mut Caller, launch: &Launch, emulated: &emulator::Launch, is_due: bool) -> Option<Run> {
    let Caller { runtime, call_site, .. } = caller;
    if is_due {
        probes::find_wraps(runtime, launch, emulated);
    } else if launch.is_of_library || probes::probed(runtime, launch).later_instructions == 0 {
        return None;
    }
    let unoptimised = modules::unoptimised(runtime, call_site, launch)?;
    probes::follow_locals(runtime, launch, &unoptimised, emulated, is_due)
}

fn excuse(runtime: &Runtime, run: &mut Run) {
    let is_shared_with_host = run.touched.iter().any(|it| runtime.cuda.allocations[it.id].space.is_host_visible());
    if is_shared_with_host || !runtime.queues.streams.is_empty() || runtime.graphs.running_here().is_some() {
        device::excuse_polling(run);
    }
    if runtime.job.gpu.as_ref().is_some_and(|gpu| gpu.pageable_memory_access) {
        let what = "ordinary host memory, as only a system with HMM or ATS allows";
        device::excuse(run, what, |mistake| matches!(mistake, KernelMistake::HostMemory(_)));
    }
}

fn grid_workspace(runtime: &mut Runtime) -> u64 {
    let id = runtime.code.grid_workspace.unwrap_or_else(|| {
        let name = AllocationName { name: "the grid's barrier".into(), dtype: None };
        runtime.add_allocation(Allocation::new(Space::Device, 8, Origin::Variable), name, None)
    });
    runtime.code.grid_workspace = Some(id);
    runtime.diagram.hidden.insert(id);
    runtime.device.memory.add(id, Contents::filled(8, 0));
    places::address_of(runtime, id)
}

fn note_run(runtime: &mut Runtime, at: Site, launch: &Launch, run: &Run) {
    let name = &launch.name;
    // The user cannot change how the toolkit's own code reaches memory.
    let is_users = |line| !launch.is_of_library && !launch.program.library_lines.contains(&line);
    runtime.findings.traffic.add(name, &run.traffic);
    runtime.findings.traffic.withhold_advice(name, run.traffic.keys().map(|key| key.0).filter(|&line| !is_users(line)));
    // A GPU prints its warps' lines in no set order.
    runtime.findings.report.is_repeatable &=
        !run.is_inexact && run.output.iter().filter(|&&byte| byte == b'\n').count() < 2;
    for lapse in &run.lapses {
        let why = lapse.reason(|line| runtime.scene().site(Site::at_line(line)));
        runtime.findings.lapse(format!("`{name}` was not wholly checked: {why}."));
    }
    let (how, why) = match &run.stop {
        None if run.has_dropped_threads && !runtime.findings.has_error() => {
            (Stopped::Unchecked, format!("what `{name}` does depends on values that are not known"))
        }
        None => return,
        Some(Stop::Unsupported { what, line }) => {
            let place = if *line == 0 { format!("`{name}`") } else { runtime.scene().site(Site::at_line(*line)) };
            (Stopped::Unchecked, format!("{place} uses {what}, which the emulator does not support"))
        }
        Some(Stop::OutOfMemory) => {
            let (left, done, blocks) =
                (Bytes(runtime.budget.memory_bytes), run.progress.blocks_done, run.progress.blocks);
            let need = format!(
                "after {done} of its {blocks} blocks, `{name}` needs over {left} for its arrays and their checks"
            );
            report::out_of_room(runtime, at, &need)
        }
        Some(Stop::OutOfInstructions | Stop::OutOfTime) => {
            let (most, share) = (runtime.job.instructions, run.progress.share());
            let launch = runtime.meter.launches() + 1;
            (
                Stopped::Timeout,
                format!(
                    "in launch {launch}, `{name}` used the last of the emulator's {most} instructions \
                     (--emulator-instructions). {share}"
                ),
            )
        }
        Some(Stop::Interrupted | Stop::TooLong) => {
            let (done, blocks) = (run.progress.blocks_done, run.progress.blocks);
            (
                Stopped::Interrupted,
                format!("it was interrupted, with {done} of the {blocks} blocks of `{name}` checked"),
            )
        }
        Some(Stop::Hangs) => (Stopped::Timeout, format!("`{name}` never ends")),
    };
    report::stop(runtime, how, at, &why)
}
