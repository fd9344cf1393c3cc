//! Keeps what a program prints.

use tokio::io::{AsyncRead, AsyncReadExt};

use super::control::Control;
use crate::runner::Result;
use crate::runner::allowance::Excess;
use crate::units::Bytes;

/// Of a stream, this much is given as text.
const TEXT_BYTES: usize = 1 << 20;

/// One of a program's two streams of output.
pub struct Printed {
    name: &'static str,
    /// More is taken to be endless.
    most_bytes: usize,
    /// All of it, unless it passed its limit.
    pub bytes: Vec<u8>,
    is_endless: bool,
}

impl Printed {
    /// With room for a 4K picture in floats.
    pub(super) fn stdout() -> Self {
        Self { name: "stdout", most_bytes: 128 << 20, bytes: Vec::new(), is_endless: false }
    }

    /// With room for a million messages, a line each.
    pub(super) fn stderr() -> Self {
        Self { name: "stderr", most_bytes: 32 << 20, ..Self::stdout() }
    }

    /// Reads to the pipe's end or to the limit. If it is cancelled, it can be called again with nothing lost.
    pub(super) async fn read(&mut self, pipe: &mut (impl AsyncRead + Unpin), control: &Control) -> Result<()> {
        let mut chunk = vec![0; 64 << 10];
        while !self.is_endless
            && let Ok(count @ 1..) = pipe.read(&mut chunk).await
        {
            control.hold(count as i64)?;
            self.bytes.extend_from_slice(&chunk[..count]);
            if self.bytes.len() > self.most_bytes {
                self.is_endless = true;
                control.hold(TEXT_BYTES as i64 - self.bytes.len() as i64)?;
                self.bytes = self.bytes[..TEXT_BYTES].to_vec();
            }
        }
        Ok(())
    }

    pub(super) fn excess(&self) -> Option<Excess> {
        self.is_endless.then_some(Excess::Output(self.most_bytes as u64))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes[..self.bytes.len().min(TEXT_BYTES)]).into_owned()
    }

    /// Whether all of it was kept, and `text` is not all of it.
    pub fn needs_bytes(&self) -> bool {
        !self.is_endless && (self.bytes.len() > TEXT_BYTES || str::from_utf8(&self.bytes).is_err())
    }

    pub(super) fn note(&self) -> Option<String> {
        let (name, shown, all) = (self.name, Bytes(TEXT_BYTES as u64), Bytes(self.bytes.len() as u64));
        if self.is_endless {
            Some(format!("`{name}` is cut at {shown}."))
        } else if self.bytes.len() > TEXT_BYTES {
            Some(format!("`{name}` is cut at {shown}, and the report's `{name}_base64` has all {all} of it."))
        } else {
            self.needs_bytes().then(|| format!("`{name}` is not UTF-8, so the report's `{name}_base64` has its bytes."))
        }
    }
}
