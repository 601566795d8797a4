//! Iterated dominance frontiers.

use std::collections::BinaryHeap;

use crate::{DomTree, Graph, Node};

/// Finds iterated dominance frontiers, where SSA construction merges values, by Sreedhar and Gao's
/// method. It keeps its tables between calls, so a call costs only the part of the graph it visits.
#[derive(Clone, Debug)]
pub struct IteratedFrontier<N> {
    /// By node index. All zero between calls.
    marks: Vec<u8>,
    marked: Vec<N>,
    /// The depth and index of each definition that is still to be searched from.
    roots: BinaryHeap<(u32, u32)>,
    stack: Vec<N>,
    frontier: Vec<N>,
}

const QUEUED: u8 = 1;
const SEARCHED: u8 = 2;
const JOINED: u8 = 4;

impl<N: Node> Default for IteratedFrontier<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<N: Node> IteratedFrontier<N> {
    /// Empty tables, which serve any graph.
    pub fn new() -> Self {
        let roots = BinaryHeap::new();
        Self { marks: Vec::new(), marked: Vec::new(), roots, stack: Vec::new(), frontier: Vec::new() }
    }

    /// The nodes where a variable defined in `defs` needs a merge, in reverse postorder.
    ///
    /// A node for which `live_in` is false gets no merge, and so does not count as a definition.
    pub fn compute<G: Graph<Node = N>>(
        &mut self,
        graph: &G,
        tree: &DomTree<N>,
        defs: impl IntoIterator<Item = N>,
        live_in: impl Fn(N) -> bool,
    ) -> &[N] {
        self.frontier.clear();
        self.marks.resize(self.marks.len().max(graph.node_bound()), 0);
        for def in defs.into_iter().filter(|&def| tree.is_reachable(def)) {
            self.enqueue(tree, def);
        }

        // Deepest first: what a deeper root has searched holds nothing new for a shallower one.
        while let Some((depth, root)) = self.roots.pop() {
            self.stack.push(N::from_index(root as usize));
            while let Some(node) = self.stack.pop() {
                if !self.mark(node, SEARCHED) {
                    continue;
                }
                for next in graph.successors(node) {
                    let leaves = tree.is_reachable(next) && tree.depth(next) <= depth as usize;
                    if leaves && self.mark(next, JOINED) && live_in(next) {
                        self.frontier.push(next);
                        self.enqueue(tree, next);
                    }
                }
                self.stack.extend(tree.children(node));
            }
        }

        for node in self.marked.drain(..) {
            self.marks[node.index()] = 0;
        }
        self.frontier.sort_unstable_by_key(|&node| tree.rpo_index(node));
        &self.frontier
    }

    fn enqueue(&mut self, tree: &DomTree<N>, node: N) {
        if self.mark(node, QUEUED) {
            self.roots.push((tree.depth(node) as u32, node.index() as u32));
        }
    }

    /// Sets a mark and tells whether it is new.
    fn mark(&mut self, node: N, mark: u8) -> bool {
        let before = self.marks[node.index()];
        if before == 0 {
            self.marked.push(node);
        }
        self.marks[node.index()] |= mark;
        before & mark == 0
    }
}
