//! A finding or a compiler's warning, laid out as rustc would, with users' text made safe for a terminal. It knows
//! nothing of reports or scenarios.

use std::ops::Range;

use annotate_snippets::{Annotation, AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};

use crate::document;

const MAX_LINE_BYTES: usize = 400;

pub struct Diagnostic<'a> {
    /// `error` or `warning`.
    pub severity: &'a str,
    pub kind: &'a str,
    pub message: &'a str,
    /// The cause, then any other places involved.
    pub places: Vec<Place<'a>>,
    /// A line for each frame, innermost first.
    pub stack: Option<String>,
    pub note: Option<&'a str>,
    pub fix: Option<&'a str>,
}

pub struct Place<'a> {
    pub file: String,
    pub label: Option<String>,
    pub shown: Shown<'a>,
}

pub enum Shown<'a> {
    /// The file's own line. The word at `column` is marked, or with none the whole line. Both count from 1.
    Line { number: u32, text: &'a str, column: Option<u32> },
    /// The same, with the whole file at hand, so that its places can share one excerpt.
    InFile { source: &'a str, number: u32, column: Option<u32> },
    /// Stands in for a line that is not at hand, or that holds too much else to be of use.
    Summary { number: Option<u32>, text: Option<&'a str> },
}

impl Diagnostic<'_> {
    /// With colours. All that came from a user or a server is inert.
    pub fn render(&self) -> String {
        let level = if self.severity == "error" { Level::ERROR } else { Level::WARNING };
        let title = level.with_name(inert(self.severity)).primary_title(inert(self.message)).id(inert(self.kind));
        let elements = (0..self.places.len()).flat_map(|index| self.elements(index));
        let stack = self.stack.as_deref().map(|stack| Level::NOTE.with_name("stack").message(inert(stack)));
        let note = self.note.map(|note| Level::NOTE.message(inert(note)));
        let fix = self.fix.map(|fix| Level::HELP.with_name("fix").message(inert(fix)));
        Renderer::styled().render(&[Group::with_title(title)
            .elements(elements)
            .elements(stack)
            .elements(note)
            .elements(fix)])
    }

    fn elements(&self, index: usize) -> Vec<Element<'static>> {
        let place = &self.places[index];
        let (file, label) = (inert(&place.file), place.label.as_deref().map(inert));
        match place.shown {
            Shown::Line { number, text, column } => {
                let snippet =
                    Snippet::source(inert(text)).annotation(role(index).span(span(text, column)).label(label));
                vec![snippet.path(file).line_start(number as usize).into()]
            }
            Shown::InFile { source, .. } => {
                let is_first = self.marks_in(&place.file).next().is_some_and(|mark| mark.place == index);
                Vec::from_iter(is_first.then(|| self.excerpt(&place.file, source).into()))
            }
            Shown::Summary { number, text } => {
                let origin = match number {
                    Some(number) => Origin::path(file).line(number as usize),
                    None => Origin::path(file),
                };
                let summary = match text {
                    Some(text) => Some(Level::NOTE.with_name(label).message(inert(text))),
                    None => label.map(|label| Level::NOTE.message(label)),
                };
                [origin.into()].into_iter().chain(summary.map(Into::into)).collect()
            }
        }
    }

    fn marks_in(&self, file: &str) -> impl Iterator<Item = Mark> {
        self.places.iter().enumerate().filter_map(move |(index, place)| match place.shown {
            Shown::InFile { number, column, .. } if place.file == file => Some(Mark { place: index, number, column }),
            _ => None,
        })
    }

    /// All the places in one file. The renderer folds away the lines between them.
    fn excerpt(&self, file: &str, source: &str) -> Snippet<'static, Annotation<'static>> {
        let (mut text, mut annotations) = (String::new(), Vec::new());
        for (number, line) in (1..).zip(document::lines(source).map(str::trim_end)) {
            for mark in self.marks_in(file).filter(|mark| mark.number == number) {
                let Range { start, end } = span(line, mark.column);
                let label = self.places[mark.place].label.as_deref().map(inert);
                annotations.push(role(mark.place).span(text.len() + start..text.len() + end).label(label));
            }
            text.extend([&inert(line), "\n"]);
        }
        Snippet::source(text).path(inert(file)).annotations(annotations)
    }
}

impl<'a> Shown<'a> {
    /// A line that is not there, or is too long to quote, is only named.
    pub fn in_file(source: &'a str, number: u32, column: Option<u32>) -> Self {
        match document::lines(source).nth((number as usize).wrapping_sub(1)) {
            Some(line) if line.len() <= MAX_LINE_BYTES => Self::InFile { source, number, column },
            _ => Self::Summary { number: Some(number), text: None },
        }
    }
}

struct Mark {
    place: usize,
    number: u32,
    column: Option<u32>,
}

fn role(place: usize) -> AnnotationKind {
    if place == 0 { AnnotationKind::Primary } else { AnnotationKind::Context }
}

/// What to mark, in the inert form of `line`.
fn span(line: &str, column: Option<u32>) -> Range<usize> {
    let at_column = column.and_then(|column| line.char_indices().nth(column.checked_sub(1)? as usize));
    let (start, end) = match at_column {
        Some((start, first)) => {
            let word = line[start..].find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(line.len() - start);
            (start, start + word.max(first.len_utf8()))
        }
        None => (line.len() - line.trim_start().len(), line.len()),
    };
    // Spelling a control out moves what follows it.
    inert(&line[..start]).len()..inert(&line[..end]).len()
}

/// Spells out controls and changes of direction. The spelling is JSON's, so JSON keeps its meaning.
pub fn inert(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let turns_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if turns_text || (c.is_control() && !matches!(c, '\n' | '\t')) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn every_place_is_shown_and_no_text_reaches_the_terminal_live() {
        let place = |label: &str, number, text, column| Place {
            file: "main.cu".into(),
            label: Some(label.into()),
            shown: Shown::Line { number, text, column },
        };
        let places =
            vec![place("used", 9, "/*\x1b*/ *ptr = 1;", Some(8)), place("freed\u{202e}", 4, "  free(ptr);", None)];
        let diagnostic = Diagnostic {
            severity: "error",
            kind: "k",
            message: "m\x1b[2J",
            places,
            stack: None,
            note: None,
            fix: Some("f\u{9b}"),
        };
        let expected = r"error[k]: m\u001b[2J
 --> main.cu:9:13
  |
9 | /*\u001b*/ *ptr = 1;
  |             ^^^ used
  |
 ::: main.cu:4:3
  |
4 |   free(ptr);
  |   ---------- freed\u202e
  |
  = fix: f\u009b";
        assert_eq!(anstream::adapter::strip_str(&diagnostic.render()).to_string(), expected);
    }

    #[test]
    fn places_in_one_file_share_an_excerpt() {
        let source = "make(p);\r\nfree(p); // \x1b\r\nthree\r\nfour\r\nfive\r\n  use(p);\r\n";
        let place = |label: &str, number| Place {
            file: "main.cu".into(),
            label: Some(label.into()),
            shown: Shown::in_file(source, number, None),
        };
        let places = vec![place("used", 6), place("made", 1), place("freed", 2), place("beyond", 99)];
        let diagnostic =
            Diagnostic { severity: "error", kind: "k", message: "m", places, stack: None, note: None, fix: None };
        let expected = r"error[k]: m
 --> main.cu:6:3
  |
1 | make(p);
  | -------- made
2 | free(p); // \u001b
  | ------------------ freed
...
6 |   use(p);
  |   ^^^^^^^ used
 ::: main.cu:99
  = note: beyond";
        assert_eq!(anstream::adapter::strip_str(&diagnostic.render()).to_string(), expected);
    }
}
