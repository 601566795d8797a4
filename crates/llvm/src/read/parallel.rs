//! Reading bodies on several threads.
//!
//! Each thread takes a stretch of the file and a copy of the reader. What a copy has added to the tables is then
//! added to the original, in the order of the file, so that every handle comes out as one thread would number it.

use super::Reader;
use super::body;
use super::symbols::Header;
use crate::error::Result;
use crate::source::{Definition, Extras, Table};
use crate::types::Ty;
use loopwright_ir::{Facts, Function, Payload, Renumbering, ScopeSet, TypeTag};
use rayon::prelude::*;
use std::ops::Range;

/// The fewest bytes of bodies that are worth a copy of the reader, and the most copies.
const MIN_STRETCH: usize = 256 << 10;
const MAX_STRETCHES: usize = 8;

/// A function's header, and where its body stands.
pub(super) type Job<'a> = (Header<'a>, Range<usize>);
/// Nothing for a body that can only be copied as text.
pub(super) type Outcome<'a> = Option<(Function, Definition<'a>)>;

pub(super) fn read_bodies<'a>(reader: &mut Reader<'a>, jobs: &[Job<'a>]) -> Result<Vec<Outcome<'a>>> {
    let stretches = stretches(jobs);
    let common = Sizes::of(reader);
    let mut copies: Vec<Reader<'a>> = stretches[1..].par_iter().map(|_| reader.clone()).collect();
    let readers: Vec<&mut Reader<'a>> = std::iter::once(&mut *reader).chain(&mut copies).collect();
    let mut results = readers
        .into_par_iter()
        .zip(&stretches)
        .map(|(reader, jobs)| read_in_turn(reader, jobs))
        .collect::<Vec<_>>()
        .into_iter();

    let mut bodies = results.next().unwrap_or(Ok(Vec::new()))?;
    for ((result, copy), jobs) in results.zip(copies).zip(&stretches[1..]) {
        let mut more = result?;
        // Undeclared intrinsics and nodes that are written in place are rare, and their numbers end up in text.
        if Sizes::of(&copy).of_source != common.of_source {
            more = read_in_turn(reader, jobs)?;
        } else {
            let translation = reader.absorb(copy, &common);
            more.par_iter_mut().flatten().for_each(|(func, _)| func.renumber(&translation));
        }
        bodies.append(&mut more);
    }
    Ok(bodies)
}

fn read_in_turn<'a>(reader: &mut Reader<'a>, jobs: &[Job<'a>]) -> Result<Vec<Outcome<'a>>> {
    jobs.iter().map(|(header, range)| body::read(reader, header, range.clone())).collect()
}

/// At least one stretch, and all of about the same length.
fn stretches<'j, 'a>(mut jobs: &'j [Job<'a>]) -> Vec<&'j [Job<'a>]> {
    let mut bytes: usize = jobs.iter().map(|(_, range)| range.len()).sum();
    let count = (bytes / MIN_STRETCH).clamp(1, rayon::current_num_threads().min(MAX_STRETCHES));
    let mut stretches = Vec::new();
    for left in (1..=count).rev() {
        let (goal, mut length) = (bytes - bytes / left, 0);
        while bytes > goal {
            bytes -= jobs[length].1.len();
            length += 1;
        }
        stretches.extend(jobs.split_off(..length));
    }
    stretches
}

/// How long a reader's tables are.
struct Sizes {
    texts: usize,
    types: usize,
    extras: usize,
    /// The symbols and the metadata nodes.
    of_source: (usize, u32),
}

impl Sizes {
    fn of(Reader { source, .. }: &Reader<'_>) -> Self {
        Self {
            texts: source.texts.len(),
            types: source.types.len(),
            extras: source.extras.len(),
            of_source: (source.spellings.len(), source.metadata.bound),
        }
    }
}

/// For each entry of a copy's tables, the handle of the original's. Only bodies make facts, tags and scopes.
#[derive(Default)]
struct Translation {
    texts: Vec<Payload>,
    types: Vec<Ty>,
    extras: Vec<Payload>,
    facts: Vec<Facts>,
    type_tags: Vec<TypeTag>,
    scope_sets: Vec<ScopeSet>,
}

impl Renumbering for Translation {
    fn payload(&self, payload: Payload) -> Payload {
        (Table::Texts.index(payload).map(|index| self.texts[index]))
            .or_else(|| Table::Extras.index(payload).map(|index| self.extras[index]))
            .or_else(|| Table::Types.index(payload).map(|index| self.types[index].payload()))
            .unwrap_or(payload)
    }

    fn facts(&self, facts: Facts) -> Facts {
        self.facts[facts.index()]
    }

    fn type_tag(&self, tag: TypeTag) -> TypeTag {
        self.type_tags[tag.index()]
    }

    fn scopes(&self, scopes: ScopeSet) -> ScopeSet {
        self.scope_sets[scopes.index()]
    }
}

impl Reader<'_> {
    /// Adds what `copy` has learnt since its tables had the `common` sizes.
    fn absorb(&mut self, copy: Self, common: &Sizes) -> Translation {
        let mut new = Translation {
            texts: (0..common.texts).map(|index| Table::Texts.payload(index)).collect(),
            types: self.source.types.absorb(&copy.source.types, common.types),
            extras: (0..common.extras).map(|index| Table::Extras.payload(index)).collect(),
            ..Translation::default()
        };
        new.texts.extend(copy.source.texts[common.texts..].iter().map(|text| self.intern(text)));
        for &old in &copy.source.extras[common.extras..] {
            let [prefix, template, attachments] =
                [old.prefix, old.template, old.attachments].map(|text| text.map(|text| new.payload(text)));
            let allocated = old.allocated.map(|ty| new.types[ty.index()]);
            new.extras.push(self.intern_extras(Extras { prefix, template, attachments, allocated, ..old }));
        }
        for (_, attributes) in copy.globals.facts() {
            let payload = attributes.payload.map(|payload| new.payload(payload));
            new.facts.extend(payload.map(|payload| self.facts(payload, attributes.clone())));
        }
        new.type_tags.extend(copy.cache.tag_nodes.iter().map(|&node| self.type_tag(node)));
        new.scope_sets.extend(copy.cache.scope_lists.iter().map(|&lists| self.scope_set(lists)));

        for (symbol, learnt) in copy.globals.symbols() {
            self.globals[symbol].hidden_uses |= learnt.hidden_uses;
        }
        self.restricted.extend(copy.restricted);
        self.source.omits_alignment |= copy.source.omits_alignment;
        self.taken_addresses.extend(copy.taken_addresses);
        new
    }
}
