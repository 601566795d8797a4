//! Builds `runtimes/wasmtime`: the registry's Wasmtime, with a hook that hands each function to Loopwright.
//!
//! Wasmtime has no hook of its own, so its compiler crate is copied into the target folder and patched there.

use anyhow::{Context, ensure};
use std::fs;
use std::path::Path;
use xshell::{Shell, cmd};

const COMPILER: &str = "wasmtime-internal-cranelift";

/// In each file, a text that occurs once and what it becomes.
const PATCHES: [(&str, &str, &str); 3] = [
    ("lib.rs", "mod trap;", "mod trap;\npub mod hook;"),
    ("translate/heap.rs", "pub struct VmctxLoadChain(", "pub struct VmctxLoadChain(pub(crate) "),
    (
        "compiler.rs",
        "let needs_gc_heap = func_env.needs_gc_heap();",
        "crate::hook::run(&mut context.func, isa, &func_env);\n        let needs_gc_heap = func_env.needs_gc_heap();",
    ),
];

#[derive(clap::Args)]
pub struct Args {
    /// Then runs this many random modules into traps, with and without Loopwright
    #[arg(long, value_name = "COUNT", num_args = 0..=1, default_missing_value = "1000")]
    traps: Option<u64>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (sh, target) = (&crate::shell()?, crate::target_directory()?);
    let (source, patched, built) = (
        crate::root().join("runtimes/wasmtime"),
        target.join("wasmtime/patched"),
        target.join("wasmtime/target"),
    );
    let manifest = source.join("Cargo.toml");
    // The hook is written last, so a copy that has it is whole.
    let (hook, hook_path) = (sh.read_file(source.join("hook.rs"))?, patched.join("src/hook.rs"));
    if !hook_path.exists() {
        patch(sh, &manifest, &patched)?;
    }
    if sh.read_file(&hook_path).ok().as_ref() != Some(&hook) {
        sh.write_file(&hook_path, hook)?;
    }
    let path = serde_json::to_string(patched.to_str().context("the target folder's name is not UTF-8")?)?;
    let config = format!("patch.crates-io.{COMPILER}.path={path}");
    cmd!(sh, "cargo build --release --manifest-path {manifest} --target-dir {built} --config {config}")
        .run()?;
    let program = |name: &str| format!("{name}{}", std::env::consts::EXE_SUFFIX);
    sh.copy_file(built.join("release").join(program("wasm-run")), &target)?;
    eprintln!("built {}", target.join(program("wasm-run")).display());
    if let Some(count) = args.traps.map(|count| count.to_string()) {
        let traps = built.join("release").join(program("wasm-traps"));
        cmd!(sh, "{traps} --count {count}").run()?;
    }
    Ok(())
}

fn patch(sh: &Shell, manifest: &Path, patched: &Path) -> anyhow::Result<()> {
    let metadata = cmd!(sh, "cargo metadata --format-version 1 --manifest-path {manifest}").read()?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let package =
        metadata["packages"].as_array().into_iter().flatten().find(|package| package["name"] == COMPILER);
    let original = package.and_then(|package| Path::new(package["manifest_path"].as_str()?).parent());
    copy_folder(original.with_context(|| format!("cargo does not list {COMPILER}"))?, patched)?;
    for (file, old, new) in PATCHES {
        let path = patched.join("src").join(file);
        let text = sh.read_file(&path)?;
        ensure!(text.matches(old).count() == 1, "this release of Wasmtime has no single `{old}` in {file}");
        sh.write_file(&path, text.replace(old, new))?;
    }
    Ok(())
}

fn copy_folder(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy_folder(&from, &to) } else { fs::write(to, fs::read(from)?) }
    })
}
