//! `cargo xtask mutants`: switches off the optimizer's legality tests one at a time, and sees whether a test notices.
//!
//! A copy of the tree is built once, with [all switches](plant) in it. A mutant then costs only a run of the tests.

mod plant;

use anyhow::{Context, Result, ensure};
use loopwright_testgen::bytes_from_seed;
use plant::Mutant;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

/// The code that decides what is legal, and the passes with which the fuzzer gets there.
const LEGALITY: [(&str, &str); 12] = [
    ("crates/affine/src/", "mem2reg,rotate,rce,schedule"),
    ("crates/memory/src/", "rotate,licm,gvn,schedule,vectorize"),
    ("crates/transforms/src/passes/checks/", "mem2reg,rotate,predicate,rce"),
    ("crates/transforms/src/passes/induction/", "rotate,indvars,idioms,loop-delete,strength-reduce"),
    ("crates/transforms/src/passes/motion/", "rotate,licm"),
    ("crates/transforms/src/passes/nests/carry.rs", "rotate,carry-loads"),
    ("crates/transforms/src/passes/nests/dependences.rs", "schedule"),
    ("crates/transforms/src/passes/nests/generate/cells.rs", "schedule"),
    ("crates/transforms/src/passes/nests/region/", "schedule"),
    ("crates/transforms/src/passes/restructure/", "rotate,unswitch,peel,unroll"),
    ("crates/transforms/src/passes/runtime/", "fast-copy"),
    ("crates/transforms/src/passes/vectorize/", "rotate,vectorize"),
];
/// Files among those that only judge profit or word remarks.
const NOT_LEGALITY: [&str; 3] = ["/profit.rs", "/forecast.rs", "/cause.rs"];
/// The test programs that are quick enough to run for each mutant.
const TESTS: [&str; 5] = ["file_tests", "memory", "prover", "system", "range_checks"];
/// A program that runs this long is taken to hang.
const PATIENCE: &str = "300";

#[derive(clap::Args)]
pub struct Args {
    /// Only the mutants whose `FILE:LINE:` contains one of these
    places: Vec<String>,
    /// Tries only so many, drawn by the seed
    #[arg(long)]
    sample: Option<usize>,
    /// Draws the sample, and is the fuzzer's first
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The generated programs for a mutant that the tests let through
    #[arg(long, default_value_t = 500)]
    programs: u64,
    /// Prints the mutants, and tries none
    #[arg(long)]
    list: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    CaughtByTests,
    CaughtByFuzzer,
    /// It changed an answer, and nothing noticed.
    Survived,
    /// Its test never failed, so it changed nothing.
    NeverMattered,
}

pub fn run(args: &Args) -> Result<()> {
    let (sh, home) = (&crate::shell()?, crate::target_directory()?.join("mutants"));
    let mut chosen: Vec<_> = copy_tree(sh, &home.join("tree"))?.into_iter().enumerate().collect();
    chosen.retain(|(_, (place, ..))| {
        args.places.is_empty() || args.places.iter().any(|wanted| place.contains(wanted))
    });
    let total = chosen.len();
    if let Some(size) = args.sample {
        chosen.sort_by_cached_key(|&(number, _)| bytes_from_seed(args.seed << 32 ^ number as u64));
        chosen.truncate(size);
        chosen.sort();
    }
    if args.list {
        chosen.iter().for_each(|(_, (place, ..))| println!("{place}"));
        return Ok(());
    }
    let _inside = sh.push_dir(home.join("tree"));
    let trial = Trial::build(sh, args, &home)?;
    ensure!(trial.fate(None, "-O3")? == Fate::NeverMattered, "the tests fail without a mutant");
    let mut counts = BTreeMap::<Fate, usize>::new();
    for (number, (place, passes)) in &chosen {
        let fate = trial.fate(Some(*number), passes)?;
        println!("{fate:?}: {place}");
        *counts.entry(fate).or_default() += 1;
    }
    println!("{} of {total} mutants: {counts:?}", chosen.len());
    Ok(())
}

/// Copies the tree with the switches in it. Returns the description of each mutant, and the passes for it.
fn copy_tree(sh: &Shell, copy: &Path) -> Result<Vec<(String, &'static str)>> {
    let mut mutants = Vec::new();
    for path in cmd!(sh, "git ls-files --cached --others --exclude-standard").read()?.lines() {
        let Ok(mut bytes) = sh.read_binary_file(path) else { continue };
        let is_code = path.ends_with(".rs") && !NOT_LEGALITY.iter().any(|end| path.ends_with(end));
        if let Some(&(_, passes)) = LEGALITY.iter().find(|(start, _)| is_code && path.starts_with(start)) {
            let (text, found) =
                plant::plant(str::from_utf8(&bytes)?, mutants.len()).with_context(|| path.to_owned())?;
            mutants.extend(
                found.into_iter().map(|Mutant { line, what }| (format!("{path}:{line}: {what}"), passes)),
            );
            bytes = text.into_bytes();
        } else if path == "crates/ir/src/lib.rs" {
            bytes.extend(plant::SWITCH.bytes());
        }
        // A file that stays as it is need not be built again.
        if sh.read_binary_file(copy.join(path)).ok().as_ref() != Some(&bytes) {
            sh.write_file(copy.join(path), bytes)?;
        }
    }
    Ok(mutants)
}

struct Trial<'a> {
    sh: &'a Shell,
    args: &'a Args,
    tests: Vec<PathBuf>,
    fuzzer: PathBuf,
    /// A file that a mutant makes when it changes an answer.
    note: PathBuf,
}

impl<'a> Trial<'a> {
    fn build(sh: &'a Shell, args: &'a Args, home: &Path) -> Result<Self> {
        let target = home.join("target");
        let build = cmd!(
            sh,
            "cargo build --quiet --workspace --bin xtask --target-dir {target} --message-format=json-render-diagnostics"
        );
        let built = build
            .args(TESTS.iter().flat_map(|name| ["--test", name]))
            .env("CARGO_INCREMENTAL", "0")
            .read()?;
        let messages: Vec<Value> = built.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        let program = |name: &str| {
            let paths = messages.iter().filter(|message| message["target"]["name"] == name);
            paths
                .filter_map(|message| message["executable"].as_str())
                .map(PathBuf::from)
                .next()
                .context("a program is missing")
        };
        let tests = TESTS.into_iter().map(program).collect::<Result<_>>()?;
        Ok(Self { sh, args, tests, fuzzer: program("xtask")?, note: home.join("note") })
    }

    fn fate(&self, mutant: Option<usize>, passes: &str) -> Result<Fate> {
        let Self { sh, fuzzer, note, .. } = self;
        sh.remove_path(note)?;
        let fails = |program: &Path, args: &[&str]| {
            let command = cmd!(sh, "timeout {PATIENCE} {program} {args...}")
                .envs(mutant.map(|number| ("MUTANT", number.to_string())));
            command.env("MUTANT_NOTE", note).env("INSTA_UPDATE", "no").output().is_err()
        };
        let [seed, programs] = [self.args.seed, self.args.programs].map(|number| number.to_string());
        let fuzzing =
            ["fuzz", "seeded", "--no-shrink", "--passes", passes, "--seed", &seed, "--programs", &programs];
        Ok(if self.tests.iter().any(|test| fails(test, &[])) {
            Fate::CaughtByTests
        } else if fails(fuzzer, &fuzzing) {
            Fate::CaughtByFuzzer
        } else if note.exists() {
            Fate::Survived
        } else {
            Fate::NeverMattered
        })
    }
}
