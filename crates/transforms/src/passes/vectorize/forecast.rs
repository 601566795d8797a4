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

pub fn suits_later_vectorizer(view: &LoopView<'_>, lp: Loop) -> bool {
    let (func, scev, mut ahead) = (view.func, view.scev, Recipe::default());
    let Ok(body) = LoopBody::new(view, lp) else { return false };
    let Ok(flow) = Flow::new(view, lp, &body, &mut ahead) else { return false };
    let advances = |value: Value| scev.expr(value).and_then(|expr| scev.affine(expr, lp)).is_some();
    let scatters = |inst| matches!(func.op(inst), Op::Store(_)) && !advances(func.args(inst)[0]);
    if func.loop_hints(body.header()).disabled.contains(Disabled::VECTORIZE)
        || flow.is_speculative()
        || body.insts(func).any(scatters)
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
