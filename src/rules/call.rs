//! The calls into CUDA, apart from allocating: what each would do, and doing it.

use super::access::{Access, Agent, Intent, Pointer, Site, StreamId, intersection};
use super::allocation::Space;
use super::context::Context;
use super::copies::{Transfer, check_memset, memory_at};
use super::effect::{Effect, Odds, Status};
use super::lifetime;
use super::mistake::Mistake;
use super::order::{Clock, Ticket};
use super::platform::Shape;
use super::waits::{Memory, Waiter};

#[derive(Debug, Clone, Copy)]
pub enum Call {
    Free {
        pointer: Pointer,
        deallocator: Space,
    },
    FreeAsync {
        pointer: Pointer,
        stream: StreamId,
    },
    Register {
        pointer: Pointer,
        bytes: u64,
    },
    Unregister(Pointer),
    Prefetch {
        pointer: Pointer,
        stream: StreamId,
    },
    Copy(Transfer),
    Memset {
        to: Pointer,
        bytes: u64,
    },
    MemsetAsync {
        to: Pointer,
        bytes: u64,
        stream: StreamId,
    },
    /// A copy to a `__device__` variable from a pageable temporary.
    SetVariable {
        to: Pointer,
        bytes: u64,
    },
    /// What the kernel touches is the front end's to check, with `check_access`, and to `Queued::note`.
    Launch {
        shape: Shape,
        stream: StreamId,
    },
    /// Work that touches nothing, such as recording an event.
    Mark(StreamId),
    DeviceSync,
    StreamSync(StreamId),
}

/// The work that a call left on a stream.
#[derive(Debug, Clone)]
pub struct Queued {
    pub ticket: Ticket,
    /// What it waits for.
    pub after: Clock,
}

impl Call {
    pub fn check(&self, cuda: &Context, effect: &mut Effect) {
        match *self {
            Self::Free { pointer, deallocator } => lifetime::check_free(cuda, pointer, deallocator, effect),
            Self::FreeAsync { pointer, .. } => lifetime::check_free(cuda, pointer, Space::Device, effect),
            Self::Register { pointer, bytes } => lifetime::check_register(cuda, pointer, bytes, effect),
            Self::Unregister(pointer) => lifetime::check_unregister(cuda, pointer, effect),
            Self::Prefetch { pointer, .. } => lifetime::check_prefetch(cuda, pointer, effect),
            Self::Copy(transfer) => transfer.check(cuda, effect),
            Self::Memset { to, bytes } | Self::MemsetAsync { to, bytes, .. } => {
                check_memset(cuda, &Access::write(Agent::Driver, to, bytes), effect)
            }
            Self::Launch { shape, .. } => {
                if let Some(why) = shape.refusal(cuda.platform) {
                    effect.fail(Status::InvalidValue, Odds::Certain);
                    effect.mistakes.push(Mistake::InvalidLaunch { shape, why });
                }
            }
            Self::SetVariable { .. } | Self::Mark(_) | Self::DeviceSync | Self::StreamSync(_) => {}
        }
    }

    /// Only for a call whose check left no `failure` in `effect`.
    pub fn apply(&self, at: Site, cuda: &mut Context, effect: &mut Effect) -> Option<Queued> {
        match *self {
            Self::Free { pointer, deallocator } => lifetime::free(cuda, at, pointer.place, deallocator),
            Self::Register { pointer, bytes } => lifetime::register(cuda, at, pointer.place, bytes),
            Self::Unregister(pointer) => lifetime::unregister(cuda, at, pointer.place),
            Self::DeviceSync => cuda.wait(at, Waiter::DeviceSync, StreamId::DEFAULT),
            Self::StreamSync(StreamId::DEFAULT) => cuda.wait(at, Waiter::DefaultStreamSync, StreamId::DEFAULT),
            Self::StreamSync(stream) => cuda.wait(at, Waiter::StreamSync, stream),
            Self::Prefetch { stream, .. } | Self::Mark(stream) => return Some(Queued::on(stream, at, cuda)),
            Self::FreeAsync { pointer, stream } => {
                lifetime::free_async(cuda, at, pointer.place);
                return Some(Queued::on(stream, at, cuda));
            }
            Self::MemsetAsync { to, bytes, stream } => {
                let queued = Queued::on(stream, at, cuda);
                queued.note(cuda, &Access::write(Agent::Driver, to, bytes));
                return Some(queued);
            }
            Self::Launch { stream, .. } => {
                let queued = Queued::on(stream, at, cuda);
                cuda.errors.note_kernel(effect, queued.ticket);
                return Some(queued);
            }
            Self::Copy(transfer) => {
                let (load, _) = transfer.scheduled_load(cuda);
                let queued = Queued::on(transfer.stream, at, cuda);
                queued.note(cuda, &transfer.store());
                queued.note(cuda, &load);
                cuda.order.wait(at, transfer.waiter(cuda), transfer.stream, &queued.after);
                return Some(queued);
            }
            Self::Memset { to, bytes } => {
                let waiter = Waiter::Memset(memory_at(cuda, to.place));
                return Some(Queued::store(&Access::write(Agent::Driver, to, bytes), waiter, at, cuda));
            }
            Self::SetVariable { to, bytes } => {
                let waiter = Waiter::copy(Memory::Pageable, memory_at(cuda, to.place), bytes, false);
                return Some(Queued::store(&Access::write(Agent::Driver, to, bytes), waiter, at, cuda));
            }
        }
        None
    }
}

impl Queued {
    fn on(stream: StreamId, at: Site, cuda: &mut Context) -> Self {
        let (ticket, after) = cuda.order.enqueue(stream, at);
        Self { ticket, after }
    }

    fn store(access: &Access, waiter: Waiter, at: Site, cuda: &mut Context) -> Self {
        let queued = Self::on(StreamId::DEFAULT, at, cuda);
        queued.note(cuda, access);
        cuda.order.wait(at, waiter, StreamId::DEFAULT, &queued.after);
        queued
    }

    /// Records that this work makes `access`. The host's own accesses are over by the time a call returns.
    pub fn note(&self, cuda: &mut Context, access: &Access) {
        let Some(id) = access.allocation().filter(|_| access.agent != Agent::Host) else { return };
        let bytes = match access.intent {
            Intent::Read => access.range(),
            Intent::Write if self.is_seen_not_to_run(cuda, access) => return,
            Intent::Write => intersection(&access.range(), &cuda.allocations[id].whole()),
        };
        if !bytes.is_empty() {
            cuda.pending.note(id, bytes, access, self.ticket, &self.after);
            cuda.note_store(self.ticket.queued_at, access);
        }
    }

    /// Work behind a fault never runs, but that only shows in memory that the host can read.
    pub fn is_seen_not_to_run(&self, cuda: &Context, access: &Access) -> bool {
        let allocation = cuda.allocations.of(access.pointer.place);
        cuda.errors.has_struck_by(&self.after) && allocation.is_some_and(|it| it.space.is_host_visible())
    }
}
