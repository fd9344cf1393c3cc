//! A decoded instruction, and running it on a warp.

use super::instruction::{Compute, Operand};
use super::modifiers::Modifiers;
use super::types::Type;
use super::vectorised::WarpLoop;

/// One register of a warp. A predicate is 0 or 1.
pub type Lanes = [u64; 32];

#[derive(Clone, Copy)]
pub struct Operation(Method);

#[derive(Clone, Copy)]
enum Method {
    WholeWarp(WarpLoop),
    EachLane(LaneLoop),
}

/// The one loop that every instruction without a vectorised form shares.
#[derive(Clone, Copy)]
struct LaneLoop {
    compute: Compute,
    modifiers: Modifiers,
    result: Type,
    sources: [Type; 4],
}

impl Operation {
    /// Lanes outside `active` may be computed or left alone, and may hold anything. Unused sources are any row.
    #[inline]
    pub fn run(&self, out: &mut Lanes, sources: [&Lanes; 4], active: u32) {
        match &self.0 {
            Method::WholeWarp(warp_loop) => warp_loop.run(out, sources),
            Method::EachLane(lane_loop) => lane_loop.run(out, sources, active),
        }
    }

    pub(super) fn whole_warp(warp_loop: WarpLoop) -> Self {
        Self(Method::WholeWarp(warp_loop))
    }

    pub(super) fn each_lane(compute: Compute, result: Type, sources: &[Operand], modifiers: Modifiers) -> Self {
        let sources = std::array::from_fn(|index| sources.get(index).map_or(Type::Pred, |of| of.resolve(&modifiers)));
        Self(Method::EachLane(LaneLoop { compute, modifiers, result, sources }))
    }
}

impl LaneLoop {
    #[inline(never)]
    fn run(&self, out: &mut Lanes, sources: [&Lanes; 4], active: u32) {
        let result = self.result.extension();
        let extensions = self.sources.map(Type::extension);
        let mut remaining = active;
        while remaining != 0 {
            let lane = remaining.trailing_zeros() as usize;
            remaining &= remaining - 1;
            let source = |position: usize| extensions[position].apply(sources[position][lane]);
            out[lane] = result.apply((self.compute)(&self.modifiers, [source(0), source(1), source(2), source(3)]));
        }
    }
}
