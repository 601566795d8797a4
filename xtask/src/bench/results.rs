//! The measured times, as speed-ups in a Markdown table.

use std::fmt;

/// In a mean, one kernel counts for at most this factor either way, so that a deleted loop cannot carry it.
pub const LIMIT: f64 = 10.0;

pub struct Results {
    pub title: &'static str,
    /// The baseline comes first.
    pub arms: Vec<&'static str>,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub name: String,
    /// By arm.
    pub seconds: Vec<f64>,
}

impl Results {
    /// Each kernel's name and speed-ups by arm.
    pub fn speedups(&self) -> impl Iterator<Item = (String, Vec<f64>)> {
        let ratios = |row: &Row| row.seconds.iter().map(|seconds| row.seconds[0] / seconds).collect();
        self.rows.iter().map(move |row| (row.name.clone(), ratios(row)))
    }

    /// The geometric means of each family of kernels, and last of all kernels.
    pub fn means(&self) -> impl Iterator<Item = (String, Vec<f64>)> {
        let mut prefixes: Vec<&str> =
            self.rows.iter().filter_map(|row| row.name.split_inclusive('_').next()).collect();
        prefixes.dedup();
        prefixes.push("");
        prefixes.into_iter().map(|prefix| {
            let family: Vec<_> = self.speedups().filter(|(name, _)| name.starts_with(prefix)).collect();
            let mean = |arm: usize| {
                let logarithms = family.iter().map(|(_, ratios)| ratios[arm].clamp(1.0 / LIMIT, LIMIT).ln());
                (logarithms.sum::<f64>() / family.len() as f64).exp()
            };
            (format!("geometric mean of {prefix}*"), (0..self.arms.len()).map(mean).collect())
        })
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arms = &self.arms[1..];
        writeln!(f, "{}. In a mean, a kernel counts for at most {LIMIT}x.\n", self.title)?;
        writeln!(f, "| {:28} | {} |", "kernel", arms.join(" | "))?;
        write!(f, "| {} |", "-".repeat(28))?;
        arms.iter().try_for_each(|arm| write!(f, " {}: |", "-".repeat(arm.len() - 1)))?;
        for (name, ratios) in self.speedups().chain(self.means()) {
            write!(f, "\n| {name:28} |")?;
            arms.iter()
                .zip(&ratios[1..])
                .try_for_each(|(arm, ratio)| write!(f, " {ratio:0$.2} |", arm.len()))?;
        }
        writeln!(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mean_limits_what_one_kernel_adds() {
        let row = |name: &str, seconds| Row { name: name.to_owned(), seconds: vec![1.0, seconds] };
        let results =
            Results { title: "", arms: vec!["old", "new"], rows: vec![row("a_x", 1e-6), row("b_y", 2.5)] };
        let means: Vec<_> = results.means().map(|(_, ratios)| (ratios[1] * 100.0).round()).collect();
        assert_eq!(means, [1000.0, 40.0, 200.0]);
    }
}
