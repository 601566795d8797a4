//! `cargo loopwright explain`: builds with line tables in a folder of its own, and explains the workspace's loops.
//!
//! Each crate leaves its facts beside its output, and names that file in a diagnostic. Cargo repeats the
//! diagnostics of a crate that it need not compile again, so the files of just this build are always known.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::Parser;
use serde_json::{Value, json};

use super::session::Session;
use crate::args::{Notation, Selection};
use crate::explain::Explanation;
use crate::failure::{Failure, Result};
use crate::{output, process, report};

/// How the text of our diagnostic starts. The path follows.
const ANNOUNCEMENT: &str = "loopwright's facts are in ";
const NOT_COMPILED: &str = "rustc compiles a generic, inline or small function only where it is called; \
    add `--all-targets` to build its callers, or mark it `#[inline(never)]`";
/// The flags of `cargo build` whose value may be the next word, which is then no function.
const WITH_VALUE: [&str; 17] = [
    "-p",
    "--package",
    "--exclude",
    "--bin",
    "--example",
    "--test",
    "--bench",
    "-F",
    "--features",
    "-j",
    "--jobs",
    "--profile",
    "--target",
    "--target-dir",
    "--manifest-path",
    "--config",
    "--color",
];

/// Say what became of each loop of the workspace, and what to change
#[derive(Parser)]
#[command(name = "cargo loopwright explain", no_binary_name = true, args_override_self = true)]
#[command(after_help = "Other flags go to `cargo build`. The profile is `release` unless they name one.")]
pub struct Request {
    /// Explain only this function: its path, or the end of that
    #[arg(value_name = "FUNCTION", conflicts_with = "function")]
    name: Option<String>,
    #[arg(long, hide = true)]
    function: Option<String>,
    /// How to print the verdicts
    #[arg(long, default_value = "text")]
    format: Notation,
    /// Also show every remark, and the loops of libraries
    #[arg(long)]
    all: bool,
    /// Write them as an HTML page instead
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Request {
    /// Takes what is ours from the words after `explain`, and returns the arguments for cargo.
    pub fn parse_out(words: &[OsString]) -> (Self, Vec<OsString>) {
        let (mut ours, mut cargo) =
            (Vec::new(), ["build", "--message-format=json"].map(OsString::from).to_vec());
        let mut words = words.iter().cloned();
        while let Some(word) = words.next() {
            let text = word.to_string_lossy().into_owned();
            let flag = text.split('=').next().unwrap_or_default();
            let is_ours_with_value = ["--function", "--format", "--report"].contains(&flag);
            let is_ours =
                is_ours_with_value || !flag.starts_with('-') || ["--all", "--help", "-h"].contains(&flag);
            let awaits_value = flag == text && (is_ours_with_value || WITH_VALUE.contains(&flag));
            let list = if is_ours { &mut ours } else { &mut cargo };
            list.push(word);
            list.extend(awaits_value.then(|| words.next()).flatten());
        }
        let names_profile = |word: &OsString| {
            matches!(word.to_string_lossy().split('=').next(), Some("--release" | "-r" | "--profile"))
        };
        cargo.extend((!cargo.iter().any(names_profile)).then(|| "--release".into()));
        (Self::parse_from(ours), cargo)
    }

    /// Runs the build, and explains its crates.
    pub fn run(&self, mut cargo: Command, session: &Session) -> Result<ExitCode> {
        let log = session.folder.join("messages.json");
        let status = process::run(cargo.stdout(File::create(&log)?))?;
        let messages = fs::read_to_string(&log)?;
        if !status.success() {
            print_errors(&messages);
            return Ok(process::exit_code(status));
        }
        let files: Vec<String> =
            diagnostics(&messages).filter_map(|diagnostic| announced(&diagnostic)).collect();
        if files.is_empty() {
            let why = session.last_refusal().map(|reason| format!(": {reason}")).unwrap_or_default();
            return Err(Failure::new(format_args!("loopwright optimizes no crate of this build{why}")));
        }
        let mut explanation = Explanation::default();
        for file in &files {
            let unreadable =
                |why: String| Failure::new(format_args!("cannot read {file}: {why}; try `cargo clean`"));
            for line in fs::read_to_string(file).map_err(|error| unreadable(error.to_string()))?.lines() {
                explanation.merge(serde_json::from_str(line).map_err(|error| unreadable(error.to_string()))?);
            }
        }
        let selection = Selection { function: self.name.clone().or(self.function.clone()) };
        let selected = explanation.select(&selection, self.all, "the build");
        selected.map_err(|failure| Failure::usage(format_args!("{failure}\n{NOT_COMPILED}")))?;
        if explanation.loops.is_empty() {
            explanation.notices.insert(NOT_COMPILED.to_owned());
        }
        match &self.report {
            Some(path) => report::write(path, "cargo build", &explanation)?,
            None => explanation.print(self.format, self.all)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Tells cargo, on rustc's behalf, that `file` has the facts of this crate.
pub fn announce(file: &Path) {
    let text = format!("{ANNOUNCEMENT}{}", file.display());
    let diagnostic = json!({
        "$message_type": "diagnostic", "message": text, "code": null, "level": "note", "spans": [], "children": [],
        "rendered": text,
    });
    output::to_stderr(|out| writeln!(out, "{diagnostic}"));
}

/// Prints the errors that cargo would have printed. Warnings would only bury the verdicts.
fn print_errors(messages: &str) {
    let errors = diagnostics(messages)
        .filter(|diagnostic| diagnostic["level"].as_str().is_some_and(|level| level.starts_with("error")));
    let text: String = errors.filter_map(|error| error["rendered"].as_str().map(str::to_owned)).collect();
    output::to_stderr(|out| out.write_all(text.as_bytes()));
}

fn diagnostics(messages: &str) -> impl Iterator<Item = Value> {
    let objects = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    objects.filter_map(|object| object.get("message").cloned())
}

fn announced(diagnostic: &Value) -> Option<String> {
    diagnostic["message"].as_str()?.strip_prefix(ANNOUNCEMENT).map(str::to_owned)
}
