//! Bringing a function into the shape that LLVM demands. It is copied only if it has to change.

use crate::source::Source;
use loopwright_cfg::DomTree;
use loopwright_ir::{
    BinOp, Block, Edge, Flags, Function, Inst, Int, IntPred, LoopHints, Op, Payload, Type, Value, ValueDef,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::collections::BTreeMap;

pub(super) fn legalize<'f>(func: &'f Function, source: &Source<'_>) -> Cow<'f, Function> {
    let mut func = Cow::Borrowed(func);
    let (mut traps, mut markers, mut displaced) = (Vec::new(), Vec::new(), Vec::new());
    for inst in func.blocks().flat_map(|block| func.insts(block)) {
        match func.op(inst) {
            Op::TrapIf(_) => traps.push(inst),
            Op::Binary(kind) if kind.is_division() && func.flags(inst).contains(Flags::TRAPS) => {
                traps.push(inst)
            }
            Op::LifetimeStart | Op::LifetimeEnd => markers.push(inst),
            Op::Call(_) if func.block_of(inst) != func.entry() && belongs_in_entry(&func, source, inst) => {
                displaced.push(inst);
            }
            _ => {}
        }
    }
    for inst in displaced {
        let entry = func.entry();
        func.to_mut().move_to_end(inst, entry);
    }
    for inst in stray_markers(&func, source, &markers) {
        func.to_mut().remove_inst(inst);
    }
    // From the end, so that no instruction moves to a new block twice.
    for inst in traps.into_iter().rev() {
        expand_trap(func.to_mut(), inst);
    }
    for block in func.blocks().collect::<Vec<_>>() {
        make_landing_blocks(&mut func, block);
    }
    for block in func.blocks().collect::<Vec<_>>() {
        split_parallel_edges(&mut func, block);
        split_structure_return(&mut func, block);
    }
    func
}

/// Whether LLVM allows this call only in the entry block, which a transform may have split ahead of it.
fn belongs_in_entry(func: &Function, source: &Source<'_>, call: Inst) -> bool {
    let spelling = func.callee(call).and_then(|callee| source.spellings.get(callee.index()));
    matches!(spelling, Some(&("@llvm.localescape" | "@llvm.experimental.convergence.entry")))
        && func.args(call).iter().all(|&arg| func.def_block(arg).is_none_or(|block| block == func.entry()))
}

/// The invoke that `edge` unwinds from.
pub(super) fn unwinds_from(func: &Function, edge: Edge) -> Option<Inst> {
    let source = func.source(edge);
    func.terminator(source).filter(|&inst| func.op(inst).is_call() && func.outgoing(source)[1] == edge)
}

/// LLVM wants a block that only unwinding enters, with one list of clauses and one value for the exception.
fn make_landing_blocks(func: &mut Cow<'_, Function>, block: Block) {
    let mut groups: BTreeMap<(Vec<Payload>, _, Vec<bool>), Vec<Edge>> = BTreeMap::new();
    for &edge in func.incoming(block) {
        let Some(invoke) = unwinds_from(func, edge) else { continue };
        let Op::Invoke(_, chain) = func.op(invoke) else { continue };
        let exception = func.results(invoke).next_back().map(|exception| func.ty(exception));
        let receivers = func.edge_args(edge).iter().map(|&arg| func.is_edge_result(arg)).collect();
        groups.entry((func.chain_items(chain).collect(), exception, receivers)).or_default().push(edge);
    }
    for edges in groups.into_values() {
        if edges.len() < func.incoming(block).len() || func.is_address_taken(block) {
            func.to_mut().gather_edges(block, &edges);
        }
    }
}

/// A phi has one value for each predecessor, however many edges come from it.
fn split_parallel_edges(func: &mut Cow<'_, Function>, block: Block) {
    if func.outgoing(block).len() < 2 {
        return;
    }
    let mut first: FxHashMap<Block, Edge> = FxHashMap::default();
    let edges = func.outgoing(block).iter().copied().filter(|&edge| !func.edge_args(edge).is_empty());
    let differs = |&edge: &Edge| {
        func.edge_args(*first.entry(func.target(edge)).or_insert(edge)) != func.edge_args(edge)
    };
    for edge in edges.filter(differs).collect::<Vec<_>>() {
        func.to_mut().split_edge(edge);
    }
}

/// The structure that an invoke returns is taken apart in a block that only its return enters.
fn split_structure_return(func: &mut Cow<'_, Function>, block: Block) {
    if let Some(&edge) = func.outgoing(block).first()
        && returns_structure(func, edge).is_some()
        && func.incoming(func.target(edge)).len() > 1
    {
        func.to_mut().split_edge(edge);
    }
}

/// The invoke that returns several results along `edge`.
pub(super) fn returns_structure(func: &Function, edge: Edge) -> Option<Inst> {
    let terminator = func.terminator(func.source(edge))?;
    (func.op(terminator).is_call()
        && func.results(terminator).len() > 2
        && unwinds_from(func, edge).is_none())
    .then_some(terminator)
}

/// One terminator holds one `llvm.loop` node, so a latch of two loops with different hints is split.
/// Returns whether any was.
pub(super) fn split_shared_latches(func: &mut Cow<'_, Function>, dom: &DomTree<Block>) -> bool {
    let mut shared = Vec::new();
    for &block in dom.reverse_postorder() {
        let back_edges = func.outgoing(block).iter().filter(|&&edge| dom.dominates(func.target(edge), block));
        let hints = |&edge: &Edge| func.loop_hints(func.target(edge));
        let first = back_edges.clone().next().map(hints);
        if back_edges.clone().any(|edge| Some(hints(edge)) != first) {
            let movable = |edge: &&Edge| !func.is_fixed(**edge) && unwinds_from(func, **edge).is_none();
            shared.extend(back_edges.filter(|edge| hints(edge) != LoopHints::default()).filter(movable));
        }
    }
    for &edge in &shared {
        func.to_mut().split_edge(edge);
    }
    !shared.is_empty()
}

/// The lifetime markers that are not directly on an `alloca`, and all those of the allocas behind them.
fn stray_markers(func: &Function, source: &Source<'_>, markers: &[Inst]) -> Vec<Inst> {
    let is_alloca = |value: Value| match func.def_op(value) {
        Some((Op::Opaque(payload, _), _)) => {
            source.text(payload).is_some_and(|text| text.starts_with("alloca"))
        }
        other => matches!(other, Some((Op::Alloca(_), _))),
    };
    let mut work: Vec<Value> =
        markers.iter().map(|&inst| func.args(inst)[0]).filter(|&arg| !is_alloca(arg)).collect();
    let mut reached = FxHashSet::default();
    while let Some(value) = work.pop() {
        match func.def(value) {
            _ if func.ty(value) != Type::Ptr || !reached.insert(value) => {}
            ValueDef::Param(block, index) => {
                work.extend(func.incoming(block).iter().map(|&edge| func.edge_args(edge)[index]))
            }
            ValueDef::Result(inst, _) => work.extend(func.args(inst)),
            ValueDef::Constant | ValueDef::Detached => {}
        }
    }
    markers.iter().copied().filter(|&inst| reached.contains(&func.args(inst)[0])).collect()
}

/// Turns a conditional trap, or the one in a division, into a branch.
fn expand_trap(func: &mut Function, inst: Inst) {
    let (op, args) = (func.op(inst), func.args(inst).to_vec());
    let (condition, code) = match op {
        Op::TrapIf(code) => (args[0], code),
        _ => (division_fails(func, inst), 0),
    };
    let (head, notes) = (func.block_of(inst), func.notes(inst));
    let (rest, trap) = (func.split_block(inst), func.add_block());
    func.at_end(trap).located(notes).inst(Op::Trap(code), Flags::empty(), &[], &[]);
    func.at_end(head).inst(Op::Branch, Flags::empty(), &[condition], &[]);
    func.add_edge(head, trap, &[]);
    func.add_edge(head, rest, &[]);
    if matches!(op, Op::TrapIf(_)) {
        func.remove_inst(inst);
    }
}

/// Computes whether a trapping division traps, and makes it defined wherever it does not.
fn division_fails(func: &mut Function, inst: Inst) -> Value {
    let (op, dividend, divisor) = (func.op(inst), func.args(inst)[0], func.args(inst)[1]);
    let ty = func.ty(divisor);
    let minimum = func.int_constant(Int::signed_min(ty.int_width().unwrap_or(1)));
    let [zero, one, minus_one] = [0, 1, -1].map(|number| func.int(ty, number));
    let mut builder = func.before(inst);
    let by_zero = builder.icmp(IntPred::Eq, divisor, zero);
    if matches!(op, Op::Binary(BinOp::UDiv | BinOp::URem)) {
        return by_zero;
    }
    let by_minus_one = builder.icmp(IntPred::Eq, divisor, minus_one);
    if op == Op::Binary(BinOp::SRem) {
        let harmless = builder.select(by_minus_one, one, divisor);
        func.set_arg(inst, 1, harmless);
        return by_zero;
    }
    let of_minimum = builder.icmp(IntPred::Eq, dividend, minimum);
    let overflows = builder.binary(BinOp::And, of_minimum, by_minus_one);
    builder.binary(BinOp::Or, by_zero, overflows)
}

/// The blocks in an order that keeps each branch's first target next to it, with the unreachable ones last.
pub(super) fn layout(func: &Function) -> Vec<Block> {
    let (mut order, mut seen) = (Vec::new(), vec![false; func.block_bound()]);
    let mut stack = vec![(func.entry(), func.outgoing(func.entry()).iter())];
    seen[func.entry().index()] = true;
    while let Some((block, edges)) = stack.last_mut() {
        match edges.next_back().map(|&edge| func.target(edge)) {
            Some(next) if std::mem::replace(&mut seen[next.index()], true) => {}
            Some(next) => stack.push((next, func.outgoing(next).iter())),
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order.extend(func.blocks().filter(|block| !seen[block.index()]));
    order
}
