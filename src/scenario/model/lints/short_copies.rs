//! A copy or memset whose `bytes` were meant as elements. Part of an array may be moved on purpose, so it is only a
//! mistake once a later step needs the part that was left out.

use std::collections::HashMap;

use crate::backend::Location;
use crate::device::lints::SizedInBytes;
use crate::explain::Names;
use crate::rules::{AllocationId, Context, Mistake, Pointer, Site};
use crate::scenario::model::contents::{Snapshot, was_written_apart};
use crate::scenario::model::memory::Memory;

#[derive(Default)]
pub struct ShortCopies {
    /// Those whose size is an array's number of elements, each with its destination. The bytes left out are marked.
    counted_in_elements: HashMap<Site, (AllocationId, Mistake)>,
    /// For each allocation, the last one that left room for as many elements as it moved bytes, and its size.
    partial: HashMap<AllocationId, (Site, u64)>,
}

impl ShortCopies {
    pub fn note(&mut self, at: Site, call: SizedInBytes, cuda: &Context, names: &Names, memory: &mut Memory) {
        let SizedInBytes { to, from, bytes } = call;
        let Some(destination) = to.place.allocation() else { return };
        if let Some((counted, dtype)) = call.counts_elements(cuda, names) {
            let left_out = |end: Pointer| end.place.moved(bytes as i64).range(bytes * (dtype.size() - 1));
            let ours = memory.eventual(destination, &left_out(to));
            // A step that began just where this one ends shows that the split is meant.
            let is_meant = was_written_apart(&ours, (bytes * (dtype.size() - 1)) as i64);
            let source_has_more = from.is_none_or(|from| {
                let Some(source) = from.place.allocation() else { return false };
                let theirs = memory.eventual(source, &left_out(from));
                let is_unwritten = !theirs.is_empty() && memory.store.uninitialized(&theirs).count() == theirs.len();
                !is_unwritten && (theirs.is_empty() || theirs != ours)
            });
            if source_has_more && !is_meant {
                memory.mark_left_out(destination, &left_out(to), at);
                let is_download = from.is_some() && cuda.allocations.side(to.place) == Some(Location::Host);
                let is_written = memory.store.uninitialized(&ours).next().is_none();
                let may_be_update = bytes == dtype.size() && is_written && !is_download;
                let mistake =
                    Mistake::ElementsForBytes { counted, dtype, bytes, is_memset: from.is_none(), may_be_update };
                self.counted_in_elements.insert(at, (destination, mistake));
                return;
            }
        }
        if call.could_count(cuda, names, to).is_some() {
            self.partial.insert(destination, (at, bytes));
        }
    }

    /// The copy that left out some of `needed`, if one did: its step, its destination and its mistake.
    pub fn blame_left_out(&self, needed: &Snapshot) -> Option<(Site, AllocationId, Mistake)> {
        let at = needed.iter().find_map(|(_, view)| view.left_out_by)?;
        let (destination, mistake) = self.counted_in_elements[&at].clone();
        Some((at, destination, mistake))
    }

    /// The copy that filled only part of an allocation whose unwritten rest is needed, if one did.
    pub fn blame_unwritten(&self, allocation: AllocationId, needed_at: Site) -> Option<(Site, Mistake)> {
        let &(at, bytes) = self.partial.get(&allocation)?;
        Some((at, Mistake::PartlyFilled { allocation, bytes, needed_at }))
    }
}
