//! The code that stands ahead of a rebuilt nest: trip counts, steps, and the test that chooses it.

use super::Reason;
use crate::driver::LoopView;
use crate::tools::expand::Expander;
use crate::tools::recipe::{Recipe, Term};
use loopwright_ir::{BinOp, Builder, Edge, IntPred, Type, Value};
use loopwright_loops::Loop;
use loopwright_scev::{Assumption, Expr};

/// The most assumptions that are tested for one nest.
const MAX_ASSUMPTIONS: usize = 160;

pub struct Test {
    pub recipe: Recipe,
    root: Loop,
    entry: Edge,
    assumptions: Vec<Assumption>,
    condition: Term,
}

impl Test {
    pub fn new(root: Loop, entry: Edge) -> Self {
        let mut recipe = Recipe::default();
        Self { condition: recipe.int(true), recipe, root, entry, assumptions: Vec::new() }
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
        self.assume(view, &assumptions).map_err(|_| Reason::UnknownCount)?;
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
        self.condition = self.recipe.binary(BinOp::And, self.condition, holds);
    }

    /// Enters the new nest only if the unsigned `number` is at least `least`.
    pub fn require_at_least(&mut self, number: Term, least: u128) {
        let least = self.recipe.int_like(number, least as i128);
        let is_enough = self.recipe.icmp(IntPred::Uge, number, least);
        self.require(is_enough, true);
    }

    /// Enters the new nest only if these hold.
    pub fn assume(&mut self, view: &LoopView<'_>, assumptions: &[Assumption]) -> Result<(), Reason> {
        let known = self.assumptions.len();
        assumptions.iter().for_each(|assumption| assumption.clone().add_to(&mut self.assumptions));
        let new = &self.assumptions[known..];
        if self.assumptions.len() > MAX_ASSUMPTIONS {
            return Err(Reason::CostlyTest);
        }
        if !new.iter().all(|assumption| assumption.is_invariant(view.scev, self.root)) {
            return Err(Reason::Dependence);
        }
        let holds = Expander::new(view, &mut self.recipe, self.entry).assumptions(new);
        self.condition = self.recipe.binary(BinOp::And, self.condition, holds.ok_or(Reason::Dependence)?);
        if self.is_hopeless() { Err(Reason::Dependence) } else { Ok(()) }
    }

    /// Whether the test is known to fail.
    pub fn is_hopeless(&self) -> bool {
        self.recipe.as_int(self.condition).is_some_and(|holds| holds.is_zero())
    }

    pub fn cost(&self) -> usize {
        self.recipe.cost(&[self.condition])
    }

    pub fn emit(&mut self, builder: &mut Builder<'_>) -> Value {
        self.recipe.emit(builder, self.condition)
    }
}
