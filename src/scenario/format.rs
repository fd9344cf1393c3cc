//! From a file in JSON or YAML to the JSON that its reader takes.

use super::error::Error;
use super::limits;
use crate::document::{self, Object};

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
