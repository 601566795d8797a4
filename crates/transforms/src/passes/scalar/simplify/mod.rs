//! The clean-up pass: folding, algebra, control flow and dead code, until nothing changes.
//!
//! It keeps loops recognisable: it never bypasses a loop header, so it neither merges two loops nor makes a
//! cycle irreducible. Between loop passes it also leaves exit blocks and their parameters in place.

mod algebra;
mod branches;
mod dead;
mod effects;
mod flatten;
mod thread;
mod three_way;

use crate::driver::Context;
use crate::tools::fold::fold;
use crate::tools::prune::{
    drop_trivial_params_unless, only_argument, remove_blocks_unless, remove_unreachable,
};
use fixedbitset::FixedBitSet;
use loopwright_cfg::reverse_postorder;
use loopwright_ir::{Block, Function, Globals, Inst, LoopHints};
use loopwright_loops::LoopForest;
use std::rc::Rc;

const MAX_ROUNDS: usize = 8;
/// How often one instruction may be rewritten in a row.
const MAX_REWRITES: usize = 6;

pub(in crate::passes) fn run(cx: &mut Context<'_>) {
    let kept_loops = cx.loops_to_keep_in_form().map(|graphs| Rc::clone(&graphs.loops));
    for _ in 0..MAX_ROUNDS {
        let known_order = cx.known_graphs().map(|graphs| graphs.dom.reverse_postorder().to_vec());
        let mut order = known_order.unwrap_or_else(|| reverse_postorder(cx.func));
        let headers = Headers::find(cx.func, &order, kept_loops.as_deref());
        if headers.blocks.is_clear() {
            cx.note_acyclic();
        }
        let (func, globals) = (&mut *cx.func, cx.globals);
        let (graph_before, blocks_before) = (func.graph_revision(), func.block_bound());
        for &block in &order {
            simplify_block(func, globals, block, &headers);
        }
        // Values of blocks that were just cut off must be gone before anything follows them again.
        if func.graph_revision() != graph_before {
            remove_unreachable(func);
        }
        // A switch may have become two branches, and the sweep must see every block.
        if func.block_bound() != blocks_before {
            order = reverse_postorder(func);
        }
        dead::remove(func, &order);
        let mut again = order.iter().any(|&block| headers.contains(block) && has_trivial_param(func, block));
        let mut effort = thread::effort(order.len());
        for &block in order.iter().rev() {
            if func.has_block(block) && !headers.contains(block) {
                thread::constant_edges(func, block, &mut effort);
            }
        }
        again |= func.graph_revision() != graph_before;
        for &block in &order {
            again |= branches::tidy(func, block, &headers);
        }
        let tidied = func.graph_revision();
        for &block in order.iter().rev() {
            if func.has_block(block) {
                flatten::to_selects(func, block, &headers, &cx.target);
            }
        }
        if !again && func.graph_revision() == tidied {
            return;
        }
    }
    remove_unreachable(cx.func);
}

fn has_trivial_param(func: &Function, block: Block) -> bool {
    (0..func.params(block).len()).any(|index| only_argument(func, block, index).is_some())
}

/// The targets of retreating edges: loop headers, and entries of irreducible cycles.
struct Headers<'a> {
    blocks: FixedBitSet,
    /// The loops as the pass found them, if they are to keep their exit blocks and exit parameters.
    kept_loops: Option<&'a LoopForest<Block>>,
}

impl<'a> Headers<'a> {
    /// Also removes the blocks that are not in `order`, and the hints of blocks that are no headers.
    fn find(func: &mut Function, order: &[Block], kept_loops: Option<&'a LoopForest<Block>>) -> Self {
        let mut seen = FixedBitSet::with_capacity(func.block_bound());
        let (mut headers, mut reached) = (seen.clone(), seen.clone());
        reached.extend(order.iter().map(|block| block.index()));
        remove_blocks_unless(func, |block| reached.contains(block.index()));
        for &block in order {
            if func.incoming(block).iter().any(|&edge| !seen.contains(func.source(edge).index())) {
                headers.insert(block.index());
            } else {
                *func.loop_hints_mut(block) = LoopHints::default();
            }
            seen.insert(block.index());
        }
        Self { blocks: headers, kept_loops }
    }

    fn contains(&self, block: Block) -> bool {
        self.blocks.contains(block.index())
    }

    /// Whether `inner` lies in a loop that keeps its form and still goes round, and `outer` does not.
    fn is_left(&self, inner: Block, outer: Block) -> bool {
        self.kept_loops.is_some_and(|loops| {
            loops
                .innermost(inner)
                .is_some_and(|lp| !loops.contains(lp, outer) && self.contains(loops.header(lp)))
        })
    }

    fn is_kept_exit(&self, func: &Function, block: Block) -> bool {
        func.incoming(block).first().is_some_and(|&edge| self.is_left(func.source(edge), block))
    }
}

fn simplify_block(func: &mut Function, globals: &Globals, block: Block, headers: &Headers<'_>) {
    if block != func.entry() && func.incoming(block).is_empty() && !func.is_address_taken(block) {
        // Its edges go at once, so that the parameters after it can be simplified in this round.
        func.at_end(block).unreachable();
        return;
    }
    // A cycle that has lost its entry is left for `remove_unreachable`: there a value could replace itself.
    if !headers.contains(block) || func.incoming(block).len() > 1 {
        let is_exit = headers.is_kept_exit(func, block);
        let closes_loop = |func: &Function, value| {
            is_exit && func.def_block(value).is_some_and(|home| headers.is_left(home, block))
        };
        drop_trivial_params_unless(func, block, closes_loop);
    }
    let mut next = func.first_inst(block);
    while let Some(inst) = next {
        next = func.next_inst(inst);
        if next.is_some() {
            simplify_inst(func, globals, inst);
        } else {
            branches::fold_terminator(func, globals, block, inst);
        }
    }
}

fn simplify_inst(func: &mut Function, globals: &Globals, inst: Inst) {
    effects::simplify(func, globals, inst);
    for _ in 0..MAX_REWRITES {
        if !func.has_inst(inst) || func.results(inst).len() != 1 {
            return;
        }
        let (result, ty) = (func.result(inst), func.ty(func.result(inst)));
        match fold(func, func.op(inst), func.flags(inst), func.args(inst), ty)
            .map(|folded| folded.value(func, ty))
        {
            Some(value) if value != result => func.replace_inst(inst, value),
            _ if algebra::rewrite(func, inst) => effects::simplify(func, globals, inst),
            _ => return,
        }
    }
}
