//! Arithmetic that goes wrong with no fault: a division by zero, and a product that wraps.

use super::block::Undefined;
use super::launch::{Scrutiny, Wrap};
use super::path::Path;
use crate::emulator::lanes::{each_lane, lanes_where};
use crate::emulator::log::Key;
use crate::emulator::mistake::UndefinedValue;
use crate::emulator::program::{Compute, Hazard};

/// Called before the instruction runs. Gives the lanes whose result it leaves undefined.
#[inline(never)]
pub fn check(path: &mut Path, op: &Compute, hazard: Hazard, active: u32) -> Undefined {
    match hazard {
        Hazard::Divisor { bits } => {
            let defined = active & !path.undefined(op.from[1]).lanes;
            let lanes = lanes_where(defined, |lane| path.value(op.from[1], lane) << (64 - bits) == 0);
            if lanes != 0 {
                let key = Key { instruction: path.line() as usize, detail: Key::QUOTIENT };
                return Undefined { lanes, mark: path.note_undefined(key, lanes, UndefinedValue::Quotient) };
            }
        }
        Hazard::Product | Hazard::Shift if path.grid.setup.launch.scrutiny == Scrutiny::Products => {
            note_wrap(path, op, hazard, active & !path.undefined(op.from[0]).or(path.undefined(op.from[1])).lanes)
        }
        Hazard::Product | Hazard::Shift => {}
    }
    Undefined::NONE
}

fn note_wrap(path: &mut Path, op: &Compute, hazard: Hazard, active: u32) {
    let instruction = path.group.next;
    for lane in each_lane(active) {
        let [a, b] = [0, 1].map(|index| path.low(op.from[index]).0[lane]);
        let b = if hazard == Hazard::Shift { 1 << b.min(30) } else { b };
        let fits_unsigned = a.checked_mul(b).is_some();
        let is_known = |it: &Wrap| it.instruction == instruction && (fits_unsigned || !it.fits_unsigned);
        if (a as i32).checked_mul(b as i32).is_none() && !path.grid.wraps.iter().any(is_known) {
            let (line, thread, factors) = (path.line(), path.thread(lane), [a as i32, b as i32]);
            path.grid.wraps.push(Wrap { instruction, line, thread, factors, fits_unsigned });
        }
    }
}
