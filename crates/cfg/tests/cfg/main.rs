//! Compares each analysis with a naive twin, written from its definition, on random graphs.

mod dominance;
mod naive;
mod regions;

use loopwright_cfg::AdjacencyGraph;
use quickcheck::{Arbitrary, Gen, QuickCheck, Testable};

/// The edges of a graph with entry 0.
#[derive(Clone, Debug)]
struct Edges(Vec<(usize, usize)>);

impl Arbitrary for Edges {
    /// Grows sequences, branches and loops, since uniformly random graphs hardly have regions. Stray edges
    /// then add irreducible cycles, endless loops, further exits and unreachable nodes.
    fn arbitrary(random: &mut Gen) -> Self {
        let mut below = |bound: usize| usize::arbitrary(random) % bound;
        let mut edges = vec![(0, 1)];
        let nodes = 2 + below(12);
        for new in 2..nodes {
            let chosen = below(edges.len());
            let (source, target) = edges[chosen];
            edges.push((new, target));
            match below(5) {
                0 => edges.push((source, new)),
                1 => edges.extend([(source, new), (new, source)]),
                _ => edges[chosen].1 = new,
            }
        }
        for _ in 0..[0, 1, 2, 3, 12][below(5)] {
            edges.insert(below(edges.len()), (below(nodes + 2), below(nodes + 2)));
        }
        Self(edges)
    }

    fn shrink(&self) -> Box<dyn Iterator<Item = Self>> {
        Box::new(self.0.shrink().map(Self))
    }
}

impl Edges {
    fn graph(&self) -> AdjacencyGraph {
        AdjacencyGraph::new(self.0.iter().copied())
    }
}

fn check<P: Testable>(property: P) {
    QuickCheck::new().rng(Gen::from_size_and_seed(100, 1)).tests(3000).quickcheck(property);
}
