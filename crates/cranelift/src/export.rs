//! From the IR back to the CLIF function that it was imported from.

use crate::error::{Refusal, refuse};
use crate::guards::flags_index;
use crate::import::{Origin, is_copy};
use crate::lower::{Environment, Site, Values, lower, without_promises};
use crate::{Error, Scratch};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    self as clif, ExceptionTableData, ExceptionTableItem, InstBuilder, InstructionData, MemFlagsData,
    SourceLoc, ValueLabelAssignments, ValueList,
};
use cranelift_entity::EntityRef;
use loopwright_ir::{Constant, Function, Inst, Notes, Op, Payload};
use rustc_hash::{FxHashMap, FxHashSet};

/// A function with the entities of `source` and the body of `func`.
pub(crate) fn export(
    func: &Function,
    source: &clif::Function,
    origin: &Origin,
    scratch: &mut Scratch,
) -> Result<clif::Function, Error> {
    let mut out = scratch.without_body(source);
    let is_unchanged = func.revision() == origin.revision;
    let mut exporter = Exporter {
        source,
        origin,
        keeps_regions: keeps_regions(func, source, is_unchanged),
        barriers: if is_unchanged { FxHashSet::default() } else { crate::polls::barriers(func) },
        try_calls: FxHashMap::default(),
        handler_addresses: Vec::new(),
    };
    lower(func, &mut out, &mut exporter)?;
    for inst in exporter.handler_addresses {
        if let InstructionData::ExceptionHandlerAddress { block, .. } = &mut out.dfg.insts[inst] {
            *block = *exporter.try_calls.get(block).ok_or_else(|| Error::Unsupported {
                symbol: func.name().to_owned(),
                what: "the address of a handler whose `try_call` cannot be reached".to_owned(),
                offset: None,
            })?;
        }
    }
    Ok(out)
}

/// Whether the alias regions of `source` still hold. An access that has lost its type tag may meet those of other
/// regions. And Cranelift takes a load without a region to be apart from the stores that have one. A pass may have made
/// such a load, or moved one ahead of the store without a region that kept Cranelift from relying on that.
fn keeps_regions(func: &Function, source: &clif::Function, is_unchanged: bool) -> bool {
    if source.dfg.alias_regions.len() == 0 {
        return true;
    }
    let is_new_or_untagged = |inst| {
        let notes = func.notes(inst);
        let needs_tag = |flags: MemFlagsData| flags.alias_region().is_some() && !flags.readonly();
        matches!(func.op(inst), Op::Load(_) | Op::Store(_))
            && kept_flags(source, notes).is_none_or(|flags| needs_tag(flags) && notes.type_tag.is_none())
    };
    if func.blocks().flat_map(|block| func.insts(block)).any(is_new_or_untagged) {
        return false;
    }
    let lacks_region = |inst: clif::Inst| {
        let data = &source.dfg.insts[inst];
        let flags = data.memflags().map(|flags| source.dfg.mem_flags[flags]);
        data.opcode().can_load()
            && flags.is_some_and(|flags| flags.alias_region().is_none() && !flags.readonly())
    };
    is_unchanged
        || !source.layout.blocks().flat_map(|block| source.layout.block_insts(block)).any(lacks_region)
}

/// The flags of the access in `source` from which an access with these `notes` stems.
fn kept_flags(source: &clif::Function, notes: Notes) -> Option<MemFlagsData> {
    notes.kept.map(|kept| source.dfg.mem_flags[clif::MemFlags::new(flags_index(kept))])
}

struct Exporter<'a> {
    source: &'a clif::Function,
    origin: &'a Origin,
    keeps_regions: bool,
    /// The polls that follow a `sequence_point`.
    barriers: FxHashSet<Inst>,
    /// The block that each `try_call` ended, and the one that it ends now.
    try_calls: FxHashMap<clif::Block, clif::Block>,
    /// The new instructions that still name a block of the source.
    handler_addresses: Vec<clif::Inst>,
}

impl Exporter<'_> {
    /// Appends a copy of `old` with other operands and edges.
    fn copy(
        &mut self,
        at: &mut FuncCursor<'_>,
        old: clif::Inst,
        args: &[clif::Value],
        edges: &[clif::BlockCall],
    ) -> Result<Values, Refusal> {
        let (from, dfg) = (&self.source.dfg, &mut at.func.dfg);
        let (args, contexts) = args.split_at(from.inst_args(old).len());
        let mut data = from.insts[old];
        match &mut data {
            InstructionData::Call { args: list, .. }
            | InstructionData::CallIndirect { args: list, .. }
            | InstructionData::MultiAry { args: list, .. }
            | InstructionData::TryCall { args: list, .. }
            | InstructionData::TryCallIndirect { args: list, .. } => {
                *list = ValueList::from_slice(args, &mut dfg.value_lists);
            }
            fixed => fixed.arguments_mut(&mut dfg.value_lists).copy_from_slice(args),
        }
        if let InstructionData::TryCall { exception, .. }
        | InstructionData::TryCallIndirect { exception, .. } = &mut data
        {
            let table = with_operands(&from.exception_tables[*exception], edges, contexts);
            *exception = dfg.exception_tables.push(table);
            self.try_calls.extend(self.source.layout.inst_block(old).zip(at.current_block()));
        }
        if let Some(flags) = data.memflags_mut() {
            let old = from.mem_flags[*flags];
            // A branch may have folded the address, which is then no longer safe above that branch.
            let new = if old.can_move() { without_promises(old) } else { old };
            let new = new.with_alias_region(old.alias_region().filter(|_| self.keeps_regions));
            if new != old {
                *flags =
                    at.func.dfg.mem_flags.insert(new).or_else(|_| refuse("one more set of memory flags"))?;
            }
        }

        let (new, dfg) = clif::InstBuilderBase::build(at.ins(), data, from.ctrl_typevar(old));
        let results = Values::from_slice(dfg.inst_results(new));
        if let Some(entries) = from.user_stack_map_entries(old) {
            dfg.append_user_stack_map_entries(new, entries.iter().cloned());
        }
        if self.source.debug_tags.has(old) {
            at.func.debug_tags.set(new, self.source.debug_tags.get(old).iter().cloned());
        }
        if let InstructionData::ExceptionHandlerAddress { .. } = data {
            self.handler_addresses.push(new);
        }
        Ok(results)
    }
}

/// `table` with these edges, the one for a return last, and these contexts.
fn with_operands(
    table: &ExceptionTableData,
    edges: &[clif::BlockCall],
    contexts: &[clif::Value],
) -> ExceptionTableData {
    let (mut handlers, mut contexts) = (edges.iter().copied(), contexts.iter().copied());
    let items = table.items().filter_map(|item| match item {
        ExceptionTableItem::Tag(tag, _) => handlers.next().map(|edge| ExceptionTableItem::Tag(tag, edge)),
        ExceptionTableItem::Default(_) => handlers.next().map(ExceptionTableItem::Default),
        ExceptionTableItem::Context(_) => contexts.next().map(ExceptionTableItem::Context),
    });
    ExceptionTableData::new(table.signature(), edges[edges.len() - 1], items)
}

impl Environment for Exporter<'_> {
    fn opaque_type(&self, payload: Payload) -> Option<clif::Type> {
        self.origin.types.get(payload.index()).copied()
    }

    fn address(&mut self, at: &mut FuncCursor<'_>, constant: Constant) -> Result<clif::Value, Refusal> {
        let Constant::Opaque(payload) = constant else { return refuse("a new symbol") };
        let (dfg, old) = (&self.source.dfg, clif::Inst::new(payload.index()));
        match dfg.insts[old] {
            InstructionData::StackAddr { stack_slot, .. } => {
                Ok(at.ins().stack_addr(dfg.ctrl_typevar(old), stack_slot, 0))
            }
            InstructionData::UnaryGlobalValue { .. } => Ok(self.copy(at, old, &[], &[])?[0]),
            _ => refuse("a callee as a value"),
        }
    }

    fn foreign(&mut self, at: &mut FuncCursor<'_>, site: &Site<'_>) -> Result<Values, Refusal> {
        let payload = match site.func.op(site.inst) {
            Op::Opaque(payload, _) | Op::OpaqueTerminator(payload, _) => Some(payload),
            _ => site.func.notes(site.inst).kept,
        };
        let Some(payload) = payload else { return refuse("a new call") };
        self.copy(at, clif::Inst::new(payload.index()), site.args, site.edges)
    }

    fn returned_count(&self, payload: Payload) -> usize {
        let dfg = &self.source.dfg;
        dfg.call_signature(clif::Inst::new(payload.index()))
            .map_or(0, |sig| dfg.signatures[sig].returns.len())
    }

    fn library(
        &mut self,
        _: &mut FuncCursor<'_>,
        name: &str,
        _: &[clif::Value],
        _: clif::Type,
    ) -> Result<clif::Value, Refusal> {
        refuse(format!("a new call to `{name}`"))
    }

    fn is_x86(&self) -> bool {
        self.origin.is_x86
    }

    fn has_library(&self) -> bool {
        false
    }

    fn mem_flags(&self, notes: Notes) -> MemFlagsData {
        let flags = kept_flags(self.source, notes).unwrap_or(MemFlagsData::new());
        flags.with_alias_region(flags.alias_region().filter(|_| self.keeps_regions))
    }

    fn needs_barrier(&self, _: &Function, inst: Inst) -> bool {
        self.barriers.contains(&inst)
    }

    fn is_copy(&self, payload: Payload) -> bool {
        is_copy(self.source, payload)
    }

    fn location(&self, notes: Notes) -> SourceLoc {
        notes.location.map(|bits| SourceLoc::new(bits.as_u32())).unwrap_or_default()
    }

    fn label(&self, out: &mut clif::Function, record: Payload, value: clif::Value) {
        let (Some(old), Some(new)) = (&self.source.dfg.values_labels, &mut out.dfg.values_labels) else {
            return;
        };
        let aliases =
            std::iter::successors(old.get(&clif::Value::new(record.index())), |labels| match labels {
                ValueLabelAssignments::Alias { value, .. } => old.get(value),
                ValueLabelAssignments::Starts(_) => None,
            });
        if let Some(ValueLabelAssignments::Starts(starts)) = aliases.take(old.len()).last()
            && let ValueLabelAssignments::Starts(known) =
                new.entry(value).or_insert(ValueLabelAssignments::Starts(Vec::new()))
        {
            known.extend_from_slice(starts);
        }
    }
}
