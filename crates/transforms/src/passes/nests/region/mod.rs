//! A region: neighbouring nests as a list of statements, each with the exact set of iterations in which it runs.
//!
//! ```text
//!   for i in 0..n                      S0(i)     0 <= i < n             s = 0
//!     s = 0                            S1(i, j)  0 <= j < i < n         s = s + a[i][j] * x[j]
//!     for j in 0..i                    S2(i)     0 <= i < n             y[i] = s
//!       s += a[i][j] * x[j]
//!     y[i] = s                         s is a variable with a cell of its own for each i
//! ```
//! A statement makes all its reads, and then one write. Running all instances in the order of the source, by their
//! common loops and then by their place in the list, does what the original code does.
//!
//! | module | finds |
//! | --- | --- |
//! | [`outline`] | the blocks, and the iterations in which each runs |
//! | [`rows`] | the arrays whose rows lie behind pointers |
//! | [`webs`] | the block parameters that are one variable |
//! | [`mirrors`] | the values that memory holds too, and that need no variable |
//! | [`draft`] | what one store or assignment is computed from |
//! | [`statements`] | all of those, and the values that must be kept in variables for them |
//! | [`destinations`] | the variables that can live where their result goes |
//! | [`split`] | the iterations at which a range is better cut |
//! | [`strides`] | the strides that are likely to be 1 |

mod coordinates;
mod destinations;
mod draft;
mod mirrors;
mod outline;
mod rows;
mod split;
mod statements;
mod strides;
mod webs;

pub use coordinates::{Coordinates, precedences};
pub use outline::{Outline, arm_with_loops, checks_rows, neighbours};
pub use rows::{Probe, ROW, Rows, Table};
pub use split::split_ranges;
pub use strides::likely_units;

use super::Reason;
use crate::driver::LoopView;
use loopwright_affine::{Atom, Poly, Polyhedron};
use loopwright_ir::{Function, Inst, Symbol, Type, Value};
use loopwright_loops::Loop;
use loopwright_memory::Pointer;
use smallvec::SmallVec;

/// The most loops around a statement.
pub const MAX_DEPTH: usize = 6;
/// The most statements. Sets of them are bits of a word.
pub const MAX_STATEMENTS: usize = 48;

/// The index of the loop at this depth around a statement. It rises by 1 with each iteration.
pub fn dim(depth: usize) -> Atom {
    Atom::Index(depth as u32)
}

/// The same for the second of two instances.
pub fn second_dim(depth: usize) -> Atom {
    dim(MAX_DEPTH + depth)
}

/// The depth that `atom` is the [`dim`] of.
pub fn depth_of(atom: Atom) -> Option<usize> {
    if let Atom::Index(index) = atom { Some(index as usize).filter(|&depth| depth < MAX_DEPTH) } else { None }
}

/// The depth of the innermost loop whose index occurs in `poly`.
pub fn deepest_dim(poly: &Poly) -> Option<usize> {
    poly.atoms().filter_map(depth_of).max()
}

/// `poly` for the instance whose indices are `dims`.
pub fn at_instance(poly: &Poly, dims: &[Poly]) -> Option<Poly> {
    poly.substituted(|atom| dims.get(depth_of(atom)?))
}

/// The indices of the second of two instances.
pub fn second_instance() -> [Poly; MAX_DEPTH] {
    std::array::from_fn(|depth| second_dim(depth).into())
}

/// `set` for the second of two instances.
fn as_second(set: &Polyhedron) -> Polyhedron {
    let indices = second_instance();
    set.constraints().iter().filter_map(|poly| at_instance(poly, &indices)).collect()
}

pub struct Region {
    /// In the order of the source.
    pub statements: Vec<Statement>,
    pub variables: Vec<Variable>,
    /// The values that the code after the region uses, and the variables that end up holding them.
    pub outputs: Vec<(Value, usize)>,
    /// What the test ahead of the region shows about the symbols.
    pub context: Polyhedron,
}

/// A scalar that passes from one statement or iteration to another.
#[derive(Clone, Copy)]
pub struct Variable {
    pub ty: Type,
    /// It has a cell of its own for each iteration of this many loops, which are around all its accesses.
    pub scope: usize,
}

#[derive(Clone)]
pub struct Statement {
    /// The loops around it, from the outside in.
    pub loops: Vec<Loop>,
    pub domain: Polyhedron,
    pub position: Position,
    /// Each after its operands.
    pub nodes: Vec<(Node, Type)>,
    /// The reads, and last the write.
    pub accesses: Vec<Access>,
    /// The node that it writes.
    pub value: usize,
    /// The node that says whether it runs at all, if that depends on data.
    pub guard: Option<usize>,
    /// The function that it calls, if that may set `errno`.
    pub errno: Option<ErrnoCall>,
    /// If it updates a variable by an operation that may be regrouped: the instructions that do so.
    pub reduction: Option<Vec<Inst>>,
    /// The part of the source's iterations that it is expected to run, if its range was cut.
    pub share: f64,
}

/// A place in the source's order: a block of the [`Outline`], and a step within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub site: usize,
    /// 0 for the parameters, then the instructions, and last the edges.
    pub step: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ErrnoCall {
    pub callee: Symbol,
    /// Whether it only ever sets one value, so that the order of its calls does not show.
    pub has_one_error: bool,
}

/// A value that a statement computes. Operands are positions in its list of nodes.
#[derive(Clone)]
pub enum Node {
    /// A constant, or a value from ahead of the region.
    Outside(Value),
    Truth(bool),
    /// An integer that follows the indices.
    Index(Poly),
    /// A pointer that follows the indices.
    Pointer(Pointer),
    /// What the access at this position reads.
    Read(usize),
    /// One result of a copy of `inst`.
    Op {
        inst: Inst,
        result: usize,
        args: SmallVec<[usize; 3]>,
    },
    /// One of two values. If it `is_lazy`, the other must not be computed.
    Choice {
        condition: usize,
        arms: [usize; 2],
        is_lazy: bool,
    },
}

#[derive(Clone)]
pub struct Access {
    pub place: Place,
    pub ty: Type,
    pub is_write: bool,
    /// Whether the original makes it in every instance of the statement.
    pub is_certain: bool,
    /// It is made in no instance outside this.
    pub within: Polyhedron,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Place {
    /// Memory at an address that is linear in the indices. `model` is a load or a store of those bytes.
    Affine {
        model: Inst,
        pointer: Pointer,
    },
    /// Memory at the address that this node computes.
    Computed {
        model: Inst,
        address: usize,
    },
    Variable(usize),
}

impl Variable {
    /// The bytes of one cell.
    pub fn size(self, func: &Function) -> i128 {
        self.ty.bits(func.pointer_bits()).unwrap_or(0).div_ceil(8).into()
    }
}

impl Place {
    pub fn model(&self) -> Option<Inst> {
        match *self {
            Self::Affine { model, .. } | Self::Computed { model, .. } => Some(model),
            Self::Variable(_) => None,
        }
    }

    /// Whether both are the same cell, in the same iteration.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Affine { pointer: a, .. }, Self::Affine { pointer: b, .. }) => a == b,
            (Self::Variable(a), Self::Variable(b)) => a == b,
            _ => false,
        }
    }
}

impl Statement {
    /// One that has no domain yet, and nothing special about it.
    pub fn new(
        loops: Vec<Loop>,
        position: Position,
        nodes: Vec<(Node, Type)>,
        accesses: Vec<Access>,
        value: usize,
    ) -> Self {
        let domain = Polyhedron::default();
        Self {
            loops,
            domain,
            position,
            nodes,
            accesses,
            value,
            guard: None,
            errno: None,
            reduction: None,
            share: 1.0,
        }
    }

    pub fn depth(&self) -> usize {
        self.loops.len()
    }

    pub fn write(&self) -> &Access {
        &self.accesses[self.accesses.len() - 1]
    }

    /// The number of loops that are around both.
    pub fn common_depth(&self, other: &Self) -> usize {
        self.loops.iter().zip(&other.loops).take_while(|(a, b)| a == b).count()
    }

    /// The pairs of an instance of its own and one of `second`.
    pub fn beside(&self, second: &Self) -> Polyhedron {
        self.domain.meet(&as_second(&second.domain))
    }

    pub fn uses(&self, variable: usize) -> bool {
        self.accesses.iter().any(|access| access.place == Place::Variable(variable))
    }

    /// Whether its code has a branch.
    pub fn branches(&self) -> bool {
        self.guard.is_some()
            || self.nodes.iter().any(|node| matches!(node.0, Node::Choice { is_lazy: true, .. }))
    }

    /// Whether all it does is to write to a cell what it has just read there.
    fn is_idle(&self) -> bool {
        matches!(self.nodes[self.value].0, Node::Read(read) if self.accesses[read].place.is_same(&self.write().place))
    }
}

impl Region {
    pub fn new(
        view: &LoopView<'_>,
        outline: &Outline,
        coordinates: &mut Coordinates<'_>,
    ) -> Result<Self, Reason> {
        let mut region = statements::find(view, outline, coordinates)?;
        destinations::assign(view.func, view.globals, &mut region, coordinates);
        Ok(region)
    }

    /// The statements that read or write `variable`.
    pub fn users(&self, variable: usize) -> impl Iterator<Item = usize> + Clone {
        (0..self.statements.len()).filter(move |&at| self.statements[at].uses(variable))
    }

    /// Whether two statements are part of one loop body: they run in the same iterations, with no loop between them.
    pub fn are_in_one_body(&self, a: usize, b: usize) -> bool {
        let first = &self.statements[a];
        self.statements[a.min(b)..=a.max(b)].iter().all(|other| other.loops == first.loops)
            && self.statements[b].domain == first.domain
    }
}
