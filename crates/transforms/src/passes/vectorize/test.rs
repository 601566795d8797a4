//! The run-time test of all that a plan assumes.
//!
//! ```text
//!   br n <= len, else cold                          the nest's one test, from an earlier pass
//!   br a does not overtake b, else cold             what is the same in every run of the inner loop
//!   for i:
//!     br row(i) does not overtake b, else scalar    what is not
//!     for j in vectors: ...
//! ```
//! A nest without a cold original gets none for our sake, since the scalar loop is at hand. Its part of the test is
//! still computed once, ahead of it.

use super::hazards::Hazards;
use super::{MAX_TEST_COST, Reason};
use crate::driver::LoopView;
use crate::tools::body::LoopBody;
use crate::tools::clauses::{Operand, TestCode};
use crate::tools::expand::Expander;
use crate::tools::recipe::{Recipe, Term};
use crate::tools::version::Fallback;
use loopwright_affine::{Clause, Clauses, Symbols};
use loopwright_ir::{BinOp, Edge, Function, Type};
use loopwright_loops::Loop;
use loopwright_scev::Expr;

/// A larger nest is not looked at, so that the work on a loop does not grow with the loops beside it.
const MAX_NEST_BLOCKS: usize = 96;

/// The loops around `lp` that are small enough, from the inside out.
pub fn nests_around<'a>(view: &'a LoopView<'_>, lp: Loop) -> impl Iterator<Item = Loop> + 'a {
    view.loops.ancestors(lp).skip(1).take_while(|&root| view.loops.blocks(root).len() <= MAX_NEST_BLOCKS)
}

pub struct Test {
    /// Whether vectors may run, as a term of the recipe ahead of the loop.
    pub is_safe: Term,
    outer: Option<OuterPart>,
}

/// The part that stands ahead of the nest.
struct OuterPart {
    nest: LoopBody,
    fallback: Fallback,
    recipe: Recipe,
    holds: Term,
    /// What stands for `holds` ahead of the loop.
    input: Term,
}

/// What a plan assumes, in the three forms that its parts have.
pub struct Assumed<'a> {
    pub hazards: &'a Hazards,
    /// The most iterations that run at once.
    pub lanes: u16,
    pub symbols: &'a Symbols<Expr>,
    pub clauses: &'a Clauses,
    pub conditions: &'a [Term],
}

/// A place for code, and the loop in which that code must be invariant.
#[derive(Clone, Copy)]
struct Place<'a> {
    view: &'a LoopView<'a>,
    lp: Loop,
    entry: Edge,
}

impl Place<'_> {
    fn expand(self, recipe: &mut Recipe, expr: Expr) -> Option<Operand> {
        let mut expander = Expander::new(self.view, recipe, self.entry);
        let term = self.view.scev.is_invariant(expr, self.lp).then(|| expander.expr(expr))??;
        Some(Operand { term, may_be_poison: expander.may_be_poison(expr) })
    }

    fn all(
        self,
        recipe: &mut Recipe,
        symbols: &Symbols<Expr>,
        clauses: &[Clause],
        others: Vec<Term>,
    ) -> Option<Term> {
        let operand = |recipe: &mut Recipe, &expr: &Expr| self.expand(recipe, expr);
        TestCode::new(recipe, self.view.func.offset_type(), operand).all(symbols, clauses, others)
    }
}

impl Test {
    pub fn new(
        view: &LoopView<'_>,
        (lp, body): (Loop, &LoopBody),
        Assumed { hazards, lanes, symbols, clauses, conditions }: Assumed<'_>,
        ahead: &mut Recipe,
    ) -> Result<Self, Reason> {
        let (mut gaps, mut clauses) = (hazards.forbidden_gaps(lanes), clauses.as_slice().to_vec());
        let mut outer = None;
        if let Some((root, Ok(nest))) =
            nests_around(view, lp).last().map(|root| (root, LoopBody::new(view, root)))
        {
            let (place, mut recipe, mut parts) =
                (Place { view, lp: root, entry: nest.entry }, Recipe::default(), Vec::new());
            gaps.retain(|gap| {
                let bytes = place.expand(&mut recipe, gap.bytes);
                bytes.map(|bytes| parts.push(gap.is_avoided(&mut recipe, bytes.term))).is_none()
            });
            let is_invariant = |clause: &mut Clause| {
                place.all(&mut recipe, symbols, std::slice::from_ref(clause), Vec::new()).is_some()
            };
            let invariant: Vec<Clause> = clauses.extract_if(.., is_invariant).collect();
            let holds = place.all(&mut recipe, symbols, &invariant, parts).ok_or(Reason::CostlyTest)?;
            outer = match recipe.as_int(holds) {
                Some(outcome) if outcome.is_zero() => return Err(Reason::FewTrips),
                Some(_) => None,
                None => {
                    let (fallback, input) = (Fallback::find(view, root, &nest), ahead.input(Type::I1));
                    Some(OuterPart { nest, fallback, recipe, holds, input })
                }
            };
        }
        let (place, mut parts) = (Place { view, lp, entry: body.entry }, conditions.to_vec());
        for gap in gaps {
            let bytes = place.expand(ahead, gap.bytes).ok_or(Reason::CostlyTest)?;
            parts.push(gap.is_avoided(ahead, bytes.term));
        }
        let mut is_safe = place.all(ahead, symbols, &clauses, parts).ok_or(Reason::CostlyTest)?;
        if let Some(outer) = outer.as_ref().filter(|outer| !outer.fallback.exists()) {
            is_safe = ahead.binary(BinOp::And, is_safe, outer.input);
        }
        let test = Self { is_safe, outer };
        let is_cheap = ahead.cost(&[is_safe]).max(test.outer_cost()) <= MAX_TEST_COST;
        if is_cheap || view.force { Ok(test) } else { Err(Reason::CostlyTest) }
    }

    /// The size of the code ahead of the nest.
    pub fn outer_cost(&self) -> usize {
        self.outer.as_ref().map_or(0, |outer| outer.recipe.cost(&[outer.holds]))
    }

    /// Emits the part ahead of the nest. That only adds to the nest's preheader, which each loop of the round finds
    /// afresh.
    pub fn emit_outer(self, func: &mut Function, ahead: &mut Recipe) {
        let Some(OuterPart { nest, mut fallback, mut recipe, holds, input }) = self.outer else { return };
        let holds = recipe.emit(&mut func.at_end(nest.preheader(func)), holds);
        if fallback.exists() {
            fallback.require(func, &nest, holds);
        } else {
            ahead.bind(input, holds);
        }
    }
}
