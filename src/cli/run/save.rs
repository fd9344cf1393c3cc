//! Puts the files that a program wrote on the user's disk, and harms nothing that is there.
//!
//! Names come from a program, by way of a server, and neither is trusted. So a path is walked one part at a time from
//! the output folder, and no link is followed. Where a name is taken, the next free one is used: `out.1.ppm`, then
//! `out.2.ppm`. The only file that is ever replaced is one that an earlier run saved and nobody has touched since. An
//! extended attribute tells that, so on a file system without them each new result gets a new name.

use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, XattrFlags, fgetxattr, fsetxattr, mkdirat, openat, unlinkat};
use rustix::io::Errno;

pub const DEFAULT_FOLDER: &str = "gpumem-out";

const MARK: &str = "user.gpumem.saved";

/// Where one program's files go. Nothing is made until there is something to save.
pub struct Destination<'a> {
    /// From `--output-dir`.
    chosen: Option<&'a Path>,
    /// For one of several programs.
    subfolder: Option<&'a str>,
    saved: HashSet<PathBuf>,
}

pub struct Saved {
    pub path: PathBuf,
    /// Something of the user's has the name that the program chose.
    pub is_renamed: bool,
}

impl<'a> Destination<'a> {
    pub fn new(chosen: Option<&'a Path>, subfolder: Option<&'a str>) -> Self {
        Self { chosen, subfolder, saved: HashSet::new() }
    }

    /// A name that ends in `/` is a folder's.
    pub fn save(&mut self, name: &str, bytes: &[u8]) -> io::Result<Saved> {
        let (folders, file_name) = name.rsplit_once('/').unwrap_or(("", name));
        let folders = Vec::from_iter(folders.split('/').filter(|_| name.contains('/')));
        if name.is_empty() || folders.contains(&"") || name.split('/').any(|part| matches!(part, "." | "..")) {
            return Err(io::Error::other("its name is no path within the output folder"));
        }
        // The user's own choice may be a link. The default may be one that a stranger has left here.
        let mut path = self.chosen.map(PathBuf::from).unwrap_or_default();
        let start = self.chosen.unwrap_or(Path::new("."));
        fs::create_dir_all(start)?;
        let mut folder = openat(CWD, start, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let mut is_renamed = false;
        for part in self.chosen.is_none().then_some(DEFAULT_FOLDER).into_iter().chain(self.subfolder).chain(folders) {
            let used;
            (used, folder) = first_free(part, |name| enter(&folder, name))?;
            is_renamed |= used != part;
            path.push(used);
        }
        if !file_name.is_empty() {
            let write_once = |name: &str| match self.saved.contains(&path.join(name)) {
                true => Ok(None),
                false => write(&folder, name, bytes),
            };
            let (used, ()) = first_free(file_name, write_once)?;
            is_renamed |= used != file_name;
            path.push(used);
            self.saved.insert(path.clone());
        }
        Ok(Saved { path, is_renamed })
    }
}

/// A folder's name for each of several programs: its path, less its extension and the folders that all are in.
pub fn subfolders(labels: &[&str]) -> Vec<String> {
    let parts = |label: &&str| {
        let path = Path::new(label).with_extension("");
        let names = path.components().filter(|part| matches!(part, Component::Normal(_)));
        Vec::from_iter(names.map(|part| part.as_os_str().to_string_lossy().into_owned()))
    };
    let paths = Vec::from_iter(labels.iter().map(parts));
    let is_shared = |&depth: &usize| paths.iter().all(|path| depth + 1 < path.len() && path[depth] == paths[0][depth]);
    let shared = (0..paths.first().map_or(0, Vec::len)).take_while(is_shared).count();
    let mut taken = HashSet::new();
    let name = |path: &Vec<String>| {
        let wanted = path[shared..].join("-");
        numbered(&wanted).find(|name| !matches!(&name[..], "" | "." | "..") && taken.insert(name.clone()))
    };
    paths.iter().filter_map(name).collect()
}

/// `name`, and then without end the same with a number before its extension.
fn numbered(name: &str) -> impl Iterator<Item = String> {
    let (stem, extension) = name.split_at(name.rfind('.').filter(|&dot| dot > 0).unwrap_or(name.len()));
    [name.to_owned()].into_iter().chain((1_u64..).map(move |number| format!("{stem}.{number}{extension}")))
}

/// `attempt` gives `None` for a name that is taken.
fn first_free<T>(name: &str, attempt: impl Fn(&str) -> io::Result<Option<T>>) -> io::Result<(String, T)> {
    let outcome = numbered(name).find_map(|name| Some(attempt(&name).transpose()?.map(|value| (name, value))));
    outcome.expect("the numbers never run out")
}

fn enter(parent: impl AsFd, name: &str) -> io::Result<Option<OwnedFd>> {
    match mkdirat(&parent, name, Mode::from(0o777)) {
        Ok(()) | Err(Errno::EXIST) => {}
        Err(error) => return Err(error.into()),
    }
    match openat(parent, name, OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()) {
        Ok(folder) => Ok(Some(folder)),
        Err(Errno::NOTDIR | Errno::LOOP) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

fn write(folder: impl AsFd, name: &str, bytes: &[u8]) -> io::Result<Option<()>> {
    let look = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    if let Ok(old) = openat(&folder, name, look, Mode::empty()).map(File::from) {
        if holds(&old, bytes)? {
            return Ok(Some(()));
        } else if is_as_saved(&old, name)? {
            unlinkat(&folder, name, AtFlags::empty())?;
        }
    }
    let create = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = match openat(&folder, name, create, Mode::from(0o666)) {
        Ok(file) => File::from(file),
        Err(Errno::EXIST) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    file.write_all(bytes)?;
    let _ = fsetxattr(&file, MARK, mark(&file, name, bytes)?.as_bytes(), XattrFlags::empty());
    Ok(Some(()))
}

fn holds(mut file: &File, bytes: &[u8]) -> io::Result<bool> {
    let (metadata, mut held) = (file.metadata()?, Vec::new());
    Ok(metadata.is_file()
        && metadata.len() == bytes.len() as u64
        && file.read_to_end(&mut held).is_ok()
        && held == bytes)
}

fn is_as_saved(mut file: &File, name: &str) -> io::Result<bool> {
    let (mut found, mut bytes) = ([0; 512], Vec::new());
    let Ok(length) = fgetxattr(file, MARK, &mut found[..]) else { return Ok(false) };
    file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
    Ok(found[..length] == *mark(file, name, &bytes)?.as_bytes())
}

/// A file that the user has edited, copied or renamed no longer fits its mark, and so has become the user's own.
fn mark(file: &File, name: &str, bytes: &[u8]) -> io::Result<String> {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    Ok(format!("{} {:x} {name}", file.metadata()?.ino(), hasher.finish()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_name_leads_out_of_the_folder_or_through_a_link() {
        let root = tempfile::tempdir().unwrap();
        let (out, private) = (root.path().join("out"), root.path().join("private"));
        [&out, &private].into_iter().try_for_each(fs::create_dir).unwrap();
        fs::write(private.join("key"), "secret").unwrap();
        for (link, target) in [("folder", ""), ("file.txt", "key"), ("dangling", "new")] {
            symlink(private.join(target), out.join(link)).unwrap();
        }
        let mut destination = Destination::new(Some(&out), None);
        let absolute = private.join("key");
        for name in ["", "/", "..", "../private/key", "a/../../x", "a//b", "./a", "a\0b", absolute.to_str().unwrap()] {
            assert!(destination.save(name, b"spoilt").is_err(), "{name}");
        }
        for (name, used) in [("folder/key", "folder.1/key"), ("file.txt", "file.1.txt"), ("dangling", "dangling.1")] {
            let saved = destination.save(name, b"new").unwrap();
            assert_eq!((saved.path, saved.is_renamed), (out.join(used), true));
            assert_eq!(fs::read(out.join(used)).unwrap(), b"new");
        }
        assert_eq!((fs::read(absolute).unwrap(), private.read_dir().unwrap().count()), (b"secret".into(), 1));
    }

    #[test]
    fn only_an_untouched_result_of_an_earlier_run_is_replaced() {
        let out = tempfile::tempdir().unwrap();
        let save = |text: &str| Destination::new(Some(out.path()), None).save("a.txt", text.as_bytes()).unwrap().path;
        let first = save("1");
        assert_eq!(save("1"), first);
        let has_marks = fgetxattr(File::open(&first).unwrap(), MARK, &mut [0; 512][..]).is_ok();
        assert_eq!(save("2") == first, has_marks);
        fs::write(&first, "3").unwrap();
        assert_eq!(fs::read(save("4")).unwrap(), b"4");
        assert_eq!(fs::read(first).unwrap(), b"3");
    }

    #[test]
    fn each_program_has_a_subfolder_of_its_own() {
        assert_eq!(subfolders(&["/hw/ann/main.cu", "/hw/bo/main.cu", "/hw/x.cu"]), ["ann-main", "bo-main", "x"]);
        assert_eq!(subfolders(&["a.cu", "../a.cu", "a.cpp", "...cu"])[..3], ["a", "a.1", "a.2"]);
        assert_eq!(subfolders(&["hw/a.cu"]), ["a"]);
    }
}
