//! What a program's object files define, and what they need from CUDA.

use std::collections::BTreeSet;
use std::path::Path;

use object::{Object, ObjectSymbol};

use super::outcome::BuildError;

/// The prefix of each library's functions, and its name.
const LIBRARIES: [(&str, &str); 12] = [
    ("cublas", "cuBLAS"),
    ("cudnn", "cuDNN"),
    ("cufft", "cuFFT"),
    ("curand", "cuRAND"),
    ("cusolver", "cuSOLVER"),
    ("cusparse", "cuSPARSE"),
    ("cutensor", "cuTENSOR"),
    ("nccl", "NCCL"),
    ("npp", "NPP"),
    ("nvml", "NVML"),
    ("nvrtc", "NVRTC"),
    ("nvtx", "NVTX"),
];

pub struct Symbols {
    pub has_main: bool,
    pub defined: BTreeSet<String>,
    /// Used by some object and defined by none.
    pub needed: BTreeSet<String>,
}

impl Symbols {
    pub fn of(folder: &Path, objects: &[String]) -> Result<Self, BuildError> {
        let (mut defined, mut used) = (BTreeSet::new(), BTreeSet::new());
        for name in objects {
            let bytes = std::fs::read(folder.join(name))?;
            let file = object::File::parse(bytes.as_slice())
                .map_err(|error| BuildError::Failed(format!("the compiler's output cannot be read: {error}")))?;
            for symbol in file.symbols().filter(ObjectSymbol::is_global) {
                let set = if symbol.is_undefined() { &mut used } else { &mut defined };
                set.extend(symbol.name().ok().filter(|name| is_identifier(name)).map(String::from));
            }
        }
        Ok(Self { has_main: defined.contains("main"), needed: &used - &defined, defined })
    }
}

fn is_identifier(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub fn is_of_runtime(symbol: &str) -> bool {
    symbol.starts_with("cuda") || symbol.starts_with("__cuda")
}

/// As for `cublas_v2.h` or `nvtx3/nvToolsExt.h`.
pub fn library_of_header(name: &str) -> Option<&'static str> {
    LIBRARIES.iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, library)| *library)
}

/// The NVIDIA library, other than the runtime, that a function belongs to.
pub fn library_of(name: &str) -> Option<&'static str> {
    let is_of_driver = name.strip_prefix("cu").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()));
    library_of_header(name).or(is_of_driver.then_some("CUDA's driver API"))
}
