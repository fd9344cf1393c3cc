//! Plain host code: assignments, loads and stores.

use super::operands::{self, Loader};
use crate::rules::{Access, Agent, Type};
use crate::scenario::model::cells::{Cell, cells};
use crate::scenario::model::scope::Variable;
use crate::scenario::model::step::Step;
use crate::scenario::plan::{Pointer, Value};

pub fn assign(step: &mut Step, name: &str, written: Option<&Pointer>) {
    let value = operands::value(step, written.unwrap_or(&Pointer::NULL), &Loader::host(step));
    let is_unused_copy = written.is_some_and(|pointer| pointer.variable.is_some());
    value.place.allocation().into_iter().for_each(|id| step.machine.lints.repointings.note_named(id));
    operands::set_variable(step, name, Variable { value, is_unused_copy });
}

pub fn write(step: &mut Step, to: &Pointer, dtype: Type, values: &[Value], len: u64) {
    let host = Loader::host(step);
    let access = Access::write(Agent::Host, operands::pointer(step, to, &host), len * dtype.size()).of(dtype);
    let contents = operands::contents(step, values, dtype, access.bytes, &host);
    step.check(&access);
    step.store(&access, contents, &host.after);
    step.commit(None);
}

pub fn read(step: &mut Step, from: &Pointer, dtype: Type, len: u64) -> Option<Vec<Cell>> {
    let access = Access::read(Agent::Host, operands::on_host(step, from), len * dtype.size()).of(dtype);
    step.check(&access);
    if !step.goes_ahead() {
        return None;
    }
    let contents = step.load(&access, &step.host_clock());
    step.need(&access, &contents);
    Some(cells(step.machine, &contents, dtype, len))
}
