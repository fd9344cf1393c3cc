//! The files that are compiled, with the options and the GPU architecture of each.
//!
//! That is the one which the options name, or else the GPU's. With neither it is the usual one, and a note says so if the
//! user's own code differs for a newer GPU, as under `#if __CUDA_ARCH__ >= 900`. The preprocessor tells whether it does.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use super::options::{self, Applies};
use super::outcome::BuildError;
use super::tools::{Tools, WORK, both, each, run};
use super::{SourceFile, Sources, code, names};
use crate::toolchain::USUAL_ARCHITECTURE;

/// What older programs call with no `#include`, since nvcc once declared `printf` by itself.
const PRINTERS: [&str; 5] = ["printf", "fprintf", "sprintf", "snprintf", "puts"];

/// The folders of Thrust, CUB and libcu++.
pub const TEMPLATE_LIBRARIES: [&str; 3] = ["thrust/", "cub/", "cuda/"];

/// What removed.h supplies.
const REMOVED: [&str; 4] = ["cudaThreadSynchronize", "cudaThreadExit", "cudaMemPrefetchAsync", "cudaMemAdvise"];
pub const REMOVED_CALLS: &str = include_str!("removed.h");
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
        std::fs::write(folder.join(REMOVED_HEADER), REMOVED_CALLS)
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

    pub fn is_relocatable(&self) -> bool {
        self.options.iter().any(|option| options::check(option) == Ok(Applies::ChildLaunches))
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

/// The oldest whose code is.
pub const EMULATED: u32 = 75;
/// Whose figures the emulated device has when no other is wanted. Every supported toolkit knows it.
pub const H100: u32 = 90;

pub struct Choice {
    pub architecture: u32,
    /// A note, if some of the file's code is for another.
    pub unchecked: Option<String>,
}

/// As in 80 for `sm_80`: the newest that the options name, or else the GPU's.
pub fn wanted_architecture(options: &[String], gpu: Option<&str>) -> Option<u32> {
    let named = options.iter().filter(|option| super::options::check(option) == Ok(Applies::Architecture));
    named.flat_map(|option| architectures_in(option)).max().or_else(|| architectures_in(gpu?).next())
}

pub fn architectures_in(text: &str) -> impl Iterator<Item = u32> {
    let names = code::words(text).filter_map(|word| word.strip_prefix("sm_").or(word.strip_prefix("compute_")));
    names.filter_map(|name| name.trim_end_matches(char::is_alphabetic).parse().ok())
}

pub fn choose_architecture(
    tools: Tools,
    sources: &Sources,
    unit: &Unit,
    wanted: Option<u32>,
) -> Result<Choice, BuildError> {
    let usual = Choice { architecture: USUAL_ARCHITECTURE, unchecked: None };
    let codes = Vec::from_iter(sources.code().map(|file| code::bare(&file.text)));
    let mentions = |code: &String| {
        code::words(code).any(|word| word.starts_with("__CUDA_ARCH") || word.starts_with("NV_PROVIDES_SM"))
    };
    if unit.ptx().is_none() || wanted.map_or(!codes.iter().any(mentions), |it| it == USUAL_ARCHITECTURE) {
        return Ok(usual);
    }
    let listed = listed_architectures(tools)?;
    let nearest = |wanted| listed.iter().copied().filter(|&it| it <= wanted).max().unwrap_or(0).max(EMULATED);
    if let Some(wanted) = wanted {
        return Ok(Choice { architecture: nearest(wanted), unchecked: None });
    }
    // The newest, and those on either side of each number that could be a newer one, as 900 could.
    let numbers = codes.iter().flat_map(|code| code::words(code)).filter_map(|word| word.parse::<u32>().ok());
    let numbers = numbers.filter(|number| (800..1300).contains(number) && number % 10 == 0).map(|number| number / 10);
    let around = numbers.flat_map(|it| [it, listed.iter().copied().filter(|&next| next > it).min().unwrap_or(it)]);
    let others = BTreeSet::from_iter(around.chain([u32::MAX]).map(nearest));
    let others = Vec::from_iter(others.into_iter().filter(|&other| other > USUAL_ARCHITECTURE));
    let own_code = |architecture: &u32| own_code(tools, sources, unit, *architecture);
    let (ours, theirs) = both(|| own_code(&USUAL_ARCHITECTURE), || each(&others, &own_code));
    let (ours, theirs) = (ours?, theirs.into_iter().collect::<Result<Vec<_>, _>>()?);
    let mut differences = theirs.iter().flat_map(|theirs| theirs.difference(&ours).chain(ours.difference(theirs)));
    let Some((place, _)) = differences.next() else { return Ok(usual) };
    let note = format!(
        "Line {} of {} depends on __CUDA_ARCH__, and only the code for sm_{USUAL_ARCHITECTURE} was checked. Name your GPU with the option -arch=sm_NN.",
        place.1, place.0
    );
    Ok(Choice { unchecked: Some(note), ..usual })
}

/// Those that nvcc can compile for.
pub fn listed_architectures(tools: Tools) -> Result<Vec<u32>, BuildError> {
    let mut command = tools.nvcc();
    command.arg("--list-gpu-arch");
    Ok(architectures_in(&run(command)?.log).collect())
}

type Place = (String, u32);

/// The lines of the program's own files as the device's compiler gets them.
fn own_code(
    tools: Tools,
    sources: &Sources,
    unit: &Unit,
    architecture: u32,
) -> Result<BTreeSet<(Place, String)>, BuildError> {
    let path = format!("{}/gpumem-{architecture}.ii", unit.folder);
    let mut command = tools.nvcc();
    command.args(["-E", &format!("-arch=compute_{architecture}"), "-o", &path]);
    unit.add_to(&mut command, Applies::Both);
    // An #error leaves no file, or part of one, and that is a difference too.
    run(command)?;
    let text = std::fs::read(tools.folder.join(path)).unwrap_or_default();
    let (mut lines, mut file, mut number) = (BTreeSet::new(), None, 0);
    for line in String::from_utf8_lossy(&text).lines() {
        // As in `# 12 "main.cu" 2`.
        if let Some((first, rest)) = line.strip_prefix("# ").and_then(|marker| marker.split_once(" \"")) {
            file = rest.split('"').next().and_then(|name| sources.file(&names::normalized(name)));
            number = first.parse().unwrap_or(0);
            continue;
        }
        if let Some(file) = file.filter(|_| !line.trim().is_empty()) {
            lines.insert(((file.name.clone(), number), line.to_owned()));
        }
        number += 1;
    }
    Ok(lines)
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn the_options_come_before_the_gpu() {
        let wanted =
            |options: &str, gpu| wanted_architecture(&Vec::from_iter(options.split(' ').map(String::from)), gpu);
        assert_eq!(wanted("-DA=sm_86", None), None);
        assert_eq!(wanted("-arch=native", Some("sm_90")), Some(90));
        assert_eq!(wanted("-arch=sm_80", Some("sm_90")), Some(80));
        assert_eq!(wanted("-gencode=arch=compute_70,code=sm_70 -gencode=arch=compute_90a,code=sm_90a", None), Some(90));
    }
}
