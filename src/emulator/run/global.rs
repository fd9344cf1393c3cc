//! The allocations that a launch has touched, each fetched from the caller when it first does.

use std::collections::HashMap;

use super::launch::{Stop, Touched};
use crate::emulator::bytes::Bytes;
use crate::emulator::mistake::Memory;
use crate::emulator::region::Region;
use crate::rules::{AllocationId, Context};

/// Gives an allocation's bytes, or `None` if that is too much work.
pub type Fetch<'a> = dyn FnMut(&Context, AllocationId) -> Option<Bytes> + 'a;

pub struct Global<'a> {
    pub cuda: &'a mut Context,
    fetch: &'a mut Fetch<'a>,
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
    pub fn new(cuda: &'a mut Context, fetch: &'a mut Fetch<'a>, constant_variables: &'a [AllocationId]) -> Self {
        let first_own = cuda.allocations.next_id();
        Self { cuda, fetch, constant_variables, regions: Vec::new(), first_own, freed_lines: HashMap::new(), bytes: 0 }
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
            // Its bytes, and a mark for each.
            self.bytes += 2 * allocation.bytes as u64 + size_of::<Region>() as u64;
            let bytes = match id >= self.first_own {
                _ if self.bytes > most_bytes => None,
                true => Some(Bytes::never_written(allocation.bytes as usize)),
                false => (self.fetch)(self.cuda, id),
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
            let held = 2 * region.bytes.data.len() as u64 + size_of::<Region>() as u64 + region.shadow.bytes();
            self.bytes = self.bytes.saturating_sub(held);
        }
    }

    pub fn into_touched(self) -> Vec<Touched> {
        let touched = |region: Box<Region>| match *region {
            Region { memory: Memory::Global(id), bytes, read, written, is_only_atomic, float_sizes, .. } => {
                Some(Touched { id, bytes, read, written, is_only_atomic, float_sizes })
            }
            _ => None,
        };
        self.regions.into_iter().flatten().filter_map(touched).collect()
    }
}
