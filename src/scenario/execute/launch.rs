//! The host's half of `kernels/scenario.cu`.

use std::collections::HashMap;

use super::{Result, Stage};
use crate::array::DType;
use crate::backend::cuda::driver::{self, Function, Module, Stream};
use crate::backend::cuda::kernels::{ONE_THREAD, load_ptx};
use crate::backend::cuda::memory::{self, PinnedBytes};
use crate::backend::{LaunchShape, Location};
use crate::scenario::plan::{Action, Argument, Kernel, Launch, MULTIPLIER, Plan, Pointer, SourceLaunch, Value};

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

/// All loaded before the first step, since loading a kernel waits for the device.
pub struct Kernels {
    run: HashMap<DType, Function>,
    delay: Function,
    heap_new: Function,
    heap_delete: Function,
    symbols: HashMap<String, u64>,
    /// By lowered name.
    of_source: HashMap<String, Function>,
    /// Where `heap_new` leaves its pointer.
    mailbox: PinnedBytes,
}

impl Kernels {
    pub fn load() -> driver::Result<Self> {
        let (scenario, heap) = (load_ptx!("scenario")?, load_ptx!("heap")?);
        let run = |&dtype: &DType| Ok((dtype, scenario.function(&format!("run_{}", dtype.unsigned()))?));
        Ok(Self {
            run: <DType as strum::VariantArray>::VARIANTS.iter().map(run).collect::<driver::Result<_>>()?,
            delay: scenario.function("delay")?,
            heap_new: heap.function("heap_new")?,
            heap_delete: heap.function("heap_delete")?,
            symbols: [(MULTIPLIER.to_owned(), scenario.global(MULTIPLIER)?.0)].into(),
            of_source: HashMap::new(),
            mailbox: PinnedBytes::zeroed(8)?,
        })
    }

    /// Loads the plan's own kernels. Returns the name, address and size of each of its variables.
    pub fn load_source(&mut self, plan: &Plan) -> driver::Result<Vec<(String, u64, u64)>> {
        let Some(source) = &plan.source else { return Ok(Vec::new()) };
        let module = Module::load(&source.cubin)?;
        for step in &plan.steps {
            if let Action::LaunchSource(SourceLaunch { lowered_name, .. }) = &step.action {
                self.of_source.insert(lowered_name.clone(), module.function(lowered_name)?);
            }
        }
        // One that the driver cannot find is null, and the steps that use it fail.
        let place = |name: &str| module.global(name).unwrap_or((0, 0));
        let variables: Vec<_> =
            source.variables.iter().map(|it| (it.name.clone(), place(&it.name).0, place(&it.name).1)).collect();
        self.symbols.extend(variables.iter().map(|(name, address, _)| (name.clone(), *address)));
        Ok(variables)
    }

    pub fn heap_new(&self, bytes: u64) -> driver::Result<u64> {
        // SAFETY: the kernel writes one pointer to the mailbox, and is waited for.
        unsafe { Stream::DEFAULT.launch(self.heap_new, ONE_THREAD, &[self.mailbox.address(), bytes]) }?;
        driver::synchronize().map(|()| bytemuck::pod_read_unaligned(&self.mailbox))
    }

    pub fn heap_delete(&self, address: u64) -> driver::Result<()> {
        // SAFETY: the model withholds any pointer that `new` did not give.
        unsafe { Stream::DEFAULT.launch(self.heap_delete, ONE_THREAD, &[address]) }?;
        driver::synchronize()
    }

    pub fn delay(&self, stream: &Stream, shape: LaunchShape, ms: u64) -> driver::Result<()> {
        // SAFETY: it touches no memory.
        unsafe { stream.launch(self.delay, shape, &[ms]) }
    }

    pub fn bind(&self, symbol: &str, address: u64) -> driver::Result<()> {
        let upload = (Location::Host, Location::Device);
        // SAFETY: the symbol is one pointer wide, and a copy from pageable memory takes its source before it returns.
        unsafe { memory::copy_between(upload, self.symbols[symbol], &raw const address as u64, 8, None) }
    }
}

impl Stage {
    pub(super) fn launch_source(&self, launch: &SourceLaunch) -> Result<()> {
        let (function, stream) = (self.kernels.of_source[&launch.lowered_name], self.stream(&launch.stream));
        let evaluate = |argument: &Argument| match argument {
            Argument::Number { bits, .. } => Ok(*bits),
            Argument::Pointer { pointer, .. } if pointer.load_at.is_none() => self.address(pointer),
            Argument::Pointer { pointer, .. } => {
                self.territory.admit_driver(self.base(pointer), 8)?;
                // SAFETY: see the note in `execute`. The mailbox holds one pointer, and the copy is waited for.
                unsafe { stream.copy(self.kernels.mailbox.address(), self.base(pointer), 8) }?;
                stream.synchronize()?;
                Ok(bytemuck::pod_read_unaligned::<u64>(&self.kernels.mailbox).wrapping_add_signed(pointer.offset))
            }
        };
        let arguments: Vec<u64> = launch.arguments.iter().map(evaluate).collect::<Result<_>>()?;
        if launch.shape().needs_shared_opt_in() {
            function.allow_shared_bytes(launch.shared_bytes)?;
        }
        // SAFETY: the arguments match the signature. The kernel itself may do anything, which is why the runner is confined.
        Ok(unsafe { stream.launch_any(function, launch.grid, launch.block, launch.shared_bytes, &arguments) }?)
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
