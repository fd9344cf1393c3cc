//! What every element type can do. This arithmetic is the reference for the GPU's kernels.

use serde::Serialize;

use super::{DType, Scalar, Stats, Sum};
use crate::decimal::{self, NotAnInteger};
use crate::document::excerpt;

pub trait Element: bytemuck::Pod + PartialOrd + Send + Sync {
    const DTYPE: DType;

    fn parse(text: &str) -> Result<Self, ValueError>;
    /// The JSON form: the shortest number that reads back the same, or the name of a non-finite value.
    fn printable(self) -> impl Serialize;
    /// Wraps or rounds, like a C cast.
    fn from_index(index: u64) -> Self;
    fn times(self, other: Self) -> Self;
    fn plus(self, other: Self) -> Self;
    fn stats(values: &[Self]) -> Stats;
    /// Orders `-0.0` before `0.0`, as the GPU's minimum does.
    fn order(&self, other: &Self) -> std::cmp::Ordering;
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ValueError {
    #[error("{0} is not a number")]
    NotANumber(String),
    #[error("{text} is not a whole number, so {dtype} cannot hold it; use a float dtype such as f32 or f64")]
    NotWhole { text: String, dtype: DType },
    #[error("{text} is out of range for {dtype}, which holds {} to {}", range.0, range.1)]
    OutOfRange { text: String, dtype: DType, range: (Scalar, Scalar) },
}

impl ValueError {
    pub(super) fn not_a_number(text: &str) -> Self {
        Self::NotANumber(format!("`{}`", excerpt(text)))
    }

    pub(super) fn out_of_range<T: Element>(text: &str, least: T, most: T) -> Self {
        Self::OutOfRange { text: excerpt(text), dtype: T::DTYPE, range: (Scalar::new(least), Scalar::new(most)) }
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

            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }

            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            fn stats(values: &[Self]) -> Stats {
                let extremes = values.iter().min().zip(values.iter().max());
                Stats {
                    extremes: extremes.map(|(&min, &max)| (Scalar::new(min), Scalar::new(max))),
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
