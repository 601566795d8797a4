//! Compares the loop forest with a naive twin, written from the definitions, on random graphs.

use std::collections::{BTreeMap, BTreeSet};

use loopwright_cfg::{AdjacencyGraph, DomTree, Graph, PostDomTree, RegionTree, only};
use loopwright_loops::{Loop, LoopForest};
use quickcheck::{Gen, QuickCheck};

type Set = BTreeSet<usize>;

struct Case {
    edges: Vec<(usize, usize)>,
    graph: AdjacencyGraph,
    tree: DomTree<usize>,
    forest: LoopForest<usize>,
}

impl Case {
    fn new(edges: Vec<(usize, usize)>) -> Self {
        let graph = AdjacencyGraph::new(edges.iter().copied());
        let tree = DomTree::new(&graph);
        Self { forest: LoopForest::new(&graph, &tree), edges, graph, tree }
    }

    /// A path with gaps, and further edges at random.
    fn random(gaps: u16, extra: Vec<(u8, u8)>) -> Self {
        let path = (0..12).filter(|node| gaps & gaps >> 3 & 1 << node == 0).map(|node| (node, node + 1));
        Self::new(
            path.chain(extra.iter().map(|&(from, to)| (from as usize % 13, to as usize % 13))).collect(),
        )
    }

    fn nodes(&self) -> Set {
        set(self.tree.preorder())
    }

    fn body(&self, lp: Loop) -> Set {
        set(self.forest.blocks(lp))
    }

    /// The nodes from which a path of at least one edge leads to `end` through `within`.
    fn reaching(&self, end: usize, within: &Set) -> Set {
        let mut found = Set::new();
        let mut stack = vec![end];
        while let Some(node) = stack.pop() {
            stack.extend(
                self.graph.predecessors(node).filter(|from| within.contains(from) && found.insert(*from)),
            );
        }
        found
    }
}

fn set(nodes: &[usize]) -> Set {
    nodes.iter().copied().collect()
}

macro_rules! property {
    ($name:ident, |$case:ident| $body:block) => {
        #[test]
        fn $name() {
            fn property(gaps: u16, extra: Vec<(u8, u8)>) {
                let $case = Case::random(gaps, extra);
                $body
            }
            let mut runner = QuickCheck::new().rng(Gen::from_size_and_seed(14, 1)).tests(3000);
            runner.quickcheck(property as fn(_, _));
        }
    };
}

property!(loops_match_the_definition, |case| {
    let Case { forest, tree, .. } = &case;
    let bodies =
        case.nodes().into_iter().map(|header| (header, case.reaching(header, &set(tree.dominated(header)))));
    let expected: BTreeMap<_, _> = bodies.filter(|(_, body)| !body.is_empty()).collect();
    assert_eq!(BTreeMap::from_iter(forest.loops().map(|lp| (forest.header(lp), case.body(lp)))), expected);

    let smallest = |nodes: &Set| forest.loops().rfind(|&lp| nodes.is_subset(&case.body(lp)));
    assert!(forest.roots().eq(forest.loops().filter(|&lp| forest.parent(lp).is_none())));
    for lp in forest.loops() {
        let body = case.body(lp);
        let around: Vec<_> =
            forest.loops().rev().filter(|&outer| body.is_subset(&case.body(outer))).collect();
        assert_eq!(Vec::from_iter(forest.ancestors(lp)), around);
        assert_eq!(forest.depth(lp), around.len());
        assert_eq!(
            forest.height(lp),
            forest.children(lp).map(|child| forest.height(child) + 1).max().unwrap_or(0)
        );
        assert!(forest.children(lp).eq(forest.loops().filter(|&child| forest.parent(child) == Some(lp))));
        assert!(forest.nest(lp).eq(forest.loops().filter(|&inner| forest.contains_loop(lp, inner))));
        assert_eq!(forest.loop_with_header(forest.header(lp)), Some(lp));
        for other in forest.loops() {
            assert_eq!(forest.contains_loop(other, lp), around.contains(&other));
            assert_eq!(forest.common_loop(lp, other), smallest(&(&body | &case.body(other))));
        }
        for node in 0..=case.graph.node_bound() {
            assert_eq!(forest.contains(lp, node), body.contains(&node));
            assert_eq!(forest.innermost(node), smallest(&Set::from([node])));
        }
    }
});

property!(edges_match_the_definition, |case| {
    let Case { forest, graph, tree, .. } = &case;
    for lp in forest.loops() {
        let position = |node| forest.blocks(lp).iter().position(|&block| block == node);
        let (inner, outer): (Vec<_>, Vec<_>) = case.edges.iter().partition(|edge| position(edge.0).is_some());
        let to_header = |edges: &[(usize, usize)]| -> Vec<usize> {
            edges.iter().filter(|edge| edge.1 == forest.header(lp)).map(|edge| edge.0).collect()
        };
        assert_eq!(forest.latches(graph, lp), Vec::from_iter(set(&to_header(&inner))));
        assert_eq!(forest.latch(graph, lp), only(to_header(&inner).into_iter()));
        let entering = only(to_header(&outer).into_iter());
        assert_eq!(forest.preheader(graph, lp), entering.filter(|&node| graph.successors(node).count() == 1));

        let (leaving, staying): (Vec<_>, Vec<_>) =
            inner.into_iter().partition(|edge| position(edge.1).is_none());
        let (exiting, exits): (Set, Set) = leaving.into_iter().unzip();
        assert_eq!(set(&forest.exiting_blocks(graph, lp)), exiting);
        assert_eq!(forest.exit_blocks(graph, lp), Vec::from_iter(exits));
        for (from, to) in staying {
            assert!(position(from) < position(to) || tree.rpo_index(from) >= tree.rpo_index(to));
        }
    }
});

property!(irreducible_cycles_match_the_definition, |case| {
    let Case { forest, graph, tree, .. } = &case;
    let mut expected = BTreeSet::new();
    for parent in forest.loops().map(Some).chain([None]) {
        let within = parent.map_or(case.nodes(), |lp| set(&forest.blocks(lp)[1..]));
        for &node in &within {
            let mut cycle = case.reaching(node, &within);
            cycle.retain(|&other| case.reaching(other, &within).contains(&node));
            let mut entries = cycle.clone();
            entries.retain(|&to| {
                graph.predecessors(to).any(|from| tree.is_reachable(from) && !cycle.contains(&from))
            });
            if entries.len() > 1 {
                expected.insert((parent, entries, cycle));
            }
        }
    }
    let found = forest.irreducible_cycles().iter().map(|c| (c.parent(), set(c.entries()), set(c.blocks())));
    assert_eq!(BTreeSet::from_iter(found), expected);
    assert_eq!(forest.is_reducible(), expected.is_empty());
    for lp in forest.loops() {
        let holds_one = expected.iter().any(|(_, _, cycle)| cycle.is_subset(&set(&forest.blocks(lp)[1..])));
        assert_eq!(forest.has_irreducible_cycle(lp), holds_one);
    }
});

property!(loops_in_regions_match_the_definition, |case| {
    let Case { forest, graph, tree, .. } = &case;
    let regions = RegionTree::new(graph, tree, &PostDomTree::new(graph, tree));
    for region in regions.regions() {
        let inside = |lp| case.body(lp).is_subset(&regions.blocks(region).collect());
        assert!(forest.loops().all(|lp| forest.is_in_region(lp, &regions, region) == inside(lp)));
        for node in case.nodes() {
            let expected = forest.loops().find(|&lp| inside(lp) && forest.contains(lp, node));
            assert_eq!(forest.outermost_in_region(node, &regions, region), expected);
        }
    }
});

/// Recursion would overflow the stack, and a list of nodes for each loop would not fit in memory.
#[test]
fn deep_nest() {
    const DEPTH: usize = 200_000;
    let path = (0..2 * DEPTH).map(|node| (node, node + 1));
    let Case { forest, .. } =
        Case::new(path.chain((0..DEPTH).map(|node| (2 * DEPTH - 1 - node, node))).collect());
    let innermost = forest.innermost(DEPTH).unwrap();
    assert_eq!((forest.depth(innermost), forest.blocks(innermost)), (DEPTH, &[DEPTH - 1, DEPTH][..]));
}
