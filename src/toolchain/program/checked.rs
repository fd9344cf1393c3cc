//! The checked library of a single program: host code as `instrument` makes it, and kernels as PTX, with no CUDA
//! runtime of its own.

use std::collections::BTreeSet;

use super::instrument::{self, SUPPORT, SUPPORT_FILE, SUPPORT_OPTIONS, WRAPPED_BY_RUNTIME};
use super::log::Reader;
use super::objects::{self, Symbols};
use super::options::Applies;
use super::outcome::{BuildError, CompilerMessage, Kernels};
use super::tools::{Ran, Tools, WORK, both, each, run};
use super::units::{self, TEMPLATE_LIBRARIES, Unit};
use super::{Sources, code, messages, ptxas};
use crate::toolchain::closed::{self, ClosedLibrary};

pub const LIBRARY: &str = "gpumem-checked.so";

/// Of all files together. It has to fit in a message from the builder.
const MAX_UNOPTIMISED_BYTES: usize = 6 << 20;

pub struct Checked {
    pub warnings: Vec<CompilerMessage>,
    pub kernels: Kernels,
}

/// `gpu` is the machine's own, as in `sm_90`, if it has one.
pub fn build(tools: Tools, reader: Reader, units: &[Unit], gpu: Option<&str>) -> Result<Checked, BuildError> {
    let wanted = units::wanted_architecture(&reader.sources.options, gpu);
    let main = &units[0].file.name;
    let read = |ran: Ran, file: &str| {
        let said = reader.read(&ran.log, file);
        match ran.succeeded {
            true => Ok(said.into_iter().filter(|message| !message.is_error()).collect()),
            false if said.iter().any(CompilerMessage::is_error) => Ok(said),
            false => Err(reader.failure(&ran.log)),
        }
    };
    let unless_refused = |said: Vec<CompilerMessage>| match said.iter().any(CompilerMessage::is_error) {
        true => Err(messages::rejection(reader.sources, said)),
        false => Ok(said),
    };

    let choose = |unit: &Unit| units::choose_architecture(tools, reader.sources, unit, wanted);
    let compile_all = || {
        each(units, &|unit| {
            let choice = choose(unit)?;
            let architecture = choice.architecture;
            let (unoptimised, compiled) = both(
                || compile_unoptimised(tools, reader.sources, unit, architecture),
                || compile(tools, unit, architecture),
            );
            Ok::<_, BuildError>((read(compiled?, &unit.file.name)?, (choice, unoptimised)))
        })
    };
    let (support, compiled) = both(|| compile_support(tools), compile_all);
    let (said, (choices, unoptimised)): (Vec<_>, (Vec<_>, Vec<_>)) =
        compiled.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().unzip();
    let mut said = unless_refused(said.concat())?;
    reader.require(support?)?;

    let objects = Vec::from_iter(units.iter().map(object));
    let symbols = Symbols::of(tools.folder, &objects)?;
    let (assembled, linked) =
        both(|| each(units, &|unit| ptxas::assemble(tools, reader, unit, wanted)), || link(tools, &objects, &symbols));
    let unchecked = choices.into_iter().filter_map(|choice| choice.unchecked).collect();
    let mut kernels = Kernels { architecture: wanted, unchecked, ..Kernels::default() };
    let mut room = MAX_UNOPTIMISED_BYTES;
    let fits = |text: &String| room.checked_sub(text.len()).map(|left| room = left).is_some();
    kernels.unoptimised = unoptimised.into_iter().flatten().filter(fits).collect();
    for assembled in assembled {
        let (errors, resources) = assembled?;
        said.extend(errors);
        kernels.resources.extend(resources);
    }
    said.extend(read(linked?, main)?);
    if !symbols.has_main {
        let message = "the program has no `main` function; add one that allocates the memory and launches the kernels";
        said.push(CompilerMessage::error(main, None, message.into()));
    }
    Ok(Checked { warnings: messages::finished(reader.sources, unless_refused(said)?), kernels })
}

fn object(unit: &Unit) -> String {
    format!("{}/gpumem-checked.o", unit.folder)
}

fn compile(tools: Tools, unit: &Unit, architecture: u32) -> Result<Ran, BuildError> {
    let assembly = format!("{}/gpumem-checked.s", unit.folder);
    let compile_with = |more: &[&str]| {
        let mut command = tools.nvcc();
        command.args(["-c", "-g", "-lineinfo", "--no-compress"]).args(more);
        command.args(["arch", "code"].map(|option| format!("-{option}=compute_{architecture}")));
        command
            .arg("-Xcompiler")
            .arg(Vec::from_iter(instrument::options(tools.nvcc.host_major).chain(["-S"])).join(","));
        command.args(["--keep", "--keep-dir", &unit.folder, "-o", &assembly]);
        unit.add_to(&mut command, Applies::Both);
        run(command)
    };
    let Ran { succeeded, log } = match compile_with(&[])? {
        ran if unit.is_relocatable() && ran.log.contains(messages::LAUNCHES_CHILDREN) => compile_with(&["-ewp"])?,
        ran => ran,
    };
    let log = String::from_iter(log.split_inclusive('\n').filter(|line| !instrument::is_notice(line.as_bytes())));
    if !succeeded {
        return Ok(Ran { succeeded, log });
    }
    let path = tools.folder.join(&assembly);
    std::fs::write(&path, instrument::trim_hooks(&String::from_utf8_lossy(&std::fs::read(&path)?)))?;
    let mut command = tools.host_compiler();
    command.args(["-c", &assembly, "-o", &object(unit)]);
    run(command).map(|assembled| Ran { log: log + &assembled.log, ..assembled })
}

/// `None` if it has no kernels of its own, or takes in templates that would make this take long.
fn compile_unoptimised(tools: Tools, sources: &Sources, unit: &Unit, architecture: u32) -> Option<String> {
    let files = sources.with_headers(unit.file);
    let mut included = files.iter().flat_map(|file| code::includes(&file.text));
    let has_templates = included.any(|header| TEMPLATE_LIBRARIES.iter().any(|folder| header.starts_with(folder)));
    if unit.ptx().is_none() || has_templates || !files.iter().any(|file| file.text.contains("__global__")) {
        return None;
    }
    let (path, mut command) = (format!("{}/gpumem-unoptimised.ptx", unit.folder), tools.nvcc());
    command.args(["-ptx", "-G", "-w", &format!("-arch=compute_{architecture}"), "-o", &path]);
    unit.add_to(&mut command, Applies::Both);
    run(command).ok().filter(|ran| ran.succeeded)?;
    Some(String::from_utf8_lossy(&std::fs::read(tools.folder.join(path)).ok()?).into_owned())
}

fn support_object() -> String {
    format!("{WORK}/support.o")
}

fn compile_support(tools: Tools) -> Result<Ran, BuildError> {
    let mut command = tools.host_compiler();
    command.args(SUPPORT_OPTIONS);
    command.args([&tools.write(SUPPORT_FILE, SUPPORT)?, "-o", &support_object()]);
    run(command)
}

fn link(tools: Tools, objects: &[String], symbols: &Symbols) -> Result<Ran, BuildError> {
    let is_ours = |name: &&str| {
        let is_hook = ["__tsan_", "__asan_", "__ubsan_"].iter().any(|start| name.starts_with(start));
        is_hook || objects::is_of_runtime(name) || objects::library_of(name).is_some()
    };
    let support = Symbols::of(tools.folder, &[support_object()])?;
    let (closed, others): (BTreeSet<_>, BTreeSet<_>) =
        symbols.needed.difference(&support.defined).cloned().partition(|name| ClosedLibrary::of(name).is_some());
    let (unlinked, mut others): (BTreeSet<_>, BTreeSet<_>) =
        others.into_iter().partition(|name| name.starts_with("__cudaRegisterLinkedBinary"));
    let mut command = tools.linker(LIBRARY);
    command.args(objects).arg(support_object());
    if !unlinked.is_empty() {
        others.extend(["__cudaRegisterFatBinary", "__cudaRegisterFatBinaryEnd"].map(String::from));
        let registrars = String::from_iter(unlinked.iter().map(|name| format!("REGISTER_ALONE({name})\n")));
        command.args(["-fPIC", &tools.write("unlinked.cpp", &[include_str!("unlinked.cpp"), &registrars].concat())?]);
    }
    let ours = Vec::from_iter(others.iter().map(String::as_str).filter(is_ours));
    command.arg(tools.write("fallbacks.s", &fallbacks(&ours))?);
    if !closed.is_empty() {
        command.arg(tools.write("stubs.s", &closed::stubs(&closed, None))?);
    }
    // Only these yield to the runner's. A program's own `error` or `y1` must not yield to libc's.
    let yielding = String::from_iter(ours.iter().map(|name| format!("{name}; ")));
    command
        .arg(format!("-Wl,--dynamic-list={}", tools.write("yielding.list", &format!("{{ {yielding}gpumem_*; }};"))?));
    command.args(instrument::wrapping(support.defined.iter()).map(|option| format!("-Wl,{option}")));
    // The runner has these, and is not at hand for the linker to read.
    let in_runner = support.needed.iter().map(String::as_str).filter(|name| name.starts_with("gpumem_"));
    let in_runner =
        in_runner.chain(["gpumem_unsupported", "gpumem_call_library", "gpumem_expect_library"]).map(String::from);
    let in_runner = in_runner.chain(WRAPPED_BY_RUNTIME.map(|name| format!("__wrap_{name}")));
    command.args(in_runner.map(|name| format!("-Wl,--ignore-unresolved-symbol={name}")));
    command.args(["-Wl,--no-undefined,-z,noexecstack", "-ldl", "-lrt"]);
    run(command)
}

/// For each name, a function that calls `gpumem_unsupported("NAME")`. As assembly, it costs the link no compile.
fn fallbacks(names: &[&str]) -> String {
    let fallback = |name: &&str| {
        format!(
            "
    .section .rodata
.L{name}:
    .string \"{name}\"
    .text
    .globl {name}
    .type {name}, @function
{name}:
    push %rbp
    mov %rsp, %rbp
    lea .L{name}(%rip), %rdi
    call gpumem_unsupported@PLT
    pop %rbp
    ret
    .size {name}, . - {name}
"
        )
    };
    names.iter().map(fallback).chain([".section .note.GNU-stack, \"\", @progbits\n".into()]).collect()
}
