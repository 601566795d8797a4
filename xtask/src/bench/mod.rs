//! `cargo xtask bench`: how fast the kernels run when built in each way.

mod arms;
mod chart;
mod results;

use anyhow::{Context, Result, ensure};
use arms::{Arm, Suite, Tools};
use results::{Results, Row};
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

#[derive(clap::Args)]
pub struct Args {
    /// This back end alone, or the deep nests, which run only if asked for
    #[arg(long)]
    backend: Option<Suite>,
    /// Only the kernels whose name contains this
    #[arg(long, default_value = "")]
    only: String,
    /// The flags that Loopwright gets
    #[arg(long, default_value = "-O3", allow_hyphen_values = true)]
    flags: String,
    /// Runs of each program; the fastest counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The C compiler; `opt` is looked for under the same suffix
    #[arg(long, default_value = "clang-22")]
    clang: String,
    /// The cargo profile that Loopwright is built with, which does not change the code that it produces
    #[arg(long, default_value = "release")]
    profile: String,
    /// Where the programs, tables and charts go
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,
}

impl Args {
    /// `sh` stands in the root of the workspace.
    pub fn run(&self, sh: &Shell) -> Result<()> {
        let tools = Tools::build(sh, &self.clang, &self.profile, &self.flags)?;
        let out = sh.create_dir(&self.out)?;
        let (clang, driver) = (&self.clang, out.join("driver.o"));
        cmd!(sh, "{clang} -O2 -c benches/kernels/driver.c -o {driver}").quiet().run()?;

        for suite in self.backend.map_or(vec![Suite::Llvm, Suite::Cranelift], |suite| vec![suite]) {
            let mut kernels = sh.read_dir(suite.kernels())?;
            kernels.retain(|path| {
                path.extension().is_some_and(|c| c == "c")
                    && name(path) != "driver"
                    && name(path).contains(&self.only)
            });
            ensure!(!kernels.is_empty(), "no kernel's name contains `{}`", self.only);
            let arms = tools.arms(suite);
            let mut results = Results {
                title: suite.title(),
                arms: arms.iter().map(|arm| arm.title()).collect(),
                rows: Vec::new(),
            };
            for kernel in &kernels {
                let folder = sh.create_dir(out.join(name(kernel)))?;
                let programs = arms.iter().map(|&arm| tools.program(suite, arm, kernel, &folder, &driver));
                let seconds = self.race(sh, &arms, &programs.collect::<Result<Vec<_>>>()?)?;
                eprintln!("measured {}", name(kernel));
                results.rows.push(Row { name: name(kernel).to_owned(), seconds });
            }
            let [table, chart] =
                ["md", "svg"].map(|extension| out.join(suite.name()).with_extension(extension));
            sh.write_file(&table, results.to_string())?;
            sh.write_file(&chart, chart::Chart(&results).to_string())?;
            println!("{results}\nWrote {} and {}.\n", table.display(), chart.display());
        }
        Ok(())
    }

    /// The best time of each program. They take turns, so that a slow spell of the machine hits them all.
    fn race(&self, sh: &Shell, arms: &[Arm], programs: &[PathBuf]) -> Result<Vec<f64>> {
        let mut best = vec![f64::INFINITY; programs.len()];
        let mut expected = None;
        for _ in 0..self.rounds {
            for ((program, best), arm) in programs.iter().zip(&mut best).zip(arms) {
                let output = cmd!(sh, "{program}").output()?;
                ensure!(
                    *expected.get_or_insert_with(|| output.stdout.clone()) == output.stdout,
                    "{} ({}) prints another checksum than {}",
                    program.display(),
                    arm.title(),
                    programs[0].display()
                );
                let seconds: f64 =
                    String::from_utf8(output.stderr)?.trim().parse().context("no time was printed")?;
                *best = best.min(seconds.max(1e-6));
            }
        }
        Ok(best)
    }
}

fn name(kernel: &Path) -> &str {
    kernel.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}
