//! Builds a program. It runs inside a confined runner, since a compiler reads what it is told to.
//!
//! After a build has failed, an empty program is built too, to tell a broken toolchain from a broken program.

use std::collections::BTreeSet;
use std::path::Path;

use super::log::{self, Reader};
use super::outcome::{BuildError, Built, CompilerMessage};
use super::plain::{self, Plain};
use super::tools::{Tools, WORK, both, each, run};
use super::units::{TEMPLATE_LIBRARIES, Unit};
use super::{Nvcc, SourceFile, Sources, checked, code};
use crate::document::cut_short;
use crate::toolchain::code::directive;

/// `folder` is empty, and the only place that may be written. `architecture` is as in `sm_90`.
pub fn build(nvcc: &Nvcc, sources: &Sources, folder: &Path, architecture: Option<&str>) -> Result<Built, BuildError> {
    let tools = Tools { nvcc, folder: &folder.canonicalize()? };
    let outcome = build_libraries(tools, sources, architecture);
    if outcome.as_ref().is_err_and(may_be_of_toolchain) {
        // In a folder of its own, where none of the program's files can be taken for a header.
        let tools = Tools { nvcc, folder: &tools.folder.join(WORK).join("probe") };
        let empty = empty_program(sources);
        if let Err(error) = build_libraries(tools, &empty, architecture) {
            return Err(refusal(tools, &empty, error));
        }
    }
    outcome
}

fn build_libraries(tools: Tools, sources: &Sources, architecture: Option<&str>) -> Result<Built, BuildError> {
    let folder = tools.folder;
    let reader = Reader { sources, folder };
    let units = Unit::all(sources);
    sources.write_to(folder)?;
    tools.prepare()?;
    units.iter().try_for_each(|unit| unit.make_folder(folder))?;

    let build_plain = || architecture.map(|it| plain::build(tools, reader, &units, it)).transpose();
    let take_notes = || each(&units, &|unit| unit.notes(tools)).into_iter().collect::<Result<Vec<_>, _>>();
    let ((plain, notes), checked) =
        both(|| both(build_plain, take_notes), || checked::build(tools, reader, &units, architecture));
    std::fs::remove_dir_all(folder.join(WORK))?;

    // The checked build's errors are the better told, so they go first.
    let checked::Checked { warnings, kernels } = checked?;
    let mut built = Built { checked: checked::LIBRARY.into(), plain: None, warnings, kernels, notes: notes?.concat() };
    match plain? {
        Some(Plain::Built(library)) => built.plain = Some(library),
        Some(Plain::Impossible(why)) => built.notes.push(format!("The program was not run on the GPU: {why}.")),
        None => {}
    }
    Ok(built)
}

const FILE: &str = "empty.cu";

/// Headers that compile by themselves in every dialect. Some pairs of nvcc and g++ fail only in one of them.
const STANDARD_HEADERS: &str = "algorithm array atomic chrono cmath complex condition_variable cstdint cstdio cstdlib \
    cstring deque fstream functional future iomanip iostream iterator limits list map memory mutex numeric queue random \
    regex set sstream stdexcept string thread tuple type_traits unordered_map unordered_set utility valarray vector \
    bits/stdc++.h";

/// The standard headers that Thrust, CUB and libcu++ bring in.
const USED_BY_TEMPLATE_LIBRARIES: [&str; 5] = ["algorithm", "functional", "iterator", "memory", "tuple"];

/// An ordinary mistake is on a line of the program's own code, and should not have to wait for a second build.
fn may_be_of_toolchain(error: &BuildError) -> bool {
    let is_in_header = |error: &CompilerMessage| {
        error.line.is_none() || error.text.as_deref().is_some_and(|line| directive(line, "include").is_some())
    };
    match error {
        BuildError::Rejected(said) => said.iter().filter(|message| message.is_error()).any(is_in_header),
        BuildError::Failed(_) => true,
        BuildError::Unsupported(_) | BuildError::Toolchain(_) => false,
    }
}

/// Of `sources` it keeps only what cannot be a mistake: the dialect, and the standard headers.
fn empty_program(sources: &Sources) -> Sources {
    let mut included = BTreeSet::from_iter(sources.code().flat_map(|file| code::includes(&file.text)));
    if included.iter().any(|header| TEMPLATE_LIBRARIES.iter().any(|folder| header.starts_with(folder))) {
        included.extend(USED_BY_TEMPLATE_LIBRARIES);
    }
    let headers = STANDARD_HEADERS.split_whitespace().filter(|header| included.contains(header));
    let text = String::from_iter(headers.map(|header| format!("#include <{header}>\n"))) + "int main() {}\n";
    let dialect = sources.options.iter().filter(|option| option.trim_start_matches('-').starts_with("std="));
    Sources::new(vec![SourceFile { name: FILE.into(), text }], dialect.cloned().collect())
        .expect("its options have passed the same checks before")
}

/// The refusal, given that `empty` failed with `error` in the folder of `tools`.
pub fn refusal(tools: Tools, empty: &Sources, error: BuildError) -> BuildError {
    // The compiler's own line names the header at fault, which `error` leaves out.
    let mut command = tools.nvcc();
    command.args(&empty.options).args(["-c", FILE]);
    let log = tools.prepare().ok().and_then(|()| run(command).ok()).map(|ran| ran.log).unwrap_or_default();
    let first_error = match (log::first_error(&log), error) {
        (Some(line), _) => line.into(),
        (None, BuildError::Rejected(said)) if !said.is_empty() => said[0].message.clone(),
        (None, error) => error.to_string(),
    };
    let Nvcc { path, version, host_compiler, host_version, .. } = tools.nvcc;
    let dialect = String::from_iter(empty.options.iter().map(|option| format!(" under {option}")));
    let has_headers = !code::includes(&empty.files[0].text).is_empty();
    BuildError::Toolchain(format!(
        "the compilers are at fault, not the program: nvcc {version} ({}) with g++ {host_version} ({}) cannot build \
         an empty program{}{dialect}. The first error is: {}. {}",
        path.display(),
        host_compiler.display(),
        if has_headers { " that includes the same standard headers" } else { "" },
        cut_short(first_error.trim_end_matches('.'), 500),
        advice(tools.nvcc)
    ))
}

fn advice(nvcc: &Nvcc) -> String {
    match nvcc.newest_host_major {
        Some(newest) if nvcc.host_major > newest => format!(
            "This nvcc supports g++ up to {newest}, so install such a one (`apt install g++-{newest}`), or name one with \
             --host-compiler, or name a newer toolkit with --nvcc"
        ),
        _ => "Reinstall them, or name another g++ with --host-compiler, or another toolkit with --nvcc".into(),
    }
}

#[cfg(test)]
mod tests {
    use object::Object;

    use super::super::sources::tests::sources;
    use super::*;
    use crate::toolchain::program::SourceFile;

    #[test]
    #[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
    fn the_plain_library_has_the_real_runtime_and_asks_for_its_memory() {
        let nvcc = Nvcc::find(std::env::var_os("GPUMEM_TEST_NVCC").as_ref().map(Path::new), None, None).unwrap();
        let text = "__global__ void k(int *a) { *a = 1; }\nint main() { int *a; cudaMalloc(&a, 4); k<<<1, 1>>>(a); }";
        let sources = Sources::new(vec![SourceFile { name: "a.cu".into(), text: text.into() }], Vec::new()).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let built = build(&nvcc, &sources, folder.path(), Some("sm_90")).unwrap();
        let library = std::fs::read(folder.path().join(built.plain.unwrap())).unwrap();
        let library = object::File::parse(library.as_slice()).unwrap();
        let names = Vec::from_iter(library.dynamic_symbols().map(|it| object::ObjectSymbol::name(&it).unwrap()));
        assert!(names.contains(&"gpumem_reserve") && names.contains(&"main"), "{names:?}");
        assert!(!names.iter().any(|name| crate::toolchain::program::objects::is_of_runtime(name)), "{names:?}");
    }

    #[test]
    fn the_empty_program_has_only_standard_headers() {
        let text_for = |text| empty_program(&sources(&[("a.cu", text)]).unwrap()).files.remove(0).text;
        assert_eq!(text_for("#include <vectr>\n#include <map>\nint x;"), "#include <map>\nint main() {}\n");
        assert!(text_for("#include <thrust/sort.h>").contains("#include <functional>"));
    }

    #[test]
    fn a_mistake_on_a_line_of_code_costs_no_second_build() {
        let is_probed = |line, text: &str| {
            let error = CompilerMessage { text: Some(text.into()), ..CompilerMessage::error("a.cu", line, "".into()) };
            may_be_of_toolchain(&BuildError::Rejected(vec![error]))
        };
        assert!(!is_probed(Some(1), "int x = y;"));
        assert!(is_probed(Some(1), "#include <map>") && is_probed(None, ""));
    }
}
