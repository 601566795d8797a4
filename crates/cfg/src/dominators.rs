//! The dominator tree, by Lengauer and Tarjan's algorithm with path compression.

use std::iter;

use crate::search::DepthFirst;
use crate::{Graph, NONE, Node};

/// The dominator tree of the reachable nodes: `a` dominates `b` if every path from the entry to `b`
/// passes through `a`.
#[derive(Clone, Debug)]
pub struct DomTree<N> {
    /// By node index.
    places: Vec<Place>,
    reverse_postorder: Vec<N>,
    preorder: Vec<N>,
}

/// Where a node stands in the tree. It dominates `preorder[first..first + size]`.
#[derive(Clone, Copy, Debug)]
struct Place {
    first: u32,
    size: u32,
    idom: u32,
    depth: u32,
    rpo_index: u32,
}

const UNREACHABLE: Place = Place { first: NONE, size: 0, idom: NONE, depth: 0, rpo_index: NONE };

impl<N: Node> DomTree<N> {
    /// Computes the tree in `O(edges × log nodes)`.
    pub fn new<G: Graph<Node = N>>(graph: &G) -> Self {
        let search = DepthFirst::new(graph);
        let vertices = find_idoms(graph, &search);
        let DepthFirst { numbers, nodes, parents, postorder } = search;

        let mut sizes = parents;
        sizes.fill(1);
        for number in (1..nodes.len()).rev() {
            sizes[vertices[number].idom as usize] += sizes[number];
        }

        // Each node takes the next free stretch of its parent's interval.
        let mut places = vec![UNREACHABLE; numbers.len()];
        let mut next_free = numbers;
        let mut preorder = nodes.clone();
        let mut reverse_postorder = Vec::with_capacity(nodes.len());
        for &number in postorder.iter().rev() {
            let (node, size) = (nodes[number as usize], sizes[number as usize]);
            let rpo_index = reverse_postorder.len() as u32;
            let mut place = Place { first: 0, size, idom: NONE, depth: 0, rpo_index };
            if number != 0 {
                let idom = nodes[vertices[number as usize].idom as usize].index();
                place.idom = idom as u32;
                place.depth = places[idom].depth + 1;
                place.first = next_free[idom];
                next_free[idom] += size;
            }
            next_free[node.index()] = place.first + 1;
            places[node.index()] = place;
            preorder[place.first as usize] = node;
            reverse_postorder.push(node);
        }
        Self { places, reverse_postorder, preorder }
    }

    #[inline]
    fn place(&self, node: N) -> &Place {
        self.places.get(node.index()).unwrap_or(&UNREACHABLE)
    }

    /// Whether a path leads from the entry to `node`.
    #[inline]
    pub fn is_reachable(&self, node: N) -> bool {
        self.place(node).size != 0
    }

    /// The closest strict dominator. The entry and unreachable nodes have none.
    #[inline]
    pub fn idom(&self, node: N) -> Option<N> {
        let idom = self.place(node).idom;
        (idom != NONE).then(|| N::from_index(idom as usize))
    }

    /// Whether `a` is `b` or dominates it, in constant time. False if either is unreachable.
    #[inline]
    pub fn dominates(&self, a: N, b: N) -> bool {
        let a = self.place(a);
        self.place(b).first.wrapping_sub(a.first) < a.size
    }

    /// Whether `a` dominates `b` and is not `b`.
    #[inline]
    pub fn strictly_dominates(&self, a: N, b: N) -> bool {
        a != b && self.dominates(a, b)
    }

    /// The reachable nodes, in the order of [`reverse_postorder`](crate::reverse_postorder).
    pub fn reverse_postorder(&self) -> &[N] {
        &self.reverse_postorder
    }

    /// The position of a reachable node in [`Self::reverse_postorder`].
    #[inline]
    pub fn rpo_index(&self, node: N) -> Option<usize> {
        let index = self.place(node).rpo_index;
        (index != NONE).then_some(index as usize)
    }

    /// The tree in preorder, with children in reverse postorder.
    ///
    /// Here too, a node comes before its successors except along an edge that closes a cycle.
    pub fn preorder(&self) -> &[N] {
        &self.preorder
    }

    /// The position of a reachable node in [`Self::preorder`].
    #[inline]
    pub fn preorder_index(&self, node: N) -> Option<usize> {
        let index = self.place(node).first;
        (index != NONE).then_some(index as usize)
    }

    /// The nodes that `node` dominates, itself first: a stretch of [`Self::preorder`].
    pub fn dominated(&self, node: N) -> &[N] {
        let place = self.place(node);
        self.preorder.get(place.first as usize..).map_or(&[], |rest| &rest[..place.size as usize])
    }

    /// The nodes whose immediate dominator is `node`, in reverse postorder.
    pub fn children(&self, node: N) -> impl Iterator<Item = N> {
        let mut rest = self.dominated(node).get(1..).unwrap_or_default();
        iter::from_fn(move || {
            let child = *rest.first()?;
            rest = &rest[self.place(child).size as usize..];
            Some(child)
        })
    }

    /// How many nodes strictly dominate `node`.
    #[inline]
    pub fn depth(&self, node: N) -> usize {
        self.place(node).depth as usize
    }

    /// The closest node that dominates both, or `None` if either is unreachable.
    pub fn common_dominator(&self, a: N, b: N) -> Option<N> {
        let (shallow, deep) = if self.depth(a) <= self.depth(b) { (a, b) } else { (b, a) };
        iter::successors(Some(shallow), |&node| self.idom(node)).find(|&node| self.dominates(node, deep))
    }
}

/// The algorithm's state for one node. All fields are depth-first numbers.
#[derive(Clone, Copy)]
struct Vertex {
    semi: u32,
    idom: u32,
    /// An ancestor in the spanning tree; path compression moves it upwards.
    ancestor: u32,
    /// The vertex with the least `semi` from here up to, but without, `ancestor`.
    least: u32,
    /// The head of the list of vertices that this one semidominates, and the link in such a list.
    bucket: u32,
    next_in_bucket: u32,
}

fn find_idoms<G: Graph>(graph: &G, search: &DepthFirst<G::Node>) -> Vec<Vertex> {
    let start = |(number, &ancestor)| Vertex {
        semi: number,
        idom: 0,
        ancestor,
        least: number,
        bucket: NONE,
        next_in_bucket: NONE,
    };
    let mut vertices: Vec<Vertex> = (0..).zip(&search.parents).map(start).collect();
    let mut path = Vec::new();

    for current in (1..vertices.len()).rev() {
        let number = current as u32;
        let mut waiting = vertices[current].bucket;
        while waiting != NONE {
            let least = least_on_path(&mut vertices, &mut path, waiting, number);
            let idom = if vertices[least as usize].semi < number { least } else { number };
            vertices[waiting as usize].idom = idom;
            waiting = vertices[waiting as usize].next_in_bucket;
        }

        let parent = search.parents[current];
        let mut semi = parent;
        for source in graph.predecessors(search.nodes[current]) {
            let source = search.numbers[source.index()];
            if source <= number {
                semi = semi.min(source);
            } else if source != NONE {
                let least = least_on_path(&mut vertices, &mut path, source, number);
                semi = semi.min(vertices[least as usize].semi);
            }
        }
        vertices[current].semi = semi;
        if semi == parent {
            vertices[current].idom = parent;
        } else {
            // The root's bucket is never emptied: `idom` starts out as the root.
            vertices[current].next_in_bucket = vertices[semi as usize].bucket;
            vertices[semi as usize].bucket = number;
        }
    }

    for current in 1..vertices.len() {
        let Vertex { idom, semi, .. } = vertices[current];
        if idom != semi {
            vertices[current].idom = vertices[idom as usize].idom;
        }
    }
    vertices
}

/// The vertex with the least semidominator among `start` and its ancestors numbered above `floor`.
fn least_on_path(vertices: &mut [Vertex], path: &mut Vec<u32>, start: u32, floor: u32) -> u32 {
    let mut top = start;
    while vertices[top as usize].ancestor > floor {
        path.push(top);
        top = vertices[top as usize].ancestor;
    }
    let Vertex { ancestor, mut least, .. } = vertices[top as usize];
    while let Some(below) = path.pop() {
        let own = vertices[below as usize].least;
        if vertices[own as usize].semi <= vertices[least as usize].semi {
            least = own;
        }
        vertices[below as usize].least = least;
        vertices[below as usize].ancestor = ancestor;
    }
    least
}
