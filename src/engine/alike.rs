//! The rule for every operation on two arrays.

use super::{Error, Result};
use crate::backend::Array;

/// Holds the array named by `field` to the dtype and length of the one named by `other`.
pub(super) fn check_alike(
    (field, actual): (&'static str, Array),
    (other, expected): (&'static str, Array),
) -> Result<()> {
    if actual.dtype != expected.dtype {
        Err(Error::DTypeMismatch { field, actual: actual.dtype, other, expected: expected.dtype })
    } else if actual.len != expected.len {
        Err(Error::LengthMismatch { field, actual: actual.len, other, expected: expected.len })
    } else {
        Ok(())
    }
}
