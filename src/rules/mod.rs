//! CUDA's memory rules: what is allocated, what is ordered before what, and which calls and accesses are mistakes.
//! It knows no syntax, no names, no contents of memory and no words.
//!
//! A front end holds a `Context`. For each call it asks `Call::check` what would happen, and then, unless the call
//! fails or the front end declines to make it, has `Call::apply` make it happen. Loads and stores go through
//! `check_access`. Checks never change the context.
//!
//! After a kernel's fault the context carries on as if later calls worked, so that separate mistakes are still found.
//! Only `Errors` knows that they all fail.

mod access;
mod allocation;
mod byte_set;
mod call;
mod context;
mod copies;
mod effect;
mod lifetime;
mod mistake;
mod order;
mod pending;
mod platform;
#[cfg(test)]
mod tests;
mod vector_clock;
mod waits;

pub use access::{
    Access, Agent, AllocationId, Base, Intent, Operand, Place, Pointer, Site, StreamId, Type, intersection,
};
pub use allocation::{Allocation, Allocations, GRANULE_BYTES, HOST_ADDRESSES, Life, Made, Origin, Space, neighbour_at};
pub use byte_set::ByteSet;
pub use call::{Call, Queued};
pub use context::{Context, HEAP_BYTES, check_access};
pub use copies::{Direction, Transfer};
pub use effect::{Effect, Odds, Status, Statuses};
pub use lifetime::{allocate, free_in_kernel, malloc_in_kernel};
pub use mistake::{AfterFree, BadFree, Loss, Missing, Mistake, Overrun};
pub use order::{Clock, Moment, Order, Ticket};
pub use pending::Conflict;
pub use platform::{
    BadLaunch, MAX_BLOCK_DEPTH, MAX_BLOCK_THREADS, MAX_GRID_BLOCKS, MAX_GRID_HEIGHT, Platform, Shape,
    USUAL_SHARED_BYTES, USUAL_STACK_BYTES, threads_with_registers,
};
pub use vector_clock::VectorClock;
pub use waits::Waiter;
