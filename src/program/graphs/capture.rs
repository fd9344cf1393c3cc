//! The stream captures that are going on. See "Creating a Graph Using Stream Capture" in the CUDA programming guide.
//!
//! A capture begins on one stream, and spreads to each that waits for an event which was recorded in it. Such a stream
//! has a *frontier* in place of a queue: the nodes that its next node will depend on. An event carries a frontier from
//! one stream to another.

use std::collections::{BTreeMap, HashMap};

use crate::program::threads::ThreadNumber;
use crate::rules::{Site, StreamId};

/// A `cudaStreamCaptureMode`. Each capture has one, and so has each thread.
#[derive(Debug, Clone, Copy, Default, PartialEq, strum::FromRepr)]
#[repr(u32)]
pub enum CaptureMode {
    #[default]
    Global,
    ThreadLocal,
    Relaxed,
}

#[derive(Default)]
pub struct Captures {
    /// By number, which counts from 1.
    pub active: BTreeMap<u64, Capture>,
    pub thread_modes: HashMap<ThreadNumber, CaptureMode>,
    begun: u64,
}

pub struct Capture {
    pub graph: u64,
    pub origin: StreamId,
    pub mode: CaptureMode,
    pub thread: ThreadNumber,
    pub began_at: Site,
    /// A call has invalidated it. It takes no more work, and its end gives no graph.
    pub is_broken: bool,
    pub frontiers: BTreeMap<StreamId, Vec<u64>>,
    /// The frontiers that the program has asked for, which it reads in place.
    pub lent: Vec<Vec<u64>>,
}

/// What an event holds once it has been recorded in a capture.
#[derive(Clone)]
pub struct CapturedEvent {
    pub capture: u64,
    pub frontier: Vec<u64>,
}

impl Captures {
    pub fn begin(&mut self, capture: Capture) {
        self.begun += 1;
        self.active.insert(self.begun, capture);
    }

    /// The number of the capture that the stream takes part in.
    pub fn number_of(&self, stream: StreamId) -> Option<u64> {
        self.first(|capture| capture.frontiers.contains_key(&stream))
    }

    pub fn of(&mut self, stream: StreamId) -> Option<&mut Capture> {
        self.active.values_mut().find(|capture| capture.frontiers.contains_key(&stream))
    }

    pub fn first(&self, test: impl Fn(&Capture) -> bool) -> Option<u64> {
        self.all(test).first().copied()
    }

    pub fn all(&self, test: impl Fn(&Capture) -> bool) -> Vec<u64> {
        self.active.iter().filter(|(_, capture)| test(capture)).map(|(&number, _)| number).collect()
    }

    /// Those that forbid the thread what CUDA calls potentially unsafe, such as to allocate or to wait.
    pub fn forbidding(&self, thread: ThreadNumber) -> Vec<u64> {
        use CaptureMode::*;
        let own_mode = self.thread_modes.get(&thread).copied().unwrap_or_default();
        self.all(|capture| match (own_mode, capture.mode) {
            (Relaxed, _) | (_, Relaxed) => false,
            (Global, Global) => true,
            _ => capture.thread == thread,
        })
    }
}

impl Capture {
    /// The addresses of a copy of the stream's frontier, and of as many edges' data, which are all zeros.
    pub fn lend_frontier(&mut self, stream: StreamId) -> [u64; 2] {
        let frontier = &self.frontiers[&stream];
        let mut words = [&frontier[..], &vec![0; frontier.len()]].concat();
        let start = words.as_mut_ptr().expose_provenance() as u64;
        self.lent.push(words);
        if frontier.is_empty() { [0; 2] } else { [start, start + 8 * frontier.len() as u64] }
    }

    /// The stream's next node will depend on these too. It takes part from now on.
    pub fn widen(&mut self, stream: StreamId, nodes: &[u64]) {
        let frontier = self.frontiers.entry(stream).or_default();
        for node in nodes {
            if !frontier.contains(node) {
                frontier.push(*node);
            }
        }
    }
}
