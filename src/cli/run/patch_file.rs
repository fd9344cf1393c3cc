//! The file of `--patch`: the verified patches of all the programs, as one diff of the user's files as they lie on disk.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::sources;
use crate::cli::remark::{File, counted};
use crate::cli::terminal::{self, BLUE, Page};
use crate::patch;

/// By the path of its file from the current folder.
type Diffs = BTreeMap<PathBuf, Vec<u8>>;

pub struct PatchFile {
    path: PathBuf,
    /// By the program's label.
    programs: Mutex<BTreeMap<String, Diffs>>,
}

impl PatchFile {
    /// Empties it at once, so that an earlier run's diff cannot pass for this one's. `inputs` are what the command reads.
    pub fn create<'a>(path: &Path, mut inputs: impl Iterator<Item = &'a PathBuf>) -> Result<Self, String> {
        let refuse = |why: &str| Err(format!("--patch cannot write {}: {why}", path.display()));
        let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        if path == Path::new("-") {
            return refuse("standard output has the report; name a file");
        } else if sources::is_code(path) {
            return refuse("that is the name of a source, and --patch takes the name of the diff, such as fix.diff");
        } else if path.is_file() {
            let bytes = sources::read_bytes(path)?;
            if inputs.any(|input| identity(input) == identity(path)) {
                return refuse("it is one of this command's inputs");
            } else if !bytes.is_empty() && ![&b"--- a/"[..], b"--- \"a/"].iter().any(|start| bytes.starts_with(start)) {
                return refuse("it exists, and is not a diff that an earlier run wrote");
            }
        }
        let file = Self { path: path.into(), programs: Mutex::default() };
        file.write(b"").map(|()| file)
    }

    /// `diff` is the server's, for `files`. It is taken whole or not at all, since only the whole was verified.
    pub fn add(&self, files: &[File], diff: &str) -> Result<(), String> {
        let diffs = patch::by_file(diff).map(|(name, diff)| {
            let file = files.iter().find(|file| file.name == name).ok_or("it is for a file that was not sent")?;
            on_disk(file, diff).map_err(|why| format!("{} {why}", file.label))
        });
        let diffs = diffs.collect::<Result<_, String>>();
        let diffs = diffs.map_err(|why| format!("The patch is left out of {}: {why}.", self.path.display()))?;
        self.programs.lock().unwrap_or_else(PoisonError::into_inner).insert(files[0].label.clone(), diffs);
        Ok(())
    }

    pub fn finish(&self) -> Result<(), String> {
        let (mut all, name) = (Diffs::new(), self.path.display());
        for (label, diffs) in self.programs.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            match diffs.iter().find(|&(path, diff)| all.get(path).is_some_and(|other| other != diff)) {
                Some((path, _)) => terminal::warn(&format!(
                    "The patch for {label} is left out of {name}, since another program's changes {} too.",
                    path.display()
                )),
                None => all.extend(diffs.clone()),
            }
        }
        self.write(&Vec::from_iter(all.values().flatten().copied()))?;
        let quoted = shlex::try_quote(&name.to_string()).map(String::from).unwrap_or_default();
        let summary = match all.len() {
            0 => format!("there is none to write, so {name} is empty"),
            count => {
                format!("{name} changes {}; apply it with `patch -p1 < {quoted}`", counted(count, "file", "files"))
            }
        };
        Page::default().styled(BLUE, "patch: ").line(summary).print_as_error();
        Ok(())
    }

    fn write(&self, bytes: &[u8]) -> Result<(), String> {
        fs::write(&self.path, bytes).map_err(|error| format!("--patch cannot write {}: {error}", self.path.display()))
    }
}

/// `patch` follows neither a link nor `..`, so a file is named by its real path from the current folder.
fn on_disk(file: &File, diff: &str) -> Result<(PathBuf, Vec<u8>), &'static str> {
    let real = Path::new(&file.label).canonicalize().ok().filter(|it| it.is_file()).ok_or("is not a file")?;
    let here = Path::new(".").canonicalize().unwrap_or_default();
    let path =
        real.strip_prefix(here).map_err(|_| "is outside the current folder; run gpumem in a folder that holds it")?;
    let bytes =
        sources::read_bytes(&real).ok().filter(|bytes| sources::decode(bytes).is_ok_and(|text| text == file.text));
    let diff = patch::for_bytes(diff, path.as_os_str().as_bytes(), &bytes.ok_or("has changed since it was read")?);
    Ok((path.into(), diff.ok_or("is in an encoding that `patch` cannot read; save it as UTF-8")?))
}
