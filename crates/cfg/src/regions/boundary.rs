//! The edges into and out of a region, and what follows it.

use super::{Region, RegionTree};
use crate::{Graph, Node, only};

/// A canonical region, or a lone node with one outgoing edge: what sequences are made of.
#[derive(Clone, Copy)]
struct Piece<N> {
    entry: N,
    exit: N,
    region: Option<Region>,
}

impl<N: Node> RegionTree<N> {
    /// The source of the edge into the region, if there is exactly one from a reachable node.
    pub fn entering_block<G: Graph<Node = N>>(&self, graph: &G, region: Region) -> Option<N> {
        only(self.sources(graph, self.entry(region)).filter(|&source| !self.contains(region, source)))
    }

    /// The source of the edge out of the region, if there is exactly one.
    pub fn exiting_block<G: Graph<Node = N>>(&self, graph: &G, region: Region) -> Option<N> {
        only(graph.predecessors(self.exit(region)?).filter(|&source| self.contains(region, source)))
    }

    /// Whether exactly one edge enters the region and exactly one leaves it.
    pub fn is_simple<G: Graph<Node = N>>(&self, graph: &G, region: Region) -> bool {
        self.entering_block(graph, region).is_some() && self.exiting_block(graph, region).is_some()
    }

    /// The entry and exit of the region that `region` forms together with what starts at its exit: the
    /// largest canonical region there, or else a node with one outgoing edge.
    ///
    /// Such a sequence is not canonical, so it has no handle.
    pub fn next_larger<G: Graph<Node = N>>(&self, graph: &G, region: Region) -> Option<(N, N)> {
        let piece = Piece { entry: self.entry(region), exit: self.exit(region)?, region: Some(region) };
        Some((piece.entry, self.piece_after(graph, piece.entry, piece)?.exit))
    }

    /// The exit of the longest sequence of regions that starts at `node`, or `None` if none starts there.
    pub fn farthest_exit<G: Graph<Node = N>>(&self, graph: &G, node: N) -> Option<N> {
        let pieces =
            std::iter::successors(self.piece_at(graph, node), |&last| self.piece_after(graph, node, last));
        pieces.last().map(|piece| piece.exit)
    }

    fn piece_at<G: Graph<Node = N>>(&self, graph: &G, entry: N) -> Option<Piece<N>> {
        self.innermost(entry)?;
        let region = self.starting_at(entry).last();
        let exit = match region {
            Some(region) => self.exit(region)?,
            None => only(graph.successors(entry)).filter(|&next| next != entry)?,
        };
        Some(Piece { entry, exit, region })
    }

    /// What can be appended to the sequence from `start` to `last` without giving it a second entry.
    fn piece_after<G: Graph<Node = N>>(&self, graph: &G, start: N, last: Piece<N>) -> Option<Piece<N>> {
        let next = self.piece_at(graph, last.exit)?;
        let holds = |piece: Piece<N>, node| {
            piece.region.map_or(node == piece.entry, |region| self.contains(region, node))
        };
        let goes_back = next.entry == graph.entry() || next.exit == start || holds(next, start);
        let is_sealed =
            self.sources(graph, next.entry).all(|source| holds(last, source) || holds(next, source));
        (is_sealed && !goes_back).then_some(next)
    }

    fn sources<G: Graph<Node = N>>(&self, graph: &G, node: N) -> impl Iterator<Item = N> {
        graph.predecessors(node).filter(|&source| self.innermost(source).is_some())
    }
}
