//! Memory as a report shows it: element by element.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::machine::Machine;
use super::memory::racing;
use super::recipes::{self, Snapshot};
use crate::array::{DType, Scalar};
use crate::explain::{Certainty, ValueState, target_of};
use crate::rules::{Access, Agent, AllocationId, Life, Made, Place, Type, intersection};
use crate::scenario::plan::{Pointer, StepId};

/// One element of a `read`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "PackedCell", into = "PackedCell")]
pub struct Cell {
    pub usual: Option<Shown>,
    pub is_promised: bool,
    /// A GPU may rightly give another value.
    pub is_approximate: bool,
    /// For a pointer: the step that made its allocation, and its offset.
    pub points_to: Option<(StepId, i64)>,
}

/// A number, or a pointer as a scenario would write it.
#[derive(Debug, Clone, PartialEq)]
pub enum Shown {
    Number(Scalar),
    Pointer(Arc<str>),
}

impl Cell {
    /// With its own copy of a pointer's text, as it comes from a runner.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + if let Some(Shown::Pointer(text)) = &self.usual { text.len() } else { 0 }
    }
}

/// Keeps each text once, since a million cells may hold one long name.
#[derive(Default)]
struct PointerTexts(HashSet<Arc<str>>);

impl PointerTexts {
    fn show(&mut self, text: String) -> Shown {
        let text = self.0.get(text.as_str()).cloned().unwrap_or_else(|| text.into());
        self.0.insert(text.clone());
        Shown::Pointer(text)
    }
}

/// A million cells must fit in one frame from a runner, so their fields go without names.
type PackedCell = (Option<(DType, u64)>, Option<Arc<str>>, u8, Option<(StepId, i64)>);

impl From<Cell> for PackedCell {
    fn from(cell: Cell) -> Self {
        let flags = u8::from(cell.is_promised) | u8::from(cell.is_approximate) << 1;
        match cell.usual {
            Some(Shown::Number(Scalar { dtype, bits })) => (Some((dtype, bits)), None, flags, None),
            Some(Shown::Pointer(text)) => (None, Some(text), flags, cell.points_to),
            None => (None, None, flags, None),
        }
    }
}

impl From<PackedCell> for Cell {
    fn from((number, pointer, flags, points_to): PackedCell) -> Self {
        let usual = number.map(|(dtype, bits)| Shown::Number(Scalar { dtype, bits })).or(pointer.map(Shown::Pointer));
        Self { usual, is_promised: flags & 1 != 0, is_approximate: flags & 2 != 0, points_to }
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Pointer(text) => text.fmt(f),
        }
    }
}

pub fn cells(machine: &mut Machine, contents: &Snapshot, dtype: Type, len: u64) -> Vec<Cell> {
    let Type::Number(dtype) = dtype else {
        let mut texts = PointerTexts::default();
        return (0..len as i64).map(|index| pointer_cell(machine, contents, index * 8, &mut texts)).collect();
    };
    let cell = |(value, certainty)| Cell {
        usual: (certainty != recipes::Certainty::Unknown).then_some(Shown::Number(value)),
        is_promised: matches!(certainty, recipes::Certainty::Known | recipes::Certainty::Approximate),
        is_approximate: certainty == recipes::Certainty::Approximate,
        points_to: None,
    };
    machine.memory.store.elements(contents, dtype, len).into_iter().map(cell).collect()
}

fn pointer_cell(machine: &mut Machine, contents: &Snapshot, at: i64, texts: &mut PointerTexts) -> Cell {
    let Some(Place { offset, .. }) = machine.pointer_in(contents, at).map(|pointer| pointer.place) else {
        return Cell { usual: None, is_promised: false, is_approximate: false, points_to: None };
    };
    let id = machine.memory.store.pointer(contents, at).and_then(|pointer| pointer.place.allocation());
    let id = id.filter(|&id| machine.cuda.allocations[id].life != Life::Null);
    let allocation = id.map(|id| &machine.cuda.allocations[id]);
    let text = Pointer { variable: id.map(|id| machine.names.allocation(id).name.clone()), load_at: None, offset };
    Cell {
        usual: Some(texts.show(text.to_string())),
        is_promised: allocation.map_or(offset >= 0, |allocation| allocation.made == Made::Surely),
        // A runner can only name the addresses that `alloc` steps gave.
        is_approximate: allocation.is_some_and(|it| it.allocated_at().is_none())
            || id.is_some_and(|id| machine.kernels.heap_blocks.contains(&id)),
        points_to: allocation.and_then(|allocation| Some((allocation.allocated_at()?.into(), offset))),
    }
}

/// The first `len` elements of an allocation, for the diagram.
pub fn drawn_values(machine: &mut Machine, id: AllocationId, len: u64) -> Vec<ValueState> {
    let dtype = machine.names.allocation(id).dtype.unwrap_or(Type::Number(DType::U8));
    let access = Access::read(Agent::Host, machine.start_of(id), len * dtype.size());
    let host = machine.cuda.order.host();
    let queued_writes = racing(&machine.cuda.pending.conflicts(&access, host), host);
    let is_sure = machine.cuda.allocations[id].is_live() && !machine.process.is_in_doubt();

    let eventual = machine.memory.eventual(id, &access.range());
    let replaced = machine.memory.replaced(id, &access.range());
    let pairs = cells(machine, &eventual, dtype, len).into_iter().zip(cells(machine, &replaced, dtype, len));
    let mut values = Vec::new();
    for (index, (new, old)) in pairs.enumerate() {
        let bytes = Place::start_of(id).moved(index as i64 * dtype.size() as i64).range(dtype.size());
        let is_queued = queued_writes.iter().any(|write| !intersection(&write.bytes, &bytes).is_empty());
        let draw = |contents: &Snapshot, cell: Cell| {
            let certainty = match cell.usual {
                _ if machine.memory.store.uninitialized(contents).any(|(part, _)| part.contains(&bytes.start)) => {
                    Certainty::Uninitialized
                }
                None => Certainty::Unknown,
                Some(_) if cell.is_promised && is_sure && !is_queued => Certainty::Known,
                Some(_) => Certainty::Typical,
            };
            (cell.usual.map(|shown| shown.to_string()), certainty)
        };
        let ((text, certainty), until_then) = (draw(&eventual, new), is_queued.then(|| draw(&replaced, old)));
        let pointer = (dtype == Type::Ptr).then(|| machine.pointer_in(&eventual, bytes.start)).flatten();
        values.push(ValueState {
            text,
            certainty,
            target: pointer.and_then(|it| target_of(&machine.cuda, it.place)),
            until_then,
        });
    }
    values
}
