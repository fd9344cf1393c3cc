//! The engine's part in streaming: bytes in and out a piece at a time, and the commit that makes an upload whole.

use super::buffers::Version;
use super::{BufferInfo, Engine, Error, Owner, Result};
use crate::array::Shape;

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
