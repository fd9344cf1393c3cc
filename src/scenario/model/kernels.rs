//! What each built-in kernel reads and writes.

use super::access::{Agent, Intent};
use super::contents::{Certainty, Recipe, Snapshot, intersection};
use super::launch::{Builtin, required, shape};
use super::order::Clock;
use super::pointers::Target;
use super::{Model, Result};
use crate::array::{DType, Literal, Scalar};
use crate::scenario::finding::FindingKind::DataRace;
use crate::scenario::plan::{self, Bounds, Kernel, MULTIPLIER, Pointer, Type};
use crate::scenario::syntax::Launch;
use crate::scenario::{Error, limits};

/// A launch in the making.
struct Run<'a> {
    step: &'a Launch,
    before: Clock,
    buffer: Target,
    /// The second array, for kernels that have one.
    operand: Option<Target>,
    dtype: Type,
    threads: u64,
    /// The indices that are handled, from 0 up.
    covered: u64,
}

impl Run<'_> {
    fn number_type(&self) -> Result<DType> {
        match self.dtype {
            Type::Number(dtype) => Ok(dtype),
            Type::Ptr => Err(Error::invalid(
                "dtype",
                format!("`{}` does arithmetic, so it needs a number dtype and not ptr", self.step.kernel),
            )),
        }
    }

    fn scalar(&self, field: &str, literal: &Option<Literal>) -> Result<Option<Scalar>> {
        let dtype = self.number_type()?;
        literal
            .as_ref()
            .map(|literal| literal.to_scalar(dtype).map_err(|error| Error::invalid(field, error)))
            .transpose()
    }

    fn bytes(&self) -> u64 {
        self.covered * self.dtype.size()
    }
}

impl Model {
    pub(super) fn launch_builtin(&mut self, which: Builtin, step: &Launch) -> Result<plan::Launch> {
        let (stream_id, stream) = self.stream(&step.stream)?;
        let before = self.order.before(stream_id);
        let pointer = &required("buffer", &step.buffer)?.0;
        let buffer = self.resolve("buffer", pointer, Agent::Kernel, &before)?;
        let operand = self.operand(which, step, &before)?;
        let targets: Vec<&Target> = [&buffer].into_iter().chain(&operand).collect();
        let dtype = self.dtype(step.dtype, &targets)?;
        let len = match (which, step.len) {
            (Builtin::Write, _) => 1,
            (Builtin::Count, None) if step.grid.or(step.block).is_some() => {
                [step.grid, step.block].iter().flatten().map(|extents| u64::from(extents.0[0])).product()
            }
            (_, len) => self.len(len, dtype, &targets)?,
        };
        let bounds = match (step.r#loop, step.guard) {
            _ if which == Builtin::Write => Bounds::Guarded,
            (Some(true), _) => Bounds::Loop,
            (_, Some(false)) => Bounds::Unguarded,
            _ => Bounds::Guarded,
        };
        let shape = shape(step, len);
        let threads = self.check_shape(shape)?;
        let covered = self.covered(shape, threads, len, bounds)?;
        if let Some(id) = buffer.allocation().filter(|_| covered < len) {
            self.allocations[id].is_excused = true;
        }
        let mut run = Run { step, before, buffer, operand, dtype, threads, covered };
        let (kernel, output) = self.evaluate(which, &mut run)?;
        self.store_output(&run, output);
        self.commit(Some(stream_id));
        Ok(plan::Launch { kernel, buffer: pointer.clone(), dtype, len, bounds, shape, stream })
    }

    fn operand(&mut self, which: Builtin, step: &Launch, before: &Clock) -> Result<Option<Target>> {
        Ok(Some(match (which, &step.by, &step.symbol) {
            (Builtin::Copy, ..) => self.resolve("from", &required("from", &step.from)?.0, Agent::Kernel, before)?,
            (Builtin::Multiply, Some(by), None) => self.resolve("by", &by.0, Agent::Kernel, before)?,
            (Builtin::Multiply, None, Some(symbol)) if symbol.0 == MULTIPLIER => {
                if self.symbols[MULTIPLIER] != 0 {
                    return Err(Error::invalid(
                        "symbol",
                        "the source's own `multiplier` hides that of the built-in kernel",
                    ));
                }
                let slot = self.symbol(MULTIPLIER)?;
                Target { value: self.load_pointer(&slot, Agent::Kernel, before), text: slot.text }
            }
            (Builtin::Multiply, None, Some(symbol)) => {
                return Err(Error::invalid(
                    "symbol",
                    crate::document::unknown_name("symbol", &symbol.0, &[MULTIPLIER]),
                ));
            }
            (Builtin::Multiply, ..) => return Err(Error::invalid("by", "give exactly one of `by` and `symbol`")),
            _ => return Ok(None),
        }))
    }

    /// The kernel for the plan, and what it leaves in its buffer.
    fn evaluate(&mut self, which: Builtin, run: &mut Run) -> Result<(Kernel, Snapshot)> {
        let step = run.step;
        let (kernel, recipe) = match which {
            Builtin::Scale => {
                let (factor, addend) =
                    (*required("factor", &run.scalar("factor", &step.factor)?)?, run.scalar("addend", &step.addend)?);
                let kernel = Kernel::Scale { factor: factor.bits, addend: addend.map(|addend| addend.bits) };
                (kernel, Recipe::Scale { input: self.input(run, &run.buffer), factor, addend })
            }
            Builtin::Multiply => {
                let kernel =
                    step.by.as_ref().map_or(Kernel::MultiplyBySymbol, |by| Kernel::Multiply { by: by.0.clone() });
                (
                    kernel,
                    Recipe::Multiply {
                        dtype: run.number_type()?,
                        input: self.input(run, &run.buffer),
                        by: self.operand_input(run),
                    },
                )
            }
            Builtin::Iota => {
                let dtype = run.number_type()?;
                let start = run.scalar("start", &step.start)?.unwrap_or(Scalar::from_index(dtype, 0));
                let step = run.scalar("step", &step.step)?.unwrap_or(Scalar::from_index(dtype, 1));
                (Kernel::Iota { start: start.bits, step: step.bits }, Recipe::Iota { start, step })
            }
            Builtin::Copy => {
                return Ok((Kernel::Copy { from: required("from", &step.from)?.0.clone() }, self.operand_input(run)));
            }
            Builtin::Count => return self.count(run),
            Builtin::Write | Builtin::Fill | Builtin::Delay => return self.constant(which, run),
        };
        Ok((kernel, self.store.make(recipe, run.bytes() as i64)))
    }

    fn constant(&mut self, which: Builtin, run: &mut Run) -> Result<(Kernel, Snapshot)> {
        let item = std::slice::from_ref(required("value", &run.step.value)?);
        let resolve = |model: &mut Self, field: &str, pointer: &Pointer| {
            model.resolve(field, pointer, Agent::Kernel, &run.before)
        };
        let (mut values, output) = self.values("value", item, run.dtype, run.bytes(), resolve)?;
        let value = values.remove(0);
        if which == Builtin::Fill {
            return Ok((Kernel::Fill { value }, output));
        }
        let index = run.step.index.unwrap_or(0);
        limits::REACH.check("index", index.unsigned_abs().saturating_mul(run.dtype.size()))?;
        run.buffer = run.buffer.clone().moved(index * run.dtype.size() as i64);
        Ok((Kernel::Write { index, value }, output))
    }

    fn count(&mut self, run: &mut Run) -> Result<(Kernel, Snapshot)> {
        let (dtype, atomic) = (run.number_type()?, run.step.atomic.unwrap_or(false));
        if dtype.size() < 4 {
            return Err(Error::invalid(
                "dtype",
                format!("`count` needs a dtype of 32 or 64 bits, which atomicAdd has, and not {dtype}"),
            ));
        }
        let additions = limits::COUNTING_THREADS.check("len", run.covered)?;
        // Float additions round, so their order would matter.
        self.in_flight.atomic = (atomic && !dtype.is_float()).then_some(dtype.unsigned());
        run.covered = additions.min(1);
        let input = self.input(run, &run.buffer);
        let racers = run.threads.min(additions);
        if !atomic && racers > 1 {
            let message = format!(
                "{racers} threads each load `{}`, add 1 and store it. Many load the same old value, so most of the additions are lost, with no error.",
                run.buffer.text
            );
            self.error(
                DataRace,
                message,
                "Use atomicAdd (`atomic: true`), which makes the load, add and store one step.",
            );
            return Ok((Kernel::Count { atomic }, Snapshot::new()));
        }
        // Adding 1 many times equals adding once, unless a float rounds on the way.
        let is_exact = !dtype.is_float() || additions == 1 || {
            let (start, certainty) = self.store.elements(&input, dtype, 1, limits::MODEL_WORK.most)[0];
            let start = if dtype == DType::F32 { start.get::<f32>().into() } else { start.get::<f64>() };
            certainty == Certainty::Known
                && start.fract() == 0.0
                && start.abs() + additions as f64 <= f64::from(1 << f32::MANTISSA_DIGITS)
        };
        let sum = Recipe::Scale {
            input,
            factor: Scalar::from_index(dtype, 1),
            addend: Some(Scalar::from_index(dtype, additions)),
        };
        Ok((Kernel::Count { atomic }, self.store.make(sum, if is_exact { run.bytes() as i64 } else { 0 })))
    }

    fn input(&mut self, run: &Run, target: &Target) -> Snapshot {
        self.check_access(target, run.bytes(), Some(run.dtype), Agent::Kernel, Intent::Read);
        self.check_type(target, run.dtype);
        let contents = self.load(target, run.bytes(), Agent::Kernel, &run.before);
        self.check_initialized(target, &contents, run.dtype, Agent::Kernel);
        contents
    }

    fn operand_input(&mut self, run: &Run) -> Snapshot {
        let Some(operand) = &run.operand else { return Snapshot::new() };
        let contents = self.input(run, operand);
        let is_shifted = operand.allocation().is_some()
            && operand.allocation() == run.buffer.allocation()
            && operand.offset() != run.buffer.offset();
        if !is_shifted || intersection(&operand.range(run.bytes()), &run.buffer.range(run.bytes())).is_empty() {
            return contents;
        }
        if run.threads > 1 {
            let message = format!(
                "`{}` and `{}` overlap, so one thread writes an element that another reads. Threads run in no set order, so it may get the old value or the new.",
                run.buffer.text, operand.text
            );
            self.error(DataRace, message, "Write the results to a separate buffer.");
        }
        Snapshot::new()
    }

    fn store_output(&mut self, run: &Run, output: Snapshot) {
        self.check_access(&run.buffer, run.bytes(), Some(run.dtype), Agent::Kernel, Intent::Write);
        self.check_type(&run.buffer, run.dtype);
        // A thread that starts late would follow whatever an earlier one stored over the pointer.
        if run.threads > 1 && self.overwrites_followed_pointer(&run.buffer, run.bytes()) {
            let message = format!(
                "The kernel's stores to `{}` may overwrite a pointer that its other threads have yet to load.",
                run.buffer.text
            );
            self.verdict.withhold(|| "it could overwrite a pointer while it follows it".into());
            self.error(DataRace, message, "Keep the pointer outside the memory that the kernel writes.");
        }
        self.stage(&run.buffer, run.bytes(), output, Agent::Kernel, &run.before);
    }
}
