//! Makes a function of a closed nest, and puts what has become of that back in its place.
//!
//! ```text
//!   function(the parent's parameters..., the other values that the nest reads...)
//!       the arithmetic that leads to them      so that `n << 3` and `n << 4` are seen to be related
//!       the nest
//!       call exit_k(its arguments); return     for each block that the nest leaves for
//! ```
//! The calls only mark the exits, and become jumps again.

use super::copy::{Copier, empty_block, remove_block};
use super::{Flow, is_inside};
use crate::import::Order;
use crate::{Options, Scratch};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    AbiParam, Block, BlockArg, ExtFuncData, ExternalName, FuncRef, Function, Inst, InstBuilder,
    InstructionData, Opcode, Signature, Value,
};
use loopwright_loops::Loop;
use rustc_hash::{FxHashMap, FxHashSet};

/// How many operations ahead of the nest come along for one value.
const SLICE_DEPTH: u32 = 12;
/// How many jumps may lead from an exit to a trap.
const FAILURE_DISTANCE: usize = 3;

pub(super) struct Outlined {
    pub child: Function,
    /// The caller's options, as they apply to the child.
    pub options: Options,
    pub seams: Seams,
}

/// How the child joins its parent.
pub(super) struct Seams {
    /// What the parent has for each parameter.
    inputs: Vec<Value>,
    exits: FxHashMap<FuncRef, Block>,
}

struct Outliner<'a> {
    copier: Copier<'a>,
    entry: Block,
    inputs: Vec<Value>,
}

impl Outlined {
    pub fn new(func: &Function, flow: &Flow, lp: Loop, options: &Options, scratch: &mut Scratch) -> Self {
        let (dfg, header, mut child) = (&func.dfg, flow.header(lp), scratch.without_body(func));
        child.signature.returns.clear();
        let entry = child.dfg.make_block();
        child.layout.append_block(entry);
        let copier =
            Copier { from: func, to: &mut child, values: FxHashMap::default(), blocks: FxHashMap::default() };
        let mut outliner = Outliner { copier, entry, inputs: Vec::new() };
        for &param in func.layout.entry_block().map_or(&[][..], |entry| dfg.block_params(entry)) {
            let new = outliner.add_input(param);
            outliner.copier.values.insert(param, new);
        }
        let own_params = outliner.inputs.len();

        let insts = || flow.blocks(lp).flat_map(|block| func.layout.block_insts(block));
        for value in
            insts().flat_map(|inst| dfg.inst_values(inst)).filter(|&value| !is_inside(func, flow, lp, value))
        {
            outliner.bring(value, SLICE_DEPTH);
        }
        let initial: Vec<BlockArg> = match only_entry(func, flow, lp) {
            Some(args) => args.into_iter().map(|arg| outliner.bring(arg, SLICE_DEPTH).into()).collect(),
            None => dfg.block_params(header).iter().map(|&param| outliner.add_input(param).into()).collect(),
        };

        let Outliner { mut copier, inputs, .. } = outliner;
        for old in flow.blocks(lp) {
            let new = copier.declare(old);
            copier.to.layout.append_block(new);
            if func.layout.is_cold(old) {
                copier.to.layout.set_cold(new);
            }
        }
        let mut exits = FxHashMap::default();
        for target in flow.blocks(lp).flat_map(|block| func.block_successors(block)) {
            if !copier.blocks.contains_key(&target) {
                exits.insert(add_exit(&mut copier, target), target);
            }
        }
        let first = copier.blocks[&header];
        FuncCursor::new(copier.to).at_bottom(entry).ins().jump(first, &initial);
        let mut polls = Vec::new();
        for (block, inst) in
            flow.blocks(lp).flat_map(|block| func.layout.block_insts(block).map(move |inst| (block, inst)))
        {
            let new = copier.inst(inst, copier.blocks[&block]);
            polls.extend(options.polls.as_ref().is_some_and(|polls| polls.contains(&inst)).then_some(new));
        }

        child
            .signature
            .params
            .extend(inputs[own_params..].iter().map(|&input| AbiParam::new(dfg.value_type(input))));
        let mut options = options.clone();
        // Another input may be derived from such a parameter.
        options.noalias.clear();
        options.polls = options.polls.map(|_| polls);
        options.guesses_failures = false;
        options.may_move_memories = insts().any(|inst| dfg.insts[inst].opcode().is_call());
        // What has been optimized once gains only by a fast copy.
        if !options.memories.is_empty() {
            options.driver.decisive_pass = Some("fast-copy");
        }
        Self { child, options, seams: Seams { inputs, exits } }
    }
}

impl Outliner<'_> {
    fn add_input(&mut self, old: Value) -> Value {
        self.inputs.push(old);
        self.copier.to.dfg.append_block_param(self.entry, self.copier.from.dfg.value_type(old))
    }

    /// Makes a value from outside the nest available in the entry block.
    fn bring(&mut self, old: Value, depth: u32) -> Value {
        use Opcode::*;
        if let Some(&new) = self.copier.values.get(&old) {
            return new;
        }
        let dfg = &self.copier.from.dfg;
        let comes_along = |&inst: &Inst| match dfg.insts[inst].opcode() {
            Iconst | F32const | F64const | StackAddr | SymbolValue => true,
            Iadd | Isub | Imul | Ishl | Band | Bor | Bxor | Icmp | Uextend => depth > 0,
            // The function may have loaded the base of a memory once and for all.
            Load if let Some(flags) = dfg.insts[inst].memflags().map(|flags| dfg.mem_flags[flags]) => {
                depth > 0 && flags.readonly() && flags.can_move() && flags.notrap()
            }
            _ => false,
        };
        if let Some(inst) = dfg.value_def(old).inst().filter(comes_along) {
            dfg.inst_args(inst).iter().for_each(|&arg| _ = self.bring(arg, depth - 1));
            self.copier.inst(inst, self.entry);
        } else {
            let new = self.add_input(old);
            self.copier.values.insert(old, new);
        }
        self.copier.values[&old]
    }
}

/// The arguments of the edge into `lp`, if there is just one.
fn only_entry(func: &Function, flow: &Flow, lp: Loop) -> Option<Vec<Value>> {
    let (dfg, header) = (&func.dfg, flow.header(lp));
    // An earlier nest that has been replaced has left other edges.
    let outside: Vec<Block> =
        flow.predecessors(header).into_iter().filter(|&source| !flow.contains(lp, source)).collect();
    let &[source] = &outside[..] else { return None };
    let is_plain = flow.loops.innermost(cranelift_entity::EntityRef::index(source)) == flow.loops.parent(lp);
    let branch = func.layout.last_inst(source).filter(|_| is_plain)?;
    let calls = dfg.insts[branch].branch_destination(&dfg.jump_tables, &dfg.exception_tables).iter();
    let mut calls = calls.filter(|call| call.block(&dfg.value_lists) == header);
    calls
        .next()
        .filter(|_| calls.next().is_none())?
        .args(&dfg.value_lists)
        .map(|arg| arg.as_value())
        .collect()
}

/// Adds the block that stands for `target`, and returns the function whose call marks it.
fn add_exit(copier: &mut Copier<'_>, target: Block) -> FuncRef {
    let (from, block) = (copier.from, copier.to.dfg.make_block());
    let mut signature = Signature::new(from.signature.call_conv);
    signature.params.extend(from.dfg.block_param_types(target).map(AbiParam::new));
    let args: Vec<Value> = signature
        .params
        .iter()
        .map(|param| copier.to.dfg.append_block_param(block, param.value_type))
        .collect();
    let (name, signature) = (ExternalName::testcase("exit"), copier.to.import_signature(signature));
    let marker =
        copier.to.import_function(ExtFuncData { name, signature, colocated: false, patchable: false });
    copier.blocks.insert(target, block);
    copier.to.layout.append_block(block);
    if is_failure(from, target) {
        copier.to.layout.set_cold(block);
    }
    let mut at = FuncCursor::new(copier.to).at_bottom(block);
    at.ins().call(marker, &args);
    at.ins().return_(&[]);
    marker
}

/// Whether `block` is cold, or leads straight to a trap.
pub(super) fn is_failure(func: &Function, mut block: Block) -> bool {
    for _ in 0..FAILURE_DISTANCE {
        match func.layout.last_inst(block).map(|inst| func.dfg.insts[inst]) {
            _ if func.layout.is_cold(block) => return true,
            Some(InstructionData::Trap { .. }) => return true,
            Some(InstructionData::Jump { destination, .. }) => {
                block = destination.block(&func.dfg.value_lists)
            }
            _ => break,
        }
    }
    false
}

impl Seams {
    /// Replaces `lp` by the body of `child`. The header stays, with its parameters, and takes the entry's code.
    pub fn splice(self, func: &mut Function, flow: &Flow, lp: Loop, child: &Function) {
        let header = flow.header(lp);
        empty_block(func, header);
        flow.blocks(lp).skip(1).for_each(|block| remove_block(func, block));
        // The passes only add to these.
        func.sized_stack_slots.clone_from(&child.sized_stack_slots);
        func.dfg.constants.clone_from(&child.dfg.constants);
        func.dfg.immediates.clone_from(&child.dfg.immediates);
        func.dfg.mem_flags.clone_from(&child.dfg.mem_flags);

        // The export may have taken the alias regions off the nest's accesses. Cranelift would then answer such a load from
        // one in an earlier nest, across the stores between them that still have theirs.
        let lacks_region = |inst: Inst| {
            let data = &child.dfg.insts[inst];
            data.opcode().can_load()
                && data.memflags().is_some_and(|flags| child.dfg.mem_flags[flags].alias_region().is_none())
        };
        if func.dfg.alias_regions.len() > 0
            && child.layout.blocks().flat_map(|block| child.layout.block_insts(block)).any(lacks_region)
        {
            FuncCursor::new(func).at_bottom(header).ins().sequence_point();
        }

        let order = Order::new(child);
        let (entry, mut last) = (order.blocks()[0], header);
        let values = child.dfg.block_params(entry).iter().copied().zip(self.inputs).collect();
        let mut copier =
            Copier { from: child, to: func, values, blocks: [(entry, header)].into_iter().collect() };
        for old in child.layout.blocks().filter(|&block| block != entry) {
            let new = copier.declare(old);
            copier.to.layout.insert_block_after(new, std::mem::replace(&mut last, new));
            if child.layout.is_cold(old) {
                copier.to.layout.set_cold(new);
            }
        }
        for &old in order.blocks() {
            let block = copier.blocks[&old];
            for inst in child.layout.block_insts(old) {
                if let InstructionData::Call { func_ref, .. } = child.dfg.insts[inst]
                    && let Some(&target) = self.exits.get(&func_ref)
                {
                    let args = child
                        .dfg
                        .inst_args(inst)
                        .iter()
                        .map(|&arg| copier.values[&child.dfg.resolve_aliases(arg)].into());
                    let args: Vec<BlockArg> = args.collect();
                    FuncCursor::new(copier.to).at_bottom(block).ins().jump(target, &args);
                    break;
                }
                copier.inst(inst, block);
            }
        }
        // What came after a marker, such as a shared return, is now cut off.
        let mut reached = vec![header];
        let mut left: FxHashSet<Block> =
            copier.blocks.into_values().filter(|&block| block != header).collect();
        while let Some(block) = reached.pop() {
            reached.extend(func.block_successors(block).filter(|target| left.remove(target)));
        }
        left.into_iter().for_each(|block| remove_block(func, block));
    }
}
