use std::collections::BTreeMap;

use loopwright_cfg::{AdjacencyGraph, DomTree, Element, Graph, PostDomTree, Region, RegionError, RegionTree};

use crate::naive::{self, Set};
use crate::{Edges, check};

type Shapes = BTreeMap<(usize, usize), Set>;

fn analyze(graph: &AdjacencyGraph) -> (RegionTree<usize>, Vec<usize>) {
    let dominators = DomTree::new(graph);
    let post = PostDomTree::new(graph, &dominators);
    (RegionTree::new(graph, &dominators, &post), post.exits().to_vec())
}

fn shapes(tree: &RegionTree<usize>) -> Shapes {
    tree.regions().filter_map(|r| Some(((tree.entry(r), tree.exit(r)?), tree.blocks(r).collect()))).collect()
}

fn all_regions(graph: &AdjacencyGraph, exits: &[usize]) -> Shapes {
    let nodes = naive::reachable(graph);
    let pairs = nodes.iter().flat_map(|&entry| nodes.iter().map(move |&exit| (entry, exit)));
    pairs
        .filter(|&(entry, exit)| naive::post_dominates(graph, exits, exit, entry))
        .filter_map(|(entry, exit)| Some(((entry, exit), naive::sealed(graph, entry, exit)?)))
        .collect()
}

fn has_endless_loop(graph: &AdjacencyGraph, exits: &[usize]) -> bool {
    exits.iter().any(|&exit| graph.successors(exit).next().is_some())
}

fn assert_consistent(tree: &RegionTree<usize>, graph: &AdjacencyGraph) {
    assert_eq!(tree.verify(graph), Ok(()));
    let sets: Vec<Set> = tree.regions().map(|region| tree.blocks(region).collect()).collect();
    let smallest = |nodes: &Set| tree.regions().rfind(|region| nodes.is_subset(&sets[region.index()]));
    for region in tree.regions() {
        let inside = &sets[region.index()];
        assert_eq!(tree.blocks(region).count(), inside.len());
        assert_eq!(tree.blocks(region).next(), Some(tree.entry(region)));
        assert_eq!(tree.depth(region), tree.ancestors(region).count() - 1);
        assert!(tree.children(region).all(|child| tree.parent(child) == Some(region)));
        for other in tree.regions() {
            assert_eq!(tree.contains_region(region, other), sets[other.index()].is_subset(inside));
            assert_eq!(tree.common_region([region, other]), smallest(&(inside | &sets[other.index()])));
        }
        for node in 0..=graph.node_bound() {
            assert_eq!(tree.contains(region, node), inside.contains(&node));
            assert_eq!(tree.innermost(node), smallest(&Set::from([node])));
            assert_eq!(
                tree.elements(region).contains(&Element::Block(node)),
                tree.innermost(node) == Some(region)
            );
        }
    }
}

#[test]
fn regions_match_the_definition() {
    check::<fn(Edges)>(|edges| {
        let graph = edges.graph();
        let (tree, exits) = analyze(&graph);
        let all = all_regions(&graph, &exits);
        let mut canonical = all.clone();
        canonical.retain(|&(entry, exit), inside| {
            let cuts =
                |&middle: &usize| all.contains_key(&(entry, middle)) && all.contains_key(&(middle, exit));
            !inside.iter().any(cuts) && !graph.successors(entry).eq([exit])
        });
        assert_eq!(shapes(&tree), canonical);
        assert_consistent(&tree, &graph);
    });
}

#[test]
fn boundaries_match_the_definition() {
    check::<fn(Edges)>(|edges| {
        let graph = edges.graph();
        let (tree, exits) = analyze(&graph);
        let all = all_regions(&graph, &exits);
        for region in tree.regions() {
            let crossing = |from_inside: bool| {
                let live = edges.0.iter().filter(|edge| tree.innermost(edge.0).is_some());
                let inside = |node| tree.contains(region, node);
                let crossing =
                    live.filter(|&&(from, to)| inside(from) == from_inside && inside(to) != from_inside);
                loopwright_cfg::only(crossing.map(|edge| edge.0))
            };
            assert_eq!(tree.entering_block(&graph, region), crossing(false));
            assert_eq!(tree.exiting_block(&graph, region), crossing(true));
            assert_eq!(tree.is_simple(&graph, region), crossing(false).and(crossing(true)).is_some());
        }
        if has_endless_loop(&graph, &exits) {
            return;
        }
        for node in naive::reachable(&graph) {
            let largest =
                all.iter().filter(|(ends, _)| ends.0 == node).max_by_key(|(_, inside)| inside.len());
            assert_eq!(tree.farthest_exit(&graph, node), largest.map(|(ends, _)| ends.1));
        }
        for region in tree.regions().skip(1) {
            let (entry, middle) = (tree.entry(region), tree.exit(region).unwrap());
            let extends = |&(from, to): &(usize, usize)| {
                from == middle && all.get(&(entry, to)).is_some_and(|inside| inside.contains(&middle))
            };
            match tree.next_larger(&graph, region) {
                Some((from, to)) => assert!(from == entry && extends(&(middle, to))),
                None => assert!(!all.keys().any(extends)),
            }
        }
    });
}

#[test]
fn splitting_a_block_equals_starting_afresh() {
    check::<fn(Edges, usize)>(|mut edges, choice| {
        let before = edges.graph();
        let (mut tree, exits) = analyze(&before);
        let (head, tail) = (choice % before.node_bound(), before.node_bound());
        edges.0.iter_mut().filter(|edge| edge.0 == head).for_each(|edge| edge.0 = tail);
        edges.0.push((head, tail));
        let graph = edges.graph();
        tree.split_block(&graph, head, tail);
        assert_consistent(&tree, &graph);
        if !has_endless_loop(&before, &exits) {
            assert_eq!(shapes(&tree), shapes(&analyze(&graph).0));
        }
    });
}

const DIAMOND: [(usize, usize); 6] = [(0, 1), (1, 2), (1, 3), (2, 4), (3, 4), (4, 5)];

#[test]
fn verify_finds_each_kind_of_stale_tree() {
    let (tree, _) = analyze(&AdjacencyGraph::new(DIAMOND));
    let diamond = tree.common_region_of_blocks([2, 3]).unwrap();
    let with = |edge| tree.verify(&AdjacencyGraph::new(DIAMOND.into_iter().chain([edge])));
    let without =
        |edge| tree.verify(&AdjacencyGraph::new(DIAMOND.into_iter().filter(|&other| other != edge)));
    assert_eq!(with((0, 2)), Err(RegionError::SideEntry(diamond, 0, 2)));
    assert_eq!(with((2, 5)), Err(RegionError::SideExit(diamond, 2, 5)));
    assert_eq!(with((5, 6)), Err(RegionError::Missing(6)));
    assert_eq!(without((1, 3)), Err(RegionError::Unreachable(3)));
    assert_eq!(without((3, 4)), Err(RegionError::DeadEnd(diamond, 3)));
}

#[test]
fn prints_a_line_for_each_region() {
    let (tree, _) = analyze(&AdjacencyGraph::new(DIAMOND));
    assert_eq!(tree.display(|node| node).to_string(), "0 => (end): 0 4 5\n  1 => 4: 1 2 3\n");
}

/// Recursion would overflow the stack on these, and a quadratic search would not finish.
#[test]
fn long_chains_and_deep_nests() {
    const LENGTH: usize = 200_000;
    let count = |back_edge: fn(usize) -> (usize, usize)| {
        let edges = (0..=LENGTH).map(|node| (node, node + 1)).chain((1..LENGTH / 2).map(back_edge));
        let (tree, _) = analyze(&AdjacencyGraph::new(edges));
        assert_eq!(tree.blocks(Region::ROOT).count(), LENGTH + 2);
        tree.regions().len()
    };
    assert_eq!(count(|node| (node, node)), LENGTH / 2);
    assert_eq!(count(|node| (LENGTH - node, node)), LENGTH / 2);
    assert_eq!(count(|node| (LENGTH, node)), 2);
    assert_eq!(count(|node| (node + 1, 1)), LENGTH / 2);
}
