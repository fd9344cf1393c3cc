//! Host memory as the memory under test. Bandwidth uses every core; latency uses one.

use std::hint::black_box;
use std::ops::Range;
use std::time::{Duration, Instant};

use memmap2::MmapMut;

use super::Result;
use super::region::{Chase, Faults, LINE_BYTES, MAX_LOGGED, Region, StreamKernel, Sweep, Walk};
use crate::backend::cpu::map_zeroed;
use crate::parallel;

/// Elements that one core takes at a time.
const PIECE: usize = 1 << 16;

pub struct HostRegion(MmapMut);

/// The size of each level of the first core's data caches, nearest first.
pub fn caches() -> Vec<u64> {
    let bytes = |index: u32| {
        let read =
            |file| std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{file}")).ok();
        read("type").filter(|kind| kind.trim() != "Instruction")?;
        Some(read("size")?.trim().strip_suffix('K')?.parse::<u64>().ok()? << 10)
    };
    (0..5).filter_map(bytes).collect()
}

impl HostRegion {
    pub fn new(bytes: u64) -> Result<Self> {
        map_zeroed(bytes.next_multiple_of(8)).map(Self)
    }

    fn as_slice<T: bytemuck::Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

impl Region for HostRegion {
    fn address(&self) -> u64 {
        self.0.as_ptr() as u64
    }

    fn sweep(&mut self, words: Range<u64>, sweep: Sweep) -> Result<(Duration, Faults)> {
        let (address, start) = (self.address() + 8 * words.start, Instant::now());
        let sweep_piece = |(piece, words): (usize, &mut [u64])| {
            let mut faults = Faults::default();
            let visit = |(at, word): (usize, &mut u64)| {
                let index = (piece * PIECE + at) as u64;
                let wrong_bits = sweep.check.map_or(0, |pattern| *word ^ pattern.word(address, index));
                if wrong_bits != 0 {
                    faults.count += 1;
                    faults.logged.extend((faults.logged.len() < MAX_LOGGED).then_some((index, wrong_bits)));
                }
                if let Some(pattern) = sweep.write {
                    *word = pattern.word(address, index);
                }
            };
            if sweep.descending {
                words.iter_mut().enumerate().rev().for_each(visit)
            } else {
                words.iter_mut().enumerate().for_each(visit)
            }
            faults
        };
        let pieces = self.as_slice()[words.start as usize..words.end as usize].chunks_mut(PIECE).enumerate();
        let found: Vec<Faults> = if sweep.descending {
            parallel::map(pieces.rev(), sweep_piece)
        } else {
            parallel::map(pieces, sweep_piece)
        };
        let count = found.iter().map(|faults| faults.count).sum();
        Ok((
            start.elapsed(),
            Faults { count, logged: found.into_iter().flat_map(|faults| faults.logged).take(MAX_LOGGED).collect() },
        ))
    }

    fn word(&mut self, index: u64) -> Result<u64> {
        Ok(self.as_slice()[index as usize])
    }

    fn set_word(&mut self, index: u64, value: u64) -> Result<()> {
        self.as_slice()[index as usize] = value;
        Ok(())
    }

    fn stream(&mut self, kernel: StreamKernel, len: u64, scalar: f64) -> Result<f64> {
        let (a, rest) = self.as_slice::<f64>().split_at_mut(len as usize);
        let (b, c) = rest.split_at_mut(len as usize);
        let pieces = a.chunks_mut(PIECE).zip(b.chunks_mut(PIECE)).zip(c.chunks_mut(PIECE));
        let run = |((a, b), c): ((&mut [f64], &mut [f64]), &mut [f64])| {
            if kernel == StreamKernel::Dot {
                return dot(a, b);
            }
            let elements = a.iter_mut().zip(b).zip(c);
            match kernel {
                StreamKernel::Copy => elements.for_each(|((a, _), c)| *c = *a),
                StreamKernel::Mul => elements.for_each(|((_, b), c)| *b = scalar * *c),
                StreamKernel::Add => elements.for_each(|((a, b), c)| *c = *a + *b),
                _ => elements.for_each(|((a, b), c)| *a = *b + scalar * *c),
            }
            0.0
        };
        Ok(parallel::map(pieces, run).into_iter().sum())
    }

    fn number(&mut self, len: u64) -> Result<()> {
        let pieces = self.as_slice::<u32>()[..len as usize].chunks_mut(PIECE).enumerate();
        parallel::map(pieces, |(piece, elements)| {
            for (at, element) in elements.iter_mut().enumerate() {
                *element = (piece * PIECE + at) as u32;
            }
        });
        Ok(())
    }

    fn gather(&mut self, walk: Walk, count: u64) -> Result<(Duration, u64)> {
        let (elements, count, start) = (&*self.as_slice::<u32>(), count as usize, Instant::now());
        let sum_piece = |first: usize| {
            (first..count.min(first + PIECE)).map(|i| u64::from(elements[walk.index(i as u32) as usize])).sum::<u64>()
        };
        let sum = parallel::map((0..count).step_by(PIECE), sum_piece).into_iter().sum();
        Ok((start.elapsed(), sum))
    }

    fn chase(&mut self, next: &[u32], chase: Chase) -> Result<(Vec<Duration>, u32)> {
        const WORDS_A_LINE: usize = LINE_BYTES as usize / 8;
        let words = self.as_slice::<usize>();
        words.iter_mut().step_by(WORDS_A_LINE).zip(next).for_each(|(word, &next)| *word = next as usize * WORDS_A_LINE);
        let mut at = 0;
        let mut hop = |hops: u64| {
            let start = Instant::now();
            at = black_box((0..hops).fold(at, |at, _| words[at]));
            start.elapsed()
        };
        hop(chase.warm_hops);
        let times = (0..chase.samples).map(|_| hop(chase.hops)).collect();
        Ok((times, (at / WORDS_A_LINE) as u32))
    }

    fn chase_across_bus(&mut self, _: &[u32], _: Chase) -> Result<Option<(Vec<Duration>, u32)>> {
        Ok(None)
    }
}

/// Eight sums side by side, since one would wait on each addition and measure that.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let mut sums = [0.0; 8];
    for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.iter().sum()
}
