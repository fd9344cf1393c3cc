//! Reads compilers' logs: the line that starts a message, the line that names an instantiation, and ptxas's report of
//! resources. NVRTC and nvcc share a front end and an assembler, so one grammar serves both.
//!
//! `diagnostics` places NVRTC's messages in its one source. `program::log` places those of a whole program in its files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::compiled::Position;
use super::{Diagnostic, Resources, symbols};
use crate::document::cut_short;

/// The name that messages give the user's text.
pub const FILE_NAME: &str = "source.cu";

/// More than any reply shows, and few enough that a flood of them costs little.
const MAX_READ: usize = 200;
const MAX_MESSAGE_CHARS: usize = 400;
/// Messages that are about our own code or options, that add nothing, or that `limits` puts better.
const LEFT_OUT: [&str; 5] = [
    "__gpumem",
    "Architectures prior to",
    "assembly aborted",
    "uses too much shared data",
    "uses too much global constant data",
];

/// Stands for the folder of the toolkit's headers, which is no business of users.
const TOOLKIT: &str = "<toolkit>/";
/// How the names begin of the toolkit's headers that sources include, and of those that they include in turn.
const TOOLKIT_HEADERS: [&str; 5] = ["cuda_fp16", "cuda_bf16", "cooperative_groups", "cuda/", "nv/"];

const LINK_ERRORS: [&str; 2] = ["undefined reference to", "multiple definition of"];
/// The labels of an error in the output of nvcc's front end, g++ and the assembler.
const BUILD_ERRORS: [&str; 6] =
    ["error", "fatal error", "catastrophic error", "internal error", "Error", "Fatal error"];

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Nvrtc,
    /// Or g++, the assembler or the linker, which share its log.
    Nvcc,
}

/// The line that starts a message.
pub struct Heading<'a> {
    /// As the tool wrote it: `a.cu(3)`, `a.cu:3:7`, or for ptxas `a.ptx, line 25;`.
    pub place: &'a str,
    /// `error` or `warning`.
    pub severity: &'static str,
    pub message: &'a str,
}

impl<'a> Heading<'a> {
    /// Reads `PLACE: LABEL: MESSAGE`. Quoted source is indented, so it never counts, whatever it holds.
    pub fn parse(line: &'a str, tool: Tool) -> Option<Self> {
        if line.starts_with(char::is_whitespace) {
            return None;
        }
        for (at, _) in line.match_indices(": ") {
            let (place, rest) = (&line[..at], &line[at + 2..]);
            if tool == Tool::Nvcc && LINK_ERRORS.iter().any(|start| rest.starts_with(start)) {
                return Some(Self { place, severity: "error", message: rest.split(';').next()? });
            }
            let (label, message) = rest.split_once(": ")?;
            // The front end numbers some, as in `warning #20091-D`.
            let label = label.split(" #").next()?.trim_end();
            // collect2 only repeats that the link failed.
            if place == "collect2" || label == "note" || label == "remark" {
                return None;
            }
            let severity = match tool {
                Tool::Nvrtc => severity_in(label),
                // Here a label must match exactly, since it may be a path such as `error.cu:3`.
                Tool::Nvcc if label == "warning" => Some("warning"),
                Tool::Nvcc => BUILD_ERRORS.contains(&label).then_some("error"),
            };
            if let Some(severity) = severity {
                return Some(Self { place, severity, message: message.trim() });
            }
        }
        None
    }

    /// Reads `ptxas PLACE LABEL : MESSAGE`, whose place may be empty.
    pub fn parse_ptxas(line: &'a str) -> Option<Self> {
        let (before, message) = line.strip_prefix("ptxas ")?.split_once(" : ")?;
        let before = before.trim_end();
        let (place, label) = before.rsplit_once(' ').unwrap_or(("", before));
        Some(Self { place, severity: severity_in(label)?, message: message.trim() })
    }

    pub fn is_error(&self) -> bool {
        self.severity == "error"
    }
}

fn severity_in(label: &str) -> Option<&'static str> {
    let label = label.to_lowercase();
    if label.contains("error") || label.contains("fatal") {
        Some("error")
    } else {
        label.contains("warning").then_some("warning")
    }
}

/// The file and the line of `instantiation of "void f(T)" at line 6 of a.cu`, which follows a template's message.
pub fn instantiated_at(text: &str) -> Option<(&str, u32)> {
    let (line, file) = text.rsplit_once(" at line ")?.1.split_once(" of ")?;
    Some((file, line.parse().ok()?))
}

pub fn mark_headers(log: String, folders: &[PathBuf]) -> String {
    // A later folder may be inside an earlier one.
    folders.iter().rev().fold(log, |log, folder| log.replace(&format!("{}/", folder.display()), TOOLKIT))
}

pub fn diagnostics(log: &str, source: &str) -> Vec<Diagnostic> {
    let lines: Vec<&str> = log.lines().collect();
    let read = |(index, text): (usize, &&str)| {
        if LEFT_OUT.iter().any(|words| text.contains(words)) {
            return None;
        }
        let Heading { place, severity, message } =
            if text.starts_with("ptxas ") { Heading::parse_ptxas(text) } else { Heading::parse(text, Tool::Nvrtc) }?;
        if let Some(header) = place.strip_prefix(TOOLKIT) {
            return in_header(header, severity, message, &lines[index + 1..], source);
        }
        let at = match line_in_source(place) {
            Some(line) => {
                let written = source.lines().nth(line.saturating_sub(1) as usize).unwrap_or_default();
                Some(Position { line, column: column(written, message, &lines[index + 1..]) })
            }
            None => symbols::mangled_in(message).next().and_then(|symbol| symbols::find_function(symbol, source)),
        };
        Some(Diagnostic::new(severity, advise(&symbols::demangle_all(message)), at, source))
    };
    lines.iter().enumerate().filter_map(read).take(MAX_READ).collect()
}

/// A template's message goes on the user's line that instantiated it. A warning that no such line caused is dropped.
fn in_header(place: &str, severity: &str, message: &str, after: &[&str], source: &str) -> Option<Diagnostic> {
    let line = after.iter().take_while(|text| !text.is_empty()).find_map(|text| instantiated_in_source(text));
    if line.is_none() && severity == "warning" {
        return None;
    }
    let at = line.map(|line| {
        let written = source.lines().nth(line.saturating_sub(1) as usize).unwrap_or_default();
        Position { line, column: column(written, "", &[]) }
    });
    let header = place.split('(').next().unwrap_or(place);
    Some(Diagnostic::new(severity, format!("in {header}: {}", advise(message)), at, source))
}

/// From `source.cu(3)`.
fn line_in_source(place: &str) -> Option<u32> {
    place.strip_prefix(FILE_NAME)?.strip_prefix('(')?.strip_suffix(')')?.parse().ok()
}

fn instantiated_in_source(text: &str) -> Option<u32> {
    match instantiated_at(text) {
        Some((FILE_NAME, line)) => Some(line),
        // NVRTC 12.0 writes `source.cu(3): here`.
        _ => line_in_source(text.strip_suffix(": here")?),
    }
}

/// Replaces the compiler's words where a user here could not act on them.
fn advise(message: &str) -> String {
    if let Some(rest) = message.strip_prefix("Formal parameter space overflowed")
        && let Some((bytes, most)) = number_before(rest, " bytes required").zip(number_before(rest, " bytes allowed"))
        && let Some((_, kernel)) = rest.split_once(" in function ")
    {
        let kernel = cut_short(kernel, MAX_MESSAGE_CHARS);
        return format!(
            "the parameters of kernel `{kernel}` take {bytes} bytes, over the limit of {most}; pass large data through a pointer"
        );
    }
    if message.contains("default-device") {
        return "host code is not allowed; keep the __global__ and __device__ parts, since the steps do the host's work".into();
    }
    let message = cut_short(message, MAX_MESSAGE_CHARS);
    if let Some((_, name)) = message.split_once("open source file \"") {
        let advice = if TOOLKIT_HEADERS.iter().any(|start| name.starts_with(start)) {
            "the server has no such header; install the CUDA toolkit there, or beside NVRTC `pip install \
             nvidia-cuda-runtime-cu12 nvidia-cuda-cccl-cu12` in its version (for CUDA 13, without `-cu12`)"
        } else {
            "only the usual C headers, such as stdio.h and math.h, and CUDA's own, such as cuda_fp16.h, can be included"
        };
        return format!("{message}; {advice}");
    }
    message
}

/// Newer compilers echo the line with a caret under it. For older ones, the place of the word that the message quotes
/// has to do, or else the line's start.
fn column(written: &str, message: &str, after: &[&str]) -> u32 {
    let indent = |text: &str| text.chars().take_while(|c| c.is_whitespace()).count();
    let echoed = after.windows(2).take_while(|pair| !pair[0].is_empty()).find(|pair| pair[1].trim() == "^");
    let by_caret = echoed.and_then(|pair| (indent(pair[1]) + indent(written)).checked_sub(indent(pair[0])));
    let by_word = || {
        let word = message.split('"').nth(1)?;
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        let is_whole =
            |at: &usize| !written[..*at].ends_with(is_name) && !written[at + word.len()..].starts_with(is_name);
        written.match_indices(word).map(|(at, _)| at).find(is_whole).map(|at| written[..at].chars().count())
    };
    by_caret.or_else(by_word).unwrap_or(indent(written)) as u32 + 1
}

/// What `ptxas -v` says that a function needs.
#[derive(Debug, Default, PartialEq)]
pub struct Usage {
    pub frame_bytes: u64,
    pub spill_store_bytes: u64,
    pub spill_load_bytes: u64,
    /// The fields below are only for a kernel.
    pub is_kernel: bool,
    pub registers: u64,
    pub shared_bytes: u64,
    /// The stack that it and its calls are known to need.
    pub stack_bytes: u64,
}

/// By lowered name. A function that several kernels call is listed with each, and keeps its largest frame.
pub fn usage(log: &str) -> BTreeMap<String, Usage> {
    let (mut all, mut kernel, mut function) = (BTreeMap::<String, Usage>::new(), "", "");
    for line in log.lines() {
        let number = |unit| number_before(line, unit).unwrap_or(0);
        if let Some((_, rest)) = line.split_once("Compiling entry function '") {
            kernel = rest.split('\'').next().unwrap_or(rest);
            all.entry(kernel.into()).or_default().is_kernel = true;
        } else if let Some((_, name)) = line.split_once("Function properties for ") {
            function = name.trim();
        } else if let Some(bytes) = number_before(line, " bytes stack frame") {
            let usage = all.entry(function.into()).or_default();
            usage.frame_bytes = usage.frame_bytes.max(bytes);
            usage.spill_store_bytes = number(" bytes spill stores");
            usage.spill_load_bytes = number(" bytes spill loads");
        } else if let Some(registers) = number_before(line, " registers")
            && line.contains(": Used ")
        {
            let usage = all.entry(kernel.into()).or_default();
            usage.registers = registers;
            usage.shared_bytes = number(" bytes smem");
            usage.stack_bytes = number(" bytes cumulative stack size").max(usage.frame_bytes);
        }
    }
    all
}

/// Those of each kernel, by lowered name.
pub fn resources(log: &str) -> BTreeMap<String, Resources> {
    let kernels = usage(log).into_iter().filter(|(_, usage)| usage.is_kernel);
    let convert = |Usage { registers, shared_bytes, frame_bytes, spill_store_bytes, spill_load_bytes, .. }| Resources {
        registers,
        shared_bytes,
        stack_bytes: frame_bytes,
        spill_store_bytes,
        spill_load_bytes,
    };
    kernels.map(|(name, usage)| (name, convert(usage))).collect()
}

/// What the whole source has in constant memory, padding included.
pub fn constant_bytes(log: &str) -> u64 {
    number_before(log, " bytes cmem[3]").unwrap_or(0)
}

fn number_before(text: &str, unit: &str) -> Option<u64> {
    text.split_once(unit)?.0.rsplit([' ', '(']).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_come_from_the_caret_or_else_the_quoted_word() {
        let source = "void f() {\n    bb[i] = b;\n}";
        let message = "source.cu(2): error: identifier \"b\" is undefined\n";
        for log in [message.to_owned(), format!("{message}      bb[i] = b;\n              ^\n")] {
            assert_eq!(
                diagnostics(&log, source)[0].to_string(),
                "line 2, column 13: error: identifier \"b\" is undefined"
            );
        }
    }
}
