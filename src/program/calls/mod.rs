//! The functions of the CUDA runtime. Each turns its arguments into calls on the rules, and does what those allow.

pub mod allocate;
mod call;
mod commands;
pub mod copies;
mod diagram;
pub mod errors;
pub mod launch;
pub mod lifetime;
pub mod limits;
pub mod managed;
pub mod modules;
pub mod queries;
pub mod streams;

pub use call::Caller;
