//! The user's own files, and what only their text can tell: where threads return, and the names of kernels' parameters.

use std::collections::HashSet;

use crate::ptx::{file_and_line, line_code};
use crate::toolchain::code::{self, Token};
use crate::toolchain::symbols;

#[derive(Clone, Copy)]
pub struct SourceFile<'a> {
    /// For `ptx::line_code`.
    pub number: usize,
    /// How its path ends in the PTX's `.file`. With no line information, a function's symbol.
    pub name: &'a str,
    /// `None` if it is not at hand.
    pub text: Option<&'a str>,
}

impl<'a> SourceFile<'a> {
    pub fn only(name: &'a str, text: &'a str) -> [Self; 1] {
        [Self { number: 0, name, text: Some(text) }]
    }
}

/// Where the code says `return`, itself or through a macro. CUDA lets threads return before a barrier, but not branch
/// around one, and the two compile alike.
pub struct Returns {
    all: Vec<Return>,
    /// The files whose text is not known, where any line may return.
    unread: Vec<usize>,
}

struct Return {
    line: u32,
    /// The line on which its function's body opens.
    function_line: u32,
    /// Another statement on its line, and before it, is a barrier.
    follows_barrier: bool,
}

impl Returns {
    pub fn find(files: &[SourceFile]) -> Self {
        let codes = Vec::from_iter(files.iter().map(|file| code::bare(file.text.unwrap_or_default())));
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
        for (file, code) in files.iter().zip(&codes) {
            let mut barrier_line = 0;
            for (Token { text, line }, function) in code::in_functions(code) {
                let line = line_code(file.number, line);
                if text == "sync" || text == "__syncthreads" {
                    barrier_line = line;
                } else if returning.contains(text) {
                    let function_line = function.map_or(0, |it| line_code(file.number, it.line));
                    returns.push(Return { line, function_line, follows_barrier: barrier_line == line });
                }
            }
        }
        returns.sort_by_key(|it| it.line);
        Self { all: returns, unread: files.iter().filter(|file| file.text.is_none()).map(|file| file.number).collect() }
    }

    /// Whether a thread that last branched at one line, and never came to the barrier at another, may have returned.
    pub fn may_explain(&self, branch_line: u32, barrier_line: u32) -> bool {
        let later = &self.all[self.all.partition_point(|it| it.line < branch_line)..];
        let explains = |next: &Return| {
            // Only a barrier in a function above the kernel, or one that is behind the thread already, has an earlier line.
            let is_in_time = barrier_line <= branch_line
                || next.line < barrier_line
                || (next.line == barrier_line && !next.follows_barrier);
            is_in_time && next.function_line <= branch_line && (barrier_line != branch_line || next.line == branch_line)
        };
        branch_line == 0 || self.unread.contains(&file_and_line(branch_line).0) || later.first().is_some_and(explains)
    }
}

/// Each kernel's name, with those of its parameters.
pub struct Signatures(Vec<(String, Vec<String>)>);

impl Signatures {
    pub fn find(files: &[SourceFile]) -> Self {
        let texts = files.iter().filter_map(|file| file.text).filter(|text| text.contains("__global__"));
        Self(texts.flat_map(|text| code::kernel_parameters(&code::bare(text))).collect())
    }

    /// `None` unless just one kernel of that name has so many.
    pub fn parameters(&self, symbol: &str, count: usize) -> Option<&[String]> {
        let name = symbols::own_name(symbol);
        let mut fitting =
            self.0.iter().filter(|(own, all)| *own == name && all.len() == count).map(|(_, all)| &all[..]);
        fitting.next().filter(|first| fitting.all(|other| other == *first))
    }
}
