//! What the engine holds. Its methods are in the files beside this, by subject.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::buffers::Buffers;
use super::{Instance, Ledger, Owner, Result};
use crate::backend::Backend;

pub struct Engine {
    pub(super) backend: Box<dyn Backend>,
    pub(super) ledger: Arc<Ledger>,
    pub(super) buffers: Buffers,
    pub(super) drafts: Vec<(String, Arc<AtomicBool>)>,
    /// Each owner's binding of `multiplier`.
    pub(super) bindings: HashMap<Owner, String>,
}

impl Engine {
    pub fn new(backend: Box<dyn Backend>, ledger: Arc<Ledger>, instance: Instance) -> Self {
        Self { backend, ledger, buffers: Buffers::new(instance), drafts: Vec::new(), bindings: HashMap::new() }
    }

    pub fn free_bytes(&self) -> Result<u64> {
        Ok(self.backend.free_bytes()?)
    }
}
