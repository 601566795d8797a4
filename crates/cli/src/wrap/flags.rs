//! `LOOPWRIGHT_FLAGS`: further flags of `opt`, for every module of a build.

use std::env::{self, VarError};

use clap::parser::ValueSource;
use clap::{Args, FromArgMatches};

use crate::args::Optimization;
use crate::failure::{Failure, Result};

pub const VARIABLE: &str = "LOOPWRIGHT_FLAGS";

pub struct Flags {
    pub optimization: Optimization,
    words: Vec<String>,
    /// Whether they name a level or passes, which then replace the compiler's level.
    has_pipeline: bool,
}

impl Flags {
    pub fn from_environment() -> Result<Self> {
        let refuse = |why: &str| Failure::usage(format_args!("in {VARIABLE}: {why}"));
        let text = match env::var(VARIABLE) {
            Err(VarError::NotUnicode(_)) => return Err(refuse("this is not UTF-8 text")),
            text => text.unwrap_or_default(),
        };
        let words = shlex::split(&text).ok_or_else(|| refuse("a quotation does not end"))?;
        let explain = |error: clap::Error| {
            let text = error.to_string();
            refuse(text.trim_start_matches("error: ").split("\nUsage:").next().unwrap_or_default().trim_end())
        };
        let parser = clap::Command::new(VARIABLE).no_binary_name(true).disable_help_flag(true);
        let parser = Optimization::augment_args(parser.args_override_self(true));
        let matches = parser.try_get_matches_from(&words).map_err(explain)?;
        let optimization = Optimization::from_arg_matches(&matches).map_err(explain)?;
        let has_pipeline =
            optimization.passes.is_some() || matches.value_source("level") == Some(ValueSource::CommandLine);
        Ok(Self { optimization, words, has_pipeline })
    }

    /// The flags of `opt` for a module that its compiler optimizes at `level`.
    pub fn for_level(&self, level: u8) -> Vec<String> {
        let level = (!self.has_pipeline).then(|| format!("-O{level}"));
        let ours = ["--before-llvm".to_owned(), "--jobs=1".to_owned()].into_iter().chain(level);
        ours.chain(self.words.iter().cloned()).collect()
    }
}
