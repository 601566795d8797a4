//! What the induction passes share: finding and adding counters, and telling which values a loop still needs.

use crate::driver::LoopView;
use crate::tools::body::LoopBody;
use crate::tools::prune::is_needed;
use loopwright_ir::{BinOp, Edge, Flags, Function, Inst, Op, Type, Use, Value, ValueDef};
use loopwright_loops::Loop;
use loopwright_scev::{Affine, Expr};
use rustc_hash::FxHashSet;

/// A header parameter that is an affine recurrence.
#[derive(Clone, Copy)]
pub struct Counter {
    pub param: Value,
    pub expr: Expr,
    pub affine: Affine,
    pub initial: Value,
    pub next: Value,
    /// The instruction that makes `next` from `param` and an invariant, if one does it alone.
    pub increment: Option<Inst>,
}

/// The first few counters of a loop, which bounds the work on pairs of them.
pub fn counters(view: &LoopView<'_>, lp: Loop, body: &LoopBody) -> Vec<Counter> {
    let LoopView { func, scev, .. } = *view;
    let counter = |(index, &param): (usize, &Value)| {
        let expr = scev.expr(param).filter(|&expr| scev.loop_of(expr) == Some(lp))?;
        let [initial, next] = [body.entry, body.back_edge].map(|edge| func.edge_args(edge)[index]);
        let is_simple = |&inst: &Inst| {
            matches!(func.op(inst), Op::Binary(BinOp::Add | BinOp::Sub) | Op::PtrAdd)
                && matches!(*func.args(inst), [from, by] if from == param && body.is_invariant(func, by))
        };
        Some(Counter {
            param,
            expr,
            affine: scev.affine(expr, lp)?,
            initial,
            next,
            increment: func.def_inst(next).filter(is_simple),
        })
    };
    func.params(body.header()).iter().enumerate().filter_map(counter).take(32).collect()
}

/// Adds a header parameter that goes up from `start` by `step`. Returns it and its next value, which is computed
/// just before `before`.
pub fn add_counter(
    func: &mut Function,
    body: &LoopBody,
    [start, step]: [Value; 2],
    flags: Flags,
    before: Inst,
) -> [Value; 2] {
    let ty = func.ty(start);
    let param = func.add_param(body.header(), ty);
    let op = if ty == Type::Ptr { Op::PtrAdd } else { Op::Binary(BinOp::Add) };
    let next = func.before(before).value(op, flags, &[param, step], ty);
    func.push_edge_arg(body.entry, start);
    func.push_edge_arg(body.back_edge, next);
    [param, next]
}

/// The terminator that `edge` belongs to.
pub fn branch_of(func: &Function, edge: Edge) -> Inst {
    func.terminator(func.source(edge)).expect("an edge belongs to a terminator")
}

/// The two-way branch that `exit` belongs to, and the outcome that takes it.
pub fn exit_branch(func: &Function, exit: Edge) -> Option<(Inst, bool)> {
    let branch = Some(branch_of(func, exit)).filter(|&inst| func.op(inst) == Op::Branch)?;
    Some((branch, func.outgoing(func.source(exit))[0] == exit))
}

/// The values of the loop that its effects, branches and exits depend on, were it not for the `ignored` uses.
pub fn live_values(func: &Function, body: &LoopBody, ignored: impl Fn(Use) -> bool) -> FxHashSet<Value> {
    let operands = |inst| (0..func.args(inst).len()).map(move |index| Use::Operand(inst, index));
    let arguments =
        |&edge: &Edge| (0..func.edge_args(edge).len()).map(move |index| Use::Argument(edge, index));
    let needed = body.insts(func).filter(|&inst| is_needed(func, inst));
    let mut work: Vec<Use> = needed.flat_map(operands).chain(body.exits.iter().flat_map(arguments)).collect();
    let mut live = FxHashSet::default();
    while let Some(site) = work.pop() {
        let value = match site {
            Use::Operand(inst, index) => func.args(inst)[index],
            Use::Argument(edge, index) => func.edge_args(edge)[index],
        };
        if ignored(site) || body.is_invariant(func, value) || !live.insert(value) {
            continue;
        }
        match func.def(value) {
            ValueDef::Result(inst, _) => work.extend(operands(inst)),
            ValueDef::Param(block, index) => {
                work.extend(func.incoming(block).iter().map(|&edge| Use::Argument(edge, index)))
            }
            ValueDef::Constant | ValueDef::Detached => {}
        }
    }
    live
}

/// Removes what the loop computes in vain, counters that only feed themselves included.
pub fn remove_dead(func: &mut Function, body: &LoopBody) {
    let live = live_values(func, body, |_| false);
    // A token leaves the loop without an exit argument.
    if body.insts(func).any(|inst| func.results(inst).any(|result| func.ty(result) == Type::Token)) {
        return;
    }
    let dead: Vec<Inst> = body
        .insts(func)
        .filter(|&inst| !is_needed(func, inst) && !func.results(inst).any(|result| live.contains(&result)))
        .collect();
    for inst in dead {
        func.remove_inst(inst);
    }
    for &block in &body.blocks {
        func.retain_params(block, |_, param| live.contains(&param));
    }
}
