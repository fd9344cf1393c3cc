//! The stores of queued work that the host has not waited for. It knows which bytes they cover, and not their values.
//!
//! A byte belongs to the last store that wrote it. No operation looks at more stores than it affects, so a program may
//! queue any number before it waits.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::emulator::PAGE_BYTES;
use crate::rules::{AllocationId, ByteSet, Clock, StreamId, Ticket};

#[derive(Default)]
pub struct HeldStores {
    /// By number.
    stores: FxHashMap<u64, Store>,
    next_number: u64,
    /// Oldest first. Those that were overwritten are no longer in `stores`.
    by_stream: BTreeMap<StreamId, VecDeque<u64>>,
    /// It has seen none of the stores, but perhaps those of the `unchecked` streams.
    checked_by: Clock,
    unchecked: BTreeSet<StreamId>,
    by_allocation: FxHashMap<AllocationId, Coverage>,
}

struct Store {
    by: Ticket,
    allocation: AllocationId,
    bytes: ByteSet,
    /// The bytes of the pages that it is listed under.
    pages: Vec<Range<usize>>,
}

#[derive(Default)]
struct Coverage {
    bytes: ByteSet,
    /// The start of a page, and the number of a store that wrote to it.
    by_page: BTreeSet<(usize, u64)>,
}

impl HeldStores {
    pub fn is_empty(&self) -> bool {
        self.stores.is_empty()
    }

    /// `None` if there are none.
    pub fn bytes(&self, id: AllocationId) -> Option<&ByteSet> {
        self.by_allocation.get(&id).map(|coverage| &coverage.bytes)
    }

    pub fn add(&mut self, by: Ticket, allocation: AllocationId, bytes: ByteSet) {
        if bytes.is_empty() {
            return;
        }
        self.remove(allocation, &bytes);
        let (number, pages) = (self.next_number, Vec::from_iter(bytes.page_ranges()));
        self.next_number += 1;
        let coverage = self.by_allocation.entry(allocation).or_default();
        coverage.bytes.insert_all(&bytes);
        coverage.by_page.extend(page_starts(&pages).map(|page| (page, number)));
        self.by_stream.entry(by.stream).or_default().push_back(number);
        self.unchecked.insert(by.stream);
        self.stores.insert(number, Store { by, allocation, bytes, pages });
    }

    /// For bytes that something later has overwritten.
    pub fn remove(&mut self, id: AllocationId, bytes: &ByteSet) {
        let Some(coverage) = self.by_allocation.get_mut(&id) else { return };
        if coverage.bytes.first_shared_with(bytes).is_none() {
            return;
        }
        coverage.bytes.remove_all(bytes);
        let listed = bytes.page_ranges().flat_map(|pages| coverage.by_page.range((pages.start, 0)..(pages.end, 0)));
        for number in BTreeSet::from_iter(listed.map(|(_, number)| *number)) {
            let store = self.stores.get_mut(&number).expect("a listed store is held");
            store.bytes.remove_all(bytes);
            if store.bytes.is_empty() {
                self.take(number);
            }
        }
    }

    /// Those that the clock has seen, or all if there is none.
    pub fn take_ended(&mut self, clock: Option<&Clock>) -> Vec<(AllocationId, ByteSet)> {
        let moved = clock.and_then(|clock| clock.differences(&self.checked_by, self.by_stream.len()));
        let (mut streams, mut ended) = (std::mem::take(&mut self.unchecked), Vec::new());
        streams.extend(moved.unwrap_or_else(|| self.by_stream.keys().copied().collect()));
        for stream in streams {
            let Some(queue) = self.by_stream.get_mut(&stream) else { continue };
            // A stream's work ends in order, so only its oldest stores are looked at.
            let is_due = |number: &mut u64| {
                self.stores.get(number).zip(clock).is_none_or(|(store, clock)| clock.has_seen(store.by))
            };
            ended.extend(std::iter::from_fn(|| queue.pop_front_if(is_due)));
            if queue.is_empty() {
                self.by_stream.remove(&stream);
            }
        }
        self.checked_by = clock.cloned().unwrap_or_default();
        ended.into_iter().filter_map(|number| self.take(number)).map(|store| (store.allocation, store.bytes)).collect()
    }

    fn take(&mut self, number: u64) -> Option<Store> {
        let store = self.stores.remove(&number)?;
        let coverage = self.by_allocation.get_mut(&store.allocation)?;
        coverage.bytes.remove_all(&store.bytes);
        for page in page_starts(&store.pages) {
            coverage.by_page.remove(&(page, number));
        }
        if coverage.by_page.is_empty() {
            self.by_allocation.remove(&store.allocation);
        }
        Some(store)
    }
}

fn page_starts(pages: &[Range<usize>]) -> impl Iterator<Item = usize> {
    pages.iter().flat_map(|range| range.clone().step_by(PAGE_BYTES))
}
