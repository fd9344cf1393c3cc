//! Where a document's top-level fields lie in the JSON or YAML that was sent, so that an editor can mark them: the
//! line of each field and of each item of a list, and the lines of a field that holds a text.

use std::fmt;
use std::ops::Range;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_saphyr::Spanned;

use super::yaml::{self, Node};
use super::{Error, LineFinder, Raw, lines, quote_non_finite, reader};

/// These keep an outline small beside its text. What lies beyond them has no place.
const MAX_ITEMS: usize = 20_000;
const MAX_TEXT_LINES: usize = 20_000;

/// Empty for a text that cannot be parsed.
#[derive(Default)]
pub struct Outline {
    fields: Vec<Field>,
    /// Where each line of the text field is written.
    pub text_spans: Vec<Span>,
}

struct Field {
    name: String,
    line: u32,
    item_lines: Vec<u32>,
}

/// A part of one line. The line counts from 1, and the columns count characters from 0.
#[derive(Debug, Clone)]
pub struct Span {
    pub line: u32,
    pub columns: Range<u32>,
}

impl Outline {
    /// `text_field` names the field whose lines are wanted.
    pub fn new(document: &str, text_field: &str) -> Self {
        Self::of_json(document, text_field).or_else(|| Self::of_yaml(document, text_field)).unwrap_or_default()
    }

    /// The line of the top-level field, or of the item in it, that holds the fault.
    pub fn line_of(&self, error: &Error) -> Option<u32> {
        let (name, index) = match error {
            Error::Unreadable { line, .. } => return *line,
            Error::Invalid { path, unknown_field: Some(name), .. } if path.is_empty() => (name.as_str(), None),
            Error::Invalid { path, .. } => {
                let outermost = path.split(['.', ']']).next()?;
                outermost.split_once('[').map_or((outermost, None), |(name, index)| (name, index.parse().ok()))
            }
        };
        // Of a field that is given twice, the second is at fault.
        let field = self.fields.iter().rfind(|field| field.name == name)?;
        Some(index.and_then(|index: usize| field.item_lines.get(index).copied()).unwrap_or(field.line))
    }

    fn of_json(document: &str, text_field: &str) -> Option<Self> {
        let json = quote_non_finite(document);
        let (mut outline, mut finder) = (Self::default(), LineFinder::new(&json));
        for (name, value) in reader::split_fields(&json).ok()? {
            let start = value.as_ptr().addr() - json.as_ptr().addr();
            let line = finder.line_of(&json[json[..start].rfind(':')?..]);
            let items: Vec<Raw> = Raw(value).read().unwrap_or_default();
            let item_lines = items.iter().take(MAX_ITEMS).map(|item| finder.line_of(item.0)).collect();
            if name == text_field && value.starts_with('"') && outline.text_spans.is_empty() {
                // The quotes put around a NaN may have moved the string on from where it is in the document.
                let start = document[..document.floor_char_boundary(start + value.len())].rfind(value)?;
                outline.text_spans = text_spans(document, start..start + value.len(), &Raw(value).unquoted());
            }
            outline.fields.push(Field { name, line, item_lines });
        }
        Some(outline)
    }

    fn of_yaml(document: &str, text_field: &str) -> Option<Self> {
        let mut outline = Self::default();
        for (name, value) in yaml::parse::<Mapping>(document).ok()?.0 {
            let mut item_lines = Vec::new();
            match &value.value {
                Node::List(items) => {
                    item_lines.extend(items.iter().take(MAX_ITEMS).map(|item| item.referenced.line() as u32));
                }
                Node::Scalar(json) if name.value == text_field => {
                    outline.text_spans = text_spans(document, yaml::byte_range(&value)?, &Raw(json).unquoted());
                }
                _ => {}
            }
            outline.fields.push(Field { line: name.referenced.line() as u32, name: name.value, item_lines });
        }
        Some(outline)
    }
}

/// Finds each line of `value` in `scalar`, the bytes of the document that spell it.
///
/// Indents, folding and escaped breaks change only white space. So whatever the scalar's style, the n-th visible
/// character of the value is the n-th of the scalar. A line that is folded over several gets the first of them.
fn text_spans(document: &str, scalar: Range<usize>, value: &str) -> Vec<Span> {
    let Some(written) = document.get(scalar.clone()) else { return Vec::new() };
    let is_verbatim = written.split_whitespace().eq(value.split_whitespace());
    let quote = written.chars().next().filter(|first| !is_verbatim && matches!(first, '"' | '\''));
    let mut cursor = Cursor::new(document, scalar.start + usize::from(quote.is_some()));
    let mut spans = Vec::new();
    for text in value.split('\n').take(MAX_TEXT_LINES) {
        let mut visible = text.chars().filter(|c| !c.is_whitespace()).count();
        if visible == 0 && !spans.is_empty() {
            cursor.skip_one_break();
        }
        let mut span = None;
        while visible > 0 && !cursor.rest.is_empty() {
            let (line, column) = (cursor.line, cursor.column);
            if cursor.read_character(quote) {
                visible -= 1;
                let span = span.get_or_insert(Span { line, columns: column..column });
                if span.line == line {
                    span.columns.end = cursor.column;
                }
            }
        }
        spans.push(span.unwrap_or(Span { line: cursor.line, columns: cursor.column..cursor.column }));
    }
    // A final break ends the last line, and starts no other.
    spans.truncate(value.split_terminator('\n').count());
    spans
}

struct Cursor<'a> {
    rest: &'a str,
    line: u32,
    column: u32,
}

impl<'a> Cursor<'a> {
    fn new(document: &'a str, offset: usize) -> Self {
        let (before, rest) = document.split_at(offset);
        let column = lines(before).last().map_or(0, |line| line.chars().count());
        Self { rest, line: lines(before).count() as u32, column: column as u32 }
    }

    fn advance(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        if next == '\n' || (next == '\r' && !self.rest.starts_with('\n')) {
            (self.line, self.column) = (self.line + 1, 0);
        } else {
            self.column += 1;
        }
        Some(next)
    }

    /// Goes to the next line, unless something visible is left on this one.
    fn skip_one_break(&mut self) {
        let line = self.line;
        while self.line == line && self.rest.starts_with(char::is_whitespace) {
            self.advance();
        }
    }

    /// Passes one character of the value, which may be escaped, and says whether it is visible.
    fn read_character(&mut self, quote: Option<char>) -> bool {
        match (self.advance(), quote) {
            (Some('\\'), Some('"')) => match self.advance() {
                Some('x') => self.read_code_point(2),
                Some('u') => self.read_code_point(4),
                Some('U') => self.read_code_point(8),
                escaped => escaped.is_some_and(|c| !c.is_whitespace() && !"tnvfrN_LP".contains(c)),
            },
            // Within single quotes, a quote is written twice.
            (Some('\''), Some('\'')) => self.advance().is_some(),
            (plain, _) => plain.is_some_and(|c| !c.is_whitespace()),
        }
    }

    fn read_code_point(&mut self, digits: usize) -> bool {
        let code = (0..digits).fold(0, |code, _| code << 4 | self.advance().and_then(|c| c.to_digit(16)).unwrap_or(0));
        if (0xd800..0xdc00).contains(&code) {
            // The second half of the surrogate pair follows, as another `\uXXXX`.
            for _ in 0..6 {
                self.advance();
            }
        }
        !char::from_u32(code).is_some_and(char::is_whitespace)
    }
}

/// A YAML mapping that knows where its keys are.
struct Mapping(Vec<(Spanned<String>, Spanned<Node>)>);

impl<'de> Deserialize<'de> for Mapping {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;
        impl<'de> Visitor<'de> for Entries {
            type Value = Mapping;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a mapping")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Mapping, A::Error> {
                std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Mapping)
            }
        }
        deserializer.deserialize_map(Entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_of_a_text_are_found_in_each_way_of_writing_one() {
        let cases: [(&str, &[&str]); 12] = [
            ("# source: no\nsource: | # C++\n  a;\n\n  #if \"b\nsteps: []", &["3 a;", "4 ", "5 #if \"b"]),
            (
                "title: \"source: |\"\nsteps:\n- note: |\n    source: x\n  op: sync\n\"source\": |-\n    a;\n    b;",
                &["7 a;", "8 b;"],
            ),
            ("  steps: []\n  source: &text |\n   a;", &["3 a;"]),
            ("source: >\n  a;\n  more;\n\n  b;\n    c;\n  d;\nsteps: []", &["2 a;", "5 b;", "6 c;", "7 d;"]),
            (
                "{\"steps\": [{\"source\": \"x\"}],\n \"source\": \"a(\\\"\\\\n\\\");\\nb;\\u000Ac;\"}",
                &["2 a(\\\"\\\\n\\\");", "2 b;", "2 c;"],
            ),
            ("{source: \"a;\\n\\\n  b;\", steps: []}", &["1 a;", "2 b;"]),
            ("source: 'a('''');\n\n  b;'", &["1 a('''');", "3 b;"]),
            ("source: void f(int a[2]) { g(); }\nsteps: []", &["1 void f(int a[2]) { g(); }"]),
            (r#"{"é": [NaN], "source": "\ud83d\ude00 é\n\tb;\n"}"#, &[r"1 \ud83d\ude00 é", "1 b;"]),
            ("# é\r\nsource: |\r\n  é;\r\n\r\n  b;\r\n", &["3 é;", "4 ", "5 b;"]),
            ("title: &text |\n  a;\nsource: *text", &["2 a;"]),
            ("source: [", &[]),
        ];
        for (document, expected) in cases {
            let show = |Span { line, columns }| {
                let text = lines(document).nth(line as usize - 1).unwrap().chars();
                format!("{line} {}", String::from_iter(text.take(columns.end as usize).skip(columns.start as usize)))
            };
            let spans = Outline::new(document, "source").text_spans;
            assert_eq!(Vec::from_iter(spans.into_iter().map(show)), expected, "{document}");
        }
    }

    #[test]
    fn a_fault_is_on_its_item_or_else_its_field() {
        let yaml = "title: x\nsteps:\n  - a: 1\n\n  - {b: 2}";
        let json = "{\"title\": \"x\",\n\"steps\":\n[{\"a\": 1},\n\n{\"b\": 2}]}";
        for document in [yaml, json] {
            let line = |path| Outline::new(document, "source").line_of(&Error::invalid(path, ""));
            let lines = ["title", "steps", "steps[0].a", "steps[1].b[7]", "steps[2]", "source", ""].map(line);
            assert_eq!(lines, [Some(1), Some(2), Some(3), Some(5), Some(2), None, None], "{document}");
        }
    }

    proptest::proptest! {
        #[test]
        fn any_text_has_an_outline(text in "(source: |\\{\"source\": )[-a-cnux0é|>&*:,\"'\\\\\\[\\]{}\r\n ]{0,30}") {
            Outline::new(&text, "source");
        }
    }
}
