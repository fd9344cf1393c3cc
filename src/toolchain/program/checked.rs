//! The checked library: host code that calls a hook before every access, and kernels as PTX, with no CUDA runtime of
//! its own.
//!
//! ThreadSanitizer's pass adds hooks for all but a struct that a call takes or returns. AddressSanitizer's covers those,
//! but leaves out variables. g++ takes only one `-fsanitize` of the two, so the other pass is turned on by its name.
//! Where both put a hook before one access, the second is enough, and the first is taken out of the assembly.

use super::log::Reader;
use super::objects::{self, Symbols};
use super::options::Applies;
use super::outcome::{BuildError, CompilerMessage, Kernels};
use super::tools::{Ran, Tools, WORK, both, each, run};
use super::units::{self, Unit};
use super::{messages, ptxas, quick_hooks};

pub const LIBRARY: &str = "gpumem-checked.so";

/// The functions that the runner itself stands in for. Those of `SUPPORT` are found in its object file.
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
    "exit",
    "_exit",
    "_Exit",
    "quick_exit",
];

/// Compiled into every checked library. Its last line makes `__tsan_init` the first thing that the library calls.
const SUPPORT: &str = concat!(
    include_str!("operators.cpp"),
    include_str!("stdio.cpp"),
    include_str!("threads.cpp"),
    r#"extern "C" void __tsan_init(); __attribute__((constructor(99))) static void start() { __tsan_init(); }"#
);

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
            Ok::<_, BuildError>((read(compile(tools, unit, choice.architecture)?, &unit.file.name)?, choice))
        })
    };
    let (support, compiled) = both(|| compile_support(tools), compile_all);
    let (said, choices): (Vec<_>, Vec<_>) = compiled.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().unzip();
    let mut said = unless_refused(said.concat())?;
    reader.require(support?)?;

    let objects = Vec::from_iter(units.iter().map(object));
    let symbols = Symbols::of(tools.folder, &objects)?;
    let (assembled, linked) =
        both(|| each(units, &|unit| ptxas::assemble(tools, reader, unit, wanted)), || link(tools, &objects, &symbols));
    let unchecked = choices.into_iter().filter_map(|choice| choice.unchecked).collect();
    let mut kernels = Kernels { architecture: wanted, unchecked, ..Kernels::default() };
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
    let known = OPTIONS.iter().filter(|(_, since)| tools.nvcc.host_major >= *since);
    let assembly = format!("{}/gpumem-checked.s", unit.folder);
    let mut command = tools.nvcc();
    command.args(["-c", "-g", "-lineinfo", "--no-compress"]);
    command.args(["arch", "code"].map(|option| format!("-{option}=compute_{architecture}")));
    command.arg("-Xcompiler").arg(Vec::from_iter(known.map(|(option, _)| *option)).join(","));
    command.args(["--keep", "--keep-dir", &unit.folder, "-o", &assembly]);
    unit.add_to(&mut command, Applies::Both);
    let Ran { succeeded, log } = run(command)?;
    let log = String::from_iter(log.split_inclusive('\n').filter(|line| !line.contains(NOTICE)));
    if !succeeded {
        return Ok(Ran { succeeded, log });
    }
    let path = tools.folder.join(&assembly);
    let text = without_doubles(&String::from_utf8_lossy(&std::fs::read(&path)?));
    std::fs::write(&path, quick_hooks::without_leaf_frames(&text))?;
    let mut command = tools.host_compiler();
    command.args(["-c", &assembly, "-o", &object(unit)]);
    run(command).map(|assembled| Ran { log: log + &assembled.log, ..assembled })
}

fn support_object() -> String {
    format!("{WORK}/support.o")
}

fn compile_support(tools: Tools) -> Result<Ran, BuildError> {
    let mut command = tools.host_compiler();
    command.args(["-c", "-w", "-std=c++17", "-O0", "-fPIC", "-fno-omit-frame-pointer"]);
    command.args([&tools.write("support.cpp", SUPPORT)?, "-o", &support_object()]);
    run(command)
}

fn link(tools: Tools, objects: &[String], symbols: &Symbols) -> Result<Ran, BuildError> {
    let is_ours = |name: &&str| {
        let is_hook = name.starts_with("__tsan_") || name.starts_with("__asan_");
        is_hook || objects::is_of_runtime(name) || objects::library_of(name).is_some()
    };
    let ours = Vec::from_iter(symbols.needed.iter().map(String::as_str).filter(is_ours));
    let mut command = tools.linker(LIBRARY);
    command.args(objects).arg(support_object());
    command.arg(tools.write("fallbacks.s", &fallbacks(&ours))?);
    let (quick, to_quick) = quick_hooks::for_link(&ours);
    command.arg(tools.write("quick_hooks.s", &quick)?).args(to_quick);
    // Only these yield to the runner's. A program's own `error` or `y1` must not yield to libc's.
    let yielding = String::from_iter(ours.iter().map(|name| format!("{name}; ")));
    command
        .arg(format!("-Wl,--dynamic-list={}", tools.write("yielding.list", &format!("{{ {yielding}gpumem_*; }};"))?));
    let support = Symbols::of(tools.folder, &[support_object()])?;
    let in_support = support.defined.iter().filter_map(|name| name.strip_prefix("__wrap_"));
    command.args(in_support.map(|name| format!("-Wl,--wrap={name}")));
    command.args(WRAPPED.map(|name| format!("-Wl,--wrap={name},--ignore-unresolved-symbol=__wrap_{name}")));
    let in_runner = support.needed.iter().map(String::as_str).filter(|name| name.starts_with("gpumem_"));
    let in_runner = in_runner.chain(["gpumem_unsupported", "__tsan_init"]);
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

/// Each with the first g++ that has it.
const OPTIONS: [(&str, u32); 14] = [
    ("-O0", 0),
    ("-fsanitize=kernel-address", 0),
    ("--param=asan-instrumentation-with-call-threshold=0", 0),
    ("--param=asan-stack=0", 0),
    ("--param=asan-globals=0", 0),
    ("-U__SANITIZE_ADDRESS__", 0),
    ("-fenable-tree-tsan0", 0),
    ("--param=tsan-distinguish-volatile=1", 11),
    ("-fPIC", 0),
    ("-fno-plt", 0),
    ("-fno-omit-frame-pointer", 0),
    ("-U_FORTIFY_SOURCE", 0),
    // Variables that shared a slot could not be told apart.
    ("-fstack-reuse=none", 0),
    ("-S", 0),
];

/// What g++ says of `-fenable-tree-tsan0`.
const NOTICE: &str = "enable pass tree-tsan0";

fn without_doubles(assembly: &str) -> String {
    let (mut lines, mut latest) = (Vec::new(), Vec::new());
    for line in assembly.split_inclusive('\n') {
        match line.strip_prefix("\tcall\t").map(|callee| callee.trim_start_matches('*')) {
            Some(callee) if callee.starts_with("__asan_load") || callee.starts_with("__asan_store") => {
                latest.push(lines.len())
            }
            Some(callee) if callee.starts_with("__asan_") => continue,
            Some(callee) if callee.starts_with("__tsan_") && !callee.starts_with("__tsan_func_") => {
                latest.drain(..).for_each(|index| lines[index] = "");
            }
            Some(_) => latest.clear(),
            None => {}
        }
        lines.push(line);
    }
    lines.concat()
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn only_the_hooks_around_calls_are_left_of_the_second_kind() {
        let calls = |names: &str| {
            String::from_iter(names.split(' ').map(|name| format!("\tnop\n\tcall\t*{name}@GOTPCREL(%rip)\n")))
        };
        let given = "__asan_storeN __asan_loadN f __asan_storeN __asan_loadN __tsan_write_range __tsan_read_range __asan_handle_no_return";
        let left = without_doubles(&calls(given)).replace("\tnop\n", "");
        assert_eq!(
            left,
            calls("__asan_storeN __asan_loadN f __tsan_write_range __tsan_read_range").replace("\tnop\n", "")
        );
    }
}
