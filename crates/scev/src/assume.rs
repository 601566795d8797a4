//! Answers that hold under conditions which a transform can test before a loop.
//!
//! Each query appends what it assumes to a list, and leaves the list alone if it fails. What can be proved is
//! never assumed.

use crate::{Expr, Scev};
use loopwright_ir::IntPred;
use loopwright_loops::Loop;

/// A condition on expressions that are invariant in the loop before which it is tested.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Assumption {
    /// The comparison is true.
    Holds(IntPred, Expr, Expr),
    /// Two ranges of addresses, each from its first byte to just past its last, share no byte.
    Disjoint((Expr, Expr), (Expr, Expr)),
}

impl Assumption {
    /// Whether it can be tested before `lp`.
    pub fn is_invariant(&self, scev: &Scev<'_>, lp: Loop) -> bool {
        let all = |exprs: &[Expr]| exprs.iter().all(|&expr| scev.is_invariant(expr, lp));
        match *self {
            Self::Holds(_, a, b) => all(&[a, b]),
            Self::Disjoint(a, b) => all(&[a.0, a.1, b.0, b.1]),
        }
    }

    /// Adds it to a list that does not have it yet.
    pub fn add_to(self, assumptions: &mut Vec<Self>) {
        if !assumptions.contains(&self) {
            assumptions.push(self);
        }
    }
}

/// Runs a query, and takes back what it assumed if it fails.
pub(crate) fn attempt<T, E>(
    assumptions: &mut Vec<Assumption>,
    query: impl FnOnce(&mut Vec<Assumption>) -> Result<T, E>,
) -> Result<T, E> {
    let before = assumptions.len();
    query(assumptions).inspect_err(|_| assumptions.truncate(before))
}

impl Scev<'_> {
    /// Proves or assumes a comparison of invariants on entry to `lp`. Fails if it is known to be false.
    pub fn assume(
        &self,
        pred: IntPred,
        a: Expr,
        b: Expr,
        lp: Loop,
        assumptions: &mut Vec<Assumption>,
    ) -> bool {
        let is_testable = self.is_invariant(a, lp) && self.is_invariant(b, lp);
        self.decide(pred, a, b, self.loops.header(lp)).unwrap_or_else(|| {
            if is_testable {
                Assumption::Holds(pred, a, b).add_to(assumptions);
            }
            is_testable
        })
    }
}
