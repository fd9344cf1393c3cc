//! What every element type can do, and `Wide`, which holds any element exactly on its way to another dtype. Conversions
//! follow Rust's `as`. This arithmetic is the reference for the GPU's kernels.

use serde::{Serialize, Serializer};

use super::DType;
use crate::decimal::{self, NotAnInteger};
use crate::document::excerpt;

pub trait Element: bytemuck::Pod + PartialOrd + Send + Sync {
    const DTYPE: DType;

    fn parse(text: &str) -> Result<Self, ValueError>;
    /// The JSON form: a whole number exactly, any other in the fewest digits that read back the same, or
    /// the name of a non-finite value.
    fn printable(self) -> impl Serialize;
    /// Wraps or rounds, like a C cast.
    fn from_index(index: u64) -> Self;
    fn widen(self) -> Wide;
    fn from_wide(wide: Wide) -> Self;
    fn times(self, other: Self) -> Self;
    fn plus(self, other: Self) -> Self;
    fn summarize(values: &[Self]) -> Summary<Self>;
    /// Orders `-0.0` before `0.0`, as the GPU's minimum does.
    fn order(&self, other: &Self) -> std::cmp::Ordering;
}

/// `Stats` in the elements' own type.
pub struct Summary<T> {
    pub extremes: Option<(T, T)>,
    pub sum: Sum,
    pub nan_count: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sum {
    Exact(i128),
    Rounded(f64),
}

impl Sum {
    pub(super) fn to_f64(self) -> f64 {
        match self {
            Self::Exact(sum) => sum as f64,
            Self::Rounded(sum) => sum,
        }
    }
}

impl Serialize for Sum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Exact(sum) => serializer.serialize_i128(sum),
            Self::Rounded(sum) => sum.printable().serialize(serializer),
        }
    }
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ValueError {
    #[error("{0} is not a number")]
    NotANumber(String),
    #[error("{text} is not a whole number, so {dtype} cannot hold it; use a float dtype such as f32 or f64")]
    NotWhole { text: String, dtype: DType },
    #[error("{text} is out of range for {dtype}, which holds {} to {}", range.0, range.1)]
    OutOfRange { text: String, dtype: DType, range: (String, String) },
}

impl ValueError {
    pub(super) fn not_a_number(text: &str) -> Self {
        Self::NotANumber(format!("`{}`", excerpt(text)))
    }

    pub(super) fn out_of_range<T: Element>(text: &str, least: T, most: T) -> Self {
        let print = |value: T| serde_json::to_string(&value.printable()).unwrap_or_default();
        Self::OutOfRange { text: excerpt(text), dtype: T::DTYPE, range: (print(least), print(most)) }
    }
}

macro_rules! integer_elements {
    ($($T:ty => $dtype:ident),*) => {$(
        impl Element for $T {
            const DTYPE: DType = DType::$dtype;

            fn parse(text: &str) -> Result<Self, ValueError> {
                let out_of_range = || ValueError::out_of_range(text, Self::MIN, Self::MAX);
                match decimal::parse_integer(text) {
                    Ok(number) => Self::try_from(number).map_err(|_| out_of_range()),
                    Err(NotAnInteger::TooLarge) => Err(out_of_range()),
                    Err(_) if text.parse::<f64>().is_err() => Err(ValueError::not_a_number(text)),
                    Err(_) => Err(ValueError::NotWhole { text: excerpt(text), dtype: Self::DTYPE }),
                }
            }

            fn printable(self) -> impl Serialize {
                self
            }

            fn from_index(index: u64) -> Self {
                index as Self
            }

            fn widen(self) -> Wide {
                Wide::of_integer(self.into())
            }

            fn from_wide(wide: Wide) -> Self {
                cast!(wide, Self)
            }

            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }

            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            fn summarize(values: &[Self]) -> Summary<Self> {
                Summary {
                    extremes: values.iter().min().copied().zip(values.iter().max().copied()),
                    sum: Sum::Exact(values.iter().map(|&value| i128::from(value)).sum()),
                    nan_count: 0,
                }
            }

            fn order(&self, other: &Self) -> std::cmp::Ordering {
                self.cmp(other)
            }
        }
    )*};
}

integer_elements!(i8 => I8, u8 => U8, i16 => I16, u16 => U16, i32 => I32, u32 => U32, i64 => I64, u64 => U64);

#[derive(Debug, Clone, Copy)]
pub enum Wide {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

/// Integers wrap. Into an integer, floats truncate and saturate, and NaN is 0. Into a float, all round to nearest.
macro_rules! cast {
    ($wide:expr, $T:ty) => {
        match $wide {
            Wide::Signed(value) => value as $T,
            Wide::Unsigned(value) => value as $T,
            Wide::Float(value) => value as $T,
        }
    };
}
pub(super) use cast;

impl Wide {
    pub(super) fn of_integer(value: i128) -> Self {
        i64::try_from(value).map_or(Self::Unsigned(value as u64), Self::Signed)
    }

    /// Narrows so that a second rounding, to 16 bits, gives what a single one would have.
    /// `half`'s own `from_f64` rounds twice, and so misses values just beside a tie.
    pub(super) fn round_to_odd(self) -> f32 {
        let narrow = cast!(self, f32);
        let order = match self {
            Self::Signed(value) => (narrow as i128).partial_cmp(&value.into()),
            Self::Unsigned(value) => (narrow as i128).partial_cmp(&value.into()),
            Self::Float(value) => f64::from(narrow).partial_cmp(&value),
        };
        match order.filter(|_| narrow.is_finite() && narrow.to_bits() & 1 == 0) {
            Some(std::cmp::Ordering::Less) => narrow.next_up(),
            Some(std::cmp::Ordering::Greater) => narrow.next_down(),
            _ => narrow,
        }
    }
}
