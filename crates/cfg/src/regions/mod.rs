//! The tree of single-entry single-exit regions.

mod boundary;
mod build;
mod verify;

use std::fmt::{self, Display};
use std::iter;

pub use verify::RegionError;

use crate::{Graph, Node};

/// A region of one [`RegionTree`]. Regions compare in the order of [`RegionTree::regions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Region(u32);

impl Region {
    /// The whole graph.
    pub const ROOT: Self = Self(0);

    /// A dense index: the position in [`RegionTree::regions`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a region directly consists of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element<N> {
    /// A node that is in no smaller region.
    Block(N),
    /// A child region.
    Region(Region),
}

/// The canonical regions of a graph, and how they nest.
///
/// A region is a set of nodes that edges enter only at its *entry* and leave only for its *exit*. The
/// exit lies outside and post-dominates the entry. A region is *canonical* unless it is a sequence of two
/// others, or one node with one outgoing edge. Canonical regions are nested or disjoint.
#[derive(Clone, Debug)]
pub struct RegionTree<N> {
    /// In preorder, so that a region and those inside it have consecutive numbers.
    regions: Vec<RegionData<N>>,
    /// By node index.
    innermost: Vec<Option<Region>>,
}

#[derive(Clone, Debug)]
struct RegionData<N> {
    entry: N,
    exit: Option<N>,
    parent: Option<Region>,
    depth: u32,
    /// This region and all inside it.
    region_count: u32,
    elements: Vec<Element<N>>,
}

impl<N: Node> RegionTree<N> {
    /// All regions in preorder, starting with [`Region::ROOT`].
    pub fn regions(&self) -> impl DoubleEndedIterator<Item = Region> + ExactSizeIterator + use<N> {
        (0..self.regions.len() as u32).map(Region)
    }

    /// The node at which the region is entered.
    pub fn entry(&self, region: Region) -> N {
        self.regions[region.index()].entry
    }

    /// The node after the region. The root has none.
    pub fn exit(&self, region: Region) -> Option<N> {
        self.regions[region.index()].exit
    }

    /// The region directly around this one.
    pub fn parent(&self, region: Region) -> Option<Region> {
        self.regions[region.index()].parent
    }

    /// `region` and those around it, from the inside out.
    pub fn ancestors(&self, region: Region) -> impl Iterator<Item = Region> {
        iter::successors(Some(region), |&inner| self.parent(inner))
    }

    /// 0 for the root, 1 for its children, and so on.
    pub fn depth(&self, region: Region) -> usize {
        self.regions[region.index()].depth as usize
    }

    /// The region's own nodes and its children, starting with the one that holds its entry.
    pub fn elements(&self, region: Region) -> &[Element<N>] {
        &self.regions[region.index()].elements
    }

    /// The regions directly inside this one.
    pub fn children(&self, region: Region) -> impl Iterator<Item = Region> {
        self.elements(region).iter().filter_map(|element| match *element {
            Element::Region(child) => Some(child),
            Element::Block(_) => None,
        })
    }

    /// All nodes of the region, at any depth, each after its dominators.
    pub fn blocks(&self, region: Region) -> impl Iterator<Item = N> {
        let mut stack = vec![Element::Region(region)];
        iter::from_fn(move || {
            loop {
                match stack.pop()? {
                    Element::Block(node) => return Some(node),
                    Element::Region(inner) => stack.extend(self.elements(inner).iter().rev()),
                }
            }
        })
    }

    /// The smallest region that contains `node`, or `None` if it is unreachable.
    pub fn innermost(&self, node: N) -> Option<Region> {
        *self.innermost.get(node.index())?
    }

    /// Whether `node` is in the region, at any depth, in constant time.
    pub fn contains(&self, region: Region, node: N) -> bool {
        self.innermost(node).is_some_and(|inner| self.contains_region(region, inner))
    }

    /// Whether `inner` is `outer` or lies inside it, in constant time.
    pub fn contains_region(&self, outer: Region, inner: Region) -> bool {
        inner.0.wrapping_sub(outer.0) < self.regions[outer.index()].region_count
    }

    /// The smallest region that contains all of `regions`, or `None` if there are none.
    pub fn common_region(&self, regions: impl IntoIterator<Item = Region>) -> Option<Region> {
        let around = |a, b| self.ancestors(a).find(|&outer| self.contains_region(outer, b));
        regions.into_iter().reduce(|a, b| around(a, b).unwrap_or(Region::ROOT))
    }

    /// The smallest region that contains all reachable ones of `nodes`, or `None` if there are none.
    pub fn common_region_of_blocks(&self, nodes: impl IntoIterator<Item = N>) -> Option<Region> {
        self.common_region(nodes.into_iter().filter_map(|node| self.innermost(node)))
    }

    /// The regions but the root whose entry is `node`, from the inside out.
    fn starting_at(&self, node: N) -> impl Iterator<Item = Region> {
        let around = self.innermost(node).into_iter().flat_map(|inner| self.ancestors(inner));
        around.take_while(move |&region| region != Region::ROOT && self.entry(region) == node)
    }

    /// Follows a change to `graph`: the new node `tail` has taken over the outgoing edges of `head`,
    /// which now leads only to `tail`. All [`Region`] handles stay valid.
    pub fn split_block<G: Graph<Node = N>>(&mut self, graph: &G, head: N, tail: N) {
        let Some(inner) = self.innermost(head) else { return };
        self.innermost.resize(self.innermost.len().max(tail.index() + 1), None);
        self.innermost[tail.index()] = Some(inner);

        // A region that never returns to `head` would be a sequence now, so it starts at `tail` instead.
        let moved: Vec<Region> = self
            .starting_at(head)
            .take_while(|&region| !graph.predecessors(head).any(|source| self.contains(region, source)))
            .collect();
        let Some(&largest) = moved.last() else {
            self.insert(inner, Element::Block(head), 1, tail);
            return;
        };
        for region in moved {
            self.regions[region.index()].entry = tail;
        }
        self.regions[inner.index()].elements[0] = Element::Block(tail);
        self.insert(self.parent(largest).unwrap_or(Region::ROOT), Element::Region(largest), 0, head);
    }

    /// Puts `node` into `region`, `offset` places after where `anchor` stands.
    fn insert(&mut self, region: Region, anchor: Element<N>, offset: usize, node: N) {
        let elements = &mut self.regions[region.index()].elements;
        let position = elements.iter().take_while(|&&element| element != anchor).count();
        elements.insert(position + offset, Element::Block(node));
        self.innermost[node.index()] = Some(region);
    }

    /// Prints one indented line a region: its entry, its exit and its own nodes.
    pub fn display<D: Display>(&self, name: impl Fn(N) -> D) -> impl Display {
        fmt::from_fn(move |f| {
            for region in self.regions() {
                write!(f, "{}{} => ", "  ".repeat(self.depth(region)), name(self.entry(region)))?;
                match self.exit(region) {
                    Some(exit) => write!(f, "{}:", name(exit))?,
                    None => f.write_str("(end):")?,
                }
                for element in self.elements(region) {
                    if let Element::Block(node) = *element {
                        write!(f, " {}", name(node))?;
                    }
                }
                writeln!(f)?;
            }
            Ok(())
        })
    }
}
