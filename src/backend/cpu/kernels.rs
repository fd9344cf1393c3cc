//! The kernels as plain loops that the compiler vectorises, spread over the cores when the array is large.

use rayon::prelude::*;

use crate::array::{Element, Stats};
use crate::backend::Kernel;

/// Below this, waking another thread costs more than it saves.
const PIECE_BYTES: usize = 1 << 20;

/// `operand` is the second array of a multiplication, or `None` when that is `values` itself.
pub fn run<T: Element>(kernel: Kernel, values: &mut [T], operand: Option<&[T]>) {
    match (kernel, operand) {
        (Kernel::Scale { factor, addend: None }, _) => {
            let factor = factor.get();
            update(values, move |_, value| value.times(factor));
        }
        (Kernel::Scale { factor, addend: Some(addend) }, _) => {
            let (factor, addend) = (factor.get(), addend.get());
            update(values, move |_, value| value.times(factor).plus(addend));
        }
        (Kernel::Multiply { .. } | Kernel::MultiplyBySymbol, None) => update(values, |_, value| value.times(value)),
        (Kernel::Multiply { .. } | Kernel::MultiplyBySymbol, Some(operand)) => in_pieces(values, &|first, piece| {
            piece.iter_mut().zip(&operand[first..]).for_each(|(value, &by)| *value = value.times(by));
        }),
        (Kernel::Write { index, value }, _) => values[index as usize] = value.get(),
        (Kernel::Iota { start, step }, _) => {
            let (start, step) = (start.get::<T>(), step.get());
            update(values, move |index, _| start.plus(T::from_index(index as u64).times(step)));
        }
        (Kernel::Fill { value }, _) => in_pieces(values, &|_, piece| piece.fill(value.get())),
    }
}

pub fn copy(to: &mut [u8], from: &[u8]) {
    in_pieces(to, &|first, piece| piece.copy_from_slice(&from[first..][..piece.len()]));
}

pub fn transpose<T: Element>(to: &mut [T], from: &[T], axes: &[[u64; 2]]) {
    update(to, |index, _| {
        let step =
            |(rest, source): (u64, u64), &[extent, stride]: &[u64; 2]| (rest / extent, source + rest % extent * stride);
        from[axes.iter().fold((index as u64, 0), step).1 as usize]
    });
}

pub fn stats<T: Element>(values: &[T]) -> Stats {
    // Merged in order, so that a float sum is the same on every run.
    let pieces: Vec<Stats> = values.par_chunks(PIECE_BYTES / size_of::<T>()).map(T::stats).collect();
    pieces.into_iter().fold(Stats::empty(T::DTYPE), Stats::merge)
}

fn update<T: Element>(values: &mut [T], new_value: impl Fn(usize, T) -> T + Sync) {
    in_pieces(values, &|first, piece| {
        for (index, value) in piece.iter_mut().enumerate() {
            *value = new_value(first + index, *value);
        }
    });
}

/// Calls `work` with each piece and the index of its first element.
fn in_pieces<T: Element>(values: &mut [T], work: &(dyn Fn(usize, &mut [T]) + Sync)) {
    let piece_len = PIECE_BYTES / size_of::<T>();
    if values.len() <= piece_len {
        work(0, values);
    } else {
        values.par_chunks_mut(piece_len).enumerate().for_each(|(index, piece)| work(index * piece_len, piece));
    }
}
