//! Checks a kernel's arguments against its buffer, so that no built-in kernel can fault.

use std::time::Duration;

use super::{Engine, Error, Owner, Result, check_alike};
use crate::array::{Literal, Scalar};
use crate::backend::{Array, Kernel, LaunchShape};
use crate::document;

/// A kernel as it was asked for, before its buffer's dtype is known.
#[derive(Debug, Clone)]
pub enum KernelCall {
    Scale { factor: Literal, addend: Option<Literal> },
    Add { by: String },
    Multiply { by: String },
    MultiplyBySymbol,
    Write { index: u64, value: Literal },
    Iota { start: Option<Literal>, step: Option<Literal> },
    Fill { value: Literal },
}

#[derive(Debug, Clone, Copy)]
pub struct Queued {
    pub bytes_moved: u64,
    pub shape: Option<LaunchShape>,
}

/// How many launches a request's `repeat` asks for.
pub fn count_launches(repeat: Option<u32>) -> std::result::Result<u32, document::Error> {
    const MAX_LAUNCHES: u32 = 1000;
    match repeat.unwrap_or(1) {
        count @ 1..=MAX_LAUNCHES => Ok(count),
        count => Err(document::Error::invalid("repeat", format!("expected 1 to {MAX_LAUNCHES}, but got {count}"))),
    }
}

impl Engine {
    /// Queues a kernel. Only further launches may come before `finish_launches`.
    pub fn launch(&mut self, owner: Owner, id: &str, call: &KernelCall) -> Result<Queued> {
        let buffer = self.buffers.get(owner, id)?;
        let array = buffer.array();
        let (dtype, bytes) = (array.dtype, array.bytes());
        let scalar =
            |field, literal: &Literal| literal.to_scalar(dtype).map_err(|source| Error::Value { field, source });
        let optional =
            |field, literal: &Option<Literal>| literal.as_ref().map(|literal| scalar(field, literal)).transpose();
        // A buffer that is its own operand is read once.
        let bytes_with = |by: Array| bytes * if by.memory.is(array.memory) { 2 } else { 3 };

        let (kernel, bytes_moved) = match call {
            KernelCall::Scale { factor, addend } => {
                (Kernel::Scale { factor: scalar("factor", factor)?, addend: optional("addend", addend)? }, 2 * bytes)
            }
            KernelCall::Add { by } => {
                let by = self.buffers.get(owner, by)?.array();
                check_alike(("by", by), ("buffer", array))?;
                (Kernel::Add { by: by.memory }, bytes_with(by))
            }
            KernelCall::Multiply { by } => {
                let by = self.buffers.get(owner, by)?.array();
                check_alike(("by", by), ("buffer", array))?;
                (Kernel::Multiply { by: by.memory }, bytes_with(by))
            }
            KernelCall::MultiplyBySymbol => {
                let by = self.buffers.get(owner, self.bindings.get(&owner).ok_or(Error::SymbolUnbound)?)?.array();
                check_alike(("multiplier", by), ("buffer", array))?;
                (Kernel::MultiplyBySymbol { bound: by.memory }, bytes_with(by))
            }
            KernelCall::Write { index, .. } if *index >= array.len => {
                return Err(Error::IndexOutOfRange { field: "index", value: *index, len: array.len });
            }
            KernelCall::Write { index, value } => {
                (Kernel::Write { index: *index, value: scalar("value", value)? }, dtype.size())
            }
            KernelCall::Iota { start, step } => {
                let start = optional("start", start)?.unwrap_or(Scalar::from_index(dtype, 0));
                let step = optional("step", step)?.unwrap_or(Scalar::from_index(dtype, 1));
                (Kernel::Iota { start, step }, bytes)
            }
            KernelCall::Fill { value } => (Kernel::Fill { value: scalar("value", value)? }, bytes),
        };
        buffer.note_change();
        Ok(Queued { bytes_moved, shape: self.backend.launch(array, kernel)? })
    }

    /// Waits for the queued kernels and returns the time of each, in order.
    pub fn finish_launches(&mut self) -> Result<Vec<Duration>> {
        Ok(self.backend.finish()?)
    }
}
