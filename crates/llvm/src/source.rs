//! What the reader leaves for the writer: the text that is copied, and the meaning of each payload.

use crate::attribute_rules::Demands;
use crate::metadata::{Metadata, Position};
use crate::types::{Ty, Types};
use loopwright_ir::{Effects, Op, Payload, Symbol};
use rustc_hash::FxHashMap;
use std::mem::{Discriminant, discriminant};

/// Stands for an operand in a template. The input has no such character.
pub(crate) const HOLE: char = '\0';

/// The tables that a payload can point into. Its top bits say which.
#[derive(Clone, Copy)]
pub(crate) enum Table {
    Texts = 1,
    Types,
    Extras,
    /// The index is the number of a metadata node.
    Nodes,
}

impl Table {
    const INDEX_BITS: u32 = 29;
    pub(crate) const CAPACITY: u32 = 1 << Self::INDEX_BITS;

    pub(crate) fn payload(self, index: usize) -> Payload {
        Payload::from_u32((self as u32) << Self::INDEX_BITS | index as u32)
    }

    pub(crate) fn index(self, payload: Payload) -> Option<usize> {
        let bits = payload.as_u32();
        (bits >> Self::INDEX_BITS == self as u32).then_some((bits % Self::CAPACITY) as usize)
    }
}

/// The kind of operation that [`Extras`] were written for. They are void if a transform changes it.
pub(crate) fn family(op: Op) -> Discriminant<Op> {
    discriminant(&if op.is_call() { Op::Call(Effects::empty()) } else { op })
}

/// The parts of an instruction's text that its operation does not determine. Each payload is a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Extras {
    pub family: Discriminant<Op>,
    pub is_notail: bool,
    /// Words before a call's template: its convention, or the promises about its result.
    pub prefix: Option<Payload>,
    /// A call, from the attributes that say how its result is passed.
    pub template: Option<Payload>,
    /// What an `alloca` holds.
    pub allocated: Option<Ty>,
    /// Metadata, each with its leading comma.
    pub attachments: Option<Payload>,
}

impl Extras {
    pub(crate) fn new(op: Op) -> Self {
        Self {
            family: family(op),
            is_notail: false,
            prefix: None,
            template: None,
            allocated: None,
            attachments: None,
        }
    }
}

/// A function whose body was read.
#[derive(Clone, Debug)]
pub(crate) struct Definition<'a> {
    /// The text between the previous definition and this one.
    pub preceding: Vec<&'a str>,
    /// The whole definition, as it was read.
    pub text: &'a str,
    pub symbol: Symbol,
    /// The header up to where a personality stands, with a hole for each parameter's name.
    pub header: String,
    /// Where in the header further attributes can go.
    pub attributes_end: usize,
    /// The demands that its own attributes make.
    pub demands: u64,
    pub has_personality: bool,
    /// The rest of the header, up to the brace.
    pub attachments: &'a str,
    /// The node of its `DISubprogram`.
    pub subprogram: Option<u32>,
    /// The body's revision and block bound as it was read, to tell what transforms have done.
    pub revision: u64,
    pub block_bound: usize,
}

/// All that the IR does not hold of a module. The default serves for a module that did not come from LLVM.
#[derive(Clone, Debug, Default)]
pub struct Source<'a> {
    pub(crate) definitions: Vec<Definition<'a>>,
    /// The text after the last definition.
    pub(crate) trailing: Vec<&'a str>,
    /// How each symbol is spelt, with its sigil.
    pub(crate) spellings: Vec<&'a str>,
    pub(crate) types: Types<'a>,
    pub(crate) metadata: Metadata<'a>,
    pub(crate) texts: Vec<Box<str>>,
    pub(crate) extras: Vec<Extras>,
    /// The number of parameters of each intrinsic that is declared.
    pub(crate) intrinsics: FxHashMap<String, usize>,
    /// The calling convention of each function that does not have C's.
    pub(crate) conventions: FxHashMap<Symbol, &'a str>,
    pub(crate) demands: Demands<'a>,
    /// Above the number of every attribute group.
    pub(crate) group_bound: u64,
    /// Whether an access leaves its alignment to a layout that we do not know.
    pub(crate) omits_alignment: bool,
    /// Whether a `blockaddress` names a block by its number.
    pub(crate) has_numbered_address: bool,
    pub(crate) passed_through: Vec<String>,
    pub(crate) triple: &'a str,
}

impl<'a> Source<'a> {
    /// The place in the source program that an instruction's `location` note stands for.
    pub fn position(&self, location: Payload) -> Option<Position> {
        self.metadata.position(Table::Nodes.index(location)? as u32)
    }

    /// The location of the call that `location` was inlined at, if the input says that it was.
    pub fn inlined_at(&self, location: Payload) -> Option<Payload> {
        let call = self.metadata.location(Table::Nodes.index(location)? as u32)?.inlined_at?;
        Some(Table::Nodes.payload(call as usize))
    }

    /// The names of the functions that are copied as text and have no body in the module: those with
    /// Windows funclets or `callbr`.
    pub fn passed_through(&self) -> impl ExactSizeIterator<Item = &str> {
        self.passed_through.iter().map(String::as_str)
    }

    pub(crate) fn text(&self, payload: Payload) -> Option<&str> {
        self.texts.get(Table::Texts.index(payload)?).map(|text| &**text)
    }

    /// The extras that `payload` names, if they suit `op`.
    pub(crate) fn extras(&self, payload: Option<Payload>, op: Op) -> Option<Extras> {
        self.extras.get(Table::Extras.index(payload?)?).copied().filter(|extras| extras.family == family(op))
    }
}
