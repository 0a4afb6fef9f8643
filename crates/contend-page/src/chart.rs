//! Charts with two axes, as SVG whose colours follow the page's theme.

use std::ops::Range;

use maud::{Html, html};
use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

type Point = (f64, f64);

/// A colour of the style sheet's.
#[derive(Clone, Copy, Debug)]
pub enum Ink {
    Line,
    Muted,
    Blue,
    Red,
    Amber,
    Grey,
    /// That of the finding which the chart belongs to.
    Accent,
}

impl Ink {
    const ALL: [Ink; 7] = [Ink::Line, Ink::Muted, Ink::Blue, Ink::Red, Ink::Amber, Ink::Grey, Ink::Accent];

    /// The library writes colours as numbers, so each ink has a number that is then replaced.
    fn stand_in(self) -> RGBColor {
        RGBColor(1, 0, self as u8)
    }

    fn variable(self) -> String {
        format!("var(--{self:?})").to_lowercase()
    }
}

/// Layers differ in their marks as well as their inks, so that a chart can be read without colour.
#[derive(Clone, Copy, Debug)]
pub enum Mark {
    Line,
    /// A thin line, to lead the eye from mark to mark.
    Thread,
    Dashes,
    /// The points are its outline.
    Area,
    Specks,
    Dots,
    Rings,
    Crosses,
}

#[derive(Clone)]
pub struct Axis {
    range: Range<f64>,
    is_logarithmic: bool,
    title: &'static str,
    label: fn(f64) -> String,
    rows: &'static [&'static str],
}

impl Axis {
    pub fn linear(title: &'static str, range: Range<f64>, label: fn(f64) -> String) -> Axis {
        let is_sound =
            range.start.is_finite() && range.end.is_finite() && range.end - range.start > 1e-9 * range.end.abs();
        Axis { range: if is_sound { range } else { 0.0..1.0 }, is_logarithmic: false, title, label, rows: &[] }
    }

    /// Each name is one unit high, from the bottom up.
    pub fn rows(rows: &'static [&'static str]) -> Axis {
        Axis { rows, ..Axis::linear("", 0.0..rows.len() as f64, |_| String::new()) }
    }

    fn words(&self, value: f64) -> String {
        self.rows.get(value as usize).map_or_else(|| (self.label)(value), |row| row.to_string())
    }

    pub fn logarithmic(title: &'static str, range: Range<f64>, label: fn(f64) -> String) -> Axis {
        let start = range.start.max(1e-3);
        Axis { is_logarithmic: true, ..Axis::linear(title, start..range.end.clamp(start * 1.1, f64::MAX), label) }
    }
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        let scaled = |value: f64| if self.is_logarithmic { value.ln() } else { value };
        let value = scaled(value.max(self.range.start).min(self.range.end));
        RangedCoordf64::from(scaled(self.range.start)..scaled(self.range.end)).map(&value, limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let Range { start, end } = self.range;
        if !self.rows.is_empty() {
            return (0..self.rows.len()).map(|row| row as f64).collect();
        }
        if !self.is_logarithmic || end < 5.0 * start {
            return RangedCoordf64::from(start..end).key_points(hint);
        }
        let marks = |steps: &'static [f64], stride: usize| {
            let decades = (start.log10().floor() as i32..=end.log10().ceil() as i32).step_by(stride);
            let marks = decades.flat_map(|decade| steps.iter().map(move |step| step * 10_f64.powi(decade)));
            marks.filter(|mark| (start..=end).contains(mark)).collect::<Vec<_>>()
        };
        let choices = [marks(&[1.0, 2.0, 5.0], 1), marks(&[1.0, 3.0], 1), marks(&[1.0], 1), marks(&[1.0], 3)];
        choices.into_iter().find(|marks| marks.len() <= hint.max_num_points()).unwrap_or_default()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

pub struct Chart {
    size: (u32, u32),
    axes: [Axis; 2],
    layers: Vec<(Mark, Ink, Vec<Point>)>,
    legend: Vec<(Mark, Ink, String)>,
}

impl Chart {
    /// For half the page's width.
    pub fn new(x: Axis, y: Axis) -> Chart {
        Chart {
            size: (580, if y.rows.len() == 1 { 130 } else { 200 }),
            axes: [x, y],
            layers: Vec::new(),
            legend: Vec::new(),
        }
    }

    pub fn wide(x: Axis, y: Axis) -> Chart {
        Chart { size: (1200, 320), ..Chart::new(x, y) }
    }

    /// A layer with a name is in the legend, unless it is empty.
    pub fn add(&mut self, name: &str, mark: Mark, ink: Ink, points: impl IntoIterator<Item = Point>) {
        let points: Vec<_> = points.into_iter().filter(|(x, y)| !x.is_nan() && !y.is_nan()).collect();
        if !points.is_empty() {
            self.legend.extend((!name.is_empty()).then(|| (mark, ink, name.into())));
            self.layers.push((mark, ink, points));
        }
    }

    fn draw(&self, svg: &mut String) -> Result<(), Box<dyn std::error::Error>> {
        let ([x, y], area) = (&self.axes, SVGBackend::with_string(svg, self.size).into_drawing_area());
        let mut chart = ChartBuilder::on(&area)
            .margin_top(8)
            .margin_right(24)
            .x_label_area_size(36)
            .y_label_area_size(66)
            .build_cartesian_2d(x.clone(), y.clone())?;
        (chart.configure_mesh())
            .max_light_lines(0)
            .light_line_style(TRANSPARENT)
            .bold_line_style(Ink::Line.stand_in())
            .axis_style(Ink::Line.stand_in())
            .x_labels(self.size.0 as usize / 80 + 1)
            .y_labels(self.size.1 as usize / 45 + 2)
            .x_label_formatter(&|value| x.words(*value))
            .y_label_formatter(&|value| y.words(*value))
            .x_desc(x.title)
            .y_desc(y.title)
            .draw()?;
        for (mark, ink, points) in &self.layers {
            let (ink, each) = (ink.stand_in(), points.iter().copied());
            match mark {
                Mark::Line => chart.draw_series([PathElement::new(points.clone(), ink.stroke_width(2))]),
                Mark::Thread => chart.draw_series([PathElement::new(points.clone(), ink)]),
                Mark::Dashes => {
                    chart.draw_series([plotters::element::DashedPathElement::new(each, 5, 4, ink.stroke_width(1))])
                }
                Mark::Area => chart.draw_series([Polygon::new(points.clone(), ink.mix(0.35))]),
                Mark::Specks => chart.draw_series(each.map(|point| Circle::new(point, 1, ink.filled()))),
                Mark::Dots => chart.draw_series(each.map(|point| Circle::new(point, 2, ink.filled()))),
                Mark::Rings => chart.draw_series(each.map(|point| Circle::new(point, 2, ink))),
                Mark::Crosses => chart.draw_series(each.map(|point| Cross::new(point, 3, ink))),
            }?;
        }
        Ok(area.present()?)
    }

    /// `summary` says in words what the chart shows.
    pub fn render(&self, summary: &str) -> Html {
        let mut svg = String::new();
        self.draw(&mut svg).expect("drawing into a string cannot fail");
        let themed = |svg: String, ink: Ink| svg.replace(&format!("#0100{:02X}", ink as u8), &ink.variable());
        html! {
            figure.chart {
                ul.legend { @for (mark, ink, name) in &self.legend {
                    li { i class=(format!("mark-{mark:?}").to_lowercase()) style={ "color:" (ink.variable()) } {} (name) }
                } }
                div role="img" aria-label=(summary) { (Html::from_already_escaped(Ink::ALL.into_iter().fold(svg, themed))) }
            }
        }
    }
}
