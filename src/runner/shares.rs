//! Each runner's share of the machine's cores and memory.
//!
//! Memory is divided once, by the most runs that there can be, since it cannot be taken back. Cores are divided among
//! the runners that emulate now, and again whenever one starts or ends. A program may run for minutes, so its runner
//! finds its current share in a file that it has mapped, and reads that before each launch.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The default limit on memory is a multiple of this, so that it reads well and seldom differs between two runs.
const MEMORY_STEP_BYTES: u64 = 256 << 20;
/// What each of the emulator's threads may map without using it: a stack, and a heap of its own.
pub const THREAD_BYTES: u64 = 32 << 20;

/// The threads that all runners together may emulate on.
#[derive(Clone)]
pub struct Cores {
    threads: usize,
    holders: Arc<Mutex<Holders>>,
}

/// One runner's part of the `Cores`, until it is dropped.
pub struct Share {
    cores: Cores,
    number: u64,
}

/// By age, each with the file that tells it of changes.
type Holders = BTreeMap<u64, Option<File>>;

/// A quarter of what is available is left to the server and the rest of the machine.
pub fn default_memory_bytes(available_bytes: u64, runs: u32) -> u64 {
    let bytes = available_bytes / 4 * 3 / u64::from(runs.max(1));
    (bytes - bytes % MEMORY_STEP_BYTES).max(MEMORY_STEP_BYTES)
}

/// In a runner: gives a function that reads its current share from the file that `Share::publish` keeps.
#[expect(unsafe_code, reason = "the server changes the file while it is mapped")]
pub fn subscribe(path: &Path) -> io::Result<impl Fn() -> usize + Send + Sync + use<>> {
    let mapping = memmap2::MmapOptions::new().len(size_of::<usize>()).map_raw_read_only(&File::open(path)?)?;
    // SAFETY: a mapping is aligned, the server has written that many bytes, and any bytes make a number.
    Ok(move || unsafe { mapping.as_ptr().cast::<usize>().read_volatile() }.max(1))
}

impl Cores {
    pub fn new(threads: usize) -> Self {
        Self { threads, holders: Arc::default() }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn take_share(&self) -> Share {
        let mut holders = self.holders();
        let number = holders.last_key_value().map_or(0, |(newest, _)| newest + 1);
        holders.insert(number, None);
        self.announce(&holders);
        Share { cores: self.clone(), number }
    }

    /// The oldest get what is left over.
    fn threads_of(&self, rank: usize, holders: usize) -> usize {
        (self.threads / holders + usize::from(rank < self.threads % holders)).max(1)
    }

    fn announce(&self, holders: &Holders) {
        for (rank, file) in holders.values().enumerate() {
            if let Some(file) = file {
                // On failure it keeps its old share, on which no result depends.
                let _ = file.write_all_at(&self.threads_of(rank, holders.len()).to_ne_bytes(), 0);
            }
        }
    }

    fn holders(&self) -> MutexGuard<'_, Holders> {
        self.holders.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Share {
    pub fn threads(&self) -> usize {
        let holders = self.cores.holders();
        self.cores.threads_of(holders.range(..self.number).count(), holders.len())
    }

    /// Makes a file at `path`, and keeps the share's current size in it.
    pub fn publish(&self, path: &Path) -> io::Result<()> {
        let file = File::create_new(path)?;
        file.write_all_at(&1_usize.to_ne_bytes(), 0)?;
        let mut holders = self.cores.holders();
        holders.insert(self.number, Some(file));
        self.cores.announce(&holders);
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut holders = self.cores.holders();
        holders.remove(&self.number);
        self.cores.announce(&holders);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_running_program_gives_up_cores_and_gets_them_back() {
        let (cores, folder) = (Cores::new(5), tempfile::tempdir().unwrap());
        let (first, path) = (cores.take_share(), folder.path().join("threads"));
        first.publish(&path).unwrap();
        let published = subscribe(&path).unwrap();
        assert_eq!(published(), 5);
        let second = cores.take_share();
        assert_eq!((published(), second.threads()), (3, 2));
        let crowd = Vec::from_iter((0..6).map(|_| cores.take_share()));
        assert_eq!((published(), crowd[5].threads()), (1, 1));
        drop((crowd, second));
        assert_eq!(published(), 5);
    }

    #[test]
    fn the_runs_that_there_can_be_fit_in_memory_together() {
        assert_eq!([1, 4].map(|runs| default_memory_bytes(16 << 30, runs)), [12 << 30, 3 << 30]);
        assert_eq!(default_memory_bytes(1000 << 20, 1), 512 << 20);
    }
}
