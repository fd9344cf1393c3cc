//! What every panel looks like: its strip of the page, the margins, the lettering, the axes and the colours. A plot is
//! drawn in the light colours, and a style sheet within it swaps in the dark ones.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::RGBColor;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use serde::Deserialize;
use utoipa::ToSchema;

use super::scale::{Scale, number};
use crate::bench::result::{Chart, Unit};

pub type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

/// Room under a plot for its ticks and its axis label.
pub const FOOT: i32 = 52;

/// The whole picture's width, in pixels. Lettering keeps its size, and the rest is laid out to fit.
#[derive(Clone, Copy)]
pub struct Sheet {
    pub width: i32,
}

impl Sheet {
    pub fn is_narrow(self) -> bool {
        self.width < 600
    }

    pub fn left(self) -> i32 {
        if self.is_narrow() { 4 } else { 28 }
    }

    pub fn right(self) -> i32 {
        self.width - self.left()
    }
}

#[derive(Clone, Copy)]
pub struct Pen {
    /// In pixels.
    pub size: i32,
    colour: RGBColor,
    bold: bool,
}

pub const LABEL: Pen = Pen::new(14, INK);
pub const NOTE: Pen = Pen::new(13, GREY);

impl Pen {
    pub const fn new(size: i32, colour: RGBColor) -> Self {
        Self { size, colour, bold: false }
    }

    pub const fn bold(self) -> Self {
        Self { bold: true, ..self }
    }

    fn style(self) -> TextStyle<'static> {
        let weight = if self.bold { FontStyle::Bold } else { FontStyle::Normal };
        // Plotters divides the size by 1.24 when it writes SVG.
        FontDesc::new("Helvetica, Arial, sans-serif".into(), f64::from(self.size) * 1.24, weight).color(&self.colour)
    }

    /// A generous guess, because the font is the viewer's.
    pub fn width(self, text: &str) -> i32 {
        let ems = text.chars().map(|c| match c {
            ' ' | ',' | '.' | ':' | ';' | 'f' | 'i' | 'j' | 'l' | 'r' | 't' | '(' | ')' | '/' | '-' => 0.33,
            'm' | 'w' | 'M' | 'W' | '%' => 0.9,
            'A'..='Z' => 0.73,
            _ => 0.57,
        });
        (ems.sum::<f64>() * f64::from(self.size) * if self.bold { 1.08 } else { 1.0 }) as i32
    }

    pub fn widest<'a>(self, texts: impl IntoIterator<Item = &'a String>) -> i32 {
        texts.into_iter().map(|text| self.width(text)).max().unwrap_or(0)
    }

    pub fn wrap(self, text: &str, width: i32) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for word in text.split_whitespace() {
            match lines.last_mut() {
                Some(line) if self.width(&format!("{line} {word}")) <= width => line.extend([" ", word]),
                _ => lines.push(word.into()),
            }
        }
        lines
    }

    /// The text is centred vertically on `at`.
    pub fn write(self, area: &Area, text: &str, at: (i32, i32), align: HPos) -> Drawn {
        area.draw_text(&printable(text), &self.style().pos(Pos::new(align, VPos::Center)), at)
    }
}

/// XML has no way to write most control characters.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub fn dashes(area: &Area, from: (i32, i32), to: (i32, i32), thickness: u32) -> Drawn {
    area.draw(&plotters::element::DashedPathElement::new([from, to], 6, 5, GREY.stroke_width(thickness)))
}

pub fn quantity(value: f64, unit: Unit) -> String {
    format!("{} {unit}", number(value))
}

pub fn unit_label(unit: Unit) -> String {
    match unit {
        Unit::GbPerS => format!("Bandwidth ({unit})"),
        Unit::Nanoseconds | Unit::Microseconds => format!("Time ({unit})"),
    }
}

pub fn peak(chart: &Chart) -> Option<f64> {
    chart.peak.filter(|peak| peak.is_finite() && *peak > 0.0)
}

/// Where a plot lies in its block, in pixels.
pub struct Frame {
    pub left: i32,
    pub right: i32,
    pub top: i32,
    pub bottom: i32,
}

impl Frame {
    pub fn x(&self, scale: &Scale, value: f64) -> i32 {
        scale.map(&value, (self.left, self.right))
    }

    pub fn y(&self, scale: &Scale, value: f64) -> i32 {
        scale.map(&value, (self.bottom, self.top))
    }

    /// Draws the grid, the ticks and the labels of the axes.
    pub fn axes(&self, area: &Area, sheet: Sheet, (x, x_label): (&Scale, &str), (y, y_label): (&Scale, &str)) -> Drawn {
        ChartBuilder::on(area)
            .margin_left(sheet.left())
            .margin_right(sheet.width - self.right - 1)
            .margin_top(self.top)
            .y_label_area_size(self.left - sheet.left())
            .x_label_area_size(FOOT - 1)
            .build_cartesian_2d(x.thinned(self.right - self.left, |label| NOTE.width(label) + 8), y.clone())?
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .bold_line_style(GRID)
            .axis_style(GREY)
            .label_style(NOTE.style())
            .axis_desc_style(LABEL.style())
            .y_desc(y_label)
            .draw()?;
        let centre = self.left.midpoint(self.right).min(sheet.right() - LABEL.width(x_label) / 2);
        LABEL.write(area, x_label, (centre, self.bottom + FOOT - 12), HPos::Center)
    }
}

/// A strip of the page. An SVG states its height first, so all are measured before any is drawn.
pub(super) struct Block<'a> {
    pub(super) height: i32,
    pub(super) draw: Box<dyn Fn(&Area) -> Drawn + 'a>,
}

impl<'a> Block<'a> {
    pub(super) fn new(height: i32, draw: impl Fn(&Area) -> Drawn + 'a) -> Self {
        Self { height, draw: Box::new(draw) }
    }

    pub(super) fn gap(height: i32) -> Self {
        Self::new(height, |_| Ok(()))
    }

    pub(super) fn paragraph(sheet: Sheet, text: &str, pen: Pen) -> Self {
        let (lines, leading) = (pen.wrap(text, sheet.right() - sheet.left()), pen.size * 7 / 5);
        Self::new(lines.len() as i32 * leading + 5, move |area| {
            let mut rows = (0..).zip(&lines);
            rows.try_for_each(|(row, line)| {
                pen.write(area, line, (sheet.left(), row * leading + leading / 2), HPos::Left)
            })
        })
    }
}

#[derive(Debug, Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Theme {
    /// Dark where the viewer prefers it.
    #[default]
    Auto,
    Light,
    Dark,
}

pub const PAPER: RGBColor = hex(0xFFFFFF);
pub const INK: RGBColor = hex(0x1F242B);
pub const GREY: RGBColor = hex(0x59616B);
const GRID: RGBColor = hex(0xE4E7EB);
pub const GOOD: RGBColor = hex(0x146C3C);
pub const WARNING: RGBColor = hex(0xA84800);
pub const BAD: RGBColor = hex(0xB3222B);
/// Okabe and Ito's colour-blind-safe set, less the yellow, which is lost on white.
pub const PALETTE: [RGBColor; 7] =
    [hex(0x0072B2), hex(0xD55E00), hex(0x009E73), hex(0xCC79A7), hex(0xE69F00), hex(0x56B4E9), INK];

/// The rest of the palette reads well on both papers.
const IN_THE_DARK: [(RGBColor, RGBColor); 8] = [
    (PAPER, hex(0x1A202A)),
    (INK, hex(0xE8ECF3)),
    (GREY, hex(0xA2AEBF)),
    (GRID, hex(0x333C4C)),
    (GOOD, hex(0x6FD69B)),
    (WARNING, hex(0xF0C060)),
    (BAD, hex(0xFF9494)),
    (PALETTE[0], hex(0x2589D0)),
];

impl Theme {
    /// An element to put inside the `<svg>`.
    pub(super) fn style_sheet(self) -> String {
        let swap = |(light, dark)| {
            let (light, dark) = (css(light), css(dark));
            format!("[fill='{light}']{{fill:{dark}}}[stroke='{light}']{{stroke:{dark}}}")
        };
        let rules = IN_THE_DARK.map(swap).concat();
        match self {
            Self::Auto => format!("<style>@media (prefers-color-scheme:dark){{{rules}}}</style>\n"),
            Self::Light => String::new(),
            Self::Dark => format!("<style>{rules}</style>\n"),
        }
    }
}

const fn hex(colour: u32) -> RGBColor {
    let [_, red, green, blue] = colour.to_be_bytes();
    RGBColor(red, green, blue)
}

/// As plotters writes it.
fn css(RGBColor(red, green, blue): RGBColor) -> String {
    format!("#{red:02X}{green:02X}{blue:02X}")
}
