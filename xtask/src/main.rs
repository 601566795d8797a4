//! `cargo xtask`: the project's chores. Each is a module with `Args` and `run`.
//!
//! Nothing here depends on Cranelift, so that a chore starts quickly; what needs it runs through `cargo`.

mod ci;
mod fuzz;
mod seeded;

use clap::Parser;
use std::path::Path;
use xshell::Shell;

/// Loopwright's chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Checks format, lints, tests and documentation
    Ci,
    /// Looks for miscompilations, false analyses and parser failures
    Fuzz(fuzz::Args),
}

fn main() -> anyhow::Result<()> {
    match Chore::parse() {
        Chore::Ci => ci::run(),
        Chore::Fuzz(args) => fuzz::run(&args),
    }
}

/// The workspace's directory.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

/// A shell in the workspace's directory.
fn shell() -> xshell::Result<Shell> {
    let shell = Shell::new()?;
    shell.change_dir(root());
    Ok(shell)
}
