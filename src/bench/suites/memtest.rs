//! Pattern tests, repeated until the time is up: own address, moving inversions, random.

use std::time::{Duration, Instant};

use super::{GIB, MIB};
use crate::backend::Needs;
use crate::bench::meter::{Case, Meter};
use crate::bench::region::{MAX_LOGGED, Pattern, Region, Sweep};
use crate::bench::result::{MemoryError, Memtest, Unit};
use crate::bench::{Body, Definition, Knob, Result, Settings};
use crate::units::Bytes;

const PATTERNS: [&str; 3] = ["own address", "moving inversions", "random"];
const MAX_SAMPLES: usize = 200;

pub static SUITE: Definition = Definition {
    about: "Time-boxed pattern tests that report any failing address and bit",
    settings: |room| {
        vec![
            Knob::Bytes.count("The memory to cover", (room / 16 / MIB * MIB).min(8 * GIB), [MIB, 1024 * GIB]),
            Knob::Seconds.real("No new pass starts after this long", 4.0, [0.1, 600.0]),
            Knob::PlantedErrors.count("Bits to flip on purpose, to see the test find them", 0, [0, 8]),
        ]
    },
    needs: |settings| Needs { device: settings.count(Knob::Bytes), ..Needs::default() },
    body: Body::Anywhere(run),
};

fn run(meter: &mut Meter, settings: &Settings, region: &mut dyn Region) -> Result<()> {
    let time = Duration::from_secs_f64(settings.real(Knob::Seconds));
    let found = test(meter, region, settings.count(Knob::Bytes), time, settings.count(Knob::PlantedErrors), 0.0)?;
    meter.say(describe(&found) + ".");
    meter.result.memtest = Some(found);
    Ok(())
}

pub fn describe(found: &Memtest) -> String {
    let passes = if found.passes == 1 { "1 pass".into() } else { format!("{} passes", found.passes) };
    let covered = format!("in {passes} over {}", Bytes(found.bytes_covered));
    match found.errors.first() {
        None => format!("No errors {covered}"),
        Some(MemoryError { address, bits, planted, .. }) => {
            let which = if bits.len() == 1 { "bit" } else { "bits" };
            let bits = Vec::from_iter(bits.iter().map(ToString::to_string)).join(", ");
            let planted = if *planted { ", planted on purpose" } else { "" };
            format!(
                "Wrong words {covered}: {}. The first is at {address}, in {which} {bits}{planted}",
                found.error_count
            )
        }
    }
}

/// `from` is the suite's progress so far.
pub fn test(
    meter: &mut Meter,
    region: &mut dyn Region,
    bytes: u64,
    time: Duration,
    to_plant: u64,
    from: f64,
) -> Result<Memtest> {
    let (words, start) = (bytes / 16 * 2, Instant::now());
    let mut found = Memtest { bytes_covered: 8 * words, ..Memtest::default() };
    let (mut times, mut is_clean) = ([const { Vec::new() }; 3], [true; 3]);
    let planted: Vec<(u64, u64)> = (1..=to_plant).map(|n| (words / (to_plant + 1) * n, 1 << (7 * n))).collect();
    while found.passes == 0 || start.elapsed() < time {
        for (pattern, sweeps) in sweeps(found.passes).into_iter().enumerate() {
            let mut spent = Duration::ZERO;
            for (index, sweep) in sweeps.into_iter().enumerate() {
                let planting = if (found.passes, pattern, index) == (0, 0, 1) { &planted[..] } else { &[] };
                for &(word, bit) in planting {
                    let flipped = region.word(word)? ^ bit;
                    region.set_word(word, flipped)?;
                }
                let (elapsed, mut faults) = region.sweep(0..words, sweep)?;
                spent += elapsed;
                is_clean[pattern] &= faults.count == 0;
                found.error_count += faults.count;
                faults.logged.sort_unstable();
                let errors = faults.logged.into_iter().map(|(word, wrong_bits)| MemoryError {
                    pattern: PATTERNS[pattern].into(),
                    address: format!("{:#x}", region.address() + 8 * word),
                    offset_bytes: 8 * word,
                    bits: (0..64).filter(|bit| wrong_bits >> bit & 1 == 1).collect(),
                    planted: planting.contains(&(word, wrong_bits)),
                });
                found.errors.extend(errors.take(MAX_LOGGED - found.errors.len()));
            }
            times[pattern].extend((found.passes < MAX_SAMPLES as u64).then_some(spent));
        }
        found.passes += 1;
        meter.progress(from + (1.0 - from) * start.elapsed().div_duration_f64(time), 1);
    }
    meter.bars("Speed of each pattern test", Unit::GbPerS, meter.memory_peak());
    for ((name, times), verified) in PATTERNS.into_iter().zip(times).zip(is_clean) {
        // Each test writes twice and reads twice.
        meter.record(Case { name, x: None, bytes: 32 * words, footprint: Some(8 * words) }, &times, 1, verified);
    }
    Ok(found)
}

/// Each test writes a pattern, replaces it with its opposite while checking it, and checks that from the other end.
fn sweeps(pass: u64) -> [[Sweep; 3]; 3] {
    let walking_one = 0x0101_0101_0101_0101_u64.rotate_left((pass % 8) as u32);
    let pairs = [
        (Pattern::Address(0), Pattern::Address(!0)),
        (Pattern::Constant(walking_one), Pattern::Constant(!walking_one)),
        (Pattern::Random(rand::random()), Pattern::Random(rand::random())),
    ];
    let descending = pass % 2 == 1;
    pairs.map(|(first, second)| {
        let swap = Sweep { check: Some(first), write: Some(second), descending };
        [Sweep::write(first), swap, Sweep { descending: !descending, ..Sweep::check(second) }]
    })
}
