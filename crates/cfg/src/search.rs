//! Depth-first search.

use crate::{Graph, NONE, Node};

/// The reachable nodes, each before its successors except along an edge that closes a cycle.
///
/// Where that leaves a choice, a node's first successor comes before its second.
pub fn reverse_postorder<G: Graph>(graph: &G) -> Vec<G::Node> {
    let search = DepthFirst::new(graph);
    search.postorder.iter().rev().map(|&number| search.nodes[number as usize]).collect()
}

/// A depth-first spanning tree. A node's *number* is its position in preorder.
pub(crate) struct DepthFirst<N> {
    /// By node index; `NONE` for an unreachable node.
    pub numbers: Vec<u32>,
    /// By number.
    pub nodes: Vec<N>,
    /// By number; the root is its own parent.
    pub parents: Vec<u32>,
    /// The numbers in postorder.
    pub postorder: Vec<u32>,
}

impl<N: Node> DepthFirst<N> {
    pub fn new<G: Graph<Node = N>>(graph: &G) -> Self {
        let bound = graph.node_bound();
        let mut numbers = vec![NONE; bound];
        let mut nodes = Vec::with_capacity(bound);
        let mut parents = Vec::with_capacity(bound);
        let mut postorder = Vec::with_capacity(bound);

        // `None` finishes the current node. The last successor is searched first, so it ends up last
        // in reverse postorder.
        let mut stack = Vec::with_capacity(bound + 1);
        stack.push(Some(graph.entry()));
        let mut current = 0;
        while let Some(step) = stack.pop() {
            match step {
                None => {
                    postorder.push(current);
                    current = parents[current as usize];
                }
                Some(node) if numbers[node.index()] == NONE => {
                    parents.push(current);
                    current = nodes.len() as u32;
                    numbers[node.index()] = current;
                    nodes.push(node);
                    stack.push(None);
                    stack.extend(
                        graph.successors(node).filter(|next| numbers[next.index()] == NONE).map(Some),
                    );
                }
                Some(_) => {}
            }
        }
        Self { numbers, nodes, parents, postorder }
    }
}
