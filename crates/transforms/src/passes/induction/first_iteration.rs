//! Follows the first iteration of a loop, to see whether it can reach the back edge.

use super::counters::branch_of;
use crate::driver::LoopView;
use crate::tools::body::LoopBody;
use loopwright_ir::{BinOp, Block, Edge, IntPred, Op, Value};
use loopwright_loops::Loop;
use loopwright_scev::{Expr, Kind};
use rustc_hash::{FxHashMap, FxHashSet};

/// Larger loops hardly ever stop after one iteration for a reason that their counts do not show.
const MAX_BLOCKS: usize = 24;
/// How many `and`s and `or`s deep a condition is read.
const MAX_DEPTH: u32 = 4;

struct Walk<'a> {
    view: &'a LoopView<'a>,
    lp: Loop,
    entry: Edge,
    /// What parameters are in the first iteration.
    params: FxHashMap<Value, Expr>,
    taken: FxHashSet<Edge>,
}

pub fn never_goes_round(view: &LoopView<'_>, lp: Loop, body: &LoopBody) -> bool {
    // In a cycle with two entries, values arrive along edges that one forward pass has not seen yet.
    if view.loops.has_irreducible_cycle(lp) || body.blocks.len() > MAX_BLOCKS {
        return false;
    }
    let mut walk = Walk {
        view,
        lp,
        entry: body.entry,
        params: FxHashMap::default(),
        taken: [body.entry].into_iter().collect(),
    };
    body.blocks.iter().for_each(|&block| walk.visit(block));
    !walk.taken.contains(&body.back_edge)
}

impl Walk<'_> {
    fn visit(&mut self, block: Block) {
        let LoopView { func, loops, .. } = *self.view;
        let ways_in: Vec<Edge> =
            func.incoming(block).iter().copied().filter(|edge| self.taken.contains(edge)).collect();
        let Some((&first, others)) = ways_in.split_first() else { return };
        if loops.innermost(block) != Some(self.lp) {
            return self.taken.extend(func.outgoing(block));
        }
        for (index, &param) in func.params(block).iter().enumerate() {
            let brought = |edge| self.value(func.edge_args(edge)[index]);
            let known = brought(first).filter(|&expr| others.iter().all(|&edge| brought(edge) == Some(expr)));
            self.params.extend(known.map(|expr| (param, expr)));
        }
        let edges = func.outgoing(block);
        match edges.first().and_then(|&edge| self.chosen(edge)) {
            Some(index) => self.taken.extend([edges[index]]),
            None => self.taken.extend(edges),
        }
    }

    /// The position of the edge that the terminator of `edge` takes.
    fn chosen(&self, edge: Edge) -> Option<usize> {
        let LoopView { func, scev, .. } = *self.view;
        let branch = branch_of(func, edge);
        match (func.op(branch), func.args(branch)) {
            (Op::Branch, &[condition]) => Some((!self.truth(condition, MAX_DEPTH)?).into()),
            (Op::Switch, &[value, ref cases @ ..]) => {
                let int = scev.as_constant(self.value(value)?)?;
                Some(cases.iter().position(|&case| func.as_int(case) == Some(int)).map_or(0, |case| case + 1))
            }
            _ => None,
        }
    }

    fn truth(&self, condition: Value, depth: u32) -> Option<bool> {
        let LoopView { func, scev, .. } = *self.view;
        let part = |value| self.truth(value, depth.checked_sub(1)?);
        match func.def_op(condition) {
            Some((Op::ICmp(pred), &[a, b])) => self.compare(pred, self.value(a)?, self.value(b)?),
            Some((Op::Binary(op @ (BinOp::And | BinOp::Or)), &[a, b])) => {
                let (parts, dominant) = ([part(a), part(b)], op == BinOp::Or);
                if parts.contains(&Some(dominant)) { Some(dominant) } else { parts[0].and(parts[1]) }
            }
            Some((Op::Select, &[first, a, b])) => match part(first) {
                Some(truth) => part(if truth { a } else { b }),
                None => part(a).filter(|&truth| part(b) == Some(truth)),
            },
            _ => self.compare(IntPred::Eq, self.value(condition)?, scev.constant(true.into())),
        }
    }

    /// A proof from the branches before the loop seldom succeeds, so it is tried only under `force`.
    fn compare(&self, pred: IntPred, a: Expr, b: Expr) -> Option<bool> {
        let scev = self.view.scev;
        if self.view.force { scev.decide(pred, a, b, self.entry) } else { scev.decide_anywhere(pred, a, b) }
    }

    /// `value` in the first iteration, if that can be told from what is known before the loop.
    fn value(&self, value: Value) -> Option<Expr> {
        self.params.get(&value).copied().or_else(|| self.substitute(self.view.scev.expr(value)?))
    }

    fn substitute(&self, expr: Expr) -> Option<Expr> {
        let scev = self.view.scev;
        match scev.kind(expr) {
            _ if scev.is_invariant(expr, self.lp) => Some(expr),
            Kind::Unknown(value) => self.params.get(&value).copied(),
            Kind::Recurrence { lp, start, .. } => (lp == self.lp).then_some(start),
            _ => scev.map_operands(expr, |operand| self.substitute(operand)),
        }
    }
}
