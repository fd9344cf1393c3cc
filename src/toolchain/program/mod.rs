//! A whole CUDA program to shared libraries, with nvcc and g++.

mod build;
mod nvcc;
mod sources;

pub use build::{BuildError, Built, CompilerMessage, MemoryMistake, build};
pub use nvcc::Nvcc;
pub use sources::{SourceFile, Sources};
