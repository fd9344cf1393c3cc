//! An `alloc` that re-points one copy of a pointer behind the backs of the others.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::explain::{Lineage, Names, RootCauses};
use crate::rules::{Access, AllocationId, Context, Intent, Life, Mistake, Operand, Pointer, Site, Space};
use crate::scenario::model::scope::PointerValue;
use crate::scenario::plan::StepId;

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
        self.ever_read.extend(access.allocation().filter(|_| reads));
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
