//! Machine code through Cranelift: `compile` and `run --jit`.

use std::ffi::CString;
use std::io::{self, IsTerminal};

use loopwright_cranelift::{Error, Program};
use loopwright_ir::Function;
use loopwright_transforms::Backend;

use crate::args::Translate;
use crate::document::Document;
use crate::failure::{Failure, Result};
use crate::output;
use crate::run::Arguments;
use crate::source::Source;

pub fn compile(Translate { input, output, optimization }: &Translate) -> Result {
    if output::is_stream(output) && io::stdout().is_terminal() {
        return Err(Failure::usage("an object file is not for the terminal; name a file with -o"));
    }
    optimization.start_threads()?;
    let source = Source::read(input)?;
    let mut document = Document::parse(&source)?;
    if let Some(name) = document.passed_through().first() {
        return Err(Failure::new(format_args!(
            "{}: cannot compile @{name}: it has funclets or `callbr`",
            source.name
        )));
    }
    optimization.apply(&mut document, optimization.options(Backend::Cranelift))?;
    let program = document
        .to_clif()?
        .map_or_else(|| Program::from_ir(&document.module), |file| Program::from_clif(&file));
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
        None => Program::from_entry(&document.module, entry.name()),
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
        match error.offset() {
            Some(offset) => self.error(offset, error),
            None => Failure::new(format_args!("{}: {error}", self.name)),
        }
    }
}
