//! From PTX as it is written to a `Program`: names become numbers, and each instruction an `Op`.

mod atomics;
mod builder;
mod copies;
mod flow;
mod fuse;
mod instructions;
mod link;
mod memory;
mod optimise;
mod rank;
mod slices;
mod sync;

pub use fuse::{Fused, find as fused_sums};
pub use link::{GlobalVariable, Initializers, load};
pub use rank::successors;
pub use slices::{Index, Slices};
