//! The ways to build a kernel. `loopwright cc` starts from its source, and all others from the same unoptimized LLVM IR.

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

/// What both baselines get: SSA form and inlining, but no loop pass.
const OUR_CLEANUP: &str = "mem2reg,inline,mem2reg,simplify,gvn";
const LLVM_CLEANUP: &str =
    "-passes=cgscc(inline),function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>)";
const BACKEND_ONLY: &[&str] = &["-Xclang", "-disable-llvm-passes"];
const POLLY: &[&str] = &["-mllvm", "-polly"];

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Suite {
    Llvm,
    Cranelift,
    /// Deep nests for a processor with AVX2, beside versions that are reordered by hand
    Nests,
}

impl Suite {
    /// The folder of its kernels.
    pub fn kernels(self) -> &'static str {
        if let Self::Nests = self { "benches/nests" } else { "benches/kernels" }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Llvm => "llvm",
            Self::Cranelift => "cranelift",
            Self::Nests => "nests",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Llvm => "Speed-up over LLVM's back end with no loop passes",
            Self::Cranelift => "Speed-up over Cranelift alone",
            Self::Nests => "Speed-up over clang -O3",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Arm {
    NoLoopPasses,
    ScalarClang,
    Clang,
    Polly,
    Ours,
    Wrapper,
    /// The kernel's own version for `BY_HAND`.
    ByHand,
    Cranelift,
    OursOnCranelift,
    /// The kernel is lowered to CLIF first, which loses its no-wrap flags, type tags and `restrict`.
    OursOnClif,
}

impl Arm {
    pub fn title(self) -> &'static str {
        match self {
            Self::NoLoopPasses => "no loop passes",
            Self::ScalarClang => "scalar clang -O3",
            Self::Clang => "clang -O3",
            Self::Polly => "Polly",
            Self::Ours | Self::OursOnCranelift => "Loopwright",
            Self::Wrapper => "loopwright cc -O3",
            Self::ByHand => "by hand",
            Self::Cranelift => "Cranelift",
            Self::OursOnClif => "Loopwright on CLIF",
        }
    }
}

pub struct Tools<'a> {
    sh: &'a Shell,
    clang: &'a str,
    flags: Vec<&'a str>,
    /// The folder of our executables.
    built: PathBuf,
}

impl<'a> Tools<'a> {
    pub fn build(sh: &'a Shell, clang: &'a str, profile: &str, flags: &'a str) -> Result<Self> {
        cmd!(sh, "{clang} --version").read().context("the benchmarks need clang; name yours with --clang")?;
        cmd!(sh, "cargo build --profile {profile} -p loopwright -p loopwright-benches --bins").run()?;
        let target = sh.current_dir().join(sh.var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
        let built = target.join(if profile == "dev" { "debug" } else { profile });
        Ok(Self { sh, clang, flags: flags.split_whitespace().collect(), built })
    }

    /// The arms of a suite, the baseline first.
    pub fn arms(&self, suite: Suite) -> Vec<Arm> {
        use Arm::*;
        let Self { sh, clang, .. } = *self;
        let mut arms = match suite {
            Suite::Cranelift => return vec![Cranelift, OursOnCranelift, OursOnClif, ScalarClang],
            Suite::Llvm => vec![NoLoopPasses, ScalarClang, Ours, Clang, Polly, Wrapper],
            Suite::Nests => vec![Clang, Polly, ByHand, Wrapper],
        };
        if cmd!(sh, "{clang} {POLLY...} -fsyntax-only -x c -").stdin("").output().is_err() {
            eprintln!("{clang} has no Polly, so that column is left out");
            arms.retain(|arm| !matches!(arm, Polly));
        }
        arms
    }

    /// Compiles and links `kernel` in `folder`.
    pub fn program(
        &self,
        suite: Suite,
        arm: Arm,
        kernel: &Path,
        folder: &Path,
        driver: &Path,
    ) -> Result<PathBuf> {
        let Self { sh, clang, flags, built } = self;
        let (input, program) = (&folder.join("input.ll"), folder.join(format!("{arm:?}")));
        let machine = matches!(suite, Suite::Nests).then_some("-march=x86-64-v3");
        let version = matches!(arm, Arm::ByHand).then_some("-DBY_HAND");
        cmd!(sh, "{clang} -w -O2 -ffp-contract=off {machine...} {version...} {BACKEND_ONLY...} -S -emit-llvm {kernel} -o {input}")
            .quiet()
            .run()?;
        let [middle, object] = ["ll", "o"].map(|extension| program.with_extension(extension));
        let [loopwright, via_clif] = ["loopwright", "via-clif"].map(|name| built.join(name));
        let opt = clang
            .rsplit_once("clang")
            .map_or("opt".to_owned(), |(folder, suffix)| format!("{folder}opt{suffix}"));
        let compile = |source: &Path, mode: &[&str]| {
            cmd!(sh, "{clang} -w -O3 -ffp-contract=off {mode...} -c {source} -o {object}")
        };
        let steps = match arm {
            Arm::NoLoopPasses => {
                vec![cmd!(sh, "{opt} -S {LLVM_CLEANUP} {input} -o {middle}"), compile(&middle, BACKEND_ONLY)]
            }
            Arm::ScalarClang => vec![compile(input, &["-fno-vectorize", "-fno-slp-vectorize"])],
            Arm::Clang | Arm::ByHand => vec![compile(input, &[])],
            Arm::Polly => vec![compile(input, POLLY)],
            Arm::Ours => vec![
                cmd!(sh, "{loopwright} opt {input} {flags...} -o {middle}"),
                compile(&middle, BACKEND_ONLY),
            ],
            Arm::Wrapper => {
                let build = cmd!(
                    sh,
                    "{loopwright} {clang} -w -O3 -ffp-contract=off {machine...} -c {kernel} -o {object}"
                );
                vec![build.env("LOOPWRIGHT_FLAGS", flags.join(" "))]
            }
            Arm::Cranelift => {
                vec![cmd!(sh, "{loopwright} compile {input} --passes {OUR_CLEANUP} -o {object}")]
            }
            Arm::OursOnCranelift => vec![cmd!(sh, "{loopwright} compile {input} {flags...} -o {object}")],
            Arm::OursOnClif => vec![cmd!(sh, "{via_clif} {input} {object} {flags...}")],
        };
        for step in steps.into_iter().chain([cmd!(sh, "{clang} {object} {driver} -lm -o {program}")]) {
            step.quiet().run()?;
        }
        Ok(program)
    }
}
