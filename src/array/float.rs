//! The four float dtypes: correct rounding on the way in, the shortest text on the way out.

use std::cmp::Ordering;
use std::sync::LazyLock;

use half::{bf16, f16};
use serde::{Serialize, Serializer};

use super::element::{Summary, Wide, cast};
use super::{DType, Element, Sum, ValueError};
use crate::decimal;

/// What differs between the float types.
trait Float: Copy {
    fn from_decimal(text: &str) -> Option<Self>;
    fn from_u64(index: u64) -> Self;
    fn nearest(wide: Wide) -> Self;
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

            fn nearest(wide: Wide) -> Self {
                cast!(wide, Self)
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
                parse_to_odd(text, Self::from_f32)
            }

            fn from_u64(index: u64) -> Self {
                Self::from_f32(index as f32)
            }

            fn nearest(wide: Wide) -> Self {
                Self::from_f32(wide.round_to_odd())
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

            fn widen(self) -> Wide {
                Wide::Float(self.into())
            }

            fn from_wide(wide: Wide) -> Self {
                Self::nearest(wide)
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

            fn order(&self, other: &Self) -> Ordering {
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
            // Fewer digits would spell another whole number. Beyond this they come with an exponent, and claim less.
            wide if wide.abs() < 1e16 && wide as i64 as f64 == wide => serializer.serialize_f64(wide),
            _ => self.0.shortest().serialize(serializer),
        }
    }
}

/// Reads `text` for `narrow`, which rounds to 16 bits. Digits past an `f64`'s matter only at one of its ties.
fn parse_to_odd<T: PartialEq>(text: &str, narrow: impl Fn(f32) -> T) -> Option<T> {
    let wide: f64 = text.parse().ok()?;
    let odd = Wide::Float(wide).round_to_odd();
    let is_tie = odd.is_finite() && f64::from(odd) == wide && narrow(odd.next_up()) != narrow(odd.next_down());
    if !is_tie {
        return Some(narrow(odd));
    }
    // No `f32` has more digits than this.
    let bits = match decimal::compare_magnitudes(text, &format!("{odd:.120e}")) {
        Ordering::Less => odd.to_bits() - 1,
        Ordering::Equal => odd.to_bits(),
        Ordering::Greater => odd.to_bits() + 1,
    };
    Some(narrow(f32::from_bits(bits)))
}

fn shortest_decimal<T: Float + PartialEq + Into<f64>>(value: T) -> f64 {
    let exact: f64 = value.into();
    if exact.fract() == 0.0 {
        return exact;
    }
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

    #[test]
    fn digits_far_past_a_tie_decide_it() {
        for (text, expected) in [
            ("2049.00000000000000000001", 2050.0),
            ("-204900000000000000000001e-20", -2050.0),
            ("002050.99999999999999999999", 2050.0),
            ("2051.000", 2052.0),
            ("65519.99999999999999999999", 65504.0),
            (".0000000298023223876953125", 0.0),
            (".0000000298023223876953125000000000000001", 2_f32.powi(-24)),
        ] {
            assert_eq!(f16::parse(text).unwrap().to_f32(), expected, "{text}");
        }
        assert_eq!(bf16::parse("257.00000000000000000001").unwrap().to_f32(), 258.0);
    }

    #[test]
    fn whole_values_print_exactly() {
        for bits in 0..=u16::MAX {
            let (half, brain) = (f16::from_bits(bits), bf16::from_bits(bits));
            for (value, text) in [(half.to_f64(), printed(half)), (brain.to_f64(), printed(brain))] {
                assert!(value.fract() != 0.0 || text.parse() == Ok(value), "{value} as {text}");
            }
        }
        assert_eq!((printed(2_f32.powi(31)), printed(-0.0_f32)), ("2147483648.0".into(), "-0.0".into()));
    }
}
