//! Reading an instruction's metadata into its notes, sorted by what makes each piece untrue.

use super::Reader;
use super::attributes::range;
use crate::MAX_NESTING;
use crate::error::Result;
use crate::lexer::{Kind, Lexer};
use crate::metadata::Operand;
use crate::source::{Extras, Table};
use loopwright_ir::{
    Attributes, Callable, Facts, Flags, Function, LoopHints, Notes, Op, Payload, Scope, ScopeSet,
    ScopeSetData, Symbol, Traits, TypeNode, TypeTag, TypeTagData,
};
use rustc_hash::FxHashMap;

/// The kinds of metadata that are true of every copy of an instruction, wherever it stands.
const KEPT: [&str; 16] = [
    "!prof",
    "!annotation",
    "!nosanitize",
    "!srcloc",
    "!unpredictable",
    "!fpmath",
    "!nontemporal",
    "!heapallocsite",
    "!pcsections",
    "!mmra",
    "!make.implicit",
    "!tbaa.struct",
    "!alloc_token",
    "!callee_type",
    "!coro.outside.frame",
    "!llvm.preserve.access.index",
];
/// The kinds that a call may lose, because they only promise something where it stands.
const PROMISES: [&str; 6] =
    ["!range", "!callees", "!noalias.addrspace", "!llvm.mem.parallel_loop_access", "!noundef", "!nofree"];

/// What has been made of the metadata so far.
#[derive(Clone, Default)]
pub(super) struct Cache {
    /// The keys of `type_tags` and of `scope_sets`, in the order in which they came.
    pub tag_nodes: Vec<u32>,
    pub scope_lists: Vec<[Option<u32>; 2]>,
    /// Whether some tag says that its memory never changes, or may say so in a form that we cannot read.
    has_immutable_tag: bool,
    type_nodes: FxHashMap<u32, Option<TypeNode>>,
    type_tags: FxHashMap<u32, TypeTag>,
    scope_sets: FxHashMap<[Option<u32>; 2], ScopeSet>,
    facts: FxHashMap<Payload, Facts>,
}

/// What an instruction's own text adds to its metadata.
pub(super) struct Details {
    pub op: Op,
    pub kept: Extras,
    /// The attributes of a call's result, and their text.
    pub promised: Option<(Attributes, Payload)>,
    /// The width of an integer result.
    pub width: Option<u32>,
}

impl Details {
    pub(super) fn new(op: Op) -> Self {
        Self { op, kept: Extras::new(op), promised: None, width: None }
    }
}

/// An instruction's notes, and the metadata that the IR keeps elsewhere.
#[derive(Default)]
pub(super) struct Attached {
    pub notes: Notes,
    pub flags: Flags,
    pub weights: Vec<u32>,
    pub loop_node: Option<u32>,
    /// Whether there is a kind that we do not know.
    pub has_unknown: bool,
}

impl<'a> Reader<'a> {
    /// Takes a reference to a node. One that is written in place gets a number.
    pub(super) fn node(&mut self, lex: &mut Lexer<'a>) -> Result<u32> {
        let start = lex.start;
        if let Some(node) = Operand(lex.text()).node() {
            if self.source.metadata.text(node).is_none() {
                return Err(lex.error(format!("!{node} is not defined")));
            }
            lex.advance();
            return Ok(node);
        }
        skip_node(lex)?;
        self.note_hidden_uses(lex.since(start));
        let metadata = &mut self.source.metadata;
        let node = metadata.bound;
        metadata.define(node, lex.since(start));
        metadata.numbered_by_us.push(node);
        Ok(node)
    }

    /// Takes the attachments that end an instruction.
    pub(super) fn attachments(&mut self, lex: &mut Lexer<'a>, details: Details) -> Result<Attached> {
        let Details { op, mut kept, promised, width } = details;
        let (mut found, mut scopes) = (Attached::default(), [None; 2]);
        let (mut attributes, prefix) = promised.map(|(found, text)| (found, Some(text))).unwrap_or_default();
        let (mut kept_text, mut facts_text) = (String::new(), String::new());
        while lex.eat(b',') {
            if lex.kind != Kind::Meta {
                return Err(lex.expected("metadata"));
            }
            let (kind, node) = (lex.take(), self.node(lex)?);
            match kind {
                "!dbg" => found.notes.location = Some(Table::Nodes.payload(node as usize)),
                "!tbaa" => found.notes.type_tag = Some(self.type_tag(node)),
                "!alias.scope" => scopes[0] = Some(node),
                "!noalias" => scopes[1] = Some(node),
                "!llvm.loop" => found.loop_node = Some(node),
                "!invariant.load" if matches!(op, Op::Load(_)) => found.flags |= Flags::INVARIANT,
                "!prof" if op.is_terminator() => found.weights = self.weights(node).unwrap_or_default(),
                // It ties a store to records in the same function, and those become plain values.
                "!DIAssignID" => {}
                "!llvm.access.group" => found.notes.parallel = Some(Table::Nodes.payload(node as usize)),
                _ if KEPT.contains(&kind) => push_attachment(&mut kept_text, kind, node),
                // A back end may need any metadata on its intrinsics. On other instructions it is a hint.
                _ if op.is_call() && !PROMISES.contains(&kind) => {
                    found.has_unknown = true;
                    push_attachment(&mut kept_text, kind, node);
                }
                _ => {
                    let number = |index: usize| self.source.metadata.operands(node).get(index)?.int();
                    let bytes = || number(0).and_then(|bytes| u64::try_from(bytes).ok()).unwrap_or(0);
                    match kind {
                        "!nonnull" => attributes.nonnull = true,
                        "!noundef" => attributes.noundef = true,
                        "!align" => attributes.align = bytes(),
                        "!dereferenceable" => attributes.dereferenceable = bytes(),
                        "!range" => {
                            // Several ranges come in rising order, so this one spans them all.
                            let last = self.source.metadata.operands(node).last().and_then(|end| end.int());
                            attributes.range = range(width, number(0), last);
                        }
                        _ => {}
                    }
                    push_attachment(&mut facts_text, kind, node);
                }
            }
        }
        kept.attachments = self.intern_unless_empty(&kept_text);
        found.notes.kept = (kept != Extras::new(op)).then(|| self.intern_extras(kept));
        if prefix.is_some() || !facts_text.is_empty() {
            let attachments = self.intern_unless_empty(&facts_text);
            let payload = self.intern_extras(Extras { prefix, attachments, ..Extras::new(op) });
            found.notes.facts = Some(self.facts(payload, attributes));
        }
        found.notes.scopes = (scopes != [None; 2]).then(|| self.scope_set(scopes));
        Ok(found)
    }

    /// The facts that have the text `payload`, and mean `attributes`.
    pub(super) fn facts(&mut self, payload: Payload, mut attributes: Attributes) -> Facts {
        attributes.payload = Some(payload);
        *self.cache.facts.entry(payload).or_insert_with(|| self.globals.add_facts(attributes))
    }

    fn weights(&self, node: u32) -> Option<Vec<u32>> {
        let operands = self.source.metadata.operands(node);
        let is_weights = operands.first()?.string()? == "branch_weights";
        is_weights.then(|| operands.iter().filter_map(|weight| Some(weight.int()? as u32)).collect())
    }

    pub(super) fn loop_hints(&self, node: u32) -> LoopHints {
        let mut hints = LoopHints::default();
        for &property in self.source.metadata.operands(node).iter().skip(1) {
            if !self.source.metadata.add_loop_property(property, &mut hints) {
                hints.payload = Some(Table::Nodes.payload(node as usize));
            }
        }
        hints
    }

    /// A tag that we cannot read, such as the form with sizes, gets a root of its own. It may then meet any access.
    pub(super) fn type_tag(&mut self, node: u32) -> TypeTag {
        if let Some(&tag) = self.cache.type_tags.get(&node) {
            return tag;
        }
        let known = self.type_tag_data(node);
        let flag = self.source.metadata.operands(node).get(3).copied();
        self.cache.has_immutable_tag |= known.is_none() || flag.is_some_and(|flag| flag.int() != Some(0));
        let mut data = known.unwrap_or_else(|| TypeTagData::scalar(self.globals.add_type_node(Vec::new())));
        data.payload = Some(Table::Nodes.payload(node as usize));
        let tag = self.globals.add_type_tag(data);
        self.cache.type_tags.insert(node, tag);
        self.cache.tag_nodes.push(node);
        tag
    }

    /// A `byval` copy may be said never to change, in ways that no pass knows of. After inlining, all calls would share
    /// one slot for it.
    pub(super) fn keep_unchanging_copies(&mut self, functions: &[Function]) {
        let has_copy =
            |&symbol: &Symbol| self.globals[symbol].callable().is_some_and(Callable::copies_an_argument);
        let copying: Vec<Symbol> = functions.iter().map(Function::symbol).filter(has_copy).collect();
        if !copying.is_empty() && (self.cache.has_immutable_tag || self.text.contains("invariant.")) {
            copying.into_iter().for_each(|symbol| self.restrict(symbol, Traits::empty()));
        }
    }

    /// Only the form that LLVM writes by default is read. LLVM rewrites the older one, and may merge types as it does.
    fn type_tag_data(&mut self, node: u32) -> Option<TypeTagData> {
        let [base, access, offset, ..] = self.source.metadata.operands(node)[..] else { return None };
        let mut data = TypeTagData::scalar(self.type_node(access.node()?, 0)?);
        data.base = self.type_node(base.node()?, 0)?;
        data.offset = offset.int()?.try_into().ok()?;
        Some(data)
    }

    fn type_node(&mut self, node: u32, depth: usize) -> Option<TypeNode> {
        let node = self.source.metadata.first_twin(node);
        if let Some(&known) = self.cache.type_nodes.get(&node) {
            return known;
        }
        // Entered first, so that a cycle ends.
        self.cache.type_nodes.insert(node, None);
        let operands = self.source.metadata.operands(node);
        operands.first()?.string().filter(|_| depth < MAX_NESTING)?;
        let mut members = Vec::new();
        for member in operands[1..].chunks(2) {
            let offset = member.get(1).map_or(Some(0), |offset| u64::try_from(offset.int()?).ok())?;
            members.push((offset, self.type_node(member[0].node()?, depth + 1)?));
        }
        let made = members.is_sorted_by_key(|member| member.0).then(|| self.globals.add_type_node(members));
        self.cache.type_nodes.insert(node, made);
        made
    }

    /// The scopes of a list; none if one of them is malformed.
    pub(super) fn scopes(&self, list: Operand<'a>) -> Option<Vec<Scope>> {
        let metadata = &self.source.metadata;
        let scope = |node: u32| {
            let domain = metadata.first_twin(metadata.operands(node).get(1)?.node()?);
            Some(Scope { domain, id: metadata.first_twin(node) })
        };
        metadata.operands_of(list).iter().map(|operand| scope(operand.node()?)).collect()
    }

    pub(super) fn scope_set(&mut self, lists: [Option<u32>; 2]) -> ScopeSet {
        if let Some(&set) = self.cache.scope_sets.get(&lists) {
            return set;
        }
        let (mut data, mut text) = (ScopeSetData::default(), String::new());
        [data.inside, data.apart] = lists
            .map(|list| self.scopes(Operand(self.source.metadata.text(list?)?)))
            .map(Option::unwrap_or_default);
        for (kind, list) in ["alias.scope", "noalias"].into_iter().zip(lists) {
            text.extend(list.map(|list| format!(", !{kind} !{list}")));
        }
        data.payload = Some(self.intern(&text));
        let set = self.globals.add_scope_set(data);
        self.cache.scope_sets.insert(lists, set);
        self.cache.scope_lists.push(lists);
        set
    }
}

fn push_attachment(text: &mut String, kind: &str, node: u32) {
    text.extend([", ", kind, " !", itoa::Buffer::new().format(node)]);
}

/// Takes `!7`, `!"text"`, `!{...}` or `!DIKind(...)`.
pub(crate) fn skip_node(lex: &mut Lexer<'_>) -> Result<()> {
    match lex.kind {
        Kind::Meta if Operand(lex.text()).node().is_some() => lex.skip(),
        Kind::Meta | Kind::Punct(b'!') => lex.skip().and_then(|()| lex.skip()),
        _ => Err(lex.expected("metadata")),
    }
}
