//! The plain library: the program as written, for a real GPU, with the real runtime inside it and a budget around that.

use super::log::Reader;
use super::objects::{self, Symbols};
use super::options::Applies;
use super::outcome::BuildError;
use super::tools::{Ran, Tools, WORK, both, each, run};
use super::units::{self, EMULATED, Unit};
use super::{messages, ptxas};

const LIBRARY: &str = "gpumem-plain.so";

const BUDGET: &str = include_str!("budget.c");

/// They return something other than a status.
const UNWATCHED: [&str; 3] = ["cudaGetErrorName", "cudaGetErrorString", "cudaCreateChannelDesc"];

pub enum Plain {
    Built(String),
    /// The program can still be emulated. This is the reason, for a note.
    Impossible(String),
}

pub fn build(tools: Tools, reader: Reader, units: &[Unit], architecture: &str) -> Result<Plain, BuildError> {
    if let Some(why) = &tools.nvcc.why_not_for_gpu {
        return Ok(Plain::Impossible(why.clone()));
    }
    let Some(runtime) = &tools.nvcc.static_runtime else {
        return Ok(Plain::Impossible("the toolkit has no libcudart_static.a".into()));
    };
    let (budget, compiled) = both(
        || compile_budget(tools),
        || each(units, &|unit| compile(tools, unit, &reader.sources.options, architecture)),
    );
    for (unit, ran) in units.iter().zip(compiled) {
        let Ran { succeeded, log } = ran?;
        if lacks_architecture(&log) {
            return Ok(Plain::Impossible(format!("nvcc {} cannot compile for {architecture}", tools.nvcc.version)));
        } else if log.contains(messages::LAUNCHES_CHILDREN) {
            return Ok(Plain::Impossible("it launches kernels from kernels".into()));
        } else if !succeeded {
            // Only code for this GPU alone, as under `#if __CUDA_ARCH__ >= 900`, fails here and not in the checked build.
            let mut said = ptxas::read(&log, "", &reader.sources.with_headers(unit.file));
            said.extend(reader.read(&log, &unit.file.name));
            let has_error = said.iter().any(|message| message.is_error());
            return Err(if has_error { messages::rejection(reader.sources, said) } else { reader.failure(&log) });
        }
    }
    reader.require(budget?)?;

    let objects = Vec::from_iter(units.iter().map(object));
    let needed = Symbols::of(tools.folder, &objects)?.needed;
    // Their allocations would be outside the budget.
    if let Some((name, library)) = needed.iter().find_map(|name| Some((name, objects::library_of(name)?))) {
        return Ok(Plain::Impossible(format!("it calls `{name}`, and a run there cannot use {library}")));
    }
    let budgeted = budgeted();
    let returns_status = |name: &&str| name.starts_with("cuda") || name.starts_with("__cudaLaunchKernel");
    let watched = needed.iter().map(String::as_str).filter(returns_status);
    let watched = Vec::from_iter(watched.filter(|name| !UNWATCHED.contains(name) && !budgeted.contains(name)));
    let watchers = String::from_iter(watched.iter().map(|name| format!("    watch {name}\n")));

    let mut command = tools.linker(LIBRARY);
    command.args(objects).arg(format!("{WORK}/budget.o"));
    command.arg(tools.write("watch.s", &[include_str!("watch.s"), &watchers].concat())?).arg(runtime);
    command.args(budgeted.iter().chain(&watched).map(|name| format!("-Wl,--wrap={name}")));
    command.args(
        ["reserve", "release", "note_failure"].map(|name| format!("-Wl,--ignore-unresolved-symbol=gpumem_{name}")),
    );
    // The runner exports a CUDA runtime of its own, which must get none of these calls.
    command.args(["-Wl,-Bsymbolic,--exclude-libs=ALL,--no-undefined,-z,noexecstack", "-ldl", "-lrt"]);
    let linked = run(command)?;
    let errors = reader.read(&linked.log, &units[0].file.name);
    match errors.iter().find(|message| message.is_error()) {
        _ if linked.succeeded => Ok(Plain::Built(LIBRARY.into())),
        Some(error) => Ok(Plain::Impossible(format!(
            "it does not link with the real runtime ({})",
            error.message.replace("__real_", "")
        ))),
        None => Err(reader.failure(&linked.log)),
    }
}

fn object(unit: &Unit) -> String {
    format!("{}/gpumem-plain.o", unit.folder)
}

fn compile(tools: Tools, unit: &Unit, options: &[String], architecture: &str) -> Result<Ran, BuildError> {
    // An older architecture that the options name chooses the code, as it does for the emulator.
    let [named, own] = [units::wanted_architecture(options, None), units::wanted_architecture(&[], Some(architecture))];
    let older = named.filter(|&named| named >= EMULATED && Some(named) < own);
    let compile_for = |target: &[String]| {
        let mut command = tools.nvcc();
        command.args(["-c", "-Xcompiler", "-fPIC", "-o", &object(unit)]).args(target);
        unit.add_to(&mut command, Applies::PlainOnly);
        run(command)
    };
    let ran = match older {
        Some(older) => compile_for(&[format!("-arch=compute_{older}"), format!("-code={architecture}")])?,
        None => compile_for(&[format!("-arch={architecture}")])?,
    };
    // The driver compiles PTX for a GPU that is newer than the toolkit.
    let is_new = own > Some(EMULATED);
    if is_new && lacks_architecture(&ran.log) { compile_for(&[format!("-arch=compute_{EMULATED}")]) } else { Ok(ran) }
}

fn lacks_architecture(log: &str) -> bool {
    log.lines().any(|line| line.starts_with("nvcc fatal") && line.contains("architecture"))
}

/// By nvcc, which knows where the runtime's headers are.
fn compile_budget(tools: Tools) -> Result<Ran, BuildError> {
    let mut command = tools.nvcc();
    command.args(["-c", "-Xcompiler", "-fPIC", &tools.write("budget.c", BUDGET)?, "-o", &format!("{WORK}/budget.o")]);
    run(command)
}

/// The functions that budget.c wraps.
fn budgeted() -> Vec<&'static str> {
    let starts = ["ALLOCATOR(", "DEALLOCATOR(", "VARIABLE(", "cudaError_t __wrap_"];
    let definitions = BUDGET.lines().filter_map(|line| starts.iter().find_map(|start| line.strip_prefix(start)));
    definitions.filter_map(|rest| rest.split([',', '(']).next()).collect()
}
