//! What makes a build a checked one, whether it is of a single program or of a project: host code calls a hook before
//! every access, and is linked to wrappers that show the runtime what libc does.
//!
//! ThreadSanitizer's pass adds hooks for all but a struct that a call takes or returns. AddressSanitizer's covers those,
//! but leaves out variables. g++ takes only one `-fsanitize` of the two, so the other pass is turned on by its name.
//! Where both put a hook before one access, the second is enough, and the first is taken out of the assembly.

use super::quick_hooks;

/// How the runtime tells a checked module, and within one a checked unit, by the options that DWARF records.
pub const IMPORTED_BY_CHECKED: &str = "gpumem_attach";
pub const MARK_OF_CHECKED: &str = "-fsanitize=kernel-address";
/// A checked module that has a plainly built file in it defines a symbol of this and that file's name.
pub const MARK_OF_PLAIN_INPUT: &str = "plain input ";

/// Each with the first g++ that has it. The runtime follows values through the machine code, so none is optimised.
const OPTIONS: [(&str, u32); 16] = [
    ("-O0", 0),
    ("-g2", 0),
    ("-grecord-gcc-switches", 0),
    (MARK_OF_CHECKED, 0),
    ("--param=asan-instrumentation-with-call-threshold=0", 0),
    ("--param=asan-stack=0", 0),
    ("--param=asan-globals=0", 0),
    ("-U__SANITIZE_ADDRESS__", 0),
    // A local or a global array has no forbidden bytes around it, so its subscripts are tested.
    ("-fsanitize=bounds", 0),
    ("-fenable-tree-tsan0", 0),
    ("--param=tsan-distinguish-volatile=1", 11),
    ("-fPIC", 0),
    ("-fno-plt", 0),
    ("-fno-omit-frame-pointer", 0),
    ("-U_FORTIFY_SOURCE", 0),
    // Variables that shared a slot could not be told apart.
    ("-fstack-reuse=none", 0),
];

/// The functions that the runtime itself stands in for. Those of `SUPPORT` are found in its object file.
pub const WRAPPED_BY_RUNTIME: [&str; 17] = [
    "malloc",
    "calloc",
    "realloc",
    "reallocarray",
    "free",
    "malloc_usable_size",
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

/// Linked into every checked executable and library. A program in C can link it too, so it needs no libstdc++.
pub const SUPPORT: &str = concat!(
    include_str!("operators.cpp"),
    include_str!("stdio.cpp"),
    include_str!("threads.cpp"),
    include_str!("openmp.cpp"),
    include_str!("mappings.cpp"),
    include_str!("nvrtc.cpp"),
    "asm(R\"(",
    include_str!("quick_hooks.s"),
    ")\");"
);
pub const SUPPORT_FILE: &str = "gpumem-support.cpp";
pub const SUPPORT_OPTIONS: [&str; 8] =
    ["-c", "-w", "-std=c++17", "-O0", "-g1", "-fPIC", "-fno-omit-frame-pointer", "-fno-exceptions"];

pub fn options(gcc_major: u32) -> impl Iterator<Item = &'static str> {
    OPTIONS.into_iter().filter(move |(_, since)| gcc_major >= *since).map(|(option, _)| option)
}

/// For the linker. `in_support` are the names that the support's object file defines.
pub fn wrapping<'a>(in_support: impl Iterator<Item = &'a String>) -> impl Iterator<Item = String> {
    let wrapped = in_support.filter_map(|name| name.strip_prefix("__wrap_"));
    wrapped.chain(WRAPPED_BY_RUNTIME).map(|name| format!("--wrap={name}"))
}

/// Whether a line of the compiler's is only what it says of `-fenable-tree-tsan0`.
pub fn is_notice(line: &[u8]) -> bool {
    memchr::memmem::find(line, b"enable pass tree-tsan0").is_some()
}

/// Takes the hooks that cannot matter out of the compiler's assembly.
pub fn trim_hooks(assembly: &str) -> String {
    quick_hooks::without_leaf_frames(&without_doubles(assembly))
}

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
