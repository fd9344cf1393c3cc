//! Launches, which the emulator runs there and then.

use std::sync::Arc;

use super::{Caller, limits, streams};
use crate::device::Contents;
use crate::emulator::{KernelMistake, Launch, Program, Run, Stop, Wait};
use crate::explain::{AllocationName, FindingKind};
use crate::program::checks::kernel_memory;
use crate::program::checks::kernel_mistakes::{self, Launched};
use crate::program::checks::{consequences, places, tell};
use crate::program::codes::{Code, Outcome};
use crate::program::host::raw;
use crate::program::report::Stopped;
use crate::program::state::{Kernel, Runtime};
use crate::program::threads::own_number;
use crate::rules::{
    Allocation, AllocationId, BadLaunch, Call, Effect, Mistake, Origin, Pointer, Shape, Site, Space,
    threads_with_registers,
};
use crate::units::Bytes;

/// More than a program may print in all.
const MOST_OUTPUT_BYTES: usize = 256 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Configuration {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u64,
    pub stream: u64,
    pub is_cooperative: bool,
}

/// `arguments` is the address of an array of their addresses.
pub fn launch(caller: &mut Caller, stub: u64, configuration: Configuration, arguments: u64) -> Outcome {
    let (kernel, program) = find(caller, stub)?;
    caller.kernel = Some(kernel.name.clone());
    let (arguments, pointers) = read_arguments(caller, &program, &kernel, arguments);
    let launchable = streams::resolve(caller, configuration.stream)
        .and_then(|stream| Ok((stream, check_shape(caller, stub, &kernel, &program, configuration)?)));
    let (stream, shape) =
        launchable.inspect_err(|_| caller.targets = within_reach(caller.runtime, &kernel, &pointers))?;
    let (call, mut effect) = (Call::Launch { shape, stream }, Effect::default());
    caller.runtime.errors.entry(own_number()).and_modify(|error| error.launched_since = Some(caller.here.at));
    if caller.runtime.cuda.errors.has_struck_by(&caller.runtime.cuda.order.before(stream)) {
        caller.apply(call, &mut effect);
        return Ok(());
    }

    let grid_workspace = configuration.is_cooperative.then(|| grid_workspace(caller.runtime));
    caller.runtime.refresh_budget();
    let mut meter = caller.runtime.meter.clone();
    meter.begin(&kernel.name, shape.blocks());
    let watch = |progress| meter.watch(progress);
    // The driver enlarges the stack for what a kernel is known to need, which leaves out recursion.
    let stack_limit = limits::get(caller, limits::STACK_SIZE_LIMIT)?;
    let stack_bytes = caller.runtime.resources(&kernel).map(|it| stack_limit.max(it.stack_bytes.into()));
    let launch = Launch {
        grid_workspace,
        stack_bytes,
        most_output_bytes: MOST_OUTPUT_BYTES,
        watch: Some(&watch),
        ..Launch::new(&kernel.symbol, shape, arguments, caller.here.at)
    };
    let mut run = kernel_memory::run(caller.runtime, &program, &launch);
    excuse(caller.runtime, &mut run);
    let launched = Launched { shape, pointers, is_of_library: stack_bytes.is_none() };
    let loaded = kernel_mistakes::report(caller.runtime, &caller.here, &launched, &run, &mut effect);
    note_run(caller.runtime, caller.here.at, &kernel, &run);

    let printf_bytes = limits::get(caller, limits::PRINTF_SIZE_LIMIT)?;
    if run.output.len() as u64 > printf_bytes {
        let (name, size) = (&kernel.name, Bytes(printf_bytes));
        caller.runtime.findings.note(format!("`{name}` prints more than a GPU's buffer of {size} holds (cudaLimitPrintfFifoSize), so a GPU would lose some."));
    }

    let work = caller.apply(call, &mut effect).expect("a launch is queued");
    let Caller { runtime, here, .. } = caller;
    run.touched.retain(|touched| Some(touched.id) != runtime.code.grid_workspace);
    for touched in run.touched {
        let passed = launched.pointers.iter().find(|(_, pointer)| pointer.place.allocation() == Some(touched.id));
        let named = passed.map_or_else(|| places::start_of(runtime, touched.id), |(_, pointer)| *pointer);
        kernel_memory::take_back(runtime, here, &work, shape, &touched, &loaded, named);
    }
    if run.has_dropped_threads {
        let targets = within_reach(runtime, &kernel, &launched.pointers);
        consequences::leave_unwritten(runtime, here.at, targets);
        // After a fault a GPU runs no more of them either.
        if runtime.cuda.errors.sticky_error().is_none() {
            let (name, site) = (&kernel.name, runtime.scene().site(here.at));
            runtime.findings.lapse(format!("Some threads of `{name}`, launched at {site}, were not run to their end, since their way rests on undefined values."));
        }
    }
    if !run.output.is_empty() || !run.assertions.is_empty() {
        runtime.queues.output.push((work.ticket, run.output, run.assertions));
    }
    meter.end(run.progress);
    runtime.meter = meter;
    Ok(())
}

/// What a launch could have written.
fn within_reach(runtime: &Runtime, kernel: &Kernel, pointers: &[(u32, Pointer)]) -> Vec<AllocationId> {
    let passed = pointers.iter().filter_map(|(_, pointer)| pointer.place.allocation());
    let variables = runtime.code.modules[kernel.module].variables.values().copied();
    consequences::reachable(runtime, passed.chain(variables).collect()).into_iter().collect()
}

pub fn find(caller: &mut Caller, stub: u64) -> Outcome<(Kernel, Arc<Program>)> {
    let kernel = caller.runtime.code.kernels.get(&stub).cloned();
    caller.require(kernel.is_some(), Code::InvalidDeviceFunction, "it is given no __global__ function")?;
    let kernel = kernel.ok_or(Code::InvalidDeviceFunction)?;
    match caller.runtime.code.modules[kernel.module].program.clone() {
        Ok(program) => Ok((kernel, program)),
        Err(why) => tell::stop(caller.runtime, Stopped::Unchecked, caller.here.at, &why),
    }
}

fn check_shape(
    caller: &mut Caller,
    stub: u64,
    kernel: &Kernel,
    program: &Program,
    asked: Configuration,
) -> Outcome<Shape> {
    let static_shared_bytes = program.static_shared_bytes(&kernel.symbol);
    let dynamic_shared_bytes = asked.shared_bytes.min(1 << 40);
    let shape = Shape { grid: asked.grid, block: asked.block, static_shared_bytes, dynamic_shared_bytes };
    let allowed_bytes = kernel.allowed_dynamic_shared_bytes(static_shared_bytes);
    let registers = caller.runtime.registers(kernel);
    let lacks_registers =
        (shape.block_threads() > threads_with_registers(registers)).then_some(BadLaunch::TooManyRegisters(registers));
    let refusal = shape
        .refusal(caller.runtime.cuda.platform)
        .or(program.over_launch_bounds(&kernel.symbol, shape))
        .or(lacks_registers);
    let runtime = &mut *caller.runtime;
    let Some(why) =
        refusal.or((dynamic_shared_bytes > allowed_bytes).then_some(BadLaunch::NotOptedIn { allowed_bytes }))
    else {
        // The program saw the refusal, and has tried again in a shape that works.
        if let Some((at, true)) = runtime.suspects.refused_launches.remove(&stub) {
            runtime.findings.withdraw(FindingKind::InvalidLaunch, at);
            consequences::withdraw(runtime, at);
        }
        let resident =
            runtime.gpu.multiprocessors * runtime.gpu.occupancy(shape.block_threads(), shape.shared_bytes(), registers);
        let why = format!("its {} blocks must all run at once, and the GPU holds {resident}", shape.blocks());
        return caller
            .require(!asked.is_cooperative || shape.blocks() <= resident, Code::CooperativeLaunchTooLarge, &why)
            .map(|()| shape);
    };
    tell::mistake(runtime, caller.here.at, &Mistake::InvalidLaunch { shape, why });
    runtime.suspects.refused_launches.insert(stub, (caller.here.at, false));
    if let BadLaunch::TooManyRegisters(_) = why {
        return Err(Code::LaunchOutOfResources);
    }
    let is_of_shape =
        matches!(why, BadLaunch::LongAxis | BadLaunch::TooManyThreads | BadLaunch::Empty | BadLaunch::TooManyBlocks);
    Err(if is_of_shape && runtime.job.cuda_major < 13 { Code::InvalidConfiguration } else { Code::InvalidValue })
}

/// Also gives each word of them that could be a pointer. Host variables are looked up now, while they have names.
fn read_arguments(
    caller: &mut Caller,
    program: &Program,
    kernel: &Kernel,
    addresses: u64,
) -> (Vec<u8>, Vec<(u32, Pointer)>) {
    let (mut bytes, mut pointers) = (Vec::new(), Vec::new());
    for (index, slot) in program.parameters(&kernel.symbol).unwrap_or_default().iter().enumerate() {
        let start: u64 = raw::read(addresses + 8 * index as u64);
        bytes.resize(slot.offset as usize, 0);
        bytes.extend_from_slice(raw::bytes(start..start + u64::from(slot.bytes)));
        for offset in (0..slot.bytes / 8).map(|word| word * 8).filter(|_| slot.offset % 8 == 0) {
            pointers.push((slot.offset + offset, caller.pointer(index, raw::read(start + u64::from(offset)))));
        }
    }
    (bytes, pointers)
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

/// Turns what may be no mistake at all into something that the emulator cannot follow.
fn excuse(runtime: &Runtime, run: &mut Run) {
    let others_may_store = !runtime.queues.streams.is_empty()
        || run.touched.iter().any(|touched| runtime.cuda.allocations[touched.id].space.is_host_visible());
    let reaches_pageable = runtime.job.gpu.as_ref().is_some_and(|gpu| gpu.pageable_memory_access);
    let excuse = |mistake: &KernelMistake| match mistake {
        KernelMistake::Deadlock { wait: Wait::Spinning { blocks_not_started: 0 }, .. } if others_may_store => {
            Some("a wait that the host or another stream may end")
        }
        KernelMistake::HostMemory(_) if reaches_pageable => {
            Some("ordinary host memory, as only a system with HMM or ATS allows")
        }
        _ => None,
    };
    if let Some((index, what)) =
        run.found.iter().enumerate().find_map(|(index, it)| Some((index, excuse(&it.mistake)?)))
    {
        run.stop = Some(Stop::Unsupported { what: what.into(), line: run.found[index].line });
        run.found.truncate(index);
    }
}

fn note_run(runtime: &mut Runtime, at: Site, kernel: &Kernel, run: &Run) {
    runtime.findings.traffic.add(&kernel.name, &run.traffic);
    // A GPU prints its warps' lines in no set order.
    runtime.findings.report.is_repeatable &=
        !run.is_inexact && run.output.iter().filter(|&&byte| byte == b'\n').count() < 2;
    let name = &kernel.name;
    for lapse in &run.lapses {
        runtime.findings.lapse(format!("`{name}` was not wholly checked: {}.", lapse.reason()));
    }
    let (how, why) = match &run.stop {
        None if run.has_dropped_threads && !runtime.findings.has_error() => {
            (Stopped::Unchecked, format!("what `{name}` does depends on values that are not known"))
        }
        None => return,
        Some(Stop::Unsupported { what, line }) => {
            let place = if *line == 0 { format!("`{name}`") } else { runtime.scene().site(Site(*line as usize)) };
            (Stopped::Unchecked, format!("{place} uses {what}, which the emulator does not support"))
        }
        Some(Stop::OutOfMemory) => {
            let (left, done, blocks) =
                (Bytes(runtime.budget.memory_bytes), run.progress.blocks_done, run.progress.blocks);
            let need = format!(
                "after {done} of its {blocks} blocks, `{name}` needs over {left} for its arrays and their checks"
            );
            tell::out_of_room(runtime, at, &need)
        }
        Some(Stop::OutOfInstructions | Stop::OutOfTime) => {
            let (most, share) = (runtime.job.instructions, run.progress.share());
            let launch = runtime.meter.launches() + 1;
            (
                Stopped::Timeout,
                format!(
                    "in launch {launch}, `{name}` used the last of the emulator's {most} instructions (--emulator-instructions). {share}"
                ),
            )
        }
        Some(Stop::Interrupted) => {
            let (done, blocks) = (run.progress.blocks_done, run.progress.blocks);
            (
                Stopped::Interrupted,
                format!("it was interrupted, with {done} of the {blocks} blocks of `{name}` checked"),
            )
        }
        Some(Stop::Hangs) => (Stopped::Timeout, format!("`{name}` never ends")),
    };
    tell::stop(runtime, how, at, &why)
}
