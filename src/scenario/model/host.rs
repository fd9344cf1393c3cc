//! Plain host loads and stores.

use super::access::{Agent, Intent};
use super::contents::{Certainty, Snapshot};
use super::pointers::PointerValue;
use super::sizes::natural_type;
use super::{Cell, Model, Result};
use crate::scenario::plan::{Action, Pointer, Type};
use crate::scenario::report::Shown;
use crate::scenario::syntax::{Read, Write};
use crate::scenario::{Error, limits};

impl Model {
    pub(super) fn write(&mut self, step: &Write) -> Result<Action> {
        let to = self.resolve_on_host("to", &step.to.0)?;
        let (field, items) = match (&step.values, &step.fill) {
            (Some(values), None) => ("values", &values[..]),
            (None, Some(fill)) => ("fill", std::slice::from_ref(fill)),
            _ => return Err(Error::invalid("values", "give exactly one of `values` and `fill`")),
        };
        let dtype = self.dtype(step.dtype, &[&to]).unwrap_or_else(|_| natural_type(items));
        let len = match (&step.values, step.len) {
            (Some(values), Some(len)) if len != values.len() as u64 => {
                return Err(Error::invalid("len", format!("it is {len}, but there are {} values", values.len())));
            }
            (Some(values), _) => values.len() as u64,
            (None, len) => self.len(len, dtype, &[&to])?,
        };
        let bytes = len * dtype.size();
        let (mut values, contents) = self.values(field, items, dtype, bytes, Self::resolve_on_host)?;
        self.check_access(&to, bytes, Some(dtype), Agent::Host, Intent::Write);
        self.check_type(&to, dtype);
        self.stage(&to, bytes, contents, Agent::Host, &self.order.host.clone());
        self.commit(None);
        let to = step.to.0.clone();
        Ok(if step.fill.is_some() {
            Action::Fill { to, dtype, value: values.remove(0), len }
        } else {
            Action::Write { to, dtype, values }
        })
    }

    pub(super) fn read(&mut self, step: &Read) -> Result<Action> {
        let from = self.resolve_on_host("from", &step.from.0)?;
        let dtype = self.dtype(step.dtype, &[&from])?;
        let len = self.len(step.len, dtype, &[&from])?;
        let bytes = len * dtype.size();
        self.totals.values_read = limits::VALUES_READ.check("len", self.totals.values_read + len)?;
        self.check_access(&from, bytes, Some(dtype), Agent::Host, Intent::Read);
        self.check_type(&from, dtype);
        if !self.verdict.is_void() {
            let contents = self.load(&from, bytes, Agent::Host, &self.order.host.clone());
            self.check_initialized(&from, &contents, dtype, Agent::Host);
            self.cells = Some(self.cells(&contents, dtype, len));
        }
        Ok(Action::Read { from: step.from.0.clone(), dtype, len })
    }

    pub(super) fn cells(&mut self, contents: &Snapshot, dtype: Type, len: u64) -> Vec<Cell> {
        if dtype == Type::Ptr {
            return (0..len as i64)
                .map(|index| self.pointer_in(contents, index * 8))
                .collect::<Vec<_>>()
                .into_iter()
                .map(|pointer| self.pointer_cell(pointer))
                .collect();
        }
        let elements = self.store.elements(contents, dtype.stored_as(), len, limits::MODEL_WORK.most);
        let cell = |(value, certainty)| Cell {
            usual: (certainty != Certainty::Unknown).then_some(Shown::Number(value)),
            is_promised: certainty == Certainty::Known,
            points_to: None,
        };
        elements.into_iter().map(cell).collect()
    }

    fn pointer_cell(&self, pointer: Option<PointerValue>) -> Cell {
        let Some(PointerValue { allocation, offset, .. }) = pointer else {
            return Cell { usual: None, is_promised: false, points_to: None };
        };
        let allocation = allocation
            .map(|id| &self.allocations[id])
            .filter(|allocation| allocation.life != super::allocation::Life::Null);
        let text = Pointer { variable: allocation.map(|allocation| allocation.name.clone()), load_at: None, offset };
        Cell {
            usual: Some(Shown::Pointer(text.to_string())),
            is_promised: allocation.map_or(offset >= 0, |allocation| !allocation.is_doubtful),
            points_to: allocation.and_then(|allocation| Some((allocation.step?, offset))),
        }
    }
}
