//! The files that are compiled, and the options of each.

use std::path::Path;
use std::process::Command;

use super::options::{self, Applies};
use super::outcome::BuildError;
use super::tools::{Tools, WORK, run};
use super::{SourceFile, Sources, code, names};

/// What older programs call with no `#include`, since nvcc once declared `printf` by itself.
const PRINTERS: [&str; 5] = ["printf", "fprintf", "sprintf", "snprintf", "puts"];

/// What removed.h supplies.
const REMOVED: [&str; 4] = ["cudaThreadSynchronize", "cudaThreadExit", "cudaMemPrefetchAsync", "cudaMemAdvise"];
const REMOVED_HEADER: &str = "removed.h";

pub struct Unit<'a> {
    pub file: &'a SourceFile,
    /// For what is made of this file. Two files may have one name in different folders.
    pub folder: String,
    options: &'a [String],
    is_cuda: bool,
    /// A function of `<stdio.h>` that is used, though none of the program's files includes that.
    undeclared: Option<&'static str>,
    may_call_removed: bool,
}

impl<'a> Unit<'a> {
    pub fn all(sources: &'a Sources) -> Vec<Self> {
        let unit = |(index, file): (usize, &'a SourceFile)| {
            let files = sources.with_headers(file);
            let code = String::from_iter(files.iter().map(|file| code::bare(&file.text) + "\n"));
            let has_stdio = (files.iter().flat_map(|file| code::includes(&file.text)))
                .any(|header| header == "stdio.h" || header == "cstdio");
            let is_named_as_host_code = names::is_source(&file.name) && names::extension(&file.name) != "cu";
            let has_kernels =
                code::has_word(&code::bare(&file.text), "__global__") || code::bare(&file.text).contains("<<<");
            Self {
                file,
                folder: format!("{WORK}/{index}"),
                options: &sources.options,
                is_cuda: !is_named_as_host_code || has_kernels,
                undeclared: PRINTERS.into_iter().find(|name| !has_stdio && calls(&code, name)),
                may_call_removed: REMOVED.iter().any(|name| calls(&code, name)),
            }
        };
        sources.compiled().into_iter().enumerate().map(unit).collect()
    }

    pub fn make_folder(&self, build_folder: &Path) -> std::io::Result<()> {
        let folder = build_folder.join(&self.folder);
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join(REMOVED_HEADER), include_str!("removed.h"))
    }

    /// Adds the file and its options. `library` is `Applies::PlainOnly` to have those options too.
    pub fn add_to(&self, command: &mut Command, library: Applies) {
        self.add_options(command, library);
        // Guessing costs one header, where waiting for the error would cost a second compile.
        if self.undeclared.is_some() {
            command.args(["-include", "stdio.h"]);
        }
        if self.may_call_removed && self.is_cuda {
            command.arg("-include").arg(format!("{}/{REMOVED_HEADER}", self.folder));
        }
        if self.is_cuda {
            command.args(["-x", "cu"]);
        }
        command.arg(&self.file.name);
    }

    fn add_options(&self, command: &mut Command, library: Applies) {
        let applies = |option: &&String| options::check(option).is_ok_and(|it| it == Applies::Both || it == library);
        command.args(self.options.iter().filter(applies));
        // So that `#include <own.h>` works, while a file named `time.h` hides nothing.
        command.args(["-Xcompiler", "-idirafter,."]);
    }

    /// Where the checked compile leaves the kernels.
    pub fn ptx(&self) -> Option<String> {
        let name = names::last_part(&self.file.name);
        self.is_cuda.then(|| format!("{}/{}.ptx", self.folder, name.rsplit_once('.').map_or(name, |(stem, _)| stem)))
    }

    /// How the build differs from the file as written.
    pub fn notes(&self, tools: Tools) -> Result<Vec<String>, BuildError> {
        let (name, mut notes) = (&self.file.name, Vec::new());
        if self.is_cuda && names::is_source(name) && names::extension(name) != "cu" {
            notes.push(format!("{name} has kernels, so it was compiled as CUDA. For that, nvcc needs `-x cu` or a name that ends in .cu."));
        }
        if let Some(function) = self.undeclared {
            // Some other header, such as <iostream>, may bring it in.
            let mut command = tools.nvcc();
            // As CUDA, the list would be the device pass's, which always has it.
            self.add_options(command.args(["-M", "-x", "c++", name]), Applies::Both);
            if !run(command)?.log.contains("/stdio.h") {
                notes.push(format!(
                    "{name} calls `{function}` without `#include <stdio.h>`, so that was added. nvcc 13 needs it."
                ));
            }
        }
        Ok(notes)
    }
}

fn calls(code: &str, function: &str) -> bool {
    code.match_indices(function).any(|(at, _)| {
        !code[..at].ends_with(|c| code::is_in_word(c) || c == '.')
            && code[at + function.len()..].trim_start().starts_with('(')
    })
}
