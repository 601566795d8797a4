//! The `loopwright` command.
//!
//! Invariants:
//! - The exit status is 0, 1 for bad input, or 2 for bad usage. An error in the input shows its line.
//!   A wrapper has the status of the tool that it stands in for.
//! - An output file is replaced whole or not at all.
//! - Results go to standard output, and all that is said about them to standard error.
//! - Only [`document`] and [`native`] know a bridge.

mod analyze;
mod args;
mod before_llvm;
mod document;
mod explain;
mod failure;
mod interrupt;
mod names;
#[cfg(feature = "cranelift")]
mod native;
mod optimize;
mod output;
mod places;
mod process;
mod remarks;
mod report;
mod run;
mod source;
mod tools;
#[cfg(unix)]
mod wrap;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use loopwright_transforms::Backend;

use args::{Cli, Command, Input, Optimization, Translate};
use document::Document;
use failure::{Failure, Result};
use output::Role;
use source::{Format, Source};

fn main() -> ExitCode {
    let line: Vec<_> = std::env::args_os().collect();
    #[cfg(unix)]
    if let Some(outcome) = wrap::dispatch(&line) {
        return outcome.unwrap_or_else(Failure::print);
    }
    execute(Cli::parse_from(line).command).unwrap_or_else(Failure::print)
}

fn execute(command: Command) -> Result<ExitCode> {
    if let Some(Files { input, output, optimization, backend }) = command.files() {
        if optimization.print_pipeline {
            output::to_stdout(|out| writeln!(out, "{}", optimization.pipeline(backend)))?;
            return Ok(ExitCode::SUCCESS);
        }
        let (input, output) = (Role::Input(&input.file), Role::Output(output));
        optimization.check_apart(&[input, output])?;
        // Only `opt` makes something that can take the place of its input.
        if !matches!(command, Command::Opt(_)) {
            output::check_apart(output, input)?;
        }
    }
    match command {
        Command::Opt(args) => opt(&args)?,
        Command::Explain(args) => explain::explain(&args)?,
        Command::Analyze(args) => analyze::analyze(&args)?,
        Command::Run(args) => return run::run(&args),
        #[cfg(feature = "cranelift")]
        Command::Compile(args) => native::compile(&args)?,
        #[cfg(not(feature = "cranelift"))]
        Command::Compile(_) => return Err(Failure::needs_cranelift("`compile`")),
        Command::Report(args) => report::report(&args)?,
        #[cfg(unix)]
        Command::Step(args) => wrap::step::serve(args)?,
        _ => return Err(Failure::usage("the wrappers of cargo and clang need a Unix system")),
    }
    Ok(ExitCode::SUCCESS)
}

/// What the commands that optimize a file have in common.
struct Files<'a> {
    input: &'a Input,
    output: &'a Path,
    optimization: &'a Optimization,
    backend: Backend,
}

impl Command {
    fn files(&self) -> Option<Files<'_>> {
        let (input, output, optimization, is_native) = match self {
            Self::Explain(args) => (&args.input, Path::new("-"), &args.optimization, false),
            Self::Opt(args) | Self::Report(args::Report { files: args, .. }) => {
                (&args.input, &*args.output, &args.optimization, false)
            }
            Self::Compile(args) => (&args.input, &*args.output, &args.optimization, true),
            Self::Run(args) => (&args.input, Path::new("-"), &args.optimization, args.jit),
            _ => return None,
        };
        let backend =
            if is_native { Backend::Cranelift } else { input.format().unwrap_or(Format::Ll).backend() };
        Some(Files { input, output, optimization, backend })
    }
}

fn opt(Translate { input, output, optimization }: &Translate) -> Result {
    optimization.start_threads()?;
    let source = Source::read(input)?;
    let is_shown = output::is_stream(output) && io::stdout().is_terminal();
    let as_it_came = if source.was_bitcode && !is_shown { Format::Bc } else { source.format };
    let format = Format::of(output).unwrap_or(as_it_came);
    let mut document =
        if format == Format::Lw { Document::parse(&source) } else { Document::parse_for_llvm(&source) }?;
    document.check_conversion(format)?;
    let report = optimization.apply(&mut document, optimization.options(source.format.backend()))?;
    if matches!(format, Format::Ll | Format::Bc) {
        optimization.undo_needless_work(&mut document, &report);
    }
    document.write(output, format)?;
    // The process ends here, and freeing a large module piece by piece would only delay that.
    std::mem::forget(document);
    Ok(())
}
