//! Each way of getting data that the host has just written to a kernel, end to end, and which is fastest.

use super::{GIB, USUAL_MANAGED_BYTES};
use crate::backend::cuda::block::{Block, Source};
use crate::backend::{Location, Needs};
use crate::bench::gpu::{Gpu, PAGE_BYTES, Span};
use crate::bench::meter::{Case, Meter, wall_clock};
use crate::bench::result::Unit;
use crate::bench::{Body, Definition, Knob, Result, Settings};
use crate::units::Bytes;

/// Past this, reading across the bus would take minutes, and could not win.
const MAX_ZERO_COPY_BYTES: u64 = 32 * GIB;

pub static SUITE: Definition = Definition {
    about: "Ranks the ways of getting data to a kernel, for a size, a reuse count and the fraction touched",
    settings: |room| {
        vec![
            Knob::Bytes.count(
                "The data's size, rounded down to whole 4 KiB pages",
                (room / 16).min(USUAL_MANAGED_BYTES / 2),
                [PAGE_BYTES, 4 * GIB],
            ),
            Knob::Reuse.count("Kernels that read the data", 1, [1, 1000]),
            Knob::Fraction.real("The share of the pages, evenly spread, that each kernel reads", 1.0, [1e-6, 1.0]),
        ]
    },
    needs: |settings| {
        let bytes = settings.count(Knob::Bytes);
        Needs { host: bytes, pinned: bytes, device: bytes, managed: bytes }
    },
    body: Body::OnGpu(run),
};

#[derive(Clone, Copy, PartialEq)]
enum Move {
    Copy,
    Prefetch,
    Nothing,
}

const STRATEGIES: [(&str, Source, Move); 5] = [
    ("pageable copy", Source::Pageable, Move::Copy),
    ("pinned copy", Source::Pinned, Move::Copy),
    ("zero-copy", Source::Pinned, Move::Nothing),
    ("managed", Source::Managed, Move::Nothing),
    ("managed with prefetch", Source::Managed, Move::Prefetch),
];

fn run(meter: &mut Meter, settings: &Settings, gpu: &Gpu) -> Result<()> {
    let (pages, reuse) = (settings.count(Knob::Bytes) / PAGE_BYTES, settings.count(Knob::Reuse));
    let touched = ((pages as f64 * settings.real(Knob::Fraction)).round() as u64).clamp(1, pages);
    let (bytes, bytes_read) = (pages * PAGE_BYTES, touched * PAGE_BYTES * reuse);
    let device = Block::new(Source::Device, bytes)?;
    meter.bars("From the host's last write to the last kernel's end", Unit::Microseconds, None);
    let mut ranking = Vec::new();
    for (index, (name, source, first)) in STRATEGIES.into_iter().enumerate() {
        let obstacle = match (source, first) {
            (Source::Managed, _) if !gpu.attributes.managed_memory => Some("this device has no managed memory"),
            (_, Move::Prefetch) if !gpu.attributes.concurrent_managed_access => Some("this device cannot prefetch"),
            (Source::Pinned, Move::Nothing) if bytes_read > MAX_ZERO_COPY_BYTES => {
                Some("it would read over 32 GiB across the bus")
            }
            _ => None,
        };
        if let Some(obstacle) = obstacle {
            meter.result.warnings.push(format!("{name}: skipped, since {obstacle}"));
            continue;
        }
        let (mut data, mut verified) = (Block::new(source, bytes)?, true);
        let times = Meter::sample(|| {
            let value = rand::random::<u64>();
            data.words_mut().fill(value);
            gpu.clear_total()?;
            let time = wall_clock(|| {
                match first {
                    Move::Copy => gpu.copy(0, Span::whole(&device), Span::whole(&data))?,
                    Move::Prefetch => gpu.streams[0].prefetch(data.address(), bytes, Location::Device)?,
                    Move::Nothing => {}
                }
                let read = Span::whole(if first == Move::Copy { &device } else { &data });
                (0..reuse).try_for_each(|_| gpu.read_pages(read, touched)).and_then(|()| gpu.wait())
            })?;
            verified &= gpu.total()? == value.wrapping_mul(bytes_read / 8);
            Ok(time)
        })?;
        let case = Case { name, x: None, bytes: bytes_read, footprint: None };
        ranking.push((name, meter.record(case, &times, 1, verified)));
        meter.progress(index as f64 + 1.0, STRATEGIES.len() as f64);
    }
    ranking.sort_by(|a, b| a.1.total_cmp(&b.1));
    let ((winner, best), share) = (ranking[0], 100.0 * touched as f64 / pages as f64);
    meter.say(format!(
        "For {}, with a reuse of {reuse} and {share:.1}% touched, {winner} is fastest, at {best:.0} µs.",
        Bytes(bytes)
    ));
    let others: Vec<String> = ranking[1..].iter().map(|(name, time)| format!("{name} {:.2}x", time / best)).collect();
    meter.say(format!("The others take: {}. Allocation is not counted; `alloc` measures it.", others.join(", ")));
    if reuse > 1 && touched * PAGE_BYTES < gpu.attributes.l2_cache_bytes {
        meter.result.warnings.push("the pages read fit in the L2 cache, which serves the later kernels".into());
    }
    meter.result.ranking = Some(ranking.into_iter().map(|(name, _)| name.to_owned()).collect());
    Ok(())
}
