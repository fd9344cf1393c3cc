//! PTX's arithmetic: every instruction that makes a register from registers, with the bits that an H100 gives.
//!
//! It knows nothing of operands' syntax, memory or threads. Each family of instructions is a table in its own file, and
//! `vectorised` repeats the common forms for speed.
//!
//! A source's bits above its type's width are ignored. A result is sign- or zero-extended to 64 bits by its type.

mod approximate;
mod atomic;
mod bits;
mod compare;
mod convert;
mod decode;
mod float;
mod ieee;
mod instruction;
mod integer;
mod modifiers;
mod operation;
#[cfg(test)]
mod tests;
mod types;
mod vectorised;
mod video;

pub use atomic::atomic;
pub use decode::{Literal, decode};
pub use operation::{Lanes, Operation};
