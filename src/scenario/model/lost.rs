//! Mistakes that only show over the whole scenario: a pointer re-pointed behind its copies' backs, and leaks.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::access::Intent;
use super::allocation::{Allocation, Life};
use super::pointers::{PointerValue, Target};
use super::{Model, Subject};
use crate::scenario::finding::{Finding, FindingKind, Severity};

#[derive(Default)]
pub struct Tracker {
    lineages: usize,
    /// By the lineage that the re-pointed name belonged to.
    repointings: BTreeMap<usize, Repointing>,
    /// The lineages and allocations that the current step touched.
    touched: Vec<(usize, Option<usize>)>,
    /// For each allocation, the last name that let go of it, and when.
    dropped: HashMap<usize, (String, usize)>,
    /// For each allocation, those in which a pointer to it was stored.
    stored_in: HashMap<usize, HashSet<usize>>,
    uninitialized_at: HashMap<usize, usize>,
}

struct Repointing {
    old: Option<usize>,
    fresh: usize,
    /// The name was a copy that nothing had used: all it did was get re-pointed, like an argument passed by value.
    was_unused_copy: bool,
    /// The first later use of another copy, and whether any read one after the fresh memory was written.
    other_use: Option<(String, usize)>,
    read_stale: bool,
    /// One step used both, so the program knows that they differ.
    is_deliberate: bool,
    is_blamed: bool,
}

impl Tracker {
    pub fn new_lineage(&mut self) -> usize {
        self.lineages += 1;
        self.lineages
    }

    pub fn note_repointed(&mut self, old: PointerValue, fresh: usize, was_unused_copy: bool) {
        let repointing = Repointing {
            old: old.allocation,
            fresh,
            was_unused_copy,
            other_use: None,
            read_stale: false,
            is_deliberate: false,
            is_blamed: false,
        };
        self.repointings.entry(old.lineage).or_insert(repointing);
    }

    pub fn note_dropped(&mut self, allocation: usize, name: &str, step: usize) {
        self.dropped.insert(allocation, (name.to_owned(), step));
    }

    pub fn note_stored(&mut self, allocation: usize, container: usize) {
        self.stored_in.entry(allocation).or_default().insert(container);
    }

    pub fn ever_stored(&self) -> impl Iterator<Item = usize> {
        self.stored_in.keys().copied()
    }

    pub fn note_uninitialized(&mut self, allocation: usize, step: usize) {
        self.uninitialized_at.entry(allocation).or_insert(step);
    }

    pub fn end_step(&mut self) {
        let touched = std::mem::take(&mut self.touched);
        let allocations: HashSet<usize> = touched.iter().filter_map(|(_, allocation)| *allocation).collect();
        for (lineage, _) in touched {
            if let Some(repointing) = self.repointings.get_mut(&lineage) {
                repointing.is_deliberate |= allocations.contains(&repointing.fresh);
            }
        }
    }
}

impl Model {
    pub(super) fn note_use(&mut self, target: &Target, intent: Intent) {
        let Some(value) = target.value else { return };
        self.lost.touched.push((value.lineage, value.allocation));
        if let Some(id) = value.allocation {
            self.allocations[id].was_read |= intent == Intent::Read;
        }
        if let Some(repointing) = self.lost.repointings.get_mut(&value.lineage) {
            let is_stale = intent == Intent::Read && self.allocations[repointing.fresh].last_write.is_some();
            if repointing.other_use.is_none() || (is_stale && !repointing.read_stale) {
                repointing.other_use = Some((target.text.clone(), self.step));
            }
            repointing.read_stale |= is_stale;
        }
    }

    /// Whether a null `target` is explained by an `alloc` that went into another copy of it.
    pub(super) fn blame_repointing(&mut self, lineage: usize, target: &Target) -> bool {
        let Some(repointing) = self.lost.repointings.get_mut(&lineage) else { return false };
        repointing.is_blamed = true;
        let fresh = &self.allocations[repointing.fresh];
        let (name, other) = (&fresh.name, &target.text);
        let finding = Finding {
            kind: FindingKind::PointerRepointed,
            severity: Severity::Error,
            step: fresh.step.unwrap_or_default(),
            message: format!(
                "This allocation changes `{name}` alone. `{other}` is a separate copy of that pointer, made earlier, so it is still null when step {} uses it. This is what happens when a function allocates into a pointer that it took by value.",
                self.step
            ),
            fix: format!(
                "Hand the new pointer on: set `{other}` from `{name}` after the allocation. In C++, return it, or take a pointer to the pointer."
            ),
        };
        self.report(Subject::Lineage(lineage), finding);
        true
    }

    pub(super) fn report_lost_pointers(&mut self) {
        let mut explained = HashSet::new();
        for (lineage, repointing) in std::mem::take(&mut self.lost.repointings) {
            if repointing.is_blamed || self.report_stale_copy(lineage, &repointing) {
                explained.insert(repointing.fresh);
            }
        }
        let reachable = self.reachable();
        let is_leaked = |id: usize| !reachable.contains(&id) && self.allocations[id].life == Life::Live;
        // What only a leaked block points to is lost because of that block.
        let is_cause = |id: usize| {
            !self
                .lost
                .stored_in
                .get(&id)
                .is_some_and(|holders| holders.iter().any(|&holder| holder < id && is_leaked(holder)))
        };
        let leaks: Vec<usize> = (0..self.allocations.len())
            .filter(|&id| is_leaked(id) && is_cause(id) && !explained.contains(&id))
            .collect();
        leaks.into_iter().for_each(|id| self.report_leak(id));
    }

    fn report_stale_copy(&mut self, lineage: usize, repointing: &Repointing) -> bool {
        let Some((other, used_at)) = repointing.other_use.as_ref().filter(|_| !repointing.is_deliberate) else {
            return false;
        };
        let fresh = &self.allocations[repointing.fresh];
        let was_freed_first = |old: &&Allocation| matches!(old.life, Life::FreedAt(step) if step < *used_at);
        let Some(old) = repointing.old.map(|id| &self.allocations[id]).filter(|old| !was_freed_first(old)) else {
            return false;
        };
        let read_unwritten = self.lost.uninitialized_at.get(&repointing.fresh).copied();
        // Keeping the old block under a second name is a fair thing to do, so there must be a sign of confusion.
        let is_confused = (repointing.read_stale
            && (repointing.was_unused_copy || (!fresh.was_read && old.space != fresh.space)))
            || (read_unwritten.is_some_and(|step| step > *used_at) && fresh.last_write.is_none());
        if !is_confused {
            return false;
        }
        let (name, space) = (&fresh.name, fresh.space);
        let finding = Finding {
            kind: FindingKind::PointerRepointed,
            severity: Severity::Error,
            step: fresh.step.unwrap_or_default(),
            message: format!(
                "An allocator does not convert the memory that `{name}` pointed to: it makes new {space} memory and re-points `{name}` at it. `{other}` still points at the old memory, so step {used_at} and the steps that use `{name}` work on two different places, with no error."
            ),
            fix: format!("Allocate first, and then use `{name}` for every access, on the host and in kernels."),
        };
        self.findings
            .retain(|other| !(other.kind == FindingKind::UninitializedRead && Some(other.step) == read_unwritten));
        self.report(Subject::Lineage(lineage), finding);
        true
    }

    fn reachable(&mut self) -> HashSet<usize> {
        let named = self.variables.values().filter_map(|variable| variable.value?.allocation);
        let mut frontier: Vec<usize> = named.chain(self.symbols.values().copied()).collect();
        let mut held_by: HashMap<usize, Vec<usize>> = HashMap::new();
        for (&held, holders) in &self.lost.stored_in {
            holders.iter().for_each(|&holder| held_by.entry(holder).or_default().push(held));
        }
        let mut reachable = HashSet::new();
        while let Some(id) = frontier.pop() {
            let allocation = &self.allocations[id];
            if !reachable.insert(id) || allocation.life != Life::Live {
                continue;
            }
            let contents = self.store.snapshot(&allocation.contents, &(0..allocation.bytes));
            frontier.extend(self.store.pointers(&contents).filter_map(|pointer| pointer.allocation));
            // Where the contents are in doubt, a pointer that was once there may still be.
            if self.store.has_doubt(&contents, allocation.bytes) {
                frontier.extend(held_by.get(&id).into_iter().flatten());
            }
        }
        reachable
    }

    fn report_leak(&mut self, id: usize) {
        let by_name = self.lost.dropped.get(&id).map(|(name, step)| (*step, format!("re-points `{name}`, which was")));
        let by_holder =
            self.lost.stored_in.get(&id).into_iter().flatten().map(|&holder| &self.allocations[holder]).map(|holder| {
                match holder.life {
                    Life::FreedAt(step) => (step, format!("frees `{}`, which held", holder.name)),
                    _ => (holder.last_write.unwrap_or_default(), format!("overwrites `{}`, which held", holder.name)),
                }
            });
        let Some((step, cause)) = by_name.into_iter().chain(by_holder).max() else { return };
        let allocation = &self.allocations[id];
        let message = format!(
            "This step {cause} the last pointer to {allocation}, {}. Nothing can free that memory now.",
            allocation.size()
        );
        let fix = format!("Free `{}` before this step, or keep another pointer to it.", allocation.name);
        self.report(
            Subject::Allocation(id),
            Finding { kind: FindingKind::Leak, severity: Severity::Warning, step, message, fix },
        );
    }
}
