//! What the runtime remembers for NVIDIA's libraries.

use std::collections::{BTreeMap, HashMap};

use crate::rules::AllocationId;

/// What closed libraries have been told, each by its prefix.
#[derive(Default)]
pub struct Libraries {
    /// The stream of each handle, by the handle's low word.
    pub streams: HashMap<(&'static str, u32), u64>,
    /// The arrays that its descriptors may point to, each with whether it may write there.
    pub kept: HashMap<&'static str, BTreeMap<AllocationId, bool>>,
    /// cuRAND may now fill an array on the host, before it returns.
    pub has_host_generator: bool,
}
