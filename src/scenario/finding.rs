//! What the model has to say about a mistake.

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Finding {
    pub kind: FindingKind,
    pub severity: Severity,
    /// The zero-based step that caused it, which is often not where it surfaced.
    pub step: usize,
    pub message: String,
    pub fix: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    /// The program may be right on this machine, or by intent.
    Warning,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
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
}
