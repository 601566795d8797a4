//! How variables, aliases and functions link.

use super::super::constants::skip_constant;
use super::Describer;
use super::passing::{is_listed, take_convention};
use crate::error::Result;
use crate::lexer::{Kind, Lexer, unescape};
use crate::types::Ty;
use loopwright_ir::native::{Binding, Linking, Visibility};
use loopwright_ir::{Constant, Initializer, Module, Symbol};

/// What may follow a variable or a function's parameters and changes nothing. The members of a `comdat` are
/// weak or local, so the linker picks one of each without it.
const HINTS: &str = "comdat local_unnamed_addr no_sanitize_address no_sanitize_hwaddress sanitize_address_dyninit \
    unnamed_addr";

/// The longest chain of aliases. Malformed ones can form a cycle.
const MAX_ALIASES: usize = 64;

fn block(linking: &mut Linking, obstacle: impl Into<String>) {
    linking.obstacle.get_or_insert(obstacle.into());
}

/// The text that the inside of quotes stands for.
fn decode(linking: &mut Linking, quoted: &str) -> String {
    String::from_utf8(unescape(quoted)).ok().filter(|text| !text.contains('\0')).unwrap_or_else(|| {
        // No reference to it can be emitted either.
        linking.name.clear();
        block(linking, "a name that is not UTF-8 text");
        String::new()
    })
}

/// Takes the words that say who sees a symbol. Returns whether they make a variable a mere declaration.
fn take_linkage(lex: &mut Lexer<'_>, linking: &mut Linking) -> Result<bool> {
    let (mut is_declaration, mut is_local) = (false, false);
    loop {
        let word = lex.word();
        is_declaration |= matches!(word, "external" | "extern_weak");
        match word {
            "private" | "internal" => linking.binding = Binding::Local,
            "weak" | "weak_odr" | "linkonce" | "linkonce_odr" | "extern_weak" => {
                linking.binding = Binding::Weak
            }
            "common" => linking.binding = Binding::Common,
            "available_externally" => linking.binding = Binding::Elsewhere,
            "hidden" => linking.visibility = Visibility::Hidden,
            "protected" => linking.visibility = Visibility::Protected,
            "dso_local" => is_local = true,
            // The most general model serves for all.
            "thread_local" => linking.thread_local = true,
            "externally_initialized"
            | "external"
            | "default"
            | "dso_preemptable"
            | "unnamed_addr"
            | "local_unnamed_addr"
            | "addrspace" => {}
            "dllimport" | "dllexport" if !cfg!(windows) => {}
            "appending" | "dllimport" | "dllexport" => block(linking, format!("`{word}`")),
            _ => break,
        }
        lex.advance();
        if lex.is(b'(') {
            lex.skip()?;
        }
    }
    linking.is_preemptible =
        !is_local && linking.binding != Binding::Local && linking.visibility == Visibility::Default;
    Ok(is_declaration)
}

impl<'a> Describer<'a> {
    fn name(&mut self, lex: &mut Lexer<'a>, linking: &mut Linking) -> Result<Symbol> {
        let name = decode(linking, lex.text().get(1..).unwrap_or_default().trim_matches('"'));
        // A leading 1 asks for no prefix, which ELF has not anyway.
        linking.name = name.strip_prefix('\u{1}').unwrap_or(&name).to_owned();
        self.reader.symbol(lex)
    }

    /// Describes a variable or an alias. The symbols that `llvm.used` lists are added to `kept`.
    pub(super) fn variable(
        &mut self,
        lex: &mut Lexer<'a>,
        module: &Module,
        kept: &mut Vec<Symbol>,
    ) -> Result<()> {
        let mut linking = Linking::default();
        linking.offset = Some(lex.start);
        let symbol = self.name(lex, &mut linking)?;
        lex.expect(b'=')?;
        let is_declaration = take_linkage(lex, &mut linking)?;
        let (kind, ty) = (lex.take(), self.reader.ty(lex)?);
        let data = module.globals[symbol].data();
        match kind {
            "global" | "constant" if is_declaration => {}
            "global" | "constant" if matches!(linking.name.as_str(), "llvm.used" | "llvm.compiler.used") => {
                while lex.kind != Kind::End {
                    if lex.kind == Kind::Global { kept.push(self.reader.symbol(lex)?) } else { lex.advance() }
                }
            }
            "global" | "constant" => {
                if data.is_none_or(|data| data.initializer.is_none()) {
                    self.contents(*lex, ty, &mut linking)?;
                }
                skip_constant(lex)?;
            }
            "alias" => {
                lex.expect(b',')?;
                lex.eat_word("ptr");
                match self.reader.modelled_constant(lex, Ty::PTR)? {
                    Some(Constant::Address(target, offset)) => linking.alias = Some((target, offset)),
                    _ => block(&mut linking, "an alias of an expression"),
                }
            }
            _ => block(&mut linking, format!("`{kind}`")),
        }
        self.trailer(lex, &mut linking)?;
        self.found.symbols.insert(symbol, linking);
        Ok(())
    }

    /// Lays out an initializer that the passes are not shown, as it is sparse or may be replaced.
    fn contents(&mut self, mut lex: Lexer<'a>, ty: Ty, linking: &mut Linking) -> Result<()> {
        let mut contents = Initializer::default();
        let is_complete = self.reader.lay_out(&mut lex, ty, 0, &mut contents)?;
        self.reader.gap_allowance = self.reader.gap_allowance.saturating_sub(contents.bytes.len() as u64);
        if is_complete {
            linking.contents = Some(contents);
        } else {
            block(linking, "an initializer that is more than bytes and addresses");
        }
        Ok(())
    }

    /// Describes a function from its declaration, or its definition up to the body.
    pub(super) fn function(&mut self, lex: &mut Lexer<'a>) -> Result<()> {
        let mut linking = Linking::default();
        linking.offset = Some(lex.start);
        lex.advance();
        while lex.kind == Kind::Meta {
            lex.advance();
            self.reader.node(lex)?;
        }
        take_linkage(lex, &mut linking)?;
        take_convention(lex, &mut linking.passing)?;
        linking.passing.result = self.mode(lex, &mut linking.passing.obstacle)?;
        self.reader.ty(lex)?;
        let symbol = self.name(lex, &mut linking)?;
        self.params(lex, &mut linking.passing)?;
        self.trailer(lex, &mut linking)?;
        self.found.symbols.insert(symbol, linking);
        Ok(())
    }

    /// Takes the rest of a symbol's text.
    fn trailer(&mut self, lex: &mut Lexer<'a>, linking: &mut Linking) -> Result<()> {
        while lex.kind != Kind::End {
            let word = lex.word();
            if lex.eat(b',') {
                continue;
            } else if lex.eat_word("align") {
                linking.align = lex.number()?;
            } else if lex.eat_word("section") {
                linking.section = Some(decode(linking, lex.string()?)).filter(|name| !name.is_empty());
            } else if lex.eat_word("personality") {
                // It runs only for an `invoke`, which is refused where it stands.
                self.reader.ty(lex)?;
                skip_constant(lex)?;
            } else if lex.kind == Kind::Meta {
                lex.advance();
                self.reader.node(lex)?;
            } else if word == "addrspace" || word == "code_model" || is_listed(HINTS, word) {
                lex.advance();
                if lex.is(b'(') || word == "code_model" {
                    lex.skip()?;
                }
            } else {
                self.attribute(lex, linking)?;
            }
        }
        Ok(())
    }

    /// Marks the `kept` symbols, and points each alias at the end of its chain.
    pub(super) fn settle(&mut self, kept: &[Symbol]) {
        let symbols = &mut self.found.symbols;
        for symbol in kept {
            symbols.entry(*symbol).and_modify(|linking| linking.is_kept = true);
        }
        let next = |&(symbol, offset): &(Symbol, i64)| {
            symbols.get(&symbol)?.alias.map(|(target, more)| (target, offset.wrapping_add(more)))
        };
        let ends: Vec<_> = (symbols.values())
            .map(|linking| {
                let end = std::iter::successors(linking.alias, next).take(MAX_ALIASES).last();
                end.filter(|end| next(end).is_none())
            })
            .collect();
        for (linking, end) in symbols.values_mut().zip(ends) {
            if std::mem::replace(&mut linking.alias, end).is_some() && end.is_none() {
                block(linking, format!("a chain of more than {MAX_ALIASES} aliases"));
            }
        }
    }
}
