//! Runs the command as a user would.

mod analyze;
#[cfg(all(feature = "cranelift", target_os = "linux", target_arch = "x86_64"))]
mod compile;
mod contract;
mod harden;
mod report;
mod run;
mod small_stack;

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

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap()).with("sum.ll", SUM)
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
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
        let output = self.command(line).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { status: output.status.code().unwrap(), out, err }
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
