//! What the hooks and the host share. `kernels/screen.cu` has the same, and says what each part means.

use bytemuck::{Pod, Zeroable};

pub const MAX_ARRAYS: usize = 512;
/// The last stays empty.
pub const MAX_SHARED: usize = 64;
pub const MAX_LISTED: usize = 256;
const SLOTS: usize = 64;
/// So many fit in a cell.
pub const MAX_BLOCKS: u64 = 1 << 27;
/// The size of a `Block`.
pub const BLOCK_BYTES: u64 = 80;
/// The bits of an address from here up choose where its search of the plan starts.
pub const WINDOW_BITS: u32 = 40;

/// What an instruction does.
pub mod how {
    pub const LOAD: u32 = 1 << 3;
    pub const ATOMIC: u32 = 2 << 3;
    pub const STORE: u32 = 3 << 3;
    pub const READS: u32 = 1 << 5;
    pub const READ_ONLY_CACHE: u32 = 1 << 6;
    pub const FLOATS: u32 = 7;
    pub const OWN_ARRAY: u32 = 1 << 9;
    pub const QUIET: u32 = 1 << 10;
    pub const SITE: u32 = 16;
}

pub mod kind {
    pub const ONLY_READ: u32 = 0;
    pub const CHANGED: u32 = 1;
    pub const CONSTANT: u32 = 2;
}

pub mod flag {
    pub const HALTED: u32 = 1;
    pub const TIMED_OUT: u32 = 2;
    pub const REFUSED: u32 = 4;
    pub const BETWEEN_BLOCKS: u32 = 8;
    pub const NEEDS_MORE: u32 = 16;
}

pub const NEEDS_CHANGING: u32 = 1 << 5;

/// The parts of a page's word.
pub mod page {
    pub const READ: u32 = 1;
    pub const WRITTEN: u32 = 2;
    pub const SOME: u32 = 2;
    pub const PLAIN: u32 = 4;
    pub const FLOATS: u32 = 3;
    pub const MASKS: u32 = 7;
}

/// A bit for each byte of a page.
pub type Mask = [u64; 64];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Array {
    pub start: u64,
    pub bytes: u64,
    pub data: u64,
    pub cells: u64,
    pub undefined: u64,
    pub shift: u32,
    pub kind: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SharedArray {
    pub bytes: u32,
    pub data: u32,
    pub cells: u32,
    pub shift: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Results {
    harmless: [u64; 4],
    pub flags: u32,
    pub listed: u32,
    pub masks: u32,
    unused: u32,
    pub needs: [u32; MAX_ARRAYS],
    pub shared_needs: [u32; MAX_SHARED],
    pub blocks: [u32; MAX_LISTED],
    pub misses: [u64; SLOTS],
    pub examples: [[u64; 2]; SLOTS],
}

/// Its arrays follow it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Plan {
    pub results: u64,
    pub patience_nanoseconds: u64,
    pub shared_window: u64,
    pub last_array: u32,
    pub shared_window_bits: u32,
    pub cleared_shared_bytes: u32,
    pub unused: u32,
    pub shared: [SharedArray; MAX_SHARED],
}
