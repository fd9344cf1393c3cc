//! How a call or an access ends: its own `Effect`, and the faults that came before it.
//!
//! A kernel's fault is sticky. It may surface at any call up to the next that waits for that kernel, and does at every
//! call after. `Errors` remembers it, and turns an effect into the `Statuses` that the call may return.

use super::access::{AllocationId, Site};
use super::allocation::{Allocation, Space};
use super::mistake::Mistake;
use super::order::{Clock, Order, Ticket};

/// Displayed as the driver, or the operating system, names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum Status {
    #[strum(serialize = "ok")]
    Ok,
    #[strum(serialize = "CUDA_ERROR_INVALID_VALUE")]
    InvalidValue,
    #[strum(serialize = "CUDA_ERROR_INVALID_DEVICE")]
    InvalidDevice,
    #[strum(serialize = "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED")]
    AlreadyRegistered,
    #[strum(serialize = "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED")]
    NotRegistered,
    #[strum(serialize = "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES")]
    LaunchOutOfResources,
    #[strum(serialize = "CUDA_ERROR_ILLEGAL_ADDRESS")]
    IllegalAddress,
    #[strum(serialize = "CUDA_ERROR_MISALIGNED_ADDRESS")]
    MisalignedAddress,
    #[strum(serialize = "CUDA_ERROR_ASSERT")]
    Assert,
    #[strum(serialize = "CUDA_ERROR_ILLEGAL_INSTRUCTION")]
    IllegalInstruction,
    #[strum(serialize = "CUDA_ERROR_INVALID_ADDRESS_SPACE")]
    InvalidAddressSpace,
    #[strum(serialize = "CUDA_ERROR_HARDWARE_STACK_ERROR")]
    HardwareStackError,
    #[strum(serialize = "CUDA_ERROR_LAUNCH_FAILED")]
    LaunchFailed,
    #[strum(serialize = "SIGSEGV")]
    Segfault,
    #[strum(serialize = "SIGBUS")]
    BusError,
}

impl Status {
    /// What a kernel may end in. Each is sticky: every later call in the process repeats it.
    pub const KERNEL_FAULTS: [Self; 7] = [
        Self::IllegalAddress,
        Self::MisalignedAddress,
        Self::Assert,
        Self::IllegalInstruction,
        Self::InvalidAddressSpace,
        Self::HardwareStackError,
        Self::LaunchFailed,
    ];

    pub fn is_host_crash(self) -> bool {
        matches!(self, Self::Segfault | Self::BusError)
    }
}

/// How sure it is that something goes wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Odds {
    Possible,
    Likely,
    Certain,
}

impl Odds {
    pub fn certain_unless(may_work: bool) -> Self {
        if may_work { Self::Likely } else { Self::Certain }
    }
}

/// What one call or access does, apart from the faults that came before it.
#[derive(Debug, Default)]
pub struct Effect {
    /// How it usually fails, if it does.
    pub failure: Option<Status>,
    pub may_also_be: Vec<Status>,
    /// A fault in the kernel that it launches.
    pub fault: Option<(Status, Odds)>,
    pub mistakes: Vec<Mistake>,
    /// What its stores outside any live allocation may hit.
    pub stray_stores: Vec<Exposed>,
    /// After this mistake, anything may happen.
    pub undefined_after: bool,
    /// It is no mistake, but whether the device heap gives this much is not documented.
    pub heap_is_in_doubt: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exposed {
    /// This allocation and all later ones.
    Since(AllocationId),
    Heap,
    AllButPageable,
}

impl Effect {
    /// The first likely failure stands, since the call gets no further.
    pub fn fail(&mut self, status: Status, odds: Odds) {
        if odds == Odds::Possible || self.failure.is_some() {
            self.may_also_be.push(status);
            return;
        }
        self.failure = Some(status);
        if odds == Odds::Likely {
            self.may_also_be.push(Status::Ok);
        }
    }

    pub fn fault(&mut self, status: Status, odds: Odds) {
        self.fault = Some(match self.fault {
            None => (status, odds),
            Some((first, first_odds)) if first == status => (status, first_odds.max(odds)),
            // Either may strike first, so neither is certain.
            Some((first, first_odds)) => (first, first_odds.max(odds).min(Odds::Likely)),
        });
    }

    pub fn crashes_host(&self) -> bool {
        self.failure.is_some_and(Status::is_host_crash)
    }
}

impl Exposed {
    pub fn includes(self, id: AllocationId, allocation: &Allocation) -> bool {
        match self {
            Self::Since(first) => id >= first,
            Self::Heap => allocation.space == Space::Heap,
            Self::AllButPageable => allocation.space != Space::Host,
        }
    }
}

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
