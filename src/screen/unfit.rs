//! Why a kernel cannot be checked on the GPU, in words that follow "since".

use crate::backend;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Unfit {
    #[error("the GPU, or the caller's budget for it, has too little memory free")]
    NoMemory,
    #[error("its shared memory leaves no room for the checks")]
    NoSharedMemory,
    /// For the `Effort` that it was compiled with.
    #[error("its recursion is too deep")]
    TooDeep,
    #[error("{0}")]
    Other(String),
}

impl Unfit {
    pub fn since(why: impl ToString) -> Self {
        Self::Other(why.to_string())
    }
}

impl From<backend::Error> for Unfit {
    fn from(error: backend::Error) -> Self {
        match error {
            backend::Error::OutOfMemory => Self::NoMemory,
            backend::Error::Absent(_) => Self::since("the driver finds no GPU"),
            other => Self::since(format!("the GPU failed ({other})")),
        }
    }
}
