//! Reading, writing, copying and summarising what buffers hold. A stream goes in or out a piece at a time, and a commit
//! makes an upload whole.

use std::time::Duration;

use super::buffers::Version;
use super::{BufferInfo, Engine, Error, Owner, Result};
use crate::array::{Scalar, Shape, Stats, Values};
use crate::backend::{Array, BackendName, Kernel, Kind};

#[derive(Debug)]
pub struct Page {
    pub info: BufferInfo,
    pub version: Version,
    pub values: Values,
    pub next_offset: Option<u64>,
}

impl Page {
    pub const DEFAULT_LEN: u64 = 1 << 16;
    pub const MAX_LEN: u64 = 1 << 22;
}

#[derive(Debug, Clone, Copy)]
pub struct Timed {
    pub bytes_moved: u64,
    pub elapsed: Duration,
}

impl Engine {
    pub fn read(&mut self, owner: Owner, id: &str, offset: u64, limit: u64) -> Result<Page> {
        let buffer = self.buffers.get(owner, id)?;
        let (info, array) = (buffer.info.clone(), buffer.array());
        let count = room_from(offset, array.len)?.min(limit);
        if count > Page::MAX_LEN {
            return Err(Error::PageTooLong { count, most: Page::MAX_LEN });
        }
        let mut bytes = vec![0; (count * array.dtype.size()) as usize];
        if count > 0 {
            self.backend.read(array.memory, offset * array.dtype.size(), &mut bytes)?;
        }
        let next_offset = Some(offset + count).filter(|&next| next < array.len);
        Ok(Page { info, version: buffer.version(), values: Values { dtype: array.dtype, bytes }, next_offset })
    }

    /// Stores whole elements of the buffer's dtype, starting at element `offset`.
    pub fn write(&mut self, owner: Owner, id: &str, offset: u64, bytes: &[u8]) -> Result<()> {
        let buffer = self.buffers.get(owner, id)?;
        let array = buffer.array();
        let count = (bytes.len() as u64).div_ceil(array.dtype.size());
        if count > room_from(offset, array.len)? {
            return Err(Error::DataTooLong { count, offset, len: array.len });
        }
        if count > 0 {
            buffer.note_change();
            self.backend.write(array.memory, offset * array.dtype.size(), bytes)?;
        }
        Ok(())
    }

    /// Fills a buffer that is still all zeros.
    pub fn fill_new(&mut self, owner: Owner, id: &str, value: Scalar) -> Result<()> {
        if value.bits != 0 {
            self.backend.launch(self.buffers.get(owner, id)?.array(), Kernel::Fill { value })?;
            self.backend.finish()?;
        }
        Ok(())
    }

    pub fn copy(&mut self, owner: Owner, from_id: &str, to_id: &str) -> Result<Timed> {
        let (source, target) = (self.buffers.get(owner, from_id)?, self.buffers.get(owner, to_id)?);
        let (from, to) = (source.array(), target.array());
        check_alike(("to", to), ("from", from))?;
        if from.memory.is(to.memory) || from.len == 0 {
            return Ok(Timed { bytes_moved: 0, elapsed: Duration::ZERO });
        }
        target.note_change();
        let elapsed = self.backend.copy(from.memory, to.memory, from.bytes())?;
        let crosses_the_bus = self.backend.info().backend == BackendName::Cuda
            && (from.memory.kind() == Kind::Pinned) != (to.memory.kind() == Kind::Pinned);
        Ok(Timed { bytes_moved: from.bytes() * if crosses_the_bus { 1 } else { 2 }, elapsed })
    }

    /// As `copy`, into any dtype.
    pub fn convert(&mut self, owner: Owner, from_id: &str, to_id: &str) -> Result<Timed> {
        let (source, target) = (self.buffers.get(owner, from_id)?, self.buffers.get(owner, to_id)?);
        let (from, to) = (source.array(), target.array());
        if from.dtype == to.dtype {
            return self.copy(owner, from_id, to_id);
        }
        check_alike(("to", to), ("from", Array { dtype: to.dtype, ..from }))?;
        target.note_change();
        Ok(Timed { bytes_moved: from.bytes() + to.bytes(), elapsed: self.backend.convert(from, to)? })
    }

    pub fn stats(&mut self, owner: Owner, id: &str) -> Result<(BufferInfo, Stats, Timed)> {
        let buffer = self.buffers.get(owner, id)?;
        let (info, array) = (buffer.info.clone(), buffer.array());
        let (stats, elapsed) = self.backend.stats(array)?;
        Ok((info, stats, Timed { bytes_moved: array.bytes(), elapsed }))
    }
}

fn room_from(offset: u64, len: u64) -> Result<u64> {
    len.checked_sub(offset).ok_or(Error::IndexOutOfRange { field: "offset", value: offset, len })
}

impl Engine {
    pub fn version(&self, owner: Owner, id: &str) -> Result<(BufferInfo, Version)> {
        self.buffers.get(owner, id).map(|buffer| (buffer.info.clone(), buffer.version()))
    }

    /// Fails if the buffer has changed, so that a download is never a mix of two versions.
    pub fn read_piece(
        &mut self,
        owner: Owner,
        id: &str,
        version: Version,
        offset_bytes: u64,
        piece: &mut [u8],
    ) -> Result<()> {
        let buffer = self.buffers.get(owner, id)?;
        if buffer.version() != version {
            return Err(Error::ChangedDuringDownload);
        }
        let array = buffer.array();
        assert!(offset_bytes + piece.len() as u64 <= array.bytes(), "a download stays inside its buffer");
        if !piece.is_empty() {
            self.backend.read(array.memory, offset_bytes, piece)?;
        }
        Ok(())
    }

    /// Replaces the contents of `to` with those of `from`, in place, so that a bound address still holds.
    /// With a shape, `from` is in column-major order.
    pub fn commit(&mut self, owner: Owner, from: &str, to: &str, column_major: Option<&Shape>) -> Result<()> {
        let Some(shape) = column_major else { return self.copy(owner, from, to).map(drop) };
        let (source, target) = (self.buffers.get(owner, from)?, self.buffers.get(owner, to)?);
        super::check_alike(("data", source.array()), ("buffer", target.array()))?;
        target.note_change();
        Ok(self.backend.transpose(&source.memory, &target.memory, source.info.dtype, shape)?)
    }
}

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
