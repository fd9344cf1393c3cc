//! How a back end fails.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("out of memory")]
    OutOfMemory,
    /// There is no driver or no device. Only this lets `auto` fall back to the CPU.
    #[error("{0}")]
    Absent(String),
    #[error("{0}")]
    Failed(String),
    /// Nothing will work again in this process.
    #[error("the CUDA context is lost: {0}")]
    Lost(String),
}
