//! Mistakes that only a scenario's names and recipes give away, and that may take the whole scenario to show: leaks,
//! re-pointed copies of a pointer, and short copies. The rules that programs share are in `device::lints`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::memory::ModelMemory;
use super::recipes::{Snapshot, was_written_apart};
use super::scope::{PointerValue, Scope};
use crate::backend::Location;
use crate::device::lints::{self, SizedInBytes};
use crate::explain::{Lineage, Names, RootCauses};
use crate::rules::{Access, AllocationId, Context, Intent, Life, Loss, Mistake, Operand, Pointer, Site, Space};
use crate::scenario::plan::StepId;

/// Live allocations that no pointer leads to any more.
#[derive(Default)]
pub struct Leaks {
    /// For each allocation, the last name that let go of it, and when.
    dropped: HashMap<AllocationId, (Site, Operand)>,
    /// For each allocation, those in which a pointer to it was ever stored.
    holders: BTreeMap<AllocationId, BTreeSet<AllocationId>>,
}

impl Leaks {
    pub fn note_dropped(&mut self, allocation: AllocationId, at: Site, name: Operand) {
        self.dropped.insert(allocation, (at, name));
    }

    pub fn note_stored(&mut self, allocation: AllocationId, holder: AllocationId) {
        self.holders.entry(allocation).or_default().insert(holder);
    }

    pub fn ever_stored(&self) -> impl Iterator<Item = AllocationId> {
        self.holders.keys().copied()
    }

    /// Each leak but those of `explained`, with the step that lost the last pointer.
    pub fn find(
        &self,
        cuda: &Context,
        scope: &Scope,
        memory: &mut ModelMemory,
        explained: &HashSet<AllocationId>,
    ) -> Vec<(Site, Mistake)> {
        let reachable = self.reachable(cuda, scope, memory);
        let is_leaked = |id: AllocationId| !reachable.contains(&id) && cuda.allocations[id].is_live();
        // What only a leaked block points to is lost because of that block.
        let is_cause = |id: AllocationId| !self.holders_of(id).any(|holder| holder < id && is_leaked(holder));
        let ids = cuda.allocations.iter().map(|(id, _)| id);
        let leaks = ids.filter(|&id| is_leaked(id) && is_cause(id) && !explained.contains(&id));
        leaks.filter_map(|id| self.last_loss(cuda, id)).collect()
    }

    fn holders_of(&self, id: AllocationId) -> impl Iterator<Item = AllocationId> {
        self.holders.get(&id).into_iter().flatten().copied()
    }

    fn reachable(&self, cuda: &Context, scope: &Scope, memory: &mut ModelMemory) -> HashSet<AllocationId> {
        let named = scope.variables.values().filter_map(|variable| variable.value.place.allocation());
        let roots = named.chain(scope.symbols.values().chain(&scope.unnamed_variables).copied());
        let mut ever_held: HashMap<AllocationId, Vec<AllocationId>> = HashMap::new();
        for (&held, holders) in &self.holders {
            holders.iter().for_each(|&holder| ever_held.entry(holder).or_default().push(held));
        }
        let pointers_in = |id| {
            let contents = memory.eventual(id, &cuda.allocations[id].whole());
            let mut held = Vec::from_iter(memory.store.pointers(&contents).filter_map(|it| it.place.allocation()));
            // Where the contents are in doubt, a pointer that was once there may still be.
            if memory.store.has_doubt(&contents, cuda.allocations[id].bytes) {
                held.extend(ever_held.get(&id).into_iter().flatten());
            }
            held.into_iter()
        };
        lints::reachable(cuda, roots, pointers_in).collect()
    }

    fn last_loss(&self, cuda: &Context, allocation: AllocationId) -> Option<(Site, Mistake)> {
        let by_name = self.dropped.get(&allocation).map(|&(at, name)| (at, Loss::Repointed(name)));
        let by_holder = self.holders_of(allocation).filter_map(|holder| match cuda.allocations[holder].life {
            Life::Freed { at, .. } => Some((at, Loss::HolderFreed(holder))),
            _ => Some((cuda.allocations[holder].last_write?, Loss::HolderOverwritten(holder))),
        });
        let (at, how) = by_holder.chain(by_name).max_by_key(|&(at, _)| StepId::from(at))?;
        Some((at, Mistake::Leak { allocation, how }))
    }
}

/// Each `alloc` that re-points one copy of a pointer and leaves the others as they were.
#[derive(Default)]
pub struct Repointings {
    /// By the lineage that the re-pointed name belonged to.
    all: BTreeMap<Lineage, Repointing>,
    ever_read: HashSet<AllocationId>,
    /// Those that `let` gave another name.
    named_again: HashSet<AllocationId>,
    first_read_unwritten: HashMap<AllocationId, StepId>,
}

struct Repointing {
    at: Site,
    old: Option<AllocationId>,
    fresh: AllocationId,
    /// The name was a copy that nothing had used: all it did was get re-pointed, like an argument passed by value.
    was_unused_copy: bool,
    /// A later use of another copy: the first that read it after the fresh memory was written, or else the first.
    other_use: Option<(Operand, StepId)>,
    read_stale: bool,
    /// One step used both, so the program knows that they differ.
    is_deliberate: bool,
    is_blamed: bool,
}

impl Repointings {
    pub fn note_repointed(&mut self, at: Site, old: PointerValue, fresh: AllocationId, was_unused_copy: bool) {
        self.all.entry(old.lineage).or_insert(Repointing {
            at,
            old: old.place.allocation(),
            fresh,
            was_unused_copy,
            other_use: None,
            read_stale: false,
            is_deliberate: false,
            is_blamed: false,
        });
    }

    pub fn note_use(&mut self, step: StepId, access: &Access, cuda: &Context, names: &Names) {
        let (operand, reads) = (access.pointer.operand, access.intent == Intent::Read);
        if reads {
            self.ever_read.extend(access.allocation());
        }
        let Some(repointing) = self.all.get_mut(&names.operand(operand).lineage) else { return };
        let is_stale = reads && cuda.allocations[repointing.fresh].last_write.is_some();
        if repointing.other_use.is_none() || (is_stale && !repointing.read_stale) {
            repointing.other_use = Some((operand, step));
        }
        repointing.read_stale |= is_stale;
    }

    /// All the pointers that one step used.
    pub fn note_used_together(&mut self, pointers: &[Pointer], names: &Names) {
        let allocations: HashSet<AllocationId> = pointers.iter().filter_map(|it| it.place.allocation()).collect();
        for pointer in pointers {
            if let Some(repointing) = self.all.get_mut(&names.operand(pointer.operand).lineage) {
                repointing.is_deliberate |= allocations.contains(&repointing.fresh);
            }
        }
    }

    pub fn note_named(&mut self, allocation: AllocationId) {
        self.named_again.insert(allocation);
    }

    pub fn note_maybe_read(&mut self, allocation: AllocationId) {
        self.ever_read.insert(allocation);
    }

    pub fn note_read_unwritten(&mut self, allocation: AllocationId, step: StepId) {
        self.first_read_unwritten.entry(allocation).or_insert(step);
    }

    /// The `alloc` that went into another copy of this null pointer, if one did.
    pub fn blame_null(&mut self, null: Pointer, used_at: Site, names: &Names) -> Option<(Site, Mistake)> {
        let repointing = self.all.get_mut(&names.operand(null.operand).lineage)?;
        repointing.is_blamed = true;
        Some((repointing.at, Mistake::CopyStillNull { fresh: repointing.fresh, other: null.operand, used_at }))
    }

    /// Records the copies that were used as if they had moved too. Gives each allocation that a re-pointing explains.
    pub fn finish(&self, cuda: &Context, names: &Names, causes: &mut RootCauses) -> HashSet<AllocationId> {
        let mut explained = HashSet::new();
        for repointing in self.all.values() {
            let fresh = repointing.fresh;
            if repointing.is_blamed {
                explained.insert(fresh);
            } else if let Some((other, used_at)) = self.confused_use(repointing, cuda, names) {
                explained.insert(fresh);
                if let Some(&step) = self.first_read_unwritten.get(&fresh) {
                    causes.withdraw_uninitialized_read(step.into());
                }
                causes.record(repointing.at, Mistake::CopyStillOld { fresh, other, used_at: used_at.into() }, names);
            }
        }
        explained
    }

    /// Keeping the old block under a second name is a fair thing to do, so there must be a sign of confusion.
    fn confused_use(&self, repointing: &Repointing, cuda: &Context, names: &Names) -> Option<(Operand, StepId)> {
        let (other, used_at) = repointing.other_use.filter(|_| !repointing.is_deliberate)?;
        let (old, fresh) = (&cuda.allocations[repointing.old?], &cuda.allocations[repointing.fresh]);
        if matches!(old.life, Life::Freed { at, .. } if StepId::from(at) < used_at) {
            return None;
        }
        // A name that hands each allocation on to another is a temporary.
        let is_handed_on = self.named_again.contains(&repointing.fresh);
        let is_borrowed = names.allocation(repointing.old?).name != names.allocation(repointing.fresh).name;
        let seems_made_managed = is_borrowed && (old.space, fresh.space) == (Space::Host, Space::Managed);
        let is_write_only = old.space != fresh.space && !self.ever_read.contains(&repointing.fresh);
        let seems_converted = !is_handed_on && (seems_made_managed || is_write_only);
        let reads_old_for_new = repointing.read_stale && (repointing.was_unused_copy || seems_converted);
        let first_read = self.first_read_unwritten.get(&repointing.fresh);
        let writes_old_for_new = fresh.last_write.is_none() && first_read.is_some_and(|&step| step > used_at);
        (reads_old_for_new || writes_old_for_new).then_some((other, used_at))
    }
}

/// Copies and memsets whose `bytes` were meant as elements. Part of an array may be moved on purpose, so each is only a
/// mistake once a later step needs the part that it left out.
#[derive(Default)]
pub struct ShortCopies {
    /// Those whose size is an array's number of elements, each with its destination. The bytes left out are marked.
    counted_in_elements: HashMap<Site, (AllocationId, Mistake)>,
    /// For each allocation, the last one that left room for as many elements as it moved bytes, and its size.
    partial: HashMap<AllocationId, (Site, u64)>,
}

impl ShortCopies {
    pub fn note(&mut self, at: Site, call: SizedInBytes, cuda: &Context, names: &Names, memory: &mut ModelMemory) {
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
