//! Decodes loads, stores and atomics.

use super::builder::{Builder, Decoded, Symbol, literal_of};
use crate::emulator::arithmetic;
use crate::emulator::program::{Action, Address, Atomic, MemoryOp, PointerOrigin, Role, Scope, Slot, Strength};
use crate::ptx::{Instruction, Operand, Space, type_bytes};

const ATOMIC_OPERATIONS: [&str; 10] = ["add", "inc", "dec", "min", "max", "and", "or", "xor", "exch", "cas"];

pub fn decode<'a>(builder: &mut Builder<'a, '_>, written: &Instruction<'a>) -> Decoded<MemoryOp> {
    let has = |modifier: &str| written.modifiers.contains(&modifier);
    let dtype = *written.modifiers.iter().rfind(|modifier| type_bytes(modifier).is_some())?;
    let element_bytes = type_bytes(dtype)? as u32;
    let elements = [("v2", 2), ("v4", 4), ("v8", 8)].into_iter().find(|(name, _)| has(name)).map_or(1, |it| it.1);
    let literal = literal_of(dtype);
    let vector = |operand: &Operand<'a>| match operand {
        Operand::List(items) => (items.len() == elements as usize).then(|| items.clone()),
        single => (elements == 1).then(|| vec![single.clone()]),
    };

    let operands = written.operands_before_hint()?;
    let (action, written_address) = match (written.opcode, operands) {
        ("ld" | "ldu", [to, address]) => {
            (Action::Load(vector(to)?.iter().map(|it| builder.output(it)).collect::<Decoded<_>>()?), address)
        }
        ("st", [address, from]) => {
            (Action::Store(vector(from)?.iter().map(|it| builder.input(it, literal)).collect::<Decoded<_>>()?), address)
        }
        ("atom", [to, address, operands @ ..]) if elements == 1 => (
            Action::Atomic(Atomic { to: Some(builder.output(to)?), ..atomic(builder, written, dtype, operands)? }),
            address,
        ),
        ("red", [address, operands @ ..]) if elements == 1 => {
            (Action::Atomic(atomic(builder, written, dtype, operands)?), address)
        }
        _ => return None,
    };
    let bytes = element_bytes * elements;
    let (address, origin) = address(builder, written_address, Space::among(&written.modifiers), bytes)?;
    if matches!(action, Action::Load(_)) && bytes == 8 {
        builder.current.role = match (address, origin) {
            (Address::Parameter(offset), _) => Role::Pointer(PointerOrigin::Parameter(offset)),
            (_, PointerOrigin::Variable(id)) => Role::Pointer(PointerOrigin::StoredIn(id)),
            _ => Role::Other,
        };
    }
    let releases = has("release") || has("acq_rel");
    let may_be_tile_memory = written.location.is_in_cooperative_groups
        && matches!(Space::among(&written.modifiers), None | Some(Space::Shared));
    let strength = match action {
        Action::Atomic(_) => Strength::Atomic,
        _ if releases || has("relaxed") || has("acquire") => Strength::Atomic,
        _ if has("later") => Strength::Plain,
        // Every lane stores to its warp's slot there, ordered only by shuffles, and NVIDIA answers for that.
        _ if may_be_tile_memory => Strength::Atomic,
        // These go past the L1 cache, which is how libraries read what other blocks write.
        Action::Load(_) if has("cg") || has("cv") => Strength::Volatile,
        _ if has("volatile") => Strength::Volatile,
        _ => Strength::Plain,
    };
    let (is_signed, scope) = (dtype.starts_with('s'), scope(&written.modifiers));
    let is_writable = matches!(action, Action::Load(_)) || !matches!(address, Address::Parameter(_));
    (bytes <= 16 && is_writable).then_some(MemoryOp {
        action,
        address,
        element_bytes,
        elements,
        is_signed,
        is_float: matches!(dtype, "f32" | "f64"),
        is_read_only: has("nc"),
        is_async_copy: written.location.is_in_async_copy && builder.common.architecture < 80,
        lands_later: has("later"),
        feeds_copy: has("copied"),
        is_bulk: has("bulk"),
        strength,
        scope,
        releases,
        may_be_tile_memory,
        is_private: matches!(Space::among(&written.modifiers), Some(Space::Local | Space::Param)),
        origin,
    })
}

/// The access to the eight bytes of an `mbarrier`.
pub fn of_barrier<'a>(
    builder: &mut Builder<'a, '_>,
    written: &Instruction<'a>,
    place: &Operand<'a>,
    action: Action,
) -> Decoded<MemoryOp> {
    let (address, origin) = address(builder, place, Space::among(&written.modifiers), 8)?;
    Some(MemoryOp { origin, ..MemoryOp::plain(action, address, 8) })
}

fn atomic<'a>(
    builder: &mut Builder<'a, '_>,
    written: &Instruction<'a>,
    dtype: &str,
    operands: &[Operand<'a>],
) -> Decoded<Atomic> {
    let operation = *written.modifiers.iter().find(|modifier| ATOMIC_OPERATIONS.contains(modifier))?;
    let mut input = |operand| builder.input(operand, literal_of(dtype));
    Some(Atomic {
        to: None,
        operands: [input(operands.first()?)?, input(operands.last()?)?],
        combine: [arithmetic::atomic(operation, dtype, false)?, arithmetic::atomic(operation, dtype, true)?],
        is_compare_and_swap: operation == "cas",
        is_exchange: operation == "exch",
        is_float: dtype.contains('f'),
    })
}

fn address<'a>(
    builder: &mut Builder<'a, '_>,
    written: &Operand<'a>,
    space: Option<Space>,
    bytes: u32,
) -> Decoded<(Address, PointerOrigin)> {
    let Operand::Address(parts) = written else { return None };
    let (base, offset, symbol) = match parts[..] {
        [Operand::Name(name, offset)] => (Operand::Name(name, 0), offset, builder.symbol(name)),
        [Operand::Integer(offset)] => (Operand::Integer(0), offset, None),
        _ => return None,
    };
    let within = |slot: Slot| {
        let offset = u32::try_from(offset).ok().filter(|offset| offset.saturating_add(bytes) <= slot.bytes)?;
        Some(slot.offset + offset)
    };
    let origin = match symbol {
        Some(Symbol::Frame(slot)) if let Some(at) = within(slot) => {
            return Some((Address::Frame(at), PointerOrigin::Unknown));
        }
        Some(Symbol::Parameter(slot)) if let Some(at) = within(slot) => {
            return Some((Address::Parameter(at), PointerOrigin::Unknown));
        }
        Some(Symbol::Global(id)) => PointerOrigin::Variable(id),
        Some(Symbol::Shared(variable)) => PointerOrigin::Shared(variable),
        _ => PointerOrigin::Unknown,
    };
    let base = builder.integer(&base)?;
    let is_shared = space == Some(Space::Shared) || matches!(origin, PointerOrigin::Shared(_));
    Some((if is_shared { Address::Shared(base, offset) } else { Address::Generic(base, offset) }, origin))
}

pub fn scope(modifiers: &[&str]) -> Scope {
    if modifiers.contains(&"cta") { Scope::Block } else { Scope::Device }
}
