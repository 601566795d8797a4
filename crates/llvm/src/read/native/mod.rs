//! Reading what a code generator needs and no pass does: how symbols link, and how calls pass their values.
//!
//! The writer copies all this as text, so the reader skips it. Here each word must be on a list of what is
//! understood, and any other becomes an obstacle.

mod passing;
mod symbols;

use super::Reader;
use super::outline::{Entity, Outline};
use crate::error::{ReadError, Result};
use crate::lexer::{Kind, Lexer, unescape};
use crate::source::Source;
use crate::types::Ty;
use loopwright_ir::native::Interface;
use loopwright_ir::{Constant, Function, Module, Type, Value};
use rustc_hash::FxHashMap;

/// The most zeros that are spelt out for all the sparse variables of a module.
const MAX_ZEROS: u64 = 1 << 30;

/// Describes how `module` meets the linker and foreign code. [`read`](crate::read()) has made `module` and
/// `source` of `text`, and passes may have changed the module since.
///
/// # Errors
/// If the text of a symbol or a call is malformed in a part that `read` skips.
///
/// # Panics
/// It may if `module` came from another text.
pub fn interface(text: &str, module: &Module, source: &Source<'_>) -> Result<Interface, ReadError> {
    let start = text.len() - text.trim_start_matches('\u{feff}').len();
    let mut outline = Outline::new(text, start)?;
    let mut entities = std::mem::take(&mut outline.entities);
    entities.retain(|(entity, _)| !matches!(entity, Entity::UseListOrder));
    let groups = outline.groups.iter().map(|&(name, brace)| (name, Lexer::at(text, brace).peek())).collect();
    let reader = Reader::new(text, &mut outline, source.types.layout.clone())?;
    let mut describer = Describer { reader, groups, found: Interface::default() };
    // In this order, the symbols get the handles that they have in the module.
    for (_, range) in &entities {
        describer.reader.declare(Lexer::at(text, range.start))?;
    }
    describer.reader.gap_allowance = MAX_ZEROS;
    let mut kept = Vec::new();
    for (entity, range) in entities {
        let end = if let Entity::Definition(brace) = entity { brace } else { range.end };
        let lex = &mut Lexer::at(&text[..end], range.start);
        match entity {
            Entity::Variable => describer.variable(lex, module, &mut kept)?,
            _ => describer.function(lex)?,
        }
    }
    describer.settle(&kept);
    describer.directives(Lexer::at(text, start))?;
    module.functions.iter().try_for_each(|func| describer.body(func, source))?;
    Ok(describer.found)
}

struct Describer<'a> {
    reader: Reader<'a>,
    /// The first attribute of each group.
    groups: FxHashMap<&'a str, Lexer<'a>>,
    found: Interface,
}

impl<'a> Describer<'a> {
    /// Finds the triple and the module's assembly.
    fn directives(&mut self, mut lex: Lexer<'a>) -> Result<()> {
        while lex.kind != Kind::End {
            let start = lex.start;
            if lex.eat_word("target") {
                if lex.eat_word("triple") && lex.eat(b'=') {
                    self.found.triple = Some((lex.string()?.to_owned(), start));
                }
            } else if lex.eat_word("module") && lex.eat_word("asm") {
                if !is_inert(&String::from_utf8_lossy(&unescape(lex.string()?))) {
                    self.found.obstacle.get_or_insert(("module-level assembly".to_owned(), start));
                }
            } else {
                lex.skip()?;
            }
        }
        Ok(())
    }

    fn body(&mut self, func: &Function, source: &'a Source<'_>) -> Result<()> {
        for inst in func.blocks().flat_map(|block| func.insts(block)).filter(|&inst| func.op(inst).is_call())
        {
            let notes = func.notes(inst);
            let Some(kept) = notes.kept.filter(|kept| !self.found.calls.contains_key(kept)) else { continue };
            let Some(extras) = source.extras(notes.kept, func.op(inst)) else { continue };
            let [prefix, template] = [extras.prefix, extras.template]
                .map(|text| text.and_then(|text| source.text(text)).unwrap_or_default());
            // The texts are pieces of the input, so their own offsets mean nothing.
            let passing = self.call(&mut Lexer::new(prefix), &mut Lexer::new(template));
            self.found.calls.insert(
                kept,
                passing.map_err(|error| ReadError::new(notes.offset as usize, error.to_string()))?,
            );
        }
        for value in (0..func.value_bound()).map(Value::new) {
            let Some(Constant::Opaque(payload)) = func.as_constant(value) else { continue };
            if func.ty(value).bits(func.pointer_bits()) == Some(func.pointer_bits())
                && let Some(text) = source.text(payload).filter(|_| func.ty(value) != Type::F64)
                && let Ok(Some(constant)) = self.reader.cast_constant(&mut Lexer::new(text))
            {
                self.found.constants.insert(payload, constant);
            }
        }
        Ok(())
    }
}

/// Whether assembly adds nothing that a program could tell. The C++ library's headers ask for one symbol in
/// this way, to make the link fail with an old library.
fn is_inert(assembly: &str) -> bool {
    assembly.lines().map(str::trim).all(|line| {
        let words = line.replace([' ', '\t', '"'], "");
        let is_note = line.starts_with(".ident") && !line.contains(';')
            // No stack is executable anyway.
            || matches!(&*words, ".section.note.GNU-stack,,@progbits" | ".section.note.GNU-stack,,%progbits")
            || matches!(line, ".previous" | ".text");
        line.is_empty() || line.starts_with('#') || is_note || line == ".globl _ZSt21ios_base_library_initv"
    })
}

impl<'a> Reader<'a> {
    /// Takes a cast between a pointer and an integer of its width, or a `getelementptr`, if it comes to a number or an address.
    pub(super) fn cast_constant(&mut self, lex: &mut Lexer<'a>) -> Result<Option<Constant>> {
        let (mut inside, mut depth) = (*lex, 0);
        // The address of a C++ vtable is opaque to the passes only for its promise, `inrange`.
        if inside.eat_word("getelementptr") {
            super::insts::flags(&mut inside);
            if inside.eat_word("inrange") {
                inside.skip()?;
            }
            let address = self.nested(lex.start, |reader| reader.constant_address(&mut inside))?;
            return Ok(address.inspect(|_| *lex = inside));
        }
        let mut ty = Ty::PTR;
        let is_word = |reader: &Self, ty: Ty| {
            let bits = reader.globals.pointer_bits();
            matches!(reader.source.types[ty].ir, Type::Ptr)
                || reader.source.types[ty].ir.int_width() == Some(bits)
        };
        while matches!(inside.word(), "ptrtoint" | "ptrtoaddr" | "inttoptr") {
            inside.advance();
            inside.expect(b'(')?;
            (ty, depth) = (self.ty(&mut inside)?, depth + 1);
            // `inttoptr` extends a narrow number with zeros, as its bits are held.
            let is_narrow_number = inside.kind == Kind::Number
                && self.source.types[ty]
                    .ir
                    .int_width()
                    .is_some_and(|width| width < self.globals.pointer_bits());
            if !is_word(self, ty) && !is_narrow_number {
                return Ok(None);
            }
        }
        let Some(constant) =
            (depth > 0).then(|| self.modelled_constant(&mut inside, ty)).transpose()?.flatten()
        else {
            return Ok(None);
        };
        for _ in 0..depth {
            inside.expect_word("to")?;
            let to = self.ty(&mut inside)?;
            inside.expect(b')')?;
            if !is_word(self, to) {
                return Ok(None);
            }
        }
        *lex = inside;
        Ok(Some(constant))
    }
}

/// Takes a float of a format that the IR does not model, as the bits that lie in memory.
pub(super) fn other_float(lex: &mut Lexer<'_>, size: u64) -> Option<Constant> {
    let (format, digits) =
        lex.text().strip_prefix("0x").filter(|_| lex.kind == Kind::Number)?.split_at_checked(1)?;
    let bits = u128::from_str_radix(digits, 16).ok().filter(|_| digits.len() as u64 == 2 * size)?;
    let bits = match format {
        "H" | "R" | "K" => bits,
        // The low half is written first.
        "L" if size == 16 => bits.rotate_left(64),
        _ => return None,
    };
    lex.advance();
    Some(Constant::Bits(bits))
}
