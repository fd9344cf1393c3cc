//! The parts of a program, as they are gathered.

use std::collections::{BTreeSet, HashMap};

use super::expression::{CType, Expression};
use super::helpers::Helper;
use super::names::Names;

#[derive(Default)]
pub(super) struct Program<'a> {
    pub(super) names: Names,
    pub(super) variables: HashMap<&'a str, Variable>,
    /// The identifier of each stream, and whether it is declared yet.
    pub(super) streams: HashMap<&'a str, (String, bool)>,
    /// What the `__device__` pointer points to, if the scenario uses it.
    pub(super) multiplier: Option<CType>,
    pub(super) registers_memory: bool,
    /// For each variable of the user's source, the identifier of a pointer to it.
    pub(super) source_variables: HashMap<&'a str, String>,

    pub(super) headers: BTreeSet<&'static str>,
    pub(super) helpers: BTreeSet<Helper>,
    /// Each kernel's identifier, by its source under its usual name, so that like launches share one.
    pub(super) kernel_names: HashMap<String, String>,
    pub(super) kernels: Vec<String>,
    pub(super) main: Vec<String>,
}

pub struct Variable {
    pub identifier: String,
    pub pointee: CType,
    /// The line of `main` that declares it, once there is one.
    pub declared_at: Option<usize>,
    pub is_used: bool,
}

impl Program<'_> {
    /// Includes the header that defines the type.
    pub(super) fn uses(&mut self, ctype: CType) -> CType {
        self.headers.extend(ctype.header);
        ctype
    }

    pub(super) fn cast(&mut self, expression: Expression, pointee: CType) -> Expression {
        expression.cast(self.uses(pointee))
    }
}
