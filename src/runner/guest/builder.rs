//! Builds a program, confined, and sends its libraries to the server.

use std::fs;
use std::path::PathBuf;

use rustix::process::{Resource, Signal, kill_current_process_group, set_parent_process_death_signal};

use crate::runner::allowance::{BUILD_FILE_BYTES, BUILD_MEMORY_BYTES, limit_new_threads, set_limit};
use crate::runner::channel::{Channel, LastWord};
use crate::runner::confine::{Profile, Sandbox};
use crate::runner::protocol::{Assignment, Job, Message};
use crate::runner::scratch;
use crate::toolchain::program::{self, BuildError};
use crate::units::Bytes;

/// Within the runner's own.
pub const BUILD_FOLDER: &str = "build";

/// It has to fit in a frame, beside the program's files.
const MAX_LIBRARY_BYTES: u64 = 48 << 20;

pub fn build(sandbox: Sandbox, channel: &mut Channel) -> LastWord {
    let Job::Build(job) = channel.wait_for_assignment()?.job else { return Err("this runner only builds".into()) };
    let own_folder = std::env::current_dir()?;
    let folder = own_folder.join(BUILD_FOLDER);
    fs::create_dir(&folder)?;
    end_group_with_server(channel.try_clone()?, own_folder.clone())?;
    set_limit(Resource::Data, BUILD_MEMORY_BYTES)?;
    set_limit(Resource::Fsize, BUILD_FILE_BYTES)?;
    set_limit(Resource::Cpu, job.time.as_secs() + 5)?;
    limit_new_threads()?;
    if let Err(reason) = sandbox.confine(Profile::Build { toolchain: &job.nvcc.readable, folder: &own_folder }) {
        return Ok(Message::SourceUnsupported(reason));
    }

    let outcome = program::build(&job.nvcc, &job.sources, &folder, job.architecture.as_deref());
    for name in outcome.iter().flat_map(|built| [&built.checked].into_iter().chain(&built.plain)) {
        let path = folder.join(name);
        let bytes = fs::metadata(&path)?.len();
        if bytes > MAX_LIBRARY_BYTES {
            return Ok(Message::Built(Err(BuildError::Unsupported(format!(
                "the built program has {}, and the limit is {}; fill large arrays as it runs, and not by an initialiser",
                Bytes(bytes),
                Bytes(MAX_LIBRARY_BYTES)
            )))));
        }
        channel.send(&Message::Library(fs::read(path)?));
    }
    Ok(Message::Built(outcome))
}

/// If the server is killed, the signal for a parent's death would end only this process, and leave the compilers.
/// The thread starts before the sandbox does, so it keeps the right to remove the folder.
fn end_group_with_server(mut channel: Channel, folder: PathBuf) -> std::io::Result<()> {
    std::thread::Builder::new().spawn(move || {
        // Nothing more is ever sent, so this waits for the channel's end.
        let _ = channel.receive::<Assignment>();
        scratch::remove(&folder);
        let _ = kill_current_process_group(Signal::KILL);
    })?;
    Ok(set_parent_process_death_signal(None)?)
}
