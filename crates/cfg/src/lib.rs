//! Control-flow analyses over any graph that implements [`Graph`].
//!
//! Invariants:
//! - This crate knows no IR: [`Graph`] is its whole view of a program.
//! - A result owns its data and describes the graph as it was. It takes a node that was added later
//!   for an unreachable one.
//! - Nothing recurses, and no result depends on anything but the graph and the order of its edges.

mod dominators;
mod frontier;
mod graph;
mod search;

pub use dominators::DomTree;
pub use frontier::IteratedFrontier;
pub use graph::{Graph, Node};
pub use search::reverse_postorder;

/// Marks an empty slot in a table of numbers.
const NONE: u32 = u32::MAX;
