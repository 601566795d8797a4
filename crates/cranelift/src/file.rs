//! `.clif` files, as Cranelift's tools save them.

use crate::import::{self, Offsets, Order, Origin};
use crate::{Error, Options, error, export, runnable};
use cranelift_codegen::ir::{Function, Inst};
use cranelift_codegen::settings::Flags;
use cranelift_reader::{IsaSpec, ParseOptions, parse_test};
use loopwright_ir::Module;
use std::borrow::Cow;
use std::fmt;

/// The functions of a `.clif` file. Displaying it keeps all that precedes the first function, and the
/// `; run` and `; print` lines after each. Other comments describe the old code and are dropped.
#[derive(Clone)]
pub struct ClifFile {
    header: String,
    flags: Flags,
    functions: Vec<Function>,
    /// By function.
    commands: Vec<Vec<String>>,
    /// By function.
    offsets: Vec<Offsets>,
}

/// What [`ClifFile::export`] needs to know of an import.
#[derive(Clone, Debug)]
pub struct Imported {
    /// For each function of the module, its index in the file.
    origins: Vec<(usize, Origin)>,
}

impl ClifFile {
    /// Reads and verifies a file. `target` lines are kept and otherwise ignored.
    ///
    /// # Errors
    /// [`Error::Invalid`], with the offset of the line at fault.
    pub fn parse(text: &str) -> Result<Self, Error> {
        // Cranelift ends a comment only at a line feed, and would take such a file for one comment.
        let text = &if text.contains('\n') { Cow::from(text) } else { text.replace('\r', "\n").into() };
        let starts: Vec<usize> =
            [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let start_of = |line: usize| starts.get(line.saturating_sub(1)).copied().unwrap_or(text.len());
        let invalid = |line, message| Error::Invalid { message, offset: Some(start_of(line)) };
        let portable = without_targets(text);
        // The reader has assertions that some malformed texts reach.
        let parsed = error::unless_panicking(|| parse_test(&portable, ParseOptions::default()))
            .ok_or_else(|| invalid(1, "Cranelift's reader failed on this text".to_owned()))?
            .map_err(|error| invalid(error.location.line_number, error.message))?;
        let first = parsed.functions.first().map(|(_, details)| details.location.line_number);
        let mut file = Self {
            header: text[..first.map_or(text.len(), start_of)].to_owned(),
            flags: match parsed.isa_spec {
                IsaSpec::None(flags) => flags,
                IsaSpec::Some(targets) => targets[0].flags().clone(),
            },
            functions: Vec::new(),
            commands: Vec::new(),
            offsets: Vec::new(),
        };
        for (func, details) in parsed.functions {
            if let Some(fault) = error::verify(&func).err().and_then(|errors| errors.0.into_iter().next()) {
                let place = details.map.location(fault.location).unwrap_or(details.location);
                return Err(invalid(place.line_number, fault.message));
            }
            let comments = details.comments.iter().map(|comment| comment.text.trim_end());
            file.commands.push(comments.filter(|text| is_command(text)).map(str::to_owned).collect());
            let mut offsets = Offsets::new();
            for inst in func.layout.blocks().flat_map(|block| func.layout.block_insts(block)) {
                let line = details.map.location(inst.into()).unwrap_or(details.location).line_number;
                let indented = text[start_of(line)..].trim_start();
                offsets[inst] = u32::try_from(text.len() - indented.len()).unwrap_or(0);
            }
            file.offsets.push(offsets);
            file.functions.push(func);
        }
        Ok(file)
    }

    /// The functions, in order.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The `; run` and `; print` lines of the function at `index`.
    pub fn commands(&self, index: usize) -> &[String] {
        self.commands.get(index).map_or(&[], Vec::as_slice)
    }

    /// The byte offset in the text of the first instruction of the function at `index`.
    pub(crate) fn start(&self, index: usize) -> u32 {
        self.offsets[index][Inst::from_u32(0)]
    }

    /// What the `set` lines say.
    pub fn flags(&self) -> &Flags {
        &self.flags
    }

    /// The functions that have a body, as one module. Blocks and values keep their names, and the number of
    /// a location's payload is the source location.
    pub fn import(&self) -> (Module, Imported) {
        let options = Options::new(crate::Level::O0);
        let mut module = Module::new(import::pointer_bits(&self.functions));
        let bodies =
            self.functions.iter().enumerate().filter(|(_, func)| func.layout.entry_block().is_some());
        let origins = bodies
            .map(|(index, func)| {
                (
                    index,
                    import::import(
                        &mut module,
                        func,
                        &Order::new(func),
                        &options,
                        true,
                        &self.offsets[index],
                    ),
                )
            })
            .collect();
        (module, Imported { origins })
    }

    /// The file with the bodies of `module`, which [`import`](Self::import) made of it and passes may have
    /// changed.
    ///
    /// # Errors
    /// If a body cannot be expressed in CLIF.
    ///
    /// # Panics
    /// It may if `module` or `imported` came from another file.
    pub fn export(&self, module: &Module, imported: &Imported) -> Result<Self, Error> {
        let mut file = self.clone();
        for (func, (index, origin)) in module.functions.iter().zip(&imported.origins) {
            file.functions[*index] =
                export::export(func, &self.functions[*index], origin, &mut Default::default())?;
            // The instructions are new, so each takes the place of the function.
            file.offsets[*index] = Offsets::with_default(self.start(*index));
            error::verify_output(&file.functions[*index])?;
        }
        Ok(file)
    }

    /// Prepares `module`, which [`import`](Self::import) made of this file and passes may have changed, for the
    /// interpreter: stack slots, calls and Spectre guards become operations of the IR. A slot starts as zeros.
    /// The module must not be optimized or exported afterwards.
    ///
    /// # Panics
    /// It may if `module` or `imported` came from another file.
    pub fn make_runnable(&self, module: &mut Module, imported: &Imported) {
        runnable::resolve(module, imported.origins.iter().map(|&(index, _)| &self.functions[index]));
    }
}

/// The reader rejects some headers unless Cranelift is built with the back ends that they name.
fn without_targets(text: &str) -> String {
    let is_target = |line: &str| line.split_whitespace().next() == Some("target");
    text.lines().flat_map(|line| [if is_target(line) { "" } else { line }, "\n"]).collect()
}

/// Cranelift's writer leaves out the dynamic vector types, and spells their uses as its reader does not.
fn readable(func: &Function) -> String {
    let mut text = func.to_string();
    for (name, data) in func.dfg.dynamic_types.iter().rev() {
        if let Some(ty) = data.concrete() {
            text = text
                .replace(&format!("{ty:?}"), &name.to_string())
                .replace(&ty.to_string(), &name.to_string());
        }
        text = text.replacen(
            '\n',
            &format!("\n    {name} = {}*{}\n", data.base_vector_ty, data.dynamic_scale),
            1,
        );
    }
    text
}

fn is_command(comment: &str) -> bool {
    let word = comment.trim_start_matches([';', ' ']).split([':', ' ']).next();
    matches!(word, Some("run" | "print"))
}

impl fmt::Display for ClifFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.header)?;
        for (index, (func, commands)) in self.functions.iter().zip(&self.commands).enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "\n" }, readable(func))?;
            commands.iter().try_for_each(|command| writeln!(f, "{command}"))?;
        }
        Ok(())
    }
}

impl fmt::Debug for ClifFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
