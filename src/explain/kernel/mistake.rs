//! What is known of a mistake inside a kernel, and its kind and severity.

use crate::emulator::{Found, KernelMistake};
use crate::explain::finding::{FindingKind, Severity};
use crate::rules::{AllocationId, BadFree, Pointer, Shape, Site};

/// A mistake that the emulator found, with what the front end knows about it.
#[derive(Debug, Clone)]
pub struct InKernel {
    pub found: Found,
    pub shape: Shape,
    /// The argument that the address came from.
    pub argument: Option<Pointer>,
    /// For an undefined value: the allocation in which nothing was ever written, if it was copied from there.
    pub unwritten: Option<AllocationId>,
    /// Where the front end saw an undefined value used.
    pub used_at: Option<Site>,
}

impl InKernel {
    pub fn new(found: Found, shape: Shape) -> Self {
        Self { found, shape, argument: None, unwritten: None, used_at: None }
    }
}

pub fn classify(mistake: &KernelMistake) -> (FindingKind, Severity) {
    use FindingKind as Kind;
    let kind = match mistake {
        KernelMistake::OutOfBounds { .. } | KernelMistake::Wild { .. } | KernelMistake::StackOverflow { .. } => {
            Kind::OutOfBounds
        }
        KernelMistake::Misaligned(_) => Kind::MisalignedAccess,
        KernelMistake::NullPointer { .. } => Kind::NullPointer,
        KernelMistake::HeapExhausted { .. } => Kind::HeapExhausted,
        KernelMistake::UseAfterFree { .. } => Kind::UseAfterFree,
        KernelMistake::HostMemory(_) => Kind::DeviceAccessToHostMemory,
        KernelMistake::StoreToConstant(_) => Kind::ReadOnlyMemory,
        KernelMistake::BadFree { why: BadFree::Again { .. }, .. } => Kind::DoubleFree,
        KernelMistake::BadFree { .. } => Kind::InvalidFree,
        KernelMistake::Undefined { .. } => Kind::UninitializedRead,
        KernelMistake::Race(_) => Kind::DataRace,
        KernelMistake::DivergentBarrier(_) => Kind::DivergentBarrier,
        KernelMistake::Deadlock { .. } => Kind::Deadlock,
        KernelMistake::AssertionFailed(_) | KernelMistake::Trap => Kind::AssertionFailed,
        KernelMistake::Endless => Kind::Timeout,
    };
    (kind, if mistake.is_error() { Severity::Error } else { Severity::Warning })
}
