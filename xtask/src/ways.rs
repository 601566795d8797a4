//! The ways in which people build. In each, a program of `conformance/ways` must behave as it does with clang alone.

use anyhow::ensure;
use std::path::Path;
use xshell::{Shell, cmd};

/// A program, and the flags that both of clang's steps get.
pub struct Way {
    pub name: &'static str,
    program: &'static str,
    flags: &'static str,
}

const fn way(name: &'static str, program: &'static str, flags: &'static str) -> Way {
    Way { name, program, flags }
}

pub const WAYS: &[Way] = &[
    way("debug", "loops.c", "-g"),
    way("address", "loops.c", "-fsanitize=address -fsanitize-address-use-after-scope"),
    way("thread", "loops.c", "-fsanitize=thread"),
    way("memory", "loops.c", "-fsanitize=memory"),
    way("undefined", "loops.c", "-fsanitize=undefined -fno-sanitize-recover=all"),
    way("type", "loops.c", "-fsanitize=type"),
    way("safe_stack", "loops.c", "-fsanitize=safe-stack -fstack-protector-strong"),
    way("gcov", "loops.c", "--coverage"),
    way("coverage", "loops.c", "-fprofile-instr-generate -fcoverage-mapping"),
    way("profile", "loops.c", "-fprofile-generate"),
    way("entries", "entries.c", "-finstrument-functions"),
    way("pic", "loops.c", "-fPIC -fsemantic-interposition"),
    way("openmp", "parallel.c", "-fopenmp -Werror=pass-failed"),
    way("coroutines", "generator.cpp", "-std=c++20 -g"),
    way("32_bit", "loops.c", "-m32"),
];

impl Way {
    /// Builds the program in the shell's directory with clang alone, and then through each of the `pipelines`.
    pub fn check(
        &self,
        shell: &Shell,
        clang: &str,
        loopwright: &Path,
        pipelines: &[&str],
    ) -> anyhow::Result<()> {
        let Self { program, .. } = self;
        shell.copy_file(crate::root().join("conformance/ways").join(program), program)?;
        let compiler = || {
            let mode = program.ends_with(".cpp").then_some("--driver-mode=g++");
            let command = cmd!(shell, "{clang} {mode...} -O2 -pthread -Wno-unused-command-line-argument");
            command.args(self.flags.split(' ')).quiet()
        };
        compiler()
            .args(["-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", program, "-o", "in.ll"])
            .run()?;
        let behaviour_of = |ir: &str| {
            compiler().args([ir, "-o", "program"]).run()?;
            self.behaviour(shell, clang)
        };
        let expected = behaviour_of("in.ll")?;
        for flags in pipelines {
            cmd!(shell, "{loopwright} opt in.ll -o out.ll --verify-each")
                .args(flags.split(' '))
                .quiet()
                .run()?;
            let found = behaviour_of("out.ll")?;
            ensure!(found == expected, "after `{flags}` it gives\n{found}\nand not\n{expected}");
        }
        Ok(())
    }

    /// What the program prints, and the counts that it records for the lines of its source.
    fn behaviour(&self, shell: &Shell, clang: &str) -> anyhow::Result<String> {
        shell.remove_path("in.gcda")?;
        let run = cmd!(shell, "timeout 30 ./program")
            .env("LLVM_PROFILE_FILE", "counts.profraw")
            .quiet()
            .output()?;
        let printed = [run.stdout, run.stderr].concat();
        let [profdata, cov] = ["llvm-profdata", "llvm-cov"].map(|tool| clang.replace("clang", tool));
        let counts = match self.name {
            "gcov" => cmd!(shell, "{cov} gcov --stdout in.gcda").quiet().read()?,
            "coverage" => {
                cmd!(shell, "{profdata} merge counts.profraw -o counts.profdata").quiet().run()?;
                cmd!(shell, "{cov} show program --instr-profile counts.profdata").quiet().read()?
            }
            _ => String::new(),
        };
        Ok(String::from_utf8(printed)? + &counts)
    }
}
