//! Packs a launch's arguments: for `kernels/scenario.cu`, or for a kernel of the source.

use super::{Result, Stage};
use crate::backend::cuda::driver::Stream;
use crate::scenario::plan::{Argument, Kernel, Launch, Pointer, SourceLaunch, Value};

#[repr(u64)]
enum Op {
    Scale,
    ScaleAndAdd,
    Multiply,
    MultiplyBySymbol,
    Iota,
    Fill,
    Copy,
    Count,
    CountAtomically,
}

impl Stage {
    pub(super) fn launch_source(&self, launch: &SourceLaunch) -> Result<()> {
        let (function, stream) = (self.kernels.of_source[&launch.lowered_name], self.stream(&launch.stream));
        let arguments: Vec<_> = launch.arguments.iter().map(|it| self.evaluate(it, stream)).collect::<Result<_>>()?;
        if launch.shape().needs_shared_opt_in() {
            function.allow_shared_bytes(launch.shared_bytes)?;
        }
        // SAFETY: the arguments match the signature. The kernel itself may do anything, which is why the runner is confined.
        Ok(unsafe { stream.launch_any(function, launch.grid, launch.block, launch.shared_bytes, &arguments) }?)
    }

    fn evaluate(&self, argument: &Argument, stream: &Stream) -> Result<Vec<u8>> {
        let bits = match argument {
            Argument::Number { bits, .. } => *bits,
            Argument::Pointer { pointer, .. } if pointer.load_at.is_none() => self.address(pointer)?,
            Argument::Pointer { pointer, .. } => {
                self.territory.admit_driver(self.base(pointer), 8)?;
                // SAFETY: see the note in `execute`. The mailbox holds one pointer, and the copy is waited for.
                unsafe { stream.copy(self.kernels.mailbox.address(), self.base(pointer), 8) }?;
                stream.synchronize()?;
                bytemuck::pod_read_unaligned::<u64>(&self.kernels.mailbox).wrapping_add_signed(pointer.offset)
            }
            Argument::Struct { bytes, fields } => {
                let mut whole = vec![0; *bytes as usize];
                for (offset, field) in fields {
                    let field = self.evaluate(field, stream)?;
                    whole[*offset as usize..][..field.len()].copy_from_slice(&field);
                }
                return Ok(whole);
            }
        };
        Ok(bits.to_le_bytes()[..argument.bytes() as usize].to_vec())
    }

    pub(super) fn launch(&self, launch: &Launch) -> Result<()> {
        let operand = |pointer: &Pointer| [self.base(pointer), pointer.load_at.is_some().into(), pointer.offset as u64];
        let constant = |value: &Value| match value {
            Value::Bits(bits) => [*bits, 0, 0],
            Value::Pointer(pointer) => operand(pointer),
        };
        let mut a = operand(&launch.buffer);
        let (op, c, x, y) = match &launch.kernel {
            Kernel::Scale { factor, addend: None } => (Op::Scale, [0; 3], *factor, 0),
            Kernel::Scale { factor, addend: Some(addend) } => (Op::ScaleAndAdd, [0; 3], *factor, *addend),
            Kernel::Multiply { by } => (Op::Multiply, operand(by), 0, 0),
            Kernel::MultiplyBySymbol => (Op::MultiplyBySymbol, [0; 3], 0, 0),
            Kernel::Write { index, value } => {
                a[2] = a[2].wrapping_add_signed(index * launch.dtype.size() as i64);
                (Op::Fill, constant(value), 0, 0)
            }
            Kernel::Iota { start, step } => (Op::Iota, [0; 3], *start, *step),
            Kernel::Fill { value } => (Op::Fill, constant(value), 0, 0),
            Kernel::Copy { from } => (Op::Copy, operand(from), 0, 0),
            Kernel::Count { atomic } => (if *atomic { Op::CountAtomically } else { Op::Count }, [0; 3], 0, 0),
        };
        let arguments = [op as u64, a[0], a[1], a[2], c[0], c[1], c[2], x, y, launch.len, launch.bounds as u64];
        let function = self.kernels.run[&launch.dtype.stored_as()];
        // SAFETY: see the note in `execute`.
        Ok(unsafe { self.stream(&launch.stream).launch(function, launch.shape, &arguments) }?)
    }
}
