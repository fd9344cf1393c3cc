//! Compiling users' source in a runner of its own, and caching the result by content.
//! That runner never runs a kernel, so no user's code can have touched what another is served from the cache.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::child::COMPILER_BYTES;
use super::process::Event;
use super::protocol::{Job, Message};
use super::{Error, Result, Runners};
use crate::backend::Needs;
use crate::compiler::{Compiled, Unit};
use crate::engine::Owner;
use crate::units::Bytes;

const MOST_CACHED_BYTES: usize = 64 << 20;
/// With no GPU to ask: the oldest that NVRTC 13 still has.
const DEFAULT_ARCHITECTURE: &str = "7.5";

/// Least recently used first.
#[derive(Default)]
pub struct Cache(Mutex<VecDeque<(Unit, Arc<Compiled>)>>);

impl Cache {
    fn get(&self, unit: &Unit) -> Option<Arc<Compiled>> {
        let mut entries = self.entries();
        let position = entries.iter().position(|(other, _)| other == unit)?;
        let entry = entries.remove(position)?;
        entries.push_back(entry);
        entries.back().map(|(_, compiled)| compiled.clone())
    }

    fn put(&self, unit: Unit, compiled: Arc<Compiled>) {
        let mut entries = self.entries();
        entries.push_back((unit, compiled));
        while entries.iter().map(|(unit, compiled)| unit.text.len() + compiled.cubin.len() + (64 << 10)).sum::<usize>()
            > MOST_CACHED_BYTES
        {
            entries.pop_front();
        }
    }

    fn entries(&self) -> MutexGuard<'_, VecDeque<(Unit, Arc<Compiled>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Runners {
    pub(super) fn architecture(&self) -> String {
        let capability = self.device.attributes.as_ref().map_or(DEFAULT_ARCHITECTURE, |gpu| &gpu.compute_capability);
        format!("sm_{}", capability.replace('.', ""))
    }

    /// Also says whether it came from the cache.
    pub(super) async fn compile(self: &Arc<Self>, owner: Owner, unit: Unit) -> Result<(Arc<Compiled>, bool)> {
        if !self.options.allow_kernel_source {
            return Err(Error::SourceNotAllowed);
        }
        if let Some(compiled) = self.compiled.get(&unit) {
            return Ok((compiled, true));
        }
        let mut process = self.assign(owner, Job::Compile(unit.clone()), Needs::default()).await?;
        let most = self.options.compile_timeout;
        let too_slow = |_| Error::CompilerStopped(format!("it passed the limit of {most:?} (--compile-timeout)"));
        match tokio::time::timeout(most, process.next()).await.map_err(too_slow)?? {
            Event::Said(Message::Compiled(outcome)) => {
                let compiled = Arc::new(*outcome?);
                self.compiled.put(unit, compiled.clone());
                Ok((compiled, false))
            }
            Event::Said(_) => Err(Error::Failed("it answered out of turn".into())),
            Event::Died(how) => Err(Error::CompilerStopped(format!(
                "it ended with {how}, most likely at its memory limit of {}",
                Bytes(COMPILER_BYTES)
            ))),
        }
    }
}
