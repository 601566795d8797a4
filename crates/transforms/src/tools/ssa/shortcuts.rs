//! Shortcuts through a long live range.
//!
//! Different definitions meet only in the iterated dominance frontier of the blocks that have one. Any other
//! block starts with what its nearest dominator among those blocks and that frontier ends with. So a variable
//! that is live across a thousand branches, and assigned in one, costs three blocks and not a thousand.

use loopwright_cfg::{DomTree, Graph};
use loopwright_ir::{Block, Function};
use rustc_hash::FxHashSet;
use std::cell::OnceCell;

/// The dominance frontiers of a graph that does not change, worked out when they are first needed.
pub struct Frontiers<'a> {
    dom: &'a DomTree<Block>,
    index: OnceCell<JoinEdges>,
}

/// A table of all frontiers can be quadratic in the graph, so this keeps the edges and searches them.
///
/// An edge puts its target in the frontier of those dominators of its source that are at least as deep as
/// the target. Where several edges have one target, each answers only for the dominators that the edge before
/// it does not share, so a search finds each target once.
struct JoinEdges {
    /// The preorder index of each edge's source, in rising order, and its target.
    edges: Vec<(usize, Block)>,
    /// A binary tree with its root at 1. A leaf has the least depth that its edge answers for, and any other
    /// node the least of its children.
    depths: Vec<u32>,
}

impl JoinEdges {
    fn new(func: &Function, dom: &DomTree<Block>) -> Self {
        let (mut edges, mut leaves) = (Vec::new(), Vec::new());
        let mut last_source = vec![None; func.block_bound()];
        let mut dominators: Vec<Block> = Vec::new();
        for (position, &source) in dom.preorder().iter().enumerate() {
            dominators.truncate(dom.depth(source));
            dominators.push(source);
            for target in func.successors(source).filter(|&target| dom.idom(target) != Some(source)) {
                let shared = last_source[target.index()]
                    .replace(source)
                    .map_or(0, |last| dominators.partition_point(|&above| dom.dominates(above, last)));
                edges.push((position, target));
                leaves.push(shared.max(dom.depth(target)) as u32);
            }
        }
        let width = leaves.len().next_power_of_two();
        let mut depths = vec![u32::MAX; 2 * width];
        depths[width..][..leaves.len()].copy_from_slice(&leaves);
        for node in (1..width).rev() {
            depths[node] = depths[2 * node].min(depths[2 * node + 1]);
        }
        Self { edges, depths }
    }

    /// Appends the dominance frontier of `block` to `found`.
    fn frontier(&self, dom: &DomTree<Block>, block: Block, found: &mut Vec<Block>) {
        let [first, end] = interval(dom, block).map(|at| self.edges.partition_point(|edge| edge.0 < at));
        let (width, depth) = (self.depths.len() / 2, dom.depth(block) as u32);
        let mut stack = smallvec::SmallVec::<[_; 32]>::from_elem((1, 0, width), 1);
        while let Some((node, from, to)) = stack.pop() {
            if to <= first || end <= from || self.depths[node] > depth {
                continue;
            }
            if node >= width {
                found.push(self.edges[from].1);
            } else {
                let middle = from.midpoint(to);
                stack.extend([(2 * node, from, middle), (2 * node + 1, middle, to)]);
            }
        }
    }
}

/// The start and the end of the stretch of the preorder that `block` dominates.
fn interval(dom: &DomTree<Block>, block: Block) -> [usize; 2] {
    let first = dom.preorder_index(block).unwrap_or_default();
    [first, first + dom.dominated(block).len()]
}

impl<'a> Frontiers<'a> {
    pub fn new(dom: &'a DomTree<Block>) -> Self {
        Self { dom, index: OnceCell::new() }
    }

    /// The shortcuts for a variable with these definitions, unless that takes more than `effort` steps.
    pub(super) fn shortcuts(
        &self,
        func: &Function,
        definitions: impl Iterator<Item = Block>,
        mut effort: usize,
    ) -> Option<Shortcuts<'a>> {
        let (dom, index) = (self.dom, self.index.get_or_init(|| JoinEdges::new(func, self.dom)));
        let mut stops: Vec<Block> = definitions.collect();
        let (mut merges, mut found) = (FxHashSet::default(), Vec::new());
        let mut next = 0;
        while let Some(&block) = stops.get(next) {
            index.frontier(dom, block, &mut found);
            effort = effort.checked_sub(found.len())?;
            stops.extend(found.drain(..).filter(|&merge| merges.insert(merge)));
            next += 1;
        }
        stops.sort_unstable_by_key(|&block| dom.preorder_index(block));
        stops.dedup();

        // The intervals nest, so each ends before those around it.
        let mut stretches = vec![(0, None)];
        let mut open: Vec<Block> = Vec::new();
        for stop in stops.into_iter().map(Some).chain([None]) {
            while let Some(ended) =
                open.pop_if(|&mut above| stop.is_none_or(|stop| !dom.dominates(above, stop)))
            {
                stretches.push((interval(dom, ended)[1], open.last().copied()));
            }
            stretches.extend(stop.map(|stop| (interval(dom, stop)[0], Some(stop))));
            open.extend(stop);
        }
        Some(Shortcuts { dom, merges, stretches })
    }
}

/// Where one variable can change.
pub(super) struct Shortcuts<'a> {
    dom: &'a DomTree<Block>,
    merges: FxHashSet<Block>,
    /// From each of these indices of the preorder on, the nearest dominator that defines or merges.
    stretches: Vec<(usize, Option<Block>)>,
}

impl Shortcuts<'_> {
    /// Whether different definitions may meet at the start of `block`.
    pub fn is_merge(&self, block: Block) -> bool {
        self.merges.contains(&block)
    }

    /// The nearest strict dominator of `block` that defines or merges.
    pub fn above(&self, block: Block) -> Option<Block> {
        let position = self.dom.preorder_index(self.dom.idom(block)?)?;
        self.stretches[self.stretches.partition_point(|&(start, _)| start <= position) - 1].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use loopwright_cfg::IteratedFrontier;
    use loopwright_ir::Module;

    #[test]
    fn shortcuts_agree_with_plain_searches_in_random_graphs() {
        let mut state = 1_u64;
        let mut roll = |sides: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) as usize % sides
        };
        for _ in 0..500 {
            let mut module = Module::new(64);
            let func = module.define("f", &[], &[]);
            let blocks: Vec<Block> = (0..2 + roll(30)).map(|_| func.add_block()).collect();
            func.add_edge(func.entry(), blocks[0], &[]);
            for at in 1..blocks.len() {
                func.add_edge(blocks[at - 1 - roll(at.min(3))], blocks[at], &[]);
            }
            for _ in 0..roll(blocks.len()) {
                func.add_edge(blocks[roll(blocks.len())], blocks[roll(blocks.len())], &[]);
            }
            let (func, dom) = (&*func, DomTree::new(&*func));
            let defined: Vec<Block> = (0..roll(4)).map(|_| blocks[roll(blocks.len())]).collect();
            let merges = IteratedFrontier::new().compute(func, &dom, defined.clone(), |_| true).to_vec();
            let shortcuts =
                Frontiers::new(&dom).shortcuts(func, defined.iter().copied(), usize::MAX).unwrap();
            for &block in &blocks {
                let mut above = std::iter::successors(dom.idom(block), |&below| dom.idom(below));
                let nearest = above.find(|stop| defined.contains(stop) || merges.contains(stop));
                assert_eq!(
                    (shortcuts.is_merge(block), shortcuts.above(block)),
                    (merges.contains(&block), nearest)
                );
            }
        }
    }
}
