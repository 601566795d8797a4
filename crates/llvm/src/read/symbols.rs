//! Reading what each symbol is: variables, aliases and the headers of functions.

use super::Reader;
use super::attributes::{Behaviour, Group, group_number};
use super::constants::skip_constant;
use super::intrinsics::{self, Intrinsic};
use super::mathematics;
use super::outline::comdat_name;
use crate::error::Result;
use crate::lexer::{Kind, Lexer, Name};
use crate::source::{Definition, HOLE};
use crate::types::{Shape, Ty};
use loopwright_ir::{
    Callable, Data, Effects, Flags, Initializer, Linkage, Symbol, SymbolData, SymbolKind, Traits,
};
use std::ops::Range;

/// What a call needs to know of the symbol that it calls.
#[derive(Clone, Copy, Default)]
pub(super) struct Signature<'a> {
    pub ty: Option<Ty>,
    pub convention: &'a str,
    pub behaviour: Behaviour,
    pub intrinsic: Option<Intrinsic>,
    /// Whether an operand can make a call volatile.
    pub may_be_volatile: bool,
    /// The flags of a call, if it is a function of the mathematical library.
    pub mathematics: Flags,
}

pub(super) struct Header<'a> {
    pub definition: Definition<'a>,
    pub result: Ty,
    /// Each with its offset.
    pub params: Vec<(Ty, Option<Name<'a>>, usize)>,
    /// The positions of those that are tied to the way in which they are passed.
    pub pinned_params: Vec<usize>,
}

impl<'a> Reader<'a> {
    /// Adds the first symbol that `lex` comes to.
    pub(super) fn declare(&mut self, mut lex: Lexer<'a>) -> Result<Symbol> {
        while lex.kind != Kind::Global {
            lex.skip()?;
        }
        let at = lex;
        let name = lex.name(Kind::Global)?;
        let unknown = |name: &str| SymbolData::new(name, SymbolKind::Unknown);
        let data = name.as_intrinsic().map_or_else(|| name.with_text(unknown), |name| unknown(&name));
        let symbol = self.globals.declare(data);
        if self.symbols.insert(name, symbol).is_some() {
            return Err(at.error(format!("@{name} is defined twice")));
        }
        self.source.spellings.push(at.text());
        let name = &self.globals[symbol].name;
        let (intrinsic, may_be_volatile) = (Intrinsic::named(name), intrinsics::may_be_volatile(name));
        self.signatures.push(Signature { intrinsic, may_be_volatile, ..Signature::default() });
        Ok(symbol)
    }

    pub(super) fn declare_intrinsic(&mut self, lex: Lexer<'a>) -> Result<Symbol> {
        let symbol = self.declare(lex)?;
        self.set_behaviour(symbol, Behaviour::default());
        self.globals[symbol].kind = SymbolKind::Function(Callable::default());
        Ok(symbol)
    }

    fn set_behaviour(&mut self, symbol: Symbol, stated: Behaviour) {
        let signature = &mut self.signatures[symbol.index()];
        signature.behaviour = match self.globals[symbol].name.strip_prefix("llvm.") {
            Some(name) => intrinsics::behaviour(name, signature.intrinsic.is_some(), stated),
            None => stated,
        };
    }

    /// Forbids inlining a function, and gives it these further traits.
    pub(super) fn restrict(&mut self, symbol: Symbol, traits: Traits) {
        if let Some(callable) = self.globals[symbol].callable_mut() {
            callable.traits = (callable.traits | traits | Traits::NO_INLINE) - Traits::ALWAYS_INLINE;
        }
    }

    pub(super) fn variable(&mut self, range: Range<usize>) -> Result<()> {
        let lex = &mut Lexer::at(&self.text[..range.end], range.start);
        let symbol = self.symbol(lex)?;
        self.note_hidden_uses(&self.text[lex.start..range.end]);
        lex.expect(b'=')?;
        let is_defined = !matches!(lex.word(), "external" | "extern_weak");
        let is_appending = lex.word() == "appending";
        self.globals[symbol].linkage = self.linkage(lex, is_defined);
        let (mut data, mut is_known) = (Data::default(), !is_appending);
        loop {
            let word = lex.word();
            match word {
                "" => return Err(lex.expected("`global`, `constant`, `alias` or `ifunc`")),
                "externally_initialized" => is_known = false,
                "thread_local" => data.thread_local = true,
                "alias" | "ifunc" => return Ok(()),
                _ => {}
            }
            lex.advance();
            if lex.is(b'(') {
                lex.skip()?;
            } else if matches!(word, "global" | "constant") {
                data.constant = word == "constant";
                break;
            }
        }
        let ty = self.ty(lex)?;
        data.size = self.source.types.settled(ty).map_or(0, |storage| storage.size);
        data.align = self.source.types.align(ty);
        if is_defined {
            let (mut initializer, mut contents) = (Initializer::default(), *lex);
            skip_constant(lex)?;
            if is_known && self.lay_out(&mut contents, ty, 0, &mut initializer)? {
                data.initializer = Some(initializer);
            }
        }
        while lex.kind != Kind::End {
            if lex.eat_word("align") {
                data.align = lex.number()?;
            } else {
                lex.skip()?;
            }
        }
        self.globals[symbol].kind = SymbolKind::Data(data);
        Ok(())
    }

    /// Reads a declaration, or a definition up to its body.
    pub(super) fn header(&mut self, range: Range<usize>) -> Result<Header<'a>> {
        let lex = &mut Lexer::at(&self.text[..range.end], range.start);
        let is_defined = lex.take() == "define";
        while lex.kind == Kind::Meta {
            lex.advance();
            self.node(lex)?;
        }
        let linkage = self.linkage(lex, is_defined);
        let convention = convention(lex)?;
        let returned = self.promises(lex)?.attributes;
        let result = self.ty(lex)?;
        let symbol = self.symbol(lex)?;
        let definition = Definition {
            preceding: Vec::new(),
            text: "",
            symbol,
            header: String::new(),
            attributes_end: 0,
            demands: 0,
            has_personality: false,
            attachments: "",
            subprogram: None,
            revision: 0,
            block_bound: 0,
        };
        let (mut header, mut callable) = (
            Header { definition, result, params: Vec::new(), pinned_params: Vec::new() },
            Callable::default(),
        );
        let copied = self.params(lex, range.start, &mut header, &mut callable)?;
        self.note_hidden_uses(&self.text[lex.start..range.end]);
        let (mut group, attributes_end) = self.header_tail(lex, symbol, &mut callable)?;
        let Header { definition, params, .. } = &mut header;
        definition.attributes_end = definition.header.len() + attributes_end - copied;
        definition.header += lex.since(copied);
        definition.has_personality = callable.personality.is_some();
        let attachments = lex.last_end;
        while lex.kind == Kind::Meta {
            let (kind, node) = (lex.take(), self.node(lex)?);
            definition.subprogram = if kind == "!dbg" { Some(node) } else { definition.subprogram };
            // Inlining would have to move counts from the callee's profile into the caller's.
            if kind == "!prof" {
                callable.traits |= Traits::NO_INLINE;
            }
        }
        if lex.kind != Kind::End {
            return Err(lex.expected("an attribute of the function"));
        }
        definition.attachments = lex.since(attachments);

        let variadic = callable.traits.contains(Traits::VARIADIC);
        let types: Vec<Ty> = params.iter().map(|param| param.0).collect();
        if !is_defined && !variadic && linkage == Linkage::Exported {
            self.signatures[symbol.index()].mathematics =
                mathematics::flags(&self.globals[symbol].name, result, &types);
        }
        let shape = Shape::Function { result, params: types.into_iter().collect(), variadic };
        // These two describe the body. On a call they would override what the other side says.
        group.behaviour.flags -= Flags::NO_INLINE | Flags::ALWAYS_INLINE;
        self.set_behaviour(symbol, group.behaviour);
        for demand in group.demands {
            match self.source.demands.bit(demand) {
                Some(bit) => definition.demands |= bit,
                None => group.target += demand.spelling,
            }
        }
        let signature = &mut self.signatures[symbol.index()];
        (signature.ty, signature.convention) = (Some(self.source.types.intern(shape)), convention);
        callable.effects = signature.behaviour.effects();
        callable.effects.set(Effects::UNIQUE, returned.noalias);
        callable.traits |= group.behaviour.traits;
        callable.target = self.intern_unless_empty(&group.target);
        self.source.conventions.extend((!convention.is_empty()).then_some((symbol, convention)));
        if self.globals[symbol].name.starts_with("llvm.") {
            self.source.intrinsics.insert(self.globals[symbol].name.clone(), params.len());
            // Those that return a pointer, such as `llvm.coro.promise`, may derive it from one that they are
            // declared not to capture.
            if matches!(self.source.types[result].shape, Shape::Pointer(_)) {
                callable.params.clear();
            }
        }
        if self.is_left_alone && is_defined {
            callable.traits |= Traits::NO_OPTIMIZE | Traits::NO_INLINE;
        }
        (self.globals[symbol].kind, self.globals[symbol].linkage) = (SymbolKind::Function(callable), linkage);
        Ok(header)
    }

    /// Takes the linkage and the visibility of a function or a variable.
    fn linkage(&self, lex: &mut Lexer<'a>, is_defined: bool) -> Linkage {
        let stated = named_linkage(lex.word()).inspect(|_| lex.advance()).unwrap_or(Linkage::Exported);
        let mut is_local = stated == Linkage::Internal;
        while let word @ ("dso_local" | "dso_preemptable" | "default" | "hidden" | "protected" | "dllimport"
        | "dllexport") = lex.word()
        {
            is_local |= matches!(word, "dso_local" | "hidden" | "protected");
            lex.advance();
        }
        if self.interposition && is_defined && !is_local { Linkage::Replaceable } else { stated }
    }

    /// Takes the parameters, and copies the header from `copied` up to the last one. Returns how far that is.
    fn params(
        &mut self,
        lex: &mut Lexer<'a>,
        mut copied: usize,
        header: &mut Header<'a>,
        callable: &mut Callable,
    ) -> Result<usize> {
        lex.expect(b'(')?;
        while lex.next_item(header.params.is_empty(), b')')? {
            if lex.eat_word("...") {
                callable.traits |= Traits::VARIADIC;
                lex.expect(b')')?;
                break;
            }
            let (start, ty, promises) = (lex.start, self.ty(lex)?, self.promises(lex)?);
            header.definition.header.extend([lex.since(copied), " ", HOLE.encode_utf8(&mut [0])]);
            let name = (lex.kind == Kind::Local).then(|| lex.name(Kind::Local)).transpose()?;
            copied = lex.last_end;
            header.params.push((ty, name, start));
            let is_copied = promises.attributes.byval.is_some();
            callable.params.push(promises.attributes);
            header.pinned_params.extend(promises.pinned.then_some(header.params.len() - 1));
            // Inlining copies a `byval` argument into an `alloca` of the default address space.
            let is_copied_elsewhere =
                is_copied && (ty != Ty::PTR || self.source.types.layout.stack_space != 0);
            if promises.pinned || is_copied_elsewhere {
                callable.traits |= Traits::NO_INLINE;
            }
        }
        Ok(copied)
    }

    /// Takes what stands between the parameters and the metadata. Returns the attributes, and where they end.
    fn header_tail(
        &mut self,
        lex: &mut Lexer<'a>,
        symbol: Symbol,
        callable: &mut Callable,
    ) -> Result<(Group<'a>, usize)> {
        let (mut group, mut end) = (Group::default(), lex.last_end);
        loop {
            match (lex.kind, lex.word()) {
                (Kind::Hash, _) => {
                    self.groups
                        .get(&group_number(lex.take()))
                        .into_iter()
                        .for_each(|named| group.include(named));
                    end = lex.last_end;
                }
                (_, word @ ("prefix" | "prologue" | "personality")) => {
                    lex.advance();
                    let start = lex.start;
                    self.ty(lex)?;
                    skip_constant(lex)?;
                    if word == "personality" {
                        callable.personality = Some(self.intern(lex.since(start)));
                    } else {
                        callable.traits |= Traits::NO_INLINE;
                    }
                }
                (_, word @ ("section" | "partition" | "align" | "gc")) => {
                    lex.advance();
                    lex.skip()?;
                    if word == "gc" {
                        callable.traits |= Traits::NO_INLINE;
                    }
                }
                (Kind::Word | Kind::String, word) => {
                    if word == "comdat" {
                        let name = comdat_name(*lex, self.source.spellings[symbol.index()]);
                        self.comdats.entry(name).or_default().push(Some(symbol));
                    }
                    group.add(lex)?;
                    end = if word == "comdat" { end } else { lex.last_end };
                }
                _ => return Ok((group, end)),
            }
        }
    }
}

fn named_linkage(word: &str) -> Option<Linkage> {
    Some(match word {
        "private" | "internal" => Linkage::Internal,
        "external" | "appending" => Linkage::Exported,
        "weak_odr" => Linkage::Equivalent,
        "linkonce_odr" | "available_externally" => Linkage::Discardable,
        "linkonce" | "weak" | "common" | "extern_weak" => Linkage::Replaceable,
        _ => return None,
    })
}

/// Takes a calling convention, if there is one. That of C is the empty text.
pub(super) fn convention<'a>(lex: &mut Lexer<'a>) -> Result<&'a str> {
    let (start, word) = (lex.start, lex.word());
    let families = ["amdgpu_", "ptx_", "spir_", "riscv_", "aarch64_", "intel_ocl", "cc"];
    if word.ends_with("cc") || families.iter().any(|family| word.starts_with(family)) {
        lex.advance();
        if word == "cc" || lex.is(b'(') {
            lex.skip()?;
        }
    }
    Ok(if word == "ccc" { "" } else { lex.since(start) })
}
