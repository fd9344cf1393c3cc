//! Summaries of parts of an array, and how they combine. Both back ends summarise in parts.

use super::element::Summary;
use super::{DType, Element, Scalar, Sum};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stats {
    /// The least and greatest values; `None` when there is nothing but NaN.
    pub extremes: Option<(Scalar, Scalar)>,
    pub sum: Sum,
    pub nan_count: u64,
}

impl Stats {
    pub fn of<T: Element>(values: &[T]) -> Self {
        let Summary { extremes, sum, nan_count } = T::summarize(values);
        Self { extremes: extremes.map(|(min, max)| (Scalar::new(min), Scalar::new(max))), sum, nan_count }
    }

    pub fn empty(dtype: DType) -> Self {
        let sum = if dtype.is_float() { Sum::Rounded(0.0) } else { Sum::Exact(0) };
        Self { extremes: None, sum, nan_count: 0 }
    }

    pub fn merge(self, other: Self) -> Self {
        let extremes = match (self.extremes, other.extremes) {
            (Some(a), Some(b)) => {
                Some((std::cmp::min_by(a.0, b.0, Scalar::order), std::cmp::max_by(a.1, b.1, Scalar::order)))
            }
            (a, b) => a.or(b),
        };
        let sum = match (self.sum, other.sum) {
            (Sum::Exact(a), Sum::Exact(b)) => Sum::Exact(a + b),
            (a, b) => Sum::Rounded(a.to_f64() + b.to_f64()),
        };
        Self { extremes, sum, nan_count: self.nan_count + other.nan_count }
    }

    /// The mean of the numbers among `len` elements.
    pub fn mean(&self, len: u64) -> Option<Scalar> {
        self.extremes.map(|_| Scalar::new(self.sum.to_f64() / (len - self.nan_count) as f64))
    }
}
