//! The view of a program that the analyses take.

use std::fmt::Debug;

use crate::table::Table;

/// A small handle to a node, convertible to and from a dense index below `u32::MAX`.
pub trait Node: Copy + Eq + Debug {
    /// The position of this node in a table.
    fn index(self) -> usize;

    /// The node at a position.
    fn from_index(index: usize) -> Self;
}

impl Node for usize {
    #[inline]
    fn index(self) -> usize {
        self
    }

    #[inline]
    fn from_index(index: usize) -> Self {
        index
    }
}

impl Node for u32 {
    #[inline]
    fn index(self) -> usize {
        self as usize
    }

    #[inline]
    fn from_index(index: usize) -> Self {
        index as u32
    }
}

/// A directed graph with an entry. Parallel edges, self edges and unreachable nodes are allowed.
pub trait Graph {
    /// The handle to a node.
    type Node: Node;

    /// A number above every node's index. Indices may have holes: the analyses never ask about those.
    fn node_bound(&self) -> usize;

    /// Where execution starts.
    fn entry(&self) -> Self::Node;

    /// The target of each edge that leaves `node`.
    fn successors(&self, node: Self::Node) -> impl Iterator<Item = Self::Node>;

    /// The source of each edge that enters `node`, reachable or not.
    fn predecessors(&self, node: Self::Node) -> impl Iterator<Item = Self::Node>;
}

/// A ready-made [`Graph`] whose nodes are numbers, for those who have only a list of edges.
#[derive(Clone, Debug)]
pub struct AdjacencyGraph {
    entry: usize,
    node_bound: usize,
    successors: Table<usize>,
    predecessors: Table<usize>,
}

impl AdjacencyGraph {
    /// The graph with these edges, each a source and a target. Its entry is node 0.
    pub fn new(edges: impl IntoIterator<Item = (usize, usize)>) -> Self {
        Self::with_entry(0, edges)
    }

    /// The graph with this entry and these edges.
    pub fn with_entry(entry: usize, edges: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let edges: Vec<_> = edges.into_iter().collect();
        let node_bound = edges.iter().fold(entry, |most, &(source, target)| most.max(source).max(target)) + 1;
        let successors = Table::new(node_bound, edges.iter().copied());
        let predecessors = Table::new(node_bound, edges.iter().map(|&(source, target)| (target, source)));
        Self { entry, node_bound, successors, predecessors }
    }
}

impl Graph for AdjacencyGraph {
    type Node = usize;

    fn node_bound(&self) -> usize {
        self.node_bound
    }

    fn entry(&self) -> usize {
        self.entry
    }

    fn successors(&self, node: usize) -> impl Iterator<Item = usize> {
        self.successors.row(node).iter().copied()
    }

    fn predecessors(&self, node: usize) -> impl Iterator<Item = usize> {
        self.predecessors.row(node).iter().copied()
    }
}

/// The one node that `nodes` yields, or `None` if it yields none or several.
pub fn only<N>(mut nodes: impl Iterator<Item = N>) -> Option<N> {
    let first = nodes.next()?;
    nodes.next().is_none().then_some(first)
}
