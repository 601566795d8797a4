//! Prints the dominators, frontiers, control dependences and regions of a loop around a branch.

use loopwright_cfg::{AdjacencyGraph, ControlDependence, DomTree, Frontiers, PostDomTree, RegionTree};

const NAMES: [&str; 7] = ["entry", "head", "body", "then", "else", "latch", "done"];

fn main() {
    let graph = AdjacencyGraph::new([(0, 1), (1, 2), (1, 6), (2, 3), (2, 4), (3, 5), (4, 5), (5, 1)]);
    let dominators = DomTree::new(&graph);
    let post_dominators = PostDomTree::new(&graph, &dominators);
    let frontiers = Frontiers::new(&graph, &dominators);
    let dependence = ControlDependence::new(&post_dominators);

    let list = |nodes: &[usize]| nodes.iter().map(|&node| NAMES[node]).collect::<Vec<_>>().join(" ");
    println!("block   idom    ipostdom  frontier  depends on");
    for &node in dominators.reverse_postorder() {
        println!(
            "{:8}{:8}{:10}{:10}{}",
            NAMES[node],
            list(dominators.idom(node).as_slice()),
            list(post_dominators.ipostdom(node).as_slice()),
            list(frontiers.of(node)),
            list(dependence.controllers(node)),
        );
    }

    let regions = RegionTree::new(&graph, &dominators, &post_dominators);
    print!("\n{}", regions.display(|node| NAMES[node]));
}
