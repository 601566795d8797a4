//! The blocks that a rolled loop would replace: an unrolled loop, and perhaps its remainder and the branches round them.
//!
//! ```text
//!   fork ──> remainder ──> loop ──> join          fork ──> loop ──> remainder ──> join
//!     └──────────────────────^                      └─────────────────^
//! ```
//! Other ways into these blocks do not matter, since only the fork is led to the rolled loop.

use crate::driver::LoopView;
use crate::passes::runtime::Debt;
use crate::passes::runtime::strips::Restart;
use crate::tools::body::LoopBody;
use loopwright_cfg::Graph;
use loopwright_ir::{Block, Edge, Function, Inst, Op, Value};
use loopwright_loops::Loop;

const MAX_BLOCKS: usize = 12;
/// The most instructions, which bounds the depth of the recursions over them too.
const MAX_SIZE: usize = 400;
/// How many dominators of a loop are tried as its fork.
const MAX_FORKS: usize = 5;

#[derive(Clone)]
pub struct Region {
    /// The nest, and the unrolled loop in it, which is one block.
    pub root: Loop,
    pub lp: Loop,
    pub body: LoopBody,
    /// The block whose terminator enters the region, and the one to which all its paths lead. Both lie outside.
    pub fork: Block,
    pub join: Block,
    /// Each after its predecessors.
    pub blocks: Vec<Block>,
    /// The checks of polls, which the test of the nest must rule out.
    pub detours: Vec<Inst>,
    /// Where the strips of the nest begin, if it has polls.
    pub restart: Option<Restart>,
}

impl Region {
    /// The loop without anything around it.
    pub fn alone(view: &LoopView<'_>, root: Loop, lp: Loop, body: LoopBody, debt: &Debt) -> Option<Self> {
        let &[exit] = &body.exits[..] else { return None };
        let (fork, join, blocks) = (body.preheader(view.func), view.func.target(exit), vec![body.header()]);
        (body.size <= MAX_SIZE).then(|| Self {
            root,
            lp,
            body,
            fork,
            join,
            blocks,
            detours: debt.detours.clone(),
            restart: debt.restart.clone(),
        })
    }

    /// The larger regions of the same loop within the nest, the smallest first.
    pub fn widened<'s>(&'s self, view: &'s LoopView<'_>) -> impl Iterator<Item = Self> + 's {
        let LoopView { func, loops, dom, .. } = *view;
        let around = loops.parent(self.lp).filter(|_| self.lp != self.root);
        let above = std::iter::successors(Some(self.fork), |&block| dom.idom(block)).take(MAX_FORKS);
        above
            .take_while(move |&block| around.is_some() && loops.innermost(block) == around)
            .filter(|&block| func.terminator(block).is_some_and(|inst| func.op(inst) == Op::Branch))
            .filter_map(|fork| self.beginning_at(view, fork))
    }

    fn beginning_at(&self, view: &LoopView<'_>, fork: Block) -> Option<Self> {
        let LoopView { func, loops, dom, .. } = *view;
        let around = loops.parent(self.lp)?;
        let (mut blocks, mut frontier, mut block) = (Vec::new(), Vec::new(), fork);
        loop {
            for target in func.successors(block).filter(|&target| target != block) {
                let is_small_loop =
                    |lp: Loop| loops.parent(lp) == Some(around) && loops.blocks(lp) == [target];
                let is_inside = loops.innermost(target).is_some_and(|lp| lp == around || is_small_loop(lp));
                (is_inside && dom.rpo_index(target) > dom.rpo_index(block)).then_some(())?;
                frontier.extend((!frontier.contains(&target)).then_some(target));
            }
            let first = (0..frontier.len()).min_by_key(|&at| dom.rpo_index(frontier[at]))?;
            block = frontier.swap_remove(first);
            if frontier.is_empty() && blocks.contains(&self.body.header()) {
                break;
            }
            (blocks.len() < MAX_BLOCKS && !func.is_address_taken(block)).then(|| blocks.push(block))?;
        }
        let region = Self { fork, join: block, blocks, ..self.clone() };
        (region.insts(func).count() <= MAX_SIZE && region.is_self_contained(func)).then_some(region)
    }

    pub fn insts<'f>(&'f self, func: &'f Function) -> impl Iterator<Item = Inst> + 'f {
        self.blocks.iter().flat_map(|&block| func.insts(block))
    }

    pub fn defines(&self, func: &Function, value: Value) -> bool {
        func.def_block(value).is_some_and(|block| self.blocks.contains(&block))
    }

    /// Whether no value of these blocks is used after them, but as an argument for the join.
    fn is_self_contained(&self, func: &Function) -> bool {
        let params = self.blocks.iter().flat_map(|&block| func.params(block)).copied();
        let mut values = params.chain(self.insts(func).flat_map(|inst| func.results(inst)));
        values.all(|value| func.uses(value).all(|site| self.blocks.contains(&func.use_block(site))))
    }

    /// The edges from the fork to the loop that go round a remainder before it.
    pub fn shortest_way_in(&self, view: &LoopView<'_>) -> Option<Vec<Edge>> {
        let LoopView { func, dom, .. } = *view;
        let mut way = vec![self.body.entry];
        while let Some(block) = way.last().map(|&edge| func.source(edge)).filter(|&block| block != self.fork)
        {
            let is_empty_arm = |&&edge: &&Edge| {
                let (source, above) = (func.source(edge), dom.idom(block));
                Some(source) == above
                    || dom.idom(source) == above
                        && func.insts(source).all(|inst| func.effects(inst).is_empty())
            };
            way.push(*func.incoming(block).iter().find(is_empty_arm).filter(|_| way.len() <= MAX_BLOCKS)?);
        }
        way.reverse();
        Some(way)
    }
}
