//! The loops of any graph that implements [`loopwright_cfg::Graph`].
//!
//! Invariants:
//! - A *back edge* leads to a node that dominates its source. A *loop* is the target of back edges, its
//!   *header*, with all nodes that reach those edges without passing the header. Two loops are nested
//!   or disjoint.
//! - A cycle with several entries is no loop. It is reported as an [`IrreducibleCycle`].
//! - A [`LoopForest`] owns its data. Unreachable nodes, and nodes added later, are in no loop.
//! - Nothing recurses, and memory is linear however deep the nest.

mod build;
mod edges;
mod forest;
mod irreducible;

pub use forest::{Loop, LoopForest};
pub use irreducible::IrreducibleCycle;

/// Marks an empty slot in a table of numbers.
const NONE: u32 = u32::MAX;
