//! Keeps the start of what a program prints.

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::runner::allowance::Excess;
use crate::units::Bytes;

const KEPT_BYTES: u64 = 1 << 20;
/// Room to print a million results, a line each. More is taken to be endless.
const MOST_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub struct Capture {
    kept: Vec<u8>,
    printed_bytes: u64,
}

impl Capture {
    /// Reads to the pipe's end. If it is cancelled, it can be called again with nothing lost.
    pub async fn read(&mut self, pipe: &mut (impl AsyncRead + Unpin)) -> Result<(), Excess> {
        let mut chunk = vec![0; 64 << 10];
        while let Ok(bytes @ 1..) = pipe.read(&mut chunk).await {
            let room = KEPT_BYTES as usize - self.kept.len();
            self.kept.extend(&chunk[..bytes.min(room)]);
            self.printed_bytes += bytes as u64;
            if self.printed_bytes > MOST_BYTES {
                return Err(Excess::Output(MOST_BYTES));
            }
        }
        Ok(())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.kept).into_owned()
    }

    pub fn note_if_cut(&self, name: &str) -> Option<String> {
        (self.printed_bytes > KEPT_BYTES).then(|| {
            format!("`{name}` is cut at {}, of the {} of output.", Bytes(KEPT_BYTES), Bytes(self.printed_bytes))
        })
    }
}
