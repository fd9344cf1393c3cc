//! The runner's end of its socket to the server.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::path::Path;

use rustix::io::fcntl_dupfd_cloexec;

use super::frame::{self, Framed};
use super::protocol::{Assignment, Granted, Message};
use crate::scenario::custom::CustomLaunch;

/// Clear of the numbers that a program uses, or closes, without a thought.
const FIRST_DESCRIPTOR: i32 = 100;

pub type LastWord = Result<Message, Box<dyn std::error::Error>>;

pub struct Channel(File);

impl Channel {
    /// Takes it from standard input, which is then empty.
    pub fn open() -> io::Result<Self> {
        close_inherited();
        let channel = Self::copy_of(io::stdin())?;
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        Ok(channel)
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Self::copy_of(&self.0)
    }

    fn copy_of(socket: impl AsFd) -> io::Result<Self> {
        out_of_the_way(socket).map(Self)
    }

    pub fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    pub fn send(&mut self, message: &impl Framed) {
        if self.0.write_all(&frame::encode(message)).is_err() {
            end();
        }
    }

    pub fn receive<T: Framed>(&mut self) -> io::Result<T> {
        frame::read(&mut self.0)
    }

    pub fn is_granted(&mut self, wish: &impl Framed) -> bool {
        self.send(wish);
        self.receive().is_ok_and(|Granted(is_granted)| is_granted)
    }

    /// Saves the next `bytes`, which are in no frame.
    pub fn receive_into(&mut self, path: &Path, bytes: u64) -> io::Result<()> {
        let copied = io::copy(&mut (&self.0).take(bytes), &mut File::create(path)?)?;
        if copied == bytes { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    /// Those of the launch's arrays that are given.
    pub fn receive_files(&mut self, custom: &CustomLaunch) -> io::Result<Vec<File>> {
        frame::receive_files(&self.0, custom.arrays.iter().filter(|array| array.is_given).count())
    }

    pub fn wait_for_assignment(&mut self) -> io::Result<Assignment> {
        self.send(&Message::Ready);
        self.receive()
    }
}

/// A copy, under a number that a program is not expected to use.
pub fn out_of_the_way(descriptor: impl AsFd) -> io::Result<File> {
    Ok(fcntl_dupfd_cloexec(descriptor, FIRST_DESCRIPTOR)?.into())
}

/// The driver's descriptors in the server, such as that of another user's buffer, need not be marked to close on exec.
#[expect(unsafe_code, reason = "neither std nor rustix offers close_range")]
fn close_inherited() {
    // SAFETY: the runner has opened nothing yet. Every kernel that has Landlock has this call.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
}

/// Skips the driver's exit handlers, which wait for running kernels.
#[expect(unsafe_code, reason = "neither std nor rustix offers _exit")]
pub fn end() -> ! {
    // SAFETY: everything has been written unbuffered.
    unsafe { libc::_exit(0) }
}
