//! What a run leaves: what the program printed, the files in its working folder once it is dead, and what the sandbox
//! refused it. `confine/refusals.rs` has the format of those refusals.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use libc::*;
use tokio::io::{AsyncRead, AsyncReadExt};
use walkdir::WalkDir;

use super::control::Control;
use crate::document::{cut_short, excerpt};
use crate::runner::Result;
use crate::runner::allowance::Excess;
use crate::toolchain::program::DataFile;
use crate::units::Bytes;

/// Of a stream, this much is given as text.
const TEXT_BYTES: usize = 1 << 20;

/// One of a program's two streams of output.
pub struct Printed {
    name: &'static str,
    /// More is taken to be endless.
    most_bytes: usize,
    /// All of it, unless it passed its limit.
    pub bytes: Vec<u8>,
    is_endless: bool,
}

impl Printed {
    /// With room for a 4K picture in floats.
    pub(super) fn stdout() -> Self {
        Self { name: "stdout", most_bytes: 128 << 20, bytes: Vec::new(), is_endless: false }
    }

    /// With room for a million messages, a line each.
    pub(super) fn stderr() -> Self {
        Self { name: "stderr", most_bytes: 32 << 20, ..Self::stdout() }
    }

    /// Reads to the pipe's end or to the limit. If it is cancelled, it can be called again with nothing lost.
    pub(super) async fn read(&mut self, pipe: &mut (impl AsyncRead + Unpin), control: &Control) -> Result<()> {
        let mut chunk = vec![0; 64 << 10];
        while !self.is_endless
            && let Ok(count @ 1..) = pipe.read(&mut chunk).await
        {
            control.hold(count as i64)?;
            self.bytes.extend_from_slice(&chunk[..count]);
            if self.bytes.len() > self.most_bytes {
                self.is_endless = true;
                control.hold(TEXT_BYTES as i64 - self.bytes.len() as i64)?;
                self.bytes = self.bytes[..TEXT_BYTES].to_vec();
            }
        }
        Ok(())
    }

    pub(super) fn excess(&self) -> Option<Excess> {
        self.is_endless.then_some(Excess::Output(self.most_bytes as u64))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes[..self.bytes.len().min(TEXT_BYTES)]).into_owned()
    }

    /// Whether all of it was kept, and `text` is not all of it.
    pub fn needs_bytes(&self) -> bool {
        !self.is_endless && (self.bytes.len() > TEXT_BYTES || str::from_utf8(&self.bytes).is_err())
    }

    pub(super) fn note(&self) -> Option<String> {
        let (name, shown, all) = (self.name, Bytes(TEXT_BYTES as u64), Bytes(self.bytes.len() as u64));
        if self.is_endless {
            Some(format!("`{name}` is cut at {shown}."))
        } else if self.bytes.len() > TEXT_BYTES {
            Some(format!("`{name}` is cut at {shown}, and the report's `{name}_base64` has all {all} of it."))
        } else {
            self.needs_bytes().then(|| format!("`{name}` is not UTF-8, so the report's `{name}_base64` has its bytes."))
        }
    }
}

const MAX_NOTES: usize = 4;

#[derive(Default)]
pub struct Written {
    /// In order of name. A name that ends in `/` is a new folder with nothing in it.
    pub files: Vec<DataFile>,
    /// About what could not be given back as it was.
    pub notes: Vec<String>,
}

/// All that differs from the files that the program was `given`. The folder has been found to be within its limits.
pub fn collect_written(folder: &Path, given: &[(&str, &[u8])]) -> Written {
    let mut written = Written::default();
    for entry in WalkDir::new(folder).follow_root_links(false).min_depth(1).sort_by_file_name() {
        let (path, outcome) = match entry {
            Ok(entry) => (entry.path().to_owned(), written.add(folder, &entry, given)),
            Err(error) => (error.path().unwrap_or(folder).to_owned(), Err(error.into())),
        };
        if let Err(error) = outcome {
            written.notes.push(format!("`{}` is not given back: {error}.", excerpt(&name_of(&path, folder))));
        }
    }
    let more = written.notes.len().saturating_sub(MAX_NOTES);
    if more > 0 {
        written.notes.truncate(MAX_NOTES);
        written.notes.push(format!("{more} more of its files are left out or renamed."));
    }
    written
}

impl Written {
    fn add(&mut self, folder: &Path, entry: &walkdir::DirEntry, given: &[(&str, &[u8])]) -> io::Result<()> {
        let (path, name) = (entry.path(), name_of(entry.path(), folder));
        if entry.file_name().to_str().is_none() {
            self.notes.push(format!("The name of `{}` is not UTF-8, so some bytes are spelled out.", excerpt(&name)));
        }
        if entry.file_type().is_dir() {
            let name = name + "/";
            if !given.iter().any(|(given, _)| given.starts_with(&name)) && fs::read_dir(path)?.next().is_none() {
                self.files.push(DataFile { name, bytes: Vec::new() });
            }
            return Ok(());
        }
        if !entry.file_type().is_file() {
            return Err(io::Error::other("it is no plain file"));
        }
        // `open` with O_CREAT and no mode is a common slip, and can make a file that even its owner may not read.
        let bytes = fs::read(path)
            .or_else(|_| fs::set_permissions(path, PermissionsExt::from_mode(0o600)).and_then(|()| fs::read(path)))?;
        if !given.contains(&(&name, &bytes)) {
            self.files.push(DataFile { name, bytes });
        }
        Ok(())
    }
}

/// A byte that is not UTF-8 is spelled out, as in `%E9`, so that two such names stay apart.
fn name_of(path: &Path, folder: &Path) -> String {
    let mut name = String::new();
    for chunk in path.strip_prefix(folder).unwrap_or(path).as_os_str().as_bytes().utf8_chunks() {
        name += chunk.valid();
        name.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
    }
    name
}

/// The program can write to the file too.
const MAX_BYTES: u64 = 256 << 10;
const MAX_LISTED: usize = 8;
const MAX_PATH_CHARS: usize = 200;

/// Each completes "the sandbox did not let it…".
pub fn read_refusals(log: &Path) -> Vec<String> {
    let (mut bytes, mut refused) = (Vec::new(), Vec::new());
    let _ = File::open(log).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes));
    let mut rest = bytes.as_slice();
    while let Some((call, after)) = rest.split_first_chunk()
        && let Ok(path) = CStr::from_bytes_until_nul(after)
        && refused.len() < MAX_LISTED
    {
        let words = describe(u32::from_le_bytes(*call).into(), &cut_short(&path.to_string_lossy(), MAX_PATH_CHARS));
        if !refused.contains(&words) {
            refused.push(words);
        }
        rest = &after[path.count_bytes() + 1..];
    }
    refused
}

#[expect(non_upper_case_globals, reason = "C has named them")]
fn describe(call: c_long, path: &str) -> String {
    // A few processors have only the newer form of each call.
    #[cfg(target_arch = "x86_64")]
    let call = match call {
        SYS_open | SYS_creat => SYS_openat,
        SYS_mkdir => SYS_mkdirat,
        SYS_unlink | SYS_rmdir => SYS_unlinkat,
        SYS_rename | SYS_renameat => SYS_renameat2,
        SYS_fork | SYS_vfork => SYS_clone,
        SYS_link | SYS_symlink => SYS_linkat,
        SYS_chmod => SYS_fchmod,
        call => call,
    };
    match call {
        SYS_openat => format!("open `{path}`"),
        SYS_mkdirat => format!("make the folder `{path}`"),
        SYS_unlinkat => format!("remove `{path}`"),
        SYS_renameat2 => format!("move a file to `{path}`"),
        _ if !path.is_empty() => format!("reach `{path}`"),
        SYS_clone | SYS_execve | SYS_execveat => "start another process".into(),
        SYS_wait4 | SYS_waitid => "wait for another process".into(),
        SYS_kill | SYS_tgkill => "signal another process".into(),
        SYS_socket | SYS_socketpair | SYS_connect | SYS_bind | SYS_sendto => "use a socket".into(),
        SYS_linkat | SYS_symlinkat => "make a link".into(),
        SYS_fchmod | SYS_fchmodat | SYS_umask => "change files' permissions".into(),
        SYS_flock | SYS_fcntl => "lock or control a file".into(),
        SYS_mmap | SYS_memfd_create | SYS_shmget => "make shared memory".into(),
        SYS_prlimit64 => "change its limits".into(),
        SYS_sched_setaffinity | SYS_sched_setscheduler | SYS_setpriority => "change how it is scheduled".into(),
        _ => format!("make system call {call}"),
    }
}
