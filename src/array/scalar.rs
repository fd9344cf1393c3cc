//! Single values, before and after their dtype is known.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::openapi::schema::{ObjectBuilder, SchemaType, Type};
use utoipa::openapi::{RefOr, Schema};

use super::{DType, Element, ValueError, with_element};
use crate::decimal;
use crate::document::Raw;

/// A number as the user wrote it. It stays text until its dtype is known, so it is rounded at most once.
#[derive(Debug, Clone, PartialEq)]
pub struct Literal(String);

/// One element of a known dtype. Equality compares bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Scalar {
    pub dtype: DType,
    /// The element in the low bytes, zeros above.
    pub bits: u64,
}

impl Literal {
    pub fn to_scalar(&self, dtype: DType) -> Result<Scalar, ValueError> {
        with_element!(dtype, T => T::parse(&self.0).map(Scalar::new))
    }

    /// The dtype to use when the request names none.
    pub fn natural_dtype(&self) -> DType {
        if decimal::is_written_as_integer(&self.0) { DType::I64 } else { DType::F64 }
    }
}

impl Scalar {
    pub fn new<T: Element>(value: T) -> Self {
        Self::from_bytes(T::DTYPE, bytemuck::bytes_of(&value))
    }

    /// Reads the element at the start of `bytes`.
    pub fn from_bytes(dtype: DType, bytes: &[u8]) -> Self {
        let size = dtype.size() as usize;
        let mut padded = [0; 8];
        padded[..size].copy_from_slice(&bytes[..size]);
        Self { dtype, bits: u64::from_le_bytes(padded) }
    }

    pub fn from_index(dtype: DType, index: u64) -> Self {
        with_element!(dtype, T => Self::new(T::from_index(index)))
    }

    pub fn get<T: Element>(self) -> T {
        bytemuck::pod_read_unaligned(&self.bits.to_le_bytes()[..size_of::<T>()])
    }

    pub fn is_nan(self) -> bool {
        with_element!(self.dtype, T => self.get::<T>().partial_cmp(&self.get()).is_none())
    }

    pub fn order(&self, other: &Self) -> std::cmp::Ordering {
        with_element!(self.dtype, T => self.get::<T>().order(&other.get()))
    }
}

impl From<&str> for Literal {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Raw::deserialize(deserializer)?;
        let text = raw.unquoted().trim().to_owned();
        match text.parse::<f64>() {
            Ok(_) => Ok(Self(text)),
            Err(_) => Err(serde::de::Error::custom(raw.expected("a number"))),
        }
    }
}

impl Serialize for Scalar {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        with_element!(self.dtype, T => self.get::<T>().printable().serialize(serializer))
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(serde_json::to_string(self).map_err(|_| fmt::Error)?.trim_matches('"'))
    }
}

impl utoipa::PartialSchema for Literal {
    fn schema() -> RefOr<Schema> {
        let description = "A number, or a string: a decimal, `NaN`, `Infinity` or `-Infinity`. Integers are exact.";
        let types = SchemaType::from_iter([Type::Number, Type::String]);
        ObjectBuilder::new().schema_type(types).description(Some(description)).into()
    }
}

impl utoipa::ToSchema for Literal {
    fn name() -> std::borrow::Cow<'static, str> {
        "Number".into()
    }
}
