//! Makes the values of a nest leave it only as the arguments of its exits.
//!
//! A use outside has a topmost dominator outside. Every path from the nest to the use passes that block, so the value
//! needs a parameter there, and in the like blocks of its predecessors.

use super::Flow;
use cranelift_codegen::ir::{Block, Function, Value};
use cranelift_entity::{EntityRef, EntitySet};
use loopwright_loops::Loop;
use rustc_hash::FxHashMap;

pub(super) fn close(func: &mut Function, flow: &Flow, lp: Loop) {
    let children = flow.loops.blocks(lp).iter().flat_map(|&block| flow.dom.children(block));
    let starts: Vec<usize> = children.filter(|&child| !flow.loops.contains(lp, child)).collect();
    let after = || {
        starts.iter().flat_map(|&start| flow.dom.dominated(start).iter().map(move |&block| (block, start)))
    };
    let start_of: FxHashMap<Block, Block> =
        after().map(|(block, start)| (Block::new(block), Block::new(start))).collect();
    let mut closer = Closer { params: FxHashMap::default(), added: Vec::new() };

    let mut is_own = EntitySet::with_capacity(func.dfg.num_values());
    for block in flow.blocks(lp) {
        let results = func.layout.block_insts(block).flat_map(|inst| func.dfg.inst_results(inst));
        is_own.extend(func.dfg.block_params(block).iter().chain(results).copied());
    }
    for (block, start) in after().map(|(block, start)| (Block::new(block), Block::new(start))) {
        let mut next = func.layout.first_inst(block);
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            let escaping: Vec<Value> =
                func.dfg.inst_values(inst).filter(|&value| is_own.contains(value)).collect();
            for value in escaping {
                let param = closer.param(func, start, value);
                func.dfg.map_inst_values(inst, |other| if other == value { param } else { other });
            }
        }
    }
    // The arguments are added in the order of the parameters.
    let mut done = 0;
    while let Some(&(start, value, position)) = closer.added.get(done) {
        done += 1;
        for source in flow.predecessors(start) {
            let arg = start_of.get(&source).map_or(value, |&start| closer.param(func, start, value));
            let Some(branch) = func.layout.last_inst(source) else { continue };
            let dfg = &mut func.stencil.dfg;
            for call in
                dfg.insts[branch].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
            {
                if call.block(&dfg.value_lists) == start && call.len(&dfg.value_lists) == position {
                    call.append_argument(arg, &mut dfg.value_lists);
                }
            }
        }
    }
}

struct Closer {
    params: FxHashMap<(Block, Value), Value>,
    /// Each new parameter: its block, the value that it stands for, and its position.
    added: Vec<(Block, Value, usize)>,
}

impl Closer {
    fn param(&mut self, func: &mut Function, block: Block, value: Value) -> Value {
        *self.params.entry((block, value)).or_insert_with(|| {
            self.added.push((block, value, func.dfg.num_block_params(block)));
            let ty = func.dfg.value_type(value);
            func.dfg.append_block_param(block, ty)
        })
    }
}
