//! The table of buffers: who may name which, and when each was last used or changed.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Error, Instance, Owner, Reservation, Result, Scope};
use crate::array::{DType, Shape};
use crate::backend::{Array, Kind, Memory};
use crate::document::excerpt;

pub struct Buffers {
    instance: Instance,
    by_id: HashMap<String, Buffer>,
    made: u64,
}

pub struct Buffer {
    pub info: BufferInfo,
    // Dropped in this order: the charge stands until the memory is gone.
    pub memory: Memory,
    _charge: Reservation,
    pub owner: Owner,
    serial: u64,
    last_used: Cell<Instant>,
    pub in_use: InUse,
    version: Cell<Version>,
}

#[derive(Debug, Clone)]
pub struct BufferInfo {
    pub id: String,
    pub kind: Kind,
    pub dtype: DType,
    pub shape: Shape,
}

/// A buffer counts as being used while a clone of this is held.
#[derive(Clone, Default)]
pub struct InUse(Arc<()>);

/// Changes whenever a buffer's contents may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Version(pub u64);

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl Buffers {
    pub fn new(instance: Instance) -> Self {
        Self { instance, by_id: HashMap::new(), made: 0 }
    }

    pub fn new_id(&self) -> String {
        self.instance.new_id("buf")
    }

    pub fn insert(&mut self, owner: Owner, info: BufferInfo, memory: Memory, charge: Reservation) {
        self.made += 1;
        let buffer = Buffer {
            info,
            memory,
            _charge: charge,
            owner,
            serial: self.made,
            last_used: Instant::now().into(),
            in_use: InUse::default(),
            version: Default::default(),
        };
        self.by_id.insert(buffer.info.id.clone(), buffer);
    }

    pub fn get(&self, owner: Owner, id: &str) -> Result<&Buffer> {
        self.get_within(Scope::Only(owner), id)
    }

    /// A buffer outside the scope is as unknown as one that never existed.
    pub fn get_within(&self, scope: Scope, id: &str) -> Result<&Buffer> {
        match self.by_id.get(id) {
            Some(buffer) if scope.includes(buffer.owner) => {
                buffer.last_used.set(Instant::now());
                Ok(buffer)
            }
            _ => {
                self.instance.check(id)?;
                Err(Error::UnknownBuffer(excerpt(id)))
            }
        }
    }

    /// Oldest first.
    pub fn within(&self, scope: Scope) -> impl Iterator<Item = &Buffer> {
        let mut buffers: Vec<&Buffer> = self.by_id.values().filter(|buffer| scope.includes(buffer.owner)).collect();
        buffers.sort_unstable_by_key(|buffer| buffer.serial);
        buffers.into_iter()
    }

    pub fn unused_for(&self, idle: Duration) -> impl Iterator<Item = &String> {
        let in_use = self.by_id.values().filter(|buffer| Arc::strong_count(&buffer.in_use.0) > 1);
        in_use.for_each(|buffer| buffer.last_used.set(Instant::now()));
        self.by_id.iter().filter(move |(_, buffer)| buffer.last_used.get().elapsed() > idle).map(|(id, _)| id)
    }

    pub fn free(&mut self, id: &str) -> Result<()> {
        let Some(buffer) = self.by_id.remove(id) else { return Ok(()) };
        Ok(buffer.memory.free()?)
    }
}

impl BufferInfo {
    pub fn bytes(&self) -> u64 {
        self.shape.len() * self.dtype.size()
    }
}

impl Buffer {
    pub fn array(&self) -> Array<'_> {
        Array { memory: &self.memory, dtype: self.info.dtype, len: self.info.shape.len() }
    }

    pub fn version(&self) -> Version {
        self.version.get()
    }

    pub fn note_change(&self) {
        self.version.update(|Version(count)| Version(count + 1));
    }
}
