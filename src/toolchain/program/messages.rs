//! From all that the tools said to what the user is told: causes in place of symptoms, each thing once, and not too
//! much. It also picks out the messages that are mistakes about memory, whose wording is the same in nvcc 12 and 13.

use std::collections::HashSet;

use super::outcome::{BuildError, CompilerMessage, MemoryMistake, Qualifier};
use super::{Sources, code, damage, names, objects};
use crate::document::{cut_short, excerpt};
use crate::toolchain::code::directive;
use crate::toolchain::symbols;

/// What nvcc says of a launch in a kernel, unless its code is to be linked with the device's runtime.
pub const LAUNCHES_CHILDREN: &str = "requires separate compilation mode";

const MAX_MESSAGES: usize = 20;
/// Of those that a tool gave, to bound the work of classifying them.
const MAX_READ: usize = 500;
const MAX_MESSAGE_CHARS: usize = 600;
const MAX_QUOTED_BYTES: usize = 400;

const OF_SAMPLES: [&str; 2] = ["helper_", "cutil"];
const OF_WINDOWS: [&str; 6] = ["windows.h", "conio.h", "tchar.h", "intrin.h", "stdafx.h", "pch.h"];
/// The starts of headers that a program may include, and that some toolkits come without.
const OPTIONAL_HEADERS: [(&str, &str); 5] =
    [("cublas", "cuBLAS"), ("cufft", "cuFFT"), ("curand", "cuRAND"), ("cusparse", "cuSPARSE"), ("nvtx3/", "NVTX")];
const OTHER_LIBRARIES: [(&str, &str); 8] = [
    ("cutlass/", "CUTLASS"),
    ("opencv", "OpenCV"),
    ("torch/", "PyTorch"),
    ("mpi.h", "MPI"),
    ("GL/", "OpenGL"),
    ("CL/", "OpenCL"),
    ("hip/", "HIP"),
    ("cuda_profiler_api.h", "CUDA's profiler API"),
];

const REMOVED_PROPERTIES: [(&str, &str); 5] = [
    ("clockRate", "cudaDevAttrClockRate"),
    ("memoryClockRate", "cudaDevAttrMemoryClockRate"),
    ("deviceOverlap", "cudaDevAttrGpuOverlap"),
    ("kernelExecTimeoutEnabled", "cudaDevAttrKernelExecTimeout"),
    ("computeMode", "cudaDevAttrComputeMode"),
];

/// Why a build with at least one error failed.
pub fn rejection(sources: &Sources, mut said: Vec<CompilerMessage>) -> BuildError {
    said.sort_by_key(|message| !message.is_error());
    said.truncate(MAX_READ);
    let errors = Vec::from_iter(said.iter().filter(|message| message.is_error()));
    let damaged = Vec::from_iter(sources.code().flat_map(|file| damage::find(file, &errors)));
    if !damaged.is_empty() {
        // The compiler loses its way at damage, and what it says from there on misleads.
        let is_sound = |said: &CompilerMessage| !damaged.iter().any(|it| it.file == said.file && it.line <= said.line);
        said.retain(|message| message.is_error() && message.line.is_some() && is_sound(message));
        said.splice(0..0, damaged);
    } else if let Some(unsupported) = errors.first().and_then(|first| unsupported(sources, first)) {
        return BuildError::Unsupported(unsupported);
    } else if let Some(fragment) = damage::fragment(sources.code(), &errors) {
        said = vec![fragment];
    }
    BuildError::Rejected(finished(sources, said))
}

/// Errors come first, then mistakes about memory.
pub fn finished(sources: &Sources, mut said: Vec<CompilerMessage>) -> Vec<CompilerMessage> {
    let mut seen = HashSet::new();
    said.retain(|it| seen.len() < MAX_READ && seen.insert((it.file.clone(), it.line, it.message.clone())));
    if said.is_empty() {
        return said;
    }
    let classifier = Classifier::new(sources);
    for message in &mut said {
        message.message = cut_short(&message.message, 4 * MAX_MESSAGE_CHARS);
        message.mistake = message.mistake.take().or_else(|| classifier.classify(message));
        message.text = line_of(sources, message).filter(|text| text.len() <= MAX_QUOTED_BYTES).map(String::from);
        message.message = cut_short(&reworded(sources, message), MAX_MESSAGE_CHARS);
    }
    said.sort_by_key(|message| (!message.is_error(), !message.is_error() && message.mistake.is_none()));
    let mut kept: Vec<CompilerMessage> = Vec::new();
    for message in said {
        if kept.len() < MAX_MESSAGES && !kept.iter().any(|earlier| repeats(&message, earlier)) {
            kept.push(message);
        }
    }
    kept
}

/// nvcc's passes and g++ each have their own words for one mistake.
fn repeats(later: &CompilerMessage, earlier: &CompilerMessage) -> bool {
    use MemoryMistake::*;
    let (Some(mistake), Some(first)) = (&later.mistake, &earlier.mistake) else { return false };
    let is_one_line = (&later.file, later.line) == (&earlier.file, earlier.line);
    match (first, mistake) {
        (GlobalOnVariable { name: first, .. }, GlobalOnVariable { name, .. }) => first == name,
        (KernelCallsHostFunction { function }, KernelUsesHostVariable { name, .. }) => {
            is_one_line && function.starts_with(name.split('<').next().unwrap_or(name))
        }
        (KernelUsesHostContainer { .. }, KernelUsesHostVariable { .. } | KernelCallsHostFunction { .. }) => is_one_line,
        _ => {
            is_one_line && (first == mistake || (first.variable().is_some() && first.variable() == mistake.variable()))
        }
    }
}

fn line_of<'a>(sources: &'a Sources, message: &CompilerMessage) -> Option<&'a str> {
    sources.file(&message.file)?.text.lines().nth(message.line?.checked_sub(1)? as usize)
}

/// A header that may not be read counts as missing, so that no message tells which files this machine has.
fn missing_header(message: &str) -> Option<&str> {
    [": No such file or directory", ": Permission denied", ": Not a directory"]
        .iter()
        .find_map(|why| message.strip_suffix(why))
}

fn unsupported(sources: &Sources, error: &CompilerMessage) -> Option<String> {
    let place = error.line.map_or(error.file.clone(), |line| format!("{}, line {line},", error.file));
    let says = |words: &str| error.message.contains(words);
    if let Some(header) = missing_header(&error.message) {
        if let Some((_, library)) = OPTIONAL_HEADERS.iter().find(|(start, _)| header.starts_with(start)) {
            return Some(format!(
                "{place} includes {}, which this toolkit lacks; check its spelling, or install {library}'s headers, as \
                 --fetch-toolkit does for the toolkit that it fetched, and the wheel's `libraries` extra for its own",
                excerpt(header)
            ));
        }
        if header.starts_with("nvToolsExt") {
            return Some(format!(
                "{place} includes {}, of NVTX 2, which this toolkit lacks; put `nvtx3/` before that name",
                excerpt(header)
            ));
        }
        let other = OTHER_LIBRARIES.iter().find(|(start, _)| header.starts_with(start)).map(|(_, library)| *library);
        let library = other.or(objects::library_of_header(header))?;
        return Some(format!("{place} includes {}, and {library} is not supported", excerpt(header)));
    }
    let is_defined_elsewhere = says("Unresolved extern function") && sources.compiled().len() > 1;
    if says(LAUNCHES_CHILDREN) {
        Some(format!("{place} launches a kernel from a kernel, which needs the option -rdc=true"))
    } else if is_defined_elsewhere {
        Some(format!(
            "{place} uses a __device__ function that the file does not define ({}), and device code is not linked across \
             files (-rdc); define the function in a header",
            excerpt(error.message.split('\'').nth(1)?)
        ))
    } else if says("texture is not a template") {
        Some(format!("{place} declares a texture reference, which CUDA 12 removed; use a texture object"))
    } else if says("'wgmma") || says("'tcgen05") {
        Some(format!("{place} uses tensor cores for a group of warps, which are not supported"))
    } else if says("requires .target sm_") || (says("identifier \"__reduce_") && says("is undefined")) {
        Some(format!(
            "{place} needs a newer GPU than it is compiled for, so name one with the option -arch=sm_NN: {}",
            cut_short(&error.message, 200)
        ))
    } else {
        None
    }
}

fn reworded(sources: &Sources, said: &CompilerMessage) -> String {
    let quoted = |start: &str| Some(said.message.strip_prefix(start)?.trim_matches(['`', '\'', ' ']));
    if let Some(header) = missing_header(&said.message) {
        why_missing(sources, header, line_of(sources, said).unwrap_or_default())
    } else if let Some(name) = quoted("undefined reference to").or(quoted("Unresolved extern function")) {
        format!(
            "`{name}` is declared and used, but no file defines it; define it, or send the file that does (--with, or `files`)"
        )
    } else if let Some(name) = quoted("multiple definition of") {
        format!(
            "`{name}` is defined in more than one file; keep one definition, or in a header make it `inline` or `static`"
        )
    } else if let Some((member, attribute)) = removed_property(&said.message) {
        format!(
            "CUDA 13 has removed `{member}` from cudaDeviceProp; get it from cudaDeviceGetAttribute with {attribute}"
        )
    } else {
        symbols::demangle_all(&said.message)
    }
}

fn removed_property(message: &str) -> Option<(&'static str, &'static str)> {
    let member = message.split_once("\"cudaDeviceProp\" has no member")?.1.trim_matches([' ', '"']);
    REMOVED_PROPERTIES.into_iter().find(|(name, _)| *name == member)
}

fn why_missing(sources: &Sources, header: &str, line: &str) -> String {
    let name = names::last_part(header);
    let is_local = directive(line, "include").is_some_and(|rest| rest.starts_with('"'));
    let why = if let Some(sent) = sources.files.iter().find(|it| names::last_part(&it.name).eq_ignore_ascii_case(name))
    {
        format!("the program has `{}`, so name that path exactly, or give its folder with -I", sent.name)
    } else if OF_SAMPLES.iter().any(|start| name.starts_with(start)) {
        "it is part of NVIDIA's samples and not of the toolkit, so send it with the program, or replace what is used of it \
         (often just checkCudaErrors)"
            .into()
    } else if OF_WINDOWS.contains(&name.to_lowercase().as_str()) {
        "it belongs to Windows or Visual Studio, and programs are built on Linux, so remove it".into()
    } else if header.starts_with('/') || header.starts_with("..") {
        "a program can include only its own files and the compiler's headers, so put it beside the program".into()
    } else if is_local {
        "it was not sent with the program, so put it beside the file that includes it, or add it to `files`".into()
    } else {
        "it is not a header of C++ or of the CUDA runtime, so check its spelling, or send it with the program".into()
    };
    format!("the header `{header}` was not found; {why}")
}

const CONTAINERS: [&str; 9] =
    ["vector", "basic_string", "map", "unordered_map", "set", "unordered_set", "list", "deque", "valarray"];

/// The program's code, without comments or literals.
pub struct Classifier<'a> {
    files: Vec<(&'a str, String)>,
}

impl<'a> Classifier<'a> {
    pub fn new(sources: &'a Sources) -> Self {
        Self { files: sources.code().map(|file| (file.name.as_str(), code::bare(&file.text))).collect() }
    }

    pub fn classify(&self, said: &CompilerMessage) -> Option<MemoryMistake> {
        use MemoryMistake::*;
        let (message, is_error) = (said.message.as_str(), said.is_error());
        let says = |words: &str| message.contains(words);
        let name = message.split('"').nth(1).unwrap_or_default().to_owned();
        let code = &self.files.iter().find(|(file, _)| *file == said.file)?.1;
        let line = code.lines().nth(said.line? as usize - 1)?;
        let is_within =
            |qualifier| code::enclosing(code, said.line.unwrap_or(0)).iter().any(|it| self.has(it, qualifier));

        if ["returning pointer to local", "address of local variable"].into_iter().any(says) && says("return") {
            Some(ReturnsLocal { is_pointer: true })
        } else if says("returning reference to")
            || (message.starts_with("reference to local variable") && says("returned"))
        {
            Some(ReturnsLocal { is_pointer: false })
        } else if says("directly read in a host function") || says("directly written in a host function") {
            // The host may never call a function that is for both sides, and it has its own copy of a constant.
            let may_be_right = is_within("__device__")
                || self.declared_with(&name, &["const", "constexpr"]).is_some_and(is_constant_value);
            let qualifier = Qualifier::within(message).filter(|_| !may_be_right)?;
            Some(HostUsesDeviceVariable { name, qualifier, writes: says("directly written") })
        } else if says("a host variable") || says("a host member") || says("is undefined in device code") {
            let may_be_right = !is_error && (is_within("__host__") || is_within("constexpr"));
            (!may_be_right).then(|| self.host_name_in_kernel(name, is_error))
        } else if is_error && message.starts_with("calling a __host__ function(") {
            Some(host_function(&name))
        } else if says("attribute \"__global__\" does not apply here") {
            // On a parameter it is OpenCL's habit, and does no harm.
            let (before, after) = line.split_once("__global__")?;
            let name = declared_name(after).filter(|_| {
                !before.contains('(')
                    && after.contains(';')
                    && !after.split([';', '=', '[']).next().is_some_and(|it| it.contains(')'))
            })?;
            Some(GlobalOnVariable { name: name.into(), is_error })
        } else if says("variable declaration is not allowed inside") {
            Some(DeclaredInFunction { qualifier: Qualifier::within(message)? })
        } else if is_error && says("dynamic initialization is not supported") {
            Some(NeedsConstructor)
        } else if says("initializer not allowed for __shared__") {
            Some(SharedWithInitializer)
        } else if says("variable length array cannot have static") || says("expression must have a constant value") {
            let qualifier = Qualifier::within(line)
                .filter(|_| !line.split('[').next().is_some_and(|it| it.contains('(')) || line.contains("__shared__"));
            let is_local = !line.contains("static") && (is_within("__global__") || is_within("__device__"));
            (line.split([';', '{']).any(declares_array) && (qualifier.is_some() || is_local))
                .then_some(SizeNotConstant { qualifier })
        } else if says("must be a modifiable lvalue") && (is_within("__global__") || is_within("__device__")) {
            let assigned = line
                .split([';', '{', ')'])
                .filter(|it| it.contains('=') || it.contains("++"))
                .filter_map(|it| code::words(it).next());
            let name = assigned.into_iter().find(|name| self.declared_with(name, &["__constant__"]).is_some())?;
            Some(KernelWritesConstant { name: name.into() })
        } else if says("Formal parameter space overflowed") {
            let mut numbers = code::words(message).filter_map(|word| word.parse().ok());
            let kernel = symbols::demangle(code::words(message).next_back()?);
            Some(ArgumentsTooLarge { kernel, bytes: numbers.next()?, most: numbers.next()? })
        } else {
            None
        }
    }

    /// nvcc has one message for a variable and for a function.
    fn host_name_in_kernel(&self, name: String, is_error: bool) -> MemoryMistake {
        if self.declared_with(&name, &["__global__"]).is_some() {
            MemoryMistake::GlobalOnVariable { name, is_error }
        } else if container_of(&name).is_some() || is_stream(&name) {
            host_function(&name)
        } else {
            MemoryMistake::KernelUsesHostVariable { name, is_error }
        }
    }

    /// What stands before a variable's name, in a declaration that has one of `keywords` and a memory qualifier.
    fn declared_with(&self, name: &str, keywords: &[&str]) -> Option<&str> {
        let name = name.rsplit("::").next()?;
        let statements = self.files.iter().flat_map(|(_, code)| code.split([';', '{', '}']));
        let mut heads = statements.filter_map(|statement| statement.split(['=', '(']).next());
        heads.find(|head| {
            let is_qualified = Qualifier::within(head).is_some() || head.contains("__global__");
            let names_it = || head.split(',').any(|part| declared_name(part) == Some(name));
            is_qualified && keywords.iter().any(|keyword| code::has_word(head, keyword)) && names_it()
        })
    }

    /// Whether `text` has the qualifier, itself or through a macro such as `HOST_DEVICE`.
    fn has(&self, text: &str, qualifier: &str) -> bool {
        let definitions = self.files.iter().flat_map(|(_, code)| code.lines()).filter_map(|it| directive(it, "define"));
        let macros = definitions.filter(|it| it.contains(qualifier)).filter_map(|it| code::words(it).next());
        let names = Vec::from_iter(macros.chain([qualifier]));
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        lines.flat_map(code::words).any(|word| names.contains(&word))
    }
}

/// `const float *p` is a variable, which points at constants.
fn is_constant_value(declaration: &str) -> bool {
    code::words(declaration.rsplit('*').next().unwrap_or_default()).any(|word| word.starts_with("const"))
}

/// From `float *a[3] = ...`, `a`.
fn declared_name(declaration: &str) -> Option<&str> {
    code::words(declaration.split([';', '=', '[', ',']).next()?).next_back()
}

/// As `float a[n]` does, and `f<n>(a[0])` and `case n: a[0] = 1` do not.
fn declares_array(statement: &str) -> bool {
    statement.split_once('[').is_some_and(|(head, _)| {
        code::words(head).count() >= 2 && !head.contains(['(', '=', '<']) && !head.replace("::", "").contains(':')
    })
}

fn host_function(name: &str) -> MemoryMistake {
    match container_of(name) {
        Some(container) => MemoryMistake::KernelUsesHostContainer { container },
        None if is_stream(name) => MemoryMistake::KernelUsesHostContainer { container: "std::ostream".into() },
        None => {
            MemoryMistake::KernelCallsHostFunction { function: name.split('(').next().unwrap_or(name).trim().into() }
        }
    }
}

fn is_stream(name: &str) -> bool {
    name.starts_with("std::") && ["basic_ostream", "cout", "cerr", "endl"].iter().any(|word| code::has_word(name, word))
}

/// The class that a member function belongs to, if its elements are on the host's heap.
fn container_of(function: &str) -> Option<String> {
    let class = code::words(function.split_once('<')?.0).next_back()?;
    match code::words(function).next()? {
        "std" if CONTAINERS.contains(&class) => Some(format!("std::{}", class.trim_start_matches("basic_"))),
        "thrust" if ["vector_base", "device_vector"].contains(&class) => Some("thrust::device_vector".into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {

    use super::super::sources::tests::sources;
    use super::*;

    #[test]
    fn a_header_that_a_toolkit_may_lack_is_told_with_the_way_to_get_it() {
        for (header, words) in [
            ("curand_kernel.h", "install cuRAND's headers, as --fetch-toolkit does"),
            ("nvtx3/nvToolsExt.h", "install NVTX's headers"),
            ("nvToolsExt.h", "put `nvtx3/` before"),
            ("cublas_v2.h", "install cuBLAS's headers"),
            ("cudnn.h", "cuDNN is not supported"),
        ] {
            let error = CompilerMessage::error("a.cu", Some(1), format!("{header}: No such file or directory"));
            let said = unsupported(&sources(&[("a.cu", "x")]).unwrap(), &error).unwrap();
            assert!(said.contains(words), "{said}");
        }
    }
}
