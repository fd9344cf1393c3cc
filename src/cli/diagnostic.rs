//! A finding or a compiler's warning, laid out as rustc would. It knows nothing of reports or scenarios.

use annotate_snippets::{Annotation, AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};

use super::inert::inert;

pub struct Diagnostic<'a> {
    /// `error` or `warning`.
    pub severity: &'a str,
    pub kind: &'a str,
    pub message: &'a str,
    /// The cause, then any other places involved.
    pub places: Vec<Place<'a>>,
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
    /// Stands in for a line that is not at hand, or that holds too much else to be of use.
    Summary { number: Option<u32>, text: Option<&'a str> },
}

impl Diagnostic<'_> {
    /// With colours. All that came from a user or a server is inert.
    pub fn render(&self) -> String {
        let level = if self.severity == "error" { Level::ERROR } else { Level::WARNING };
        let title = level.with_name(inert(self.severity)).primary_title(inert(self.message)).id(inert(self.kind));
        let mut group = Group::with_title(title);
        for (index, place) in self.places.iter().enumerate() {
            let role = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
            group = group.elements(place.elements(role));
        }
        let fix = self.fix.map(|fix| Level::HELP.with_name("fix").message(inert(fix)));
        Renderer::styled().render(&[group.elements(fix)])
    }
}

impl Place<'_> {
    fn elements(&self, role: AnnotationKind) -> Vec<Element<'static>> {
        let (file, label) = (inert(&self.file), self.label.as_deref().map(inert));
        match self.shown {
            Shown::Line { number, text, column } => {
                vec![marked(text, column, role, label).path(file).line_start(number as usize).into()]
            }
            Shown::Summary { number, text } => {
                let origin = match number {
                    Some(number) => Origin::path(file).line(number as usize),
                    None => Origin::path(file),
                };
                let summary = text.map(|text| Level::NOTE.with_name(label).message(inert(text)).into());
                [origin.into()].into_iter().chain(summary).collect()
            }
        }
    }
}

fn marked(
    text: &str,
    column: Option<u32>,
    role: AnnotationKind,
    label: Option<String>,
) -> Snippet<'static, Annotation<'static>> {
    let at_column = column.and_then(|column| text.char_indices().nth(column.checked_sub(1)? as usize));
    let (start, end) = match at_column {
        Some((start, first)) => {
            let word = text[start..].find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len() - start);
            (start, start + word.max(first.len_utf8()))
        }
        None => (text.len() - text.trim_start().len(), text.len()),
    };
    // Spelling a control out moves what follows it.
    let span = inert(&text[..start]).len()..inert(&text[..end]).len();
    Snippet::source(inert(text)).annotation(role.span(span).label(label))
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
        let diagnostic = Diagnostic { severity: "error", kind: "k", message: "m\x1b[2J", places, fix: Some("f\u{9b}") };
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
}
