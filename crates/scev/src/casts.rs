//! Changes of width, and addresses. They move inward as far as is provably the same.

use crate::{Expr, Kind, Scev, Sign};
use loopwright_ir::{Constant, Int};

impl Scev<'_> {
    /// The address of a pointer as an integer; an integer itself.
    pub fn address(&self, expr: Expr) -> Expr {
        let Some(base) = self.is_pointer(expr).then(|| self.pointer_base(expr)).flatten() else {
            return expr;
        };
        let address = match self.kind(base) {
            Kind::Anywhere => self.constant_like(base, 0),
            Kind::Unknown(value) if self.func.as_constant(value) == Some(Constant::Bits(0)) => {
                self.constant_like(base, 0)
            }
            _ => self.intern(Kind::Address(base), self.width(base)),
        };
        self.rebased(expr, address)
    }

    /// `expr` as an integer of `width` bits: truncated, or extended as `sign` reads it.
    pub fn resize(&self, expr: Expr, sign: Sign, width: u32) -> Expr {
        let expr = self.address(expr);
        if let Some(int) = self.as_constant(expr) {
            return self.constant(sign.pick(int.zext(width), int.sext(width)));
        }
        match self.width(expr) {
            own if own == width => expr,
            own if own > width => {
                let inward = self.truncate_operands(expr, width);
                inward.unwrap_or_else(|| self.intern(Kind::Trunc(expr), width))
            }
            _ => self
                .nested(|| self.extend(expr, sign, width))
                .unwrap_or_else(|| self.intern(Kind::Extend(sign, expr), width)),
        }
    }

    fn truncate_operands(&self, expr: Expr, width: u32) -> Option<Expr> {
        match self.kind(expr) {
            Kind::Trunc(inner) => Some(self.resize(inner, Sign::Unsigned, width)),
            Kind::Extend(sign, inner) => Some(self.resize(inner, sign, width)),
            Kind::Add(..) | Kind::Mul(..) | Kind::Recurrence { .. } => {
                self.map_operands(expr, |operand| Some(self.resize(operand, Sign::Unsigned, width)))
            }
            Kind::URem(whole, divisor) if self.as_constant(divisor)?.trailing_zeros() >= width => {
                Some(self.resize(whole, Sign::Unsigned, width))
            }
            _ => None,
        }
    }

    fn extend(&self, expr: Expr, sign: Sign, width: u32) -> Expr {
        let inward = self.extend_operands(expr, sign, width);
        // Both extensions of a number that is not negative are the same, and get one spelling.
        inward.unwrap_or_else(|| {
            if self.range(expr).is_non_negative() {
                let inward = self.extend_operands(expr, sign.other(), width);
                inward.unwrap_or_else(|| self.intern(Kind::Extend(Sign::Unsigned, expr), width))
            } else {
                self.intern(Kind::Extend(sign, expr), width)
            }
        })
    }

    fn extend_operands(&self, expr: Expr, sign: Sign, width: u32) -> Option<Expr> {
        let wide = |operand| self.resize(operand, sign, width);
        let signed = |operand| self.resize(operand, Sign::Signed, width);
        match self.kind(expr) {
            Kind::Extend(inner_sign, inner) if inner_sign == sign || inner_sign == Sign::Unsigned => {
                Some(self.resize(inner, inner_sign, width))
            }
            Kind::Trunc(inner) => self.range(inner).fits(sign, self.width(expr)).then(|| wide(inner)),
            Kind::Recurrence { lp, start, step } if self.does_not_wrap(expr, sign) => {
                Some(self.recurrence(lp, wide(start), signed(step)))
            }
            Kind::Add(..) | Kind::Mul(..) if self.is_exact_arithmetic(expr, sign) => {
                let zero = self.constant(Int::new(width, 0));
                let factor =
                    |factor| if self.as_constant(factor).is_some() { signed(factor) } else { wide(factor) };
                let term =
                    |term| self.factors(term).map(factor).reduce(|a, b| self.mul(a, b)).unwrap_or(zero);
                self.terms(expr).map(term).reduce(|a, b| self.add(a, b))
            }
            Kind::UDiv(..) | Kind::URem(..) if sign == Sign::Unsigned => {
                self.map_operands(expr, |operand| Some(wide(operand)))
            }
            _ => None,
        }
    }
}
