//! Which work is known to come before which: vector clocks over the streams and the host.

use std::collections::HashMap;

/// A stream by number. 0 is the legacy default stream.
pub type StreamId = usize;

/// The `position`-th piece of work on a stream, queued by `step`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ticket {
    pub stream: StreamId,
    position: u32,
    pub step: usize,
}

/// For each stream, how much of its work is known to have ended.
#[derive(Debug, Clone, Default)]
pub struct Clock(Vec<u32>);

impl Clock {
    pub fn has_seen(&self, ticket: Ticket) -> bool {
        self.0.get(ticket.stream).is_some_and(|&ended| ended >= ticket.position)
    }

    pub fn covers(&self, other: &Clock) -> bool {
        other.0.iter().enumerate().all(|(stream, &ended)| self.0.get(stream).copied().unwrap_or(0) >= ended)
    }

    fn join(&mut self, other: &Clock) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(mine, theirs)| *mine = (*mine).max(*theirs));
    }
}

struct Stream {
    name: String,
    blocking: bool,
    /// What will have ended once this stream is empty.
    tail: Clock,
}

pub struct Order {
    streams: Vec<Stream>,
    by_name: HashMap<String, StreamId>,
    pub host: Clock,
}

impl Order {
    pub fn new() -> Self {
        let default = Stream { name: String::new(), blocking: true, tail: Clock::default() };
        Self { streams: vec![default], by_name: HashMap::new(), host: Clock::default() }
    }

    pub fn add_stream(&mut self, name: &str, blocking: bool) -> StreamId {
        self.by_name.insert(name.to_owned(), self.streams.len());
        self.streams.push(Stream { name: name.to_owned(), blocking, tail: Clock::default() });
        self.streams.len() - 1
    }

    pub fn find(&self, name: &str) -> Option<StreamId> {
        self.by_name.get(name).copied()
    }

    pub fn names(&self) -> Vec<&str> {
        self.streams[1..].iter().map(|stream| stream.name.as_str()).collect()
    }

    pub fn describe(&self, stream: StreamId) -> String {
        if stream == 0 { "the default stream".into() } else { format!("stream `{}`", self.streams[stream].name) }
    }

    /// What new work on `stream` would wait for. The default stream and the blocking streams wait for each other.
    pub fn before(&self, stream: StreamId) -> Clock {
        let mut clock = self.host.clone();
        for (id, other) in self.streams.iter().enumerate() {
            if id == stream || (other.blocking && self.streams[stream].blocking && (id == 0 || stream == 0)) {
                clock.join(&other.tail);
            }
        }
        clock
    }

    /// What will have ended once `stream` is empty, without what new work on it would also wait for.
    pub fn own(&self, stream: StreamId) -> Clock {
        let mut clock = self.host.clone();
        clock.join(&self.streams[stream].tail);
        clock
    }

    /// Returns the new work's ticket, and what it waits for.
    pub fn enqueue(&mut self, stream: StreamId, step: usize) -> (Ticket, Clock) {
        let before = self.before(stream);
        let mut tail = before.clone();
        tail.0.resize(self.streams.len(), 0);
        tail.0[stream] += 1;
        let ticket = Ticket { stream, position: tail.0[stream], step };
        self.streams[stream].tail = tail;
        (ticket, before)
    }

    pub fn wait_for(&mut self, stream: StreamId) {
        self.host.join(&self.streams[stream].tail);
    }

    pub fn wait_until(&mut self, clock: &Clock) {
        self.host.join(clock);
    }

    pub fn wait_for_all(&mut self) {
        (0..self.streams.len()).for_each(|stream| self.wait_for(stream));
    }

    pub fn is_idle(&self) -> bool {
        self.streams.iter().all(|stream| self.host.covers(&stream.tail))
    }
}
