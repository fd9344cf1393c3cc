//! Launches of users' own kernels, which the emulator runs on the bytes that the model has.

use super::arguments::{self, Passed};
use super::{kernel_effects, kernel_mistakes, opaque, operands};
use crate::device::{self, Launch, lints};
use crate::emulator::{KernelMistake, Run, Stop};
use crate::rules::{Access, Agent, Call, Clock, Mistake, Odds, Status, StreamId};
use crate::scenario::model::image::Recipes;
use crate::scenario::model::machine::Machine;
use crate::scenario::model::memory::SPARE_IMAGE_BYTES;
use crate::scenario::model::step::Step;
use crate::scenario::plan::SourceLaunch;

pub fn launch(step: &mut Step, launch: &SourceLaunch) {
    let stream = operands::stream(step, &launch.stream);
    let call = Call::Launch { shape: launch.shape(), stream };
    step.ask(|cuda, effect| call.check(cuda, effect));
    check_launch_bounds(step, launch);
    // Registers limit a block too, and by how much depends on the card.
    step.effect.may_also_be.extend([Status::LaunchOutOfResources, Status::InvalidValue]);
    let passed = arguments::evaluate(step, launch, stream);
    opaque::review_arguments(step, &passed);
    step.machine.kernels.has_launched_source = true;
    let after = step.machine.cuda.order.before(stream);
    if !step.goes_ahead() {
        opaque::check_arguments(step, &passed);
        opaque::forget_reachable(step, &passed, &after);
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
            kernel_effects::note_reads(step, &run, &command, &after);
            let undefined = kernel_mistakes::report(step, &command, &run);
            output = run.take_output();
            let touched = Vec::from_iter(run.touched.iter().map(|touched| touched.id));
            if run.is_complete() {
                unlisted = kernel_effects::store_writes(step, run, &command, &undefined, &after);
            } else {
                note_unfinished(step, &run, &passed);
                opaque::forget_reachable(step, &passed, &after);
            }
            // From here on the recipes say what the new heap blocks hold.
            for id in touched.into_iter().filter(|id| *id >= first_new) {
                step.machine.device.memory.remove(id);
            }
        }
        Err(why) => {
            step.machine.emulation.unchecked.push((step.at.into(), why));
            opaque::check_arguments(step, &passed);
            opaque::forget_reachable(step, &passed, &after);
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

fn check_launch_bounds(step: &mut Step, launch: &SourceLaunch) {
    let Ok((program, _)) = &step.machine.emulation.program else { return };
    let shape = launch.shape();
    if let Some(why) = program.over_launch_bounds(&launch.lowered_name, shape).filter(|_| step.goes_ahead()) {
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
    let command =
        arguments::launch_command(launch, program, stream, passed.iter().map(|it| it.pointer), &cuda.allocations)
            .ok_or("where one of its arguments points is not known")?;
    let first_new = cuda.allocations.next_id();

    let image_bytes = memory.store.image_bytes.saturating_sub(SPARE_IMAGE_BYTES);
    device.memory.limit_bytes = budget.memory_bytes.saturating_sub(image_bytes as u64);
    let mut recipes = Recipes::new(memory, after);
    let mut run = device.memory.launch(cuda, &mut recipes, program, &command.for_emulator(step.at), budget);
    run.is_inexact |= !recipes.is_exact;

    for (id, block) in cuda.allocations.iter().skip(first_new.index()) {
        names.name_heap_block(id);
        memory.add_unwritten(id, if block.is_live() { block.bytes } else { 0 }, Vec::new());
        kernels.heap_blocks.insert(id);
    }
    Ok((command, run))
}

fn note_run(step: &mut Step, launch: &SourceLaunch, run: &Run) {
    let emulation = &mut step.machine.emulation;
    emulation.traffic.add(&launch.kernel, &run.traffic);
    emulation.lapses.extend(run.lapses.iter().map(|lapse| (step.at.into(), lapse.reason().into())));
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
        opaque::check_arguments(step, passed);
    }
}
