//! The checked library: host code that reports every access, and kernels as PTX, with no CUDA runtime of its own.

use super::log::Reader;
use super::objects::{self, Symbols};
use super::options::Applies;
use super::outcome::{BuildError, CompilerMessage};
use super::tools::{Ran, Tools, WORK, both, each, run};
use super::units::Unit;
use super::{messages, ptxas};

pub const LIBRARY: &str = "gpumem-checked.so";

const WRAPPED: [&str; 16] = [
    "malloc",
    "calloc",
    "realloc",
    "reallocarray",
    "free",
    "posix_memalign",
    "aligned_alloc",
    "memcpy",
    "memmove",
    "memset",
    "getline",
    "getdelim",
    "printf",
    "puts",
    "fwrite",
    "_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc",
];

/// Each with the first g++ that has it.
const HOST_OPTIONS: [(&str, u32); 8] = [
    ("-O0", 0),
    ("-fsanitize=thread", 0),
    ("--param=tsan-distinguish-volatile=1", 11),
    ("-fPIC", 0),
    ("-fno-omit-frame-pointer", 0),
    ("-ftrivial-auto-var-init=pattern", 12),
    ("-U_FORTIFY_SOURCE", 0),
    // Variables that shared a slot could not be told apart.
    ("-fstack-reuse=none", 0),
];

/// Gives the warnings.
pub fn build(tools: Tools, reader: Reader, units: &[Unit]) -> Result<Vec<CompilerMessage>, BuildError> {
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

    let compile_all = || each(units, &|unit| read(compile(tools, unit)?, &unit.file.name));
    let (operators, compiled) = both(|| compile_operators(tools), compile_all);
    let mut said = unless_refused(compiled.into_iter().collect::<Result<Vec<_>, _>>()?.concat())?;
    reader.require(operators?)?;

    let objects = Vec::from_iter(units.iter().map(object));
    let symbols = Symbols::of(tools.folder, &objects)?;
    let (assembled, linked) =
        both(|| each(units, &|unit| ptxas::check(tools, reader, unit)), || link(tools, &objects, &symbols));
    said.extend(assembled.into_iter().collect::<Result<Vec<_>, _>>()?.concat());
    said.extend(read(linked?, main)?);
    if !symbols.has_main {
        let message = "the program has no `main` function; add one that allocates the memory and launches the kernels";
        said.push(CompilerMessage::error(main, None, message.into()));
    }
    Ok(messages::finished(reader.sources, unless_refused(said)?))
}

fn object(unit: &Unit) -> String {
    format!("{}/gpumem-checked.o", unit.folder)
}

fn compile(tools: Tools, unit: &Unit) -> Result<Ran, BuildError> {
    let known = HOST_OPTIONS.iter().filter(|(_, since)| tools.nvcc.host_major >= *since);
    let mut command = tools.nvcc();
    command.args(["-c", "-g", "-lineinfo", "--no-compress", "-arch=compute_75", "-code=compute_75", "-Xcompiler"]);
    command.arg(Vec::from_iter(known.map(|(option, _)| *option)).join(","));
    command.args(["--keep", "--keep-dir", &unit.folder, "-o", &object(unit)]);
    unit.add_to(&mut command, Applies::Both);
    run(command)
}

fn compile_operators(tools: Tools) -> Result<Ran, BuildError> {
    let mut command = tools.host_compiler();
    command.args(["-c", "-std=c++17", "-O0", "-fPIC", "-fno-omit-frame-pointer"]);
    command.arg(tools.write("operators.cpp", concat!(include_str!("operators.cpp"), include_str!("printers.cpp")))?);
    command.arg("-o").arg(format!("{WORK}/operators.o"));
    run(command)
}

fn link(tools: Tools, objects: &[String], symbols: &Symbols) -> Result<Ran, BuildError> {
    let is_ours = |name: &&str| {
        objects::is_of_runtime(name) || name.starts_with("__tsan_") || objects::library_of(name).is_some()
    };
    let ours = Vec::from_iter(symbols.needed.iter().map(String::as_str).filter(is_ours));
    let mut command = tools.linker(LIBRARY);
    command.args(objects).arg(format!("{WORK}/operators.o"));
    command.arg(tools.write("fallbacks.s", &fallbacks(&ours))?);
    // Only these yield to the runner's. A program's own `error` or `y1` must not yield to libc's.
    let yielding = String::from_iter(ours.iter().map(|name| format!("{name}; ")));
    command
        .arg(format!("-Wl,--dynamic-list={}", tools.write("yielding.list", &format!("{{ {yielding}gpumem_*; }};"))?));
    command.args(WRAPPED.map(|name| format!("-Wl,--wrap={name},--ignore-unresolved-symbol=__wrap_{name}")));
    command.args(
        ["new", "delete", "read", "unsupported"].map(|name| format!("-Wl,--ignore-unresolved-symbol=gpumem_{name}")),
    );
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
