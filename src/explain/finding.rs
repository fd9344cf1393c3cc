//! A finding: a mistake as it is reported, with its kind, severity, message and fix.

use serde::{Deserialize, Serialize};

use super::cure::Cure;
use crate::emulator::Side;
use crate::rules::Site;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub severity: Severity,
    /// Where it was caused, which is often not where it surfaced.
    #[serde(with = "SiteNumber")]
    pub at: Site,
    pub message: String,
    pub fix: String,
    /// Only whole programs are patched, and their findings travel in another form.
    #[serde(skip)]
    pub cure: Option<Cure>,
    /// Only for a mistake inside a kernel.
    pub source: Option<InSource>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InSource {
    /// Zero if it is not known.
    pub line: u32,
    /// The other lines involved, each with its label.
    pub related: Vec<(u32, String)>,
    pub thread: [u32; 3],
    pub block: [u32; 3],
    pub count: u64,
    pub race: Option<RaceSides>,
}

/// The two accesses of a race inside a kernel, and what they both touch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RaceSides {
    pub place: String,
    pub sides: [Side; 2],
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Site")]
struct SiteNumber(usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Error,
    /// The program may be right on this machine, or by intent.
    Warning,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::VariantNames, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FindingKind {
    HostAccessToDeviceMemory,
    DeviceAccessToHostMemory,
    NullPointer,
    HeapPointerInCopy,
    PointerRepointed,
    OutOfBounds,
    MisalignedAccess,
    TypeMismatch,
    UninitializedRead,
    UseAfterFree,
    DoubleFree,
    InvalidFree,
    AlreadyRegistered,
    HeapExhausted,
    Leak,
    MissingSync,
    DataRace,
    InvalidLaunch,
    IncompleteLaunch,
    WrongDirection,
    ShortCopy,
    MemsetIsBytewise,
    NotManaged,
    DivergentBarrier,
    Deadlock,
    AssertionFailed,
    ReadOnlyMemory,
    Timeout,
    InvalidArgument,
    OutOfMemory,
    StaleError,
    InvalidDeclaration,
    BrokenCapture,
    DivisionByZero,
}

/// A finding's text: what went wrong, and how to fix it.
pub struct Words {
    pub message: String,
    pub fix: String,
    pub cure: Option<Cure>,
}

impl Words {
    pub fn new(message: String, fix: impl Into<String>) -> Self {
        Self { message, fix: fix.into(), cure: None }
    }

    pub fn cured_by(self, cure: impl Into<Option<Cure>>) -> Self {
        Self { cure: cure.into(), ..self }
    }
}

pub(super) const FAULTS: &str =
    "The launch itself succeeds. The kernel faults, and every CUDA call after the next wait fails.";
