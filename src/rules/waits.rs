//! Which calls make the host wait, and for what. `promised` follows "API synchronization behavior" in the CUDA driver
//! API's manual, and `usual` is what an H100 does.

/// The driver sends an upload up to this size inside the command itself.
pub const INLINE_UPLOAD_BYTES: u64 = 64 << 10;

/// A call that may wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Waiter {
    Copy {
        from: Memory,
        to: Memory,
        is_async: bool,
        is_small: bool,
    },
    Memset(Memory),
    /// `cudaFree` or `cudaFreeHost`.
    Free,
    Unregister,
    /// `new` or `delete` in a kernel of its own, whose result the host needs.
    HeapCall,
    DeviceSync,
    DefaultStreamSync,
    StreamSync,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    Pageable,
    /// Allocated pinned, or registered.
    Pinned,
    Device,
    Managed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Until {
    Nothing,
    /// All that new work on the call's stream would wait for, but not the call's own work.
    EarlierWork,
    StreamIsEmpty,
    DeviceIsIdle,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Wait {
    pub promised: Until,
    pub usual: Until,
}

impl Waiter {
    pub fn copy(from: Memory, to: Memory, bytes: u64, is_async: bool) -> Self {
        Self::Copy { from, to, is_async, is_small: bytes <= INLINE_UPLOAD_BYTES }
    }

    /// Such an upload is prompt, as though the call had waited for it, but a busy GPU may run other work first.
    pub fn is_small_upload(self) -> bool {
        self == Self::Copy { from: Memory::Pageable, to: Memory::Device, is_async: false, is_small: true }
    }

    #[rustfmt::skip]
    pub fn wait(self) -> Wait {
        use Memory::*;
        use Until::*;
        let (promised, usual) = match self {
            Self::Copy { from, to, is_async, is_small } => match (from, to, is_async, is_small) {
                // From            to                 async  small     promised       usual
                (Pageable | Pinned, Pageable | Pinned, _,     _)     => (StreamIsEmpty, StreamIsEmpty),
                (Device | Managed,  Pageable,          true,  _)     => (Nothing,       StreamIsEmpty),
                (_,                 _,                 true,  _)     => (Nothing,       Nothing),
                (Pageable,          Device,            false, true)  => (EarlierWork,   StreamIsEmpty),
                (Pageable,          Device,            false, false) => (EarlierWork,   EarlierWork),
                (Device,            Device,            false, _)     => (Nothing,       Nothing),
                (_,                 _,                 false, _)     => (StreamIsEmpty, StreamIsEmpty),
            },
            Self::Memset(Pageable | Pinned)                          => (StreamIsEmpty, StreamIsEmpty),
            Self::Memset(Managed)                                    => (Nothing,       StreamIsEmpty),
            Self::Memset(Device)                                     => (Nothing,       Nothing),
            Self::Free | Self::Unregister                            => (Nothing,       DeviceIsIdle),
            Self::HeapCall | Self::DeviceSync                        => (DeviceIsIdle,  DeviceIsIdle),
            Self::DefaultStreamSync                                  => (EarlierWork,   EarlierWork),
            Self::StreamSync                                         => (StreamIsEmpty, StreamIsEmpty),
        };
        Wait { promised, usual }
    }
}
