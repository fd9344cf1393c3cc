//! Users' CUDA C++ to a cubin, with NVRTC. It runs inside a confined runner, since a compiler reads what it is told to.

pub mod closed;
pub mod code;
mod compile;
mod compiled;
pub mod fatbin;
mod layout;
mod limits;
mod log;
mod nvrtc;
mod precompiled;
pub mod program;
pub mod project;
mod signature;
pub mod symbols;
mod target;
mod toolkit;

pub use code::Include;
pub use compiled::{Compiled, Diagnostic, Kernel, Rejection, Resources, Unit, Variable, check_option};
pub use layout::{DebugInfo, Field, Layout, LocalVariable};
pub use log::FILE_NAME;
pub use nvrtc::Nvrtc;
pub use signature::{Parameter, ValueType};
pub use target::{ARCHITECTURE_VARIABLE, Target, USUAL_ARCHITECTURE, architecture_under_exec};
