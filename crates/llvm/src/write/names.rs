//! Choosing a unique name or number for each block and value that is written.

use super::insts::{Scaled, temporaries};
use super::legalize::{returns_structure, unwinds_from};
use crate::lexer::{Name, is_name_byte};
use loopwright_ir::{Block, Function, Inst, Op, Value};
use rustc_hash::FxHashMap;

/// Precedes the number of a block whose address is taken.
pub(super) const ADDRESS_PREFIX: &str = "address.taken.";

/// LLVM cuts a local name off after 1,024 bytes, so a longer one than this could lose its suffix.
const MAX_SUFFIXED: usize = 1024 - ".4294967295".len();

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Label<'f> {
    /// The value is not written.
    None,
    Number(u32),
    /// The input's name, and a suffix for a copy.
    Name(&'f str, Option<u32>),
    /// A numbered block whose address is taken.
    Address(u32),
}

impl Label<'_> {
    pub(super) fn push(self, out: &mut String, sigil: impl Into<Option<char>>) {
        match self {
            Self::None => out.push_str("poison"),
            Self::Name(name, suffix) => push_name(out, sigil, name, suffix),
            Self::Number(number) | Self::Address(number) => {
                out.extend(sigil.into());
                if matches!(self, Self::Address(_)) {
                    out.push_str(ADDRESS_PREFIX);
                }
                out.push_str(itoa::Buffer::new().format(number));
            }
        }
    }
}

pub(super) fn push_name(out: &mut String, sigil: impl Into<Option<char>>, name: &str, suffix: Option<u32>) {
    let is_bare = name.bytes().all(is_name_byte) && !name.starts_with(|first: char| first.is_ascii_digit());
    out.extend(sigil.into());
    if is_bare {
        out.push_str(name);
    } else {
        out.push('"');
        out.push_str(&name.replace('"', "\\22"));
    }
    if let Some(suffix) = suffix {
        out.push('.');
        out.push_str(itoa::Buffer::new().format(suffix));
    }
    if !is_bare {
        out.push('"');
    }
}

pub(super) struct Names<'f> {
    values: Vec<Label<'f>>,
    blocks: Vec<Label<'f>>,
    /// The first number of each instruction that is written as several.
    temporaries: FxHashMap<Inst, u32>,
    /// The value of each landing block's `landingpad`.
    pads: FxHashMap<Block, Label<'f>>,
}

struct Chooser<'f> {
    next_number: u32,
    /// For each name of the function, how often it has been given out.
    counts: FxHashMap<Name<'f>, u32>,
    candidate: String,
}

fn is_number(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_digit())
}

impl<'f> Chooser<'f> {
    fn choose(&mut self, wish: Option<&'f str>) -> Label<'f> {
        let Some(name) = wish.filter(|name| !is_number(name)) else {
            self.next_number += 1;
            return Label::Number(self.next_number - 1);
        };
        loop {
            let count = self.counts.entry(Name::quoted(name)).or_default();
            let suffix = std::mem::replace(count, *count + 1);
            if suffix == 0 {
                return Label::Name(name, None);
            } else if name.len() > MAX_SUFFIXED {
                return self.choose(None);
            }
            self.candidate.clear();
            self.candidate.extend([name, ".", itoa::Buffer::new().format(suffix)]);
            // The table outlives the candidate, so it is looked at with the shorter lifetime.
            let counts: &FxHashMap<Name<'_>, u32> = &self.counts;
            if !counts.contains_key(&Name::quoted(&self.candidate)) {
                return Label::Name(name, Some(suffix));
            }
        }
    }
}

impl<'f> Names<'f> {
    pub(super) fn new(func: &'f Function, order: &[Block]) -> Self {
        let mut names = Self {
            values: vec![Label::None; func.value_bound()],
            blocks: vec![Label::None; func.block_bound()],
            temporaries: FxHashMap::default(),
            pads: FxHashMap::default(),
        };
        let value_names = (0..func.value_bound()).map(|index| func.value_name(Value::new(index)));
        let all = value_names.chain(order.iter().map(|&block| func.block_name(block))).flatten();
        let counts = all.filter(|name| !is_number(name)).map(|name| (Name::quoted(name), 0)).collect();
        let mut chooser = Chooser { next_number: 0, counts, candidate: String::new() };
        for &block in order.iter().filter(|&&block| func.is_address_taken(block)) {
            names.blocks[block.index()] = match func.block_name(block).map(|name| (name, name.parse())) {
                Some((_, Ok(number))) => Label::Address(number),
                Some((name, _)) if !is_number(name) => chooser.choose(Some(name)),
                _ => Label::None,
            };
        }
        for &param in func.params(func.entry()) {
            names.values[param.index()] = chooser.choose(func.value_name(param));
        }
        let mut returned = Vec::new();
        for &block in order {
            if names.blocks[block.index()] == Label::None {
                names.blocks[block.index()] = chooser.choose(func.block_name(block));
            }
            names.name_params(func, block, &mut chooser, &mut returned);
            for inst in func.insts(block).filter(|&inst| !Scaled::absorbs(func, inst)) {
                let count = temporaries(func, inst);
                if count > 0 {
                    names.temporaries.insert(inst, chooser.next_number);
                    chooser.next_number += count;
                }
                // Of an invoke's results, only a lone one that it returns has a name of its own.
                let all = func.results(inst).len();
                let named = if matches!(func.op(inst), Op::Invoke(..)) { usize::from(all == 2) } else { all };
                for result in func.results(inst).take(named) {
                    names.values[result.index()] = chooser.choose(func.value_name(result));
                }
            }
        }
        for (param, result) in returned {
            names.values[param.index()] = names.values[result.index()];
        }
        names
    }

    fn name_params(
        &mut self,
        func: &'f Function,
        block: Block,
        chooser: &mut Chooser<'f>,
        returned: &mut Vec<(Value, Value)>,
    ) {
        let Some(&edge) = func.incoming(block).first() else { return };
        let is_pad = unwinds_from(func, edge).is_some();
        let mut received = Vec::new();
        for (index, &param) in func.params(block).iter().enumerate() {
            if is_phi(func, block, index) {
                self.values[param.index()] = chooser.choose(func.value_name(param));
            } else {
                received.push((param, func.edge_args(edge)[index]));
            }
        }
        if is_pad {
            let label = chooser.choose(received.first().and_then(|&(param, _)| func.value_name(param)));
            received.iter().for_each(|(param, _)| self.values[param.index()] = label);
            self.pads.insert(block, label);
        } else if returns_structure(func, edge).is_some() {
            received
                .iter()
                .for_each(|&(param, _)| self.values[param.index()] = chooser.choose(func.value_name(param)));
        } else {
            returned.extend(received);
        }
    }

    pub(super) fn value(&self, value: Value) -> Label<'f> {
        self.values[value.index()]
    }

    pub(super) fn block(&self, block: Block) -> Label<'f> {
        self.blocks[block.index()]
    }

    pub(super) fn temporary(&self, inst: Inst, index: u32) -> Label<'f> {
        self.temporaries.get(&inst).map_or(Label::None, |first| Label::Number(first + index))
    }

    pub(super) fn pad(&self, block: Block) -> Option<Label<'f>> {
        self.pads.get(&block).copied()
    }
}

/// Whether a parameter is written as a phi. The others are an exception, the result of the one invoke
/// that returns to the block, or poison in a block that nothing enters.
pub(super) fn is_phi(func: &Function, block: Block, index: usize) -> bool {
    let incoming = func.incoming(block);
    incoming.first().is_some_and(|&edge| {
        !func.is_edge_result(func.edge_args(edge)[index])
            || (incoming.len() > 1 && unwinds_from(func, edge).is_none())
    })
}
