//! A picture of the model's memory after a step, for a diagram to be drawn from.

use serde::Serialize;
use utoipa::ToSchema;

use super::Model;
use super::allocation::Life;
use super::pointers::PointerValue;
use crate::array::DType;
use crate::scenario::plan::{Space, Type};
use crate::scenario::report::Shown;

/// A diagram of more than this is of no use to anyone.
pub const MOST_STEPS: usize = 200;
const MOST_ITEMS: usize = 32;
const MOST_VALUES: u64 = 16;

/// What the model takes memory to hold. It is never an observation.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct MemoryState {
    variables: Vec<VariableState>,
    /// The latest 32.
    allocations: Vec<AllocationState>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
struct VariableState {
    name: String,
    /// Null when it is not known.
    target: Option<Place>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
struct Place {
    /// Null for the null pointer.
    allocation: Option<usize>,
    offset: i64,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
struct AllocationState {
    id: usize,
    name: String,
    space: Space,
    dtype: Option<Type>,
    bytes: i64,
    len: u64,
    /// A `__device__` variable.
    is_symbol: bool,
    freed: bool,
    registered: bool,
    /// Queued work may still touch it.
    pending: bool,
    /// The first 16 elements.
    values: Vec<ValueState>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
struct ValueState {
    text: Option<String>,
    certainty: Certainty,
    /// Where it points, if it is a known pointer.
    target: Option<Place>,
}

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Certainty {
    Known,
    Typical,
    Unknown,
    Uninitialized,
}

impl Model {
    /// `shows_multiplier` is whether the scenario uses the built-in symbol.
    pub(super) fn state(&mut self, shows_multiplier: bool) -> MemoryState {
        let variable = |(name, variable): (&String, &super::Variable)| VariableState {
            name: name.clone(),
            target: self.place(variable.value),
        };
        let mut variables: Vec<VariableState> = self.variables.iter().map(variable).collect();
        variables.sort_by(|a, b| a.name.cmp(&b.name));
        variables.truncate(MOST_ITEMS);
        let ids = self.allocations.len().saturating_sub(MOST_ITEMS).max(usize::from(!shows_multiplier))
            ..self.allocations.len();
        let ids: Vec<usize> = ids.filter(|&id| self.exists(id)).collect();
        MemoryState { variables, allocations: ids.into_iter().map(|id| self.allocation_state(id)).collect() }
    }

    fn exists(&self, id: usize) -> bool {
        self.allocations[id].life != Life::Null && !self.allocations[id].has_failed
    }

    fn place(&self, pointer: Option<PointerValue>) -> Option<Place> {
        pointer.map(|pointer| Place {
            allocation: pointer.allocation.filter(|&id| self.exists(id)),
            offset: pointer.offset,
        })
    }

    fn allocation_state(&mut self, id: usize) -> AllocationState {
        let allocation = &self.allocations[id];
        let dtype = allocation.dtype.unwrap_or(Type::Number(DType::U8));
        let (size, len) = (dtype.size() as i64, allocation.bytes as u64 / dtype.size());
        let pending = allocation.pending.any(&self.order.host).is_some();
        // After a fault the model carries on as if kernels ran, which a diagram must not show as fact.
        let is_lost = self.fate.fault().is_some() && !allocation.is_host_visible() && allocation.step.is_some();
        let is_shaky = allocation.life != Life::Live || self.fate.is_undefined;
        let mut state = AllocationState {
            id,
            name: allocation.name.clone(),
            space: allocation.space,
            dtype: allocation.dtype,
            bytes: allocation.bytes,
            len,
            is_symbol: allocation.step.is_none(),
            freed: allocation.life != Life::Live,
            registered: !allocation.registered.is_empty(),
            pending,
            values: Vec::new(),
        };
        let range = 0..size * len.min(MOST_VALUES) as i64;
        // Until queued writes are waited for, the old values are likely to be there; with none, the coming ones.
        let (contents, _) = self.seen_after(id, &range, &self.order.host.clone());
        let queued = self.store.snapshot(&self.allocations[id].contents, &range);
        let mut queued_cells = self.cells(&queued, dtype, len.min(MOST_VALUES)).into_iter();
        for (index, cell) in self.cells(&contents, dtype, len.min(MOST_VALUES)).into_iter().enumerate() {
            let at = index as i64 * size;
            let coming = queued_cells.next().and_then(|cell| cell.usual);
            let text = cell.usual.or(coming).filter(|_| !is_lost).map(|shown| match shown {
                Shown::Number(number) => number.to_string(),
                Shown::Pointer(text) => text,
            });
            let certainty = match text {
                _ if self.store.uninitialized(&contents).any(|(part, _)| part.contains(&at)) => {
                    Certainty::Uninitialized
                }
                None => Certainty::Unknown,
                Some(_) if cell.is_promised && !is_shaky => Certainty::Known,
                Some(_) => Certainty::Typical,
            };
            let pointer = (dtype == Type::Ptr && !is_lost).then(|| self.pointer_in(&queued, at)).flatten();
            state.values.push(ValueState { text, certainty, target: self.place(pointer) });
        }
        state
    }
}
