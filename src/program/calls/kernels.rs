//! Launches. One's arguments are read and its shape is checked as the driver checks it, and it then becomes a command.

use std::sync::Arc;

use super::call::Caller;
use super::{commands, modules, streams};
use crate::device::{Command, Launch};
use crate::emulator::Program;
use crate::explain::launches::InLaunch;
use crate::explain::{FindingKind, InProgram};
use crate::program::checks::host_access::{self, AccessKind};
use crate::program::checks::{kernel, launches, report};
use crate::program::codes::{Code, Outcome};
use crate::program::findings::Stopped;
use crate::program::host::raw;
use crate::program::state::Kernel;
use crate::rules::{BadLaunch, Intent, Mistake, Pointer, Shape, threads_with_registers};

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
    let (kernel, program) = find_kernel(caller, stub)?;
    caller.kernel = Some(kernel.name.clone());
    let parameters = program.parameters(&kernel.symbol).map_or(0, |all| all.len() as u64);
    caller.require(arguments != 0 || parameters == 0, Code::InvalidValue, "its array of arguments is null")?;
    check_count(caller, &kernel, arguments, parameters)?;
    let (arguments, pointers) = read_arguments(caller, &program, &kernel, arguments);
    let launchable = streams::for_commands(caller, configuration.stream)
        .and_then(|stream| Ok((stream, check_shape(caller, stub, &kernel, &program, configuration)?)));
    let (stream, shape) = launchable.inspect_err(|_| {
        caller.targets = kernel::within_reach(caller.runtime, &program, &pointers);
        // A launch that is refused breaks its capture.
        let captured = caller.recording.as_ref().and_then(|it| it.stream);
        if let Some(capture) = captured.and_then(|stream| caller.runtime.graphs.captures.of(stream)) {
            capture.is_broken = true;
        }
    })?;
    let (Kernel { name, symbol, resources, is_of_library, .. }, is_cooperative) =
        (kernel, configuration.is_cooperative);
    let stack_bytes = resources.map(|it| it.stack_bytes);
    let launch = Launch {
        program,
        name,
        symbol,
        shape,
        stream,
        is_cooperative,
        is_of_library,
        stack_bytes,
        arguments,
        pointers,
    };
    commands::run(caller, &Command::Launch(launch))
}

pub fn find_kernel(caller: &mut Caller, stub: u64) -> Outcome<(Kernel, Arc<Program>)> {
    let module = caller.runtime.code.kernels.get(&stub).map(|kernel| kernel.module);
    caller.require(module.is_some(), Code::InvalidDeviceFunction, "it is given no __global__ function")?;
    match modules::load(caller.runtime, &caller.call_site, module.unwrap_or_default()) {
        Ok(program) => Ok((modules::described_kernel(caller.runtime, stub), program)),
        Err(why) => report::stop(caller.runtime, Stopped::Unchecked, caller.call_site.at, &why),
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
    let registers = kernel.registers();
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
            report::withdraw_excuses(runtime, at);
        }
        let resident =
            runtime.gpu.multiprocessors * runtime.gpu.occupancy(shape.block_threads(), shape.shared_bytes(), registers);
        let why = format!("its {} blocks must all run at once, and the GPU holds {resident}", shape.blocks());
        return caller
            .require(!asked.is_cooperative || shape.blocks() <= resident, Code::CooperativeLaunchTooLarge, &why)
            .map(|()| shape);
    };
    let at = caller.call_site.at;
    if why == BadLaunch::TooManyThreads && launches::is_swapped(runtime, at, shape) {
        report::provisional(runtime, at, &InProgram::InLaunch(InLaunch::SwappedShape { shape, used_at: None }));
    } else {
        report::mistake(runtime, at, &Mistake::InvalidLaunch { shape, why });
    }
    runtime.suspects.refused_launches.insert(stub, (caller.call_site.at, false));
    if let BadLaunch::TooManyRegisters(_) = why {
        return Err(Code::LaunchOutOfResources);
    }
    let is_of_shape =
        matches!(why, BadLaunch::LongAxis | BadLaunch::TooManyThreads | BadLaunch::Empty | BadLaunch::TooManyBlocks);
    Err(if is_of_shape && runtime.job.cuda_major < 13 { Code::InvalidConfiguration } else { Code::InvalidValue })
}

/// An array of arguments ends with its variable or its block, or at an entry that is null.
fn check_count(
    Caller { runtime, call_site, .. }: &mut Caller,
    kernel: &Kernel,
    addresses: u64,
    wanted: u64,
) -> Outcome {
    let block = runtime.host.blocks.around(addresses).map(|(start, block)| start + block.bytes);
    let variable = || call_site.variable_at(&runtime.debug, addresses).map(|it| it.address + it.variable.shape.bytes);
    let room = block.or_else(variable).map_or(wanted, |end| end.saturating_sub(addresses) / 8);
    let given = (0..room.min(wanted)).take_while(|index| raw::read::<u64>(addresses + 8 * index) != 0).count() as u64;
    if given == wanted {
        return Ok(());
    }
    report::in_program(
        runtime,
        call_site.at,
        &InProgram::TooFewArguments { kernel: kernel.name.clone(), given, wanted },
    );
    Err(Code::InvalidValue)
}

/// The host reads it, so a device pointer that is given in the place of its own address crashes the process.
fn check_argument(Caller { runtime, frame, .. }: &mut Caller, address: u64, bytes: u64) {
    let mistakes = runtime.findings.mistakes;
    host_access::examine(runtime, *frame, address, bytes, Intent::Read, AccessKind::Bulk);
    if runtime.findings.mistakes != mistakes && !raw::is_mapped(address) {
        report::crash(runtime, libc::SIGSEGV);
    }
}

/// Also gives each word of them that could be a pointer. Host variables are looked up now, while they have names.
fn read_arguments(
    caller: &mut Caller,
    program: &Program,
    kernel: &Kernel,
    addresses: u64,
) -> (Vec<u8>, Vec<(u32, Pointer)>) {
    let (mut bytes, parameters) = (Vec::new(), program.parameters(&kernel.symbol).unwrap_or_default());
    for (index, slot) in parameters.iter().enumerate() {
        let start: u64 = raw::read(addresses + 8 * index as u64);
        check_argument(caller, start, slot.bytes.into());
        bytes.resize(slot.offset as usize, 0);
        bytes.extend_from_slice(raw::bytes(start..start + u64::from(slot.bytes)));
    }
    let pointers = caller.pointers_in(&bytes, parameters);
    (bytes, pointers)
}
