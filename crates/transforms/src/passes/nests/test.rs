//! The code that stands ahead of a rebuilt nest: trip counts, steps, and the test that chooses it.

use super::Reason;
use crate::driver::LoopView;
use crate::tools::body::LoopBody;
use crate::tools::clauses::{Operand, TestCode};
use crate::tools::expand::Expander;
use crate::tools::recipe::{Recipe, Term};
use crate::tools::version::Fallback;
use loopwright_affine::{Clauses, Symbols};
use loopwright_ir::{BinOp, Edge, Function, Int, IntPred, Type, Value};
use loopwright_loops::Loop;
use loopwright_scev::Expr;

pub struct NestTest {
    pub recipe: Recipe,
    root: Loop,
    entry: Edge,
    fallback: Fallback,
    /// Whether the new nest is right, and whether it is also the faster one.
    is_legal: Term,
    is_wanted: Term,
}

/// What becomes of the loops that a pass builds anew.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Original {
    /// Only the cold fallback is left of them.
    Replaced,
    /// They stay in use, for small problems or for the last iterations.
    Kept,
}

impl NestTest {
    pub fn new(view: &LoopView<'_>, root: Loop, body: &LoopBody) -> Self {
        let (mut recipe, fallback) = (Recipe::default(), Fallback::find(view, root, body));
        let yes = recipe.int(true);
        Self { recipe, root, entry: body.entry, fallback, is_legal: yes, is_wanted: yes }
    }

    /// Code for an expression, if it is invariant in the nest.
    pub fn expand(&mut self, view: &LoopView<'_>, expr: Expr) -> Option<Term> {
        let is_invariant = view.scev.is_invariant(expr, self.root);
        is_invariant.then(|| Expander::new(view, &mut self.recipe, self.entry).expr(expr))?
    }

    /// The number of back edges of `lp`, as an `i64`.
    pub fn backedges(&mut self, view: &LoopView<'_>, lp: Loop) -> Result<Term, Reason> {
        let mut assumptions = Vec::new();
        let count = view.scev.count_assuming(lp, &mut assumptions).ok();
        let count = count.filter(|&count| view.scev.width(count) <= 64).ok_or(Reason::UnknownCount)?;
        let count = self.expand(view, count).ok_or(Reason::Triangular)?;
        let is_testable = assumptions.iter().all(|assumption| assumption.is_invariant(view.scev, self.root));
        let holds = Expander::new(view, &mut self.recipe, self.entry).assumptions(&assumptions);
        self.add_to_test(holds.filter(|_| is_testable)).ok_or(Reason::UnknownCount)?;
        Ok(self.recipe.resize(count, Type::I64, false))
    }

    /// What each iteration of `lp` adds to `param`, if that is the same throughout the nest.
    pub fn step(&mut self, view: &LoopView<'_>, lp: Loop, param: Value) -> Option<Term> {
        let expr = view.scev.expr(param).filter(|&expr| view.scev.loop_of(expr) == Some(lp))?;
        self.expand(view, view.scev.affine(expr, lp)?.step)
    }

    /// Enters the new nest only if `condition` is `outcome`. The original may never look at it.
    pub fn require(&mut self, condition: Term, outcome: bool) {
        let frozen = self.recipe.freeze(condition);
        let holds = self.recipe.binary_int(BinOp::Xor, frozen, (!outcome).into());
        self.is_legal = self.recipe.binary(BinOp::And, self.is_legal, holds);
    }

    /// Enters the new nest only if the unsigned `number` is at least `least`.
    pub fn require_at_least(&mut self, number: Term, least: u128) {
        let least = self.recipe.int_like(number, least as i128);
        let is_enough = self.recipe.icmp(IntPred::Uge, number, least);
        let is_enough = self.recipe.freeze(is_enough);
        self.is_wanted = self.recipe.binary(BinOp::And, self.is_wanted, is_enough);
    }

    /// Enters the new nest only if these hold.
    pub fn require_clauses(
        &mut self,
        view: &LoopView<'_>,
        symbols: &Symbols<Expr>,
        clauses: &Clauses,
    ) -> Result<(), Reason> {
        let operand = |recipe: &mut Recipe, &expr: &Expr| {
            let mut expander = Expander::new(view, recipe, self.entry);
            Some(Operand { term: expander.expr(expr)?, may_be_poison: expander.may_be_poison(expr) })
        };
        let code = TestCode::new(&mut self.recipe, view.func.offset_type(), operand);
        let holds = code.all(symbols, clauses.as_slice(), Vec::new());
        self.add_to_test(holds).ok_or(Reason::Dependence)
    }

    /// Fails if there is no code for the condition, or if the test could then never pass.
    fn add_to_test(&mut self, holds: Option<Term>) -> Option<()> {
        self.is_legal = self.recipe.binary(BinOp::And, self.is_legal, holds?);
        (!self.is_hopeless()).then_some(())
    }

    /// Whether the test is known to fail.
    pub fn is_hopeless(&self) -> bool {
        [self.is_legal, self.is_wanted].iter().any(|&term| self.recipe.as_int(term).is_some_and(Int::is_zero))
    }

    pub fn cost(&self) -> usize {
        self.recipe.cost(&[self.is_legal, self.is_wanted])
    }

    /// Emits the test ahead of `body`. Returns the condition under which the new loops run in its place.
    pub fn emit(&mut self, func: &mut Function, body: &LoopBody, original: Original) -> Value {
        let (whole, yes) =
            (self.recipe.binary(BinOp::And, self.is_legal, self.is_wanted), self.recipe.int(true));
        let (required, chosen) = match original {
            Original::Replaced => (whole, yes),
            Original::Kept if self.fallback.exists() => (self.is_legal, self.is_wanted),
            // The loops that stay assume nothing, so they make a cold copy needless.
            Original::Kept => (yes, whole),
        };
        let required = self.recipe.emit(&mut func.at_end(body.preheader(func)), required);
        self.fallback.require(func, body, required);
        self.recipe.emit(&mut func.at_end(body.preheader(func)), chosen)
    }
}
