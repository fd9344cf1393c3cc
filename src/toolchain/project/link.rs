//! Stands in for `collect2`, which links: puts gpumem in the place of NVIDIA's runtime and driver, and adds the wrappers.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSymbol, SymbolKind};

use super::gcc::{driver, status_of};
use super::wrappers::{self, RUNTIME};
use crate::toolchain::closed::{self, ClosedLibrary};
use crate::toolchain::program::instrument::{
    self, MARK_OF_CHECKED, MARK_OF_PLAIN_INPUT, SUPPORT, SUPPORT_FILE, SUPPORT_OPTIONS,
};
use crate::toolchain::program::objects::Symbols;

/// The sanitizers' own libraries define the same hooks.
const REPLACED: [&str; 6] = ["cudart", "cudart_static", "cuda", "asan", "tsan", "lsan"];
/// The runtime reads the debugging information. And a library that only the wrappers call would not count as needed.
const DROPPED: [&str; 5] = ["-s", "-S", "--strip-all", "--strip-debug", "--as-needed"];

pub fn run(wrappers: &Path, linker: &Path, given: Vec<OsString>) -> io::Result<ExitStatus> {
    let has = |options: &[&str]| given.iter().any(|argument| options.iter().any(|option| argument == option));
    let is_of_rust = given.iter().any(|argument| argument.as_encoded_bytes().ends_with(b".rlib"));
    if has(&["-r", "--relocatable", "--version", "--help"]) || !has(&["-lc"]) || is_of_rust {
        return status_of(linker, &given);
    } else if has(&["-static"]) && !has(&["-dynamic-linker", "-shared"]) {
        return Err(io::Error::other(
            "a checked program loads gpumem as a shared library, so it cannot be linked with -static",
        ));
    }
    let is_library = has(&["-shared"]);
    let support = support(wrappers, is_library)?;
    let symbols = Symbols::of(wrappers, &[support.to_string_lossy().into()]).map_err(io::Error::other)?;

    let mut arguments = Vec::from_iter(first_plain_input(&given).map(|name| {
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
        OsString::from(format!("--defsym=\"{MARK_OF_PLAIN_INPUT}{name}\"=0"))
    }));
    let (closed_functions, scratch) = (closed_functions(&given), tempfile::tempdir()?);
    let stubs =
        (!closed_functions.is_empty()).then(|| stubs(&closed_functions, wrappers, scratch.path())).transpose()?;
    for argument in given.into_iter().filter(|argument| !is_dropped(&argument.to_string_lossy())) {
        // With a static libstdc++, the linker would leave out what only the wrappers call.
        if argument == "-lstdc++" {
            arguments.pop_if(|last| last == "-Bstatic");
        }
        arguments.push(argument);
    }
    // After the project's own code, whose `operator new` wins, and before libgcc, which has a wrapper of its own.
    let end = arguments
        .iter()
        .position(|argument| ["-lgcc_s", "-lgcc", "-lc"].iter().any(|it| argument == it))
        .unwrap_or(arguments.len());
    arguments.splice(end..end, stubs.into_iter().chain([support]).map(OsString::from));
    // Before every library, so that none is searched for what gpumem has.
    let libraries = wrappers.join("lib");
    arguments.insert(0, libraries.join(RUNTIME).into());
    // The loader knows nothing of a fetched toolkit's other libraries, such as NVRTC.
    let toolkit = wrappers.join("lib64");
    for (option, folder) in [("-rpath", &libraries), ("-rpath", &toolkit), ("-L", &toolkit)] {
        arguments.extend([option.into(), folder.into()]);
    }
    arguments.push("-ldl".into());
    arguments.extend(instrument::wrapping(symbols.defined.iter()).map(Into::into));
    // The runtime keeps what it has read of a library.
    arguments.extend(is_library.then(|| "-znodelete".into()));
    status_of(linker, &arguments)
}

/// The paths of the object files and the archives.
fn inputs(arguments: &[OsString]) -> impl Iterator<Item = String> {
    let words = || arguments.iter().filter_map(|argument| argument.to_str());
    let with_option = move |option| words().filter_map(move |word| word.strip_prefix(option));
    let searched = with_option("-l").filter_map(move |name| {
        let places = with_option("-L").flat_map(|folder| ["so", "a"].map(|end| format!("{folder}/lib{name}.{end}")));
        places.into_iter().find(|path| Path::new(path).exists())
    });
    let all = words().map(String::from).chain(searched);
    all.filter(|path| !path.starts_with('-') && (path.ends_with(".o") || path.ends_with(".a")))
}

/// The name of one that the project made itself, as its relative path shows, but in a plain build.
fn first_plain_input(arguments: &[OsString]) -> Option<String> {
    let mut own = inputs(arguments).filter(|path| !path.starts_with('/'));
    let plain = own.find(|path| std::fs::read(path).is_ok_and(|bytes| has_plain_code(&bytes)))?;
    plain.rsplit('/').next().map(String::from)
}

/// Those that the inputs call, and do not define themselves.
fn closed_functions(arguments: &[OsString]) -> BTreeSet<String> {
    let is_closed = |argument: &OsString| library_in(&argument.to_string_lossy()).is_some_and(ClosedLibrary::is_named);
    // A library of the project's may leave it to its users to name them.
    if !arguments.iter().any(|argument| is_closed(argument) || argument == "-shared") {
        return BTreeSet::new();
    }
    let [mut used, mut defined] = [BTreeSet::new(), BTreeSet::new()];
    for bytes in inputs(arguments).filter(|path| !is_dropped(path)).flat_map(std::fs::read) {
        let members = ArchiveFile::parse(&*bytes)
            .map(|it| Vec::from_iter(it.members().flatten().flat_map(|it| it.data(&*bytes))));
        for file in members.unwrap_or(vec![&bytes]).into_iter().flat_map(object::File::parse) {
            for symbol in file.symbols().filter(ObjectSymbol::is_global) {
                let name = symbol.name().ok().filter(|name| ClosedLibrary::of(name).is_some());
                if symbol.is_undefined() { &mut used } else { &mut defined }.extend(name.map(String::from));
            }
        }
    }
    &used - &defined
}

fn stubs(functions: &BTreeSet<String>, wrappers: &Path, scratch: &Path) -> io::Result<PathBuf> {
    let (source, object) = (scratch.join("stubs.s"), scratch.join("stubs.o"));
    std::fs::write(&source, closed::stubs(functions, Some(&wrappers.join("include"))))?;
    let status = driver()?.arg("-c").arg(source).arg("-o").arg(&object).status()?;
    status
        .success()
        .then_some(object)
        .ok_or_else(|| io::Error::other("its stubs for NVIDIA's libraries do not assemble"))
}

/// A compiler signs what it makes, and an assembler does not.
fn has_plain_code(bytes: &[u8]) -> bool {
    if let Ok(archive) = ArchiveFile::parse(bytes) {
        return archive.members().flatten().any(|member| member.data(bytes).is_ok_and(has_plain_code));
    }
    object::File::parse(bytes).is_ok_and(|file| {
        let has_function = file.symbols().any(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition());
        let is_checked = memchr::memmem::find(bytes, MARK_OF_CHECKED.as_bytes()).is_some();
        has_function && !is_checked && file.section_by_name(".comment").is_some()
    })
}

/// As `m` for `-lm` or `/lib/libm.so.6`.
fn library_in(argument: &str) -> Option<&str> {
    let file = argument.trim_start_matches("-l:").rsplit('/').next().and_then(|name| name.strip_prefix("lib"));
    let of_file = file.and_then(|name| name.split_once(".so").map(|it| it.0).or(name.strip_suffix(".a")));
    of_file.or(argument.strip_prefix("-l"))
}

fn is_dropped(argument: &str) -> bool {
    let is_replaced =
        library_in(argument).is_some_and(|library| REPLACED.contains(&library) || ClosedLibrary::is_named(library));
    let is_of_sanitizer = argument.ends_with("san_preinit.o");
    is_replaced || is_of_sanitizer || DROPPED.contains(&argument) || argument.starts_with("--compress-debug-sections")
}

/// It is compiled once, when it is first needed.
fn support(wrappers: &Path, is_library: bool) -> io::Result<PathBuf> {
    let kind = if is_library { "LIBRARY" } else { "EXECUTABLE" };
    let object = wrappers.join(format!("support-{}.o", wrappers::digest(&(SUPPORT, SUPPORT_OPTIONS, kind))));
    if !object.exists() {
        let scratch = tempfile::tempdir_in(wrappers)?;
        std::fs::write(scratch.path().join(SUPPORT_FILE), SUPPORT)?;
        let mut command = driver()?;
        command.args(SUPPORT_OPTIONS).arg(format!("-DGPUMEM_{kind}")).arg(scratch.path().join(SUPPORT_FILE));
        if !command.arg("-o").arg(scratch.path().join("support.o")).status()?.success() {
            return Err(io::Error::other("its own wrappers do not compile; they need g++, for a project in C too"));
        }
        std::fs::rename(scratch.path().join("support.o"), &object)?;
    }
    Ok(object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runtime_is_dropped_by_any_name_and_nothing_else_is() {
        let dropped = "-lcudart -lcudart_static -l:libcudart.so.12 /opt/cuda/lib64/libcudart_static.a /usr/lib/libcuda.so -s -lcublas -lcufft_static";
        let kept = "-lcudadevrt -lcufftw libcudarts.a /src/cuda/libmine.so cuda.o -L/opt/libcuda -shared";
        assert!(dropped.split(' ').all(is_dropped) && !kept.split(' ').any(is_dropped));
    }
}
