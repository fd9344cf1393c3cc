//! A node's verdict: short measurements held against what this card's clocks, bus and link allow.

use std::time::Duration;

use super::transfer::{Route, Way};
use super::{GIB, MIB, memtest, stream, transfer};
use crate::backend::Needs;
use crate::backend::cuda::block::{Block, Source};
use crate::bench::gpu::Gpu;
use crate::bench::meter::Meter;
use crate::bench::result::{BenchmarkResult, Conditions, Link, Memtest, Reason, Unit, Verdict};
use crate::bench::{Body, Definition, Knob, Result, Settings};

const COPY_BYTES: u64 = 64 * MIB;

pub static SUITE: Definition = Definition {
    about: "A node's verdict in a few seconds: pass, fail or inconclusive, with reasons",
    settings: |room| {
        vec![Knob::Bytes.count(
            "The device memory to test",
            (room / 8 / MIB * MIB).min(8 * GIB),
            [2 * COPY_BYTES, 1024 * GIB],
        )]
    },
    needs: |settings| Needs { device: settings.count(Knob::Bytes), pinned: 2 * COPY_BYTES, ..Needs::default() },
    body: Body::OnGpu(run),
};

/// What the verdict rests on.
#[derive(Clone)]
struct Evidence {
    triad: f64,
    memory_peak: Option<f64>,
    fits_in_cache: bool,
    /// To the device, and from it.
    copies: [f64; 2],
    is_integrated: bool,
    all_verified: bool,
    memtest: Memtest,
    has_ecc: bool,
    conditions: Conditions,
}

fn run(meter: &mut Meter, settings: &Settings, gpu: &Gpu) -> Result<()> {
    let bytes = settings.count(Knob::Bytes);
    let len = (bytes / 24).min(128 * MIB) / 1024 * 1024;
    let triad = stream::measure(meter, &mut gpu.region(24 * len)?, len, 30, 0.2)?;
    let under_load = meter.conditions().unwrap_or_default();

    let mut copies = [0.0; 2];
    let link = {
        let (device, host) = (Block::new(Source::Device, 2 * COPY_BYTES)?, Block::new(Source::Pinned, 2 * COPY_BYTES)?);
        let route = Route { gpu, device: &device, host: &host, source: Source::Pinned, by_kernel: false };
        meter.bars("Copies of pinned memory", Unit::GbPerS, under_load.best_link.map(Link::gb_per_s));
        for (rate, way) in copies.iter_mut().zip([Way::ToDevice, Way::FromDevice]) {
            *rate = route.measure(meter, way, &way.title().to_lowercase(), None, COPY_BYTES)?;
        }
        // An idle link slows down to save power, so it is read straight after use.
        meter.conditions().and_then(|now| now.link)
    };
    let all_verified = meter.result.measurements.iter().all(|measurement| measurement.verified);

    let memtest = memtest::test(meter, &mut gpu.region(bytes)?, bytes, Duration::from_secs(2), 0, 0.3)?;
    let evidence = Evidence {
        triad,
        memory_peak: meter.memory_peak(),
        fits_in_cache: 8 * len < 2 * gpu.attributes.l2_cache_bytes,
        copies,
        is_integrated: gpu.attributes.integrated,
        all_verified,
        memtest: memtest.clone(),
        has_ecc: gpu.attributes.ecc_enabled,
        conditions: Conditions { link, throttling: under_load.throttling, ..meter.conditions().unwrap_or_default() },
    };
    meter.result.memtest = Some(memtest);
    conclude(&mut meter.result, judge(&evidence));
    Ok(())
}

pub fn conclude_unrun(result: &mut BenchmarkResult, why: &str) {
    conclude(result, vec![reason("GPU", Verdict::Inconclusive, why.to_owned())]);
}

fn conclude(result: &mut BenchmarkResult, reasons: Vec<Reason>) {
    result.verdict = reasons.iter().map(|reason| reason.verdict).max();
    result.summary =
        reasons.iter().map(|Reason { test, verdict, detail }| format!("{test}: {verdict}. {detail}.")).collect();
    result.reasons = Some(reasons);
}

fn reason(test: &str, verdict: Verdict, detail: String) -> Reason {
    Reason { test: test.into(), verdict, detail }
}

fn judge(evidence: &Evidence) -> Vec<Reason> {
    let data = match (evidence.all_verified, evidence.memtest.error_count) {
        (true, 0) => (Verdict::Pass, memtest::describe(&evidence.memtest)),
        (false, 0) => (Verdict::Fail, "A bandwidth test left wrong data".into()),
        _ => (Verdict::Fail, memtest::describe(&evidence.memtest)),
    };
    let ecc = evidence.has_ecc.then(|| match evidence.conditions.uncorrected_ecc_errors {
        Some(0) => (Verdict::Pass, "No uncorrected errors since the driver was loaded".into()),
        Some(count) => (Verdict::Fail, format!("Uncorrected errors since the driver was loaded: {count}")),
        None => (Verdict::Inconclusive, "The error counts could not be read through NVML".into()),
    });
    let link = (!evidence.is_integrated).then(|| judge_link(evidence));
    let tests =
        [("Memory bandwidth", Some(judge_memory(evidence))), ("Host link", link), ("Data", Some(data)), ("ECC", ecc)];
    tests
        .into_iter()
        .filter_map(|(test, outcome)| outcome.map(|(verdict, detail)| reason(test, verdict, detail)))
        .collect()
}

fn judge_memory(evidence: &Evidence) -> (Verdict, String) {
    let triad = evidence.triad;
    match evidence.memory_peak {
        _ if evidence.fits_in_cache => (Verdict::Inconclusive, "The arrays fit in cache; raise `bytes`".into()),
        None => {
            (Verdict::Inconclusive, format!("Triad is {triad:.0} GB/s, but the card does not state its memory clock"))
        }
        Some(peak) => {
            let figure = format!(
                "Triad is {triad:.0} GB/s, {:.0}% of the {peak:.0} GB/s that the clock and bus allow",
                100.0 * triad / peak
            );
            let usual = "a lowered memory clock, or a share of the card such as MIG";
            if triad >= stream::HEALTHY_SHARE * peak {
                (Verdict::Pass, figure)
            } else {
                explain_low(figure, &evidence.conditions, usual)
            }
        }
    }
}

fn judge_link(evidence: &Evidence) -> (Verdict, String) {
    let [up, down] = evidence.copies;
    let figure = format!("{up:.1} GB/s to the device and {down:.1} from it");
    let Some((link, best)) = evidence.conditions.link.zip(evidence.conditions.best_link) else {
        return (Verdict::Inconclusive, format!("{figure}, but the link could not be read through NVML"));
    };
    let figure = format!("{figure}, of the {:.1} GB/s that {best} allows", best.gb_per_s());
    if up.min(down) >= transfer::HEALTHY_SHARE * best.gb_per_s() {
        (Verdict::Pass, figure)
    } else if evidence.conditions.other_processes > Some(0) {
        explain_low(figure, &evidence.conditions, "")
    } else if link.lanes < best.lanes {
        (
            Verdict::Fail,
            format!("{figure}. The link is narrow, at {link}: check the slot, the riser and the card's seating"),
        )
    } else if link.generation < best.generation {
        (
            Verdict::Fail,
            format!("{figure}. The link is slow, at {link}: check the riser and the firmware's PCIe settings"),
        )
    } else {
        explain_low(figure, &evidence.conditions, "host memory on the far NUMA node, an IOMMU, or a shared PCIe switch")
    }
}

/// Another process makes a low figure say nothing about the card.
fn explain_low(figure: String, conditions: &Conditions, usual_causes: &str) -> (Verdict, String) {
    let doubts = conditions.doubts().join(", and ");
    match conditions.other_processes {
        Some(1..) => (Verdict::Inconclusive, format!("{figure}. That is low, but {doubts}")),
        None => (
            Verdict::Inconclusive,
            format!("{figure}. That is low, but without NVML another process cannot be ruled out"),
        ),
        Some(0) if doubts.is_empty() => {
            (Verdict::Fail, format!("{figure}. That is low; the usual causes are {usual_causes}"))
        }
        Some(0) => (Verdict::Fail, format!("{figure}. That is low because {doubts}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fault_gets_its_verdict_and_its_cause() {
        const LINK: Option<Link> = Some(Link { generation: 4, lanes: 16 });
        let conditions = Conditions {
            link: LINK,
            best_link: LINK,
            uncorrected_ecc_errors: Some(0),
            other_processes: Some(0),
            ..Conditions::default()
        };
        let healthy = Evidence {
            triad: 900.0,
            memory_peak: Some(1000.0),
            fits_in_cache: false,
            copies: [26.0, 25.0],
            is_integrated: false,
            all_verified: true,
            memtest: Memtest::default(),
            has_ecc: true,
            conditions,
        };
        type Change = fn(&mut Evidence);
        let cases: [(Change, Verdict, &str); 10] = [
            (|_| (), Verdict::Pass, "No uncorrected"),
            (|it| it.conditions.other_processes = Some(1), Verdict::Pass, "No uncorrected"),
            (|it| (it.triad, it.conditions.other_processes) = (400.0, Some(1)), Verdict::Inconclusive, "shared"),
            (|it| (it.triad, it.conditions.throttling) = (400.0, Some(vec!["heat".into()])), Verdict::Fail, "heat"),
            (
                |it| (it.copies, it.conditions.link) = ([13.0; 2], Some(Link { generation: 4, lanes: 8 })),
                Verdict::Fail,
                "narrow, at PCIe 4 x8",
            ),
            (
                |it| (it.copies, it.conditions.link) = ([13.0; 2], Some(Link { generation: 3, lanes: 16 })),
                Verdict::Fail,
                "slow, at PCIe 3",
            ),
            (|it| it.conditions.uncorrected_ecc_errors = Some(2), Verdict::Fail, "Uncorrected"),
            (|it| it.all_verified = false, Verdict::Fail, "wrong data"),
            (|it| it.conditions = Conditions::default(), Verdict::Inconclusive, "NVML"),
            (|it| it.fits_in_cache = true, Verdict::Inconclusive, "cache"),
        ];
        for (change, verdict, cause) in cases {
            let mut evidence = healthy.clone();
            change(&mut evidence);
            let worst = judge(&evidence).into_iter().max_by_key(|reason| reason.verdict).unwrap();
            assert!(worst.verdict == verdict && worst.detail.contains(cause), "{cause}: {worst:?}");
        }
    }
}
