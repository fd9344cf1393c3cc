//! Owns the panel of a chart with no x axis: a horizontal bar for each measurement.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::Block;
use super::canvas::{FOOT, Frame, LABEL, MARGIN, NOTE, PALETTE, WIDTH, dashes, peak, quantity, unit_label};
use super::scale::Scale;
use crate::bench::result::{Chart, Measurement};

const NAME_WIDTH: i32 = 260;
const LEADING: i32 = 16;

pub fn block<'a>(chart: &'a Chart, data: Vec<&'a Measurement>) -> Block<'a> {
    let peak = peak(chart);
    let names: Vec<_> = data.iter().map(|m| LABEL.wrap(&m.name, NAME_WIDTH)).collect();
    let values: Vec<_> = data.iter().map(|m| value_label(m)).collect();
    let row = names.iter().map(Vec::len).fold(1, usize::max) as i32 * LEADING + 18;
    let top = if peak.is_some() { 24 } else { 4 };
    let frame = Frame {
        left: MARGIN + 12 + widest(names.iter().flatten()).min(NAME_WIDTH),
        right: WIDTH - MARGIN - 8 - widest(values.iter()).min(NAME_WIDTH),
        top,
        bottom: top + row * data.len() as i32 + 8,
    };
    let scale = Scale::linear(data.iter().map(|m| m.median).chain(peak).fold(0.0, f64::max));

    Block::new(frame.bottom + FOOT, move |area| {
        frame.axes(area, (&scale, &unit_label(chart.unit)), (&Scale::blank(), ""))?;
        let peak_x = peak.map(|peak| frame.x(&scale, peak));
        for (i, ((m, name), value)) in (0..).zip(data.iter().zip(&names).zip(&values)) {
            let y = frame.top + 4 + i * row + row / 2;
            // A sliver, so that a small value is not taken for a missing one.
            let end = frame.x(&scale, m.median).max(frame.left + i32::from(m.median > 0.0));
            area.draw(&Rectangle::new([(frame.left, y - 11), (end, y + 11)], PALETTE[0].filled()))?;
            let first = y - (name.len() as i32 - 1) * LEADING / 2;
            for (j, line) in (0..).zip(name) {
                LABEL.write(area, line, (frame.left - 10, first + j * LEADING), HPos::Right)?;
            }
            // A label that the peak's line would strike through goes beyond it.
            let start = peak_x.filter(|x| (end..end + LABEL.width(value) + 12).contains(x)).unwrap_or(end);
            LABEL.write(area, value, (start + 8, y), HPos::Left)?;
        }
        if let Some((peak, x)) = peak.zip(peak_x) {
            dashes(area, (x, frame.top - 4), (x, frame.bottom), 2)?;
            NOTE.write(area, &format!("peak {}", quantity(peak, chart.unit)), (x, frame.top - 14), HPos::Center)?;
        }
        Ok(())
    })
}

fn widest<'a>(texts: impl Iterator<Item = &'a String>) -> i32 {
    texts.map(|text| LABEL.width(text)).max().unwrap_or(0)
}

fn value_label(m: &Measurement) -> String {
    let value = quantity(m.median, m.unit);
    match m.percent_of_peak {
        Some(percent) if percent < 1.0 => format!("{value} (<1% of peak)"),
        Some(percent) => format!("{value} ({percent:.0}% of peak)"),
        None => value,
    }
}
