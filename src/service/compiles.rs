//! Compiles of users' source, cached by content.

use std::sync::Arc;

use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

use super::Outcomes;
use crate::engine::Owner;
use crate::runner::{self, Runners};
use crate::toolchain::{Compiled, Unit};

const MOST_CACHED_BYTES: u64 = 64 << 20;
/// Covers an entry's names, options and warnings.
const ENTRY_BYTES: u64 = 64 << 10;

pub struct Compiles {
    cache: Cache<Unit, Arc<Compiled>, BySize>,
    runners: Arc<Runners>,
    outcomes: Arc<Outcomes>,
}

pub struct Compilation {
    pub compiled: Arc<Compiled>,
    pub was_cached: bool,
}

impl Compiles {
    pub fn new(runners: Arc<Runners>, outcomes: Arc<Outcomes>) -> Self {
        // One shard, since each would get only a share of the room, and turn a large cubin away.
        let options = OptionsBuilder::new()
            .shards(1)
            .weight_capacity(MOST_CACHED_BYTES)
            .estimated_items_capacity((MOST_CACHED_BYTES / ENTRY_BYTES) as usize)
            .build()
            .expect("both capacities are given");
        Self { cache: Cache::with_options(options, BySize, Default::default(), Default::default()), runners, outcomes }
    }

    pub async fn compile(&self, owner: Owner, unit: Unit) -> runner::Result<Compilation> {
        if let Some(compiled) = self.cache.get(&unit) {
            self.outcomes.count("compile", "cached");
            return Ok(Compilation { compiled, was_cached: true });
        }
        let outcome = self.runners.compile(owner, unit.clone()).await;
        self.outcomes.count("compile", if outcome.is_ok() { "done" } else { "refused" });
        let compiled = Arc::new(outcome?);
        self.cache.insert(unit, compiled.clone());
        Ok(Compilation { compiled, was_cached: false })
    }
}

#[derive(Clone)]
struct BySize;

impl Weighter<Unit, Arc<Compiled>> for BySize {
    fn weight(&self, unit: &Unit, compiled: &Arc<Compiled>) -> u64 {
        let fields = compiled.kernels.values().flat_map(|kernel| kernel.layouts.values().flatten().flatten());
        let field_bytes: usize = fields.map(|field| size_of_val(field) + field.path.len()).sum();
        (unit.text.len() + compiled.cubin.len() + compiled.ptx.len() + field_bytes) as u64 + ENTRY_BYTES
    }
}
