//! Finds data races from order alone: two accesses race if no chain of barriers, or of fences and atomics, leads from
//! one to the other, however they happened to run here.

mod channels;
mod clocks;
mod record;
mod shadow;

pub use channels::Channels;
pub use clocks::{BlockClock, NamedBarrierClock, Observer, WarpClock, pass_barrier};
pub use record::{Kind, Records};
pub use shadow::{Conflict, Request, Shadow};
