//! Where allocations lie in the host's own address space. Only a front end that runs real host code has any.

use std::ops::Range;

use rangemap::RangeMap;

use super::access::Place;
use super::ids::AllocationId;

/// Where Linux puts the stack, the heap, libraries and mappings.
pub const HOST_ADDRESSES: Range<u64> = 1 << 40..1 << 47;

#[derive(Debug, Default)]
pub struct HostAddresses {
    /// Each allocation with its start.
    reaches: RangeMap<u64, (AllocationId, u64)>,
    /// It stands for all other host memory, and its offsets are addresses.
    pub elsewhere: Option<AllocationId>,
}

impl HostAddresses {
    /// Addresses within `reach` are taken to derive from the allocation, even outside its bytes.
    pub fn add(&mut self, id: AllocationId, start: u64, reach: Range<u64>) {
        if !reach.is_empty() {
            self.reaches.insert(reach, (id, start));
        }
    }

    pub fn remove(&mut self, reach: Range<u64>) {
        if !reach.is_empty() {
            self.reaches.remove(reach);
        }
    }

    pub fn place(&self, address: u64) -> Option<Place> {
        let elsewhere = self.elsewhere.filter(|_| HOST_ADDRESSES.contains(&address))?;
        let (id, start) = self.reaches.get(&address).copied().unwrap_or((elsewhere, 0));
        Some(Place::start_of(id).moved(address.wrapping_sub(start) as i64))
    }
}
