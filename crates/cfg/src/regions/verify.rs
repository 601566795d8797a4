//! Checks a region tree against a graph.

use std::error::Error;
use std::fmt::{self, Display};

use super::{Region, RegionTree};
use crate::{Graph, Node, reverse_postorder};

/// A way in which a [`RegionTree`] does not describe a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RegionError<N> {
    /// A reachable node is in no region.
    Missing(N),
    /// An unreachable node is in a region.
    Unreachable(N),
    /// The edge from the first node to the second enters the region beside its entry.
    SideEntry(Region, N, N),
    /// The edge from the first node to the second leaves the region, but not for its exit.
    SideExit(Region, N, N),
    /// Execution ends at this node, and so never comes to the region's exit.
    DeadEnd(Region, N),
}

impl<N: Node> Display for RegionError<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(node) => write!(f, "{node:?} is reachable but in no region"),
            Self::Unreachable(node) => write!(f, "{node:?} is in a region but unreachable"),
            Self::SideEntry(region, from, to) => {
                write!(f, "{from:?} -> {to:?} misses the entry of {region:?}")
            }
            Self::SideExit(region, from, to) => write!(f, "{from:?} -> {to:?} misses the exit of {region:?}"),
            Self::DeadEnd(region, node) => write!(f, "{node:?} has no successor but is in {region:?}"),
        }
    }
}

impl<N: Node> Error for RegionError<N> {}

impl<N: Node> RegionTree<N> {
    /// Checks that the tree holds exactly the reachable nodes of `graph`, and that every region is entered
    /// only at its entry and left only for its exit.
    pub fn verify<G: Graph<Node = N>>(&self, graph: &G) -> Result<(), RegionError<N>> {
        let mut reachable = vec![false; graph.node_bound().max(self.innermost.len())];
        for source in reverse_postorder(graph) {
            reachable[source.index()] = true;
            let here = self.innermost(source).ok_or(RegionError::Missing(source))?;
            if here != Region::ROOT && graph.successors(source).next().is_none() {
                return Err(RegionError::DeadEnd(here, source));
            }
            for target in graph.successors(source) {
                let there = self.innermost(target).ok_or(RegionError::Missing(target))?;
                let without =
                    |inner, node| self.ancestors(inner).take_while(move |&r| !self.contains(r, node));
                if let Some(left) = without(here, target).find(|&r| self.exit(r) != Some(target)) {
                    return Err(RegionError::SideExit(left, source, target));
                }
                if let Some(entered) = without(there, source).find(|&r| self.entry(r) != target) {
                    return Err(RegionError::SideEntry(entered, source, target));
                }
            }
        }
        let stale = self.blocks(Region::ROOT).find(|node| !reachable[node.index()]);
        stale.map_or(Ok(()), |node| Err(RegionError::Unreachable(node)))
    }
}
