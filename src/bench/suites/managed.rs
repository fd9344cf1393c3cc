//! What it costs a kernel to read managed memory, by where the pages were and what the driver was told.

use std::time::Duration;

use super::{GIB, MIB, USUAL_MANAGED_BYTES};
use crate::backend::cuda::block::{Block, Source};
use crate::backend::cuda::memory;
use crate::backend::{Advice, Location, Needs};
use crate::bench::gpu::{Gpu, PAGE_BYTES, Span};
use crate::bench::meter::{Case, Meter, wall_clock};
use crate::bench::result::Unit;
use crate::bench::{Body, Definition, Knob, Result, Settings};

pub static SUITE: Definition = Definition {
    about: "Managed memory: on demand, warm, prefetched, advised and ping-pong",
    settings: |room| vec![Knob::Bytes.count("The array's size", (room / 8).min(USUAL_MANAGED_BYTES / 2), [MIB, GIB])],
    needs: |settings| Needs { managed: settings.count(Knob::Bytes), ..Needs::default() },
    body: Body::OnGpu(run),
};

/// What the host does to the whole array before each kernel.
#[derive(Clone, Copy, PartialEq)]
enum Host {
    Nothing,
    Reads,
    Writes,
    /// Its writes are inside the timed part.
    WritesTimed,
}

const CASES: [(&str, Host, Advice, bool); 6] = [
    ("on demand", Host::Writes, Advice::None, false),
    ("prefetched", Host::Writes, Advice::None, true),
    ("warm", Host::Nothing, Advice::None, false),
    ("advised: read mostly", Host::Reads, Advice::ReadMostly, false),
    ("advised: prefer host", Host::Writes, Advice::PreferHost, false),
    ("ping-pong", Host::WritesTimed, Advice::None, false),
];

fn run(meter: &mut Meter, settings: &Settings, gpu: &Gpu) -> Result<()> {
    let pages = settings.count(Knob::Bytes) / PAGE_BYTES;
    let bytes = pages * PAGE_BYTES;
    meter.bars("A kernel reading managed memory", Unit::GbPerS, None);
    let mut rates = Vec::new();
    for (name, host, advice, prefetch) in CASES {
        if (prefetch || advice != Advice::None) && !gpu.attributes.concurrent_managed_access {
            meter.result.warnings.push(format!("{name}: skipped, since this device lacks concurrent managed access"));
            continue;
        }
        let (mut block, mut value, mut verified) = (Block::new(Source::Managed, bytes)?, rand::random::<u64>(), true);
        block.words_mut().fill(value);
        if advice != Advice::None {
            memory::advise(block.address(), bytes, advice)?;
        }
        let times = Meter::sample(|| {
            gpu.clear_total()?;
            let on_host = wall_clock(|| {
                match host {
                    Host::Nothing => {}
                    Host::Reads => verified &= block.words().iter().all(|&word| word == value),
                    Host::Writes | Host::WritesTimed => {
                        value = rand::random();
                        block.words_mut().fill(value);
                    }
                }
                Ok(())
            })?;
            let on_gpu = wall_clock(|| {
                if prefetch {
                    gpu.streams[0].prefetch(block.address(), bytes, Location::Device)?;
                }
                gpu.read_pages(Span::whole(&block), pages).and_then(|()| gpu.wait())
            })?;
            verified &= gpu.total()? == value.wrapping_mul(bytes / 8);
            Ok(on_gpu + if host == Host::WritesTimed { on_host } else { Duration::ZERO })
        })?;
        let footprint = matches!(host, Host::Nothing | Host::Reads).then_some(bytes);
        rates.push((name, meter.record(Case { name, x: None, bytes, footprint }, &times, 1, verified)));
        meter.progress(rates.len() as f64, CASES.len() as f64);
    }
    let rate = |name: &str| rates.iter().find(|(other, _)| *other == name).map(|(_, rate)| *rate);
    if let Some(((faulting, prefetched), bouncing)) = rate("on demand").zip(rate("prefetched")).zip(rate("ping-pong")) {
        meter.say(format!("Pages that the host wrote arrive at {faulting:.1} GB/s on demand, and {:.1} times as fast when prefetched.", prefetched / faulting));
        meter.say(format!("With the host and a kernel taking turns, a round trip runs at {bouncing:.1} GB/s."));
    }
    Ok(())
}
