//! Runs one launch. `schedule` decides which block and which warp goes next, `warp` which of a warp's lanes, and
//! `step` carries out their instructions.

mod access;
mod barrier;
mod batch;
mod block;
mod block_order;
mod calls;
mod collectives;
mod faults;
mod global;
mod grid;
mod launch;
mod order;
mod path;
mod printf;
mod registers;
mod schedule;
mod stack;
mod step;
mod transfer;
mod warp;

pub use launch::{EmulatorBudget, Launch, MOST_OUTPUT_BYTES, Progress, Run, Stop, Touched};
pub use schedule::run;
