//! `cargo xtask prove`: has Z3 prove rewrites, run-time tests, trip counts and closed forms.

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use loopwright_prove::{Ledger, Solver, Subject, Verdict, compare_tables, prove_loops, prove_rewrites};
use std::io::IsTerminal;
use std::path::Path;
use std::time::Instant;
use xshell::{Shell, cmd};

/// The files with the algebraic rules.
const RULES: [&str; 5] = [
    "crates/transforms/src/passes/scalar/simplify/effects.rs",
    "crates/transforms/src/passes/scalar/simplify/three_way.rs",
    "crates/transforms/src/passes/scalar/simplify/algebra.rs",
    "crates/transforms/src/tools/fold.rs",
    "crates/transforms/src/tools/known.rs",
];

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    /// The symbolic table of semantics against the concrete one
    Table,
    /// What `simplify` and the folder make of short functions
    Rewrites,
    /// The loops of small nests with checks or accesses
    Nests,
    /// The loops of the fuzzer's programs
    Programs,
    /// The loops of `benches/kernels`, which takes clang
    Kernels,
}

#[derive(clap::Args)]
pub struct Args {
    /// What to prove; everything if absent
    parts: Vec<Part>,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many nests to draw. Rewrites get five times as many seeds, and the fuzzer's programs a twentieth
    #[arg(long, default_value_t = 200)]
    count: u64,
    /// The widths at which rewrites are proved
    #[arg(long, value_delimiter = ',', default_value = "4,8,32,64", value_parser = clap::value_parser!(u8).range(2..=128))]
    widths: Vec<u8>,
    /// The work that Z3 may spend on one question, in its own units
    #[arg(long, default_value_t = 300_000)]
    effort: u32,
    /// Lists the lines of the rules that no proved rewrite has reached, which takes a further build
    #[arg(long)]
    coverage: bool,
    /// Only the kernels whose name contains this
    #[arg(long, default_value = "")]
    only: String,
    /// Of the claims about loops, only those about the output of this pass
    #[arg(long)]
    pass: Option<String>,
    /// What follows `clang`, `llvm-cov` and `llvm-profdata` in the names of LLVM's tools
    #[arg(long, default_value = "-22", allow_hyphen_values = true)]
    suffix: String,
}

pub fn run(args: &Args) -> Result<()> {
    let (sh, folder) = (&crate::shell()?, crate::target_directory()?.join("prove"));
    let solver = &mut Solver::start(args.effort).context("this needs `z3` on the path")?;
    sh.remove_path(&folder)?;
    let seeds = |count: u64| args.seed..args.seed.saturating_add(count);
    let mut refuted = 0;
    for &part in if args.parts.is_empty() { Part::value_variants() } else { &args.parts } {
        let (ledger, started) = (&mut Ledger::default(), Instant::now());
        let mut subjects = Vec::new();
        match part {
            Part::Table => compare_tables(solver, args.seed, ledger)?,
            Part::Rewrites => {
                for &width in &args.widths {
                    let proved = prove_rewrites(solver, width, seeds(args.count.saturating_mul(5)), ledger)?;
                    if args.coverage {
                        report_coverage(
                            sh,
                            &args.suffix,
                            &folder.join(format!("proved-{width}.lw")),
                            &proved,
                        )?;
                    }
                }
            }
            Part::Nests => subjects.extend(seeds(args.count).map(Subject::nest)),
            Part::Programs => subjects.extend(seeds(args.count.div_ceil(20)).map(Subject::generated)),
            Part::Kernels => subjects = kernels(sh, args)?,
        }
        for (index, subject) in subjects.iter().enumerate() {
            if std::io::stderr().is_terminal() {
                eprint!("{index} of {}\r", subjects.len());
            }
            prove_loops(solver, subject, args.pass.as_deref(), ledger)?;
        }
        println!("{part:?}, in {:.0?}\n\n{ledger}", started.elapsed());
        refuted += save(sh, ledger, &folder.join(format!("{part:?}").to_lowercase()))?;
    }
    println!("what was not proved is in {}", folder.display());
    ensure!(refuted == 0, "{refuted} claims are refuted");
    Ok(())
}

/// Writes a file for each claim that was not proved, and returns how many were refuted.
fn save(sh: &Shell, ledger: &Ledger, folder: &Path) -> Result<usize> {
    let mut refuted = 0;
    for (index, (verdict, question)) in ledger.unproved.iter().enumerate() {
        let (name, text) = match verdict {
            Verdict::Refuted(example) => {
                refuted += 1;
                ("refuted", &format!("{}\n{example}", question.lines().next().unwrap_or_default()))
            }
            Verdict::Open => ("open", question),
            _ => ("timed-out", question),
        };
        sh.write_file(folder.join(format!("{name}-{index}.lw")), text)?;
    }
    Ok(refuted)
}

/// Has an instrumented build simplify the `proved` functions once more.
fn report_coverage(sh: &Shell, suffix: &str, file: &Path, proved: &[String]) -> Result<()> {
    let named = |(index, text): (usize, &String)| {
        text.replace("version 1", "").replace("@main", &format!("@f{index}"))
    };
    sh.write_file(file, proved.iter().enumerate().map(named).collect::<String>())?;
    let (target, [raw, merged]) =
        (crate::target_directory()?.join("coverage"), ["raw", "merged"].map(|end| file.with_extension(end)));
    let build = cmd!(
        sh,
        "cargo build --quiet --profile quick --target-dir {target} -p loopwright-transforms --example simplify"
    );
    build.env("RUSTFLAGS", "-Cinstrument-coverage").env("LLVM_PROFILE_FILE", &raw).quiet().run()?;
    let program = target.join("quick/examples/simplify");
    cmd!(sh, "{program} {file}").env("LLVM_PROFILE_FILE", &raw).read()?;
    cmd!(sh, "llvm-profdata{suffix} merge {raw} -o {merged}").quiet().run()?;
    for rules in RULES {
        let listing = cmd!(
            sh,
            "llvm-cov{suffix} show {program} --instr-profile {merged} --show-instantiations=false {rules}"
        )
        .read()?;
        let counts = listing.lines().filter_map(|line| Some((line, line.split('|').nth(1)?.trim())));
        let (missed, reached): (Vec<_>, Vec<_>) =
            counts.filter(|(_, count)| !count.is_empty()).partition(|&(_, count)| count == "0");
        println!(
            "{} reaches {} of {} lines of {rules}",
            file.display(),
            reached.len(),
            reached.len() + missed.len()
        );
        missed.iter().for_each(|(line, _)| println!("{line}"));
    }
    Ok(())
}

fn kernels(sh: &Shell, Args { only, suffix, .. }: &Args) -> Result<Vec<Subject>> {
    let mut subjects = Vec::new();
    for path in sh.read_dir("benches/kernels")? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.ends_with(".c") && name != "driver.c" && name.contains(only) {
            let ir = cmd!(sh, "clang{suffix} -O2 -Xclang -disable-llvm-passes -S -emit-llvm {path} -o -")
                .read()?;
            subjects.extend(Subject::functions(&loopwright_llvm::read(&ir)?.0, &["setup", "checksum"]));
        }
    }
    Ok(subjects)
}
