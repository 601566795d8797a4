//! Loops over inclusive ranges become counted ones.
//!
//! The counter of `a..=b` must not step past `b`, where it might wrap. So the iterator keeps a flag:
//!
//! ```text
//!   head(i, done):                                  if a > b: exit
//!     if done or i > b: exit                        head(i):
//!     more = i < b                          =>        more = i < b
//!     ...                                             ...
//!     head(more ? i + 1 : i, !more)                   br more, head(i + 1), exit
//! ```
//! Each step takes one look at the back edge, and the function is simplified before the next:
//! 1. A test in the header that is decided by what the back edge brings is rotated to the bottom.
//! 2. There, a test of the flag becomes one of `more`.
//! 3. Past that test `more` holds, so the step is 1, and `i + 1 > b` is false.
//!
//! LLVM's own pipeline leaves the loop after step 2, with `i + zext(more)`. Each step is legal by itself.

use super::{rotate, stays_in_loop};
use crate::driver::{self, Assessment, Context, LoopView, Refusal, Visit};
use crate::passes::checks::site::{Edit, Parts};
use crate::passes::scalar::simplify;
use crate::tools::body::{LoopBody, Obstacle};
use loopwright_ir::{
    BinOp, Block, CastOp, Condition, Flags, Function, Inst, Int, IntPred, Logic, Op, Value, ValueDef,
};
use loopwright_loops::Loop;
use std::cell::Cell;

/// A range with a stride takes the most steps: three rotations, each with a new test.
const MAX_STEPS: usize = 8;
/// The blocks ahead of the back edge whose tests are read.
const MAX_TESTS: usize = 3;

#[derive(Debug, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the loop does not end through a flag")]
    NoFlag,
}

impl Refusal for Reason {
    fn culprits(&self, _: &LoopView<'_>, _: Loop) -> Vec<Inst> {
        Vec::new()
    }

    fn assess(&self, _: &LoopView<'_>, _: Loop) -> Assessment {
        Assessment::INAPPLICABLE
    }
}

pub enum Plan {
    Rotate(rotate::Plan),
    /// New conditions for tests, and new arguments for the back edge.
    Retest(LoopBody, Vec<Edit>, Vec<(usize, Step)>),
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        match self {
            Self::Rotate(rotation) => rotation.summary(),
            Self::Retest(.., steps) if steps.is_empty() => {
                "simplified the test of the range's end".to_owned()
            }
            Self::Retest(..) => "made the inclusive range a counted loop".to_owned(),
        }
    }

    fn growth(&self) -> usize {
        if let Self::Rotate(rotation) = self { rotation.growth() } else { 0 }
    }

    fn is_improvement(&self) -> bool {
        matches!(self, Self::Retest(.., steps) if !steps.is_empty())
    }
}

/// `from + by`, where `by` is 1 or -1.
#[derive(Clone, Copy)]
pub struct Step {
    from: Value,
    by: Int,
    flags: Flags,
}

/// What has held on the way to the back edge.
struct Known<'f> {
    func: &'f Function,
    conditions: Vec<Condition>,
}

impl Known<'_> {
    fn truth_of(&self, value: Value) -> Option<bool> {
        let mut wanted = Condition { value, truth: true };
        if let Some(Logic::Same(inner)) = wanted.logic(self.func) {
            wanted = inner;
        }
        let stated = wanted.comparison(self.func);
        self.conditions.iter().find_map(|&known| {
            let is_same = |known: Condition| {
                known == wanted || stated.is_some() && known.comparison(self.func) == stated
            };
            [true, false].into_iter().find(|&truth| is_same(if truth { known } else { known.negated() }))
        })
    }

    /// The step that `value` is here, and whether that shows only here.
    fn step(&self, value: Value) -> Option<(Step, bool)> {
        let func = self.func;
        let (from, added) = match func.def_op(value)? {
            (Op::Select, &[condition, a, b]) => {
                let arm = if self.truth_of(condition)? { a } else { b };
                let is_sum = matches!(func.def_op(arm)?.0, Op::Binary(_));
                return is_sum.then(|| Some((self.step(arm)?.0, true)))?;
            }
            (Op::Binary(BinOp::Add), &[a, b])
                if func.def_op(a).is_some_and(|def| matches!(def.0, Op::Cast(_))) =>
            {
                (b, a)
            }
            (Op::Binary(BinOp::Add), &[a, b]) => (a, b),
            _ => return None,
        };
        let one = Int::new(func.ty(value).int_width()?, 1);
        let by = match func.def_op(added) {
            Some((Op::Cast(CastOp::ZExt), &[more])) => self.truth_of(more)?.then_some(one)?,
            Some((Op::Cast(CastOp::SExt), &[more])) => self.truth_of(more)?.then_some(-one)?,
            _ => func.as_int(added).filter(|&by| by == one || by == -one)?,
        };
        Some((Step { from, by, flags: func.flags(func.def_inst(value)?) }, !func.is_constant(added)))
    }

    /// Whether `a pred b` follows as `i + 1 <= n` does from `i < n`.
    fn implies(&self, (pred, a, b): (IntPred, Value, Value)) -> bool {
        let follows = |(pred, next, end): (IntPred, Value, Value)| {
            let Some((Step { from, by, .. }, _)) = self.step(next).filter(|_| !pred.is_equality()) else {
                return false;
            };
            // A comparison with a constant is strict: `i + 1 < 10` follows from `i < 9`.
            let is_end = |limit: Value| match self.func.as_int(limit).zip(self.func.as_int(end)) {
                Some((limit, end)) if !pred.is_reflexive() => pred.holds(limit, end),
                _ => pred.is_reflexive() && limit == end,
            };
            let strict = if pred.is_reflexive() { pred.other_strictness() } else { pred };
            let stated = self.conditions.iter().filter_map(|known| known.comparison(self.func));
            by.is_negative() != pred.is_less()
                && stated
                    .flat_map(both_ways)
                    .any(|(known, x, limit)| (known, x) == (strict, from) && is_end(limit))
        };
        both_ways((pred, a, b)).into_iter().any(follows)
    }
}

fn both_ways((pred, a, b): (IntPred, Value, Value)) -> [(IntPred, Value, Value); 2] {
    [(pred, a, b), (pred.swapped(), b, a)]
}

/// The parts of the condition under which the branch that ends `block` stays in the loop.
fn staying(func: &Function, body: &LoopBody, block: Block) -> Option<Edit> {
    let (inst, wanted) =
        (func.terminator(block)?, stays_in_loop(func, body, block)?.0 == func.outgoing(block)[0]);
    Some(Edit {
        inst,
        wanted,
        parts: Condition { value: func.args(inst)[0], truth: wanted }.conjuncts(func).collect(),
    })
}

/// The flag that `part` tests, which may be kept as a byte.
fn flag_of(func: &Function, part: Condition) -> Value {
    match func.def_op(part.value) {
        Some((Op::Cast(CastOp::Trunc), &[flag])) => flag,
        _ => part.value,
    }
}

/// The condition that `part` comes to, if it tests a flag that is either set or left as it was. No iteration begins with
/// the flag set, since each back edge has passed this test.
fn behind_flag(func: &Function, body: &LoopBody, part: Condition) -> Option<Condition> {
    let flag = flag_of(func, part);
    let (Op::Select, &[value, a, b]) = func.def_op(flag)? else { return None };
    let passes = |arm: Value| {
        let is_odd = |value: Value| func.as_int(value).map(|int| int.unsigned() % 2 == 1);
        match func.def(arm) {
            ValueDef::Param(block, index)
                if block == body.header() && func.edge_args(body.back_edge)[index] == flag =>
            {
                (is_odd(func.edge_args(body.entry)[index])? == part.truth).then_some(true)
            }
            _ => Some(is_odd(arm)? == part.truth),
        }
    };
    let truth = passes(a)?;
    (truth != passes(b)?).then_some(Condition { value, truth })
}

pub fn run(cx: &mut Context<'_>) {
    for _ in 0..MAX_STEPS {
        let has_changed = Cell::new(false);
        cx.each_loop(Visit::InnerFirst, plan, |func, plan| {
            has_changed.set(true);
            apply(func, plan);
        });
        if !has_changed.get() {
            return;
        }
        simplify::run(cx);
    }
}

fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Plan, Reason> {
    let (func, body) = (view.func, LoopBody::new(view, lp)?);
    let dominators = std::iter::successors(Some(body.latch(func)), |&block| view.dom.idom(block));
    let last_blocks = dominators.take(MAX_TESTS).take_while(|&block| view.loops.innermost(block) == Some(lp));
    let tests: Vec<Edit> = last_blocks.filter_map(|block| staying(func, &body, block)).collect();

    let (mut known, mut edits) = (Known { func, conditions: Vec::new() }, Vec::new());
    for test in tests.into_iter().rev() {
        let mut parts = Parts::new();
        for part in test.parts.iter().map(|&part| behind_flag(func, &body, part).unwrap_or(part)) {
            if !part.comparison(func).is_some_and(|comparison| known.implies(comparison)) {
                parts.push(part);
                known.conditions.push(part);
            }
        }
        edits.extend((parts != test.parts).then_some(Edit { parts, ..test }));
    }
    let hidden_step =
        |(index, &next): (usize, &Value)| Some((index, known.step(next).filter(|step| step.1)?.0));
    let steps: Vec<_> = func.edge_args(body.back_edge).iter().enumerate().filter_map(hidden_step).collect();
    if !edits.is_empty() || !steps.is_empty() {
        return Ok(Plan::Retest(body, edits, steps));
    }
    let is_wanted = body.latch(func) != body.header() && is_header_decided(&body, &known);
    is_wanted.then(|| rotate::plan_header(view, body).ok()).flatten().map(Plan::Rotate).ok_or(Reason::NoFlag)
}

/// Whether the header's test would become simpler at the bottom of the loop.
fn is_header_decided(body: &LoopBody, known: &Known<'_>) -> bool {
    let (func, header) = (known.func, body.header());
    let brought = |value: Value| match func.def(value) {
        ValueDef::Param(block, index) if block == header => func.edge_args(body.back_edge)[index],
        _ => value,
    };
    let is_decided = |part: &Condition| {
        match part.comparison(func) {
        Some((pred, a, b)) => known.implies((pred, brought(a), brought(b))) || [a, b].into_iter().any(|side| {
            // A stride is added from the second iteration on, and the sum is tested for wrapping.
            matches!(func.def_op(side), Some((Op::Binary(BinOp::Add), &[from, stride]))
                if [a, b].contains(&from) && !body.is_invariant(func, stride) && body.is_invariant(func, brought(stride)))
        }),
        None => {
            let flag = flag_of(func, *part);
            brought(flag) != flag && matches!(func.def_op(brought(flag)), Some((Op::Select | Op::ICmp(_) | Op::Cast(CastOp::ZExt), _)))
        }
    }
    };
    staying(func, body, header).is_some_and(|test| test.parts.iter().any(is_decided))
}

fn apply(func: &mut Function, plan: Plan) {
    match plan {
        Plan::Rotate(rotation) => rotate::apply(func, rotation),
        Plan::Retest(body, edits, steps) => {
            for (index, Step { from, by, flags }) in steps {
                let (by, ty) = (func.int_constant(by), func.ty(from));
                let last = func.terminator(body.latch(func)).expect("a latch ends in its back edge");
                let next = func.before(last).value(Op::Binary(BinOp::Add), flags, &[from, by], ty);
                func.set_edge_arg(body.back_edge, index, next);
            }
            edits.iter().for_each(|edit| edit.apply(func));
        }
    }
}
