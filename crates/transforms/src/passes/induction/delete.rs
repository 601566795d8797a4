//! Deleting loops that nobody would miss.
//!
//! ```text
//!   pre -> loop -> exit(x)      =>      pre -> exit(x)
//! ```
//! Running forever is an effect, so the loop and all inside it must be known to end. A loop that has effects but
//! never goes round loses its back edge, and one that is never entered is cut off.

use super::counters::branch_of;
use super::first_iteration::never_goes_round;
use crate::driver::{self, Assessment, Impact, LoopView, Refusal};
use crate::tools::blame;
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::clone::keep_scope_declarations;
use crate::tools::expand::Expander;
use crate::tools::fold::taken_edge;
use crate::tools::prune::only_argument;
use crate::tools::recipe::{Recipe, Term};
use loopwright_ir::{Block, Constant, Edge, Effects, Function, Inst, Op, Type, Value, ValueDef};
use loopwright_loops::Loop;

#[derive(Debug, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the loop has effects")]
    HasEffects,
    #[error("the loop may run forever")]
    MayNotEnd,
    #[error("it matters which exit the loop takes")]
    SeveralExits,
    #[error("a value of the loop is used after it")]
    ValueEscapes,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            Self::HasEffects => blame::insts(view, lp, |inst| view.func.effects(inst).has_side_effects()),
            Self::MayNotEnd => blame::uncounted_exits(view, lp),
            Self::SeveralExits => blame::exits(view, lp, |_| true),
            Self::ValueEscapes => blame::escaping(view, lp),
        }
    }

    fn assess(&self, _: &LoopView<'_>, _: Loop) -> Assessment {
        Assessment::INAPPLICABLE
    }
}

pub enum Plan {
    /// No defined run takes this edge.
    NeverEntered(Edge),
    NeverRepeated(Edge),
    Bypass {
        blocks: Vec<Block>,
        entry: Edge,
        exit: Block,
        recipe: Recipe,
        args: Vec<Term>,
    },
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        match self {
            Self::NeverEntered(_) => "deleted the loop, which is never entered",
            Self::NeverRepeated(_) => "removed a back edge that is never taken",
            Self::Bypass { .. } => "deleted the loop, which is without effects",
        }
        .to_owned()
    }

    fn impact(&self) -> Impact {
        Impact::Removal
    }
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Plan, Reason> {
    let (func, body) = (view.func, LoopBody::new(view, lp)?);
    let is_dead = |&edge: &Edge| {
        taken_edge(func, branch_of(func, edge))
            .is_some_and(|taken| func.outgoing(func.source(edge))[taken] != edge)
    };
    let ways_in = func.incoming(body.preheader(func));
    if !ways_in.is_empty() && ways_in.iter().all(is_dead) {
        return Ok(Plan::NeverEntered(body.entry));
    }
    bypass(view, lp, &body).or_else(|reason| {
        let is_single_trip = !func.is_fixed(body.back_edge)
            && (never_goes_round(view, lp, &body) || view.force && view.scev.max_count(lp) == Some(0));
        if is_single_trip { Ok(Plan::NeverRepeated(body.back_edge)) } else { Err(reason) }
    })
}

fn bypass(view: &LoopView<'_>, lp: Loop, body: &LoopBody) -> Result<Plan, Reason> {
    let LoopView { func, scev, .. } = *view;
    if body.effects.has_side_effects() || body.effects.contains(Effects::NO_DUPLICATE) {
        return Err(Reason::HasEffects);
    }
    if !scev.is_finite(lp) || !scev.runs_to_an_exit(lp) {
        return Err(Reason::MayNotEnd);
    }
    let Some(&first) = body.exits.first() else { return Ok(Plan::NeverEntered(body.entry)) };
    let exit = func.target(first);
    let is_plain = |edge| matches!(func.op(branch_of(func, edge)), Op::Branch | Op::Switch);
    if body.exits.iter().any(|&other| func.target(other) != exit || !is_plain(other)) {
        return Err(Reason::SeveralExits);
    }
    let mut recipe = Recipe::default();
    let mut argument = |(index, &param): (usize, &Value)| {
        if !func.is_used(param) {
            return Ok(recipe.constant(func.ty(param), Constant::Poison));
        }
        let value = func.edge_args(first)[index];
        if body.exits.iter().any(|&other| func.edge_args(other)[index] != value) {
            return Err(Reason::SeveralExits);
        }
        invariant(view, lp, body, &mut recipe, value, 4).ok_or(Reason::ValueEscapes)
    };
    let args = func.params(exit).iter().enumerate().map(&mut argument).collect::<Result<_, _>>()?;
    Ok(Plan::Bypass { blocks: body.blocks.clone(), entry: body.entry, exit, recipe, args })
}

/// Code for a value that is the same in every iteration, though the loop may compute it.
fn invariant(
    view: &LoopView<'_>,
    lp: Loop,
    body: &LoopBody,
    recipe: &mut Recipe,
    value: Value,
    depth: u32,
) -> Option<Term> {
    let (func, ty) = (view.func, view.func.ty(value));
    if body.is_invariant(func, value) {
        return Some(recipe.value(func, value));
    }
    if let Some(expr) = view.scev.expr(value).filter(|&expr| view.scev.is_invariant(expr, lp)) {
        return Expander::new(view, recipe, body.entry).expr_as(expr, ty);
    }
    if let ValueDef::Param(block, index) = func.def(value) {
        return invariant(view, lp, body, recipe, only_argument(func, block, index)?, depth.checked_sub(1)?);
    }
    let inst = func.def_inst(value).filter(|&inst| {
        func.effects(inst).is_empty() && func.results(inst).len() == 1 && ty != Type::Token
    })?;
    let args = func
        .args(inst)
        .iter()
        .map(|&arg| invariant(view, lp, body, recipe, arg, depth.checked_sub(1)?))
        .collect::<Option<Vec<_>>>()?;
    (!func.op(inst).is_call()).then(|| recipe.op(func.op(inst), func.flags(inst), &args, ty))
}

pub fn apply(func: &mut Function, plan: Plan) {
    match plan {
        Plan::NeverEntered(edge) | Plan::NeverRepeated(edge) => cut(func, edge),
        Plan::Bypass { blocks, entry, exit, mut recipe, args } => {
            let preheader = func.source(entry);
            keep_scope_declarations(func, &blocks, preheader);
            let args: Vec<Value> =
                args.into_iter().map(|term| recipe.emit(&mut func.at_end(preheader), term)).collect();
            func.redirect(entry, exit, &args);
        }
    }
}

/// Takes away an edge that is never taken.
fn cut(func: &mut Function, edge: Edge) {
    if let (Op::Branch, &[a, b]) = (func.op(branch_of(func, edge)), func.outgoing(func.source(edge))) {
        func.keep_only_edge(if a == edge { b } else { a });
    } else {
        let nowhere = func.add_block();
        func.at_end(nowhere).unreachable();
        func.redirect(edge, nowhere, &[]);
    }
}
