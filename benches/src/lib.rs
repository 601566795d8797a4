//! The inputs that the benchmarks share.

use anyhow::{Context, Result, ensure};
use loopwright_cranelift::Program;
use loopwright_ir::Module;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The unoptimized LLVM IR of each kernel, from `$CLANG` or else `clang-22`.
///
/// # Errors
/// If that compiler is missing or fails.
pub fn kernels() -> Result<Vec<String>> {
    kernel_sources()?.iter().map(|source| to_llvm(source)).collect()
}

/// Where the kernels and their driver are.
pub fn kernel_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels")
}

/// The C file of each kernel, by name.
///
/// # Errors
/// If the folder cannot be read.
pub fn kernel_sources() -> Result<Vec<PathBuf>> {
    let mut sources =
        kernel_folder().read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    sources.retain(|path| path.extension().is_some_and(|c| c == "c") && !path.ends_with("driver.c"));
    sources.sort();
    Ok(sources)
}

/// The unoptimized LLVM IR of a C file.
///
/// # Errors
/// As for [`clang`].
pub fn to_llvm(source: &Path) -> Result<String> {
    clang("-w -O2 -ffp-contract=off -Xclang -disable-llvm-passes -S -emit-llvm -o -", &[source])
}

/// What `$CLANG`, or else `clang-22`, prints when it is given these flags and then these paths.
///
/// # Errors
/// If that compiler is missing or fails.
pub fn clang(flags: &str, paths: &[&Path]) -> Result<String> {
    let clang = std::env::var("CLANG").unwrap_or("clang-22".to_owned());
    let output = Command::new(&clang).args(flags.split(' ')).args(paths).output();
    let output = output.with_context(|| format!("cannot run {clang}; name your clang in $CLANG"))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// `module` in SSA form and with its small functions inlined, as a JIT's front end would have it.
///
/// # Errors
/// If a pass fails.
pub fn cleaned(mut module: Module) -> Result<Module> {
    let pipeline = "mem2reg,inline,mem2reg,simplify,gvn".parse()?;
    loopwright_transforms::optimize(&mut module, &pipeline, &Default::default())?;
    Ok(module)
}

/// LLVM IR as CLIF, which has no no-wrap flags, type tags or `restrict`. No loop pass has run on it.
///
/// # Errors
/// If the text cannot be read, or CLIF cannot express it.
pub fn as_clif(text: &str) -> Result<Program> {
    Ok(Program::from_ir(&cleaned(loopwright_llvm::read(text)?.0)?)?)
}
