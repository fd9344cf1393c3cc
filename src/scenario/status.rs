//! How a step ends.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::rules::Status;

#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub enum StepStatus {
    Ended(Status),
    #[default]
    NotRun,
    /// It was running at the deadline.
    Killed,
    Aborted,
    /// An error that no rule predicts, by the driver's name for it.
    OtherError(String),
}

impl StepStatus {
    pub const OK: Self = Self::Ended(Status::Ok);

    /// From the driver's name for an error, or the system's for a signal.
    pub fn named(name: &str) -> Self {
        let unpredicted = [Self::NotRun, Self::Killed, Self::Aborted];
        let known =
            name.parse().ok().map(Self::Ended).or_else(|| unpredicted.into_iter().find(|it| it.to_string() == name));
        known.unwrap_or_else(|| Self::OtherError(name.to_owned()))
    }

    pub fn is_host_crash(&self) -> bool {
        matches!(self, Self::Killed | Self::Aborted) || matches!(self, Self::Ended(status) if status.is_host_crash())
    }

    pub fn is_cuda_error(&self) -> bool {
        ![Self::OK, Self::NotRun].contains(self) && !self.is_host_crash()
    }
}

impl fmt::Display for StepStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ended(status) => status.fmt(f),
            Self::NotRun => f.write_str("not_run"),
            Self::Killed => f.write_str("SIGKILL"),
            Self::Aborted => f.write_str("SIGABRT"),
            Self::OtherError(name) => f.write_str(name),
        }
    }
}

impl Serialize for StepStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for StepStatus {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|name| Self::named(&name))
    }
}
