//! Finds the loops, inner ones first, by walking backwards from the back edges to each header.

use loopwright_cfg::{DomTree, Graph, Node};

use crate::forest::LoopData;
use crate::{LoopForest, NONE};

/// A loop while the forest is built. Loops are found before those around them.
struct Found<N> {
    header: N,
    /// With `parent` as an index among the found loops.
    data: LoopData,
    /// Union-find link towards the outermost loop found so far around this one.
    outer: u32,
}

impl<N: Node> LoopForest<N> {
    /// Finds the loops of `graph`, whose dominator tree is `tree`, in near-linear time.
    pub fn new<G: Graph<Node = N>>(graph: &G, tree: &DomTree<N>) -> Self {
        let mut forest =
            Self { loops: Vec::new(), innermost: Vec::new(), blocks: Vec::new(), irreducible: Vec::new() };
        let mut found = Vec::new();
        let mut stack = Vec::new();
        let mut irreducible_edges = Vec::new();
        for (position, &node) in tree.reverse_postorder().iter().enumerate().rev() {
            for source in graph.predecessors(node) {
                if tree.dominates(node, source) {
                    stack.push(source);
                } else if tree.rpo_index(source) > Some(position) {
                    irreducible_edges.push((source, node));
                }
            }
            if !stack.is_empty() {
                forest.innermost.resize(graph.node_bound(), NONE);
                forest.claim_body(graph, tree, node, &mut stack, &mut found);
            }
        }
        if !found.is_empty() {
            forest.arrange(tree, &found);
        }
        if !irreducible_edges.is_empty() {
            forest.find_irreducible_cycles(graph, tree, &irreducible_edges);
        }
        forest
    }

    /// Makes a loop of `header` and all that reaches the latches on `stack`, skipping over inner loops.
    fn claim_body<G: Graph<Node = N>>(
        &mut self,
        graph: &G,
        tree: &DomTree<N>,
        header: N,
        stack: &mut Vec<N>,
        found: &mut Vec<Found<N>>,
    ) {
        let this = found.len() as u32;
        let mut data = LoopData { parent: NONE, loop_count: 1, block_count: 1, ..LoopData::default() };
        found.push(Found { header, data, outer: this });
        self.innermost[header.index()] = this;
        while let Some(node) = stack.pop() {
            let owner = self.innermost[node.index()];
            let entered_at = if owner == NONE {
                self.innermost[node.index()] = this;
                data.block_count += 1;
                node
            } else {
                let child = outermost(found, owner);
                if child == this {
                    continue;
                }
                let child = &mut found[child as usize];
                child.outer = this;
                child.data.parent = this;
                data.block_count += child.data.block_count;
                data.loop_count += child.data.loop_count;
                data.height = data.height.max(child.data.height + 1);
                child.header
            };
            stack.extend(graph.predecessors(entered_at).filter(|&source| tree.is_reachable(source)));
        }
        found[this as usize].data = data;
    }

    /// Numbers the loops in preorder and lays out their nodes. In reverse postorder, each loop takes the
    /// next free stretch of its parent's numbers and nodes, and each node the next free slot of its loop.
    fn arrange(&mut self, tree: &DomTree<N>, found: &[Found<N>]) {
        #[derive(Clone, Copy, Default)]
        struct Cursor {
            number: u32,
            depth: u32,
            next_loop: u32,
            next_block: u32,
        }

        let roots = found.iter().filter(|lp| lp.data.parent == NONE);
        self.blocks = vec![found[0].header; roots.map(|lp| lp.data.block_count as usize).sum()];
        self.loops = vec![LoopData::default(); found.len()];
        let mut cursors = vec![Cursor::default(); found.len()];
        let mut top_level = Cursor { number: NONE, ..Cursor::default() };

        for &node in tree.reverse_postorder() {
            let owner = self.innermost[node.index()] as usize;
            let Some(&Found { header, data, .. }) = found.get(owner) else { continue };
            if node == header {
                let parent = cursors.get_mut(data.parent as usize).unwrap_or(&mut top_level);
                let (number, first_block, depth) = (parent.next_loop, parent.next_block, parent.depth + 1);
                self.loops[number as usize] = LoopData { parent: parent.number, depth, first_block, ..data };
                parent.next_loop += data.loop_count;
                parent.next_block += data.block_count;
                cursors[owner] = Cursor { number, depth, next_loop: number + 1, next_block: first_block };
            }
            let cursor = &mut cursors[owner];
            self.blocks[cursor.next_block as usize] = node;
            cursor.next_block += 1;
            self.innermost[node.index()] = cursor.number;
        }
    }
}

fn outermost<N>(found: &mut [Found<N>], mut lp: u32) -> u32 {
    while found[lp as usize].outer != lp {
        let grandparent = found[found[lp as usize].outer as usize].outer;
        found[lp as usize].outer = grandparent;
        lp = grandparent;
    }
    lp
}
