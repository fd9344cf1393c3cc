//! One runner, from the server's side. Dropping it kills it, and what it reserved is released once it is reaped.

use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Signal;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};

use super::protocol::{Assignment, Message};
use super::{Error, Result, frame};

/// A cold start compiles the kernels for the card, on a host that may be busy.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// All that a runner inherits. In particular it gets no token.
const INHERITED: [&str; 7] = [
    "LD_LIBRARY_PATH",
    "HOME",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "CUDA_CACHE_PATH",
    "CUDA_CACHE_DISABLE",
    "CUDA_MPS_PIPE_DIRECTORY",
];

pub struct Process {
    child: Option<Child>,
    output: BufReader<ChildStdout>,
    until_reaped: Vec<Box<dyn Send>>,
}

pub enum Event {
    Said(Message),
    /// It ended without a last word, by the signal or with the status named here.
    Died(String),
}

impl Process {
    pub fn spawn(arguments: &[std::ffi::OsString], variable: Option<(&str, &str)>) -> Result<Self> {
        // Unlike the binary's path, this still names the running version after an upgrade has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("gpumem").arg("runner").args(arguments).env_clear().envs(variable);
        command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        // A group of its own keeps Ctrl-C from ending it while the server is still draining.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0).kill_on_drop(true);
        let mut child = command.spawn().map_err(|error| Error::Failed(format!("it could not be started: {error}")))?;
        let output = BufReader::new(child.stdout.take().expect("its output is piped"));
        Ok(Self { child: Some(child), output, until_reaped: Vec::new() })
    }

    /// Keeps `guard` until the process is gone, and its memory with it.
    pub fn hold(&mut self, guard: impl Send + 'static) {
        self.until_reaped.push(Box::new(guard));
    }

    /// Waits until it is ready, and hands it its job.
    pub async fn start(&mut self, assignment: &Assignment) -> Result<()> {
        let slow = |_| Error::Failed(format!("it was not ready within {START_TIMEOUT:?}"));
        match tokio::time::timeout(START_TIMEOUT, self.next()).await.map_err(slow)?? {
            Event::Said(_) => {}
            Event::Died(how) => return Err(Error::Failed(format!("it ended with {how} before it was ready"))),
        }
        let frame = frame::encode(assignment);
        let input = self.child().stdin.as_mut().expect("its input is piped");
        input.write_all(&frame).await.map_err(|error| Error::Failed(format!("it did not take its job: {error}")))
    }

    pub async fn next(&mut self) -> Result<Event> {
        match frame::receive(&mut self.output).await {
            Ok(Message::OutOfMemory(reason)) => Err(Error::OutOfMemory(reason)),
            Ok(Message::SourceUnsupported(reason)) => Err(Error::SourceUnsupported(reason)),
            Ok(Message::Failed(reason)) => Err(Error::Failed(reason)),
            Ok(message) => Ok(Event::Said(message)),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                Err(Error::Failed(format!("its reply is garbled: {error}")))
            }
            Err(_) => {
                // A process that is already dying keeps the signal that it is dying of.
                let _ = self.child().start_kill();
                let status = self.child().wait().await.map_err(|error| Error::Failed(error.to_string()))?;
                Ok(Event::Died(status.signal().map_or_else(|| status.to_string(), signal_name)))
            }
        }
    }

    /// Kills it and waits until it is gone.
    pub async fn end(mut self) {
        let _ = self.child().kill().await;
        self.child = None;
    }

    fn child(&mut self) -> &mut Child {
        self.child.as_mut().expect("the child is only taken at the end")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let (Some(mut child), Ok(runtime)) = (self.child.take(), tokio::runtime::Handle::try_current()) {
            let guards = std::mem::take(&mut self.until_reaped);
            runtime.spawn(async move {
                let _ = child.kill().await;
                drop(guards);
            });
        }
    }
}

fn signal_name(signal: i32) -> String {
    match Signal::from_named_raw(signal) {
        Some(Signal::SEGV) => "SIGSEGV".into(),
        Some(Signal::BUS) => "SIGBUS".into(),
        Some(Signal::ABORT) => "SIGABRT".into(),
        Some(Signal::KILL) => "SIGKILL".into(),
        Some(Signal::TERM) => "SIGTERM".into(),
        Some(Signal::ILL) => "SIGILL".into(),
        Some(Signal::SYS) => "SIGSYS".into(),
        Some(Signal::XCPU) => "SIGXCPU".into(),
        _ => format!("SIG{signal}"),
    }
}
