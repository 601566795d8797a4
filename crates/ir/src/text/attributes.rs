//! The lists in square brackets, such as `[noalias, align(8)]`, in both directions.

use super::lexer::{Cursor, Kind, Token};
use super::{Result, parse_bits};
use crate::{
    Attributes, Block, Callable, Data, Effects, Function, Linkage, LoopHints, Payload, Request, Scope,
    SymbolData, SymbolKind, Type,
};
use bitflags::Flags;
use std::fmt::{self, Display};
use std::str::FromStr;

const LINKAGES: [(&str, Linkage); 4] = [
    ("internal", Linkage::Internal),
    ("equivalent", Linkage::Equivalent),
    ("discardable", Linkage::Discardable),
    ("replaceable", Linkage::Replaceable),
];

/// The flags that a word stands for. `poison` is a constant, so the set of that name has no spelling.
pub(super) fn flag_named<F: Flags + Copy>(word: &str) -> Option<F> {
    let lower = word != "poison" && !word.bytes().any(|byte| byte.is_ascii_uppercase());
    F::FLAGS.iter().find(|flag| lower && flag.name().eq_ignore_ascii_case(word)).map(|flag| *flag.value())
}

/// The words for `flags`, using the names of whole groups, which are declared last, where they fit.
pub(super) fn flag_names<F: Flags + Copy>(mut flags: F) -> Vec<String> {
    let mut names = Vec::new();
    for flag in F::FLAGS.iter().rev() {
        if flags.contains(*flag.value()) && flag.name() != "POISON" {
            flags.remove(*flag.value());
            names.push(flag.name().to_ascii_lowercase());
        }
    }
    names.reverse();
    names
}

pub(super) fn parse_scope(token: Token<'_>) -> Result<Scope> {
    let parts = token.word().and_then(|word| word.split_once('.'));
    parts
        .and_then(|(domain, id)| Some(Scope { domain: domain.parse().ok()?, id: id.parse().ok()? }))
        .ok_or_else(|| token.expected("a scope, written `DOMAIN.ID`"))
}

pub(super) fn display_scope(scope: &Scope) -> String {
    format!("{}.{}", scope.domain, scope.id)
}

/// A list that was read. Its owner takes out what it understands, and what remains is a mistake.
#[derive(Default)]
pub(super) struct Reader<'a>(Vec<(Token<'a>, Vec<Token<'a>>)>);

impl<'a> Reader<'a> {
    pub fn parse(cursor: &mut Cursor<'a>) -> Result<Self> {
        let argument = |cursor: &mut Cursor<'a>| cursor.take_kind(&[Kind::Word], "a word or a number");
        let entry = |cursor: &mut Cursor<'a>| {
            Ok((cursor.take_kind(&[Kind::Word], "an attribute")?, cursor.parenthesized(argument)?))
        };
        cursor.enclosed(["[", "]"], entry).map(Self)
    }

    pub fn finish(self) -> Result<()> {
        let unknown = |(name, _): &(Token<'_>, _)| {
            name.error(format!("the attribute `{}` is unknown here, repeated or malformed", name.text))
        };
        self.0.first().map(unknown).map_or(Ok(()), Err)
    }

    /// The arguments of `name`, if it is there with a number of them that `count` accepts.
    pub fn arguments(&mut self, name: &str, count: impl Fn(usize) -> bool) -> Option<Vec<Token<'a>>> {
        let at = self.0.iter().position(|(key, arguments)| key.text == name && count(arguments.len()))?;
        Some(self.0.remove(at).1)
    }

    pub fn list<T>(&mut self, name: &str, item: impl Fn(Token<'a>) -> Result<T>) -> Result<Vec<T>> {
        self.arguments(name, |count| count > 0).into_iter().flatten().map(item).collect()
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.arguments(name, |count| count == 0).is_some()
    }

    fn single(&mut self, name: &str) -> Option<Token<'a>> {
        self.arguments(name, |count| count == 1)?.pop()
    }

    pub fn number<T: FromStr>(&mut self, name: &str) -> Result<Option<T>> {
        self.single(name).map(Token::number).transpose()
    }

    pub fn payload(&mut self, name: &str) -> Result<Option<Payload>> {
        self.single(name).map(Token::payload).transpose()
    }

    pub fn align(&mut self) -> Result<Option<u64>> {
        let Some(token) = self.single("align") else { return Ok(None) };
        let align: u64 = token.number()?;
        if align.is_power_of_two() { Ok(Some(align)) } else { Err(token.expected("a power of two")) }
    }

    pub fn flag_set<F: Flags + Copy>(&mut self, name: &str) -> Result<Option<F>> {
        let add = |set: F, token: Token<'_>| {
            let flag =
                flag_named(token.text).ok_or_else(|| token.expected(&format!("a word of `{name}`")))?;
            Ok(set.union(flag))
        };
        self.arguments(name, |_| true).map(|words| words.into_iter().try_fold(F::empty(), add)).transpose()
    }

    /// The promises about a value of type `ty`.
    pub fn promises(&mut self, ty: Option<Type>) -> Result<Attributes> {
        let ty = ty.filter(|ty| ty.is_int()).unwrap_or(Type::I128);
        let bound = |token: Token<'_>| parse_bits(token.text, ty).ok_or_else(|| token.expected("a bound"));
        let range = self.arguments("range", |count| count == 2).map(|bounds| {
            let (start, end) = (bound(bounds[0])?, bound(bounds[1])?);
            if start == end {
                Err(bounds[1].error("the bounds of a range must differ"))
            } else {
                Ok((start, end))
            }
        });
        Ok(Attributes {
            range: range.transpose()?,
            nonnull: self.flag("nonnull"),
            noundef: self.flag("noundef"),
            dereferenceable: self.number("dereferenceable")?.unwrap_or(0),
            align: self.number("aligned")?.unwrap_or(0),
            noalias: self.flag("noalias"),
            uncaptured: self.flag("uncaptured"),
            readonly: self.flag("readonly"),
            writable: self.flag("writable"),
            byval: self.number("byval")?,
            payload: self.payload("payload")?,
        })
    }

    fn request(&mut self, name: &str) -> Result<Request> {
        Ok(match self.single(name) {
            Some(token) if token.is("full") => Request::Full,
            Some(token) => Request::Factor(token.number()?),
            None if self.flag(name) => Request::Enable,
            None => Request::None,
        })
    }

    pub fn describe_block(mut self, func: &mut Function, block: Block) -> Result<()> {
        func.set_cold(block, self.flag("cold"));
        if self.flag("address_taken") {
            func.set_address_taken(block);
        }
        *func.loop_hints_mut(block) = LoopHints {
            must_progress: self.flag("must_progress"),
            unroll: self.request("unroll")?,
            unroll_and_jam: self.request("unroll_and_jam")?,
            vectorize: self.request("vectorize")?,
            interleave: self.request("interleave")?,
            disabled: self.flag_set("disable")?.unwrap_or_default(),
            payload: self.payload("payload")?,
            ..LoopHints::default()
        };
        self.finish()
    }

    pub fn callable(&mut self, params: Vec<Attributes>) -> Result<Callable> {
        let mut traits = crate::Traits::empty();
        self.0.retain(|(name, arguments)| {
            let flag = flag_named(name.text).filter(|_| arguments.is_empty());
            traits.extend(flag);
            flag.is_none()
        });
        Ok(Callable {
            effects: self.flag_set("effects")?.unwrap_or(Effects::UNKNOWN_CALL),
            params,
            traits,
            target: self.payload("target")?,
            personality: self.payload("personality")?,
        })
    }

    pub fn data(&mut self, default_size: u64) -> Result<Data> {
        Ok(Data {
            size: self.number("size")?.unwrap_or(default_size),
            align: self.align()?.unwrap_or(0),
            constant: self.flag("constant"),
            thread_local: self.flag("thread_local"),
            initializer: None,
        })
    }

    pub fn symbol(mut self, name: &str, kind: SymbolKind) -> Result<SymbolData> {
        let linkage = LINKAGES.iter().find(|(word, _)| self.flag(word));
        let symbol = SymbolData {
            linkage: linkage.map_or(Linkage::Exported, |&(_, linkage)| linkage),
            hidden_uses: self.flag("hidden_uses"),
            ..SymbolData::new(name, kind)
        };
        self.finish().map(|()| symbol)
    }
}

/// A list to be printed: with a space before it, or not at all if it is empty.
#[derive(Default)]
pub(super) struct Writer(Vec<String>);

impl Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, " [{}]", self.0.join(", ")) }
    }
}

impl Writer {
    pub fn flag(&mut self, name: &str, present: bool) {
        self.0.extend(present.then(|| name.to_owned()));
    }

    /// `name(items)`, unless there are none.
    pub fn list(&mut self, name: &str, items: impl IntoIterator<Item = impl Display>) {
        let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
        self.0.extend((!items.is_empty()).then(|| format!("{name}({})", items.join(", "))));
    }

    pub fn payloads(&mut self, name: &str, payloads: impl IntoIterator<Item = Payload>) {
        self.list(name, payloads.into_iter().map(Payload::as_u32));
    }

    fn nonzero(&mut self, name: &str, number: u64) {
        self.list(name, (number != 0).then_some(number));
    }

    pub fn effects(&mut self, effects: Effects, default: Effects) {
        self.0.extend((effects != default).then(|| format!("effects({})", flag_names(effects).join(", "))));
    }

    pub fn promises(&mut self, promises: &Attributes) {
        self.list("range", promises.range.into_iter().flat_map(|(start, end)| [start, end]));
        self.flag("nonnull", promises.nonnull);
        self.flag("noundef", promises.noundef);
        self.nonzero("dereferenceable", promises.dereferenceable);
        self.nonzero("aligned", promises.align);
        self.flag("noalias", promises.noalias);
        self.flag("uncaptured", promises.uncaptured);
        self.flag("readonly", promises.readonly);
        self.flag("writable", promises.writable);
        self.list("byval", promises.byval);
        self.payloads("payload", promises.payload);
    }

    pub fn of_block(func: &Function, block: Block) -> Self {
        let (mut list, hints) = (Self::default(), func.loop_hints(block));
        list.flag("cold", func.is_cold(block));
        list.flag("address_taken", func.is_address_taken(block));
        list.flag("must_progress", hints.must_progress);
        let LoopHints { unroll, unroll_and_jam, vectorize, interleave, .. } = hints;
        let requests = [
            ("unroll", unroll),
            ("unroll_and_jam", unroll_and_jam),
            ("vectorize", vectorize),
            ("interleave", interleave),
        ];
        for (name, request) in requests {
            match request {
                Request::None | Request::Enable => list.flag(name, request == Request::Enable),
                Request::Full => list.list(name, ["full"]),
                Request::Factor(factor) => list.list(name, [factor]),
            }
        }
        list.list("disable", flag_names(hints.disabled));
        list.payloads("payload", hints.payload);
        list
    }

    pub fn of_symbol(symbol: &SymbolData) -> Self {
        let mut list = Self::default();
        LINKAGES.iter().for_each(|&(word, linkage)| list.flag(word, symbol.linkage == linkage));
        list.flag("hidden_uses", symbol.hidden_uses);
        if let Some(callable) = symbol.callable() {
            list.0.extend(flag_names(callable.traits));
            list.effects(callable.effects, Effects::UNKNOWN_CALL);
            list.payloads("target", callable.target);
            list.payloads("personality", callable.personality);
        }
        if let Some(data) = symbol.data() {
            list.list("size", [data.size]);
            list.nonzero("align", data.align);
            list.flag("constant", data.constant);
            list.flag("thread_local", data.thread_local);
        }
        list
    }
}
