//! What a launch passes to a user's kernel.

use std::sync::Arc;

use super::operands::{self, Loader};
use crate::device::Launch;
use crate::emulator::{Program, address_of};
use crate::rules::{Agent, Allocations, Call, Direction, Intent, Place, Pointer, StreamId, Transfer, Type};
use crate::scenario::model::step::Step;
use crate::scenario::plan::{Argument, SourceLaunch};

/// A pointer among the arguments, or among their fields.
#[derive(Clone, Copy)]
pub struct Passed {
    pub pointer: Pointer,
    pub to: Option<Type>,
    /// `Read` for a pointer to const.
    pub intent: Intent,
    /// It is a variable of the scenario, and not a plain null or a stored pointer.
    pub is_named: bool,
}

pub fn evaluate(step: &mut Step, launch: &SourceLaunch, stream: StreamId) -> Vec<Passed> {
    let mut passed = Vec::new();
    for argument in &launch.arguments {
        for (_, field) in argument.scalars() {
            let Argument::Pointer { pointer: written, to, is_const } = field else { continue };
            let pointer = operands::pointer(step, written, &Loader::on(step, Agent::Driver, stream));
            if written.load_at.is_some() && step.goes_ahead() {
                wait_for_fetch(step, pointer, stream);
            }
            let intent = if *is_const { Intent::Read } else { Intent::Write };
            let is_named = written.variable.is_some() && written.load_at.is_none();
            passed.push(Passed { pointer, to: *to, intent, is_named });
        }
    }
    passed
}

/// `pointers` are those among its arguments, in order. `None` if one is not known, or the PTX has other parameters.
pub fn launch_command(
    launch: &SourceLaunch,
    program: &Arc<Program>,
    stream: StreamId,
    mut pointers: impl Iterator<Item = Pointer>,
    allocations: &Allocations,
) -> Option<Launch> {
    let slots = program.parameters(&launch.lowered_name).filter(|slots| slots.len() == launch.arguments.len())?;
    let (mut arguments, mut placed) = (vec![0; slots.last().map_or(0, |last| last.end() as usize)], Vec::new());
    for (argument, slot) in launch.arguments.iter().zip(slots) {
        for (offset, field) in argument.scalars() {
            let (start, bytes) = (slot.offset as usize + offset as usize, field.bytes() as usize);
            let bits = match field {
                Argument::Number { bits, .. } => *bits,
                _ => {
                    let pointer = pointers.next()?;
                    placed.push((start as u32, pointer));
                    address_of(pointer.place, allocations)?
                }
            };
            arguments.get_mut(start..start + bytes)?.copy_from_slice(&bits.to_le_bytes()[..bytes]);
        }
    }
    let (program, name, symbol) = (program.clone(), launch.kernel.clone(), launch.lowered_name.clone());
    let shape = launch.shape();
    Some(Launch { program, name, symbol, shape, stream, is_cooperative: false, arguments, pointers: placed })
}

/// A user's kernel cannot be made to load a `*a`, so the runner copies that pointer on the stream, and waits.
fn wait_for_fetch(step: &mut Step, fetched: Pointer, stream: StreamId) {
    let own = Pointer { place: Place::UNKNOWN, ..fetched };
    let copy = Transfer { to: own, from: own, bytes: 8, direction: Direction::DeviceToHost, stream, is_async: true };
    for call in [Call::Copy(copy), Call::StreamSync(stream)] {
        call.apply(step.at, &mut step.machine.cuda, &mut step.effect);
    }
}
