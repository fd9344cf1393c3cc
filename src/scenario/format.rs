//! A scenario's text: from a file in JSON or YAML to the JSON that its reader takes, and each step as its author wrote
//! it, cut short, for reports to quote.

use super::error::Error;
use super::limits;
use crate::document::{self, Object, Raw, excerpt};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Yaml,
    /// JSON if it is valid JSON, else YAML.
    Either,
}

impl Format {
    /// The document as one JSON object.
    pub(super) fn to_json(self, bytes: &[u8]) -> Result<String, Error> {
        self.read(bytes, |json| Ok(Object::parse(json).map(|_| json.to_owned())?))
    }

    pub(super) fn read<T>(self, bytes: &[u8], from_json: impl Fn(&str) -> Result<T, Error>) -> Result<T, Error> {
        limits::TEXT.check("", bytes.len() as u64)?;
        let text = document::decode(bytes)?;
        self.read_text(&text, &from_json).map_err(|error| {
            let retyped = || String::from_iter(text.chars().map(|c| lookalike(c).map_or(c.to_string(), |it| it.1.into())));
            let first = (1..).zip(document::lines(&text)).find_map(|(number, line)| {
                line.chars().find_map(|c| Some((number, u32::from(c), lookalike(c)?.0)))
            });
            match first.filter(|_| self.read_text(&retyped(), &from_json).is_ok()) {
                Some((line, code, name)) => document::Error::Unreadable {
                    reason: format!(
                        "line {line} has {name} (U+{code:04X}), which is read as a letter; retype it, and any others like it"
                    ),
                    line: Some(line),
                }
                .into(),
                None => error,
            }
        })
    }

    fn read_text<T>(self, text: &str, from_json: &impl Fn(&str) -> Result<T, Error>) -> Result<T, Error> {
        if self == Self::Yaml {
            return from_json(&document::yaml_to_json(text)?);
        }
        match from_json(&document::quote_non_finite(text)) {
            // What opens like JSON and is broken was meant as JSON, and YAML's looser reading would hide the slip.
            Err(Error::Invalid(document::Error::Unreadable { .. }))
                if self == Self::Either && !opens_like_json(text) =>
            {
                from_json(&document::yaml_to_json(text)?)
            }
            result => result,
        }
    }
}

/// What web pages and word processors put in copied text: its name, and what was meant.
fn lookalike(character: char) -> Option<(&'static str, &'static str)> {
    match character {
        '\u{a0}' | '\u{202f}' => Some(("a no-break space", " ")),
        '\u{2000}'..='\u{200a}' | '\u{3000}' => Some(("an unusual space", " ")),
        '\u{200b}' | '\u{2060}' | '\u{feff}' => Some(("an invisible character", "")),
        '\u{2013}' | '\u{2014}' | '\u{2212}' => Some(("a typographic dash", "-")),
        _ => None,
    }
}

fn opens_like_json(text: &str) -> bool {
    let is_comment = |text: &str| text.starts_with("//") || text.starts_with("/*");
    let inside = text.trim_start().strip_prefix('{').map(str::trim_start);
    is_comment(text.trim_start()) || inside.is_some_and(|rest| rest.starts_with('"') || is_comment(rest))
}

#[derive(Debug, Clone, Default)]
pub struct Quote {
    /// Where the step starts in the submitted text, from 1.
    pub line: Option<u32>,
    fields: Fields,
}

/// Names and values, in the order they were written. Each value is one short line.
#[derive(Debug, Clone, Default)]
pub struct Fields(pub Vec<(String, String)>);

impl Quote {
    pub fn new(step: &Object, line: Option<u32>) -> Self {
        let fields = step.entries().map(|(name, value)| (name.to_owned(), one_line(value)));
        Self { line, fields: Fields(fields.collect()) }
    }

    /// In YAML's flow style.
    pub fn text(&self) -> String {
        let fields: Vec<String> = self.fields.0.iter().map(|(name, value)| format!("{name}: {value}")).collect();
        format!("{{{}}}", fields.join(", "))
    }

    /// All but `op` and `note`, which a report gives by themselves.
    pub fn operands(&self) -> Fields {
        Fields(self.fields.0.iter().filter(|(name, _)| name != "op" && name != "note").cloned().collect())
    }
}

fn one_line(value: Raw) -> String {
    // More than an excerpt has room for, so that a long list is not copied only to be cut.
    const MAX_WORDS: usize = 40;
    excerpt(&value.unquoted().split_whitespace().take(MAX_WORDS).collect::<Vec<_>>().join(" "))
}
