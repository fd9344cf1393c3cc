//! Owns the picture of a result: one standalone SVG with a heading, a panel for each chart, and the notes.

mod bars;
mod block;
mod canvas;
mod lines;
mod scale;

use plotters::prelude::*;

use self::block::Block;
use self::canvas::{Drawn, GREY, INK, PALETTE, Pen, WIDTH};
use super::result::{BenchmarkResult, Chart, Measurement, Verdict};

const WARNING: RGBColor = RGBColor(0xA8, 0x48, 0x00);

pub fn to_svg(result: &BenchmarkResult) -> String {
    let mut blocks = vec![
        Block::gap(20),
        Block::paragraph(&format!("{} on {}", result.suite, result.device.name), Pen::new(24, INK).bold()),
        Block::paragraph(&format!("Measures: {}", result.measures), Pen::new(15, GREY)),
    ];
    if let Some(verdict) = result.verdict {
        let colour = match verdict {
            Verdict::Pass => PALETTE[2],
            Verdict::Inconclusive => GREY,
            Verdict::Fail => PALETTE[1],
        };
        blocks.push(Block::paragraph(&format!("Verdict: {verdict}"), Pen::new(20, colour).bold()));
    }
    if let Some(reason) = &result.skipped {
        blocks.extend([Block::gap(12), Block::paragraph(&format!("Skipped: {reason}"), Pen::new(15, INK))]);
    } else {
        blocks.extend(result.charts.iter().flat_map(|chart| panel(result, chart)));
        blocks.push(Block::gap(12));
        blocks.extend(result.summary.iter().map(|line| Block::paragraph(line, Pen::new(15, INK))));
        let warnings = result.warnings.iter().map(|line| format!("Warning: {line}"));
        blocks.extend(warnings.map(|line| Block::paragraph(&line, Pen::new(15, WARNING))));
    }
    blocks.push(Block::gap(16));

    let mut svg = String::new();
    // Only writing to a file can fail, and this writes to a string.
    let _ = draw(&blocks, &mut svg);
    svg
}

/// Empty if the chart has nothing that can be drawn.
fn panel<'a>(result: &'a BenchmarkResult, chart: &'a Chart) -> Vec<Block<'a>> {
    let is_placed = |m: &Measurement| m.median.is_finite() && (chart.x_axis.is_none() || m.x.is_some());
    let data: Vec<_> = result.measurements.iter().filter(|m| m.chart == chart.title && is_placed(m)).collect();
    if data.is_empty() {
        return Vec::new();
    }
    let mut blocks = vec![Block::gap(16), Block::paragraph(&chart.title, Pen::new(17, INK).bold())];
    match &chart.x_axis {
        Some(axis) => blocks.extend(lines::blocks(chart, axis, data, result.levels.as_deref().unwrap_or_default())),
        None => blocks.push(bars::block(chart, data)),
    }
    blocks
}

fn draw(blocks: &[Block], svg: &mut String) -> Drawn {
    let height: i32 = blocks.iter().map(|block| block.height).sum();
    let page = SVGBackend::with_string(svg, (WIDTH as u32, height as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut rest = page.clone();
    for block in blocks {
        let (area, below) = rest.split_vertically(block.height);
        (block.draw)(&area)?;
        rest = below;
    }
    page.present()
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::{Value, json};

    use super::*;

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
        let svg = to_svg(&sample("GB/s", Value::Null, &[(0, 3012.0)]));
        for text in ["viewBox", "3,012 GB/s", "peak 3,352 GB/s", "A &lt;B&gt; &amp; C"] {
            assert!(svg.contains(text), "{text}");
        }
    }

    #[test]
    fn a_skipped_result_gives_only_the_reason() {
        let mut result = sample("GB/s", Value::Null, &[(0, 1.0)]);
        result.skipped = Some("no\0GPU".into());
        let svg = to_svg(&result);
        assert!(svg.contains("Skipped: no GPU") && !svg.contains("Speed"));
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
                        assert!(to_svg(&result).trim_end().ends_with("</svg>"));
                    }
                }
            }
        }
    }
}
