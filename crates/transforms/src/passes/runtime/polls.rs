//! Prepares a nest with polls or fuel.
//!
//! ```text
//!   if flag != 0 { interrupt() }    =>    check flag == 0
//! ```
//! Such a *detour* may change any memory and any variable, so nothing in its loop is invariant. In the fast copy it
//! becomes a check that the test must rule out. Then the copy never takes it, and the original takes it as before.

use super::fuel::Tank;
use super::strips::Restart;
use super::{Debt, is_unforeseeable};
use crate::driver::LoopView;
use crate::tools::body::LoopBody;
use crate::tools::prune::drop_trivial_params;
use crate::tools::version::{Fallback, is_quiet_poll};
use loopwright_cfg::Graph;
use loopwright_ir::{BinOp, Block, Edge, Flags, Function, Inst, Op, Value};
use loopwright_loops::Loop;
use rustc_hash::FxHashSet;

/// How many operations may lie between a poll and its branch.
const POLL_DEPTH: u32 = 3;

pub struct Detached {
    /// The edges into the detours, and the blocks that only they lead to.
    detours: Vec<Edge>,
    pub skipped: FxHashSet<Block>,
    tank: Option<Tank>,
    has_polls: bool,
}

impl Detached {
    pub fn plan(view: &LoopView<'_>, root: Loop, body: &LoopBody) -> Option<Self> {
        let func = view.func;
        let (mut detours, mut reached, mut pending) =
            (Vec::new(), FxHashSet::from_iter([body.header()]), vec![body.header()]);
        while let Some(block) = pending.pop() {
            let detour = detour_from(view, body, block);
            detours.extend(detour);
            let onward = func
                .outgoing(block)
                .iter()
                .filter(|&&edge| Some(edge) != detour)
                .map(|&edge| func.target(edge));
            pending.extend(onward.filter(|&target| body.contains(target) && reached.insert(target)));
        }
        // Several detours may share their last blocks, and even hold the only way round a loop.
        let skipped: FxHashSet<Block> =
            body.blocks.iter().copied().filter(|block| !reached.contains(block)).collect();
        let goes_round = |lp: Loop| {
            let is_reached = |block: Block| reached.contains(&block);
            !is_reached(view.loops.header(lp)) || view.loops.latch(func, lp).is_some_and(is_reached)
        };
        let kept = || body.insts(func).filter(|&inst| !skipped.contains(&func.block_of(inst)));
        let has_polls =
            kept().any(|inst| is_quiet_poll(func, inst) && view.is_invariant(root, func.args(inst)[0]));
        if detours.is_empty() && !has_polls
            || kept().any(|inst| is_unforeseeable(func, inst))
            || !view.loops.nest(root).all(|lp| has_counter(view, lp) && goes_round(lp))
        {
            return None;
        }
        let tank = Tank::find(view, body, &kept().collect::<Vec<_>>());
        Some(Self { detours, skipped, tank, has_polls })
    }

    pub fn apply(self, func: &mut Function, body: &LoopBody, debt: &mut Debt) {
        debt.restart = self.has_polls.then(|| Restart::new(func, body));
        let always = func.int_constant(true);
        Fallback::create(func, body, always, true);

        debt.detours.extend(self.detours.iter().map(|&edge| replace_by_check(func, edge)));
        let (gone, blocks): (Vec<Block>, Vec<Block>) =
            body.blocks.iter().partition(|block| self.skipped.contains(block));
        gone.into_iter().for_each(|block| func.remove_block(block));
        // What only a detour changed, such as a deadline, is now handed round unchanged.
        let count_params =
            |func: &Function| blocks.iter().map(|&block| func.params(block).len()).sum::<usize>();
        loop {
            let before = count_params(func);
            blocks.iter().for_each(|&block| drop_trivial_params(func, block));
            if count_params(func) == before {
                break;
            }
        }
        if let Some((tank, restart)) = self.tank.zip(debt.restart.as_mut()) {
            debt.fuel_stores = tank.promote(func, body, &blocks, restart);
        }
        for check in &debt.detours {
            if let &[edge] = func.outgoing(func.block_of(*check))
                && func.incoming(func.target(edge)).len() == 1
                && body.contains(func.target(edge))
            {
                func.merge_blocks(edge);
            }
        }
        debt.may_reroll = debt.readable.is_empty() && !debt.detours.is_empty();
    }
}

/// The edge from `block` to a call that seldom runs and comes back into the loop.
fn detour_from(view: &LoopView<'_>, body: &LoopBody, block: Block) -> Option<Edge> {
    let LoopView { func, loops, dom, .. } = *view;
    let branch = func.terminator(block).filter(|&inst| func.op(inst) == Op::Branch)?;
    let lp = loops.innermost(block)?;
    let latch = loops.latch(func, lp)?;
    if !func.successors(block).all(|target| loops.contains(lp, target)) {
        return None;
    }
    func.outgoing(block).iter().copied().find(|&edge| {
        let target = func.target(edge);
        let is_rare = func.is_cold(target) || comes_from_poll(func, func.args(branch)[0], POLL_DEPTH);
        let behind = dom.dominated(target).iter().copied().filter(|&at| body.contains(at));
        is_rare
            && func.incoming(target).len() == 1
            && !dom.dominates(target, latch)
            && behind.flat_map(|at| func.insts(at)).any(|inst| func.op(inst).is_call())
    })
}

fn comes_from_poll(func: &Function, value: Value, depth: u32) -> bool {
    func.def_inst(value).is_some_and(|inst| match func.op(inst) {
        Op::Load(_) => is_quiet_poll(func, inst),
        _ => depth > 0 && func.args(inst).iter().any(|&arg| comes_from_poll(func, arg, depth - 1)),
    })
}

/// A first look, which spares the second phase the loops that surely cannot be counted.
fn has_counter(view: &LoopView<'_>, lp: Loop) -> bool {
    let (func, header) = (view.func, view.loops.header(lp));
    func.incoming(header).iter().any(|&edge| {
        func.edge_args(edge).iter().zip(func.params(header)).any(|(&next, param)| {
            matches!(func.def_op(next), Some((Op::Binary(BinOp::Add | BinOp::Sub) | Op::PtrAdd, args)) if args.contains(param))
        })
    })
}

/// Turns the branch along `detour` into a conditional trap, and returns that.
fn replace_by_check(func: &mut Function, detour: Edge) -> Inst {
    let block = func.source(detour);
    let branch = func.terminator(block).expect("a detour begins at a branch");
    let (is_first, condition) = (func.outgoing(block)[0] == detour, func.args(branch)[0]);
    let mut builder = func.before(branch);
    let is_taken = if is_first { condition } else { builder.binary_int(BinOp::Xor, condition, 1) };
    let check = builder.inst(Op::TrapIf(0), Flags::empty(), &[is_taken], &[]);
    func.keep_only_edge(func.outgoing(block)[usize::from(is_first)]);
    check
}
