//! `cargo xtask pipeline`: what each pass does to one file, and what it costs.

use std::path::PathBuf;
use xshell::cmd;

#[derive(clap::Args)]
pub struct Args {
    /// A `.ll`, `.clif` or `.lw` file
    file: PathBuf,
    /// Further flags of `loopwright opt`, such as `-O3` or `--remarks -`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    flags: Vec<String>,
}

pub fn run(Args { file, flags }: &Args) -> anyhow::Result<()> {
    let (shell, manifest) = (xshell::Shell::new()?, crate::root().join("Cargo.toml"));
    let directory = tempfile::tempdir()?;
    let output = directory.path().join("out").with_extension(file.extension().unwrap_or_default());
    let cargo = cmd!(shell, "cargo run --quiet --release --manifest-path {manifest} --package loopwright --");
    Ok(cargo
        .arg("opt")
        .arg(file)
        .arg("-o")
        .arg(output)
        .args(["--verify-each", "--time-passes"])
        .args(flags)
        .quiet()
        .run()?)
}
