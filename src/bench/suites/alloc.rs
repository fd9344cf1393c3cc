//! The time to allocate and free, by allocator and size.

use super::{GIB, KIB, MIB, USUAL_MANAGED_BYTES, sizes};
use crate::backend::Needs;
use crate::backend::cuda::block::{Block, Source};
use crate::bench::gpu::{Gpu, Span};
use crate::bench::meter::{Case, Meter, wall_clock};
use crate::bench::region::{Pattern, Sweep};
use crate::bench::request::power_of_two_within;
use crate::bench::result::Unit;
use crate::bench::{Body, Definition, Knob, Result, Settings};

/// Half of the default device heap.
const MAX_HEAP_BYTES: u64 = 4 * MIB;

pub static SUITE: Definition = Definition {
    about: "The cost of plain, pooled, pinned, managed and device-heap allocation, over size",
    settings: |room| {
        vec![Knob::Bytes.count(
            "The largest allocation",
            power_of_two_within(room / 16).min(256 * MIB),
            [4 * KIB, 4 * GIB],
        )]
    },
    needs: |settings| {
        let bytes = settings.count(Knob::Bytes);
        Needs { host: 0, pinned: bytes, device: bytes, managed: bytes.min(USUAL_MANAGED_BYTES) }
    },
    body: Body::OnGpu(run),
};

fn run(meter: &mut Meter, settings: &Settings, gpu: &Gpu) -> Result<()> {
    let most = settings.count(Knob::Bytes) / 16 * 16;
    meter.lines("Allocating and freeing", Unit::Microseconds, None, ("Size", true));
    let allocators = [
        ("plain", Source::Device, most),
        ("pooled", Source::Pooled, most),
        ("pinned", Source::Pinned, most),
        ("managed", Source::Managed, most.min(USUAL_MANAGED_BYTES)),
    ];
    let mut smallest = Vec::new();
    for (index, (name, source, most)) in allocators.into_iter().enumerate() {
        if let Err(error) = Block::new(source, KIB) {
            meter.result.warnings.push(format!("{name}: skipped, since {error}"));
            continue;
        }
        for bytes in sizes(4 * KIB, 16, most) {
            // No wait between samples: that is when the pool would give its memory back.
            let times = Meter::sample(|| wall_clock(|| Block::new(source, bytes).map(drop)))?;
            let median = meter.record(
                Case { name, x: Some(bytes), bytes, footprint: None },
                &times,
                1,
                holds_data(gpu, source, bytes)?,
            );
            smallest.extend((bytes == 4 * KIB).then(|| format!("{name} {median:.1} µs")));
        }
        meter.progress(index as f64 + 1.0, 5);
    }
    for bytes in sizes(4 * KIB, 16, most.min(MAX_HEAP_BYTES)) {
        let mut verified = true;
        let times = Meter::sample(|| {
            Ok(gpu.time_heap(bytes)?.unwrap_or_else(|| {
                verified = false;
                std::time::Duration::ZERO
            }))
        })?;
        if verified {
            meter.record(Case { name: "device heap", x: Some(bytes), bytes, footprint: None }, &times, 1, true);
        } else {
            meter.result.warnings.push(format!("device heap: `new` of {bytes} bytes failed"));
        }
    }
    meter.say(format!("To allocate and free 4 KiB: {}.", smallest.join(", ")));
    meter.say("Small plain and pinned allocations are cut from 2 MiB blocks that the driver already holds.".into());
    meter.say("Managed memory is only reserved here; its pages are paid for when first touched.".into());
    Ok(())
}

fn holds_data(gpu: &Gpu, source: Source, bytes: u64) -> Result<bool> {
    let (block, pattern) = (Block::new(source, bytes)?, Pattern::Random(rand::random()));
    // A pooled block is only usable once the default stream has reached its allocation.
    gpu.wait()?;
    gpu.sweep(Span::whole(&block), Sweep::write(pattern))?;
    Ok(gpu.sweep(Span::whole(&block), Sweep::check(pattern))?.1.count == 0)
}
