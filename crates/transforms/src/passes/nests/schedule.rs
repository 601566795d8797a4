//! Schedules: the new order of a region's instances, as a tree of loops.
//!
//! ```text
//!   Tile(256)    S: k                      for K in steps of 256
//!     Block(4)   S: i                        for I in steps of 4
//!       Plain    S: j                          for j
//!         Plain  S: k                            for k in K..K + 256
//!           Copies of the block                    S(I, j, k); S(I + 1, j, k); S(I + 2, j, k); S(I + 3, j, k)
//!             S
//! ```
//! Each loop has a linear function for each statement inside it, and runs the instances in the order of that.

use super::dependences::End;
use super::region::{Region, deepest_dim, dim};
use loopwright_affine::Poly;
use std::rc::Rc;

#[derive(Clone)]
pub enum Tree {
    Statement(usize),
    Loop(Rc<Band>, Vec<Tree>),
}

/// One loop of a schedule.
#[derive(Clone)]
pub struct Band {
    pub functions: Functions,
    pub kind: Kind,
    /// The reads whose elements are copied to a buffer before the loop begins.
    pub panels: Vec<End>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// One iteration for each value of the function.
    Plain,
    /// One iteration for up to this many consecutive values. The generator chooses where tiles begin, and may make
    /// them smaller.
    Tile(u32),
    /// A tile whose values get a copy of the code each. `lanes` of them fit in a register.
    Block { id: usize, size: u32, lanes: u32 },
    /// The values of the block `id`, which is around it, in turn or else as the lanes of vectors.
    Copies { id: usize, are_lanes: bool },
}

impl Kind {
    /// The most values of the function in one iteration.
    pub fn size(self) -> u32 {
        match self {
            Self::Tile(size) | Self::Block { size, .. } => size,
            Self::Plain | Self::Copies { .. } => 1,
        }
    }
}

/// A function of the indices for each of some statements.
#[derive(Clone, Default)]
pub struct Functions(pub Vec<(usize, Poly)>);

impl Functions {
    pub fn of(&self, statement: usize) -> Option<&Poly> {
        self.0.iter().find(|entry| entry.0 == statement).map(|entry| &entry.1)
    }

    /// The index that the loop runs through for `statement`. Outer indices in its function only skew it.
    pub fn index_of(&self, statement: usize) -> Option<usize> {
        let function = self.of(statement)?;
        deepest_dim(function).filter(|&depth| function.coefficient(dim(depth)).abs() == 1)
    }
}

impl Band {
    pub fn new(functions: Functions, kind: Kind) -> Rc<Self> {
        Rc::new(Self { functions, kind, panels: Vec::new() })
    }
}

impl Tree {
    /// The source's own order of `statements`, inside their first `depth` loops.
    pub fn as_written(region: &Region, statements: &[usize], depth: usize) -> Vec<Self> {
        let source = |statement: usize| region.statements[statement].loops.get(depth);
        let tree = |group: &[usize]| match source(group[0]) {
            None => Self::Statement(group[0]),
            Some(_) => {
                let functions =
                    Functions(group.iter().map(|&statement| (statement, dim(depth).into())).collect());
                Self::Loop(Band::new(functions, Kind::Plain), Self::as_written(region, group, depth + 1))
            }
        };
        statements.chunk_by(|&a, &b| source(a).is_some() && source(a) == source(b)).map(tree).collect()
    }

    pub fn contains(&self, statement: usize) -> bool {
        match self {
            Self::Statement(own) => *own == statement,
            Self::Loop(_, body) => body.iter().any(|tree| tree.contains(statement)),
        }
    }

    /// Those of `statements` that stand in a loop of copies, and are the deepest of such.
    pub fn copied(trees: &[Self], region: &Region) -> Vec<usize> {
        let (mut copied, mut work) = (Vec::new(), Vec::from_iter(trees.iter().map(|tree| (tree, false))));
        while let Some((tree, is_copied)) = work.pop() {
            match tree {
                Self::Statement(statement) => copied.extend(is_copied.then_some(*statement)),
                Self::Loop(band, body) => {
                    let is_copied = is_copied || matches!(band.kind, Kind::Copies { .. });
                    work.extend(body.iter().map(|tree| (tree, is_copied)));
                }
            }
        }
        let deepest = copied.iter().map(|&statement| region.statements[statement].depth()).max();
        copied.retain(|&statement| Some(region.statements[statement].depth()) == deepest);
        copied
    }
}
