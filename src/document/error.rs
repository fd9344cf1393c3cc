//! Why a document was refused, and at which field.

use std::fmt::Display;

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize, thiserror::Error)]
pub enum Error {
    /// The text is not a document at all.
    #[error("{0}")]
    Unreadable(String),
    #[error("{}", locate(path, reason))]
    Invalid { path: String, reason: String },
}

impl Error {
    pub fn invalid(path: impl Into<String>, reason: impl Display) -> Self {
        Self::Invalid { path: path.into(), reason: reason.to_string() }
    }

    /// Prefixes the path with the field or `[index]` that holds the faulty value.
    pub fn within(self, parent: &str) -> Self {
        let Self::Invalid { path, reason } = self else { return self };
        let dot = if path.is_empty() || path.starts_with('[') { "" } else { "." };
        Self::Invalid { path: format!("{parent}{dot}{path}"), reason }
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
