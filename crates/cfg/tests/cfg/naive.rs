//! The definitions, by searching paths.

use std::collections::BTreeSet;

use loopwright_cfg::{AdjacencyGraph, Graph};

pub type Set = BTreeSet<usize>;

/// The nodes on paths from `start` that avoid `avoided`.
pub fn reach(graph: &AdjacencyGraph, start: usize, avoided: Option<usize>) -> Set {
    let mut seen = Set::new();
    let mut stack = vec![start];
    while let Some(node) = stack.pop() {
        if Some(node) != avoided && seen.insert(node) {
            stack.extend(graph.successors(node));
        }
    }
    seen
}

pub fn reachable(graph: &AdjacencyGraph) -> Set {
    reach(graph, 0, None)
}

pub fn dominated(graph: &AdjacencyGraph, node: usize) -> Set {
    &reachable(graph) - &reach(graph, 0, Some(node))
}

pub fn post_dominates(graph: &AdjacencyGraph, exits: &[usize], a: usize, b: usize) -> bool {
    reachable(graph).contains(&b) && !reach(graph, b, Some(a)).iter().any(|node| exits.contains(node))
}

pub fn frontier(graph: &AdjacencyGraph, node: usize) -> Set {
    let below = dominated(graph, node);
    let next = below.iter().flat_map(|&source| graph.successors(source));
    next.filter(|target| *target == node || !below.contains(target)).collect()
}

/// The nodes between `entry` and `exit`, if nothing else leads into them.
pub fn sealed(graph: &AdjacencyGraph, entry: usize, exit: usize) -> Option<Set> {
    let inside = reach(graph, entry, Some(exit));
    (entry != exit && inside.is_subset(&dominated(graph, entry)) && {
        let outside = &reachable(graph) - &inside;
        outside.iter().flat_map(|&node| graph.successors(node)).all(|to| to == entry || !inside.contains(&to))
    })
    .then_some(inside)
}
