//! Sticky errors: a kernel's fault may surface at any call up to the next that waits for it, and at every one after.

use super::effect::Effect;
use super::ids::Site;
use super::order::{Clock, Order, Ticket};
use super::status::{Odds, Status};

#[derive(Default)]
pub struct Errors {
    /// The first kernel that is expected to fault.
    sticky: Option<(Status, Ticket)>,
    /// Faults that are unlikely, but that CUDA would be within its rights to raise.
    possible: Vec<Status>,
}

#[derive(Debug, PartialEq)]
pub struct Statuses {
    pub usual: Status,
    pub others: Vec<Status>,
}

impl Errors {
    pub fn sticky_error(&self) -> Option<Status> {
        self.sticky.map(|(status, _)| status)
    }

    /// Whether the fault has happened by then, so that work which starts there never runs.
    pub fn has_struck_by(&self, clock: &Clock) -> bool {
        self.sticky.is_some_and(|(_, ticket)| clock.has_seen(ticket))
    }

    pub fn allow(&mut self, fault: Status) {
        if !self.possible.contains(&fault) {
            self.possible.push(fault);
        }
    }

    pub fn note_kernel(&mut self, effect: &mut Effect, ticket: Ticket) {
        match effect.fault {
            Some((status, odds)) if odds > Odds::Possible && self.sticky.is_none() => {
                self.sticky = Some((status, ticket));
                effect.undefined_after |= odds == Odds::Likely;
            }
            Some((status, _)) => self.allow(status),
            None => {}
        }
    }

    /// What the call into CUDA at `at` returns. `order` includes that call's own wait.
    pub fn statuses(&self, at: Site, effect: &Effect, order: &Order) -> Statuses {
        let mut others = [&effect.may_also_be[..], &self.possible].concat();
        match self.sticky_error() {
            Some(sticky) if self.has_struck_by(order.host()) && !effect.crashes_host() => {
                others.retain(|other| *other != Status::Ok);
                // The driver may refuse bad arguments before it looks at the context.
                others.extend(effect.failure);
                others.extend(self.may_go_unseen_at(at, order).then_some(Status::Ok));
                Statuses::new(sticky, others)
            }
            sticky => {
                others.extend(sticky);
                Statuses::new(effect.failure.unwrap_or(Status::Ok), others)
            }
        }
    }

    /// The first call to wait for the fault may miss it, if CUDA does not promise that wait. An H100 now and then does.
    fn may_go_unseen_at(&self, at: Site, order: &Order) -> bool {
        let unsure = self.sticky.filter(|(_, kernel)| !order.host().is_sure_of(*kernel));
        unsure.and_then(|(_, kernel)| order.unpromised_wait_for(kernel)).is_some_and(|(waited_at, _)| waited_at == at)
    }
}

impl Statuses {
    /// Of plain host code, which no CUDA error reaches.
    pub fn on_host(effect: &Effect) -> Self {
        Self::new(effect.failure.unwrap_or(Status::Ok), effect.may_also_be.clone())
    }

    fn new(usual: Status, mut others: Vec<Status>) -> Self {
        others.sort_unstable_by_key(|other| *other as u8);
        others.dedup();
        others.retain(|other| *other != usual);
        Self { usual, others }
    }
}
