//! `cargo xtask recipes`: runs every crate's examples, and the shell recipes as the manual prints them.

use anyhow::{Context, ensure};
use std::path::Path;
use xshell::{Shell, cmd};

const CLANG: &str = "clang-22";
const LLC: &str = "llc-22";

pub fn run() -> anyhow::Result<()> {
    let shell = crate::shell()?;
    cmd!(shell, "cargo build --workspace --bins --examples").run()?;
    let built = crate::target_directory()?.join("debug");
    run_examples(&shell, &built.join("examples"))?;
    if [CLANG, LLC].iter().all(|program| cmd!(shell, "{program} --version").read().is_ok()) {
        run_shell_recipes(&shell, &built)
    } else {
        println!("skipped the recipes that link a program: {CLANG} or {LLC} is missing");
        Ok(())
    }
}

fn run_examples(shell: &Shell, built: &Path) -> anyhow::Result<()> {
    for package in shell.read_dir("crates")? {
        for source in shell.read_dir(package.join("examples")).unwrap_or_default() {
            let name = source.file_stem().context("an example has a name")?;
            let argument = (name == "runtests").then_some("examples");
            shell.cmd(built.join(name)).args(argument).read()?;
            println!("ok {}", name.display());
        }
    }
    Ok(())
}

/// A recipe is an `sh` block that a `text` block follows, which holds what it must print.
fn run_shell_recipes(shell: &Shell, programs: &Path) -> anyhow::Result<()> {
    let page = shell.read_file("docs/recipes.md")?;
    let blocks: Vec<_> = page.split("```").skip(1).step_by(2).collect();
    let recipes: Vec<_> = blocks
        .windows(2)
        .filter_map(|pair| pair[0].strip_prefix("sh\n").zip(pair[1].strip_prefix("text\n")))
        .collect();
    ensure!(!recipes.is_empty(), "docs/recipes.md has no recipe");

    let scratch = shell.create_temp_dir()?;
    let examples = shell.create_dir(scratch.path().join("examples"))?;
    shell.read_dir("examples")?.iter().try_for_each(|file| shell.copy_file(file, &examples))?;
    let _inside = shell.push_dir(scratch.path());
    let _path = shell.push_env("PATH", format!("{}:{}", programs.display(), shell.var("PATH")?));
    let _strict = shell.push_env("LOOPWRIGHT_FLAGS", "--strict");
    for (recipe, expected) in recipes {
        let script = format!("clang() {{ {CLANG} \"$@\"; }}\n{recipe}");
        let printed = cmd!(shell, "sh -ec {script}").env_remove("CARGO_TARGET_DIR").read()?;
        ensure!(printed == expected.trim_end(), "this recipe printed `{printed}`:\n{recipe}");
        println!("ok {}", recipe.lines().next().unwrap_or_default());
    }
    Ok(())
}
