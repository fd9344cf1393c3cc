//! What differs between machines, and which launches the driver refuses.

/// The H100's and the B200's. No GPU gives a block more.
const MAX_SHARED_BYTES_OF_ANY_GPU: u64 = 227 << 10;

#[derive(Debug, Clone, Copy)]
pub struct Platform {
    /// Whether kernels reach ordinary host memory (HMM or ATS). `None` with no GPU to ask.
    pub pageable_access: Option<bool>,
    pub concurrent_managed_access: bool,
    /// Kernels reach registered host memory only at another address, as on WSL.
    pub registered_needs_device_pointer: bool,
    /// What a block may have once its kernel has opted in. `None` with no GPU to ask.
    pub max_shared_bytes: Option<u64>,
}

impl Platform {
    pub const UNKNOWN: Self = Self {
        pageable_access: None,
        concurrent_managed_access: true,
        registered_needs_device_pointer: false,
        max_shared_bytes: None,
    };

    pub fn kernels_reach_pageable_memory(self) -> bool {
        self.pageable_access == Some(true)
    }

    pub fn shared_limit_bytes(self) -> u64 {
        self.max_shared_bytes.unwrap_or(MAX_SHARED_BYTES_OF_ANY_GPU)
    }
}

/// These four are the same on every GPU since 2012.
pub const MAX_BLOCK_THREADS: u64 = 1024;
pub const MAX_BLOCK_DEPTH: u32 = 64;
pub const MAX_GRID_BLOCKS: u64 = (1 << 31) - 1;
pub const MAX_GRID_HEIGHT: u32 = 65_535;
/// A block gets more shared memory than this, static and dynamic together, only if its kernel opts in.
pub const USUAL_SHARED_BYTES: u64 = 48 << 10;
/// A thread's stack, until `cudaLimitStackSize` is set.
pub const USUAL_STACK_BYTES: u64 = 1024;

/// How many threads a multiprocessor has registers for, where each needs so many. Each of its four quarters has 16,384,
/// and gives them to whole warps in steps of eight a thread.
pub fn threads_with_registers(registers: u32) -> u64 {
    let of_warp = 32 * u64::from(registers.max(1)).next_multiple_of(8);
    4 * 32 * (16_384 / of_warp)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub static_shared_bytes: u64,
    pub dynamic_shared_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadLaunch {
    /// A grid's y or z, or a block's z.
    LongAxis,
    TooManyThreads,
    /// More than the kernel's own `__launch_bounds__`, which only a front end that has its code can tell.
    OverLaunchBounds(u64),
    /// More threads than a multiprocessor has registers for, where each needs this many.
    TooManyRegisters(u32),
    /// More dynamic shared memory than the kernel is allowed, until it opts in to more.
    NotOptedIn {
        allowed_bytes: u64,
    },
    Empty,
    TooManyBlocks,
    /// More than even a kernel that has opted in can have. With no GPU to ask, `most_bytes` is the most of any.
    TooMuchShared {
        most_bytes: u64,
        is_of_this_gpu: bool,
    },
}

impl Shape {
    pub fn linear(grid: u32, block: u32) -> Self {
        Self { grid: [grid, 1, 1], block: [block, 1, 1], static_shared_bytes: 0, dynamic_shared_bytes: 0 }
    }

    pub fn blocks(self) -> u64 {
        volume(self.grid)
    }

    pub fn block_threads(self) -> u64 {
        volume(self.block)
    }

    pub fn threads(self) -> u64 {
        self.blocks().saturating_mul(self.block_threads())
    }

    pub fn shared_bytes(self) -> u64 {
        self.static_shared_bytes + self.dynamic_shared_bytes
    }

    pub fn needs_shared_opt_in(self) -> bool {
        self.shared_bytes() > USUAL_SHARED_BYTES
    }

    pub fn refusal(self, platform: Platform) -> Option<BadLaunch> {
        if self.grid[1].max(self.grid[2]) > MAX_GRID_HEIGHT || self.block[2] > MAX_BLOCK_DEPTH {
            Some(BadLaunch::LongAxis)
        } else if self.block_threads() > MAX_BLOCK_THREADS {
            Some(BadLaunch::TooManyThreads)
        } else if self.threads() == 0 {
            Some(BadLaunch::Empty)
        } else if u64::from(self.grid[0]) > MAX_GRID_BLOCKS {
            Some(BadLaunch::TooManyBlocks)
        } else if self.shared_bytes() > platform.shared_limit_bytes() {
            let is_of_this_gpu = platform.max_shared_bytes.is_some();
            Some(BadLaunch::TooMuchShared { most_bytes: platform.shared_limit_bytes(), is_of_this_gpu })
        } else {
            None
        }
    }
}

fn volume(extents: [u32; 3]) -> u64 {
    extents.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}
