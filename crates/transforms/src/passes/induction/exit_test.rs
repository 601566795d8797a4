//! Restating exit tests from their counts.
//!
//! ```text
//!   head(i, p):                                     end = start + 4 * n
//!     store p                             =>      head(p):
//!     br i + 1 < n, head(i + 1, p + 4), exit        store p
//!                                                   br p + 4 != end, head(p + 4), exit
//! ```
//! The counter that takes over the test must not come round to its limit early, and must not be poison.
//! In a loop without effects nobody sees in which iteration an exit is taken, so the test becomes invariant:
//! is this exit's count the least?

use super::counters::{Counter, counters, exit_branch, live_values, remove_dead};
use crate::driver::{self, Assessment, Impact, LoopView, Refusal};
use crate::report::counted;
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::expand::Expander;
use crate::tools::known::is_well_defined;
use crate::tools::promises::drop_promises;
use crate::tools::recipe::{Recipe, Term};
use loopwright_ir::{BinOp, Edge, Effects, Function, Inst, Int, IntPred, Op, Type, Use, Value, ValueDef};
use loopwright_loops::Loop;
use loopwright_scev::{Expr, Sign};

/// What the code before the loop may cost for one exit.
const MAX_COST: usize = 12;
/// No object reaches into the first page, so a walk through memory in smaller steps cannot come round.
const PAGE: u128 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("no exit test would free a counter, or become invariant, at a small cost")]
    NoGain,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            Self::NoGain => Vec::new(),
        }
    }

    fn assess(&self, _: &LoopView<'_>, _: Loop) -> Assessment {
        Assessment::INAPPLICABLE
    }
}

enum Test {
    Invariant(Term),
    Limit {
        pred: IntPred,
        tested: Value,
        limit: Term,
        /// For a counter that could be poison: its frozen start, and its increment, which loses its flags.
        repair: Option<(Use, Term, Inst)>,
    },
}

pub struct Plan {
    body: LoopBody,
    recipe: Recipe,
    tests: Vec<(Inst, Test)>,
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        match self.tests[0].1 {
            Test::Invariant(_) => format!("made {} invariant", counted(self.tests.len(), "exit test")),
            Test::Limit { .. } => "compared a counter with a precomputed limit".to_owned(),
        }
    }

    fn impact(&self) -> Impact {
        Impact::Routine
    }
}

struct Planner<'a> {
    view: &'a LoopView<'a>,
    lp: Loop,
    body: &'a LoopBody,
    recipe: Recipe,
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Plan, Reason> {
    let body = LoopBody::new(view, lp)?;
    let mut planner = Planner { view, lp, body: &body, recipe: Recipe::default() };
    let mut tests = planner.invariant_tests();
    if tests.is_empty() {
        let counters = counters(view, lp, &body);
        if counters.len() > usize::from(!view.force) {
            tests.extend(
                body.exits.iter().rev().take(4).find_map(|&exit| planner.limit_test(exit, &counters)),
            );
        }
    }
    let recipe = planner.recipe;
    if tests.is_empty() { Err(Reason::NoGain) } else { Ok(Plan { body, recipe, tests }) }
}

impl Planner<'_> {
    fn preheader(&mut self) -> Expander<'_> {
        Expander::new(self.view, &mut self.recipe, self.body.entry)
    }

    fn is_affordable(&self, term: Term, budget: usize) -> bool {
        self.view.force || self.recipe.cost(&[term]) <= budget
    }

    /// Tests for the leading exits only: one that stayed as it is would lose its ties to those after it.
    fn invariant_tests(&mut self) -> Vec<(Inst, Test)> {
        let (&LoopView { func, scev, .. }, lp, body) = (self.view, self.lp, self.body);
        let is_idle = !body.effects.has_side_effects() && !body.effects.contains(Effects::CONVERGENT);
        let total = is_idle.then(|| scev.count(lp).ok()).flatten().filter(|_| scev.runs_to_an_exit(lp));
        let test = |&exit: &Edge| {
            let (branch, taken_if) = exit_branch(func, exit)?;
            let (count, total) = (scev.exit_count(lp, exit).ok()?, total?);
            let is_open = !body.is_invariant(func, func.args(branch)[0]);
            if !is_open || !func.edge_args(exit).iter().all(|&arg| body.is_invariant(func, arg)) {
                return None;
            }
            let width = scev.width(count).max(scev.width(total));
            let [count, total] = [count, total].map(|expr| scev.resize(expr, Sign::Unsigned, width));
            let term =
                self.preheader().compare(if taken_if { IntPred::Eq } else { IntPred::Ne }, count, total)?;
            self.is_affordable(term, MAX_COST * body.exits.len()).then_some((branch, Test::Invariant(term)))
        };
        let is_live =
            |exit: &&Edge| scev.exit_count(lp, **exit) != Err(loopwright_scev::CountError::NeverTaken);
        if total.is_some() { body.exits.iter().filter(is_live).map_while(test).collect() } else { Vec::new() }
    }

    fn limit_test(&mut self, exit: Edge, counters: &[Counter]) -> Option<(Inst, Test)> {
        let (&LoopView { func, scev, force, loops, .. }, body) = (self.view, self.body);
        let (branch, taken_if) =
            exit_branch(func, exit).filter(|_| loops.innermost(func.source(exit)) == Some(self.lp))?;
        let condition =
            Some(func.args(branch)[0]).filter(|&condition| !body.is_invariant(func, condition))?;
        let needed = live_values(func, body, |site| site == Use::Operand(branch, 0));
        let frees_a_counter = counters.iter().any(|counter| !needed.contains(&counter.param))
            && counters.iter().any(|counter| needed.contains(&counter.param));
        let is_counter =
            |value: &Value| counters.iter().any(|counter| [counter.param, counter.next].contains(value));
        let is_canonical = matches!(func.def_op(condition), Some((Op::ICmp(IntPred::Eq | IntPred::Ne), &[a, b])) if is_counter(&a) && body.is_invariant(func, b));
        if !frees_a_counter && (is_canonical || !force) {
            return None;
        }
        let count = scev.exit_count(self.lp, exit).ok()?;
        let mut candidates: Vec<&Counter> =
            counters.iter().filter(|counter| needed.contains(&counter.param) || !frees_a_counter).collect();
        candidates.sort_by_key(|counter| func.ty(counter.param) == Type::Ptr);
        let pred = if taken_if { IntPred::Eq } else { IntPred::Ne };
        Some((branch, candidates.into_iter().find_map(|counter| self.limit(counter, exit, count, pred))?))
    }

    fn limit(&mut self, counter: &Counter, exit: Edge, count: Expr, pred: IntPred) -> Option<Test> {
        let (&LoopView { func, scev, globals, .. }, body) = (self.view, self.body);
        let step =
            scev.as_constant(counter.affine.step).filter(|&step| self.never_laps(counter, step, count))?;
        // A pointer that is computed ahead of the loop must not be kept across a collection.
        if func.ty(counter.param) == Type::Ptr && body.effects.contains(Effects::SAFEPOINT) {
            return None;
        }
        let increment = counter.increment?;
        let is_after = scev.is_available(counter.next, exit);
        let tested = if is_after { counter.next } else { counter.param };
        let steps = scev.add_constant(scev.resize(count, Sign::Unsigned, step.width()), is_after.into());
        let distance = scev.mul(steps, counter.affine.step);
        let is_sound_start =
            is_well_defined(func, Some(globals), counter.initial) || scev.is_tested(counter.param, exit);
        let (limit, repair) = if scev.is_tested(tested, exit) {
            (self.preheader().expr_as(scev.add(counter.affine.start, distance), func.ty(tested))?, None)
        } else {
            let ValueDef::Param(_, index) = func.def(counter.param) else { return None };
            let (distance, initial) =
                (self.preheader().expr(distance)?, self.recipe.value(func, counter.initial));
            let start = if is_sound_start { initial } else { self.recipe.freeze(initial) };
            let limit = if func.ty(tested) == Type::Ptr {
                self.recipe.ptr_add(start, distance)
            } else {
                self.recipe.binary(BinOp::Add, start, distance)
            };
            func.as_int(func.args(increment)[1])?;
            (limit, Some((Use::Argument(body.entry, index), start, increment)))
        };
        self.is_affordable(limit, MAX_COST).then_some(Test::Limit { pred, tested, limit, repair })
    }

    /// Whether the counter has a different value in each iteration up to `count`.
    fn never_laps(&self, counter: &Counter, step: Int, count: Expr) -> bool {
        let (&LoopView { func, scev, dom, .. }, body) = (self.view, self.body);
        let most = scev.range_at(count, body.entry).max(Sign::Unsigned).unsigned();
        let is_accessed = |user: Inst| {
            matches!(func.op(user), Op::Load(_) | Op::Store(_))
                && dom.dominates(func.block_of(user), body.latch(func))
                && scev
                    .expr(func.args(user)[0])
                    .is_some_and(|address| scev.as_constant(scev.sub(address, counter.expr)).is_some())
        };
        let walks_memory = || {
            func.ty(counter.param) == Type::Ptr
                && step.width() >= 64
                && step.signed().unsigned_abs() <= PAGE
                && body.insts(func).any(is_accessed)
        };
        most <= Int::unsigned_max(step.width()).unsigned() >> step.trailing_zeros()
            || body.exits.len() == 1
                && scev.runs_to_an_exit(self.lp)
                && (walks_memory()
                    || [Sign::Unsigned, Sign::Signed]
                        .into_iter()
                        .any(|sign| scev.does_not_wrap(counter.expr, sign)))
    }
}

pub fn apply(func: &mut Function, Plan { body, mut recipe, tests }: Plan) {
    let preheader = body.preheader(func);
    for (branch, test) in tests {
        let condition = match test {
            Test::Invariant(term) => recipe.emit(&mut func.at_end(preheader), term),
            Test::Limit { pred, tested, limit, repair } => {
                if let Some((site, start, increment)) = repair {
                    let start = recipe.emit(&mut func.at_end(preheader), start);
                    func.set_use(site, start);
                    drop_promises(func, increment);
                }
                let limit = recipe.emit(&mut func.at_end(preheader), limit);
                func.before(branch).icmp(pred, tested, limit)
            }
        };
        func.set_arg(branch, 0, condition);
    }
    remove_dead(func, &body);
}
