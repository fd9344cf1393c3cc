//! Lends arrays to a closed library, such as cuBLAS, that runs on the same GPU.
//!
//! The library gets a copy of each, whose address stays the same from call to call, since its descriptors keep addresses.
//! What it wrote is what differs from the original afterwards.

use std::collections::{BTreeMap, HashMap};

use super::job::is_usable;
use crate::backend::Result;
use crate::backend::card::{CardMemory, Side};
use crate::device::memory::{Backing, DeviceMemory};
use crate::emulator::Touched;
use crate::rules::{AllocationId, Context, Place};
use crate::screen::{Array, Detail, Screen};

pub type LibraryCopies = HashMap<AllocationId, CardMemory>;

/// One call of a library.
pub struct Loan<'a> {
    screen: &'a Screen,
    copies: &'a mut LibraryCopies,
    /// Each with whether the call may write it.
    arrays: BTreeMap<AllocationId, bool>,
    tables: Vec<CardMemory>,
}

impl<'a> Loan<'a> {
    pub(super) fn new(screen: &'a Screen, copies: &'a mut LibraryCopies, cuda: &Context) -> Self {
        copies.retain(|&id, _| cuda.allocations[id].is_live());
        Self { screen, copies, arrays: BTreeMap::new(), tables: Vec::new() }
    }

    /// Gives the address that the library is to have. `None` if that is no memory that a kernel may use.
    pub fn lend(&mut self, cuda: &Context, place: Place, may_write: bool) -> Result<Option<u64>> {
        let Some(id) = place.allocation().filter(|&id| is_usable(&cuda.allocations[id])) else { return Ok(None) };
        if !self.copies.contains_key(&id) {
            // The library may reach managed memory from the host, as it does to give a result.
            let side = if cuda.allocations[id].space.is_host_visible() { Side::Host } else { Side::Device };
            self.copies.insert(id, CardMemory::on(side, &self.screen.card, cuda.allocations[id].bytes as u64)?);
        }
        *self.arrays.entry(id).or_default() |= may_write;
        Ok(Some(self.copies[&id].address.wrapping_add_signed(place.offset)))
    }

    /// Puts addresses that `lend` gave in an array on the GPU, and gives that one's.
    pub fn table(&mut self, addresses: &[u64]) -> Result<u64> {
        let table = CardMemory::new(&self.screen.card, size_of_val(addresses) as u64)?;
        self.screen.card.upload(table.address, bytemuck::cast_slice(addresses))?;
        Ok(self.tables.push_mut(table).address)
    }

    /// Where an address of the library's lies in the program's own memory.
    pub fn place_of(&self, address: u64) -> Option<Place> {
        let (&id, copy) = self.copies.iter().find(|(_, copy)| address.wrapping_sub(copy.address) < copy.bytes)?;
        Some(Place::start_of(id).moved((address - copy.address) as i64))
    }

    pub fn is_empty(&self) -> bool {
        self.arrays.is_empty()
    }

    /// Gives what the call wrote. As after a launch, that has yet to be committed.
    pub fn run(
        &mut self,
        (memory, cuda, backing): (&mut DeviceMemory, &Context, &mut dyn Backing),
        call: impl FnOnce(),
    ) -> Result<Vec<Touched>> {
        for (&id, &may_write) in &self.arrays {
            memory.send_to_card(cuda, backing, &self.screen.card, id)?;
            if !may_write {
                self.copies[&id].copy_from(memory.on_card(id))?;
            }
        }
        let watched = Vec::from_iter(self.arrays.iter().filter(|(_, may_write)| **may_write).map(|(&id, _)| Array {
            id,
            start: 0,
            data: self.copies[&id].address,
            original: memory.on_card(id).address,
            bytes: cuda.allocations[id].bytes as u64,
            detail: Detail::OPAQUE,
            has_shadow: true,
            undefined: memory.undefined_bytes(id),
        }));
        let touched = self.screen.watch(&watched, call)?;
        for Touched { id, written, .. } in &touched {
            memory.on_card(*id).copy_from(&self.copies[id])?;
            memory.take_from_card(*id, None, written);
        }
        Ok(touched)
    }
}
