//! Post-dominators: the dominators of the reversed graph.

use crate::{AdjacencyGraph, DomTree, Graph, Node};

/// The post-dominator forest of the reachable nodes: `a` post-dominates `b` if every path from `b` to
/// one of the [exits](Self::exits) passes through `a`.
#[derive(Clone, Debug)]
pub struct PostDomTree<N> {
    exits: Vec<N>,
    /// Nodes are shifted by one, to make room for an entry with an edge to each exit.
    pub(crate) reversed: AdjacencyGraph,
    pub(crate) tree: DomTree<usize>,
}

fn shift(node: impl Node) -> usize {
    node.index() + 1
}

pub(crate) fn unshift<N: Node>(node: usize) -> Option<N> {
    node.checked_sub(1).map(N::from_index)
}

impl<N: Node> PostDomTree<N> {
    /// Computes the post-dominators of `graph`, whose dominator tree is `dominators`.
    pub fn new<G: Graph<Node = N>>(graph: &G, dominators: &DomTree<N>) -> Self {
        let exits = find_exits(graph, dominators);
        let edges = dominators
            .reverse_postorder()
            .iter()
            .flat_map(|&source| graph.successors(source).map(move |target| (shift(target), shift(source))));
        let reversed = AdjacencyGraph::new(exits.iter().map(|&exit| (0, shift(exit))).chain(edges));
        let tree = DomTree::new(&reversed);
        Self { exits, reversed, tree }
    }

    /// Where execution is taken to end, in reverse postorder: each node without a successor, and one
    /// node of each cycle that cannot be left. So every reachable node reaches an exit.
    pub fn exits(&self) -> &[N] {
        &self.exits
    }

    /// The closest strict post-dominator. There is none if the paths from `node` part for good.
    pub fn ipostdom(&self, node: N) -> Option<N> {
        unshift(self.tree.idom(shift(node))?)
    }

    /// Whether `a` is `b` or post-dominates it, in constant time. False if either is unreachable.
    pub fn post_dominates(&self, a: N, b: N) -> bool {
        self.tree.dominates(shift(a), shift(b))
    }

    /// Whether `a` post-dominates `b` and is not `b`.
    pub fn strictly_post_dominates(&self, a: N, b: N) -> bool {
        self.tree.strictly_dominates(shift(a), shift(b))
    }

    /// The closest node that post-dominates both.
    pub fn common_post_dominator(&self, a: N, b: N) -> Option<N> {
        unshift(self.tree.common_dominator(shift(a), shift(b))?)
    }

    /// The nodes whose immediate post-dominator is `node`.
    pub fn children(&self, node: N) -> impl Iterator<Item = N> {
        self.tree.children(shift(node)).filter_map(unshift)
    }

    /// How many nodes strictly post-dominate `node`.
    pub fn depth(&self, node: N) -> usize {
        self.tree.depth(shift(node)).saturating_sub(1)
    }

    /// The reachable nodes, each directly before those that it strictly post-dominates.
    pub fn preorder(&self) -> impl Iterator<Item = N> {
        self.tree.preorder().iter().copied().filter_map(unshift)
    }
}

/// One node of each strongly connected component that no edge leaves.
///
/// After one round, every node reaches a candidate, and no candidate reaches an earlier one. The second
/// round runs the other way, and so leaves those that reach no other candidate at all.
fn find_exits<G: Graph>(graph: &G, dominators: &DomTree<G::Node>) -> Vec<G::Node> {
    let mut nodes = dominators.reverse_postorder().to_vec();
    let mut stack = Vec::new();
    for _ in 0..2 {
        let mut reaches_candidate = vec![false; graph.node_bound()];
        nodes.reverse();
        nodes.retain(|&node| {
            let is_candidate = !reaches_candidate[node.index()];
            stack.push(node);
            while let Some(node) = stack.pop() {
                if !std::mem::replace(&mut reaches_candidate[node.index()], true) {
                    stack.extend(graph.predecessors(node).filter(|&source| dominators.is_reachable(source)));
                }
            }
            is_candidate
        });
    }
    nodes
}
