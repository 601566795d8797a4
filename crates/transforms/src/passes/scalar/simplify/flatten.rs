//! If-conversion: a branch around a few harmless instructions becomes selects.

use super::Headers;
use crate::Target;
use crate::tools::cost;
use crate::tools::form::is_jump;
use crate::tools::known::is_harmless;
use crate::tools::prune::drop_trivial_params;
use loopwright_ir::{BinOp, Block, Edge, Function, Op, UnOp, Value};
use smallvec::SmallVec;

pub fn to_selects(func: &mut Function, block: Block, headers: &Headers<'_>, target: &Target) {
    let Some(branch) = func.terminator(block).filter(|&inst| func.op(inst) == Op::Branch) else { return };
    let &[first, second] = func.outgoing(block) else { return };
    let (max_speculated, max_selects) = target.speculation();
    let [(if_true, true_cost), (if_false, false_cost)] =
        [first, second].map(|edge| look_through(func, edge, headers, max_speculated));
    let join = func.target(if_true);
    if join != func.target(if_false) || true_cost + false_cost > max_speculated {
        return;
    }
    let pairs = func.edge_args(if_true).iter().zip(func.edge_args(if_false)).map(|(&a, &b)| (a, b));
    let pairs: SmallVec<[(Value, Value); 8]> = pairs.collect();
    let weights =
        func.weight(first).zip(func.weight(second)).map(|(a, b)| (u64::from(a.min(b)), u64::from(a.max(b))));
    let is_selectable = |&(a, b): &(Value, Value)| a == b || func.ty(a).bits(func.pointer_bits()).is_some();
    if pairs.iter().filter(|(a, b)| a != b).count() > max_selects
        || !pairs.iter().all(is_selectable)
        || weights.is_some_and(|(rare, often)| rare * target.predictable_ratio() < often)
    {
        return;
    }
    let sides: SmallVec<[Block; 2]> =
        [if_true, if_false].iter().map(|&edge| func.source(edge)).filter(|&side| side != block).collect();
    for &side in &sides {
        drop_trivial_params(func, side);
        while let Some(inst) = func.first_inst(side).filter(|&inst| !func.op(inst).is_terminator()) {
            func.move_before(inst, branch);
            *func.notes_mut(inst) = func.notes(inst).speculated();
        }
    }
    let condition = func.args(branch)[0];
    let mut b = func.before(branch);
    let args: SmallVec<[Value; 8]> =
        pairs.into_iter().map(|(x, y)| if x == y { x } else { b.select(condition, x, y) }).collect();
    let edge = b.jump(join, &args);
    sides.into_iter().for_each(|side| func.remove_block(side));
    // A short join may let the branch around this one be flattened too. A long one waits for the next round,
    // or a row of branches would move the same instructions once for each.
    let is_short = func.insts(join).nth(2 * max_speculated).is_none();
    if is_short && func.incoming(join).len() == 1 && !headers.contains(join) && !func.is_address_taken(join) {
        func.merge_blocks(edge);
    }
}

/// The edge out of the block that `edge` alone enters and its cost, if all of it can run unconditionally;
/// else `edge` itself.
fn look_through(func: &Function, edge: Edge, headers: &Headers<'_>, max_speculated: usize) -> (Edge, usize) {
    let side = func.target(edge);
    let is_quick = |op: Op| {
        !matches!(
            op,
            Op::Binary(BinOp::FDiv | BinOp::FRem) | Op::Unary(UnOp::Sqrt) | Op::Opaque(..) | Op::Call(_)
        )
    };
    match (func.incoming(side), func.outgoing(side)) {
        ([_], &[onward])
            if is_jump(func, onward)
                && !(headers.contains(side)
                    || func.is_address_taken(side)
                    || func.is_cold(side) != func.is_cold(func.source(edge)))
                && func.insts(side).nth(3 * max_speculated).is_none()
                && func.insts(side).all(|inst| is_harmless(func, inst) && is_quick(func.op(inst))) =>
        {
            (onward, cost::of_block(func, side))
        }
        _ => (edge, 0),
    }
}
