//! The suites, one a file. Each is a `Definition`: its options, the memory it needs, and its cases.

pub mod access;
pub mod alloc;
pub mod check;
pub mod latency;
pub mod managed;
pub mod memtest;
pub mod strategy;
pub mod stream;
pub mod transfer;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
/// More managed memory than this is only used when asked for.
const USUAL_MANAGED_BYTES: u64 = 64 * MIB;

/// `least`, each `factor` times the last, and then `most`.
fn sizes(least: u64, factor: u64, most: u64) -> Vec<u64> {
    std::iter::successors(Some(least), |size| Some(size * factor))
        .take_while(|&size| size < most)
        .chain([most])
        .collect()
}
