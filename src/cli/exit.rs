//! The exit codes of the commands that test something. Scripts rely on them; clap gives 2 for wrong usage.

use std::process::ExitCode;

use clap::builder::styling::Style;

use super::{Failure, terminal};

/// In order of precedence: of several results, the greatest is reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Fine,
    Inconclusive,
    CouldNotRun,
    Bad,
    Interrupted,
}

impl Exit {
    /// Reports a failure on standard error.
    pub fn of(outcome: Result<Self, Failure>) -> Self {
        outcome.inspect_err(terminal::complain).unwrap_or(Self::CouldNotRun)
    }

    pub fn colour(self) -> Style {
        match self {
            Self::Fine => terminal::GREEN,
            Self::Inconclusive => terminal::YELLOW,
            _ => terminal::RED,
        }
    }

    pub fn code(self) -> u8 {
        match self {
            Self::Fine => 0,
            Self::Bad => 1,
            Self::Inconclusive => 3,
            Self::CouldNotRun => 4,
            Self::Interrupted => 130,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.code().into()
    }
}
