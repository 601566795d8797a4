//! Invariant exits that need no copy of the loop.
//!
//! ```text
//!      pre                    pre: br c ----+
//!       |                        |          |
//!   head: br c <-+ --+         head <-+     |
//!       |        |   |   =>      |    |     |
//!     body ------+   |         body --+     |
//!     exit(x) <------+         exit(x) <----+
//! ```
//! The first iteration reaches the test without a side effect, and leaves there or never will. So the exit's
//! arguments are those of the first iteration, and a branch on poison was undefined already. A part of a
//! condition is frozen, since the whole may be defined where the part is not.

use super::conditions::{deciding_parts, hoist, is_hoistable, needs_freeze};
use crate::driver::LoopView;
use crate::passes::restructure::specialize::{Knowledge, retain_cases};
use crate::tools::body::LoopBody;
use crate::tools::clone::keep_scope_declarations;
use crate::tools::fold::taken_edge;

use loopwright_ir::{Block, Edge, Effects, Flags, Function, Inst, Op, Type, Value, ValueDef};
use rustc_hash::FxHashSet;

/// A test that moves ahead of the loop.
pub enum Exit {
    /// `edge` is taken if `condition` is `leaves_if`.
    Branch { edge: Edge, condition: Value, leaves_if: bool, is_whole: bool, freeze: bool },
    /// `leaves` tells which edges of the switch move.
    Switch { switch: Inst, leaves: Vec<bool> },
}

/// The invariant exits on the path that every first iteration starts with, in their order.
pub fn find(view: &LoopView<'_>, body: &LoopBody) -> Vec<Exit> {
    let func = view.func;
    let is_quiet = |inst| {
        let effects = func.effects(inst);
        // A token is no exit argument, so code after the loop may use it directly.
        let yields_token = func.results(inst).any(|result| func.ty(result) == Type::Token);
        !effects.has_side_effects() && !effects.contains(Effects::CONVERGENT) && !yields_token
    };
    let (mut exits, mut seen) = (Vec::new(), FxHashSet::default());
    let mut next = Some(body.header());
    while let Some(block) =
        next.filter(|&block| body.contains(block) && seen.insert(block) && func.insts(block).all(is_quiet))
    {
        next = pass_through(view, body, block, &mut exits).map(|edge| func.target(edge));
    }
    exits
}

/// Collects the invariant exits of `block`, and returns the edge that is sure to be taken without them.
fn pass_through(view: &LoopView<'_>, body: &LoopBody, block: Block, exits: &mut Vec<Exit>) -> Option<Edge> {
    let func = view.func;
    let (inst, edges) = (func.terminator(block)?, func.outgoing(block));
    let is_known_ahead = |&arg: &Value| body.is_invariant(func, arg) || entry_value(func, body, arg) != arg;
    let can_move =
        |&edge: &Edge| !body.contains(func.target(edge)) && func.edge_args(edge).iter().all(is_known_ahead);
    match (func.op(inst), func.args(inst)) {
        (Op::Jump, _) => Some(edges[0]),
        _ if let Some(taken) = taken_edge(func, inst) => Some(edges[taken]),
        (Op::Branch, &[whole]) => {
            let at = edges.iter().position(can_move)?;
            let parts = deciding_parts(func, body, whole, at == 0);
            exits.extend(parts.iter().map(|&condition| Exit::Branch {
                edge: edges[at],
                condition,
                leaves_if: at == 0,
                is_whole: condition == whole,
                freeze: condition != whole && needs_freeze(view, body, condition),
            }));
            parts.contains(&whole).then_some(edges[1 - at])
        }
        (Op::Switch, &[subject, ..]) if edges.iter().any(can_move) && is_hoistable(func, body, subject) => {
            exits.push(Exit::Switch { switch: inst, leaves: edges.iter().map(can_move).collect() });
            let mut staying = edges.iter().filter(|edge| !can_move(edge));
            staying.next().copied().filter(|_| staying.next().is_none())
        }
        _ => None,
    }
}

/// What a parameter of the header starts as; any other value is itself.
fn entry_value(func: &Function, body: &LoopBody, value: Value) -> Value {
    match func.def(value) {
        ValueDef::Param(block, index) if block == body.header() => func.edge_args(body.entry)[index],
        _ => value,
    }
}

pub fn apply(func: &mut Function, body: &LoopBody, exits: &[Exit]) {
    let mut knowledge = Knowledge::default();
    // Code after the loop may name its scopes, and the moved exits pass none of its declarations.
    keep_scope_declarations(func, &body.blocks, body.preheader(func));
    for exit in exits {
        match *exit {
            Exit::Branch { edge, condition, leaves_if, is_whole, freeze } => {
                let condition = hoist(func, body, condition);
                let tested =
                    if freeze { func.at_end(body.preheader(func)).freeze(condition) } else { condition };
                let originals = func.outgoing(func.source(edge)).to_vec();
                let test =
                    test_ahead(func, body, Op::Branch, &[tested], &originals, &[leaves_if, !leaves_if]);
                if !is_whole {
                    func.outgoing(test).to_vec().into_iter().for_each(|edge| func.set_weight(edge, None));
                }
                knowledge.learn_condition(func, condition, !leaves_if);
            }
            Exit::Switch { switch, ref leaves } => move_cases(func, body, switch, leaves, &mut knowledge),
        }
    }
    knowledge.specialize(func, &body.blocks);
}

fn move_cases(
    func: &mut Function,
    body: &LoopBody,
    switch: Inst,
    leaves: &[bool],
    knowledge: &mut Knowledge,
) {
    let (args, edges) = (func.args(switch).to_vec(), func.outgoing(func.block_of(switch)).to_vec());
    let subject = hoist(func, body, args[0]);
    test_ahead(func, body, Op::Switch, &args, &edges, leaves);
    for at in (1..args.len()).filter(|&at| leaves[at]) {
        knowledge.learn_unequal(subject, args[at]);
    }
    // The default cannot be removed, so it takes over from a case that stays.
    if let Some(heir @ 1..) = leaves.iter().position(|&leaves| !leaves) {
        let (target, passed) = (func.target(edges[heir]), func.edge_args(edges[heir]).to_vec());
        func.redirect(edges[0], target, &passed);
        func.set_weight(edges[0], func.weight(edges[heir]));
        retain_cases(func, switch, |case| case != args[heir]);
    }
}

/// Puts a terminator like that of `originals` ahead of the loop, and returns its block. The edges that
/// `leaves` marks skip the loop, and the others lead on to it.
fn test_ahead(
    func: &mut Function,
    body: &LoopBody,
    op: Op,
    args: &[Value],
    originals: &[Edge],
    leaves: &[bool],
) -> Block {
    let test = body.preheader(func);
    let preheader = func.split_block(func.terminator(test).expect("a preheader ends in a jump"));
    let notes = func.terminator(func.source(originals[0])).map(|inst| func.notes(inst)).unwrap_or_default();
    func.at_end(test).located(notes).inst(op, Flags::empty(), args, &[]);
    for (&original, &leaves) in originals.iter().zip(leaves) {
        let edge = if leaves {
            let args: Vec<_> =
                func.edge_args(original).iter().map(|&arg| entry_value(func, body, arg)).collect();
            func.add_edge(test, func.target(original), &args)
        } else {
            func.add_edge(test, preheader, &[])
        };
        func.set_weight(edge, func.weight(original));
    }
    test
}
