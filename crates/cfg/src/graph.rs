//! The view of a program that the analyses take.

use std::fmt::Debug;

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
