//! Computations that must stay as they are written.
//!
//! Passes simplify an operation by what the branches above it have tested. Two things in CLIF cannot bear
//! that. The condition of a `select_spectre_guard` is there for a processor that mispredicts those very
//! branches. And the address of a `can_move` load is promised to be safe above them only as it is written.
//!
//! So each gets a second computation, its *shadow*, which starts from opaque copies of the inputs:
//!
//! ```text
//! v7 = load v30                 v7 = load v30            s7 = copy v7
//! v8 = icmp ugt v7, v1          v8 = icmp ugt v7, v1     s8 = icmp ugt s7, s1
//! trapnz v8                     trapnz v8
//! select_spectre_guard v8, ..                            select_spectre_guard s8, ..
//! ```
//!
//! No branch tests a shadow, so what is folded in one holds on every path. The originals stay open to analysis.
//! A copy is no instruction of the output, where Cranelift merges the two computations again.

use super::{Importer, Order};
use cranelift_codegen::ir::{self as clif, Inst, InstructionData, Opcode, ValueDef};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap};
use loopwright_ir::{CastOp, Effects, Flags, Op, Payload, Type, Value};
use rustc_hash::{FxHashMap, FxHasher};
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};

/// What a value is computed from, from the plainest to the least plain.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Constant,
    /// A parameter of the function, a stack slot or a symbol.
    Fixed,
    /// One of those plus a constant.
    Displaced,
    /// Any arithmetic on those, and on what loads and calls yield.
    Computed,
    /// It depends on a parameter of a later block, and so on the path that was taken.
    #[default]
    Joined,
}

/// Why a value has a shadow.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    #[default]
    None,
    Condition,
    /// The promise holds only where the inputs are available, so their copies are not speculated.
    Address,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    source: Source,
    /// Whether a comparison takes part in its arithmetic.
    is_compared: bool,
    need: Need,
    /// Whether it reaches a condition through a block parameter or memory, to which its shadow is passed.
    is_passed: bool,
    shadow: PackedOption<Value>,
}

/// Empty for a function with no Spectre guard and no `can_move` load.
#[derive(Default)]
pub(super) struct Shadows(SecondaryMap<clif::Value, Entry>);

/// What becomes of the `can_move` flag of a load.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Promise {
    Kept,
    KeptByShadow,
    Dropped,
}

/// Whether `payload` stands for a copy, and not for an instruction of `source`.
pub(crate) fn is_copy(source: &clif::Function, payload: Payload) -> bool {
    payload.index() >= source.dfg.num_insts()
}

/// Whether `inst` may run a second time. Anything else is an input of the shadows.
fn is_arithmetic(func: &clif::Function, inst: Inst) -> bool {
    let opcode = func.dfg.insts[inst].opcode();
    !(opcode.can_load() || opcode.can_store() || opcode.is_call() || opcode.other_side_effects())
}

/// The `icmp` that yields `condition`. Its shadow stands beside the guard, so that the two can be fused.
fn comparison(func: &clif::Function, condition: clif::Value) -> Option<Inst> {
    let inst = func.dfg.value_def(func.dfg.resolve_aliases(condition)).inst();
    inst.filter(|&inst| func.dfg.insts[inst].opcode() == Opcode::Icmp)
}

/// A hash of how the base of an access is computed, since a JIT computes it anew each time, with the offset
/// of the access. A collision only gives one more value a shadow.
fn place(func: &clif::Function, address: clif::Value, offset: i32) -> (u64, i64) {
    const DEPTH: usize = 3;
    let (dfg, mut offset) = (&func.dfg, i64::from(offset));
    let (mut hasher, mut pending) = (FxHasher::default(), vec![(address, DEPTH)]);
    while let Some((value, depth)) = pending.pop() {
        let value = dfg.resolve_aliases(value);
        match dfg.value_def(value).inst().map(|inst| (dfg.insts[inst], dfg.inst_args(inst))) {
            Some((InstructionData::StackAddr { stack_slot, offset: start, .. }, _)) if depth == DEPTH => {
                stack_slot.hash(&mut hasher);
                offset += i64::from(start);
            }
            Some((mut data, args @ ([] | [_] | [_, _]))) if depth > 0 && !data.opcode().is_call() => {
                pending.extend(args.iter().map(|&arg| (arg, depth - 1)));
                // The operands are hashed by their own spelling, and not by their numbers.
                data.arguments_mut(&mut Default::default()).fill(clif::Value::new(0));
                InstructionData::hash(&data, &mut hasher, &dfg.value_lists);
            }
            _ => value.hash(&mut hasher),
        }
    }
    (hasher.finish(), offset)
}

impl Shadows {
    pub fn plan(func: &clif::Function, order: &Order, is_dropped: impl Fn(Inst) -> bool) -> Self {
        let dfg = &func.dfg;
        let insts = || order.blocks().iter().flat_map(|&block| func.layout.block_insts(block));
        let is_root = |&inst: &Inst| match dfg.insts[inst] {
            InstructionData::Load { flags, .. } => dfg.mem_flags[flags].can_move(),
            data => data.opcode() == Opcode::SelectSpectreGuard && !is_dropped(inst),
        };
        let (roots, mut this): (Vec<Inst>, _) = (insts().filter(is_root).collect(), Self::default());
        if roots.is_empty() {
            return this;
        }
        dfg.block_params(order.blocks()[0]).iter().for_each(|&param| this.0[param].source = Source::Fixed);
        insts().for_each(|inst| this.classify(func, inst));
        let mut pending = Vec::new();
        for inst in roots {
            let first = dfg.inst_args(inst)[0];
            if dfg.insts[inst].opcode() == Opcode::SelectSpectreGuard {
                let inputs =
                    comparison(func, first).map_or(&dfg.inst_args(inst)[..1], |it| dfg.inst_args(it));
                pending.extend(inputs.iter().map(|&input| (input, Need::Condition)));
            } else if this.promise(func, inst) == Promise::KeptByShadow {
                pending.push((first, Need::Address));
            }
        }
        if !pending.is_empty() {
            this.spread(func, Feeds::new(func, insts()), pending);
        }
        this
    }

    fn classify(&mut self, func: &clif::Function, inst: Inst) {
        use Opcode::{F32const, F64const, Fcmp, Iadd, Icmp, Iconst, StackAddr, SymbolValue};
        let (dfg, opcode) = (&func.dfg, func.dfg.insts[inst].opcode());
        let args: SmallVec<[Entry; 3]> =
            dfg.inst_args(inst).iter().map(|&arg| self.0[dfg.resolve_aliases(arg)]).collect();
        let sources: SmallVec<[Source; 3]> = args.iter().map(|arg| arg.source).collect();
        let source = match (opcode, &sources[..]) {
            _ if !is_arithmetic(func, inst) => Source::Computed,
            (Iconst | F32const | F64const, _) => Source::Constant,
            (StackAddr | SymbolValue, _) => Source::Fixed,
            (Iadd, [Source::Fixed, Source::Constant] | [Source::Constant, Source::Fixed]) => {
                Source::Displaced
            }
            _ => sources.iter().copied().fold(Source::Computed, Source::max),
        };
        let compares = matches!(opcode, Icmp | Fcmp) || dfg.inst_results(inst).len() > 1;
        let is_compared = is_arithmetic(func, inst) && (compares || args.iter().any(|arg| arg.is_compared));
        for &result in dfg.inst_results(inst) {
            self.0[result] = Entry { source, is_compared, ..Entry::default() };
        }
    }

    /// Marks all that the `pending` values are computed from.
    fn spread(&mut self, func: &clif::Function, mut feeds: Feeds, mut pending: Vec<(clif::Value, Need)>) {
        let dfg = &func.dfg;
        while let Some((value, need)) = pending.pop() {
            let value = dfg.resolve_aliases(value);
            if self.0[value].need >= need {
                continue;
            }
            self.0[value].need = need;
            if let Some(inst) = dfg.value_def(value).inst().filter(|&inst| is_arithmetic(func, inst)) {
                pending.extend(dfg.inst_args(inst).iter().map(|&arg| (arg, need)));
                continue;
            }
            // An input may be a flag, or the outcome of a computation that was made elsewhere. What may be a counter
            // is left alone, so that it stays one: it serves the guarded address too.
            let mut carriers = vec![value];
            while let Some(carrier) = carriers.pop() {
                let all_fed = feeds.take(func, carrier);
                let may_count = all_fed.iter().any(|&fed| self.0[fed].source == Source::Joined);
                for fed in all_fed {
                    let is_flag = self.0[fed].is_compared || dfg.value_type(fed) == clif::types::I8;
                    if is_flag || !may_count && self.0[fed].source != Source::Constant {
                        self.0[fed].is_passed = true;
                        pending.push((fed, Need::Condition));
                    } else {
                        carriers.push(fed);
                    }
                }
            }
        }
    }

    fn promise(&self, func: &clif::Function, load: Inst) -> Promise {
        let InstructionData::Load { flags, arg, .. } = func.dfg.insts[load] else { return Promise::Dropped };
        let flags = func.dfg.mem_flags[flags];
        match self.0[func.dfg.resolve_aliases(arg)].source {
            _ if !(flags.can_move() && flags.notrap()) => Promise::Dropped,
            Source::Constant | Source::Fixed | Source::Displaced => Promise::Kept,
            // A shadow would hide the address from alias analysis, which a `readonly` load does not need.
            Source::Computed if flags.readonly() => Promise::KeptByShadow,
            Source::Computed | Source::Joined => Promise::Dropped,
        }
    }
}

/// What flows into each block parameter and each place in memory.
#[derive(Default)]
struct Feeds {
    params: FxHashMap<clif::Value, Vec<clif::Value>>,
    places: FxHashMap<(u64, i64), Vec<clif::Value>>,
}

impl Feeds {
    fn new(func: &clif::Function, insts: impl Iterator<Item = Inst>) -> Self {
        let (dfg, mut feeds) = (&func.dfg, Self::default());
        for inst in insts {
            if let InstructionData::Store { args: [value, address], offset, .. } = dfg.insts[inst] {
                let stored = feeds.places.entry(place(func, address, offset.into())).or_default();
                stored.push(dfg.resolve_aliases(value));
            }
            for call in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
                let params = dfg.block_params(call.block(&dfg.value_lists));
                for (&param, arg) in params.iter().zip(call.args(&dfg.value_lists)) {
                    let passed = arg.as_value().map(|arg| dfg.resolve_aliases(arg));
                    feeds.params.entry(param).or_default().extend(passed);
                }
            }
        }
        feeds
    }

    /// The values that `value` may be, if it is a parameter or a load. Each is told only once.
    fn take(&mut self, func: &clif::Function, value: clif::Value) -> Vec<clif::Value> {
        match func.dfg.value_def(value) {
            ValueDef::Result(inst, _)
                if let InstructionData::Load { arg, offset, .. } = func.dfg.insts[inst] =>
            {
                self.places.remove(&place(func, arg, offset.into()))
            }
            _ => self.params.remove(&value),
        }
        .unwrap_or_default()
    }
}

impl Importer<'_> {
    /// Gives shadows to the results of `inst`, which was just translated, if they need any.
    pub(super) fn shadow_results(&mut self, inst: Inst) {
        let results = self.source.dfg.inst_results(inst);
        if !is_arithmetic(self.source, inst) {
            self.shadow_inputs(results);
        } else if results.iter().any(|&result| self.shadows.0[result].need != Need::None) {
            self.repeat(inst);
        }
    }

    /// The shadow of the condition of a guard.
    pub(super) fn guard_condition(&mut self, old: clif::Value) -> Value {
        let old = self.source.dfg.resolve_aliases(old);
        // One that is emitted here does not dominate the other uses.
        let shared = self.shadows.0[old].shadow;
        comparison(self.source, old).inspect(|&compare| self.repeat(compare));
        let condition = self.shadow(old, Self::plain);
        self.shadows.0[old].shadow = shared;
        condition
    }

    /// Translates `inst` once more, from the shadows of its operands to those of its results.
    fn repeat(&mut self, inst: Inst) {
        let (dfg, results) = (&self.source.dfg, self.source.dfg.inst_results(inst));
        let args = dfg.inst_args(inst).iter().map(|&arg| dfg.resolve_aliases(arg));
        let originals: SmallVec<[_; 4]> =
            args.clone().chain(results.iter().copied()).map(|old| (old, self.values[old])).collect();
        args.for_each(|arg| self.values[arg] = self.shadows.0[arg].shadow);
        // Unswitching would turn a `select` into a branch.
        if dfg.insts[inst].opcode() == Opcode::Select {
            self.foreign(inst)
        } else {
            self.translate(inst)
        }
        results.iter().for_each(|&result| self.shadows.0[result].shadow = self.values[result]);
        originals.into_iter().for_each(|(old, value)| self.values[old] = value);
    }

    /// Copies those of `inputs` that a shadow starts from. They were just defined, so no branch has tested them.
    pub(super) fn shadow_inputs(&mut self, inputs: &[clif::Value]) {
        for &old in inputs {
            let effects = match self.shadows.0[old].need {
                Need::None => continue,
                Need::Address if !self.is_available_anywhere(old) => Effects::MAY_BE_UNDEFINED,
                Need::Address | Need::Condition => Effects::empty(),
            };
            let value = self.plain(old);
            self.shadows.0[old].shadow = self.copy(old, value, effects).into();
        }
    }

    fn is_available_anywhere(&self, input: clif::Value) -> bool {
        let moves = |inst| self.func.flags(inst).contains(Flags::CAN_MOVE | Flags::INVARIANT);
        self.shadows.0[input].source == Source::Fixed
            || self.func.def_inst(self.get(input)).is_some_and(moves)
    }

    /// Each input has a payload of its own, so that copies that stand in different places are not merged.
    fn copy(&mut self, old: clif::Value, value: Value, effects: Effects) -> Value {
        let (payload, ty) = (Payload::new(self.source.dfg.num_insts() + old.index()), self.func.ty(value));
        self.build().value(Op::Opaque(payload, effects), Flags::empty(), &[value], ty)
    }

    /// Calls `convert` with the shadow of `old` in the place of the original.
    fn shadow(&mut self, old: clif::Value, convert: fn(&mut Self, clif::Value) -> Value) -> Value {
        let old = self.source.dfg.resolve_aliases(old);
        let original = std::mem::replace(&mut self.values[old], self.shadows.0[old].shadow);
        let shadow = convert(self, old);
        self.values[old] = original;
        shadow
    }

    /// The value to store or to pass along an edge, in its CLIF type.
    pub(super) fn passed(&mut self, old: clif::Value) -> Value {
        let old = self.source.dfg.resolve_aliases(old);
        if !self.shadows.0[old].is_passed {
            return self.plain(old);
        }
        // The receiver may be branched on, and no branch may test a shadow.
        let shadow = self.shadow(old, Self::plain);
        self.copy(old, shadow, Effects::empty())
    }

    /// Like [`passed`](Self::passed), for a parameter that is a pointer.
    pub(super) fn passed_pointer(&mut self, old: clif::Value) -> Value {
        if !self.shadows.0[self.source.dfg.resolve_aliases(old)].is_passed {
            return self.as_pointer(old);
        }
        let number = self.passed(old);
        self.build().cast(CastOp::IntToPtr, number, Type::Ptr)
    }

    /// The address of a plain access, and whether that is a load that may run wherever the address is available.
    pub(super) fn address(&mut self, access: Inst, old: clif::Value) -> (Value, bool) {
        match self.shadows.promise(self.source, access) {
            Promise::KeptByShadow => (self.shadow(old, Self::as_pointer), true),
            promise => {
                let address = self.as_pointer(old);
                (address, promise == Promise::Kept && self.is_beyond_folding(address))
            }
        }
    }

    /// Whether `address` is a constant offset from a pointer that the function has from its start. Branches
    /// fold only integers, but a sum stays one if neither operand looks like a base.
    fn is_beyond_folding(&self, address: Value) -> bool {
        let func = &self.func;
        let base = match func.def_op(address) {
            Some((Op::PtrAdd, &[base, offset])) if func.is_constant(offset) => base,
            _ => address,
        };
        let root =
            if let Some((Op::Cast(CastOp::IntToPtr), &[number])) = func.def_op(base) { number } else { base };
        func.def_inst(root).is_none()
    }
}
