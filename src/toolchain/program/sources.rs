//! A program's files, as people really paste them, and whether a pasted text is C++ at all.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::options::{self, Applies};
use super::{code, names};
use crate::document::{self, Error};
use crate::toolchain::code::directive;
use crate::units::Bytes;

/// For a program's files and its standard input together.
pub const MAX_DATA_BYTES: u64 = 256 << 20;

const MAX_FILES: usize = 256;
const MAX_COMPILED_FILES: usize = 16;
/// Of code.
const MAX_BYTES: usize = 16 << 20;
/// Each is looked for in every folder, among every file.
const MAX_INCLUDES: usize = 2048;
const MAX_OPTIONS: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceFile {
    /// Relative, with no `.` or `..` in it.
    pub name: String,
    pub text: String,
}

/// A file of a program's working folder, byte for byte.
pub struct DataFile {
    /// Relative, with no `.` or `..` in it.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// All that a build depends on, and so the key to the cache of builds.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sources {
    /// The first is the main one. The rest are headers, or further sources to link.
    pub files: Vec<SourceFile>,
    pub options: Vec<String>,
}

impl Sources {
    /// `main`, with those of `others` that a compiler may read. The rest are data, which only a run needs.
    pub fn among(main: SourceFile, others: &[DataFile], options: Vec<String>) -> Result<Self, Error> {
        let names = [main.name.as_str()].into_iter().chain(others.iter().map(|file| file.name.as_str()));
        check_names(&Vec::from_iter(names), names::check_data)?;
        let (mut files, mut data, mut next) = (vec![main], Vec::from_iter(others), 0);
        let mut may_read_anything = false;
        while let Some(file) = files.get(next) {
            check_size(&files)?;
            let text = mended(&file.text);
            may_read_anything |= reads_unnamed_files(&text);
            // A name too many does no harm, so folders are not compared.
            let included = BTreeSet::from_iter(code::includes(&text).into_iter().map(names::last_part));
            let is_code =
                |file: &mut &DataFile| names::is_code(&file.name) || included.contains(names::last_part(&file.name));
            for file in data.extract_if(.., is_code) {
                files.push(as_code(file)?);
            }
            next += 1;
        }
        if may_read_anything {
            let mut room = MAX_BYTES - text_bytes(&files);
            for DataFile { name, bytes } in data {
                if let (true, Ok(()), Ok(text)) = (bytes.len() <= room, names::check(name), str::from_utf8(bytes)) {
                    room -= bytes.len();
                    files.push(SourceFile { name: name.clone(), text: text.into() });
                }
            }
        }
        files[1..].sort_by(|a, b| a.name.cmp(&b.name));
        Self::new(files, options)
    }

    /// Checks names, options and limits, and mends what pasting does to code. An error names its field.
    pub fn new(files: Vec<SourceFile>, options: Vec<String>) -> Result<Self, Error> {
        check_files(&files)?;
        let mut sources = Self { files, options: checked_options(options)? };
        sources.mend();
        if sources.files[0].text.trim().is_empty() {
            return Err(Error::invalid("source", "the program is empty"));
        }
        match sources.compiled().len() {
            ..=MAX_COMPILED_FILES => Ok(sources),
            count => Err(Error::invalid(
                "files",
                format!("{count} files to compile, over the limit of {MAX_COMPILED_FILES}"),
            )),
        }
    }

    /// Writes every file into `folder`.
    pub fn write_to(&self, folder: &Path) -> std::io::Result<()> {
        for file in &self.files {
            let path = folder.join(&file.name);
            std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
            std::fs::write(path, &file.text)?;
        }
        Ok(())
    }

    pub(super) fn file(&self, name: &str) -> Option<&SourceFile> {
        self.files.iter().find(|file| file.name == name)
    }

    /// The sources and the headers.
    pub(super) fn code(&self) -> impl Iterator<Item = &SourceFile> {
        self.files.iter().filter(|file| self.is_code_by_name(file))
    }

    /// The main file, and every other source that no file includes.
    pub(super) fn compiled(&self) -> Vec<&SourceFile> {
        let is_source = |file: &&SourceFile| names::is_source(&file.name);
        let included = BTreeSet::from_iter(self.code().flat_map(|file| self.included_by(file)));
        let others = self.files[1..].iter().filter(is_source).filter(|file| !included.contains(file.name.as_str()));
        self.files[..1].iter().chain(others).collect()
    }

    /// `file`, and all of the program's that it includes, however indirectly.
    pub(super) fn with_headers<'a>(&'a self, file: &'a SourceFile) -> Vec<&'a SourceFile> {
        let (mut found, mut next) = (vec![file], 0);
        while let Some(&file) = found.get(next) {
            for header in self.included_by(file).into_iter().filter_map(|name| self.file(name)) {
                if !found.iter().any(|known| known.name == header.name) {
                    found.push(header);
                }
            }
            next += 1;
        }
        found
    }

    fn included_by(&self, file: &SourceFile) -> BTreeSet<&str> {
        let own_folder = format!("{}/..", file.name);
        let named = self.options.iter().filter_map(|option| option.strip_prefix("-I"));
        let folders = Vec::from_iter([own_folder.as_str()].into_iter().chain(named).chain(["."]));
        let find = |header: &str| {
            // Most are the system's, and need no search.
            self.files.iter().find(|file| names::last_part(&file.name) == names::last_part(header))?;
            let path = |folder: &str| names::normalized(&format!("{}/{header}", folder.trim_end_matches('/')));
            folders.iter().find_map(|folder| self.file(&path(folder)))
        };
        let headers = BTreeSet::from_iter(code::includes(&file.text));
        headers.into_iter().filter_map(find).map(|file| file.name.as_str()).collect()
    }

    fn is_code_by_name(&self, file: &SourceFile) -> bool {
        file.name == self.files[0].name || names::is_code(&file.name)
    }

    /// A file of any other name is code once it is included. Data is left as it is.
    fn mend(&mut self) {
        let mut is_seen = Vec::from_iter(self.files.iter().map(|file| self.is_code_by_name(file)));
        let mut waiting = Vec::from_iter((0..self.files.len()).filter(|&index| is_seen[index]));
        while let Some(index) = waiting.pop() {
            self.files[index].text = mended(&self.files[index].text);
            let included = self.included_by(&self.files[index]);
            for (index, file) in self.files.iter().enumerate() {
                if included.contains(file.name.as_str()) && !std::mem::replace(&mut is_seen[index], true) {
                    waiting.push(index);
                }
            }
        }
    }
}

fn as_code(DataFile { name, bytes }: &DataFile) -> Result<SourceFile, Error> {
    let refuse = |why: String| Error::invalid("files", format!("`{name}` is taken for code, but {why}"));
    if bytes.len() > MAX_BYTES {
        return Err(refuse(format!("it is over the limit of {}", Bytes(MAX_BYTES as u64))));
    }
    let text = document::decode_source(bytes).map_err(|error| refuse(error.to_string()))?;
    Ok(SourceFile { name: name.clone(), text: text.into() })
}

/// Whether compiling it may open a file that no `#include` spells out, as `#include TABLE` does.
fn reads_unnamed_files(text: &str) -> bool {
    let code = code::bare(text);
    let is_computed = |line| directive(line, "include").is_some_and(|rest| !rest.starts_with(['"', '<']));
    code.lines().any(|line| is_computed(line) || directive(line, "embed").is_some())
        || code.contains("__has_include")
        || [".incbin", ".include"].iter().any(|directive| text.contains(directive))
}

/// Web pages and word processors put in spaces that no compiler knows. Those within literals are meant.
fn mended(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let text = Vec::from_iter(text.split('\n').map(without_false_backslash)).join("\n");
    let code = code::bare(&text);
    let mend = |(at, c): (usize, char)| match c {
        // It stands for text in an old code page, and its three bytes would lengthen a string.
        char::REPLACEMENT_CHARACTER if code.as_bytes()[at] == b' ' => Some('_'),
        _ if c.is_ascii() || code.as_bytes()[at] == b' ' => Some(c),
        '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{ad}' => None,
        _ => Some(if c.is_whitespace() { ' ' } else { c }),
    };
    text.char_indices().filter_map(mend).collect()
}

/// In Shift-JIS and Big5 a character's second byte may be a backslash, which would join the next line to a comment.
fn without_false_backslash(line: &str) -> &str {
    let is_old_comment = |start: &&str| {
        start.rsplit_once("//").is_some_and(|(_, comment)| comment.contains(char::REPLACEMENT_CHARACTER))
    };
    line.strip_suffix('\\')
        .filter(|start| start.ends_with(|c: char| !c.is_ascii()))
        .filter(is_old_comment)
        .unwrap_or(line)
}

fn check_files(files: &[SourceFile]) -> Result<(), Error> {
    if files.is_empty() {
        return Err(Error::invalid("source", "this field is required"));
    }
    check_size(files)?;
    let includes: usize = files.iter().map(|file| code::includes(&file.text.replace('\r', "\n")).len()).sum();
    if includes > MAX_INCLUDES {
        return Err(Error::invalid("source", format!("{includes} #include lines, over the limit of {MAX_INCLUDES}")));
    }
    check_names(&Vec::from_iter(files.iter().map(|file| file.name.as_str())), names::check)
}

fn text_bytes(files: &[SourceFile]) -> usize {
    files.iter().map(|file| file.text.len()).sum()
}

fn check_size(files: &[SourceFile]) -> Result<(), Error> {
    let bytes = text_bytes(files);
    if bytes <= MAX_BYTES {
        return Ok(());
    }
    let field = if files[0].text.len() > MAX_BYTES { "source" } else { "files" };
    let most = Bytes(MAX_BYTES as u64);
    Err(Error::invalid(field, format!("the program's code comes to {bytes} bytes, over the limit of {most}")))
}

/// The first is the main file's.
fn check_names(names: &[&str], check: fn(&str) -> Result<(), String>) -> Result<(), Error> {
    if names.len() > MAX_FILES {
        return Err(Error::invalid("files", format!("{} files, over the limit of {MAX_FILES}", names.len())));
    }
    for (index, name) in names.iter().enumerate() {
        let field = if index == 0 { "name" } else { "files" };
        check(name).map_err(|why| Error::invalid(field, why))?;
        let holds = |folder: &str, file: &str| Path::new(file).starts_with(folder);
        if let Some(other) = names[..index].iter().find(|other| holds(other, name) || holds(name, other)) {
            let why = match other == name {
                true => format!("two files are named `{name}`"),
                false => format!("`{other}` and `{name}` use one name for both a file and a folder"),
            };
            return Err(Error::invalid(field, why));
        }
    }
    Ok(())
}

/// Without those that change nothing, so that they do not split the cache.
fn checked_options(options: Vec<String>) -> Result<Vec<String>, Error> {
    if options.len() > MAX_OPTIONS {
        return Err(Error::invalid("options", format!("{} options, over the limit of {MAX_OPTIONS}", options.len())));
    }
    let mut kept = Vec::new();
    for (index, option) in options::joined(options) {
        if options::check(&option).map_err(|why| Error::invalid(format!("options[{index}]"), why))? != Applies::Neither
        {
            kept.push(option);
        }
    }
    Ok(kept)
}

/// Whether text that was sent as a scenario is really C++. A scenario's own `source` field holds C++, and is not.
pub fn looks_like_cpp(text: &str) -> bool {
    const SIGNS: [&str; 7] =
        ["#include", "__global__", "__device__", "int main", "void main", "<<<", "using namespace"];
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let is_field = |line: &str| {
        let key = line.split_once(':').filter(|(_, value)| !value.starts_with(':')).map(|(key, _)| key.trim_end());
        key.is_some_and(|key| ["steps", "source"].contains(&key))
    };
    let is_document = text.starts_with('{') || text.starts_with('[') || text.lines().any(is_field);
    !is_document && SIGNS.iter().any(|sign| text.contains(sign))
}

#[cfg(test)]
pub mod tests {

    use super::*;

    pub fn sources(files: &[(&str, &str)]) -> Result<Sources, Error> {
        let files = files.iter().map(|&(name, text)| SourceFile { name: name.into(), text: text.into() });
        Sources::new(files.collect(), Vec::new())
    }

    #[test]
    fn code_is_mended_but_not_its_literals_or_data() {
        let pasted = "\u{feff}#include\u{a0}\"t.def\"\r\nint\u{200b}\u{3000}a;\rputs(\"\u{a0}\");";
        let sources = sources(&[("main.cu", pasted), ("t.def", "int\u{a0}b;"), ("in.txt", pasted)]).unwrap();
        let texts = Vec::from_iter(sources.files.iter().map(|file| file.text.as_str()));
        assert_eq!(texts, ["#include \"t.def\"\nint a;\nputs(\"\u{a0}\");", "int b;", pasted]);
    }

    #[test]
    fn a_build_gets_only_the_files_that_a_compiler_may_read() {
        let others: [(&str, &[u8]); 6] = [
            ("a.def", b"#include \"b.def\""),
            ("in, 1.txt", b"1"),
            ("in.bin", b"\0\xff"),
            ("in.txt", b"1"),
            ("sub/b.def", b""),
            ("z.h", b""),
        ];
        let others = others.map(|(name, bytes)| DataFile { name: name.into(), bytes: bytes.into() });
        let taken = |text: &str| {
            let sources = Sources::among(SourceFile { name: "main.cu".into(), text: text.into() }, &others, Vec::new());
            sources.map(|sources| Vec::from_iter(sources.files[1..].iter().map(|file| file.name.as_str())).join(" "))
        };
        assert_eq!(taken("fopen(\"in.txt\");").unwrap(), "z.h");
        assert_eq!(taken("#include\u{a0}\"a.def\"").unwrap(), "a.def sub/b.def z.h");
        assert_eq!(taken("#include TABLE").unwrap(), "a.def in.txt sub/b.def z.h");
        assert!(taken("#include \"in.bin\"").unwrap_err().to_string().contains("`in.bin` is taken for code"));
    }

    #[test]
    fn an_old_code_page_neither_lengthens_a_string_nor_swallows_a_line() {
        for (saved, compiled) in [
            (&b"char s[5] = \"caf\xe9\";\xa0"[..], "char s[5] = \"caf_\";\u{fffd}"),
            (b"// \x95\x5c\r\na;", "// _\na;"),
            (b"// \x89\xc2\x94\x5c\na;", "// _\u{94}\na;"),
            (b"puts(\"\xe9\\\n\xe9\\n\");", "puts(\"_\\\n_\\n\");"),
            (b"// \xe9 \\\na;", "// _ \\\na;"),
        ] {
            assert_eq!(mended(&crate::document::decode_source(saved).unwrap()), compiled);
        }
    }

    #[test]
    fn a_source_that_is_included_is_not_compiled_again() {
        let main = ("src/main.txt", "#include \"a.cu\"\n// #include \"b.cpp\"\n#include \"../c.h\"");
        let others = [("src/a.cu", ""), ("a.cu", ""), ("src/b.cpp", ""), ("c.h", "#include <d.c>"), ("d.c", "")];
        let sources = sources(&[&[main][..], &others].concat()).unwrap();
        let names = Vec::from_iter(sources.compiled().iter().map(|file| file.name.as_str()));
        assert_eq!(names, ["src/main.txt", "a.cu", "src/b.cpp"]);
    }

    #[test]
    fn a_refusal_names_its_field() {
        let refusal = |files: &[(&str, &str)]| sources(files).unwrap_err().to_string();
        for name in
            ["", "/etc/a.cu", "../a.cu", "a/./b.cu", "a//b", "a/", "-o.cu", "$(id).cu", "a,b.cu", "gpumem-work/a"]
        {
            assert!(refusal(&[(name, "x")]).starts_with(&format!("`name`: `{name}` cannot be")), "{name}");
            assert!(refusal(&[("a.cu", "x"), (name, "")]).starts_with("`files`: "), "{name}");
        }
        assert_eq!(refusal(&[("a.cu", "\u{feff} \n")]), "`source`: the program is empty");
        assert_eq!(refusal(&[("a.cu", "x"), ("a.cu", "")]), "`files`: two files are named `a.cu`");
        assert!(refusal(&[("a/b.cu", "x"), ("a", "")]).contains("both a file and a folder"));
        assert!(refusal(&[("a.cu", &"x".repeat(MAX_BYTES + 1))]).ends_with("over the limit of 16 MiB"));
        let names = Vec::from_iter((0..=MAX_COMPILED_FILES).map(|index| format!("{index}.cu")));
        let many = Vec::from_iter(names.iter().map(|name| (name.as_str(), "x")));
        assert_eq!(refusal(&many), "`files`: 17 files to compile, over the limit of 16");
    }

    #[test]
    fn programs_are_told_from_scenarios_that_hold_kernels() {
        for program in ["\u{feff}#include <stdio.h>\n", "// note: adds\nint main() {}", "__global__ void k() {}"] {
            assert!(looks_like_cpp(program), "{program}");
        }
        for other in [r#" {"source": "__global__ void k() {}"}"#, "source: |\n  __global__ void k() {}\n", "hello", ""]
        {
            assert!(!looks_like_cpp(other), "{other}");
        }
    }
}
