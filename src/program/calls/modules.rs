//! What nvcc's own code registers as a program starts: its PTX, its kernels and its variables.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Caller, allocate};
use crate::device::Contents;
use crate::document::cut_short;
use crate::emulator::{self, GlobalVariable, SourceFile};
use crate::explain::AllocationName;
use crate::program::checks::{memory, places};
use crate::program::here::{Here, NOWHERE};
use crate::program::host::{raw, shadow};
use crate::program::state::{Kernel, Module, Runtime};
use crate::rules::{Allocation, AllocationId, Origin, Place, Space};

/// Gives the module's handle, which is its number from 1.
pub fn register_fat_binary(Caller { runtime, here, .. }: &mut Caller, wrapper: u64) -> u64 {
    let files = Vec::from_iter(runtime.job.files.iter().map(|file| (runtime.job.path_of(file), file.text.clone())));
    let files = Vec::from_iter(files.iter().map(|(name, text)| SourceFile { name, text }));
    let mut variables = HashMap::new();
    let ptx = ptx_in(wrapper);
    let target = ptx.split_once(".target sm_").and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next());
    let architecture = target.and_then(|digits| digits.parse().ok()).unwrap_or_default();
    let loaded = emulator::load(&ptx, &files, &mut |variable| {
        let id = add_variable(runtime, &variable);
        variables.insert(variable.symbol.to_owned(), id);
        (id, runtime.record(id).address)
    });
    let (program, initializers) = match loaded {
        Ok((mut program, initializers)) => {
            program.set_stack_frames(|function| {
                runtime.job.kernels.resources.get(function).map_or(0, |it| it.frame_bytes)
            });
            (Ok(Arc::new(program)), initializers)
        }
        Err(error) => (Err(format!("the emulator cannot load its PTX ({error})")), Vec::new()),
    };
    initialize(runtime, here, initializers.clone());
    runtime.code.modules.push(Module { program, architecture, variables, initializers });
    runtime.code.modules.len() as u64
}

/// A new context loads every module afresh, but for its `__managed__` variables.
pub fn reload(Caller { runtime, here, .. }: &mut Caller) {
    let modules = &runtime.code.modules;
    let mut initializers = Vec::from_iter(modules.iter().flat_map(|module| module.initializers.clone()));
    initializers.retain(|(id, _)| runtime.cuda.allocations[*id].space != Space::Managed);
    for id in Vec::from_iter(modules.iter().flat_map(|module| module.variables.values().copied())) {
        if let Allocation { space: Space::Device, bytes, .. } = runtime.cuda.allocations[id] {
            runtime.device.memory.add(id, Contents::filled(bytes as usize, 0));
        }
    }
    initialize(runtime, here, initializers);
}

fn initialize(runtime: &mut Runtime, here: &Here, initializers: Vec<(AllocationId, Vec<u8>)>) {
    for (id, bytes) in initializers {
        memory::store(runtime, here, Place::start_of(id), &Contents::defined(bytes), None);
    }
}

pub fn register_kernel(caller: &mut Caller, module: u64, stub: u64, symbol: u64) {
    let symbol = raw::text(symbol);
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let demangled = cpp_demangle::Symbol::new(&symbol).ok().and_then(|it| it.demangle_with_options(&options).ok());
    let name = cut_short(demangled.as_ref().filter(|_| symbol.starts_with("_Z")).unwrap_or(&symbol), 120);
    let kernel = Kernel { module: module as usize - 1, symbol, name, most_dynamic_shared_bytes: None };
    caller.runtime.code.kernels.insert(stub, kernel);
}

pub fn register_variable(caller: &mut Caller, module: u64, stand_in: u64, symbol: u64, bytes: u64) {
    let id = variable(caller.runtime, module, symbol, bytes, false);
    caller.runtime.code.symbols.insert(stand_in, id);
    let own = places::place(caller.runtime, &caller.here, stand_in).allocation();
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
        true => allocate::on_host(runtime, NOWHERE, Allocation::new(Space::Managed, bytes, Origin::Variable), name),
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
