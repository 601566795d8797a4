//! Jump threading: an edge whose constant argument decides the next branch gets its own copy of that block.
//!
//! Front ends write `a && b`, scope exits and returned flags as a parameter that is tested at once.

use crate::tools::clone::Cloner;
use crate::tools::fold::taken_edge;
use crate::tools::ssa::Variable;
use loopwright_ir::{Block, CastOp, Constant, Edge, Function, Inst, Op, Type, Use, Value, ValueDef};
use smallvec::SmallVec;

/// The most instructions that are copied for one edge, the terminator included.
const MAX_COPIED: usize = 6;
/// The most values whose uses are repaired, each at the cost of its live range.
const MAX_REPAIRED: usize = 12;

/// The blocks that the repairs of one round may visit, in a function with this many. Live ranges can each
/// span the function, and without a limit the work would be quadratic.
pub fn effort(blocks: usize) -> usize {
    2000 + 8 * blocks
}

/// Threads what it can of the edges into `block`, which is no loop header. Repairs take from `effort`.
pub fn constant_edges(func: &mut Function, block: Block, effort: &mut usize) {
    let Some(terminator) =
        func.terminator(block).filter(|&inst| matches!(func.op(inst), Op::Branch | Op::Switch))
    else {
        return;
    };
    let Some(index) = deciding_param(func, block, func.args(terminator)[0]) else { return };
    let insts: SmallVec<[Inst; 8]> = func.insts(block).take(MAX_COPIED + 1).collect();
    let is_cheap = |&inst: &Inst| {
        func.effects(inst).is_pure() || matches!(func.op(inst), Op::LifetimeEnd | Op::DeclareScope(_))
    };
    if insts.len() > MAX_COPIED || !insts.iter().all(is_cheap) || func.is_address_taken(block) {
        return;
    }
    let decides =
        |&edge: &Edge| matches!(func.as_constant(func.edge_args(edge)[index]), Some(Constant::Bits(_)));
    let edges: Vec<Edge> =
        func.incoming(block).iter().copied().filter(|edge| decides(edge) && !func.is_fixed(*edge)).collect();
    let defined = func.params(block).iter().copied().chain(insts.iter().flat_map(|&inst| func.results(inst)));
    let escaping: Vec<Value> =
        defined.filter(|&value| outside_uses(func, block, value).next().is_some()).collect();
    if edges.is_empty()
        || func.incoming(block).len() == 1
        || escaping.len() > if *effort > 0 { MAX_REPAIRED } else { 0 }
        || escaping.iter().any(|&value| func.ty(value) == Type::Token)
    {
        return;
    }
    let copies: Vec<(Block, Vec<Value>)> =
        edges.into_iter().map(|edge| copy_for_edge(func, edge, &insts, &escaping)).collect();
    if func.incoming(block).is_empty() {
        func.at_end(block).unreachable();
    }
    let mut variable = Variable::default();
    for (position, &value) in escaping.iter().enumerate() {
        variable.reset(func.ty(value));
        variable.define(block, value);
        copies.iter().for_each(|(copy, values)| variable.define(*copy, values[position]));
        let uses: Vec<Use> = outside_uses(func, block, value).collect();
        variable.rewrite(func, &uses);
        *effort = effort.saturating_sub(variable.effort());
    }
}

fn outside_uses(func: &Function, block: Block, value: Value) -> impl Iterator<Item = Use> {
    func.uses(value).filter(move |&site| func.use_block(site) != block)
}

/// The parameter of `block` that alone decides `subject`: itself, or one that it truncates or compares
/// with a constant.
fn deciding_param(func: &Function, block: Block, subject: Value) -> Option<usize> {
    let param = match func.def_op(subject) {
        Some((Op::ICmp(_), &[a, b])) if matches!(func.as_constant(b), Some(Constant::Bits(_))) => a,
        Some((Op::Cast(CastOp::Trunc), &[a])) => a,
        _ => subject,
    };
    let ValueDef::Param(owner, index) = func.def(param) else { return None };
    (owner == block && func.def_block(subject) == Some(block)).then_some(index)
}

/// Gives `edge` a folded copy of its target. Returns the copy, and what stands for `escaping` in it.
fn copy_for_edge(func: &mut Function, edge: Edge, insts: &[Inst], escaping: &[Value]) -> (Block, Vec<Value>) {
    let block = func.target(edge);
    let copy = func.split_edge(edge);
    let mut cloner = Cloner::folding();
    for index in 0..func.params(block).len() {
        let arg = func.edge_args(edge)[index];
        cloner.bind(
            func.params(block)[index],
            if func.is_constant(arg) { arg } else { func.params(copy)[index] },
        );
    }
    let terminator = insts.iter().fold(None, |_, &inst| cloner.inst(func, inst, copy));
    let taken = terminator.and_then(|inst| taken_edge(func, inst));
    for position in 0..func.outgoing(block).len() {
        let onward = func.outgoing(block)[position];
        if taken.is_none_or(|taken| taken == position) {
            let args: Vec<Value> =
                func.edge_args(onward).to_vec().into_iter().map(|arg| cloner.value(func, arg)).collect();
            let new = func.add_edge(copy, func.target(onward), &args);
            if taken.is_some() {
                func.keep_only_edge(new);
            }
        }
    }
    (copy, escaping.iter().map(|&value| cloner.value(func, value)).collect())
}
