//! What the `Engine` holds, and making, listing, binding and deleting its buffers. Its other methods are in the files
//! beside this, by subject.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::buffers::{Buffers, InUse};
use super::{BufferInfo, Error, Instance, Ledger, Owner, Pool, Reservation, Result, Scope, Version};
use crate::array::{DType, Shape};
use crate::backend::{self, Backend, Kind, Memory};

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

/// A new buffer that nobody knows of yet. Unless it is kept, the engine frees it once this is dropped.
#[derive(Debug)]
pub struct Draft {
    pub info: BufferInfo,
    kept: Arc<AtomicBool>,
}

impl Draft {
    pub fn keep(&self) {
        self.kept.store(true, Ordering::Release);
    }
}

impl Engine {
    /// Allocates a buffer of zeros.
    pub fn create(&mut self, owner: Owner, kind: Kind, dtype: DType, shape: Shape) -> Result<Draft> {
        let bytes = shape.len() * dtype.size();
        let charge = self.ledger.reserve(Some(owner), &[(kind.into(), bytes), (Pool::Buffers, 1)])?;
        self.check_room(kind, bytes)?;
        // The driver refuses to allocate nothing, and an empty buffer still needs an address to bind.
        let memory = self.backend.alloc(kind, bytes.max(1)).map_err(|error| match (error, kind) {
            (backend::Error::OutOfMemory, Kind::Heap) => {
                Error::HeapExhausted { bytes, heap_bytes: self.ledger.gauge(Pool::Heap).limit }
            }
            (backend::Error::OutOfMemory, _) => Error::OutOfMemory { kind, bytes },
            (other, _) => other.into(),
        })?;
        Ok(self.add_draft(owner, (dtype, shape), memory, charge))
    }

    /// Fails as `create` would now, short of asking the back end for the memory.
    pub fn check_could_create(&self, owner: Owner, kind: Kind, bytes: u64) -> Result<()> {
        self.ledger.check_room(owner, &[(kind.into(), bytes), (Pool::Buffers, 1)])?;
        self.check_room_beside(self.ledger.gauge(Pool::Managed).used(), kind, bytes)
    }

    pub(super) fn add_draft(
        &mut self,
        owner: Owner,
        (dtype, shape): (DType, Shape),
        memory: Memory,
        charge: Reservation,
    ) -> Draft {
        let info = BufferInfo { id: self.buffers.new_id(), kind: memory.kind(), dtype, shape };
        self.buffers.insert(owner, info.clone(), memory, charge);
        let kept = Arc::new(AtomicBool::new(false));
        self.drafts.push((info.id.clone(), kept.clone()));
        Draft { info, kept }
    }

    /// Frees the drafts that were dropped without being kept.
    pub fn settle_drafts(&mut self) -> Result<()> {
        let settled: Vec<_> = self.drafts.extract_if(.., |(_, kept)| Arc::get_mut(kept).is_some()).collect();
        settled.iter().filter(|(_, kept)| !kept.load(Ordering::Acquire)).try_for_each(|(id, _)| self.remove(id))
    }

    /// Some of the buffers in the scope, oldest first, and whether more follow.
    pub fn list(&self, scope: Scope, offset: usize, limit: usize) -> (Vec<(Owner, BufferInfo, Version)>, bool) {
        let unfinished =
            |id: &str| self.drafts.iter().any(|(draft, kept)| draft == id && !kept.load(Ordering::Acquire));
        let mut rest = self.buffers.within(scope).filter(|buffer| !unfinished(&buffer.info.id)).skip(offset);
        let page =
            rest.by_ref().take(limit).map(|buffer| (buffer.owner, buffer.info.clone(), buffer.version())).collect();
        (page, rest.next().is_some())
    }

    pub fn info(&self, owner: Owner, id: &str) -> Result<BufferInfo> {
        Ok(self.buffers.get(owner, id)?.info.clone())
    }

    /// Says whose it was, and what.
    pub fn delete(&mut self, scope: Scope, id: &str) -> Result<(Owner, BufferInfo)> {
        let deleted = self.buffers.get_within(scope, id).map(|buffer| (buffer.owner, buffer.info.clone()))?;
        self.remove(id).map(|()| deleted)
    }

    /// Drafts go too, since an upload that never ends holds its memory as well as a buffer does.
    pub fn delete_all(&mut self, owner: Owner) -> Result<Vec<BufferInfo>> {
        let deleted = Vec::from_iter(self.buffers.within(Scope::Only(owner)).map(|buffer| buffer.info.clone()));
        deleted.iter().try_for_each(|info| self.remove(&info.id)).map(|()| deleted)
    }

    pub fn expire(&mut self, idle: Duration) -> Result<()> {
        let is_settled = |id: &&String| self.drafts.iter().all(|(draft, _)| draft != *id);
        let expired: Vec<String> = self.buffers.unused_for(idle).filter(is_settled).cloned().collect();
        expired.iter().inspect(|id| tracing::info!(id, "an idle buffer expired")).try_for_each(|id| self.remove(id))
    }

    /// For a transfer, which may pause for longer than a buffer may be idle.
    pub fn keep_from_expiry(&self, owner: Owner, id: &str) -> Result<InUse> {
        Ok(self.buffers.get(owner, id)?.in_use.clone())
    }

    pub fn binding(&self, owner: Owner) -> Option<String> {
        self.bindings.get(&owner).cloned()
    }

    pub fn bind(&mut self, owner: Owner, id: &str) -> Result<()> {
        self.buffers.get(owner, id)?;
        self.bindings.insert(owner, id.to_owned());
        Ok(())
    }

    pub fn unbind(&mut self, owner: Owner) -> Result<()> {
        self.bindings.remove(&owner);
        Ok(())
    }

    fn remove(&mut self, id: &str) -> Result<()> {
        self.bindings.retain(|_, bound| bound != id);
        self.buffers.free(id)
    }
}
