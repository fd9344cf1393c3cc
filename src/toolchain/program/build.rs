//! Builds a program. It runs inside a confined runner, since a compiler reads what it is told to.

use std::path::Path;

use super::objects::Symbols;
use super::outcome::{BuildError, Built, CompilerMessage};
use super::tools::{Ran, Tools, WORK, both, each, run};
use super::{Nvcc, Sources, checked};

/// `folder` is empty, and the only place that may be written. `architecture` is as in `sm_90`.
pub fn build(nvcc: &Nvcc, sources: &Sources, folder: &Path, _architecture: Option<&str>) -> Result<Built, BuildError> {
    sources.write_to(folder)?;
    std::fs::create_dir(folder.join(WORK))?;
    let tools = Tools { nvcc, folder };
    let is_source = |name: &&str| [".cu", ".cpp", ".cc", ".c"].iter().any(|end| name.ends_with(end));
    let units = Vec::from_iter(sources.files.iter().map(|file| file.name.as_str()).filter(is_source).enumerate());
    let objects = Vec::from_iter((0..units.len()).map(|index| format!("{WORK}/{index}.o")));
    let compile = |&(index, name): &(usize, &str)| {
        let mut command = checked::compiler(tools);
        command.args([name, "-o", &objects[index]]);
        run(command)
    };
    let refuse = |message: String| {
        let (file, severity) = (sources.files[0].name.clone(), "error".into());
        BuildError::Rejected(vec![CompilerMessage {
            file,
            line: None,
            column: None,
            severity,
            message,
            text: None,
            mistake: None,
        }])
    };
    let check = |ran: Ran| if ran.succeeded { Ok(()) } else { Err(refuse(ran.log)) };
    let (operators, compiled) = both(|| checked::compile_operators(tools), || each(&units, &compile));
    compiled.into_iter().chain([operators]).try_for_each(|ran| check(ran?))?;
    let symbols = Symbols::of(folder, &objects)?;
    if !symbols.has_main {
        return Err(refuse("the program has no `main` function".into()));
    }
    check(checked::link(tools, &objects, &symbols)?)?;
    std::fs::remove_dir_all(folder.join(WORK))?;
    Ok(Built { checked: checked::LIBRARY.into(), plain: None, warnings: Vec::new(), notes: Vec::new() })
}
