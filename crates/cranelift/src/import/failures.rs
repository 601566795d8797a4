//! Finds the checks whose failure blocks a JIT has not marked cold.
//!
//! A loop's exit is taken for a failed check if it tests an unsigned order, leads to a call and then straight to a
//! return, and is not the loop's only exit. It is only given a weight, so a wrong guess costs speed alone.

use loopwright_ir::{Block, Edge, Function, Op};
use loopwright_loops::LoopForest;

/// The weights of the edge that stays and of the one that fails.
const WEIGHTS: [u32; 2] = [2000, 1];

pub(super) fn mark(func: &mut Function, loops: &LoopForest<Block>) {
    let mut exits = vec![Vec::new(); loops.len()];
    for (block, lp) in func.blocks().filter_map(|block| Some((block, loops.innermost(block)?))) {
        let leaves = |edge: Edge| !loops.contains(lp, func.target(edge));
        match *func.outgoing(block) {
            [a, b] if leaves(b) && !leaves(a) => exits[lp.index()].push([a, b]),
            [a, b] if leaves(a) && !leaves(b) => exits[lp.index()].push([b, a]),
            _ => {}
        }
    }
    for exits in exits {
        let (failures, others): (Vec<_>, Vec<_>) =
            exits.into_iter().partition(|&[_, exit]| reports_failure(func, exit));
        for edges in failures.into_iter().filter(|_| !others.is_empty()) {
            edges.into_iter().zip(WEIGHTS).for_each(|(edge, weight)| func.set_weight(edge, Some(weight)));
        }
    }
}

fn reports_failure(func: &Function, exit: Edge) -> bool {
    let (target, branch) = (func.target(exit), func.terminator(func.source(exit)));
    let condition =
        branch.filter(|&inst| func.op(inst) == Op::Branch).and_then(|inst| func.def_op(func.args(inst)[0]));
    matches!(condition, Some((Op::ICmp(pred), _)) if !pred.is_signed() && !pred.is_equality())
        && func.terminator(target).is_some_and(|last| func.op(last) == Op::Return)
        && func.insts(target).any(|inst| func.op(inst).is_call())
}
