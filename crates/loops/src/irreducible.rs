//! Cycles with several entries.

use loopwright_cfg::{DomTree, Graph, Node};

use crate::{Loop, LoopForest};

/// A strongly connected component with several entries: of the whole graph, or of a loop without its
/// header. It may contain whole loops.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IrreducibleCycle<N> {
    parent: Option<Loop>,
    entries: Vec<N>,
    blocks: Vec<N>,
}

impl<N> IrreducibleCycle<N> {
    /// The smallest loop around the cycle.
    pub fn parent(&self) -> Option<Loop> {
        self.parent
    }

    /// The nodes with a reachable predecessor outside the cycle, in reverse postorder.
    pub fn entries(&self) -> &[N] {
        &self.entries
    }

    /// All its nodes, in reverse postorder.
    pub fn blocks(&self) -> &[N] {
        &self.blocks
    }
}

impl<N: Node> LoopForest<N> {
    /// `edges` close a cycle but are not back edges. Each lies in a component of the smallest loop that
    /// holds both its ends, so only those loops are searched.
    pub(crate) fn find_irreducible_cycles<G: Graph<Node = N>>(
        &mut self,
        graph: &G,
        tree: &DomTree<N>,
        edges: &[(N, N)],
    ) {
        let around =
            |&(source, target): &(N, N)| self.common_loop(self.innermost(source)?, self.innermost(target)?);
        let mut parents: Vec<Option<Loop>> = edges.iter().map(around).collect();
        parents.sort_unstable();
        parents.dedup();

        let mut states = vec![State::Outside; graph.node_bound()];
        for parent in parents {
            let mut nodes = parent.map_or(tree.reverse_postorder(), |lp| &self.blocks(lp)[1..]).to_vec();
            nodes.sort_unstable_by_key(|&node| tree.rpo_index(node));
            for node in &nodes {
                states[node.index()] = State::Waiting;
            }
            for node in nodes {
                if states[node.index()] == State::Waiting {
                    let (blocks, entries) = take_component(graph, tree, node, &mut states);
                    if entries.len() > 1 {
                        self.irreducible.push(IrreducibleCycle { parent, entries, blocks });
                    }
                }
            }

            let mut around = parent;
            while let Some(lp) = around.filter(|&lp| !self.has_irreducible_cycle(lp)) {
                self.loops[lp.index()].has_irreducible_cycle = true;
                around = self.parent(lp);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Outside,
    Waiting,
    InComponent,
}

/// The nodes and entries of the component of `first`, the earliest waiting node in reverse postorder.
/// As in Kosaraju's algorithm, those are the waiting nodes that reach it.
fn take_component<G: Graph>(
    graph: &G,
    tree: &DomTree<G::Node>,
    first: G::Node,
    states: &mut [State],
) -> (Vec<G::Node>, Vec<G::Node>) {
    let mut blocks = vec![first];
    let mut entries = Vec::new();
    states[first.index()] = State::InComponent;
    let mut searched = 0;
    while let Some(&node) = blocks.get(searched) {
        searched += 1;
        for source in graph.predecessors(node).filter(|&source| tree.is_reachable(source)) {
            match states[source.index()] {
                State::Waiting => {
                    states[source.index()] = State::InComponent;
                    blocks.push(source);
                }
                State::Outside => entries.push(node),
                State::InComponent => {}
            }
        }
    }
    for node in &blocks {
        states[node.index()] = State::Outside;
    }
    entries.dedup();
    entries.sort_unstable_by_key(|&node| tree.rpo_index(node));
    blocks.sort_unstable_by_key(|&node| tree.rpo_index(node));
    (blocks, entries)
}
