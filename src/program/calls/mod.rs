//! The functions of the CUDA runtime. Each turns its arguments into calls on the rules, and does what those allow.

pub mod allocations;
pub mod call;
mod commands;
pub mod copies;
pub mod kernels;
pub mod modules;
pub mod queries;
pub mod streams;

pub use call::Caller;
