//! Copies instructions between two functions that number their other entities alike.

use cranelift_codegen::ir::instructions::InstructionMapper;
use cranelift_codegen::ir::{
    self as clif, Block, BlockArg, BlockCall, Function, Inst, JumpTable, JumpTableData, Value, ValueList,
};
use rustc_hash::FxHashMap;

pub(super) struct Copier<'a> {
    pub from: &'a Function,
    pub to: &'a mut Function,
    /// Each has its entry before an instruction that names it is copied.
    pub values: FxHashMap<Value, Value>,
    pub blocks: FxHashMap<Block, Block>,
}

pub(super) fn remove_block(func: &mut Function, block: Block) {
    empty_block(func, block);
    func.layout.remove_block(block);
}

pub(super) fn empty_block(func: &mut Function, block: Block) {
    while let Some(inst) = func.layout.first_inst(block) {
        func.layout.remove_inst(inst);
    }
}

impl Copier<'_> {
    /// Makes an empty twin of `old`, which is in no layout yet.
    pub fn declare(&mut self, old: Block) -> Block {
        let new = self.to.dfg.make_block();
        for &param in self.from.dfg.block_params(old) {
            self.values.insert(param, self.to.dfg.append_block_param(new, self.from.dfg.value_type(param)));
        }
        self.blocks.insert(old, new);
        new
    }

    /// Appends a copy of `old` to `block`.
    pub fn inst(&mut self, old: Inst, block: Block) -> Inst {
        let from = self.from;
        let data = from.dfg.insts[old].map(&mut *self);
        let new = self.to.dfg.make_inst(data);
        self.to.dfg.make_inst_results(new, from.dfg.ctrl_typevar(old));
        self.to.layout.append_inst(new, block);
        if !from.srcloc(old).is_default() {
            self.to.set_srcloc(new, from.srcloc(old));
        }
        self.values.extend(
            from.dfg.inst_results(old).iter().copied().zip(self.to.dfg.inst_results(new).iter().copied()),
        );
        new
    }
}

/// The entities that both functions have under one number.
macro_rules! shared {
    ($($method:ident $entity:ident,)*) => {
        $(fn $method(&mut self, entity: clif::$entity) -> clif::$entity { entity })*
    };
}

impl InstructionMapper for Copier<'_> {
    fn map_value(&mut self, value: Value) -> Value {
        self.values[&self.from.dfg.resolve_aliases(value)]
    }

    fn map_value_list(&mut self, list: ValueList) -> ValueList {
        let values: Vec<Value> =
            list.as_slice(&self.from.dfg.value_lists).iter().map(|&value| self.map_value(value)).collect();
        ValueList::from_slice(&values, &mut self.to.dfg.value_lists)
    }

    fn map_block(&mut self, block: Block) -> Block {
        self.blocks[&block]
    }

    fn map_block_call(&mut self, call: BlockCall) -> BlockCall {
        let lists = &self.from.dfg.value_lists;
        let args: Vec<BlockArg> =
            call.args(lists).map(|arg| arg.map_value(|value| self.map_value(value))).collect();
        BlockCall::new(self.map_block(call.block(lists)), args, &mut self.to.dfg.value_lists)
    }

    fn map_jump_table(&mut self, table: JumpTable) -> JumpTable {
        let calls: Vec<BlockCall> = self.from.dfg.jump_tables[table]
            .all_branches()
            .iter()
            .map(|&call| self.map_block_call(call))
            .collect();
        self.to.create_jump_table(JumpTableData::new(calls[0], &calls[1..]))
    }

    fn map_exception_table(&mut self, _: clif::ExceptionTable) -> clif::ExceptionTable {
        unreachable!("a nest with a `try_call` is not chosen")
    }

    shared! {
        map_global_value GlobalValue,
        map_func_ref FuncRef,
        map_sig_ref SigRef,
        map_stack_slot StackSlot,
        map_dynamic_stack_slot DynamicStackSlot,
        map_constant Constant,
        map_immediate Immediate,
    }
}
