//! Proofs of comparisons at a place in the function.
//!
//! Ranges answer most questions. The rest are restated as linear inequalities over whole numbers (`lift`), with
//! the conditions that dominate the place (`facts`), and solved by a short search (`linear`).
//!
//! The affine library cannot do this job. It is built on this crate, and these proofs are asked for in the middle
//! of building expressions and counts. They are also asked far more often, at any place and not only in a nest,
//! so they must be cheap and may assume nothing.

mod drift;
mod facts;
mod lift;
mod linear;

pub(crate) use facts::Fact;

use crate::{Expr, Kind, Range, Scev, Sign};
use lift::Prover;
use loopwright_ir::{Block, Edge, Inst, Int, IntPred, OverflowOp, Value};

/// A place in the function. A block, an instruction and an edge each convert to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Point {
    /// The start of a block. For a header, what is proved there of invariants holds on entry to its loop.
    Start(Block),
    /// Just before an instruction.
    Before(Inst),
    /// On an edge.
    Along(Edge),
}

impl From<Block> for Point {
    fn from(block: Block) -> Self {
        Self::Start(block)
    }
}

impl From<Inst> for Point {
    fn from(inst: Inst) -> Self {
        Self::Before(inst)
    }
}

impl From<Edge> for Point {
    fn from(edge: Edge) -> Self {
        Self::Along(edge)
    }
}

impl Scev<'_> {
    pub(crate) fn block_at(&self, at: Point) -> Block {
        match at {
            Point::Start(block) => block,
            Point::Before(inst) => self.func.block_of(inst),
            Point::Along(edge) => self.func.source(edge),
        }
    }

    /// Whether every way to `at` passes `inst`.
    pub(crate) fn has_run(&self, inst: Inst, at: Point) -> bool {
        let (home, block) = (self.func.block_of(inst), self.block_at(at));
        match at {
            Point::Before(other) if home == block => self.func.precedes(inst, other),
            Point::Along(_) => self.dom.dominates(home, block),
            _ => self.dom.strictly_dominates(home, block),
        }
    }

    /// Whether `a pred b` is known to hold whenever `at` is reached.
    pub fn proves(&self, pred: IntPred, a: Expr, b: Expr, at: impl Into<Point>) -> bool {
        let (a, b) = (self.address(a), self.address(b));
        self.decide_anywhere(pred, a, b)
            .or_else(|| self.with_prover(at.into(), &[a, b], |prover| prover.proves(pred, a, b)))
            .unwrap_or(false)
    }

    /// The outcome of `a pred b` whenever `at` is reached, if it is known.
    pub fn decide(&self, pred: IntPred, a: Expr, b: Expr, at: impl Into<Point>) -> Option<bool> {
        let (a, b) = (self.address(a), self.address(b));
        self.decide_anywhere(pred, a, b)
            .or_else(|| self.with_prover(at.into(), &[a, b], |prover| prover.decide(pred, a, b))?)
    }

    /// The outcome of comparing two values at `at`, unless one is poison. This uses their no-wrap flags too.
    pub fn decide_values(&self, pred: IntPred, a: Value, b: Value, at: impl Into<Point>) -> Option<bool> {
        self.compare_values(pred, [a, b], at.into(), |prover, x, y| prover.decide(pred, x, y))
    }

    /// Whether [`decide_values`](Self::decide_values) is true. This spares the attempt to prove the opposite.
    pub fn proves_values(&self, pred: IntPred, a: Value, b: Value, at: impl Into<Point>) -> bool {
        self.compare_values(pred, [a, b], at.into(), |prover, x, y| Some(prover.proves(pred, x, y)))
            == Some(true)
    }

    fn compare_values(
        &self,
        pred: IntPred,
        [a, b]: [Value; 2],
        at: Point,
        query: impl FnOnce(&mut Prover<'_>, Expr, Expr) -> Option<bool>,
    ) -> Option<bool> {
        let (x, y) = (self.address(self.expr(a)?), self.address(self.expr(b)?));
        self.decide_anywhere(pred, x, y).or_else(|| {
            self.with_prover(at, &[x, y], |prover| {
                prover.trust_flags(a);
                prover.trust_flags(b);
                query(prover, x, y)
            })?
        })
    }

    /// Whether `op` on two integers is known not to overflow at `at`, unless one is poison.
    pub fn never_overflows(&self, op: OverflowOp, a: Value, b: Value, at: impl Into<Point>) -> bool {
        let Some((x, y)) = self.expr(a).zip(self.expr(b)) else { return false };
        let prove = |prover: &mut Prover<'_>| {
            prover.trust_flags(a);
            prover.trust_flags(b);
            prover.is_in_range(op, x, y)
        };
        self.with_prover(at.into(), &[x, y], prove) == Some(Some(true))
    }

    /// The outcome of `a pred b`, if their ranges alone give it. This is much cheaper than a proof at a place.
    pub fn decide_anywhere(&self, pred: IntPred, a: Expr, b: Expr) -> Option<bool> {
        if a == b {
            return Some(pred.is_reflexive());
        }
        let (a, b) = (self.range(a), self.range(b));
        [true, false].into_iter().find(|&truth| a.always(if truth { pred } else { pred.inverse() }, b))
    }

    /// The values that `expr` can have at `at`.
    pub fn range_at(&self, expr: Expr, at: impl Into<Point>) -> Range {
        let (expr, at) = (self.address(expr), at.into());
        let range = self.range(expr);
        if self.as_constant(expr).is_some() {
            return range;
        }
        let narrowed = |prover: &mut Prover<'_>| {
            [Sign::Signed, Sign::Unsigned].into_iter().fold(range, |range, sign| {
                let Some((least, most)) = prover.interval(expr, sign) else { return range };
                let [least, most] = [least, most].map(|end| Int::from_signed(self.width(expr), end));
                range.intersect(Range::between(least, most))
            })
        };
        self.with_prover(at, &[expr], narrowed).unwrap_or(range)
    }

    /// The unsigned upper end of [`range_at`](Self::range_at), at a quarter of the cost.
    pub(crate) fn most_at(&self, expr: Expr, at: Point) -> u128 {
        let anywhere = self.range(expr).max(Sign::Unsigned).unsigned();
        let is_open = self.as_constant(expr).is_none();
        let here = is_open
            .then(|| self.with_prover(at, &[expr], |prover| prover.most(expr, Sign::Unsigned))?)
            .flatten();
        here.and_then(|most| most.try_into().ok()).map_or(anywhere, |most| anywhere.min(most))
    }

    /// Whether the counts of its loop keep a recurrence of integers from wrapping.
    pub(crate) fn proves_no_wrap(&self, expr: Expr, sign: Sign) -> bool {
        let Kind::Recurrence { lp, .. } = self.kind(expr) else { return false };
        self.with_prover(self.loops.header(lp).into(), &[expr], |prover| prover.stays_in_range(expr, sign))
            == Some(true)
    }

    fn with_prover<T>(
        &self,
        at: Point,
        about: &[Expr],
        query: impl FnOnce(&mut Prover<'_>) -> T,
    ) -> Option<T> {
        self.nested(|| query(&mut Prover::new(self, at, about)))
    }

    /// Like [`known_multiple`](Self::known_multiple), helped by tests such as `n % 4 == 0` on the way to `at`.
    pub fn known_multiple_at(&self, expr: Expr, at: impl Into<Point>) -> u128 {
        let mut multiple = self.known_multiple(expr).max(1);
        for Fact { a, b, .. } in self.facts(at.into()).into_iter().filter(|fact| fact.pred == IntPred::Eq) {
            if let Kind::URem(whole, divisor) = self.kind(self.expr_of(a))
                && let Some(divisor) = self.as_constant(divisor).map(Int::unsigned)
                && self.is_zero(self.expr_of(b))
                && self.width(whole) <= self.width(expr)
            {
                let whole = self.resize(whole, Sign::Unsigned, self.width(expr));
                let rest = self.sub(expr, whole);
                let found = if self.is_zero(rest) {
                    divisor
                } else {
                    1 << divisor.trailing_zeros().min(self.trailing_zeros(rest))
                };
                multiple = multiple.max(found);
            }
        }
        multiple
    }
}
