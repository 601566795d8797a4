//! Plain clean-ups for generated and shrunk functions. They share no code with the passes under test.

use loopwright_cfg::DomTree;
use loopwright_ir::{Block, Function, Inst, Op, Use, Value};

pub(crate) fn remove_unreachable(func: &mut Function) {
    let dom = DomTree::new(func);
    for block in func.blocks().filter(|&block| !dom.is_reachable(block)).collect::<Vec<_>>() {
        func.remove_block(block);
    }
}

/// Repeats `step` on all blocks until nothing changes.
fn to_fixed_point(func: &mut Function, step: impl Fn(&mut Function, Block)) {
    loop {
        let revision = func.revision();
        for block in func.blocks().rev().collect::<Vec<_>>() {
            if func.has_block(block) {
                step(func, block);
            }
        }
        if func.revision() == revision {
            return;
        }
    }
}

/// Removes the parameters that always get one value, or that only feed themselves.
pub(crate) fn remove_needless_params(func: &mut Function) {
    to_fixed_point(func, |func, block| {
        if block == func.entry() {
            return;
        }
        for (index, param) in func.params(block).to_vec().into_iter().enumerate() {
            let args = func.incoming(block).iter().map(|&edge| func.edge_args(edge)[index]);
            let args: Vec<Value> = args.filter(|&arg| arg != param).collect();
            if let [first, ref rest @ ..] = args[..]
                && rest.iter().all(|&arg| arg == first)
                && !func.is_edge_result(first)
            {
                func.replace_uses(param, first);
            }
        }
        func.retain_params(block, |func, param| {
            let feeds_itself =
                |site| matches!(site, Use::Argument(edge, at) if func.params(func.target(edge))[at] == param);
            !func.uses(param).all(feeds_itself)
        });
    });
}

pub(crate) fn remove_dead_insts(func: &mut Function) {
    to_fixed_point(func, |func, block| {
        for inst in func.insts(block).collect::<Vec<Inst>>().into_iter().rev() {
            let is_unused =
                func.results(inst).len() > 0 && func.results(inst).all(|result| !func.is_used(result));
            if is_unused && !func.op(inst).is_terminator() && !func.effects(inst).has_side_effects() {
                func.remove_inst(inst);
            }
        }
    });
}

/// Merges each block that is entered by one jump into the block before it.
pub(crate) fn merge_blocks(func: &mut Function) {
    to_fixed_point(func, |func, block| {
        if let [edge] = *func.incoming(block)
            && func.terminator(func.source(edge)).is_some_and(|inst| func.op(inst) == Op::Jump)
        {
            func.merge_blocks(edge);
        }
    });
}
