//! A warp's values, one for each lane, and sets of its lanes as bit masks.
//!
//! A register is a `Row` of 32-bit words, which is four AVX2 vectors. A 64-bit register is two rows: the low words,
//! then the high words. A predicate is 0 or 1. Loops over all 32 lanes are written plainly, and the compiler
//! vectorises them.

pub const WARP_THREADS: usize = 32;
/// So many lanes fill an AVX2 vector.
pub const OCTET: usize = 8;
pub const ALL_LANES: u32 = u32::MAX;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(align(64))]
pub struct Row(pub [u32; WARP_THREADS]);

/// A register of any width, for code that need not be fast.
pub type Lanes = [u64; WARP_THREADS];

/// Its row is counted within its function's frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register {
    pub row: u32,
    pub is_wide: bool,
}

impl Row {
    pub const ZERO: Self = Self([0; WARP_THREADS]);

    #[inline(always)]
    pub fn splat(word: u32) -> Self {
        Self([word; WARP_THREADS])
    }

    #[inline(always)]
    pub fn from_fn(mut word: impl FnMut(usize) -> u32) -> Self {
        let mut row = Self::ZERO;
        for lane in 0..WARP_THREADS {
            row.0[lane] = word(lane);
        }
        row
    }

    /// All ones in these lanes, and zero in the others.
    #[inline(always)]
    pub fn from_mask(lanes: u32) -> Self {
        // From a table, since a compiler that knows them for a mask makes a masked store, which is slow on some CPUs.
        static OCTETS: [[u32; OCTET]; 256] = {
            let (mut octets, mut index) = ([[0; OCTET]; 256], 0);
            while index < 256 * OCTET {
                octets[index / OCTET][index % OCTET] = all_if((index / OCTET) >> (index % OCTET) & 1 != 0);
                index += 1;
            }
            octets
        };
        let [a, b, c, d] = lanes.to_le_bytes();
        Self(bytemuck::cast([OCTETS[a as usize], OCTETS[b as usize], OCTETS[c as usize], OCTETS[d as usize]]))
    }

    /// Changes only the `active` lanes.
    #[inline(always)]
    pub fn set(&mut self, new: &Self, active: u32) {
        if active == ALL_LANES {
            *self = *new;
        } else {
            let chosen = Self::from_mask(active);
            *self = Self::from_fn(|lane| self.0[lane] & !chosen.0[lane] | new.0[lane] & chosen.0[lane]);
        }
    }

    /// The lanes in which a predicate holds.
    #[inline(always)]
    pub fn true_lanes(&self) -> u32 {
        mask_of(|lane| self.0[lane] & 1 != 0)
    }

    /// Whether these lanes all hold one value.
    #[inline(always)]
    pub fn is_uniform(&self, lanes: u32) -> bool {
        self.holds_only(self.0[first_lane(lanes)], lanes)
    }

    #[inline(always)]
    pub fn holds_only(&self, word: u32, lanes: u32) -> bool {
        Self::from_fn(|lane| self.0[lane] ^ word).is_zero(lanes)
    }

    #[inline(always)]
    pub fn is_zero(&self, lanes: u32) -> bool {
        let mut row = *self;
        if lanes != ALL_LANES {
            let chosen = Self::from_mask(lanes);
            row = Self::from_fn(|lane| self.0[lane] & chosen.0[lane]);
        }
        let mut bits = 0;
        for word in row.0 {
            bits |= word;
        }
        bits == 0
    }
}

impl Register {
    #[inline(always)]
    pub fn low(self, rows: &[Row]) -> &Row {
        &rows[self.row as usize]
    }

    #[inline(always)]
    pub fn high(self, rows: &[Row]) -> &Row {
        if self.is_wide { &rows[self.row as usize + 1] } else { &Row::ZERO }
    }

    #[inline(always)]
    pub fn get(self, rows: &[Row], lane: usize) -> u64 {
        join(self.low(rows).0[lane], self.high(rows).0[lane])
    }

    #[inline(always)]
    pub fn read(self, rows: &[Row]) -> Lanes {
        let (low, high, mut values) = (self.low(rows), self.high(rows), [0; WARP_THREADS]);
        for (lane, value) in values.iter_mut().enumerate() {
            *value = join(low.0[lane], high.0[lane]);
        }
        values
    }

    #[inline(always)]
    pub fn put(self, rows: &mut [Row], lane: usize, value: u64) {
        rows[self.row as usize].0[lane] = value as u32;
        if self.is_wide {
            rows[self.row as usize + 1].0[lane] = (value >> 32) as u32;
        }
    }

    #[inline(always)]
    pub fn write(self, rows: &mut [Row], [low, high]: &[Row; 2], active: u32) {
        rows[self.row as usize].set(low, active);
        if self.is_wide {
            rows[self.row as usize + 1].set(high, active);
        }
    }
}

#[inline(always)]
pub fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// The low words and the high words.
#[inline(always)]
pub fn split(values: &Lanes) -> [Row; 2] {
    [Row::from_fn(|lane| values[lane] as u32), Row::from_fn(|lane| (values[lane] >> 32) as u32)]
}

#[inline(always)]
pub fn splat(value: u64) -> [Row; 2] {
    [Row::splat(value as u32), Row::splat((value >> 32) as u32)]
}

/// Lowest first.
#[inline(always)]
pub fn each_lane(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| first_lane(mask));
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[inline(always)]
pub fn first_lane(mask: u32) -> usize {
    mask.trailing_zeros() as usize % WARP_THREADS
}

/// Asks of all 32 lanes, which is the faster way if the question is simple.
#[inline(always)]
pub fn mask_of(mut holds: impl FnMut(usize) -> bool) -> u32 {
    let (bits, mut mask) = (lane_bits(), 0);
    for lane in 0..WARP_THREADS {
        mask |= all_if(holds(lane)) & bits.0[lane];
    }
    mask
}

/// The active lanes whose key no earlier active lane has.
#[inline(always)]
pub fn first_of_each(keys: &Row, active: u32) -> u32 {
    // For each lane, the active ones that have the same key.
    let (bits, mut alike) = (lane_bits(), Row::ZERO);
    for other in each_lane(active) {
        alike = Row::from_fn(|lane| alike.0[lane] | all_if(keys.0[lane] == keys.0[other]) & bits.0[other]);
    }
    active & mask_of(|lane| alike.0[lane] & (bits.0[lane] - 1) == 0)
}

#[inline(always)]
const fn all_if(holds: bool) -> u32 {
    (holds as u32).wrapping_neg()
}

/// Each lane's bit. A compiler that sees the values simplifies some lanes apart, and then cannot vectorise the loop.
#[inline(always)]
fn lane_bits() -> &'static Row {
    static BITS: Row = {
        let (mut bits, mut lane) = (Row::ZERO, 0);
        while lane < WARP_THREADS {
            (bits.0[lane], lane) = (1 << lane, lane + 1);
        }
        bits
    };
    std::hint::black_box(&BITS)
}

/// Asks only of the lanes in `mask`.
pub fn lanes_where(mask: u32, mut holds: impl FnMut(usize) -> bool) -> u32 {
    each_lane(mask).fold(0, |found, lane| found | u32::from(holds(lane)) << lane)
}

#[inline(always)]
pub fn has_lane(mask: u32, lane: usize) -> bool {
    mask >> lane & 1 != 0
}

/// Each lane's number, hidden for the same reason.
#[inline(always)]
pub fn lane_numbers() -> &'static Row {
    static NUMBERS: Row = {
        let (mut numbers, mut lane) = (Row::ZERO, 0);
        while lane < WARP_THREADS {
            (numbers.0[lane], lane) = (lane as u32, lane + 1);
        }
        numbers
    };
    std::hint::black_box(&NUMBERS)
}

/// Runs `work` as compiled for AVX2, if the CPU has it. That covers only what is inlined, so the closure and all that
/// it should cover are marked `#[inline(always)]`.
#[inline(always)]
#[cfg_attr(
    target_arch = "x86_64",
    expect(unsafe_code, reason = "calls code for AVX2 once the CPU is known to have it")
)]
pub fn with_simd<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi2")]
        #[inline(never)]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the CPU has both features.
        return unsafe { with_avx2(work) };
    }
    #[inline(never)]
    fn plainly<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
    plainly(work)
}

/// Lets a closure be marked `#[inline(always)]`, which only an argument can be.
#[inline(always)]
pub fn inlined<F>(closure: F) -> F {
    closure
}
