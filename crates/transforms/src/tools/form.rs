//! The form in which passes see loops.
//!
//! ```text
//!   preheader        ends in a jump, the only edge into the loop
//!       |
//!    header <--+
//!      ...     |     the only back edge
//!     latch ---+
//!       | (x)        a value of the loop is used outside only as the argument of an exit edge
//!    exit(x')        all edges into an exit block come from the loop
//! ```

use super::prune::drop_trivial_params;
use super::ssa::Variable;
use loopwright_cfg::DomTree;
use loopwright_ir::{Block, Edge, Function, LoopHints, Op, Type, Use, Value};
use loopwright_loops::{Loop, LoopForest};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Whether `edge` is the only edge of its source, with nothing else to its terminator.
pub fn is_jump(func: &Function, edge: Edge) -> bool {
    func.terminator(func.source(edge)).is_some_and(|inst| func.op(inst) == Op::Jump)
}

/// Gives the loops their preheaders, single back edges and dedicated exits.
pub fn simplify_loops(func: &mut Function, loops: &LoopForest<Block>) {
    for block in func.blocks().collect::<Vec<_>>() {
        let header_of = loops.loop_with_header(block);
        if header_of.is_none() {
            // Hints must not outlive their loop, or another loop could come to own them.
            *func.loop_hints_mut(block) = LoopHints::default();
            let leaves_loop = |&edge: &Edge| {
                loops.innermost(func.source(edge)).is_some_and(|lp| !loops.contains(lp, block))
            };
            if func.incoming(block).len() < 2 || !func.incoming(block).iter().any(leaves_loop) {
                continue;
            }
        }
        let is_back_edge =
            |func: &Function, edge| header_of.is_some_and(|lp| loops.contains(lp, func.source(edge)));
        let (back, entering): (Vec<Edge>, Vec<Edge>) =
            func.incoming(block).iter().partition(|&&edge| is_back_edge(func, edge));
        if header_of.is_none() {
            dedicate_exits(func, loops, block, &entering);
            continue;
        }
        let has_preheader = matches!(entering[..], [edge] if is_jump(func, edge));
        for (edges, is_in_form) in [(&entering, has_preheader), (&back, back.len() == 1)] {
            if !is_in_form {
                gather(func, block, edges);
            }
            dedicate_exits(func, loops, block, edges);
        }
    }
}

/// Gives a block of their own to those `edges` that leave the same loop, unless no other edge leads where
/// they do. They used to lead to `origin`, which `loops` knows.
fn dedicate_exits(func: &mut Function, loops: &LoopForest<Block>, origin: Block, edges: &[Edge]) {
    let left = |edge: Edge| loops.innermost(func.source(edge)).filter(|&lp| !loops.contains(lp, origin));
    let mut exits: Vec<(Loop, Edge)> = edges.iter().filter_map(|&edge| Some((left(edge)?, edge))).collect();
    exits.sort_unstable();
    for group in exits.chunk_by(|a, b| a.0 == b.0) {
        let target = func.target(group[0].1);
        if group.len() < func.incoming(target).len() {
            gather(func, target, &group.iter().map(|&(_, edge)| edge).collect::<Vec<_>>());
        }
    }
}

fn gather(func: &mut Function, target: Block, edges: &[Edge]) {
    if !edges.iter().any(|&edge| func.is_fixed(edge)) {
        let block = func.gather_edges(target, edges);
        drop_trivial_params(func, block);
    }
}

/// Routes each value that is used outside its loop through parameters of the exit blocks.
pub fn close_loops(func: &mut Function, dom: &DomTree<Block>, loops: &LoopForest<Block>) {
    let mut work: Vec<(Value, Loop)> = Vec::new();
    for &block in loops.roots().flat_map(|root| loops.blocks(root)) {
        let Some(lp) = loops.innermost(block) else { continue };
        let values =
            func.params(block).iter().copied().chain(func.insts(block).flat_map(|inst| func.results(inst)));
        work.extend(
            values
                .filter(|&value| outside_uses(func, loops, lp, value).next().is_some())
                .map(|value| (value, lp)),
        );
    }
    work.reverse();
    let mut exits_of: FxHashMap<Loop, Vec<Block>> = FxHashMap::default();
    let mut variable = Variable::default();
    while let Some((value, lp)) = work.pop() {
        let uses: SmallVec<[Use; 4]> = outside_uses(func, loops, lp, value).collect();
        let Some(home) = func.def_block(value).filter(|_| !uses.is_empty() && func.ty(value) != Type::Token)
        else {
            continue;
        };
        let exits = exits_of.entry(lp).or_insert_with(|| loops.exit_blocks(func, lp));
        // The value arrives at an exit block that has other predecessors only if an indirect jump is in play.
        // No pass touches such a loop.
        if exits
            .iter()
            .any(|&exit| func.incoming(exit).iter().any(|&edge| !loops.contains(lp, func.source(edge))))
        {
            work.extend(loops.parent(lp).map(|outer| (value, outer)));
            continue;
        }
        let exits: SmallVec<[Block; 4]> =
            exits.iter().copied().filter(|&exit| dom.dominates(home, exit)).collect();
        let dominating = |func: &Function, site| {
            exits.iter().copied().find(|&exit| dom.dominates(exit, func.use_block(site)))
        };
        let mut added = Vec::new();
        if uses.iter().all(|&site| dominating(func, site).is_some()) {
            for site in uses {
                let Some(exit) = dominating(func, site) else { continue };
                let param = exit_param(func, exit, value, &mut added);
                func.set_use(site, param);
            }
        } else {
            variable.reset(func.ty(value));
            for &exit in &exits {
                variable.define(exit, exit_param(func, exit, value, &mut added));
            }
            variable.rewrite(func, &uses);
            added.extend(variable.added_params());
        }
        work.extend(
            added.into_iter().filter_map(|param| Some((param, loops.innermost(func.def_block(param)?)?))),
        );
    }
}

fn outside_uses(
    func: &Function,
    loops: &LoopForest<Block>,
    lp: Loop,
    value: Value,
) -> impl Iterator<Item = Use> {
    let home = func.def_block(value);
    let is_outside = move |block| Some(block) != home && !loops.contains(lp, block);
    func.uses(value).filter(move |&site| is_outside(func.use_block(site)))
}

/// The parameter by which `value` arrives in `exit`, which is added if there is none.
fn exit_param(func: &mut Function, exit: Block, value: Value, touched: &mut Vec<Value>) -> Value {
    let carries = |index: usize| func.incoming(exit).iter().all(|&edge| func.edge_args(edge)[index] == value);
    let existing = func.uses(value).take(16).find_map(|site| match site {
        Use::Argument(edge, index) if func.target(edge) == exit && carries(index) => {
            Some(func.params(exit)[index])
        }
        _ => None,
    });
    let param = existing.unwrap_or_else(|| {
        let param = func.add_param(exit, func.ty(value));
        func.copy_value_name(value, param);
        for position in 0..func.incoming(exit).len() {
            func.push_edge_arg(func.incoming(exit)[position], value);
        }
        param
    });
    touched.push(param);
    param
}
