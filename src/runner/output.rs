//! Collects what kernels print. The driver writes it to the runner's standard output when the host next waits.

use std::fs::File;
use std::io::{self, Read, Seek};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::stdio::{dup2_stderr, dup2_stdout};

const MOST_BYTES: u64 = 64 << 10;

pub struct Output {
    file: File,
    room: u64,
}

impl Output {
    /// Takes over standard output, and standard error, where failed assertions go.
    pub fn capture() -> io::Result<Self> {
        let file = File::from(memfd_create("output", MemfdFlags::empty())?);
        dup2_stdout(&file)?;
        dup2_stderr(&file)?;
        Ok(Self { file, room: MOST_BYTES })
    }

    /// What was printed since the last call.
    #[expect(unsafe_code, reason = "the driver prints through C's buffered streams")]
    pub fn take(&mut self) -> String {
        // SAFETY: null means every C stream.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        let (printed, mut bytes) = (self.file.stream_position().unwrap_or(0), Vec::new());
        if printed == 0 {
            return String::new();
        }
        let _ = self.file.rewind().and_then(|()| (&self.file).take(self.room).read_to_end(&mut bytes));
        let _ = self.file.set_len(0).and_then(|()| self.file.rewind());
        if printed > self.room && self.room > 0 {
            bytes.extend(format!("\n[the output is cut at {MOST_BYTES} bytes]\n").bytes());
        }
        self.room = self.room.saturating_sub(printed);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
