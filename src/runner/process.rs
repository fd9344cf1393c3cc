//! One runner, from the server's side. Dropping it kills it, and what it reserved is released once it is reaped.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, test_kill_process_group, waitpgid};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use super::protocol::{Message, Role};
use super::scratch::{self, Scratch, TEMPORARY_FOLDER};
use super::{Error, Result, frame};

/// The driver makes contexts one by one, on a host that may be busy.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// All that a runner inherits. In particular it gets no token.
const INHERITED: [&str; 11] = [
    "LD_LIBRARY_PATH",
    "HOME",
    "XDG_CACHE_HOME",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "CUDA_CACHE_PATH",
    "CUDA_CACHE_DISABLE",
    // Under MPS, a benchmark keeps to the server's share of the GPU.
    "CUDA_MPS_PIPE_DIRECTORY",
    "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
    "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT",
    crate::device::TEST_VARIABLE,
];

pub struct Process {
    child: Option<Child>,
    channel: BufReader<UnixStream>,
    /// Also that of its group.
    pub pid: Pid,
    /// Where it starts, if its role has a folder. It is removed with the process.
    pub folder: PathBuf,
    /// A frame that it needs before it can be ready.
    pub preamble: Option<Arc<[u8]>>,
    until_reaped: Vec<Box<dyn Send>>,
    /// What its job holds. That too is kept until it is reaped, unless it is cleared for another.
    pub lease: Option<Box<dyn Send>>,
}

pub enum Event {
    Said(Message),
    /// It ended without a last word, by the signal or with the status named here.
    Died(String),
}

impl Process {
    /// A runner dies with the thread that starts it, so that must be an async one: the others end when idle.
    pub fn spawn(role: Role, arguments: &[OsString], variable: Option<(&str, OsString)>) -> Result<Self> {
        // Unlike the binary's path, this still names the running version after an upgrade has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("gpumem").arg("runner").args(arguments).env_clear();
        command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)))).envs(variable);
        let output = || if role.runs_program() { Stdio::piped() } else { Stdio::null() };
        // A group of its own keeps Ctrl-C from ending it while the server is still draining.
        command.stdout(output()).stderr(output()).process_group(0).kill_on_drop(true);
        let (mut folder, mut until_reaped) = (PathBuf::new(), Vec::<Box<dyn Send>>::new());
        if role.has_folder() {
            let scratch = Scratch::new().map_err(|error| {
                Error::Failed(format!("it needs a scratch folder, which TMPDIR can place: {error}"))
            })?;
            folder = scratch.path().into();
            let temporary = if role.runs_program() { folder.join(TEMPORARY_FOLDER) } else { folder.clone() };
            command.current_dir(&folder).env("TMPDIR", temporary);
            until_reaped.push(Box::new(scratch));
        }
        let (child, channel) =
            spawn_with_channel(command).map_err(|error| Error::Failed(format!("it could not be started: {error}")))?;
        let pid = child.id().and_then(|id| Pid::from_raw(id as i32)).expect("it has not been waited for");
        scratch::set_group(&folder, Some(pid));
        Ok(Self {
            child: Some(child),
            channel: BufReader::new(channel),
            pid,
            folder,
            preamble: None,
            until_reaped,
            lease: None,
        })
    }

    /// Keeps `guard` until the process is gone, and its memory with it.
    pub fn hold(&mut self, guard: impl Send + 'static) {
        self.until_reaped.push(Box::new(guard));
    }

    /// Waits until it is ready, and hands it the frame of its assignment.
    pub async fn start(&mut self, frame: &[u8]) -> Result<()> {
        let slow = |_| Error::Failed(format!("it was not ready within {START_TIMEOUT:?}"));
        let ready = async {
            // If it has ended, its last word says why.
            let _ = self.channel.write_all(&self.preamble.take().unwrap_or_default()).await;
            self.next().await
        };
        match tokio::time::timeout(START_TIMEOUT, ready).await.map_err(slow)?? {
            Event::Said(_) => {}
            Event::Died(how) => return Err(Error::Failed(format!("it ended with {how} before it was ready"))),
        }
        self.channel.write_all(frame).await.map_err(|error| Error::Failed(format!("it did not take its job: {error}")))
    }

    pub async fn next(&mut self) -> Result<Event> {
        match frame::receive(&mut self.channel).await {
            Ok(Message::OutOfMemory(reason)) => Err(Error::OutOfMemory(reason)),
            Ok(Message::SourceUnsupported(reason)) => Err(Error::SourceUnsupported(reason)),
            Ok(Message::Failed(reason)) => Err(Error::Failed(reason)),
            Ok(message) => Ok(Event::Said(message)),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                Err(Error::Failed(format!("its reply is garbled: {error}")))
            }
            Err(_) => {
                // A process that is already dying keeps the signal that it is dying of.
                self.kill();
                let status = self.child().wait().await.map_err(|error| Error::Failed(error.to_string()))?;
                Ok(Event::Died(status.signal().map_or_else(|| status.to_string(), signal_name)))
            }
        }
    }

    /// For a caller that follows both at once.
    pub fn parts(&mut self) -> (&mut Child, &mut BufReader<UnixStream>) {
        (self.child.as_mut().expect("the child is only taken at the end"), &mut self.channel)
    }

    /// Kills it and waits until it is gone. Its folder stays, and nothing more can be asked of it.
    pub async fn halt(&mut self) {
        self.kill();
        if let Some(child) = &mut self.child {
            reap(child, self.pid).await;
        }
        self.child = None;
    }

    /// As `halt`, and then lets go of all that it had.
    pub async fn end(mut self) {
        self.halt().await;
    }

    /// Kills all that it has started too. Once it is reaped, its id may be another's.
    fn kill(&mut self) {
        if self.child.as_ref().is_some_and(|child| child.id().is_some()) {
            let _ = kill_process_group(self.pid, Signal::KILL);
        }
        scratch::set_group(&self.folder, None);
    }

    fn child(&mut self) -> &mut Child {
        self.parts().0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if let (Some(mut child), Ok(runtime)) = (self.child.take(), tokio::runtime::Handle::try_current()) {
            let (pid, guards) = (self.pid, (std::mem::take(&mut self.until_reaped), self.lease.take()));
            runtime.spawn(async move {
                reap(&mut child, pid).await;
                drop(guards);
            });
        }
    }
}

/// The channel is a socket on its standard input, which leaves both outputs free for a program.
fn spawn_with_channel(mut command: Command) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let ours = UnixStream::from_std(ours)?;
    Ok((command.stdin(OwnedFd::from(theirs)).spawn()?, ours))
}

/// Waits for a killed runner, and a little for the rest of its group, who may still be writing to its folder.
async fn reap(child: &mut Child, group: Pid) {
    let _ = child.wait().await;
    for _ in 0..50 {
        // As a container's first process, the server inherits them.
        while let Ok(Some(_)) = waitpgid(group, WaitOptions::NOHANG) {}
        if test_kill_process_group(group).is_err() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub fn signal_name(signal: i32) -> String {
    match Signal::from_named_raw(signal) {
        Some(Signal::SEGV) => "SIGSEGV".into(),
        Some(Signal::BUS) => "SIGBUS".into(),
        Some(Signal::ABORT) => "SIGABRT".into(),
        Some(Signal::KILL) => "SIGKILL".into(),
        Some(Signal::TERM) => "SIGTERM".into(),
        Some(Signal::ILL) => "SIGILL".into(),
        Some(Signal::SYS) => "SIGSYS".into(),
        Some(Signal::XCPU) => "SIGXCPU".into(),
        Some(Signal::XFSZ) => "SIGXFSZ".into(),
        Some(Signal::FPE) => "SIGFPE".into(),
        Some(Signal::TRAP) => "SIGTRAP".into(),
        Some(Signal::INT) => "SIGINT".into(),
        Some(Signal::ALARM) => "SIGALRM".into(),
        Some(Signal::PIPE) => "SIGPIPE".into(),
        _ => format!("SIG{signal}"),
    }
}
