//! Restates polynomials and clauses in the terms of scalar evolution.

use loopwright_affine::{Clause, Code, Emitter, Extent, Poly, Span, Symbols};
use loopwright_ir::{BinOp, Int, IntPred, OverflowOp};
use loopwright_loops::Loop;
use loopwright_scev::{Assumption, Expr, Scev, Sign};

/// The low `width` bits of a polynomial in invariants.
pub fn wrapped(scev: &Scev<'_>, symbols: &Symbols<Expr>, poly: &Poly, width: u32) -> Option<Expr> {
    let number = |number: i128| scev.constant(Int::from_signed(width, number));
    poly.terms().try_fold(number(0), |sum, (atoms, coefficient)| {
        let product = atoms.iter().try_fold(number(coefficient), |product, &atom| {
            let (&expr, sign) = symbols.invariant(atom)?;
            Some(scev.mul(product, scev.resize(expr, sign, width)))
        });
        Some(scev.add(sum, product?))
    })
}

/// The pointer from `base` that has the integer `address`.
pub fn pointer(scev: &Scev<'_>, base: Expr, address: Expr) -> Expr {
    scev.add(base, scev.sub(scev.resize(address, Sign::Signed, scev.width(base)), scev.address(base)))
}

/// Gathers assumptions that imply clauses on entry to a nest. A step fails if one is known to be false there.
pub struct Lowering<'a> {
    scev: &'a Scev<'a>,
    root: Loop,
    pub assumptions: Vec<Assumption>,
}

impl<'a> Lowering<'a> {
    pub fn new(scev: &'a Scev<'a>, root: Loop) -> Self {
        Self { scev, root, assumptions: Vec::new() }
    }

    /// An assumption has no alternatives, so the first stands for all.
    pub fn assume(&mut self, symbols: &Symbols<Expr>, clause: &Clause) -> Option<()> {
        let &(pred, a, b) = Emitter::new(symbols, self).clause(clause)?.first()?;
        self.compare(pred, a, b)
    }

    pub fn assume_apart(
        &mut self,
        symbols: &Symbols<Expr>,
        extents: &[Extent; 2],
        bases: [Expr; 2],
    ) -> Option<()> {
        let [a, b] = [0, 1].map(|at| {
            let (scev, Extent { start, end }) = (self.scev, &extents[at]);
            let [start, end] = [start, end].map(|poly| Emitter::new(symbols, self).word(poly));
            let (start, end, width) = (start?, end?, scev.width(bases[at]));
            // Narrow pointers could not tell an extent from one that is longer by the whole address space.
            if width < 64 {
                self.compare(IntPred::Ult, scev.sub(end, start), scev.constant_like(end, 1 << width))?;
            }
            let (start, end) = (pointer(scev, bases[at], start), pointer(scev, bases[at], end));
            // These ranges are compared without a sign.
            self.compare(IntPred::Ule, start, end).map(|()| (start, end))
        });
        Assumption::Disjoint(a?, b?).add_to(&mut self.assumptions);
        Some(())
    }

    fn compare(&mut self, pred: IntPred, a: Expr, b: Expr) -> Option<()> {
        self.scev.assume(pred, a, b, self.root, &mut self.assumptions).then_some(())
    }
}

impl Code<Expr> for Lowering<'_> {
    type Word = Expr;

    fn constant(&mut self, number: i64) -> Expr {
        self.scev.constant(Int::from_signed(64, number.into()))
    }

    fn invariant(&mut self, &expr: &Expr, sign: Sign, _: Span) -> Option<Expr> {
        Some(self.scev.resize(expr, sign, 64))
    }

    /// Scalar evolution has no signed division.
    fn binary(&mut self, op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
        match op {
            BinOp::Add => Some(self.scev.add(a, b)),
            BinOp::Sub => Some(self.scev.sub(a, b)),
            BinOp::Mul => Some(self.scev.mul(a, b)),
            BinOp::URem => Some(self.scev.urem(a, b)),
            _ => None,
        }
    }

    /// An expression has no overflow flag, so the operation is repeated in 128 bits, where it is exact.
    fn checked(&mut self, op: OverflowOp, a: Expr, b: Expr) -> Option<Expr> {
        let (scev, op) = (self.scev, op.parts().0);
        let exact = self.binary(op, scev.resize(a, Sign::Signed, 128), scev.resize(b, Sign::Signed, 128))?;
        self.compare(IntPred::Ult, scev.add_constant(exact, 1 << 63), scev.constant_like(exact, 1 << 64))?;
        self.binary(op, a, b)
    }
}
