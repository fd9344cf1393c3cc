//! Owns the panel of a chart with no x axis: a horizontal bar for each measurement.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::Block;
use super::canvas::{
    Area, BAD, Drawn, FOOT, Frame, LABEL, NOTE, PALETTE, PAPER, Sheet, dashes, peak, quantity, unit_label,
};
use super::scale::Scale;
use crate::bench::result::{Chart, Measurement};

const LEADING: i32 = 16;

pub fn block<'a>(sheet: Sheet, chart: &'a Chart, data: Vec<&'a Measurement>) -> Block<'a> {
    let scale = Scale::linear(data.iter().map(|m| m.median).chain(peak(chart)).fold(0.0, f64::max));
    let top = if peak(chart).is_some() { 24 } else { 4 };
    match sheet.is_narrow() {
        true => labelled_above(sheet, chart, data, scale, top),
        false => labelled_beside(sheet, chart, data, scale, top),
    }
}

fn labelled_beside<'a>(
    sheet: Sheet,
    chart: &'a Chart,
    data: Vec<&'a Measurement>,
    scale: Scale,
    top: i32,
) -> Block<'a> {
    let most_for_text = sheet.width * 3 / 10;
    let names: Vec<_> = data.iter().map(|m| LABEL.wrap(&m.name, most_for_text)).collect();
    let values: Vec<_> = data.iter().map(|m| value_label(m)).collect();
    let row = names.iter().map(Vec::len).fold(1, usize::max) as i32 * LEADING + 18;
    let frame = Frame {
        left: sheet.left() + 12 + LABEL.widest(names.iter().flatten()).min(most_for_text),
        right: sheet.right() - 8 - LABEL.widest(&values).min(sheet.width * 4 / 10),
        top,
        bottom: top + row * data.len() as i32 + 8,
    };
    Block::new(frame.bottom + FOOT, move |area| {
        let peak_x = background(area, sheet, &frame, chart, &scale)?;
        for (i, ((m, name), value)) in (0..).zip(data.iter().zip(&names).zip(&values)) {
            let y = frame.top + 4 + i * row + row / 2;
            let end = bar(area, &frame, &scale, m, y - 11..y + 11)?;
            let first = y - (name.len() as i32 - 1) * LEADING / 2;
            for (j, line) in (0..).zip(name) {
                LABEL.write(area, line, (frame.left - 10, first + j * LEADING), HPos::Right)?;
            }
            // A label that the peak's line would strike through goes beyond it.
            let start = peak_x.filter(|x| (end..end + LABEL.width(value) + 12).contains(x)).unwrap_or(end);
            LABEL.write(area, value, (start + 8, y), HPos::Left)?;
        }
        Ok(())
    })
}

/// On a phone, labels at the sides would leave no room for the bars.
fn labelled_above<'a>(sheet: Sheet, chart: &'a Chart, data: Vec<&'a Measurement>, scale: Scale, top: i32) -> Block<'a> {
    let (left, right) = (sheet.left() + 8, sheet.right() - 12);
    let label = |m: &&Measurement| LABEL.wrap(&format!("{}: {}", m.name, value_label(m)), right - left - 6);
    let labels: Vec<_> = data.iter().map(label).collect();
    let height = |lines: &Vec<String>| lines.len() as i32 * LEADING + 28;
    let frame = Frame { left, right, top, bottom: top + labels.iter().map(height).sum::<i32>() + 6 };
    Block::new(frame.bottom + FOOT, move |area| {
        background(area, sheet, &frame, chart, &scale)?;
        let mut y = frame.top + 6;
        for (m, lines) in data.iter().zip(&labels) {
            for line in lines {
                // Clears the grid and the peak's line from behind the words.
                area.draw(&Rectangle::new(
                    [(left + 2, y), (left + 8 + LABEL.width(line), y + LEADING)],
                    PAPER.filled(),
                ))?;
                LABEL.write(area, line, (left + 6, y + LEADING / 2), HPos::Left)?;
                y += LEADING;
            }
            bar(area, &frame, &scale, m, y + 3..y + 19)?;
            y += 28;
        }
        Ok(())
    })
}

/// Draws the axes and the peak, and gives the peak's x.
fn background(area: &Area, sheet: Sheet, frame: &Frame, chart: &Chart, scale: &Scale) -> Drawn<Option<i32>> {
    frame.axes(area, sheet, (scale, &unit_label(chart.unit)), (&Scale::blank(), ""))?;
    let Some(peak) = peak(chart) else { return Ok(None) };
    let (x, label) = (frame.x(scale, peak), format!("peak {}", quantity(peak, chart.unit)));
    dashes(area, (x, frame.top - 4), (x, frame.bottom), 2)?;
    NOTE.write(area, &label, (x.min(sheet.right() - NOTE.width(&label) / 2), frame.top - 14), HPos::Center)?;
    Ok(Some(x))
}

/// Gives the x at which it ends.
fn bar(area: &Area, frame: &Frame, scale: &Scale, m: &Measurement, ys: std::ops::Range<i32>) -> Drawn<i32> {
    // A sliver, so that a small value is not taken for a missing one.
    let end = frame.x(scale, m.median).max(frame.left + i32::from(m.median > 0.0));
    let colour = if m.verified { PALETTE[0] } else { BAD };
    area.draw(&Rectangle::new([(frame.left, ys.start), (end, ys.end)], colour.filled()))?;
    Ok(end)
}

fn value_label(m: &Measurement) -> String {
    let value = quantity(m.median, m.unit);
    match m.percent_of_peak {
        _ if !m.verified => format!("{value} (wrong data)"),
        Some(percent) if percent < 1.0 => format!("{value} (<1% of peak)"),
        Some(percent) => format!("{value} ({percent:.0}% of peak)"),
        None => value,
    }
}
