//! The host's half of `kernels/stats.cu`: the launch shape, and merging the blocks' summaries.

use crate::array::{DType, Scalar, Stats, Sum};
use crate::backend::{Array, LaunchShape};

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
struct Summary {
    min: u64,
    max: u64,
    low: u64,
    high: u64,
    nan_count: u64,
}

pub fn shape(array: Array, resident_threads: u32) -> LaunchShape {
    const BLOCK: u32 = 512;
    let useful = array.bytes().div_ceil(16 * u64::from(BLOCK));
    // A block's 64-bit sums are exact only below 2^31 elements.
    let fewest = array.len.div_ceil(1 << 30).max(1);
    let grid = useful.min((resident_threads / BLOCK).into()).max(fewest);
    LaunchShape { grid: grid as u32, block: BLOCK }
}

pub fn merge(dtype: DType, summaries: &[u8], blocks: u32) -> Stats {
    let summaries: &[Summary] = bytemuck::cast_slice(&summaries[..blocks as usize * size_of::<Summary>()]);
    summaries.iter().map(|summary| summary.to_stats(dtype)).fold(Stats::empty(dtype), Stats::merge)
}

impl Summary {
    fn to_stats(self, dtype: DType) -> Stats {
        let (min, max) = (Scalar { dtype, bits: self.min }, Scalar { dtype, bits: self.max });
        let sum = if dtype.is_float() {
            Sum::Rounded(f64::from_bits(self.low))
        } else {
            Sum::Exact((i128::from(self.high as i64) << 32) + i128::from(self.low as i64))
        };
        // A block that saw no number still holds its starting values, which are crossed.
        Stats { extremes: min.order(&max).is_le().then_some((min, max)), sum, nan_count: self.nan_count }
    }
}
