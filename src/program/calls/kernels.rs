//! The PTX, kernels and variables that nvcc's own code registers as a program starts, and launches of those kernels.
//! A launch's arguments are read and its shape is checked as the driver checks it, and it then becomes a command.

use std::collections::HashMap;
use std::sync::Arc;

use super::call::Caller;
use super::{commands, streams};
use crate::device::{Command, Contents, Launch};
use crate::document::cut_short;
use crate::emulator::{self, GlobalVariable, Program, SourceFile};
use crate::explain::{AllocationName, FindingKind};
use crate::program::call_site::{CallSite, NOWHERE};
use crate::program::checks::{kernel, memory, places, report};
use crate::program::codes::{Code, Outcome};
use crate::program::findings::Stopped;
use crate::program::host::{raw, shadow};
use crate::program::state::{Kernel, Module, Runtime};
use crate::rules::{
    Allocation, AllocationId, BadLaunch, Mistake, Origin, Place, Pointer, Shape, Space, threads_with_registers,
};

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
    let (arguments, pointers) = read_arguments(caller, &program, &kernel, arguments);
    let launchable = streams::resolve(caller, configuration.stream)
        .and_then(|stream| Ok((stream, check_shape(caller, stub, &kernel, &program, configuration)?)));
    let (stream, shape) =
        launchable.inspect_err(|_| caller.targets = kernel::within_reach(caller.runtime, &program, &pointers))?;
    let (Kernel { name, symbol, .. }, is_cooperative) = (kernel, configuration.is_cooperative);
    let launch = Launch { program, name, symbol, shape, stream, is_cooperative, arguments, pointers };
    commands::run(caller, &Command::Launch(launch))
}

pub fn find_kernel(caller: &mut Caller, stub: u64) -> Outcome<(Kernel, Arc<Program>)> {
    let kernel = caller.runtime.code.kernels.get(&stub).cloned();
    caller.require(kernel.is_some(), Code::InvalidDeviceFunction, "it is given no __global__ function")?;
    let kernel = kernel.ok_or(Code::InvalidDeviceFunction)?;
    match caller.runtime.code.modules[kernel.module].program.clone() {
        Ok(program) => Ok((kernel, program)),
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
            report::withdraw_excuses(runtime, at);
        }
        let resident =
            runtime.gpu.multiprocessors * runtime.gpu.occupancy(shape.block_threads(), shape.shared_bytes(), registers);
        let why = format!("its {} blocks must all run at once, and the GPU holds {resident}", shape.blocks());
        return caller
            .require(!asked.is_cooperative || shape.blocks() <= resident, Code::CooperativeLaunchTooLarge, &why)
            .map(|()| shape);
    };
    report::mistake(runtime, caller.call_site.at, &Mistake::InvalidLaunch { shape, why });
    runtime.suspects.refused_launches.insert(stub, (caller.call_site.at, false));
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
        let words = if slot.offset % 8 == 0 { slot.bytes / 8 } else { 0 };
        for offset in (0..words).map(|word| word * 8) {
            pointers.push((slot.offset + offset, caller.pointer(index, raw::read(start + u64::from(offset)))));
        }
    }
    (bytes, pointers)
}

/// Gives the module's handle, which is its number from 1.
pub fn register_fat_binary(Caller { runtime, call_site, .. }: &mut Caller, wrapper: u64) -> u64 {
    let files = Vec::from_iter(runtime.job.files.iter().map(|file| (runtime.job.path_of(file), file.text.clone())));
    let files = Vec::from_iter(files.iter().map(|(name, text)| SourceFile { name, text }));
    let mut variables = HashMap::new();
    let ptx = ptx_in(wrapper);
    let loaded = emulator::load(&ptx, &files, &mut |variable| {
        let id = add_variable(runtime, &variable);
        variables.insert(variable.symbol.to_owned(), id);
        (id, runtime.record(id).address)
    });
    let architecture = loaded.as_ref().map_or(0, |(program, _)| program.architecture);
    let (program, initializers) = match loaded {
        Ok((mut program, initializers)) => {
            program.set_stack_frames(|function| {
                runtime.job.kernels.resources.get(function).map_or(0, |it| it.frame_bytes)
            });
            (Ok(Arc::new(program)), initializers)
        }
        Err(error) => (Err(format!("the emulator cannot load its PTX ({error})")), Vec::new()),
    };
    initialize(runtime, call_site, initializers.clone());
    runtime.code.modules.push(Module { program, architecture, variables, initializers });
    runtime.code.modules.len() as u64
}

/// A new context loads every module afresh, but for its `__managed__` variables.
pub fn reload_modules(Caller { runtime, call_site, .. }: &mut Caller) {
    let modules = &runtime.code.modules;
    let mut initializers = Vec::from_iter(modules.iter().flat_map(|module| module.initializers.clone()));
    initializers.retain(|(id, _)| runtime.cuda.allocations[*id].space != Space::Managed);
    for id in Vec::from_iter(modules.iter().flat_map(|module| module.variables.values().copied())) {
        if let Allocation { space: Space::Device, bytes, .. } = runtime.cuda.allocations[id] {
            runtime.device.memory.add(id, Contents::filled(bytes as usize, 0));
        }
    }
    initialize(runtime, call_site, initializers);
}

fn initialize(runtime: &mut Runtime, call_site: &CallSite, initializers: Vec<(AllocationId, Vec<u8>)>) {
    for (id, bytes) in initializers {
        memory::store(runtime, call_site, Place::start_of(id), &Contents::defined(bytes), None);
    }
}

pub fn register_kernel(caller: &mut Caller, module: u64, stub: u64, symbol: u64) {
    let symbol = raw::text(symbol);
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let demangled = cpp_demangle::Symbol::new(&symbol).ok().and_then(|it| it.demangle_with_options(&options).ok());
    let name = cut_short(demangled.as_ref().filter(|_| symbol.starts_with("_Z")).unwrap_or(&symbol), 120);
    let kernel = Kernel { module: module as usize - 1, symbol, name, max_dynamic_shared_bytes: None };
    caller.runtime.code.kernels.insert(stub, kernel);
}

pub fn register_variable(caller: &mut Caller, module: u64, stand_in: u64, symbol: u64, bytes: u64) {
    let id = variable(caller.runtime, module, symbol, bytes, false);
    caller.runtime.code.symbols.insert(stand_in, id);
    let own = places::place(caller.runtime, &caller.call_site, stand_in).allocation();
    if let Some(own) = own.filter(|&own| !caller.runtime.is_elsewhere(own)) {
        let AllocationName { name, dtype } = caller.runtime.names.allocation(own);
        caller.runtime.names.name_allocation(id, AllocationName { name: name.clone(), dtype: *dtype });
        caller.runtime.record(own).stands_in_for = Some(id);
        caller.runtime.diagram.hidden.insert(own);
        shadow::set(stand_in..stand_in + bytes, shadow::STAND_IN);
    }
}

/// Host code reaches a `__managed__` variable through the pointer at `out`.
pub fn register_managed_variable(caller: &mut Caller, module: u64, out: u64, symbol: u64, bytes: u64) {
    let id = variable(caller.runtime, module, symbol, bytes, true);
    let address = places::address_of(caller.runtime, id);
    caller.runtime.code.symbols.insert(address, id);
    raw::write(out, address);
}

/// One that no kernel uses may be missing from the PTX.
fn variable(runtime: &mut Runtime, module: u64, symbol: u64, bytes: u64, is_managed: bool) -> AllocationId {
    let symbol = raw::text(symbol);
    let known = runtime.code.modules[module as usize - 1].variables.get(&symbol).copied();
    let unused = GlobalVariable { symbol: &symbol, name: symbol.clone(), bytes, is_managed, is_constant: false };
    known.unwrap_or_else(|| add_variable(runtime, &unused))
}

fn add_variable(runtime: &mut Runtime, variable: &GlobalVariable) -> AllocationId {
    let (name, bytes) = (AllocationName { name: variable.name.clone(), dtype: None }, variable.bytes.min(1 << 39));
    let id = match variable.is_managed {
        true => memory::map_on_host(runtime, NOWHERE, Allocation::new(Space::Managed, bytes, Origin::Variable), name),
        false => runtime.add_allocation(Allocation::new(Space::Device, bytes, Origin::Variable), name, None),
    };
    if variable.is_constant {
        runtime.names.note_constant(id);
    }
    if ["$", "__", "_ZTV", "_ZN"].iter().any(|prefix| variable.symbol.starts_with(prefix)) {
        runtime.diagram.hidden.insert(id);
    }
    id
}

/// The build leaves one image in each fat binary: PTX, as plain text.
fn ptx_in(wrapper: u64) -> String {
    let fat_binary: u64 = raw::read(wrapper + 8);
    let images = fat_binary + u64::from(raw::read::<u16>(fat_binary + 6));
    let images = raw::bytes(images..images + raw::read::<u64>(fat_binary + 8));
    let text = &images[memchr::memmem::find(images, b"\n.version").unwrap_or(images.len())..];
    String::from_utf8_lossy(&text[..memchr::memchr(0, text).unwrap_or(text.len())]).into_owned()
}
