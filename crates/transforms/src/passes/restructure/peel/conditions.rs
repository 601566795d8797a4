//! Comparisons of a counter with an invariant that come out the same in all but a few iterations.

use crate::driver::LoopView;
use crate::passes::restructure::counts::CountedExit;
use crate::tools::body::LoopBody;
use loopwright_ir::{BinOp, Function, Inst, Int, IntPred, Op, Value};
use loopwright_loops::Loop;
use loopwright_scev::{Expr, Sign};

/// The most comparisons that are put to the prover for one loop.
const MAX_COMPARISONS: usize = 16;

/// How a comparison comes out in the loop that remains. A minimum or a maximum is true if it chooses its
/// first operand.
pub struct Decision {
    pub inst: Inst,
    pub outcome: bool,
}

impl Decision {
    /// What the instruction comes to if the comparison is `outcome`.
    pub fn value(&self, func: &mut Function, outcome: bool) -> Value {
        match func.op(self.inst) {
            Op::ICmp(_) => func.int_constant(outcome),
            _ => func.args(self.inst)[usize::from(!outcome)],
        }
    }
}

/// `counter pred bound`
pub struct Comparison {
    inst: Inst,
    pred: IntPred,
    counter: Expr,
    step: Int,
    bound: Expr,
    /// Whether the counter only ever moves one way in the order of `pred`, or in any for an equality.
    is_monotonic: bool,
    /// The same, or else it is poison from some iteration on. Its closed form then says nothing of earlier ones.
    is_monotonic_until_poison: bool,
}

impl Comparison {
    /// The outcome once the counter has passed the bound.
    fn beyond(&self) -> bool {
        if self.pred.is_equality() {
            self.pred == IntPred::Ne
        } else {
            self.pred.is_less() == self.step.is_negative()
        }
    }

    /// The outcome in the iteration of this number, if it is known ahead of the loop.
    fn at(&self, view: &LoopView<'_>, lp: Loop, body: &LoopBody, iteration: Expr) -> Option<bool> {
        let counter = view.scev.at_iteration(self.counter, lp, iteration)?;
        view.scev.decide(self.pred, counter, self.bound, body.entry)
    }
}

/// The comparisons of the loop, apart from its exit tests.
pub fn comparisons(view: &LoopView<'_>, lp: Loop, body: &LoopBody) -> Vec<Comparison> {
    let (func, scev) = (view.func, view.scev);
    let exits_loop = |user: Inst| {
        func.op(user) == Op::Branch
            && func.outgoing(func.block_of(user)).iter().any(|&edge| !body.contains(func.target(edge)))
    };
    let comparison = |inst: Inst| {
        let pred = match func.op(inst) {
            Op::ICmp(pred) => pred,
            Op::Binary(BinOp::SMin) => IntPred::Sle,
            Op::Binary(BinOp::SMax) => IntPred::Sge,
            Op::Binary(BinOp::UMin) => IntPred::Ule,
            Op::Binary(BinOp::UMax) => IntPred::Uge,
            _ => return None,
        };
        if func.users(func.result(inst)).all(exits_loop) {
            return None;
        }
        let &[a, b] = func.args(inst) else { return None };
        let (value, bound, pred) =
            if scev.is_invariant(scev.expr(b)?, lp) { (a, b, pred) } else { (b, a, pred.swapped()) };
        let (counter, bound) =
            (scev.expr(value)?, scev.expr(bound).filter(|&bound| scev.is_invariant(bound, lp))?);
        let step = scev.as_constant(scev.affine(counter, lp)?.step).filter(|step| !step.is_zero())?;
        // A parameter that is poison stays so, and then any outcome will do.
        let is_param = func.params(body.header()).contains(&value);
        let is_monotonic_by = |keeps_to: &dyn Fn(Sign) -> bool| {
            keeps_to(Sign::of(pred)) || pred.is_equality() && keeps_to(Sign::Signed)
        };
        let is_monotonic = is_monotonic_by(&|sign| scev.does_not_wrap(counter, sign))
            || pred.is_equality() && never_comes_round(step, scev.max_count(lp));
        let is_monotonic_until_poison =
            is_monotonic || is_param && is_monotonic_by(&|sign| scev.wraps_to_poison(value, lp, sign));
        Some(Comparison { inst, pred, counter, step, bound, is_monotonic, is_monotonic_until_poison })
    };
    body.insts(func).filter_map(comparison).take(MAX_COMPARISONS).collect()
}

fn never_comes_round(step: Int, back_edges: Option<u128>) -> bool {
    let distance = back_edges.and_then(|count| count.checked_mul(step.signed().unsigned_abs()));
    distance.is_some_and(|distance| distance <= Int::unsigned_max(step.width()).unsigned())
}

/// The comparisons that no longer change after at most `most` iterations, each with that number.
pub fn decided_early(
    view: &LoopView<'_>,
    lp: Loop,
    body: &LoopBody,
    comparisons: &[Comparison],
    most: usize,
) -> Vec<(usize, Decision)> {
    let decide = |comparison: &Comparison| {
        let outcome = comparison.beyond();
        let at =
            |number: usize| comparison.at(view, lp, body, view.scev.constant(Int::new(64, number as u128)));
        let count = if comparison.pred.is_equality() {
            (0..most).find(|&number| at(number) == Some(!outcome))? + 1
        } else {
            (0..=most).find(|&number| at(number) == Some(outcome))?
        };
        (count > 0).then_some((count, Decision { inst: comparison.inst, outcome }))
    };
    comparisons.iter().filter(|comparison| comparison.is_monotonic_until_poison).filter_map(decide).collect()
}

/// The comparisons that come out one way in the iteration in which `exit` leaves, and the other way in all before.
pub fn decided_until_last(
    view: &LoopView<'_>,
    lp: Loop,
    body: &LoopBody,
    comparisons: &[Comparison],
    exit: &CountedExit,
) -> Vec<Decision> {
    let scev = view.scev;
    let decide = |comparison: &Comparison| {
        let at = |iteration| comparison.at(view, lp, body, iteration);
        let Comparison { pred, step, .. } = *comparison;
        // A counter is known not to wrap only in iterations that begin, so the last must be sure to.
        let is_steady = comparison.is_monotonic && body.exits.len() == 1 && scev.runs_to_an_exit(lp);
        let is_unit = step.signed().unsigned_abs() == 1 && scev.width(exit.count) <= step.width();
        let in_last = at(exit.count)?;
        let differs_before = if pred.is_equality() {
            in_last == (pred == IntPred::Eq) && (is_unit || is_steady)
        } else {
            is_steady
                && in_last == comparison.beyond()
                && at(scev.add_constant(exit.count, -1)) == Some(!in_last)
        };
        differs_before.then_some(Decision { inst: comparison.inst, outcome: !in_last })
    };
    comparisons.iter().filter_map(decide).collect()
}
