//! The checked library: host code that reports every access, and kernels as PTX, with no CUDA runtime of its own.

use std::process::Command;

use super::objects::{self, Symbols};
use super::outcome::BuildError;
use super::tools::{Ran, Tools, WORK, run};

pub const LIBRARY: &str = "gpumem-checked.so";

const WRAPPED: [&str; 11] = [
    "malloc",
    "calloc",
    "realloc",
    "free",
    "posix_memalign",
    "aligned_alloc",
    "memcpy",
    "memmove",
    "memset",
    "getline",
    "getdelim",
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

pub fn compiler(tools: Tools) -> Command {
    let known = HOST_OPTIONS.iter().filter(|(_, since)| tools.nvcc.host_major >= *since);
    let mut command = tools.nvcc();
    command.args(["-c", "-g", "-lineinfo", "--no-compress", "-arch=compute_75", "-code=compute_75", "-Xcompiler"]);
    command.arg(Vec::from_iter(known.map(|(option, _)| *option)).join(","));
    command
}

pub fn compile_operators(tools: Tools) -> Result<Ran, BuildError> {
    let mut command = tools.host_compiler();
    command.args(["-c", "-std=c++17", "-O0", "-fPIC", "-fno-omit-frame-pointer"]);
    command.arg(tools.write("operators.cpp", include_str!("operators.cpp"))?);
    command.arg("-o").arg(format!("{WORK}/operators.o"));
    run(command)
}

pub fn link(tools: Tools, objects: &[String], symbols: &Symbols) -> Result<Ran, BuildError> {
    let is_ours = |name: &&str| {
        objects::is_of_runtime(name) || name.starts_with("__tsan_") || objects::library_of(name).is_some()
    };
    let ours = Vec::from_iter(symbols.needed.iter().map(String::as_str).filter(is_ours));
    let mut command = tools.host_compiler();
    command.args(["-shared", "-pthread", "-o", LIBRARY]).args(objects).arg(format!("{WORK}/operators.o"));
    command.arg(tools.write("fallbacks.s", &fallbacks(&ours))?);
    // Only these yield to the runner's. A program's own `error` or `y1` must not yield to libc's.
    let yielding = String::from_iter(ours.iter().map(|name| format!("{name}; ")));
    command
        .arg(format!("-Wl,--dynamic-list={}", tools.write("yielding.list", &format!("{{ {yielding}gpumem_*; }};"))?));
    command.args(WRAPPED.map(|name| format!("-Wl,--wrap={name},--ignore-unresolved-symbol=__wrap_{name}")));
    command.args(["new", "delete", "unsupported"].map(|name| format!("-Wl,--ignore-unresolved-symbol=gpumem_{name}")));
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
