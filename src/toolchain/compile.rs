//! One compile: what NVRTC is given, and what is made of its answer.
//!
//! A source may include the toolkit's own headers, and stand-ins for those that NVRTC has built in.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::code::{Include, directive};
use super::layout::DebugInfo;
use super::log::{self, FILE_NAME};
use super::nvrtc::Output;
use super::program::{EMULATED, architectures_in};
use super::{Compiled, Diagnostic, Kernel, Nvrtc, Parameter, Rejection, Unit, ValueType, Variable, limits, signature};
use crate::ptx;
use crate::units::Bytes;

const MAX_DIAGNOSTICS: usize = 20;
/// So that it fits in one message from a runner, escaped and beside the largest cubin.
const MAX_PTX_BYTES: u64 = 8 << 20;

impl Nvrtc {
    pub fn compile(&self, unit: &Unit) -> Result<Compiled, Rejection> {
        let output = self.compile_with(unit, &unit.kernels);
        let mut diagnostics = limits::check(&output, source(unit));
        diagnostics.extend(log::diagnostics(&output.log, source(unit)));
        let is_sound = output.status == 0 && !diagnostics.iter().any(Diagnostic::is_error);
        if !is_sound {
            return Err(self.reject(unit, &output, diagnostics));
        }
        diagnostics.truncate(MAX_DIAGNOSTICS);
        let resources = log::resources(&output.log);
        let debug_info = LazyCell::new(|| self.debug_info(unit));
        let kernel = |(name, lowered): (&String, &[String])| {
            let resources = Some(resources.get(&lowered[0]).cloned().unwrap_or_default());
            let parameters = signature::decode(&lowered[1]);
            let takes_struct = parameters.iter().any(|it| matches!(it, Parameter::Value(ValueType::Other { .. })));
            let layouts = if takes_struct { debug_info.layouts(&lowered[0], &parameters) } else { Default::default() };
            (
                name.clone(),
                Kernel {
                    lowered_name: lowered[0].clone(),
                    parameters,
                    layouts,
                    lanes: signature::lanes(&lowered[1]),
                    resources,
                },
            )
        };
        let ptx = self.ptx_to_emulate(unit, &output);
        Ok(Compiled {
            why_no_ptx: ptx.as_ref().err().cloned(),
            ptx: ptx.unwrap_or_default(),
            why_not_loadable: self.why_not_loadable.clone(),
            compiler: self.name(),
            warnings: diagnostics,
            kernels: unit.kernels.iter().zip(output.lowered_names.chunks(2)).map(kernel).collect(),
            variables: Variable::all_in(&ptx::outline(&output.ptx)),
            cubin: output.cubin,
        })
    }

    /// A compile of its own, which only kernels that take a struct pay for.
    fn debug_info(&self, unit: &Unit) -> DebugInfo {
        let mut unit = Unit { architecture: unit.architecture.replace("sm_", "compute_"), ..unit.clone() };
        unit.options.retain(|option| option != "-G");
        unit.options.push("-G".into());
        DebugInfo::new(&self.compile_with(&unit, &unit.kernels).ptx)
    }

    /// Source that needs an older GPU still runs on one, so a failure here rejects nothing.
    fn ptx_to_emulate(&self, unit: &Unit, first: &Output) -> Result<String, String> {
        let ptx = if is_emulated(unit) {
            first.ptx.clone()
        } else {
            let architecture = format!("compute_{EMULATED}");
            let second = self.compile_with(&Unit { architecture, ..unit.clone() }, &unit.kernels);
            if second.status != 0 {
                let error = log::diagnostics(&second.log, source(unit)).into_iter().find(Diagnostic::is_error);
                let error = error.map(|error| format!(" ({error})")).unwrap_or_default();
                return Err(format!("the source does not compile for sm_{EMULATED}{error}"));
            }
            second.ptx
        };
        if ptx.len() as u64 > MAX_PTX_BYTES {
            return Err(format!("its PTX comes to {} bytes, over the limit of {}", ptx.len(), Bytes(MAX_PTX_BYTES)));
        }
        Ok(ptx)
    }

    fn compile_with(&self, unit: &Unit, kernels: &[String]) -> Output {
        let names: Vec<String> = kernels.iter().flat_map(|kernel| [kernel.clone(), signature::probe(kernel)]).collect();
        let mut options = vec![format!("--gpu-architecture={}", unit.architecture), "--ptxas-options=-v".into()];
        // -G gives lines too, and the two together give a warning.
        if is_emulated(unit) && !unit.options.iter().any(|option| option == "-G") {
            options.push("-lineinfo".into());
        }
        let (mut macros, mut defined) = (String::new(), Vec::new());
        for option in &unit.options {
            if let Some((name, value)) = definition(option) {
                macros += &format!("#define {name} {value}\n");
                defined.push((name, value));
            } else {
                options.push(option.clone());
            }
        }
        let headers = Headers::new(source(unit), &defined, self.include_folders());
        options.extend(headers.options);
        let headers = Vec::from_iter(headers.texts.iter().map(|(name, text)| (name.as_str(), text.as_str())));
        let text = format!("{}\n{macros}#line 1 \"{FILE_NAME}\"\n{}\n", signature::PRELUDE, source(unit));
        self.run(&text, &headers, &names, &options)
    }

    fn reject(&self, unit: &Unit, output: &Output, mut diagnostics: Vec<Diagnostic>) -> Rejection {
        let is_placed = diagnostics.iter().any(|diagnostic| diagnostic.is_error() && diagnostic.line.is_some());
        // A bad kernel name is reported against NVRTC's own text, so the culprit is found by trying each alone.
        if !is_placed && output.ptx.is_empty() && !unit.kernels.is_empty() {
            let alone = self.compile_with(unit, &[]);
            let is_bad = |kernel: &&String| self.compile_with(unit, std::slice::from_ref(kernel)).status != 0;
            if alone.status != 0 {
                diagnostics = limits::check(&alone, source(unit));
                diagnostics.extend(log::diagnostics(&alone.log, source(unit)));
            } else if let Some(kernel) = unit.kernels.iter().find(is_bad) {
                return Rejection::UnknownKernel(kernel.clone());
            }
        }
        if !diagnostics.iter().any(Diagnostic::is_error) {
            let message = format!("{} failed with status {}, and gave no reason", self.name(), output.status);
            diagnostics.push(Diagnostic::new("error", message, None, ""));
        }
        // So that many warnings cannot crowd out the error.
        diagnostics.sort_by_key(|diagnostic| !diagnostic.is_error());
        diagnostics.truncate(MAX_DIAGNOSTICS);
        Rejection::Errors(diagnostics)
    }
}

fn is_emulated(unit: &Unit) -> bool {
    architectures_in(&unit.architecture).all(|number| number >= EMULATED)
}

/// The name and value of a `-D` to define after the prelude. As an option, `-DT=float` would rewrite NVRTC's header too.
fn definition(option: &str) -> Option<(&str, &str)> {
    let definition = option.strip_prefix("-D")?;
    let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
    let is_for_nvrtc = name == "NDEBUG" || name.starts_with("__");
    (!is_for_nvrtc).then_some((name, value))
}

fn source(unit: &Unit) -> &str {
    unit.text.trim_start_matches('\u{feff}')
}

/// Names, separated by spaces, and the text that they share.
const STAND_INS: [(&str, &str); 4] = [
    ("math.h cmath float.h cfloat limits.h climits", include_str!("numbers.h")),
    (
        "cuda.h cuda_runtime.h cuda_runtime_api.h device_launch_parameters.h stdio.h cstdio stdlib.h cstdlib \
         string.h cstring assert.h cassert iostream",
        "typedef unsigned uint; namespace std {}",
    ),
    ("stddef.h cstddef", "namespace std { using ::size_t; }"),
    ("stdint.h cstdint", include_str!("integers.h")),
];

const MAX_WRAPPED: usize = 64;

pub struct Headers {
    /// By name. NVRTC looks here before it looks in any folder.
    pub texts: BTreeMap<String, String>,
    /// None, unless the source includes one of the toolkit's headers.
    pub options: Vec<String>,
}

impl Headers {
    /// `macros` are the names and values that the user's options define.
    pub fn new(source: &str, macros: &[(&str, &str)], folders: &[PathBuf]) -> Self {
        let stand_ins = STAND_INS.iter().flat_map(|(names, text)| names.split(' ').map(move |name| (name, *text)));
        let mut texts: BTreeMap<String, String> = stand_ins.map(|(name, text)| (name.into(), text.into())).collect();
        let find = |name| Some((name, folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file())?));
        let of_toolkit: BTreeMap<&str, PathBuf> =
            included(source).filter(|name| !texts.contains_key(*name)).filter_map(find).collect();
        if of_toolkit.is_empty() {
            return Self { texts, options: Vec::new() };
        }
        let (hide, restore) = hide_and_restore(macros, source);
        for (name, path) in of_toolkit.into_iter().take(MAX_WRAPPED) {
            texts.insert(name.into(), wrapper(&path, &hide, &restore));
        }
        let search = folders.iter().map(|folder| format!("--include-path={}", folder.display()));
        Self { texts, options: search.chain(["-D__GPUMEM_TOOLKIT".into()]).collect() }
    }
}

/// The names on `#include` lines, but none that could lead out of a folder.
fn included(source: &str) -> impl Iterator<Item = &str> {
    let names = source.lines().filter_map(Include::on).map(|include| include.name);
    names.filter(|name| !name.starts_with('/') && !name.contains(".."))
}

/// The lines that take the user's macros away, and those that bring them back. NVRTC 12.0 has no `push_macro`.
///
/// The toolkit's templates have parameters such as `T` and `N`. Its own switches start with `_` or `CUDA_`.
fn hide_and_restore(macros: &[(&str, &str)], source: &str) -> (String, String) {
    let undefined: BTreeSet<&str> =
        source.lines().filter_map(|line| directive(line, "undef")?.split([' ', '\t', '/']).next()).collect();
    let (mut hide, mut restore) = (String::new(), String::new());
    for (name, value) in macros {
        if !name.starts_with('_') && !name.starts_with("CUDA_") && !undefined.contains(name) {
            hide += &format!("#undef {name}\n");
            restore += &format!("#define {name} {value}\n");
        }
    }
    (hide, restore)
}

/// One wrapped header may include another, and only the outermost brings the macros back.
fn wrapper(path: &Path, hide: &str, restore: &str) -> String {
    let include = format!("#include \"{}\"\n", path.display());
    format!(
        "#ifdef __GPUMEM_INSIDE\n{include}#else\n\
         #define __GPUMEM_INSIDE\n{hide}{include}{restore}#undef __GPUMEM_INSIDE\n#endif\n"
    )
}

#[cfg(test)]
mod tests {

    use super::*;

    fn compile(text: &str, options: &[&str], architecture: &str) -> Compiled {
        let path = std::env::var_os("GPUMEM_TEST_NVRTC").map(std::path::PathBuf::from);
        let options = options.iter().map(ToString::to_string).collect();
        let unit = Unit { text: text.into(), options, kernels: vec!["k".into()], architecture: architecture.into() };
        Nvrtc::load(path.as_deref(), None).unwrap().compile(&unit).unwrap()
    }

    #[test]
    #[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
    fn the_ptx_is_for_the_emulator_and_has_the_users_lines() {
        let source = "__device__ int seen[3];\n__global__ void k(int *a) {\n  seen[1] = *a;\n}";
        for (options, architecture) in [(&[][..], "sm_75"), (&[], "sm_90"), (&["-G"], "sm_75"), (&["-G"], "sm_90")] {
            let Compiled { ptx, kernels, variables, warnings, cubin, .. } = compile(source, options, architecture);
            let file = ptx.lines().find(|line| line.contains(".file") && line.contains("source.cu\"")).expect(&ptx);
            let number = file.split_whitespace().nth(1).unwrap();
            assert!(
                ptx.contains(&format!(".target {architecture}")) && ptx.contains(&format!(".loc\t{number} 3 ")),
                "{ptx}"
            );
            assert!(ptx.contains(&kernels["k"].lowered_name) && kernels["k"].resources.as_ref().unwrap().registers > 0);
            assert_eq!((variables.len(), variables[0].bytes, warnings, cubin.is_empty()), (1, 12, vec![], false));
        }
    }

    #[test]
    #[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
    fn source_for_an_older_gpu_compiles_and_says_why_it_has_no_ptx() {
        let compiled =
            compile("static_assert(__CUDA_ARCH__ < 750, \"too new\"); __global__ void k(int *) {}", &[], "sm_70");
        assert!(compiled.ptx.is_empty() && compiled.why_no_ptx.unwrap().contains("too new"));
    }

    #[test]
    #[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
    fn a_compiler_that_does_not_suit_the_machine_says_so() {
        let path = std::env::var_os("GPUMEM_TEST_NVRTC").map(std::path::PathBuf::from);
        let load = |architecture, driver_major| {
            let target = crate::toolchain::Target { architecture, driver_major };
            Nvrtc::load(path.as_deref(), Some(target)).map(|nvrtc| nvrtc.why_not_loadable)
        };
        assert_eq!(load(90, 13), Ok(None));
        assert!(load(90, 11).unwrap().unwrap().contains("needs a newer driver"));
        assert!(load(35, 13).unwrap_err().contains("no longer supports this GPU (sm_35)"));
        assert!(load(990, 13).unwrap_err().contains("does not know this GPU (sm_990)"));
    }

    #[test]
    #[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
    fn macros_reach_only_the_users_source() {
        let source = "#include <assert.h>\n__global__ void k(T *a) { assert(*a); *a = A + size + value + probe; }";
        let options = ["-DT=float", "-DA", "-Dsize=2", "-Dvalue=3", "-Dprobe=4", "-Dx=5", "-DNDEBUG"];
        let ptx = compile(source, &options, "sm_75").ptx;
        assert!(ptx.contains("1092616192") && !ptx.contains("__assertfail"), "10.0 and no assertion: {ptx}");
    }
}
