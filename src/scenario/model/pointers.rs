//! Pointer variables, and working out where a written pointer points.

use std::ops::Range;

use super::access::{Agent, Intent};
use super::allocation::Allocation;
use super::contents::{Certainty, Recipe, Snapshot};
use super::order::Clock;
use super::{Model, Result, Subject};
use crate::array::DType;
use crate::document::unknown_name;
use crate::scenario::Error;
use crate::scenario::finding::FindingKind;
use crate::scenario::plan::{Action, MULTIPLIER, Pointer, Space, Type};
use crate::scenario::syntax::Let;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PointerValue {
    /// `None` is null.
    pub allocation: Option<usize>,
    pub offset: i64,
    /// Shared by all copies of one pointer.
    pub lineage: usize,
}

pub struct Variable {
    /// `None` when it was loaded from memory whose contents are not known.
    pub value: Option<PointerValue>,
    /// It was made by `let` from another pointer, and has not been used since.
    pub is_unused_copy: bool,
}

/// A pointer as a step wrote it, and where it points, if that is known.
#[derive(Debug, Clone)]
pub struct Target {
    pub text: String,
    pub value: Option<PointerValue>,
}

impl Target {
    pub fn allocation(&self) -> Option<usize> {
        self.value?.allocation
    }

    pub fn offset(&self) -> i64 {
        self.value.map_or(0, |value| value.offset)
    }

    pub fn range(&self, bytes: u64) -> Range<i64> {
        self.offset()..self.offset() + bytes as i64
    }

    pub fn moved(mut self, bytes: i64) -> Self {
        self.value.iter_mut().for_each(|value| value.offset += bytes);
        self
    }
}

impl Model {
    pub(super) fn declare_multiplier(&mut self) {
        let mut symbol = Allocation::new(MULTIPLIER, Space::Device, Some(Type::Ptr), 8, None);
        let null = self.null();
        symbol.contents.extend(self.store.make(Recipe::Pointers(vec![null]), 8));
        self.symbols.insert(MULTIPLIER.into(), self.allocations.len());
        self.allocations.push(symbol);
    }

    /// Where a `__device__` variable itself is.
    pub(super) fn symbol(&mut self, name: &str) -> Result<Target> {
        let known = || self.symbols.keys().collect::<Vec<_>>();
        let id =
            *self.symbols.get(name).ok_or_else(|| Error::invalid("symbol", unknown_name("symbol", name, &known())))?;
        Ok(Target { text: name.to_owned(), value: Some(PointerValue { allocation: Some(id), ..self.null() }) })
    }

    pub(super) fn null(&mut self) -> PointerValue {
        PointerValue { allocation: None, offset: 0, lineage: self.lost.new_lineage() }
    }

    pub(super) fn allocation_of(&self, target: &Target) -> Option<&Allocation> {
        target.allocation().map(|id| &self.allocations[id])
    }

    pub(super) fn assign(&mut self, step: &Let) -> Result<Action> {
        let written = step.value.as_ref().map(|value| value.0.clone());
        let value = self.resolve_on_host("value", written.as_ref().unwrap_or(&Pointer::NULL))?.value;
        let is_unused_copy = written.as_ref().is_some_and(|pointer| pointer.variable.is_some());
        self.set_variable(&step.name.0, Variable { value, is_unused_copy });
        Ok(Action::Let { name: step.name.0.clone(), value: written })
    }

    pub(super) fn set_variable(&mut self, name: &str, variable: Variable) {
        if let Some(old) = self.variables.insert(name.to_owned(), variable).and_then(|old| old.value?.allocation) {
            self.lost.note_dropped(old, name, self.step);
        }
    }

    pub(super) fn resolve_on_host(&mut self, field: &str, pointer: &Pointer) -> Result<Target> {
        let host = self.order.host.clone();
        self.resolve(field, pointer, Agent::Host, &host)
    }

    /// `loader` follows a `*`, after the work in `before`.
    pub(super) fn resolve(&mut self, field: &str, pointer: &Pointer, loader: Agent, before: &Clock) -> Result<Target> {
        let value = match (pointer.slot(), &pointer.variable) {
            (Some(slot), _) => {
                let slot = self.resolve(field, &slot, loader, before)?;
                self.load_pointer(&slot, loader, before)
            }
            (None, None) => Some(self.null()),
            (None, Some(name)) => {
                let Some(variable) = self.variables.get_mut(name) else {
                    let mut known: Vec<&String> = self.variables.keys().collect();
                    known.sort();
                    return Err(Error::invalid(
                        field,
                        unknown_name("name", name, &known) + "; declare it with `alloc` or `let`",
                    ));
                };
                variable.is_unused_copy = false;
                variable.value
            }
        };
        Ok(Target { text: pointer.to_string(), value }.moved(pointer.offset))
    }

    pub(super) fn load_pointer(&mut self, slot: &Target, loader: Agent, before: &Clock) -> Option<PointerValue> {
        let findings = self.findings.len();
        self.check_access(slot, 8, Some(Type::Ptr), loader, Intent::Read);
        self.check_type(slot, Type::Ptr);
        let stored = self.load(slot, 8, loader, before);
        self.check_initialized(slot, &stored, Type::Ptr, loader);
        self.in_flight.followed.extend((loader == Agent::Kernel).then(|| (slot.allocation(), slot.range(8))));
        let loaded = self.pointer_in(&stored, 0).filter(|_| !self.fate.is_undefined);
        if loaded.is_none() {
            self.through_unknown(|| {
                format!("what `{}` holds is not known to be one of the scenario's pointers", slot.text)
            });
            if findings == self.findings.len()
                && self.store.elements(&stored, DType::U64, 1, crate::scenario::limits::MODEL_WORK.most)[0].1
                    == Certainty::Known
            {
                let message = format!(
                    "The 8 bytes at `{}` are used as a pointer, but they were written as numbers. They are not the address of anything.",
                    slot.text
                );
                self.error_once(
                    FindingKind::TypeMismatch,
                    Subject::Step(self.step),
                    message,
                    "Store a pointer there, with dtype ptr, before following it.",
                );
            }
        }
        loaded
    }

    /// A stored pointer, or null for eight zero bytes.
    pub(super) fn pointer_in(&mut self, snapshot: &Snapshot, at: i64) -> Option<PointerValue> {
        self.store.pointer(snapshot, at).or_else(|| {
            let bytes = super::contents::slice(snapshot, &(at..at + 8));
            let (value, certainty) =
                self.store.elements(&bytes, DType::U64, 1, crate::scenario::limits::MODEL_WORK.most)[0];
            (certainty == Certainty::Known && value.bits == 0).then(|| self.null())
        })
    }
}
