//! A whole CUDA program to shared libraries, with nvcc and g++.

mod build;
mod checked;
mod damage;
mod fetch;
pub mod instrument;
mod log;
mod messages;
mod names;
mod nvcc;
pub(super) mod objects;
mod options;
mod outcome;
mod plain;
mod ptxas;
mod quick_hooks;
mod sources;
mod tools;
mod units;

pub use super::code;
pub use build::build;
pub use fetch::{fetch_library_headers, fetch_toolkit};
pub use names::{HEADERS, SOURCES, is_code};
pub use nvcc::{Nvcc, WRAPPERS_MARK, on_path};
pub use outcome::{BuildError, Built, CompilerMessage, Kernels, MemoryMistake, Qualifier, Resources};
pub use sources::{DataFile, MAX_DATA_BYTES, SourceFile, Sources, looks_like_cpp};
pub(super) use tools::MATHCALLS;
pub(super) use units::{EMULATED, REMOVED_CALLS, architectures_in};
