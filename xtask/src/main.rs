//! `cargo xtask`: the project's chores. Each is a module with `Args` and `run`.
//!
//! Nothing here depends on Cranelift, so that a chore starts quickly; what needs it runs through `cargo`.

mod bench;
mod ci;
mod conformance;
mod ecosystem;
mod fuzz;
mod inject;
mod losses;
mod mutants;
mod pipeline;
mod programs;
mod prove;
mod recipes;
mod seeded;
mod signatures;
mod wasmtime;
mod ways;

use clap::Parser;
use std::path::{Path, PathBuf};
use xshell::Shell;

/// Loopwright's chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Times the kernels through LLVM and Cranelift, with and without Loopwright
    Bench(bench::Args),
    /// Measures SQLite, Lua, zlib and bzip2: the optimizer's time, and their speed and size after it
    Programs(programs::Args),
    /// Times small loops of many kinds through the wrappers, and lists those that got slower
    Losses(losses::Args),
    /// Checks format, lints, tests, recipes and documentation
    Ci,
    /// Runs C programs through clang and Loopwright, and compares what they print
    Conformance(conformance::Args),
    /// Runs a pipeline on a file, verifies after each pass, and prints what each did and cost
    Pipeline(pipeline::Args),
    /// Runs the examples, and the recipes of the manual
    Recipes,
    /// Looks for miscompilations, false analyses and parser failures
    Fuzz(fuzz::Args),
    /// Has Z3 prove rewrites, run-time tests, trip counts and closed forms
    Prove(prove::Args),
    /// Switches off legality tests one at a time, to see whether the tests and the fuzzer notice
    Mutants(mutants::Args),
    /// Runs the tests of other people's crates through `cargo loopwright`, and times some of them
    Ecosystem(ecosystem::Args),
    /// Flips bits in the kernels, to measure what hardening catches and costs
    Inject(inject::Args),
    /// Builds Wasmtime with Loopwright in it, as `wasm-run` in the target folder
    Wasmtime(wasmtime::Args),
}

fn main() -> anyhow::Result<()> {
    match Chore::parse() {
        Chore::Bench(args) => args.run(&shell()?),
        Chore::Programs(args) => programs::run(&args),
        Chore::Losses(args) => losses::run(&args),
        Chore::Ci => ci::run(),
        Chore::Conformance(args) => conformance::run(&args),
        Chore::Pipeline(args) => pipeline::run(&args),
        Chore::Recipes => recipes::run(),
        Chore::Fuzz(args) => fuzz::run(&args),
        Chore::Prove(args) => prove::run(&args),
        Chore::Mutants(args) => mutants::run(&args),
        Chore::Ecosystem(args) => ecosystem::run(&args),
        Chore::Inject(args) => inject::run(&args),
        Chore::Wasmtime(args) => wasmtime::run(&args),
    }
}

/// The workspace's directory.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

/// Where cargo puts what it builds.
fn target_directory() -> std::io::Result<PathBuf> {
    std::env::var_os("CARGO_TARGET_DIR").map_or(Ok(root().join("target")), std::path::absolute)
}

/// The command that was `given`, or else a release build of it.
fn command(sh: &Shell, given: Option<&Path>) -> anyhow::Result<PathBuf> {
    if let Some(path) = given {
        return Ok(std::path::absolute(path)?);
    }
    xshell::cmd!(sh, "cargo build --release -p loopwright").run()?;
    Ok(target_directory()?.join("release/loopwright"))
}

/// A shell in the workspace's directory.
fn shell() -> xshell::Result<Shell> {
    let shell = Shell::new()?;
    shell.change_dir(root());
    Ok(shell)
}
