//! Readies this process for a user's program: its files, its limits, its confinement, and its runtime.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::process::Resource;

use super::{budget, enter};
use crate::program::{self, Check, Update};
use crate::runner::allowance::PROGRAM_FILE_BYTES;
use crate::runner::channel::{Channel, LastWord, end, out_of_the_way};
use crate::runner::confine::{Profile, Sandbox};
use crate::runner::protocol::{FromProgram, Job, Message, Run};
use crate::runner::rlimit::{limit_new_threads, set_limit};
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
    let (gpu, mut publisher) = (check.is_none(), channel.try_clone()?);
    let share = check.as_ref().map(|_| shares::subscribe(&folder.join(THREADS_FILE))).transpose()?;
    set_limits(&run, gpu, sandbox)?;
    enter::restore_defaults();
    let readable = &Vec::from_iter(run.cpp_library.take().into_iter().chain([library.clone(), stdin]));
    let kept = &[channel.descriptor(), publisher.descriptor(), log.as_raw_fd()];
    // The driver tries much that it can do without. The emulated run has the same host code, and no driver.
    let refusals = (!gpu).then(|| log.as_raw_fd());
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
            program::install(Check { library: library.clone(), ..*check }, Box::new(publish), Box::new(threads))
        }
        None => {
            budget::install(publisher);
            Ok(())
        }
    };
    let Err(reason) = installed.and_then(|()| enter::call_main(&library, &run.files[0].0, &run.args));
    channel.send(&FromProgram::NotLoaded(reason));
    end()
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
