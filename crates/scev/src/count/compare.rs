//! The first iteration in which a comparison fails.
//!
//! A counter wraps until proven otherwise. There are four proofs: the bound leaves room for one more step; the
//! tested value would be poison; the loop must end and could not once it had wrapped; or an assumption.

use super::condition::Test;
use super::{Count, CountError, constant_count};
use crate::algebra::inverse;
use crate::counters::Steady;
use crate::{Affine, Expr, Kind, Sign};
use loopwright_ir::{Int, IntPred, Value, ValueDef};

/// One side of a comparison.
#[derive(Clone, Copy)]
struct Side {
    expr: Expr,
    /// The value that is tested, whose flags may be trusted.
    value: Option<Value>,
}

/// A counter on its way toward an invariant bound, which it has not reached while `pred` holds.
#[derive(Clone, Copy)]
struct Approach {
    pred: IntPred,
    start: Expr,
    /// The size of a step toward the bound.
    stride: Expr,
    bound: Expr,
}

impl Test<'_> {
    pub fn values(&mut self, pred: IntPred, a: Value, b: Value) -> Count {
        let side = |value| {
            let expr = self.scev.expr_of(value);
            Side { expr: self.scev.address(self.in_closed_form(expr).unwrap_or(expr)), value: Some(value) }
        };
        let mut count = self.sides(pred, side(a), side(b));
        if count.max.is_none() {
            count.max = self.scev.steps_until_drained(self.lp, pred, a, b);
        }
        count
    }

    pub fn exprs(&mut self, pred: IntPred, a: Expr, b: Expr) -> Count {
        self.sides(pred, Side { expr: a, value: None }, Side { expr: b, value: None })
    }

    fn proves(&self, pred: IntPred, a: Expr, b: Expr) -> bool {
        self.scev.proves(pred, a, b, self.scev.loops.header(self.lp))
    }

    /// Proves a comparison of invariants, or assumes it if that is allowed.
    fn requires(&mut self, pred: IntPred, a: Expr, b: Expr) -> bool {
        match &mut self.assumptions {
            Some(assumptions) => self.scev.assume(pred, a, b, self.lp, assumptions),
            None => self.proves(pred, a, b),
        }
    }

    /// Whether the loop goes on for as long as this comparison holds.
    fn is_decisive(&self) -> bool {
        self.is_alone && self.scev.runs_to_an_exit(self.lp)
    }

    /// Whether it would be undefined for this comparison to hold forever.
    fn must_fail(&self) -> bool {
        self.is_alone && self.scev.must_end(self.lp) && self.is_decisive()
    }

    fn steadiness(&self, side: Side) -> Steady {
        side.value.map_or(Steady::empty(), |value| self.scev.steadiness(value, self.lp))
    }

    fn sides(&mut self, pred: IntPred, a: Side, b: Side) -> Count {
        let (scev, lp) = (self.scev, self.lp);
        let interest = |side: Side| (!scev.is_invariant(side.expr, lp), scev.loop_of(side.expr) == Some(lp));
        let (pred, a, b) = if interest(a) < interest(b) { (pred.swapped(), b, a) } else { (pred, a, b) };
        let zero = scev.constant_like(a.expr, 0);
        if scev.is_invariant(a.expr, lp) {
            return match scev.decide(pred, a.expr, b.expr, scev.loops.header(lp)) {
                Some(true) => Err(CountError::NeverTaken),
                None if !self.must_fail() => Err(CountError::Invariant),
                _ => Ok(zero),
            }
            .into();
        }
        let count = match (scev.kind(a.expr), scev.affine(a.expr, lp), scev.affine(b.expr, lp)) {
            (_, Some(_), Some(_)) if pred.is_equality() => self.equality(pred, a, b).into(),
            (_, Some(counter), Some(bound)) if scev.is_zero(bound.step) => {
                self.order(pred, a, counter, b.expr).into()
            }
            (_, Some(first), Some(second)) => self.converge(pred, [a, b], [first, second]).into(),
            (_, Some(counter), None) => {
                Count { exact: Err(CountError::VaryingBound), max: self.farthest(pred, a, counter, b.expr) }
            }
            (Kind::Extend(sign, narrow), ..)
                if scev.is_invariant(b.expr, lp) && scev.affine(narrow, lp).is_some() =>
            {
                self.narrowed(pred, sign, narrow, b.expr)
            }
            _ => Err(CountError::NotAffine).into(),
        };
        if count.exact.is_err()
            && let (Some(a), Some(b)) =
                (scev.at_iteration(a.expr, lp, zero), scev.at_iteration(b.expr, lp, zero))
            && scev.is_invariant(a, lp)
            && scev.is_invariant(b, lp)
            && self.proves(pred.inverse(), a, b)
        {
            return Ok(zero).into();
        }
        count
    }

    /// An extended counter is compared in its own width, if the bound fits there.
    fn narrowed(&mut self, pred: IntPred, sign: Sign, narrow: Expr, mut bound: Expr) -> Count {
        let scev = self.scev;
        let (width, wide) = (scev.width(narrow), scev.width(bound));
        let [least, most] =
            [sign.least(width), sign.greatest(width)].map(|end| scev.resize(scev.constant(end), sign, wide));
        let order = if pred.is_signed() { IntPred::Sle } else { sign.at_most() };
        if pred == order.other_strictness() && !self.proves(order, least, bound) {
            bound = scev.max(Sign::of(order), bound, least);
        }
        let never_fails_beyond = pred == IntPred::Ne || pred == order.other_strictness();
        if !(never_fails_beyond && self.must_fail()
            || self.requires(order, least, bound) && self.requires(order, bound, most))
        {
            return Err(CountError::MayWrap).into();
        }
        let pred = if sign == Sign::Unsigned && pred.is_signed() { pred.other_sign() } else { pred };
        self.exprs(pred, narrow, scev.resize(bound, sign, width))
    }

    fn solved(&self, pred: IntPred, counter: Affine, bound: Expr) -> Option<Result<Expr, CountError>> {
        let scev = self.scev;
        let (start, step, bound) =
            (scev.as_constant(counter.start)?, scev.as_constant(counter.step)?, scev.as_constant(bound)?);
        Some(
            constant_count(start, step, pred, bound)
                .map(|count| scev.constant(start.with(count)))
                .ok_or(CountError::NeverTaken),
        )
    }

    fn equality(&mut self, pred: IntPred, a: Side, b: Side) -> Result<Expr, CountError> {
        let scev = self.scev;
        let gap = scev.affine(scev.sub(a.expr, b.expr), self.lp).ok_or(CountError::NotAffine)?;
        let [zero, one] = [0, 1].map(|number| scev.constant_like(a.expr, number));
        if let Some(count) = self.solved(pred, gap, zero) {
            return count;
        }
        if pred == IntPred::Eq {
            let moves = self.requires(IntPred::Ne, gap.step, zero);
            return moves
                .then(|| scev.sub(one, scev.min(Sign::Unsigned, gap.start, one)))
                .ok_or(CountError::Direction);
        }
        // If a full circle is undefined, the counter meets the bound on its first way round.
        let cannot_lap = |test: &Self| {
            scev.is_invariant(b.expr, test.lp) && !test.steadiness(a).is_empty() && test.is_decisive()
        };
        let Some(step) = scev.as_constant(gap.step) else {
            let steady = self.steadiness(a).intersects(Steady::SIGNED | Steady::UNSIGNED) && cannot_lap(self);
            return match () {
                () if steady && self.proves(IntPred::Sgt, gap.step, zero) => {
                    Ok(scev.udiv(scev.neg(gap.start), gap.step))
                }
                () if steady && self.proves(IntPred::Slt, gap.step, zero) => {
                    Ok(scev.udiv(gap.start, scev.neg(gap.step)))
                }
                () if self.requires(IntPred::Eq, gap.step, one) => Ok(scev.neg(gap.start)),
                () => Err(CountError::Direction),
            };
        };
        if step.is_zero() {
            return Err(CountError::Invariant);
        }
        let (distance, stride) =
            if step.is_negative() { (gap.start, -step) } else { (scev.neg(gap.start), step) };
        let power = scev.constant(stride.with(1 << stride.trailing_zeros()));
        if stride.is_one()
            || !step.is_negative() && cannot_lap(self)
            || self.steadiness(a).intersects(!Steady::RISING) && cannot_lap(self)
        {
            return Ok(scev.udiv(distance, scev.constant(stride)));
        }
        let is_divisible = scev.known_multiple_at(distance, scev.loops.header(self.lp)).trailing_zeros()
            >= stride.trailing_zeros();
        if !(is_divisible || self.must_fail() || self.requires(IntPred::Eq, scev.urem(distance, power), zero))
        {
            return Err(CountError::MayWrap);
        }
        let odd = stride.with(stride.unsigned() >> stride.trailing_zeros());
        Ok(scev.udiv(scev.mul(distance, scev.constant(inverse(odd))), power))
    }

    /// Whether the tested value is poison once it has wrapped on its way toward the bound.
    fn is_steady(&self, pred: IntPred, side: Side, counter: Affine) -> bool {
        let (steady, sign) = (self.steadiness(side), Sign::of(pred));
        let is_natural = |expr| self.proves(IntPred::Sge, expr, self.scev.constant_like(expr, 0));
        steady.contains(Steady::of(sign))
            || sign == Sign::Unsigned
                && pred.is_less()
                && (steady.contains(Steady::RISING)
                    || steady.contains(Steady::SIGNED) && is_natural(counter.start))
                && is_natural(counter.step)
    }

    fn order(&mut self, pred: IntPred, side: Side, counter: Affine, bound: Expr) -> Result<Expr, CountError> {
        if let Some(count) = self.solved(pred, counter, bound) {
            return count;
        }
        let (scev, sign, rises) = (self.scev, Sign::of(pred), pred.is_less());
        let width = scev.width(bound);
        let stride = if rises { counter.step } else { scev.neg(counter.step) };
        let zero = scev.constant_like(stride, 0);
        let is_rising = sign == Sign::Unsigned && rises && self.steadiness(side).contains(Steady::RISING);
        let is_steady = is_rising || self.is_steady(pred, side, counter);
        let is_unit = scev.as_constant(stride).is_some_and(Int::is_one);
        let moves = if is_rising { IntPred::Ne } else { IntPred::Sgt };
        // A steady counter that stands still or moves away leaves at once or never, and then any divisor will do.
        if !(is_unit
            || self.proves(moves, stride, zero)
            || is_steady && self.must_fail()
            || self.requires(moves, stride, zero))
        {
            return self.away(pred, counter, bound);
        }
        let forward = |from: Expr, by: Expr| if rises { scev.add(from, by) } else { scev.sub(from, by) };
        let (near, far) = if rises {
            (sign.least(width), sign.greatest(width))
        } else {
            (sign.greatest(width), sign.least(width))
        };
        let (near, far, one) = (scev.constant(near), scev.constant(far), scev.constant_like(stride, 1));
        let (strict, reflexive) = if pred.is_reflexive() {
            (pred.other_strictness(), pred)
        } else {
            (pred, pred.other_strictness())
        };
        // The farthest bound from which one more step does not wrap.
        let overshoot = if pred.is_reflexive() { stride } else { scev.sub(stride, one) };
        let last_safe = forward(far, scev.neg(overshoot));
        let would_cycle =
            || scev.as_constant(stride).is_some_and(|stride| stride.unsigned().is_power_of_two());
        let has_room = is_unit && !pred.is_reflexive()
            || would_cycle() && self.must_fail()
            || if is_steady {
                !is_rising && self.proves(reflexive, bound, last_safe)
            } else {
                self.requires(reflexive, bound, last_safe)
            };
        if !has_room && !is_steady {
            return Err(CountError::MayWrap);
        }
        let mut approach = Approach { pred: strict, start: counter.start, stride, bound };
        let follows_step =
            has_room && scev.shows_unknowns_of(counter.start, counter.step) || self.is_increment(side);
        let before = scev.sub(counter.start, counter.step);
        // A rotated loop tests the next value, behind a guard on the first.
        if follows_step && (!is_unit || pred.is_reflexive()) && self.proves(pred, before, bound) {
            let distance = self.distance(rises, before, bound);
            return Ok(
                scev.udiv(if pred.is_reflexive() { distance } else { scev.sub(distance, one) }, stride)
            );
        }
        if !pred.is_reflexive() {
            return Ok(self.steps(approach));
        }
        if has_room || self.is_decisive() && self.proves(moves, stride, zero) {
            approach.bound = forward(bound, one);
        } else if self.proves(strict, near, counter.start) {
            approach.start = forward(counter.start, scev.neg(one));
        } else if width <= 64 {
            // The test may hold for every number of the type, which is one more than the type can count.
            let wide = |expr, sign| scev.resize(expr, sign, 2 * width);
            let bound = scev.add_constant(wide(bound, sign), if rises { 1 } else { -1 });
            let pred = if strict.is_signed() { strict } else { strict.other_sign() };
            approach = Approach {
                pred,
                start: wide(counter.start, sign),
                stride: wide(stride, Sign::Unsigned),
                bound,
            };
        } else {
            return Err(CountError::MayWrap);
        }
        Ok(self.steps(approach))
    }

    /// A counter that moves away from its bound in single steps fails the test when it wraps.
    fn away(&self, pred: IntPred, counter: Affine, bound: Expr) -> Result<Expr, CountError> {
        let (scev, sign, falls) = (self.scev, Sign::of(pred), pred.is_less());
        let width = scev.width(bound);
        let wraps_to = scev.constant(if falls { sign.greatest(width) } else { sign.least(width) });
        let is_unit = counter.step == scev.constant_like(bound, if falls { -1 } else { 1 });
        let ends_by_wrapping = is_unit
            && self.proves(pred, counter.start, bound)
            && self.proves(pred.inverse(), wraps_to, bound);
        ends_by_wrapping.then(|| self.distance(!falls, counter.start, wraps_to)).ok_or(CountError::Direction)
    }

    /// Whether the tested value is what a back edge passes to a counter, and so one exact step past it.
    fn is_increment(&self, side: Side) -> bool {
        let scev = self.scev;
        let Some((_, &[from, _])) = side.value.and_then(|value| scev.func.def_op(value)) else {
            return false;
        };
        matches!(scev.func.def(from), ValueDef::Param(block, index) if block == scev.loops.header(self.lp) && scev.next_value(self.lp, index) == side.value)
    }

    fn distance(&self, rises: bool, from: Expr, to: Expr) -> Expr {
        if rises { self.scev.sub(to, from) } else { self.scev.sub(from, to) }
    }

    /// The number of steps that it takes to reach or pass a bound, if nothing wraps.
    fn steps(&self, Approach { pred, start, stride, bound }: Approach) -> Expr {
        let scev = self.scev;
        let reflexive = pred.other_strictness();
        let end = if self.proves(reflexive, start, bound) {
            bound
        } else {
            scev.choose(reflexive.swapped(), bound, start)
        };
        let distance = self.distance(pred.is_less(), start, end);
        if scev.as_constant(stride).is_some_and(Int::is_one) {
            return distance;
        }
        // Rounding up by adding `stride - 1` can overflow.
        let (one, padding) = (scev.constant_like(stride, 1), scev.add_constant(stride, -1));
        if scev.as_constant(stride).is_some() && self.proves(IntPred::Ule, distance, scev.not(padding)) {
            return scev.udiv(scev.add(distance, padding), stride);
        }
        let first =
            if self.proves(pred, start, bound) { one } else { scev.min(Sign::Unsigned, distance, one) };
        scev.add(first, scev.udiv(scev.sub(distance, first), stride))
    }

    /// Two counters with constant steps, of which the one that is behind catches up.
    fn converge(&mut self, pred: IntPred, sides: [Side; 2], [a, b]: [Affine; 2]) -> Result<Expr, CountError> {
        let scev = self.scev;
        let step =
            |counter: Affine| scev.as_constant(counter.step).map(Int::signed).ok_or(CountError::VaryingBound);
        let (first, second) = (step(a)?, step(b)?);
        let gain = if pred.is_less() { first.checked_sub(second) } else { second.checked_sub(first) };
        let is_small =
            |gain: &i128| *gain > 0 && Int::from_signed(scev.width(a.start), *gain).signed() == *gain;
        let gain = gain.filter(is_small).ok_or(CountError::VaryingBound)?;
        let meet_in_the_middle = gain == 2 && first.abs() == 1 && second.abs() == 1;
        let are_steady =
            || sides.iter().all(|&side| self.steadiness(side).contains(Steady::of(Sign::of(pred))));
        if pred.is_reflexive() || !(meet_in_the_middle || are_steady()) {
            return Err(CountError::MayWrap);
        }
        Ok(self.steps(Approach {
            pred,
            start: a.start,
            stride: scev.constant_like(a.start, gain),
            bound: b.start,
        }))
    }

    /// The count for the farthest value that a varying bound can have.
    fn farthest(&mut self, pred: IntPred, side: Side, counter: Affine, bound: Expr) -> Option<Expr> {
        let (range, sign) = (self.scev.range(bound), Sign::of(pred));
        let end = if pred.is_less() { range.max(sign) } else { range.min(sign) };
        // The real test can fail sooner, so nothing follows from this one's never failing.
        let mut test = Test::new(self.scev, self.lp, false, None);
        (!pred.is_equality()).then(|| test.order(pred, side, counter, self.scev.constant(end)).ok())?
    }
}
