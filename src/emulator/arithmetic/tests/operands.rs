//! The operands that each form is tried on: every pair of edge values, then seeded random ones.
//!
//! The fixture depends on every bit of them, so the generator is our own and a change here needs a new recording.

use half::f16;

use super::super::ieee::Format;
use super::super::types::Type;

pub type Sources = [u64; 4];

/// A shorter list is the start of a longer one. Bits above a type's width, and unused sources, hold garbage.
pub fn generate(types: &[Type], count: usize) -> Vec<Sources> {
    let mut random = SplitMix(0);
    let edges: Vec<Vec<u64>> = types.iter().map(|dtype| edges(*dtype)).collect();
    let edge_combinations: usize = edges.iter().take(2).map(Vec::len).product();
    let sources = |index: usize| {
        let mut sources = [0; 4].map(|_| random.next());
        for (position, dtype) in types.iter().enumerate() {
            let value = match position {
                0 if index < edge_combinations => edges[0][index % edges[0].len()],
                1 if index < edge_combinations => edges[1][index / edges[0].len()],
                _ if random.below(4) == 0 => random.pick(&edges[position]),
                1.. if random.below(6) == 0 => related(&mut random, *dtype, &sources[..position]),
                _ => any(&mut random, *dtype),
            };
            sources[position] = (sources[position] & !dtype.mask()) | (value & dtype.mask());
        }
        sources
    };
    (0..count).map(sources).collect()
}

fn edges(dtype: Type) -> Vec<u64> {
    match dtype {
        Type::Pred => vec![0, 1],
        Type::Unsigned(_) | Type::Signed(_) => {
            let top = dtype.top_bit();
            let small = [0, 1, 2, 7, 8, 15, 16, 31, 32, 33, 63, 64, 65, 127, 128, 255, 256, 0x8000, 0xffff];
            let large = [0x80_0000, 0x7f80_80ff, 0xffff_ffff, top - 1, top, top + 1, !0, !1, !31];
            small.into_iter().chain(large).collect()
        }
        Type::E4M3x2 | Type::E5M2x2 => (0..256).map(|low| low | (255 - low) << 8).collect(),
        Type::F16x2 | Type::BF16x2 => {
            let halves = edges(dtype.scalar());
            halves.iter().zip(halves.iter().rev()).map(|(low, high)| (high << 16) | low).collect()
        }
        _ => {
            let normal = 1 << Format::of(dtype).fraction_bits;
            let (one, infinity) = (encode(dtype, 1.0), encode(dtype, f64::INFINITY));
            let tiny = [0, 1, normal - 1, normal, normal + 1];
            let middling = [one - normal, one - 2, one - 1, one, one + 1, encode(dtype, 2.5)];
            let huge = [infinity - 1, infinity, infinity + 5, infinity + normal / 2, infinity + normal - 3];
            let magnitudes = [&tiny[..], &middling, &huge].concat();
            magnitudes.into_iter().flat_map(|magnitude| [magnitude, magnitude | dtype.top_bit()]).collect()
        }
    }
}

fn any(random: &mut SplitMix, dtype: Type) -> u64 {
    if dtype.is_pair() && dtype.bits() == 32 {
        return (any(random, dtype.scalar()) << 16) | (any(random, dtype.scalar()) & 0xffff);
    }
    if dtype.is_pair() || random.below(4) == 0 {
        return random.next();
    }
    if dtype.is_float() {
        return any_float(random, dtype);
    }
    let magnitude = if random.below(3) == 0 { random.below(70) } else { digits(random) >> random.below(64) };
    if random.below(3) == 0 { magnitude.wrapping_neg() } else { magnitude }
}

/// Half of the exponents are near 1, and the rest near the limits of the narrower floats and of the integers.
fn any_float(random: &mut SplitMix, dtype: Type) -> u64 {
    const LIMITS: [i64; 14] = [-1023, -150, -127, -63, -25, -15, 7, 15, 23, 31, 52, 63, 127, 1023];
    let fraction_bits = Format::of(dtype).fraction_bits;
    let bias = (encode(dtype, 1.0) >> fraction_bits) as i64;
    let exponent = if random.below(2) == 0 {
        random.below(16) as i64 - 8
    } else {
        random.pick(&LIMITS) + random.below(4) as i64 - 1
    };
    let biased = (exponent + bias).clamp(0, 2 * bias) as u64;
    (random.below(2) * dtype.top_bit()) | (biased << fraction_bits) | (digits(random) >> (64 - fraction_bits))
}

/// Often with long runs of zeros or ones, which make ties and carries.
fn digits(random: &mut SplitMix) -> u64 {
    let short = random.next() << random.below(64);
    match random.below(5) {
        0 => short,
        1 => !short,
        2 => short | (1 << random.below(64)),
        _ => random.next(),
    }
}

/// Near the first source, or for `fma` near the product, so that the two tie or cancel.
fn related(random: &mut SplitMix, dtype: Type, earlier: &[u64]) -> u64 {
    let decode = |register| super::super::ieee::read(dtype, register, false);
    let near = match (dtype, earlier) {
        // A NaN's bits would depend on the host.
        (Type::F16 | Type::BF16 | Type::F32 | Type::F64, &[a, b]) if (decode(a) * decode(b)).is_finite() => {
            encode(dtype, decode(a) * decode(b))
        }
        _ => earlier[0],
    };
    (near ^ (random.below(2) * dtype.top_bit())).wrapping_add(random.pick(&[0, 0, 1, u64::MAX]))
}

fn encode(dtype: Type, value: f64) -> u64 {
    match dtype {
        Type::F64 => value.to_bits(),
        Type::F32 => (value as f32).to_bits().into(),
        Type::BF16 => ((value as f32).to_bits() >> 16).into(),
        _ => f16::from_f32(value as f32).to_bits().into(),
    }
}

struct SplitMix(u64);

impl SplitMix {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(self.0)
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.next() % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }
}

/// A bijection in which every bit affects every other.
pub fn mix(mut word: u64) -> u64 {
    word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}
