//! Follows `.loc` directives, to know which of the user's lines each instruction belongs to, and through which inlined
//! calls it got there.

use std::collections::{HashMap, HashSet};

use super::syntax::{Frame, Location, line_code};
use super::tokens::{Token, Tokens};

/// A file's number in the PTX, a line and a column.
pub type Position = [u64; 3];

/// One of the user's files: its number for `line_code`, and how its path ends. Code with no line information has none,
/// so there a function's symbol may stand for one, and all of that function is then its line 1.
pub type UsersFile<'a> = (usize, &'a str);

#[derive(Default)]
pub struct Lines<'a> {
    users_files: Vec<(usize, String)>,
    /// By its number in the text that is being read.
    files: HashMap<u64, File>,
    /// The names of inlined functions, by their labels.
    names: HashMap<&'a str, String>,
    /// The function whose body is being read.
    function: &'a str,
    /// What each position last stood for.
    seen: HashMap<Position, Location>,
    numbers: HashMap<Frame, u32>,
    pub frames: Vec<Frame>,
    /// The user's lines that stand for code of Thrust, CUB or cooperative groups.
    pub library_lines: HashSet<u32>,
    pub location: Location,
}

#[derive(Clone, Copy, PartialEq)]
enum File {
    Users(usize),
    CooperativeGroups,
    AsyncCopies,
    Algorithms,
}

impl<'a> Lines<'a> {
    pub fn new(users_files: &[UsersFile]) -> Self {
        Self {
            users_files: users_files.iter().map(|&(number, name)| (number, name.into())).collect(),
            ..Self::default()
        }
    }

    pub fn begin_text(&mut self, text: &'a str) {
        let kind = |path: &str| {
            let has = |parts: &[&str]| parts.iter().any(|part| path.contains(part));
            match self.users_files.iter().find(|(_, name)| path.ends_with(name)) {
                Some(&(number, _)) => Some(File::Users(number)),
                None if has(&["/cuda_pipeline", "memcpy_async", "/cooperative_groups/details/async.h"]) => {
                    Some(File::AsyncCopies)
                }
                None if has(&["/cooperative_groups.h", "/cooperative_groups/"]) => Some(File::CooperativeGroups),
                None => has(&["/thrust/", "/cub/"]).then_some(File::Algorithms),
            }
        };
        self.files = files(text).filter_map(|(number, path)| Some((number, kind(&path)?))).collect();
        self.names = if self.users_files.is_empty() { HashMap::new() } else { names(text) };
        self.seen.clear();
    }

    pub fn begin_function(&mut self, symbol: &'a str) {
        (self.function, self.location) = (symbol, Location::default());
        if let Some(&(number, _)) = self.users_files.iter().find(|(_, name)| name == symbol) {
            self.location = self.enter(symbol.into(), line_code(number, 1), 0);
        }
    }

    /// `inlined` has the label of the function's name, and the position of its call.
    pub fn go_to(&mut self, position @ [file, line, _]: Position, inlined: Option<(&str, Position)>) {
        let caller = inlined.and_then(|(_, at)| self.seen.get(&at).copied().or_else(|| self.plain(at)));
        let file = self.files.get(&file).copied();
        if let (Some(File::Users(number)), 1..) = (file, line) {
            let function = match inlined {
                Some((label, _)) => self.names.get(label).cloned().unwrap_or_default(),
                None => self.function.into(),
            };
            self.location = self.enter(function, line_code(number, line as u32), caller.map_or(0, |it| it.frame));
        } else {
            // The compiler's own code has line 0, and belongs with what came before it.
            self.location = caller.unwrap_or(self.location);
        }
        self.location.is_in_cooperative_groups |= file == Some(File::CooperativeGroups);
        self.location.is_in_async_copy |= file == Some(File::AsyncCopies);
        self.location.is_in_algorithm |= file == Some(File::Algorithms);
        self.seen.insert(position, self.location);
    }

    pub fn note_instruction(&mut self, opcode: &str) {
        let Location { line, is_in_cooperative_groups, is_in_async_copy, is_in_algorithm, .. } = self.location;
        let is_of_library = is_in_cooperative_groups || is_in_async_copy || is_in_algorithm;
        if is_of_library && ["ld", "st", "atom", "red"].contains(&opcode) {
            self.library_lines.insert(line);
        }
    }

    /// For a call that has no `.loc` of its own.
    fn plain(&mut self, [file, line, _]: Position) -> Option<Location> {
        let (&File::Users(number), 1..) = (self.files.get(&file)?, line) else { return None };
        Some(self.enter(self.function.into(), line_code(number, line as u32), 0))
    }

    fn enter(&mut self, function: String, line: u32, caller: u32) -> Location {
        let frame = *self.numbers.entry(Frame { function, line, caller }).or_insert_with_key(|frame| {
            self.frames.push(frame.clone());
            self.frames.len() as u32
        });
        Location { line, frame, ..Location::default() }
    }
}

/// The number and the path of each source file. They are listed last, after the lines that name them.
pub fn files(text: &str) -> impl Iterator<Item = (u64, String)> {
    text.lines().filter_map(|line| {
        let mut tokens = Tokens::new(line.trim_start().strip_prefix(".file")?);
        let number = tokens.count().ok()?;
        let Token::Quoted(path) = tokens.take() else { return None };
        Some((number, without_dots(path)))
    })
}

/// In that section each label is followed by the codes of its characters.
fn names(text: &str) -> HashMap<&str, String> {
    let section = text.split_once(".debug_str").and_then(|(_, rest)| rest.split_once('}')).unwrap_or_default().0;
    let (mut names, mut label) = (HashMap::<_, String>::new(), "");
    for line in section.lines().map(str::trim) {
        label = line.strip_suffix(':').unwrap_or(label);
        let codes = line.strip_prefix(".b8").into_iter().flat_map(|codes| codes.split(','));
        let codes = codes.filter_map(|code| code.trim().parse::<u8>().ok()).filter(|&code| code != 0);
        names.entry(label).or_default().extend(codes.map(char::from));
    }
    names
}

/// As in `src/../include/a.h`, which is how an `#include` can name a file.
pub fn without_dots(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            ".." => drop(parts.pop()),
            "." => {}
            "" if !parts.is_empty() => {}
            _ => parts.push(part),
        }
    }
    parts.join("/")
}
