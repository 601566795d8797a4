use loopwright_cfg::{
    AdjacencyGraph, ControlDependence, DomTree, Frontiers, Graph, IteratedFrontier, PostDomTree,
    reverse_postorder,
};

use crate::naive::{self, Set};
use crate::{Edges, check};

fn sorted(nodes: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut nodes = Vec::from_iter(nodes);
    nodes.sort_unstable();
    nodes
}

#[test]
fn first_successor_comes_first() {
    let graph = AdjacencyGraph::new([(0, 2), (0, 1), (2, 3), (1, 3), (4, 3)]);
    assert_eq!(reverse_postorder(&graph), [0, 2, 1, 3]);
}

#[test]
fn only_edges_that_close_a_cycle_go_backwards() {
    check::<fn(Edges)>(|edges| {
        let graph = edges.graph();
        let tree = DomTree::new(&graph);
        assert_eq!(tree.reverse_postorder(), reverse_postorder(&graph));
        assert_eq!(sorted(reverse_postorder(&graph)), sorted(naive::reachable(&graph)));
        let position = |node| tree.preorder().iter().position(|&other| other == node);
        for &(source, target) in edges.0.iter().filter(|edge| tree.is_reachable(edge.0)) {
            if tree.rpo_index(source) < tree.rpo_index(target) {
                assert!(position(source) < position(target));
            } else {
                assert!(naive::reach(&graph, target, None).contains(&source));
            }
        }
    });
}

#[test]
fn dominators_match_the_definition() {
    check::<fn(Edges)>(|edges| {
        let graph = edges.graph();
        let tree = DomTree::new(&graph);
        // One node more than the graph has stands for a node added later.
        let nodes = 0..=graph.node_bound();
        let below: Vec<Set> = nodes.clone().map(|node| naive::dominated(&graph, node)).collect();
        let above = |node| nodes.clone().filter(|&other| below[other].contains(&node)).collect::<Set>();
        let closest = |set: Set| set.into_iter().min_by_key(|&node| below[node].len());
        for a in nodes.clone() {
            let strict = &above(a) - &Set::from([a]);
            assert_eq!(tree.depth(a), strict.len());
            assert_eq!(tree.idom(a), closest(strict));
            assert_eq!(sorted(tree.dominated(a).to_vec()), sorted(below[a].clone()));
            assert_eq!(sorted(tree.children(a)), sorted(nodes.clone().filter(|&b| tree.idom(b) == Some(a))));
            for b in nodes.clone() {
                assert_eq!(tree.dominates(a, b), below[a].contains(&b));
                assert_eq!(tree.common_dominator(a, b), closest(&above(a) & &above(b)));
            }
        }
    });
}

#[test]
fn post_dominators_and_control_dependence_match_the_definition() {
    check::<fn(Edges)>(|edges| {
        let graph = edges.graph();
        let post = PostDomTree::new(&graph, &DomTree::new(&graph));
        let dependence = ControlDependence::new(&post);
        let nodes = naive::reachable(&graph);
        for &exit in post.exits() {
            for node in naive::reach(&graph, exit, None) {
                assert!(naive::reach(&graph, node, None).contains(&exit), "{exit} can be left for good");
                assert_eq!(post.exits().contains(&node), node == exit);
            }
        }
        assert_eq!(sorted(post.preorder()), sorted(nodes.clone()));
        for &b in &nodes {
            for &a in &nodes {
                assert_eq!(post.post_dominates(a, b), naive::post_dominates(&graph, post.exits(), a, b));
                let depends = graph.successors(b).any(|next| post.post_dominates(a, next))
                    && !post.strictly_post_dominates(a, b);
                assert_eq!(dependence.controllers(a).contains(&b), depends);
                assert_eq!(dependence.dependents(b).contains(&a), depends);
                assert_eq!(post.children(a).any(|child| child == b), post.ipostdom(b) == Some(a));
                let common =
                    nodes.iter().filter(|&&c| post.post_dominates(c, a) && post.post_dominates(c, b));
                assert_eq!(post.common_post_dominator(a, b), common.copied().max_by_key(|&c| post.depth(c)));
            }
            let strict = nodes.iter().copied().filter(|&a| post.strictly_post_dominates(a, b));
            assert_eq!(post.depth(b), strict.clone().count());
            assert_eq!(post.ipostdom(b), strict.max_by_key(|&a| post.depth(a)));
        }
    });
}

#[test]
fn frontiers_match_the_definition() {
    check::<fn(Edges)>(|edges| {
        let graph = edges.graph();
        let frontiers = Frontiers::new(&graph, &DomTree::new(&graph));
        for node in 0..=graph.node_bound() {
            assert_eq!(sorted(frontiers.of(node).to_vec()), sorted(naive::frontier(&graph, node)));
        }
    });
}

#[test]
fn iterated_frontiers_are_the_fixed_point() {
    check::<fn(Edges)>(|edges| {
        let graph = edges.graph();
        let tree = DomTree::new(&graph);
        let mut iterated = IteratedFrontier::new();
        for (def_step, dead_step) in [(2, 99), (3, 4), (5, 99), (4, 3)] {
            let defs = (1..graph.node_bound()).rev().step_by(def_step);
            let live_in = |node: usize| node % dead_step != dead_step - 1;
            let mut expected = Set::new();
            let mut stack = Vec::from_iter(defs.clone());
            while let Some(def) = stack.pop() {
                let joins = naive::frontier(&graph, def).into_iter();
                stack.extend(joins.filter(|&join| live_in(join) && expected.insert(join)));
            }
            assert_eq!(sorted(iterated.compute(&graph, &tree, defs, live_in).to_vec()), sorted(expected));
        }
    });
}
