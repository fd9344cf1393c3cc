//! What only ptxas knows: its limits, and the registers and the stack that a kernel needs. The checked library has no
//! machine code, so ptxas runs for those alone.

use std::collections::BTreeMap;

use super::SourceFile;
use super::log::Reader;
use super::outcome::{BuildError, CompilerMessage, MemoryMistake, Resources};
use super::tools::{Tools, both, run};
use super::units::{self, EMULATED, H100, Unit};
use crate::ptx::{self, Space, Variable};
use crate::toolchain::compiled::Position;
use crate::toolchain::log::{Heading, Usage, usage};
use crate::toolchain::symbols;

type ByFunction = BTreeMap<String, Resources>;

/// Gives the errors in one file's kernels, and what each needs on the GPU that is `wanted`.
pub fn assemble(
    tools: Tools,
    reader: Reader,
    unit: &Unit,
    wanted: Option<u32>,
) -> Result<(Vec<CompilerMessage>, ByFunction), BuildError> {
    let Some(path) = unit.ptx() else { return Ok(Default::default()) };
    let ptx = String::from_utf8_lossy(&std::fs::read(tools.folder.join(&path))?).into_owned();
    let kernels = Vec::from_iter(ptx::outline(&ptx).kernels()).into_iter();
    // Their kernels take long to optimise, and choose their own blocks.
    let (theirs, own): (Vec<_>, Vec<_>) = kernels.partition(|name| symbols::is_of_algorithms(name));
    let most = wanted.unwrap_or(H100).max(EMULATED);
    let architecture = if most == H100 {
        H100
    } else {
        units::listed_architectures(tools)?.into_iter().filter(|&it| it <= most).max().unwrap_or(H100)
    };
    let ptxas = |options: &[String]| {
        let mut command = tools.command("ptxas");
        command.args([&format!("-arch=sm_{architecture}"), &path, "-o", "/dev/null"]).args(options);
        command.args(ptx.contains(ptx::RUNTIME_PREFIX).then_some("--extensible-whole-program"));
        run(command)
    };
    let mut options = vec!["-v".to_owned()];
    options.extend(
        reader
            .sources
            .options
            .iter()
            .filter_map(|it| Some(format!("--maxrregcount={}", it.split_once("-maxrregcount=")?.1))),
    );
    let (verdict, measured) = if theirs.is_empty() {
        (None, Some(ptxas(&options)))
    } else {
        options.push(format!("--entry={}", own.join(",")));
        both(|| Some(ptxas(&["-O0".into()])), || (!own.is_empty()).then(|| ptxas(&options)))
    };
    let (verdict, measured) = (verdict.transpose()?, measured.transpose()?);
    let Some(failed) = verdict.iter().chain(&measured).find(|ran| !ran.succeeded) else {
        return Ok((Vec::new(), measured.map(|ran| resources(&ran.log)).unwrap_or_default()));
    };
    let errors = read(&failed.log, &ptx, &reader.sources.with_headers(unit.file));
    if errors.is_empty() { Err(reader.failure(&failed.log)) } else { Ok((errors, ByFunction::new())) }
}

fn resources(log: &str) -> ByFunction {
    let convert = |Usage { frame_bytes, registers, stack_bytes, .. }| Resources {
        frame_bytes: frame_bytes as u32,
        registers: registers as u32,
        stack_bytes: stack_bytes as u32,
    };
    usage(log).into_iter().map(|(name, usage)| (name, convert(usage))).collect()
}

/// `files` starts with the one that was compiled.
pub fn read(log: &str, ptx: &str, files: &[&SourceFile]) -> Vec<CompilerMessage> {
    const MAX_READ: usize = 20;
    let mut errors = Vec::new();
    let headings = log.lines().filter_map(Heading::parse_ptxas).filter(Heading::is_error);
    for Heading { place: label, message: text, .. } in headings {
        if text.starts_with("Ptx assembly aborted") || errors.len() == MAX_READ {
            continue;
        }
        let (mistake, place) = match over_limit(text, ptx, files) {
            Some((mistake, place)) => (Some(mistake), place),
            None => (None, origin(label, ptx, files).or_else(|| function(symbols::mangled_in(text).next()?, files))),
        };
        let (file, line) = place.map_or((files[0], None), |(file, line)| (file, Some(line)));
        errors
            .push(CompilerMessage { mistake, ..CompilerMessage::error(&file.name, line, symbols::demangle_all(text)) });
    }
    errors
}

type Place<'a> = (&'a SourceFile, u32);

/// As in `Entry function '_Z1k' uses too much shared data (0x13880 bytes, 0xc000 max)`.
fn over_limit<'a>(text: &str, ptx: &str, files: &[&'a SourceFile]) -> Option<(MemoryMistake, Option<Place<'a>>)> {
    let mut numbers = text.split(['(', ' ']).filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let (bytes, most) = (numbers.next()?, numbers.next()?);
    let module = ptx::outline(ptx);
    let blame = |qualifier: &str, is_counted: &dyn Fn(&&Variable) -> bool| {
        let symbol = module.users_variables().filter(is_counted).max_by_key(|it| it.bytes).map(|it| it.name);
        let place = symbol.and_then(|symbol| search(files, |text| symbols::find_variable(symbol, qualifier, text)));
        (symbol.map(symbols::own_name), place)
    };
    if text.contains("too much shared data") {
        let kernel = text.split('\'').nth(1)?;
        let (largest, place) =
            blame("__shared__", &|it| it.space == Space::Shared && module.is_used_by(it.name, kernel));
        let mistake = MemoryMistake::TooMuchShared { kernel: symbols::demangle(kernel), largest, bytes, most };
        Some((mistake, place.or_else(|| function(kernel, files))))
    } else if text.contains("too much global constant data") {
        let (largest, place) = blame("__constant__", &|it| it.space == Space::Const);
        Some((MemoryMistake::TooMuchConstant { largest, bytes, most }, place))
    } else {
        None
    }
}

/// For a label such as `a.ptx, line 25;`: the user's line that the PTX last named before there.
fn origin<'a>(label: &str, ptx: &str, files: &[&'a SourceFile]) -> Option<Place<'a>> {
    let before: usize = label.split_once(", line ")?.1.split(';').next()?.parse().ok()?;
    let endings = Vec::from_iter(files.iter().map(|file| format!("/{}", file.name)));
    let (file, line) =
        ptx::file_and_line(ptx::source_line(ptx, &Vec::from_iter(endings.iter().map(String::as_str)), before)?);
    Some((*files.get(file)?, line))
}

fn function<'a>(symbol: &str, files: &[&'a SourceFile]) -> Option<Place<'a>> {
    search(files, |text| symbols::find_function(symbol, text))
}

fn search<'a>(files: &[&'a SourceFile], find: impl Fn(&str) -> Option<Position>) -> Option<Place<'a>> {
    files.iter().find_map(|file| Some((*file, find(&file.text)?.line)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registers_and_frames_are_read() {
        let log = "ptxas info    : Compiling entry function 'k' for 'sm_90'
ptxas info    : Function properties for k
    16 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 38 registers, used 0 barriers, 2400 bytes cumulative stack size
ptxas info    : Function properties for walk
    40 bytes stack frame, 40 bytes spill stores, 40 bytes spill loads";
        let found = resources(log);
        assert_eq!(found["k"], Resources { frame_bytes: 16, registers: 38, stack_bytes: 2400 });
        assert_eq!(found["walk"], Resources { frame_bytes: 40, ..Resources::default() });
    }
}
