//! Gathers the files that go with a program, and names them as the server needs: relative, with no `..`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::includes;
use super::paths::{data_name, plain, tidy};
use super::text;
use crate::toolchain::Include;

/// Above any server's limit, which the server itself reports.
const MOST_FILES: usize = 1000;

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

pub struct File {
    /// What the server calls it.
    pub name: String,
    /// What the user calls it.
    pub label: String,
    pub text: String,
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
        let files =
            paths.iter().map(|path| Ok((path.clone(), text::read_data(path)?))).collect::<Result<_, String>>()?;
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
        for (path, bytes) in self.files.iter().filter(|(path, _)| includes::is_source(path)) {
            if code.iter().all(|file| tidy(&self.here.join(&file.path)) != tidy(&self.here.join(path))) {
                code.push(placed(path, &text::as_code(path, bytes)?));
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
            |file: Placed| File { name: name(&file.place), label: text::label(&tidy(&file.path)), text: file.text };
        let mut files = Vec::from_iter(code.into_iter().map(named));
        files[0].label = label.into();
        let mut data = BTreeMap::new();
        for (path, bytes) in self.files.iter().filter(|(path, _)| !includes::is_source(path)) {
            let (name, label) = (data_name(path), text::label(&tidy(path)));
            if includes::is_code(path) {
                if files.iter().all(|file| file.label != label && file.name != name) {
                    files.push(File { name, label, text: text::as_code(path, bytes)? });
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
        plain(&self.here.join(path))
    }

    fn add_included(&self, code: &mut Vec<Placed>) -> Result<(), String> {
        let home = self.here.join(&code[0].path).with_file_name(".").canonicalize().ok();
        let mut next = 0;
        while let Some(includer) = code.get(next) {
            let found = includes::all(&includer.text).filter_map(|it| self.find(&it, includer, home.as_deref()));
            for (path, place) in Vec::from_iter(found) {
                if code.iter().all(|file| file.place != place) {
                    let given = self.files.iter().find(|(given, _)| *given == path);
                    let text = given.map_or_else(|| text::read(&path), |(_, bytes)| text::as_code(&path, bytes))?;
                    code.push(Placed { path, place, text });
                }
                if code.len() > MOST_FILES {
                    return Err(format!("it includes over {MOST_FILES} files"));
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
    real.is_file()
        && (includes::is_code(&real) || within_home.is_some_and(|rest| !rest.iter().any(includes::is_hidden)))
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
}
