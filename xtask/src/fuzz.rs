//! `cargo xtask fuzz`: the seeded fuzzer, and the libFuzzer targets in `fuzz/`.

use crate::seeded;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// `seeded`, which needs only Rust, or a libFuzzer target in `fuzz/`; all of them if absent
    target: Option<String>,
    /// How long each target runs
    #[arg(long, default_value_t = 1.0, conflicts_with = "seconds")]
    minutes: f64,
    /// The same, in seconds
    #[arg(long)]
    seconds: Option<f64>,
    #[command(flatten, next_help_heading = "Options of `seeded`")]
    seeded: seeded::Args,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let time = Duration::try_from_secs_f64(args.seconds.unwrap_or(60.0 * args.minutes))?;
    seeded::run(&args.seeded, time)
}
