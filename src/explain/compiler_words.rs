//! The words for a memory mistake that the compiler noticed.

use super::finding::{FindingKind, Severity, Words};
use crate::toolchain::program::MemoryMistake;

pub fn explain_compiled(mistake: &MemoryMistake) -> (FindingKind, Severity, Words) {
    let MemoryMistake::HostUsesDeviceVariable { name } = mistake;
    let message = format!("Host code uses `{name}`, which lives in device memory.");
    let words = Words::new(message, "Use cudaMemcpyToSymbol and cudaMemcpyFromSymbol.");
    (FindingKind::HostAccessToDeviceMemory, Severity::Warning, words)
}
