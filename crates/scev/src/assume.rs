//! Answers that hold under conditions which a transform can test before a loop.
//!
//! Each query appends what it assumes to a list, and leaves the list alone if it fails. What can be proved is
//! never assumed.

use crate::{Affine, Expr, Kind, Scev, Sign};
use loopwright_ir::IntPred;
use loopwright_loops::Loop;

/// A condition on expressions that are invariant in the loop before which it is tested.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Assumption {
    /// The comparison is true.
    Holds(IntPred, Expr, Expr),
    /// `start` plus any multiples of the steps, each up to its count, stays within what `sign` reads.
    NoWrap {
        /// How the start and the result are read.
        sign: Sign,
        /// The first value.
        start: Expr,
        /// For each loop a signed step as wide as the start, and an unsigned count of any width.
        strides: Vec<(Expr, Expr)>,
    },
    /// Two ranges of addresses, each from its first byte to just past its last, share no byte.
    Disjoint((Expr, Expr), (Expr, Expr)),
}

impl Assumption {
    /// Whether it can be tested before `lp`.
    pub fn is_invariant(&self, scev: &Scev<'_>, lp: Loop) -> bool {
        let all = |exprs: &[Expr]| exprs.iter().all(|&expr| scev.is_invariant(expr, lp));
        match *self {
            Self::Holds(_, a, b) => all(&[a, b]),
            Self::NoWrap { start, ref strides, .. } => {
                all(&[start]) && strides.iter().all(|&(a, b)| all(&[a, b]))
            }
            Self::Disjoint(a, b) => all(&[a.0, a.1, b.0, b.1]),
        }
    }

    /// Adds it to a list that does not have it yet.
    pub fn add_to(self, assumptions: &mut Vec<Self>) {
        if !assumptions.contains(&self) {
            assumptions.push(self);
        }
    }
}

/// Runs a query, and takes back what it assumed if it fails.
pub(crate) fn attempt<T, E>(
    assumptions: &mut Vec<Assumption>,
    query: impl FnOnce(&mut Vec<Assumption>) -> Result<T, E>,
) -> Result<T, E> {
    let before = assumptions.len();
    query(assumptions).inspect_err(|_| assumptions.truncate(before))
}

impl Scev<'_> {
    /// Proves or assumes a comparison of invariants on entry to `lp`. Fails if it is known to be false.
    pub fn assume(
        &self,
        pred: IntPred,
        a: Expr,
        b: Expr,
        lp: Loop,
        assumptions: &mut Vec<Assumption>,
    ) -> bool {
        let is_testable = self.is_invariant(a, lp) && self.is_invariant(b, lp);
        self.decide(pred, a, b, self.loops.header(lp)).unwrap_or_else(|| {
            if is_testable {
                Assumption::Holds(pred, a, b).add_to(assumptions);
            }
            is_testable
        })
    }

    /// Proves or assumes that `expr`, which is affine in `nest` and the loops inside it, never wraps there.
    pub fn assume_no_wrap(
        &self,
        expr: Expr,
        sign: Sign,
        nest: Loop,
        assumptions: &mut Vec<Assumption>,
    ) -> bool {
        let mut level = expr;
        while let Kind::Recurrence { lp, start, .. } = self.kind(level)
            && self.loops.contains_loop(nest, lp)
            && self.does_not_wrap(level, sign)
        {
            level = start;
        }
        self.is_invariant(level, nest)
            || attempt(assumptions, |assumptions| {
                let (start, strides) = self.strides(expr, nest, assumptions).ok_or(())?;
                Assumption::NoWrap { sign, start, strides }.add_to(assumptions);
                Ok::<_, ()>(())
            })
            .is_ok()
    }

    /// The first value of `expr` in `nest`, and for each loop its step and the most back edges it takes.
    fn strides(
        &self,
        mut expr: Expr,
        nest: Loop,
        assumptions: &mut Vec<Assumption>,
    ) -> Option<(Expr, Vec<(Expr, Expr)>)> {
        let mut strides = Vec::new();
        while !self.is_invariant(expr, nest) {
            let Kind::Recurrence { lp, start, step } = self.kind(expr) else { return None };
            if !self.loops.contains_loop(nest, lp) || !self.is_invariant(step, nest) {
                return None;
            }
            let count = self.symbolic_max_assuming(lp, assumptions)?;
            strides.push((step, self.extremes(count, Sign::Unsigned, nest, assumptions)?.1));
            expr = start;
        }
        Some((expr, strides))
    }

    /// Two expressions, invariant in `nest`, between which `expr` lies in all its iterations.
    pub fn extremes(
        &self,
        expr: Expr,
        sign: Sign,
        nest: Loop,
        assumptions: &mut Vec<Assumption>,
    ) -> Option<(Expr, Expr)> {
        if self.is_invariant(expr, nest) {
            return Some((expr, expr));
        }
        let query = |assumptions: &mut Vec<Assumption>| {
            let found = self.nested(|| self.varying_extremes(expr, sign, nest, assumptions));
            found.flatten().ok_or(())
        };
        attempt(assumptions, query).ok()
    }

    fn varying_extremes(
        &self,
        expr: Expr,
        sign: Sign,
        nest: Loop,
        assumptions: &mut Vec<Assumption>,
    ) -> Option<(Expr, Expr)> {
        let both = |(least, most), map: &dyn Fn(Expr) -> Expr| (map(least), map(most));
        match self.kind(expr) {
            Kind::Recurrence { .. } if self.assume_no_wrap(expr, sign, nest, assumptions) => {
                let (start, strides) = self.strides(expr, nest, assumptions)?;
                // With several loops or a mere bound on a count, the corners lie beyond what really runs.
                let is_reached = strides.len() == 1
                    && self.loop_of(expr) == Some(nest)
                    && self.exits(nest).is_some_and(|exits| exits.len() == 1)
                    && self.count(nest) == Ok(strides[0].1)
                    && self.runs_to_an_exit(nest);
                let (mut least, mut most) = (start, start);
                for &(step, count) in &strides {
                    let count = self.resize(count, Sign::Unsigned, self.width(expr));
                    let zero = self.constant_like(step, 0);
                    let (down, up) = match self.decide(IntPred::Sge, step, zero, self.loops.header(nest)) {
                        Some(true) => (zero, step),
                        Some(false) => (step, zero),
                        None => (self.min(Sign::Signed, step, zero), self.max(Sign::Signed, step, zero)),
                    };
                    (least, most) =
                        (self.add(least, self.mul(down, count)), self.add(most, self.mul(up, count)));
                }
                if !is_reached {
                    Assumption::NoWrap { sign, start, strides }.add_to(assumptions);
                }
                Some((least, most))
            }
            Kind::Extend(own, inner) if own == sign || own == Sign::Unsigned => {
                Some(both(self.extremes(inner, own, nest, assumptions)?, &|end| {
                    self.resize(end, own, self.width(expr))
                }))
            }
            Kind::UDiv(whole, divisor) if sign == Sign::Unsigned && self.is_invariant(divisor, nest) => {
                Some(both(self.extremes(whole, sign, nest, assumptions)?, &|end| self.udiv(end, divisor)))
            }
            Kind::Min(own, a, b) | Kind::Max(own, a, b) if own == sign => {
                let (a, b) =
                    (self.extremes(a, sign, nest, assumptions)?, self.extremes(b, sign, nest, assumptions)?);
                let wins = if matches!(self.kind(expr), Kind::Min(..)) {
                    sign.at_most()
                } else {
                    sign.at_most().swapped()
                };
                Some((self.choose(wins, a.0, b.0), self.choose(wins, a.1, b.1)))
            }
            Kind::SequentialMin(a, b) if sign == Sign::Unsigned => {
                let (a, b) =
                    (self.extremes(a, sign, nest, assumptions)?, self.extremes(b, sign, nest, assumptions)?);
                Some((self.sequential_min(a.0, b.0), self.sequential_min(a.1, b.1)))
            }
            _ => None,
        }
    }

    /// `expr` with extensions moved into the recurrences of `nest` and of the loops inside it, on the assumption
    /// that those do not wrap. An extension stays where that could not be tested before `nest`.
    pub fn widen_assuming(&self, expr: Expr, nest: Loop, assumptions: &mut Vec<Assumption>) -> Expr {
        if self.is_invariant(expr, nest) {
            return expr;
        }
        let expr = self
            .map_operands(expr, |operand| Some(self.widen_assuming(operand, nest, assumptions)))
            .unwrap_or(expr);
        match self.kind(expr) {
            Kind::Extend(sign, narrow) if self.assume_no_wrap(narrow, sign, nest, assumptions) => {
                self.widened(narrow, sign, self.width(expr), nest)
            }
            _ => expr,
        }
    }

    fn widened(&self, expr: Expr, sign: Sign, width: u32, nest: Loop) -> Expr {
        match self.kind(expr) {
            Kind::Recurrence { lp, start, step } if !self.is_invariant(expr, nest) => self.recurrence(
                lp,
                self.widened(start, sign, width, nest),
                self.resize(step, Sign::Signed, width),
            ),
            _ => self.resize(expr, sign, width),
        }
    }

    /// Like [`affine`](Self::affine), but narrow recurrences may be assumed not to wrap.
    pub fn affine_assuming(&self, expr: Expr, lp: Loop, assumptions: &mut Vec<Assumption>) -> Option<Affine> {
        attempt(assumptions, |assumptions| {
            self.affine(self.widen_assuming(expr, lp, assumptions), lp).ok_or(())
        })
        .ok()
    }
}
