//! Live allocations that no pointer leads to any more.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::device::lints;
use crate::rules::{AllocationId, Context, Life, Loss, Mistake, Operand, Site};
use crate::scenario::model::memory::Memory;
use crate::scenario::model::scope::Scope;
use crate::scenario::plan::StepId;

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
        memory: &mut Memory,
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

    fn reachable(&self, cuda: &Context, scope: &Scope, memory: &mut Memory) -> HashSet<AllocationId> {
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
