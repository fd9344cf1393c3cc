//! A cache of what compilers made, bounded by size.

use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

/// Covers an entry's names, options and warnings.
const ENTRY_BYTES: u64 = 64 << 10;

pub type SizedCache<K, V> = Cache<K, V, BySize<K, V>>;

#[derive(Clone)]
pub struct BySize<K, V>(fn(&K, &V) -> usize);

impl<K, V> Weighter<K, V> for BySize<K, V> {
    fn weight(&self, key: &K, value: &V) -> u64 {
        self.0(key, value) as u64 + ENTRY_BYTES
    }
}

pub fn sized_cache<K: Clone + Eq + std::hash::Hash, V: Clone>(
    most_bytes: u64,
    bytes_of: fn(&K, &V) -> usize,
) -> SizedCache<K, V> {
    // One shard, since each would get only a share of the room, and turn a large entry away.
    let options = OptionsBuilder::new()
        .shards(1)
        .weight_capacity(most_bytes)
        .estimated_items_capacity((most_bytes / ENTRY_BYTES) as usize)
        .build()
        .expect("both capacities are given");
    Cache::with_options(options, BySize(bytes_of), Default::default(), Default::default())
}
