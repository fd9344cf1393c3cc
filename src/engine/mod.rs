//! Handles, symbols and budgets: every rule, written once, above both back ends.
//! It is synchronous, runs on the worker thread alone, and checks a request in full before it changes anything.

mod contents;
mod error;
mod ids;
mod launch;
mod ledger;
mod managed;
mod transfer;

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub use contents::{Page, Timed};
pub use error::{Error, Result};
pub use ids::{ForeignId, Instance};
pub use launch::{KernelCall, Queued};
pub use ledger::{Budget, Ledger, OverBudget, Owner, Pool, Reservation};
pub use managed::MANAGED_HEADROOM_BYTES;

use crate::array::{DType, Shape};
use crate::backend::{self, Array, Backend, Kind, Memory};
use crate::document::excerpt;

pub struct Engine {
    backend: Box<dyn Backend>,
    ledger: Arc<Ledger>,
    instance: Instance,
    buffers: HashMap<String, Buffer>,
    buffers_made: u64,
    drafts: Vec<(String, Arc<AtomicBool>)>,
    /// Each owner's binding of `multiplier`.
    bindings: HashMap<Owner, String>,
    /// What the one symbol on the device holds now.
    multiplier: Option<Memory>,
}

#[derive(Debug, Clone)]
pub struct BufferInfo {
    pub id: String,
    pub kind: Kind,
    pub dtype: DType,
    pub shape: Shape,
}

impl BufferInfo {
    pub fn bytes(&self) -> u64 {
        self.shape.len() * self.dtype.size()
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

struct Buffer {
    info: BufferInfo,
    owner: Owner,
    memory: Memory,
    serial: u64,
    last_used: Cell<Instant>,
    version: transfer::Version,
    _charge: Reservation,
}

impl Buffer {
    fn array(&self) -> Array {
        Array { memory: self.memory, dtype: self.info.dtype, len: self.info.shape.len() }
    }
}

impl Engine {
    pub fn new(backend: Box<dyn Backend>, ledger: Arc<Ledger>, instance: Instance) -> Self {
        let (buffers, bindings) = (HashMap::new(), HashMap::new());
        Self { backend, ledger, instance, buffers, buffers_made: 0, drafts: Vec::new(), bindings, multiplier: None }
    }

    pub fn free_bytes(&self) -> Result<u64> {
        Ok(self.backend.free_bytes()?)
    }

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
        let info = BufferInfo { id: self.instance.new_id("buf"), kind, dtype, shape };
        self.buffers_made += 1;
        let buffer = Buffer {
            info: info.clone(),
            owner,
            memory,
            serial: self.buffers_made,
            last_used: Instant::now().into(),
            version: Default::default(),
            _charge: charge,
        };
        self.buffers.insert(info.id.clone(), buffer);
        let kept = Arc::new(AtomicBool::new(false));
        self.drafts.push((info.id.clone(), kept.clone()));
        Ok(Draft { info, kept })
    }

    /// Frees the drafts that were dropped without being kept.
    pub fn settle_drafts(&mut self) -> Result<()> {
        let settled: Vec<_> = self.drafts.extract_if(.., |(_, kept)| Arc::get_mut(kept).is_some()).collect();
        settled.iter().filter(|(_, kept)| !kept.load(Ordering::Acquire)).try_for_each(|(id, _)| self.remove(id))
    }

    /// The owner's buffers, oldest first.
    pub fn list(&self, owner: Owner) -> Vec<BufferInfo> {
        let unfinished =
            |id: &str| self.drafts.iter().any(|(draft, kept)| draft == id && !kept.load(Ordering::Acquire));
        let mut buffers: Vec<&Buffer> =
            self.buffers.values().filter(|buffer| buffer.owner == owner && !unfinished(&buffer.info.id)).collect();
        buffers.sort_by_key(|buffer| buffer.serial);
        buffers.into_iter().map(|buffer| buffer.info.clone()).collect()
    }

    pub fn info(&self, owner: Owner, id: &str) -> Result<BufferInfo> {
        Ok(self.buffer(owner, id)?.info.clone())
    }

    pub fn delete(&mut self, owner: Owner, id: &str) -> Result<()> {
        self.buffer(owner, id)?;
        self.remove(id)
    }

    pub fn expire(&mut self, idle: Duration) -> Result<()> {
        let is_idle = |buffer: &&Buffer| {
            buffer.last_used.get().elapsed() > idle && self.drafts.iter().all(|(id, _)| *id != buffer.info.id)
        };
        let expired: Vec<String> = self.buffers.values().filter(is_idle).map(|buffer| buffer.info.id.clone()).collect();
        expired.iter().inspect(|id| tracing::info!(id, "an idle buffer expired")).try_for_each(|id| self.remove(id))
    }

    pub fn binding(&self, owner: Owner) -> Option<String> {
        self.bindings.get(&owner).cloned()
    }

    pub fn bind(&mut self, owner: Owner, id: &str) -> Result<()> {
        self.load_multiplier(Some(self.buffer(owner, id)?.memory))?;
        self.bindings.insert(owner, id.to_owned());
        Ok(())
    }

    pub fn unbind(&mut self, owner: Owner) -> Result<()> {
        self.load_multiplier(None)?;
        self.bindings.remove(&owner);
        Ok(())
    }

    fn load_multiplier(&mut self, memory: Option<Memory>) -> Result<()> {
        if self.multiplier != memory {
            self.backend.set_multiplier(memory)?;
            self.multiplier = memory;
        }
        Ok(())
    }

    /// Another owner's buffer is as unknown as one that never existed.
    fn buffer(&self, owner: Owner, id: &str) -> Result<&Buffer> {
        match self.buffers.get(id) {
            Some(buffer) if buffer.owner == owner => {
                buffer.last_used.set(Instant::now());
                Ok(buffer)
            }
            _ => {
                self.instance.check(id)?;
                Err(Error::UnknownBuffer(excerpt(id)))
            }
        }
    }

    fn remove(&mut self, id: &str) -> Result<()> {
        let Some(buffer) = self.buffers.remove(id) else { return Ok(()) };
        self.bindings.retain(|_, bound| bound != id);
        let unloaded = if self.multiplier == Some(buffer.memory) { self.load_multiplier(None) } else { Ok(()) };
        self.backend.free(buffer.memory)?;
        unloaded
    }
}

/// Holds the array named by `field` to the dtype and length of the one named by `other`.
fn check_alike((field, actual): (&'static str, Array), (other, expected): (&'static str, Array)) -> Result<()> {
    if actual.dtype != expected.dtype {
        Err(Error::DTypeMismatch { field, actual: actual.dtype, other, expected: expected.dtype })
    } else if actual.len != expected.len {
        Err(Error::LengthMismatch { field, actual: actual.len, other, expected: expected.len })
    } else {
        Ok(())
    }
}
