//! The edges into, around and out of a loop. These queries read the graph as it is now.

use loopwright_cfg::{Graph, Node, only};

use crate::{Loop, LoopForest};

impl<N: Node> LoopForest<N> {
    /// The sources of the back edges, each once, in index order.
    pub fn latches<G: Graph<Node = N>>(&self, graph: &G, lp: Loop) -> Vec<N> {
        distinct(graph.predecessors(self.header(lp)).filter(|&source| self.contains(lp, source)))
    }

    /// The source of the back edge, if there is exactly one such edge.
    pub fn latch<G: Graph<Node = N>>(&self, graph: &G, lp: Loop) -> Option<N> {
        only(graph.predecessors(self.header(lp)).filter(|&source| self.contains(lp, source)))
    }

    /// The source of the only edge into the loop, if no other edge leaves that node.
    ///
    /// An edge from an unreachable node counts, since whoever edits the header has to mind it.
    pub fn preheader<G: Graph<Node = N>>(&self, graph: &G, lp: Loop) -> Option<N> {
        only(graph.predecessors(self.header(lp)).filter(|&source| !self.contains(lp, source)))
            .filter(|&source| only(graph.successors(source)).is_some())
    }

    /// The source and target of each edge that leaves the loop, in the order of [`Self::blocks`].
    pub fn exit_edges<G: Graph<Node = N>>(&self, graph: &G, lp: Loop) -> impl Iterator<Item = (N, N)> {
        self.blocks(lp).iter().flat_map(move |&source| {
            let outside = graph.successors(source).filter(move |&target| !self.contains(lp, target));
            outside.map(move |target| (source, target))
        })
    }

    /// The nodes inside the loop with a successor outside, in the order of [`Self::blocks`].
    pub fn exiting_blocks<G: Graph<Node = N>>(&self, graph: &G, lp: Loop) -> Vec<N> {
        let mut sources: Vec<N> = self.exit_edges(graph, lp).map(|(source, _)| source).collect();
        sources.dedup();
        sources
    }

    /// The nodes outside the loop with a predecessor inside, each once, in index order.
    pub fn exit_blocks<G: Graph<Node = N>>(&self, graph: &G, lp: Loop) -> Vec<N> {
        distinct(self.exit_edges(graph, lp).map(|(_, target)| target))
    }
}

fn distinct<N: Node>(nodes: impl Iterator<Item = N>) -> Vec<N> {
    let mut nodes: Vec<N> = nodes.collect();
    nodes.sort_unstable_by_key(|node| node.index());
    nodes.dedup();
    nodes
}
