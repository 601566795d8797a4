//! What only a test at run time can tell.

use super::poly::Poly;
use loopwright_ir::IntPred;
use loopwright_loops::Loop;
use loopwright_scev::{Assumption, Expr, Scev};

/// A polynomial is computed in 64 bits, and its factors are held to the first of these numbers of bits with
/// which that cannot overflow. This takes one comparison a factor, which most polynomials share.
const FACTOR_BITS: [u32; 7] = [63, 48, 28, 18, 13, 10, 7];

/// The bytes from `base + start` up to, but without, `base + end`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Extent {
    /// A pointer that is invariant in the nest.
    pub base: Expr,
    /// The offset of the first byte.
    pub start: Poly,
    /// The offset after the last byte.
    pub end: Poly,
}

/// A statement about values that are known before the nest begins.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    /// The polynomial is at least 0.
    NonNegative(Poly),
    /// The polynomial lies within this many signed bits.
    Fits(Poly, u32),
    /// Neither extent wraps around the address space, and they share no byte.
    Apart(Box<[Extent; 2]>),
    /// What a trip count rests on.
    Given(Assumption),
}

impl Condition {
    /// Assumptions that imply it on entry to `nest`; none if it is known to be false there.
    pub fn lower(&self, scev: &Scev<'_>, nest: Loop) -> Option<Vec<Assumption>> {
        let mut lowering = Lowering { scev, nest, assumptions: Vec::new() };
        match self {
            Self::NonNegative(poly) => {
                let (exact, _) = lowering.exact(poly, 64)?;
                lowering.assume(IntPred::Sge, exact, scev.constant_like(exact, 0))?;
            }
            Self::Fits(poly, bits) => {
                if let (exact, false) = lowering.exact(poly, *bits)? {
                    lowering.assume_fits(exact, *bits)?;
                }
            }
            Self::Apart(extents) => {
                let [a, b] = extents.each_ref().map(|Extent { base, start, end }| {
                    let address = |offset: &Poly| scev.add(*base, offset.to_expr(scev, scev.width(*base)));
                    (address(start), address(end))
                });
                lowering.assume(IntPred::Ule, a.0, a.1)?;
                lowering.assume(IntPred::Ule, b.0, b.1)?;
                lowering.assumptions.push(Assumption::Disjoint(a, b));
            }
            Self::Given(assumption) => lowering.assumptions.push(assumption.clone()),
        }
        Some(lowering.assumptions)
    }
}

struct Lowering<'a> {
    scev: &'a Scev<'a>,
    nest: Loop,
    assumptions: Vec<Assumption>,
}

impl Lowering<'_> {
    fn assume(&mut self, pred: IntPred, a: Expr, b: Expr) -> Option<()> {
        self.scev.assume(pred, a, b, self.nest, &mut self.assumptions).then_some(())
    }

    fn assume_fits(&mut self, expr: Expr, bits: u32) -> Option<()> {
        let (scev, limit) = (self.scev, 1 << (bits - 1));
        self.assume(IntPred::Ult, scev.add_constant(expr, limit), scev.constant_like(expr, 2 * limit))
    }

    /// A signed expression of 64 bits that equals `poly`, and whether it is then sure to fit in `bits`.
    fn exact(&mut self, poly: &Poly, bits: u32) -> Option<(Expr, bool)> {
        let fits = |factor_bits: u32, bits: u32| {
            let (bounds, limit) = (poly.bounds_within(i64::MAX >> (63 - factor_bits)), 1 << (bits - 1));
            bounds.is_some_and(|(min, max)| min >= -limit && max < limit)
        };
        let factor_bits = FACTOR_BITS.into_iter().find(|&factor_bits| fits(factor_bits, 64))?;
        let limit = i64::MAX >> (63 - factor_bits);
        for factor in poly.terms().flat_map(|(_, factors)| factors) {
            if factor.min < !limit || factor.max > limit {
                self.assume_fits(factor.expr, factor_bits + 1)?;
            }
        }
        Some((poly.to_expr(self.scev, 64), fits(factor_bits, bits)))
    }
}

/// Conditions that must all hold, each once.
#[derive(Clone, Debug, Default)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn push(&mut self, condition: Condition) {
        if !self.0.contains(&condition) {
            self.0.push(condition);
        }
    }

    pub fn include(&mut self, other: &Self) {
        other.0.iter().for_each(|condition| self.push(condition.clone()));
    }

    /// Takes `poly` to be at least 0, unless it never is.
    pub fn nonnegative(&mut self, poly: Poly) -> Option<()> {
        let known = poly.is_nonnegative();
        if known.is_none() {
            self.push(Condition::NonNegative(poly));
        }
        known.unwrap_or(true).then_some(())
    }

    /// Takes `poly` to lie within `bits` signed bits, unless it never does.
    pub fn fits(&mut self, poly: Poly, bits: u32) -> Option<()> {
        let limit = 1i128 << (bits - 1);
        match poly.bounds() {
            _ if poly.is_lost() => return None,
            Some((min, max)) if min >= limit || max < -limit => return None,
            Some((min, max)) if min >= -limit && max < limit => {}
            _ => self.push(Condition::Fits(poly, bits)),
        }
        Some(())
    }
}
