//! What coalescing is worth: the useful bytes a second of strided, misaligned and scattered 4-byte loads.

use super::{GIB, MIB};
use crate::backend::Needs;
use crate::bench::meter::{Case, Meter};
use crate::bench::region::{Region, Walk};
use crate::bench::request::power_of_two_within;
use crate::bench::result::Unit;
use crate::bench::{Body, Definition, Knob, Result, Settings};

const STRIDES: [u32; 7] = [1, 2, 4, 8, 16, 32, 64];
const OFFSETS: [u32; 7] = [0, 1, 2, 4, 8, 16, 32];
const RUN_BITS: [u32; 7] = [0, 1, 2, 3, 4, 5, 6];
const CASES: f64 = 21.0;

pub static SUITE: Definition = Definition {
    about: "Strided, misaligned and random loads, showing what coalescing is worth",
    settings: |room| {
        vec![Knob::Bytes.count(
            "The array's size, rounded down to a power of two",
            power_of_two_within(room / 64).min(GIB),
            [MIB, 4 * GIB],
        )]
    },
    needs: |settings| Needs { device: power_of_two_within(settings.count(Knob::Bytes)), ..Needs::default() },
    body: Body::Anywhere(run),
};

fn run(meter: &mut Meter, settings: &Settings, region: &mut dyn Region) -> Result<()> {
    let len = power_of_two_within(settings.count(Knob::Bytes)) / 4;
    region.number(len)?;
    let mut measure = |meter: &mut Meter, x: u32, walk: Walk| {
        // Each element holds its index, so the sum is an arithmetic series. A shuffle visits every element once.
        let (count, stride, offset) = match walk {
            Walk::Strided { stride, offset } => {
                ((len - u64::from(offset)) / u64::from(stride), stride.into(), offset.into())
            }
            Walk::Shuffled { .. } => (len, 1_u64, 0_u64),
        };
        let (expected, mut verified) = (count * (count - 1) / 2 * stride + count * offset, true);
        let times = Meter::sample(|| {
            region.gather(walk, count).inspect(|(_, sum)| verified &= *sum == expected).map(|(time, _)| time)
        })?;
        meter.progress(meter.result.measurements.len() as f64, CASES);
        Ok(meter.record(
            Case { name: "useful bytes", x: Some(x.into()), bytes: 4 * count, footprint: Some(4 * len) },
            &times,
            1,
            verified,
        ))
    };
    let peak = meter.memory_peak();

    meter.lines("Strided loads", Unit::GbPerS, peak, ("Elements from one load to the next", false));
    let strided: Vec<f64> = STRIDES
        .iter()
        .map(|&stride| measure(meter, stride, Walk::Strided { stride, offset: 0 }))
        .collect::<Result<_>>()?;
    meter.lines("Misaligned start", Unit::GbPerS, peak, ("Elements past a 128-byte boundary", false));
    let shifted: Vec<f64> = OFFSETS
        .iter()
        .map(|&offset| measure(meter, offset, Walk::Strided { stride: 1, offset }))
        .collect::<Result<_>>()?;
    meter.lines("Random gather", Unit::GbPerS, peak, ("Neighbouring elements at each random place", false));
    let shuffle = |run_bits: u32| Walk::Shuffled { run_bits, place_bits: len.ilog2() - run_bits };
    let gathered: Vec<f64> =
        RUN_BITS.iter().map(|&bits| measure(meter, 1 << bits, shuffle(bits))).collect::<Result<_>>()?;

    let percent = |rate: f64| 100.0 * rate / strided[0];
    meter.say(format!("Neighbouring 4-byte loads deliver {:.1} GB/s.", strided[0]));
    meter.say(format!(
        "A stride of 2 leaves {:.0}% of that, and a stride of 32 leaves {:.1}%.",
        percent(strided[1]),
        percent(strided[5])
    ));
    meter.say(format!("Starting one element off alignment leaves {:.0}%.", 100.0 * shifted[1] / shifted[0]));
    meter.say(format!(
        "Single elements at random leave {:.1}%, and runs of 32 leave {:.0}%.",
        percent(gathered[0]),
        percent(gathered[5])
    ));
    Ok(())
}
