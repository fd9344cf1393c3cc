//! Checks a launch on the GPU itself, at full size.
//!
//! `rewrite` puts a call to a hook before each access and each meeting of threads, and `kernels/screen.cu` has the hooks.
//! They are much cruder than the emulator: they know barriers and whole warps' syncs, but no fences, and not whether an
//! undefined value is used. So they never make a finding. They only promise that a launch which has *no suspect* has no
//! mistake, and they say which blocks to look at otherwise. The device has the emulator judge those.
//!
//! The kernel keeps the emulator's addresses, which name their allocations, so pointers in memory need no translating.
//! A hook looks each address up in the launch's *plan*, which also has the *cells* that record what has been done to each
//! piece of an array. Most arrays are only read, and have a byte for a cell. A launch that needs more than its plan
//! provides, such as finer cells or another array, says so, and is run again.

mod emulated;
mod flow;
mod hooks;
mod launch;
mod layout;
mod rewrite;

pub use emulated::EmulatedCard;
pub use launch::{Array, Attempt, Detail, Kernel, Outcome, Suspects};
pub use rewrite::Unfit;
