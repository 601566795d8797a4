//! From wrapping arithmetic to whole numbers.
//!
//! A sum of lifted operands is congruent to the expression. Where it provably stays in range the two are equal;
//! otherwise the expression becomes a variable of its own. A recurrence is its start plus a multiple of the
//! iteration number, which the loop's counts bound.

use super::linear::{Form, System};
use super::{Fact, Point};
use crate::counters::Steady;
use crate::range::{is_representable, product};
use crate::{Expr, Kind, Scev, Sign};
use loopwright_ir::{BinOp, CastOp, Flags, Int, IntPred, Op, OverflowOp, Value};
use loopwright_loops::Loop;
use smallvec::SmallVec;

/// How many facts one proof uses.
const MAX_ADMITTED: usize = 12;
/// How many expressions one proof lifts.
const MAX_LIFTED: usize = 64;
/// How many definitions deep flags are read.
const MAX_FLAG_DEPTH: u32 = 4;

const SIGNS: [Sign; 2] = [Sign::Signed, Sign::Unsigned];

/// A fact with its sides as integer expressions.
#[derive(Clone, Copy)]
struct Known {
    fact: Fact,
    sides: [Expr; 2],
    leaves: u64,
    is_admitted: bool,
}

pub(super) struct Prover<'s> {
    scev: &'s Scev<'s>,
    system: System,
    /// Nearest first.
    known: Vec<Known>,
    lifted: Vec<(Expr, Sign, Form)>,
    iterations: Vec<(Loop, Form)>,
    /// Variables, each with a congruent form that later facts may show to be in range.
    unsettled: Vec<(Expr, Sign, Form)>,
    unequal: Vec<[Expr; 2]>,
}

impl<'s> Prover<'s> {
    /// A prover that knows the facts at `at` that bear on these expressions.
    pub fn new(scev: &'s Scev<'s>, at: Point, about: &[Expr]) -> Self {
        let known = |fact: Fact| {
            let sides = [fact.a, fact.b].map(|side| scev.address(scev.expr_of(side)));
            Known {
                fact,
                sides,
                leaves: scev.summary(sides[0]).leaves | scev.summary(sides[1]).leaves,
                is_admitted: false,
            }
        };
        let mut prover = Self {
            scev,
            system: System::default(),
            known: scev.facts(at).into_iter().map(known).collect(),
            lifted: Vec::with_capacity(MAX_ADMITTED),
            iterations: Vec::new(),
            unsettled: Vec::new(),
            unequal: Vec::new(),
        };
        prover.admit(about.iter().fold(0, |leaves, &expr| leaves | scev.summary(expr).leaves), None);
        prover
    }

    /// Learns the facts that mention these leaves or their neighbours, and that are invariant in `before`.
    fn admit(&mut self, mut leaves: u64, before: Option<Loop>) {
        let scev = self.scev;
        let room = MAX_ADMITTED.saturating_sub(self.known.iter().filter(|known| known.is_admitted).count());
        let mut chosen = SmallVec::<[usize; MAX_ADMITTED]>::new();
        for _ in 0..2 {
            let wanted = leaves;
            for (at, known) in self.known.iter_mut().enumerate() {
                let is_early =
                    || before.is_none_or(|lp| known.sides.iter().all(|&side| scev.is_invariant(side, lp)));
                if !known.is_admitted && known.leaves & wanted != 0 && chosen.len() < room && is_early() {
                    known.is_admitted = true;
                    leaves |= known.leaves;
                    chosen.push(at);
                }
            }
        }
        chosen.sort_unstable();
        for at in chosen.into_iter().rev() {
            let Known { fact, sides: [a, b], .. } = self.known[at];
            self.trust_flags(fact.a);
            self.trust_flags(fact.b);
            self.learn(fact.pred, a, b);
        }
    }

    fn learn(&mut self, pred: IntPred, a: Expr, b: Expr) {
        match pred {
            IntPred::Ne => self.unequal.push([a, b]),
            IntPred::Eq => {
                for sign in SIGNS {
                    if let Some((a, b)) = self.lift(a, sign).zip(self.lift(b, sign)) {
                        self.system.equate(&a, &b);
                    }
                }
            }
            _ => {
                if let Some((a, gap, b)) = self.as_order(pred, a, b) {
                    self.system.order(&a, gap, &b);
                }
            }
        }
    }

    /// The comparison as `a + gap <= b`.
    fn as_order(&mut self, pred: IntPred, a: Expr, b: Expr) -> Option<(Form, i128, Form)> {
        let (a, b) = if pred.is_less() { (a, b) } else { (b, a) };
        Some((self.lift(a, Sign::of(pred))?, (!pred.is_reflexive()).into(), self.lift(b, Sign::of(pred))?))
    }

    /// Draws the conclusions that had to wait for other facts.
    fn settle(&mut self) {
        for [a, b] in std::mem::take(&mut self.unequal) {
            for sign in SIGNS {
                let Some((a, b)) = self.lift(a, sign).zip(self.lift(b, sign)) else { continue };
                for (a, b) in [(&a, &b), (&b, &a)] {
                    if self.system.implies(a, 0, b) {
                        self.system.order(a, 1, b);
                    }
                }
            }
        }
        for (expr, sign, form) in std::mem::take(&mut self.unsettled) {
            let Some(variable) = self.known_form(expr, sign) else { continue };
            // Wrapping can only move a number toward the range.
            let width = self.scev.width(expr);
            let (is_above_least, is_below_most) =
                (self.is_above_least(&form, sign, width), self.is_below_most(&form, sign, width));
            if is_above_least {
                self.system.order(&variable, 0, &form);
            }
            if is_below_most {
                self.system.order(&form, 0, &variable);
            }
            // Two readings of the same bits agree as soon as either is in the range of the other.
            if self.known_form(expr, sign.other()).as_ref() == Some(&form)
                && self.fits(&variable, sign.other(), width)
            {
                self.system.equate(&variable, &form);
            }
        }
    }

    pub fn decide(&mut self, pred: IntPred, a: Expr, b: Expr) -> Option<bool> {
        [true, false].into_iter().find(|&truth| self.proves(if truth { pred } else { pred.inverse() }, a, b))
    }

    pub fn proves(&mut self, pred: IntPred, a: Expr, b: Expr) -> bool {
        let scev = self.scev;
        let states = |known: &Known| {
            (known.fact.pred, known.sides) == (pred, [a, b])
                || (known.fact.pred.swapped(), known.sides) == (pred, [b, a])
        };
        if self.known.iter().any(states) {
            return true;
        }
        match pred {
            IntPred::Eq => SIGNS
                .iter()
                .any(|sign| self.proves(sign.at_most(), a, b) && self.proves(sign.at_most(), b, a)),
            IntPred::Ne => {
                let difference = scev.sub(a, b);
                let is_same_gap = |&Known { fact, sides: [x, y], is_admitted, .. }: &Known| {
                    is_admitted
                        && !fact.pred.is_reflexive()
                        && [scev.sub(x, y), scev.sub(y, x)].contains(&difference)
                };
                !scev.range(difference).contains(Int::new(scev.width(a), 0))
                    || self.known.iter().any(is_same_gap)
                    || SIGNS
                        .iter()
                        .any(|sign| self.proves(sign.less(), a, b) || self.proves(sign.less(), b, a))
            }
            _ => {
                self.settle();
                let order = self.as_order(pred, a, b);
                self.settle();
                order.is_some_and(|(a, gap, b)| self.system.implies(&a, gap, &b))
            }
        }
    }

    /// An upper bound on `expr`, as `sign` reads it.
    pub fn most(&mut self, expr: Expr, sign: Sign) -> Option<i128> {
        self.settle();
        let form = self.lift(expr, sign)?;
        self.settle();
        self.system.lower_bound(form.times(-1)?, None)?.checked_neg()
    }

    /// Bounds on `expr`, within what `sign` reads.
    pub fn interval(&mut self, expr: Expr, sign: Sign) -> Option<(i128, i128)> {
        let (least, most) = self.scev.range(expr).interval(sign)?;
        let most = self.most(expr, sign).map_or(most, |bound| bound.min(most));
        let form = self.lift(expr, sign)?;
        let least = self.system.lower_bound(form, None).map_or(least, |bound| bound.max(least));
        (least <= most).then_some((least, most))
    }

    /// Whether the recurrence `expr` has not wrapped so far.
    pub fn stays_in_range(&mut self, expr: Expr, sign: Sign) -> bool {
        self.settle();
        let form = self.congruent(expr, sign);
        self.settle();
        form.is_some_and(|form| self.fits(&form, sign, self.scev.width(expr)))
    }

    /// Whether the true result of `op` fits the type of its operands.
    pub fn is_in_range(&mut self, op: OverflowOp, a: Expr, b: Expr) -> Option<bool> {
        let (op, flag) = op.parts();
        let (sign, width) =
            (if flag == Flags::NSW { Sign::Signed } else { Sign::Unsigned }, self.scev.width(a));
        if op == BinOp::Mul {
            return Some(is_representable(
                product(self.interval(a, sign)?, self.interval(b, sign)?)?,
                sign,
                width,
            ));
        }
        self.settle();
        let result = self.lift(a, sign)?.plus(&self.lift(b, sign)?, if op == BinOp::Add { 1 } else { -1 })?;
        self.settle();
        Some(self.fits(&result, sign, width))
    }

    /// Whether `form` lies within the numbers of its type.
    fn fits(&self, form: &Form, sign: Sign, width: u32) -> bool {
        self.is_below_most(form, sign, width) && self.is_above_least(form, sign, width)
    }

    fn is_above_least(&self, form: &Form, sign: Sign, width: u32) -> bool {
        sign.read(sign.least(width)).is_some_and(|least| self.system.implies(&Form::constant(least), 0, form))
    }

    fn is_below_most(&self, form: &Form, sign: Sign, width: u32) -> bool {
        sign.read(sign.greatest(width))
            .is_some_and(|most| self.system.implies(form, 0, &Form::constant(most)))
    }

    fn known_form(&self, expr: Expr, sign: Sign) -> Option<Form> {
        self.lifted.iter().find(|known| (known.0, known.1) == (expr, sign)).map(|known| known.2.clone())
    }

    /// The whole number that `expr` is, as `sign` reads it.
    fn lift(&mut self, expr: Expr, sign: Sign) -> Option<Form> {
        let scev = self.scev;
        if let Some(int) = scev.as_constant(expr) {
            return sign.read(int).map(Form::constant);
        }
        if let Some(form) = self.known_form(expr, sign) {
            return Some(form);
        }
        if self.lifted.len() >= MAX_LIFTED {
            return None;
        }
        let form = scev.nested(|| self.lift_anew(expr, sign))??;
        self.record(expr, sign, &form);
        Some(form)
    }

    fn record(&mut self, expr: Expr, sign: Sign, form: &Form) {
        match self.known_form(expr, sign) {
            Some(earlier) => self.system.equate(&earlier, form),
            None => self.lifted.push((expr, sign, form.clone())),
        }
    }

    fn lift_anew(&mut self, expr: Expr, sign: Sign) -> Option<Form> {
        let (scev, width) = (self.scev, self.scev.width(expr));
        let native = match scev.kind(expr) {
            Kind::Extend(own, inner) if own == sign || own == Sign::Unsigned => return self.lift(inner, own),
            Kind::Min(own, ..) | Kind::Max(own, ..) | Kind::Extend(own, _) => Some(own),
            Kind::UDiv(..) | Kind::URem(..) | Kind::SequentialMin(..) => Some(Sign::Unsigned),
            _ => None,
        };
        if native == Some(sign) {
            return self.lift_nonlinear(expr, sign);
        }
        let is_steady = scev.loop_of(expr).is_some() && scev.wrapping_is_undefined(expr, sign);
        let mut candidates: SmallVec<[Form; 2]> = SmallVec::new();
        // The operands of a sum may be read either way: a count is unsigned though its bounds be signed.
        let first = if is_steady { sign } else { self.likely_sign(expr).unwrap_or(sign) };
        for attempt in 0..3 {
            let form = match (attempt, native) {
                (0, Some(own)) => self.lift(expr, own),
                (0, None) => self.congruent(expr, first),
                (1, None) => self.known_form(expr, sign.other()),
                (2, None) if first != sign => self.congruent(expr, sign),
                _ => None,
            };
            let Some(form) = form.filter(|form| !candidates.contains(form)) else { continue };
            if is_steady && attempt == 0 || self.fits(&form, sign, width) {
                return Some(form);
            }
            candidates.push(form);
        }
        let variable = self.system.variable(scev.range(expr).interval(sign)?, None);
        self.unsettled.extend(candidates.into_iter().map(|form| (expr, sign, form)));
        if let Kind::Recurrence { start, step, .. } = scev.kind(expr)
            && is_steady
        {
            self.relate_to_start(&variable, start, step, sign);
        }
        if let Kind::Unknown(value) = scev.kind(expr)
            && let Some((pred, first)) = scev.drift(value, sign)
            && let Some(first) = self.lift(scev.address(scev.expr_of(first)), sign)
        {
            let (lesser, greater) = if pred.is_less() { (&variable, &first) } else { (&first, &variable) };
            self.system.order(lesser, 0, greater);
        }
        Some(variable)
    }

    /// The reading in which something is known of the operands of a sum.
    fn likely_sign(&self, expr: Expr) -> Option<Sign> {
        let scev = self.scev;
        scev.terms(expr).map(|term| scev.split_coefficient(term).0).filter(|&term| term != expr).find_map(
            |term| match scev.kind(term) {
                Kind::Min(sign, ..) | Kind::Max(sign, ..) | Kind::Extend(sign, _) => Some(sign),
                _ => self.lifted.iter().find(|known| known.0 == term).map(|known| known.1),
            },
        )
    }

    /// A recurrence that does not wrap lies on that side of its start to which its step points.
    fn relate_to_start(&mut self, variable: &Form, start: Expr, step: Expr, sign: Sign) {
        let Some((start, step)) = self.lift(start, sign).zip(self.lift(step, Sign::Signed)) else { return };
        if self.system.implies(&Form::constant(0), 0, &step) {
            self.system.order(&start, 0, variable);
        } else if self.system.implies(&step, 0, &Form::constant(0)) {
            self.system.order(variable, 0, &start);
        }
    }

    /// A linear form that equals `expr` but for wrapping.
    fn congruent(&mut self, expr: Expr, sign: Sign) -> Option<Form> {
        let scev = self.scev;
        match scev.kind(expr) {
            Kind::Trunc(whole) => self.lift(whole, sign),
            Kind::Recurrence { lp, start, step } => {
                let step = scev.as_constant(step)?.signed();
                self.lift(start, sign)?.plus(&self.iteration(lp), step)
            }
            Kind::Add(..) | Kind::Mul(..) => scev.terms(expr).try_fold(Form::constant(0), |sum, term| {
                if let Some(int) = scev.as_constant(term) {
                    return sum.offset(int.signed());
                }
                let (rest, coefficient) = scev.split_coefficient(term);
                (rest != expr).then(|| sum.plus(&self.lift(rest, sign)?, coefficient.signed()))?
            }),
            _ => None,
        }
    }

    /// A variable for a minimum, a maximum, a quotient or a remainder, with what its definition says.
    fn lift_nonlinear(&mut self, expr: Expr, sign: Sign) -> Option<Form> {
        let kind = self.scev.kind(expr);
        let mut operands = kind.operands();
        let (a, b) = (self.lift(operands.next()?, sign)?, self.lift(operands.next()?, sign)?);
        let is_choice = !matches!(kind, Kind::UDiv(..) | Kind::URem(..));
        let variable = self
            .system
            .variable(self.scev.range(expr).interval(sign)?, is_choice.then(|| [a.clone(), b.clone()]));
        match (kind, b.as_constant()) {
            (Kind::Max(..), _) => [a, b].iter().for_each(|operand| self.system.order(operand, 0, &variable)),
            _ if is_choice => [a, b].iter().for_each(|operand| self.system.order(&variable, 0, operand)),
            (Kind::UDiv(..), Some(divisor @ 1..)) if let Some(multiple) = variable.times(divisor) => {
                self.system.order(&multiple, 0, &a);
                self.system.order(&a, 1 - divisor, &multiple);
            }
            _ => {
                self.system.order(&variable, 0, &a);
                if matches!(kind, Kind::URem(..)) && self.system.implies(&Form::constant(1), 0, &b) {
                    self.system.order(&variable, 1, &b);
                }
            }
        }
        Some(variable)
    }

    /// The number of back edges that `lp` has taken.
    fn iteration(&mut self, lp: Loop) -> Form {
        if let Some((_, form)) = self.iterations.iter().find(|known| known.0 == lp) {
            return form.clone();
        }
        let scev = self.scev;
        let exits = scev.exits(lp);
        let counts = || exits.iter().flat_map(|exits| exits.iter()).filter_map(|exit| exit.max).take(4);
        self.admit(counts().fold(0, |leaves, count| leaves | scev.summary(count).leaves), Some(lp));
        let bounds: Vec<Form> = counts().filter_map(|count| self.lift(count, Sign::Unsigned)).collect();
        let variable = self.system.variable((0, i128::MAX), None);
        for bound in &bounds {
            self.system.order(&variable, 0, bound);
        }
        self.iterations.push((lp, variable.clone()));
        variable
    }

    /// Learns what the flags of `value` promise, given that it is not poison.
    pub fn trust_flags(&mut self, value: Value) {
        for sign in SIGNS {
            self.flagged(value, sign, MAX_FLAG_DEPTH);
        }
    }

    /// The whole number that `value` is, if its flags tell more than its expression.
    fn flagged(&mut self, value: Value, sign: Sign, depth: u32) -> Option<Form> {
        let (scev, depth) = (self.scev, depth.checked_sub(1)?);
        let expr = scev.address(scev.expr_of(value));
        let form = scev.nested(|| self.read_flags(value, sign, depth))??;
        let width = scev.width(expr);
        self.system.order(&Form::constant(sign.read(sign.least(width))?), 0, &form);
        self.system.order(&form, 0, &Form::constant(sign.read(sign.greatest(width))?));
        if scev.as_constant(expr).is_none() {
            self.record(expr, sign, &form);
        }
        Some(form)
    }

    fn operand(&mut self, value: Value, sign: Sign, depth: u32) -> Option<Form> {
        self.flagged(value, sign, depth)
            .or_else(|| self.lift(self.scev.address(self.scev.expr_of(value)), sign))
    }

    fn read_flags(&mut self, value: Value, sign: Sign, depth: u32) -> Option<Form> {
        let scev = self.scev;
        if let Some(counter) = scev.counter(value).filter(|counter| counter.steady.contains(Steady::of(sign)))
        {
            let start = self.operand(counter.initial, sign, depth)?;
            if let Some(step) = scev.as_constant(counter.step) {
                return start.plus(&self.iteration(counter.lp), step.signed());
            }
            let variable = self.lift(scev.address(scev.expr_of(value)), sign)?;
            self.relate_to_start(&variable, scev.address(scev.expr_of(counter.initial)), counter.step, sign);
            return Some(variable);
        }
        if let Some((op, a, b)) = scev.exact_operation(value, sign) {
            let constant = scev.func.as_int(b).and_then(|int| sign.read(int));
            let a = self.operand(a, sign, depth)?;
            return match op {
                BinOp::Mul => a.times(constant?),
                BinOp::Shl => a.times(2i128.checked_pow(constant?.try_into().ok()?)?),
                _ => a.plus(&self.operand(b, sign, depth)?, if op == BinOp::Add { 1 } else { -1 }),
            };
        }
        let flags = scev.flags_of(value);
        match scev.func.def_op(value)? {
            (Op::Cast(CastOp::SExt), &[inner]) if sign == Sign::Signed => self.flagged(inner, sign, depth),
            (Op::Cast(CastOp::ZExt), &[inner]) if flags.contains(Flags::NNEG) => {
                let form = self.operand(inner, Sign::Signed, depth)?;
                self.system.order(&Form::constant(0), 0, &form);
                Some(form)
            }
            (Op::Cast(CastOp::ZExt), &[inner]) => self.flagged(inner, Sign::Unsigned, depth),
            (Op::PtrAdd, &[base, offset]) if sign == Sign::Unsigned && flags.contains(Flags::NSW) => {
                self.operand(base, sign, depth)?.plus(&self.operand(offset, Sign::Signed, depth)?, 1)
            }
            _ => None,
        }
    }
}
