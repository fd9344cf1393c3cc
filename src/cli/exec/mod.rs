//! `gpumem exec`: runs any command, so that what it compiles is built for checking and what it starts is checked.
//!
//! The command's processes load gpumem as a library, whose side of this is `inside`. Each appends its reports to one
//! log, and `collector` follows that. A log needs no connection, so it works after a fork, and in any number at once.

mod collector;
mod inside;
mod log;

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use clap::builder::BoolishValueParser;
use rustix::process::{Pid, Signal, kill_process};

use self::collector::Collector;
use self::log::{Log, Settings};
use super::baseline::Silencing;
use super::interrupt::{catch_signals, is_interrupted};
use super::terminal::{self, Exit, Failure};
use crate::backend::cuda::card::driver_path;
use crate::backend::cuda::nvml;
use crate::toolchain::ARCHITECTURE_VARIABLE;
use crate::toolchain::code::includes;
use crate::toolchain::program::{fetch_library_headers, fetch_toolkit, is_code};
use crate::toolchain::project::{self, Wrappers};

const POLL_TIME: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Options {
    /// Any command, such as `make`, `cmake --build build`, `ctest` or a program, with its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    /// Write the whole result to this file
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// The format of that file
    #[arg(long, value_enum, default_value_t = Format::Json, requires = "report")]
    format: Format,
    /// Also give advice on lines that waste memory traffic
    #[arg(long)]
    advice: bool,
    /// Emulate every launch, even where a GPU could check the long ones
    #[arg(long)]
    predict: bool,
    /// How many threads each process emulates kernels on; no result depends on it [default: one for each core]
    #[arg(long, env = "GPUMEM_THREADS", value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    threads: Option<u32>,
    /// nvcc 12 or 13 [default: on PATH, in /usr/local/cuda, in gpumem's Python environment, then in the user's cache folder]
    #[arg(long, env = "GPUMEM_NVCC", value_name = "PATH")]
    nvcc: Option<PathBuf>,
    /// The g++ that nvcc uses, unless the build names one [default: one that the toolkit supports]
    #[arg(long, env = "GPUMEM_HOST_COMPILER", value_name = "PATH")]
    host_compiler: Option<PathBuf>,
    /// If nvcc is missing, fetch NVIDIA's pinned packages into the user's cache folder, with pip
    #[arg(long, env = "GPUMEM_FETCH_TOOLKIT", value_parser = BoolishValueParser::new())]
    fetch_toolkit: bool,
    #[command(flatten)]
    silencing: Silencing,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Each process, with its command and its report
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
}

pub fn run(options: &Options) -> Result<Exit, Failure> {
    if !cfg!(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu")) {
        return Err("projects can be checked only on x86-64 Linux".into());
    }
    let silence = options.silencing.read()?;
    // A long run must not end with nowhere to put its result.
    options.report.iter().try_for_each(|path| write_report(path, ""))?;
    if options.fetch_toolkit {
        // NVRTC counts as named, since a build has no use for it.
        fetch_toolkit(options.nvcc.as_deref(), Some("".as_ref()))?;
        let included = LazyCell::new(included_headers);
        fetch_library_headers(options.nvcc.as_deref(), |start| included.iter().any(|it| it.starts_with(start)));
    }
    let wrappers = Wrappers::prepare(options.nvcc.as_deref(), options.host_compiler.as_deref())?;
    let (root, driver) = (std::env::current_dir()?, if options.predict { None } else { driver_path() });
    let settings = Settings { root, silence, threads: options.threads, advises: options.advice, driver };
    let mut log = Log::create(&settings).map_err(|error| format!("no temporary folder can be made: {error}"))?;

    let mut command = Command::new(&options.command[0]);
    command.args(&options.command[1..]);
    match settings.driver.as_ref().and_then(|_| nvml::oldest_architecture()) {
        Some(architecture) => command.env(ARCHITECTURE_VARIABLE, architecture.to_string()),
        None => command.env_remove(ARCHITECTURE_VARIABLE),
    };
    wrappers.apply_to(&mut command);
    log.apply_to(&mut command);
    let mut collector = Collector::default();
    let (id, status) = follow(command, || log.read_new().into_iter().for_each(|entry| collector.add(entry)))?;

    let summary = collector.finish(id, status);
    summary.page(wrappers.has_toolkit()).print_as_error();
    // A build that broke, or a run that was cut short, must not empty the baseline.
    let findings = summary.findings_of_each_process();
    if !is_interrupted() && (summary.exit() != Exit::Bad || !findings.is_empty()) {
        options.silencing.write(findings.iter())?;
    }
    if let Some(path) = &options.report {
        write_report(path, &(if options.format == Format::Sarif { summary.sarif()? } else { summary.json()? } + "\n"))?;
    }
    Ok(if is_interrupted() { Exit::Interrupted } else { summary.exit() })
}

fn write_report(path: &PathBuf, text: &str) -> Result<(), String> {
    std::fs::write(path, text).map_err(|error| format!("the report {} cannot be written: {error}", path.display()))
}

/// Runs the command to its end, and gives its process's id. `look` is called now and then, and once more after that.
fn follow(mut command: Command, mut look: impl FnMut()) -> Result<(u32, ExitStatus), Failure> {
    catch_signals()?;
    let name = command.get_program().display().to_string();
    let mut child = command.spawn().map_err(|error| format!("`{name}` cannot be started: {error}"))?;
    let (id, (sender, receiver), mut polls_since_signal) = (child.id(), mpsc::channel(), 0);
    std::thread::spawn(move || sender.send(child.wait()));
    loop {
        let ended = receiver.recv_timeout(POLL_TIME);
        look();
        match ended {
            Err(RecvTimeoutError::Timeout) => polls_since_signal += u32::from(is_interrupted()),
            ended => return Ok((id, ended??)),
        }
        // A terminal's Ctrl-C reaches the command too, and it gets a moment to act on that. Any other signal did not.
        if polls_since_signal == 10 {
            Pid::from_raw(id as i32).map(|child| kill_process(child, Signal::TERM));
        }
    }
}

/// If a wrapper has started this process, does that step of a build, and gives its exit code.
pub fn run_build_step() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|first| first == project::STEP_COMMAND)?;
    let (wrappers, name) = (PathBuf::from(arguments.next()?), arguments.next()?.into_string().ok()?);
    Some(match project::run_step(&wrappers, &name, arguments.collect()) {
        Ok(status) => ExitCode::from(status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8),
        Err(error) => {
            terminal::complain(&format!("gpumem, in the place of {name}: {error}").into());
            ExitCode::FAILURE
        }
    })
}

/// What the code in the current folder and below includes. Hidden folders are left out, as are those of Python's packages.
fn included_headers() -> BTreeSet<String> {
    const MAX_ENTRIES: usize = 100_000;
    let is_searched = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "site-packages")
    };
    let entries = walkdir::WalkDir::new(".").into_iter().filter_entry(is_searched).take(MAX_ENTRIES).flatten();
    let files = entries.filter(|entry| entry.file_type().is_file() && is_code(&entry.file_name().to_string_lossy()));
    let texts = files.flat_map(|entry| std::fs::read(entry.path()));
    texts
        .flat_map(|text| Vec::from_iter(includes(&String::from_utf8_lossy(&text)).into_iter().map(String::from)))
        .collect()
}
