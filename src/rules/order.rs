//! Which work is known to come before which: vector clocks over the streams and the host.

use super::ids::{Site, StreamId};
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
#[derive(Debug, Clone, Default, PartialEq)]
struct Progress(Vec<u32>);

pub struct Order {
    streams: Vec<Stream>,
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
}

impl Progress {
    fn includes(&self, ticket: Ticket) -> bool {
        self.0.get(ticket.stream.0).is_some_and(|&ended| ended >= ticket.position)
    }

    fn covers(&self, other: &Self) -> bool {
        other.0.iter().enumerate().all(|(stream, &ended)| self.0.get(stream).copied().unwrap_or(0) >= ended)
    }

    fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(mine, theirs)| *mine = (*mine).max(*theirs));
    }

    fn add(&mut self, ticket: Ticket) {
        self.0.resize(self.0.len().max(ticket.stream.0 + 1), 0);
        self.0[ticket.stream.0] = ticket.position;
    }
}

impl Clock {
    /// Whether the work has ended on the drivers that exist.
    pub fn has_seen(&self, ticket: Ticket) -> bool {
        self.usual.includes(ticket)
    }

    /// Whether CUDA promises that it has.
    pub fn is_sure_of(&self, ticket: Ticket) -> bool {
        self.promised.includes(ticket)
    }

    /// Whether it has seen all that `other` has.
    pub fn covers(&self, other: &Self) -> bool {
        self.usual.covers(&other.usual)
    }

    pub fn join(&mut self, other: &Self) {
        self.promised.join(&other.promised);
        self.usual.join(&other.usual);
    }
}

impl Default for Order {
    fn default() -> Self {
        let default_stream = Stream { is_blocking: true, tail: Clock::default() };
        Self {
            streams: vec![default_stream],
            host: Clock::default(),
            now: Moment::default(),
            unpromised_waits: Vec::new(),
            truly_waited_for: Progress::default(),
        }
    }
}

impl Order {
    pub fn add_stream(&mut self, is_blocking: bool) -> StreamId {
        self.streams.push(Stream { is_blocking, tail: Clock::default() });
        StreamId(self.streams.len() - 1)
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
        let are_blocking = self.streams[a.0].is_blocking && self.streams[b.0].is_blocking;
        a == b || (are_blocking && [a, b].contains(&StreamId::DEFAULT))
    }

    /// What new work on `stream` would wait for. The default stream and the blocking streams wait for each other.
    pub fn before(&self, stream: StreamId) -> Clock {
        let mut clock = self.once_empty(stream);
        if stream == StreamId::DEFAULT {
            self.streams.iter().filter(|other| other.is_blocking).for_each(|other| clock.join(&other.tail));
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
        let (mut clock, mut ordered) = (self.host.clone(), self.before(stream).promised);
        ordered.0.resize(clock.usual.0.len(), 0);
        ordered.0.iter_mut().zip(&clock.usual.0).for_each(|(ended, seen)| *ended = (*ended).min(*seen));
        clock.promised.join(&ordered);
        clock
    }

    /// Later work on `stream` waits for `event`, which is what `once_empty` gave when that was recorded.
    pub fn stream_waits_for(&mut self, stream: StreamId, event: &Clock) {
        self.streams[stream.0].tail.join(event);
    }

    pub fn host_waits_for(&mut self, event: &Clock) {
        self.host.join(event);
    }

    /// The host has seen this work's result, and so comes after it.
    pub fn host_sees(&mut self, ticket: Ticket) {
        let mut clock = Clock::default();
        clock.promised.add(ticket);
        clock.usual.add(ticket);
        self.host.join(&clock);
    }

    pub fn is_idle(&self) -> bool {
        self.streams.iter().all(|stream| self.host.usual.covers(&stream.tail.usual))
    }

    /// The first call that waited for this work without promising to.
    pub fn unpromised_wait_for(&self, ticket: Ticket) -> Option<(Site, Waiter)> {
        let first = self.unpromised_waits.partition_point(|(.., seen)| !seen.includes(ticket));
        self.unpromised_waits.get(first).map(|&(at, waiter, _)| (at, waiter))
    }

    /// Whether the work is a small upload that no later call has waited for.
    pub fn is_small_upload_on_its_way(&self, ticket: Ticket) -> bool {
        self.unpromised_wait_for(ticket).is_some_and(|(_, waiter)| waiter.is_small_upload())
            && !self.truly_waited_for.includes(ticket)
    }

    pub(super) fn enqueue(&mut self, stream: StreamId, at: Site) -> Ticket {
        let mut tail = self.before(stream);
        let position = tail.usual.0.get(stream.0).map_or(1, |ended| ended + 1);
        let ticket = Ticket { stream, position, queued_at: at, queued_by: self.now };
        tail.promised.add(ticket);
        tail.usual.add(ticket);
        self.streams[stream.0].tail = tail;
        ticket
    }

    /// `earlier` is what `before` gave for `stream` as the call began.
    pub(super) fn wait(&mut self, at: Site, waiter: Waiter, stream: StreamId, earlier: &Clock) {
        let wait = waiter.wait();
        let [promised, usual] = [wait.promised, wait.usual].map(|until| match until {
            Until::Nothing => Clock::default(),
            Until::EarlierWork => earlier.clone(),
            Until::StreamIsEmpty => self.once_empty(stream),
            Until::DeviceIsIdle => self.once_idle(),
        });
        self.host.join(&promised);
        if !waiter.is_small_upload() {
            self.truly_waited_for.join(&usual.promised);
        }
        if !self.host.usual.covers(&usual.usual) {
            self.host.usual.join(&usual.usual);
            // The list only ever grows in what it has seen, whichever thread adds to it.
            let mut seen = self.host.usual.clone();
            self.unpromised_waits.last().iter().for_each(|(.., earlier)| seen.join(earlier));
            self.unpromised_waits.push((at, waiter, seen));
        }
    }

    fn once_idle(&self) -> Clock {
        let mut clock = Clock::default();
        self.streams.iter().for_each(|stream| clock.join(&stream.tail));
        clock
    }
}
