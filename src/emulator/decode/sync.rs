//! Decodes barriers, and all that the lanes of a warp do together.

use super::builder::{Builder, Decoded};
use crate::emulator::arithmetic::{self, Product};
use crate::emulator::lanes::ALL_LANES;
use crate::emulator::program::{Barrier, Exchange, Op, Reduction, TileOp, TileWork, WarpSync};
use crate::ptx::{Instruction, Operand, type_bytes};

pub fn decode<'a>(builder: &mut Builder<'a, '_>, written: &Instruction<'a>) -> Decoded<Op> {
    let has = |modifier: &str| written.modifiers.contains(&modifier);
    let bits = || Some(type_bytes(written.modifiers.last()?)? as u32 * 8);
    let (exchange, to, value, members) = match (written.opcode, &written.operands[..]) {
        ("bar", [members]) if has("warp") => (Exchange::Barrier, None, members, members),
        ("bar" | "barrier", _) => return Some(Op::Barrier(Box::new(barrier(builder, written)?))),
        ("shfl", [to, value, lane, bounds, members]) => {
            let mode = written.modifiers.iter().find_map(|modifier| modifier.parse().ok())?;
            (
                Exchange::Shuffle { mode, lane: builder.integer(lane)?, bounds: builder.integer(bounds)? },
                Some(to),
                value,
                members,
            )
        }
        ("vote", [to, value, members]) => {
            let votes = [
                ("ballot", Exchange::Ballot),
                ("all", Exchange::All),
                ("any", Exchange::Any),
                ("uni", Exchange::Uniform),
            ];
            (votes.into_iter().find(|(name, _)| has(name))?.1, Some(to), value, members)
        }
        ("match", [to, value, members]) if has("any") => {
            (Exchange::MatchAny { bits: bits()? }, Some(to), value, members)
        }
        ("match", [to, value, members]) => (Exchange::MatchAll { bits: bits()? }, Some(to), value, members),
        ("redux", [to, value, members]) => {
            let ["sync", operation, dtype @ ("u32" | "s32" | "b32")] = written.modifiers[..] else { return None };
            (Exchange::Reduce(arithmetic::atomic(operation, dtype, false)?), Some(to), value, members)
        }
        _ => return None,
    };
    let (value, members) = (builder.integer(value)?, builder.integer(members)?);
    let to = to.map_or(Some([Builder::DISCARD; 2]), |to| builder.output_pair(to))?;
    Some(Op::WarpSync(Box::new(WarpSync { members, exchange, value, to })))
}

pub fn elect<'a>(builder: &mut Builder<'a, '_>, to: &Operand<'a>, members: &Operand<'a>) -> Decoded<Op> {
    let (members, to) = (builder.integer(members)?, builder.output_pair(to)?);
    Some(Op::WarpSync(Box::new(WarpSync { members, exchange: Exchange::Elect, value: members, to })))
}

pub fn tiles<'a>(builder: &mut Builder<'a, '_>, written: &Instruction<'a>) -> Decoded<Op> {
    let items =
        |operand: &Operand<'a>| if let Operand::List(items) = operand { items.clone() } else { vec![operand.clone()] };
    let lists = Vec::from_iter(written.operands.iter().map(items));
    let work = match (written.opcode, &Vec::from_iter(lists.iter().map(Vec::len))[..]) {
        ("mma", counts) => {
            let product = Product::decode(&written.modifiers)?;
            let (sums, deep) = (product.tiles_down * product.sum_registers(), product.tiles_deep);
            (counts == [sums, product.tiles_down * deep, deep, sums]).then_some(TileWork::Multiply(product))?
        }
        ("ldmatrix", [1 | 2 | 4, 4]) => TileWork::DealRows { is_transposed: written.modifiers.contains(&"trans") },
        ("movmatrix", [1, 1]) => TileWork::Transpose,
        _ => return None,
    };
    let from = lists[1..].iter().flatten().map(|it| builder.integer(it)).collect::<Decoded<_>>()?;
    let to = lists[0].iter().map(|it| builder.output(it)).collect::<Decoded<_>>()?;
    let (members, exchange) = (builder.constant(ALL_LANES.into()), Exchange::Tiles(TileOp { work, to, from }));
    Some(Op::WarpSync(Box::new(WarpSync { members, exchange, value: members, to: [Builder::DISCARD; 2] })))
}

fn barrier<'a>(builder: &mut Builder<'a, '_>, written: &Instruction<'a>) -> Decoded<Barrier> {
    let has = |modifier: &str| written.modifiers.contains(&modifier);
    let (reduction, operands) = match &written.operands[..] {
        _ if has("cluster") => return None,
        [to, operands @ .., predicate] if has("red") => {
            let kinds = [("popc", Reduction::Count), ("and", Reduction::All), ("or", Reduction::Any)];
            let (_, kind) = kinds.into_iter().find(|(name, _)| has(name))?;
            (Some((kind, builder.output(to)?, builder.integer(predicate)?)), operands)
        }
        operands => (None, operands),
    };
    Some(Barrier {
        id: builder.integer(operands.first()?)?,
        threads: operands.get(1).map_or(Some(None), |count| builder.integer(count).map(Some))?,
        waits: !has("arrive"),
        is_aligned: written.opcode == "bar" || has("aligned"),
        reduction,
    })
}
