//! The limits that only ptxas enforces. The checked library has no machine code, so ptxas runs for its verdict alone.

use super::log::Reader;
use super::outcome::{BuildError, CompilerMessage, MemoryMistake};
use super::tools::{Tools, run};
use super::units::Unit;
use super::{SourceFile, names};
use crate::toolchain::diagnostic::Position;
use crate::toolchain::ptx::{self, Declaration};
use crate::toolchain::symbols;

/// The errors in one file's kernels.
pub fn check(tools: Tools, reader: Reader, unit: &Unit) -> Result<Vec<CompilerMessage>, BuildError> {
    let Some(path) = unit.ptx() else { return Ok(Vec::new()) };
    let mut command = tools.command("ptxas");
    command.args(["-O0", "-arch=sm_75", &path, "-o", &format!("{path}.cubin")]);
    let ran = run(command)?;
    if ran.succeeded {
        return Ok(Vec::new());
    }
    let ptx = String::from_utf8_lossy(&std::fs::read(tools.folder.join(path))?).into_owned();
    let errors = read(&ran.log, &ptx, &reader.sources.with_headers(unit.file));
    if errors.is_empty() { Err(reader.failure(&ran.log)) } else { Ok(errors) }
}

/// `files` starts with the one that was compiled.
pub fn read(log: &str, ptx: &str, files: &[&SourceFile]) -> Vec<CompilerMessage> {
    const MOST_READ: usize = 20;
    let mut errors = Vec::new();
    for line in log.lines().filter_map(|line| line.strip_prefix("ptxas ")) {
        let Some((label, text)) = line.split_once(" : ") else { continue };
        let is_error = label.trim_end().ends_with("error") || label.trim_end().ends_with("fatal");
        if !is_error || text.starts_with("Ptx assembly aborted") || errors.len() == MOST_READ {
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
    let blame = |qualifier: &str, is_counted: &dyn Fn(&Declaration) -> bool| {
        let symbol = ptx::declarations(ptx).filter(is_counted).max_by_key(|it| it.bytes).map(|it| it.symbol);
        let place = symbol.and_then(|symbol| search(files, |text| symbols::find_variable(symbol, qualifier, text)));
        (symbol.map(symbols::own_name), place)
    };
    if text.contains("too much shared data") {
        let kernel = text.split('\'').nth(1)?;
        let (largest, place) =
            blame("__shared__", &|it| it.space == ".shared" && ptx::kernel_uses(ptx, kernel, it.symbol));
        let mistake = MemoryMistake::TooMuchShared { kernel: symbols::demangle(kernel), largest, bytes, most };
        Some((mistake, place.or_else(|| function(kernel, files))))
    } else if text.contains("too much global constant data") {
        let (largest, place) = blame("__constant__", &|it| it.space == ".const");
        Some((MemoryMistake::TooMuchConstant { largest, bytes, most }, place))
    } else {
        None
    }
}

/// For a label such as `a.ptx, line 25; error`: the user's line that the PTX last named before there.
fn origin<'a>(label: &str, ptx: &str, files: &[&'a SourceFile]) -> Option<Place<'a>> {
    let before: usize = label.split_once(", line ")?.1.split(';').next()?.parse().ok()?;
    let directives = |name: &'static str| move |line: &str| Some(line.trim_start().strip_prefix(name)?.to_owned());
    let paths = Vec::from_iter(ptx.lines().filter_map(directives(".file")));
    let own_place = |position: &str| {
        let mut words = position.split_whitespace();
        let (number, line) = (words.next()?, words.next()?.parse().ok()?);
        let path = paths.iter().find(|path| path.split_whitespace().next() == Some(number))?.split('"').nth(1)?;
        let path = names::normalized(path);
        Some((*files.iter().find(|file| path.ends_with(&format!("/{}", file.name)))?, line))
    };
    let locations = Vec::from_iter(ptx.lines().take(before).filter_map(directives(".loc\t")));
    locations.iter().rev().find_map(|location| location.split("inlined_at").find_map(own_place))
}

fn function<'a>(symbol: &str, files: &[&'a SourceFile]) -> Option<Place<'a>> {
    search(files, |text| symbols::find_function(symbol, text))
}

fn search<'a>(files: &[&'a SourceFile], find: impl Fn(&str) -> Option<Position>) -> Option<Place<'a>> {
    files.iter().find_map(|file| Some((*file, find(&file.text)?.line)))
}
