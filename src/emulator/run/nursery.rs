//! What a grid keeps about its child launches while it runs. `children` makes them.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::emulator::mistake::Verb;
use crate::emulator::offspring::{Child, Moment, Offspring, ParentAccess, RefusedChild};
use crate::rules::{AllocationId, Shape};

/// Each takes 56 bytes.
const MAX_ACCESSES: usize = 1 << 21;

#[derive(Default)]
pub struct Nursery {
    pub children: Vec<Child>,
    pub refused: BTreeMap<u32, RefusedChild>,
    /// By the address of its arguments, the function and the shape of each launch that has begun.
    pub begun: HashMap<u64, (usize, Shape)>,
    pub streams: u64,
    /// By thread, the last error that it has not fetched, with its line.
    pub errors: HashMap<u32, (u64, u32)>,
    pub accesses: Vec<ParentAccess>,
    is_full: bool,
}

/// The runtime's code for a launch beyond the limit on pending ones.
pub const TOO_MANY_PENDING: u64 = 69;

impl Nursery {
    /// Neighbouring ranges become one.
    pub fn note(&mut self, id: AllocationId, verb: Verb, made: Moment, ranges: impl Iterator<Item = Range<usize>>) {
        self.is_full |= self.accesses.len() >= MAX_ACCESSES;
        for range in ranges.filter(|_| !self.is_full) {
            match self.accesses[made.accesses..].last_mut() {
                Some(last) if last.range == range || last.range.end == range.start => last.range.end = range.end,
                _ => self.accesses.push(ParentAccess { id, range, verb, made }),
            }
        }
    }

    /// A thread that fetches the error of a full pool is taken to deal with it.
    pub fn finish(mut self) -> Offspring {
        let ignored = self.errors.values().filter(|(code, _)| *code == TOO_MANY_PENDING);
        self.refused.extend(ignored.map(|&(_, line)| (line, RefusedChild::TooManyPending)));
        let (refused, accesses) = (self.refused.into_iter().collect(), (!self.is_full).then_some(self.accesses));
        Offspring { children: self.children, refused, accesses, ..Offspring::default() }
    }
}
