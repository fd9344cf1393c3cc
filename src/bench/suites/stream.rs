//! STREAM, timed as BabelStream does it: rounds of all five kernels, by the host's clock around each launch and wait.

use std::time::{Duration, Instant};

use strum::VariantArray;

use super::MIB;
use crate::backend::Needs;
use crate::bench::meter::{Case, Meter, wall_clock};
use crate::bench::region::{Pattern, Region, StreamKernel, Sweep};
use crate::bench::request::power_of_two_within;
use crate::bench::result::Unit;
use crate::bench::verdict::HEALTHY_MEMORY_SHARE;
use crate::bench::{Body, Definition, Knob, Result, Settings};

/// With this scalar the values shrink by 4% a round, so a thousand rounds stay far from underflow.
const SCALAR: f64 = 0.4;
const TIME_BOX: Duration = Duration::from_secs(12);
const START: [f64; 3] = [0.1, 0.2, 0.0];

pub static SUITE: Definition = Definition {
    about: "Memory bandwidth: copy, mul, add, triad and dot, comparable with BabelStream",
    settings: |room| {
        let len = power_of_two_within(room / 256).min(256 * MIB);
        vec![
            Knob::Len.count(
                "Doubles in each of the three arrays, rounded down to a multiple of 1,024",
                len,
                [1024, 1 << 32],
            ),
            Knob::Rounds.count("Rounds of the five kernels; the first is not counted", 100, [2, 1000]),
        ]
    },
    needs: |settings| Needs { device: 24 * settings.count(Knob::Len), ..Needs::default() },
    body: Body::Anywhere(run),
};

fn run(meter: &mut Meter, settings: &Settings, region: &mut dyn Region) -> Result<()> {
    let triad = measure(meter, region, settings.count(Knob::Len) / 1024 * 1024, settings.count(Knob::Rounds), 1.0)?;
    let judgement = meter.memory_peak().map_or(String::new(), |peak| {
        let verdict = if triad >= HEALTHY_MEMORY_SHARE * peak { "normal" } else { "low; `check` looks for the cause" };
        format!(
            ", {:.0}% of the {peak:.0} GB/s that the memory's clock and bus allow. That is {verdict}",
            100.0 * triad / peak
        )
    });
    let is_cached = meter
        .result
        .measurements
        .iter()
        .flat_map(|measurement| &measurement.warnings)
        .any(|warning| warning.contains("cache"));
    meter.say(format!("Triad reaches {triad:.1} GB/s{}.", if is_cached { "" } else { &judgement }));
    Ok(())
}

/// Returns triad's median. `share` is how much of the whole suite's progress this is.
pub fn measure(meter: &mut Meter, region: &mut dyn Region, len: u64, rounds: u64, share: f64) -> Result<f64> {
    let arrays = [0, 1, 2].map(|array| array * len..(array + 1) * len);
    for (array, value) in arrays.clone().into_iter().zip(START) {
        region.sweep(array, Sweep::write(Pattern::Constant(value.to_bits())))?;
    }
    let (mut times, mut dot, [mut a, mut b, mut c]) = (vec![Vec::new(); 5], 0.0, START);
    let start = Instant::now();
    for round in 0..rounds {
        for (&kernel, times) in StreamKernel::VARIANTS.iter().zip(&mut times) {
            times.push(wall_clock(|| region.stream(kernel, len, SCALAR).map(|sum| dot = sum))?);
        }
        b = SCALAR * a;
        c = a + b;
        a = b + SCALAR * c;
        if round > 0 && start.elapsed() > TIME_BOX {
            meter.result.warnings.push(format!("it stopped after {} rounds, at its limit of {TIME_BOX:?}", round + 1));
            break;
        }
        if round % 10 == 9 {
            meter.progress(share * round as f64, rounds as f64);
        }
    }

    // Every element went through the same arithmetic, so they must be equal, and the first must be near the formula.
    let is_near = |value: f64, expected: f64| (value / expected - 1.0).abs() < 1e-8;
    let mut verified = is_near(dot, a * b * len as f64);
    for (array, expected) in arrays.into_iter().zip([a, b, c]) {
        let first = region.word(array.start)?;
        verified &= is_near(f64::from_bits(first), expected)
            && region.sweep(array, Sweep::check(Pattern::Constant(first)))?.1.count == 0;
    }

    meter.bars("Memory bandwidth", Unit::GbPerS, meter.memory_peak());
    let mut triad = 0.0;
    for (&kernel, times) in StreamKernel::VARIANTS.iter().zip(times) {
        let bytes = 8 * len * if matches!(kernel, StreamKernel::Add | StreamKernel::Triad) { 3 } else { 2 };
        let case = Case { name: &kernel.to_string(), x: None, bytes, footprint: Some(24 * len) };
        let median = meter.record(case, &times[1..], 1, verified);
        triad = if kernel == StreamKernel::Triad { median } else { triad };
    }
    Ok(triad)
}
