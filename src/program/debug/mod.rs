//! What a program's debugging information says: which line an address of code is, and which variable one of data.

mod lines;
mod read;
mod types;
mod variables;

pub use read::DebugInfo;
pub use variables::{Function, Variable};
