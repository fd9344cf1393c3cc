//! The modules, kernels and variables that nvcc's own code registers as a program starts.
//!
//! A library can bring thousands of kernels that one test never launches, so a module is only decoded when it is needed.

use std::collections::HashMap;
use std::sync::Arc;

use super::call::Caller;
use crate::device::{Contents, Launch};
use crate::document::cut_short;
use crate::emulator::{self, GlobalVariable, Initializers, Program, SourceFile};
use crate::explain::AllocationName;
use crate::program::call_site::{CallSite, NOWHERE};
use crate::program::checks::{memory, places};
use crate::program::error_texts;
use crate::program::files::Files;
use crate::program::gpu::Gpu;
use crate::program::host::{raw, shadow};
use crate::program::state::{Kernel, Module, Runtime};
use crate::ptx;
use crate::rules::{Allocation, AllocationId, Origin, Place, Space};
use crate::toolchain::fatbin::{self, DeviceImages, Image};
use crate::toolchain::symbols;

const NO_PTX: &str = "its kernels were built with no PTX, which is what gpumem checks. Rebuild it from clean under \
                      `gpumem exec`, or add `-gencode arch=compute_75,code=compute_75`";

/// `wrapper` is a `__fatBinC_Wrapper_t`. Gives the module's handle, which is its number from 1.
pub fn register_fat_binary(runtime: &mut Runtime, wrapper: u64) -> u64 {
    const LINKED: u32 = 2;
    let (version, [own, parts]): (u32, [u64; 2]) = (raw::read(wrapper + 4), raw::read(wrapper + 8));
    // What nvlink has made is only machine code, but it lists the files that went into it.
    let parts = (parts..).step_by(8).map(raw::read::<u64>).take_while(|&part| part != 0);
    if version != LINKED {
        return add(runtime, vec![images_at(own)]);
    }
    // nvcc links the device's runtime in last, and the emulator has one of its own.
    let mut parts = Vec::from_iter(parts.map(images_at));
    parts
        .pop_if(|last| last.ptx.as_ref().and_then(Image::text).is_some_and(|text| text.contains("__cuda_syscall_cnp")));
    add(runtime, parts)
}

pub fn images_at(fat_binary: u64) -> DeviceImages {
    let length = fatbin::length(raw::bytes(fat_binary..fat_binary + fatbin::HEADER_BYTES as u64));
    DeviceImages::of(raw::bytes(fat_binary..fat_binary + length.unwrap_or(0)))
}

/// Gives the module's handle.
pub fn add(runtime: &mut Runtime, unloaded: Vec<DeviceImages>) -> u64 {
    // Nothing else tells a program that stands alone what it was built with.
    if runtime.is_standalone {
        for ptx in unloaded.iter().filter_map(|images| images.ptx.as_ref()) {
            runtime.job.cuda_major = ptx.cuda_major();
            runtime.job.kernels.architecture = runtime.job.kernels.architecture.max(Some(ptx.architecture()));
        }
        runtime.gpu = Gpu::new(runtime.job.gpu.as_ref(), runtime.job.kernels.architecture, runtime.job.device_bytes);
        runtime.cuda.platform = runtime.gpu.platform;
    }
    runtime.code.modules.push(Module { unloaded, ..Module::default() });
    runtime.code.modules.len() as u64
}

/// Decodes a module, unless that has been done, and gives its variables their first values.
pub fn load(runtime: &mut Runtime, call_site: &CallSite, module: usize) -> Result<Arc<Program>, String> {
    if let Some(program) = &runtime.code.modules[module].program {
        return program.clone();
    }
    let program = decode(runtime, module).map(Arc::new);
    runtime.code.modules[module].program = Some(program.clone());
    initialize(runtime, call_site, runtime.code.modules[module].initializers.clone());
    program
}

/// Before the host uses a `__device__` variable.
pub fn load_owner_of(runtime: &mut Runtime, call_site: &CallSite, variable: AllocationId) {
    let is_owner = |module: &Module| module.program.is_none() && module.variables.values().any(|&id| id == variable);
    if let Some(module) = runtime.code.modules.iter().position(is_owner)
        && let Err(why) = load(runtime, call_site, module)
    {
        runtime.findings.lapse(format!("A `__device__` variable may lack its first value, since {why}."));
    }
}

fn decode(runtime: &mut Runtime, module: usize) -> Result<Program, String> {
    let parts = std::mem::take(&mut runtime.code.modules[module].unloaded);
    let texts = Vec::from_iter(parts.iter().filter_map(|images| images.ptx.as_ref().and_then(Image::text)));
    if texts.is_empty() {
        return Err(NO_PTX.into());
    }
    let (mut program, initializers) = link(runtime, texts, |runtime, variable| variable_of(runtime, module, variable))?;

    let mut resources = runtime.job.kernels.resources.clone();
    resources.extend(parts.iter().flat_map(DeviceImages::resources));
    // Only the linker knows how deep calls between files go, and the driver makes the stack as large as that.
    if parts.len() > 1 {
        let all_frames = resources.values().map(|it| it.frame_bytes).fold(0, u32::saturating_add);
        resources.values_mut().for_each(|it| it.stack_bytes = all_frames);
    }
    program.set_stack_frames(|function| resources.get(function).map_or(0, |it| it.frame_bytes));
    (runtime.code.modules[module].resources, runtime.code.modules[module].initializers) = (resources, initializers);
    Ok(program)
}

fn link(
    runtime: &mut Runtime,
    texts: Vec<String>,
    mut place: impl FnMut(&mut Runtime, &GlobalVariable) -> AllocationId,
) -> Result<(Program, Initializers), String> {
    let mut texts = ptx::with_distinct_names(texts);
    texts.extend(error_texts::needed_by(&texts));
    let texts = Vec::from_iter(texts.iter().map(String::as_str));
    let (files, names) = (runtime.files, users_files(runtime.files, &texts));
    let text_of = |number| files.get(number).and_then(|file| file.text());
    let files =
        Vec::from_iter(names.iter().map(|(number, name)| SourceFile { number: *number, name, text: text_of(*number) }));
    let loaded = emulator::load(&texts, &files, &mut |variable| {
        let id = place(runtime, &variable);
        (id, runtime.record(id).address)
    });
    loaded.map_err(|error| format!("the emulator cannot load its PTX ({error})"))
}

/// The launch's module as `-G` compiles it, if that was done and can stand in for it.
pub fn unoptimised(runtime: &mut Runtime, call_site: &CallSite, launch: &Launch) -> Option<Arc<Program>> {
    let is_own = |it: &Module| matches!(&it.program, Some(Ok(it)) if Arc::ptr_eq(it, &launch.program));
    let module = runtime.code.modules.iter().position(is_own)?;
    if runtime.code.modules[module].unoptimised.is_none() {
        runtime.code.modules[module].unoptimised =
            Some(decode_unoptimised(runtime, call_site, module, launch).map(Arc::new));
    }
    runtime.code.modules[module].unoptimised.clone().flatten()
}

fn decode_unoptimised(runtime: &mut Runtime, call_site: &CallSite, module: usize, launch: &Launch) -> Option<Program> {
    let entry = format!(".entry {}(", launch.symbol);
    let texts = Vec::from_iter(runtime.job.kernels.unoptimised.iter().filter(|text| text.contains(&entry)).cloned());
    // A pointer to a function, in memory, is one to the optimised code.
    if texts.len() != 1 || launch.program.has_indirect_call() {
        return None;
    }
    // It shares the user's variables, and has its own strings and tables, which the optimiser may have done without.
    let mut own = Vec::new();
    let place = |runtime: &mut Runtime, variable: &GlobalVariable| {
        let shared = runtime.code.modules[module].variables.get(variable.symbol).copied();
        shared.filter(|_| !variable.symbol.starts_with('$') && !variable.symbol.starts_with("__")).unwrap_or_else(
            || {
                let id = add_variable(runtime, variable);
                runtime.diagram.hidden.insert(id);
                own.push(id);
                id
            },
        )
    };
    let (program, mut initializers) = link(runtime, texts, place).ok()?;
    initializers.retain(|(id, _)| own.contains(id));
    initialize(runtime, call_site, initializers);
    Some(program).filter(|program| program.can_rehearse() && !program.has_indirect_call())
}

/// Each with its name in the PTX. Where that has no lines, each of the user's functions stands for a file.
fn users_files(files: &Files, texts: &[&str]) -> Vec<(usize, String)> {
    let mut named = HashMap::new();
    for text in texts {
        let paths = Vec::from_iter(ptx::files(text).map(|(_, path)| path));
        if paths.is_empty() && files.are_on_disk() {
            let functions = ptx::outline(text).functions.into_iter().filter(|function| function.body.is_some());
            for symbol in functions.map(|function| function.name).filter(|symbol| !symbols::is_of_library(symbol)) {
                named
                    .extend(files.number_of_function(symbol, || name_of(symbol)).map(|number| (number, symbol.into())));
            }
        }
        named.extend(paths.into_iter().filter_map(|path| Some((files.number_of(&path)?, path))));
    }
    // No line is in the headers, which matter only for their macros.
    let all = files.with_their_headers(named.keys().copied().collect());
    all.into_iter().map(|number| (number, named.remove(&number).unwrap_or("\0".into()))).collect()
}

pub fn name_of(symbol: &str) -> String {
    match symbol.strip_prefix(ptx::RUNTIME_PREFIX) {
        Some(rest) => format!("cuda{}", rest.trim_end_matches(ptx::GRID_SUFFIX)),
        None => cut_short(&symbols::demangle(ptx::without_suffix(symbol)), 120),
    }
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

pub fn register_kernel(runtime: &mut Runtime, module: u64, stub: u64, symbol: String) {
    let (module, name) = (module as usize - 1, String::new());
    let kernel = Kernel { module, symbol, name, is_of_library: false, resources: None, max_dynamic_shared_bytes: None };
    runtime.code.kernels.insert(stub, kernel);
}

/// For one that is registered, and whose module is loaded.
pub fn described_kernel(runtime: &mut Runtime, stub: u64) -> Kernel {
    let kernel = runtime.code.kernels.get_mut(&stub).expect("it is registered");
    if kernel.name.is_empty() {
        (kernel.name, kernel.is_of_library) = (name_of(&kernel.symbol), symbols::is_of_algorithms(&kernel.symbol));
        let resources = runtime.code.modules[kernel.module].resources.get(&kernel.symbol);
        kernel.resources = resources.copied().filter(|_| !kernel.is_of_library);
    }
    kernel.clone()
}

pub fn register_variable(caller: &mut Caller, module: u64, stand_in: u64, symbol: u64, bytes: u64) {
    let (Caller { runtime, call_site, frame, .. }, module) = (caller, module as usize - 1);
    runtime.debug.read_statics_beside(frame.resumes_at);
    let own = places::place(runtime, call_site, stand_in).allocation().filter(|&own| !runtime.is_elsewhere(own));
    // Host code may compare the stand-in with it at any time. Most variables are the headers', which have none.
    if own.is_some() {
        let _ = load(runtime, call_site, module);
    }
    let id = registered_variable(runtime, module, symbol, bytes, false);
    runtime.code.symbols.insert(stand_in, id);
    if let Some(own) = own {
        let AllocationName { name, dtype } = runtime.names.allocation(own);
        runtime.names.name_allocation(id, AllocationName { name: name.clone(), dtype: *dtype });
        runtime.record(own).stands_in_for = Some(id);
        runtime.diagram.hidden.insert(own);
        shadow::set(stand_in..stand_in + bytes, shadow::WATCHED);
    }
}

/// Host code reaches a `__managed__` variable through the pointer at `out`.
pub fn register_managed_variable(caller: &mut Caller, module: u64, out: u64, symbol: u64, bytes: u64) {
    let id = registered_variable(caller.runtime, module as usize - 1, symbol, bytes, true);
    load_owner_of(caller.runtime, &caller.call_site, id);
    let address = places::address_of(caller.runtime, id);
    caller.runtime.code.symbols.insert(address, id);
    raw::write(out, address);
}

/// One that no kernel uses may be missing from the PTX.
fn registered_variable(
    runtime: &mut Runtime,
    module: usize,
    symbol: u64,
    bytes: u64,
    is_managed: bool,
) -> AllocationId {
    let symbol = &raw::text(symbol);
    let name = symbols::own_name(symbol);
    variable_of(runtime, module, &GlobalVariable { symbol, name, bytes, is_managed, is_constant: false })
}

fn variable_of(runtime: &mut Runtime, module: usize, variable: &GlobalVariable) -> AllocationId {
    let known = runtime.code.modules[module].variables.get(variable.symbol).copied();
    let id = known.unwrap_or_else(|| add_variable(runtime, variable));
    runtime.code.modules[module].variables.insert(variable.symbol.into(), id);
    if variable.is_constant {
        runtime.names.note_constant(id);
    }
    id
}

fn add_variable(runtime: &mut Runtime, variable: &GlobalVariable) -> AllocationId {
    let (name, bytes) = (AllocationName { name: variable.name.clone(), dtype: None }, variable.bytes.min(1 << 39));
    let id = match variable.is_managed {
        true => memory::map_on_host(runtime, NOWHERE, Allocation::new(Space::Managed, bytes, Origin::Variable), name),
        false => runtime.add_allocation(Allocation::new(Space::Device, bytes, Origin::Variable), name, None),
    };
    if ["$", "__", "_ZTV", "_ZN"].iter().any(|prefix| variable.symbol.starts_with(prefix)) {
        runtime.diagram.hidden.insert(id);
    }
    id
}
