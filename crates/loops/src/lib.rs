//! The loops of any graph that implements [`loopwright_cfg::Graph`].
//!
//! Invariants:
//! - A *back edge* leads to a node that dominates its source. A *loop* is the target of back edges, its
//!   *header*, with all nodes that reach those edges without passing the header. Two loops are nested
//!   or disjoint.
//! - A cycle with several entries is no loop. It is reported as an [`IrreducibleCycle`].
//! - A [`LoopForest`] owns its data. Unreachable nodes, and nodes added later, are in no loop.
//! - Nothing recurses, and memory is linear however deep the nest.
//!
//! ```
//! use loopwright_cfg::{AdjacencyGraph, DomTree};
//! use loopwright_loops::LoopForest;
//!
//! let graph = AdjacencyGraph::new([(0, 1), (1, 2), (2, 1), (1, 3)]);
//! let forest = LoopForest::new(&graph, &DomTree::new(&graph));
//! let lp = forest.loop_with_header(1).unwrap();
//! assert_eq!(forest.blocks(lp), [1, 2]);
//! assert_eq!(forest.exit_blocks(&graph, lp), [3]);
//! ```

mod build;
mod edges;
mod forest;
mod irreducible;
mod regions;

pub use forest::{Loop, LoopForest};
pub use irreducible::IrreducibleCycle;

/// Marks an empty slot in a table of numbers.
const NONE: u32 = u32::MAX;
