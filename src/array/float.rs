//! The four float dtypes: correct rounding on the way in, the shortest text on the way out.

use std::sync::LazyLock;

use half::{bf16, f16};
use serde::{Serialize, Serializer};

use super::element::Summary;
use super::{DType, Element, Sum, ValueError};

/// What differs between the float types.
trait Float: Copy {
    fn from_decimal(text: &str) -> Option<Self>;
    fn from_u64(index: u64) -> Self;
    /// A number that serde_json prints with no more digits than this type needs.
    fn shortest(self) -> impl Serialize;
}

macro_rules! native_floats {
    ($($T:ty),*) => {$(
        impl Float for $T {
            fn from_decimal(text: &str) -> Option<Self> {
                text.parse().ok()
            }

            fn from_u64(index: u64) -> Self {
                index as Self
            }

            fn shortest(self) -> impl Serialize {
                self
            }
        }
    )*};
}

macro_rules! half_floats {
    ($($T:ty),*) => {$(
        impl Float for $T {
            fn from_decimal(text: &str) -> Option<Self> {
                text.parse().ok().map(|wide| Self::from_f32(round_to_odd(wide)))
            }

            fn from_u64(index: u64) -> Self {
                Self::from_f32(index as f32)
            }

            fn shortest(self) -> impl Serialize {
                static MAGNITUDES: LazyLock<Vec<f64>> = LazyLock::new(|| {
                    (0..=<$T>::MAX.to_bits()).map(|bits| shortest_decimal(<$T>::from_bits(bits))).collect()
                });
                MAGNITUDES[usize::from(self.to_bits() & 0x7fff)].copysign(self.into())
            }
        }
    )*};
}

macro_rules! float_elements {
    ($($T:ty => $dtype:ident),*) => {$(
        impl Element for $T {
            const DTYPE: DType = DType::$dtype;

            fn parse(text: &str) -> Result<Self, ValueError> {
                let value = Self::from_decimal(text).ok_or_else(|| ValueError::not_a_number(text))?;
                if value.is_infinite() && text.bytes().any(|byte| byte.is_ascii_digit()) {
                    return Err(ValueError::out_of_range(text, Self::MIN, Self::MAX));
                }
                Ok(value)
            }

            fn printable(self) -> impl Serialize {
                Printable(self)
            }

            fn from_index(index: u64) -> Self {
                Self::from_u64(index)
            }

            fn times(self, other: Self) -> Self {
                self * other
            }

            fn plus(self, other: Self) -> Self {
                self + other
            }

            fn summarize(values: &[Self]) -> Summary<Self> {
                let numbers = || values.iter().copied().filter(|value| !value.is_nan());
                Summary {
                    extremes: numbers().min_by(Self::order).zip(numbers().max_by(Self::order)),
                    sum: Sum::Rounded(numbers().fold(0.0, |sum, value| sum + f64::from(value))),
                    nan_count: (values.len() - numbers().count()) as u64,
                }
            }

            fn order(&self, other: &Self) -> std::cmp::Ordering {
                self.total_cmp(other)
            }
        }
    )*};
}

native_floats!(f32, f64);
half_floats!(f16, bf16);
float_elements!(f16 => F16, bf16 => Bf16, f32 => F32, f64 => F64);

struct Printable<T>(T);

impl<T: Float + Into<f64>> Serialize for Printable<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.into() {
            f64::INFINITY => serializer.serialize_str("Infinity"),
            f64::NEG_INFINITY => serializer.serialize_str("-Infinity"),
            wide if wide.is_nan() => serializer.serialize_str("NaN"),
            _ => self.0.shortest().serialize(serializer),
        }
    }
}

/// Narrows so that a second rounding, to 16 bits, gives what a single one would have.
/// `half`'s own `from_f64` rounds twice, and so misses values just beside a tie.
fn round_to_odd(wide: f64) -> f32 {
    let narrow = wide as f32;
    if !narrow.is_finite() || f64::from(narrow) == wide || narrow.to_bits() & 1 == 1 {
        narrow
    } else if f64::from(narrow) < wide {
        narrow.next_up()
    } else {
        narrow.next_down()
    }
}

fn shortest_decimal<T: Float + PartialEq + Into<f64>>(value: T) -> f64 {
    let exact: f64 = value.into();
    // Above a power of two the gap is twice as wide, so a decimal rounded up may fit where the nearest does not.
    let candidates = (0..5).flat_map(|decimals| {
        let nudge = 0.5 * 10_f64.powf(exact.log10().floor() - decimals as f64);
        [format!("{exact:.decimals$e}"), format!("{:.decimals$e}", exact + nudge)]
    });
    let mut fitting = candidates.filter(|text| T::from_decimal(text) == Some(value));
    fitting.find_map(|text| text.parse().ok()).unwrap_or(exact)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(value: impl Element) -> String {
        serde_json::to_string(&value.printable()).unwrap()
    }

    #[test]
    fn every_half_reads_back_as_itself() {
        for bits in 0..=u16::MAX {
            let (half, brain) = (f16::from_bits(bits), bf16::from_bits(bits));
            if half.is_finite() {
                assert_eq!(f16::parse(&printed(half)).unwrap().to_bits(), bits);
            }
            if brain.is_finite() {
                assert_eq!(bf16::parse(&printed(brain)).unwrap().to_bits(), bits);
            }
        }
    }

    #[test]
    fn halves_print_short() {
        assert_eq!(printed(f16::parse("0.1").unwrap()), "0.1");
        assert_eq!(printed(f16::parse("0.015625").unwrap()), "0.01563");
        assert_eq!(printed(bf16::parse("3.14159").unwrap()), "3.14");
    }

    #[test]
    fn a_value_just_past_a_tie_rounds_away_from_it() {
        assert_eq!(f16::parse("2049").unwrap().to_f32(), 2048.0);
        assert_eq!(f16::parse("2049.0000001").unwrap().to_f32(), 2050.0);
    }
}
