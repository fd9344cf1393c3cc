//! Builds a program. It runs inside a confined runner, since a compiler reads what it is told to.

use std::path::Path;

use super::log::Reader;
use super::outcome::{BuildError, Built};
use super::plain::{self, Plain};
use super::tools::{Tools, WORK, both, each};
use super::units::Unit;
use super::{Nvcc, Sources, checked, probe};

/// `folder` is empty, and the only place that may be written. `architecture` is as in `sm_90`.
pub fn build(nvcc: &Nvcc, sources: &Sources, folder: &Path, architecture: Option<&str>) -> Result<Built, BuildError> {
    let tools = Tools { nvcc, folder: &folder.canonicalize()? };
    let outcome = build_libraries(tools, sources, architecture);
    if outcome.as_ref().is_err_and(probe::may_be_of_toolchain) {
        // In a folder of its own, where none of the program's files can be taken for a header.
        let tools = Tools { nvcc, folder: &tools.folder.join(WORK).join("probe") };
        let empty = probe::empty_program(sources);
        if let Err(error) = build_libraries(tools, &empty, architecture) {
            return Err(probe::refusal(tools, &empty, error));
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

#[cfg(test)]
mod tests {
    use object::Object;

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
}
