//! The `loopwright` command.
//!
//! Invariants:
//! - The exit status is 0, 1 for bad input, or 2 for bad usage. An error in the input shows its line.
//! - An output file is replaced whole or not at all.
//! - Results go to standard output, and all that is said about them to standard error.
//! - Only [`document`] and [`native`] know a bridge.

mod analyze;
mod args;
mod document;
mod failure;
#[cfg(feature = "cranelift")]
mod native;
mod optimize;
mod output;
mod report;
mod run;
mod source;

use std::process::ExitCode;

use clap::Parser;

use args::{Cli, Command, Translate};
use document::Document;
use failure::{Failure, Result};
use source::{Format, Source};

fn main() -> ExitCode {
    let done = match Cli::parse().command {
        Command::Opt(args) => opt(&args),
        Command::Analyze(args) => analyze::analyze(&args),
        Command::Run(args) => return run::run(&args).unwrap_or_else(Failure::print),
        #[cfg(feature = "cranelift")]
        Command::Compile(args) => native::compile(&args),
        #[cfg(not(feature = "cranelift"))]
        Command::Compile(_) => Err(Failure::needs_cranelift("`compile`")),
        Command::Report(args) => report::report(&args),
    };
    done.map_or_else(Failure::print, |()| ExitCode::SUCCESS)
}

fn opt(Translate { input, output, optimization }: &Translate) -> Result {
    optimization.start_threads()?;
    let source = Source::read(input)?;
    let mut document = Document::parse(&source)?;
    let format = Format::of(output).unwrap_or(source.format);
    document.check_conversion(format)?;
    optimization.apply(&mut document, optimization.options(source.format.backend()))?;
    document.write(output, format)?;
    // The process ends here, and freeing a large module piece by piece would only delay that.
    std::mem::forget(document);
    Ok(())
}
