//! The user's own files, and the one thing that only their text can tell.

use std::collections::HashSet;

use crate::ptx::line_code;
use crate::toolchain::code::{self, Token};

#[derive(Clone, Copy)]
pub struct SourceFile<'a> {
    /// How its path ends in the PTX's `.file`.
    pub name: &'a str,
    pub text: &'a str,
}

/// Where the code says `return`, itself or through a macro. CUDA lets threads return before a barrier, but not branch
/// around one, and the two compile alike.
pub struct Returns(Vec<Return>);

struct Return {
    line: u32,
    /// The line on which its function's body opens.
    function_line: u32,
    /// Another statement on its line, and before it, is a barrier.
    follows_barrier: bool,
}

impl Returns {
    pub fn find(files: &[SourceFile]) -> Self {
        let codes = Vec::from_iter(files.iter().map(|file| code::bare(file.text)));
        let mut returning = HashSet::from(["return"]);
        // One macro may use another, which a later file defines.
        let macros = Vec::from_iter(codes.iter().flat_map(|code| code::macros(code)));
        while let Some((name, _)) = macros
            .iter()
            .find(|(name, body)| !returning.contains(name) && code::words(body).any(|word| returning.contains(word)))
        {
            returning.insert(name);
        }
        let mut returns = Vec::new();
        for (file, code) in codes.iter().enumerate() {
            // The line and the depth of the function that is open.
            let (mut depth, mut function, mut has_parameters, mut barrier_line) = (0, None, false, 0);
            for Token { text, line } in code::tokens(code) {
                let line = line_code(file, line);
                match text {
                    "{" => {
                        function = function.or(has_parameters.then_some((line, depth)));
                        depth += 1;
                    }
                    "}" => {
                        depth -= 1;
                        function.take_if(|(_, opened_at)| *opened_at == depth);
                    }
                    "sync" | "__syncthreads" => barrier_line = line,
                    _ if returning.contains(text) => {
                        let function_line = function.map_or(0, |(line, _)| line);
                        returns.push(Return { line, function_line, follows_barrier: barrier_line == line });
                    }
                    _ => {}
                }
                has_parameters = text == ")" || (has_parameters && !["{", "}", ";"].contains(&text));
            }
        }
        Self(returns)
    }

    /// Whether a thread that last branched at one line, and never came to the barrier at another, may have returned.
    pub fn may_explain(&self, branch_line: u32, barrier_line: u32) -> bool {
        let later = &self.0[self.0.partition_point(|it| it.line < branch_line)..];
        let explains = |next: &Return| {
            // Only a barrier in a function above the kernel, or one that is behind the thread already, has an earlier line.
            let is_in_time = barrier_line <= branch_line
                || next.line < barrier_line
                || (next.line == barrier_line && !next.follows_barrier);
            is_in_time && next.function_line <= branch_line && (barrier_line != branch_line || next.line == branch_line)
        };
        branch_line == 0 || later.first().is_some_and(explains)
    }
}
