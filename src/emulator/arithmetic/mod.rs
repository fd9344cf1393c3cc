//! PTX's arithmetic: every instruction that makes a register from registers, with the bits that an H100 gives.
//!
//! It knows nothing of operands' syntax, memory or threads. Each family of instructions is a table in its own file, and
//! `vectorised` repeats the common forms for speed.
//!
//! A source's bits above its type's width are ignored. A register that is wider than a result's type gets it
//! sign- or zero-extended, except that one for 16 bits may hold anything above them.

mod atomic;
mod bits;
mod compare;
mod convert;
mod float;
mod float_mode;
mod ieee;
mod instruction;
mod integer;
mod matrix;
mod matrix_floats;
mod operation;
#[cfg(test)]
mod tests;
mod types;
mod vectorised;

pub use atomic::atomic;
pub use float_mode::DefaultFloatMode;
pub use matrix::Product;
pub use operation::{Literal, Operation, copy, decode};
