//! The expander: from expressions and assumptions to a [`Recipe`], which also knows their cost.
//!
//! The code has no flags and cannot trap, so it may run where the original computation would not have. It
//! names only values that are available at its place without leaving a loop unclosed.

use super::known::is_well_defined;
use super::recipe::{Recipe, Term};
use crate::driver::LoopView;
use loopwright_ir::{BinOp, CastOp, Constant, Function, Int, IntPred, Type, Value};
use loopwright_loops::Loop;
use loopwright_scev::{Assumption, Expr, Kind, Point, Scev, Sign};
use rustc_hash::FxHashMap;

/// How many parameters of a header are tried as the counter that a recurrence is computed from.
const MAX_COUNTERS: usize = 16;

/// An unknown of an expression that may be poison.
#[derive(Clone, Copy, PartialEq)]
struct Suspect {
    unknown: Expr,
    /// The loop in whose step it is. It does no harm until that loop has gone round.
    step_of: Option<Loop>,
}

fn suspects(view: &LoopView<'_>, expr: Expr, at: Point) -> Vec<Suspect> {
    let (mut parts, mut found, mut next) = (vec![(expr, None)], Vec::new(), 0);
    while let Some(&(part, step_of)) = parts.get(next) {
        next += 1;
        let mut visit = |operand: (Expr, Option<Loop>)| {
            if !parts.contains(&operand) {
                parts.push(operand);
            }
        };
        match view.scev.kind(part) {
            Kind::Unknown(value) => {
                if !is_well_defined(view.func, Some(view.globals), value) && !view.scev.is_tested(value, at) {
                    found.push(Suspect { unknown: part, step_of });
                }
            }
            Kind::Recurrence { lp, start, step } => {
                visit((start, step_of));
                visit((step, step_of.or(Some(lp))));
            }
            kind => kind.operands().for_each(|operand| visit((operand, step_of))),
        }
    }
    found
}

/// Whether `wanted` has every unknown that could make `source` poison at `at`. Only then may it be computed from
/// a counter for `source`: an unknown that cancels in the algebra still poisons the code.
pub fn adds_no_poison(view: &LoopView<'_>, source: Expr, wanted: Expr, at: impl Into<Point>) -> bool {
    let at = at.into();
    suspects(view, source, at).into_iter().all(|suspect| {
        let shared = suspects(view, wanted, at);
        shared.contains(&suspect) || shared.contains(&Suspect { step_of: None, ..suspect })
    })
}

/// Plans code for one place. The recipe must be emitted there, or where that place dominates.
pub struct Expander<'a> {
    view: &'a LoopView<'a>,
    scev: &'a Scev<'a>,
    func: &'a Function,
    at: Point,
    recipe: &'a mut Recipe,
    terms: FxHashMap<Expr, Term>,
    /// The unknowns that the code uses only through a `freeze`.
    frozen: Vec<Expr>,
}

impl<'a> Expander<'a> {
    /// For code ahead of a loop, `at` is the edge from its preheader.
    pub fn new(view: &'a LoopView<'a>, recipe: &'a mut Recipe, at: impl Into<Point>) -> Self {
        Self {
            view,
            scev: view.scev,
            func: view.func,
            at: at.into(),
            recipe,
            terms: FxHashMap::default(),
            frozen: Vec::new(),
        }
    }

    /// Freezes, in all later code, the unknowns that only the steps of `expr` have. A counter with a poison step
    /// still has its first value, but `start + step * 0` is poison.
    pub fn freeze_steps(&mut self, expr: Expr) {
        let suspects = suspects(self.view, expr, self.at);
        for &Suspect { unknown, .. } in &suspects {
            if !suspects.contains(&Suspect { unknown, step_of: None }) && !self.frozen.contains(&unknown) {
                self.frozen.push(unknown);
                self.terms.clear();
            }
        }
    }

    /// Whether the code for `expr` may be poison.
    pub fn may_be_poison(&self, expr: Expr) -> bool {
        !suspects(self.view, expr, self.at).is_empty()
    }

    fn has_frozen_part(&self, expr: Expr) -> bool {
        !self.frozen.is_empty() && self.scev.any_part(expr, |part| self.frozen.contains(&part))
    }

    /// Code for `expr`, which is poison only if an unknown in it is. `None` if it names a value that is not
    /// available, or a recurrence of a loop that is not around this place or has no usable counter.
    pub fn expr(&mut self, expr: Expr) -> Option<Term> {
        if let Some(&term) = self.terms.get(&expr) {
            return Some(term);
        }
        if let Kind::Recurrence { .. } = self.scev.kind(expr) {
            self.freeze_steps(expr);
        }
        let is_safe = |&value: &Value| !self.has_frozen_part(expr) || self.scev.is_tested(value, self.at);
        let term = match self.scev.existing_value(expr, self.at).filter(is_safe) {
            Some(value) => self.recipe.value(self.func, value),
            None => self.compute(expr)?,
        };
        self.terms.insert(expr, term);
        Some(term)
    }

    /// Code for `expr` as a value of type `ty`: a pointer, or an integer of the same width.
    pub fn expr_as(&mut self, expr: Expr, ty: Type) -> Option<Term> {
        let expr = if ty.is_int() { self.scev.address(expr) } else { expr };
        (self.scev.ty(expr) == ty).then(|| self.expr(expr))?
    }

    fn compute(&mut self, expr: Expr) -> Option<Term> {
        let (scev, ty) = (self.scev, self.scev.ty(expr));
        let kind = scev.kind(expr);
        Some(match kind {
            Kind::Constant(int) => self.recipe.int(int),
            Kind::Unknown(value) => {
                let term = scev.is_available(value, self.at).then(|| self.recipe.value(self.func, value))?;
                if self.frozen.contains(&expr) { self.recipe.freeze(term) } else { term }
            }
            Kind::Symbol(symbol) => self.recipe.constant(Type::Ptr, Constant::Address(symbol, 0)),
            _ if scev.loop_of(expr).is_none()
                && scev.pointer_base(expr).is_some_and(|base| scev.kind(base) == Kind::Anywhere) =>
            {
                let address = self.expr(scev.address(expr))?;
                self.recipe.cast(CastOp::IntToPtr, address, Type::Ptr)
            }
            Kind::Address(pointer) => {
                let pointer = self.expr(pointer)?;
                self.recipe.cast(CastOp::PtrToInt, pointer, ty)
            }
            Kind::Add(a, b) => self.sum(a, b)?,
            Kind::Mul(a, b) => {
                let (a, b) = (self.expr(a)?, self.expr(b)?);
                self.product(a, b)
            }
            Kind::UDiv(a, b) | Kind::URem(a, b) => {
                let (a, b) = (self.expr(a)?, self.expr(b)?);
                self.divide(if matches!(kind, Kind::UDiv(..)) { BinOp::UDiv } else { BinOp::URem }, a, b)
            }
            Kind::Trunc(a) | Kind::Extend(_, a) => {
                let a = self.expr(a)?;
                self.recipe.resize(a, ty, matches!(kind, Kind::Extend(Sign::Signed, _)))
            }
            Kind::Min(_, a, b) | Kind::Max(_, a, b) => {
                let (a, b) = (self.expr(a)?, self.expr(b)?);
                self.recipe.binary(kind.choice()?, a, b)
            }
            Kind::SequentialMin(a, b) => {
                let (a, b) = (self.expr(a)?, self.expr(b)?);
                let b = self.recipe.freeze(b);
                self.recipe.binary(BinOp::UMin, a, b)
            }
            Kind::Recurrence { lp, .. } => self.recurrence(expr, lp)?,
            _ => return None,
        })
    }

    fn sum(&mut self, a: Expr, b: Expr) -> Option<Term> {
        let scev = self.scev;
        let is_negated = |term| scev.split_coefficient(term).1.is_all_ones() && scev.width(term) > 1;
        let (a, b) = if scev.is_pointer(b) || is_negated(a) { (b, a) } else { (a, b) };
        let subtracts = is_negated(b) && !scev.is_pointer(a);
        let (a, b) = (self.expr(a)?, self.expr(if subtracts { scev.neg(b) } else { b })?);
        Some(if subtracts { self.recipe.binary(BinOp::Sub, a, b) } else { self.add(a, b) })
    }

    fn add(&mut self, a: Term, b: Term) -> Term {
        if self.recipe.ty(a) == Type::Ptr {
            self.recipe.ptr_add(a, b)
        } else {
            self.recipe.binary(BinOp::Add, a, b)
        }
    }

    fn product(&mut self, a: Term, b: Term) -> Term {
        match self.recipe.as_int(b) {
            Some(factor) if factor.unsigned().is_power_of_two() => {
                self.recipe.binary_int(BinOp::Shl, a, factor.trailing_zeros().into())
            }
            Some(factor) if factor.is_all_ones() => {
                let zero = self.recipe.int_like(a, 0);
                self.recipe.binary(BinOp::Sub, zero, a)
            }
            _ => self.recipe.binary(BinOp::Mul, a, b),
        }
    }

    /// The divisor is made safe even where a branch shows it to be, since the code may be moved later.
    fn divide(&mut self, op: BinOp, a: Term, b: Term) -> Term {
        match self.recipe.as_int(b).map(Int::unsigned) {
            Some(divisor) if divisor.is_power_of_two() && op == BinOp::UDiv => {
                self.recipe.binary_int(BinOp::LShr, a, divisor.ilog2().into())
            }
            Some(divisor) if divisor.is_power_of_two() => {
                self.recipe.binary_int(BinOp::And, a, (divisor - 1) as i128)
            }
            Some(1..) => self.recipe.binary(op, a, b),
            _ => {
                let frozen = self.recipe.freeze(b);
                let divisor = self.recipe.binary_int(BinOp::UMax, frozen, 1);
                self.recipe.binary(op, a, divisor)
            }
        }
    }

    /// Computes an affine recurrence from whichever counter of its loop makes that cheapest.
    fn recurrence(&mut self, expr: Expr, lp: Loop) -> Option<Term> {
        let params = self.func.params(self.view.loops.header(lp)).iter().take(MAX_COUNTERS);
        let counters: Vec<Term> = params.filter_map(|&param| self.derive(expr, lp, param)).collect();
        counters.into_iter().min_by_key(|&term| self.recipe.cost(&[term]))
    }

    fn derive(&mut self, expr: Expr, lp: Loop, param: Value) -> Option<Term> {
        let scev = self.scev;
        let own = scev.expr(param).filter(|&own| scev.loop_of(own) == Some(lp))?;
        let (wanted, counter, width) = (scev.affine(expr, lp)?, scev.affine(own, lp)?, scev.width(expr));
        if !scev.is_available(param, self.at) || !scev.is_exact(param, self.at) {
            return None;
        }
        let is_harmless =
            || !self.has_frozen_part(counter.start) && adds_no_poison(self.view, own, expr, self.at);
        if !scev.is_tested(param, self.at) && !is_harmless() {
            return None;
        }
        let mut term = self.recipe.value(self.func, param);
        if scev.is_pointer(own) {
            if scev.pointer_base(own) == scev.pointer_base(expr) && wanted.step == counter.step {
                let offset = self.expr(scev.sub(expr, own))?;
                return Some(self.recipe.ptr_add(term, offset));
            }
            term = self.recipe.cast(CastOp::PtrToInt, term, self.func.offset_type());
        }
        let unwrapped =
            || [Sign::Signed, Sign::Unsigned].into_iter().find(|&sign| scev.does_not_wrap(own, sign));
        let sign = if scev.width(own) < width { unwrapped()? } else { Sign::Unsigned };
        let (start, step) =
            (scev.resize(counter.start, sign, width), scev.resize(counter.step, Sign::Signed, width));
        term = self.recipe.resize(term, Type::Int(width as u8), sign == Sign::Signed);
        let (origin, ratio) = match (scev.as_constant(step), scev.as_constant(wanted.step)) {
            _ if step == wanted.step => (start, scev.constant_like(step, 1)),
            (Some(unit), _) if unit.is_one() || unit.is_all_ones() => (start, scev.mul(wanted.step, step)),
            (Some(step), Some(stride)) if stride.signed().checked_rem(step.signed()) == Some(0) => {
                (start, scev.constant(step.with((stride.signed() / step.signed()) as u128)))
            }
            (Some(step), _) if step.signed() > 0 && scev.width(own) <= width && unwrapped().is_some() => {
                let (start, step) = (self.expr(start)?, self.recipe.int(step));
                let travelled = self.recipe.binary(BinOp::Sub, term, start);
                term = self.divide(BinOp::UDiv, travelled, step);
                (scev.constant_like(wanted.step, 0), wanted.step)
            }
            _ => return None,
        };
        let (base, ratio) = (self.expr(scev.sub(wanted.start, scev.mul(origin, ratio)))?, self.expr(ratio)?);
        let scaled = self.product(term, ratio);
        Some(self.add(base, scaled))
    }

    /// A comparison, which may be poison.
    pub fn compare(&mut self, pred: IntPred, a: Expr, b: Expr) -> Option<Term> {
        let scev = self.scev;
        if let Some(outcome) = scev.decide(pred, a, b, self.at) {
            return Some(self.recipe.int(outcome));
        }
        let (a, b) = if scev.ty(a) == scev.ty(b) { (a, b) } else { (scev.address(a), scev.address(b)) };
        let (a, b) = (self.expr(a)?, self.expr(b)?);
        Some(self.recipe.icmp(pred, a, b))
    }

    /// A condition that is safe to branch on, and true if all the assumptions are. Each is frozen by itself,
    /// so that poison in one that the loop never gets to rely on cannot outvote another.
    pub fn assumptions(&mut self, assumptions: &[Assumption]) -> Option<Term> {
        let mut all = self.recipe.int(true);
        for assumption in assumptions {
            let holds = match *assumption {
                Assumption::Holds(pred, a, b) => self.compare(pred, a, b)?,
                Assumption::Disjoint(a, b) => {
                    let (below, above) =
                        (self.compare(IntPred::Ule, a.1, b.0)?, self.compare(IntPred::Ule, b.1, a.0)?);
                    self.recipe.binary(BinOp::Or, below, above)
                }
                _ => return None,
            };
            let holds = self.recipe.freeze(holds);
            all = self.recipe.binary(BinOp::And, all, holds);
        }
        Some(all)
    }
}
