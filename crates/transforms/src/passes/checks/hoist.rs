//! Computes values of a nest ahead of it, also those that take a load or a division.
//!
//! ```text
//!   for i in 0..n {                       if v == null: fail the test
//!       check v != null                   len = v.len
//!       check i < v.len          =>       if n > len, or a store hits v.len: fail the test
//!       v.data[i] = 0
//!   }
//! ```
//! Such an operation is a [`Hoist`]. It is safe to run ahead once the checks that the first iteration passes
//! before it have been made there too. A load stands for all its executions if no store of the nest hits it,
//! which alias analysis shows or the prover adds to the test. A load from a linear memory waits for no check of
//! the nest, but for one that it lies within the memory's length.

use super::clamps::Clamp;
use super::trace::{Position, Trace};
use crate::driver::LoopView;
use crate::tools::clauses::{Operand, TestCode};
use crate::tools::known::is_well_defined;
use crate::tools::linear::LinearAccess;
use crate::tools::recipe::{Recipe, Term};
use loopwright_affine::{Hoists, Invariant, Invariants, Purpose};
use loopwright_ir::{BinOp, Condition, Effects, Flags, Inst, Int, IntPred, Op, Type, Value, ValueDef};
use loopwright_loops::Loop;
use loopwright_memory::{Base, Location, LoopMemory};
use loopwright_scev::Sign;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::cell::OnceCell;
use std::rc::Rc;

/// The most stores that one load is tested against.
const MAX_CONFLICTS: usize = 4;
/// How far back the definitions of a frozen value are searched for poison.
const POISON_DEPTH: u32 = 5;
/// The longest chain of definitions that is followed.
const MAX_DEPTH: u32 = 32;
/// The longest chain from a clamp to a value that is fixed once the clamp is.
const SETTLED_DEPTH: u32 = 3;
/// No test counts on more of a linear memory than this, so that an address below its length has 32 bits.
pub const MAX_LENGTH: i128 = 1 << 32;

/// What a value is in the first iteration.
#[derive(Clone, Copy, Debug)]
pub struct First {
    pub term: Term,
    pub hoists: Hoists,
    /// Whether later iterations may have another value.
    pub varies: bool,
}

/// An instruction that is undefined for some operands, or reads memory, and how it can run ahead of the nest.
#[derive(Clone, Debug)]
pub struct Hoist {
    pub inst: Inst,
    pub args: SmallVec<[Term; 2]>,
    pub result: Term,
    /// What must hold before it runs.
    pub requires: Vec<Term>,
    /// Whether the nest would then run it as well, so that its promises hold.
    pub is_certain: bool,
    /// The stores that may change what it reads.
    pub conflicts: Vec<Inst>,
    /// Whether it stands for the first execution alone, and only serves to make later hoists safe.
    pub is_peek: bool,
    /// Itself, and the earlier hoists that it rests on.
    closure: Hoists,
}

/// What can be computed ahead of one nest.
pub struct Hoister<'a> {
    view: &'a LoopView<'a>,
    root: Loop,
    /// Whether a load may count as invariant on the condition that no store overlaps it.
    tests_overlap: bool,
    /// Whether the caller sees to it that the nest is short, so that one read of a poll serves all of it.
    pub hoists_polls: bool,
    /// Loads that cannot fail ahead of the nest, since the program has made them before.
    pub readable: Vec<Inst>,
    /// The clamps that the caller will settle. It names them before it asks anything.
    pub clamps: Vec<Clamp>,
    /// See [`Invariants::opens_narrow_products`].
    pub opens_products: bool,
    pub recipe: Recipe,
    /// The linear memories whose lengths the test loads, each with that input of the recipe.
    pub lengths: Vec<(Inst, Term)>,
    /// Each after those that it rests on. The index is its bit in [`Hoists`].
    hoists: Vec<Hoist>,
    /// The `freeze`s that were looked through, since they do nothing.
    pub idle_freezes: Vec<Inst>,
    /// The invariants that are surely not poison.
    well_defined: FxHashSet<Term>,
    firsts: FxHashMap<Value, Option<First>>,
    peeks: FxHashMap<Value, Option<First>>,
    depth: u32,
    memory: OnceCell<LoopMemory<'a>>,
    trace: OnceCell<Rc<Trace>>,
}

impl Invariants for Hoister<'_> {
    type Key = Term;

    const PURPOSE: Purpose = Purpose::Checks;

    fn is_invariant(&mut self, value: Value) -> bool {
        self.view.is_invariant(self.root, value) || self.settled(value, SETTLED_DEPTH).is_some()
    }

    fn describe(&mut self, value: Value) -> Option<Invariant<Term>> {
        let (First { term, hoists, .. }, scev) = (self.settled(value, SETTLED_DEPTH)?, self.view.scev);
        if self.is_well_defined(value) {
            self.well_defined.insert(term);
        }
        // The promises of a load in the nest need not hold where it is hoisted to.
        let expr = self.view.is_invariant(self.root, value).then(|| scev.expr(value)).flatten();
        let range = expr.filter(|&expr| !scev.is_pointer(expr)).map(|expr| scev.range(expr));
        let span = range.map(|range| (range.min(Sign::Signed).signed(), range.max(Sign::Signed).signed()));
        Some(Invariant { key: term, offset: 0, constant: self.recipe.as_int(term), span, hoists })
    }

    fn opens_narrow_products(&self) -> bool {
        self.opens_products
    }

    /// A `freeze` that may do something may differ from a copy of it.
    fn thaw(&mut self, freeze: Inst) -> Option<Value> {
        let operand = self.view.func.args(freeze)[0];
        self.is_never_poison(operand, POISON_DEPTH).then(|| {
            self.idle_freezes.push(freeze);
            operand
        })
    }

    fn usual_operand(&self, inst: Inst) -> Option<Value> {
        self.clamps
            .iter()
            .find(|clamp| clamp.inst == inst)
            .map(|clamp| self.view.func.args(inst)[clamp.usual])
    }

    fn conflicts(&self, index: u32) -> Option<(Inst, Vec<Inst>)> {
        self.hoists.get(index as usize).map(|hoist| (hoist.inst, hoist.conflicts.clone()))
    }
}

impl<'a> Hoister<'a> {
    pub fn new(view: &'a LoopView<'a>, root: Loop, tests_overlap: bool) -> Self {
        Self {
            view,
            root,
            tests_overlap,
            hoists_polls: false,
            readable: Vec::new(),
            clamps: Vec::new(),
            opens_products: false,
            recipe: Recipe::default(),
            lengths: Vec::new(),
            hoists: Vec::new(),
            idle_freezes: Vec::new(),
            well_defined: FxHashSet::default(),
            firsts: FxHashMap::default(),
            peeks: FxHashMap::default(),
            depth: 0,
            memory: OnceCell::new(),
            trace: OnceCell::new(),
        }
    }

    /// A place for code over the invariants that have been described.
    pub fn code(&mut self) -> TestCode<'_, impl FnMut(&mut Recipe, &Term) -> Option<Operand>> {
        let well_defined = &self.well_defined;
        TestCode::new(&mut self.recipe, self.view.func.offset_type(), |_: &mut Recipe, term: &Term| {
            Some(Operand { term: *term, may_be_poison: !well_defined.contains(term) })
        })
    }

    /// The length that a linear memory has ahead of the nest, up to [`MAX_LENGTH`]. It never shrinks.
    pub fn length(&mut self, memory: Inst) -> Option<Term> {
        if !self.view.is_invariant(self.root, self.view.func.result(memory)) {
            return None;
        }
        let known = self.lengths.iter().find(|&&(known, _)| known == memory).map(|&(_, loaded)| loaded);
        let loaded = known.unwrap_or_else(|| self.lengths.push_mut((memory, self.recipe.input(Type::I64))).1);
        let length = self.recipe.binary_int(BinOp::UMin, loaded, MAX_LENGTH);
        self.well_defined.insert(length);
        Some(length)
    }

    /// Whether the first execution of `access` lies within its memory.
    fn first_fits(&mut self, access: LinearAccess) -> Option<First> {
        let length = self.length(access.memory)?;
        let zero = First { term: self.recipe.int_like(length, 0), hoists: 0, varies: false };
        let index = access.index.map_or(Some(zero), |index| self.first(index))?;
        let recipe = &mut self.recipe;
        let mut start = recipe.resize(index.term, Type::I64, false);
        if recipe.ty(index.term) == Type::I64 {
            start = recipe.binary_int(BinOp::UMin, start, MAX_LENGTH);
        }
        let end = recipe.binary_int(BinOp::Add, start, access.end());
        let fits = recipe.icmp(IntPred::Ule, end, length);
        Some(First { term: recipe.freeze(fits), ..index })
    }

    /// The members of a set, in an order in which they can run.
    pub fn members(&self, set: Hoists) -> impl Iterator<Item = &Hoist> {
        self.hoists.iter().enumerate().filter(move |(index, _)| set >> index & 1 == 1).map(|(_, hoist)| hoist)
    }

    /// `value`, if it is the same throughout the nest.
    pub fn invariant(&mut self, value: Value) -> Option<First> {
        self.first(value).filter(|first| !first.varies)
    }

    /// `value`, if it is the same in all iterations in which the clamps are settled. The first need not be one of them,
    /// so no hoist rests on this.
    fn settled(&mut self, value: Value, depth: u32) -> Option<First> {
        let (func, invariant) = (self.view.func, self.invariant(value));
        if invariant.is_some() || self.clamps.is_empty() {
            return invariant;
        }
        let (inst, depth) = (func.def_inst(value)?, depth.checked_sub(1)?);
        if let Some(usual) =
            self.usual_operand(inst).filter(|&usual| self.view.is_invariant(self.root, usual))
        {
            return self.invariant(usual);
        }
        if !matches!(func.op(inst), Op::Binary(_) | Op::Cast(_)) || !func.effects(inst).is_empty() {
            return None;
        }
        let args: Vec<First> =
            func.args(inst).iter().map(|&arg| self.settled(arg, depth)).collect::<Option<_>>()?;
        let terms: Vec<Term> = args.iter().map(|arg| arg.term).collect();
        let term = self.recipe.op(func.op(inst), Flags::empty(), &terms, func.ty(value));
        Some(First { term, hoists: args.iter().fold(0, |all, arg| all | arg.hoists), varies: false })
    }

    /// `value` in the first iteration, if computing it ahead is harmless.
    pub fn first_value(&mut self, value: Value) -> Option<Term> {
        self.first(value).filter(|first| first.hoists == 0).map(|first| first.term)
    }

    /// `value` in the first iteration.
    fn first(&mut self, value: Value) -> Option<First> {
        if self.view.is_invariant(self.root, value) {
            return Some(First { term: self.recipe.value(self.view.func, value), hoists: 0, varies: false });
        }
        if let Some(&known) = self.firsts.get(&value) {
            return known;
        }
        self.firsts.insert(value, None);
        self.depth += 1;
        let first = (self.depth <= MAX_DEPTH).then(|| self.compute_first(value)).flatten();
        self.depth -= 1;
        self.firsts.insert(value, first);
        first
    }

    /// `value` in the first iteration, even if that takes loads whose addresses change. In `c[i][j] += b[k][j]`, the
    /// row of `c` can be loaded ahead of the loop over `k` only if the check of the first row of `b` passes.
    fn peek(&mut self, value: Value) -> Option<First> {
        let func = self.view.func;
        let known = self.first(value);
        if known.is_some() || !self.tests_overlap || self.depth >= MAX_DEPTH {
            return known;
        } else if let Some(&known) = self.peeks.get(&value) {
            return known;
        }
        let inst = func.def_inst(value).filter(|&inst| func.results(inst).len() == 1)?;
        let is_load = match func.op(inst) {
            Op::Load(_) if (func.effects(inst) - Effects::READS_ARGS).is_pure() => true,
            Op::Binary(_) | Op::Cast(_) | Op::ICmp(_) | Op::PtrAdd if func.effects(inst).is_empty() => false,
            _ => return None,
        };
        self.depth += 1;
        let args: Option<Vec<First>> = func.args(inst).iter().map(|&arg| self.peek(arg)).collect();
        let first = args.and_then(|args| {
            let hoists = args.iter().fold(0, |all, arg| all | arg.hoists);
            let args: SmallVec<[Term; 2]> = args.iter().map(|arg| arg.term).collect();
            if is_load {
                return self.hoist(inst, args, hoists, true);
            }
            let term = self.recipe.op(func.op(inst), Flags::empty(), &args, func.ty(value));
            Some(First { term, hoists, varies: true })
        });
        self.depth -= 1;
        self.peeks.insert(value, first);
        first
    }

    /// Whether `condition` holds in the first iteration, as a term that is safe to branch on.
    pub fn first_outcome(&mut self, condition: Condition) -> Option<First> {
        self.outcome(condition, Self::first)
    }

    fn outcome(
        &mut self,
        condition: Condition,
        read: fn(&mut Self, Value) -> Option<First>,
    ) -> Option<First> {
        let func = self.view.func;
        let mut all = First { term: self.recipe.int(true), hoists: 0, varies: false };
        // A widenable condition of the nest may be taken to be true. One from outside may have other uses.
        let (view, root) = (self.view, self.root);
        let counts = |part: &Condition| !part.is_widenable(func) || view.is_invariant(root, part.value);
        for part in condition.conjuncts(func).filter(counts) {
            let First { term, hoists, varies } = read(self, part.value)?;
            let term = if self.is_well_defined(part.value) { term } else { self.recipe.freeze(term) };
            let term = self.recipe.binary_int(BinOp::Xor, term, (!part.truth).into());
            let term = self.recipe.binary(BinOp::And, all.term, term);
            all = First { term, hoists: all.hoists | hoists, varies: all.varies | varies };
        }
        Some(all)
    }

    /// What is promised of a value inside the nest does not count.
    fn is_well_defined(&self, value: Value) -> bool {
        let LoopView { func, globals, .. } = *self.view;
        is_well_defined(func, self.view.is_invariant(self.root, value).then_some(globals), value)
    }

    pub fn position(&self, inst: Inst) -> Option<Position> {
        self.trace().positions.get(&inst).copied()
    }

    pub fn trace(&self) -> Rc<Trace> {
        Rc::clone(self.trace.get_or_init(|| Rc::new(Trace::new(self.view, self.root))))
    }

    /// The first and the next value of parameter `index` of the header of `lp`.
    fn first_and_next(&self, lp: Loop, index: usize) -> Option<(Value, Value)> {
        let LoopView { func, loops, .. } = *self.view;
        let &[a, b] = func.incoming(loops.header(lp)) else { return None };
        let (entry, back) = if loops.contains(lp, func.source(a)) { (b, a) } else { (a, b) };
        Some((func.edge_args(entry)[index], func.edge_args(back)[index]))
    }

    fn compute_first(&mut self, value: Value) -> Option<First> {
        let LoopView { func, loops, .. } = *self.view;
        let inst = match func.def(value) {
            ValueDef::Param(block, index) => {
                let Some(lp) = loops.loop_with_header(block) else {
                    let &[edge] = func.incoming(block) else { return None };
                    return self.invariant(func.edge_args(edge)[index]);
                };
                let (start, next) = self.first_and_next(lp, index)?;
                let first = self.first(start)?;
                // Rotation makes two loads of one in the header.
                let reloaded =
                    matches!(func.def_op(next), Some((Op::Load(_), _))) && !first.varies && first.hoists != 0;
                return Some(match reloaded.then(|| self.invariant(next)).flatten() {
                    Some(again) if again.term == first.term => {
                        First { hoists: first.hoists | again.hoists, ..first }
                    }
                    _ => First { varies: true, ..first },
                });
            }
            ValueDef::Result(inst, 0) if func.results(inst).len() == 1 => inst,
            _ => return None,
        };
        let (op, effects) = (func.op(inst), func.effects(inst));
        let is_opaque = op.is_call() || matches!(op, Op::Opaque(..) | Op::OpaqueTerminator(..));
        let mut tolerated = Effects::READS_ARGS;
        tolerated.set(Effects::OBSERVABLE, self.hoists_polls && func.flags(inst).contains(Flags::POLL));
        tolerated
            .set(Effects::MAY_TRAP, self.readable.contains(&inst) || LinearAccess::of(func, inst).is_some());
        if is_opaque || !(effects - tolerated).is_pure() {
            return None;
        }
        if op == Op::Freeze {
            return self.thaw(inst).and_then(|operand| self.first(operand));
        }
        let (mut args, mut hoists, mut varies) = (SmallVec::<[Term; 2]>::new(), 0, false);
        for &arg in func.args(inst) {
            let arg = self.first(arg)?;
            args.push(arg.term);
            (hoists, varies) = (hoists | arg.hoists, varies | arg.varies);
        }
        if effects.is_empty() {
            return Some(First {
                term: self.recipe.op(op, Flags::empty(), &args, func.ty(value)),
                hoists,
                varies,
            });
        }
        if varies { None } else { self.hoist(inst, args, hoists, false) }
    }

    /// Plans to run `inst` ahead of the nest, on `args` that need the hoists `closure`.
    fn hoist(
        &mut self,
        inst: Inst,
        args: SmallVec<[Term; 2]>,
        mut closure: Hoists,
        is_peek: bool,
    ) -> Option<First> {
        let func = self.view.func;
        let location = Location::of(func, inst);
        let conflicts =
            location.map_or(Some(Vec::new()), |location| self.conflicting_stores(inst, location))?;
        // The stores before a peek are tested below, which needs its place on the trace.
        if is_peek && self.position(inst).is_none() {
            return None;
        }
        let twin = self.hoists.iter().find(|other| self.stands_for(other, inst, &args));
        let twin = twin.map(|twin| (twin.result, twin.closure));
        let mut is_harmless = twin.is_some() || closure == 0 && !is_peek && self.can_load_anywhere(inst);

        let mut requires = Vec::new();
        if let Some(access) = LinearAccess::of(func, inst).filter(|_| !is_harmless) {
            requires.push(self.first_fits(access)?);
            is_harmless = true;
        }
        // Unless it is harmless, it must be one that the first iteration runs, and waits for the same checks.
        if !is_harmless {
            for &condition in &self.trace().conditions[..self.position(inst)?.conditions] {
                requires.push(self.outcome(condition, Self::peek)?);
            }
        }
        // What a load yields may decide whether later ones are safe, and that comes before the test for overlap.
        // So the stores that the first iteration makes ahead of it must miss it already.
        if let Some(position) = (!conflicts.is_empty()).then(|| self.position(inst)).flatten() {
            let is_conflict = |store: &&Inst| {
                let place = |store: Inst| Location::of(func, store).map(|at| (at.pointer, at.size));
                conflicts.iter().any(|&conflict| place(conflict) == place(**store))
            };
            for &store in self.trace().writers[..position.writers].iter().filter(is_conflict) {
                requires.push(self.first_misses(store, args[0], location?.size?)?);
            }
        }
        if requires.iter().any(|first| self.recipe.as_int(first.term).is_some_and(Int::is_zero)) {
            return None;
        }

        let own = Hoists::checked_shl(1, self.hoists.len() as u32)?;
        closure |= requires.iter().fold(twin.map_or(0, |twin| twin.1), |all, first| all | first.hoists);
        debug_assert!(closure < own, "a hoist rests on earlier ones only");
        closure |= own;
        let result = twin.map_or_else(|| self.recipe.input(func.ty(func.result(inst))), |twin| twin.0);
        let requires = requires.iter().map(|first| first.term).collect();
        self.hoists.push(Hoist {
            inst,
            args,
            result,
            requires,
            is_certain: !is_harmless,
            conflicts: if is_peek { Vec::new() } else { conflicts },
            is_peek,
            closure,
        });
        Some(First { term: result, hoists: closure, varies: is_peek })
    }

    /// Whether the result of `hoist` can serve for `inst` on `args` too.
    fn stands_for(&self, hoist: &Hoist, inst: Inst, args: &[Term]) -> bool {
        let func = self.view.func;
        let (notes, own) = (func.notes(hoist.inst), func.notes(inst));
        // A broken promise makes poison, which a twin without that promise does not yield.
        let promises_no_more = notes.facts.is_none() || notes.facts == own.facts;
        // Before value numbering, each access may have an address of its own.
        let is_at_same_place = || {
            let [ours, theirs] = [inst, hoist.inst].map(|load| func.args(load)[0]);
            matches!(func.op(inst), Op::Load(_))
                && [ours, theirs].iter().all(|&address| self.view.is_invariant(self.root, address))
                && self.view.aliases.distance(ours, theirs) == Some(0)
        };
        func.op(hoist.inst) == func.op(inst)
            && func.flags(hoist.inst).contains(func.flags(inst) & Flags::VOLATILE)
            && (hoist.args[..] == *args || is_at_same_place())
            && self.recipe.ty(hoist.result) == func.ty(func.result(inst))
            && notes.kept == own.kept
            && promises_no_more
    }

    /// The stores that may hit `load`, unless there are too many or anything else may write there.
    fn conflicting_stores(&self, load: Inst, location: Location) -> Option<Vec<Inst>> {
        let LoopView { func, loops, .. } = *self.view;
        let memory = self.memory.get_or_init(|| {
            LoopMemory::new(&self.view.aliases, loops, self.root).with_ranges(self.view.scev)
        });
        let limit = if self.tests_overlap { MAX_CONFLICTS } else { 0 };
        // Each loop of a nest may store its fuel to the same place.
        let mut places = FxHashMap::default();
        let is_new = |&store: &Inst| {
            let fixed = Location::of(func, store).filter(|at| self.view.is_invariant(self.root, at.pointer));
            let first = fixed.map_or(store, |at| *places.entry((at.pointer, at.size)).or_insert(store));
            first == store || !self.view.dom.dominates(func.block_of(first), func.block_of(store))
        };
        let stores: Vec<Inst> = memory.writers_of(location).filter(is_new).take(limit + 1).collect();
        // At a fixed distance, the store is meant to hit.
        let may_miss = |&store: &Inst| {
            matches!(func.op(store), Op::Store(_))
                && memory.aliases().distance(func.args(store)[0], func.args(load)[0]).is_none()
        };
        let moves_objects = memory.effects().contains(Effects::SAFEPOINT) && !location.invariant;
        (stores.len() <= limit && stores.iter().all(may_miss) && !moves_objects).then_some(stores)
    }

    fn can_load_anywhere(&self, inst: Inst) -> bool {
        let func = self.view.func;
        let (Op::Load(access), Some(location), Some(memory)) =
            (func.op(inst), Location::of(func, inst), self.memory.get())
        else {
            return false;
        };
        // What an instruction of the nest promises of its result holds only where that instruction runs.
        let is_promised_inside = matches!(memory.aliases().base_and_offset(location.pointer),
            Some((Base::Value(base), _)) if !self.view.is_invariant(self.root, base));
        func.flags(inst).contains(Flags::CAN_MOVE) && self.view.is_invariant(self.root, location.pointer)
            || self.readable.contains(&inst)
            || self.view.loops.preheader(func, self.root).is_some_and(|preheader| {
                !is_promised_inside
                    && memory.aliases().is_dereferenceable(location, access.align(), preheader)
            })
    }

    /// Whether the first execution of `store` misses `size` bytes at `address`.
    fn first_misses(&mut self, store: Inst, address: Term, size: u64) -> Option<First> {
        let written = Location::of(self.view.func, store)?;
        let target = self.first(written.pointer)?;
        let (recipe, bits) = (&mut self.recipe, self.view.func.pointer_bits());
        let mut ends_before = |start: Term, size: u64, other: Term| {
            let size = recipe.int(Int::new(bits, size.into()));
            let end = recipe.ptr_add(start, size);
            recipe.icmp(IntPred::Ule, end, other)
        };
        let (below, above) =
            (ends_before(target.term, written.size?, address), ends_before(address, size, target.term));
        let apart = recipe.binary(BinOp::Or, below, above);
        Some(First { term: recipe.freeze(apart), ..target })
    }

    /// This holds of its copy ahead of the nest too, which may run where the nest would not have computed it.
    fn is_never_poison(&self, value: Value, depth: u32) -> bool {
        let LoopView { func, loops, .. } = *self.view;
        let all = |values: &[Value]| depth > 0 && values.iter().all(|&v| self.is_never_poison(v, depth - 1));
        self.is_well_defined(value)
            || match func.def(value) {
                ValueDef::Result(inst, 0) => {
                    matches!(func.op(inst), Op::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul))
                        && func.promises_nothing(inst)
                        && all(func.args(inst))
                }
                ValueDef::Param(block, index) => loops.loop_with_header(block).is_some_and(|lp| {
                    let Some((start, next)) = self.first_and_next(lp, index) else { return false };
                    let Some((Op::Binary(BinOp::Add | BinOp::Sub), &[counter, step])) = func.def_op(next) else {
                        return false;
                    };
                    // A counter that has overflowed does not get past the branch that compares it.
                    let latch = loops.latch(func, lp).and_then(|latch| func.terminator(latch));
                    let is_compared = latch.filter(|&inst| func.op(inst) == Op::Branch).is_some_and(|branch| {
                        matches!(func.def_op(func.args(branch)[0]), Some((Op::ICmp(_), args)) if args.contains(&next))
                    });
                    let is_plain = func.def_inst(next).is_some_and(|inst| func.promises_nothing(inst));
                    counter == value && (is_plain || is_compared) && all(&[start, step])
                }),
                _ => false,
            }
    }
}
