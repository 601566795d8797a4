//! Exits that are decided by their counts, and values that leave in closed form.

use super::{Edit, Planner};
use crate::passes::induction::counters::{exit_branch, live_values};
use crate::tools::recipe::Term;
use loopwright_ir::{Edge, IntPred, Op, Use, Value, ValueDef};
use loopwright_scev::{CountError, Expr, Sign};

/// What a closed form may cost if the loop then no longer computes the value.
const MAX_CLOSED_FORM: usize = 32;

impl Planner<'_> {
    pub(super) fn fold_exits(&mut self) {
        let (func, scev, lp) = (self.view.func, self.view.scev, self.lp);
        let bounds: Vec<(usize, Expr)> = self
            .body
            .exits
            .iter()
            .enumerate()
            .filter_map(|(at, &exit)| Some((at, scev.exit_symbolic_max(lp, exit)?)))
            .take(8)
            .collect();
        for (at, &exit) in self.body.exits.iter().enumerate().take(32) {
            let Some((branch, taken_if)) =
                exit_branch(func, exit).filter(|&(branch, _)| !func.is_constant(func.args(branch)[0]))
            else {
                continue;
            };
            // Of two exits that fire in one iteration, the first is taken.
            let is_beaten = |count: Expr, &(other, bound): &(usize, Expr)| {
                let width = scev.width(count).max(scev.width(bound));
                let [count, bound] = [count, bound].map(|expr| scev.resize(expr, Sign::Unsigned, width));
                other != at
                    && scev.proves(
                        if other < at { IntPred::Ule } else { IntPred::Ult },
                        bound,
                        count,
                        self.body.entry,
                    )
            };
            let condition = match scev.exit_count(lp, exit) {
                Ok(count) if scev.is_zero(count) => Some(self.recipe.int(taken_if)),
                Ok(count) if bounds.iter().any(|bound| is_beaten(count, bound)) => {
                    Some(self.recipe.int(!taken_if))
                }
                Err(CountError::NeverTaken) => Some(self.recipe.int(!taken_if)),
                Err(CountError::Direction) => self.first_outcome(func.args(branch)[0], !taken_if),
                _ => None,
            };
            self.edits.extend(condition.map(|term| Edit::SetUse(Use::Operand(branch, 0), term)));
        }
    }

    /// A test that a counter only moves away from failing has the outcome that it has at first.
    fn first_outcome(&mut self, condition: Value, stays: bool) -> Option<Term> {
        let (func, scev, lp) = (self.view.func, self.view.scev, self.lp);
        let (Op::ICmp(pred), &[a, b]) = func.def_op(condition)? else { return None };
        let (pred, counter, bound) =
            if scev.is_invariant(scev.expr(b)?, lp) { (pred, a, b) } else { (pred.swapped(), b, a) };
        let (expr, bound) =
            (scev.expr(counter)?, scev.expr(bound).filter(|&bound| scev.is_invariant(bound, lp))?);
        let affine = scev.affine(expr, lp)?;
        let away = if pred.is_less() == stays { IntPred::Sle } else { IntPred::Sge };
        let is_monotonic = !pred.is_equality()
            && scev.proves(away, affine.step, scev.constant_like(expr, 0), self.body.entry)
            && (scev.wraps_to_poison(counter, lp, Sign::of(pred))
                || scev.does_not_wrap(expr, Sign::of(pred)));
        is_monotonic.then(|| self.preheader().compare(pred, affine.start, bound))?
    }

    pub(super) fn close_exit_values(&mut self) {
        let (func, body) = (self.view.func, self.body);
        let mut live = None;
        for &exit in &body.exits {
            for (index, &value) in func.edge_args(exit).iter().enumerate() {
                if body.is_invariant(func, value) || func.is_edge_result(value) {
                    continue;
                }
                let closed = match self.initial_value(value, exit) {
                    Some(initial) => Some(self.recipe.value(func, initial)),
                    None => self.closed_form(value, exit),
                };
                let Some(term) = closed else { continue };
                let is_exit_argument =
                    |site| matches!(site, Use::Argument(edge, _) if !body.contains(func.target(edge)));
                let mut saves_work = || {
                    !body.effects.has_side_effects()
                        || !live
                            .get_or_insert_with(|| live_values(func, body, is_exit_argument))
                            .contains(&value)
                };
                let cost = self.recipe.cost(&[term]);
                if cost == 0 || self.view.force || cost <= MAX_CLOSED_FORM && saves_work() {
                    self.edits.push(Edit::SetUse(Use::Argument(exit, index), term));
                }
            }
        }
    }

    fn closed_form(&mut self, value: Value, exit: Edge) -> Option<Term> {
        let (scev, ty) = (self.view.scev, self.view.func.ty(value));
        // The first iteration shows at little cost whether there can be a closed form at all.
        let expr = scev.expr(value)?;
        scev.at_iteration(expr, self.lp, scev.constant(false.into()))?;
        let closed = scev.value_at_exit(expr, self.lp, exit)?;
        let mut expander = self.preheader();
        expander.freeze_steps(expr);
        expander.expr_as(closed, ty)
    }

    /// What a header parameter is at an exit that is taken in the first iteration or never.
    fn initial_value(&self, value: Value, exit: Edge) -> Option<Value> {
        let (func, body) = (self.view.func, self.body);
        let ValueDef::Param(block, index) = func.def(value) else { return None };
        let (branch, _) = exit_branch(func, exit)?;
        let is_first = block == body.header()
            && body.is_invariant(func, func.args(branch)[0])
            && self.view.dom.dominates(func.source(exit), body.latch(func));
        is_first.then(|| func.edge_args(body.entry)[index])
    }
}
