//! Measures the `harden` pass by fault injection. The work is in `benches`, beside the kernels.

use xshell::cmd;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// Passed on; `--help` lists them
    #[arg(allow_hyphen_values = true)]
    flags: Vec<String>,
}

pub fn run(Args { flags }: &Args) -> anyhow::Result<()> {
    let shell = crate::shell()?;
    Ok(cmd!(shell, "cargo run --release --package loopwright-benches --bin inject -- {flags...}").run()?)
}
