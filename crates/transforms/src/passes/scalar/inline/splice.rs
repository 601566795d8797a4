//! Puts a callee's body in the place of a call.
//!
//! ```text
//!    before                    before, callee's entry
//!    r = call f(x)     =>        ...        ...
//!    after                    jump(r)    invoke ... ---> unwound(e)     only in the place of an invoke
//!                             returned(r): after
//! ```
//! The callee's stack dies when it returns: fixed allocas move to the caller's entry with their lifetime
//! marked, and others are freed by restoring the stack's height.

use crate::tools::clone::{Cloner, concatenate};
use loopwright_ir::{
    Access, Block, Callable, Chain, Edge, Effects, Flags, Function, Inst, Op, Traits, Type, Value,
};

/// Where the callee's code goes on.
struct Continuations {
    returned: Block,
    /// For an invoke: the block that takes the exception, and what its handlers catch.
    unwound: Option<(Block, Chain)>,
}

/// Returns each instruction of the callee that has a copy, with that copy, in order.
pub fn inline(
    func: &mut Function,
    call: Inst,
    callee: &Function,
    declared: &Callable,
    order: &[Block],
) -> Vec<(Inst, Inst)> {
    func.add_demands(callee.demands());
    let (block, notes) = (func.block_of(call), func.notes(call));
    let mut args = func.args(call)[1..].to_vec();
    let mut locals = copy_byval_args(func, call, declared, &mut args);
    let is_fixed = |inst: Inst| callee.block_of(inst) == callee.entry() && callee.args(inst).is_empty();
    let allocas = order
        .iter()
        .flat_map(|&block| callee.insts(block))
        .filter(|&inst| matches!(callee.op(inst), Op::Alloca(_)));
    let (fixed, dynamic): (Vec<Inst>, Vec<Inst>) = allocas.partition(|&inst| is_fixed(inst));
    let height =
        (!dynamic.is_empty()).then(|| func.before(call).value(Op::StackSave, Flags::empty(), &[], Type::Ptr));
    let next = cut_out(func, call);

    let mut cloner = Cloner::inlining(callee, func, notes);
    cloner.region(func, order, &args, block);
    let copies = cloner.copies;
    for (original, alloca) in fixed.into_iter().filter_map(|inst| Some((inst, copies.inst(inst)?))) {
        if !callee.users(callee.result(original)).any(|user| callee.op(user) == Op::LifetimeStart) {
            let address = func.result(alloca);
            func.before(alloca).inst(Op::LifetimeStart, Flags::empty(), &[address], &[]);
            locals.push(address);
        }
        move_to_entry(func, alloca);
    }
    for exit in [next.returned].into_iter().chain(next.unwound.map(|(block, _)| block)) {
        let mut b = func.at_start(exit).located(notes);
        locals.iter().for_each(|&address| _ = b.inst(Op::LifetimeEnd, Flags::empty(), &[address], &[]));
        height.into_iter().for_each(|height| _ = b.inst(Op::StackRestore, Flags::empty(), &[height], &[]));
    }
    for &copy in &copies.new_blocks[1..] {
        func.loop_hints_mut(copy).must_progress |=
            declared.traits.contains(Traits::MUST_PROGRESS) && func.incoming(copy).len() > 1;
    }
    let originals: Vec<Inst> = order.iter().flat_map(|&block| callee.insts(block)).collect();
    let mut pairs = Vec::with_capacity(originals.len());
    for original in originals.into_iter().rev() {
        if let Some(copy) = copies.inst(original).filter(|&copy| func.has_inst(copy)) {
            let (block, is_call) = (func.block_of(copy), func.op(copy).is_call());
            // This promise holds for one call.
            func.set_flags(copy, func.flags(copy) - Flags::CAN_MOVE);
            connect(func, copy, &next);
            // A call that became an invoke now ends its block.
            let copy =
                if func.has_inst(copy) { Some(copy) } else { func.terminator(block).filter(|_| is_call) };
            pairs.extend(copy.map(|copy| (original, copy)));
        }
    }
    pairs.reverse();
    pairs
}

/// Gives the callee the copies that its `byval` parameters stand for, and returns them.
fn copy_byval_args(func: &mut Function, call: Inst, declared: &Callable, args: &mut [Value]) -> Vec<Value> {
    let mut copies = Vec::new();
    for (arg, param) in args.iter_mut().zip(&declared.params) {
        let Some(size) = param.byval else { continue };
        let bytes = func.int(func.offset_type(), size.into());
        let mut b = func.before(call);
        let alloca = b.inst(
            Op::Alloca(Access::new(size as u32, param.copy_align())),
            Flags::empty(),
            &[],
            &[Type::Ptr],
        );
        let copy = b.func().result(alloca);
        b.inst(Op::LifetimeStart, Flags::empty(), &[copy], &[]);
        b.inst(Op::MemCopy, Flags::empty(), &[copy, *arg, bytes], &[]);
        move_to_entry(func, alloca);
        copies.push(copy);
        *arg = copy;
    }
    copies
}

fn move_to_entry(func: &mut Function, alloca: Inst) {
    if let Some(first) = func.first_inst(func.entry()).filter(|&first| first != alloca) {
        func.move_before(alloca, first);
    }
}

/// Removes the call, and leaves its block without a terminator.
fn cut_out(func: &mut Function, call: Inst) -> Continuations {
    let block = func.block_of(call);
    let results: Vec<Value> = func.results(call).collect();
    let next = if let (Op::Invoke(_, handlers), &[normal, unwind]) = (func.op(call), func.outgoing(block)) {
        let (values, exception) = results.split_at(results.len() - 1);
        Continuations {
            returned: receive(func, normal, values),
            unwound: Some((receive(func, unwind, exception), handlers)),
        }
    } else {
        let returned = func.split_block(func.next_inst(call).expect("a call is no terminator"));
        take_as_params(func, returned, &results);
        func.remove_inst(call);
        Continuations { returned, unwound: None }
    };
    func.remove_inst(func.terminator(block).expect("it ends in the invoke or in the new jump"));
    next
}

/// A block that takes `results` as parameters and goes where `edge` does.
fn receive(func: &mut Function, edge: Edge, results: &[Value]) -> Block {
    let block = func.add_block();
    let (target, args) = (func.target(edge), func.edge_args(edge).to_vec());
    func.at_end(block).jump(target, &args);
    take_as_params(func, block, results);
    block
}

fn take_as_params(func: &mut Function, block: Block, results: &[Value]) {
    for &result in results {
        let param = func.add_param(block, func.ty(result));
        func.copy_value_name(result, param);
        func.replace_uses(result, param);
    }
}

/// Adapts a copied instruction that returns, unwinds or calls to its place in the caller.
fn connect(func: &mut Function, inst: Inst, next: &Continuations) {
    let op = func.op(inst);
    if op.is_call() {
        func.set_flags(inst, func.flags(inst) - Flags::TAIL - Flags::MUST_TAIL);
    }
    match (op, next.unwound) {
        (Op::Return, _) => jump_with_operands(func, inst, next.returned),
        (Op::Resume, Some((unwound, _))) => jump_with_operands(func, inst, unwound),
        (Op::Invoke(effects, inner), Some((_, outer))) => {
            let handlers = concatenate(func, func.chain_items(inner).collect(), Some(outer));
            func.set_op(inst, Op::Invoke(effects, handlers));
        }
        (Op::Call(effects), Some((unwound, handlers))) if effects.contains(Effects::MAY_UNWIND) => {
            let (block, args, flags, notes) =
                (func.block_of(inst), func.args(inst).to_vec(), func.flags(inst), func.notes(inst));
            let types: Vec<Type> = func
                .results(inst)
                .chain(func.params(unwound).iter().copied())
                .map(|value| func.ty(value))
                .collect();
            let Continuations { returned, .. } = cut_out(func, inst);
            let invoke =
                func.at_end(block).annotated(notes).inst(Op::Invoke(effects, handlers), flags, &args, &types);
            let results: Vec<Value> = func.results(invoke).collect();
            let (values, exception) = results.split_at(results.len() - 1);
            func.add_edge(block, returned, values);
            func.add_edge(block, unwound, exception);
        }
        _ => {}
    }
}

fn jump_with_operands(func: &mut Function, inst: Inst, target: Block) {
    let args = func.args(inst).to_vec();
    func.before(inst).jump(target, &args);
}
