//! Starts a built program, on our runtime or on the GPU, and follows it to its end, its deadline or a limit.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use futures_util::TryFutureExt;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::build::Libraries;
use super::capture::Capture;
use super::grants::Grants;
use super::listen::{Heard, Listener};
use super::validate::Validator;
use crate::backend::Needs;
use crate::engine::{Owner, Pool};
use crate::program::{Check, Checked};
use crate::runner::allowance::{Allowance, Excess, PROGRAM_FILE_BYTES};
use crate::runner::guest::WORKING_FOLDER;
use crate::runner::process::{Event, Process, signal_name};
use crate::runner::protocol::{EMULATOR_BYTES, Job, Message, Run};
use crate::runner::{Error, Result, Runners};
use crate::toolchain::program::{Nvcc, Sources};
use crate::worker::Worker;

/// Past the deadline: for our runtime to report, or for the real one to make its context.
const GRACE: Duration = Duration::from_secs(2);
/// For a runner to write the program's files.
const LOADING_TIME: Duration = Duration::from_secs(60);
/// What may be mapped but not used, beyond `--program-memory`: shadow memory, threads' stacks, the driver's own.
const UNTOUCHED_BYTES: u64 = 4 << 30;

pub struct Input {
    pub sources: Sources,
    pub args: Vec<String>,
    pub stdin: String,
}

pub struct Ran {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
    pub has_failed_call: bool,
    /// The last report of our runtime's, if it sent any.
    pub checked: Option<Checked>,
    /// About output that was cut, and memory that was refused.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    Exit(i32),
    /// By its name.
    Signal(String),
    /// The server killed it after so long.
    Deadline(Duration),
    /// It was killed by `signal`, for the reason given.
    Limit {
        signal: String,
        why: String,
    },
}

impl Runners {
    /// Runs the checked library on our own runtime.
    pub async fn check(
        self: &Arc<Self>,
        owner: Owner,
        libraries: &Libraries,
        input: &Input,
        with_state: bool,
    ) -> Result<Ran> {
        let gpu = self.device.attributes.clone();
        let check = Check {
            // The runner says where it has put its copy.
            library: PathBuf::new(),
            built_in: libraries.built_in.clone(),
            files: input.sources.files.clone(),
            kernels: libraries.built.kernels.clone(),
            cuda_major: libraries.nvcc.major,
            cuda_minor: libraries.nvcc.version.split('.').nth(1).and_then(|it| it.parse().ok()).unwrap_or(0),
            has_per_thread_streams: input.sources.has_per_thread_streams(),
            device_bytes: gpu.as_ref().map(|_| self.ledger.limit_for(owner, Pool::Device)),
            gpu,
            with_state,
            instructions: self.options.emulator_instructions,
            memory_bytes: EMULATOR_BYTES,
        };
        let job = Job::Check(self.run_of(&libraries.checked, &libraries.nvcc, input, 0), Box::new(check));
        let process = self.assign(owner, job, Needs::default()).await?;
        let listener = Listener::Checker(Validator::new(&input.sources.files, with_state));
        self.follow(process, listener, &AtomicU64::new(0)).await
    }

    /// Runs the plain library on the GPU.
    pub async fn observe_program(
        self: &Arc<Self>,
        owner: Owner,
        libraries: &Libraries,
        input: &Input,
        worker: &Worker,
    ) -> Result<Ran> {
        let may_be_granted =
            self.ledger.limit_for(owner, Pool::Managed).saturating_add(self.ledger.limit_for(owner, Pool::Pinned));
        let job = Job::Observe(self.run_of(&libraries.plain, &libraries.nvcc, input, may_be_granted));
        let mut process = self.assign(owner, job, Needs::default()).await?;
        let grants = Grants::new(self.ledger.clone(), self.device.clone(), owner);
        let (granted_bytes, grants) = (grants.host_bytes.clone(), Arc::new(Mutex::new(grants)));
        process.hold(grants.clone());
        let mut ran = self.follow(process, Listener::Observer(grants.clone(), worker), &granted_bytes).await?;
        let refusal = grants.lock().await.refusal.take();
        ran.notes.extend(refusal.map(|why| format!("On the GPU, an allocation was made to fail: {why}.")));
        Ok(ran)
    }

    fn run_of(&self, library: &[u8], nvcc: &Nvcc, Input { sources, args, stdin }: &Input, more_bytes: u64) -> Box<Run> {
        let data_bytes = self.options.program_memory.saturating_add(UNTOUCHED_BYTES).saturating_add(more_bytes);
        let (library, sources, args, stdin) = (library.into(), sources.clone(), args.clone(), stdin.clone());
        Box::new(Run { library, cpp_library: nvcc.cpp_library.clone(), sources, args, stdin, data_bytes })
    }

    async fn follow(&self, mut process: Process, listener: Listener<'_>, granted_bytes: &AtomicU64) -> Result<Ran> {
        wait_until_loading(&mut process).await?;
        let (pid, folder) = (process.pid, process.folder.join(WORKING_FOLDER));
        let (time, memory_bytes) = (self.options.scenario_timeout, self.options.program_memory);
        let allowance = Allowance { pid, memory_bytes, granted_bytes, folder, file_bytes: PROGRAM_FILE_BYTES };
        let (child, channel) = process.parts();
        let (mut out_pipe, mut err_pipe) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
        let (mut stdout, mut stderr, mut heard) = (Capture::default(), Capture::default(), Heard::default());

        let to_its_end = async {
            let printing = async { tokio::try_join!(stdout.read(&mut out_pipe), stderr.read(&mut err_pipe)) };
            let listening = listener.listen(channel, &mut heard).map_err(Err);
            tokio::try_join!(printing.map_err(|excess| Ok(killed_for(excess))), listening)?;
            child.wait().await.map_err(|error| Err(Error::Failed(error.to_string())))
        };
        let ending = tokio::select! {
            end = to_its_end => match end {
                Ok(status) => ending_of(status),
                Err(cut_short) => cut_short?,
            },
            excess = allowance.watch() => killed_for(excess),
            () = tokio::time::sleep(time + GRACE) => Ending::Deadline(time),
        };
        // So that by the time of the reply, its memory and its folder are gone.
        let _ = timeout(GRACE, tokio::spawn(process.end())).await;
        let _ = timeout(GRACE, async { tokio::join!(stdout.read(&mut out_pipe), stderr.read(&mut err_pipe)) }).await;

        let notes = stdout.note_if_cut("stdout").into_iter().chain(stderr.note_if_cut("stderr")).collect();
        let (Heard { checked, has_failed_call }, stdout, stderr) = (heard, stdout.text(), stderr.text());
        let ending = blame_backstop(ending, &stderr, memory_bytes);
        Ok(Ran { ending, stdout, stderr, has_failed_call, checked, notes })
    }
}

/// Up to here the runner has run only our own code, so what it says is true.
async fn wait_until_loading(process: &mut Process) -> Result<()> {
    let slow = |_| Error::Failed(format!("it had not loaded the program within {LOADING_TIME:?}"));
    match timeout(LOADING_TIME, process.next()).await.map_err(slow)?? {
        Event::Said(Message::Loading) => Ok(()),
        Event::Said(_) => Err(Error::out_of_turn()),
        Event::Died(how) => Err(Error::Failed(format!("it ended with {how} before it loaded the program"))),
    }
}

fn killed_for(excess: Excess) -> Ending {
    Ending::Limit { signal: signal_name(libc::SIGKILL), why: excess.to_string() }
}

fn ending_of(status: ExitStatus) -> Ending {
    match status.signal() {
        Some(signal @ libc::SIGXFSZ) => {
            Ending::Limit { signal: signal_name(signal), why: Excess::Files(PROGRAM_FILE_BYTES).to_string() }
        }
        Some(signal) => Ending::Signal(signal_name(signal)),
        None => Ending::Exit(status.code().unwrap_or_default()),
    }
}

/// One large request, or a quick burst, meets the kernel's limit before the server looks. C++ and Rust then abort.
fn blame_backstop(ending: Ending, stderr: &str, memory_bytes: u64) -> Ending {
    let Ending::Signal(signal) = &ending else { return ending };
    let excess_in = |line: &str| match line.trim() {
        "what():  std::bad_alloc" => Some(Excess::Memory(memory_bytes)),
        "what():  Resource temporarily unavailable" => Some(Excess::Threads),
        line => (line.starts_with("memory allocation of ") && line.ends_with(" bytes failed"))
            .then_some(Excess::Memory(memory_bytes)),
    };
    match stderr.lines().rev().take(2).find_map(excess_in) {
        Some(excess) if signal == "SIGABRT" => Ending::Limit { signal: signal.clone(), why: excess.to_string() },
        _ => ending,
    }
}
