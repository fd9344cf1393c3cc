//! The time of one dependent load over growing working sets.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{GIB, KIB, MIB};
use crate::backend::Needs;
use crate::bench::meter::{Case, Meter};
use crate::bench::region::{Chase, LINE_BYTES, Region};
use crate::bench::request::power_of_two_within;
use crate::bench::result::Unit;
use crate::bench::{Body, Definition, Knob, Result, Settings, levels};

const HOPS: u64 = 20_000;
const SAMPLES: u64 = 5;
const ACROSS_BUS_BYTES: u64 = 2 * MIB;

pub static SUITE: Definition = Definition {
    about: "Load latency over working-set size, with the cache levels; also host memory from the GPU",
    settings: |room| {
        vec![Knob::Bytes.count(
            "The largest working set",
            power_of_two_within(room / 4).min(256 * MIB),
            [64 * KIB, 4 * GIB],
        )]
    },
    needs: |settings| {
        let bytes = settings.count(Knob::Bytes);
        Needs { host: bytes / 32, pinned: ACROSS_BUS_BYTES, device: bytes, managed: 0 }
    },
    body: Body::Anywhere(run),
};

fn run(meter: &mut Meter, settings: &Settings, region: &mut dyn Region) -> Result<()> {
    let most = settings.count(Knob::Bytes);
    // Two sizes to each doubling: 4, 6, 8, 12 KiB and so on.
    let sizes: Vec<u64> =
        (0..60).map(|step| ((4 + 2 * (step % 2)) * KIB) << (step / 2)).take_while(|&size| size <= most).collect();
    let cache_bytes = meter.cache_bytes().unwrap_or(64 * MIB);
    meter.lines("Latency of a dependent load", Unit::Nanoseconds, None, ("Working set", true));
    let mut curve = Vec::new();
    for &bytes in &sizes {
        let next = shuffled_cycle((bytes / LINE_BYTES) as u32);
        // One lap fills the caches. Beyond twice their size, more of a lap changes nothing.
        let chase = Chase { warm_hops: bytes.min(2 * cache_bytes) / LINE_BYTES, hops: HOPS, samples: SAMPLES };
        let outcome = region.chase(&next, chase)?;
        curve.push((
            bytes,
            record(meter, Case { name: "load", x: Some(bytes), ..Case::default() }, &next, chase, outcome),
        ));
        meter.progress(curve.len() as f64, sizes.len() as f64 + 1.0);
    }

    let levels = levels::find(&curve, &meter.caches(), meter.result.device.attributes.is_some());
    meter.result.summary.extend(levels::describe(&levels, &curve));
    meter.result.levels = Some(levels);

    // In address order, as nvbandwidth goes. A GPU does not prefetch, so the order does not help it.
    let lines = (ACROSS_BUS_BYTES / LINE_BYTES) as u32;
    let next: Vec<u32> = (1..=lines).map(|line| line % lines).collect();
    // Less than one lap, so that no cache can serve a line.
    let chase = Chase { warm_hops: 1000, hops: 3000, samples: SAMPLES };
    if let Some(outcome) = region.chase_across_bus(&next, chase)? {
        meter.bars("Host memory from the GPU", Unit::Nanoseconds, None);
        let latency = record(meter, Case { name: "pinned", ..Case::default() }, &next, chase, outcome);
        meter.say(format!("Pinned host memory, across the bus: {latency:.0} ns."));
    }
    Ok(())
}

fn record(meter: &mut Meter, case: Case, next: &[u32], chase: Chase, (times, last): (Vec<Duration>, u32)) -> f64 {
    let expected = (0..chase.warm_hops + chase.hops * chase.samples).fold(0, |line, _| next[line as usize]);
    meter.record(Case { bytes: 8 * chase.hops, ..case }, &times, chase.hops, last == expected)
}

/// Sattolo's shuffle, which gives one cycle through every line.
fn shuffled_cycle(lines: u32) -> Vec<u32> {
    let (mut next, mut random): (Vec<u32>, _) = ((0..lines).collect(), StdRng::seed_from_u64(lines.into()));
    (1..next.len()).rev().for_each(|line| next.swap(line, random.random_range(0..line)));
    next
}
