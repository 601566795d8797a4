//! Reading the attributes of functions, calls, parameters and results.

use super::Reader;
use super::constants::starts_constant;
use super::types::starts_type;
use crate::attribute_rules::{Demand, Inlining, rule};
use crate::error::Result;
use crate::lexer::{Kind, Lexer};
use loopwright_ir::{Attributes, Effects, Flags, Int, Traits};

/// What the attributes of a function or a call say. Those of a call and its callee add up.
#[derive(Clone, Copy, Default)]
pub(super) struct Behaviour {
    ruled_out: Effects,
    added: Effects,
    pub flags: Flags,
    pub traits: Traits,
    /// Whether it must not be taken for the function of the C library that has its name.
    pub is_no_builtin: bool,
}

impl Behaviour {
    pub(super) fn and(self, other: Self) -> Self {
        Self {
            ruled_out: self.ruled_out | other.ruled_out,
            added: self.added | other.added,
            flags: self.flags | other.flags,
            traits: self.traits | other.traits,
            is_no_builtin: self.is_no_builtin || other.is_no_builtin,
        }
    }

    pub(super) fn without(self, effects: Effects) -> Self {
        Self { ruled_out: self.ruled_out | effects, ..self }
    }

    pub(super) fn with(self, effects: Effects) -> Self {
        Self { added: self.added | effects, ..self }
    }

    /// Whether no attribute has said anything.
    pub(super) fn is_unstated(self) -> bool {
        self.ruled_out.is_empty() && self.added.is_empty() && self.flags.is_empty()
    }

    pub(super) fn effects(self) -> Effects {
        let mut effects = Effects::UNKNOWN_CALL - self.ruled_out;
        // A function that must make progress and can show none has to return.
        if self.traits.contains(Traits::MUST_PROGRESS)
            && !effects.intersects(Effects::WRITES | Effects::OBSERVABLE)
        {
            effects -= Effects::MAY_NOT_RETURN | Effects::MAY_TRAP;
        }
        if self.flags.contains(Flags::NO_RETURN) {
            effects |= Effects::MAY_NOT_RETURN;
        }
        effects | self.added
    }
}

/// A list of function attributes.
#[derive(Clone, Default)]
pub(super) struct Group<'a> {
    pub behaviour: Behaviour,
    /// The text of those that must be equal for inlining.
    pub target: String,
    pub demands: Vec<Demand<'a>>,
}

/// The attributes of a parameter or a result.
#[derive(Default)]
pub(super) struct Promises {
    pub attributes: Attributes,
    /// Whether the value is tied to the frame or to the way that it is passed.
    pub pinned: bool,
    /// Whether it has `dereferenceable_or_null`, for which the IR has no word.
    pub is_null_or_readable: bool,
}

const MEMORY: Effects = Effects::READS.union(Effects::WRITES).union(Effects::OBSERVABLE);

impl<'a> Reader<'a> {
    pub(super) fn define_group(&mut self, name: &'a str, mut lex: Lexer<'a>) -> Result<()> {
        let mut group = Group::default();
        lex.expect(b'{')?;
        while !lex.is(b'}') {
            group.add(&mut lex)?;
        }
        self.groups.insert(group_number(name), group);
        Ok(())
    }

    /// Takes the attributes that follow the operands of a call.
    pub(super) fn call_attributes(&self, lex: &mut Lexer<'a>) -> Result<Behaviour> {
        let mut group = Group::default();
        loop {
            match lex.kind {
                Kind::Hash if !lex.text().starts_with("#dbg") => {
                    let named = self.groups.get(&group_number(lex.take()));
                    group.behaviour =
                        group.behaviour.and(named.map(|named| named.behaviour).unwrap_or_default());
                }
                Kind::Word if !super::insts::ends_call(lex.text()) => group.add(lex)?,
                Kind::String => group.add(lex)?,
                _ => return Ok(group.behaviour),
            }
        }
    }

    /// Takes the attributes of a parameter or a result, up to a type or a value.
    pub(super) fn promises(&mut self, lex: &mut Lexer<'a>) -> Result<Promises> {
        let mut promises = Promises::default();
        let (found, mut unless_null, mut natural_align) = (&mut promises.attributes, 0, 0);
        loop {
            let word = lex.word();
            if lex.kind == Kind::String {
                Group::default().add(lex)?;
                continue;
            } else if word.is_empty() || starts_type(word) || starts_constant(word) {
                if found.nonnull && found.noundef {
                    found.dereferenceable = found.dereferenceable.max(unless_null);
                }
                promises.is_null_or_readable = unless_null > 0;
                // Without `align`, only the target knows how it aligns a copy.
                promises.pinned |= found.align == 0 && natural_align > found.copy_align();
                return Ok(promises);
            }
            lex.advance();
            match word {
                "noundef" => found.noundef = true,
                "nonnull" => found.nonnull = true,
                "noalias" => found.noalias = true,
                "nocapture" => found.uncaptured = true,
                "readonly" | "readnone" => found.readonly = true,
                "writable" => found.writable = true,
                "align" => found.align = if lex.is(b'(') { lex.number_in_parens()? } else { lex.number()? },
                "dereferenceable" => {
                    found.dereferenceable = found.dereferenceable.max(lex.number_in_parens()?)
                }
                "dereferenceable_or_null" => unless_null = lex.number_in_parens()?,
                "captures" => {
                    found.uncaptured = lex.peek().word() == "none" && lex.peek().peek().is(b')');
                    lex.skip()?;
                }
                "byval" | "sret" | "byref" => {
                    lex.expect(b'(')?;
                    let ty = self.ty(lex)?;
                    lex.expect(b')')?;
                    let storage = self.source.types.settled(ty);
                    found.dereferenceable =
                        found.dereferenceable.max(storage.map_or(0, |storage| storage.size));
                    if word == "byval" {
                        found.byval = Some(storage.map_or(0, |storage| storage.stride));
                        natural_align = storage.map_or(0, |storage| storage.align);
                        promises.pinned |= storage.is_none();
                    }
                }
                "range" => {
                    let mut inside = lex.peek();
                    let ty = self.ty(&mut inside)?;
                    let (start, end) = (inside.text().parse().ok(), inside.peek().peek().text().parse().ok());
                    found.range = range(self.source.types[ty].ir.int_width(), start, end);
                    lex.skip()?;
                }
                _ => {
                    promises.pinned |=
                        matches!(word, "inalloca" | "preallocated" | "swifterror" | "swiftasync");
                    if lex.is(b'(') {
                        lex.skip()?;
                    }
                }
            }
        }
    }
}

/// The number in `#7`.
pub(super) fn group_number(name: &str) -> Option<u32> {
    name.strip_prefix('#')?.parse().ok()
}

/// Sorts the attributes of a call's result into the promises, which a transform may drop, and the rest, which say how
/// the result is passed. Each has a space after it.
pub(super) fn sort_result_attributes(text: &str) -> Result<[String; 2]> {
    let (mut lex, mut promised, mut required) = (Lexer::new(text), String::new(), String::new());
    while lex.kind != Kind::End {
        let (start, name) = (lex.start, lex.take());
        if lex.is(b'(') || lex.eat(b'=') || name == "align" {
            lex.skip()?;
        }
        let is_promise = matches!(name, "noundef" | "nonnull" | "noalias" | "align" | "range" | "nofpclass")
            || name.starts_with("dereferenceable");
        if is_promise { &mut promised } else { &mut required }.extend([lex.since(start), " "]);
    }
    Ok([promised, required])
}

/// A range as [`Attributes`] hold it, unless it is empty or full.
pub(super) fn range(width: Option<u32>, start: Option<i128>, end: Option<i128>) -> Option<(u128, u128)> {
    let wrap = |number: Option<i128>| Some(Int::from_signed(width?, number?).unsigned());
    wrap(start).zip(wrap(end)).filter(|(start, end)| start != end)
}

impl<'a> Group<'a> {
    pub(super) fn include(&mut self, other: &Self) {
        self.behaviour = self.behaviour.and(other.behaviour);
        self.target += &other.target;
        self.demands.extend(&other.demands);
    }

    /// Takes one attribute.
    pub(super) fn add(&mut self, lex: &mut Lexer<'a>) -> Result<()> {
        if !matches!(lex.kind, Kind::Word | Kind::String) {
            return Err(lex.expected("an attribute"));
        }
        let (start, name) = (lex.start, lex.take().trim_matches('"'));
        let argument = lex.peek();
        if lex.is(b'(') || lex.eat(b'=') {
            lex.skip()?;
        }
        let Behaviour { ruled_out, added, flags, traits, is_no_builtin } = &mut self.behaviour;
        *is_no_builtin |= matches!(name, "nobuiltin" | "strictfp") || name.starts_with("no-builtin");
        match name {
            "memory" => *ruled_out |= MEMORY - memory_effects(argument),
            "readnone" => *ruled_out |= MEMORY,
            "readonly" => *ruled_out |= MEMORY - Effects::READS,
            "argmemonly" => *ruled_out |= MEMORY - Effects::READS_ARGS - Effects::WRITES_ARGS,
            "nounwind" => *ruled_out |= Effects::MAY_UNWIND,
            "willreturn" => *ruled_out |= Effects::MAY_NOT_RETURN | Effects::MAY_TRAP,
            "speculatable" => *ruled_out |= Effects::MAY_BE_UNDEFINED | Effects::MAY_LEAVE,
            "convergent" => *added |= Effects::CONVERGENT,
            "noduplicate" => *added |= Effects::NO_DUPLICATE,
            "nomerge" => *added |= Effects::UNIQUE,
            "returns_twice" => *added |= Effects::RETURNS_TWICE,
            "noreturn" => *flags |= Flags::NO_RETURN,
            "cold" => (*flags, *traits) = (*flags | Flags::COLD, *traits | Traits::COLD),
            "noinline" => *flags |= Flags::NO_INLINE,
            "alwaysinline" => {
                (*flags, *traits) = (*flags | Flags::ALWAYS_INLINE, *traits | Traits::ALWAYS_INLINE)
            }
            "inlinehint" => *traits |= Traits::INLINE_HINT,
            "optsize" | "minsize" => *traits |= Traits::OPTIMIZE_SIZE,
            "mustprogress" => *traits |= Traits::MUST_PROGRESS,
            "null_pointer_is_valid" => *traits |= Traits::NULL_IS_VALID,
            "no-builtins" | "no-builtin-memset" | "no-builtin-memcpy" | "no-builtin-memmove" => {
                *traits |= Traits::NO_BUILTINS;
            }
            _ => {}
        }
        let (implied, inlining) = rule(name);
        *traits |= implied;
        let demand = || Demand::new(name, argument.text().trim_matches('"'), lex.since(start));
        match inlining {
            Inlining::Equal | Inlining::Isolated => self.target += lex.since(start),
            Inlining::Inherited => self.demands.push(demand()),
            Inlining::Strengthened => {
                self.target += demand().family;
                self.demands.push(demand());
            }
            Inlining::Ignored | Inlining::Blocked => {}
        }
        Ok(())
    }
}

/// What the inside of `memory(...)` allows.
fn memory_effects(mut lex: Lexer<'_>) -> Effects {
    // Each is whether it reads and whether it writes.
    let (mut default, mut arguments, mut hidden, mut other) = ((false, false), None, None, (false, false));
    while matches!(lex.kind, Kind::Word | Kind::Label) {
        let place = if lex.kind == Kind::Label { lex.take() } else { "" };
        let word = lex.take();
        let access = (word.starts_with("read"), word.ends_with("write"));
        match place {
            "" => default = access,
            "argmem:" => arguments = Some(access),
            "inaccessiblemem:" => hidden = Some(access),
            _ => other = (other.0 || access.0, other.1 || access.1),
        }
        lex.eat(b',');
    }
    let allow = |(reads, writes), read: Effects, write: Effects| {
        (if reads { read } else { Effects::empty() }) | if writes { write } else { Effects::empty() }
    };
    // Hidden state counts as other memory, so that its readers stay in order with its writers.
    allow(arguments.unwrap_or(default), Effects::READS_ARGS, Effects::WRITES_ARGS)
        | allow(hidden.unwrap_or(default), Effects::READS_OTHER, Effects::WRITES_OTHER | Effects::OBSERVABLE)
        | allow((default.0 || other.0, default.1 || other.1), Effects::READS_OTHER, Effects::WRITES_OTHER)
}
