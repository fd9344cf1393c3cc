//! CUDA arrays, textures and surfaces, as data. Each is kept in device memory, so the rules for that check them too.

use std::collections::HashMap;

use bytemuck::{Pod, Zeroable};

use crate::rules::{AllocationId, Place};

/// An array's handle lies this far past its memory, so a program that takes it for a pointer reaches nothing.
pub const HANDLE_OFFSET: u64 = 1 << 37;

/// The last `cudaChannelFormatKind` that is supported.
pub const FLOAT: u32 = 2;

/// A `cudaChannelFormatDesc`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Format {
    pub bits: [u32; 4],
    /// Signed, unsigned or `FLOAT`.
    pub kind: u32,
}

impl Format {
    pub fn channels(&self) -> u8 {
        self.bits.iter().take_while(|&&bits| bits > 0).count() as u8
    }

    pub fn texel_bytes(&self) -> u64 {
        u64::from(self.channels()) * u64::from(self.bits[0] / 8)
    }

    pub fn is_valid(&self) -> bool {
        let (used, unused) = self.bits.split_at(self.channels().into());
        matches!((self.kind, self.bits[0]), (0 | 1, 8) | (0..=FLOAT, 16 | 32))
            && used.len() != 3
            && used.iter().all(|&bits| bits == self.bits[0])
            && unused.iter().all(|&bits| bits == 0)
    }
}

/// Its rows lie one after another, with no gaps.
#[derive(Clone, Copy)]
pub struct CudaArray {
    pub allocation: AllocationId,
    pub start: u64,
    pub format: Format,
    /// As it was asked for, with zero for a dimension that it lacks.
    pub extent: [u64; 3],
    pub flags: u32,
}

impl CudaArray {
    /// In texels.
    pub fn size(&self) -> [u64; 3] {
        self.extent.map(|length| length.max(1))
    }

    pub fn pitch(&self) -> u64 {
        self.extent[0] * self.format.texel_bytes()
    }
}

/// What a texture's or a surface's handle points to. `kernels/textures.cu` has the same, and reads it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Descriptor {
    pub data: u64,
    pub pitch: u64,
    pub size: [u32; 3],
    pub channels: u8,
    pub channel_bytes: u8,
    pub unused: [u8; 2],
    pub kind: u8,
    pub gives_fractions: u8,
    pub has_normalized_coordinates: u8,
    pub is_filtered: u8,
    pub edges: [u8; 3],
    pub spare: [u8; 9],
    pub border: [u32; 4],
}

impl Descriptor {
    pub fn new(data: u64, pitch: u64, size: [u64; 3], format: Format) -> Self {
        let (channels, channel_bytes, kind) = (format.channels(), (format.bits[0] / 8) as u8, format.kind as u8);
        Self { data, pitch, size: size.map(|it| it as u32), channels, channel_bytes, kind, ..Self::zeroed() }
    }
}

#[derive(Default)]
pub struct Textures {
    /// Those that have been freed stay, so that a later use is known for what it is.
    pub arrays: HashMap<AllocationId, CudaArray>,
    /// Each descriptor's allocation, by its handle.
    pub objects: HashMap<u64, AllocationId>,
}

impl Textures {
    /// The array whose handle is there, or near there.
    pub fn handled_at(&self, place: Place) -> Option<CudaArray> {
        self.arrays.get(&place.allocation()?).copied().filter(|_| place.offset >= HANDLE_OFFSET as i64)
    }
}
