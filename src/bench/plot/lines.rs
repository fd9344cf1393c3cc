//! Owns the panel of a chart with an x axis: a line for each name, the legend, and the levels of a latency curve.
//! All lettering lies outside the plot, so that it covers no data.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::Block;
use super::canvas::{Area, Drawn, FOOT, Frame, LABEL, NOTE, PALETTE, Sheet, dashes, peak, quantity, unit_label};
use super::scale::{Scale, size};
use crate::bench::result::{Axis, Chart, Level, Measurement, Unit};

const LEGEND_ROW: i32 = 24;
const LEVEL_ROW: i32 = 52;

pub fn blocks<'a>(
    sheet: Sheet,
    chart: &'a Chart,
    axis: &Axis,
    mut data: Vec<&'a Measurement>,
    levels: &[Level],
) -> [Block<'a>; 2] {
    let mut names: Vec<&str> = Vec::new();
    for m in &data {
        if !names.contains(&m.name.as_str()) {
            names.push(&m.name);
        }
    }
    data.sort_by_key(|m| m.x);
    let peak = peak(chart);
    let x = Scale::over(data.iter().filter_map(|m| m.x).collect(), axis.in_bytes);
    let (y, y_label) = y_axis(chart.unit, data.iter().map(|m| m.median).chain(peak));
    let x_label = if axis.in_bytes { format!("{} (bytes)", axis.label) } else { axis.label.clone() };

    // A narrow sheet has no room for the peak's label beside the plot, so it goes above.
    let peak_is_above = peak.is_some() && sheet.is_narrow();
    let (left, height) =
        if sheet.is_narrow() { (sheet.left() + 30 + NOTE.widest(y.labels()), 230) } else { (112, 290) };
    let right = sheet.right() - if peak.is_some() && !peak_is_above { 80 } else { 16 };
    let mut frame = Frame { left, right, top: 0, bottom: 0 };
    let is_latency = chart.unit == Unit::Nanoseconds && axis.in_bytes;
    let bands = bands(sheet, if is_latency { levels } else { &[] }, &frame, &x);
    frame.top = 8 + bands.iter().map(|band| (band.row + 1) * LEVEL_ROW).max().unwrap_or(0);
    frame.top += if peak_is_above { 16 } else { 0 };
    frame.bottom = frame.top + height;

    let legend = legend(sheet, if sheet.is_narrow() { sheet.left() } else { left }, names.clone());
    let plot = Block::new(frame.bottom + FOOT, move |area| {
        frame.axes(area, sheet, (&x, &x_label), (&y, &y_label))?;
        bands.iter().try_for_each(|band| band.draw(area, &frame))?;
        if let Some(peak) = peak {
            let at = frame.y(&y, peak);
            dashes(area, (frame.left, at), (frame.right, at), 2)?;
            let amount = quantity(peak, chart.unit);
            if peak_is_above {
                NOTE.write(area, &format!("peak {amount} (dashed)"), (frame.right, 12), HPos::Right)?;
            } else {
                NOTE.write(area, "peak", (frame.right + 8, at - 8), HPos::Left)?;
                NOTE.write(area, &amount, (frame.right + 8, at + 8), HPos::Left)?;
            }
        }
        for (series, name) in names.iter().enumerate() {
            let own = data.iter().filter(|m| m.name == *name);
            let points: Vec<_> = own.filter_map(|m| Some((frame.x(&x, m.x? as f64), frame.y(&y, m.median)))).collect();
            area.draw(&PathElement::new(points.clone(), colour(series).stroke_width(2)))?;
            points.into_iter().try_for_each(|point| mark(area, series, point))?;
        }
        Ok(())
    });
    [legend, plot]
}

fn y_axis(unit: Unit, values: impl Iterator<Item = f64>) -> (Scale, String) {
    let (least, most) = values.fold((f64::MAX, 0.0), |(least, most), v| (v.min(least), v.max(most)));
    if unit != Unit::GbPerS && least > 0.0 && most > least * 10.0 {
        (Scale::log10(least, most), format!("{}, log scale", unit_label(unit)))
    } else {
        (Scale::linear(most), unit_label(unit))
    }
}

fn colour(series: usize) -> RGBColor {
    PALETTE[series % PALETTE.len()]
}

/// Shapes differ as well as colours, for print and for lines that coincide.
fn mark(area: &Area, series: usize, (x, y): (i32, i32)) -> Drawn {
    let style = colour(series).filled();
    let corners: &[(i32, i32)] = match series % 5 {
        0 => return area.draw(&Circle::new((x, y), 4, style)),
        1 => &[(-4, -4), (4, -4), (4, 4), (-4, 4)],
        2 => &[(0, -5), (5, 4), (-5, 4)],
        3 => &[(0, -5), (5, 0), (0, 5), (-5, 0)],
        _ => &[(0, 5), (5, -4), (-5, -4)],
    };
    area.draw(&Polygon::new(corners.iter().map(|(dx, dy)| (x + dx, y + dy)).collect::<Vec<_>>(), style))
}

fn legend(sheet: Sheet, left: i32, names: Vec<&str>) -> Block<'_> {
    let (mut x, mut y) = (left, LEGEND_ROW / 2);
    let mut entries = Vec::new();
    for name in names {
        let width = 34 + LABEL.width(name);
        if x > left && x + width > sheet.right() {
            (x, y) = (left, y + LEGEND_ROW);
        }
        entries.push((name, x, y));
        x += width + 18;
    }
    Block::new(y + LEGEND_ROW / 2, move |area| {
        entries.iter().enumerate().try_for_each(|(series, &(name, x, y))| {
            area.draw(&PathElement::new([(x, y), (x + 26, y)], colour(series).stroke_width(2)))?;
            mark(area, series, (x + 13, y))?;
            LABEL.write(area, name, (x + 34, y), HPos::Left)
        })
    })
}

/// The stretch of the x axis that one level serves, and its caption above the plot.
struct Band {
    name: String,
    latency: String,
    extent: String,
    centre: i32,
    end: Option<i32>,
    /// Captions that would collide are stacked; 0 is nearest the plot.
    row: i32,
}

fn bands(sheet: Sheet, levels: &[Level], frame: &Frame, x: &Scale) -> Vec<Band> {
    let mut start = frame.left;
    let mut row_ends: Vec<i32> = Vec::new();
    let band = |level: &Level| {
        let latency = quantity(level.latency_ns, Unit::Nanoseconds);
        let extent = level.ends_at_bytes.map(|bytes| format!("up to {}", size(bytes))).unwrap_or_default();
        let end = level.ends_at_bytes.map(|bytes| frame.x(x, bytes as f64));
        let half = LABEL.bold().width(&level.name).max(LABEL.width(&latency)).max(NOTE.width(&extent)) / 2 + 4;
        let plateau = level.plateau_bytes.map(|ends| ends.map(|bytes| frame.x(x, bytes as f64)));
        let [left, right] = plateau.unwrap_or([start, end.unwrap_or(frame.right)]);
        let centre = left.midpoint(right).min(sheet.width - half).max(half);
        let row = row_ends.iter().position(|&taken| taken <= centre - half).unwrap_or(row_ends.len());
        row_ends.resize(row_ends.len().max(row + 1), 0);
        row_ends[row] = centre + half;
        start = end.unwrap_or(start);
        Band { name: level.name.clone(), latency, extent, centre, end, row: row as i32 }
    };
    levels.iter().map(band).collect()
}

impl Band {
    fn draw(&self, area: &Area, frame: &Frame) -> Drawn {
        let y = frame.top - self.row * LEVEL_ROW;
        LABEL.bold().write(area, &self.name, (self.centre, y - 46), HPos::Center)?;
        LABEL.write(area, &self.latency, (self.centre, y - 29), HPos::Center)?;
        NOTE.write(area, &self.extent, (self.centre, y - 12), HPos::Center)?;
        self.end.map_or(Ok(()), |x| dashes(area, (x, frame.top), (x, frame.bottom), 1))
    }
}
