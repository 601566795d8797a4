//! Removing what no longer matters: unreachable blocks, trivial parameters and unused instructions.

use fixedbitset::FixedBitSet;
use loopwright_ir::{Block, Effects, Function, Inst, Value};

/// Removes the blocks that the entry does not reach.
pub fn remove_unreachable(func: &mut Function) {
    let mut reached = FixedBitSet::with_capacity(func.block_bound());
    let mut work = vec![func.entry()];
    reached.insert(func.entry().index());
    while let Some(block) = work.pop() {
        work.extend(
            func.outgoing(block)
                .iter()
                .map(|&edge| func.target(edge))
                .filter(|next| !reached.put(next.index())),
        );
    }
    remove_blocks_unless(func, |block| reached.contains(block.index()));
}

/// Removes the blocks that are not reached. One whose address is taken is emptied instead.
pub fn remove_blocks_unless(func: &mut Function, is_reached: impl Fn(Block) -> bool) {
    for block in (0..func.block_bound()).map(Block::new) {
        if is_reached(block) || !func.has_block(block) {
            continue;
        }
        if !func.is_address_taken(block) {
            func.remove_block(block);
        } else if func.insts(block).nth(1).is_some()
            || !func.outgoing(block).is_empty()
            || uses_values(func, block)
        {
            for inst in func.insts_and_records(block).collect::<Vec<_>>() {
                func.remove_inst(inst);
            }
            func.at_end(block).unreachable();
        }
    }
}

fn uses_values(func: &Function, block: Block) -> bool {
    func.terminator(block).is_some_and(|inst| !func.args(inst).is_empty())
}

/// The one value that all edges give to this parameter, apart from the parameter itself.
pub fn only_argument(func: &Function, block: Block, index: usize) -> Option<Value> {
    let param = func.params(block)[index];
    let mut args =
        func.incoming(block).iter().map(|&edge| func.edge_args(edge)[index]).filter(|&arg| arg != param);
    let first = args.next()?;
    (!func.is_edge_result(first) && args.all(|arg| arg == first)).then_some(first)
}

/// Replaces the parameters of `block` that always get the same value. In an exit block this opens the loop.
pub fn drop_trivial_params(func: &mut Function, block: Block) {
    drop_trivial_params_unless(func, block, |_, _| false);
}

/// The same, but a parameter stays if `is_kept` holds of the value that it gets.
pub fn drop_trivial_params_unless(
    func: &mut Function,
    block: Block,
    is_kept: impl Fn(&Function, Value) -> bool,
) {
    let mut trivial = FixedBitSet::new();
    for index in 0..func.params(block).len() {
        if let Some(value) = only_argument(func, block, index).filter(|&value| !is_kept(func, value)) {
            func.replace_uses(func.params(block)[index], value);
            trivial.grow(func.params(block).len());
            trivial.insert(index);
        }
    }
    if !trivial.is_empty() {
        let mut indices = 0..;
        func.retain_params(block, |_, _| indices.next().is_some_and(|index| !trivial.contains(index)));
    }
}

/// Whether `inst` must stay even if its results are unused.
pub fn is_needed(func: &Function, inst: Inst) -> bool {
    let effects = func.effects(inst);
    effects.has_side_effects() || effects.contains(Effects::MARKER) || func.op(inst).is_terminator()
}

/// Whether `inst` can be removed as it stands.
pub fn is_dead(func: &Function, inst: Inst) -> bool {
    func.results(inst).all(|result| !func.is_used(result)) && !is_needed(func, inst)
}

/// Removes the dead instructions of these blocks, which are in an order that has definitions before uses.
pub fn sweep(func: &mut Function, blocks: &[Block]) {
    for &block in blocks.iter().rev() {
        let mut next = func.terminator(block);
        while let Some(inst) = next {
            next = func.prev_inst(inst);
            if is_dead(func, inst) {
                func.remove_inst(inst);
            }
        }
    }
}
