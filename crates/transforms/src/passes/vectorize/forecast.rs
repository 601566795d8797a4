//! What the planner can say of a vectorizer that runs after us.
//!
//! That one has costs of its own, and gathers, masks and pointers in lanes. So a loop suits it unless the planner meets
//! an obstacle that holds for any vectorizer.

use super::Reason;
use super::accesses::Accesses;
use super::convert::Kernel;
use super::flow::Flow;
use super::hazards::Hazards;
use crate::driver::LoopView;
use crate::tools::body::LoopBody;
use crate::tools::recipe::Recipe;
use crate::tools::reduction::Reduction;
use loopwright_affine::Clauses;
use loopwright_ir::{Disabled, Op, Value};
use loopwright_loops::Loop;
use loopwright_memory::Dependences;
use loopwright_scev::Kind;

pub fn suits_later_vectorizer(view: &LoopView<'_>, lp: Loop) -> bool {
    let (func, scev, mut ahead) = (view.func, view.scev, Recipe::default());
    let Ok(body) = LoopBody::new(view, lp) else { return false };
    let Ok(flow) = Flow::new(view, lp, &body, &mut ahead) else { return false };
    let advances = |value: Value| scev.expr(value).and_then(|expr| scev.affine(expr, lp)).is_some();
    // A narrow index that might wrap is tested for that.
    let is_data = |part| matches!(scev.kind(part), Kind::Unknown(value) if !view.is_invariant(lp, value));
    let scatters = |inst| {
        matches!(func.op(inst), Op::Store(_))
            && scev.expr(func.args(inst)[0]).is_none_or(|address| scev.any_part(address, is_data))
    };
    // No mask serves a store that skips elements backward, and a scatter is slower than single stores.
    let skips_backward = |inst| {
        let step = || scev.as_constant(scev.affine(scev.expr(func.args(inst)[0])?, lp)?.step);
        matches!(func.op(inst), Op::Store(access) if step().is_some_and(|step| -step.signed() > access.size().into()))
    };
    // A search reads ahead only in an array of known size.
    let is_bounded_search =
        || !body.effects.writes() && scev.max_count(lp).is_some_and(|most| most < u32::MAX.into());
    if func.loop_hints(body.header()).disabled.contains(Disabled::VECTORIZE)
        || flow.is_speculative() && !is_bounded_search()
        || body.insts(func).filter(|&inst| matches!(func.op(inst), Op::Store(_))).all(skips_backward)
            && body.effects.writes()
        || !view.target.has_scatters() && body.insts(func).any(scatters)
    {
        return false;
    }
    match has_serial_value(view, &flow, ahead) {
        Ok(is_serial) => !is_serial,
        Err(Reason::Recurrence | Reason::Dependence(..)) => false,
        // The planner has stopped at something that only we lack, before it came to the carried values.
        Err(_) => (func.params(body.header()).iter().enumerate())
            .all(|(index, &param)| advances(param) || Reduction::find(func, &body, index).is_some()),
    }
}

fn has_serial_value(view: &LoopView<'_>, flow: &Flow<'_>, mut ahead: Recipe) -> Result<bool, Reason> {
    let (deps, mut clauses) =
        (Dependences::new(view.scev, &view.aliases, view.loops, flow.lp), Clauses::default());
    let accesses = Accesses::new(view, flow, &deps, &mut ahead, &mut clauses)?;
    if Kernel::new(view, flow, &accesses, ahead)?.serial != 0 {
        return Ok(true);
    }
    Hazards::new(view, flow, &accesses, &deps, &mut clauses).map(|_| false)
}
