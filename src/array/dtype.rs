//! An array's type: the twelve element types with the names that people know them by, and row-major shapes whose size
//! is known not to overflow.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};
use strum::VariantNames;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    utoipa::ToSchema,
    strum::Display,
    strum::VariantArray,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(description = "An element type. Requests may also use NumPy's names (`int32`) and C's (`int`, `double`).")]
pub enum DType {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

/// Evaluates `$body` with `$T` naming the Rust type of `$dtype`.
#[rustfmt::skip]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::array::DType::I8 => { type $T = i8; $body }
            $crate::array::DType::U8 => { type $T = u8; $body }
            $crate::array::DType::I16 => { type $T = i16; $body }
            $crate::array::DType::U16 => { type $T = u16; $body }
            $crate::array::DType::I32 => { type $T = i32; $body }
            $crate::array::DType::U32 => { type $T = u32; $body }
            $crate::array::DType::I64 => { type $T = i64; $body }
            $crate::array::DType::U64 => { type $T = u64; $body }
            $crate::array::DType::F16 => { type $T = half::f16; $body }
            $crate::array::DType::Bf16 => { type $T = half::bf16; $body }
            $crate::array::DType::F32 => { type $T = f32; $body }
            $crate::array::DType::F64 => { type $T = f64; $body }
        }
    };
}
pub(crate) use with_element;

impl DType {
    /// Bytes in one element.
    pub fn size(self) -> u64 {
        with_element!(self, T => size_of::<T>() as u64)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// The type whose wrapping arithmetic gives the same bits, so that one kernel serves both signs.
    pub fn unsigned(self) -> Self {
        match self {
            Self::I8 => Self::U8,
            Self::I16 => Self::U16,
            Self::I32 => Self::U32,
            Self::I64 => Self::U64,
            other => other,
        }
    }
}

impl FromStr for DType {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match name.trim().to_ascii_lowercase().as_str() {
            "i8" | "int8" | "int8_t" | "char" | "signed char" => Self::I8,
            "u8" | "uint8" | "uint8_t" | "unsigned char" => Self::U8,
            "i16" | "int16" | "int16_t" | "short" => Self::I16,
            "u16" | "uint16" | "uint16_t" | "unsigned short" => Self::U16,
            "i32" | "int32" | "int32_t" | "int" => Self::I32,
            "u32" | "uint32" | "uint32_t" | "unsigned" | "unsigned int" => Self::U32,
            "i64" | "int64" | "int64_t" | "long" | "long long" => Self::I64,
            "u64" | "uint64" | "uint64_t" | "unsigned long" | "unsigned long long" | "size_t" => Self::U64,
            "f16" | "float16" | "half" | "__half" => Self::F16,
            "bf16" | "bfloat16" | "__nv_bfloat16" => Self::Bf16,
            "f32" | "float32" | "float" | "single" => Self::F32,
            "f64" | "float64" | "double" => Self::F64,
            code if is_numpy_code(code) => {
                return Err(format!(
                    "`{name}` looks like a NumPy code, which counts bytes; dtypes here count bits, as in f32 or i64"
                ));
            }
            _ => return Err(crate::document::unknown_name("dtype", name, Self::VARIANTS)),
        })
    }
}

fn is_numpy_code(name: &str) -> bool {
    matches!(name.trim_start_matches(['<', '>', '=', '|']).as_bytes(), [b'i' | b'u' | b'f', b'1' | b'2' | b'4' | b'8'])
}

impl<'de> Deserialize<'de> for DType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[serde(transparent)]
pub struct Shape(Vec<u64>);

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ShapeError {
    #[error("{0} dimensions are over the limit of {most}", most = Shape::MAX_DIMENSIONS)]
    TooManyDimensions(usize),
    #[error("the size of {0} elements of {1} overflows the limit of {most} bytes", most = i64::MAX)]
    Overflow(Shape, DType),
}

impl Shape {
    pub const MAX_DIMENSIONS: usize = 32;

    pub fn new(dimensions: Vec<u64>, dtype: DType) -> Result<Self, ShapeError> {
        if dimensions.len() > Self::MAX_DIMENSIONS {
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
