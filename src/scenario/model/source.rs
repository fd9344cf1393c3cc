//! Launches of users' own kernels. The model cannot see inside one, so it checks what is passed, and forgets whatever
//! the kernel could have written.

use std::collections::BTreeSet;

use super::access::{Agent, Intent};
use super::allocation::{Allocation, Life};
use super::contents::Recipe;
use super::fate::{INVALID_VALUE, Odds};
use super::launch::check_fields;
use super::order::Clock;
use super::pointers::{PointerValue, Target, Variable};
use super::{Model, Result, Subject};
use crate::array::DType;
use crate::scenario::finding::FindingKind::NullPointer;
use crate::scenario::plan::{self, Pointer, SourceLaunch, Space, Type};
use crate::scenario::syntax::{Argument, Dimensions, Launch};
use crate::scenario::{Error, limits};
use crate::toolchain::{self, Parameter, ValueType};

/// What any code may end in.
const ANY_FAULT: [&str; 7] = [
    super::fate::ILLEGAL_ADDRESS,
    super::fate::MISALIGNED_ADDRESS,
    "CUDA_ERROR_ASSERT",
    "CUDA_ERROR_ILLEGAL_INSTRUCTION",
    "CUDA_ERROR_INVALID_ADDRESS_SPACE",
    "CUDA_ERROR_HARDWARE_STACK_ERROR",
    "CUDA_ERROR_LAUNCH_FAILED",
];

impl Model {
    /// Each variable's name is also a pointer to it, for copies, until a step re-points that name.
    pub(super) fn declare_variables(&mut self, variables: &[toolchain::Variable]) -> Result<()> {
        for variable in variables {
            self.totals.allocated_bytes =
                limits::ALLOCATED.check("source", self.totals.allocated_bytes.saturating_add(variable.bytes))?;
            let mut allocation = Allocation::new(
                &variable.name,
                if variable.is_managed { Space::Managed } else { Space::Device },
                None,
                variable.bytes,
                None,
            );
            if !variable.has_initializer {
                allocation.contents.extend(self.store.make(Recipe::Bytes(vec![0]), allocation.bytes));
            }
            let value = Some(PointerValue { allocation: Some(self.allocations.len()), ..self.null() });
            self.variables.insert(variable.name.clone(), Variable { value, is_unused_copy: false });
            self.symbols.insert(variable.name.clone(), self.allocations.len());
            self.allocations.push(allocation);
        }
        Ok(())
    }

    pub(super) fn launch_source(&mut self, step: &Launch, kernel: &toolchain::Kernel) -> Result<SourceLaunch> {
        check_fields(step, &["args", "shared_bytes"])?;
        let (given, wanted) = (step.args.as_deref().unwrap_or_default(), &kernel.parameters);
        if given.len() != wanted.len() {
            let types: Vec<String> = wanted.iter().map(describe).collect();
            return Err(Error::invalid(
                "args",
                format!(
                    "`{}` takes {} ({}), but there are {}",
                    step.kernel,
                    wanted.len(),
                    types.join(", "),
                    given.len()
                ),
            ));
        }
        let (stream_id, stream) = self.stream(&step.stream)?;
        let [grid, block] = [step.grid, step.block].map(|given| given.map_or([1; 3], |Dimensions(extents)| extents));
        let shared_bytes = step.shared_bytes.unwrap_or(0);
        self.check_dimensions(grid, block)?;
        // Registers and shared memory limit a block too, and by how much depends on the card.
        self.verdict.may_also_be.extend(["CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", INVALID_VALUE]);

        let (mut arguments, mut passed) = (Vec::new(), Vec::new());
        for (index, (argument, parameter)) in given.iter().zip(wanted).enumerate() {
            let field = format!("args[{index}]");
            let refuse = |given: &str, why: &str| {
                Error::invalid(
                    &field,
                    format!("`{}` takes {} here, but this is {given}{why}", step.kernel, describe(parameter)),
                )
            };
            arguments.push(match (argument, *parameter) {
                (Argument::Pointer(pointer), Parameter::Pointer { to, is_const }) => {
                    let target = self.resolve(&field, pointer, Agent::Driver, &self.order.before(stream_id))?;
                    // A user's kernel cannot be made to load it, so it is fetched first.
                    if pointer.load_at.is_some() {
                        self.order.wait_for(stream_id);
                    }
                    self.check_passed(pointer, &target, to, is_const);
                    passed.push((target, is_const));
                    plan::Argument::Pointer { pointer: pointer.clone(), to: number_type(to) }
                }
                (Argument::Number { dtype, value }, Parameter::Value(ValueType::Number(wanted))) => match dtype {
                    Some(dtype) if dtype.unsigned() != wanted.unsigned() => {
                        return Err(refuse(
                            &dtype.to_string(),
                            "; a launch copies bytes and converts nothing, so the kernel would get a wrong value",
                        ));
                    }
                    _ => plan::Argument::Number {
                        dtype: wanted,
                        bits: value
                            .to_scalar(dtype.unwrap_or(wanted))
                            .map_err(|error| Error::invalid(&field, error))?
                            .bits,
                    },
                },
                (_, Parameter::Value(ValueType::Other { .. })) => {
                    return Err(refuse("a pointer or a number", "; pass the class by pointer instead"));
                }
                (Argument::Pointer(_), _) => return Err(refuse("a pointer", "")),
                (Argument::Number { .. }, _) => return Err(refuse("a number", "")),
            });
        }
        // The kernel may never use what it is given.
        self.verdict.fault =
            self.verdict.fault.map(|(status, odds)| (status, if odds == Odds::Certain { Odds::Likely } else { odds }));
        self.forget_reachable(&passed, &self.order.before(stream_id));
        self.fate.allow_faults(&ANY_FAULT);
        self.commit(Some(stream_id));
        let (kernel, lowered_name) = (step.kernel.clone(), kernel.lowered_name.clone());
        Ok(SourceLaunch { kernel, lowered_name, arguments, grid, block, shared_bytes, stream })
    }

    fn check_passed(&mut self, pointer: &Pointer, target: &Target, to: ValueType, is_const: bool) {
        let Some(value) = target.value else { return };
        let dtype = number_type(to).filter(|dtype| dtype.size() > 1);
        match self.allocation_of(target) {
            // A plain null is a common way to say "none".
            None if pointer.variable.is_none() || pointer.load_at.is_some() => {}
            None => {
                self.verdict.fault(super::fate::ILLEGAL_ADDRESS, Odds::Likely);
                if !self.blame_repointing(value.lineage, target) {
                    let message =
                        format!("`{}` is null or was never set. The kernel faults if it uses it.", target.text);
                    self.warning(
                        NullPointer,
                        Subject::Lineage(value.lineage),
                        message,
                        "Point it at an allocation, or pass a plain null if that is meant.",
                    );
                }
            }
            // So is a pointer to the end.
            Some(allocation) if value.offset == allocation.bytes => {}
            Some(_) => {
                let intent = if is_const { Intent::Read } else { Intent::Write };
                self.check_access(target, dtype.map_or(1, Type::size), dtype, Agent::Kernel, intent);
                dtype.into_iter().for_each(|dtype| self.check_type(target, dtype));
            }
        }
    }

    /// A kernel reaches its arguments, the source's variables, and whatever pointers those hold or ever held.
    fn forget_reachable(&mut self, passed: &[(Target, bool)], before: &Clock) {
        let places =
            passed.iter().filter_map(|(target, is_const)| Some((target.allocation()?, target.offset(), *is_const)));
        self.opaque.insert(self.step, places.clone().map(|(id, offset, _)| (id, offset)).collect());
        let mut written: BTreeSet<usize> = places.clone().filter(|place| !place.2).map(|place| place.0).collect();
        written.extend(self.symbols.values().filter(|&&id| id != 0));
        written.extend(self.lost.ever_stored());
        // It may keep what it is given in any memory that can hold a pointer, for a later kernel to use.
        let can_hold = |id: &&usize| {
            self.allocations[**id].bytes >= 8 && self.allocations[**id].dtype.is_none_or(|dtype| dtype == Type::Ptr)
        };
        if let Some(&holder) = written.iter().find(can_hold) {
            places.clone().for_each(|(id, ..)| self.lost.note_stored(id, holder));
        }
        self.store.work += written.len() as u64;
        if passed.iter().any(|(target, _)| target.value.is_none()) {
            written.extend((1..self.allocations.len()).filter(|&id| self.allocations[id].space != Space::Host));
        }
        for id in places.clone().map(|place| place.0).chain(written.iter().copied()).collect::<BTreeSet<_>>() {
            let allocation = &self.allocations[id];
            if allocation.life != Life::Live
                || (allocation.space == Space::Host
                    && allocation.registered.is_empty()
                    && self.platform.pageable_access == Some(false))
            {
                continue;
            }
            let (text, bytes) = (allocation.name.clone(), allocation.bytes as u64);
            let whole = Target { text, value: Some(PointerValue { allocation: Some(id), ..self.null() }) };
            self.allocations[id].was_read = true;
            if written.contains(&id) {
                self.stage(&whole, bytes, Vec::new(), Agent::Kernel, before);
            } else {
                self.load(&whole, bytes, Agent::Kernel, before);
            }
        }
    }
}

fn number_type(value: ValueType) -> Option<Type> {
    match value {
        ValueType::Number(dtype) => Some(Type::Number(dtype)),
        ValueType::Pointer => Some(Type::Ptr),
        ValueType::Other { .. } => None,
    }
}

fn describe(parameter: &Parameter) -> String {
    match parameter {
        Parameter::Pointer { .. } | Parameter::Value(ValueType::Pointer) => "a pointer".into(),
        Parameter::Value(ValueType::Number(dtype)) => format!("{dtype} ({} bytes)", DType::size(*dtype)),
        Parameter::Value(ValueType::Other { bytes }) => format!("a class or a reference ({bytes} bytes)"),
    }
}
