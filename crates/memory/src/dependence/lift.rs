//! From the wrapping expressions of scalar evolution to exact linear forms in iteration numbers.

use super::condition::{Condition, Conditions};
use super::poly::{Factor, Poly};
use super::subscripts::{Counter, Term, span};
use loopwright_ir::{Block, IntPred};
use loopwright_loops::{Loop, LoopForest};
use loopwright_scev::{Expr, Kind, Scev, Sign};
use rustc_hash::FxHashMap;

/// Narrower invariants often use their top bit, so their extensions are not looked into.
const MIN_INDEX_BITS: u32 = 32;

/// `constant + Σ stride * iteration`, with a stride for each loop around it, outermost first.
#[derive(Clone, Debug)]
pub struct Linear {
    pub constant: Poly,
    pub strides: Vec<Poly>,
}

impl Linear {
    fn is_invariant(&self) -> bool {
        self.strides.iter().all(Poly::is_zero)
    }

    fn times(&self, factor: &Poly) -> Self {
        let strides = self.strides.iter().map(|stride| stride * factor).collect();
        Self { constant: &self.constant * factor, strides }
    }

    fn plus(&self, other: &Self) -> Self {
        let strides = self.strides.iter().zip(&other.strides).map(|(a, b)| a + b).collect();
        Self { constant: &self.constant + &other.constant, strides }
    }
}

pub struct Lifter<'a> {
    pub scev: &'a Scev<'a>,
    pub root: Loop,
    /// A number that the iterations of a loop do not exceed, wherever the loop is entered.
    lasts: FxHashMap<Loop, (Poly, Conditions)>,
}

impl<'a> Lifter<'a> {
    pub fn new(scev: &'a Scev<'a>, loops: &LoopForest<Block>, root: Loop) -> Self {
        let mut lifter = Self { scev, root, lasts: FxHashMap::default() };
        for lp in loops.nest(root) {
            let constant = || Some((i64::try_from(scev.max_count(lp)?).ok()?.into(), Conditions::default()));
            let last = lifter.last(&lifter.path(loops, lp), loops.header(lp)).or_else(constant);
            lifter.lasts.extend(last.map(|last| (lp, last)));
        }
        lifter
    }

    /// The loops from the root down to `lp`.
    pub fn path(&self, loops: &LoopForest<Block>, lp: Loop) -> Vec<Loop> {
        let mut path: Vec<Loop> =
            loops.ancestors(lp).take(loops.depth(lp) - loops.depth(self.root) + 1).collect();
        path.reverse();
        path
    }

    fn last(&self, path: &[Loop], header: Block) -> Option<(Poly, Conditions)> {
        let (scev, (&lp, outer)) = (self.scev, path.split_last()?);
        let (mut assumptions, mut conditions) = (Vec::new(), Conditions::default());
        let count = scev.symbolic_max_assuming(lp, &mut assumptions)?;
        for assumption in assumptions {
            assumption
                .is_invariant(scev, self.root)
                .then(|| conditions.push(Condition::Given(assumption)))?;
        }
        if let Some(count) = scev.as_constant(count) {
            return Some((i64::try_from(count.unsigned()).ok()?.into(), conditions));
        }
        let (linear, width) = (self.lift(count, outer, &mut conditions)?, scev.width(count));
        let is_small = scev.proves(IntPred::Sge, count, scev.constant_like(count, 0), header);
        let sign = if is_small { Sign::Signed } else { Sign::Unsigned };
        let last = self.assume_exact(&linear, outer, (sign, width), &mut conditions)?;
        Some((last, conditions))
    }

    /// The terms of `linear` that vary, if their loops are bounded.
    pub fn terms(
        &self,
        linear: &Linear,
        path: &[Loop],
        conditions: &mut Conditions,
    ) -> Option<Vec<Term<'_>>> {
        let varying = linear.strides.iter().enumerate().filter(|(_, stride)| !stride.is_zero());
        let terms = varying.map(|(depth, stride)| {
            let (last, needed) = self.lasts.get(&path[depth])?;
            conditions.include(needed);
            Some(Term { counter: Counter { depth, second: false }, stride: stride.clone(), last })
        });
        terms.collect()
    }

    /// The least and the greatest value of `linear`.
    pub fn span(&self, linear: &Linear, path: &[Loop], conditions: &mut Conditions) -> Option<(Poly, Poly)> {
        span(&linear.constant, &self.terms(linear, path, conditions)?, conditions)
    }

    /// Takes `linear` to be what `sign` reads from its low `width` bits, and returns its greatest value.
    fn assume_exact(
        &self,
        linear: &Linear,
        path: &[Loop],
        (sign, width): (Sign, u32),
        conditions: &mut Conditions,
    ) -> Option<Poly> {
        let (low, high) = self.span(linear, path, conditions)?;
        match sign {
            Sign::Signed => conditions.fits(low, width.min(64))?,
            Sign::Unsigned => conditions.nonnegative(low)?,
        }
        conditions.fits(high.clone(), sign.pick(width + 1, width).min(64))?;
        Some(high)
    }

    /// A form in the loops of `path` whose low bits are `expr`. Scalar evolution bounds the recursion.
    pub fn lift(&self, expr: Expr, path: &[Loop], conditions: &mut Conditions) -> Option<Linear> {
        let (scev, is_invariant) = (self.scev, self.scev.is_invariant(expr, self.root));
        let fixed = |constant: Poly| Linear { constant, strides: vec![Poly::default(); path.len()] };
        if scev.width(expr) > 64 {
            return None;
        }
        match scev.kind(expr) {
            Kind::Constant(int) => Some(fixed((int.signed() as i64).into())),
            Kind::Add(a, b) => Some(self.lift(a, path, conditions)?.plus(&self.lift(b, path, conditions)?)),
            Kind::Mul(a, b) => {
                let (a, b) = (self.lift(a, path, conditions)?, self.lift(b, path, conditions)?);
                let (factor, other) = if a.is_invariant() { (a, b) } else { (b, a) };
                factor.is_invariant().then(|| other.times(&factor.constant))
            }
            Kind::Extend(sign, narrow) if !is_invariant || scev.width(narrow) >= MIN_INDEX_BITS => {
                let linear = self.lift(narrow, path, conditions)?;
                self.assume_exact(&linear, path, (sign, scev.width(narrow)), conditions)?;
                Some(linear)
            }
            // The recurrences of a loop around the nest are all written in its iteration number, to cancel.
            Kind::Recurrence { lp, start, step } if is_invariant && scev.is_invariant(step, lp) => {
                let iteration = scev.recurrence(lp, scev.constant_like(step, 0), scev.constant_like(step, 1));
                let travelled = self.lift(step, path, conditions)?.times(&self.factor(iteration));
                Some(self.lift(start, path, conditions)?.plus(&travelled))
            }
            _ if is_invariant => Some(fixed(self.factor(expr))),
            Kind::Trunc(wide) => self.lift(wide, path, conditions),
            Kind::Recurrence { lp, start, step } => {
                let depth = path.iter().position(|&around| around == lp)?;
                let step = self.lift(step, path, conditions).filter(Linear::is_invariant)?;
                let mut linear = self.lift(start, path, conditions)?;
                linear.strides[depth] = &linear.strides[depth] + &step.constant;
                Some(linear)
            }
            _ => None,
        }
    }

    fn factor(&self, expr: Expr) -> Poly {
        let range = self.scev.range(expr);
        let [min, max] = [range.min(Sign::Signed), range.max(Sign::Signed)].map(|end| end.signed() as i64);
        Factor { expr, min, max }.into()
    }
}
