//! Dead code: instructions and parameters that nothing needed depends on, cycles of them included.

use crate::tools::prune::is_needed;
use fixedbitset::FixedBitSet;
use loopwright_ir::{Block, Function, Value, ValueDef};

/// `order` has all reachable blocks, each after those that dominate it.
///
/// A backward sweep meets the uses of a value before its definition, and so settles nearly everything. Only what
/// travels along an edge that closes a cycle has been passed already, and is followed afterwards.
pub fn remove(func: &mut Function, order: &[Block]) {
    let mut live = FixedBitSet::with_capacity(func.value_bound());
    let mut swept = FixedBitSet::with_capacity(func.block_bound());
    let (mut carried, mut unused) = (Vec::<Value>::new(), Vec::new());
    let mut has_unused_params = Vec::new();
    for &block in order.iter().rev().filter(|&&block| func.has_block(block)) {
        for inst in std::iter::successors(func.terminator(block), |&inst| func.prev_inst(inst)) {
            if func.results(inst).any(|result| live.contains(result.index())) || is_needed(func, inst) {
                func.args(inst).iter().for_each(|arg| live.insert(arg.index()));
            } else {
                unused.push(inst);
            }
        }
        swept.insert(block.index());
        let mut all_live = true;
        for (index, param) in func.params(block).iter().enumerate() {
            if !live.contains(param.index()) {
                all_live = false;
                continue;
            }
            for &edge in func.incoming(block) {
                let arg = func.edge_args(edge)[index];
                if !live.put(arg.index()) && swept.contains(func.source(edge).index()) {
                    carried.push(arg);
                }
            }
        }
        has_unused_params.extend((!all_live && block != func.entry()).then_some(block));
    }
    while let Some(value) = carried.pop() {
        let is_new = |arg: &Value| !live.put(arg.index());
        match func.def(value) {
            ValueDef::Result(inst, _) => carried.extend(func.args(inst).iter().copied().filter(is_new)),
            ValueDef::Param(block, index) => {
                carried.extend(
                    func.incoming(block).iter().map(|&edge| func.edge_args(edge)[index]).filter(is_new),
                );
            }
            ValueDef::Constant | ValueDef::Detached => {}
        }
    }
    for inst in unused {
        if !func.results(inst).any(|result| live.contains(result.index())) {
            func.remove_inst(inst);
        }
    }
    for block in has_unused_params {
        func.retain_params(block, |_, param| live.contains(param.index()));
    }
}
