//! Clamps: choices between a value that follows a counter and a fixed bound. Over most of a loop they choose alike.
//!
//! ```text
//!   a[min(i + 1, last)]             i + 1 but for the last iteration
//!   size = min(rest, 4)             4 but for the last chunk, since `rest` falls by `size`
//! ```
//! [`split`](super::split) gives those iterations a loop in which each clamp is its usual operand.

use crate::driver::LoopView;
use loopwright_ir::{BinOp, Block, Flags, Function, Inst, IntPred, Op, Use, Value, ValueDef};
use loopwright_loops::Loop;

/// The most values that are followed from a clamp.
const MAX_DERIVED: usize = 128;

#[derive(Clone, Copy)]
pub struct Clamp {
    pub inst: Inst,
    /// While this comparison holds, the result is the operand at `usual`, or a plain difference for a saturating one.
    pub holds: (IntPred, Value, Value),
    pub usual: usize,
}

impl Clamp {
    /// The clamps that every iteration of `lp` passes, in their order, if it [is a map](is_map).
    pub fn all(view: &LoopView<'_>, lp: Loop) -> Vec<Self> {
        let clamps: Vec<Self> = regular_insts(view, lp).filter_map(|inst| Self::of(view, lp, inst)).collect();
        if !clamps.is_empty() && is_map(view, lp) { clamps } else { Vec::new() }
    }

    fn of(view: &LoopView<'_>, lp: Loop, inst: Inst) -> Option<Self> {
        let (func, args) = (view.func, view.func.args(inst));
        // The first of two operands is chosen while the comparison holds.
        let (first, (pred, a, b)) = match (func.op(inst), args) {
            (Op::Binary(BinOp::UMin), &[a, b]) => (0, (IntPred::Ule, a, b)),
            (Op::Binary(BinOp::SMin), &[a, b]) => (0, (IntPred::Sle, a, b)),
            (Op::Binary(BinOp::UMax | BinOp::USubSat), &[a, b]) => (0, (IntPred::Uge, a, b)),
            (Op::Binary(BinOp::SMax), &[a, b]) => (0, (IntPred::Sge, a, b)),
            (Op::Select, &[condition, ..])
                if let Some((Op::ICmp(pred), &[a, b])) = func.def_op(condition) =>
            {
                (1, (pred, a, b))
            }
            _ => return None,
        };
        let is_fixed = [0, 1].map(|at| view.is_invariant(lp, args[first + at]));
        if pred.is_equality() || is_fixed[0] == is_fixed[1] || !func.ty(args[first]).is_int() {
            return None;
        }
        let moving = usize::from(is_fixed[0]);
        let usual =
            if is_taken_from(func, func.result(inst), args[first + moving]) { 1 - moving } else { moving };
        // Equal operands make either choice right, but not for a `select`.
        let otherwise = if first == 0 { pred.swapped() } else { pred.inverse() };
        let is_plain = func.op(inst) != Op::Binary(BinOp::USubSat) || (moving, usual) == (0, 0);
        is_plain.then_some(Self {
            inst,
            holds: (if usual == 0 { pred } else { otherwise }, a, b),
            usual: first + usual,
        })
    }

    /// Whether a later iteration may compute with its result, other than through memory.
    pub fn is_carried(self, view: &LoopView<'_>, lp: Loop) -> bool {
        let func = view.func;
        let (mut derived, mut next) = (vec![func.result(self.inst)], 0);
        while let Some(&value) = derived.get(next).filter(|_| next < MAX_DERIVED) {
            next += 1;
            for site in func.uses(value) {
                match site {
                    Use::Argument(edge, _) if view.loops.contains(lp, func.target(edge)) => return true,
                    Use::Operand(user, _) if !matches!(func.op(user), Op::Load(_)) => {
                        derived.extend(func.results(user))
                    }
                    _ => {}
                }
            }
        }
        next < derived.len()
    }

    /// Makes `copy` of the clamp its usual result.
    pub fn settle(self, func: &mut Function, copy: Inst) {
        if func.op(copy) == Op::Binary(BinOp::USubSat) {
            func.set_op(copy, Op::Binary(BinOp::Sub));
            func.set_flags(copy, Flags::NUW);
        } else {
            func.replace_inst(copy, func.args(copy)[self.usual]);
        }
    }
}

/// Whether each iteration stores to an address that moves. A loop that only sums over a window is too short to be split.
pub fn is_map(view: &LoopView<'_>, lp: Loop) -> bool {
    regular_insts(view, lp).any(|inst| {
        matches!(view.func.op(inst), Op::Store(_)) && !view.is_invariant(lp, view.func.args(inst)[0])
    })
}

/// The instructions that every iteration of an innermost loop passes.
fn regular_insts<'a>(view: &'a LoopView<'_>, lp: Loop) -> impl Iterator<Item = Inst> + 'a {
    let LoopView { func, loops, dom, .. } = *view;
    let latch = loops.latch(func, lp).filter(|_| loops.height(lp) == 0);
    let is_regular = move |block: &&Block| latch.is_some_and(|latch| dom.dominates(**block, latch));
    loops.blocks(lp).iter().filter(is_regular).flat_map(move |&block| func.insts(block))
}

/// Whether `whole` is a parameter from which `part` is subtracted.
fn is_taken_from(func: &Function, part: Value, whole: Value) -> bool {
    matches!(func.def(whole), ValueDef::Param(..))
        && func
            .users(part)
            .any(|user| func.op(user) == Op::Binary(BinOp::Sub) && func.args(user) == [whole, part])
}
