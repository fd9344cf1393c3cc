//! Allocating, freeing, pinning and prefetching.

use super::operands;
use crate::explain::AllocationName;
use crate::rules::{Base, Call, Place, Pointer, Space, Type, allocate};
use crate::scenario::model::safety::Danger;
use crate::scenario::model::scope::Variable;
use crate::scenario::model::step::Step;
use crate::scenario::plan;

pub fn alloc(step: &mut Step, name: &str, space: Space, dtype: Option<Type>, bytes: u64, is_guarded: bool) {
    let machine = &mut *step.machine;
    let inherited = machine.cuda.placement.inherited_from(&machine.cuda.allocations, bytes);
    let residue =
        inherited.filter(|_| space == Space::Device).map(|old| machine.memory.eventual(old, &(0..bytes as i64)));
    let id = allocate(&mut machine.cuda, step.at, space, bytes, is_guarded, &mut step.effect);
    machine.names.name_allocation(id, AllocationName { name: name.to_owned(), dtype });
    machine.memory.add_unwritten(id, bytes as i64, residue.unwrap_or_default());
    if let Some(old) = machine.scope.variables.get(name).filter(|old| old.value.place.base != Base::Unknown) {
        machine.lints.repointings.note_repointed(step.at, old.value, id, old.is_unused_copy);
    }
    let value = machine.scope.new_pointer(Place::start_of(id));
    operands::set_variable(step, name, Variable { value, is_unused_copy: false });
    for mistake in std::mem::take(&mut step.effect.mistakes) {
        step.report(mistake);
    }
}

pub fn free(step: &mut Step, written: &plan::Pointer, deallocator: Space) {
    let pointer = operands::on_host(step, written);
    match (pointer.place.base, deallocator) {
        (Base::Unknown, Space::Heap) => step.withhold(Danger::CorruptsAllocator(pointer, deallocator)),
        (Base::Unknown, _) => step.follow_unknown(Danger::UnknownPlace(pointer)),
        _ => {}
    }
    make(step, Call::Free { pointer, deallocator });
}

/// A call that names memory without touching it.
pub fn name_memory(step: &mut Step, written: &plan::Pointer, call: impl FnOnce(Pointer) -> Call) {
    let pointer = operands::on_host(step, written);
    if pointer.place.base == Base::Unknown {
        step.withhold(Danger::UnknownName(pointer));
    }
    make(step, call(pointer));
}

fn make(step: &mut Step, call: Call) {
    if step.goes_ahead() {
        step.ask(|cuda, effect| call.check(cuda, effect));
        step.commit(Some(call));
    }
}
