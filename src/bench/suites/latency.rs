//! The time of one dependent load over growing working sets, and the cache levels that the curve shows.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{GIB, KIB, MIB};
use crate::backend::Needs;
use crate::bench::meter::{Case, Meter};
use crate::bench::region::{Chase, LINE_BYTES, Region};
use crate::bench::result::{Level, Unit};
use crate::bench::settings::power_of_two_within;
use crate::bench::{Body, Definition, Knob, Result, Settings};
use crate::units::Bytes;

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

    let levels = find_levels(&curve, meter.result.device.attributes.is_some(), most >= 2 * cache_bytes);
    for Level { name, latency_ns, ends_at_bytes } in &levels {
        let extent = ends_at_bytes.map_or(String::new(), |bytes| format!(", up to about {}", Bytes(bytes)));
        meter.say(format!("{name}: {latency_ns:.1} ns{extent}."));
    }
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

/// A level is a plateau of the curve. It ends where the latency has more than doubled, or nearly reached the next.
fn find_levels(curve: &[(u64, f64)], on_gpu: bool, reaches_memory: bool) -> Vec<Level> {
    const FLAT: f64 = 1.15;
    const DISTINCT: f64 = 1.6;
    // Three points in a row, which is a doubling, at about one height. The curve's end needs only two.
    let is_flat =
        |points: &[(u64, f64)]| points.iter().all(|point| (1.0 / FLAT..FLAT).contains(&(point.1 / points[0].1)));
    let flats = curve
        .windows(3)
        .chain(curve.rchunks_exact(2).take(1))
        .filter(|points| is_flat(points))
        .map(|points| points[1].1);
    let mut plateaus: Vec<Vec<f64>> = Vec::new();
    for height in flats.chain(curve.last().filter(|_| reaches_memory).map(|last| last.1)) {
        match plateaus.last_mut() {
            Some(plateau) if height < plateau[0] * DISTINCT => plateau.push(height),
            _ => plateaus.push(vec![height]),
        }
    }
    let heights: Vec<f64> = plateaus.iter().map(|plateau| plateau[plateau.len() / 2]).collect();
    let level = |(index, &latency_ns): (usize, &f64)| {
        let name = match index {
            _ if reaches_memory && index + 1 == heights.len() => "DRAM".into(),
            1.. if index + 1 == heights.len() => format!("L{} or beyond", index + 1),
            // A large GPU's L2 is in two halves, and the far one is slower.
            2.. if on_gpu => "L2, far half".into(),
            _ => format!("L{}", index + 1),
        };
        let served = |next: &f64| {
            curve
                .iter()
                .rfind(|point| point.1 < (latency_ns + 0.8 * (next - latency_ns)).min(2.2 * latency_ns))
                .map(|point| point.0)
        };
        Level { name, latency_ns, ends_at_bytes: heights.get(index + 1).and_then(served) }
    };
    heights.iter().enumerate().map(level).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_are_plateaus_and_slopes_are_not() {
        let heights = [16.0, 16.0, 16.5, 16.0, 60.0, 130.0, 132.0, 131.0, 135.0, 190.0, 260.0, 320.0, 335.0];
        let curve: Vec<(u64, f64)> = (1..).zip(heights).collect();
        let named =
            |levels: Vec<Level>| levels.into_iter().map(|level| (level.name, level.ends_at_bytes)).collect::<Vec<_>>();
        assert_eq!(
            named(find_levels(&curve, true, true)),
            [("L1".into(), Some(4)), ("L2".into(), Some(11)), ("DRAM".into(), None)]
        );
        assert_eq!(
            named(find_levels(&curve[..9], true, false)),
            [("L1".into(), Some(4)), ("L2 or beyond".into(), None)]
        );
    }
}
