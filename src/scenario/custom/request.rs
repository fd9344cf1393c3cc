//! A custom kernel as it is asked for, as a runner is given it, and what the runners answer.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::array::DType;
use crate::backend::Kind;
use crate::document::{self, Raw, excerpt};
use crate::explain::{Finding, Severity};
use crate::scenario::argument::Argument;
use crate::scenario::error::Result;
use crate::scenario::model::Emulated;
use crate::scenario::parameters;
use crate::scenario::plan::{self, Pointer, SourceLaunch};
use crate::scenario::syntax::{Dimensions, check_kernel_name, check_source};
use crate::toolchain::{Compiled, Unit};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = CustomKernel)]
pub struct Request {
    /// CUDA C++: device code only.
    pub source: String,
    /// Its C++ name.
    pub kernel: String,
    /// One by default.
    grid: Option<Dimensions>,
    /// One by default.
    block: Option<Dimensions>,
    /// Dynamic shared memory for each block.
    shared_bytes: Option<u32>,
    /// One for each parameter: a buffer's handle, null, a number, or a struct's fields as a list.
    #[schema(value_type = Option<Vec<serde_json::Value>>)]
    args: Option<Vec<WithHandles>>,
    /// Compiler options, from a short list such as `--use_fast_math` and `-DNAME=VALUE`.
    options: Option<Vec<String>>,
    /// Launch it this many times, up to 1,000, each on the results of the last.
    pub repeat: Option<u32>,
}

/// An argument whose pointers are named by handle.
struct WithHandles(Argument);

impl Request {
    pub fn unit(&self, architecture: String) -> Result<Unit> {
        let options = self.options.clone().unwrap_or_default();
        check_source(&self.source, &options)?;
        check_kernel_name(&self.kernel)?;
        Ok(Unit { text: self.source.clone(), options, kernels: vec![self.kernel.clone()], architecture })
    }

    /// `compiled` is of its `unit`. Each pointer's variable is a handle, which has yet to be looked up.
    pub fn bind(self, compiled: &Compiled) -> Result<SourceLaunch> {
        let given = Vec::from_iter(self.args.into_iter().flatten().map(|WithHandles(argument)| argument));
        let kernel = (self.kernel.as_str(), &compiled.kernels[&self.kernel]);
        parameters::bind(kernel, &given, [self.grid, self.block], self.shared_bytes, &|_, _| Ok(()))
    }
}

impl<'de> Deserialize<'de> for WithHandles {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let handle = |raw: Raw| {
            let handle = raw.read::<Option<String>>()?.filter(|handle| handle != "null");
            match handle {
                Some(text) if text.contains(['+', '*']) => Err(document::Error::invalid(
                    "",
                    format!(
                        "`{}` is not a handle; a buffer is passed whole, so give an offset as a number",
                        excerpt(&text)
                    ),
                )),
                _ => Ok(Pointer { variable: handle, ..Pointer::NULL }),
            }
        };
        Argument::read(Raw::deserialize(deserializer)?, 0, handle).map(Self).map_err(serde::de::Error::custom)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CustomLaunch {
    pub launch: SourceLaunch,
    pub repeat: u32,
    /// One descriptor comes with each that `is_given`, in this order.
    pub arrays: Vec<Array>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Array {
    pub handle: String,
    pub kind: Kind,
    pub dtype: DType,
    pub bytes: u64,
    /// The runner leaves the kernel's results behind its descriptor.
    pub is_returned: bool,
    pub is_given: bool,
    /// Its descriptor is of device memory, and not of a file.
    pub is_on_device: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Timing {
    /// The time of each launch, or the driver's name for the error that ended them.
    pub samples: std::result::Result<Vec<Duration>, String>,
    pub output: String,
}

impl SourceLaunch {
    /// Each handle among the arguments, once, and whether any pointer to it is not `const`.
    pub fn handles(&self) -> Vec<(&str, bool)> {
        let mut handles: Vec<(&str, bool)> = Vec::new();
        for (_, field) in self.arguments.iter().flat_map(plan::Argument::scalars) {
            let plan::Argument::Pointer { pointer: Pointer { variable: Some(handle), .. }, is_const, .. } = field
            else {
                continue;
            };
            match handles.iter_mut().find(|(other, _)| other == handle) {
                Some((_, may_write)) => *may_write |= !is_const,
                None => handles.push((handle, !is_const)),
            }
        }
        handles
    }
}

impl CustomLaunch {
    /// Among `arrays`. `None` for null.
    pub fn index_of(&self, pointer: &Pointer) -> Option<usize> {
        self.arrays.iter().position(|array| pointer.variable.as_ref() == Some(&array.handle))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Verdict {
    pub findings: Vec<Finding>,
    pub emulated: Emulated,
    /// The driver would refuse the launch.
    pub is_refused: bool,
    /// Every launch ran to its end, so the results are there to be had.
    pub has_results: bool,
    /// It is too much for the emulator, so nothing else here counts but the traffic of its first blocks.
    pub is_left_to_gpu: bool,
    pub has_used_gpu: bool,
}

impl Verdict {
    pub fn unchecked(why: &str) -> Self {
        let emulated = Emulated { notes: vec![format!("The kernel was not checked: {why}.")], ..Emulated::default() };
        Self { emulated, ..Self::default() }
    }

    /// A kernel that is known to hang would only hold the GPU until its deadline.
    pub fn may_run(&self) -> bool {
        !self.is_refused && !self.emulated.hangs
    }

    pub fn has_error(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Error)
    }
}
