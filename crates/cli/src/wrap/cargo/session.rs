//! What the processes of one cargo command share: its settings, and a tally of what became of each crate.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use crate::explain::counted;
use crate::failure::Result;
use crate::output;
use crate::wrap::flags::Flags;

/// Names the folder of the session.
const VARIABLE: &str = "LOOPWRIGHT_SESSION";
/// Tells the versions of this program apart.
pub const STAMP: &str = "LOOPWRIGHT_STAMP";

#[derive(Serialize, Deserialize)]
pub struct Session {
    /// A temporary folder, which goes when cargo ends.
    pub folder: PathBuf,
    /// Where the user started the command.
    pub home: PathBuf,
    /// Where cargo puts intermediate files. What is compiled to another place is no part of our build.
    pub build: PathBuf,
    /// LLVM's tools, or what to tell the user if they turn out to be needed.
    pub tools: std::result::Result<Tools, String>,
    /// The user's own wrapper of rustc.
    pub wrapper: Option<PathBuf>,
    /// Whether the build is for `cargo loopwright explain`.
    pub explains: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Tools {
    pub opt: PathBuf,
    pub llc: PathBuf,
    pub ar: PathBuf,
    /// The triple that rustc compiles for by default.
    pub host: String,
}

/// What became of a module.
#[derive(Serialize, Deserialize)]
pub enum Outcome {
    /// With the number of loops that were improved.
    Optimized(usize),
    /// With the reason.
    LeftToRustc(String),
}

pub fn is_in_session() -> bool {
    env::var_os(VARIABLE).is_some()
}

impl Session {
    /// Lets the processes that `cargo` starts find the session.
    pub fn publish(&self, cargo: &mut Command) -> Result {
        cargo.env(VARIABLE, &self.folder);
        Ok(fs::write(self.folder.join("session"), serde_json::to_vec(self).map_err(io::Error::other)?)?)
    }

    pub fn current() -> Option<Self> {
        serde_json::from_slice(&fs::read(Path::new(&env::var_os(VARIABLE)?).join("session")).ok()?).ok()
    }

    pub fn record(&self, outcome: &Outcome) -> Result {
        output::append(&self.folder.join("tally"), |out| writeln!(out, "{}", serde_json::to_string(outcome)?))
    }

    fn tally(&self) -> Vec<Outcome> {
        let text = fs::read_to_string(self.folder.join("tally")).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Why crates were left to rustc. The last is the user's own, while the first may only serve a build script.
    pub fn last_refusal(&self) -> Option<String> {
        let reason = |outcome| if let Outcome::LeftToRustc(reason) = outcome { Some(reason) } else { None };
        self.tally().into_iter().rev().find_map(reason)
    }

    /// One line on the crates that this command compiled, if there is anything to say.
    pub fn summary(&self, flags: &Flags, succeeded: bool) -> Option<String> {
        let loops = |outcome| if let Outcome::Optimized(loops) = outcome { Some(loops) } else { None };
        let counts: Vec<usize> = self.tally().into_iter().filter_map(loops).collect();
        if counts.is_empty() {
            return self
                .last_refusal()
                .filter(|_| succeeded)
                .map(|reason| format!("improved no loops: {reason}"));
        }
        if counts.iter().all(|&loops| loops == 0) {
            return Some("improved no loops; to see why, run `cargo loopwright explain`".to_owned());
        }
        let loops = counted(counts.iter().sum(), "loop");
        let crates = counted(counts.iter().filter(|&&loops| loops > 0).count(), "crate");
        let hint = match flags.optimization.report.as_ref().or(flags.optimization.remarks.as_ref()) {
            Some(path) if output::is_stream(path) => "see the remarks above".to_owned(),
            Some(path) => format!("see {}", path.display()),
            None => "to see them, run `cargo loopwright explain`".to_owned(),
        };
        Some(format!("improved {loops} in {crates}; {hint}"))
    }
}
