//! Puts the code that the affine library works out for a run-time test into a [`Recipe`].

use super::recipe::{Recipe, Term};
use loopwright_affine::{Clause, Code, Emitter, Poly, Span, Symbols};
use loopwright_ir::{BinOp, CastOp, Int, OverflowOp, Type};
use loopwright_scev::Sign;

/// The term of an invariant, and whether that may be poison.
pub struct Operand {
    pub term: Term,
    pub may_be_poison: bool,
}

/// Code for one test. It is safe to branch on, and cannot trap.
pub struct TestCode<'r, F> {
    recipe: &'r mut Recipe,
    /// The type of an address as an integer.
    address: Type,
    /// Finds the operand that an invariant is.
    operand: F,
    /// The flags of the checked operations so far.
    overflows: Vec<Term>,
}

impl<'r, F> TestCode<'r, F> {
    pub fn new<K>(recipe: &'r mut Recipe, address: Type, operand: F) -> Self
    where
        F: FnMut(&mut Recipe, &K) -> Option<Operand>,
    {
        Self { recipe, address, operand, overflows: Vec::new() }
    }

    /// The value of `poly` as an `i64`. It is right if the result of [`all`](Self::all) is true.
    pub fn word<K>(&mut self, symbols: &Symbols<K>, poly: &Poly) -> Option<Term>
    where
        Self: Code<K, Word = Term>,
    {
        Emitter::new(symbols, self).word(poly)
    }

    /// Whether the `clauses` and the `others` all hold, and nothing has overflowed.
    pub fn all<K>(mut self, symbols: &Symbols<K>, clauses: &[Clause], mut others: Vec<Term>) -> Option<Term>
    where
        Self: Code<K, Word = Term>,
    {
        let mut emitter = Emitter::new(symbols, &mut self);
        for alternatives in clauses.iter().map(|clause| emitter.clause(clause)).collect::<Option<Vec<_>>>()? {
            let terms = alternatives.into_iter().map(|(pred, a, b)| self.recipe.icmp(pred, a, b)).collect();
            others.push(self.recipe.fold(BinOp::Or, terms, false));
        }
        let holds = self.recipe.fold(BinOp::And, others, true);
        let overflowed = self.recipe.fold(BinOp::Or, self.overflows, false);
        let is_exact = self.recipe.binary_int(BinOp::Xor, overflowed, 1);
        Some(self.recipe.binary(BinOp::And, holds, is_exact))
    }
}

impl<K, F: FnMut(&mut Recipe, &K) -> Option<Operand>> Code<K> for TestCode<'_, F> {
    type Word = Term;

    fn constant(&mut self, number: i64) -> Term {
        self.recipe.int(Int::from_signed(64, number.into()))
    }

    fn invariant(&mut self, key: &K, sign: Sign, (least, greatest): Span) -> Option<Term> {
        let Operand { mut term, may_be_poison } = (self.operand)(self.recipe, key)?;
        if self.recipe.ty(term) == Type::Ptr {
            term = self.recipe.cast(CastOp::PtrToInt, term, self.address);
        }
        if may_be_poison {
            let (min, max) = sign.pick((BinOp::UMin, BinOp::UMax), (BinOp::SMin, BinOp::SMax));
            term = self.recipe.freeze(term);
            term = self.recipe.binary_int(max, term, least);
            term = self.recipe.binary_int(min, term, greatest);
        }
        Some(self.recipe.resize(term, Type::I64, sign == Sign::Signed))
    }

    fn binary(&mut self, op: BinOp, a: Term, b: Term) -> Option<Term> {
        Some(self.recipe.binary(op, a, b))
    }

    fn checked(&mut self, op: OverflowOp, a: Term, b: Term) -> Option<Term> {
        let (wrapped, overflowed) = self.recipe.overflow(op, a, b);
        self.overflows.push(overflowed);
        Some(wrapped)
    }
}
