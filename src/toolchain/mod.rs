//! Users' CUDA C++ to a cubin, with NVRTC. It runs inside a confined runner, since a compiler reads what it is told to.

mod log;
mod nvrtc;
mod signature;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use nvrtc::Nvrtc;
pub use signature::{Parameter, ValueType};

/// The name that messages give the user's text.
const FILE_NAME: &str = "source.cu";

/// Everything that decides the result, and so the key of the cache.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Unit {
    pub text: String,
    pub options: Vec<String>,
    /// The kernels that steps launch, as C++ names them.
    pub kernels: Vec<String>,
    /// As in `sm_90`.
    pub architecture: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Compiled {
    #[serde(with = "serde_bytes")]
    pub cubin: Vec<u8>,
    pub compiler: String,
    pub warnings: Vec<Diagnostic>,
    pub kernels: BTreeMap<String, Kernel>,
    pub variables: Vec<Variable>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Kernel {
    pub lowered_name: String,
    pub parameters: Vec<Parameter>,
    pub resources: Resources,
}

/// What one thread, or for shared memory one block, uses.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Resources {
    pub registers: u64,
    pub shared_bytes: u64,
    pub stack_bytes: u64,
    pub spill_store_bytes: u64,
    pub spill_load_bytes: u64,
}

/// A `__device__` or `__constant__` variable outside any namespace.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub bytes: u64,
    pub has_initializer: bool,
    pub is_managed: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Diagnostic {
    /// From 1. Null for a message about no place in the source.
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// `error` or `warning`.
    pub severity: String,
    pub message: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
pub enum Rejection {
    #[error("`source` does not compile: {}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))]
    Errors(Vec<Diagnostic>),
    /// The source is sound, but this is not one kernel of it.
    #[error(
        "`{0}` is neither a built-in kernel nor exactly one __global__ function of `source`; an overloaded name will not do, and a template needs its arguments, as in scale<float>"
    )]
    UnknownKernel(String),
}

impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if let Some((line, column)) = self.line.zip(self.column) {
            write!(f, "line {line}, column {column}: ")?;
        }
        write!(f, "{}: {}", self.severity, self.message)
    }
}

/// Options that change the code and can name no file.
pub fn check_option(option: &str) -> Result<(), String> {
    const FIXED: [&str; 7] =
        ["--use_fast_math", "--fmad=false", "--ftz=true", "--std=c++14", "--std=c++17", "--std=c++20", "-G"];
    let is_word = |text: &str| {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_=.+-".contains(&byte))
    };
    let is_allowed = FIXED.contains(&option)
        || option.strip_prefix("-D").is_some_and(is_word)
        || option.strip_prefix("--maxrregcount=").is_some_and(|count| count.parse::<u8>().is_ok());
    if is_allowed && option.len() <= 128 {
        return Ok(());
    }
    Err(format!(
        "`{}` is not allowed; the options are {}, -DNAME=VALUE and --maxrregcount=N",
        crate::document::excerpt(option),
        FIXED.join(", ")
    ))
}

impl Nvrtc {
    pub fn compile(&self, unit: &Unit) -> Result<Compiled, Rejection> {
        let output = self.compile_with(unit, &unit.kernels).map_err(|log| self.explain(unit, &log))?;
        let resources = log::resources(&output.log);
        let kernel = |(name, lowered): (&String, &[String])| {
            let resources = resources.get(&lowered[0]).cloned().unwrap_or_default();
            (
                name.clone(),
                Kernel { lowered_name: lowered[0].clone(), parameters: signature::decode(&lowered[1]), resources },
            )
        };
        Ok(Compiled {
            compiler: self.name(),
            warnings: log::diagnostics(&output.log, &unit.text),
            kernels: unit.kernels.iter().zip(output.lowered_names.chunks(2)).map(kernel).collect(),
            variables: log::variables(&output.ptx),
            cubin: output.cubin,
        })
    }

    fn compile_with(&self, unit: &Unit, kernels: &[String]) -> Result<nvrtc::Output, String> {
        let names: Vec<String> = kernels.iter().flat_map(|kernel| [kernel.clone(), signature::probe(kernel)]).collect();
        let mut options = vec![format!("--gpu-architecture={}", unit.architecture), "--ptxas-options=-v".into()];
        options.extend(unit.options.iter().cloned());
        let headers: Vec<(&str, &str)> =
            HEADERS.iter().flat_map(|(names, text)| names.split(' ').map(|name| (name, *text))).collect();
        let text =
            format!("{}\n#line 1 \"{FILE_NAME}\"\n{}\n", signature::PRELUDE, unit.text.trim_start_matches('\u{feff}'));
        self.run(&text, &headers, &names, &options)
    }

    /// A bad kernel name is reported against NVRTC's own text, so the culprit is found by trying each alone.
    fn explain(&self, unit: &Unit, log: &str) -> Rejection {
        let errors = log::diagnostics(log, &unit.text);
        if !errors.iter().any(|error| error.severity == "error" && error.line.is_some())
            && self.compile_with(unit, &[]).is_ok()
        {
            let is_bad = |kernel: &&String| self.compile_with(unit, std::slice::from_ref(kernel)).is_err();
            if let Some(kernel) = unit.kernels.iter().find(is_bad) {
                return Rejection::UnknownKernel(kernel.clone());
            }
        }
        let unplaced =
            Diagnostic { line: None, column: None, severity: "error".into(), message: log.chars().take(500).collect() };
        Rejection::Errors(if errors.is_empty() { vec![unplaced] } else { errors })
    }
}

/// Stand-ins for the headers that pasted code includes. NVRTC has what they declare for device code built in.
const HEADERS: [(&str, &str); 4] = [
    ("math.h cmath float.h cfloat limits.h climits", include_str!("numbers.h")),
    (
        "cuda.h cuda_runtime.h cuda_runtime_api.h device_launch_parameters.h stdio.h cstdio stdlib.h cstdlib \
         string.h cstring assert.h cassert iostream",
        "typedef unsigned uint; namespace std {}",
    ),
    ("stddef.h cstddef", "namespace std { using ::size_t; }"),
    (
        "stdint.h cstdint",
        "typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long int64_t; \
         typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t; \
         typedef unsigned long uint64_t; typedef long intptr_t; typedef unsigned long uintptr_t; \
         namespace std { using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::uint8_t; \
         using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::intptr_t; using ::uintptr_t; }",
    ),
];
