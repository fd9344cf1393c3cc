//! The plain values that requests to a back end are made of.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Where a buffer's memory lives.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    #[default]
    Device,
    Managed,
    Pinned,
    Heap,
}

/// The most bytes of each kind that a piece of work will hold.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub struct Needs {
    pub host: u64,
    pub pinned: u64,
    pub device: u64,
    pub managed: u64,
}

/// Blocks in the grid, and threads in a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LaunchShape {
    pub grid: u32,
    pub block: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Location {
    Device,
    Host,
}

/// A hint for managed memory. Each replaces the last; `none` clears it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Advice {
    ReadMostly,
    PreferDevice,
    PreferHost,
    None,
}
