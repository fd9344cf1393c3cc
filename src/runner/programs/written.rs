//! Collects what a program has left in its working folder, once it is dead.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use walkdir::WalkDir;

use crate::document::excerpt;
use crate::toolchain::program::DataFile;

const MOST_NOTES: usize = 4;

#[derive(Default)]
pub struct Written {
    /// In order of name. A name that ends in `/` is a new folder with nothing in it.
    pub files: Vec<DataFile>,
    /// About what could not be given back as it was.
    pub notes: Vec<String>,
}

/// All that differs from the files that the program was `given`. The folder has been found to be within its limits.
pub fn collect(folder: &Path, given: &[(&str, &[u8])]) -> Written {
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
    let more = written.notes.len().saturating_sub(MOST_NOTES);
    if more > 0 {
        written.notes.truncate(MOST_NOTES);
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
