//! The inputs that the benchmarks share.

use anyhow::{Context, Result, ensure};
use loopwright_cranelift::Program;
use loopwright_ir::Module;
use std::path::Path;
use std::process::Command;

/// The unoptimized LLVM IR of each kernel, from `$CLANG` or else `clang-22`.
///
/// # Errors
/// If that compiler is missing or fails.
pub fn kernels() -> Result<Vec<String>> {
    let clang = std::env::var("CLANG").unwrap_or("clang-22".to_owned());
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels").read_dir()?;
    let mut sources = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    sources.retain(|path| path.extension().is_some_and(|c| c == "c") && !path.ends_with("driver.c"));
    sources.sort();
    let compile = |source| {
        let flags = "-w -O2 -ffp-contract=off -Xclang -disable-llvm-passes -S -emit-llvm -o -".split(' ');
        let output = Command::new(&clang).args(flags).arg(source).output();
        let output = output.with_context(|| format!("cannot run {clang}; name your clang in $CLANG"))?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    sources.iter().map(compile).collect()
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
