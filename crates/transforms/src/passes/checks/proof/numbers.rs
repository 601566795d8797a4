//! Computes polynomials at run time: in 64 bits, with an overflow test wherever ranges do not rule one out.

use super::poly::{Atom, Poly};
use crate::tools::recipe::{Recipe, Term};
use loopwright_ir::{BinOp, Int, IntPred, OverflowOp, Type};

/// The least and the greatest value.
pub type Span = (i128, i128);

const WORD: Span = (i64::MIN as i128, i64::MAX as i128);

/// A signed 64-bit term that is the true number unless one of its `overflows` is set.
#[derive(Clone, Debug)]
pub struct Number {
    pub term: Term,
    span: Span,
    pub overflows: Vec<Term>,
}

/// The numbers that atoms stand for, and the recipe that computes them.
#[derive(Default)]
pub struct Numbers {
    pub recipe: Recipe,
    atoms: Vec<Number>,
}

impl Numbers {
    /// The atom for a 64-bit term that lies in `span`.
    pub fn atom(&mut self, term: Term, span: Span) -> Poly {
        self.name(Number { term, span, overflows: Vec::new() })
    }

    fn name(&mut self, number: Number) -> Poly {
        if let Some(int) = self.recipe.as_int(number.term).filter(|_| number.overflows.is_empty()) {
            return int.signed().into();
        }
        let known =
            self.atoms.iter().position(|old| old.term == number.term && old.overflows == number.overflows);
        let index = known.unwrap_or_else(|| {
            self.atoms.push(number);
            self.atoms.len() - 1
        });
        Atom::Number(index as u32).into()
    }

    /// A number that `poly` is never below, for any values of the counters.
    pub fn least(&self, poly: &Poly) -> Option<i128> {
        poly.terms().iter().try_fold(0i128, |sum, (monomial, coefficient)| {
            let (mut span, mut grows) = ((*coefficient, *coefficient), false);
            for atom in monomial {
                match *atom {
                    Atom::Number(index) => span = product(span, self.atoms[index as usize].span)?,
                    Atom::Counter(_) => grows = true,
                }
            }
            if grows { (span.0 >= 0).then_some(sum) } else { sum.checked_add(span.0) }
        })
    }

    pub fn greatest(&self, poly: &Poly) -> Option<i128> {
        self.least(&-poly)?.checked_neg()
    }

    pub fn is_non_negative(&self, poly: &Poly) -> bool {
        self.least(poly).is_some_and(|least| least >= 0)
    }

    /// `min(poly, 0)`.
    pub fn negative_part(&mut self, poly: &Poly) -> Option<Poly> {
        let (least, number) = (self.least(poly)?, self.evaluate(poly)?);
        let term = self.recipe.binary_int(BinOp::SMin, number.term, 0);
        Some(self.name(Number { term, span: (least.min(0), 0), ..number }))
    }

    /// `dividend / divisor` for a positive divisor, rounded down or, if it is negative, perhaps up.
    pub fn quotient(&mut self, dividend: &Poly, divisor: &Poly) -> Option<Poly> {
        if let Some(exact) = dividend.exactly_over(divisor) {
            return Some(exact);
        }
        let (least, greatest) = (self.least(dividend)?, self.greatest(dividend)?);
        let (a, b) = (self.evaluate(dividend)?, self.evaluate(divisor)?);
        let (term, span) = match divisor.as_constant() {
            Some(number) if number > 0 => {
                let term = if (number as u128).is_power_of_two() {
                    self.recipe.binary_int(BinOp::AShr, a.term, number.ilog2().into())
                } else {
                    self.recipe.binary(BinOp::SDiv, a.term, b.term)
                };
                (term, (least.div_euclid(number), greatest / number))
            }
            _ => {
                // The test that the divisor is positive comes too late to keep the division from trapping.
                let positive = self.recipe.binary_int(BinOp::SMax, b.term, 1);
                (self.recipe.binary(BinOp::SDiv, a.term, positive), (least.min(0), greatest.max(0)))
            }
        };
        Some(self.name(Number { term, span, overflows: [a.overflows, b.overflows].concat() }))
    }

    /// The code for a polynomial without counters.
    pub fn evaluate(&mut self, poly: &Poly) -> Option<Number> {
        let mut sum = self.constant(0)?;
        // With what is added first, the sum needs no negation.
        let (added, subtracted): (Vec<_>, Vec<_>) =
            poly.terms().iter().rev().partition(|(monomial, c)| *c > 0 || monomial.is_empty());
        for (monomial, coefficient) in added.into_iter().chain(subtracted) {
            let subtracts = *coefficient < 0 && !monomial.is_empty();
            let mut term = self.constant(if subtracts { -coefficient } else { *coefficient })?;
            for atom in monomial {
                let Atom::Number(index) = *atom else { return None };
                term = self.combine(OverflowOp::SMul, self.atoms[index as usize].clone(), term)?;
            }
            sum = self.combine(if subtracts { OverflowOp::SSub } else { OverflowOp::SAdd }, sum, term)?;
        }
        Some(sum)
    }

    /// The comparison for `poly >= 0`. It is right unless one of the terms added to `overflows` is set.
    pub fn non_negative(&mut self, poly: &Poly, overflows: &mut Vec<Term>) -> Option<Term> {
        let constant = poly.constant_term();
        let variable = poly + -constant;
        let subtracted = variable.negative_terms();
        let added = &variable + &subtracted;
        let (pred, left, right) = match constant {
            0 => (IntPred::Sge, added, subtracted),
            -1 => (IntPred::Sgt, added, subtracted),
            _ if added.terms().is_empty() => (IntPred::Sge, constant.min(WORD.1).into(), subtracted),
            _ => (IntPred::Sge, variable, (-constant).max(WORD.0).into()),
        };
        let (left, right) = (self.evaluate(&left)?, self.evaluate(&right)?);
        overflows.extend(left.overflows.into_iter().chain(right.overflows));
        let never_fails = |number: i128| {
            self.recipe
                .as_int(if number < 0 { right.term } else { left.term })
                .is_some_and(|int| int.signed() == number)
        };
        if pred == IntPred::Sge && (never_fails(WORD.0) || never_fails(WORD.1)) {
            return Some(self.recipe.int(true));
        }
        Some(self.recipe.icmp(pred, left.term, right.term))
    }

    /// Whether all `conditions` hold and none of the `overflows` is set.
    pub fn all(&mut self, conditions: Vec<Term>, overflows: Vec<Term>) -> Term {
        let overflowed = self.fold(BinOp::Or, overflows, false);
        let exact = self.recipe.binary_int(BinOp::Xor, overflowed, 1);
        let holds = self.fold(BinOp::And, conditions, true);
        self.recipe.binary(BinOp::And, holds, exact)
    }

    pub fn fold(&mut self, op: BinOp, mut terms: Vec<Term>, empty: impl Into<Int>) -> Term {
        terms.sort_unstable();
        terms.dedup();
        let empty = self.recipe.int(empty);
        terms.into_iter().fold(empty, |all, term| self.recipe.binary(op, all, term))
    }

    fn constant(&mut self, number: i128) -> Option<Number> {
        let term = self.recipe.int(Int::from_signed(64, i64::try_from(number).ok()?.into()));
        Some(Number { term, span: (number, number), overflows: Vec::new() })
    }

    fn combine(&mut self, op: OverflowOp, a: Number, b: Number) -> Option<Number> {
        let clamp = |(least, greatest): Span| (least.clamp(WORD.0, WORD.1), greatest.clamp(WORD.0, WORD.1));
        let (x, y) = (clamp(a.span), clamp(b.span));
        let span = match op {
            OverflowOp::SAdd => (x.0 + y.0, x.1 + y.1),
            OverflowOp::SSub => (x.0 - y.1, x.1 - y.0),
            _ => product(x, y)?,
        };
        let mut overflows = [a.overflows, b.overflows].concat();
        debug_assert_eq!(self.recipe.ty(a.term), Type::I64);
        let term = if clamp(span) == span {
            self.recipe.binary(op.parts().0, a.term, b.term)
        } else {
            let (term, overflowed) = self.recipe.overflow(op, a.term, b.term);
            overflows.push(overflowed);
            term
        };
        Some(Number { term, span, overflows })
    }
}

fn product(a: Span, b: Span) -> Option<Span> {
    let corners =
        [a.0.checked_mul(b.0)?, a.0.checked_mul(b.1)?, a.1.checked_mul(b.0)?, a.1.checked_mul(b.1)?];
    Some((corners.into_iter().min()?, corners.into_iter().max()?))
}
