//! Runs a plan for real, inside a runner. Steps get no help: no hidden wait, zeroing or argument check.
//!
//! The one exception is `territory`, which skips a step that would touch the runner's own memory. That is also why the
//! `unsafe` here is acceptable: it breaks CUDA's rules on purpose, but only on the scenario's memory or on none.
#![expect(unsafe_code, reason = "makes memory mistakes on purpose")]

mod guards;
mod launch;
mod territory;

use std::collections::HashMap;

use self::launch::Kernels;
use self::territory::Territory;
use super::observation::StepResult;
use super::plan::{Action, Copy, Memset, Plan, Pointer, Step, StepId, StreamName, Value};
use super::status::StepStatus;
use crate::backend::cuda::driver::{self, DriverError, Stream};
use crate::backend::cuda::memory;
use crate::backend::{self, Attributes};
use crate::rules::{Space, Type};

/// A context with every kernel loaded, ready for one scenario.
pub struct Stage {
    kernels: Kernels,
    territory: Territory,
    guards: Option<guards::Guards>,
    variables: HashMap<String, u64>,
    /// Where each step's allocation landed, by step.
    addresses: Vec<u64>,
    /// Replaced streams are kept, since destroying one is not a step.
    streams: Vec<(StreamName, Stream)>,
}

enum Stop {
    Driver(DriverError),
    Withheld,
}

impl From<DriverError> for Stop {
    fn from(error: DriverError) -> Self {
        Self::Driver(error)
    }
}

type Result<T> = std::result::Result<T, Stop>;

impl Stage {
    pub fn new(gpu: &Attributes) -> backend::Result<Self> {
        Ok(Self {
            kernels: Kernels::load()?,
            territory: Territory::new(gpu.pageable_memory_access),
            guards: None,
            variables: HashMap::new(),
            addresses: Vec::new(),
            streams: vec![(None, Stream::DEFAULT)],
        })
    }

    /// Calls `report` as each step ends, so that what came before a crash survives it.
    pub fn run(&mut self, plan: &Plan, mut report: impl FnMut(StepResult)) -> backend::Result<()> {
        self.guards = plan.guard_allocations.then(Default::default);
        for (name, address, bytes) in self.kernels.load_source(plan)? {
            self.territory.claim(address, bytes, Space::Heap);
            self.variables.insert(name, address);
        }
        for step in &plan.steps {
            let mut result = StepResult::default();
            let outcome = self.perform(step, &mut result);
            // A name whose step fails is null afterwards.
            if let Action::Alloc { name, .. } | Action::Let { name, .. } = &step.action {
                self.variables.insert(name.clone(), result.address);
            }
            result.status = match outcome {
                Ok(()) => StepStatus::OK,
                Err(Stop::Driver(error)) => StepStatus::named(&error.to_string()),
                Err(Stop::Withheld) => StepStatus::NotRun,
            };
            self.addresses.push(result.address);
            report(result);
        }
        Ok(())
    }

    fn perform(&mut self, step: &Step, result: &mut StepResult) -> Result<()> {
        if step.withheld {
            return Err(Stop::Withheld);
        }
        for reach in &step.reach {
            let base = reach.allocated_by.map_or(0, |step| self.addresses[step.0]);
            self.territory.admit_kernel(
                base.wrapping_add_signed(reach.bytes.start),
                reach.bytes.end.abs_diff(reach.bytes.start),
            )?;
        }
        match &step.action {
            Action::Alloc { space, bytes, .. } => result.address = self.alloc(*space, *bytes)?,
            Action::Let { value, .. } => result.address = self.address(value.as_ref().unwrap_or(&Pointer::NULL))?,
            Action::Write { to, dtype, values } => {
                let bits: Vec<u64> = values.iter().map(|value| self.bits(value)).collect::<Result<_>>()?;
                self.store(to, *dtype, bits.len() as u64, bits.into_iter())?;
            }
            Action::Fill { to, dtype, value, len } => {
                self.store(to, *dtype, *len, std::iter::repeat(self.bits(value)?))?
            }
            Action::Read { from, dtype, len } => result.elements = self.load(self.address(from)?, *dtype, *len)?,
            Action::Copy(Copy { to, from, bytes, direction, is_async, stream, .. }) => {
                let (to, from) = (self.address(to)?, self.address(from)?);
                self.territory.admit_driver(to, *bytes)?;
                self.territory.admit_driver(from, *bytes)?;
                // SAFETY: see the module's note.
                unsafe {
                    memory::copy_between(direction.ends(), to, from, *bytes, is_async.then(|| self.stream(stream)))
                }?;
            }
            Action::Memset(Memset { to, value, bytes, .. }) => {
                let to = self.address(to)?;
                self.territory.admit_driver(to, *bytes)?;
                // SAFETY: see the module's note.
                unsafe { memory::memset(to, *value as u8, *bytes) }?;
            }
            Action::Bind { symbol, value } => self.kernels.bind(symbol, self.address(value)?)?,
            Action::Launch(launch) => self.launch(launch)?,
            Action::LaunchSource(launch) => self.launch_source(launch)?,
            Action::Delay { ms, shape, stream } => self.kernels.delay(self.stream(stream), *shape, *ms)?,
            Action::Stream { name, blocking } => self.streams.push((Some(name.clone()), Stream::new(*blocking)?)),
            Action::Sync { stream: None } => driver::synchronize()?,
            Action::Sync { stream } => self.stream(stream).synchronize()?,
            Action::Register { pointer, bytes } => {
                let address = self.address(pointer)?;
                self.territory.admit_host(address, *bytes)?;
                // SAFETY: see the module's note. A scenario's host memory is never unmapped.
                unsafe { memory::register(address, *bytes) }?;
            }
            // SAFETY: see the module's note. The runner registers nothing of its own.
            Action::Unregister { pointer } => unsafe { memory::unregister(self.address(pointer)?) }?,
            Action::Prefetch { pointer, bytes, to, stream } => {
                self.stream(stream).prefetch(self.address(pointer)?, *bytes, *to)?
            }
            Action::Free { pointer, deallocator } => self.free(self.address(pointer)?, *deallocator)?,
        }
        if let Some(guards) = self.guards.as_ref().filter(|_| step.action.is_launch()) {
            result.overruns = guards.inspect()?;
        }
        Ok(())
    }

    /// A stream whose creation failed is the default stream, as a null handle would be.
    fn stream(&self, name: &StreamName) -> &Stream {
        &self.streams.iter().rfind(|(other, _)| other == name).unwrap_or(&self.streams[0]).1
    }

    fn alloc(&mut self, space: Space, bytes: u64) -> Result<u64> {
        let address = match space {
            Space::Host => return Ok(self.territory.map_host(bytes)),
            Space::Pinned => memory::alloc_pinned(bytes)?,
            Space::Device => match &mut self.guards {
                Some(guards) if bytes > 0 => guards.alloc(bytes, StepId(self.addresses.len()))?,
                _ => memory::alloc_device(bytes)?,
            },
            Space::Managed => memory::alloc_managed(bytes)?,
            Space::Heap => self.kernels.heap_new(bytes)?,
        };
        self.territory.claim(address, bytes, space);
        Ok(address)
    }

    fn free(&mut self, address: u64, deallocator: Space) -> Result<()> {
        self.territory.admit_free(address)?;
        match deallocator {
            // The pages stay mapped with their contents, as they do when malloc takes back a small block.
            Space::Host => return Ok(()),
            // SAFETY: see the module's note.
            Space::Pinned => unsafe { memory::free_pinned(address) }?,
            Space::Device | Space::Managed => match self.guards.as_mut().and_then(|guards| guards.free(address)) {
                Some(freed) => freed?,
                // SAFETY: see the module's note.
                None => unsafe { memory::free_device(address) }?,
            },
            Space::Heap => self.kernels.heap_delete(address)?,
        }
        self.territory.release(address);
        Ok(())
    }

    /// The value of a variable, plus the offset that applies before any load.
    fn base(&self, pointer: &Pointer) -> u64 {
        let variable = pointer.variable.as_ref().and_then(|name| self.variables.get(name));
        variable.unwrap_or(&0).wrapping_add_signed(pointer.load_at.unwrap_or(0))
    }

    /// Evaluates a pointer on the host.
    fn address(&self, pointer: &Pointer) -> Result<u64> {
        let base = self.base(pointer);
        let base = if pointer.load_at.is_some() { self.load(base, Type::Ptr, 1)?[0] } else { base };
        Ok(base.wrapping_add_signed(pointer.offset))
    }

    fn bits(&self, value: &Value) -> Result<u64> {
        match value {
            Value::Bits(bits) => Ok(*bits),
            Value::Pointer(pointer) => self.address(pointer),
        }
    }

    fn load(&self, address: u64, dtype: Type, len: u64) -> Result<Vec<u64>> {
        let size = dtype.size();
        self.territory.admit_host(address, len * size)?;
        // SAFETY: see the module's note. Volatile, so that the load really happens, and may really fault.
        let byte = |at: u64| u64::from(unsafe { (address.wrapping_add(at) as *const u8).read_volatile() });
        Ok((0..len).map(|index| (0..size).fold(0, |bits, at| bits | byte(index * size + at) << (8 * at))).collect())
    }

    fn store(&self, to: &Pointer, dtype: Type, len: u64, elements: impl Iterator<Item = u64>) -> Result<()> {
        let (address, size) = (self.address(to)?, dtype.size());
        self.territory.admit_host(address, len * size)?;
        for (index, bits) in (0..len).zip(elements) {
            for at in 0..size {
                // SAFETY: as in `load`.
                unsafe {
                    (address.wrapping_add(index * size + at) as *mut u8).write_volatile((bits >> (8 * at)) as u8)
                };
            }
        }
        Ok(())
    }
}
