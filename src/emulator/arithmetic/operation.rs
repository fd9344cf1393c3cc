//! A decoded instruction, and running it on a warp.

use super::instruction::{Compute, Operand};
use super::modifiers::Modifiers;
use super::types::Type;
use super::vectorised::WarpLoop;

/// One register of a warp. A predicate is 0 or 1.
pub type Lanes = [u64; 32];

#[derive(Clone, Copy)]
pub struct Operation {
    method: Method,
    modifiers: Modifiers,
}

#[derive(Clone, Copy)]
enum Method {
    WholeWarp(WarpLoop),
    EachLane { compute: Compute, result: Type, sources: [Type; 4] },
}

impl Operation {
    /// Lanes outside `active` may be computed or left alone, and may hold anything. Unused sources are any row.
    #[inline]
    pub fn run(&self, out: &mut Lanes, sources: [&Lanes; 4], active: u32) {
        match &self.method {
            Method::WholeWarp(warp_loop) => warp_loop.run(&self.modifiers, out, sources),
            Method::EachLane { compute, result, sources: types } => {
                self.run_each_lane(*compute, (out, *result), (sources, types), active);
            }
        }
    }

    pub(super) fn whole_warp(warp_loop: WarpLoop, modifiers: Modifiers) -> Self {
        Self { method: Method::WholeWarp(warp_loop), modifiers }
    }

    pub(super) fn each_lane(compute: Compute, result: Type, operands: &[Operand], modifiers: Modifiers) -> Self {
        let sources = std::array::from_fn(|index| operands.get(index).map_or(Type::Pred, |of| of.resolve(&modifiers)));
        Self { method: Method::EachLane { compute, result, sources }, modifiers }
    }

    #[inline(never)]
    fn run_each_lane(
        &self,
        compute: Compute,
        (out, result_type): (&mut Lanes, Type),
        (sources, source_types): ([&Lanes; 4], &[Type; 4]),
        active: u32,
    ) {
        let result = result_type.extension();
        let [a, b, c, d] = source_types.map(Type::extension);
        let mut remaining = active;
        while remaining != 0 {
            let lane = remaining.trailing_zeros() as usize;
            remaining &= remaining - 1;
            let values = [
                a.apply(sources[0][lane]),
                b.apply(sources[1][lane]),
                c.apply(sources[2][lane]),
                d.apply(sources[3][lane]),
            ];
            out[lane] = result.apply(compute(&self.modifiers, values));
        }
    }
}
