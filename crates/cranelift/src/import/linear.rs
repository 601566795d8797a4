//! Finds the loads of a linear memory's base, and tells the passes where the length is.

use super::memory::PlainAccess;
use super::{Importer, Order};
use crate::guards::{Mark, Protection};
use crate::{LinearMemory, Options};
use cranelift_codegen::ir::{self as clif, InstructionData, Opcode};
use cranelift_entity::EntityRef;
use loopwright_ir::{Access, CastOp, Flags, Notes, Op, Payload, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many additions may lie between the base of a memory and an address. No fast copy takes as many.
const MAX_ADDITIONS: u32 = 6;

/// The loads of the bases, each with the index of its memory among the options.
pub(super) type Bases = FxHashMap<clif::Inst, usize>;

/// What the entry block computes for a memory.
#[derive(Clone, Copy)]
pub(super) enum Located {
    /// The memory, which does not move.
    Fixed(Value),
    /// The addresses of its base and of its length.
    Moving([Value; 2]),
}

/// The load of a word that yields `value`, its address and its offset.
fn word_load(func: &clif::Function, value: clif::Value) -> Option<(clif::Inst, clif::Value, i32)> {
    let inst = func.dfg.value_def(func.dfg.resolve_aliases(value)).inst()?;
    let InstructionData::Load { opcode: Opcode::Load, arg, offset, .. } = func.dfg.insts[inst] else {
        return None;
    };
    (func.dfg.value_type(value) == clif::types::I64)
        .then(|| (inst, func.dfg.resolve_aliases(arg), offset.into()))
}

/// The loads that lead from a parameter to `value`, outermost first, if it is the base of `memory`.
fn way_to_base(
    func: &clif::Function,
    memory: &LinearMemory,
    mut value: clif::Value,
) -> Option<Vec<clif::Inst>> {
    let mut loads = Vec::new();
    for &wanted in [memory.base].iter().chain(memory.path.iter().rev()) {
        let (load, address, _) = word_load(func, value).filter(|&(.., offset)| offset == wanted)?;
        loads.insert(0, load);
        value = address;
    }
    let param = func.dfg.block_params(func.layout.entry_block()?).get(memory.param);
    (param == Some(&value) && func.dfg.value_type(value) == clif::types::I64).then_some(loads)
}

pub(super) fn find_bases(func: &clif::Function, order: &Order, memories: &[LinearMemory]) -> Bases {
    let insts = order
        .blocks()
        .iter()
        .filter(|_| !memories.is_empty())
        .flat_map(|&block| func.layout.block_insts(block));
    let loads = insts.filter(|&inst| func.dfg.insts[inst].opcode() == Opcode::Load);
    let memory_of = |load| {
        memories.iter().position(|memory| way_to_base(func, memory, func.dfg.first_result(load)).is_some())
    };
    loads.filter_map(|load| Some((load, memory_of(load)?))).collect()
}

/// The memory, if `address` is its base plus an index of 32 bits and perhaps a constant of as many.
fn memory_at(func: &clif::Function, bases: &Bases, address: clif::Value) -> Option<usize> {
    let dfg = &func.dfg;
    let inst = |value| dfg.value_def(dfg.resolve_aliases(value)).inst();
    let addends = |value| match dfg.insts[inst(value)?] {
        InstructionData::Binary { opcode: Opcode::Iadd, args } => Some(args),
        _ => None,
    };
    let [mut base, mut index] = addends(address)?;
    if matches!(dfg.insts[inst(index)?], InstructionData::UnaryImm { imm, .. } if u32::try_from(imm.bits()).is_ok())
    {
        [base, index] = addends(base)?;
    }
    let is_narrow = dfg.insts[inst(index)?].opcode() == Opcode::Uextend;
    bases.get(&inst(base)?).copied().filter(|_| is_narrow)
}

/// The memory whose base is one of the terms of `sum`, in whatever order they are added.
fn memory_among(func: &clif::Function, bases: &Bases, sum: clif::Value, depth: u32) -> Option<usize> {
    let inst = func.dfg.value_def(func.dfg.resolve_aliases(sum)).inst().filter(|_| !bases.is_empty())?;
    match func.dfg.insts[inst] {
        InstructionData::Binary { opcode: Opcode::Iadd, args } if depth > 0 => {
            args.into_iter().find_map(|term| memory_among(func, bases, term, depth - 1))
        }
        _ => bases.get(&inst).copied(),
    }
}

/// The Spectre guards that serve only as the bounds checks of plain accesses to a guarded memory.
pub(super) fn find_checks(
    func: &clif::Function,
    order: &Order,
    options: &Options,
    bases: &Bases,
) -> FxHashSet<clif::Inst> {
    let (dfg, mut checks) = (&func.dfg, FxHashSet::default());
    if !options.memories.iter().any(|memory| memory.is_guarded) {
        return checks;
    }
    let inst_of = |value| dfg.value_def(dfg.resolve_aliases(value)).inst();
    for inst in order.blocks().iter().flat_map(|&block| func.layout.block_insts(block)) {
        let may_trap =
            dfg.insts[inst].memflags_trap_code(dfg).is_some_and(|code| !options.checked.contains(&code));
        let access =
            PlainAccess::of(func, inst, options.endianness).filter(|access| may_trap && access.offset == 0);
        // The address is the last operand.
        let others = dfg.inst_values(inst).take(access.map_or(usize::MAX, |_| dfg.inst_args(inst).len() - 1));
        others.filter_map(inst_of).for_each(|used| _ = checks.remove(&used));
        if let InstructionData::Ternary { opcode: Opcode::SelectSpectreGuard, args: [_, null, address] } =
            dfg.insts[inst]
            && inst_of(null).is_some_and(
                |null| matches!(dfg.insts[null], InstructionData::UnaryImm { imm, .. } if imm.bits() == 0),
            )
            && memory_at(func, bases, address).is_some_and(|memory| options.memories[memory].is_guarded)
        {
            checks.insert(inst);
        }
    }
    checks
}

impl Importer<'_> {
    /// What an access at `address` must be known by, if it is in a guarded memory.
    pub(super) fn mark(&self, address: clif::Value, may_trap: bool) -> Option<Mark> {
        let dfg = &self.source.dfg;
        let check = dfg.value_def(address).inst().filter(|inst| self.checks.contains(inst));
        let sum = check.map_or(address, |check| dfg.inst_args(check)[2]);
        // What cannot trap may also be the runtime's own data, beside the memory.
        let memory = match may_trap {
            true => memory_among(self.source, &self.bases, sum, MAX_ADDITIONS)?,
            false => memory_at(self.source, &self.bases, sum)?,
        };
        let protection = match check {
            Some(_) => Protection::Guard,
            None if may_trap => Protection::GuardPages,
            None => Protection::Embedder,
        };
        self.options.memories[memory].is_guarded.then_some(Mark { memory, protection })
    }

    /// Finds each memory once, in the entry block, so that all its accesses share what they can. Cranelift puts those
    /// loads back where they are needed.
    pub(super) fn locate_memories(&mut self) {
        let (source, options) = (self.source, self.options);
        for (index, memory) in options.memories.iter().enumerate() {
            let first = self.bases.iter().filter(|&(_, &own)| own == index).map(|(&load, _)| load).min();
            let Some(way) = first.and_then(|load| way_to_base(source, memory, source.dfg.first_result(load)))
            else {
                continue;
            };
            let mut holder = self.as_pointer(source.dfg.inst_args(way[0])[0]);
            for (&load, &offset) in way.iter().zip(&memory.path) {
                let address = self.displaced(holder, offset);
                holder = self.load_pointer(load, address, Flags::INVARIANT);
            }
            let (load, addresses) =
                (way[way.len() - 1], [memory.base, memory.length].map(|at| self.displaced(holder, at)));
            let is_fixed = memory.is_fixed
                || source.dfg.insts[load]
                    .memflags()
                    .is_some_and(|flags| source.dfg.mem_flags[flags].readonly());
            let located = if is_fixed {
                Located::Fixed(self.memory(load, addresses, Flags::INVARIANT))
            } else if !options.may_move_memories {
                // The function that this nest goes back into may still move it, so the load is not `readonly`.
                Located::Fixed(self.memory(load, addresses, Flags::empty()))
            } else {
                Located::Moving(addresses)
            };
            self.memories.insert(index, located);
            if memory.is_guarded {
                self.origin.guarded.insert(index, (memory.clone(), self.notes_like(load)));
            }
        }
    }

    /// Translates `load` if it yields the base of a memory.
    pub(super) fn base(&mut self, load: clif::Inst) -> bool {
        let Some(&located) = self.bases.get(&load).and_then(|index| self.memories.get(index)) else {
            return false;
        };
        let memory = match located {
            Located::Fixed(memory) => memory,
            Located::Moving(addresses) => self.memory(load, addresses, Flags::empty()),
        };
        self.values[self.source.dfg.first_result(load)] = memory.into();
        true
    }

    fn memory(&mut self, model: clif::Inst, [base, length]: [Value; 2], flags: Flags) -> Value {
        let base = self.load_pointer(model, base, flags);
        // The loads of the length take their memory flags from here.
        let mut notes = self.notes;
        notes.kept = self.notes_like(model).kept;
        self.build().annotated(notes).value(Op::LinearMemory, Flags::empty(), &[base, length], Type::Ptr)
    }

    fn load_pointer(&mut self, model: clif::Inst, address: Value, flags: Flags) -> Value {
        let (notes, op) = (self.notes_like(model), Op::Load(Access::new(8, 8)));
        let word = self.build().annotated(notes).value(op, flags | Flags::CAN_MOVE, &[address], Type::I64);
        self.build().cast(CastOp::IntToPtr, word, Type::Ptr)
    }

    fn notes_like(&self, model: clif::Inst) -> Notes {
        let (mut notes, flags) = (self.notes, self.data(model).memflags());
        let region = flags.and_then(|flags| self.source.dfg.mem_flags[flags].alias_region());
        notes.kept = flags.map(|flags| Payload::new(flags.index()));
        (notes.type_tag, notes.facts) =
            (region.map(|region| self.regions[region.index()]), Some(self.defined));
        notes
    }
}
