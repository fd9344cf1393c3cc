//! The user's functions and variables, and where each variable lies.

use std::ops::Range;

use gimli::Operation;

use super::types::{Entry, Shape, Unit, attribute, children, name_of, shape_of};
use crate::rules::Site;

/// Above a frame pointer lie the caller's own and the return address.
const FRAME_RECORD_BYTES: i64 = 16;
const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;

#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    pub shape: Shape,
    pub declared_at: Option<Site>,
    pub is_parameter: bool,
    /// From its function's frame pointer, or for a static variable from the start of the library.
    pub offset: i64,
}

pub struct Function {
    pub name: String,
    pub code: Range<u64>,
    /// Each with the code in which it exists. Those of inner scopes come later.
    pub variables: Vec<(Range<u64>, Variable)>,
    /// The name of each, in order, without `this`.
    pub parameters: Vec<String>,
    has_hidden_variables: bool,
}

impl Function {
    /// Of all its variables, in scope or not. `None` if some lie elsewhere than at a known offset.
    pub fn lowest_address(&self, frame_base: u64) -> Option<u64> {
        let lowest = self.variables.iter().map(|(_, variable)| variable.offset).fold(0, i64::min);
        (!self.has_hidden_variables).then(|| frame_base.wrapping_add_signed(lowest))
    }
}

pub struct Reader<'a, 'r> {
    pub unit: Unit<'a>,
    /// The user's line that an entry is declared at, if it is the user's.
    pub site_of: &'r dyn Fn(&Entry<'a>) -> Option<Site>,
}

impl<'a> Reader<'a, '_> {
    pub fn function(&self, entry: &Entry<'a>) -> Option<Function> {
        let code = self.code_of(entry).into_iter().next().filter(|code| code.start != 0)?;
        let name = name_of(self.unit, entry).unwrap_or_default();
        let is_written = |it: &&Entry<'a>| {
            it.tag() == gimli::DW_TAG_formal_parameter && attribute(self.unit, it, gimli::DW_AT_artificial).is_none()
        };
        let parameters = children(self.unit, entry)
            .iter()
            .filter(is_written)
            .map(|it| name_of(self.unit, it).unwrap_or_default())
            .collect();
        let mut function =
            Function { name, code: code.clone(), parameters, variables: Vec::new(), has_hidden_variables: false };
        if let Some(Operation::CallFrameCFA) = self.sole_operation(entry, gimli::DW_AT_frame_base) {
            self.add_scope(entry, &code, &mut function);
        } else {
            function.has_hidden_variables = true;
        }
        Some(function)
    }

    pub fn static_variable(&self, entry: &Entry<'a>) -> Option<Variable> {
        let Operation::Address { address: address @ 1.. } = self.sole_operation(entry, gimli::DW_AT_location)? else {
            return None;
        };
        self.variable(entry, address as i64).filter(|variable| variable.declared_at.is_some())
    }

    fn add_scope(&self, scope: &Entry<'a>, code: &Range<u64>, function: &mut Function) {
        let children = children(self.unit, scope);
        function.variables.extend(children.iter().filter_map(|child| Some((code.clone(), self.local(child)?))));
        let is_hidden = |child: &Entry<'a>| {
            child.attr_value(gimli::DW_AT_location).is_some()
                && self.local(child).is_none()
                && self.static_variable(child).is_none()
        };
        function.has_hidden_variables |= children.iter().any(is_hidden);
        for inner in &children {
            if [gimli::DW_TAG_lexical_block, gimli::DW_TAG_inlined_subroutine].contains(&inner.tag()) {
                self.code_of(inner).iter().for_each(|code| self.add_scope(inner, code, function));
            }
        }
    }

    /// `None` too for one that is reached through a pointer, such as an array of variable length.
    fn local(&self, entry: &Entry<'a>) -> Option<Variable> {
        match self.sole_operation(entry, gimli::DW_AT_location)? {
            Operation::FrameOffset { offset } => self.variable(entry, offset + FRAME_RECORD_BYTES),
            Operation::RegisterOffset { register: FRAME_POINTER, offset, .. } => self.variable(entry, offset),
            _ => None,
        }
    }

    fn variable(&self, entry: &Entry<'a>, offset: i64) -> Option<Variable> {
        Some(Variable {
            name: name_of(self.unit, entry)?,
            shape: shape_of(self.unit, entry).filter(|shape| shape.bytes > 0)?,
            declared_at: (self.site_of)(entry),
            is_parameter: entry.tag() == gimli::DW_TAG_formal_parameter,
            offset,
        })
    }

    fn sole_operation(&self, entry: &Entry<'a>, name: gimli::DwAt) -> Option<Operation<super::types::Bytes<'a>>> {
        let mut operations = attribute(self.unit, entry, name)?.exprloc_value()?.operations(self.unit.encoding());
        operations.next().ok()?.filter(|_| matches!(operations.next(), Ok(None)))
    }

    fn code_of(&self, entry: &Entry<'a>) -> Vec<Range<u64>> {
        let Ok(mut ranges) = self.unit.die_ranges(entry) else { return Vec::new() };
        std::iter::from_fn(|| ranges.next().ok()?).map(|range| range.begin..range.end).collect()
    }
}
