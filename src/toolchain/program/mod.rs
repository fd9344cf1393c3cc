//! A whole CUDA program to shared libraries, with nvcc and g++.

mod architecture;
mod build;
mod checked;
pub mod code;
mod damage;
mod fetch;
mod gcc;
mod guess;
mod hooks;
mod installed;
mod log;
mod messages;
mod mistakes;
mod names;
mod nvcc;
mod objects;
mod options;
mod outcome;
mod plain;
mod probe;
mod ptxas;
mod quick_hooks;
mod readable;
mod sources;
mod tools;
mod units;

pub use build::build;
pub use fetch::fetch_toolkit;
pub use guess::looks_like_cpp;
pub use names::{HEADERS, SOURCES, is_code};
pub use nvcc::Nvcc;
pub use outcome::{BuildError, Built, CompilerMessage, Kernels, MemoryMistake, Qualifier, Resources};
pub use sources::{DataFile, MOST_DATA_BYTES, SourceFile, Sources};
