//! How a call or an access ends.

/// Displayed as the driver, or the operating system, names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum Status {
    #[strum(serialize = "ok")]
    Ok,
    #[strum(serialize = "CUDA_ERROR_INVALID_VALUE")]
    InvalidValue,
    #[strum(serialize = "CUDA_ERROR_INVALID_DEVICE")]
    InvalidDevice,
    #[strum(serialize = "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED")]
    AlreadyRegistered,
    #[strum(serialize = "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED")]
    NotRegistered,
    #[strum(serialize = "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES")]
    LaunchOutOfResources,
    #[strum(serialize = "CUDA_ERROR_ILLEGAL_ADDRESS")]
    IllegalAddress,
    #[strum(serialize = "CUDA_ERROR_MISALIGNED_ADDRESS")]
    MisalignedAddress,
    #[strum(serialize = "CUDA_ERROR_ASSERT")]
    Assert,
    #[strum(serialize = "CUDA_ERROR_ILLEGAL_INSTRUCTION")]
    IllegalInstruction,
    #[strum(serialize = "CUDA_ERROR_INVALID_ADDRESS_SPACE")]
    InvalidAddressSpace,
    #[strum(serialize = "CUDA_ERROR_HARDWARE_STACK_ERROR")]
    HardwareStackError,
    #[strum(serialize = "CUDA_ERROR_LAUNCH_FAILED")]
    LaunchFailed,
    #[strum(serialize = "SIGSEGV")]
    Segfault,
    #[strum(serialize = "SIGBUS")]
    BusError,
}

impl Status {
    /// What a kernel may end in. Each is sticky: every later call in the process repeats it.
    pub const KERNEL_FAULTS: [Self; 7] = [
        Self::IllegalAddress,
        Self::MisalignedAddress,
        Self::Assert,
        Self::IllegalInstruction,
        Self::InvalidAddressSpace,
        Self::HardwareStackError,
        Self::LaunchFailed,
    ];

    pub fn is_host_crash(self) -> bool {
        matches!(self, Self::Segfault | Self::BusError)
    }
}

/// How sure it is that something goes wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Odds {
    Possible,
    Likely,
    Certain,
}

impl Odds {
    pub fn certain_unless(may_work: bool) -> Self {
        if may_work { Self::Likely } else { Self::Certain }
    }
}
