//! `cargo xtask losses`: small loops of many kinds, built with and without the wrappers.

use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

const SOURCES: [&str; 3] = ["single.c", "nested.c", "containers.cpp"];
/// A loop that is slower than this is listed as a loss.
const LOSS: f64 = 0.9;

#[derive(clap::Args)]
pub struct Args {
    /// Only the loops whose name contains this
    #[arg(long, default_value = "")]
    only: String,
    /// Only the files whose name contains this; Rust's is `rust`
    #[arg(long, default_value = "")]
    file: String,
    /// Build for this machine's processor
    #[arg(long)]
    native: bool,
    /// Runs of each program; the fastest time of each loop counts
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// What follows `clang` in the compiler's name
    #[arg(long, default_value = "-22", allow_hyphen_values = true)]
    suffix: String,
    /// A built command to measure; by default a release build is made
    #[arg(long)]
    loopwright: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let sh = &crate::shell()?;
    let loopwright = crate::command(sh, args.loopwright.as_deref())?;
    let folder = sh.create_dir(crate::target_directory()?.join("losses").join(if args.native {
        "native"
    } else {
        "default"
    }))?;
    let mut speedups = Vec::new();
    println!("| loop | µs | speed-up |\n| --- | ---: | ---: |");
    for file in SOURCES.into_iter().chain(["rust"]).filter(|file| file.contains(&args.file)) {
        let programs = match file {
            "rust" => args.build_rust(sh, &loopwright, &folder)?,
            _ => args.build_with_clang(sh, &loopwright, &folder, file)?,
        };
        for (name, [plain, ours]) in args.race(sh, &programs)? {
            println!("| {file} {name} | {:.1} | {:.2} |", plain * 1e6, plain / ours);
            speedups.push((format!("{file} {name}"), plain / ours));
        }
    }
    ensure!(!speedups.is_empty(), "no loop was chosen");
    let mean = (speedups.iter().map(|(_, ratio)| ratio.ln()).sum::<f64>() / speedups.len() as f64).exp();
    let losses =
        speedups.iter().filter(|(_, ratio)| *ratio < LOSS).map(|(name, ratio)| format!("{name} {ratio:.2}"));
    println!(
        "\n{} loops, geometric mean {mean:.2}; below {LOSS}: [{}]",
        speedups.len(),
        losses.collect::<Vec<_>>().join(", ")
    );
    Ok(())
}

impl Args {
    /// The program without us, and the one with us. Code is aligned, or its placement would outweigh our changes.
    fn build_with_clang(
        &self,
        sh: &Shell,
        loopwright: &Path,
        folder: &Path,
        file: &str,
    ) -> Result<[PathBuf; 2]> {
        let clang = format!("{}{}", if file.ends_with(".c") { "clang" } else { "clang++" }, self.suffix);
        let flags = ["-O3", "-ffp-contract=off", "-falign-functions=64", "-falign-loops=64"];
        let flags: &[&str] =
            &flags.into_iter().chain(self.native.then_some("-march=native")).collect::<Vec<_>>();
        let [plain, ours] = ["plain", "ours"].map(|arm| folder.join(format!("{file}.{arm}")));
        cmd!(sh, "{clang} {flags...} benches/losses/{file} -lm -o {plain}").quiet().run()?;
        cmd!(sh, "{loopwright} {clang} {flags...} benches/losses/{file} -lm -o {ours}").quiet().run()?;
        Ok([plain, ours])
    }

    fn build_rust(&self, sh: &Shell, loopwright: &Path, folder: &Path) -> Result<[PathBuf; 2]> {
        let processor = if self.native { "-Ctarget-cpu=native" } else { "" };
        let _flags = sh.push_env("RUSTFLAGS", format!("-Cllvm-args=-align-all-functions=6 -Cllvm-args=-x86-experimental-pref-innermost-loop-alignment=6 {processor}"));
        // Cargo's own release profile, and not the workspace's.
        let _profile = [("LTO", "false"), ("CODEGEN_UNITS", "16")]
            .map(|(key, value)| sh.push_env(format!("CARGO_PROFILE_RELEASE_{key}"), value));
        let build = &["build", "--quiet", "--release", "--package", "loopwright-losses", "--target-dir"];
        cmd!(sh, "cargo {build...} {folder}").quiet().run()?;
        cmd!(sh, "{loopwright} cargo {build...} {folder}").quiet().run()?;
        Ok(["release/losses", "loopwright/release/losses"].map(|program| folder.join(program)))
    }

    /// Each loop's best time in both programs. They take turns, so that a slow spell of the machine hits both.
    fn race(&self, sh: &Shell, programs: &[PathBuf; 2]) -> Result<BTreeMap<String, [f64; 2]>> {
        let (mut best, mut checksums, only) = (BTreeMap::new(), BTreeMap::new(), &self.only);
        for (arm, program) in (0..self.rounds).flat_map(|_| programs.iter().enumerate()) {
            for line in cmd!(sh, "{program} {only}").read()?.lines() {
                let fields: Vec<String> = line.split(' ').map(str::to_owned).collect();
                let [name, checksum, seconds] =
                    <[String; 3]>::try_from(fields).ok().context("a line is malformed")?;
                ensure!(
                    *checksums.entry(name.clone()).or_insert(checksum.clone()) == checksum,
                    "`{name}` has another checksum in {}",
                    program.display()
                );
                let time = &mut best.entry(name).or_insert([f64::INFINITY; 2])[arm];
                *time = time.min(seconds.parse()?);
            }
        }
        Ok(best)
    }
}
