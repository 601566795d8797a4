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
use crate::tools;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Ll,
    Bc,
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
            Self::Bc => ".bc",
            Self::Clif => ".clif",
            Self::Lw => ".lw",
        })
    }
}

impl Input {
    /// The format that the command line gives.
    pub fn format(&self) -> Option<Format> {
        self.input_format.or(Format::of(&self.file)).or(is_stream(&self.file).then_some(Format::Ll))
    }
}

pub struct Source {
    pub name: String,
    /// The format of the text. Bitcode has been turned into LLVM's.
    pub format: Format,
    pub text: String,
    pub was_bitcode: bool,
}

impl Source {
    pub fn read(input @ Input { file, .. }: &Input) -> Result<Self> {
        let (name, bytes) = if is_stream(file) {
            let mut bytes = Vec::new();
            ("<stdin>".to_owned(), io::stdin().read_to_end(&mut bytes).map(|_| bytes))
        } else {
            (file.display().to_string(), fs::read(file))
        };
        let mut bytes = bytes.map_err(|error| Failure::new(format_args!("cannot read {name}: {error}")))?;
        // As in LLVM's own tools, the contents tell bitcode from text, whatever the file is called.
        let was_bitcode = tools::is_bitcode(&bytes);
        if was_bitcode {
            bytes = tools::disassemble(&bytes).map_err(|why| {
                Failure::new(format_args!("{name}:1:1: cannot read this LLVM bitcode: {why}"))
            })?;
        }
        let format = match input.format() {
            Some(format) if format != Format::Bc && !was_bitcode => format,
            None if !was_bitcode => {
                return Err(Failure::usage(format_args!(
                    "{name} does not end in .ll, .bc, .clif or .lw; name its format with --input-format"
                )));
            }
            _ => Format::Ll,
        };
        match String::from_utf8(bytes) {
            Ok(mut text) => {
                text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
                Ok(Self { name, format, text, was_bitcode })
            }
            Err(error) => {
                let text = String::from_utf8_lossy(error.as_bytes()).into_owned();
                let source = Self { name, format, text, was_bitcode };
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
