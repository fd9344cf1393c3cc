//! A picture of memory after each call, for a diagram to be drawn from. It is the model's, and never an observation.
//!
//! Two rules hold throughout. A value is what memory will hold once the queued work has ended, with what it holds until
//! then beside it. And a call that fails changes nothing.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::names::Names;
use crate::rules::{Allocation, AllocationId, Base, Context, Life, Made, Origin, Place, Space, Type};

/// How many allocations and variables, and how many elements of each allocation, a diagram has room for.
const MAX_ITEMS: usize = 32;
const MAX_VALUES: u64 = 16;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MemoryState {
    /// By name.
    pub variables: Vec<(String, Option<Target>)>,
    pub allocations: Vec<AllocationState>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AllocationState {
    pub id: usize,
    pub name: String,
    pub space: Space,
    pub dtype: Option<Type>,
    pub bytes: i64,
    pub len: u64,
    pub is_variable: bool,
    pub is_constant: bool,
    pub is_freed: bool,
    pub is_registered: bool,
    /// Queued work may still touch it.
    pub is_pending: bool,
    pub values: Vec<ValueState>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ValueState {
    pub text: Option<String>,
    pub certainty: Certainty,
    /// Where it points, if it is a pointer.
    pub target: Option<Target>,
    /// While a write to it is queued: what is usually there until that has run.
    pub until_then: Option<(Option<String>, Certainty)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Certainty {
    Known,
    Typical,
    Unknown,
    Uninitialized,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Target {
    /// `None` is null.
    pub allocation: Option<usize>,
    pub offset: i64,
}

#[derive(Default)]
pub struct Diagram {
    /// Allocations to leave out of the diagram.
    pub hidden: HashSet<AllocationId>,
    /// The rules carry on after a sticky error as if calls worked, so what those calls touch is drawn as it last was.
    last_drawn: HashMap<usize, AllocationState>,
}

impl Diagram {
    /// The allocations to draw, and how many elements of each.
    pub fn shown(&self, cuda: &Context, names: &Names) -> Vec<(AllocationId, u64)> {
        let latest = cuda.allocations.iter().rev().filter(|(id, _)| !self.hidden.contains(id)).take(MAX_ITEMS);
        let shown = Vec::from_iter(latest.filter(|(_, allocation)| exists(allocation)));
        shown.into_iter().rev().map(|(id, _)| (id, len(cuda, names, id).min(MAX_VALUES))).collect()
    }

    /// `values` are those that `shown` asks for.
    pub fn draw(
        &mut self,
        cuda: &Context,
        names: &Names,
        mut variables: Vec<(String, Place)>,
        values: Vec<(AllocationId, Vec<ValueState>)>,
    ) -> MemoryState {
        variables.sort_by(|a, b| a.0.cmp(&b.0));
        variables.truncate(MAX_ITEMS);
        let variables = variables.into_iter().map(|(name, place)| (name, target_of(cuda, place))).collect();

        let mut allocations = Vec::new();
        for (id, values) in values {
            let (allocation, mut state) =
                (&cuda.allocations[id], AllocationState { values, ..describe(cuda, names, id) });
            if cuda.errors.sticky_error().is_some() {
                self.roll_back_after_sticky_error(cuda, allocation, &mut state);
            }
            self.last_drawn.insert(id.index(), state.clone());
            allocations.push(state);
        }
        MemoryState { variables, allocations }
    }

    fn roll_back_after_sticky_error(&self, cuda: &Context, allocation: &Allocation, state: &mut AllocationState) {
        let is_on_device = !allocation.space.is_host_visible();
        if is_on_device && allocation.origin != Origin::Variable {
            for value in state.values.iter_mut().filter(|value| value.certainty != Certainty::Uninitialized) {
                *value = ValueState { text: None, certainty: Certainty::Unknown, target: None, until_then: None };
            }
        }
        if allocation.space == Space::Managed {
            // After a fault the driver may drop managed pages.
            for value in state.values.iter_mut().filter(|value| value.certainty == Certainty::Known) {
                value.certainty = Certainty::Typical;
            }
        }
        // Calls fail only once the error has reached the host.
        if !cuda.errors.has_struck_by(cuda.order.host()) {
            return;
        }
        let Some(last) = self.last_drawn.get(&state.id) else { return };
        state.is_pending = false;
        state.is_registered = last.is_registered;
        let free_has_failed = allocation.space != Space::Host && state.is_freed && !last.is_freed;
        state.is_freed &= !free_has_failed;
        if is_on_device || free_has_failed {
            state.values.clone_from(&last.values);
        }
        for value in &mut state.values {
            value.until_then = None;
        }
    }
}

fn describe(cuda: &Context, names: &Names, id: AllocationId) -> AllocationState {
    let (allocation, name) = (&cuda.allocations[id], names.allocation(id));
    AllocationState {
        id: id.index(),
        name: name.name.clone(),
        space: allocation.space,
        dtype: name.dtype,
        bytes: allocation.bytes,
        len: len(cuda, names, id),
        is_variable: allocation.origin == Origin::Variable,
        is_constant: names.is_constant(id),
        is_freed: !allocation.is_live(),
        is_registered: !allocation.registered.is_empty(),
        is_pending: cuda.pending.users(id).any(|(ticket, _)| !cuda.order.host().has_seen(ticket)),
        values: Vec::new(),
    }
}

fn len(cuda: &Context, names: &Names, id: AllocationId) -> u64 {
    cuda.allocations[id].bytes as u64 / names.allocation(id).dtype.map_or(1, Type::size)
}

fn exists(allocation: &Allocation) -> bool {
    allocation.life != Life::Null && allocation.made != Made::Never
}

/// Where a pointer points, or `None` if that is not known. A pointer to an allocation that failed is null.
pub fn target_of(cuda: &Context, place: Place) -> Option<Target> {
    let allocation = place.allocation().filter(|&id| exists(&cuda.allocations[id])).map(AllocationId::index);
    (place.base != Base::Unknown).then_some(Target { allocation, offset: place.offset })
}
