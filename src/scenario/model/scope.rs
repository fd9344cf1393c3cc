//! What a scenario's names stand for at the current step.

use std::collections::HashMap;

use crate::explain::Lineage;
use crate::rules::{AllocationId, Place, StreamId};

const DEFAULT_STREAM: &str = "default";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PointerValue {
    pub place: Place,
    pub lineage: Lineage,
}

pub struct Variable {
    pub value: PointerValue,
    /// It was made by `let` from another pointer, and has not been used since.
    pub is_unused_copy: bool,
}

#[derive(Default)]
pub struct Scope {
    pub variables: HashMap<String, Variable>,
    /// The allocation that stands for each `__device__` variable.
    pub symbols: HashMap<String, AllocationId>,
    /// Those of the source that kernels may change, but that no step can name.
    pub unnamed_variables: Vec<AllocationId>,
    /// In the order made. A name that is used again means the later stream.
    pub streams: Vec<(String, StreamId)>,
    lineages: usize,
}

impl Scope {
    /// A pointer that is a copy of no other.
    pub fn new_pointer(&mut self, place: Place) -> PointerValue {
        self.lineages += 1;
        PointerValue { place, lineage: Lineage(self.lineages) }
    }

    pub fn stream(&self, name: Option<&str>) -> Option<StreamId> {
        let Some(name) = name else { return Some(StreamId::DEFAULT) };
        let made = self.streams.iter().rfind(|(other, _)| other == name).map(|&(_, id)| id);
        made.or((name == DEFAULT_STREAM).then_some(StreamId::DEFAULT))
    }
}
