//! A module together with what its bridge needs to write it back.

use std::io;
use std::path::Path;

#[cfg(feature = "cranelift")]
use loopwright_cranelift::{ClifFile, Imported};
use loopwright_ir::{Function, Module, Payload, text};
pub use loopwright_llvm::Position as Location;
use loopwright_llvm::WriteError;
use loopwright_transforms::{Architecture, Backend, Target};

use crate::failure::{Failure, Result};
use crate::source::{Format, Source};
use crate::{names, output, tools};

pub struct Document<'a> {
    pub source: &'a Source,
    pub module: Module,
    bridge: Bridge<'a>,
}

enum Bridge<'a> {
    None,
    Llvm(Box<loopwright_llvm::Source<'a>>),
    #[cfg(feature = "cranelift")]
    Cranelift(ClifFile, Imported),
}

impl<'a> Document<'a> {
    /// Reads a module that we run, compile or describe. LLVM IR that names no target is for this machine.
    pub fn parse(source: &'a Source) -> Result<Self> {
        Self::parse_for(source, std::env::consts::ARCH)
    }

    /// Reads a module that goes back to LLVM, which may then choose any target.
    pub fn parse_for_llvm(source: &'a Source) -> Result<Self> {
        Self::parse_for(source, "")
    }

    fn parse_for(source: &'a Source, default_triple: &str) -> Result<Self> {
        let (module, bridge) = match source.format {
            Format::Lw => {
                (text::parse(&source.text).map_err(|error| source.error(error.offset, error))?, Bridge::None)
            }
            Format::Ll | Format::Bc => {
                let read = loopwright_llvm::read_for(&source.text, default_triple);
                let (module, rest) = read.map_err(|error| source.error(error.offset, error))?;
                (module, Bridge::Llvm(Box::new(rest)))
            }
            #[cfg(feature = "cranelift")]
            Format::Clif => {
                let file = ClifFile::parse(&source.text).map_err(|error| source.cranelift_error(error))?;
                let (module, imported) = file.import();
                (module, Bridge::Cranelift(file, imported))
            }
            #[cfg(not(feature = "cranelift"))]
            Format::Clif => return Err(Failure::needs_cranelift("reading Cranelift IR")),
        };
        Ok(Self { source, module, bridge })
    }

    /// The function that has this symbol.
    pub fn function(&self, name: &str) -> Result<&Function> {
        let found =
            self.module.function(name).or_else(|| self.module.function(name.trim_start_matches(['@', '%'])));
        let symbols = self.module.functions.iter().map(|func| func.name().to_owned());
        found.ok_or_else(|| no_such_function(&self.source.name, name, symbols))
    }

    /// The function that has this symbol, or else all whose readable name ends so.
    pub fn functions_named(&self, name: &str) -> Result<Vec<&Function>> {
        if let Ok(func) = self.function(name) {
            return Ok(vec![func]);
        }
        let all = self.module.functions.iter();
        let found: Vec<_> = all.clone().filter(|func| names::answers_to(func.name(), name)).collect();
        let paths = all.map(|func| names::plain_path(func.name()));
        if found.is_empty() { Err(no_such_function(&self.source.name, name, paths)) } else { Ok(found) }
    }

    /// The names of the functions that are copied as text, and so are not in the module.
    pub fn passed_through(&self) -> Vec<&str> {
        if let Bridge::Llvm(rest) = &self.bridge { rest.passed_through().collect() } else { Vec::new() }
    }

    /// Has the functions of an LLVM module written as they came, but for those that `is_kept` names.
    pub fn restore_all_but(&mut self, is_kept: impl Fn(&str) -> bool) {
        if let Bridge::Llvm(rest) = &mut self.bridge {
            rest.restore(&mut self.module, |name| !is_kept(name));
        }
    }

    /// The machine that an LLVM module names for `func`.
    pub fn target(&self, func: &Function, backend: Backend) -> Option<Target> {
        let Bridge::Llvm(rest) = &self.bridge else { return None };
        let processor = rest.processor(&self.module, func)?;
        Some(Target::for_cpu(
            backend,
            Architecture::from_triple(processor.triple),
            processor.cpu,
            processor.features,
        ))
    }

    /// The place in the source program, and then those of the calls that it was inlined at.
    pub fn frames(&self, payload: Payload) -> impl Iterator<Item = Location> {
        /// Malformed metadata can form a cycle.
        const MAX_FRAMES: usize = 64;
        let llvm = if let Bridge::Llvm(rest) = &self.bridge { Some(rest) } else { None };
        let frames =
            std::iter::successors(Some(payload), move |&inner| llvm?.inlined_at(inner)).take(MAX_FRAMES);
        frames.filter_map(move |frame| llvm?.position(frame)).filter(|location| location.line > 0)
    }

    pub fn check_conversion(&self, to: Format) -> Result {
        match (self.source.format, to) {
            (_, Format::Lw)
            | (Format::Ll | Format::Lw, Format::Ll | Format::Bc)
            | (Format::Clif, Format::Clif) => Ok(()),
            (from, _) => Err(Failure::usage(format_args!("{from} input cannot be written as {to}"))),
        }
    }

    pub fn write(&self, path: &Path, format: Format) -> Result {
        match format {
            Format::Ll => output::to_path(path, |out| self.write_llvm(out)),
            Format::Bc => {
                let mut text = Vec::new();
                self.write_llvm(&mut text)?;
                let bitcode = tools::assemble(&text)?;
                output::to_path(path, |out| out.write_all(&bitcode))
            }
            #[cfg(feature = "cranelift")]
            Format::Clif if let Some(file) = self.to_clif()? => {
                output::to_path(path, |out| write!(out, "{file}"))
            }
            _ => output::to_path(path, |out| write!(out, "{}", self.module)),
        }
    }

    /// How the module meets the linker and foreign code, as far as the input says.
    #[cfg(feature = "cranelift")]
    pub fn interface(&self) -> Result<loopwright_ir::native::Interface> {
        let Bridge::Llvm(rest) = &self.bridge else { return Ok(Default::default()) };
        let described = loopwright_llvm::interface(&self.source.text, &self.module, rest);
        described.map_err(|error| self.source.error(error.offset, error))
    }

    /// Spells out, for the interpreter, what the import of Cranelift IR keeps from the passes.
    #[cfg(feature = "cranelift")]
    pub fn make_runnable(&mut self) {
        if let Bridge::Cranelift(file, imported) = &self.bridge {
            file.make_runnable(&mut self.module, imported);
        }
    }

    fn write_llvm(&self, mut out: &mut dyn io::Write) -> io::Result<()> {
        let fresh = loopwright_llvm::Source::default();
        let rest = if let Bridge::Llvm(rest) = &self.bridge { rest } else { &fresh };
        match loopwright_llvm::write(&self.module, rest, &mut out) {
            Err(WriteError::Io(error)) => Err(error),
            other => other.map_err(io::Error::other),
        }
    }

    /// The input with its functions as they are now, if it was Cranelift IR.
    #[cfg(feature = "cranelift")]
    pub fn to_clif(&self) -> Result<Option<ClifFile>> {
        let Bridge::Cranelift(file, imported) = &self.bridge else { return Ok(None) };
        file.export(&self.module, imported).map(Some).map_err(|error| self.source.cranelift_error(error))
    }
}

/// The error for a function that `input` lacks. It names the closest of the `known` ones.
pub fn no_such_function(input: &str, name: &str, known: impl Iterator<Item = String>) -> Failure {
    let bare = name.trim_start_matches(['@', '%']);
    let likeness = |path: &str| {
        strsim::jaro(bare, path).max(strsim::jaro(bare, path.rsplit("::").next().unwrap_or_default()))
    };
    let nearest = known.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = nearest.map(|name| format!("; the closest is `{name}`")).unwrap_or_default();
    Failure::usage(format_args!("{input} defines no function `{name}`{hint}"))
}
