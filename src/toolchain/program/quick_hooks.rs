//! Takes out of checked host code the hooks that cannot matter. `quick_hooks.s` has quick forms of those that stay.

use std::collections::HashSet;

/// Takes the hooks at the start and the end out of the standard library's leaf functions, such as a vector's
/// `operator[]`. Those hooks only keep the shadow of the stack true, and a function that calls nothing and takes no
/// address in its own frame never looks at that.
pub fn without_leaf_frames(assembly: &str) -> String {
    let (mut lines, mut standard_files) = (Vec::new(), HashSet::new());
    // Of the function so far. Its file is that of its first line.
    let (mut frame_hooks, mut file, mut is_leaf) = (Vec::new(), None, true);
    for line in assembly.split_inclusive('\n') {
        let (operation, operands) = line.trim().split_once([' ', '\t']).unwrap_or((line.trim(), ""));
        let first = operands.split(' ').next().unwrap_or_default();
        match operation {
            ".file" if operands.contains(" \"/") && operands.contains("/include/c++/") => {
                standard_files.insert(first);
            }
            ".loc" => file = file.or(Some(first)),
            "call" if operands.starts_with("*__tsan_func_") => frame_hooks.push(lines.len()),
            "call" => is_leaf &= operands.starts_with("*__tsan_read") || operands.starts_with("*__tsan_write"),
            "leaq" => is_leaf &= !operands.contains("%rbp") && !operands.contains("%rsp"),
            "movq" if operands != "%rsp, %rbp" => {
                is_leaf &= !operands.starts_with("%rbp") && !operands.starts_with("%rsp")
            }
            ".size" => {
                if is_leaf && file.is_some_and(|file| standard_files.contains(file)) {
                    frame_hooks.iter().for_each(|&index| lines[index] = "");
                }
                (frame_hooks, file, is_leaf) = (Vec::new(), None, true);
            }
            _ => {}
        }
        lines.push(line);
    }
    lines.concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_standard_librarys_leaves_lose_their_frame_hooks() {
        let keeps_hooks = |(file, body): (u32, &str)| {
            let assembly = format!(
                "\t.file 1 \"a.cu\"\n\t.file 2 \"/usr/include/c++/12/array\"\nf:\n\t.loc {file} 9 1\n\tmovq\t%rsp, %rbp\n\
                 \tcall\t*__tsan_func_entry@GOTPCREL(%rip)\n\t{body}\n\t.size\tf, .-f\n"
            );
            without_leaf_frames(&assembly).contains("__tsan_func_entry")
        };
        let load = "call\t*__tsan_read8@GOTPCREL(%rip)";
        let functions = [(2, load), (1, load), (2, "call\tg"), (2, "leaq\t-8(%rbp), %rax")];
        assert_eq!(functions.map(keeps_hooks), [false, true, true, true]);
    }
}
