//! The speed-ups as an SVG bar chart, on a logarithmic scale.

use super::results::{LIMIT, Results};
use std::fmt;

/// Colours that readers with any colour vision can tell apart.
const COLOURS: [&str; 5] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"];
const TICKS: [f64; 6] = [0.5, 1.0, 2.0, 3.0, 5.0, LIMIT];
const LEFT: f64 = 200.0;
const PLOT: f64 = 560.0;
const TOP: usize = 76;
const BAR: usize = 6;

pub struct Chart<'a>(pub &'a Results);

fn x(ratio: f64) -> f64 {
    LEFT + PLOT * (ratio.clamp(TICKS[0], LIMIT) / TICKS[0]).log(LIMIT / TICKS[0])
}

impl fmt::Display for Chart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(results) = self;
        let rows: Vec<_> = results.means().last().into_iter().chain(results.speedups()).collect();
        let pitch = BAR * (results.arms.len() + 1);
        let (width, height) = (LEFT + PLOT + 40.0, TOP + pitch * rows.len());
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">"#
        )?;
        writeln!(f, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
        writeln!(f, r#"<text x="10" y="20" font-size="15" font-weight="bold">{}</text>"#, results.title)?;
        for ((arm, colour), left) in results.arms[1..].iter().zip(COLOURS).zip((10..).step_by(150)) {
            writeln!(f, r#"<rect x="{left}" y="32" width="10" height="10" fill="{colour}"/>"#)?;
            writeln!(f, r#"<text x="{}" y="41">{arm}</text>"#, left + 14)?;
        }
        for tick in TICKS {
            let (at, stroke) = (x(tick), if tick == 1.0 { "black" } else { "#ddd" });
            writeln!(f, r#"<path d="M{at:.1} {}V{height}" stroke="{stroke}"/>"#, TOP - 6)?;
            writeln!(f, r#"<text x="{at:.1}" y="{}" text-anchor="middle">{tick}x</text>"#, TOP - 10)?;
        }
        for ((name, ratios), top) in rows.iter().zip((TOP..).step_by(pitch)) {
            writeln!(
                f,
                r#"<text x="{}" y="{}" text-anchor="end">{name}</text>"#,
                LEFT - 8.0,
                top + pitch / 2
            )?;
            for ((&ratio, colour), y) in ratios[1..].iter().zip(COLOURS).zip((top..).step_by(BAR)) {
                let (left, length) = (x(ratio).min(x(1.0)), (x(ratio) - x(1.0)).abs());
                writeln!(
                    f,
                    r#"<rect x="{left:.1}" y="{y}" width="{length:.1}" height="{BAR}" fill="{colour}"><title>{ratio:.2}x</title></rect>"#
                )?;
            }
        }
        writeln!(f, "</svg>")
    }
}
