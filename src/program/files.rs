//! The user's own source files, numbered as they are met. Code from any other file is a library's, and a finding points
//! at the user's frame that called it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use serde::{Deserialize, Serialize};

use crate::document::decode_source;
use crate::ptx::{file_and_line, line_code, without_dots};
use crate::rules::Site;
use crate::toolchain::code;
use crate::toolchain::program::SourceFile;

/// Parts of the paths of the compiler's and the toolkit's headers, of the libraries that projects bring their own copy
/// of, and of what nvcc and gpumem generate.
const NOT_USERS: [&str; 18] = [
    "/usr/include/",
    "/usr/local/include/",
    "/usr/local/cuda",
    "/include/c++/",
    "/lib/gcc/",
    "/sysroot/usr/",
    "/include/cccl/",
    "/include/crt/",
    "/include/cub/",
    "/include/thrust/",
    "/cub/cub/",
    "/thrust/thrust/",
    "/libcudacxx/include/",
    "tmpxft_",
    ".cudafe1.",
    ".fatbin.c",
    "/link.stub",
    "/gpumem-support",
];

#[derive(Serialize, Deserialize)]
pub enum Origin {
    /// They came with a request, and were built in a folder that is gone.
    Sent { built_in: PathBuf, files: Vec<SourceFile> },
    /// They lie where the debugging information says. Those within `root` are named from there.
    OnDisk { root: PathBuf },
}

pub struct Files {
    /// `None` for files that were sent, which are all known from the start.
    root: Option<PathBuf>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    all: Vec<&'static File>,
    /// By each path that has been asked about, and by the symbol of each function that stands for a file.
    numbers: HashMap<String, Option<usize>>,
}

pub struct File {
    /// What a report calls it.
    pub name: String,
    /// Code with no line information is known only by its function, which then stands for a file of one line.
    pub is_function: bool,
    path: PathBuf,
    text: OnceLock<Option<String>>,
    bare: OnceLock<String>,
}

impl Files {
    /// They last as long as the process.
    pub fn new(origin: Origin) -> &'static Self {
        let mut known = Known::default();
        let root = match origin {
            Origin::OnDisk { root } => Some(root),
            Origin::Sent { built_in, files } => {
                for SourceFile { name, text } in files {
                    let path = built_in.join(&name);
                    known.add(&path.to_string_lossy(), File { text: Some(text).into(), ..File::new(name, &path) });
                }
                None
            }
        };
        Box::leak(Box::new(Self { root, known: Mutex::new(known) }))
    }

    pub fn are_on_disk(&self) -> bool {
        self.root.is_some()
    }

    /// `None` unless it is the user's.
    pub fn number_of(&self, path: &str) -> Option<usize> {
        let (path, mut known) = (without_dots(path), self.known());
        if let Some(&number) = known.numbers.get(&path) {
            return number;
        }
        let root = self.root.as_ref()?;
        if !is_users(&path) {
            known.numbers.insert(path, None);
            return None;
        }
        let name = Path::new(&path).strip_prefix(root).unwrap_or(path.as_ref()).to_string_lossy().into_owned();
        Some(known.add(&path, File::new(name, path.as_ref())))
    }

    /// For a function with no line information. Files that were sent are all built with it.
    pub fn number_of_function(&self, symbol: &str, name: impl FnOnce() -> String) -> Option<usize> {
        let mut known = self.root.is_some().then(|| self.known())?;
        let function = || File { is_function: true, text: None.into(), ..File::new(name(), "".as_ref()) };
        known.numbers.get(symbol).copied().unwrap_or_else(|| Some(known.add(symbol, function())))
    }

    /// A header that has only macros is named by no debugging information, so it is looked for beside the files that are.
    pub fn with_their_headers(&self, mut numbers: Vec<usize>) -> Vec<usize> {
        let mut folders = Vec::from_iter(self.all().into_iter().filter_map(|file| file.path.parent()));
        folders.sort_unstable();
        folders.dedup();
        let mut unread = numbers.clone();
        while let Some(file) = unread.pop().and_then(|number| self.get(number)) {
            for name in code::includes(file.text().unwrap_or_default()) {
                let places = file.path.parent().into_iter().chain(folders.iter().copied()).map(|it| it.join(name));
                let mut headers = places.filter(|path| !self.are_on_disk() || path.is_file());
                let header = headers.find_map(|path| self.number_of(&path.to_string_lossy()));
                if let Some(header) = header.filter(|header| !numbers.contains(header)) {
                    numbers.push(header);
                    unread.push(header);
                }
            }
        }
        numbers
    }

    pub fn get(&self, number: usize) -> Option<&'static File> {
        self.known().all.get(number).copied()
    }

    pub fn all(&self) -> Vec<&'static File> {
        self.known().all.clone()
    }

    /// As a message names it.
    pub fn describe(&self, site: Site) -> String {
        let (number, line) = file_and_line(site.line());
        match self.get(number).filter(|_| line != 0) {
            None => "a library's code".into(),
            Some(file) if file.is_function => format!("a line of `{}`", file.name),
            Some(_) if number == 0 && !self.are_on_disk() => format!("line {line}"),
            Some(file) => format!("line {line} of {}", file.name),
        }
    }

    /// For a line whose stack is not known.
    pub fn function_at(&self, site: Site) -> String {
        match file_and_line(site.line()) {
            (number, line) if let Some(file) = self.get(number) => match file.is_function {
                true => file.name.clone(),
                false => code::function_at(file.bare(), line).into(),
            },
            _ => String::new(),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The line that stands for the whole of a function.
pub fn line_of_function(number: usize) -> u32 {
    line_code(number, 1)
}

fn is_users(path: &str) -> bool {
    let is_of_toolkit = |folder: &Path| folder.join("cuda_runtime_api.h").exists() && folder.join("cuda.h").exists();
    path.starts_with('/')
        && !path.ends_with('>')
        && !NOT_USERS.iter().any(|part| path.contains(part))
        && !Path::new(path).ancestors().skip(1).any(is_of_toolkit)
}

impl Known {
    fn add(&mut self, key: &str, file: File) -> usize {
        self.numbers.insert(key.into(), Some(self.all.len()));
        self.all.push(Box::leak(Box::new(file)));
        self.all.len() - 1
    }
}

impl File {
    fn new(name: String, path: &Path) -> Self {
        Self { name, is_function: false, path: path.into(), text: OnceLock::new(), bare: OnceLock::new() }
    }

    /// `None` if it cannot be read, as when the program was built on another machine.
    pub fn text(&self) -> Option<&str> {
        let read = || Some(decode_source(&std::fs::read(&self.path).ok()?).ok()?.into_owned());
        self.text.get_or_init(read).as_deref()
    }

    /// As `code::bare` leaves it.
    pub fn bare(&self) -> &str {
        self.bare.get_or_init(|| code::bare(self.text().unwrap_or_default()))
    }
}
