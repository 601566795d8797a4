//! Computes polynomials at run time: in 64 bits, with an overflow check wherever ranges do not rule one out.
//!
//! For `len - n*m >= 0`, where `n` and `m` have 32 bits, the product fits and the test is `len >= n*m`. If they
//! have 64, the product is checked, and the test fails if it overflows. A test may always fail for nothing.

use crate::symbols::{Definition, product};
use crate::{Atom, Clause, Poly, Span, Symbols};
use loopwright_ir::{BinOp, IntPred, OverflowOp};
use loopwright_scev::Sign;

pub(crate) const WORD: Span = (i64::MIN as i128, i64::MAX as i128);

/// A place to put the arithmetic of a test. Each method may decline, and the test then cannot be had.
pub trait Code<K> {
    /// A signed number of 64 bits.
    type Word: Copy;

    /// A constant.
    fn constant(&mut self, number: i64) -> Self::Word;

    /// An invariant, extended as `sign` says. It lies in `span` unless it is poison. One clause may stand for
    /// others by that range, so code that freezes poison must also clamp it.
    fn invariant(&mut self, key: &K, sign: Sign, span: Span) -> Option<Self::Word>;

    /// A wrapping operation. A divisor is positive.
    fn binary(&mut self, op: BinOp, a: Self::Word, b: Self::Word) -> Option<Self::Word>;

    /// An operation whose overflow must make the whole test fail.
    fn checked(&mut self, op: OverflowOp, a: Self::Word, b: Self::Word) -> Option<Self::Word>;
}

/// A comparison of two words.
pub type Comparison<W> = (IntPred, W, W);

/// A word that is the true number, and lies in `span`, unless a checked operation has overflowed.
#[derive(Clone, Copy, Debug)]
struct Number<W> {
    word: W,
    span: Span,
}

/// Turns polynomials and clauses into [`Code`].
#[derive(Debug)]
pub struct Emitter<'e, K, C: Code<K>> {
    symbols: &'e Symbols<K>,
    code: &'e mut C,
    /// By symbol.
    computed: Vec<Option<C::Word>>,
}

impl Poly {
    /// Whether it has no counters, and coefficients that an [`Emitter`] can write down.
    pub fn is_computable(&self) -> bool {
        let fits = |(atoms, coefficient): (&[Atom], i128)| {
            i64::try_from(if atoms.is_empty() { coefficient } else { coefficient.abs() }).is_ok()
        };
        self.innermost_loop().is_none() && self.terms().all(fits)
    }

    /// A comparison that implies `self >= 0`, with what is subtracted on the other side.
    pub(crate) fn as_comparison(&self) -> Option<Comparison<Self>> {
        let constant = self.constant_term();
        let variable = self + -constant;
        let subtracted = variable.negative_terms();
        let added = &variable + &subtracted;
        // A constant that no word reaches is replaced by the nearest that one does, which is stricter.
        let (pred, left, right) = match constant {
            0 => (IntPred::Sge, added, subtracted),
            -1 => (IntPred::Sgt, added, subtracted),
            _ if added.degree() == 0 => (IntPred::Sge, Self::from(constant.min(WORD.1)), subtracted),
            _ => (IntPred::Sge, variable, Self::from((-constant).max(WORD.0))),
        };
        (left.is_computable() && right.is_computable()).then_some((pred, left, right))
    }
}

impl<'e, K, C: Code<K>> Emitter<'e, K, C> {
    /// An emitter for polynomials in these symbols.
    pub fn new(symbols: &'e Symbols<K>, code: &'e mut C) -> Self {
        Self { symbols, code, computed: vec![None; symbols.0.len()] }
    }

    /// Comparisons of which any one makes `clause` true.
    pub fn clause(&mut self, clause: &Clause) -> Option<Vec<Comparison<C::Word>>> {
        match clause {
            Clause::AnyOf(polys) => polys.iter().map(|poly| self.non_negative(poly)).collect(),
            Clause::Multiple(poly, step) => {
                let (number, step) = (self.word(poly)?, self.code.constant(*step));
                Some(vec![(IntPred::Eq, self.code.binary(BinOp::URem, number, step)?, self.code.constant(0))])
            }
            Clause::Apart(extents) => {
                let ends_before = |at: usize| {
                    Some((IntPred::Sge, self.word(&extents[1 - at].start)?, self.word(&extents[at].end)?))
                };
                [0, 1].into_iter().map(ends_before).collect()
            }
        }
    }

    fn non_negative(&mut self, poly: &Poly) -> Option<Comparison<C::Word>> {
        let (pred, left, right) = poly.as_comparison()?;
        let is_sure = pred == IntPred::Sge
            && (left.as_constant() == Some(WORD.1) || right.as_constant() == Some(WORD.0));
        let (left, right) = (self.word(&left)?, self.word(&right)?);
        // Then the checks for overflow are all that there is to test.
        Some((pred, left, if is_sure { left } else { right }))
    }

    /// The value of a [computable](Poly::is_computable) polynomial.
    pub fn word(&mut self, poly: &Poly) -> Option<C::Word> {
        let mut sum = self.constant(0)?;
        // With what is added first, the sum needs no negation.
        let (added, subtracted): (Vec<_>, Vec<_>) =
            poly.terms().rev().partition(|&(atoms, coefficient)| coefficient > 0 || atoms.is_empty());
        for (op, terms) in [(OverflowOp::SAdd, added), (OverflowOp::SSub, subtracted)] {
            for (atoms, coefficient) in terms {
                let mut term =
                    self.constant(if op == OverflowOp::SSub { -coefficient } else { coefficient })?;
                for &atom in atoms {
                    let factor = self.symbol(atom)?;
                    term = self.combine(OverflowOp::SMul, factor, term)?;
                }
                sum = self.combine(op, sum, term)?;
            }
        }
        Some(sum.word)
    }

    fn constant(&mut self, number: i128) -> Option<Number<C::Word>> {
        Some(Number { word: self.code.constant(number.try_into().ok()?), span: (number, number) })
    }

    /// The recursion is as deep as symbols nest, which is at most once for each loop.
    fn symbol(&mut self, atom: Atom) -> Option<Number<C::Word>> {
        let Atom::Symbol(index) = atom else { return None };
        let &(ref definition, span) = self.symbols.0.get(index as usize)?;
        let word = match (self.computed[index as usize], definition) {
            (Some(word), _) => word,
            (None, Definition::Invariant(key, sign)) => self.code.invariant(key, *sign, span)?,
            (None, Definition::NegativePart(poly)) => {
                let (number, zero) = (self.word(poly)?, self.code.constant(0));
                self.code.binary(BinOp::SMin, number, zero)?
            }
            (None, Definition::Quotient(dividend, divisor)) => self.quotient(dividend, divisor)?,
            (None, Definition::Clamped(_)) => return None,
        };
        self.computed[index as usize] = Some(word);
        Some(Number { word, span })
    }

    fn quotient(&mut self, dividend: &Poly, divisor: &Poly) -> Option<C::Word> {
        let (a, b) = (self.word(dividend)?, self.word(divisor)?);
        let (op, b) = match divisor.as_constant() {
            Some(number @ 1..) if number.count_ones() == 1 => {
                (BinOp::AShr, self.code.constant(number.ilog2().into()))
            }
            Some(1..) => (BinOp::SDiv, b),
            // The clause that the divisor is positive comes too late to keep the division from trapping.
            _ => {
                let one = self.code.constant(1);
                (BinOp::SDiv, self.code.binary(BinOp::SMax, b, one)?)
            }
        };
        self.code.binary(op, a, b)
    }

    fn combine(&mut self, op: OverflowOp, a: Number<C::Word>, b: Number<C::Word>) -> Option<Number<C::Word>> {
        let clamp = |(least, greatest): Span| (least.clamp(WORD.0, WORD.1), greatest.clamp(WORD.0, WORD.1));
        let span = span_of_result(op.parts().0, clamp(a.span), clamp(b.span))?;
        let word = if clamp(span) == span {
            self.code.binary(op.parts().0, a.word, b.word)?
        } else {
            self.code.checked(op, a.word, b.word)?
        };
        Some(Number { word, span })
    }
}

/// The range of the exact sum, difference or product of two words.
pub(crate) fn span_of_result(op: BinOp, a: Span, b: Span) -> Option<Span> {
    match op {
        BinOp::Add => Some((a.0 + b.0, a.1 + b.1)),
        BinOp::Sub => Some((a.0 - b.1, a.1 - b.0)),
        BinOp::Mul => product(a, b),
        _ => None,
    }
}
