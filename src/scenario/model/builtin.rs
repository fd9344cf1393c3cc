//! What each built-in kernel reads and writes.

use super::operands::{self, Loader};
use super::recipes::{Certainty, Recipe, Snapshot};
use super::step::Step;
use crate::array::{DType, Scalar};
use crate::backend::LaunchShape;
use crate::rules::{Access, Agent, Call, Mistake, Pointer, Shape, intersection};
use crate::scenario::plan::{Kernel, Launch, MULTIPLIER, StreamName};

/// A launch under way.
struct Run {
    loader: Loader,
    /// The elements that it handles, of its buffer.
    output: Access,
    /// The second array, for kernels that have one.
    operand: Option<Pointer>,
    dtype: DType,
    threads: u64,
    /// The indices that are handled, from 0 up.
    covered: u64,
}

pub fn delay(step: &mut Step, shape: LaunchShape, stream: &StreamName) {
    let call = Call::Launch { shape: Shape::linear(shape.grid, shape.block), stream: operands::stream(step, stream) };
    step.ask(|cuda, effect| call.check(cuda, effect));
    if let Some(ticket) = step.commit(Some(call)) {
        step.machine.memory.note_delay(ticket);
    }
}

pub fn launch(step: &mut Step, launch: &Launch) {
    let (stream, shape) =
        (operands::stream(step, &launch.stream), Shape::linear(launch.shape.grid, launch.shape.block));
    let loader = Loader::on(step, Agent::Kernel, stream);
    let buffer = operands::pointer(step, &launch.buffer, &loader);
    let operand = match &launch.kernel {
        Kernel::Copy { from: written } | Kernel::Multiply { by: written } => {
            Some(operands::pointer(step, written, &loader))
        }
        Kernel::MultiplyBySymbol => {
            let symbol = step.machine.start_of(step.machine.kernels.multiplier);
            Some(operands::stored_at(step, symbol, MULTIPLIER.into(), &loader))
        }
        _ => None,
    };
    let call = Call::Launch { shape, stream };
    step.ask(|cuda, effect| call.check(cuda, effect));

    let threads = if shape.refusal(step.machine.cuda.platform).is_some() { 0 } else { shape.threads() };
    let covered = launch.bounds.covered(threads, launch.len);
    if covered < launch.len {
        step.report((threads > 0).then_some(Mistake::IncompleteLaunch { shape, len: launch.len }));
        if let Some(id) = buffer.place.allocation() {
            step.machine.causes.note_left_unwritten(id);
        }
    }
    let output = Access::write(Agent::Kernel, buffer, covered * launch.dtype.size()).of(launch.dtype);
    let mut run = Run { loader, output, operand, dtype: launch.dtype.stored_as(), threads, covered };
    let contents = evaluate(step, launch, &mut run);
    store_output(step, &run, contents);
    step.commit(Some(call));
}

/// What the kernel leaves in its buffer.
fn evaluate(step: &mut Step, launch: &Launch, run: &mut Run) -> Snapshot {
    let dtype = run.dtype;
    let scalar = |bits: u64| Scalar { dtype, bits };
    let recipe = match &launch.kernel {
        Kernel::Scale { factor, addend } => {
            Recipe::Scale { input: own_input(step, run), factor: scalar(*factor), addend: addend.map(scalar) }
        }
        Kernel::Multiply { .. } | Kernel::MultiplyBySymbol => {
            Recipe::Multiply { dtype, input: own_input(step, run), by: operand_input(step, run) }
        }
        Kernel::Iota { start, step } => Recipe::Iota { start: scalar(*start), step: scalar(*step) },
        Kernel::Copy { .. } => return operand_input(step, run),
        Kernel::Count { atomic } => return count(step, run, *atomic),
        Kernel::Fill { value } | Kernel::Write { value, .. } => {
            if let Kernel::Write { index, .. } = launch.kernel {
                run.output.pointer.place = run.output.pointer.place.moved(index * dtype.size() as i64);
            }
            return operands::contents(step, std::slice::from_ref(value), launch.dtype, run.output.bytes, &run.loader);
        }
    };
    step.machine.memory.store.make(recipe, run.output.bytes as i64)
}

fn count(step: &mut Step, run: &mut Run, is_atomic: bool) -> Snapshot {
    let (dtype, additions) = (run.dtype, run.covered);
    // Float additions round, so their order would matter.
    run.output.atomic = (is_atomic && !dtype.is_float()).then_some(dtype.unsigned());
    run.output.bytes = additions.min(1) * dtype.size();
    let input = own_input(step, run);
    let threads = run.threads.min(additions);
    if !is_atomic && threads > 1 {
        step.report(Mistake::LostUpdates { counter: run.output.pointer, threads });
        return Snapshot::new();
    }
    // Adding 1 many times equals adding once, unless a float rounds on the way.
    let store = &mut step.machine.memory.store;
    if dtype.is_float() && additions != 1 {
        let (start, certainty) = store.elements(&input, dtype, 1)[0];
        let start = if dtype == DType::F32 { start.get::<f32>().into() } else { start.get::<f64>() };
        let stays_whole =
            start.fract() == 0.0 && start.abs() + additions as f64 <= f64::from(1 << f32::MANTISSA_DIGITS);
        if certainty != Certainty::Known || !stays_whole {
            return Snapshot::new();
        }
    }
    let (factor, addend) = (Scalar::from_index(dtype, 1), Some(Scalar::from_index(dtype, additions)));
    store.make(Recipe::Scale { input, factor, addend }, run.output.bytes as i64)
}

fn input(step: &mut Step, run: &Run, pointer: Pointer) -> Snapshot {
    let Access { bytes, dtype, atomic, .. } = run.output;
    let access = Access { dtype, atomic, ..Access::read(Agent::Kernel, pointer, bytes) };
    step.check(&access);
    let contents = step.load(&access, &run.loader.after);
    step.need(&access, &contents);
    contents
}

fn own_input(step: &mut Step, run: &Run) -> Snapshot {
    input(step, run, run.output.pointer)
}

fn operand_input(step: &mut Step, run: &Run) -> Snapshot {
    let (Some(read), written) = (run.operand, run.output.pointer) else { return Snapshot::new() };
    let contents = input(step, run, read);
    if !read.place.partly_overlaps(written.place, run.output.bytes) {
        return contents;
    }
    step.report((run.threads > 1).then_some(Mistake::OverlappingArrays { written, read }));
    Snapshot::new()
}

fn store_output(step: &mut Step, run: &Run, contents: Snapshot) {
    let output = &run.output;
    step.check(output);
    let exposed = step.exposed();
    let is_hit = |slot: &Access| {
        let overlaps =
            slot.allocation() == output.allocation() && !intersection(&slot.range(), &output.range()).is_empty();
        slot.allocation().is_some_and(|id| overlaps || exposed.contains(&id))
    };
    // A thread that starts late would follow whatever an earlier one stored over the pointer.
    if run.threads > 1 && step.followed.iter().any(is_hit) {
        step.report(Mistake::OverwritesFollowedPointer(output.pointer));
    }
    step.store(output, contents, &run.loader.after);
}
