//! Copies between host and device, timed as nvbandwidth does it: queued behind a held stream, between two events.

use std::time::Duration;

use super::{GIB, KIB, MIB, sizes};
use crate::backend::Needs;
use crate::backend::cuda::block::{Block, Source};
use crate::bench::gpu::{Gpu, Span};
use crate::bench::link::{self, Copies};
use crate::bench::meter::{Case, Meter, wall_clock};
use crate::bench::region::{Pattern, Sweep};
use crate::bench::request::power_of_two_within;
use crate::bench::result::{Link, Measurement, Unit};
use crate::bench::{Body, Definition, Knob, Result, Settings};
use crate::units::Bytes;

pub static SUITE: Definition = Definition {
    about: "Copies to and from the device, by kind of host memory and by size, comparable with nvbandwidth",
    settings: |room| {
        vec![Knob::Bytes.count("The largest copy", power_of_two_within(room / 16).min(512 * MIB), [4 * KIB, 4 * GIB])]
    },
    needs: |settings| {
        let bytes = 2 * settings.count(Knob::Bytes);
        Needs { host: bytes, pinned: 3 * bytes, device: bytes, managed: 0 }
    },
    body: Body::OnGpu(run),
};

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    ToDevice,
    FromDevice,
    Both,
}

impl Way {
    pub fn title(self) -> &'static str {
        match self {
            Self::ToDevice => "To the device",
            Self::FromDevice => "From the device",
            Self::Both => "Both ways at once, added up",
        }
    }
}

/// Each block has room for two copies: the first half goes to the device, and the second comes from it.
pub struct Route<'a> {
    pub gpu: &'a Gpu,
    pub device: &'a Block,
    pub host: &'a Block,
    pub source: Source,
    pub by_kernel: bool,
}

fn run(meter: &mut Meter, settings: &Settings, gpu: &Gpu) -> Result<()> {
    let most = settings.count(Knob::Bytes) / 16 * 16;
    let device = Block::new(Source::Device, 2 * most)?;
    let sources = [Source::Pageable, Source::Pinned, Source::WriteCombined, Source::Registered];
    let hosts: Vec<Block> = sources.iter().map(|&source| Block::new(source, 2 * most)).collect::<Result<_>>()?;
    let link = meter.conditions().and_then(|now| now.best_link);
    let series = [(0, false), (1, false), (2, false), (3, false), (1, true)];

    for (index, way) in [Way::ToDevice, Way::FromDevice, Way::Both].into_iter().enumerate() {
        let peak = link.map(|link| link.gb_per_s() * if way == Way::Both { 2.0 } else { 1.0 });
        meter.lines(way.title(), Unit::GbPerS, peak, ("Size of one copy", true));
        let mut largest = Vec::new();
        for (host, by_kernel) in series {
            let route = Route { gpu, device: &device, host: &hosts[host], source: sources[host], by_kernel };
            let name = format!("{}{}", route.source, if by_kernel { ", by kernel" } else { "" });
            for bytes in sizes(4 * KIB, 8, most) {
                let burst = route.burst(way, bytes)?;
                let case = Case { name: &name, x: Some(bytes), bytes: burst.bytes, footprint: None };
                meter.record(case, &burst.times, 1, burst.verified);
            }
            largest.push(meter.last_measurement().clone());
            meter.progress((index * series.len() + largest.len()) as f64, (3 * series.len()) as f64);
        }
        let share = link.filter(|_| way != Way::Both).map_or(String::new(), |link| judge(&largest[1], link, most));
        let (title, pinned, gain) = (way.title(), largest[1].median, largest[1].median / largest[0].median);
        meter.say(format!(
            "{title}, at {}: {pinned:.1} GB/s from pinned memory, {gain:.1} times as fast as pageable{share}.",
            Bytes(most)
        ));
    }
    Ok(())
}

fn judge(pinned: &Measurement, link: Link, bytes: u64) -> String {
    let share = pinned.median / link.gb_per_s();
    let verdict = match link::grade(share, pinned.spread_percent) {
        Copies::Normal => "normal",
        _ if bytes < 16 * MIB => "to be expected of so small a copy",
        Copies::Shared => "below the usual and unsteady, as on a shared link; `check` looks further",
        Copies::BelowUsual => "below the usual; `check` looks for the cause",
        Copies::Low => "low; `check` looks for the cause",
    };
    format!(". That is {:.0}% of {link}, which is {verdict}", 100.0 * share)
}

/// The samples of one case.
pub struct Burst {
    pub times: Vec<Duration>,
    /// Moved in each.
    pub bytes: u64,
    pub verified: bool,
}

impl Route<'_> {
    pub fn burst(&self, way: Way, bytes: u64) -> Result<Burst> {
        let Self { gpu, device, host, .. } = *self;
        let halves = |block| [0, device.bytes() / 2].map(|start| Span::of(block, start..start + bytes));
        let ([device_in, device_out], [host_out, host_in]) = (halves(device), halves(host));
        // Fresh patterns, so that what an earlier case left cannot pass for this one's data.
        let [up, down] = [(); 2].map(|()| Pattern::Random(rand::random()));
        gpu.sweep(device_out, Sweep::write(up))?;
        gpu.copy(0, host_out, device_out)?;
        gpu.sweep(device_out, Sweep::write(down))?;

        let copies = (64 * MIB / bytes).clamp(1, 16);
        let copy = if self.by_kernel { Gpu::copy_by_kernel } else { Gpu::copy };
        let queue = || {
            (0..copies).try_for_each(|_| {
                if way != Way::FromDevice {
                    copy(gpu, 0, device_in, host_out)?;
                }
                if way == Way::ToDevice {
                    Ok(())
                } else {
                    copy(gpu, usize::from(way == Way::Both), host_in, device_out)
                }
            })
        };
        // The host does the staging of pageable memory itself, so only its clock sees the whole copy.
        let times = Meter::sample(|| match self.source {
            Source::Pageable => wall_clock(|| queue().and_then(|()| gpu.wait())),
            _ => gpu.time(queue),
        })?;

        let mut verified = way == Way::FromDevice || gpu.sweep(device_in, Sweep::check(up))?.1.count == 0;
        if way != Way::ToDevice {
            gpu.copy(0, device_in, host_in)?;
            verified &= gpu.sweep(device_in, Sweep::check(down))?.1.count == 0;
        }
        let bytes = bytes * copies * if way == Way::Both { 2 } else { 1 };
        Ok(Burst { times, bytes, verified })
    }
}
