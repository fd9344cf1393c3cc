//! Plays each action of the plan on the machine. Its names and sizes are known to be sound by now.

mod arguments;
mod copies;
mod host;
mod kernel_effects;
mod kernel_mistakes;
mod kernels;
mod lifetime;
mod opaque;
mod operands;
mod source;

pub use arguments::launch_command;

use super::cells::Cell;
use super::step::Step;
use crate::rules::{Call, Space};
use crate::scenario::plan::Action;

/// Gives what a `read` gets.
pub fn perform(step: &mut Step, action: &Action, guards_allocations: bool) -> Option<Vec<Cell>> {
    match action {
        Action::Read { from, dtype, len } => return host::read(step, from, *dtype, *len),
        Action::Write { to, dtype, values } => host::write(step, to, *dtype, values, values.len() as u64),
        Action::Fill { to, dtype, value, len } => host::write(step, to, *dtype, std::slice::from_ref(value), *len),
        Action::Let { name, value } => host::assign(step, name, value.as_ref()),
        Action::Alloc { name, space, dtype, bytes } => {
            lifetime::alloc(step, name, *space, *dtype, *bytes, guards_allocations && *space == Space::Device)
        }
        Action::Free { pointer, deallocator } => lifetime::free(step, pointer, *deallocator),
        Action::Register { pointer, bytes } => {
            lifetime::name_memory(step, pointer, |pointer| Call::Register { pointer, bytes: *bytes })
        }
        Action::Unregister { pointer } => lifetime::name_memory(step, pointer, Call::Unregister),
        Action::Prefetch { pointer, stream, .. } => {
            let stream = operands::stream(step, stream);
            lifetime::name_memory(step, pointer, |pointer| Call::Prefetch { pointer, stream })
        }
        Action::Copy(copy) => copies::copy(step, copy),
        Action::Memset(memset) => copies::memset(step, memset),
        Action::Bind { symbol, value } => copies::bind(step, symbol, value),
        Action::Launch(launch) => kernels::launch(step, launch),
        Action::LaunchSource(launch) => source::launch(step, launch),
        Action::Delay { shape, stream, .. } => kernels::delay(step, *shape, stream),
        Action::Stream { name, blocking } => {
            let id = step.machine.cuda.order.add_stream(*blocking);
            step.machine.scope.streams.push((name.clone(), id));
            step.machine.names.name_stream(id, name);
        }
        Action::Sync { stream } => {
            let call =
                if stream.is_some() { Call::StreamSync(operands::stream(step, stream)) } else { Call::DeviceSync };
            step.commit(Some(call));
        }
    }
    if guards_allocations && action.is_launch() && step.goes_ahead() {
        Call::DeviceSync.apply(step.at, &mut step.machine.cuda, &mut step.effect);
    }
    None
}
