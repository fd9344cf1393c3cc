//! Sets of a warp's lanes, as bit masks.

pub const WARP_THREADS: usize = 32;
pub const ALL_LANES: u32 = u32::MAX;

/// Lowest first.
pub fn each_lane(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| first_lane(mask));
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// As `each_lane`, but a whole warp gets a plain loop, which the compiler can unroll.
#[inline(always)]
pub fn for_lanes(mask: u32, mut action: impl FnMut(usize)) {
    if mask == ALL_LANES {
        for lane in 0..WARP_THREADS {
            action(lane);
        }
    } else {
        for lane in each_lane(mask) {
            action(lane);
        }
    }
}

pub fn first_lane(mask: u32) -> usize {
    mask.trailing_zeros() as usize % WARP_THREADS
}

pub fn lanes_where(mask: u32, mut holds: impl FnMut(usize) -> bool) -> u32 {
    each_lane(mask).fold(0, |found, lane| found | u32::from(holds(lane)) << lane)
}

pub fn has_lane(mask: u32, lane: usize) -> bool {
    mask >> lane & 1 != 0
}
