//! Terminators that decide nothing, and blocks that need not exist.

use super::algebra::negated;
use super::effects::call_effects;
use super::{Headers, three_way};
use crate::tools::fold::taken_edge;
use crate::tools::form::is_jump;
use loopwright_ir::{
    Block, Edge, Effects, Flags, Function, Globals, Inst, IntPred, Op, Type, Value, ValueDef,
};
use smallvec::SmallVec;

pub fn fold_terminator(func: &mut Function, globals: &Globals, block: Block, inst: Inst) {
    if let Some(taken) = taken_edge(func, inst) {
        return func.keep_only_edge(func.outgoing(block)[taken]);
    }
    match (func.op(inst), func.outgoing(block)) {
        (Op::Branch, &[a, b]) if are_alike(func, a, b) || is_impossible(func, b) => func.keep_only_edge(a),
        (Op::Branch, &[a, b]) if is_impossible(func, a) => func.keep_only_edge(b),
        (Op::Branch, _) => {
            if let Some(plain) = negated(func, func.args(inst)[0]) {
                func.set_arg(inst, 0, plain);
                func.swap_edges(block);
            }
        }
        (Op::Switch, _) => {
            three_way::to_branches(func, block, inst).unwrap_or_else(|| prune_switch(func, block, inst))
        }
        (Op::Invoke(effects, handlers), &[normal, _]) => match call_effects(func, globals, inst, effects) {
            refined if !refined.contains(Effects::MAY_UNWIND) => invoke_to_call(func, inst, refined, normal),
            refined if refined != effects => func.set_op(inst, Op::Invoke(refined, handlers)),
            _ => {}
        },
        _ => {}
    }
}

fn are_alike(func: &Function, a: Edge, b: Edge) -> bool {
    func.target(a) == func.target(b) && func.edge_args(a) == func.edge_args(b)
}

/// Whether taking `edge` is undefined at once.
fn is_impossible(func: &Function, edge: Edge) -> bool {
    func.first_inst(func.target(edge)).is_some_and(|inst| func.op(inst) == Op::Unreachable)
}

/// Drops the cases that act as the default does, and turns what has two outcomes into a branch.
fn prune_switch(func: &mut Function, block: Block, inst: Inst) {
    let default = func.outgoing(block)[0];
    let is_redundant = |&edge: &Edge| edge != default && are_alike(func, edge, default);
    if func.outgoing(block).iter().any(is_redundant) {
        let redundant: Vec<bool> = func.outgoing(block).iter().map(is_redundant).collect();
        let args: Vec<Value> =
            func.args(inst).iter().zip(&redundant).filter(|(_, gone)| !**gone).map(|(&arg, _)| arg).collect();
        let mut redundant = redundant.into_iter();
        func.remove_edges(block, |_| redundant.next() == Some(true));
        func.set_args(inst, &args);
    }
    match (func.args(inst), func.outgoing(block)) {
        (_, &[only]) => func.keep_only_edge(only),
        (&[subject, case, ..], edges)
            if edges.len() == 2 || edges.len() == 3 && is_impossible(func, default) =>
        {
            let is_dropped = edges.len() == 3;
            let matches = func.before(inst).icmp(IntPred::Eq, subject, case);
            func.set_op(inst, Op::Branch);
            func.set_args(inst, &[matches]);
            func.notes_mut(inst).kept = None;
            if is_dropped { func.remove_edges(block, |edge| edge == default) } else { func.swap_edges(block) }
        }
        _ => {}
    }
}

fn invoke_to_call(func: &mut Function, invoke: Inst, effects: Effects, normal: Edge) {
    let mut types: SmallVec<[Type; 2]> = func.results(invoke).map(|result| func.ty(result)).collect();
    types.pop();
    let (args, flags, notes) = (func.args(invoke).to_vec(), func.flags(invoke), func.notes(invoke));
    let call =
        func.before(invoke).annotated(notes).inst(Op::Call(effects), flags - Flags::TAIL, &args, &types);
    func.results(invoke).zip(func.results(call)).for_each(|(old, new)| func.replace_uses(old, new));
    let (target, args) = (func.target(normal), func.edge_args(normal).to_vec());
    func.before(invoke).jump(target, &args);
}

/// Merges the blocks that only `block` jumps to into it, and bypasses it if it is empty. Returns whether
/// that leaves something new to fold.
pub fn tidy(func: &mut Function, block: Block, headers: &Headers<'_>) -> bool {
    let mut again = false;
    while func.has_block(block)
        && let &[edge] = func.outgoing(block)
        && is_jump(func, edge)
        && !headers.contains(func.target(edge))
    {
        let next = func.target(edge);
        again |= !func.params(next).is_empty() && func.incoming(next).len() == 1;
        if func.incoming(next).len() > 1 || func.is_address_taken(next) {
            return bypass_row(func, block, headers) || again;
        }
        func.merge_blocks(edge);
    }
    again
}

/// Bypasses `block` and the empty blocks after it, the last first, so that each edge moves once.
fn bypass_row(func: &mut Function, block: Block, headers: &Headers<'_>) -> bool {
    let first = way_past(func, block, headers);
    let row = std::iter::successors(first, |&edge| way_past(func, func.target(edge), headers));
    let row: SmallVec<[Edge; 4]> = row.collect();
    row.into_iter().rfold(false, |again, onward| bypass(func, func.source(onward), onward) || again)
}

/// The jump that is all there is to `block`, if the edges into the block can take its place.
fn way_past(func: &Function, block: Block, headers: &Headers<'_>) -> Option<Edge> {
    let &[onward] = func.outgoing(block) else { return None };
    let is_local = |&param: &Value| func.uses(param).all(|site| func.use_block(site) == block);
    let must_stay = func.first_inst(block) != func.terminator(block)
        || !is_jump(func, onward)
        || block == func.entry()
        || headers.contains(block)
        || headers.contains(func.target(onward))
        || headers.is_kept_exit(func, block)
        || func.is_address_taken(block)
        || func.is_cold(block) && !func.is_cold(func.target(onward))
        || func.incoming(block).iter().any(|&edge| func.is_fixed(edge))
        || !func.params(block).iter().all(is_local);
    (!must_stay).then_some(onward)
}

/// Leads the edges into a block that only jumps on straight to its target. Returns whether a terminator
/// may now have two edges to one block, or a constant may now decide the target's branch.
fn bypass(func: &mut Function, block: Block, onward: Edge) -> bool {
    let (target, mut again) = (func.target(onward), false);
    while let Some(&edge) = func.incoming(block).last() {
        let through = |&arg: &Value| match func.def(arg) {
            ValueDef::Param(owner, index) if owner == block => func.edge_args(edge)[index],
            _ => arg,
        };
        let args: SmallVec<[Value; 8]> = func.edge_args(onward).iter().map(through).collect();
        let siblings = func.outgoing(func.source(edge));
        again |= siblings.len() > 2 || siblings.iter().any(|&other| func.target(other) == target);
        again |= !func.params(block).is_empty() && args.iter().any(|&arg| func.is_constant(arg));
        func.redirect(edge, target, &args);
    }
    func.remove_block(block);
    again
}
