//! The run-time test that lets checks go: how it is gathered, and its code.
//!
//! The affine library turns each check into clauses about invariants. The [`Hoister`] says what is invariant, and
//! which loads and divisions must run ahead of the nest for that. Here the two are put in order.

use super::hoist::{Hoist, Hoister};
use crate::driver::{Caveat, LoopView};
use crate::tools::body::LoopBody;
use crate::tools::cost;
use crate::tools::recipe::{Recipe, Term};
use loopwright_affine::{Poly, Prover};
use loopwright_ir::{Access, BinOp, Block, Condition, Flags, Function, Inst, Int, Op, Type, Value};
use loopwright_loops::Loop;
use rustc_hash::FxHashSet;

/// The most invariant conditions of one test.
const MAX_INVARIANT_CONDITIONS: usize = 32;
/// Loads that are this many bytes apart are taken for fields of one object.
const MAX_FIELD_DISTANCE: i128 = 16;

/// The test for one nest, while conditions are being added to it.
pub struct TestBuilder<'a> {
    view: &'a LoopView<'a>,
    pub root: Loop,
    pub prover: Prover<'a, Hoister<'a>>,
    /// The conditions that have no counter in them, and are tested as they stand.
    invariant_conditions: Vec<Term>,
}

/// Conditions and hoists in turn, each hoist after the conditions that make it safe.
pub struct StagedTest {
    pub recipe: Recipe,
    stages: Vec<(Term, Option<Hoist>)>,
    /// The instructions of the nest whose result the test has computed, and that result.
    hoisted: Vec<(Inst, Term)>,
    idle_freezes: Vec<Inst>,
    lengths: Vec<(Inst, Term)>,
    /// The size of its code.
    pub cost: usize,
}

impl<'a> TestBuilder<'a> {
    /// With `tests_overlap`, a load may count as invariant on the condition that no store overlaps it.
    pub fn new(view: &'a LoopView<'a>, root: Loop, tests_overlap: bool) -> Self {
        let prover = Prover::new(view.scev, root, Hoister::new(view, root, tests_overlap));
        Self { view, root, prover, invariant_conditions: Vec::new() }
    }

    pub fn hoister(&mut self) -> &mut Hoister<'a> {
        self.prover.parts().0
    }

    /// Adds to the test what makes `condition` hold whenever `place` runs. Returns whether that was possible.
    pub fn ensure(&mut self, condition: Condition, place: Block) -> bool {
        if self.hoister().invariant(condition.value).is_none() {
            return self.prover.ensure(condition, place);
        }
        let Some(outcome) = self.hoister().first_outcome(condition) else { return false };
        let is_new = !self.is_tested(outcome.term);
        let can_pass = self.hoister().recipe.as_int(outcome.term) != Some(false.into());
        let has_room = !is_new || self.invariant_conditions.len() < MAX_INVARIANT_CONDITIONS;
        let is_ensured = can_pass && has_room && self.prover.hoist(outcome.hoists);
        self.invariant_conditions.extend((is_ensured && is_new).then_some(outcome.term));
        is_ensured
    }

    /// The same, but also by the ends of clamps. That is not for a guard, which would deoptimize if a clamp were wide.
    pub fn ensure_with_clamps(&mut self, condition: Condition, place: Block) -> bool {
        self.ensure(condition, place) || self.prover.ensure_at_ends(condition, place)
    }

    /// Whether the test, as it is, makes `condition` hold whenever `place` runs.
    pub fn implies(&mut self, condition: Condition, place: Block) -> bool {
        if self.hoister().invariant(condition.value).is_none() {
            return self.prover.implies(condition, place);
        }
        let outcome = self.hoister().first_outcome(condition);
        outcome.is_some_and(|outcome| {
            self.is_tested(outcome.term) && outcome.hoists & !self.prover.hoists() == 0
        })
    }

    fn is_tested(&self, term: Term) -> bool {
        self.prover.invariants().recipe.as_int(term) == Some(true.into())
            || self.invariant_conditions.contains(&term)
    }

    /// The value of a polynomial without counters. The test fails if that overflows.
    pub fn word(&mut self, poly: &Poly) -> Option<Term> {
        let (hoister, symbols) = self.prover.parts();
        let mut code = hoister.code();
        let word = code.word(symbols, poly)?;
        let is_exact = code.all(symbols, &[], Vec::new())?;
        self.invariant_conditions.extend((!self.is_tested(is_exact)).then_some(is_exact));
        Some(word)
    }

    /// Whether the test computes the result of `inst`, so that the nest will not.
    pub fn is_hoisted(&self, inst: Inst) -> bool {
        self.hoists().any(|hoist| hoist.inst == inst && !hoist.is_peek)
    }

    fn hoists(&self) -> impl Iterator<Item = &Hoist> {
        self.prover.invariants().members(self.prover.hoists())
    }

    /// Whether the test keeps a load apart from stores.
    pub fn has_overlap_test(&self) -> bool {
        self.hoists().any(|hoist| !hoist.conflicts.is_empty())
    }

    /// Also hoists the invariant loads that need nothing more than the test has checked already.
    pub fn hoist_other_loads(&mut self) {
        let (func, trace) = (self.view.func, self.hoister().trace());
        let loads = self.view.loops.blocks(self.root).iter().flat_map(|&block| func.insts(block));
        for load in loads.filter(|&inst| matches!(func.op(inst), Op::Load(_))) {
            let Some(position) = trace.positions.get(&load) else { continue };
            if let Some(loaded) = self.hoister().invariant(func.result(load))
                && loaded.hoists & !self.prover.hoists() != 0
                && trace.conditions[..position.conditions].iter().all(|&condition| self.is_checked(condition))
            {
                self.prover.hoist(loaded.hoists);
            }
        }
    }

    /// Whether the test already stands or falls with a condition of the first iteration.
    fn is_checked(&mut self, condition: Condition) -> bool {
        let LoopView { func, loops, .. } = *self.view;
        let first = self.hoister().first_outcome(condition);
        let place = func.def_block(condition.value).filter(|&block| loops.contains(self.root, block));
        let place = place.unwrap_or(loops.header(self.root));
        first.is_some_and(|first| self.hoists().any(|hoist| hoist.requires.contains(&first.term)))
            || condition.conjuncts(func).all(|part| part.is_widenable(func) || self.implies(part, place))
    }

    /// The test that has been gathered, unless it surely fails. `extra` are further terms that the caller will emit.
    pub fn finish(mut self, extra: &[Term]) -> Option<StagedTest> {
        let hoists: Vec<Hoist> = self.hoists().cloned().collect();
        let mut clauses = self.prover.finish_test();
        let (hoister, symbols) = self.prover.parts();
        clauses.minimize(symbols);
        clauses.merge_neighbours(MAX_FIELD_DISTANCE);

        let (mut stages, mut hoisted, mut done) =
            (Vec::new(), Vec::<(Inst, Term)>::new(), FxHashSet::default());
        let mut computed = FxHashSet::default();
        for hoist in hoists {
            let new = hoist.requires.iter().copied().filter(|&term| done.insert(term)).collect();
            let is_twin = !computed.insert(hoist.result);
            hoisted.extend((!hoist.is_peek).then_some((hoist.inst, hoist.result)));
            stages.push((hoister.recipe.fold(BinOp::And, new, true), (!is_twin).then_some(hoist)));
        }
        self.invariant_conditions.retain(|term| !done.contains(term));
        stages.push((hoister.code().all(symbols, clauses.as_slice(), self.invariant_conditions)?, None));

        let (recipe, idle_freezes) =
            (std::mem::take(&mut hoister.recipe), std::mem::take(&mut hoister.idle_freezes));
        if stages.iter().any(|&(condition, _)| recipe.as_int(condition).is_some_and(Int::is_zero)) {
            return None;
        }
        let hoists = || stages.iter().filter_map(|(_, hoist)| hoist.as_ref());
        let operands = hoists().flat_map(|hoist| hoist.args.iter().copied());
        let roots: Vec<Term> =
            stages.iter().map(|stage| stage.0).chain(operands).chain(extra.iter().copied()).collect();
        let cost = recipe.cost(&roots)
            + hoists().map(|hoist| 1 + cost::of_inst(self.view.func, hoist.inst)).sum::<usize>();
        let lengths = std::mem::take(&mut hoister.lengths);
        Some(StagedTest { recipe, stages, hoisted, idle_freezes, lengths, cost })
    }
}

impl StagedTest {
    /// A store and a load from the same pointer that it tests to be apart. Such a test may well fail in every run.
    pub fn caveat(&self, func: &Function) -> Option<Caveat> {
        let base = |access: Inst| {
            let inner = |&address: &Value| {
                func.def_op(address).filter(|&(op, _)| op == Op::PtrAdd).map(|(_, args)| args[0])
            };
            std::iter::successors(Some(func.args(access)[0]), inner).last()
        };
        let hoists = self.stages.iter().filter_map(|(_, hoist)| hoist.as_ref());
        let mut pairs = hoists.flat_map(|hoist| hoist.conflicts.iter().map(|&store| [store, hoist.inst]));
        let text = "which runs only if a store never touches what a load from the same array reads";
        Some(Caveat { text, insts: pairs.find(|&[store, load]| base(store) == base(load))?.into() })
    }

    /// Whether a part of it must not run once an earlier part has failed.
    pub fn is_staged(&self) -> bool {
        self.stages.iter().rev().skip(1).any(|&(condition, _)| self.recipe.as_int(condition).is_none())
    }

    /// Emits the test at the end of the preheader. `require` sees to it that what is added there afterwards
    /// runs only if the condition that it is given holds.
    pub fn emit(
        &mut self,
        func: &mut Function,
        body: &LoopBody,
        mut require: impl FnMut(&mut Function, Value),
    ) {
        for &(memory, length) in &self.lengths {
            let (address, notes) = (func.args(memory)[1], func.notes(memory).speculated());
            let mut builder = func.at_end(body.preheader(func)).annotated(notes);
            self.recipe.bind(length, builder.load(Type::I64, Access::new(8, 8), address));
        }
        for (condition, hoist) in &self.stages {
            let condition = self.recipe.emit(&mut func.at_end(body.preheader(func)), *condition);
            if func.as_int(condition) != Some(true.into()) {
                require(func, condition);
            }
            let Some(Hoist { inst, args, result, is_certain, .. }) = hoist else { continue };
            let mut builder = func.at_end(body.preheader(func));
            let args: Vec<Value> = args.iter().map(|&arg| self.recipe.emit(&mut builder, arg)).collect();
            let func = builder.func();
            let (op, flags, notes) = (func.op(*inst), func.flags(*inst), func.notes(*inst));
            let mut flags = flags - Flags::POISON - Flags::TRAPS;
            // Only a load that runs, or may run anywhere, promises that its memory stays as it is.
            if !*is_certain && !flags.contains(Flags::CAN_MOVE) {
                flags -= Flags::INVARIANT;
            }
            let notes = if *is_certain { notes.in_new_scope() } else { notes.speculated() };
            let value = builder.annotated(notes).value(op, flags, &args, self.recipe.ty(*result));
            self.recipe.bind(*result, value);
        }
    }

    /// Makes a copy of the nest that runs only after the whole test use what that has loaded.
    pub fn reuse(&mut self, func: &mut Function, body: &LoopBody, copy_of: impl Fn(Inst) -> Inst) {
        for &(inst, result) in &self.hoisted {
            let value = self.recipe.emit(&mut func.at_end(body.preheader(func)), result);
            func.replace_inst(copy_of(inst), value);
        }
        for freeze in self.idle_freezes.iter().map(|&inst| copy_of(inst)) {
            if func.has_inst(freeze) {
                func.replace_inst(freeze, func.args(freeze)[0]);
            }
        }
    }
}
