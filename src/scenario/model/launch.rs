//! Launches of users' own kernels, which the device runs on the bytes that the model has.
//!
//! What the kernel read and wrote becomes the accesses and the contents of its step. If it could not be run to its
//! end, the model checks what was passed instead, and forgets whatever the kernel could have written.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::machine::Machine;
use super::memory::{Image, Recipes, SPARE_IMAGE_BYTES};
use super::operands::{self, Loader};
use super::recipes::Snapshot;
use super::step::Step;
use crate::device::{self, Cause, Launch, lints};
use crate::emulator::program::Slot;
use crate::emulator::{KernelMistake, Program, Run, Stop, address_of};
use crate::explain::InKernel;
use crate::rules::{
    Access, Agent, AllocationId, Allocations, Base, Call, Clock, Direction, Intent, Mistake, Odds, Place, Pointer,
    Space, Status, StreamId, Transfer, Type,
};
use crate::scenario::plan::{Argument, SourceLaunch};

/// Of one allocation. Those after it are not held against other streams, which can only miss a race, not invent one.
const MAX_RANGES: usize = 64;

pub fn launch(step: &mut Step, launch: &SourceLaunch) {
    let stream = operands::stream(step, &launch.stream);
    let call = Call::Launch { shape: launch.shape(), stream };
    check_shape(step, launch, stream);
    let passed = evaluate_arguments(step, launch, stream);
    review_arguments(step, &passed);
    step.machine.kernels.has_launched_source = true;
    let after = step.machine.cuda.order.before(stream);
    if !step.goes_ahead() {
        check_arguments(step, &passed);
        forget_reachable(step, &passed, &after);
        step.commit(Some(call));
        return;
    }

    let never_starts = step.machine.cuda.errors.has_struck_by(&after);
    let (mut output, mut unlisted, first_new) = (Vec::new(), Vec::new(), step.machine.cuda.allocations.next_id());
    match emulate(step, launch, stream, &passed, &after) {
        Ok((command, mut run)) => {
            if step.machine.emulation.others_may_store {
                device::excuse_polling(&mut run);
            }
            note_run(step, launch, &run);
            for Passed { pointer, to, .. } in &passed {
                let access =
                    Access { dtype: to.filter(|dtype| dtype.size() > 1), ..Access::read(Agent::Kernel, *pointer, 0) };
                step.report(lints::reinterpreted(&step.machine.names, &access));
            }
            note_reads(step, &run, &command, &after);
            let undefined = report_mistakes(step, &command, &run);
            output = run.take_output();
            let touched = Vec::from_iter(run.touched.iter().map(|touched| touched.id));
            if run.is_complete() {
                unlisted = store_writes(step, run, &command, &undefined, &after);
            } else {
                note_unfinished(step, &run, &passed);
                forget_reachable(step, &passed, &after);
            }
            // From here on the recipes say what the new heap blocks hold.
            for id in touched.into_iter().filter(|id| *id >= first_new) {
                step.machine.device.memory.remove(id);
            }
        }
        Err(why) => {
            step.machine.emulation.unchecked.push((step.at.into(), why));
            check_arguments(step, &passed);
            forget_reachable(step, &passed, &after);
        }
    }
    if let Some(ticket) = step.commit(Some(call)) {
        unlisted.iter().for_each(|(id, range, contents)| step.machine.memory.write(*id, range, contents));
        if !never_starts {
            step.machine.emulation.note_output(ticket, output);
        }
    }
    step.machine.memory.drop_unused_images();
}

pub fn check_shape(step: &mut Step, launch: &SourceLaunch, stream: StreamId) {
    step.ask(|cuda, effect| Call::Launch { shape: launch.shape(), stream }.check(cuda, effect));
    check_launch_bounds(step, launch);
    // Registers limit a block too, and by how much depends on the card.
    step.effect.may_also_be.extend([Status::LaunchOutOfResources, Status::InvalidValue]);
}

fn check_launch_bounds(step: &mut Step, launch: &SourceLaunch) {
    let Ok((program, _)) = &step.machine.emulation.program else { return };
    let shape = launch.shape();
    if let Some(why) = program.over_launch_bounds(&launch.lowered_name, shape)
        && step.goes_ahead()
    {
        step.effect.fail(Status::InvalidValue, Odds::Certain);
        step.report(Mistake::InvalidLaunch { shape, why });
    }
}

fn emulate(
    step: &mut Step,
    launch: &SourceLaunch,
    stream: StreamId,
    passed: &[Passed],
    after: &Clock,
) -> Result<(Launch, Run), String> {
    let Machine { cuda, device, memory, emulation, names, kernels, .. } = step.machine;
    let (program, budget) = emulation.program.as_mut().map_err(|why| why.clone())?;
    let command = launch_command(launch, program, stream, passed.iter().map(|it| it.pointer), &cuda.allocations)
        .ok_or("where one of its arguments points is not known")?;
    let first_new = cuda.allocations.next_id();

    let image_bytes = memory.store.image_bytes.saturating_sub(SPARE_IMAGE_BYTES);
    device.memory.limit_bytes = budget.memory_bytes.saturating_sub(image_bytes as u64);
    let mut recipes = Recipes::new(memory, after);
    let mut run = device.memory.launch(cuda, &mut recipes, program, &command.for_emulator(step.at), None, budget);
    run.is_inexact |= !recipes.is_exact;

    for (id, block) in cuda.allocations.since(first_new) {
        names.name_heap_block(id);
        memory.add_unwritten(id, if block.is_live() { block.bytes } else { 0 }, Vec::new());
        kernels.heap_blocks.insert(id);
    }
    Ok((command, run))
}

fn note_run(step: &mut Step, launch: &SourceLaunch, run: &Run) {
    let emulation = &mut step.machine.emulation;
    emulation.traffic.add(&launch.kernel, &run.traffic);
    emulation
        .lapses
        .extend(run.lapses.iter().map(|lapse| (step.at.into(), lapse.reason(|line| format!("line {line}")))));
    if run.is_inexact {
        emulation.first_inexact.get_or_insert(step.at.into());
    }
    emulation.hangs |=
        run.found.iter().any(|it| matches!(it.mistake, KernelMistake::Deadlock { .. } | KernelMistake::Endless));
}

fn note_unfinished(step: &mut Step, run: &Run, passed: &[Passed]) {
    let why = match &run.stop {
        // A mistake that has been reported ended it.
        Some(Stop::Hangs) | None if run.has_error() => return,
        stop => stop.as_ref().unwrap_or(&Stop::Hangs).reason(run.progress, "--scenario-timeout"),
    };
    if matches!(run.stop, Some(Stop::OutOfInstructions | Stop::OutOfTime)) {
        step.machine.emulation.program = Err(why.clone());
    }
    step.machine.emulation.unchecked.push((step.at.into(), why));
    if !run.has_error() {
        check_arguments(step, passed);
    }
}

/// A pointer among the arguments, or among their fields.
#[derive(Clone, Copy)]
pub struct Passed {
    pub pointer: Pointer,
    pub to: Option<Type>,
    /// `Read` for a pointer to const.
    pub intent: Intent,
    /// It is a variable of the scenario, and not a plain null or a stored pointer.
    pub is_named: bool,
}

fn evaluate_arguments(step: &mut Step, launch: &SourceLaunch, stream: StreamId) -> Vec<Passed> {
    let mut passed = Vec::new();
    for argument in &launch.arguments {
        for (_, field) in argument.scalars() {
            let Argument::Pointer { pointer: written, to, is_const } = field else { continue };
            let pointer = operands::pointer(step, written, &Loader::on(step, Agent::Driver, stream));
            if written.load_at.is_some() && step.goes_ahead() {
                wait_for_fetch(step, pointer, stream);
            }
            let intent = if *is_const { Intent::Read } else { Intent::Write };
            let is_named = written.variable.is_some() && written.load_at.is_none();
            passed.push(Passed { pointer, to: *to, intent, is_named });
        }
    }
    passed
}

/// `pointers` are those among its arguments, in order. `None` if one is not known, or the PTX has other parameters.
pub fn launch_command(
    launch: &SourceLaunch,
    program: &Arc<Program>,
    stream: StreamId,
    mut pointers: impl Iterator<Item = Pointer>,
    allocations: &Allocations,
) -> Option<Launch> {
    let slots = program.parameters(&launch.lowered_name).filter(|slots| slots.len() == launch.arguments.len())?;
    let (mut arguments, mut placed) = (vec![0; Slot::total_bytes(slots)], Vec::new());
    for (argument, slot) in launch.arguments.iter().zip(slots) {
        for (offset, field) in argument.scalars() {
            let (start, bytes) = (slot.offset as usize + offset as usize, field.bytes() as usize);
            let bits = match field {
                Argument::Number { bits, .. } => *bits,
                _ => {
                    let pointer = pointers.next()?;
                    placed.push((start as u32, pointer));
                    address_of(pointer.place, allocations)?
                }
            };
            arguments.get_mut(start..start + bytes)?.copy_from_slice(&bits.to_le_bytes()[..bytes]);
        }
    }
    let (program, name, symbol) = (program.clone(), launch.kernel.clone(), launch.lowered_name.clone());
    let shape = launch.shape();
    Some(Launch {
        program,
        name,
        symbol,
        shape,
        stream,
        is_cooperative: false,
        is_of_library: false,
        stack_bytes: None,
        arguments,
        pointers: placed,
    })
}

/// A user's kernel cannot be made to load a `*a`, so the runner copies that pointer on the stream, and waits.
fn wait_for_fetch(step: &mut Step, fetched: Pointer, stream: StreamId) {
    let own = Pointer { place: Place::UNKNOWN, ..fetched };
    let copy = Transfer { to: own, from: own, bytes: 8, direction: Direction::DeviceToHost, stream, is_async: true };
    for call in [Call::Copy(copy), Call::StreamSync(stream)] {
        call.apply(step.at, &mut step.machine.cuda, &mut step.effect);
    }
}

/// Gives the cause of each of the run's undefined values.
fn report_mistakes(step: &mut Step, launch: &Launch, run: &Run) -> Vec<Cause> {
    let undefined = step.machine.device.trace_undefined(step.at, launch, run);
    for found in &run.found {
        if let KernelMistake::Undefined { used_as, used_line, .. } = found.mistake {
            if let Some(index) = run.undefined_behind(found) {
                step.blame_undefined(undefined[index], used_as, used_line);
            }
            continue;
        }
        // The runner is confined, so a launch need not be withheld for what it does wrong.
        device::add_fault(&mut step.machine.cuda, &found.mistake, &mut step.effect);
        let mistake = launch.describe(run, found);
        if !blame_earlier_cause(step, &mistake) {
            step.machine.causes.record_in_kernel(step.at, mistake);
        }
    }
    undefined
}

/// A null argument may come from an allocation that failed, or that went into another copy of the pointer.
fn blame_earlier_cause(step: &mut Step, mistake: &InKernel) -> bool {
    let (KernelMistake::NullPointer { .. }, Some(pointer)) = (&mistake.found.mistake, mistake.argument) else {
        return false;
    };
    let Machine { lints, causes, names, .. } = step.machine;
    match pointer.place.base {
        Base::Allocation(id) => causes.explains_null(id),
        _ => lints
            .repointings
            .blame_null(pointer, step.at, names)
            .map(|(at, cause)| causes.record(at, cause, names))
            .is_some(),
    }
}

fn note_reads(step: &mut Step, run: &Run, launch: &Launch, after: &Clock) {
    for touched in &run.touched {
        let pointer = pointer_to(step, touched.id, launch);
        for range in touched.read.ranges().take(MAX_RANGES) {
            let access = touched.access(pointer, &range, Intent::Read);
            step.check(&access);
            let contents = step.load(&access, after);
            step.need_what_was_left_out(&contents);
        }
    }
}

/// Gives the contents that have to be written once the launch is committed, since they have too many ranges to list.
fn store_writes(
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
        let listed = Vec::from_iter(ranges.by_ref().take(MAX_RANGES));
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

fn check_arguments(step: &mut Step, passed: &[Passed]) {
    let fault = step.effect.fault;
    passed.iter().for_each(|argument| check_passed(step, argument));
    // The kernel may never use what it is given.
    step.effect.fault = fault.or(step.effect.fault.map(|(status, odds)| (status, odds.min(Odds::Likely))));
}

/// A GPU may take another path than the emulator did, so what is passed must be safe whether or not it is used.
fn review_arguments(step: &mut Step, passed: &[Passed]) {
    for argument in passed {
        if let Some(access) = first_element(step, argument) {
            step.review(&access);
        }
    }
}

fn check_passed(step: &mut Step, argument: &Passed) {
    // A plain null is a common way to say "none".
    if argument.pointer.place.base == Base::Null && argument.is_named {
        step.effect.fault(Status::IllegalAddress, Odds::Likely);
        step.report(Mistake::NullArgument(argument.pointer));
    }
    if let Some(access) = first_element(step, argument) {
        step.check(&access);
    }
}

/// `None` if it points at no allocation, or at the end of one, which is a common way to give a length.
fn first_element(step: &Step, &Passed { pointer, to, intent, .. }: &Passed) -> Option<Access> {
    step.machine.cuda.allocations.of(pointer.place).filter(|allocation| allocation.bytes != pointer.place.offset)?;
    let dtype = to.filter(|dtype| dtype.size() > 1);
    Some(Access { dtype, intent, ..Access::read(Agent::Kernel, pointer, dtype.map_or(1, Type::size)) })
}

/// A kernel reaches its arguments, the source's variables, and whatever pointers those hold or ever held.
fn forget_reachable(step: &mut Step, passed: &[Passed], after: &Clock) {
    Status::KERNEL_FAULTS.into_iter().for_each(|fault| step.machine.cuda.errors.allow(fault));
    let passed: Vec<(Place, Intent)> =
        passed.iter().map(|argument| (argument.pointer.place, argument.intent)).collect();
    let given = || passed.iter().filter_map(|(place, _)| place.allocation());
    let machine = &mut *step.machine;
    machine.kernels.opaque.insert(step.at, passed.iter().map(|&(place, _)| place).collect());

    let writable = passed.iter().filter(|(_, intent)| *intent == Intent::Write);
    let mut written: BTreeSet<AllocationId> = writable.filter_map(|(place, _)| place.allocation()).collect();
    written.extend(machine.scope.symbols.values().filter(|&&id| id != machine.kernels.multiplier));
    written.extend(&machine.scope.unnamed_variables);
    written.extend(machine.lints.leaks.ever_stored());
    // It may keep what it is given in any memory that can hold a pointer, for a later kernel to use.
    let can_hold_pointer = |id: &&AllocationId| {
        machine.cuda.allocations[**id].bytes >= 8
            && machine.names.allocation(**id).dtype.is_none_or(|it| it == Type::Ptr)
    };
    if let Some(&holder) = written.iter().find(can_hold_pointer) {
        given().for_each(|id| machine.lints.leaks.note_stored(id, holder));
    }
    machine.memory.store.work += written.len() as u64;
    if passed.iter().any(|(place, _)| place.base == Base::Unknown) {
        let anything = machine.cuda.allocations.iter().filter(|(_, allocation)| allocation.space != Space::Host);
        written.extend(anything.map(|(id, _)| id).filter(|&id| id != machine.kernels.multiplier));
    }

    for id in given().chain(written.iter().copied()).collect::<BTreeSet<_>>() {
        let (allocation, platform) = (&step.machine.cuda.allocations[id], step.machine.cuda.platform);
        let is_pageable = allocation.is_unmapped_for_kernels();
        if !allocation.is_live() || (is_pageable && platform.pageable_access == Some(false)) {
            continue;
        }
        // Memory that nothing has written can only be its output.
        if allocation.last_write.is_some() {
            step.machine.lints.repointings.note_maybe_read(id);
        }
        let bytes = allocation.bytes as u64;
        let whole = step.machine.start_of(id);
        if written.contains(&id) {
            step.store(&Access::write(Agent::Kernel, whole, bytes), Snapshot::new(), after);
        } else {
            step.load(&Access::read(Agent::Kernel, whole, bytes), after);
        }
    }
}
