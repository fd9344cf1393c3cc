//! Checks a launch on the GPU itself, at full size.
//!
//! `rewrite` puts a hook before each access and each meeting of threads, and `kernels/screen/` has the hooks. They are much
//! cruder than the emulator: they know barriers and whole warps' syncs, but no fences, and not whether an undefined value
//! is used. So they never make a finding. They only promise that a launch which has *no suspect* has no mistake, and they
//! say which blocks to look at otherwise. The device has the emulator judge those.
//!
//! The kernel keeps the emulator's addresses, which name their allocations, so pointers in memory need no translating.
//! A hook looks each address up in the launch's *plan*, which leads to the array's bytes and to its *shadow*. For most
//! arrays that is a byte for each element. A launch that needs more than its plan provides, such as a finer shadow or
//! another array, says so, and is run again.

mod emulated;
mod flow;
mod heap;
mod hooks;
mod launch;
mod layout;
mod rewrite;
mod shadows;
mod unfit;

pub use emulated::EmulatedCard;
pub use heap::Heap;
pub use launch::{Attempt, Kernel, Outcome, Suspects};
pub use rewrite::{Effort, Facts, Variant};
pub use shadows::{Array, Detail, Screen};
pub use unfit::Unfit;
