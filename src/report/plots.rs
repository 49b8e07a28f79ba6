//! Line plots against environment steps.

use std::ops::Range;

use macm_envs::{Error, Result};
use plotters::{coord::Shift, prelude::*, series::DashedLineSeries};

use crate::figures::figure;

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(86, 180, 233),
    RGBColor(0, 84, 140),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(90, 90, 90),
];

#[derive(PartialEq)]
pub(super) enum Style {
    Solid,
    Marked,
    Dashed,
}

pub(super) struct Line {
    pub(super) label: String,
    pub(super) points: Vec<(f64, f64)>,
    pub(super) style: Style,
    /// The lower and upper end of an interval, at some steps.
    pub(super) band: Vec<(f64, [f64; 2])>,
    /// By default it follows the line's place in the plot.
    pub(super) colour: Option<usize>,
}

impl Line {
    pub(super) fn new(label: &str, points: Vec<(f64, f64)>, style: Style) -> Self {
        Self { label: label.to_owned(), points, style, band: Vec::new(), colour: None }
    }

    /// The corners of its band.
    fn outline(&self) -> Vec<(f64, f64)> {
        let edge = |end: usize| self.band.iter().map(move |&(steps, ends)| (steps, ends[end]));
        edge(0).chain(edge(1).rev()).collect()
    }
}

pub(super) fn css_colour(number: usize) -> String {
    let RGBColor(red, green, blue) = COLOURS[number % COLOURS.len()];
    format!("rgb({red}, {green}, {blue})")
}

pub(super) struct Plot {
    /// The name of its file.
    pub(super) name: String,
    pub(super) title: String,
    pub(super) lines: Vec<Line>,
}

/// A range that holds `values` with a `margin` of its width on each side, and is never empty.
pub(super) fn extent(values: impl Iterator<Item = f64>, margin: f64) -> Range<f64> {
    let (low, high) =
        values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    if low > high {
        return 0.0..1.0;
    }
    let is_flat = high - low <= 1e-6 * high.abs();
    let margin = if is_flat { (0.1 * high.abs()).max(0.5) } else { margin * (high - low) };
    low - margin..high + margin
}

/// A short label for an axis, such as 250k.
fn tick(&value: &f64) -> String {
    let units = [(1e9, 1e9, "G"), (1e6, 1e6, "M"), (1e4, 1e3, "k")];
    let (_, unit, suffix) =
        units.into_iter().find(|&(from, ..)| value.abs() >= from).unwrap_or((0.0, 1.0, ""));
    let number = figure(value / unit);
    let number = if number.contains('.') {
        number.trim_end_matches('0').trim_end_matches('.')
    } else {
        &number
    };
    format!("{}{suffix}", if number == "-0" { "0" } else { number })
}

impl Plot {
    pub(super) fn svg(&self) -> Result<String> {
        let is_large = self.lines.len() > 1 || self.lines.iter().any(|line| line.colour.is_some());
        let (mut svg, size) = (String::new(), if is_large { (600, 360) } else { (360, 220) });
        let drawn = self.draw(&SVGBackend::with_string(&mut svg, size).into_drawing_area());
        drawn.map_err(|cause| Error::Failure(format!("cannot plot {}: {cause}", self.title)))?;
        Ok(svg)
    }

    fn draw(
        &self,
        area: &DrawingArea<SVGBackend<'_>, Shift>,
    ) -> std::result::Result<(), DrawingAreaErrorKind<std::io::Error>> {
        area.fill(&WHITE)?;
        let has_legend = self.lines.iter().any(|line| !line.label.is_empty());
        let points = || {
            self.lines
                .iter()
                .flat_map(|line| line.outline().into_iter().chain(line.points.iter().copied()))
        };
        let mut chart = ChartBuilder::on(area)
            .caption(&self.title, ("sans-serif", 18))
            .margin(8)
            .margin_right(if has_legend { 160 } else { 20 })
            .x_label_area_size(36)
            .y_label_area_size(52)
            .build_cartesian_2d(
                extent(points().map(|p| p.0), 0.0),
                extent(points().map(|p| p.1), 0.05),
            )?;
        chart
            .configure_mesh()
            .x_desc("environment steps")
            .x_labels(6)
            .y_labels(7)
            .x_label_formatter(&tick)
            .y_label_formatter(&tick)
            .label_style(("sans-serif", 14))
            .max_light_lines(0)
            .bold_line_style(RGBColor(232, 235, 239))
            .axis_style(RGBColor(150, 160, 170))
            .draw()?;
        // The library's own legend is cut off at the edge of the axes.
        let (across, down) = chart.plotting_area().get_pixel_range();
        let (x, mut y) = (across.end + 10, down.start + 8);
        for (line, place) in self.lines.iter().zip(usize::from(!has_legend)..) {
            let colour = COLOURS[line.colour.unwrap_or(place) % COLOURS.len()];
            chart.draw_series(
                (!line.band.is_empty()).then(|| Polygon::new(line.outline(), colour.mix(0.2))),
            )?;
            let (points, stroke) = (line.points.iter().copied(), colour.stroke_width(2));
            if line.style == Style::Marked || line.points.len() == 1 {
                chart.draw_series(
                    points.clone().map(|point| Circle::new(point, 3, colour.filled())),
                )?;
            }
            match line.style {
                Style::Dashed => chart.draw_series(DashedLineSeries::new(points, 7, 5, stroke))?,
                _ => chart.draw_series(LineSeries::new(points, stroke))?,
            };
            if !line.label.is_empty() {
                area.draw(&PathElement::new([(x, y), (x + 18, y)], stroke))?;
                area.draw(&Text::new(&line.label[..], (x + 24, y - 5), ("sans-serif", 14)))?;
                y += 18;
            }
        }
        area.present()
    }
}
