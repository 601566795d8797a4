//! The tests and the generated programs that a mutant meets. Each runs once without one, to see what it reaches.

use anyhow::{Context, Result};
use serde_json::Value;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use xshell::{Cmd, Shell, cmd};

/// The test programs that are quick enough to run for each mutant.
const TESTS: [&str; 4] = ["file_tests", "memory", "prover", "system"];
/// A trial that runs for so many seconds is taken to hang.
const PATIENCE: &str = "30";
/// The most generated programs for one mutant.
const MAX_PROGRAMS: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    CaughtByTests,
    CaughtByFuzzer,
    /// It changed an answer, and nothing noticed.
    Survived,
    /// Its test never failed, so it changed nothing.
    NeverMattered,
}

/// One test, or one generated program.
struct Trial {
    program: PathBuf,
    args: Vec<String>,
    /// The mutants that would change an answer in it.
    reached: BTreeSet<usize>,
    time: Duration,
}

pub struct Trials {
    /// The quickest first.
    tests: Vec<Trial>,
    programs: Vec<Trial>,
}

impl Trial {
    fn new(sh: &Shell, program: &Path, args: &[&str]) -> Result<Self> {
        let args = args.iter().map(|&arg| arg.to_owned()).collect();
        let mut trial =
            Self { program: program.into(), args, reached: BTreeSet::new(), time: Duration::ZERO };
        let started = Instant::now();
        let log = trial.command(sh).ignore_stdout().read_stderr().context("this fails without a mutant")?;
        trial.reached = log.lines().filter_map(|line| line.strip_prefix("reached ")?.parse().ok()).collect();
        Ok(Self { time: started.elapsed(), ..trial })
    }

    fn command<'s>(&self, sh: &'s Shell) -> Cmd<'s> {
        let Self { program, args, .. } = self;
        cmd!(sh, "timeout {PATIENCE} {program} {args...}")
            .env("INSTA_UPDATE", "no")
            .env("RUST_BACKTRACE", "0")
    }
}

impl Trials {
    /// Builds the tree that `sh` is in.
    pub fn build(sh: &Shell, target: &Path, seeds: Range<u64>) -> Result<Self> {
        let build = cmd!(
            sh,
            "cargo build --quiet --workspace --bin xtask --target-dir {target} --message-format=json-render-diagnostics"
        );
        let built = build
            .args(TESTS.iter().flat_map(|name| ["--test", name]))
            .env("CARGO_INCREMENTAL", "0")
            .read()?;
        let messages: Vec<Value> = built.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        let find = |name: &str| {
            let mut own = messages.iter().filter(|message| message["target"]["name"] == name);
            own.find_map(|message| message["executable"].as_str())
                .map(Path::new)
                .context("a program is missing")
        };

        let mut tests = Vec::new();
        for program in TESTS.map(find) {
            let program = program?;
            for name in
                cmd!(sh, "{program} --list").read()?.lines().filter_map(|line| line.strip_suffix(": test"))
            {
                tests.push(Trial::new(sh, program, &["--exact", name])?);
            }
        }
        tests.sort_by_key(|trial| trial.time);
        let fuzzer = find("xtask")?;
        let generated = |seed: u64| {
            Trial::new(
                sh,
                fuzzer,
                &["fuzz", "seeded", "--no-shrink", "--programs", "1", "--seed", &seed.to_string()],
            )
        };
        Ok(Self { tests, programs: seeds.map(generated).collect::<Result<_>>()? })
    }

    pub fn fate(&self, sh: &Shell, mutant: usize) -> Fate {
        let reaches = |trial: &&Trial| trial.reached.contains(&mutant);
        let fails = |trial: &Trial| trial.command(sh).env("MUTANT", mutant.to_string()).output().is_err();
        if self.tests.iter().filter(reaches).any(fails) {
            Fate::CaughtByTests
        } else if self.programs.iter().filter(reaches).take(MAX_PROGRAMS).any(fails) {
            Fate::CaughtByFuzzer
        } else if self.tests.iter().chain(&self.programs).any(|trial| reaches(&trial)) {
            Fate::Survived
        } else {
            Fate::NeverMattered
        }
    }
}
