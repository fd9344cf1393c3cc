//! Differences between two versions of a program: as a unified diff, and as changes that can be joined and that say
//! where a line has gone.

use std::ops::Range;

use diffy::{DiffOptions, Line as DiffLine, Patch};

use crate::program::Line;
use crate::toolchain::program::SourceFile;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// In the order of the files and their lines.
#[derive(Clone, PartialEq)]
pub struct Changes(Vec<Change>);

#[derive(Clone, PartialEq)]
struct Change {
    file: usize,
    /// Lines, from 0.
    old: Range<usize>,
    /// With their endings.
    new: Vec<String>,
}

impl Changes {
    pub fn between(old: &[SourceFile], new: &[SourceFile]) -> Self {
        let mut changes = Vec::<Change>::new();
        for (file, (old, new)) in old.iter().zip(new).enumerate().filter(|(_, (old, new))| old != new) {
            let (mut at, mut is_open) = (0, false);
            for line in every_line(&old.text, &new.text) {
                let is_change = !matches!(line, DiffLine::Context(_));
                if is_change && !is_open {
                    changes.push(Change { file, old: at..at, new: Vec::new() });
                }
                is_open = is_change;
                at += usize::from(!matches!(line, DiffLine::Insert(_)));
                match (line, changes.last_mut()) {
                    (DiffLine::Insert(text), Some(change)) => change.new.push(text.into()),
                    (DiffLine::Delete(_), Some(change)) => change.old.end = at,
                    _ => {}
                }
            }
        }
        Self(changes.into_iter().flat_map(Change::line_by_line).collect())
    }

    /// Adds those of another version of the same program, unless the two change a line in different ways.
    pub fn join(&mut self, other: &Self) -> bool {
        let added = Vec::from_iter(other.0.iter().filter(|change| !self.0.contains(change)).cloned());
        let overlap = |a: &Change, b: &Change| a.file == b.file && a.old.start < b.old.end && b.old.start < a.old.end;
        if added.iter().any(|new| self.0.iter().any(|own| overlap(own, new))) {
            return false;
        }
        self.0.extend(added);
        self.0.sort_by_key(|change| (change.file, change.old.start, change.old.end));
        true
    }

    pub fn apply(&self, files: &[SourceFile]) -> Vec<SourceFile> {
        let apply = |(index, file): (usize, &SourceFile)| {
            let mut lines = Vec::from_iter(file.text.split_inclusive('\n'));
            for change in self.0.iter().rev().filter(|change| change.file == index) {
                lines.splice(change.old.clone(), change.new.iter().map(String::as_str));
            }
            SourceFile { name: file.name.clone(), text: lines.concat() }
        };
        files.iter().enumerate().map(apply).collect()
    }

    /// The numbers of the lines that an old one has become. There are none if it was removed.
    pub fn lines_from(&self, old: Line) -> Range<u32> {
        let (index, mut added, mut removed) = ((old.number as usize).saturating_sub(1), 0, 0);
        for change in self.0.iter().filter(|change| change.file == old.file && change.old.start <= index) {
            if change.old.contains(&index) {
                let first = (change.old.start + added - removed + 1) as u32;
                return first..first + change.new.len() as u32;
            }
            (added, removed) = (added + change.new.len(), removed + change.old.len());
        }
        let number = (index + added - removed + 1) as u32;
        number..number + 1
    }

    pub fn leads_to(&self, old: Option<Line>, new: Option<Line>) -> bool {
        match old.zip(new) {
            Some((old, new)) => old.file == new.file && self.lines_from(old).contains(&new.number),
            None => old == new,
        }
    }
}

impl Change {
    /// Lines that were each edited in place are changes of their own, so that each can be followed.
    fn line_by_line(self) -> Vec<Self> {
        if self.old.len() != self.new.len() {
            return vec![self];
        }
        self.old.zip(self.new).map(|(at, line)| Self { file: self.file, old: at..at + 1, new: vec![line] }).collect()
    }
}

/// Of both texts, each marked as kept, deleted or inserted.
fn every_line<'a>(old: &'a str, new: &'a str) -> Vec<DiffLine<'a, str>> {
    let patch = DiffOptions::new().set_context_len(old.len()).create_patch(old, new);
    let lines = patch.hunks().iter().flat_map(|hunk| hunk.lines());
    // The patch lends its lines for less than the texts live, so they are taken from those again.
    let (mut old, mut new) = (old.split_inclusive('\n'), new.split_inclusive('\n'));
    let from_texts = |line: &DiffLine<str>| match line {
        DiffLine::Context(_) => old.next().and(new.next()).map(DiffLine::Context),
        DiffLine::Delete(_) => old.next().map(DiffLine::Delete),
        DiffLine::Insert(_) => new.next().map(DiffLine::Insert),
    };
    lines.filter_map(from_texts).collect()
}

/// For `patch -p1`.
pub fn unified(old: &[SourceFile], new: &[SourceFile]) -> String {
    let changed = old.iter().zip(new).filter(|(old, new)| old != new);
    let diffs = changed.flat_map(|(old, new)| of_file(old.name.as_bytes(), old.text.as_bytes(), new.text.as_bytes()));
    String::from_utf8_lossy(&Vec::from_iter(diffs)).into()
}

/// Takes such a diff apart, into each file's name and its own diff.
pub fn by_file(diff: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut ends = Vec::from_iter(diff.match_indices("\n--- a/").map(|(at, _)| at + 1));
    ends.push(diff.len());
    let parts = ends.into_iter().scan(0, |start, end| Some(&diff[std::mem::replace(start, end)..end]));
    parts.map(|part| (part.lines().next().and_then(|line| line.strip_prefix("--- a/")).unwrap_or_default(), part))
}

fn of_file(name: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let header = |side: &[u8]| match name.iter().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(byte)) {
        true => [side, name].concat(),
        false => [b"\"", side, &Vec::from_iter(name.iter().flat_map(escaped))[..], b"\""].concat(),
    };
    let patch = DiffOptions::new().create_patch_bytes(old, new).to_bytes();
    // diffy's own header does not quote a name with a space, which `patch` would cut short.
    let hunks = patch.splitn(3, |&byte| byte == b'\n').nth(2).unwrap_or_default();
    [b"--- ", &header(b"a/")[..], b"\n+++ ", &header(b"b/")[..], b"\n", hunks].concat()
}

/// As in a C string.
fn escaped(&byte: &u8) -> Vec<u8> {
    let is_plain = byte == b' ' || (byte.is_ascii_graphic() && !b"\"\\".contains(&byte));
    if is_plain { vec![byte] } else { format!("\\{byte:03o}").into_bytes() }
}

/// Writes one file's diff anew, under another name, for the bytes that its text was decoded from. Those may have a
/// byte-order mark, or comments in an old code page. `None` if it does not fit them.
pub fn for_bytes(diff: &str, name: &[u8], bytes: &[u8]) -> Option<Vec<u8>> {
    let body = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    let old = String::from_utf8_lossy(body);
    let new = diffy::apply(&old, &Patch::from_str(diff).ok()?).ok()?;
    let lines = every_line(&old, &new);
    let old_lines = || body.split_inclusive(|&byte| byte == b'\n');
    // An edit keeps the comments of the lines that it rewrites, in their order.
    let marks = lines.iter().filter(|line| !matches!(line, DiffLine::Insert(_)));
    let deleted = marks.zip(old_lines()).filter(|(line, _)| matches!(line, DiffLine::Delete(_)));
    let mut undecoded = deleted.flat_map(|(_, bytes)| undecoded_parts(bytes));
    let (mut patched, mut old_lines) = (bytes[..bytes.len() - body.len()].to_vec(), old_lines());
    for line in &lines {
        match line {
            DiffLine::Context(_) => patched.extend(old_lines.next()?),
            DiffLine::Delete(_) => _ = old_lines.next(),
            DiffLine::Insert(text) => {
                for (index, piece) in text.split(char::REPLACEMENT_CHARACTER).enumerate() {
                    patched.extend(if index > 0 { undecoded.next()? } else { &[] });
                    patched.extend(piece.as_bytes());
                }
            }
        }
    }
    Some(of_file(name, bytes, &patched))
}

/// The bytes behind each U+FFFD of the decoded text.
fn undecoded_parts(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.utf8_chunks().flat_map(|chunk| {
        let real = chunk.valid().matches(char::REPLACEMENT_CHARACTER).map(str::as_bytes);
        real.chain(Some(chunk.invalid()).filter(|bytes| !bytes.is_empty()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(text: &str) -> [SourceFile; 1] {
        [SourceFile { name: "a.cu".into(), text: text.into() }]
    }

    #[test]
    fn lines_are_followed_through_changes() {
        let changes = Changes::between(&files("a\nb\nc\nd\ne\nf"), &files("new\na\nB1\nB2\nc\ne\nF"));
        let lines = [1, 2, 3, 4, 5, 6].map(|number| changes.lines_from(Line { file: 0, number }));
        assert_eq!(lines, [2..3, 3..5, 5..6, 6..6, 6..7, 7..8]);
    }

    #[test]
    fn changes_are_joined_unless_they_differ_on_a_line() {
        let old = files("a\nb\nc\n");
        let to = |text| Changes::between(&old, &files(text));
        let mut changes = to("A\nb\nc\n");
        assert!(changes.join(&to("A\nB\nc\n")) && changes.join(&to("a\nb\nnew\nc\n")));
        assert!(!changes.join(&to("a\nother\nC\n")));
        assert_eq!(changes.apply(&old), files("A\nB\nnew\nc\n"));
    }

    #[test]
    fn a_diff_is_carried_over_to_the_bytes_of_the_file() {
        let diff =
            unified(&files("// \u{fffd}\r\nf(n); // caf\u{fffd}"), &files("// \u{fffd}\r\nf(4 * n); // caf\u{fffd}"));
        let carried = for_bytes(&diff, b"my a.cu", b"\xef\xbb\xbf// \xfc\r\nf(n); // caf\xe9").unwrap();
        let expected =
            b"--- \"a/my a.cu\"\n+++ \"b/my a.cu\"\n@@ -1,2 +1,2 @@\n \xef\xbb\xbf// \xfc\r\n-f(n); // caf\xe9\n\
            \\ No newline at end of file\n+f(4 * n); // caf\xe9\n\\ No newline at end of file\n";
        assert_eq!(carried.escape_ascii().to_string(), expected.escape_ascii().to_string());
        assert_eq!(for_bytes(&diff, b"a.cu", b"something else"), None);
    }
}
