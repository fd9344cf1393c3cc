//! `gpumem compare`: two saved results side by side, and whether the new one is clearly worse.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::figures::figure;
use super::saved::{self, Saved};
use super::terminal::{self, BOLD, Exit, Page, YELLOW};
use super::{Failure, job};
use crate::bench::BenchmarkResult;
use crate::bench::compare::{Change, Comparison, Outcome, Row};
use crate::bench::result::{Chart, Measurement};
use crate::units::Bytes;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// A file from `bench --save`, `bench --json` or `check --json`, or a folder that --save wrote
    old: PathBuf,
    /// The same, from the run to be judged
    new: PathBuf,
    /// The least change that counts [default: 5 for a GPU's own memory, and 25 where the host takes part]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    tolerance: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent.filter(|percent: &f64| percent.is_finite() && *percent >= 0.0).ok_or("expected a percentage, such as 10")
}

pub fn run(options: &Options) -> Result<Exit, Failure> {
    let (old, new) = (saved::read(&options.old)?, saved::read(&options.new)?);
    let mut comparisons = Vec::new();
    for (old, new) in pairs(&old.results, &new.results) {
        comparisons.push(Comparison::new(old, new, options.tolerance)?);
    }
    let gaps = gaps(&old, &new, &comparisons);
    if options.json {
        let gaps = Vec::from_iter(gaps.iter().map(|(outcome, detail)| json!({"outcome": outcome, "detail": detail})));
        let comparisons = Vec::from_iter(comparisons.iter().map(as_json));
        terminal::print_json(&json!({"comparisons": comparisons, "gaps": gaps}).to_string())?;
    } else {
        comparisons.iter().try_for_each(|comparison| page(comparison).line("").print())?;
        gaps.iter().try_for_each(|gap| conclude(&mut Page::default(), gap).print())?;
    }
    // Among many suites, one that this machine always skips says nothing.
    let counts = |it: &&Comparison| comparisons.len() == 1 || it.old.skipped.is_none() || it.new.skipped.is_none();
    let of_pairs = comparisons.iter().filter(counts).map(|it| exit(it.outcome().0)).max();
    Ok(gaps.iter().map(|gap| exit(gap.0)).fold(of_pairs.unwrap_or(Exit::Inconclusive), Exit::max))
}

/// Results pair by suite. Where either side has several of a suite, as from a fleet's check, they pair by GPU too.
fn pairs<'a>(
    old: &'a [BenchmarkResult],
    new: &'a [BenchmarkResult],
) -> Vec<(&'a BenchmarkResult, &'a BenchmarkResult)> {
    if let ([old], [new]) = (old, new) {
        return vec![(old, new)];
    }
    let is_pair = |a: &BenchmarkResult, b: &BenchmarkResult| {
        let is_only_one = |side: &[BenchmarkResult]| side.iter().filter(|it| it.suite == a.suite).count() == 1;
        a.suite == b.suite && ((is_only_one(old) && is_only_one(new)) || is_same_gpu(a, b))
    };
    new.iter().filter_map(|new| Some((old.iter().find(|old| is_pair(old, new))?, new))).collect()
}

/// What has no pair. A suite that crashed, or a node that is down, leaves no figure to be worse.
fn gaps(old: &Saved, new: &Saved, comparisons: &[Comparison]) -> Vec<(Outcome, String)> {
    let is_alone = |result: &&BenchmarkResult| {
        result.skipped.is_none()
            && !comparisons.iter().flat_map(|it| [it.old, it.new]).any(|it| std::ptr::eq(it, *result))
    };
    let only = |side: &str, it: &BenchmarkResult| format!("Only the {side} run has `{}` on {}", it.suite, place(it));
    let if_missing = if new.is_whole_run { Outcome::Inconclusive } else { Outcome::NotWorse };
    let missing = old.results.iter().filter(is_alone).map(|result| (if_missing, only("old", result)));
    let added = new.results.iter().filter(is_alone).map(|result| match job::judge(result) {
        Exit::Bad => (Outcome::Worse, only("new", result) + ", and it failed"),
        _ => (Outcome::NotWorse, only("new", result)),
    });
    let failed = new.failures.iter().map(|failure| (Outcome::Inconclusive, format!("No new result from {failure}")));
    missing.chain(added).chain(failed).collect()
}

/// Older results have no UUID and no host, and are known by their place on the bus.
fn is_same_gpu(a: &BenchmarkResult, b: &BenchmarkResult) -> bool {
    let bus_id = |result: &BenchmarkResult| result.device.attributes.as_ref().map(|gpu| gpu.pci_bus_id.clone());
    match a.gpu_uuid().zip(b.gpu_uuid()) {
        Some((a, b)) => a == b,
        None => bus_id(a) == bus_id(b) && a.host.as_ref().zip(b.host.as_ref()).is_none_or(|(a, b)| a == b),
    }
}

fn place(result: &BenchmarkResult) -> String {
    result.host.as_ref().map_or_else(|| result.device.name.clone(), |host| format!("{host}'s {}", result.device.name))
}

fn exit(outcome: Outcome) -> Exit {
    match outcome {
        Outcome::NotWorse => Exit::Fine,
        Outcome::Inconclusive => Exit::Inconclusive,
        Outcome::Worse => Exit::Bad,
    }
}

fn page(comparison: &Comparison) -> Page {
    let Comparison { old, new, .. } = comparison;
    let mut page = Page::default();
    page.styled(BOLD, new.suite.to_string()).line(format!(": {}", new.measures)).line("");
    page.table(&origins(old, new));
    let dropped_charts = old.charts.iter().filter(|chart| new.charts.iter().all(|other| other.title != chart.title));
    for chart in new.charts.iter().chain(dropped_charts) {
        let mut rows = comparison.rows.iter().filter(|row| row.case.chart == chart.title).peekable();
        if rows.peek().is_none() {
            continue;
        }
        page.line("").line(format!("{} ({})", chart.title, chart.unit));
        let heading = Vec::from(["", "", "old", "new", "change", "spread", "tolerance", ""].map(String::from));
        page.table(&Vec::from_iter([heading].into_iter().chain(rows.map(|row| cells(chart, row)))));
    }
    page.line("");
    for (side, result) in [("old", old), ("new", new)] {
        for warning in &result.warnings {
            page.styled(YELLOW, format!("warning ({side}): ")).line(warning);
        }
    }
    conclude(&mut page, &comparison.outcome());
    page
}

fn conclude<'a>(page: &'a mut Page, (outcome, why): &(Outcome, String)) -> &'a mut Page {
    let word = match outcome {
        Outcome::NotWorse => "no clear loss",
        Outcome::Inconclusive => "inconclusive",
        Outcome::Worse => "worse",
    };
    page.styled(exit(*outcome).colour(), word).line(format!(": {why}."))
}

fn origins(old: &BenchmarkResult, new: &BenchmarkResult) -> Vec<Vec<String>> {
    type Fact = fn(&BenchmarkResult) -> Option<String>;
    let facts: [(&str, Fact); 9] = [
        ("finished", |it| it.finished_at.clone()),
        ("host", |it| it.host.clone()),
        ("device", |it| Some(it.device.name.clone())),
        ("UUID", |it| it.gpu_uuid().map(String::from)),
        ("driver", |it| it.conditions.as_ref()?.driver_version.clone()),
        ("link", |it| Some(it.conditions.as_ref()?.best_link?.to_string())),
        ("gpumem", |it| it.version.clone()),
        ("options", |it| {
            Some(Vec::from_iter(it.options.iter().map(|(name, value)| format!("{name}={value}"))).join(" "))
        }),
        ("verdict", |it| Some(it.verdict?.to_string())),
    ];
    let row = |(name, fact): (&str, Fact)| {
        let sides = [fact(old), fact(new)];
        let [old, new] = sides.clone().map(|side| side.unwrap_or_else(|| "not recorded".into()));
        sides.iter().any(Option::is_some).then(|| vec![name.into(), old, new])
    };
    [Vec::from(["", "old", "new"].map(String::from))].into_iter().chain(facts.into_iter().filter_map(row)).collect()
}

fn cells(chart: &Chart, row: &Row) -> Vec<String> {
    let in_bytes = chart.x_axis.as_ref().is_some_and(|axis| axis.in_bytes);
    let x = row.case.x.map(|x| if in_bytes { Bytes(x).to_string() } else { x.to_string() });
    let median = |side: Option<&Measurement>| side.map(|it| figure(it.median));
    let spread = row.old.into_iter().chain(row.new).map(|it| it.spread_percent).fold(0.0, f64::max);
    let remark = match row.change {
        Change::Better => "better",
        Change::Worse => "WORSE",
        Change::Noise => "noise",
        Change::OtherSize => "of other sizes",
        Change::Unpaired => "in one run only",
    };
    let percent = row.change_percent().map(|percent| format!("{percent:+.1}%"));
    let (spread, tolerance) = (format!("{spread:.1}%"), format!("{}%", row.tolerance_percent));
    let figures = [x, median(row.old), median(row.new), percent, Some(spread), Some(tolerance)];
    [row.case.name.clone()].into_iter().chain(figures.map(Option::unwrap_or_default)).chain([remark.into()]).collect()
}

fn as_json(comparison: &Comparison) -> Value {
    let origin = |it: &BenchmarkResult| json!({"finished_at": it.finished_at, "host": it.host, "device": it.device.name, "uuid": it.gpu_uuid()});
    let row = |row: &Row| {
        let Measurement { chart, name, x, unit, .. } = row.case;
        json!({
            "chart": chart, "name": name, "x": x, "unit": unit, "old": row.old.map(|it| it.median),
            "new": row.new.map(|it| it.median), "change_percent": row.change_percent(),
            "tolerance_percent": row.tolerance_percent, "change": row.change,
        })
    };
    let (outcome, detail) = comparison.outcome();
    json!({
        "suite": comparison.new.suite, "backend": comparison.new.backend, "old": origin(comparison.old),
        "new": origin(comparison.new), "outcome": outcome,
        "detail": detail, "rows": Vec::from_iter(comparison.rows.iter().map(row)),
    })
}
