//! `cargo xtask conformance`: C programs must print the same with and without Loopwright.

use crate::ways::{WAYS, Way};
use anyhow::{Context, ensure};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use xshell::{Shell, cmd};

const PIPELINES: [&str; 2] = ["-O2", "-O3 --force"];
/// Unoptimized IR, but with the type tags and lifetimes of an optimizing build.
pub const FRONT_END: [&str; 7] =
    ["-w", "-O2", "-ffp-contract=off", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm"];

#[derive(clap::Args)]
pub struct Args {
    /// The number of csmith programs, after those in `conformance/hazards`
    #[arg(long, default_value_t = 20)]
    csmith: u64,
    /// The first seed for csmith, and the seed of the signatures
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Only the programs whose name contains this
    #[arg(long, default_value = "")]
    only: String,
    /// The command to test; a development build if absent
    #[arg(long)]
    loopwright: Option<PathBuf>,
    /// The C compiler, of LLVM 22
    #[arg(long, default_value = "clang-22")]
    clang: String,
    /// LLVM's `opt`, for its verifier
    #[arg(long, default_value = "opt-22")]
    opt: String,
}

enum Program {
    Hazard(PathBuf),
    Csmith(u64),
    Signatures(u64),
    Built(&'static Way),
}

impl Program {
    fn name(&self) -> String {
        match self {
            Self::Hazard(path) => path.file_stem().unwrap_or_default().display().to_string(),
            Self::Csmith(seed) => format!("csmith_{seed}"),
            Self::Signatures(seed) => format!("signatures_{seed}"),
            Self::Built(way) => format!("way_{}", way.name),
        }
    }
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let shell = crate::shell()?;
    for tool in [&args.clang, &args.opt, "timeout"].into_iter().chain((args.csmith > 0).then_some("csmith")) {
        let hint = "`.ci/run` installs it on Debian";
        // csmith writes a file wherever it runs.
        let scratch = shell.create_temp_dir()?;
        let _inside = shell.push_dir(scratch.path());
        cmd!(shell, "{tool} --version").read().with_context(|| format!("{tool} is missing; {hint}"))?;
    }
    let target = crate::target_directory()?;
    if args.loopwright.is_none() {
        cmd!(shell, "cargo build --package loopwright --target-dir {target}").run()?;
    }
    let loopwright =
        args.loopwright.as_ref().map_or(Ok(target.join("debug/loopwright")), std::path::absolute)?;

    let hazards = shell.read_dir("conformance/hazards")?.into_iter().map(Program::Hazard);
    let programs = hazards.chain((args.seed..).take(args.csmith as usize).map(Program::Csmith));
    let programs = programs.chain([Program::Signatures(args.seed)]).chain(WAYS.iter().map(Program::Built));
    let queue = Mutex::new(programs.filter(|program| program.name().contains(&args.only)));
    let work = || {
        let next = || queue.lock().ok()?.next();
        let outcome = |program: Program| {
            let directory = target.join("conformance").join(program.name());
            let outcome = check(args, &loopwright, &program, &directory);
            match &outcome {
                Ok(ran) => println!("{} {}", if *ran { "ok     " } else { "skipped" }, program.name()),
                Err(error) => println!("FAILED  {}: {error:#}; see {}", program.name(), directory.display()),
            }
            outcome.ok()
        };
        std::iter::from_fn(next).map(outcome).collect::<Vec<_>>()
    };
    let outcomes: Vec<Option<bool>> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..std::thread::available_parallelism().map_or(1, usize::from))
            .map(|_| scope.spawn(work))
            .collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap_or_else(|_| vec![None])).collect()
    });
    let [passed, skipped, failed] =
        [Some(true), Some(false), None].map(|kind| outcomes.iter().filter(|&&o| o == kind).count());
    println!("{passed} passed, {failed} failed, {skipped} skipped");
    ensure!(failed == 0 && passed > 0, "the conformance run did not pass");
    Ok(())
}

/// Returns whether the program could be judged. Its files stay in `directory` only if it fails.
fn check(args: &Args, loopwright: &Path, program: &Program, directory: &Path) -> anyhow::Result<bool> {
    let (shell, Args { clang, opt, .. }) = (Shell::new()?, args);
    shell.change_dir(shell.create_dir(directory)?);
    match program {
        &Program::Signatures(seed) => {
            return crate::signatures::check(clang, loopwright, seed, directory).map(|()| true);
        }
        Program::Built(way) => {
            way.check(&shell, clang, loopwright, &PIPELINES)?;
            return Ok(shell.remove_path(directory).map(|()| true)?);
        }
        Program::Hazard(path) => shell.copy_file(path, "in.c")?,
        Program::Csmith(seed) => {
            let seed = seed.to_string();
            cmd!(shell, "csmith --seed {seed} --max-funcs 5 -o in.c").quiet().run()?;
        }
    }
    cmd!(shell, "{clang} -I/usr/include/csmith in.c -o in.ll").args(FRONT_END).quiet().run()?;
    let output_of = |ir: &str, level: &str, seconds: &str| {
        cmd!(shell, "{clang} -w {level} {ir} -lm -o program").quiet().run()?;
        cmd!(shell, "timeout {seconds} ./program").read()
    };
    let expected = match program {
        // csmith does not promise that a program ends.
        Program::Csmith(_) => output_of("in.ll", "-O0", "2").ok(),
        _ => Some(output_of("in.ll", "-O0", "30")?),
    };
    for flags in PIPELINES.into_iter().filter(|_| expected.is_some()) {
        cmd!(shell, "{loopwright} opt in.ll -o out.ll --verify-each").args(flags.split(' ')).quiet().run()?;
        cmd!(shell, "{opt} -passes=verify -disable-output out.ll").quiet().run()?;
        // LLVM's optimizer exploits any flag or attribute that we wrongly kept.
        for level in ["-O0", "-O2"] {
            ensure!(
                Some(output_of("out.ll", level, "30")?) == expected,
                "wrong output after `{flags}` and clang {level}"
            );
        }
    }
    shell.remove_path(directory)?;
    Ok(expected.is_some())
}
