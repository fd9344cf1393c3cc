//! Has a program built, and takes its libraries.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use crate::backend::Needs;
use crate::engine::Owner;
use crate::runner::allowance::{Allowance, BUILD_FILE_BYTES, BUILD_MEMORY_BYTES, Files, FolderLimit};
use crate::runner::guest::BUILD_FOLDER;
use crate::runner::process::{Event, Process};
use crate::runner::protocol::{Build, Job, Message};
use crate::runner::{Error, Result, Runners};
use crate::toolchain::program::{Built, Nvcc, Sources};

/// A built program. It is held in memory, and each run gets a copy, so that no run can alter it.
pub struct Libraries {
    pub checked: Vec<u8>,
    /// Empty unless a GPU's architecture was given.
    pub plain: Vec<u8>,
    pub built: Built,
    /// It is gone by now, but the debugging information names it.
    pub built_in: PathBuf,
    pub nvcc: Nvcc,
}

impl Runners {
    pub async fn build(
        self: &Arc<Self>,
        owner: Owner,
        nvcc: Nvcc,
        sources: Sources,
        architecture: Option<String>,
    ) -> Result<Libraries> {
        let time = self.options.build_timeout;
        let job = Job::Build(Box::new(Build { nvcc: nvcc.clone(), sources, architecture, time }));
        let mut process = self.assign(owner, job, Needs::default()).await?;
        let allowance = Allowance {
            gpu_time: Duration::MAX,
            pid: process.pid,
            memory_bytes: BUILD_MEMORY_BYTES,
            granted_bytes: &AtomicU64::new(0),
            emulator_threads: 0,
            folder: FolderLimit { path: process.folder.clone(), given: Files::default(), most_bytes: BUILD_FILE_BYTES },
        };
        tokio::select! {
            libraries = receive(&mut process, nvcc) => libraries,
            excess = allowance.watch() => Err(Error::CompilerStopped(excess.to_string())),
            () = tokio::time::sleep(time) => {
                Err(Error::CompilerStopped(format!("it passed the limit of {time:?} (--build-timeout)")))
            }
        }
    }
}

async fn receive(process: &mut Process, nvcc: Nvcc) -> Result<Libraries> {
    let (mut checked, mut plain) = (Vec::new(), Vec::new());
    loop {
        match process.next().await? {
            Event::Said(Message::Library(bytes)) if checked.is_empty() => checked = bytes,
            Event::Said(Message::Library(bytes)) => plain = bytes,
            Event::Said(Message::Built(built)) => {
                return Ok(Libraries {
                    checked,
                    plain,
                    built: built?,
                    built_in: process.folder.join(BUILD_FOLDER),
                    nvcc,
                });
            }
            Event::Said(_) => return Err(Error::out_of_turn()),
            Event::Died(how) => return Err(Error::CompilerStopped(format!("its runner ended with {how}"))),
        }
    }
}
