//! The folder that `gpumem exec` shares with the processes that it checks: its settings, and the log of their reports.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::program::Silence;

const VARIABLE: &str = "GPUMEM_EXEC";
const PREFIX: &str = "gpumem-exec-";
const SETTINGS: &str = "settings.json";
const LOG: &str = "log.jsonl";

#[derive(Default, Serialize, Deserialize)]
pub struct Settings {
    /// Where `gpumem exec` was started. Files within it are named from there.
    pub root: PathBuf,
    pub silence: Silence,
    pub threads: Option<u32>,
    pub advises: bool,
    /// NVIDIA's own, unless launches are only to be emulated.
    pub driver: Option<PathBuf>,
}

/// One line of the log: all that a process has to report so far. Its later entries replace its earlier ones.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// Its id, and when it first reported, since ids are used again.
    pub process: (u32, u64),
    /// The fingerprints of the findings that may yet be withdrawn.
    pub provisional: Vec<String>,
    /// Those of the findings that were silenced, each after its file.
    pub silenced: Vec<String>,
    /// A `ProcessReport`.
    pub report: Box<RawValue>,
}

/// The reading end.
pub struct Log {
    folder: tempfile::TempDir,
    file: File,
    /// The start of a line whose end has not been read.
    unread: Vec<u8>,
}

impl Log {
    pub fn create(settings: &Settings) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(std::path::absolute(std::env::temp_dir())?)?;
        std::fs::write(folder.path().join(SETTINGS), serde_json::to_vec(settings)?)?;
        File::create(folder.path().join(LOG))?;
        Ok(Self { file: File::open(folder.path().join(LOG))?, folder, unread: Vec::new() })
    }

    pub fn apply_to(&self, command: &mut Command) {
        command.env(VARIABLE, self.folder.path());
    }

    pub fn read_new(&mut self) -> Vec<serde_json::Result<Entry>> {
        let _ = self.file.read_to_end(&mut self.unread);
        let whole = memchr::memrchr(b'\n', &self.unread).map_or(0, |last| last + 1);
        let lines = self.unread.drain(..whole);
        lines.as_slice().split_inclusive(|&byte| byte == b'\n').map(serde_json::from_slice).collect()
    }
}

/// The writing end, in a checked process.
pub struct Appender(PathBuf);

impl Appender {
    /// `None` if the process was not started under `gpumem exec`.
    pub fn find() -> Option<(Self, Settings)> {
        let folder = std::env::var_os(VARIABLE).map(PathBuf::from).or_else(folder_of_ancestor)?;
        let settings = serde_json::from_slice(&std::fs::read(folder.join(SETTINGS)).ok()?).ok()?;
        Some((Self(folder.join(LOG)), settings))
    }

    /// The file is opened each time, since the program may close any descriptor. One write is never mixed with another.
    pub fn append(&self, entry: &Entry) -> io::Result<()> {
        let line = serde_json::to_string(entry)? + "\n";
        File::options().append(true).open(&self.0)?.write_all(line.as_bytes())
    }
}

/// For a process whose environment was cleared: `gpumem exec` is still among its ancestors, and has the log open.
fn folder_of_ancestor() -> Option<PathBuf> {
    let parent_of = |id: &u32| {
        let status = std::fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
    };
    let is_exec = |id: &u32| {
        let command = std::fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default();
        command.split(|&byte| byte == 0).nth(1) == Some(b"exec")
    };
    let ancestors = std::iter::successors(Some(std::process::id()), parent_of).filter(is_exec);
    let descriptors = ancestors.filter_map(|id| std::fs::read_dir(format!("/proc/{id}/fd")).ok()).flatten().flatten();
    let logs = descriptors.filter_map(|entry| entry.path().read_link().ok()).filter(|path| path.ends_with(LOG));
    let is_ours = |folder: &PathBuf| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
    };
    logs.filter_map(|log| log.parent().map(PathBuf::from)).find(is_ours)
}
