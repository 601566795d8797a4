//! A switch on the outcome of a three-way comparison becomes two branches on plain ones, which analyses can read.

use crate::tools::form::is_jump;
use loopwright_ir::{Block, CastOp, Edge, Function, Inst, IntPred, Op, Value};

/// The ordering and its operands, if `value` is `a < b ? -1 : a > b`.
fn comparison(func: &Function, value: Value) -> Option<(IntPred, Value, Value)> {
    let (Op::Select, &[is_less, minus_one, rest]) = func.def_op(value)? else { return None };
    let (Op::Cast(CastOp::ZExt), &[is_greater]) = func.def_op(rest)? else { return None };
    let (Op::ICmp(less), &[a, b]) = func.def_op(is_less)? else { return None };
    let is_order = !less.is_equality() && !less.is_reflexive() && func.as_int(minus_one)?.is_all_ones();
    (is_order && func.def_op(is_greater)? == (Op::ICmp(less.swapped()), &[a, b])).then_some((less, a, b))
}

pub fn to_branches(func: &mut Function, block: Block, switch: Inst) -> Option<()> {
    let (&subject, cases) = func.args(switch).split_first()?;
    let (less, a, b) = comparison(func, subject)?;
    let edge = |outcome: i128| {
        let case =
            cases.iter().position(|&case| func.as_int(case).is_some_and(|case| case.signed() == outcome));
        func.outgoing(block)[case.map_or(0, |at| at + 1)]
    };
    let mut arms = [(less, edge(-1)), (IntPred::Eq, edge(0)), (less.swapped(), edge(1))];
    // Two arms that meet again are told apart last, so that they can become a `select`.
    let join = |edge: Edge| match *func.outgoing(func.target(edge)) {
        [onward] if is_jump(func, onward) && func.incoming(func.target(edge)).len() == 1 => {
            func.target(onward)
        }
        _ => func.target(edge),
    };
    let odd = (0..3).find(|at| join(arms[(at + 1) % 3].1) == join(arms[(at + 2) % 3].1));
    arms[..=odd.unwrap_or(0)].rotate_right(1);
    if arms[1].0 == IntPred::Eq {
        arms.swap(1, 2);
    }
    let [first, second, last] =
        arms.map(|(pred, edge)| (pred, func.target(edge), func.edge_args(edge).to_vec()));
    let (notes, rest) = (func.notes(switch), func.add_block());
    func.set_cold(rest, func.is_cold(block));
    for (from, (pred, target, args), otherwise) in
        [(block, &first, (rest, &[][..])), (rest, &second, (last.1, &last.2))]
    {
        let mut builder = func.at_end(from).located(notes);
        let holds = builder.icmp(*pred, a, b);
        builder.branch(holds, (*target, args), otherwise);
    }
    Some(())
}
