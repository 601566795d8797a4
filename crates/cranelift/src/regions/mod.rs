//! Optimizes single nests, and leaves the rest of the function as it is.
//!
//! ```text
//!   function ──choose──> nest ──outline──> a small function ──optimize──> splice, if it has gained
//! ```
//! Code over a linear memory comes from a compiler that has optimized it already, in functions that may be huge. Only
//! a few of its loops can gain, and the passes should cost the size of those. The same serves a function that is over
//! its budget.

mod choose;
mod close;
mod copy;
mod outline;

use crate::import::Order;
use crate::{Error, Options, Outcome, Report, Scratch};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Block, Function};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_entity::EntityRef;
use loopwright_cfg::{AdjacencyGraph, DomTree, Graph};
use loopwright_loops::{Loop, LoopForest};
use outline::Outlined;

/// The blocks of a function by their numbers, with their dominators and loops.
struct Flow {
    graph: AdjacencyGraph,
    dom: DomTree<usize>,
    loops: LoopForest<usize>,
}

impl Flow {
    fn new(func: &Function, order: &Order) -> Self {
        let edges = order.blocks().iter().flat_map(|&block| {
            func.block_successors(block).map(move |target| (block.index(), target.index()))
        });
        let graph = AdjacencyGraph::with_entry(order.blocks()[0].index(), edges);
        let dom = DomTree::new(&graph);
        Self { loops: LoopForest::new(&graph, &dom), graph, dom }
    }

    /// The header first, and each block after those that dominate it.
    fn blocks(&self, lp: Loop) -> impl Iterator<Item = Block> + Clone {
        self.loops.blocks(lp).iter().map(|&block| Block::new(block))
    }

    fn header(&self, lp: Loop) -> Block {
        Block::new(self.loops.header(lp))
    }

    fn contains(&self, lp: Loop, block: Block) -> bool {
        self.loops.contains(lp, block.index())
    }

    /// The source of each edge into `block`, once.
    fn predecessors(&self, block: Block) -> Vec<Block> {
        let mut sources: Vec<Block> = self.graph.predecessors(block.index()).map(Block::new).collect();
        sources.sort_unstable();
        sources.dedup();
        sources
    }
}

/// Whether `value` is defined inside `lp`.
fn is_inside(func: &Function, flow: &Flow, lp: Loop, value: cranelift_codegen::ir::Value) -> bool {
    use cranelift_codegen::ir::ValueDef;
    let home = match func.dfg.value_def(value) {
        ValueDef::Result(inst, _) => func.layout.inst_block(inst),
        ValueDef::Param(block, _) => Some(block),
        ValueDef::Union(..) => None,
    };
    home.is_some_and(|block| flow.contains(lp, block))
}

/// Drops the block parameters that always get the same value, as Cranelift would later. They would hide from a nest
/// that two of its inputs are related.
fn without_copies(func: Function) -> Function {
    let (mut context, mut flags) = (Context::for_function(func), settings::builder());
    flags.set("enable_verifier", "false").expect("Cranelift has this setting");
    context.flowgraph();
    context.remove_constant_phis(&settings::Flags::new(flags)).expect("only the verifier can fail");
    context.func
}

/// The function with its best nests optimized, unless none has gained.
pub(crate) fn optimize(
    source: &Function,
    order: &Order,
    options: &Options,
    scratch: &mut Scratch,
) -> Result<(Option<Function>, Report), Error> {
    let (flow, mut report) = (Flow::new(source, order), Report::default());
    let nests = choose::nests(source, &flow, options);
    if nests.is_empty() {
        return Ok((None, report));
    }
    let mut func = source.clone();
    // Code that is never reached may use the values of a nest in any way.
    let unreachable = source
        .layout
        .blocks()
        .filter(|block| block.index() >= flow.graph.node_bound() || !flow.dom.is_reachable(block.index()));
    unreachable.for_each(|block| copy::remove_block(&mut func, block));
    if nests.iter().any(|&lp| flow.loops.height(lp) > 0) {
        func = without_copies(func);
    }
    func.dfg.resolve_all_aliases();
    nests.iter().for_each(|&lp| close::close(&mut func, &flow, lp));

    // The exits of an outlined nest look like calls, so it cannot tell this by itself.
    let mut warm = func.layout.blocks().filter(|&block| !func.layout.is_cold(block));
    let has_call = |block| func.layout.block_insts(block).any(|inst| func.dfg.insts[inst].opcode().is_call());
    let options = &Options { may_recur: options.may_recur && warm.any(has_call), ..options.clone() };

    let mut has_gained = false;
    for &lp in &nests {
        let Outlined { mut child, options, seams } = Outlined::new(&func, &flow, lp, options, scratch);
        let order = Order::new(&child);
        let mut own = crate::optimize_whole(&mut child, &order, &options, scratch)?;
        if !own.improved.is_empty() && crate::is_improved(&own, options.driver.decisive_pass) {
            seams.splice(&mut func, &flow, lp, &child);
            has_gained = true;
        } else {
            own.remarks.retain(|remark| remark.outcome == Outcome::Missed);
            own.improved.clear();
            own.verdicts.clear();
        }
        report.append(own);
        scratch.recycle(child);
    }
    Ok((has_gained.then_some(func), report))
}
