//! The forest, and the queries that need no graph.

use std::iter;

use loopwright_cfg::Node;

use crate::{IrreducibleCycle, NONE};

/// A loop of one [`LoopForest`]. Loops compare in the order of [`LoopForest::loops`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Loop(pub(crate) u32);

impl Loop {
    /// A dense index below [`LoopForest::len`].
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    fn from_slot(slot: u32) -> Option<Self> {
        (slot != NONE).then_some(Self(slot))
    }
}

/// The natural loops of a graph, and how they nest.
#[derive(Clone, Debug)]
pub struct LoopForest<N> {
    /// In preorder, so that a loop and its inner loops have consecutive numbers.
    pub(crate) loops: Vec<LoopData>,
    /// By node index. Empty if there is no loop.
    pub(crate) innermost: Vec<u32>,
    /// The nodes of all loops, arranged so that each loop is one stretch.
    pub(crate) blocks: Vec<N>,
    pub(crate) irreducible: Vec<IrreducibleCycle<N>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LoopData {
    pub parent: u32,
    pub depth: u32,
    pub height: u32,
    /// This loop and all inside it.
    pub loop_count: u32,
    pub first_block: u32,
    pub block_count: u32,
    pub has_irreducible_cycle: bool,
}

impl<N: Node> LoopForest<N> {
    /// The number of loops, at all depths.
    pub fn len(&self) -> usize {
        self.loops.len()
    }

    /// Whether there is no loop.
    pub fn is_empty(&self) -> bool {
        self.loops.is_empty()
    }

    /// All loops in preorder: each before its inner loops, and siblings in program order.
    pub fn loops(&self) -> impl DoubleEndedIterator<Item = Loop> + ExactSizeIterator + Clone + use<N> {
        (0..self.loops.len() as u32).map(Loop)
    }

    /// `lp` and all loops inside it, in preorder.
    pub fn nest(
        &self,
        lp: Loop,
    ) -> impl DoubleEndedIterator<Item = Loop> + ExactSizeIterator + Clone + use<N> {
        (lp.0..lp.0 + self.loops[lp.index()].loop_count).map(Loop)
    }

    /// The outermost loops, in program order.
    pub fn roots(&self) -> impl Iterator<Item = Loop> {
        self.siblings(0, self.loops.len() as u32)
    }

    /// The loops directly inside `lp`, in program order.
    pub fn children(&self, lp: Loop) -> impl Iterator<Item = Loop> {
        self.siblings(lp.0 + 1, lp.0 + self.loops[lp.index()].loop_count)
    }

    fn siblings(&self, first: u32, end: u32) -> impl Iterator<Item = Loop> {
        let within = move |number| (number < end).then_some(Loop(number));
        iter::successors(within(first), move |lp| within(lp.0 + self.loops[lp.index()].loop_count))
    }

    /// The loop directly around `lp`.
    #[inline]
    pub fn parent(&self, lp: Loop) -> Option<Loop> {
        Loop::from_slot(self.loops[lp.index()].parent)
    }

    /// `lp` and the loops around it, from the inside out.
    pub fn ancestors(&self, lp: Loop) -> impl Iterator<Item = Loop> {
        iter::successors(Some(lp), |&inner| self.parent(inner))
    }

    /// 1 for an outermost loop, 2 for its children, and so on.
    #[inline]
    pub fn depth(&self, lp: Loop) -> usize {
        self.loops[lp.index()].depth as usize
    }

    /// 0 for an innermost loop; otherwise one more than its highest child.
    #[inline]
    pub fn height(&self, lp: Loop) -> usize {
        self.loops[lp.index()].height as usize
    }

    /// The node through which the loop is entered.
    #[inline]
    pub fn header(&self, lp: Loop) -> N {
        self.blocks[self.loops[lp.index()].first_block as usize]
    }

    /// The nodes of `lp` and of its inner loops: the header first, each inner loop in one stretch, and
    /// each node before its successors except along an edge that closes a cycle.
    #[inline]
    pub fn blocks(&self, lp: Loop) -> &[N] {
        let data = &self.loops[lp.index()];
        &self.blocks[data.first_block as usize..][..data.block_count as usize]
    }

    /// The smallest loop that contains `node`.
    #[inline]
    pub fn innermost(&self, node: N) -> Option<Loop> {
        Loop::from_slot(*self.innermost.get(node.index())?)
    }

    /// The loop that `node` is the header of.
    #[inline]
    pub fn loop_with_header(&self, node: N) -> Option<Loop> {
        self.innermost(node).filter(|&lp| self.header(lp) == node)
    }

    /// Whether `node` is in `lp` or in one of its inner loops, in constant time.
    #[inline]
    pub fn contains(&self, lp: Loop, node: N) -> bool {
        self.innermost(node).is_some_and(|inner| self.contains_loop(lp, inner))
    }

    /// Whether `inner` is `outer` or lies inside it, in constant time.
    #[inline]
    pub fn contains_loop(&self, outer: Loop, inner: Loop) -> bool {
        inner.0.wrapping_sub(outer.0) < self.loops[outer.index()].loop_count
    }

    /// The smallest loop that contains both.
    pub fn common_loop(&self, a: Loop, b: Loop) -> Option<Loop> {
        self.ancestors(a.min(b)).find(|&outer| self.contains_loop(outer, a.max(b)))
    }

    /// Whether a cycle with several entries lies inside `lp`, at any depth.
    pub fn has_irreducible_cycle(&self, lp: Loop) -> bool {
        self.loops[lp.index()].has_irreducible_cycle
    }

    /// Whether every cycle of the graph passes through a back edge.
    pub fn is_reducible(&self) -> bool {
        self.irreducible.is_empty()
    }

    /// The cycles that are not loops.
    pub fn irreducible_cycles(&self) -> &[IrreducibleCycle<N>] {
        &self.irreducible
    }
}
