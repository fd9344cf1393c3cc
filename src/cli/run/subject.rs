//! From the arguments to what is run: tells programs, scenarios and experiments apart, and opens folders.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::{save, sources};
use crate::cli::terminal;
use crate::scenario::catalogue::{self, Experiment};
use crate::scenario::limits;
use crate::toolchain::program::looks_like_cpp;

pub struct Subject {
    /// What messages call it.
    pub label: String,
    pub content: Content,
}

pub enum Content {
    /// The label is its name.
    Experiment,
    ExperimentFile(Box<Experiment>),
    Scenario(Vec<u8>),
    /// Standard input has no path.
    Program {
        path: Option<PathBuf>,
        text: String,
    },
    /// It stops only itself.
    Unreadable(String),
}

impl Subject {
    pub fn is_program(&self) -> bool {
        matches!(self.content, Content::Program { .. })
    }

    fn unreadable(path: &Path, why: String) -> Self {
        Self { label: sources::label_of(path), content: Content::Unreadable(why) }
    }
}

/// Gives at least one for each argument. `parts` belong to programs, so a folder does not offer them as programs.
pub fn find_all(arguments: &[PathBuf], parts: &[PathBuf]) -> Vec<Subject> {
    let mut subjects = Vec::new();
    for path in arguments {
        if is_folder(path) {
            subjects.extend(programs_in(path, parts));
        } else if is_name(path) && (path.is_dir() || !path.exists()) {
            subjects.push(Subject { label: sources::label_of(path), content: Content::Experiment });
        } else {
            subjects.push(read(path));
        }
    }
    subjects
}

/// An experiment wins over a folder of its name, which `NAME/` still reaches.
pub fn is_folder(path: &Path) -> bool {
    path != Path::new("-") && path.is_dir() && !catalogue::built_in().iter().any(|it| path.to_str() == Some(&it.name))
}

/// A teacher's experiment may have any name that a file can.
fn is_name(path: &Path) -> bool {
    let is_bare = path.to_str().is_some_and(|text| text.starts_with(char::is_alphanumeric) && !text.contains('/'));
    is_bare && !sources::is_code(path) && !is_document(path)
}

fn is_document(path: &Path) -> bool {
    sources::has_extension(path, &["yaml", "yml", "json"])
}

/// `gpumem run` builds single programs itself, and these need their own build.
fn pointer_to_exec(path: &Path) -> Option<String> {
    let shown = path.display();
    if !path.is_dir() {
        let mut start = [0; 4];
        path.is_file().then(|| std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)));
        let command = if path.components().count() == 1 { format!("./{shown}") } else { shown.to_string() };
        return (start == *b"\x7fELF")
            .then(|| format!("{shown} is a built program; check it with `gpumem exec -- {command}`"));
    }
    let has = |names: &[&str]| names.iter().any(|name| path.join(name).is_file());
    let how = if has(&["CMakeLists.txt"]) {
        "sh -c 'cmake -B build && cmake --build build && ctest --test-dir build'"
    } else {
        has(&["Makefile", "makefile", "GNUmakefile"]).then_some("make test")?
    };
    Some(format!("{shown} is a project with a build of its own; check it there, as with `gpumem exec -- {how}`"))
}

fn read(path: &Path) -> Subject {
    if let Some(why) = pointer_to_exec(path) {
        return Subject::unreadable(path, why);
    }
    match sources::read_bytes(path)
        .and_then(|bytes| classify(path, bytes).map_err(|why| sources::cannot_read(path, why)))
    {
        Ok(content) => Subject { label: sources::label_of(path), content },
        Err(why) => Subject::unreadable(path, why),
    }
}

fn classify(path: &Path, bytes: Vec<u8>) -> Result<Content, String> {
    if !sources::is_code(path) && Experiment::is_in(&bytes) {
        return Ok(Content::ExperimentFile(Box::new(Experiment::parse("", &bytes)?)));
    }
    let text = sources::decode(&bytes);
    let is_named_as_document = is_document(path);
    if sources::is_code(path) || (!is_named_as_document && text.as_deref().is_ok_and(looks_like_cpp)) {
        return Ok(Content::Program { path: (path != Path::new("-")).then(|| path.into()), text: text? });
    }
    let most = limits::TEXT.most;
    if bytes.len() as u64 > most {
        return Err(format!("it is over the limit of {most} bytes for a scenario"));
    }
    Ok(Content::Scenario(bytes))
}

/// Links are not followed, since a folder of strangers' work could point anywhere.
fn programs_in(folder: &Path, parts: &[PathBuf]) -> Vec<Subject> {
    let is_left_out = |name: &OsStr| sources::is_hidden(name) || name == save::DEFAULT_FOLDER;
    let is_shown = |entry: &DirEntry| entry.depth() == 0 || !is_left_out(entry.file_name());
    let mut subjects = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_shown) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && sources::has_extension(entry.path(), &["cu"]) => {
                subjects.push(read(entry.path().strip_prefix(".").unwrap_or(entry.path())));
            }
            Ok(_) => {}
            Err(error) => subjects.push(Subject::unreadable(error.path().unwrap_or(folder), error.to_string())),
        }
    }
    drop_parts(&mut subjects, parts);
    // A course may keep a Makefile beside its single programs, and those can still be run one by one.
    let is_whole = |it: &Subject| matches!(&it.content, Content::Program { text, .. } if sources::mentions_main(text));
    if let Some(why) = pointer_to_exec(folder) {
        if subjects.is_empty() || !subjects.iter().all(is_whole) {
            return vec![Subject::unreadable(folder, why)];
        }
        terminal::warn(&why);
    }
    if subjects.is_empty() {
        subjects.push(Subject::unreadable(folder, format!("there is no .cu program in {}", folder.display())));
    }
    subjects
}

/// A file of kernels that a neighbour includes is no program by itself.
fn drop_parts(subjects: &mut Vec<Subject>, parts: &[PathBuf]) {
    let given: HashSet<PathBuf> = parts.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let mut included = HashSet::new();
    for subject in subjects.iter() {
        if let Content::Program { path: Some(path), text } = &subject.content {
            included.extend(
                sources::relative_includes(text).filter_map(|it| path.with_file_name(it.name).canonicalize().ok()),
            );
        }
    }
    subjects.retain(|subject| match &subject.content {
        Content::Program { path: Some(path), text } => !path
            .canonicalize()
            .is_ok_and(|path| given.contains(&path) || (included.contains(&path) && !sources::mentions_main(text))),
        _ => true,
    });
}
