//! One stream, and the device events that time the work queued on it.
#![expect(unsafe_code, reason = "launches a kernel")]

use std::time::Duration;

use super::driver::{Event, Function, Result, Stream};
use super::kernels::ONE_THREAD;

/// From this size, work is worth the delay of timing it precisely.
const HOLD_FROM_BYTES: u64 = 1 << 20;
/// About 20 µs: enough for the host to queue an event, the work and another event.
const HOLD_CYCLES: u64 = 40_000;

pub struct Timeline {
    stream: Stream,
    hold: Function,
    events: Vec<Event>,
    recorded: usize,
    /// For each timed piece of work, the event after it. The event before that one is its start.
    ends: Vec<usize>,
    /// Whether the stream's last item is an event, which the next piece of work can then start from.
    ends_in_event: bool,
}

impl Timeline {
    pub fn new(hold: Function) -> Result<Self> {
        Ok(Self {
            stream: Stream::new(false)?,
            hold,
            events: Vec::new(),
            recorded: 0,
            ends: Vec::new(),
            ends_in_event: false,
        })
    }

    pub fn untimed(&mut self) -> &Stream {
        self.ends_in_event = false;
        &self.stream
    }

    /// Queues `work`, which touches about `bytes`, between two events.
    pub fn timed(&mut self, bytes: u64, work: impl FnOnce(&Stream) -> Result<()>) -> Result<()> {
        if bytes >= HOLD_FROM_BYTES {
            let hold = self.hold;
            // SAFETY: `hold` takes a cycle count and touches no memory.
            unsafe { self.untimed().launch(hold, ONE_THREAD, &[HOLD_CYCLES]) }?;
        }
        if !self.ends_in_event {
            self.record()?;
        }
        work(self.untimed())?;
        self.record()?;
        self.ends.push(self.recorded - 1);
        Ok(())
    }

    /// Waits once for everything, and returns the time of each timed piece of work.
    pub fn finish(&mut self) -> Result<Vec<Duration>> {
        let ends = std::mem::take(&mut self.ends);
        self.recorded = 0;
        self.untimed().synchronize()?;
        ends.into_iter().map(|end| self.events[end].since(&self.events[end - 1])).collect()
    }

    pub fn time_one(&mut self, bytes: u64, work: impl FnOnce(&Stream) -> Result<()>) -> Result<Duration> {
        self.timed(bytes, work)?;
        Ok(self.finish()?.pop().unwrap_or_default())
    }

    fn record(&mut self) -> Result<()> {
        if self.recorded == self.events.len() {
            self.events.push(Event::new()?);
        }
        self.stream.record(&self.events[self.recorded])?;
        self.recorded += 1;
        self.ends_in_event = true;
        Ok(())
    }
}
