//! Follows the program's memory, finds its mistakes with the rules, and decides which line is to blame for each.

pub mod blame;
pub mod children;
pub mod graphs;
pub mod hints;
pub mod host_access;
pub mod host_causes;
pub mod kernel;
pub mod launches;
pub mod lints;
pub mod memory;
pub mod order;
pub mod places;
pub mod pointers;
pub mod probes;
pub mod report;
pub mod short_grids;
pub mod textures;
