//! Decodes one instruction. Memory, copies and synchronisation have files of their own.

use std::collections::HashMap;

use super::builder::{Builder, Decoded, Symbol, literal_of};
use super::{copies, memory, sync};
use crate::emulator::address::Window;
use crate::emulator::arithmetic;
use crate::emulator::program::{
    Arithmetic, Call, Callee, Changing, Compute, Facts, Hazard, Op, PointerOrigin, Register, Role, Slot, Source, Spread,
};
use crate::ptx::{Instruction, Operand, Space, type_bytes};

/// The labels of each `.branchtargets`.
pub type BranchTables<'a, 's> = HashMap<&'a str, &'s [Operand<'a>]>;

/// Its branches hold the numbers of labels, until the whole function has been seen.
pub fn decode<'a>(builder: &mut Builder<'a, '_>, written: &Instruction<'a>, tables: &BranchTables<'a, '_>) {
    let guard = match &written.guard {
        None => Some(None),
        Some(Operand::Name(name, 0)) => predicate(builder, name, true),
        Some(Operand::Not(name)) => predicate(builder, name, false),
        Some(_) => None,
    };
    builder.location = written.location;
    let op = guard.and_then(|_| op(builder, written, tables)).unwrap_or_else(|| Op::Unsupported(describe(written)));
    let takes_sign = written.modifiers.last() == Some(&"s32")
        && (["div", "cvt"].contains(&written.opcode) || written.modifiers.contains(&"wide"));
    let facts = Facts { arithmetic: arithmetic_of(written), takes_sign, ..std::mem::take(&mut builder.current) };
    builder.emit(op, facts);
    builder.code.last_mut().expect("one was just emitted").guard = guard.flatten();
}

type Guard = Option<(Register, bool)>;

fn predicate<'a>(builder: &mut Builder<'a, '_>, name: &'a str, wanted: bool) -> Decoded<Guard> {
    let Symbol::Register(register) = builder.symbol(name)? else { return None };
    Some(Some((register, wanted)))
}

fn describe(written: &Instruction) -> String {
    let uses = |prefix: &str| {
        written.operands.iter().any(|it| matches!(it, Operand::Name(name, _) if name.starts_with(prefix)))
    };
    let has = |modifiers: &[&str]| modifiers.iter().any(|it| written.modifiers.contains(it));
    match written.opcode {
        "wgmma" => "tensor cores for a group of warps (`wgmma`)".into(),
        "cp" if has(&["tensor"]) => "bulk tensor copies".into(),
        "cp" if has(&["bulk"]) => "a bulk copy out of shared memory".into(),
        _ if has(&["cluster", "shared::cluster"]) || uses("%cluster") || uses("%ncluster") => "clusters".into(),
        _ if uses("%envreg") => "cooperative launches".into(),
        opcode => format!("the instruction `{}`", [&[opcode], &written.modifiers[..]].concat().join(".")),
    }
}

fn op<'a>(builder: &mut Builder<'a, '_>, written: &Instruction<'a>, tables: &BranchTables<'a, '_>) -> Decoded<Op> {
    Some(match (written.opcode, &written.operands[..]) {
        ("mov", [to, from]) => mov(builder, written.modifiers.last()?, to, from)?,
        ("cvta", [to, from]) => convert_address(builder, &written.modifiers, to, from)?,
        ("isspacep", [to, address]) => Op::IsInSpace {
            to: builder.output(to)?,
            address: builder.integer(address)?,
            space: Space::among(&written.modifiers)?,
        },
        ("ld" | "ldu" | "st" | "atom" | "red", _) => Op::Memory(Box::new(memory::decode(builder, written)?)),
        ("membar" | "fence", _) => Op::Fence(memory::scope(&written.modifiers)),
        ("bar" | "barrier" | "shfl" | "vote" | "match" | "redux", _) => sync::decode(builder, written)?,
        ("mma" | "ldmatrix" | "movmatrix", _) => sync::tiles(builder, written)?,
        ("cp" | "mbarrier", _) => copies::decode(builder, written)?,
        ("createpolicy", [to, ..]) if written.modifiers.contains(&"fractional") => {
            let (to, none) = (builder.output(to)?, builder.constant(0));
            builder.copy(to, none)
        }
        ("elect", [to, members]) => sync::elect(builder, to, members)?,
        ("activemask", [to]) => Op::ReadSpecial { to: builder.output(to)?, which: Changing::ActiveMask },
        ("bra", [target]) => Op::Branch(label(builder, target)?),
        ("brx", [index, Operand::Name(table, 0)]) => Op::BranchIndexed {
            index: builder.integer(index)?,
            targets: tables.get(table)?.iter().map(|target| label(builder, target)).collect::<Decoded<_>>()?,
        },
        ("call", operands) => Op::Call(Box::new(call(builder, operands)?)),
        ("ret", []) => Op::Return,
        ("exit", []) => Op::Exit,
        ("trap" | "brkpt", []) => Op::Trap,
        ("nanosleep", [time]) => Op::Sleep(builder.integer(time)?),
        ("prefetch" | "prefetchu" | "applypriority" | "pmevent" | "griddepcontrol", _) => Op::Nothing,
        _ => Op::Compute(Box::new(compute(builder, written)?)),
    })
}

fn label<'a>(builder: &mut Builder<'a, '_>, operand: &Operand<'a>) -> Decoded<usize> {
    let &Operand::Name(name, 0) = operand else { return None };
    let Symbol::Label(number) = builder.symbol(name)? else { return None };
    Some(number)
}

fn mov<'a>(builder: &mut Builder<'a, '_>, dtype: &str, to: &Operand<'a>, from: &Operand<'a>) -> Decoded<Op> {
    let part_bits = |parts: &[Operand]| {
        let bits = type_bytes(dtype)? as u8 * 8;
        matches!(parts.len(), 1 | 2 | 4).then(|| bits / parts.len() as u8)
    };
    Some(match (to, from) {
        (Operand::List(parts), _) => {
            builder.current.role = Role::Extract;
            let to = parts.iter().map(|part| builder.output(part)).collect::<Decoded<_>>()?;
            Op::Unpack { to, from: builder.integer(from)?, bits: part_bits(parts)? }
        }
        (_, Operand::List(parts)) => {
            builder.current.role = Role::Extract;
            let bits = part_bits(parts)?;
            let parts = parts.iter().map(|part| builder.integer(part)).collect::<Decoded<_>>()?;
            Op::Pack { to: builder.output(to)?, parts, bits }
        }
        _ => {
            builder.current.role = copy_of(builder, from);
            let (from, to) = (builder.input(from, literal_of(dtype))?, builder.output(to)?);
            builder.copy(to, from)
        }
    })
}

fn copy_of<'a>(builder: &mut Builder<'a, '_>, from: &Operand<'a>) -> Role {
    let symbol = if let Operand::Name(name, _) = from { builder.symbol(name) } else { None };
    match symbol {
        Some(Symbol::Global(id)) => Role::Pointer(PointerOrigin::Variable(id)),
        Some(Symbol::Shared(variable)) => Role::Pointer(PointerOrigin::Shared(variable)),
        _ => Role::Copy,
    }
}

/// Only shared addresses differ from their generic form.
fn convert_address<'a>(
    builder: &mut Builder<'a, '_>,
    modifiers: &[&str],
    to: &Operand<'a>,
    from: &Operand<'a>,
) -> Decoded<Op> {
    builder.current.role = copy_of(builder, from);
    let (from, to) = (builder.integer(from)?, builder.output(to)?);
    if Space::among(modifiers)? != Space::Shared {
        return Some(builder.copy(to, from));
    }
    let base = builder.constant(Window::Shared.address(0));
    Some(builder.compute(if modifiers.contains(&"to") { "sub" } else { "add" }, "u64", to, &[from, base]))
}

fn call<'a>(builder: &mut Builder<'a, '_>, operands: &[Operand<'a>]) -> Decoded<Call> {
    let (results, rest) = match operands {
        [Operand::List(results), rest @ ..] => (&results[..], rest),
        _ => (&[][..], operands),
    };
    let (name, arguments) = match rest {
        [Operand::Name(name, 0), Operand::List(arguments), ..] => (*name, &arguments[..]),
        [Operand::Name(name, 0), ..] => (*name, &[][..]),
        _ => return None,
    };
    let callee = match builder.symbol(name)? {
        Symbol::Function(number) => Callee::Function(number),
        _ => Callee::Pointer(builder.integer(&rest[0])?),
    };
    let mut slots = |list: &[Operand<'a>]| -> Decoded<Vec<Slot>> {
        let slot = |operand: &Operand<'a>| {
            let &Operand::Name(name, 0) = operand else { return None };
            if let Symbol::Frame(slot) = builder.symbol(name)? { Some(slot) } else { None }
        };
        list.iter().map(slot).collect()
    };
    Some(Call { callee, arguments: slots(arguments)?, results: slots(results)? })
}

fn compute<'a>(builder: &mut Builder<'a, '_>, written: &Instruction<'a>) -> Decoded<Compute> {
    let decoded = match (written.opcode, &written.modifiers[..]) {
        // PTX from before version 2 names no rounding, and today's GPUs round it to nearest.
        ("mad", &[dtype @ ("f32" | "f64")]) => arithmetic::decode("mad", &["rn", dtype]),
        (opcode, modifiers) => arithmetic::decode(opcode, modifiers),
    }?;
    let (to, operands) = written.operands.split_first()?;
    if operands.len() != decoded.sources.len() {
        return None;
    }
    let pairs = operands.iter().zip(&decoded.sources);
    let mut inputs: Vec<Source> =
        pairs.map(|(operand, literal)| builder.input(operand, *literal)).collect::<Decoded<_>>()?;
    let undefined = spread(written, &inputs);
    builder.current.role = role(builder, written, &inputs);
    inputs.extend(decoded.reads_carry.then_some(Source::Register(Builder::CARRY)));
    let [to, other] = builder.output_pair(to)?;
    let other = if decoded.writes_carry { Builder::CARRY } else { other };
    let from = builder.padded(&inputs);
    let operation = decoded.bind(to, (other != Builder::DISCARD).then_some(other), from.map(Source::register));
    Some(Compute { operation, from, undefined, hazard: hazard(written) })
}

fn hazard(written: &Instruction) -> Option<Hazard> {
    /// A hash or a random generator multiplies by a large odd number, and means to wrap.
    const LEAST_MIXER: u64 = 1 << 14;
    let constant = if let Some(&Operand::Integer(value)) = written.operands.get(2) { Some(value) } else { None };
    let is_mixer = constant.is_some_and(|value| value % 2 != 0 && value.unsigned_abs() >= LEAST_MIXER);
    match (written.opcode, &written.modifiers[..]) {
        ("div" | "rem", &[dtype]) if dtype.starts_with(['s', 'u']) && constant.is_none_or(|it| it == 0) => {
            Some(Hazard::Divisor { bits: type_bytes(dtype)? as u8 * 8 })
        }
        ("mul" | "mad", ["lo", "s32" | "u32"]) if !is_mixer => Some(Hazard::Product),
        ("shl", ["b32"]) if constant.is_some() => Some(Hazard::Shift),
        _ => None,
    }
}

fn arithmetic_of(written: &Instruction) -> Arithmetic {
    match written.opcode {
        "add" | "sub" | "fma" | "mov" | "cvt" | "cvta" | "neg" => Arithmetic::Sum,
        "mul" if written.modifiers.contains(&"hi") => Arithmetic::Quotient,
        "mul" | "mad" | "shl" => Arithmetic::Product,
        "div" | "shr" => Arithmetic::Quotient,
        "rem" | "and" | "xor" | "bfe" | "min" | "max" => Arithmetic::Bits,
        _ => Arithmetic::Other,
    }
}

fn spread(written: &Instruction, inputs: &[Source]) -> Spread {
    let joins_registers = inputs.iter().take(2).all(|input| matches!(input, Source::Register(_)));
    match written.opcode {
        "selp" => Spread::Select,
        "and" => Spread::And,
        "or" if written.modifiers == ["pred"] => Spread::OrPredicates,
        "or" if joins_registers => Spread::IfAll,
        "prmt" | "bfi" | "shf" | "lop3" => Spread::IfAll,
        _ => Spread::IfAny,
    }
}

fn role<'a>(builder: &mut Builder<'a, '_>, written: &Instruction<'a>, inputs: &[Source]) -> Role {
    let is_float = written.modifiers.last().is_some_and(|dtype| dtype.starts_with('f'));
    let is_rounded = written.modifiers.iter().any(|it| ["rn", "rz", "rm", "rp"].contains(it));
    match (written.opcode, &written.operands[..]) {
        ("mul", _) if is_float && !is_rounded => Role::FloatProduct,
        ("add" | "sub", _) if is_float && !is_rounded => Role::FloatSum,
        ("setp", _) => Role::Compare,
        _ if is_float => Role::Other,
        ("add", &[_, Operand::Name("%SP", 0), Operand::Integer(offset)]) if !builder.locals.is_empty() => {
            let start = offset + builder.depot().map_or(0, |depot| i64::from(depot.offset));
            let local = builder.placed_locals().find(|local| i64::from(local.slot.offset) == start);
            local.map_or(Role::Other, |local| Role::Pointer(PointerOrigin::Local(local.slot)))
        }
        // Each local array's address is made like this, which is all that shows where one ends and the next begins.
        ("add", [_, Operand::Name("%SPL", 0), Operand::Integer(offset)]) => {
            match (builder.depot(), u32::try_from(*offset)) {
                (Some(depot), Ok(offset)) if offset < depot.bytes => {
                    let array = Slot { offset: depot.offset + offset, bytes: depot.bytes - offset };
                    Role::Pointer(PointerOrigin::Local(array))
                }
                _ => Role::Other,
            }
        }
        ("add", &[_, _, Operand::Integer(offset)]) => Role::FixedOffset(offset),
        ("add", _) => Role::Offset,
        ("sub", _) => Role::ScaledOffset(inputs[0]),
        ("mad", _) => Role::ScaledOffset(inputs[2]),
        ("cvt", _) => Role::Copy,
        ("and" | "shr" | "bfe", _) => Role::Extract,
        _ => Role::Other,
    }
}
