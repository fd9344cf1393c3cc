//! Owns the picture of a result: one standalone SVG with a heading, a panel for each chart, and the notes.

mod bars;
mod canvas;
mod lines;
mod scale;

use std::ops::RangeInclusive;

use plotters::prelude::*;

pub use canvas::Theme;

use self::canvas::{BAD, Block, Drawn, GOOD, GREY, INK, PAPER, Pen, Sheet, WARNING};
use super::result::{BenchmarkResult, Chart, Measurement, Verdict};

/// In pixels.
pub const WIDTHS: RangeInclusive<u32> = 300..=2000;

#[derive(Clone, Copy)]
pub struct Look {
    pub theme: Theme,
    /// Within `WIDTHS`.
    pub width: u32,
    /// Leaves out the heading and the notes, for a page that says them itself.
    pub charts_only: bool,
}

impl Default for Look {
    fn default() -> Self {
        Self { theme: Theme::default(), width: 900, charts_only: false }
    }
}

pub fn to_svg(result: &BenchmarkResult, look: Look) -> String {
    let sheet = Sheet { width: look.width as i32 };
    let charts = result.charts.iter().filter(|_| result.skipped.is_none());
    let panels = charts.flat_map(|chart| panel(sheet, result, chart));
    let blocks: Vec<_> = match look.charts_only {
        true => panels.chain([Block::gap(4)]).collect(),
        false => heading(sheet, result).into_iter().chain(panels).chain(notes(sheet, result)).collect(),
    };
    let mut svg = String::new();
    // Only writing to a file can fail, and this writes to a string.
    let _ = draw(sheet, &blocks, &mut svg);
    svg.replacen("</svg>", &format!("{}</svg>", look.theme.style_sheet()), 1)
}

fn heading(sheet: Sheet, result: &BenchmarkResult) -> Vec<Block<'static>> {
    let mut blocks = vec![
        Block::gap(20),
        Block::paragraph(sheet, &format!("{} on {}", result.suite, result.device.name), Pen::new(24, INK).bold()),
        Block::paragraph(sheet, &format!("Measures: {}", result.measures), Pen::new(15, GREY)),
    ];
    let wrong_words = result.memtest.as_ref().map_or(0, |memtest| memtest.error_count);
    let outcome = match result.verdict {
        Some(verdict @ Verdict::Pass) => Some((format!("Verdict: {verdict}"), GOOD)),
        Some(verdict @ Verdict::Inconclusive) => Some((format!("Verdict: {verdict}"), GREY)),
        Some(verdict @ Verdict::Fail) => Some((format!("Verdict: {verdict}"), BAD)),
        None => (wrong_words > 0).then(|| (format!("Wrong words: {wrong_words}"), BAD)),
    };
    blocks.extend(outcome.map(|(text, colour)| Block::paragraph(sheet, &text, Pen::new(20, colour).bold())));
    blocks
}

/// Empty if the chart has nothing that can be drawn.
fn panel<'a>(sheet: Sheet, result: &'a BenchmarkResult, chart: &'a Chart) -> Vec<Block<'a>> {
    let is_placed = |m: &Measurement| m.median.is_finite() && (chart.x_axis.is_none() || m.x.is_some());
    let data: Vec<_> = result.measurements.iter().filter(|m| m.chart == chart.title && is_placed(m)).collect();
    if data.is_empty() {
        return Vec::new();
    }
    let mut blocks = vec![Block::gap(16), Block::paragraph(sheet, &chart.title, Pen::new(17, INK).bold())];
    let levels = result.levels.as_deref().unwrap_or_default();
    match &chart.x_axis {
        Some(axis) => blocks.extend(lines::blocks(sheet, chart, axis, data, levels)),
        None => blocks.push(bars::block(sheet, chart, data)),
    }
    blocks
}

fn notes(sheet: Sheet, result: &BenchmarkResult) -> Vec<Block<'static>> {
    // Backticks mark code in a terminal or on a page, and would only be litter here.
    let note = |text: &str, colour| Block::paragraph(sheet, &text.replace('`', ""), Pen::new(15, colour));
    let mut blocks = vec![Block::gap(12)];
    if let Some(reason) = &result.skipped {
        blocks.push(note(&format!("Skipped: {reason}"), INK));
    } else {
        blocks.extend(result.summary.iter().map(|line| note(line, INK)));
        blocks.extend(result.warnings.iter().map(|line| note(&format!("Warning: {line}"), WARNING)));
    }
    blocks.push(Block::gap(16));
    blocks
}

fn draw(sheet: Sheet, blocks: &[Block], svg: &mut String) -> Drawn {
    let height: i32 = blocks.iter().map(|block| block.height).sum();
    let page = SVGBackend::with_string(svg, (sheet.width as u32, height as u32)).into_drawing_area();
    page.fill(&PAPER)?;
    let mut rest = page.clone();
    for block in blocks {
        let (area, below) = rest.split_vertically(block.height);
        (block.draw)(&area)?;
        rest = below;
    }
    page.present()
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::bench::result::Memtest;

    /// One chart with one series, called "copy".
    pub fn sample(unit: &str, x_axis: Value, points: &[(u64, f64)]) -> BenchmarkResult {
        let measurements = points.iter().map(|(x, median)| {
            json!({"chart": "Speed", "name": "copy", "x": x, "unit": unit, "samples": [1.5, 2.0], "median": median,
                "best": 2.0, "spread_percent": 1.0, "bytes": 64, "verified": true, "warnings": []})
        });
        serde_json::from_value(json!({
            "format": 1, "suite": "stream", "backend": "cpu", "measures": "host memory", "options": {},
            "device": {"backend": "cpu", "name": "A <B> & C", "total_bytes": 1}, "summary": [], "warnings": [],
            "charts": [{"title": "Speed", "unit": unit, "x_axis": x_axis, "peak": 3352.0}],
            "measurements": measurements.collect::<Vec<_>>(),
        }))
        .unwrap()
    }

    #[test]
    fn bars_show_values_and_the_peak() {
        let svg = to_svg(&sample("GB/s", Value::Null, &[(0, 3012.0)]), Look::default());
        for text in ["viewBox", "3,012 GB/s", "peak 3,352 GB/s", "A &lt;B&gt; &amp; C"] {
            assert!(svg.contains(text), "{text}");
        }
    }

    #[test]
    fn a_skipped_result_gives_only_the_reason() {
        let mut result = sample("GB/s", Value::Null, &[(0, 1.0)]);
        result.skipped = Some("no\0`GPU`".into());
        let svg = to_svg(&result, Look::default());
        assert!(svg.contains("Skipped: no GPU") && !svg.contains("Speed"));
    }

    #[test]
    fn wrong_data_is_not_drawn_like_right_data() {
        let mut result = sample("GB/s", Value::Null, &[(0, 1.0)]);
        assert!(!to_svg(&result, Look::default()).to_lowercase().contains("wrong"));
        result.measurements[0].verified = false;
        result.memtest = Some(Memtest { error_count: 3, ..Memtest::default() });
        let svg = to_svg(&result, Look::default());
        assert!(svg.contains("Wrong words: 3") && svg.contains("1 GB/s (wrong data)"));
    }

    #[test]
    fn the_dark_theme_swaps_colours_that_are_really_drawn() {
        let draw = |theme| to_svg(&sample("GB/s", Value::Null, &[(0, 1.0)]), Look { theme, ..Look::default() });
        let [auto, light, dark] = [Theme::Auto, Theme::Light, Theme::Dark].map(draw);
        assert!(auto.contains("<style>@media") && dark.contains("<style>[") && !light.contains("<style>"));
        let colours = light.split("\"#").skip(1).map(|rest| &rest[..6]);
        assert!(colours.clone().count() > 5);
        for colour in colours {
            assert!(dark.contains(&format!("[fill='#{colour}']")), "{colour}");
        }
    }

    /// Each piece of upright text, with its left and right ends and its y.
    fn texts(svg: &str) -> Vec<(&str, f64, f64, f64)> {
        let elements = svg.split("<text").skip(1).map(|rest| rest.split_once('>').unwrap());
        let upright = elements.filter(|(attributes, _)| !attributes.contains("rotate"));
        upright
            .map(|(attributes, rest)| {
                let value = |name| attributes.split(&format!(" {name}=\"")).nth(1).unwrap().split('"').next().unwrap();
                let [x, y, size] = ["x", "y", "font-size"].map(|name| value(name).parse::<f64>().unwrap());
                let text = rest.split('<').next().unwrap().trim();
                let width = f64::from(Pen::new(size.round() as i32, INK).width(text));
                let left = match value("text-anchor") {
                    "start" => x,
                    "middle" => x - width / 2.0,
                    _ => x - width,
                };
                (text, left, left + width, y)
            })
            .collect()
    }

    #[test]
    fn text_stays_apart_and_on_the_sheet_at_any_width() {
        let sizes: Vec<_> = (12..=29).map(|power| (1 << power, 180.0 * power as f64)).collect();
        let mut results = [
            sample("GB/s", Value::Null, &[(0, 3012.0), (0, 2.5)]),
            sample("GB/s", json!({"label": "Elements past a 128-byte boundary", "in_bytes": false}), &sizes[..4]),
            sample("ns", json!({"label": "Working set", "in_bytes": true}), &sizes),
        ];
        for result in &mut results {
            result.measurements[0].name = "write-combined, by kernel".into();
            result.measurements[0].percent_of_peak = Some(90.0);
            result.levels = serde_json::from_value(json!([
                {"name": "L1", "latency_ns": 20.5, "ends_at_bytes": 8192},
                {"name": "L2", "latency_ns": 140.0, "ends_at_bytes": 25_000_000},
                {"name": "DRAM", "latency_ns": 350.0},
            ]))
            .unwrap();
            for width in [300, 350, 599, 600, 900, 2000] {
                let svg = to_svg(result, Look { width, charts_only: true, ..Look::default() });
                let texts = texts(&svg);
                assert!(texts.len() > 5 && !svg.contains("Measures"));
                for (index, &(text, left, right, y)) in texts.iter().enumerate() {
                    assert!(left >= 0.0 && right <= f64::from(width), "{text} at {width}");
                    let mut beside = texts[..index].iter().filter(|other| (other.3 - y).abs() < 8.0);
                    assert_eq!(beside.find(|other| other.1 < right && left < other.2), None, "{text} at {width}");
                }
            }
        }
    }

    #[test]
    fn any_data_can_be_drawn() {
        let values = [0.0, -1.0, 5e-324, 1.0, f64::MAX, f64::INFINITY, f64::NAN];
        for unit in ["GB/s", "ns"] {
            for axis in [Value::Null, json!({"label": "Size", "in_bytes": true})] {
                for xs in [&[][..], &[0], &[1], &[4, 4], &[0, 7], &[1, u64::MAX], &[u64::MAX - 1, u64::MAX]] {
                    let mut result = sample(unit, axis.clone(), &xs.iter().map(|&x| (x, 1.0)).collect::<Vec<_>>());
                    for (a, b) in values.iter().flat_map(|&a| values.map(|b| (a, b))) {
                        result.measurements.iter_mut().zip([a, b]).for_each(|(m, value)| m.median = value);
                        result.charts[0].peak = Some(b);
                        let level = json!([{"name": "L1", "latency_ns": 0.0, "ends_at_bytes": xs.first()}]);
                        result.levels = serde_json::from_value(level).unwrap();
                        for width in [*WIDTHS.start(), 900] {
                            assert!(to_svg(&result, Look { width, ..Look::default() }).trim_end().ends_with("</svg>"));
                        }
                    }
                }
            }
        }
    }
}
