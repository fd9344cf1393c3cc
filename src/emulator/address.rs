//! The emulator's addresses. Each allocation has a window of 2^40 bytes to itself, and the windows are scattered, so an
//! address names its allocation and an overrun lands in no other.

use crate::rules::{Allocation, AllocationId, Allocations, Base, HOST_ADDRESSES, Life, Origin, Place, Site, Space};

/// Any index of 32 bits, into a null array of any element up to 16 bytes.
pub const NULL_REACH_BYTES: u64 = 1 << 36;
const WINDOW_BITS: u32 = 40;
/// The top bit stays clear, so that addresses are positive.
const WINDOWS: u64 = 1 << 23;
/// Odd, and so invertible modulo `WINDOWS`.
const SCATTER: u64 = 0x4f_1bbd;
const GATHER: u64 = inverse(SCATTER);
const FIRST_ALLOCATION: u64 = 5;
/// Above all windows, the blocks that a launch allocates on the GPU have 2^32 addresses for each slot of its arena.
const GPU_HEAP_START: u64 = 6 << 61;
pub const MAX_GPU_HEAP_SLOTS: u64 = 1 << 28;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Window {
    Null,
    /// The block's own, at its 32-bit shared address.
    Shared,
    /// The thread's own stack.
    Local,
    Parameters,
    /// A function, by its number.
    Code,
    Allocation(AllocationId),
}

impl Window {
    pub fn address(self, offset: i64) -> u64 {
        let slot = match self {
            Self::Null => 0,
            Self::Shared => 1,
            Self::Local => 2,
            Self::Parameters => 3,
            Self::Code => 4,
            Self::Allocation(id) => FIRST_ALLOCATION + id.index() as u64,
        };
        ((slot * SCATTER % WINDOWS) << WINDOW_BITS).wrapping_add_signed(offset)
    }

    /// The window that an address lies in, and how far from its base. `None` for a wild address.
    #[inline(always)]
    pub fn of(address: u64, allocations: &Allocations) -> Option<(Self, i64)> {
        if let Some(Place { base: Base::Allocation(id), offset }) = allocations.on_host.place(address) {
            return Some((Self::Allocation(id), offset));
        }
        let number = address.wrapping_add(1 << (WINDOW_BITS - 1)) >> WINDOW_BITS;
        let window = match number.wrapping_mul(GATHER) % WINDOWS {
            _ if number >= WINDOWS => return freed_on_gpu(address, allocations),
            0 => Self::Null,
            1 => Self::Shared,
            2 => Self::Local,
            3 => Self::Parameters,
            4 => Self::Code,
            slot => Self::Allocation(allocations.id((slot - FIRST_ALLOCATION) as usize)?),
        };
        Some((window, address.wrapping_sub(number << WINDOW_BITS) as i64))
    }
}

#[cold]
fn freed_on_gpu(address: u64, allocations: &Allocations) -> Option<(Window, i64)> {
    Some((Window::Allocation(*allocations.freed_on_gpu.get(&address)?), i64::from(address as u32) - (1 << 31)))
}

/// Where the next launch's blocks start. Their addresses are used again only after all others have been.
pub fn gpu_heap_start(allocations: &Allocations) -> u64 {
    let next = allocations.freed_on_gpu.last_range_value().map(|(range, _)| range.end);
    next.filter(|next| (next - GPU_HEAP_START) >> 32 <= MAX_GPU_HEAP_SLOTS).unwrap_or(GPU_HEAP_START)
}

/// One freed allocation stands for all the blocks of a launch, so that a pointer which it left behind still dangles.
pub fn note_gpu_heap_use(allocations: &mut Allocations, at: Site, slots: u64) {
    if slots == 0 {
        return;
    }
    let (start, life) = (gpu_heap_start(allocations), Life::Freed { at, first_later: allocations.next_id() });
    let id = allocations.add(Allocation { life, ..Allocation::new(Space::Heap, 0, Origin::Allocated(at)) });
    allocations.freed_on_gpu.remove(start..u64::MAX);
    allocations.freed_on_gpu.insert(start..start + (slots << 32), id);
}

/// `None` if the place is not known.
pub fn address_of(place: Place, allocations: &Allocations) -> Option<u64> {
    match place.base {
        Base::Allocation(id) if !allocations[id].is_null() => Some(Window::Allocation(id).address(place.offset)),
        Base::Allocation(_) | Base::Null => Some(Window::Null.address(place.offset)),
        Base::Unknown => None,
    }
}

/// The place that a pointer was derived from, however far off it is.
pub fn place_at(address: u64, allocations: &Allocations) -> Option<Place> {
    let (Window::Allocation(id), offset) = Window::of(address, allocations)? else { return None };
    Some(Place::start_of(id).moved(offset))
}

/// After so many allocations, one would share its addresses with an earlier one.
pub fn has_addresses_for(id: AllocationId) -> bool {
    // It may yet have to skip a window.
    FIRST_ALLOCATION + 1 + (id.index() as u64) < WINDOWS
}

/// Has the next allocation skip any window that a real host's addresses could fall in.
pub fn skip_host_windows(allocations: &mut Allocations, at: Site) {
    while Window::Allocation(allocations.next_id()).address(0) <= HOST_ADDRESSES.end {
        allocations.add(Allocation { life: Life::Null, ..Allocation::new(Space::Heap, 0, Origin::Allocated(at)) });
    }
}

/// Takes eight bytes for a pointer if they point into an allocation, or just beside one. Numbers hardly ever do.
pub fn place_of(bits: u64, allocations: &Allocations) -> Option<Place> {
    const NEAR_BYTES: i64 = 4096;
    let (Window::Allocation(id), offset) = Window::of(bits, allocations)? else { return None };
    (-NEAR_BYTES..allocations[id].bytes + NEAR_BYTES).contains(&offset).then(|| Place::start_of(id).moved(offset))
}

/// Shared addresses have 32 bits, which the shared variables divide in the same way.
#[derive(Debug, Clone, Copy)]
pub struct SharedWindows {
    bits: u32,
}

impl SharedWindows {
    /// `None` if there are too many for each to have room.
    pub fn for_count(variables: usize) -> Option<Self> {
        let bits = 31_u32.checked_sub((variables + 2).next_power_of_two().ilog2())?;
        (bits >= 19).then_some(Self { bits })
    }

    pub fn address(self, variable: usize) -> u64 {
        (variable as u64 + 1) << self.bits
    }

    /// The variable may not exist.
    pub fn of(self, address: u64) -> (usize, i64) {
        let number = address.wrapping_add(1 << (self.bits - 1)) >> self.bits;
        (number.wrapping_sub(1) as usize, address.wrapping_sub(number << self.bits) as i64)
    }
}

/// Newton's iteration, which doubles the correct low bits each time.
const fn inverse(odd: u64) -> u64 {
    let (mut inverse, mut round) = (odd, 0);
    while round < 5 {
        inverse = inverse.wrapping_mul(2_u64.wrapping_sub(odd.wrapping_mul(inverse)));
        round += 1;
    }
    inverse
}
