//! Dominance frontiers, and control dependence, which is the same thing in the reversed graph.

use crate::postdominators::unshift;
use crate::table::Table;
use crate::{DomTree, Graph, Node, PostDomTree};

/// The dominance frontier of every node. Together they can be quadratic in size, so SSA construction
/// is better served by [`IteratedFrontier`](crate::IteratedFrontier).
#[derive(Clone, Debug)]
pub struct Frontiers<N>(Table<N>);

impl<N: Node> Frontiers<N> {
    /// Computes all frontiers, in time proportional to the graph and the result.
    pub fn new<G: Graph<Node = N>>(graph: &G, dominators: &DomTree<N>) -> Self {
        let pairs = frontier_pairs(graph, dominators);
        Self(Table::new(graph.node_bound(), pairs.iter().map(|&(node, join)| (node.index(), join))))
    }

    /// The nodes that `node` does not strictly dominate, although it dominates one of their
    /// predecessors. In reverse postorder.
    pub fn of(&self, node: N) -> &[N] {
        self.0.row(node.index())
    }
}

/// Which branches decide whether a node runs. A node depends on a branch if it post-dominates one of
/// the branch's successors but does not strictly post-dominate the branch.
#[derive(Clone, Debug)]
pub struct ControlDependence<N> {
    controllers: Table<N>,
    dependents: Table<N>,
}

impl<N: Node> ControlDependence<N> {
    /// Computes the relation, in time proportional to the graph and the result.
    pub fn new(post_dominators: &PostDomTree<N>) -> Self {
        let pairs = frontier_pairs(&post_dominators.reversed, &post_dominators.tree);
        let pairs = pairs.iter().filter_map(|&(node, branch)| unshift::<N>(node).zip(unshift::<N>(branch)));
        let rows = post_dominators.reversed.node_bound();
        Self {
            controllers: Table::new(rows, pairs.clone().map(|(node, branch)| (node.index(), branch))),
            dependents: Table::new(rows, pairs.map(|(node, branch)| (branch.index(), node))),
        }
    }

    /// The branches that `node` depends on.
    pub fn controllers(&self, node: N) -> &[N] {
        self.controllers.row(node.index())
    }

    /// The nodes that depend on `branch`.
    pub fn dependents(&self, branch: N) -> &[N] {
        self.dependents.row(branch.index())
    }
}

/// Each node with each member of its frontier. A join is in the frontier of all nodes on the way from
/// its predecessors up to its immediate dominator.
fn frontier_pairs<G: Graph>(graph: &G, dominators: &DomTree<G::Node>) -> Vec<(G::Node, G::Node)> {
    let mut pairs = Vec::new();
    let mut latest_join = vec![None; graph.node_bound()];
    for &join in dominators.reverse_postorder() {
        for source in graph.predecessors(join).filter(|&source| dominators.is_reachable(source)) {
            let mut above = Some(source);
            while let Some(node) = above
                && above != dominators.idom(join)
                && latest_join[node.index()].replace(join) != Some(join)
            {
                pairs.push((node, join));
                above = dominators.idom(node);
            }
        }
    }
    pairs
}
