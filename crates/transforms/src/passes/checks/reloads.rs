//! Bounds and base pointers that a loop loads again and again, because its stores might overwrite them.
//!
//! ```text
//!   for (i = 0; i < v->size; i++)             size = v->size;  data = v->data;
//!       v->data[i] = 0;               =>      if (data[0..size] misses both fields)
//!                                                 for (i = 0; i < size; i++) data[i] = 0;
//!                                             else the original, cold
//! ```
//! A store of a byte may alias anything, so such a loop has no count and gets no vectors. [`rce`](super::rce) makes the
//! same test for a loop with checks.

use super::rce::check_size;
use super::site::{Role, Site};
use super::test::{StagedTest, TestBuilder};
use crate::driver::{self, Assessment, Caveat, LoopView, Refusal};
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::prune::sweep;
use crate::tools::version::Fallback;
use loopwright_ir::{Disabled, Effects, Function, Inst, Op, Type};
use loopwright_loops::Loop;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the loop reloads no bound or pointer that a test could free")]
    NoReload,
    #[error("the loop is too short or too large to pay for a copy")]
    TooLittleGain,
}

impl Refusal for Reason {
    fn culprits(&self, _: &LoopView<'_>, _: Loop) -> Vec<Inst> {
        Vec::new()
    }

    /// `licm` names the load and the store.
    fn assess(&self, _: &LoopView<'_>, _: Loop) -> Assessment {
        Assessment::INAPPLICABLE
    }
}

pub struct Plan {
    body: LoopBody,
    test: StagedTest,
    fallback: Fallback,
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        "made a fast version that loads its bounds and pointers once".to_owned()
    }

    fn caveat(&self, func: &Function) -> Option<Caveat> {
        self.test.caveat(func)
    }

    fn growth(&self) -> usize {
        self.body.size + self.test.cost
    }
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Plan, Reason> {
    let (func, loops, body) = (view.func, view.loops, LoopBody::duplicable(view, lp, Disabled::LICM)?);
    let is_store = |inst: &Inst| matches!(func.op(*inst), Op::Store(_));
    let is_reload = |inst: Inst| {
        matches!(func.op(inst), Op::Load(_))
            && matches!(func.ty(func.result(inst)), Type::Ptr | Type::Int(32..))
            && view.aliases.base_and_offset(func.args(inst)[0]).is_some()
    };
    let is_plain = |inst: Inst| {
        matches!(func.op(inst), Op::Load(_) | Op::Store(_))
            || (func.effects(inst) - Effects::MARKER).is_pure()
    };
    // One vector loop could not have any other exit either.
    let has_one_exit = |inner: Loop| LoopBody::new(view, inner).is_ok_and(|body| body.exits.len() == 1);
    if !body.effects.writes()
        || !body.insts(func).all(is_plain)
        || !body.insts(func).any(is_reload)
        || !loops.nest(lp).all(has_one_exit)
        || Site::all(view, &body.blocks).any(|site| matches!(site.role, Role::Check | Role::Guard))
    {
        return Err(Reason::NoReload);
    }
    body.check_worth_growing(view)?;
    let mut builder = TestBuilder::new(view, lp, true);
    for inner in loops.nest(lp).filter(|&inner| loops.height(inner) == 0) {
        builder.prover.most_back_edges(inner).ok_or(Reason::NoReload)?;
    }
    for store in body.insts(func).filter(is_store) {
        builder.prover.lift(func.args(store)[0], func.block_of(store)).ok_or(Reason::NoReload)?;
    }
    if !builder.has_overlap_test() {
        return Err(Reason::NoReload);
    }
    let is_short = loops.height(lp) == 0
        && builder
            .prover
            .most_iterations(lp)
            .is_some_and(|most| most <= view.target.min_inner_backedges() as i128);
    if !view.force && (is_short || check_size(view, &body, 4).is_err()) {
        return Err(Reason::TooLittleGain);
    }
    builder.hoist_other_loads();
    let test = builder.finish(&[]).ok_or(Reason::NoReload)?;
    Ok(Plan { fallback: Fallback::find(view, lp, &body), body, test })
}

pub fn apply(func: &mut Function, Plan { body, mut test, mut fallback }: Plan) {
    test.emit(func, &body, |func, condition| fallback.require(func, &body, condition));
    test.reuse(func, &body, |inst| inst);
    sweep(func, &body.blocks);
}
