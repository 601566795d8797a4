//! Control-flow analyses over any graph that implements [`Graph`].
//!
//! Invariants:
//! - This crate knows no IR: [`Graph`] is its whole view of a program.
//! - A result owns its data and describes the graph as it was. It takes a node that was added later
//!   for an unreachable one.
//! - Nothing recurses, and no result depends on anything but the graph and the order of its edges.
//!
//! ```
//! use loopwright_cfg::{AdjacencyGraph, DomTree, PostDomTree};
//!
//! let diamond = AdjacencyGraph::new([(0, 1), (0, 2), (1, 3), (2, 3)]);
//! let dominators = DomTree::new(&diamond);
//! assert_eq!(dominators.idom(3), Some(0));
//! assert_eq!(PostDomTree::new(&diamond, &dominators).ipostdom(0), Some(3));
//! ```

mod dominators;
mod frontier;
mod graph;
mod iterated;
mod postdominators;
mod regions;
mod search;
mod table;

pub use dominators::DomTree;
pub use frontier::{ControlDependence, Frontiers};
pub use graph::{AdjacencyGraph, Graph, Node, only};
pub use iterated::IteratedFrontier;
pub use postdominators::PostDomTree;
pub use regions::{Element, Region, RegionError, RegionTree};
pub use search::reverse_postorder;

/// Marks an empty slot in a table of numbers.
const NONE: u32 = u32::MAX;
