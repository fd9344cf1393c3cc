//! What a build or a program may use, and a watch on it from outside.
//!
//! The kernel's own limits do not cover a folder's size, root's threads, or shared memory. Nor do they say why a
//! program then failed. So the server looks for itself, and those limits are set higher, as backstops.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};

use super::confine::as_user_of;
use crate::units::Bytes;

/// For all that a program adds to its folder, and so for any one file.
pub const PROGRAM_FILE_BYTES: u64 = 256 << 20;
/// For all that a build keeps in its folder.
pub const BUILD_FILE_BYTES: u64 = 512 << 20;
/// For each of a build's processes.
pub const BUILD_MEMORY_BYTES: u64 = 4 << 30;

/// Folders count too.
const MAX_FILES: u64 = 1000;
/// From the scratch folder. It leaves a whole path under the system's limit, so that no file is out of sight.
const MAX_PATH_BYTES: usize = 2048;
const PERIOD: Duration = Duration::from_millis(5);
/// Files take longer to count, so they are looked at only every so many periods.
const PERIODS_FOR_FILES: u64 = 8;

/// Enough for a thread a core, beside the driver's own.
static MAX_THREADS: LazyLock<u64> =
    LazyLock::new(|| 128 + std::thread::available_parallelism().map_or(0, |cores| cores.get() as u64));

pub struct Allowance<'a> {
    pub pid: Pid,
    pub memory_bytes: u64,
    /// Memory that the ledger has granted, and that may be on the host.
    pub granted_bytes: &'a AtomicU64,
    /// The threads that the emulator may start, which do not count against the program.
    pub emulator_threads: u64,
    pub folder: FolderLimit,
    /// From when it first has the GPU open.
    pub gpu_time: Duration,
}

#[derive(Clone)]
pub struct FolderLimit {
    pub path: PathBuf,
    /// What was put there for it, which does not count.
    pub given: Files,
    pub most_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum Excess {
    #[error("it passed the limit of {} of host memory (--program-memory)", Bytes(*.0))]
    Memory(u64),
    #[error("it passed the limit of {} threads", *MAX_THREADS)]
    Threads,
    #[error("it passed the limit of {MAX_FILES} files, or of {} in them", Bytes(*.0))]
    Files(u64),
    #[error("it passed the limit of {} of output", Bytes(*.0))]
    Output(u64),
    #[error("it passed the limit of {MAX_PATH_BYTES} bytes in a file's path")]
    Path,
    #[error("it had the GPU for over {0:?}, which follows --scenario-timeout")]
    GpuTime(Duration),
}

#[derive(Default, Clone, Copy)]
pub struct Files {
    pub count: u64,
    pub bytes: u64,
}

impl Allowance<'_> {
    /// Returns only once it is passed.
    pub async fn watch(&self) -> Excess {
        let (mut nameless_bytes, mut gpu_opened) = (0, None);
        for period in 1.. {
            tokio::time::sleep(PERIOD).await;
            if period % PERIODS_FOR_FILES == 0 {
                let (pid, folder) = (self.pid, self.folder.clone());
                let counted = tokio::task::spawn_blocking(move || {
                    (folder.measure(), as_user_of(pid, || (bytes_in_nameless_files(pid), has_gpu_open(pid))))
                });
                match counted.await {
                    Ok((Err(excess), _)) => return excess,
                    Ok((Ok(_), (bytes, has_gpu))) => {
                        (nameless_bytes, gpu_opened) = (bytes, gpu_opened.or(has_gpu.then(Instant::now)));
                    }
                    Err(_) => {}
                }
                if gpu_opened.is_some_and(|opened| opened.elapsed() > self.gpu_time) {
                    return Excess::GpuTime(self.gpu_time);
                }
            }
            let status = status_of(self.pid);
            if figure(&status, "Threads") > *MAX_THREADS + self.emulator_threads {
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

impl FolderLimit {
    /// Gives the bytes in all its files. A sparse one counts in full, since that is what reading it takes.
    pub fn measure(&self) -> Result<u64, Excess> {
        let (mut files, mut folders) = (Files::default(), vec![self.path.clone()]);
        while let Some(folder) = folders.pop() {
            for entry in entries(&folder) {
                if entry.path().as_os_str().len() > self.path.as_os_str().len() + MAX_PATH_BYTES {
                    return Err(Excess::Path);
                }
                let Ok(metadata) = entry.metadata() else { continue };
                files.count += 1;
                if metadata.is_dir() {
                    folders.push(entry.path());
                } else {
                    files.bytes += metadata.len();
                }
                if files.count > self.given.count + MAX_FILES || files.bytes > self.given.bytes + self.most_bytes {
                    return Err(Excess::Files(self.most_bytes));
                }
            }
        }
        Ok(files.bytes)
    }
}

/// Those that are open but in no folder: deleted ones, and those made in memory.
fn bytes_in_nameless_files(pid: Pid) -> u64 {
    let open = entries(format!("/proc/{pid}/fd").as_ref()).filter_map(|entry| fs::metadata(entry.path()).ok());
    open.filter(|file| file.is_file() && file.nlink() == 0).map(|file| file.blocks() * 512).sum()
}

/// The sandbox allows no other device, but for /dev/null and its like.
fn has_gpu_open(pid: Pid) -> bool {
    const OF_MEMORY_DEVICES: u32 = 1;
    let mut open = entries(format!("/proc/{pid}/fd").as_ref()).filter_map(|entry| fs::metadata(entry.path()).ok());
    open.any(|file| file.file_type().is_char_device() && rustix::fs::major(file.rdev()) != OF_MEMORY_DEVICES)
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Sets a limit for good. One that is already lower stays.
pub fn set_limit(resource: Resource, most: u64) -> io::Result<()> {
    let most = Some(most.min(getrlimit(resource).maximum.unwrap_or(u64::MAX)));
    Ok(setrlimit(resource, Rlimit { current: most, maximum: most })?)
}

/// A backstop between two looks of the server's. The kernel counts all of a user's threads, and none of root's.
pub fn limit_new_threads() -> io::Result<()> {
    const MAX_NEW: u64 = 4096;
    let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let on_host = load.split(['/', ' ']).nth(4).and_then(|count| count.parse::<u64>().ok());
    on_host.filter(|&count| count > 0).map_or(Ok(()), |count| set_limit(Resource::Nproc, count + MAX_NEW))
}
