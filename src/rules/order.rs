//! Which queued work happens before which: vector clocks over the streams.
//!
//! A launch or a copy is queued on a stream, and the call returns. Work on one stream runs in the order of its calls.
//! Work on two streams may overlap, and so may work and the host, unless something orders them:
//!
//! - Work comes after all that its host thread had waited for when it was queued.
//! - The legacy default stream waits for every blocking stream, and each of those waits for it. Non-blocking streams
//!   take no part in that. See "Stream synchronization behavior" in the manual of the CUDA driver API.
//! - An event stands for all that precedes its place in a stream, and a stream or the host can wait for it.
//! - A graph's nodes run on *lanes*: streams of its own, which wait for each other as its dependencies say.
//! - Some calls make the host wait. `waits` has the table.
//!
//! Each piece of work gets a `Ticket`: its stream, and its position there. Since a stream is in order, one number for
//! each stream describes all that has ended by some moment, and that is a `Clock`. The host has one, an event is one,
//! and each stream has one for the moment when it will be empty. To wait is to join two clocks. Work happens before a
//! moment if that moment's clock includes its ticket. `pending` keeps the tickets that touch each byte, so a race is an
//! access whose clock lacks a conflicting ticket.
//!
//! Drivers wait more than CUDA promises. `cudaFree`, for one, waits for the whole device. So a clock has two halves: what is
//! *promised*, and what is *usual*. An access that neither half orders is a race, and reads old values. One that only
//! the usual half orders works today, and its finding names the call whose wait it relies on.
//!
//! For example, take a kernel on a non-blocking stream `s`, then a `cudaMemcpy` of its result. The kernel's ticket is
//! (`s`, 1). The copy is on the default stream, whose clock has 0 for `s`, so the two race. After a
//! `cudaStreamSynchronize(s)` the host's clock has 1 for `s`, the copy inherits that, and it is in order.
//!
//! No operation here looks at every stream, since a program may make one in each iteration.

use super::access::{Site, StreamId};
use super::vector_clock::VectorClock;
use super::waits::{Until, Waiter};

/// One piece of queued work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Ticket {
    pub stream: StreamId,
    /// Counted from 1 along its stream.
    position: u32,
    pub queued_at: Site,
    pub queued_by: Moment,
}

/// One call of one host thread, counted from 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Moment {
    pub thread: u32,
    pub epoch: u32,
}

/// The work that has ended by some moment.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Clock {
    promised: Progress,
    /// This also counts the waits that drivers make though CUDA does not promise them.
    usual: Progress,
}

/// For each stream, how much of its work has ended.
type Progress = VectorClock;

pub struct Order {
    streams: Vec<Stream>,
    /// All the work that there has been.
    queued: Progress,
    /// What blocking streams have queued since the default stream last did, and what that work waits for. Joined, they
    /// would differ from the host's clock in many places, which is slow.
    blocking_queued: Progress,
    blocking_awaited: Clock,
    /// These two are of the host thread that is calling.
    host: Clock,
    now: Moment,
    /// Each call that waited for more than it promises, and what the host had then seen.
    unpromised_waits: Vec<(Site, Waiter, Progress)>,
    /// What calls have waited for, promised or not, without counting on a small upload to be prompt.
    truly_waited_for: Progress,
}

struct Stream {
    is_blocking: bool,
    /// What will have ended once this stream is empty.
    tail: Clock,
    /// For a graph's lane: the stream that the graph was last launched on.
    launched_on: Option<StreamId>,
}

impl Ticket {
    fn is_in(self, progress: &Progress) -> bool {
        progress.get(self.stream.0) >= self.position
    }

    fn add_to(self, progress: &mut Progress) {
        progress.raise(self.stream.0, self.position);
    }
}

impl Clock {
    /// Whether the work has ended on the drivers that exist.
    pub fn has_seen(&self, ticket: Ticket) -> bool {
        ticket.is_in(&self.usual)
    }

    /// Whether CUDA promises that it has.
    pub fn is_sure_of(&self, ticket: Ticket) -> bool {
        ticket.is_in(&self.promised)
    }

    /// Whether it has seen all that `other` has.
    pub fn covers(&self, other: &Self) -> bool {
        self.usual.covers(&other.usual)
    }

    /// The streams of which it has seen more or less than `other` has. `None` if there are more than `limit`.
    pub fn differences(&self, other: &Self, limit: usize) -> Option<Vec<StreamId>> {
        Some(self.usual.differences(&other.usual, limit)?.into_iter().map(StreamId).collect())
    }

    pub fn join(&mut self, other: &Self) {
        if self.promised == self.usual && other.promised == other.usual {
            self.usual.join(&other.usual);
            self.promised = self.usual.clone();
        } else {
            self.promised.join(&other.promised);
            self.usual.join(&other.usual);
        }
    }

    fn sure_of(progress: &Progress) -> Self {
        Self { promised: progress.clone(), usual: progress.clone() }
    }

    fn add(&mut self, ticket: Ticket) {
        let mut alone = Progress::default();
        ticket.add_to(&mut alone);
        self.join(&Self::sure_of(&alone));
    }
}

impl Default for Order {
    fn default() -> Self {
        let default_stream = Stream { is_blocking: true, tail: Clock::default(), launched_on: None };
        Self {
            streams: vec![default_stream],
            queued: Progress::default(),
            blocking_queued: Progress::default(),
            blocking_awaited: Clock::default(),
            host: Clock::default(),
            now: Moment::default(),
            unpromised_waits: Vec::new(),
            truly_waited_for: Progress::default(),
        }
    }
}

impl Order {
    pub fn add_stream(&mut self, is_blocking: bool) -> StreamId {
        self.streams.push(Stream { is_blocking, tail: Clock::default(), launched_on: None });
        StreamId(self.streams.len() - 1)
    }

    /// Makes `lane` part of a graph's launch on `stream`.
    pub fn launch_lane(&mut self, lane: StreamId, stream: StreamId) {
        self.streams[lane.0].launched_on = Some(stream);
    }

    pub fn is_lane(&self, stream: StreamId) -> bool {
        self.streams[stream.0].launched_on.is_some()
    }

    pub fn is_blocking(&self, stream: StreamId) -> bool {
        self.streams[stream.0].is_blocking
    }

    /// Its work still runs, but nothing can be queued on it or wait for it alone any more.
    pub fn destroy_stream(&mut self, stream: StreamId) {
        self.streams[stream.0].tail = Clock::default();
    }

    /// What the host has waited for.
    pub fn host(&self) -> &Clock {
        &self.host
    }

    /// From here on the host is that thread, which has waited for `host`. Gives what the one before had waited for.
    pub fn switch_host(&mut self, host: Clock) -> Clock {
        std::mem::replace(&mut self.host, host)
    }

    pub fn set_moment(&mut self, now: Moment) {
        self.now = now;
    }

    /// Whether work on the two streams never overlaps, whichever is queued first.
    pub fn take_turns(&self, a: StreamId, b: StreamId) -> bool {
        let [a, b] = [a, b].map(|stream| self.streams[stream.0].launched_on.unwrap_or(stream));
        let are_blocking = self.streams[a.0].is_blocking && self.streams[b.0].is_blocking;
        a == b || (are_blocking && [a, b].contains(&StreamId::DEFAULT))
    }

    /// What new work on `stream` would wait for. The default stream and the blocking streams wait for each other.
    pub fn before(&self, stream: StreamId) -> Clock {
        let mut clock = self.once_empty(stream);
        if stream == StreamId::DEFAULT {
            clock.join(&self.blocking_awaited);
            clock.join(&Clock::sure_of(&self.blocking_queued));
        } else if self.streams[stream.0].is_blocking {
            clock.join(&self.streams[StreamId::DEFAULT.0].tail);
        }
        clock
    }

    /// What will have ended once `stream` is empty, without what new work on it would also wait for.
    pub fn once_empty(&self, stream: StreamId) -> Clock {
        let mut clock = self.host.clone();
        clock.join(&self.streams[stream.0].tail);
        clock
    }

    /// What the host has waited for. Since `stream` would wait for its own earlier work anyway, whatever of that has
    /// usually ended counts as promised.
    pub fn host_in_step_with(&self, stream: StreamId) -> Clock {
        let mut clock = self.host.clone();
        clock.promised.join(&self.before(stream).promised.meet(&clock.usual));
        clock
    }

    /// Later work on `stream` waits for `event`, which is what `once_empty` gave when that was recorded.
    pub fn stream_waits_for(&mut self, stream: StreamId, event: &Clock) {
        self.streams[stream.0].tail.join(event);
        if self.streams[stream.0].is_blocking {
            self.blocking_awaited.join(event);
        }
    }

    pub fn host_waits_for(&mut self, event: &Clock) {
        self.host.join(event);
    }

    /// The host has seen this work's result, and so comes after it.
    pub fn host_sees(&mut self, ticket: Ticket) {
        self.host.add(ticket);
    }

    pub fn is_idle(&self) -> bool {
        self.host.usual.covers(&self.queued)
    }

    /// The first call that waited for this work without promising to.
    pub fn unpromised_wait_for(&self, ticket: Ticket) -> Option<(Site, Waiter)> {
        let first = self.unpromised_waits.partition_point(|(.., seen)| !ticket.is_in(seen));
        self.unpromised_waits.get(first).map(|&(at, waiter, _)| (at, waiter))
    }

    /// Whether the work is a small upload that no later call has waited for.
    pub fn is_small_upload_on_its_way(&self, ticket: Ticket) -> bool {
        self.unpromised_wait_for(ticket).is_some_and(|(_, waiter)| waiter.is_small_upload())
            && !ticket.is_in(&self.truly_waited_for)
    }

    /// Also gives what the new work waits for.
    pub(super) fn enqueue(&mut self, stream: StreamId, at: Site) -> (Ticket, Clock) {
        let after = self.before(stream);
        let ticket = Ticket { stream, position: self.queued.get(stream.0) + 1, queued_at: at, queued_by: self.now };
        ticket.add_to(&mut self.queued);
        if stream == StreamId::DEFAULT {
            (self.blocking_queued, self.blocking_awaited) = Default::default();
        } else if self.streams[stream.0].is_blocking {
            ticket.add_to(&mut self.blocking_queued);
            self.blocking_awaited.join(&self.host);
        }
        let tail = &mut self.streams[stream.0].tail;
        tail.clone_from(&after);
        tail.add(ticket);
        (ticket, after)
    }

    /// `earlier` is what `before` gave for `stream` as the call began.
    pub(super) fn wait(&mut self, at: Site, waiter: Waiter, stream: StreamId, earlier: &Clock) {
        let wait = waiter.wait();
        let [promised, usual] = [wait.promised, wait.usual].map(|until| match until {
            Until::Nothing => Clock::default(),
            Until::EarlierWork => earlier.clone(),
            Until::StreamIsEmpty => self.once_empty(stream),
            Until::DeviceIsIdle => Clock::sure_of(&self.queued),
        });
        self.host.join(&promised);
        if !waiter.is_small_upload() {
            self.truly_waited_for.join(&usual.promised);
        }
        if !self.host.usual.covers(&usual.usual) {
            self.host.usual.join(&usual.usual);
            // The list only ever grows in what it has seen, whichever thread adds to it.
            let mut seen = self.host.usual.clone();
            if let Some((.., earlier)) = self.unpromised_waits.last() {
                seen.join(earlier);
            }
            self.unpromised_waits.push((at, waiter, seen));
        }
    }
}
