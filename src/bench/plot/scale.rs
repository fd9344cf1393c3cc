//! Owns where a value falls on an axis, and how ticks and numbers read.
//! The ranges that come with plotters neither tick in binary sizes nor cope with an empty span.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

const MAX_TICKS: usize = 10;

#[derive(Clone)]
pub struct Scale {
    spacing: Spacing,
    /// The ends of the axis, after `spacing` is applied.
    span: Range<f64>,
    ticks: Vec<(f64, String)>,
}

#[derive(Clone)]
enum Spacing {
    Linear,
    Log,
    Categories(Vec<f64>),
}

impl Scale {
    pub fn blank() -> Self {
        Self { spacing: Spacing::Linear, span: 0.0..1.0, ticks: Vec::new() }
    }

    /// From zero to a little past `most`.
    pub fn linear(most: f64) -> Self {
        let end = if most > 0.0 { most.clamp(1e-9, 1e18) * 1.05 } else { 1.0 };
        let decade = 10_f64.powf((end / 7.0).log10().floor());
        let step = decade * [1.0, 2.0, 5.0].into_iter().find(|m| end / (m * decade) <= 8.0).unwrap_or(10.0);
        let ticks = (0..=(end / step) as u32).map(|i| f64::from(i) * step);
        Self { spacing: Spacing::Linear, span: 0.0..end, ticks: ticks.map(|at| (at, number(at))).collect() }
    }

    pub fn log10(least: f64, most: f64) -> Self {
        let [least, most] = [least, most].map(|value| value.clamp(1e-9, 1e18).log10());
        let span = least - 0.22..most + 0.22;
        let multiples: &[f64] = if most - least < 2.8 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let ticks = (-10..=18).flat_map(|power| multiples.iter().map(move |m| m * 10_f64.powi(power)));
        let ticks = ticks.filter(|at| span.contains(&at.log10())).map(|at| (at, number(at))).collect();
        Self { spacing: Spacing::Log, span, ticks }
    }

    /// Log2, or evenly spaced if there is a zero, which has no logarithm.
    pub fn over(mut xs: Vec<u64>, in_bytes: bool) -> Self {
        xs.sort_unstable();
        xs.dedup();
        let (Some(&first), Some(&last)) = (xs.first(), xs.last()) else { return Self::blank() };
        let (spacing, low, high) = match first {
            0 => (Spacing::Categories(xs.iter().map(|&x| x as f64).collect()), 0.0, (xs.len() - 1) as f64),
            _ => (Spacing::Log, (first as f64).log10(), (last as f64).log10()),
        };
        let powers: Vec<u64> = (0..64).map(|power| 1 << power).filter(|x| (first..=last).contains(x)).collect();
        let marked = match first {
            0 => xs,
            _ if powers.len() < 2 => vec![first, last],
            _ => powers,
        };
        // Counts are shorter than sizes, so more of them fit.
        let room = if in_bytes || last > 99_999 { MAX_TICKS } else { MAX_TICKS * 3 / 2 };
        let ticks = marked.iter().step_by(marked.len().div_ceil(room));
        let ticks = ticks.map(|&x| (x as f64, if in_bytes { size(x) } else { number(x as f64) })).collect();
        let pad = ((high - low) * 0.025).max(0.001);
        Self { spacing, span: low - pad..high + pad, ticks }
    }

    pub fn labels(&self) -> impl Iterator<Item = &String> {
        self.ticks.iter().map(|tick| &tick.1)
    }

    /// Keeps every nth tick, for the least n at which the labels stay apart along `pixels`.
    pub fn thinned(&self, pixels: i32, width: impl Fn(&str) -> i32) -> Self {
        let are_apart = |[(a, a_label), (b, b_label)]: &[(f64, String); 2]| {
            self.map(b, (0, pixels)) - self.map(a, (0, pixels)) >= width(a_label).midpoint(width(b_label))
        };
        let mut choices = (1..=self.ticks.len()).map(|n| self.ticks.iter().step_by(n).cloned().collect::<Vec<_>>());
        let ticks = choices.find(|ticks| ticks.array_windows().all(are_apart)).unwrap_or_default();
        Self { ticks, ..self.clone() }
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, &value: &f64, (from, to): (i32, i32)) -> i32 {
        let place = match &self.spacing {
            Spacing::Linear => value,
            Spacing::Log => value.max(0.0).log10(),
            Spacing::Categories(all) => all.partition_point(|&x| x < value) as f64,
        };
        let share = (place - self.span.start) / (self.span.end - self.span.start);
        from + (share.clamp(0.0, 1.0) * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.iter().map(|tick| tick.0).collect() }
    }

    fn range(&self) -> Range<f64> {
        // `map` clamps, so these land on the two ends whatever the spacing.
        f64::MIN..f64::MAX
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks.iter().find(|tick| tick.0 == *value).map(|tick| tick.1.clone()).unwrap_or_default()
    }
}

/// Three significant figures or the whole part, with thousands marked.
pub fn number(value: f64) -> String {
    if value.abs() >= 1e12 {
        return format!("{value:.1e}");
    }
    if value < 1000.0 {
        let decimals = (2.0 - value.abs().log10().floor()).clamp(1.0, 9.0) as usize;
        let value = if value >= 100.0 { value.round() } else { value };
        return format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').into();
    }
    let mut digits = format!("{value:.0}");
    for at in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

pub fn size(bytes: u64) -> String {
    let power = bytes.max(1).ilog2() / 10;
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
    format!("{} {unit}", number(bytes as f64 / 1024_f64.powi(power as i32)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short() {
        let numbers = [0.0, 0.25, 54.96, 100.0, 3352.3, 1e5, 1e6].map(number);
        assert_eq!(numbers, ["0", "0.25", "55", "100", "3,352", "100,000", "1,000,000"]);
        assert_eq!([0, 4096, 3 << 19].map(size), ["0 B", "4 KiB", "1.5 MiB"]);
    }

    #[test]
    fn a_zero_makes_the_spacing_even() {
        let scale = Scale::over(vec![0, 1, 64], false);
        assert_eq!(scale.map(&1.0, (0, 100)), 50);
    }
}
