//! `cargo xtask fuzz`: the seeded fuzzer, and the libFuzzer targets in `fuzz/`.

use crate::seeded;
use anyhow::{Context, bail, ensure};
use loopwright_testgen::{Case, Property, Tally, bytes_from_seed};
use std::path::Path;
use std::time::{Duration, SystemTime};
use xshell::{Shell, cmd};

/// Stable Rust has no sanitizers, and our crates no `unsafe` for them to check. Link-time optimization would
/// only make the build slow.
const BUILD_FLAGS: [&str; 4] = ["--sanitizer", "none", "--codegen-units", "16"];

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
    if args.target.as_deref() == Some("seeded") {
        return seeded::run(&args.seeded, time);
    }
    let shell = crate::shell()?;
    let known = cmd!(shell, "cargo fuzz list").ignore_stderr().read();
    let known =
        known.context("cargo-fuzz is missing: `cargo install cargo-fuzz`, or use the target `seeded`")?;
    let targets: Vec<&str> =
        known.lines().filter(|name| args.target.as_ref().is_none_or(|wanted| wanted == name)).collect();
    ensure!(!targets.is_empty(), "the targets are seeded, {}", known.replace('\n', ", "));
    if args.target.is_none() {
        seeded::run(&args.seeded, time)?;
    }
    targets.into_iter().try_for_each(|target| run_target(&shell, target, time))
}

fn run_target(shell: &Shell, target: &str, time: Duration) -> anyhow::Result<()> {
    let corpus = shell.create_dir(Path::new("fuzz/corpus").join(target))?;
    seed_corpus(shell, target, &corpus)?;
    let limits =
        [format!("-max_total_time={}", time.as_secs().max(1)), "-timeout=60".into(), "-max_len=8192".into()];
    let started = SystemTime::now();
    let features = (target == "native").then_some("--features=native");
    let outcome =
        cmd!(shell, "cargo fuzz run {BUILD_FLAGS...} {features...} {target} -- -len_control=0 {limits...}")
            .run();
    let property = [("passes", Property::Passes), ("analyses", Property::Analyses)]
        .into_iter()
        .find(|(name, _)| *name == target);
    let Some((_, property)) = property else { return Ok(outcome?) };
    if outcome.is_ok() {
        // libFuzzer ends its own process, so the figures come from replaying what it kept.
        let mut tally = Tally::default();
        for path in shell.read_dir(&corpus)? {
            property.check(&Case::generate(&shell.read_binary_file(path)?), &mut tally)?;
        }
        println!("In the corpus of `{target}`:\n{tally:#}");
        return Ok(());
    }
    seeded::silence_panics();
    for path in shell.read_dir(Path::new("fuzz/artifacts").join(target)).unwrap_or_default() {
        let is_crash = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"crash-"));
        if is_crash
            && path.metadata()?.modified()? >= started
            && let Some(text) = property.shrink(&Case::generate(&shell.read_binary_file(&path)?))
        {
            shell.write_file(path.with_extension("lw"), &text)?;
            println!("{text}\nsaved as {}", path.with_extension("lw").display());
        }
    }
    bail!("the target `{target}` failed")
}

/// Starts a corpus with inputs that are long enough to mean something.
fn seed_corpus(shell: &Shell, target: &str, corpus: &Path) -> anyhow::Result<()> {
    if target != "parsers" {
        let write = |seed| shell.write_file(corpus.join(format!("seed-{seed}")), bytes_from_seed(seed));
        return Ok((0..200).try_for_each(write)?);
    }
    for directory in ["examples", "crates/ir/tests", "crates/llvm/tests/llvm"] {
        for path in shell.read_dir(directory).unwrap_or_default() {
            if path.extension().is_some_and(|extension| extension == "ll" || extension == "lw") {
                shell.copy_file(path, corpus)?;
            }
        }
    }
    Ok(())
}
