//! What all the blocks of a launch share.

use std::collections::HashMap;
use std::rc::Rc;

use super::global::Global;
use super::launch::{EmulatorBudget, Launch, Stop};
use crate::emulator::bytes::Bytes;
use crate::emulator::log::Log;
use crate::emulator::mistake::{Thread, Verb};
use crate::emulator::pattern::Pattern;
use crate::emulator::program::Program;
use crate::emulator::races::{Channels, Conflict, Records};
use crate::emulator::traffic::{Traffic, TrafficSpace};

pub struct Grid<'a> {
    pub program: &'a Program,
    pub launch: &'a Launch<'a>,
    pub budget: &'a mut EmulatorBudget,
    pub arguments: Bytes,
    pub global: Global<'a>,
    pub records: Records,
    /// Each block's index, in the order that they started. Their threads are numbered in that order too.
    pub started: Vec<[u32; 3]>,
    pub channels: Channels,
    /// By instruction.
    pub sites: Vec<Option<Box<MemorySite>>>,
    /// Of instructions in a header's function that was not inlined, by the caller's line.
    pub callers_traffic: HashMap<(u32, TrafficSpace, Verb), Traffic>,
    /// Only ever a buffer, kept to save allocating.
    pub conflicts: Vec<Conflict>,
    pub log: Log,
    pub output: Vec<u8>,
    pub assertions: Vec<u8>,
    pub has_async_copy: bool,
    pub stop: Option<Stop>,
    pub has_dropped_threads: bool,
    /// Some lanes were left out of an access, as when they are out of bounds.
    pub has_refused_lanes: bool,
    pub is_inexact: bool,
    /// Registers, stacks and shared memory.
    pub resident_bytes: u64,
    /// How many times memory has been written, to tell progress from spinning.
    pub changes: u64,
    /// A thread has looked at a flag and found it as before.
    pub is_polling: bool,
    pub clock: Clock,
    /// The size and the line of a `malloc` that gave null.
    pub failed_malloc: Option<(u64, u32)>,
    /// For each backward branch, how many instructions were left when it was last taken.
    pub loops: Vec<u64>,
}

/// What is kept for an instruction that reaches global or shared memory.
pub struct MemorySite {
    pub pattern: Rc<Pattern>,
    pub verb: Verb,
    /// By `TrafficSpace`.
    pub traffic: [Traffic; 2],
}

/// It runs faster the more it is read, so that a kernel which waits for it is soon done.
#[derive(Default)]
pub struct Clock {
    pub now: u64,
    readings: u64,
}

impl Clock {
    pub fn read(&mut self) -> u64 {
        self.readings += 1;
        self.now = self.now.wrapping_add(self.readings);
        self.now
    }
}

impl Grid<'_> {
    pub fn thread(&self, number: u32) -> Thread {
        let (block, index) = (number / self.records.block_threads, number % self.records.block_threads);
        Thread { index: unflatten(index.into(), self.launch.shape.block), block: self.started[block as usize] }
    }

    pub fn used_bytes(&self) -> u64 {
        self.global.bytes + self.channels.bytes + self.resident_bytes + size_of_val(&self.started[..]) as u64
    }

    /// The first reason stands.
    pub fn halt(&mut self, stop: Stop) {
        self.stop.get_or_insert(stop);
    }
}

pub fn unflatten(number: u64, extents: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = extents.map(u64::from);
    [number % x, number / x % y, number / x / y].map(|index| index as u32)
}
