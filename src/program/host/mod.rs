//! The process that the program's host code runs in: its bytes, their shadow, its stacks and its heap.
//! Nothing here knows CUDA.
#![expect(unsafe_code, reason = "the program's memory is known only by its addresses")]

pub mod arena;
pub mod blocks;
pub mod loader;
pub mod machine_code;
pub mod raw;
pub mod shadow;
pub mod stack;
