//! A whole CUDA program to shared libraries, with nvcc and g++.

mod build;
mod checked;
mod fetch;
mod guess;
mod nvcc;
mod objects;
mod outcome;
mod readable;
mod sources;
mod tools;

pub use build::build;
pub use fetch::fetch_toolkit;
pub use guess::looks_like_cpp;
pub use nvcc::Nvcc;
pub use outcome::{BuildError, Built, CompilerMessage, MemoryMistake};
pub use sources::{SourceFile, Sources};
