//! Typed values on the host: dtypes, their arithmetic, and the formats they travel in.
//! It knows nothing of devices or handles.

mod dtype;
mod element;
mod float;
pub mod json;
pub mod npy;
mod scalar;
mod stats;

use serde::ser::{Serialize, Serializer};

pub(crate) use dtype::with_element;
pub use dtype::{DType, Shape};
pub use element::{Element, Sum, ValueError, Wide};
pub use scalar::{Literal, Scalar};
pub use stats::Stats;

/// A flat run of little-endian elements. Serialises as a JSON array, straight from the dtype.
#[derive(Debug, Clone, PartialEq)]
pub struct Values {
    pub dtype: DType,
    pub bytes: Vec<u8>,
}

impl Values {
    pub fn len(&self) -> u64 {
        self.bytes.len() as u64 / self.dtype.size()
    }
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        with_element!(self.dtype, T => {
            let elements = self.bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>);
            serializer.collect_seq(elements.map(Element::printable))
        })
    }
}
