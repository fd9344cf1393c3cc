//! Hints: what a program does that is legal, but seldom meant. They change no verdict.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HintKind {
    UnreadInput,
    UnusedResult,
    IndexOverflow,
}
