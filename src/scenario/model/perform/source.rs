//! Launches of users' own kernels. The model cannot see inside one, so it checks what is passed, and forgets whatever
//! the kernel could have written.

use std::collections::BTreeSet;

use super::operands::{self, Loader};
use crate::rules::{
    Access, Agent, AllocationId, Base, Call, Clock, Direction, Intent, Mistake, Odds, Place, Pointer, Space, Status,
    StreamId, Transfer, Type,
};
use crate::scenario::model::contents::Snapshot;
use crate::scenario::model::step::Step;
use crate::scenario::plan::{self, Argument, SourceLaunch};

pub fn launch(step: &mut Step, launch: &SourceLaunch) {
    let stream = operands::stream(step, &launch.stream);
    let call = Call::Launch { shape: launch.shape(), stream };
    step.ask(|cuda, effect| call.check(cuda, effect));
    // Registers limit a block too, and by how much depends on the card.
    step.effect.may_also_be.extend([Status::LaunchOutOfResources, Status::InvalidValue]);

    let mut passed = Vec::new();
    for (_, argument) in launch.arguments.iter().flat_map(Argument::scalars) {
        if let Argument::Pointer { pointer: written, to, is_const } = argument {
            let pointer = operands::pointer(step, written, &Loader::on(step, Agent::Driver, stream));
            if written.load_at.is_some() && step.goes_ahead() {
                wait_for_fetch(step, pointer, stream);
            }
            let intent = if *is_const { Intent::Read } else { Intent::Write };
            check_passed(step, written, pointer, *to, intent);
            passed.push((pointer.place, intent));
        }
    }
    // The kernel may never use what it is given.
    step.effect.fault = step.effect.fault.map(|(status, odds)| (status, odds.min(Odds::Likely)));
    forget_reachable(step, &passed, &step.machine.cuda.order.before(stream));
    Status::KERNEL_FAULTS.into_iter().for_each(|fault| step.machine.cuda.errors.allow(fault));
    step.commit(Some(call));
}

/// A user's kernel cannot be made to load a `*a`, so the runner copies that pointer on the stream, and waits.
fn wait_for_fetch(step: &mut Step, fetched: Pointer, stream: StreamId) {
    let own = Pointer { place: Place::UNKNOWN, ..fetched };
    let copy = Transfer { to: own, from: own, bytes: 8, direction: Direction::DeviceToHost, stream, is_async: true };
    for call in [Call::Copy(copy), Call::StreamSync(stream)] {
        call.apply(step.at, &mut step.machine.cuda, &mut step.effect);
    }
}

fn check_passed(step: &mut Step, written: &plan::Pointer, pointer: Pointer, to: Option<Type>, intent: Intent) {
    match pointer.place.base {
        Base::Unknown => {}
        // A plain null is a common way to say "none".
        Base::Null if written.variable.is_none() || written.load_at.is_some() => {}
        Base::Null => {
            step.effect.fault(Status::IllegalAddress, Odds::Likely);
            step.report(Mistake::NullArgument(pointer));
        }
        // So is a pointer to the end.
        Base::Allocation(id) if pointer.place.offset == step.machine.cuda.allocations[id].bytes => {}
        Base::Allocation(_) => {
            let dtype = to.filter(|dtype| dtype.size() > 1);
            step.check(&Access { dtype, intent, ..Access::read(Agent::Kernel, pointer, dtype.map_or(1, Type::size)) });
        }
    }
}

/// A kernel reaches its arguments, the source's variables, and whatever pointers those hold or ever held.
fn forget_reachable(step: &mut Step, passed: &[(Place, Intent)], after: &Clock) {
    let given = || passed.iter().filter_map(|(place, _)| place.allocation());
    let machine = &mut *step.machine;
    machine.kernels.opaque.insert(step.at, passed.iter().map(|&(place, _)| place).collect());

    let writable = passed.iter().filter(|(_, intent)| *intent == Intent::Write);
    let mut written: BTreeSet<AllocationId> = writable.filter_map(|(place, _)| place.allocation()).collect();
    written.extend(machine.scope.symbols.values().filter(|&&id| id != machine.kernels.multiplier));
    written.extend(machine.lints.leaks.ever_stored());
    // It may keep what it is given in any memory that can hold a pointer, for a later kernel to use.
    let can_hold_pointer = |id: &&AllocationId| {
        machine.cuda.allocations[**id].bytes >= 8
            && machine.names.allocation(**id).dtype.is_none_or(|it| it == Type::Ptr)
    };
    if let Some(&holder) = written.iter().find(can_hold_pointer) {
        given().for_each(|id| machine.lints.leaks.note_stored(id, holder));
    }
    machine.memory.store.work += written.len() as u64;
    if passed.iter().any(|(place, _)| place.base == Base::Unknown) {
        let anything = machine.cuda.allocations.iter().filter(|(_, allocation)| allocation.space != Space::Host);
        written.extend(anything.map(|(id, _)| id).filter(|&id| id != machine.kernels.multiplier));
    }

    for id in given().chain(written.iter().copied()).collect::<BTreeSet<_>>() {
        let (allocation, platform) = (&step.machine.cuda.allocations[id], step.machine.cuda.platform);
        let is_pageable = allocation.space == Space::Host && allocation.registered.is_empty();
        if !allocation.is_live() || (is_pageable && platform.pageable_access == Some(false)) {
            continue;
        }
        // Memory that nothing has written can only be its output.
        if allocation.last_write.is_some() {
            step.machine.lints.repointings.note_maybe_read(id);
        }
        let bytes = allocation.bytes as u64;
        let whole = step.machine.start_of(id);
        if written.contains(&id) {
            step.store(&Access::write(Agent::Kernel, whole, bytes), Snapshot::new(), after);
        } else {
            step.load(&Access::read(Agent::Kernel, whole, bytes), after);
        }
    }
}
