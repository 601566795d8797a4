//! Searches for the instructions that a refusal is about. They run only when remarks are wanted.

use crate::driver::{Assessment, LoopView};
use loopwright_ir::{Edge, Effects, Inst, Op};
use loopwright_loops::Loop;
use loopwright_scev::CountError;

/// The instructions of `lp` of which `is_culprit` holds.
pub fn insts(view: &LoopView<'_>, lp: Loop, is_culprit: impl Fn(Inst) -> bool) -> Vec<Inst> {
    let all = view.loops.blocks(lp).iter().flat_map(|&block| view.func.insts(block));
    all.filter(|&inst| is_culprit(inst)).collect()
}

/// The instructions of `lp` that have one of these effects.
pub fn with_effects(view: &LoopView<'_>, lp: Loop, effects: Effects) -> Vec<Inst> {
    insts(view, lp, |inst| view.func.effects(inst).intersects(effects))
}

/// The instructions of `lp` that do more than compute, or load or store without a trap.
pub fn beyond_plain_accesses(view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
    insts(view, lp, |inst| {
        let effects = view.func.effects(inst);
        match view.func.op(inst) {
            Op::Load(_) | Op::Store(_) => effects.may_leave() || effects.contains(Effects::OBSERVABLE),
            _ => effects.has_side_effects() || effects.reads(),
        }
    })
}

/// Names the effect of the first instruction that is [`beyond_plain_accesses`].
pub fn assess_effects(view: &LoopView<'_>, lp: Loop) -> Assessment {
    let Some(&inst) = beyond_plain_accesses(view, lp).first() else { return Assessment::BLOCKED };
    match view.func.op(inst) {
        Op::Load(_) | Op::Store(_) if view.func.effects(inst).may_leave() => Assessment::advising(
            "mark an access that a check protects as `notrap`, or name its trap code with `checked`",
        )
        .worded("an access may trap, so it must keep its place among the others"),
        Op::Load(_) | Op::Store(_) => {
            Assessment::BLOCKED.worded("an access is volatile, atomic or a poll, so it must keep its place")
        }
        op if op.is_call() => Assessment::BLOCKED.worded("a call may touch memory, or have other effects"),
        _ => Assessment::BLOCKED,
    }
}

/// The terminators that leave `lp` by an edge of which `is_culprit` holds.
pub fn exits(view: &LoopView<'_>, lp: Loop, is_culprit: impl Fn(Edge) -> bool) -> Vec<Inst> {
    let LoopView { func, loops, .. } = *view;
    let is_such_exit = |&edge: &Edge| !loops.contains(lp, func.target(edge)) && is_culprit(edge);
    let sources = loops.blocks(lp).iter().filter(|&&block| func.outgoing(block).iter().any(is_such_exit));
    sources.filter_map(|&block| func.terminator(block)).collect()
}

/// The exit tests of `lp` that scalar evolution cannot count.
pub fn uncounted_exits(view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
    exits(view, lp, |exit| view.scev.exit_count(lp, exit).is_err_and(|error| error != CountError::NeverTaken))
}

/// The instructions of `lp` whose results leave it.
pub fn escaping(view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
    let LoopView { func, loops, .. } = *view;
    let leaves = |site| matches!(site, loopwright_ir::Use::Argument(edge, _) if !loops.contains(lp, func.target(edge)));
    insts(view, lp, |inst| func.results(inst).any(|result| func.uses(result).any(leaves)))
}
