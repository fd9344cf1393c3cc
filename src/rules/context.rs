//! All that the rules remember about one process.

use super::access::{Access, Intent, intersection};
use super::allocation::Allocations;
use super::errors::Errors;
use super::ids::{Site, StreamId};
use super::mistake::Mistake;
use super::order::Order;
use super::pending::{Conflict, Pending};
use super::placement::Placement;
use super::platform::Platform;
use super::waits::Waiter;

/// The driver's default for `new` and `malloc` in kernels.
pub const HEAP_BYTES: u64 = 8 << 20;

pub struct Context {
    pub platform: Platform,
    pub allocations: Allocations,
    pub placement: Placement,
    pub order: Order,
    pub pending: Pending,
    pub errors: Errors,
    /// For `new` and `malloc` in kernels.
    pub heap_bytes: u64,
    pub(super) used_heap_bytes: u64,
}

impl Context {
    pub fn new(platform: Platform) -> Self {
        Self {
            platform,
            allocations: Allocations::default(),
            placement: Placement::default(),
            order: Order::default(),
            pending: Pending::default(),
            errors: Errors::default(),
            heap_bytes: HEAP_BYTES,
            used_heap_bytes: 0,
        }
    }

    pub fn note_store(&mut self, at: Site, access: &Access) {
        if let Some(id) = access.allocation().filter(|_| access.intent == Intent::Write)
            && !intersection(&access.range(), &self.allocations[id].whole()).is_empty()
        {
            self.allocations[id].last_write = Some(at);
        }
    }

    /// The mistake in a conflict whose work has usually ended by the time of the access.
    pub fn ordered_by_habit(&self, access: &Access, conflict: &Conflict) -> Option<Mistake> {
        let (waited_at, waiter) = self.order.unpromised_wait_for(conflict.with)?;
        Some(Mistake::OrderedByHabit {
            access: *access,
            with: conflict.with,
            theirs: conflict.intent,
            waited_at,
            waiter,
        })
    }

    /// As after a reset of the device.
    pub fn reset_heap(&mut self) {
        (self.heap_bytes, self.used_heap_bytes) = (HEAP_BYTES, 0);
    }

    /// For a call that queues nothing.
    pub(super) fn wait(&mut self, at: Site, waiter: Waiter, stream: StreamId) {
        self.order.wait(at, waiter, stream, &self.order.before(stream));
    }
}
