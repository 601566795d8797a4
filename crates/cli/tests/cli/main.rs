//! Runs the command as a user would.

mod analyze;
#[cfg(unix)]
mod cargo;
#[cfg(unix)]
mod cc;
#[cfg(all(feature = "cranelift", target_os = "linux", target_arch = "x86_64"))]
mod compile;
mod contract;
mod explain;
mod fidelity;
mod harden;
#[cfg(unix)]
mod output;
mod report;
mod run;
mod selection;
mod small_stack;
mod vectors;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

const SUM: &str = include_str!("sum.ll");

/// An empty working folder, but for `sum.ll`.
struct Folder(TempDir);

struct Outcome {
    status: i32,
    out: String,
    err: String,
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().unwrap(), out, err }
    }
}

/// Whether a test must be skipped for want of this program.
fn lacks(program: &str) -> bool {
    which::which(program).inspect_err(|_| eprintln!("skipped: {program} is missing")).is_err()
}

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap()).with("sum.ll", SUM)
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_loopwright"));
        command.args(line.split(' ')).current_dir(self.0.path());
        command
    }

    fn attempt(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    /// Runs a script that must succeed, with our programs on the path, and no setting but `--strict`.
    #[cfg(unix)]
    #[track_caller]
    fn shell(&self, script: &str) -> Outcome {
        let programs = std::path::Path::new(env!("CARGO_BIN_EXE_loopwright")).parent().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.0.path()).env("LOOPWRIGHT_FLAGS", "--strict");
        shell.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
        for inherited in
            ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR", "CARGO_TERM_COLOR", "RUSTFLAGS", "RUSTC_WRAPPER"]
        {
            shell.env_remove(inherited);
        }
        let outcome = Outcome::of(&mut shell);
        assert_eq!(outcome.status, 0, "{script}\n{}{}", outcome.out, outcome.err);
        outcome
    }

    #[track_caller]
    fn succeed(&self, line: &str) -> Outcome {
        let outcome = self.attempt(line);
        assert_eq!(outcome.status, 0, "{}", outcome.err);
        outcome
    }

    #[track_caller]
    fn fail(&self, line: &str, status: i32, phrases: &[&str]) {
        let outcome = self.attempt(line);
        assert_eq!(outcome.status, status, "{}", outcome.err);
        assert_has(&outcome.err, phrases);
    }
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "`{phrase}` is not in:\n{text}");
    }
}
