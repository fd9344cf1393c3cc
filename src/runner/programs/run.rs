//! Starts a built program, on our runtime or on the GPU, and follows it to its end, its deadline or a limit.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use rustix::process::Pid;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::build::Libraries;
use super::control::{Clock, Control, Stage};
use super::listen::{Heard, Listener, Validator};
use super::output::{self, Printed, Written};
use crate::backend::Needs;
use crate::document;
use crate::engine::{Owner, Pool};
use crate::program::{Check, Checked, INTERRUPT, Origin, Silence};
use crate::runner::allowance::{Allowance, Excess, Files, FolderLimit, PROGRAM_FILE_BYTES};
use crate::runner::process::{Event, Process, signal_name};
use crate::runner::protocol::{Job, Message, Run, Screen};
use crate::runner::scratch::{MEASURED_FOLDER, REFUSALS_FILE, WORKING_FOLDER};
use crate::runner::shares::THREAD_BYTES;
use crate::runner::{Error, Result, Runners};
use crate::toolchain::program::{DataFile, Nvcc, SourceFile, Sources};
use crate::worker::Worker;

/// Past the deadline: for our runtime to tell of its time, or for the real one to make its context.
const GRACE: Duration = Duration::from_secs(2);
/// For a launch that is interrupted to report its findings.
const STOPPING_TIME: Duration = Duration::from_secs(3);
/// For a runner to write the program's files.
const LOADING_TIME: Duration = Duration::from_secs(60);
/// What may be mapped but not used, beyond `--program-memory`: shadow memory, threads' stacks, the driver's own.
const UNTOUCHED_BYTES: u64 = 4 << 30;

/// A checked run may have the GPU for so many times as long as an observed one.
const GPU_TIME_RATIO: u32 = 20;

pub struct Checking {
    pub with_state: bool,
    /// For its long launches.
    pub may_use_gpu: bool,
}

#[derive(Clone)]
pub struct Input {
    pub sources: Sources,
    /// The main source as it was sent, before what pasting does to code was mended.
    pub source: Arc<str>,
    /// All that was sent beside the main source, code included, as it was sent.
    pub files: Arc<[DataFile]>,
    pub args: Vec<String>,
    pub stdin: Arc<Vec<u8>>,
    pub silence: Silence,
}

impl Input {
    /// The files of `sources`, with the line endings and the spaces that they were sent with.
    pub fn code_as_sent(&self) -> Vec<SourceFile> {
        let as_sent = |file: &SourceFile| {
            let sent = self.files.iter().find(|sent| sent.name == file.name);
            let text = sent.map_or(Ok((*self.source).into()), |sent| document::decode_source(&sent.bytes));
            SourceFile { name: file.name.clone(), text: text.map_or_else(|_| file.text.clone(), String::from) }
        };
        self.sources.files.iter().map(as_sent).collect()
    }

    /// What a run finds in its working folder.
    fn working_files(&self) -> Vec<(&str, &[u8])> {
        let main = &self.sources.files[0];
        let others = self.files.iter().map(|file| (file.name.as_str(), file.bytes.as_slice()));
        [(main.name.as_str(), main.text.as_bytes())].into_iter().chain(others).collect()
    }

    /// With the folders that they are in, and the one for temporary files.
    fn count_files(&self) -> Files {
        let files = self.working_files();
        let paths = BTreeSet::from_iter(files.iter().flat_map(|(name, _)| Path::new(name).ancestors()));
        Files { count: paths.len() as u64 + 1, bytes: files.iter().map(|(_, bytes)| bytes.len() as u64).sum() }
    }
}

pub struct Ran {
    pub ending: Ending,
    pub stdout: Printed,
    pub stderr: Printed,
    pub written: Vec<DataFile>,
    pub has_failed_call: bool,
    /// A child process of its own had something to report.
    pub has_forked: bool,
    /// What the sandbox did not let it do. Only the emulated run knows.
    pub refused: Vec<String>,
    /// The last report of our runtime's, if it sent any.
    pub checked: Option<Checked>,
    /// About output that was cut, files that were left out, and memory that was refused.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    Exit(i32),
    /// By its name.
    Signal(String),
    /// The server killed it, since it had passed the time limit named here.
    Deadline(String),
    /// Its client asked for that.
    Stopped,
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
        input: &Arc<Input>,
        worker: &Worker,
        Checking { with_state, may_use_gpu }: Checking,
        control: &Control,
    ) -> Result<Ran> {
        let gpu = self.device.attributes.clone();
        let screen = gpu.as_ref().filter(|_| may_use_gpu);
        let screen = screen.map(|gpu| Screen { ordinal: gpu.ordinal, time: self.options.program_time() });
        let check = Check {
            kernels: libraries.built.kernels.clone(),
            cuda_major: libraries.nvcc.major,
            cuda_minor: libraries.nvcc.version.split('.').nth(1).and_then(|it| it.parse().ok()).unwrap_or(0),
            device_bytes: gpu.as_ref().map(|_| self.ledger.limit_for(owner, Pool::Device)),
            gpu,
            with_state,
            instructions: self.options.program_instructions(),
            memory_bytes: self.program_memory_bytes,
        };
        let files = Origin::Sent { built_in: libraries.built_in.clone(), files: input.sources.files.clone() };
        let for_threads = self.cores.threads() as u64 * THREAD_BYTES;
        let has_gpu = screen.is_some();
        let run = Run { screen, ..*self.run_of(&libraries.checked, &libraries.nvcc, input, for_threads) };
        let job = Job::Check(Box::new(run), Box::new((check, files)));
        control.set_stage(Stage::Waiting);
        let process = control.unless_stopped(self.assign(owner, job, Needs::default())).await?;
        let validator = Some(Validator::new(&input.sources.files, with_state));
        self.follow(process, input, Listener { validator, has_gpu, grants: self.grants(owner), worker }, control).await
    }

    /// Runs the plain library on the GPU.
    pub async fn observe_program(
        self: &Arc<Self>,
        owner: Owner,
        libraries: &Libraries,
        input: &Arc<Input>,
        worker: &Worker,
        control: &Control,
    ) -> Result<Ran> {
        let may_be_granted =
            self.ledger.limit_for(owner, Pool::Managed).saturating_add(self.ledger.limit_for(owner, Pool::Pinned));
        let job = Job::Observe(self.run_of(&libraries.plain, &libraries.nvcc, input, may_be_granted));
        let grants = self.grants(owner);
        let run = async {
            let process = control.unless_stopped(self.assign(owner, job, Needs::default())).await?;
            self.follow(
                process,
                input,
                Listener { validator: None, has_gpu: true, grants: grants.clone(), worker },
                control,
            )
            .await
        };
        let mut ran = control.while_observing(run).await?;
        let refusal = grants.lock().await.refusal.take();
        ran.notes.extend(refusal.map(|why| format!("On the GPU, an allocation was made to fail: {why}.")));
        Ok(ran)
    }

    fn run_of(&self, library: &[u8], nvcc: &Nvcc, input: &Input, more_bytes: u64) -> Box<Run> {
        Box::new(Run {
            library: library.into(),
            cpp_library: nvcc.cpp_library.clone(),
            files: input.working_files().into_iter().map(|(name, bytes)| (name.into(), bytes.len() as u64)).collect(),
            stdin_bytes: input.stdin.len() as u64,
            args: input.args.clone(),
            data_bytes: self.program_memory_bytes.saturating_add(UNTOUCHED_BYTES).saturating_add(more_bytes),
            screen: None,
        })
    }

    async fn follow(
        &self,
        mut process: Process,
        input: &Arc<Input>,
        listener: Listener<'_>,
        control: &Control,
    ) -> Result<Ran> {
        process.hold(listener.grants.clone());
        let granted_bytes = &listener.grants.lock().await.host_bytes.clone();
        load(&mut process, input).await?;
        let (pid, memory_bytes) = (process.pid, self.program_memory_bytes);
        let is_emulated = listener.validator.is_some();
        if is_emulated {
            control.set_stage(Stage::Running(None));
        }
        let path = process.folder.join(MEASURED_FOLDER);
        let folder = FolderLimit { path, given: input.count_files(), most_bytes: PROGRAM_FILE_BYTES };
        let emulator_threads = if is_emulated { self.cores.threads() as u64 - 1 } else { 0 };
        let gpu_time = GPU_TIME_RATIO * self.options.program_time();
        let allowance = Allowance { pid, memory_bytes, granted_bytes, emulator_threads, folder, gpu_time };
        let (child, channel) = process.parts();
        let (mut out_pipe, mut err_pipe) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
        let (mut stdout, mut stderr, mut heard) = (Printed::stdout(), Printed::stderr(), Heard::default());

        // Its error is the ending at a limit, or else a failure of the request.
        let to_its_end = async {
            let out = async { within_limit(stdout.read(&mut out_pipe, control).await, &stdout) };
            let err = async { within_limit(stderr.read(&mut err_pipe, control).await, &stderr) };
            tokio::try_join!(out, err, listener.listen(channel, &mut heard, control).map_err(Err))?;
            child.wait().await.map_err(|error| Err(Error::Failed(error.to_string())))
        };
        let mut ending = tokio::select! {
            end = to_its_end => match end {
                Ok(status) => ending_of(status),
                Err(cut_short) => cut_short?,
            },
            excess = allowance.watch() => killed_for(excess),
            why = self.out_of_time(pid, is_emulated, control) => Ending::Deadline(why),
            () = stop_when_asked(pid, is_emulated, control) => Ending::Stopped,
        };
        // The signal itself ends a program that has taken our handler away.
        if control.is_stopped() && ending == Ending::Signal(signal_name(INTERRUPT)) {
            ending = Ending::Stopped;
        }
        let _ = timeout(GRACE, process.halt()).await;
        let rest = async { tokio::try_join!(stdout.read(&mut out_pipe, control), stderr.read(&mut err_pipe, control)) };
        timeout(GRACE, rest).await.ok().transpose()?;

        // The folder is measured once more, so that the verdict does not depend on when it was last looked at.
        let folder = allowance.folder.clone();
        let written = match off_thread(move || folder.measure()).await? {
            Ok(bytes) => take_written(process.folder.join(WORKING_FOLDER), input.clone(), bytes, control).await?,
            Err(excess) => {
                ending = killed_for(excess);
                Written {
                    files: Vec::new(),
                    notes: vec!["Its files are over their limit, so none is given back.".into()],
                }
            }
        };
        // The process is dropped there too, so that by the time of the reply its memory and its folder are gone.
        let refused = off_thread(move || {
            let refused = output::read_refusals(&process.folder.join(REFUSALS_FILE));
            drop(process);
            refused
        });
        let refused = refused.await?;

        let notes = stdout.note().into_iter().chain(stderr.note()).chain(written.notes).collect();
        let Heard { checked, has_failed_call, has_forked } = heard;
        let ending = blame_backstop(ending, &stderr.bytes, memory_bytes);
        Ok(Ran { ending, stdout, stderr, written: written.files, has_failed_call, has_forked, refused, checked, notes })
    }

    async fn out_of_time(&self, pid: Pid, is_emulated: bool, control: &Control) -> String {
        let time = self.options.program_time();
        if is_emulated {
            let clock = Clock { host_time: time, grace: GRACE, instructions: self.options.program_instructions() };
            return clock.watch(pid, control).await;
        }
        tokio::time::sleep(time + GRACE).await;
        format!("it passed the limit of {time:?} (--scenario-timeout)")
    }
}

/// Returns when the runner is to be killed. An emulated launch first gets the chance to report and to end by itself.
#[expect(unsafe_code, reason = "rustix has no safe way to name a signal by any number")]
async fn stop_when_asked(pid: Pid, is_emulated: bool, control: &Control) {
    control.stopped().await;
    if is_emulated {
        // SAFETY: it takes only numbers. The runner has not been reaped, so the id is still its own.
        unsafe { libc::kill(pid.as_raw_pid(), INTERRUPT) };
        tokio::time::sleep(STOPPING_TIME).await;
    }
}

/// Hands over the program's files. Up to here the runner has run only our own code, so what it says is true.
async fn load(process: &mut Process, input: &Input) -> Result<()> {
    let loading = async {
        for bytes in input.working_files().into_iter().map(|(_, bytes)| bytes).chain([input.stdin.as_slice()]) {
            // If it has ended, as on a full disk, its last word says why.
            let _ = process.parts().1.write_all(bytes).await;
        }
        process.next().await
    };
    let slow = |_| Error::Failed(format!("it had not loaded the program within {LOADING_TIME:?}"));
    match timeout(LOADING_TIME, loading).await.map_err(slow)?? {
        Event::Said(Message::Loading) => Ok(()),
        Event::Said(_) => Err(Error::out_of_turn()),
        Event::Died(how) => Err(Error::Failed(format!("it ended with {how} before it loaded the program"))),
    }
}

fn within_limit(read: Result<()>, printed: &Printed) -> std::result::Result<(), Result<Ending>> {
    read.map_err(Err)?;
    printed.excess().map_or(Ok(()), |excess| Err(Ok(killed_for(excess))))
}

/// `bytes` is what the folder holds, changed or not.
async fn take_written(folder: PathBuf, input: Arc<Input>, bytes: u64, control: &Control) -> Result<Written> {
    control.hold(bytes as i64)?;
    let written = off_thread(move || output::collect_written(&folder, &input.working_files())).await?;
    control.hold(written.files.iter().map(|file| file.bytes.len() as i64).sum::<i64>() - bytes as i64)?;
    Ok(written)
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Failed(error.to_string()))
}

fn killed_for(excess: Excess) -> Ending {
    match excess {
        Excess::GpuTime(_) => Ending::Deadline(excess.to_string()),
        _ => Ending::Limit { signal: signal_name(libc::SIGKILL), why: excess.to_string() },
    }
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
fn blame_backstop(ending: Ending, stderr: &[u8], memory_bytes: u64) -> Ending {
    let Ending::Signal(signal) = &ending else { return ending };
    let excess_in = |line: &str| match line.trim() {
        "what():  std::bad_alloc" => Some(Excess::Memory(memory_bytes)),
        "what():  Resource temporarily unavailable" => Some(Excess::Threads),
        line => (line.starts_with("memory allocation of ") && line.ends_with(" bytes failed"))
            .then_some(Excess::Memory(memory_bytes)),
    };
    let last_words = String::from_utf8_lossy(&stderr[stderr.len().saturating_sub(1024)..]);
    match last_words.lines().rev().take(2).find_map(excess_in) {
        Some(excess) if signal == "SIGABRT" => Ending::Limit { signal: signal.clone(), why: excess.to_string() },
        _ => ending,
    }
}
