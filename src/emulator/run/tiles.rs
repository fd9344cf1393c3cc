//! What a whole warp does with tiles of matrices in its registers. `arithmetic::Product` says how they are laid out.

use super::block::Undefined;
use super::path::Path;
use crate::emulator::arithmetic::Product;
use crate::emulator::lanes::{ALL_LANES, Row, WARP_THREADS, has_lane, mask_of};
use crate::emulator::memory::Mark;
use crate::emulator::mistake::{KernelMistake, Skip};
use crate::emulator::program::{Source, TileOp, TileWork};

const ROW_LANES: usize = 4;
const TILE_ROWS: usize = WARP_THREADS / ROW_LANES;

#[inline(always)]
pub fn run(path: &mut Path, op: &TileOp) {
    let lanes = path.group.lanes;
    if lanes != ALL_LANES {
        if !path.grid.has_dropped_threads {
            path.report(lanes, KernelMistake::DivergentBarrier(Skip::PartOfWarp { lanes }));
        }
        let unknown = Undefined { lanes, mark: Mark::UNKNOWN };
        return op.to.iter().for_each(|&to| path.set(to, lanes, &[Row::ZERO; 2], unknown));
    }
    match op.work {
        TileWork::Multiply(product) => multiply(path, op, product),
        TileWork::DealRows { is_transposed } => {
            let words = [0, 1, 2, 3].map(|word| (*path.low(op.from[word]), path.undefined(op.from[word])));
            for (tile, &to) in op.to.iter().enumerate() {
                let (word, owner) = (|lane| &words[lane % ROW_LANES], |lane| tile * TILE_ROWS + lane / ROW_LANES);
                let dealt = Row::from_fn(|lane| word(lane).0.0[owner(lane) % WARP_THREADS]);
                let any = words.iter().fold(Undefined::NONE, |any, (_, undefined)| any.or(*undefined));
                let lanes = if any.lanes == 0 { 0 } else { mask_of(|lane| has_lane(word(lane).1.lanes, owner(lane))) };
                let dealt = (dealt, Undefined { lanes, ..any });
                let (dealt, undefined) = if is_transposed { transpose(dealt) } else { dealt };
                path.set(to, ALL_LANES, &[dealt, Row::ZERO], undefined);
            }
        }
        TileWork::Transpose => {
            let (transposed, undefined) = transpose((*path.low(op.from[0]), path.undefined(op.from[0])));
            path.set(op.to[0], ALL_LANES, &[transposed, Row::ZERO], undefined);
        }
    }
}

/// Of 8 by 8 halves. As ever, a word is undefined only if both its halves are.
#[inline(always)]
fn transpose((tile, undefined): (Row, Undefined)) -> (Row, Undefined) {
    let source = |lane: usize, half: usize| (2 * (lane % ROW_LANES) + half) * ROW_LANES + lane / ROW_LANES / 2;
    let half = |lane: usize, half: usize| tile.0[source(lane, half)] >> (16 * (lane / ROW_LANES % 2)) & 0xffff;
    let is_undefined = |lane| [0, 1].iter().all(|&half| has_lane(undefined.lanes, source(lane, half)));
    let lanes = if undefined.lanes == 0 { 0 } else { mask_of(is_undefined) };
    (Row::from_fn(|lane| half(lane, 0) | half(lane, 1) << 16), Undefined { lanes, ..undefined })
}

#[inline(always)]
fn multiply(path: &mut Path, op: &TileOp, product: Product) {
    let undefined = if path.warp.registers.are_all_defined() { Vec::new() } else { spread(path, op, product) };
    let (registers, frame) = (&mut path.warp.registers, path.group.frame);
    let mut from = [op.to[0]; TileOp::MAX_SOURCES];
    from.iter_mut().zip(&op.from).for_each(|(register, source)| *register = source.register());
    product.run(&mut registers.rows[frame.first_row..], &op.to, &from[..op.from.len()]);
    op.to.iter().zip(undefined).for_each(|(&to, undefined)| registers.set_undefined(frame, to, ALL_LANES, undefined));
    path.grid.is_inexact |= product.is_inexact();
}

/// For each of D's registers. An undefined element spoils its own row if it is A's, and its own column if it is B's.
#[inline(never)]
fn spread(path: &Path, op: &TileOp, product: Product) -> Vec<Undefined> {
    let (a, rest) = op.from.split_at(product.tiles_down * product.tiles_deep);
    let (b, c) = rest.split_at(product.tiles_deep);
    let any = |sources: &mut dyn Iterator<Item = &Source>| {
        sources.fold(Undefined::NONE, |any, &it| any.or(path.undefined(it)))
    };
    let is_spoilt = |undefined: Undefined, line: usize| undefined.lanes >> (ROW_LANES * line) & 0xf != 0;
    let (columns, each) = (any(&mut b.iter()), product.sum_registers());
    let of_register = |(index, &c): (usize, &Source)| {
        let rows = any(&mut a.iter().skip(index / each).step_by(product.tiles_down));
        let own_columns = if each == 1 { [0, 1] } else { [index % 2; 2] };
        let by_columns = mask_of(|lane| own_columns.iter().all(|it| is_spoilt(columns, 2 * (lane % ROW_LANES) + it)));
        let by_rows = Undefined { lanes: mask_of(|lane| is_spoilt(rows, lane / ROW_LANES)), ..rows };
        path.undefined(c).or(by_rows).or(Undefined { lanes: by_columns, ..columns })
    };
    c.iter().enumerate().map(of_register).collect()
}
