//! Readies this process for a user's program, with its files, limits, confinement and runtime, and then hands it over
//! as if the program had been started from a terminal.
#![expect(unsafe_code, reason = "the program is a C library")]

use std::convert::Infallible;
use std::ffi::{CString, c_char, c_int};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::ptr::null_mut;
use std::time::Duration;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use rustix::process::Resource;

use super::exports;
use crate::backend::card::OpenCard;
use crate::backend::cuda::card::CudaCard;
use crate::backend::{self, Kind};
use crate::device::{Costs, Opener, Screening};
use crate::program::{self, Files, Setup, Update, call_as_outermost};
use crate::runner::allowance::{PROGRAM_FILE_BYTES, limit_new_threads, set_limit};
use crate::runner::channel::{Channel, LastWord, end, out_of_the_way};
use crate::runner::confine::{self, Profile, Sandbox};
use crate::runner::protocol::{FromProgram, Job, Message, Run, Screen};
use crate::runner::scratch::{REFUSALS_FILE, TEMPORARY_FOLDER, THREADS_FILE, WORKING_FOLDER};
use crate::runner::shares;

const STACK_BYTES: u64 = 8 << 20;

/// It returns only if the program could not be started.
pub fn run(sandbox: Sandbox, channel: &mut Channel) -> LastWord {
    let (mut run, check) = match channel.wait_for_assignment()?.job {
        Job::Check(run, check) => (run, Some(check)),
        Job::Observe(run) => (run, None),
        _ => return Err("this runner only runs programs".into()),
    };
    let folder = &std::env::current_dir()?;
    let (library, stdin) = (folder.join("program.so"), folder.join("stdin"));
    fs::write(&library, std::mem::take(&mut run.library))?;
    lay_out_files(channel, &run, &folder.join(WORKING_FOLDER), &stdin)?;
    fs::create_dir(folder.join(TEMPORARY_FOLDER))?;
    let log = out_of_the_way(File::options().append(true).create(true).open(folder.join(REFUSALS_FILE))?)?;
    let (gpu, mut publisher, asker) =
        (check.is_none() || run.screen.is_some(), channel.try_clone()?, channel.try_clone()?);
    let share = check.as_ref().map(|_| shares::subscribe(&folder.join(THREADS_FILE))).transpose()?;
    set_limits(&run, gpu, sandbox)?;
    restore_defaults();
    let readable = &Vec::from_iter(run.cpp_library.take().into_iter().chain([library.clone(), stdin]));
    let kept = &[channel.descriptor(), publisher.descriptor(), asker.descriptor(), log.as_raw_fd()];
    // The driver tries much that it can do without. The checked run has the same host code, and can tell the two apart.
    let refusals = check.is_some().then(|| log.as_raw_fd());
    if let Err(reason) = sandbox.confine(Profile::Program { gpu, readable, folder, kept, refusals }) {
        return Ok(Message::SourceUnsupported(reason));
    }

    channel.send(&Message::Loading);
    let installed = match check.zip(share) {
        Some((check, share)) => {
            // With no sandbox the program can fork, and a child's report would take the place of its own.
            let own_id = std::process::id();
            let publish = move |update| match update {
                _ if std::process::id() != own_id => publisher.send(&FromProgram::Forked),
                Update::Report(checked) => publisher.send(&FromProgram::Checked(checked)),
                Update::Progress(progress) => publisher.send(&FromProgram::Progress(progress)),
            };
            // Nor does a child have its parent's other threads.
            let threads = move || if std::process::id() == own_id { share() } else { 1 };
            let (job, files) = *check;
            program::install(Setup {
                screening: screening(run.screen, asker),
                job,
                files: Files::new(files),
                publish: Box::new(publish),
                threads: Box::new(threads),
            })
        }
        None => {
            exports::install(publisher);
            Ok(())
        }
    };
    let Err(reason) = installed.and_then(|()| call_main(&library, &run.files[0].0, &run.args));
    channel.send(&FromProgram::NotLoaded(reason));
    end()
}

/// Its context and its memory are asked of the server, when a launch first needs them.
fn screening(screen: Option<Screen>, asker: Channel) -> Option<Screening> {
    let open = screen.map(|Screen { ordinal, .. }| {
        let mut asker = Some(asker);
        Box::new(move || {
            let asker = asker.take().and_then(|mut it| it.is_granted(&FromProgram::OpenGpu).then_some(it));
            let mut asker = asker.ok_or(backend::Error::OutOfMemory)?;
            let card = confine::unrecorded(|| CudaCard::open(None, ordinal))?;
            Ok(OpenCard::new(card, Box::new(move |bytes| asker.is_granted(&FromProgram::Reserve(Kind::Device, bytes)))))
        }) as Opener
    });
    Screening::unless_absent(open, Costs::USUAL.within(screen.map_or(Duration::MAX, |screen| screen.time)))
}

fn lay_out_files(channel: &mut Channel, run: &Run, folder: &Path, stdin: &Path) -> io::Result<()> {
    for (name, bytes) in &run.files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        channel.receive_into(&path, *bytes)?;
    }
    channel.receive_into(stdin, run.stdin_bytes)?;
    rustix::stdio::dup2_stdin(File::open(stdin)?)?;
    std::env::set_current_dir(folder)
}

fn set_limits(run: &Run, gpu: bool, sandbox: Sandbox) -> io::Result<()> {
    // RLIMIT_AS would not do: both CUDA's runtime and ours reserve a huge address space.
    set_limit(Resource::Data, run.data_bytes)?;
    set_limit(Resource::Stack, STACK_BYTES)?;
    limit_new_threads()?;
    // The driver keeps many files open, and some of them are memory.
    if gpu {
        return set_limit(Resource::Nofile, 4096);
    }
    if sandbox == Sandbox::On {
        set_limit(Resource::Nofile, 64)?;
    }
    set_limit(Resource::Fsize, PROGRAM_FILE_BYTES + run.files.iter().map(|(_, bytes)| bytes).sum::<u64>())
}

type Main = unsafe extern "C" fn(c_int, *mut *mut c_char, *mut *mut c_char) -> c_int;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    static environ: *mut *mut c_char;
}

/// Undoes what Rust has set up, and makes each line of output survive a crash.
fn restore_defaults() {
    // SAFETY: this is the only thread, and nothing has used C's standard output yet.
    unsafe {
        for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGPIPE] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::setvbuf(stdout, null_mut(), libc::_IOLBF, 0);
    }
}

/// Loads the library, calls its `main` on this thread, and exits with the result.
fn call_main(library: &Path, source_name: &str, args: &[String]) -> Result<Infallible, String> {
    let name = Path::new(".").join(source_name).with_extension("").to_string_lossy().into_owned();
    let words = [&name].into_iter().chain(args).map(|word| CString::new(word.as_str()).map(CString::into_raw));
    let mut argv = words.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
    let argc = argv.len() as u64;
    argv.push(null_mut());
    // SAFETY: none can be promised of a user's code, which is why this process is confined and then thrown away.
    unsafe {
        let library = Library::open(Some(library), RTLD_NOW | RTLD_LOCAL).map_err(describe)?;
        let main = library.get::<Main>(b"main").map_err(describe)?;
        libc::exit(call_as_outermost(argc, argv.as_mut_ptr() as u64, environ as u64, *main as usize as u64))
    }
}

fn describe(error: libloading::Error) -> String {
    let reason = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
    if !reason.contains("failed to map segment") && !reason.contains("cannot map zero-fill") {
        return reason;
    }
    format!("{reason}; either its global variables are too large, or the server's TMPDIR is mounted noexec")
}
