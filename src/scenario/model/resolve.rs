//! From a step as it was written to an action of the plan: names looked up, defaults filled in and limits enforced.
//! What cannot be understood is refused here. It finds no mistakes.

use super::machine::Machine;
use super::memory::racing;
use super::resolve_launch;
use crate::array::{DType, Literal};
use crate::backend::Location;
use crate::device::lints::declared;
use crate::document::unknown_name;
use crate::rules::{self, Access, Agent, AllocationId, Direction, Operand, Place, Shape, Space, StreamId, Type};
use crate::scenario::error::{Error, Result};
use crate::scenario::limits;
use crate::scenario::plan::{self, Action, Pointer, StreamName, Value};
use crate::scenario::pointer::Name;
use crate::scenario::syntax::{Alloc, Bind, Copy, Item, Memset, Op, Write};
use crate::toolchain::Compiled;

pub fn action(resolver: &mut Resolver, op: &Op) -> Result<Action> {
    Ok(match op {
        Op::Alloc(step) => alloc(resolver, step)?,
        Op::Write(step) => write(resolver, step)?,
        Op::Copy(step) => Action::Copy(copy(resolver, step)?),
        Op::Memset(step) => Action::Memset(memset(resolver, step)?),
        Op::Bind(step) => bind(resolver, step)?,
        Op::Launch(step) => resolve_launch::action(resolver, step)?,
        Op::Let(step) => {
            let value = step.value.as_ref().map(|value| value.0.clone());
            value.iter().try_for_each(|value| resolver.check_name("value", value))?;
            Action::Let { name: step.name.0.clone(), value }
        }
        Op::Read(step) => {
            let from = resolver.on_host("from", &step.from.0)?;
            let dtype = resolver.dtype(step.dtype, &[from])?;
            let len = resolver.len(step.len, dtype, &[from])?;
            resolver.totals.values_read = limits::VALUES_READ.check("len", resolver.totals.values_read + len)?;
            Action::Read { from: step.from.0.clone(), dtype, len }
        }
        Op::Stream(step) => {
            limits::STREAMS.check("name", resolver.machine.scope.streams.len() as u64 + 1)?;
            Action::Stream { name: step.name.0.clone(), blocking: step.blocking.unwrap_or(true) }
        }
        Op::Sync(step) => Action::Sync { stream: resolver.stream(&step.stream)?.1 },
        Op::Register(step) => {
            let target = resolver.on_host("pointer", &step.pointer.0)?;
            Action::Register { pointer: step.pointer.0.clone(), bytes: resolver.rest(target, 1).unwrap_or(1) }
        }
        Op::Unregister(step) => {
            resolver.check_name("pointer", &step.pointer.0)?;
            Action::Unregister { pointer: step.pointer.0.clone() }
        }
        Op::Prefetch(step) => {
            let target = resolver.on_host("pointer", &step.pointer.0)?;
            let (bytes, (_, stream)) = (resolver.rest(target, 1).unwrap_or(1), resolver.stream(&step.stream)?);
            Action::Prefetch { pointer: step.pointer.0.clone(), bytes, to: step.to.unwrap_or(Location::Device), stream }
        }
        Op::Free(step) => {
            let target = resolver.target("pointer", &step.pointer.0, Agent::Host, None)?;
            let own = resolver.machine.cuda.allocations.of(target.place).map(|allocation| allocation.space);
            Action::Free { pointer: step.pointer.0.clone(), deallocator: step.r#as.or(own).unwrap_or(Space::Device) }
        }
    })
}

fn alloc(resolver: &mut Resolver, step: &Alloc) -> Result<Action> {
    let (field, dtype, bytes) = match (step.len, step.bytes) {
        (Some(len), None) => {
            let dtype = step.dtype.unwrap_or(Type::Number(DType::F64));
            ("len", Some(dtype), len.saturating_mul(dtype.size()))
        }
        (None, Some(bytes)) => ("bytes", step.dtype, bytes),
        _ => return Err(Error::invalid("len", "give exactly one of `len` and `bytes`")),
    };
    let totals = &mut *resolver.totals;
    totals.allocate(field, bytes)?;
    if step.space == Space::Managed {
        totals.managed_bytes = limits::MANAGED.check(field, totals.managed_bytes + bytes)?;
    }
    if step.space == Space::Device && resolver.guards_allocations {
        totals.guarded_allocations = limits::GUARDED.check("space", totals.guarded_allocations + 1)?;
    }
    Ok(Action::Alloc { name: step.name.0.clone(), space: step.space, dtype, bytes })
}

fn write(resolver: &mut Resolver, step: &Write) -> Result<Action> {
    let target = resolver.on_host("to", &step.to.0)?;
    let (to, dtype) = (step.to.0.clone(), resolver.dtype(step.dtype, &[target]));
    match (&step.values, &step.fill) {
        (Some(items), None) => {
            if let Some(len) = step.len.filter(|&len| len != items.len() as u64) {
                return Err(Error::invalid("len", format!("it is {len}, but there are {} values", items.len())));
            }
            let dtype = dtype.unwrap_or_else(|_| natural_type(items));
            let value = |(index, item)| resolver.value(&|| format!("values[{index}]"), item, dtype);
            Ok(Action::Write { to, dtype, values: items.iter().enumerate().map(value).collect::<Result<_>>()? })
        }
        (None, Some(item)) => {
            let dtype = dtype.unwrap_or_else(|_| natural_type(std::slice::from_ref(item)));
            let len = resolver.len(step.len, dtype, &[target])?;
            Ok(Action::Fill { to, dtype, len, value: resolver.value(&|| "fill".into(), item, dtype)? })
        }
        _ => Err(Error::invalid("values", "give exactly one of `values` and `fill`")),
    }
}

/// The dtype of values written to untyped memory.
fn natural_type(items: &[Item]) -> Type {
    let literal = |item: &Item| Literal::from(item.0.as_str());
    if items.iter().any(|item| literal(item).to_scalar(DType::F64).is_err()) {
        Type::Ptr
    } else if items.iter().all(|item| literal(item).natural_dtype() == DType::I64) {
        Type::Number(DType::I64)
    } else {
        Type::Number(DType::F64)
    }
}

fn copy(resolver: &mut Resolver, step: &Copy) -> Result<plan::Copy> {
    let (to, from) = (resolver.on_host("to", &step.to.0)?, resolver.on_host("from", &step.from.0)?);
    let bytes = resolver.byte_count(step.len, step.bytes, step.dtype, &[from, to])?;
    let (_, stream) = resolver.stream(&step.stream)?;
    let is_async = step.r#async.unwrap_or(stream.is_some());
    if stream.is_some() && !is_async {
        return Err(Error::invalid("stream", "only an async copy takes a stream"));
    }
    let inferred = || Direction::inferred(&resolver.machine.cuda.allocations, from.place, to.place);
    let dtype = resolver.dtype(step.dtype, &[from, to]).ok();
    Ok(plan::Copy {
        to: step.to.0.clone(),
        from: step.from.0.clone(),
        bytes,
        is_sized_in_bytes: step.bytes.is_some(),
        counted_in: dtype.filter(|dtype| step.bytes.is_none() && bytes % dtype.size() == 0),
        direction: step.direction.unwrap_or_else(inferred),
        is_async,
        stream,
    })
}

fn memset(resolver: &mut Resolver, step: &Memset) -> Result<plan::Memset> {
    let to = resolver.on_host("to", &step.to.0)?;
    Ok(plan::Memset {
        to: step.to.0.clone(),
        value: step.value,
        bytes: resolver.byte_count(step.len, step.bytes, step.dtype, &[to])?,
        is_sized_in_bytes: step.bytes.is_some(),
        dtype: resolver.dtype(step.dtype, &[to]).ok(),
    })
}

fn bind(resolver: &mut Resolver, step: &Bind) -> Result<Action> {
    let symbol = step.symbol.0.clone();
    if resolver.machine.cuda.allocations[resolver.symbol(&symbol)?].bytes as u64 != Type::Ptr.size() {
        return Err(Error::invalid("symbol", format!("`{symbol}` is not the size of a pointer; use `copy` to set it")));
    }
    resolver.check_name("value", &step.value.0)?;
    Ok(Action::Bind { symbol, value: step.value.0.clone() })
}

pub struct Resolver<'a> {
    /// Only looked at. Working out what memory holds takes `mut`.
    pub machine: &'a mut Machine,
    pub totals: &'a mut Totals,
    pub compiled: Option<&'a Compiled>,
    pub guards_allocations: bool,
}

/// How much of each limit the steps so far have used.
#[derive(Default)]
pub struct Totals {
    allocated_bytes: u64,
    pub managed_bytes: u64,
    pub guarded_allocations: u64,
    pub values_read: u64,
    pub delay_ms: u64,
}

/// A pointer as it was written, and where it will point.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    written: &'a Pointer,
    pub place: Place,
}

impl Totals {
    pub fn allocate(&mut self, field: &str, bytes: u64) -> Result<()> {
        self.allocated_bytes = limits::ALLOCATED.check(field, self.allocated_bytes.saturating_add(bytes))?;
        Ok(())
    }
}

impl Resolver<'_> {
    pub fn check_name(&self, field: &str, written: &Pointer) -> Result<()> {
        self.named_place(&|| field.into(), written).map(drop)
    }

    fn named_place(&self, field: &dyn Fn() -> String, written: &Pointer) -> Result<Place> {
        let Some(name) = &written.variable else { return Ok(Place::NULL) };
        let variables = &self.machine.scope.variables;
        variables.get(name).map(|variable| variable.value.place).ok_or_else(|| {
            let mut known: Vec<&String> = variables.keys().collect();
            known.sort();
            Error::invalid(&field(), unknown_name("name", name, &known) + "; declare it with `alloc` or `let`")
        })
    }

    pub fn on_host<'p>(&mut self, field: &str, written: &'p Pointer) -> Result<Target<'p>> {
        self.target(field, written, Agent::Host, None)
    }

    /// `loader` follows a `*`, on `stream` if it is not the host.
    pub fn target<'p>(
        &mut self,
        field: &str,
        written: &'p Pointer,
        loader: Agent,
        stream: Option<StreamId>,
    ) -> Result<Target<'p>> {
        let mut place = self.named_place(&|| field.into(), written)?;
        if let Some(offset) = written.load_at {
            place = self.stored_at(place.moved(offset), loader, stream);
        }
        Ok(Target { written, place: place.moved(written.offset) })
    }

    /// The pointer that the built-in kernels will find in their `__device__` variable.
    pub fn multiplier<'p>(&mut self, written: &'p Pointer, stream: StreamId) -> Target<'p> {
        let slot = Place::start_of(self.machine.kernels.multiplier);
        Target { written, place: self.stored_at(slot, Agent::Kernel, Some(stream)) }
    }

    fn stored_at(&mut self, slot: Place, loader: Agent, stream: Option<StreamId>) -> Place {
        let value = self.machine.scope.new_pointer(slot);
        let operand: Operand = self.machine.named(String::new(), value).operand;
        let Machine { cuda, memory, process, .. } = self.machine;
        let after = stream.map_or_else(|| cuda.order.host().clone(), |stream| cuda.order.before(stream));
        let access = Access::read(loader, rules::Pointer { place: slot, operand }, Type::Ptr.size());
        let stored = memory.load(cuda, &access, &racing(&cuda.pending.conflicts(&access, &after), &after));
        let pointer = memory.store.pointer(&stored, 0).filter(|_| !process.doubts_stored_pointers());
        pointer.map_or(Place::UNKNOWN, |pointer| pointer.place)
    }

    pub fn symbol(&self, name: &str) -> Result<AllocationId> {
        let symbols = &self.machine.scope.symbols;
        symbols.get(name).copied().ok_or_else(|| {
            let mut known: Vec<&String> = symbols.keys().collect();
            known.sort();
            Error::invalid("symbol", unknown_name("symbol", name, &known))
        })
    }

    pub fn stream(&self, name: &Option<Name>) -> Result<(StreamId, StreamName)> {
        let (scope, name) = (&self.machine.scope, name.as_ref().map(|name| name.0.clone()));
        let Some(id) = scope.stream(name.as_deref()) else {
            let known: Vec<&String> = scope.streams.iter().map(|(name, _)| name).collect();
            let unknown = unknown_name("stream", &name.unwrap_or_default(), &known);
            return Err(Error::invalid("stream", unknown + "; make one with a `stream` step"));
        };
        Ok((id, name))
    }

    /// The number of threads that run, which is zero if the driver refuses the launch.
    pub fn threads(&self, shape: Shape) -> Result<u64> {
        match shape.refusal(self.machine.cuda.platform) {
            Some(_) => Ok(0),
            None => limits::THREADS.check("grid", shape.threads()),
        }
    }

    pub fn value(&self, field: &dyn Fn() -> String, Item(text): &Item, dtype: Type) -> Result<Value> {
        if let Type::Number(dtype) = dtype {
            let scalar = Literal::from(text.as_str()).to_scalar(dtype);
            return scalar.map(|scalar| Value::Bits(scalar.bits)).map_err(|error| Error::invalid(&field(), error));
        }
        let pointer: Pointer = text.parse().map_err(|error| Error::invalid(&field(), error))?;
        self.named_place(field, &pointer)?;
        Ok(Value::Pointer(pointer))
    }

    /// The step's own dtype, or else that of the first target that has one.
    pub fn dtype(&self, given: Option<Type>, targets: &[Target]) -> Result<Type> {
        let inferred = || targets.iter().find_map(|target| declared(&self.machine.names, target.place));
        given.or_else(inferred).ok_or_else(|| cannot_be_known("dtype", targets[0]))
    }

    /// The bytes from `target` to the end of its allocation. Outside it that is one `unit`, so that the mistake shows.
    pub fn rest(&self, target: Target, unit: u64) -> Option<u64> {
        let (allocation, offset) = (self.machine.cuda.allocations.of(target.place)?, target.place.offset);
        let rest = if allocation.whole().contains(&offset) { (allocation.bytes - offset) as u64 } else { 0 };
        Some(if allocation.bytes == 0 { 0 } else { rest.max(unit) })
    }

    pub fn len(&self, given: Option<u64>, dtype: Type, targets: &[Target]) -> Result<u64> {
        let rest = || targets.iter().find_map(|&target| Some(self.rest(target, dtype.size())? / dtype.size()));
        let len = given.or_else(rest).ok_or_else(|| cannot_be_known("len", targets[0]))?;
        limits::REACH.check("len", len.saturating_mul(dtype.size()))?;
        Ok(len)
    }

    /// The size of a copy or memset: `bytes`, or `len` elements, or as much as every target has room for.
    pub fn byte_count(
        &self,
        len: Option<u64>,
        bytes: Option<u64>,
        dtype: Option<Type>,
        targets: &[Target],
    ) -> Result<u64> {
        match (len, bytes) {
            (Some(_), Some(_)) => Err(Error::invalid("bytes", "give `len` or `bytes`, not both")),
            (Some(len), None) => limits::REACH.check("len", len.saturating_mul(self.dtype(dtype, targets)?.size())),
            (None, Some(bytes)) => limits::REACH.check("bytes", bytes),
            (None, None) => {
                let room = targets.iter().filter_map(|&target| self.rest(target, 1)).min();
                room.ok_or_else(|| cannot_be_known("bytes", targets[0]))
            }
        }
    }
}

fn cannot_be_known(field: &str, target: Target) -> Error {
    Error::invalid(field, format!("give it here, since it cannot be known from `{}`", target.written))
}
