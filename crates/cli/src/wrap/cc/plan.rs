//! What clang would do for a command line, as `-###` prints it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::Command;

use crate::tools;

/// The actions of the compiler proper that run LLVM's optimizer.
const ACTIONS: [&str; 4] = ["-emit-obj", "-S", "-emit-llvm-bc", "-emit-llvm"];

/// With a flag that starts so, the user wants what we would disturb.
const HANDS_OFF: [&str; 7] = [
    "-disable-llvm-passes",
    "-disable-llvm-optzns",
    // gcov counts the edges of the graph that LLVM is given, and reports them as the lines of the source.
    "-coverage-notes-file",
    "-coverage-data-file",
    // The summaries of a distributed ThinLTO build describe the module as it is.
    "-fthinlto-index",
    // Code for accelerators is linked with libraries of bitcode on its way.
    "-aux-triple",
    "-mlink-b",
];

#[derive(Default)]
pub struct Plan {
    /// Clang's major version. Another compiler has none.
    pub version: Option<u32>,
    /// The lines that `-v` prints first.
    pub banner: Vec<u8>,
    /// What the driver has to say about the command line.
    pub diagnostics: Vec<u8>,
    pub jobs: Vec<Job>,
}

/// One program that the driver would run.
#[derive(Clone)]
pub struct Job {
    pub program: OsString,
    pub args: Vec<OsString>,
}

impl Plan {
    pub fn parse(mut text: &[u8]) -> Self {
        let version = tools::version_after(&String::from_utf8_lossy(text), "clang version ");
        let mut plan = Self { version, ..Self::default() };
        while !text.is_empty() {
            let mut words = std::iter::from_fn(|| take_word(&mut text));
            let job = words.next().map(|program| Job { program, args: words.collect() });
            let line = text.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
            text = &text[line.len()..];
            match job {
                Some(job) => plan.jobs.push(job),
                None if line == b" (in-process)\n" => {}
                None if is_banner(&String::from_utf8_lossy(line)) => plan.banner.extend(line),
                None => plan.diagnostics.extend(line),
            }
        }
        plan
    }
}

fn is_banner(line: &str) -> bool {
    let labels = [
        "Target:",
        "Thread model:",
        "InstalledDir:",
        "Build config:",
        "Configuration file:",
        "System configuration file",
        "User configuration file",
        "Found ",
        "Selected ",
        "Candidate multilib",
    ];
    line.contains("clang version ") || labels.iter().any(|label| line.starts_with(label))
}

/// Takes a space and a quoted word. A word may hold a line break, so the text cannot be split into lines first.
fn take_word(text: &mut &[u8]) -> Option<OsString> {
    let (mut rest, mut word) = (text.strip_prefix(b" \"")?, Vec::new());
    loop {
        match rest {
            [b'"', after @ ..] => {
                *text = after;
                return Some(OsString::from_vec(word));
            }
            [b'\\', byte, after @ ..] | [byte, after @ ..] => {
                word.push(*byte);
                rest = after;
            }
            [] => return None,
        }
    }
}

impl Job {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args);
        command
    }

    pub fn has(&self, flag: &str) -> bool {
        self.args.iter().any(|arg| arg == flag)
    }

    /// Whether clang itself does this job, and so explains its own failures.
    pub fn is_clang(&self) -> bool {
        self.args.first().is_some_and(|arg| arg == "-cc1" || arg == "-cc1as")
    }

    pub fn output(&self) -> Option<&Path> {
        self.args.windows(2).rfind(|pair| pair[0] == "-o").map(|pair| Path::new(&pair[1]))
    }

    /// The source of a compilation, which the driver puts last, as `-x LANGUAGE FILE`.
    pub fn source(&self) -> Option<&Path> {
        match &self.args[..] {
            [first, .., x, _, source] if first == "-cc1" && x == "-x" => Some(Path::new(source)),
            _ => None,
        }
    }

    /// The level, if this is a compilation that is optimized for speed, and one that we can split.
    pub fn level(&self) -> Option<u8> {
        let words = || self.args.iter().filter_map(|arg| arg.to_str());
        // A pipe could not be read again after a failure. A missing file is the output of an earlier job.
        let is_repeatable = self.source().is_some_and(|source| source.is_file() || !source.exists());
        let is_fit = is_repeatable
            && self.output().is_some()
            && ACTIONS.iter().any(|action| self.has(action))
            && !words().any(|word| HANDS_OFF.iter().any(|flag| word.starts_with(flag)));
        let level = words().filter_map(|word| word.strip_prefix("-O")).rfind(|level| level.len() < 5)?;
        match level {
            "1" if is_fit => Some(1),
            "2" if is_fit => Some(2),
            "3" | "fast" if is_fit => Some(3),
            _ => None,
        }
    }

    /// The first half of a compilation: it writes IR that no pass has seen to `ir`. All diagnostics about the
    /// source come from it, and so does the dependency file.
    pub fn front_end(&self, ir: &Path) -> Self {
        let mut job = self.clone();
        job.args.retain(|arg| !ACTIONS.iter().any(|action| arg == action) && arg != "-emit-llvm-uselists");
        job.remove_with_value("-o");
        let added = ["-emit-llvm", "-disable-llvm-passes", "-o"].map(OsString::from);
        job.args.splice(1..1, added.into_iter().chain([ir.into()]));
        job
    }

    /// The second half: it reads IR from standard input, so that the object names no temporary file. It keeps
    /// all flags of the compilation but those that would repeat an output of the first half.
    pub fn back_end(&self) -> Self {
        let mut job = self.clone();
        job.args.truncate(job.args.len() - 2);
        job.args.extend(["ir", "-"].map(OsString::from));
        for flag in ["-dependency-file", "-serialize-diagnostic-file", "-header-include-file"] {
            job.remove_with_value(flag);
        }
        // Text IR needs its names, and ours deserves the verifier.
        let unwanted = ["-discard-value-names", "-disable-llvm-verifier", "-v"];
        let is_time_trace = |arg: &OsStr| arg.as_encoded_bytes().starts_with(b"-ftime-trace=");
        job.args.retain(|arg| !unwanted.iter().any(|flag| arg == flag) && !is_time_trace(arg));
        job
    }

    fn remove_with_value(&mut self, flag: &str) {
        while let Some(at) = self.args.windows(2).position(|pair| pair[0] == flag) {
            self.args.drain(at..at + 2);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRINTED: &str = r#"Debian clang version 22.1.8
Target: x86_64-pc-linux-gnu
clang: warning: -lm: 'linker' input unused
 (in-process)
 "clang" "-cc1" "-O2" "-emit-obj" "-D" "A=\"\$b\\
c\"" "-dependency-file" "a.d" "-o" "a b.o" "-x" "c" "-"
 "ld" "-o" "a.out" "a b.o"
"#;

    #[test]
    fn jobs_are_told_from_diagnostics_and_unquoted() {
        let plan = Plan::parse(PRINTED.as_bytes());
        assert_eq!((plan.version, plan.jobs.len()), (Some(22), 2));
        assert_eq!(plan.diagnostics, b"clang: warning: -lm: 'linker' input unused\n");
        assert_eq!(plan.jobs[0].args[4], "A=\"$b\\\nc\"");
        assert_eq!((plan.jobs[0].level(), plan.jobs[1].level()), (Some(2), None));
    }

    #[test]
    fn each_half_writes_its_own_outputs() {
        let job = &Plan::parse(PRINTED.as_bytes()).jobs[0];
        let (front, back) = (job.front_end(Path::new("raw.ll")), job.back_end());
        assert_eq!((front.output(), back.output()), (Some(Path::new("raw.ll")), Some(Path::new("a b.o"))));
        assert!(front.has("a.d") && !front.has("-emit-obj") && !back.has("a.d") && back.has("ir"));
    }
}
