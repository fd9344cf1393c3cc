//! What stops a command. It is only ever printed.

pub type Failure = Box<dyn std::error::Error + Send + Sync>;
