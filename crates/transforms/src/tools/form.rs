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
        let mut note = |value: Value| {
            let is_outside = |user: Block| user != block && !loops.contains(lp, user);
            if func.uses(value).any(|site| is_outside(func.use_block(site))) {
                work.push((value, lp));
            }
        };
        func.params(block).iter().for_each(|&param| note(param));
        func.insts(block).for_each(|inst| func.results(inst).for_each(&mut note));
    }
    work.reverse();
    let mut regions_of: FxHashMap<Loop, Regions<'_>> = FxHashMap::default();
    while let Some((value, lp)) = work.pop() {
        let uses: SmallVec<[Use; 4]> = outside_uses(func, loops, lp, value).collect();
        if uses.is_empty() || func.ty(value) == Type::Token {
            continue;
        }
        let regions = regions_of.entry(lp).or_insert_with(|| Regions::after(dom, loops, lp));
        // A parameter that lies in an outer loop, or in a later one, may have to leave that in turn.
        let params = regions.lead_out(func, value, &uses).into_iter();
        work.extend(params.filter_map(|param| Some((param, loops.innermost(func.def_block(param)?)?))));
    }
}

/// The blocks that come after a loop, divided by their topmost dominator outside it.
///
/// ```text
///    loop --> a --+           The regions start at the exits `a` and `b`, and at `join`.
///     |           v           A value that is used in `rest` gets a parameter in `join`,
///     +-----> b -> join -> rest     and so in `a` and `b`. No other block is looked at.
/// ```
/// Every path from the loop into a region passes its first block, so a value needs a parameter only there.
struct Regions<'a> {
    dom: &'a DomTree<Block>,
    loops: &'a LoopForest<Block>,
    lp: Loop,
    /// The first blocks, in the preorder of the dominator tree.
    starts: Vec<Block>,
}

impl<'a> Regions<'a> {
    fn after(dom: &'a DomTree<Block>, loops: &'a LoopForest<Block>, lp: Loop) -> Self {
        let children = loops.blocks(lp).iter().flat_map(|&block| dom.children(block));
        let mut starts: Vec<Block> = children.filter(|&child| !loops.contains(lp, child)).collect();
        starts.sort_unstable_by_key(|&start| dom.preorder_index(start));
        Self { dom, loops, lp, starts }
    }

    /// The first block of the region of `block`, which lies outside the loop and is dominated by its header.
    fn start_of(&self, block: Block) -> Block {
        let position = self.dom.preorder_index(block);
        let start = self.starts[self.starts.partition_point(|&s| self.dom.preorder_index(s) <= position) - 1];
        debug_assert!(self.dom.dominates(start, block));
        start
    }

    /// Points `uses` at parameters that receive `value`, and returns those parameters.
    fn lead_out(&self, func: &mut Function, value: Value, uses: &[Use]) -> Vec<Value> {
        let mut params = Vec::new();
        let mut by_start: FxHashMap<Block, Value> = FxHashMap::default();
        let mut without_args: Vec<Block> = Vec::new();
        let mut seen_from = |func: &mut Function, without_args: &mut Vec<Block>, block: Block| {
            if self.loops.contains(self.lp, block) {
                return value;
            }
            *by_start.entry(self.start_of(block)).or_insert_with_key(|&start| {
                let param = self.existing_param(func, start, value).unwrap_or_else(|| {
                    let param = func.add_param(start, func.ty(value));
                    func.copy_value_name(value, param);
                    without_args.push(start);
                    param
                });
                params.push(param);
                param
            })
        };
        for &site in uses {
            let param = seen_from(func, &mut without_args, func.use_block(site));
            func.set_use(site, param);
        }
        while let Some(start) = without_args.pop() {
            for position in 0..func.incoming(start).len() {
                let edge = func.incoming(start)[position];
                let arg = seen_from(func, &mut without_args, func.source(edge));
                func.push_edge_arg(edge, arg);
            }
        }
        params
    }

    /// A parameter by which `value` already arrives in `exit`, straight from the loop. A value may have
    /// thousands of uses, so only the newest are tried.
    fn existing_param(&self, func: &Function, exit: Block, value: Value) -> Option<Value> {
        let carries = |edge: Edge, index: usize| {
            func.edge_args(edge)[index] == value && self.loops.contains(self.lp, func.source(edge))
        };
        func.uses(value).take(16).find_map(|site| match site {
            Use::Argument(edge, index) if func.target(edge) == exit => {
                func.incoming(exit).iter().all(|&edge| carries(edge, index)).then(|| func.params(exit)[index])
            }
            _ => None,
        })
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
