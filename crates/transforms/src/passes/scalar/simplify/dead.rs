//! Dead code: instructions and parameters that nothing needed depends on, cycles of them included.

use crate::tools::prune::is_needed;
use fixedbitset::FixedBitSet;
use loopwright_ir::{Block, Function, Value, ValueDef};

pub fn remove(func: &mut Function) {
    let mut live = FixedBitSet::with_capacity(func.value_bound());
    let mut work: Vec<Value> = Vec::new();
    let mut optional = Vec::new();
    let mut mark =
        |work: &mut Vec<Value>, value: Value| work.extend((!live.put(value.index())).then_some(value));
    let blocks: Vec<Block> = func.blocks().collect();
    for inst in blocks.iter().flat_map(|&block| func.insts(block)) {
        if is_needed(func, inst) {
            func.args(inst).iter().for_each(|&arg| mark(&mut work, arg));
        } else {
            optional.push(inst);
        }
    }
    while let Some(value) = work.pop() {
        match func.def(value) {
            ValueDef::Result(inst, _) => func.args(inst).iter().for_each(|&arg| mark(&mut work, arg)),
            ValueDef::Param(block, index) => {
                func.incoming(block).iter().for_each(|&edge| mark(&mut work, func.edge_args(edge)[index]));
            }
            ValueDef::Constant | ValueDef::Detached => {}
        }
    }
    for inst in optional {
        if !func.results(inst).any(|result| live.contains(result.index())) {
            func.remove_inst(inst);
        }
    }
    for &block in &blocks[1..] {
        if !func.params(block).is_empty() {
            func.retain_params(block, |_, param| live.contains(param.index()));
        }
    }
}
