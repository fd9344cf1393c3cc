//! Why a document was refused, at which field, and how a message quotes the user's text.

use std::fmt::Display;

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize, thiserror::Error)]
pub enum Error {
    /// The text is not a document at all.
    #[error("{reason}")]
    Unreadable { reason: String, line: Option<u32> },
    #[error("{}", locate(path, reason))]
    Invalid {
        path: String,
        reason: String,
        /// The field that the object at `path` may not have, if that is the reason.
        unknown_field: Option<String>,
    },
}

impl Error {
    pub fn unreadable(reason: impl Display) -> Self {
        Self::Unreadable { reason: reason.to_string(), line: None }
    }

    pub fn invalid(path: impl Into<String>, reason: impl Display) -> Self {
        Self::Invalid { path: path.into(), reason: reason.to_string(), unknown_field: None }
    }

    /// Prefixes the path with the field or `[index]` that holds the faulty value.
    pub fn within(self, parent: &str) -> Self {
        match self {
            Self::Invalid { path, reason, unknown_field } => {
                let dot = if path.is_empty() || path.starts_with('[') { "" } else { "." };
                Self::Invalid { path: format!("{parent}{dot}{path}"), reason, unknown_field }
            }
            // Its line counts from the start of the inner value, so it means nothing in the whole text.
            Self::Unreadable { reason, .. } => Self::unreadable(reason),
        }
    }
}

fn locate(path: &str, reason: &str) -> String {
    if path.is_empty() { reason.to_owned() } else { format!("`{path}`: {reason}") }
}

impl serde::de::Error for Error {
    fn custom<T: Display>(reason: T) -> Self {
        Self::invalid("", reason)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::invalid(field, "this field is required")
    }
}

/// Says that `given` is none of `known`, and which of them it most resembles.
pub fn unknown_name<S: AsRef<str>>(what: &str, given: &str, known: &[S]) -> String {
    const MAX_LISTED: usize = 24;
    let given = excerpt(given);
    let lower = given.to_lowercase();
    let likeness = |name: &&str| strsim::jaro_winkler(&lower, &name.to_lowercase());
    let names = || known.iter().map(AsRef::as_ref);
    let Some(nearest) = names().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) else {
        return format!("unknown {what} `{given}`; there is none to choose from here");
    };
    let mut message = format!("unknown {what} `{given}`; the nearest is `{nearest}`");
    if (2..=MAX_LISTED).contains(&known.len()) {
        message += &format!(" (known: {})", names().collect::<Vec<_>>().join(", "));
    }
    message
}

/// The start of a user's text, short enough to quote in a message.
pub fn excerpt(text: &str) -> String {
    cut_short(text, 64)
}

pub fn cut_short(text: &str, most_chars: usize) -> String {
    match text.char_indices().nth(most_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
