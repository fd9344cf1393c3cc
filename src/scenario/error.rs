//! Why a scenario is refused.

use crate::document;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] document::Error),
    #[error(transparent)]
    OverLimit(document::Error),
}

impl Error {
    pub fn invalid(field: &str, reason: impl std::fmt::Display) -> Self {
        Self::Invalid(document::Error::invalid(field, reason))
    }

    pub fn in_step(self, index: usize) -> Self {
        let locate = |error: document::Error| error.within(&format!("steps[{index}]"));
        match self {
            Self::Invalid(error) => Self::Invalid(locate(error)),
            Self::OverLimit(error) => Self::OverLimit(locate(error)),
        }
    }
}
