//! Finds the canonical regions in near-linear time.
//!
//! The exit of a region post-dominates its entry, so each entry climbs the post-dominator tree and tests
//! what it meets. The region would hold what the entry dominates, less what the exit dominates. A test
//! takes constant time, because a few extremes sum up the edges that leave a subtree of the dominator
//! tree. Entries are taken bottom-up and remember where their climb ended, so that no climb is repeated.

use super::{Element, Region, RegionData, RegionTree};
use crate::table::Table;
use crate::{DomTree, Graph, Node, PostDomTree};

impl<N: Node> RegionTree<N> {
    /// Finds the regions of `graph` from its two dominator trees.
    pub fn new<G: Graph<Node = N>>(graph: &G, dominators: &DomTree<N>, post: &PostDomTree<N>) -> Self {
        let exits = find_exits(graph, dominators, post);
        let mut tree = Self { regions: Vec::new(), innermost: vec![None; graph.node_bound()] };
        tree.open(None, graph.entry(), None);

        // A depth-first walk over the dominator tree, in which an exit waits until the largest region
        // before it is done. So each region is visited in one go.
        let mut stack = vec![graph.entry()];
        while let Some(node) = stack.pop() {
            let mut region =
                dominators.idom(node).and_then(|idom| tree.innermost(idom)).unwrap_or(Region::ROOT);
            while tree.exit(region) == Some(node) {
                region = tree.parent(region).unwrap_or(Region::ROOT);
            }
            for &exit in exits.row(node.index()).iter().rev() {
                if tree.exit(region) != Some(exit) && dominators.dominates(node, exit) {
                    stack.push(exit);
                }
                region = tree.open(Some(region), node, Some(exit));
            }
            tree.regions[region.index()].elements.push(Element::Block(node));
            tree.innermost[node.index()] = Some(region);

            let first = stack.len();
            stack.extend(dominators.children(node).filter(|&child| Some(child) != tree.exit(region)));
            stack[first..].reverse();
        }

        for region in tree.regions().rev() {
            if let Some(parent) = tree.parent(region) {
                tree.regions[parent.index()].region_count += tree.regions[region.index()].region_count;
            }
        }
        tree
    }

    fn open(&mut self, parent: Option<Region>, entry: N, exit: Option<N>) -> Region {
        let region = Region(self.regions.len() as u32);
        let mut depth = 0;
        if let Some(parent) = parent {
            let parent = &mut self.regions[parent.index()];
            parent.elements.push(Element::Region(region));
            depth = parent.depth + 1;
        }
        self.regions.push(RegionData { entry, exit, parent, depth, region_count: 1, elements: Vec::new() });
        region
    }
}

/// For each node, the exits of the canonical regions that start there, nearest first.
fn find_exits<G: Graph>(
    graph: &G,
    dominators: &DomTree<G::Node>,
    post: &PostDomTree<G::Node>,
) -> Table<G::Node> {
    let escapes = Escapes::new(graph, dominators);
    let mut found = Vec::new();
    // Where a climb goes on after a node. What lies between would make a sequence, or has an edge back
    // into the region.
    let mut resume = vec![None; graph.node_bound()];
    for &entry in dominators.preorder().iter().rev() {
        let mut candidate = post.ipostdom(entry);
        while let Some(exit) = candidate {
            let is_region;
            if dominators.dominates(entry, exit) {
                if !escapes.all_from_below(entry, exit) {
                    break;
                }
                is_region = !escapes.any_lands_below(exit, entry);
                candidate = resume[exit.index()];
            } else if escapes.all_lead_to(entry, exit) {
                is_region = true;
                candidate = None;
            } else {
                break;
            }
            if is_region && !graph.successors(entry).eq([exit]) {
                found.push((entry.index(), exit));
            }
        }
        resume[entry.index()] = candidate;
    }
    Table::new(graph.node_bound(), found.iter().copied())
}

/// An *escape* of a node is an edge from a node that it dominates to one that it does not. Each table
/// holds, by node index, the escape that is extreme in one respect.
struct Escapes<'a, N> {
    dominators: &'a DomTree<N>,
    /// With the first and the last source in preorder.
    by_source: [Vec<Option<(N, N)>>; 2],
    /// With the shallowest and the deepest target, ties broken by the target's index.
    by_target: [Vec<Option<(N, N)>>; 2],
}

impl<'a, N: Node> Escapes<'a, N> {
    fn new<G: Graph<Node = N>>(graph: &G, dominators: &'a DomTree<N>) -> Self {
        let extremes = |edges: &[(N, N)]| {
            let bound = graph.node_bound();
            [
                first_escapes(dominators, bound, edges.iter()),
                first_escapes(dominators, bound, edges.iter().rev()),
            ]
        };
        let from = |&source: &N| graph.successors(source).map(move |target| (source, target));
        let mut edges: Vec<_> = dominators.preorder().iter().flat_map(from).collect();
        let by_source = extremes(&edges);
        edges.sort_unstable_by_key(|&(_, target)| (dominators.depth(target), target.index()));
        Self { dominators, by_source, by_target: extremes(&edges) }
    }

    /// Whether `exit` dominates the source of every escape of `entry`.
    fn all_from_below(&self, entry: N, exit: N) -> bool {
        let mut extremes = self.by_source.iter().filter_map(|table| table[entry.index()]);
        extremes.all(|(source, _)| self.dominators.dominates(exit, source))
    }

    /// Whether every escape of `entry` leads to `exit`.
    fn all_lead_to(&self, entry: N, exit: N) -> bool {
        self.by_target.iter().filter_map(|table| table[entry.index()]).all(|(_, target)| target == exit)
    }

    /// Whether `entry`, a dominator of `exit`, strictly dominates the target of an escape of `exit`.
    fn any_lands_below(&self, exit: N, entry: N) -> bool {
        let [_, deepest] = &self.by_target;
        deepest[exit.index()].is_some_and(|(_, target)| self.dominators.strictly_dominates(entry, target))
    }
}

/// For each node, the first of `edges` that is one of its escapes.
fn first_escapes<'a, N: Node + 'a>(
    dominators: &DomTree<N>,
    node_bound: usize,
    edges: impl Iterator<Item = &'a (N, N)>,
) -> Vec<Option<(N, N)>> {
    let mut escapes = vec![None; node_bound];
    // Leads from a node that has its answer towards the closest dominator that has none.
    let mut skip: Vec<N> = (0..node_bound).map(N::from_index).collect();
    for &(source, target) in edges {
        let mut node = source;
        while !dominators.dominates(node, target)
            && let Some(idom) = dominators.idom(node)
        {
            if escapes[node.index()].is_none() {
                escapes[node.index()] = Some((source, target));
                skip[node.index()] = idom;
            }
            skip[node.index()] = skip[skip[node.index()].index()];
            node = skip[node.index()];
        }
    }
    escapes
}
