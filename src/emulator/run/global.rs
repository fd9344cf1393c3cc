//! The allocations that a launch has touched, each fetched from the caller when it first does.

use std::collections::HashMap;

use super::launch::{Stop, Touched};
use crate::emulator::bytes::{Bytes, Mark};
use crate::emulator::memory::{GlobalMemory, PAGE_BYTES, PageMarks};
use crate::emulator::mistake::Memory;
use crate::emulator::region::Region;
use crate::rules::{AllocationId, Context};

pub struct Global<'a> {
    pub cuda: &'a mut Context,
    memory: &'a mut dyn GlobalMemory,
    constant_variables: &'a [AllocationId],
    /// By allocation.
    regions: Vec<Option<Box<Region>>>,
    /// Those from here on were made by this launch.
    first_own: AllocationId,
    pub freed_lines: HashMap<AllocationId, u32>,
    pub bytes: u64,
}

pub enum Closed {
    Freed,
    HostMemory,
    Stop(Stop),
}

impl<'a> Global<'a> {
    pub fn new(
        cuda: &'a mut Context,
        memory: &'a mut dyn GlobalMemory,
        constant_variables: &'a [AllocationId],
    ) -> Self {
        let first_own = cuda.allocations.next_id();
        Self { cuda, memory, constant_variables, regions: Vec::new(), first_own, freed_lines: HashMap::new(), bytes: 0 }
    }

    #[inline]
    pub fn opened(&mut self, id: AllocationId) -> Option<&mut Region> {
        self.regions.get_mut(id.index())?.as_deref_mut()
    }

    pub fn open(&mut self, id: AllocationId, most_bytes: u64) -> Result<&mut Region, Closed> {
        if self.opened(id).is_none() {
            let allocation = &self.cuda.allocations[id];
            let is_pageable = allocation.is_unmapped_for_kernels();
            if !allocation.is_live() {
                return Err(Closed::Freed);
            } else if is_pageable && !self.cuda.platform.kernels_reach_pageable_memory() {
                return Err(Closed::HostMemory);
            }
            // A mark for each byte.
            self.bytes += allocation.bytes as u64 + size_of::<Region>() as u64;
            let bytes = match id >= self.first_own {
                _ if self.bytes > most_bytes => None,
                true => Some(Bytes::never_written(allocation.bytes as usize)),
                false => self.borrow(id),
            };
            let bytes = bytes.ok_or(Closed::Stop(Stop::OutOfMemory))?;
            self.regions.resize_with(self.regions.len().max(id.index() + 1), || None);
            let region = Region::new(Memory::Global(id), bytes, self.constant_variables.contains(&id));
            self.regions[id.index()] = Some(Box::new(region));
        }
        Ok(self.opened(id).expect("it was just opened"))
    }

    pub fn close(&mut self, id: AllocationId, line: u32) {
        self.freed_lines.insert(id, line);
        if let Some(region) = self.regions.get_mut(id.index()).and_then(Option::take) {
            let held = region.bytes.data.len() as u64 + size_of::<Region>() as u64 + region.shadow.bytes();
            self.bytes = self.bytes.saturating_sub(held);
        }
    }

    fn borrow(&mut self, id: AllocationId) -> Option<Bytes> {
        let mut bytes = Bytes::defined(self.memory.lend(self.cuda, id)?);
        for start in (0..bytes.data.len()).step_by(PAGE_BYTES) {
            let page = start..bytes.data.len().min(start + PAGE_BYTES);
            match self.memory.page_in(self.cuda, id, start / PAGE_BYTES, &mut bytes.data[page.clone()])? {
                PageMarks::Uniform(mark) => bytes.mark(page, mark),
                PageMarks::Mixed(marks) => page.zip(marks).for_each(|(at, mark)| bytes.mark(at..at + 1, mark)),
            }
        }
        Some(bytes)
    }

    pub fn into_touched(mut self) -> Vec<Touched> {
        for id in Vec::from_iter(self.cuda.allocations.iter().skip(self.first_own.index()).map(|(id, _)| id)) {
            let _ = self.open(id, u64::MAX);
        }
        let touched = |region: Box<Region>| {
            let Region { memory: Memory::Global(id), bytes, read, written, is_only_atomic, float_sizes, .. } = *region
            else {
                return None;
            };
            let mut undefined = Vec::new();
            for range in written.ranges() {
                let mut at = range.start;
                for run in bytes.marks(range).chunk_by(|a, b| a == b) {
                    if run[0] != Mark::DEFINED {
                        undefined.push((at..at + run.len(), run[0]));
                    }
                    at += run.len();
                }
            }
            Some(Touched { id, data: bytes.data, read, written, undefined, is_only_atomic, float_sizes })
        };
        self.regions.into_iter().flatten().filter_map(touched).collect()
    }
}
