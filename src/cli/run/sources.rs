//! Gathers the files that go with a program, and names them as the server needs: relative, with no `..`.

use std::path::{Component, Path, PathBuf};

use super::{includes, text};

/// Above any server's limit, which the server itself reports.
const MOST_FILES: usize = 1000;

/// One that `--with` names.
pub struct Extra {
    pub path: PathBuf,
    pub text: String,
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

/// The first is the program itself. With no `path` it is taken to be in the current folder.
pub fn gather(label: &str, path: Option<&Path>, source: &str, extras: &[Extra]) -> Result<Vec<File>, String> {
    let here = std::env::current_dir().map_err(|error| format!("cannot find the current folder: {error}"))?;
    let path = path.unwrap_or(Path::new("main.cu"));
    let mut place = tidy(&here.join(path));
    if !includes::is_source(&place) {
        place.add_extension("cu");
    }
    let mut code = vec![Placed { path: path.into(), place, text: source.into() }];
    for Extra { path, text } in extras.iter().filter(|extra| includes::is_code(&extra.path)) {
        let place = tidy(&here.join(path));
        if includes::is_source(path) && code.iter().all(|file| file.place != place) {
            code.push(Placed { path: path.clone(), place, text: text.clone() });
        }
    }
    add_included(&mut code, extras)?;

    let holds_all = |folder: &&Path| code.iter().all(|file| file.place.starts_with(folder));
    let root = code[0].place.ancestors().skip(1).find(holds_all).unwrap_or(Path::new("/")).to_owned();
    let named = |Placed { path, place, text }| {
        let name = place.strip_prefix(&root).unwrap_or(&place).display().to_string();
        File { name, label: tidy(&path).display().to_string(), text }
    };
    let mut files = Vec::from_iter(code.into_iter().map(named));
    files[0].label = label.into();
    for extra in extras.iter().filter(|extra| !includes::is_source(&extra.path)) {
        let name = data_name(&extra.path);
        if files.iter().all(|file| file.name != name) {
            files.push(File { name, label: text::label(&extra.path), text: extra.text.clone() });
        }
    }
    Ok(files)
}

/// A name that is not found is left to the compiler: it may be the toolkit's, or under a false `#if`.
fn add_included(code: &mut Vec<Placed>, extras: &[Extra]) -> Result<(), String> {
    let home = Path::new(".").join(&code[0].path).with_file_name(".").canonicalize().ok();
    let mut next = 0;
    while let Some(includer) = code.get(next) {
        let beside =
            |name: &str| (name.to_owned(), includer.path.with_file_name(name), includer.place.with_file_name(name));
        for (name, path, place) in Vec::from_iter(includes::quoted(&includer.text).map(beside)) {
            let place = tidy(&place);
            if code.iter().any(|file| file.place == place) {
                continue;
            }
            // What the user gave wins, so that a grader's header replaces each student's copy.
            if let Some(extra) = extras.iter().find(|extra| extra.path.ends_with(&name)) {
                code.push(Placed { path: extra.path.clone(), place, text: extra.text.clone() });
            } else if may_send(&path, home.as_deref()) {
                code.push(Placed { text: text::read(&path)?, path, place });
            }
            if code.len() > MOST_FILES {
                return Err(format!("it includes over {MOST_FILES} files"));
            }
        }
        next += 1;
    }
    Ok(())
}

/// The program may be a stranger's, and can print what it is sent. So beyond its own folder it gets only C++.
fn may_send(path: &Path, home: Option<&Path>) -> bool {
    let Ok(real) = path.canonicalize() else { return false };
    let within_home = home.and_then(|home| real.strip_prefix(home).ok());
    real.is_file()
        && (includes::is_code(&real) || within_home.is_some_and(|rest| !rest.iter().any(includes::is_hidden)))
}

/// As typed, so that the program finds it as if it ran here. A file from elsewhere keeps only its own name.
fn data_name(path: &Path) -> String {
    let path = tidy(path);
    let is_below = path.components().all(|part| matches!(part, Component::Normal(_)));
    path.file_name().filter(|_| !is_below).map_or(path.as_path(), Path::new).display().to_string()
}

/// Takes out `.`, and `..` where it can, without asking the file system.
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The first of `files` is the program. Gives each gathered file's name and text.
    fn gathered(files: &[(&str, &str)], extras: &[(&str, &str)]) -> Vec<(String, String)> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, text)).unwrap();
        }
        std::os::unix::fs::symlink("key", root.path().join("link.h")).unwrap();
        let extra = |&(name, text): &(&str, &str)| Extra { path: root.path().join(name), text: text.into() };
        let extras = Vec::from_iter(extras.iter().map(extra));
        let files = gather("label", Some(&root.path().join(files[0].0)), files[0].1, &extras).unwrap();
        files.into_iter().map(|file| (file.name, file.text)).collect()
    }

    fn names(files: &[(&str, &str)], extras: &[(&str, &str)]) -> Vec<String> {
        gathered(files, extras).into_iter().map(|(name, _)| name).collect()
    }

    #[test]
    fn includes_are_followed_down_up_and_round_a_circle() {
        let files = [
            ("hw/a/main.cu", "#include \"inc/one.h\"\n#include \"cuda.h\"\n#include \"table.txt\""),
            ("hw/a/inc/one.h", "#include \"../../common/two.h\""),
            ("hw/a/table.txt", ""),
            ("hw/a/unused.h", ""),
            ("hw/common/two.h", "#include \"../a/./inc/one.h\""),
        ];
        assert_eq!(names(&files, &[]), ["a/main.cu", "a/inc/one.h", "a/table.txt", "common/two.h"]);
    }

    #[test]
    fn a_program_cannot_ask_for_private_files() {
        let source = "#include \"../key\"\n#include \"../link.h\"\n#include \".env\"\n#include \".\"";
        assert_eq!(names(&[("a/main.cu", source), ("key", "secret"), ("a/.env", "secret")], &[]), ["main.cu"]);
    }

    #[test]
    fn given_files_go_where_the_program_looks_for_them() {
        let files = [("ann/paste.txt", "#include \"sizes.h\""), ("ann/sizes.h", "hers")];
        let sent = gathered(&files, &[("staff/sizes.h", "ours"), ("staff/in.dat", "1")]);
        let wanted = [("paste.txt.cu", files[0].1), ("sizes.h", "ours"), ("in.dat", "1")];
        assert_eq!(sent, wanted.map(|(name, text)| (name.to_owned(), text.to_owned())));
        assert_eq!(names(&[("src/main.cu", "")], &[("lib/util.cu", "")]), ["src/main.cu", "lib/util.cu"]);
        assert_eq!(data_name(Path::new("./data/in.dat")), "data/in.dat");
    }
}
