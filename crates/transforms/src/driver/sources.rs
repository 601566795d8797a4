//! Where loops and instructions came from.
//!
//! A loop of the input is named by its function and its header there. The name lives in the header's hints, so
//! whatever moves or copies a loop carries it along, and a pass that gives a copy a job adds a role.

use super::Graphs;
use crate::{Culprit, Position, SourceLoop};
use loopwright_cfg::Graph;
use loopwright_ir::{Block, Edge, Function, Inst, LoopId, LoopRole};
use loopwright_loops::Loop;

/// A remark names no more instructions than a reader would look at.
const MAX_CULPRITS: usize = 8;

/// Names every block, since finding the headers would cost an analysis. The hints of the others are cleared
/// before any pass could mistake them.
pub(super) fn name_loops(func: &mut Function) {
    let function = func.symbol();
    set_names(func, |header| Some(LoopId { function, header }));
}

/// Takes the names off again, so that writers see only the hints that the source could have given.
pub(super) fn forget_names(func: &mut Function) {
    set_names(func, |_| None);
}

fn set_names(func: &mut Function, name: impl Fn(Block) -> Option<LoopId>) {
    for block in (0..func.block_bound()).map(Block::new) {
        let hints = func.loop_hints_mut(block);
        (hints.source, hints.role) = (name(block), LoopRole::empty());
    }
}

/// The loops of a function that no pass has changed yet, each before those inside it.
pub(super) fn source_loops(func: &Function) -> Vec<SourceLoop> {
    let loops = Graphs::new(func).loops;
    let id = |lp| LoopId { function: func.symbol(), header: loops.header(lp) };
    let mut anchors = vec![Vec::new(); loops.len()];
    for (block, lp) in func.blocks().filter_map(|block| Some((block, loops.innermost(block)?))) {
        let is_anchor = |&edge: &Edge| match func.target(edge) {
            target if loops.contains(lp, target) => target == loops.header(lp),
            _ => !func.is_unlikely(edge),
        };
        let branch = func.terminator(block).filter(|_| func.outgoing(block).iter().any(is_anchor));
        anchors[lp.index()].extend(branch.map(|branch| Position::of(func, branch)));
    }
    let describe = |lp: Loop| SourceLoop {
        anchors: std::mem::take(&mut anchors[lp.index()]),
        id: id(lp),
        parent: loops.parent(lp).map(id),
        function: func.name().to_owned(),
        header: func.block_label(loops.header(lp)),
        position: loop_position(func, loops.header(lp), loops.blocks(lp)),
    };
    loops.loops().map(describe).collect()
}

/// A back edge from `body` gives the position. Unlike the header's branch, it stands for the loop statement
/// after rotation too.
pub(super) fn loop_position(func: &Function, header: Block, body: &[Block]) -> Position {
    let latches = body.iter().filter(|&&source| func.successors(source).any(|target| target == header));
    let branches = latches.chain([&header]).filter_map(|&source| func.terminator(source));
    let located = branches.chain(func.insts(header)).find(|&inst| func.notes(inst).location.is_some());
    located.or(func.terminator(header)).map(|inst| Position::of(func, inst)).unwrap_or_default()
}

pub(super) fn culprits(func: &Function, insts: Vec<Inst>) -> Vec<Culprit> {
    let describe =
        |inst| Culprit { op: func.op(inst), callee: func.callee(inst), position: Position::of(func, inst) };
    insts.into_iter().take(MAX_CULPRITS).map(describe).collect()
}
