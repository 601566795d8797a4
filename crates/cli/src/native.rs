//! Machine code through Cranelift: `compile` and `run --jit`.

use std::ffi::CString;
use std::fmt::Display;
use std::io::{self, IsTerminal};

use loopwright_cranelift::{Error, Program};
use loopwright_ir::Function;
use loopwright_transforms::{Backend, Options};

use crate::args::{Optimization, Translate};
use crate::document::Document;
use crate::failure::{Failure, Result};
use crate::output;
use crate::run::Arguments;
use crate::source::Source;

/// The settings for code that this machine's processor runs, with all its vector instructions.
pub fn options(optimization: &Optimization, source: &Source) -> Result<Options> {
    let mut options = optimization.options(Backend::Cranelift);
    options.target = Program::target().map_err(|error| source.cranelift_error(error))?;
    Ok(options)
}

pub fn compile(Translate { input, output, optimization }: &Translate) -> Result {
    if output::is_stream(output) && io::stdout().is_terminal() {
        return Err(Failure::usage("an object file is not for the terminal; name a file with -o"));
    }
    optimization.start_threads()?;
    let source = Source::read(input)?;
    let mut document = Document::parse(&source)?;
    if let Some(name) = document.passed_through().first() {
        return Err(
            source.error_about(name, format_args!("cannot compile @{name}: it has funclets or `callbr`"))
        );
    }
    optimization.apply(&mut document, options(optimization, &source)?)?;
    let program = match document.to_clif()? {
        Some(file) => Program::from_clif(&file),
        None => Program::from_ir_with(&document.module, &document.interface()?),
    };
    let object =
        program.and_then(|program| program.object()).map_err(|error| source.cranelift_error(error))?;
    output::to_path(output, |out| out.write_all(&object))
}

/// Calls `entry` in this process, and returns the bits of its results.
#[expect(unsafe_code, reason = "calls compiled code")]
pub fn call(document: &Document<'_>, entry: &Function, arguments: Arguments) -> Result<Vec<u128>> {
    let failure = |error| document.source.cranelift_error(error);
    let program = match document.to_clif()? {
        Some(file) => Program::from_clif(&file),
        None => Program::from_entry_with(&document.module, &document.interface()?, entry.name()),
    };
    // The program may leave pointers to its code and its arguments with the C library, as `atexit` does,
    // so neither is ever freed.
    let jit = Box::leak(Box::new(program.and_then(|program| program.jit(&[])).map_err(failure)?));
    let bits = match arguments {
        Arguments::Values(bits) => bits,
        Arguments::CommandLine(words) => {
            let count = words.len() as u128;
            let words = words.into_iter().map(|word| CString::new(word).unwrap_or_default().into_raw());
            let pointers: Vec<_> = words.chain([std::ptr::null_mut()]).collect();
            vec![count, pointers.leak().as_ptr().expose_provenance() as u128]
        }
    };
    // SAFETY: the user has asked to run this program with these arguments, and answers for it.
    unsafe { jit.call(entry.name(), &bits) }.map_err(failure)
}

impl Source {
    pub fn cranelift_error(&self, error: Error) -> Failure {
        match (error.offset(), &error) {
            (Some(offset), _) => self.error(offset, error),
            (_, Error::Unsupported { symbol, .. } | Error::Undefined(symbol)) => {
                self.error_about(symbol, &error)
            }
            _ => Failure::new(format_args!("{}: {error}", self.name)),
        }
    }

    /// An error at the line that declares `symbol`, or else at its first mention.
    fn error_about(&self, symbol: &str, message: impl Display) -> Failure {
        let is_name = |c: char| c.is_alphanumeric() || "_.$-".contains(c);
        let mentions = self.text.match_indices(symbol).filter_map(|(at, _)| {
            let before = self.text[..at].strip_suffix('"').unwrap_or(&self.text[..at]);
            let start = if before.ends_with(['@', '%']) { before.len() - 1 } else { at };
            let is_marked = start < at || symbol.contains(':');
            (is_marked && !self.text[at + symbol.len()..].starts_with(is_name)).then_some(start)
        });
        let is_indented = |&at: &usize| {
            self.text[..at].rsplit('\n').next().is_some_and(|line| line.starts_with([' ', '\t', ';']))
        };
        match mentions.min_by_key(is_indented) {
            Some(offset) => self.error(offset, message),
            None => Failure::new(format_args!("{}: {message}", self.name)),
        }
    }
}
