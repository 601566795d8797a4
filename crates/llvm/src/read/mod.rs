//! The reader. It outlines the module, reads what each symbol is, and then reads the bodies.

mod address;
mod age;
mod aggregates;
mod attributes;
mod body;
mod calls;
mod constants;
mod edges;
mod insts;
mod intrinsics;
mod mathematics;
mod native;
mod notes;
mod outline;
mod parallel;
mod symbols;
mod types;

pub use native::interface;
pub(crate) use notes::skip_node;

use crate::MAX_INPUT;
use crate::error::{ReadError, Result};
use crate::layout::DataLayout;
use crate::lexer::{Kind, Lexer, Name};
use crate::source::{Extras, Source, Table};
use crate::types::Types;
use loopwright_ir::{Block, Function, Globals, Module, Payload, Symbol, Traits};
use outline::{Entity, Outline};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

/// Reads and verifies a module of LLVM IR, given as text or as the bytes of a file.
///
/// The [`Source`] holds what the module does not, and is needed to [`write`](crate::write()) it. If the input names
/// neither a data layout nor a target, the offsets that differ between targets stay opaque.
pub fn read<'a>(input: &'a (impl AsRef<[u8]> + ?Sized)) -> Result<(Module, Source<'a>), ReadError> {
    read_for(input, "")
}

/// Like [`read()`], for a caller that runs or compiles the module itself: an input that names no target is for
/// `triple`.
pub fn read_for<'a>(
    input: &'a (impl AsRef<[u8]> + ?Sized),
    triple: &str,
) -> Result<(Module, Source<'a>), ReadError> {
    let text = as_text(input.as_ref())?;
    read_text(text, triple).map_err(|error| age::explain(error, text))
}

fn as_text(bytes: &[u8]) -> Result<&str> {
    if bytes.starts_with(b"BC\xc0\xde") || bytes.starts_with(b"\xde\xc0\x17\x0b") {
        return Err(ReadError::new(0, "this is LLVM bitcode; turn it into text with `llvm-dis`"));
    }
    if bytes.len() > MAX_INPUT {
        return Err(ReadError::new(0, format!("the input is longer than {MAX_INPUT} bytes")));
    }
    if let Some(offset) = memchr::memchr(0, bytes) {
        return Err(ReadError::new(offset, "the input is not text: it has a zero byte"));
    }
    str::from_utf8(bytes).map_err(|error| ReadError::new(error.valid_up_to(), "the input is not UTF-8"))
}

fn read_text<'a>(text: &'a str, default_triple: &str) -> Result<(Module, Source<'a>)> {
    let start = text.len() - text.trim_start_matches('\u{feff}').len();
    let mut outline = Outline::new(text, start)?;
    let entities = std::mem::take(&mut outline.entities);
    let triple = if outline.triple.is_empty() { default_triple } else { outline.triple };
    let layout = DataLayout::of_module(outline.layout.take(), triple);
    let mut reader = Reader::new(text, &mut outline, layout)?;
    for (entity, range) in &entities {
        if !matches!(entity, Entity::UseListOrder) {
            reader.declare(Lexer::at(text, range.start))?;
        }
    }
    let mut jobs = Vec::new();
    for (entity, range) in &entities {
        match *entity {
            Entity::Variable => reader.variable(range.clone())?,
            Entity::Declaration => drop(reader.header(range.clone())?),
            Entity::Definition(brace) => jobs.push((reader.header(range.start..brace)?, brace..range.end)),
            Entity::UseListOrder => {}
        }
    }
    // The members of a comdat stay or go together.
    for &member in reader.comdats.values().filter(|members| members.len() > 1).flatten().flatten() {
        reader.globals[member].hidden_uses = true;
    }
    outline.naming_nodes.iter().for_each(|node| reader.note_hidden_uses(node));

    let mut module = Module::default();
    let (mut bodies, mut copied) = (parallel::read_bodies(&mut reader, &jobs)?.into_iter().zip(&jobs), start);
    for (entity, range) in entities {
        let definition = match entity {
            Entity::Definition(_) => {
                let Some((body, (header, _))) = bodies.next() else { break };
                let symbol = header.definition.symbol;
                let Some((func, definition)) = body else {
                    reader.note_hidden_uses(&text[range]);
                    reader.source.passed_through.push(reader.globals[symbol].name.clone());
                    continue;
                };
                module.functions.push(func);
                Some(definition)
            }
            Entity::UseListOrder => None,
            Entity::Variable | Entity::Declaration => continue,
        };
        reader.source.trailing.push(&text[copied..range.start]);
        copied = range.end;
        if let Some(mut definition) = definition {
            definition.text = &text[range];
            definition.preceding = std::mem::take(&mut reader.source.trailing);
            reader.source.definitions.push(definition);
        }
    }
    reader.source.trailing.push(&text[copied..]);
    reader.mark_taken_addresses(&mut module.functions);
    reader.keep_unchanging_copies(&module.functions);
    for (symbol, traits) in std::mem::take(&mut reader.restricted) {
        reader.restrict(symbol, traits);
    }

    let invalid = module.functions.par_iter().find_map_first(|func| loopwright_ir::verify(func).err());
    if let Some(error) = invalid {
        return Err(ReadError::new(error.offset as usize, error.to_string()));
    }
    module.globals = reader.globals;
    reader.source.triple = outline.triple;
    reader.source.types.describe_vectors(&mut module.globals);
    Ok((module, reader.source))
}

/// The state that the whole module shares.
#[derive(Clone)]
struct Reader<'a> {
    text: &'a str,
    source: Source<'a>,
    globals: Globals,
    symbols: FxHashMap<Name<'a>, Symbol>,
    /// By symbol.
    signatures: Vec<symbols::Signature<'a>>,
    named_types: FxHashMap<Name<'a>, types::NamedType>,
    groups: FxHashMap<Option<u32>, attributes::Group<'a>>,
    texts: FxHashMap<Box<str>, Payload>,
    extras: FxHashMap<Extras, Payload>,
    cache: notes::Cache,
    /// The functions whose bodies must not be inlined, and what else each of them asks.
    restricted: Vec<(Symbol, Traits)>,
    /// The operands of each `blockaddress`.
    taken_addresses: FxHashSet<(Symbol, Name<'a>)>,
    /// The members of each comdat: functions, and nothing for a variable.
    comdats: FxHashMap<Name<'a>, SmallVec<[Option<Symbol>; 1]>>,
    /// Whether another library may replace any definition that is not `dso_local`.
    interposition: bool,
    /// Whether no function of the module may be changed.
    is_left_alone: bool,
    /// How many types or constants enclose the one that is being read.
    depth: usize,
    /// How many more zeros than usual an initializer may spell out.
    gap_allowance: u64,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, outline: &mut Outline<'a>, layout: DataLayout) -> Result<Self> {
        // An unfamiliar target may have pointers of any width, and either byte order.
        let is_left_alone = outline.awaits_gcov || (!layout.is_known && !outline.triple.is_empty());
        let mut globals = Module::new(layout.pointer(0).bits as u32).globals;
        globals.set_big_endian(layout.big_endian);
        let mut metadata = std::mem::take(&mut outline.metadata);
        metadata.find_twins(&outline.labelled_tuples);
        let interposition = metadata.has_module_flag(&outline.module_flags, "SemanticInterposition");
        let groups = outline.groups.iter().filter_map(|&(name, _)| attributes::group_number(name));
        let group_bound = groups.max().map_or(0, |last| u64::from(last) + 1);
        let mut reader = Self {
            text,
            source: Source { types: Types::new(layout), metadata, group_bound, ..Source::default() },
            globals,
            symbols: FxHashMap::default(),
            signatures: Vec::new(),
            named_types: FxHashMap::default(),
            groups: FxHashMap::default(),
            texts: FxHashMap::default(),
            extras: FxHashMap::default(),
            cache: notes::Cache::default(),
            restricted: Vec::new(),
            taken_addresses: FxHashSet::default(),
            comdats: outline.variable_comdats.iter().map(|&name| (name, smallvec![None])).collect(),
            interposition,
            is_left_alone,
            depth: 0,
            gap_allowance: 0,
        };
        reader.define_types(&outline.types)?;
        for &(name, brace) in &outline.groups {
            reader.define_group(name, Lexer::at(text, brace))?;
        }
        Ok(reader)
    }

    fn intern(&mut self, text: &str) -> Payload {
        if let Some(&payload) = self.texts.get(text) {
            return payload;
        }
        let payload = Table::Texts.payload(self.source.texts.len());
        self.source.texts.push(text.into());
        self.texts.insert(text.into(), payload);
        payload
    }

    fn intern_unless_empty(&mut self, text: &str) -> Option<Payload> {
        (!text.is_empty()).then(|| self.intern(text))
    }

    fn intern_extras(&mut self, extras: Extras) -> Payload {
        *self.extras.entry(extras).or_insert_with(|| {
            self.source.extras.push(extras);
            Table::Extras.payload(self.source.extras.len() - 1)
        })
    }

    /// Records the symbols and blocks that a piece of copied text names.
    fn note_hidden_uses(&mut self, text: &'a str) {
        if !text.contains('@') {
            return;
        }
        let (mut lex, mut in_address) = (Lexer::new(text), false);
        while lex.kind != Kind::End {
            if lex.kind != Kind::Global {
                in_address = lex.word() == "blockaddress" || (in_address && lex.is(b'('));
                lex.advance();
            } else if let Some(&symbol) = lex.name(Kind::Global).ok().and_then(|name| self.symbols.get(&name))
            {
                self.globals[symbol].hidden_uses = true;
                if in_address && let Ok(block) = lex.peek().name(Kind::Local) {
                    self.taken_addresses.insert((symbol, block));
                }
            }
        }
    }

    fn mark_taken_addresses(&mut self, functions: &mut [Function]) {
        let mut taken: FxHashMap<Symbol, FxHashSet<Name<'a>>> = FxHashMap::default();
        for &(symbol, block) in &self.taken_addresses {
            taken.entry(symbol).or_default().insert(block);
        }
        for func in functions {
            let Some(labels) = taken.get(&func.symbol()) else { continue };
            let is_taken = |&block: &Block| {
                func.block_name(block).is_some_and(|name| {
                    [Name::new(name), Name::quoted(name)].iter().any(|name| labels.contains(name))
                })
            };
            for block in func.blocks().filter(is_taken).collect::<Vec<_>>() {
                func.set_address_taken(block);
            }
            self.source.has_numbered_address |= labels.iter().any(|label| matches!(label, Name::Number(_)));
            self.restrict(func.symbol(), Traits::empty());
        }
    }
}
