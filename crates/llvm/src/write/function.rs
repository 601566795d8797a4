//! Writing one function: its header, its blocks with their phis and landing pads, its operands and metadata.

use super::insts::Scaled;
use super::legalize::{layout, legalize, split_shared_latches, unwinds_from};
use super::names::{Label, Names, is_phi};
use super::nodes::{Node, Nodes, Text, node_of};
use super::symbols::{linkage, push_address, push_symbol, result_type};
use crate::error::WriteError;
use crate::source::{Definition, Extras, HOLE, Source, Table};
use loopwright_cfg::DomTree;
use loopwright_ir::{
    Block, Constant, Flags, Function, Globals, Inst, Int, LoopHints, Op, Payload, RecordKind, ScopeSetData,
    Traits, Type, Value, ValueDef,
};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::collections::BTreeMap;

pub(super) struct Written {
    pub text: Text,
    pub node_count: u32,
    pub intrinsics: BTreeMap<String, String>,
}

/// Appends each piece to the writer's text.
macro_rules! put {
    ($writer:expr, $($piece:expr),+) => {{ $($crate::write::function::Piece::put($piece, $writer);)+ }};
}
pub(super) use put;

/// Something that can be appended to a function's text.
pub(super) trait Piece {
    fn put(self, writer: &mut Writer<'_>);
}

/// A value with its type before it.
#[derive(Clone, Copy)]
pub(super) struct Typed(pub Value);

pub(super) struct Writer<'f> {
    pub func: &'f Function,
    pub globals: &'f Globals,
    pub source: &'f Source<'f>,
    pub names: Names<'f>,
    pub nodes: Nodes<'f>,
    pub text: Text,
    /// The declarations that the input lacks, by name.
    pub intrinsics: BTreeMap<String, String>,
    /// Set on meeting a payload of another bridge. The text is then thrown away.
    pub is_foreign: bool,
    dom: OnceCell<DomTree<Block>>,
    has_hints: bool,
    /// By header.
    loop_identities: FxHashMap<Block, Option<Node>>,
}

pub(super) fn write(
    func: &Function,
    globals: &Globals,
    source: &Source<'_>,
    definition: Option<&Definition<'_>>,
) -> Result<Written, WriteError> {
    let is_untouched = definition.is_some_and(|definition| definition.revision == func.revision());
    let (mut func, mut dom) = (legalize(func, source), OnceCell::new());
    let has_hints = func.blocks().any(|block| func.loop_hints(block) != LoopHints::default());
    if has_hints {
        let tree = DomTree::new(&*func);
        if !split_shared_latches(&mut func, &tree) {
            dom = tree.into();
        }
    }
    let keeps_order = definition.is_some_and(|definition| definition.block_bound == func.block_bound());
    let order = if keeps_order { func.blocks().collect() } else { layout(&func) };
    let mut writer = Writer {
        func: &func,
        globals,
        source,
        names: Names::new(&func, &order),
        nodes: Nodes::new(
            &source.metadata,
            definition.and_then(|definition| definition.subprogram),
            is_untouched,
        ),
        text: Text { string: String::with_capacity(48 * func.size() + 256), references: Vec::new() },
        intrinsics: BTreeMap::new(),
        is_foreign: false,
        dom,
        has_hints,
        loop_identities: FxHashMap::default(),
    };
    let inherited = writer.inherited_attributes(definition);
    writer.header(definition, inherited.as_ref().map(|&(group, _)| group));
    order.into_iter().for_each(|block| writer.block(block));
    put!(&mut writer, "\n}");
    if let Some((group, attributes)) = inherited {
        put!(&mut writer, "\nattributes #", group, " = { ", &*attributes, " }");
    }
    if writer.is_foreign {
        return Err(WriteError::Foreign(func.name().to_owned()));
    }
    let Writer { mut text, nodes, intrinsics, .. } = writer;
    text.append(nodes.definitions);
    Ok(Written { text, node_count: nodes.count, intrinsics })
}

impl<'f> Writer<'f> {
    /// What a lookup in the source gave, which is nothing for another bridge's payload.
    pub(super) fn known<T: Default>(&mut self, found: Option<T>) -> T {
        self.is_foreign |= found.is_none();
        found.unwrap_or_default()
    }

    pub(super) fn payload(&mut self, payload: Payload) -> &'f str {
        self.known(self.source.text(payload))
    }

    /// Writes `template` with one of `pieces` in each hole.
    pub(super) fn fill(&mut self, template: &str, pieces: impl IntoIterator<Item = impl Piece>) {
        let mut parts = template.split(HOLE);
        put!(self, parts.next().unwrap_or_default());
        let mut pieces = pieces.into_iter();
        for part in parts {
            match pieces.next() {
                Some(piece) => put!(self, piece, part),
                None => self.is_foreign = true,
            }
        }
    }

    pub(super) fn list(&mut self, pieces: impl IntoIterator<Item = impl Piece>) {
        for (index, piece) in pieces.into_iter().enumerate() {
            put!(self, if index == 0 { "" } else { ", " }, piece);
        }
    }

    fn dom(&self) -> &DomTree<Block> {
        self.dom.get_or_init(|| DomTree::new(self.func))
    }

    /// The attributes that the function has gained by inlining, and a number for their group.
    fn inherited_attributes(&self, definition: Option<&Definition<'_>>) -> Option<(u64, String)> {
        let gained = self.source.demands.gained(definition?.demands, self.func.demands());
        let group = self.source.group_bound + self.func.symbol().index() as u64;
        (!gained.is_empty()).then(|| (group, gained.join(" ")))
    }

    fn header(&mut self, definition: Option<&Definition<'_>>, inherited: Option<u64>) {
        let (func, symbol) = (self.func, &self.globals[self.func.symbol()]);
        let params = func.params(func.entry()).iter().copied();
        if let Some(definition) = definition {
            let (head, tail) = definition.header.split_at(definition.attributes_end);
            self.fill(head, params);
            // A later group overrides the values of an earlier one.
            inherited.into_iter().for_each(|group| put!(self, " #", group));
            put!(self, tail);
        } else {
            let result = self.known(result_type(self.source, func.returns().iter().copied()));
            put!(self, "define ", linkage(symbol.linkage), &*result, " ");
            push_symbol(&mut self.text.string, self.globals, self.source, func.symbol());
            put!(self, "(");
            self.list(params.map(Typed));
            put!(self, ")");
            let traits = [
                (Traits::NO_INLINE, " noinline"),
                (Traits::COLD, " cold"),
                (Traits::OPTIMIZE_SIZE, " optsize"),
                (Traits::MUST_PROGRESS, " mustprogress"),
                (Traits::NULL_IS_VALID, " null_pointer_is_valid"),
            ];
            for (_, word) in
                traits.into_iter().filter(|&(wanted, _)| self.globals.traits(func).contains(wanted))
            {
                put!(self, word);
            }
        }
        let personality = symbol.callable().and_then(|callable| callable.personality);
        if let Some(personality) =
            personality.filter(|_| !definition.is_some_and(|known| known.has_personality))
        {
            put!(self, " personality ", personality);
        }
        put!(self, definition.map_or("", |definition| definition.attachments), " {");
    }

    fn block(&mut self, block: Block) {
        let (func, label) = (self.func, self.names.block(block));
        if block != func.entry() || !matches!(label, Label::Number(_)) {
            put!(self, if block == func.entry() { "\n" } else { "\n\n" });
            label.push(&mut self.text.string, None);
            put!(self, ":");
        }
        for (index, &param) in
            func.params(block).iter().enumerate().filter(|&(index, _)| is_phi(func, block, index))
        {
            put!(self, "\n  ", param, " = phi ", func.ty(param));
            for (position, &edge) in func.incoming(block).iter().enumerate() {
                let open = if position == 0 { " [ " } else { ", [ " };
                put!(self, open, func.edge_args(edge)[index], ", ", func.source(edge), " ]");
            }
        }
        if let Some(label) = self.names.pad(block) {
            self.landing_pad(block, label);
        } else if let &[edge] = func.incoming(block) {
            self.extract_returned(edge);
        }
        for inst in func.insts_and_records(block) {
            if let Op::Record(kind, payload) = func.op(inst) {
                self.record(inst, kind, payload);
            } else if !Scaled::absorbs(func, inst) {
                self.instruction(inst);
            }
        }
    }

    fn landing_pad(&mut self, block: Block, label: Label<'f>) {
        let func = self.func;
        let Some(invoke) = unwinds_from(func, func.incoming(block)[0]) else { return };
        let (Op::Invoke(_, chain), Some(exception)) = (func.op(invoke), func.results(invoke).next_back())
        else {
            return;
        };
        let handlers: Vec<&str> = func.chain_items(chain).map(|handler| self.payload(handler)).collect();
        let clauses = handlers.iter().flat_map(|handler| handler.split_terminator(HOLE));
        put!(self, "\n  ", label, " = landingpad ", func.ty(exception));
        if clauses.clone().any(|clause| clause == "cleanup") {
            put!(self, "\n          cleanup");
        }
        for clause in clauses.filter(|&clause| clause != "cleanup") {
            put!(self, "\n          ", clause);
        }
        if let Some(first) = func.first_inst(block) {
            self.location(first);
        }
    }

    fn record(&mut self, inst: Inst, kind: RecordKind, payload: Payload) {
        let func = self.func;
        let (Some(text), Some(location)) = (self.source.text(payload), self.nodes.location(func, inst))
        else {
            return;
        };
        let operands = func.args(inst).iter().map(|&arg| func.resolve(arg));
        let shown: Vec<Option<Value>> =
            operands.map(|value| self.is_available(value, inst).then_some(value)).collect();
        put!(self, "\n    ");
        match (kind, func.args(inst).first()) {
            (RecordKind::Address | RecordKind::Value, Some(&arg)) => {
                let name = if kind == RecordKind::Address { "#dbg_declare(" } else { "#dbg_value(" };
                put!(self, name, func.ty(func.resolve(arg)), " ", shown[0], ", ", text);
            }
            _ => self.fill(text, shown),
        }
        put!(self, ", ", location, ")");
    }

    fn is_available(&self, value: Value, at: Inst) -> bool {
        let (func, block) = (self.func, self.func.block_of(at));
        match func.def(value) {
            ValueDef::Constant => !matches!(func.as_constant(value), Some(Constant::Address(symbol, _))
                if self.globals[symbol].callable().is_some() && self.globals[symbol].linkage.is_removable()),
            ValueDef::Detached => false,
            ValueDef::Result(inst, _) if func.block_of(inst) == block => func.precedes(inst, at),
            _ => func
                .def_block(value)
                .is_some_and(|def| def == func.entry() || def == block || self.dom().dominates(def, block)),
        }
    }

    pub(super) fn kept(&self, inst: Inst) -> Option<Extras> {
        self.source.extras(self.func.notes(inst).kept, self.func.op(inst))
    }

    pub(super) fn facts(&self, inst: Inst) -> Option<Extras> {
        self.source.extras(self.globals[self.func.notes(inst).facts?].payload, self.func.op(inst))
    }

    pub(super) fn location(&mut self, inst: Inst) {
        let mut location = self.nodes.location(self.func, inst);
        if location.is_none() && self.func.op(inst).is_call() {
            location = self.nodes.nowhere();
        }
        if let Some(location) = location {
            put!(self, ", !dbg ", location);
        }
    }

    pub(super) fn attachments(&mut self, inst: Inst) {
        let (op, notes) = (self.func.op(inst), self.func.notes(inst));
        self.location(inst);
        let accesses = matches!(
            op,
            Op::Load(_) | Op::Store(_) | Op::MemCopy | Op::MemMove | Op::MemSet | Op::Opaque(..)
        );
        if accesses || matches!(op, Op::Call(_)) {
            let tag = notes.type_tag.and_then(|tag| Table::Nodes.index(self.globals[tag].payload?));
            if let Some(tag) = tag {
                put!(self, ", !tbaa ", Node::Old(tag as u32));
            }
        }
        if accesses || op.is_call() {
            notes.scopes.into_iter().for_each(|scopes| self.scopes(&self.globals[scopes]));
        }
        self.access_groups(inst);
        if matches!(op, Op::Load(_)) && self.func.flags(inst).contains(Flags::INVARIANT) {
            let empty = self.nodes.shared("!{}".into());
            put!(self, ", !invariant.load ", empty);
        }
        for attachments in
            [self.kept(inst), self.facts(inst)].into_iter().filter_map(|extras| extras?.attachments)
        {
            put!(self, attachments);
        }
        if op.is_terminator() {
            self.edge_attachments(self.func.block_of(inst));
        }
    }

    fn scopes(&mut self, scopes: &ScopeSetData) {
        if let Some(text) = scopes.payload.and_then(|payload| self.source.text(payload)) {
            return put!(self, text);
        }
        for (kind, list) in [(", !alias.scope ", &scopes.inside), (", !noalias ", &scopes.apart)] {
            if !list.is_empty() {
                let list = self.nodes.scope_list(list);
                put!(self, kind, list);
            }
        }
    }

    /// To LLVM a loop is parallel only if all that it takes for an access has a group, markers included.
    pub(super) fn access_groups(&mut self, inst: Inst) {
        let groups = self.func.notes(inst).parallel.and_then(node_of);
        if let Some(groups) = groups.filter(|&groups| self.source.metadata.text(groups).is_some()) {
            put!(self, ", !llvm.access.group ", Node::Old(groups));
        }
    }

    fn edge_attachments(&mut self, block: Block) {
        let (func, edges) = (self.func, self.func.outgoing(block));
        if edges.len() > 1 && edges.iter().all(|&edge| func.weight(edge).is_some()) {
            let weights =
                edges.iter().filter_map(|&edge| func.weight(edge)).map(|weight| format!(", i32 {weight}"));
            let node = self.nodes.shared(format!("!{{!\"branch_weights\"{}}}", weights.collect::<String>()));
            put!(self, ", !prof ", node);
        }
        if !self.has_hints || !self.dom().is_reachable(block) {
            return;
        }
        let mut targets = edges.iter().map(|&edge| func.target(edge));
        let Some(header) = targets.find(|&target| self.dom().dominates(target, block)) else { return };
        let identity = self
            .loop_identities
            .entry(header)
            .or_insert_with(|| self.nodes.loop_identity(func.loop_hints(header)));
        if let Some(identity) = *identity {
            put!(self, ", !llvm.loop ", identity);
        }
    }

    fn constant(&mut self, ty: Type, constant: Constant) {
        match (constant, ty) {
            (Constant::Bits(bits), Type::I1) => put!(self, if bits == 0 { "false" } else { "true" }),
            (Constant::Bits(bits), Type::Int(width)) => match Int::new(width.into(), bits).signed() {
                number if i128::from(number as i64) == number => {
                    put!(self, itoa::Buffer::new().format(number as i64))
                }
                number => put!(self, itoa::Buffer::new().format(number)),
            },
            (Constant::Bits(bits), Type::F64) => put!(self, &*double(bits as u64)),
            (Constant::Bits(bits), Type::F32) => put!(self, &*double(widen(bits as u32))),
            (Constant::Bits(0), Type::Ptr) => put!(self, "null"),
            (Constant::Bits(bits), Type::Ptr) => {
                put!(
                    self,
                    "inttoptr (",
                    self.func.offset_type(),
                    " ",
                    itoa::Buffer::new().format(bits),
                    " to ptr)"
                );
            }
            (Constant::Bits(_), _) => put!(self, "zeroinitializer"),
            (Constant::Poison, _) => put!(self, "poison"),
            (Constant::Undef, _) => put!(self, "undef"),
            (Constant::Address(symbol, offset), _) => {
                push_address(&mut self.text.string, self.globals, self.source, symbol, offset);
            }
            (Constant::Opaque(payload), _) => put!(self, payload),
            _ => self.is_foreign = true,
        }
    }
}

/// The bits of the double that equals a float. A conversion would not keep the payload of a NaN.
fn widen(bits: u32) -> u64 {
    match f32::from_bits(bits) {
        number if number.is_nan() => {
            u64::from(bits >> 31) << 63 | 0x7ff << 52 | u64::from(bits & 0x7f_ffff) << 29
        }
        number => f64::from(number).to_bits(),
    }
}

/// In decimal where that is short and exact, and otherwise as bits.
fn double(bits: u64) -> String {
    let number = f64::from_bits(bits);
    let is_short = number.abs() < 1e15 && (number * 1024.0).fract() == 0.0;
    if is_short { format!("{number:?}") } else { format!("0x{bits:016X}") }
}

impl Piece for &str {
    #[inline]
    fn put(self, writer: &mut Writer<'_>) {
        writer.text.string.push_str(self);
    }
}

impl Piece for u64 {
    fn put(self, writer: &mut Writer<'_>) {
        put!(writer, itoa::Buffer::new().format(self));
    }
}

impl Piece for Payload {
    fn put(self, writer: &mut Writer<'_>) {
        let text = writer.payload(self);
        put!(writer, text);
    }
}

impl Piece for Node {
    fn put(self, writer: &mut Writer<'_>) {
        writer.text.push_node(self);
    }
}

impl Piece for Type {
    fn put(self, writer: &mut Writer<'_>) {
        if let Some((lane, count)) = self.lanes() {
            return put!(writer, "<", u64::from(count), " x ", lane.ty(), ">");
        }
        let text = writer.known(writer.source.types.of(self).map(|data| &*data.text));
        put!(writer, text);
    }
}

impl Piece for Label<'_> {
    fn put(self, writer: &mut Writer<'_>) {
        self.push(&mut writer.text.string, '%');
    }
}

impl Piece for Block {
    fn put(self, writer: &mut Writer<'_>) {
        put!(writer, writer.names.block(self));
    }
}

impl Piece for Value {
    fn put(self, writer: &mut Writer<'_>) {
        match writer.func.as_constant(self) {
            Some(constant) => writer.constant(writer.func.ty(self), constant),
            None => put!(writer, writer.names.value(self)),
        }
    }
}

/// A value that may have been lost.
impl Piece for Option<Value> {
    fn put(self, writer: &mut Writer<'_>) {
        match self {
            Some(value) => put!(writer, value),
            None => put!(writer, "poison"),
        }
    }
}

impl Piece for Typed {
    fn put(self, writer: &mut Writer<'_>) {
        put!(writer, writer.func.ty(self.0), " ", self.0);
    }
}
