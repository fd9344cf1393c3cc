//! Runs one launch. `schedule` decides which block goes next, `waves` spreads blocks over threads, and `step` runs a
//! warp's turn. `access` finds where a load or a store leads, and `transfer` checks it and carries it out.

mod access;
mod arguments;
mod block;
mod calls;
mod child_log;
mod children;
mod copies;
mod faults;
mod grid;
mod hazards;
mod heap;
mod in_flight;
mod launch;
mod locals;
mod nursery;
mod order;
mod path;
mod phases;
mod printf;
#[cfg(test)]
pub mod random_tests;
mod schedule;
mod stack;
mod step;
mod sync;
#[cfg(test)]
mod tests;
mod textures;
mod tiles;
mod transfer;
mod waves;

pub use launch::{
    EmulatorBudget, Extent, Launch, MAX_OUTPUT_BYTES, Progress, Run, Scrutiny, Stop, Touched, Watch, Wrap,
};
pub use waves::run;
