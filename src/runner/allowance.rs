//! What a build or a program may use, and a watch on it from outside.
//!
//! The kernel's own limits do not cover a folder's size, root's threads, or shared memory. Nor do they say why a
//! program then failed. So the server looks for itself, and those limits are set higher, as backstops.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::process::Pid;

use crate::units::Bytes;

/// For all that a program keeps in its folder, and so for any one file.
pub const PROGRAM_FILE_BYTES: u64 = 64 << 20;
/// The same for a build.
pub const BUILD_FILE_BYTES: u64 = 512 << 20;
/// For each of a build's processes.
pub const BUILD_MEMORY_BYTES: u64 = 4 << 30;

const MOST_FILES: u64 = 1000;
const PERIOD: Duration = Duration::from_millis(5);
/// Files take longer to count, so they are looked at only every so many periods.
const PERIODS_FOR_FILES: u64 = 8;

/// Enough for a thread a core, beside the driver's own.
static MOST_THREADS: LazyLock<u64> =
    LazyLock::new(|| 128 + std::thread::available_parallelism().map_or(0, |cores| cores.get() as u64));

pub struct Allowance<'a> {
    pub pid: Pid,
    pub memory_bytes: u64,
    /// Memory that the ledger has granted, and that may be on the host.
    pub granted_bytes: &'a AtomicU64,
    pub folder: PathBuf,
    pub file_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum Excess {
    #[error("it passed the limit of {} of host memory (--program-memory)", Bytes(*.0))]
    Memory(u64),
    #[error("it passed the limit of {} threads", *MOST_THREADS)]
    Threads,
    #[error("it passed the limit of {MOST_FILES} files, or of {} in them", Bytes(*.0))]
    Files(u64),
    #[error("it passed the limit of {} of output", Bytes(*.0))]
    Output(u64),
}

#[derive(Default, Clone, Copy)]
struct Files {
    count: u64,
    bytes: u64,
}

impl Allowance<'_> {
    /// Returns only once it is passed.
    pub async fn watch(&self) -> Excess {
        let mut nameless_bytes = 0;
        for period in 1.. {
            tokio::time::sleep(PERIOD).await;
            if period % PERIODS_FOR_FILES == 0 {
                let (pid, folder) = (self.pid, self.folder.clone());
                let counted = tokio::task::spawn_blocking(move || (files_in(&folder), bytes_in_nameless_files(pid)));
                let files;
                (files, nameless_bytes) = counted.await.unwrap_or_default();
                if files.count > MOST_FILES || files.bytes > self.file_bytes {
                    return Excess::Files(self.file_bytes);
                }
            }
            let status = status_of(self.pid);
            if figure(&status, "Threads") > *MOST_THREADS {
                return Excess::Threads;
            }
            let kibibytes: u64 = ["RssAnon", "RssShmem", "VmPTE", "VmSwap"].iter().map(|it| figure(&status, it)).sum();
            let most = self.memory_bytes.saturating_add(self.granted_bytes.load(Ordering::Relaxed));
            if kibibytes * 1024 + nameless_bytes > most {
                return Excess::Memory(self.memory_bytes);
            }
        }
        unreachable!("the periods never run out")
    }
}

/// Once the first thread has ended, only the others' status tells of memory.
fn status_of(pid: Pid) -> String {
    let read = |folder: PathBuf| {
        // A thread's name is in it, and may be any bytes.
        let status = String::from_utf8_lossy(&fs::read(folder.join("status")).ok()?).into_owned();
        status.contains("\nVmPTE:").then_some(status)
    };
    let of_any_thread = || entries(format!("/proc/{pid}/task").as_ref()).find_map(|thread| read(thread.path()));
    read(format!("/proc/{pid}").into()).or_else(of_any_thread).unwrap_or_default()
}

fn figure(status: &str, name: &str) -> u64 {
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.and_then(|value| value.split_whitespace().next()?.parse().ok()).unwrap_or(0)
}

/// Stops counting once there are too many.
fn files_in(folder: &Path) -> Files {
    let (mut files, mut folders) = (Files::default(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in entries(&folder) {
            let Ok(metadata) = entry.metadata() else { continue };
            files = Files { count: files.count + 1, bytes: files.bytes + metadata.blocks() * 512 };
            if files.count > MOST_FILES {
                return files;
            }
            folders.extend(metadata.is_dir().then(|| entry.path()));
        }
    }
    files
}

/// Those that are open but in no folder: deleted ones, and those made in memory.
fn bytes_in_nameless_files(pid: Pid) -> u64 {
    let open = entries(format!("/proc/{pid}/fd").as_ref()).filter_map(|entry| fs::metadata(entry.path()).ok());
    open.filter(|file| file.is_file() && file.nlink() == 0).map(|file| file.blocks() * 512).sum()
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}
