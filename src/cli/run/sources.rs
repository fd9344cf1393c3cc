//! Reads users' files up to a limit, gathers those that go with a program, and names them as the server needs:
//! relative, with no `..`. No preprocessor runs, so following one `#include` too many must do no harm.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use crate::cli::remark::File;
use crate::document;
use crate::toolchain::Include;
use crate::toolchain::program::{HEADERS, MAX_DATA_BYTES, SOURCES};
use crate::units::Bytes;

/// Above any server's limit, which the server itself reports.
const MAX_FILES: usize = 1000;

/// What the command line adds to every program.
pub struct Given {
    here: PathBuf,
    /// From `--with`: each path, and its bytes.
    files: Vec<(PathBuf, Vec<u8>)>,
    /// From `-I`.
    folders: Vec<PathBuf>,
    other_options: Vec<String>,
}

pub struct Gathered<'a> {
    /// The code. The first is the program itself.
    pub files: Vec<File>,
    /// By the name that the server is to give each. One that is code too is sent as it is here.
    pub data: BTreeMap<String, &'a [u8]>,
    pub options: Vec<String>,
}

/// A file of code, before the folder that holds them all is known.
struct Placed {
    /// Where it was read from.
    path: PathBuf,
    /// Where the compiler will look for it. Absolute.
    place: PathBuf,
    text: String,
}

impl Given {
    pub fn read(paths: &[PathBuf], options: &[String]) -> Result<Self, String> {
        let here = std::env::current_dir().map_err(|error| format!("cannot find the current folder: {error}"))?;
        let files = paths.iter().map(|path| Ok((path.clone(), read_data(path)?))).collect::<Result<_, String>>()?;
        let (mut folders, mut other_options) = (Vec::new(), Vec::new());
        let mut options = options.iter();
        while let Some(option) = options.next() {
            match option.strip_prefix("-I") {
                Some("") => folders.extend(options.next().map(PathBuf::from)),
                Some(folder) => folders.push(folder.into()),
                None => other_options.push(option.clone()),
            }
        }
        // The server has the toolkit's headers and the system's.
        folders.retain(|folder| ["cuda_runtime.h", "stdio.h"].iter().all(|header| !folder.join(header).exists()));
        Ok(Self { here, files, folders, other_options })
    }

    /// With no `path`, the program is taken to be in the current folder.
    pub fn gather(&self, label: &str, path: Option<&Path>, source: &str) -> Result<Gathered<'_>, String> {
        let main = path.unwrap_or(Path::new("main.cu"));
        let placed = |path: &Path, text: &str| Placed { path: path.into(), place: self.place(path), text: text.into() };
        let mut code = vec![placed(main, source)];
        for (path, bytes) in self.files.iter().filter(|(path, _)| is_source(path)) {
            if code.iter().all(|file| tidy(&self.here.join(&file.path)) != tidy(&self.here.join(path))) {
                code.push(placed(path, &as_code(path, bytes)?));
            }
        }
        self.add_included(&mut code)?;

        let is_used = |folder: &PathBuf| code.iter().any(|file| file.place.starts_with(folder));
        let folders = Vec::from_iter(self.folders.iter().map(|folder| self.place(folder)).filter(is_used));
        let places = Vec::from_iter(code.iter().map(|file| &file.place).chain(&folders));
        let holds_all = |folder: &&Path| places.iter().all(|place| place.starts_with(folder));
        let root = code[0].place.ancestors().skip(1).find(holds_all).unwrap_or(Path::new("/")).to_owned();
        let name = |place: &Path| place.strip_prefix(&root).unwrap_or(place).display().to_string();

        let named =
            |file: Placed| File { name: name(&file.place), label: label_of(&tidy(&file.path)), text: file.text };
        let mut files = Vec::from_iter(code.into_iter().map(named));
        files[0].label = label.into();
        let mut data = BTreeMap::new();
        for (path, bytes) in self.files.iter().filter(|(path, _)| !is_source(path)) {
            let (name, label) = (data_name(path), label_of(&tidy(path)));
            if is_code(path) {
                if files.iter().all(|file| file.label != label && file.name != name) {
                    files.push(File { name, label, text: as_code(path, bytes)? });
                }
            } else if name != files[0].name && data.insert(name.clone(), &bytes[..]).is_some_and(|old| old != bytes) {
                return Err(format!("two different files of --with would both be `{name}` in the program's folder"));
            }
        }
        let mut options = self.other_options.clone();
        options.extend(folders.iter().map(|folder| format!("-I./{}", name(folder))));
        Ok(Gathered { files, data, options })
    }

    fn place(&self, path: &Path) -> PathBuf {
        plain_path(&self.here.join(path))
    }

    fn add_included(&self, code: &mut Vec<Placed>) -> Result<(), String> {
        let home = self.here.join(&code[0].path).with_file_name(".").canonicalize().ok();
        let mut next = 0;
        while let Some(includer) = code.get(next) {
            let found = relative_includes(&includer.text).filter_map(|it| self.find(&it, includer, home.as_deref()));
            for (path, place) in Vec::from_iter(found) {
                if code.iter().all(|file| file.place != place) {
                    let given = self.files.iter().find(|(given, _)| *given == path);
                    let text = given.map_or_else(|| read_code(&path), |(_, bytes)| as_code(&path, bytes))?;
                    code.push(Placed { path, place, text });
                }
                if code.len() > MAX_FILES {
                    return Err(format!("it includes over {MAX_FILES} files"));
                }
            }
            next += 1;
        }
        Ok(())
    }

    /// Its path and its place. One that is not found may be the toolkit's, or under a false `#if`.
    fn find(&self, include: &Include, includer: &Placed, home: Option<&Path>) -> Option<(PathBuf, PathBuf)> {
        let name = include.name;
        let beside =
            include.is_quoted.then(|| (includer.path.with_file_name(name), includer.place.with_file_name(name)));
        // What the user gave wins, so that a grader's header replaces each student's copy.
        let given = beside.clone().and_then(|(_, place)| {
            self.files.iter().find(|(path, _)| path.ends_with(name)).map(|(path, _)| (path.clone(), place))
        });
        let in_folders = self.folders.iter().map(|folder| (folder.join(name), self.place(folder).join(name)));
        let (path, place) =
            given.or_else(|| beside.into_iter().chain(in_folders).find(|(path, _)| may_send(path, home)))?;
        Some((path, tidy(&place)))
    }
}

/// The program may be a stranger's, and can print what it is sent. So beyond its own folder it gets only C++.
fn may_send(path: &Path, home: Option<&Path>) -> bool {
    let Ok(real) = path.canonicalize() else { return false };
    let within_home = home.and_then(|home| real.strip_prefix(home).ok());
    real.is_file() && (is_code(&real) || within_home.is_some_and(|rest| !rest.iter().any(is_hidden)))
}

pub fn is_source(path: &Path) -> bool {
    has_extension(path, &SOURCES)
}

pub fn is_code(path: &Path) -> bool {
    is_source(path) || has_extension(path, &HEADERS)
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

pub fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

pub fn relative_includes(text: &str) -> impl Iterator<Item = Include<'_>> {
    document::lines(text).filter_map(Include::on).filter(|include| !include.name.starts_with('/'))
}

pub fn mentions_main(text: &str) -> bool {
    text.match_indices("main").any(|(at, word)| {
        text[..at].ends_with(char::is_whitespace) && text[at + word.len()..].trim_start().starts_with('(')
    })
}

/// Takes out `.`, and `..` where it can.
fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        match (part, tidied.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(tidied.pop()),
            _ => tidied.push(part),
        }
    }
    tidied
}

/// nvcc puts names into shell commands, so a server refuses ones such as `a,b.cu`. `path` is absolute.
fn plain_path(path: &Path) -> PathBuf {
    let mut plain = PathBuf::from("/");
    for part in tidy(path).iter().skip(1) {
        let part = part.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric() && !"_.+-".contains(c), "_");
        let is_refused = part.starts_with(['.', '-']) || part.starts_with("gpumem-");
        plain.push(if is_refused { format!("_{part}") } else { part });
    }
    plain
}

/// As typed, so that the program finds it as if it ran here. A file from elsewhere keeps only its own name.
fn data_name(path: &Path) -> String {
    let path = tidy(path);
    let is_below = path.components().all(|part| matches!(part, Component::Normal(_)));
    path.file_name().filter(|_| !is_below).map_or(path.as_path(), Path::new).display().to_string()
}

/// Above any server's limit, which the server itself reports.
const MAX_BYTES: u64 = 16 << 20;

/// `-` is standard input.
pub fn label_of(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string() }
}

/// For code and scenarios. It stops just past their limit, which `decode` then reports.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>, String> {
    read_start(path, MAX_BYTES + 1)
}

/// Byte for byte.
pub fn read_data(path: &Path) -> Result<Vec<u8>, String> {
    let bytes = read_start(path, MAX_DATA_BYTES + 1)?;
    if bytes.len() as u64 > MAX_DATA_BYTES {
        return Err(cannot_read(
            path,
            format!("it is over the limit of {} for a program's data", Bytes(MAX_DATA_BYTES)),
        ));
    }
    Ok(bytes)
}

fn read_start(path: &Path, most_bytes: u64) -> Result<Vec<u8>, String> {
    let read = || {
        let source: Box<dyn Read> =
            if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(most_bytes).read_to_end(&mut bytes).map(|_| bytes)
    };
    read().map_err(|error| cannot_read(path, error))
}

fn read_code(path: &Path) -> Result<String, String> {
    as_code(path, &read_bytes(path)?)
}

pub fn as_code(path: &Path, bytes: &[u8]) -> Result<String, String> {
    decode(bytes).map_err(|why| cannot_read(path, why))
}

pub fn cannot_read(path: &Path, why: impl std::fmt::Display) -> String {
    format!("cannot read {}: {why}", label_of(path))
}

pub fn decode(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(format!("it is over the limit of {MAX_BYTES} bytes"));
    }
    document::decode_source(bytes).map(String::from).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {

    use super::*;

    /// The first of `files` is the program. Gives the names sent, each with its text if that is one word, then the options.
    fn sent(files: &[(&str, &str)], with: &[&str], include_folders: &[&str]) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &&str| root.path().join(name);
        for (name, text) in files {
            std::fs::create_dir_all(at(name).parent().unwrap()).and_then(|()| std::fs::write(at(name), text)).unwrap();
        }
        std::os::unix::fs::symlink("key", at(&"link.h")).unwrap();
        let options = Vec::from_iter(include_folders.iter().map(|name| format!("-I{}", at(name).display())));
        let given = Given::read(&Vec::from_iter(with.iter().map(at)), &options).unwrap();
        let Gathered { mut files, data, options } = given.gather("label", Some(&at(&files[0].0)), files[0].1).unwrap();
        for (name, bytes) in data {
            files.push(File { name, label: String::new(), text: String::from_utf8(bytes.into()).unwrap() });
        }
        let describe = |File { name, text, .. }| match text.is_empty() || text.contains(' ') {
            true => name,
            false => format!("{name}: {text}"),
        };
        files.into_iter().map(describe).chain(options).collect()
    }

    #[test]
    fn includes_are_followed_down_up_and_round_a_circle() {
        let files = [
            ("hw/a/main.cu", "#include \"inc/one.h\"\n#include \"cuda.h\"\n#include \"table.txt\"\n#include <other.h>"),
            ("hw/a/inc/one.h", "#include \"../../common/two.h\""),
            ("hw/a/table.txt", ""),
            ("hw/a/other.h", ""),
            ("hw/common/two.h", "#include \"../a/./inc/one.h\""),
        ];
        assert_eq!(sent(&files, &[], &[]), ["a/main.cu", "a/inc/one.h", "a/table.txt", "common/two.h"]);
    }

    #[test]
    fn a_program_cannot_ask_for_private_files() {
        let source = "#include \"../key\"\n#include \"../link.h\"\n#include \".env\"\n#include \".\"";
        assert_eq!(sent(&[("a/main.cu", source), ("key", "secret"), ("a/.env", "secret")], &[], &[]), ["main.cu"]);
    }

    #[test]
    fn given_files_go_where_the_program_looks_for_them() {
        let files = [
            ("ann lee/main.cu", "#include \"sizes.h\""),
            ("ann lee/sizes.h", "hers"),
            ("staff/sizes.h", "ours"),
            ("staff/util.cu", ""),
            ("staff/in.dat", "1"),
        ];
        let with = ["staff/sizes.h", "staff/in.dat", "staff/util.cu", "ann lee/main.cu"];
        assert_eq!(
            sent(&files, &with, &[]),
            ["ann_lee/main.cu", "staff/util.cu", "ann_lee/sizes.h: ours", "in.dat: 1"]
        );
    }

    #[test]
    fn include_folders_are_searched_but_not_the_toolkits() {
        let main = ("src/main.cu", "#include <cuda_runtime.h>\n#include <helper.h>");
        let files = [main, ("Common/helper.h", ""), ("cuda/cuda_runtime.h", "")];
        assert_eq!(sent(&files, &[], &["cuda", "unused", "Common"]), ["src/main.cu", "Common/helper.h", "-I./Common"]);
    }

    #[test]
    fn relative_includes_are_read_however_they_are_spaced() {
        let text = "#include \"a.h\"\r\n  #\u{a0}include\"../b c.h\" // \"x\"\n#include <d>\n// #include \"e\"\n#include \"/f.h\"";
        let found = Vec::from_iter(relative_includes(text).map(|include| (include.name, include.is_quoted)));
        assert_eq!(found, [("a.h", true), ("../b c.h", true), ("d", false)]);
    }

    #[test]
    fn awkward_paths_become_plain_names() {
        assert_eq!(plain_path(Path::new("/../.a/x/../-b/Lösung (1).cu")), Path::new("/_.a/_-b/L_sung__1_.cu"));
        assert_eq!(["./data/in", "../data/in", "/data/in"].map(Path::new).map(data_name), ["data/in", "in", "in"]);
    }
}
