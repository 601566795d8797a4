//! `cargo xtask ci`: every check that needs only Rust.

use xshell::cmd;

pub fn run() -> anyhow::Result<()> {
    let shell = crate::shell()?;
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "cargo clippy --workspace --all-targets -- -D warnings").run()?;
    cmd!(shell, "cargo check --package loopwright --no-default-features").run()?;
    cmd!(shell, "cargo test --workspace").env("INSTA_UPDATE", "no").run()?;
    crate::recipes::run()?;
    cmd!(shell, "cargo doc --workspace --no-deps").env("RUSTDOCFLAGS", "-D warnings").run()?;
    Ok(())
}
