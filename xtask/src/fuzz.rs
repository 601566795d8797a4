//! `cargo xtask fuzz`: the seeded fuzzer, and the libFuzzer targets in `fuzz/`.

use crate::seeded;
use anyhow::{Context, bail, ensure};
use loopwright_testgen::{Case, bytes_from_seed};
use std::path::{Path, PathBuf};
use std::time::Duration;
use xshell::{Shell, cmd};

/// Stable Rust has no sanitizers, and our crates no `unsafe` for them to check. The operands of comparisons say
/// nothing about bytes that only pick among choices, and tracing them slows both the build and the run.
const BUILD_FLAGS: [&str; 3] = ["--sanitizer=none", "--codegen-units=16", "--no-trace-compares"];
/// A short input is a trivial program, so libFuzzer must not prefer it.
const RUN_FLAGS: [&str; 6] = [
    "-len_control=0",
    "-reduce_inputs=0",
    "-timeout=60",
    "-verbosity=0",
    "-print_funcs=0",
    "-print_final_stats=1",
];
/// The one target whose inputs are text, not choices for the generator.
const PARSERS: &str = "parsers";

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
    /// Builds the libFuzzer targets, and runs nothing
    #[arg(long)]
    build: bool,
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
    let host = cmd!(shell, "rustc --print host-tuple").read()?;
    cmd!(shell, "cargo fuzz build {BUILD_FLAGS...} --target {host} --target-dir fuzz/target")
        .run()
        .context("the targets do not build; libFuzzer needs a C++ compiler")?;
    if args.build {
        return Ok(());
    }
    if args.target.is_none() {
        seeded::run(&args.seeded, time)?;
    }
    let programs = crate::root().join("fuzz/target").join(host).join("release");
    targets.into_iter().try_for_each(|target| run_target(&shell, target, &programs.join(target), time))
}

fn run_target(shell: &Shell, target: &str, program: &Path, time: Duration) -> anyhow::Result<()> {
    let corpus = shell.create_dir(Path::new("fuzz/corpus").join(target))?;
    let max_len = if target == PARSERS {
        seed_with_text(shell, &corpus)?;
        1 << 15
    } else {
        (0..200).try_for_each(|seed| {
            shell.write_file(corpus.join(format!("seed-{seed}")), bytes_from_seed(seed))
        })?;
        bytes_from_seed(0).len()
    };
    let scratch = shell.create_temp_dir()?;
    let (report, finding) = (scratch.path().join("report"), scratch.path().join("finding"));
    let limits = [format!("-max_total_time={}", time.as_secs().max(1)), format!("-max_len={max_len}")];
    eprintln!("running `{target}` for {time:.0?}");
    let outcome = cmd!(shell, "{program} {RUN_FLAGS...} {limits...} -exact_artifact_path={finding} {corpus}")
        .env("LOOPWRIGHT_REPORT", &report)
        .quiet()
        .run();
    if outcome.is_ok() || !finding.exists() {
        outcome?;
        print!("{}", shell.read_file(report).unwrap_or_default());
        println!("`{target}` found nothing");
        return Ok(());
    }
    let shrunk = shrink(shell, target, program, &finding)?;
    println!("{}", String::from_utf8_lossy(&shell.read_binary_file(&shrunk)?));
    bail!("the target `{target}` failed; the case is saved as {}", shrunk.display())
}

/// Keeps the input at `finding` under `fuzz/artifacts`, and returns the path of a small version beside it.
fn shrink(shell: &Shell, target: &str, program: &Path, finding: &Path) -> anyhow::Result<PathBuf> {
    let directory = shell.create_dir(Path::new("fuzz/artifacts").join(target))?;
    let mut names = (1..).map(|number| directory.join(format!("finding-{number}")));
    let input = names.find(|path| !path.exists()).context("no name is free")?;
    shell.copy_file(finding, &input)?;
    eprintln!("shrinking {}", input.display());
    let shrunk = input.with_extension(if target == PARSERS { "txt" } else { "lw" });
    let command = if target == PARSERS {
        shell.copy_file(&input, &shrunk)?;
        cmd!(
            shell,
            "{program} -minimize_crash=1 -max_total_time=10 -timeout=5 -exact_artifact_path={shrunk} {input}"
        )
    } else {
        cmd!(shell, "{program} -timeout=300 -exact_artifact_path={finding} {input}")
            .env("LOOPWRIGHT_SHRINK", &shrunk)
    };
    // A case that crashes or hangs does so here too, and stays as it is.
    command.quiet().ignore_status().output()?;
    // If the generator itself failed, there are only the bytes.
    Ok(if shrunk.exists() { shrunk } else { input })
}

/// Starts a corpus with generated programs, all the `.lw` and `.ll` files of the project, and clang's output.
fn seed_with_text(shell: &Shell, corpus: &Path) -> anyhow::Result<()> {
    for seed in 0..20 {
        let case = Case::generate(&bytes_from_seed(seed));
        shell.write_file(corpus.join(format!("seed-{seed}.lw")), case.to_string())?;
    }
    let mut paths = vec![crate::root().join("crates"), crate::root().join("examples")];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(shell.read_dir(path)?);
        } else if path.extension().is_some_and(|extension| extension == "ll" || extension == "lw") {
            shell.copy_file(path, corpus)?;
        }
    }
    if cmd!(shell, "clang-22 --version").read().is_err() {
        eprintln!("clang-22 is missing, so the corpus has little LLVM IR");
        return Ok(());
    }
    // Stack slots and attributes; vectors, intrinsics and type tags; debug records.
    let styles = ["-O0", "-O3 -ffast-math", "-O1 -g"].into_iter().cycle();
    for (source, style) in shell.read_dir("conformance/hazards")?.into_iter().zip(styles) {
        let output = corpus.join(source.file_name().unwrap_or_default()).with_extension("ll");
        if !output.exists() {
            cmd!(shell, "clang-22 -w -S -emit-llvm {source} -o {output}")
                .args(style.split(' '))
                .quiet()
                .run()?;
        }
    }
    Ok(())
}
