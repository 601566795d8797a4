//! The finished test, and its code.

use super::hoist::Risk;
use super::{Clause, Prover};
use crate::tools::body::LoopBody;
use crate::tools::cost;
use crate::tools::recipe::{Recipe, Term};
use loopwright_ir::{BinOp, Condition, Flags, Function, Inst, Op, Value};
use rustc_hash::FxHashSet;

/// Loads and conditions in turn, each load after the conditions that make it safe.
pub struct Test {
    pub recipe: Recipe,
    stages: Vec<(Term, Option<Risk>)>,
    /// The instructions of the nest whose result the test has computed, and that result.
    hoisted: Vec<(Inst, Term)>,
    idle_freezes: Vec<Inst>,
    /// The size of its code.
    pub cost: usize,
}

impl Prover<'_> {
    /// Also hoists the invariant loads that need nothing more than the test has checked already.
    pub fn take_other_loads(&mut self) {
        let (func, trace) = (self.view.func, self.trace());
        let loads = self.view.loops.blocks(self.region).iter().flat_map(|&block| func.insts(block));
        for load in loads.filter(|&inst| matches!(func.op(inst), Op::Load(_))) {
            let Some(position) = trace.positions.get(&load) else { continue };
            let checked = &trace.conditions[..position.conditions];
            if let Some(hoisted) = self.invariant(func.result(load))
                && hoisted.risks & !self.taken != 0
                && checked.iter().all(|&part| self.is_checked(part))
            {
                self.attempt(|prover| prover.take(hoisted.risks));
            }
        }
    }

    /// Whether the test already stands or falls with a condition of the first iteration.
    fn is_checked(&mut self, condition: Condition) -> bool {
        let (func, first) = (self.view.func, self.first_outcome(condition));
        let place =
            func.def_block(condition.value).filter(|&block| self.view.loops.contains(self.region, block));
        let place = place.unwrap_or(self.view.loops.header(self.region));
        first.is_some_and(|first| self.taken_risks().any(|risk| risk.requires.contains(&first.term)))
            || condition.conjuncts(func).all(|part| part.is_widenable(func) || self.implies(part, place))
    }

    /// Whether the test keeps a load apart from stores.
    pub fn has_overlap_test(&self) -> bool {
        self.taken_risks().any(|risk| !risk.rivals.is_empty())
    }

    /// The test that has been gathered. `extra` are further terms that the caller will emit.
    pub fn finish(mut self, extra: &[Term]) -> Option<Test> {
        let (mut stages, mut hoisted, mut done) = (Vec::new(), Vec::new(), FxHashSet::default());
        for risk in self.taken_risks().cloned().collect::<Vec<_>>() {
            let new = risk.requires.iter().copied().filter(|&term| done.insert(term)).collect();
            hoisted.push((risk.inst, risk.result));
            let is_first = !hoisted[..hoisted.len() - 1].iter().any(|&(_, result)| result == risk.result);
            stages.push((self.numbers.all(new, Vec::new()), is_first.then_some(risk)));
        }
        let (mut terms, mut overflows) = (Vec::new(), Vec::new());
        let mut conditions = std::mem::take(&mut self.conditions);
        while let Some(condition) = conditions.pop() {
            // Earlier conditions were not yet known to follow from later ones.
            if let Clause::AnyOf(polys) = &condition
                && polys.iter().any(|poly| self.is_implied(poly))
            {
                continue;
            }
            match &condition {
                Clause::AnyOf(polys) => {
                    let any = polys.iter().map(|poly| self.numbers.non_negative(poly, &mut overflows));
                    let any = any.collect::<Option<_>>()?;
                    terms.push(self.numbers.fold(BinOp::Or, any, false));
                }
                Clause::Holds { term, overflows: own } => {
                    terms.extend((!done.contains(term)).then_some(*term));
                    overflows.extend(own);
                }
            }
            self.conditions.push(condition);
        }
        stages.push((self.numbers.all(terms, overflows), None));
        let recipe = self.numbers.recipe;
        if stages.iter().any(|&(condition, _)| recipe.as_int(condition).is_some_and(|int| int.is_zero())) {
            return None;
        }
        let risks = || stages.iter().filter_map(|(_, risk)| risk.as_ref());
        let operands = risks().flat_map(|risk| risk.args.iter().copied());
        let roots: Vec<Term> =
            stages.iter().map(|stage| stage.0).chain(operands).chain(extra.iter().copied()).collect();
        let cost = recipe.cost(&roots)
            + risks().map(|risk| 1 + cost::of_inst(self.view.func, risk.inst)).sum::<usize>();
        Some(Test { recipe, stages, hoisted, idle_freezes: self.idle_freezes, cost })
    }

    fn taken_risks(&self) -> impl Iterator<Item = &Risk> {
        self.risks.iter().enumerate().filter(|(index, _)| self.taken >> index & 1 == 1).map(|(_, risk)| risk)
    }
}

impl Test {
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
        for (condition, risk) in &self.stages {
            let condition = self.recipe.emit(&mut func.at_end(body.preheader(func)), *condition);
            if func.as_int(condition) != Some(true.into()) {
                require(func, condition);
            }
            let Some(Risk { inst, args, result, is_certain, .. }) = risk else { continue };
            let mut builder = func.at_end(body.preheader(func));
            let args: Vec<Value> = args.iter().map(|&arg| self.recipe.emit(&mut builder, arg)).collect();
            let func = builder.func();
            let (op, flags, notes) = (func.op(*inst), func.flags(*inst) - Flags::POISON, func.notes(*inst));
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
