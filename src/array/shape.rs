//! Row-major shapes whose size is known not to overflow.

use std::fmt;

use super::DType;

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[serde(transparent)]
pub struct Shape(Vec<u64>);

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ShapeError {
    #[error("{0} dimensions are over the limit of {most}", most = Shape::MOST_DIMENSIONS)]
    TooManyDimensions(usize),
    #[error("the size of {0} elements of {1} overflows the limit of {most} bytes", most = i64::MAX)]
    Overflow(Shape, DType),
}

impl Shape {
    pub const MOST_DIMENSIONS: usize = 32;

    pub fn new(dimensions: Vec<u64>, dtype: DType) -> Result<Self, ShapeError> {
        if dimensions.len() > Self::MOST_DIMENSIONS {
            return Err(ShapeError::TooManyDimensions(dimensions.len()));
        }
        // Like NumPy, refuse overflow even where another dimension is zero.
        let bytes = dimensions.iter().try_fold(dtype.size(), |bytes, &extent| bytes.checked_mul(extent.max(1)));
        match bytes.map(i64::try_from) {
            Some(Ok(_)) => Ok(Self(dimensions)),
            _ => Err(ShapeError::Overflow(Self(dimensions), dtype)),
        }
    }

    pub fn dimensions(&self) -> &[u64] {
        &self.0
    }

    pub fn len(&self) -> u64 {
        self.0.iter().product()
    }

    /// Each axis's extent and its stride in column-major order, last axis first.
    pub fn column_major_axes(&self) -> Vec<[u64; 2]> {
        (0..self.0.len()).rev().map(|axis| [self.0[axis], self.0[..axis].iter().product()]).collect()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}
