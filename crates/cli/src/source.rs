//! The text of the input, and errors that point into it.

use std::fmt::Display;
use std::io::Read;
use std::path::Path;
use std::{fs, io};

use annotate_snippets::{AnnotationKind, Level, Snippet};
use clap::ValueEnum;
use loopwright_transforms::Backend;

use crate::args::Input;
use crate::failure::{Failure, Result};
use crate::output::is_stream;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Ll,
    Clif,
    Lw,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        Self::from_str(path.extension()?.to_str()?, true).ok()
    }

    /// The code generator that a file of this format is meant for.
    pub fn backend(self) -> Backend {
        if self == Self::Clif { Backend::Cranelift } else { Backend::Llvm }
    }
}

impl Display for Format {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Ll => ".ll",
            Self::Clif => ".clif",
            Self::Lw => ".lw",
        })
    }
}

pub struct Source {
    pub name: String,
    pub format: Format,
    pub text: String,
}

/// Bitcode, bare and in its wrapper.
const BITCODE_MAGIC: [&[u8]; 2] = [b"BC\xc0\xde", b"\xde\xc0\x17\x0b"];

impl Source {
    pub fn read(Input { file, input_format }: &Input) -> Result<Self> {
        let (name, bytes) = if is_stream(file) {
            let mut bytes = Vec::new();
            ("<stdin>".to_owned(), io::stdin().read_to_end(&mut bytes).map(|_| bytes))
        } else {
            (file.display().to_string(), fs::read(file))
        };
        let bytes = bytes.map_err(|error| Failure::new(format_args!("cannot read {name}: {error}")))?;
        if BITCODE_MAGIC.iter().any(|magic| bytes.starts_with(magic)) {
            return Err(Failure::new(format_args!(
                "{name}:1:1: this is LLVM bitcode; turn it into text with `llvm-dis`, or give clang `-S`"
            )));
        }
        let format =
            input_format.or(Format::of(file)).or(is_stream(file).then_some(Format::Ll)).ok_or_else(|| {
                Failure::usage(format_args!(
                    "{name} does not end in .ll, .clif or .lw; name its format with --input-format"
                ))
            })?;
        match String::from_utf8(bytes) {
            Ok(mut text) => {
                text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
                Ok(Self { name, format, text })
            }
            Err(error) => {
                let source =
                    Self { name, format, text: String::from_utf8_lossy(error.as_bytes()).into_owned() };
                Err(source.error(error.utf8_error().valid_up_to(), "this is not UTF-8 text"))
            }
        }
    }

    /// An error that shows the line with the byte at `offset`, and underlines the word there.
    pub fn error(&self, offset: usize, message: impl Display) -> Failure {
        // What is missing at the end of the file belongs after its last word.
        let text = self.text.trim_end();
        let (before, after) = text.split_at(text.floor_char_boundary(offset));
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        let line = text[line_start..].lines().next().unwrap_or_default();
        let start = line.len().min(before.len() - line_start);
        let word = after.split(|c: char| c.is_whitespace() || ",()[]".contains(c)).next().unwrap_or_default();
        let snippet = Snippet::source(line)
            .path(&self.name)
            .line_start(before.matches('\n').count() + 1)
            .annotation(AnnotationKind::Primary.span(start..start + word.len()));
        Failure::rendered(Level::ERROR.primary_title(message.to_string()).element(snippet))
    }
}
