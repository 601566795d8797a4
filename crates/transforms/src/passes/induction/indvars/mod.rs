//! Simplifying what is computed from counters, and what they leave behind.
//!
//! ```text
//!   head(i, j, s):                        head(i):
//!     check i < n                           ...
//!     ...                         =>        br i + 1 < n, head(i + 1), exit(3 * n)
//!     br i + 1 < n, head(i + 1, j + 1, s + 3), exit(s + 3)
//! ```
//! Every edit gives a value what it had in each run of the original, so all can be planned on one analysis.

mod exits;
mod users;
pub mod widen;

use super::counters::{counters, remove_dead};
use crate::driver::{self, Assessment, Impact, LoopView, Refusal};
use crate::report::counted;
use crate::tools::blame;
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::expand::Expander;
use crate::tools::promises::drop_promises;
use crate::tools::recipe::{Recipe, Term};
use loopwright_ir::{Effects, Function, Inst, Op, Use, Value};
use loopwright_loops::Loop;
use loopwright_scev::Expr;

#[derive(Debug, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the counters decide nothing, and no value that leaves the loop has a cheap closed form")]
    NothingToSimplify,
    #[error("an address that is worked out ahead of the loop would live across a safepoint")]
    Safepoint,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            Self::Safepoint => blame::with_effects(view, lp, Effects::SAFEPOINT),
            Self::NothingToSimplify => Vec::new(),
        }
    }

    fn assess(&self, _: &LoopView<'_>, _: Loop) -> Assessment {
        Assessment::INAPPLICABLE
    }
}

enum Edit {
    /// Gives a use an invariant value.
    SetUse(Use, Term),
    /// Replaces a value by an invariant one.
    Hoist(Value, Term),
    /// Replaces a value by code just before an instruction, where it is defined.
    Rewrite(Value, Inst, Box<Recipe>, Term),
    /// Removes an instruction whose results are replaced, and that can no longer trap.
    Remove(Inst),
    DropPromises(Inst),
    SetOp(Inst, Op),
}

pub struct Plan {
    body: LoopBody,
    /// The code for the preheader.
    recipe: Recipe,
    edits: Vec<Edit>,
    exit_edits: usize,
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        let inside = self
            .edits
            .iter()
            .filter(|edit| matches!(edit, Edit::Hoist(..) | Edit::Rewrite(..) | Edit::SetOp(..)))
            .count();
        let parts = [(inside, "in the loop"), (self.exit_edits, "at its exits")];
        let done = parts.iter().filter(|&&(count, _)| count > 0);
        let done: Vec<_> =
            done.map(|&(count, place)| format!("{} {place}", counted(count, "value"))).collect();
        if done.is_empty() {
            "simplified its counters".to_owned()
        } else {
            format!("simplified {}", done.join(" and "))
        }
    }

    fn impact(&self) -> Impact {
        Impact::Routine
    }
}

struct Planner<'a> {
    view: &'a LoopView<'a>,
    lp: Loop,
    body: &'a LoopBody,
    recipe: Recipe,
    edits: Vec<Edit>,
}

impl Planner<'_> {
    fn preheader(&mut self) -> Expander<'_> {
        Expander::new(self.view, &mut self.recipe, self.body.entry)
    }

    /// Code in the preheader that stands for `value`, unless it costs more than `budget`.
    fn invariant(&mut self, expr: Expr, value: Value, budget: usize) -> Option<Term> {
        let ty = self.view.func.ty(value);
        self.preheader().expr_as(expr, ty).filter(|&term| self.recipe.cost(&[term]) <= budget)
    }

    fn rewrite(&mut self, value: Value, before: Inst, code: impl FnOnce(&mut Recipe) -> Term) {
        let mut recipe = Box::default();
        let term = code(&mut recipe);
        self.edits.push(Edit::Rewrite(value, before, recipe, term));
    }
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Plan, Reason> {
    let body = LoopBody::new(view, lp)?;
    if body.effects.contains(Effects::SAFEPOINT) {
        return Err(Reason::Safepoint);
    }
    let mut planner = Planner { view, lp, body: &body, recipe: Recipe::default(), edits: Vec::new() };
    let counters = counters(view, lp, &body);
    // With one exit there is no rival to decide it, and a single trip is left to `loop-delete`.
    if view.force || !counters.is_empty() && body.exits.len() > 1 {
        planner.fold_exits();
    }
    planner.close_exit_values();
    let exit_edits = planner.edits.len();
    planner.merge_counters(&counters);
    planner.simplify_users();
    let Planner { recipe, edits, .. } = planner;
    if edits.is_empty() {
        Err(Reason::NothingToSimplify)
    } else {
        Ok(Plan { body, recipe, edits, exit_edits })
    }
}

pub fn apply(func: &mut Function, Plan { body, mut recipe, edits, .. }: Plan) {
    let preheader = body.preheader(func);
    let mut replacements = Vec::new();
    let mut removals = Vec::new();
    for edit in edits {
        match edit {
            Edit::SetUse(site, term) => {
                let value = recipe.emit(&mut func.at_end(preheader), term);
                func.set_use(site, value);
            }
            Edit::Hoist(old, term) => {
                replacements.push((old, recipe.emit(&mut func.at_end(preheader), term)))
            }
            Edit::Rewrite(old, before, mut code, term) => {
                replacements.push((old, code.emit(&mut func.before(before), term)))
            }
            Edit::Remove(inst) => removals.push(inst),
            Edit::SetOp(inst, op) => func.set_op(inst, op),
            Edit::DropPromises(inst) => drop_promises(func, inst),
        }
    }
    // A replacement is defined before what it replaces, so in this order it is itself replaced later.
    for (old, new) in replacements.into_iter().rev() {
        func.replace_uses(old, new);
    }
    removals.into_iter().for_each(|inst| func.remove_inst(inst));
    remove_dead(func, &body);
}
