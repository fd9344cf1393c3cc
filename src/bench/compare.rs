//! Holds two results of one suite side by side, and tells a change from noise.

use super::Suite;
use super::result::{BenchmarkResult, Conditions, Measurement, Unit, Verdict, quantile};
use super::suites::check::COPIES_CHART;

/// Runs differ by more than the samples of one run do. A GPU's own memory repeats itself closely.
const GPU_TOLERANCE_PERCENT: f64 = 5.0;
/// Whatever involves the host also depends on its scheduler, and on where its pages happened to land.
const HOST_TOLERANCE_PERCENT: f64 = 25.0;
/// A pageable copy goes at the speed of one host thread, which moved by 52% between runs on one H100 host.
const PAGEABLE_TOLERANCE_PERCENT: f64 = 60.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Better,
    Worse,
    /// Within the tolerance, or within what the samples vary by.
    Noise,
    /// The two runs did different amounts of work.
    OtherSize,
    /// Only one run has the figure.
    Unpaired,
}

pub struct Row<'a> {
    /// The new one, or the old one if there is only that.
    pub case: &'a Measurement,
    pub old: Option<&'a Measurement>,
    pub new: Option<&'a Measurement>,
    pub tolerance_percent: f64,
    pub change: Change,
}

pub struct Comparison<'a> {
    pub old: &'a BenchmarkResult,
    pub new: &'a BenchmarkResult,
    pub rows: Vec<Row<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    NotWorse,
    Inconclusive,
    Worse,
}

impl<'a> Comparison<'a> {
    pub fn new(
        old: &'a BenchmarkResult,
        new: &'a BenchmarkResult,
        tolerance_percent: Option<f64>,
    ) -> Result<Self, String> {
        if old.suite != new.suite {
            return Err(format!("the old result is of `{}`, and the new one of `{}`", old.suite, new.suite));
        }
        if old.backend != new.backend {
            return Err(format!("the old result measures {}, and the new one {}", old.measures, new.measures));
        }
        let twin = |of: &Measurement, among: &'a BenchmarkResult| {
            among.measurements.iter().find(|it| is_same_line(it, of) && it.x == of.x)
        };
        let dropped = old.measurements.iter().filter(|case| twin(case, new).is_none());
        // Its options decide the work in more ways than the bytes read tell.
        let is_other_work = new.suite == Suite::Strategy && old.options != new.options;
        let row = |case| {
            let tolerance_percent = tolerance_percent.unwrap_or_else(|| usual_tolerance_percent(new, case));
            let (old, new) = (twin(case, old), twin(case, new));
            let change = match old.zip(new) {
                None => Change::Unpaired,
                Some(_) if is_other_work => Change::OtherSize,
                Some((old, new)) => change(old, new, tolerance_percent),
            };
            Row { case, old, new, tolerance_percent, change }
        };
        let mut rows = Vec::from_iter(new.measurements.iter().chain(dropped).map(row));
        forgive_lone_points(&mut rows);
        Ok(Self { old, new, rows })
    }

    pub fn count(&self, change: Change) -> usize {
        self.rows.iter().filter(|row| row.change == change).count()
    }

    /// With the reason, in a sentence.
    pub fn outcome(&self) -> (Outcome, String) {
        let (worse, better) = (self.count(Change::Worse), self.count(Change::Better));
        let compared = worse + better + self.count(Change::Noise);
        let tally = format!("Of {compared} figures, {worse} fell behind and {better} improved");
        let sharing = self.new.conditions.as_ref().and_then(Conditions::sharing);
        let has_failed = |result: &BenchmarkResult| result.verdict == Some(Verdict::Fail);
        if self.new.has_wrong_data() && !self.old.has_wrong_data() {
            (Outcome::Worse, "The new run found wrong data".into())
        } else if has_failed(self.new) && !has_failed(self.old) {
            (Outcome::Worse, "The new run failed its check".into())
        } else if compared == 0 {
            let skipped = self.new.skipped.as_ref().or(self.old.skipped.as_ref());
            let why = skipped.map_or("run both with the same options".into(), |why| format!("skipped, since {why}"));
            (Outcome::Inconclusive, format!("No figure can be compared: {why}"))
        } else if worse == 0 {
            (Outcome::NotWorse, tally)
        } else if let Some(sharing) = sharing {
            (Outcome::Inconclusive, format!("{tally}, but in the new run {sharing}"))
        } else {
            (Outcome::Worse, tally)
        }
    }
}

impl Row<'_> {
    /// Of the medians. For a time, more is worse.
    pub fn change_percent(&self) -> Option<f64> {
        Some(100.0 * (self.new?.median / self.old?.median - 1.0)).filter(|percent| percent.is_finite())
    }
}

fn usual_tolerance_percent(result: &BenchmarkResult, case: &Measurement) -> f64 {
    let stays_on_card = match result.suite {
        Suite::Stream | Suite::Access | Suite::Memtest => true,
        Suite::Latency => case.x.is_some(),
        Suite::Check => case.chart != COPIES_CHART,
        Suite::Transfer | Suite::Managed | Suite::Alloc | Suite::Strategy => false,
    };
    if result.device.attributes.is_some() && stays_on_card {
        GPU_TOLERANCE_PERCENT
    } else if case.name.starts_with("pageable") {
        PAGEABLE_TOLERANCE_PERCENT
    } else {
        HOST_TOLERANCE_PERCENT
    }
}

fn is_same_line(a: &Measurement, b: &Measurement) -> bool {
    a.chart == b.chart && a.name == b.name && a.unit == b.unit
}

/// A change is a gap of more than the tolerance between the middle halves of the two runs' samples.
fn change(old: &Measurement, new: &Measurement, tolerance_percent: f64) -> Change {
    let is_rate = new.unit == Unit::GbPerS;
    // A rate hardly depends on the size, and default sizes follow the memory that is free to use.
    let is_alike = old.bytes == new.bytes || (is_rate && old.bytes.abs_diff(new.bytes) < old.bytes.min(new.bytes));
    let is_under = |low: &Measurement, high: &Measurement| {
        quartile(low, 0.75) * (1.0 + tolerance_percent / 100.0) < quartile(high, 0.25)
    };
    match (is_under(new, old), is_under(old, new), is_rate) {
        _ if !is_alike => Change::OtherSize,
        (true, _, true) | (_, true, false) => Change::Worse,
        (true, _, false) | (_, true, true) => Change::Better,
        (false, false, _) => Change::Noise,
    }
}

fn quartile(measurement: &Measurement, fraction: f64) -> f64 {
    let mut sorted = measurement.samples.clone();
    sorted.sort_by(f64::total_cmp);
    if sorted.is_empty() { measurement.median } else { quantile(&sorted, fraction) }
}

/// A line of times has cliffs, at the edge of a cache or of a pool, where one point jumps from run to run.
fn forgive_lone_points(rows: &mut [Row]) {
    let is_lone = |row: &Row| {
        let mut line = Vec::from_iter(rows.iter().filter(|other| is_same_line(other.case, row.case)));
        line.sort_by_key(|other| other.case.x);
        let mut pairs = line.windows(2).filter(|pair| pair.iter().any(|point| point.case.x == row.case.x));
        line.len() > 1 && !pairs.any(|pair| pair[0].change == pair[1].change)
    };
    let is_changed_time =
        |row: &Row| row.case.unit != Unit::GbPerS && matches!(row.change, Change::Better | Change::Worse);
    let lone = Vec::from_iter(rows.iter().map(|row| is_changed_time(row) && is_lone(row)));
    for (row, _) in rows.iter_mut().zip(lone).filter(|(_, is_lone)| *is_lone) {
        row.change = Change::Noise;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::Change::{Better, Noise, OtherSize, Unpaired, Worse};
    use super::*;
    use crate::bench::plot::tests::sample;

    /// One line, with each point's samples.
    fn result(unit: &str, points: &[&[f64]]) -> BenchmarkResult {
        let mut result =
            sample(unit, Value::Null, &Vec::from_iter((0..).zip(points).map(|(x, it)| (x, it[it.len() / 2]))));
        for (measurement, samples) in result.measurements.iter_mut().zip(points) {
            measurement.samples = samples.to_vec();
        }
        result
    }

    fn changes(old: &BenchmarkResult, new: &BenchmarkResult) -> Vec<Change> {
        Comparison::new(old, new, Some(5.0)).unwrap().rows.iter().map(|row| row.change).collect()
    }

    #[test]
    fn a_change_must_clear_both_the_tolerance_and_the_samples() {
        let steady = [99.0, 100.0, 101.0];
        for (unit, old, new, change) in [
            ("GB/s", &steady[..], &[89.0, 90.0, 91.0][..], Worse),
            ("GB/s", &steady, &[109.0, 110.0, 111.0], Better),
            ("ns", &steady, &[89.0, 90.0, 91.0], Better),
            ("us", &steady, &[109.0, 110.0, 111.0], Worse),
            ("GB/s", &steady, &[96.9, 97.0, 97.1], Noise),
            ("GB/s", &steady, &[50.0, 60.0, 80.0, 98.0, 100.0], Noise),
            ("GB/s", &[60.0, 70.0, 100.0, 130.0, 140.0], &[79.0, 80.0, 81.0], Noise),
            ("GB/s", &[1.0, 99.0, 100.0, 101.0, 102.0], &[79.0, 80.0, 80.0, 81.0, 200.0], Worse),
        ] {
            assert_eq!(changes(&result(unit, &[old]), &result(unit, &[new])), [change], "{old:?} to {new:?} {unit}");
        }
    }

    #[test]
    fn a_pageable_copy_may_move_further_than_a_pinned_one() {
        for (name, rate, change) in [("pageable", 6.36, Noise), ("pageable", 5.0, Worse), ("pinned", 6.36, Worse)] {
            let [old, new] = [9.65, rate].map(|rate| {
                let mut result = result("GB/s", &[&[rate]]);
                (result.suite, result.measurements[0].name) = (Suite::Transfer, name.into());
                result
            });
            assert_eq!(Comparison::new(&old, &new, None).unwrap().rows[0].change, change, "{name} {rate}");
        }
    }

    #[test]
    fn one_point_on_a_line_of_times_is_no_change() {
        let old = result("ns", &[&[1.0], &[5.0], &[9.0], &[90.0], &[90.0]]);
        let new = result("ns", &[&[1.0], &[9.0], &[9.0], &[180.0], &[180.0]]);
        assert_eq!(changes(&old, &new), [Noise, Noise, Noise, Worse, Worse]);
    }

    #[test]
    fn unlike_work_is_not_judged() {
        let (old, mut new) = (result("GB/s", &[&[100.0], &[100.0]]), result("GB/s", &[&[10.0]]));
        new.measurements[0].bytes *= 16;
        assert_eq!(changes(&old, &new), [OtherSize, Unpaired]);
        assert_eq!(Comparison::new(&old, &new, None).unwrap().outcome().0, Outcome::Inconclusive);

        let (mut old, mut new) = (result("us", &[&[100.0]]), result("us", &[&[200.0]]));
        (old.suite, new.suite) = (Suite::Strategy, Suite::Strategy);
        new.options.insert("reuse".into(), 2.into());
        assert_eq!(changes(&old, &new), [OtherSize]);
    }

    #[test]
    fn wrong_data_and_a_failed_check_are_worse_and_a_shared_gpu_proves_nothing() {
        type Edit = fn(&mut BenchmarkResult);
        let cases: [(f64, Edit, Outcome); 6] = [
            (100.0, |_| (), Outcome::NotWorse),
            (50.0, |_| (), Outcome::Worse),
            (100.0, |it| it.measurements[0].verified = false, Outcome::Worse),
            (
                50.0,
                |it| it.conditions = Some(Conditions { hidden_bytes: Some(1 << 30), ..Conditions::default() }),
                Outcome::Inconclusive,
            ),
            (100.0, |it| it.verdict = Some(Verdict::Fail), Outcome::Worse),
            (
                50.0,
                |it| it.conditions = Some(Conditions { other_processes: Some(1), ..Conditions::default() }),
                Outcome::Inconclusive,
            ),
        ];
        for (rate, edit, outcome) in cases {
            let (old, mut new) = (result("GB/s", &[&[100.0]]), result("GB/s", &[&[rate]]));
            edit(&mut new);
            assert_eq!(Comparison::new(&old, &new, None).unwrap().outcome().0, outcome);
        }
    }
}
