//! Users' CUDA C++ to a cubin, with NVRTC. It runs inside a confined runner, since a compiler reads what it is told to.

mod cache;
pub mod code;
mod compile;
mod compiled;
mod diagnostic;
mod headers;
mod layout;
mod limits;
mod log;
mod nvrtc;
mod precompiled;
pub mod program;
mod ptx;
mod signature;
mod symbols;
mod target;
mod toolkit;
mod unit;

pub use code::Include;
pub use compiled::{Compiled, Kernel, Resources, Variable};
pub use diagnostic::{Diagnostic, Rejection};
pub use layout::{Field, Layout};
pub use log::FILE_NAME;
pub use nvrtc::Nvrtc;
pub use signature::{Parameter, ValueType};
pub use target::Target;
pub use unit::{Unit, check_option};
