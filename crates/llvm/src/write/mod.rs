//! The writer. It copies the text around the functions, and writes the bodies in parallel.

mod calls;
mod function;
mod insts;
mod legalize;
mod locations;
mod names;
mod nodes;
mod symbols;
mod vectors;

use crate::debug_calls;
use crate::error::WriteError;
use crate::lexer::{Kind, Lexer};
use crate::source::{Definition, Source};
use function::Written;
use loopwright_ir::{Function, Module};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// How many bodies are turned into text at once.
const BATCH: usize = 64;

/// Writes `module` as LLVM IR. `source` is what [`read`](crate::read()) returned with it, or the default
/// for a module that came from elsewhere. The text is written in many small pieces, so buffer `out`.
pub fn write(module: &Module, source: &Source<'_>, out: &mut impl Write) -> Result<(), WriteError> {
    let mut bodies: Vec<Option<&Function>> = vec![None; module.globals.symbols().len()];
    for func in &module.functions {
        bodies[func.symbol().index()] = Some(func);
    }
    let read = source
        .definitions
        .iter()
        .map(|definition| (Some(definition), bodies.get(definition.symbol.index()).copied().flatten()));
    let added = module.functions.iter().filter(|func| func.symbol().index() >= source.spellings.len());
    let jobs: Vec<(Option<&Definition<'_>>, Option<&Function>)> =
        read.chain(added.map(|func| (None, Some(func)))).collect();

    let mut output = Output { out, source, next_node: source.metadata.bound, intrinsics: BTreeMap::new() };
    // The input's `source_filename` and `target` lines must stay first.
    let declarations = symbols::declarations(module, source, &bodies)?;
    let (first, last) = if source.trailing.is_empty() { (&*declarations, "") } else { ("", &*declarations) };
    output.text(first)?;
    let spell = |&(definition, func): &(_, Option<&Function>)| {
        (definition, func.map(|func| function::write(func, &module.globals, source, definition)))
    };
    // One batch goes out while the next is spelt.
    let mut ready = Vec::new();
    for batch in jobs.chunks(BATCH).chain([&[][..]]) {
        let mut next = Vec::new();
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| next = batch.par_iter().map(spell).collect());
            ready.into_iter().try_for_each(|(definition, written)| output.definition(definition, written))
        })?;
        ready = next;
    }
    Ok(output.finish(last)?)
}

struct Output<'s, W> {
    out: W,
    source: &'s Source<'s>,
    next_node: u32,
    /// The declarations that the input lacks, by name.
    intrinsics: BTreeMap<String, String>,
}

impl<W: Write> Output<'_, W> {
    /// Blocks are renumbered, so one whose address is taken gets a name instead, wherever it is mentioned.
    fn text(&mut self, text: &str) -> io::Result<()> {
        let mut copied = 0;
        if self.source.has_numbered_address && text.contains("blockaddress") {
            let mut lex = Lexer::new(text);
            while lex.kind != Kind::End {
                if lex.take() != "blockaddress" {
                    continue;
                }
                let (function, label) = (lex.peek(), lex.peek().peek().peek());
                let is_copied =
                    self.source.passed_through().any(|name| function.text().trim_matches(['@', '"']) == name);
                if label.kind == Kind::Local && label.text()[1..].parse::<u32>().is_ok() && !is_copied {
                    write!(self.out, "{}{}", &text[copied..=label.start], names::ADDRESS_PREFIX)?;
                    copied = label.start + 1;
                }
            }
        }
        self.out.write_all(&text.as_bytes()[copied..])
    }

    /// Copies text of the input, which may hold whole functions.
    fn copy(&mut self, text: &str) -> io::Result<()> {
        // An escape may hide the name, and an intrinsic needs no declaration.
        let may_have_calls = !self.source.passed_through.is_empty() && text.contains("define");
        if may_have_calls && (text.contains(debug_calls::PREFIX) || text.contains("@\"")) {
            self.text(&debug_calls::as_records(text, &self.source.metadata))
        } else {
            self.text(text)
        }
    }

    /// Copies the text ahead of a function, and adds the function unless it is gone.
    fn definition(
        &mut self,
        definition: Option<&Definition<'_>>,
        written: Option<Result<Written, WriteError>>,
    ) -> Result<(), WriteError> {
        for text in definition.map_or(&["\n"][..], |definition| &definition.preceding) {
            self.copy(text)?;
        }
        written.map_or(Ok(()), |written| Ok(self.function(written?)?))
    }

    /// Gives the function's new metadata nodes their numbers in the module.
    fn function(&mut self, written: Written) -> io::Result<()> {
        let mut copied = 0;
        for (offset, node) in written.text.references {
            self.text(&written.text.string[copied..offset])?;
            self.out.write_all(itoa::Buffer::new().format(self.next_node + node).as_bytes())?;
            copied = offset;
        }
        self.next_node += written.node_count;
        self.intrinsics.extend(written.intrinsics);
        self.text(&written.text.string[copied..])
    }

    fn finish(mut self, declarations: &str) -> io::Result<()> {
        let source = self.source;
        source.trailing.iter().try_for_each(|text| self.copy(text))?;
        if !source.trailing.last().is_some_and(|text| text.ends_with('\n')) {
            writeln!(self.out)?;
        }
        self.text(declarations)?;
        for declaration in self.intrinsics.values() {
            writeln!(self.out, "{declaration}")?;
        }
        for &node in &source.metadata.numbered_by_us {
            writeln!(self.out, "!{node} = {}", source.metadata.text(node).unwrap_or_default())?;
        }
        Ok(())
    }
}
