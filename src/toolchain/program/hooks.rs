//! Has g++ call a hook before every access of host code.
//!
//! ThreadSanitizer's pass does that for all but a struct that a call takes or returns. AddressSanitizer's covers those,
//! but leaves out variables. g++ takes only one `-fsanitize` of the two, so the other pass is turned on by its name.
//! Where both put a hook before one access, the second is enough, and the first is taken out of the assembly.

/// Each with the first g++ that has it.
pub const OPTIONS: [(&str, u32); 14] = [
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
pub const NOTICE: &str = "enable pass tree-tsan0";

pub fn without_doubles(assembly: &str) -> String {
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
