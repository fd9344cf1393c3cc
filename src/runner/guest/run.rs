//! Readies this process for a user's program: its files, its limits, its confinement, and its runtime.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use rustix::process::Resource;

use super::{budget, enter};
use crate::program::{self, Check};
use crate::runner::allowance::PROGRAM_FILE_BYTES;
use crate::runner::channel::{Channel, LastWord, end};
use crate::runner::confine::{Profile, confine};
use crate::runner::protocol::{FromProgram, Job, Message, Run};
use crate::runner::rlimit::{limit_new_threads, set_limit};

/// Within the runner's own. It is the only place that the program may write.
pub const WORKING_FOLDER: &str = "files";

const STACK_BYTES: u64 = 8 << 20;

/// It returns only if the program could not be started.
pub fn run(channel: &mut Channel) -> LastWord {
    let (mut run, check) = match channel.wait_for_assignment()?.job {
        Job::Check(run, check) => (run, Some(check)),
        Job::Observe(run) => (run, None),
        _ => return Err("this runner only runs programs".into()),
    };
    let own_folder = std::env::current_dir()?;
    let (library, folder) = (own_folder.join("program.so"), own_folder.join(WORKING_FOLDER));
    fs::write(&library, std::mem::take(&mut run.library))?;
    lay_out_files(channel, &run, &folder)?;
    let (gpu, mut publisher) = (check.is_none(), channel.try_clone()?);
    set_limits(&run, gpu)?;
    enter::restore_defaults();
    let libraries = Vec::from_iter(run.cpp_library.take().into_iter().chain([library.clone()]));
    if let Err(reason) = confine(Profile::Program { gpu, libraries: &libraries, folder: &folder }) {
        return Ok(Message::SourceUnsupported(reason));
    }

    channel.send(&Message::Loading);
    let installed = match check {
        Some(check) => {
            let publish = move |update| {
                if let program::Update::Report(checked) = update {
                    publisher.send(&FromProgram::Checked(checked));
                }
            };
            program::install(Check { library: library.clone(), ..*check }, Box::new(publish))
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

fn lay_out_files(channel: &mut Channel, run: &Run, folder: &Path) -> io::Result<()> {
    for (name, bytes) in &run.files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        channel.receive_into(&path, *bytes)?;
    }
    channel.receive_into("stdin".as_ref(), run.stdin_bytes)?;
    rustix::stdio::dup2_stdin(File::open("stdin")?)?;
    std::env::set_current_dir(folder)
}

fn set_limits(run: &Run, gpu: bool) -> io::Result<()> {
    // RLIMIT_AS would not do: both CUDA's runtime and ours reserve a huge address space.
    set_limit(Resource::Data, run.data_bytes)?;
    set_limit(Resource::Stack, STACK_BYTES)?;
    limit_new_threads()?;
    // The driver keeps many files open, and some of them are memory.
    if gpu {
        return set_limit(Resource::Nofile, 4096);
    }
    set_limit(Resource::Nofile, 64)?;
    set_limit(Resource::Fsize, PROGRAM_FILE_BYTES + run.files.iter().map(|(_, bytes)| bytes).sum::<u64>())
}
