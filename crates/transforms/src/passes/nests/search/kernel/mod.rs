//! A loop body as the cost model sees it.
//!
//! Sizes are mostly unknown, so each symbol stands for about a thousand.

mod effort;

pub use effort::Effort;

use super::groups::Group;
use super::traffic::Sweep;
use crate::Target;
use crate::driver::LoopView;
use crate::passes::nests::dependences::{Dependence, End};
use crate::passes::nests::region::{
    Access, MAX_DEPTH, Node, Place, ROW, Region, Statement, deepest_dim, depth_of, dim,
};
use crate::passes::vectorize;
use crate::target::VectorInst;
use loopwright_affine::{Atom, Poly};
use loopwright_ir::{Disabled, Function, Lane, LoopHints, Op, Type, VectorOp};
use loopwright_scev::Expr;
use std::collections::BTreeSet;
use std::rc::Rc;

/// The iterations of a loop whose bounds are unknown: beside arrays of up to two dimensions, and of more.
const UNKNOWN_TRIPS: [f64; 2] = [1000.0, 120.0];
/// A stride that is not known to be small. It is prime, so that no two walks meet by chance.
const FAR: i64 = 100_003;

/// A set of depths.
type Depths = u8;

/// The iterations of the loops around a statement.
#[derive(Clone, Copy)]
pub struct Trips {
    pub counts: [f64; MAX_DEPTH],
    pub are_known: [bool; MAX_DEPTH],
    /// Whether the length of one loop depends on the index of another.
    pub is_triangular: bool,
}

impl Trips {
    /// Those of each statement. If `are_all_long`, only a loop that runs once keeps its count.
    pub fn of_region(region: &Region, are_all_long: bool) -> Vec<Self> {
        let dimensions = |access: &Access| {
            let strides = (0..MAX_DEPTH).filter_map(|depth| stride(access, depth)).map(i64::abs);
            strides.filter(|&stride| stride > 0).collect::<BTreeSet<_>>().len()
        };
        let most = region.statements.iter().flat_map(|statement| &statement.accesses).map(dimensions).max();
        let unknown = UNKNOWN_TRIPS[usize::from(most > Some(2))];
        region.statements.iter().map(|statement| Self::of(statement, unknown, are_all_long)).collect()
    }

    fn of(statement: &Statement, unknown: f64, are_all_long: bool) -> Self {
        let mut trips = Self { counts: [1.0; MAX_DEPTH], are_known: [true; MAX_DEPTH], is_triangular: false };
        for depth in 0..statement.depth() {
            let own = statement.domain.constraints().iter().filter(|bound| deepest_dim(bound) == Some(depth));
            let with_sign =
                |sign: i128| own.clone().filter(move |bound| bound.coefficient(dim(depth)) == sign);
            let windows = with_sign(1)
                .flat_map(|lower| with_sign(-1).filter_map(move |upper| (lower + upper).as_constant()));
            let is_slanted = own.clone().any(|bound| depths_in(bound).count_ones() > 1);
            trips.is_triangular |= is_slanted && windows.clone().next().is_none();
            let range = statement.domain.range(&dim(depth).into()).and_then(|(low, high)| Some(high? - low?));
            let last = windows.chain(range).min().filter(|&last| last == 0 || !are_all_long);
            trips.counts[depth] = last.map_or(unknown, |last| last.clamp(0, 1 << 32) as f64 + 1.0);
            trips.are_known[depth] = last.is_some();
        }
        trips
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Array {
    Memory(Option<Expr>),
    Variable(usize),
    /// That of one access whose address is computed.
    Unknown(End),
}

/// How one address moves, in bytes.
#[derive(Clone)]
pub struct Walk {
    pub end: End,
    pub array: Array,
    pub offset: i64,
    pub strides: [i64; MAX_DEPTH],
    pub size: i64,
    pub is_float: bool,
    pub reads: bool,
    pub writes: bool,
}

impl Walk {
    /// Whether the iterations of the loop at `depth` touch neighbouring elements. A buffer is laid out so that they do.
    pub fn is_dense(&self, depth: usize) -> bool {
        self.strides[depth].abs() == self.size
            || matches!(self.array, Array::Variable(_)) && self.strides[depth] != 0
    }
}

struct Operation {
    op: Op,
    is_float: bool,
    /// The loops in which its result changes.
    depths: Depths,
    /// The instructions for one register of lanes.
    vector_cost: usize,
}

pub struct Kernel<'k> {
    pub target: &'k Target,
    pub view: &'k LoopView<'k>,
    pub trips: Trips,
    /// What the source says of each loop.
    pub hints: Vec<LoopHints>,
    pub walks: Vec<Walk>,
    pub sweeps: Vec<Sweep>,
    operations: Vec<Operation>,
    /// By depth: the cycles that an iteration waits for the one before, if that loop were innermost.
    pub chains: [f64; MAX_DEPTH],
    /// The loops whose iterations cannot be lanes, and those whose iterations cannot be a vectorizer's lanes either.
    pub carries: Depths,
    recurs: Depths,
    /// The lanes of a register, and whether the generator can fill them itself.
    pub lanes: u32,
    pub is_lanewise: bool,
    pub branches: bool,
    /// Whether the vectorizer's planner accepts the innermost loop as it is written.
    is_planned: bool,
}

/// The value of `poly` for the assumed sizes, with all indices at 0.
fn assumed(poly: &Poly) -> i64 {
    let size =
        |atom: &Atom| if let Atom::Symbol(number) = *atom { 1000 + 24 * i64::from(number % 256) } else { 0 };
    let term =
        |(atoms, factor): (&[Atom], i128)| atoms.iter().map(size).fold(factor as i64, i64::wrapping_mul);
    poly.terms().map(term).fold(0, i64::wrapping_add) % (1 << 48)
}

/// The bytes that the address of `access` moves with each iteration at `depth`, if it is linear.
fn stride(access: &Access, depth: usize) -> Option<i64> {
    let Place::Affine { pointer, .. } = &access.place else { return None };
    Some(assumed(&pointer.offset.linear_in(dim(depth))?.0))
}

fn depths_in(poly: &Poly) -> Depths {
    poly.atoms().filter_map(depth_of).fold(0, |all, depth| all | 1 << depth)
}

/// The vector operation for `node`, if it needs one. Fails if there is none.
fn lanewise(func: &Function, node: &Node) -> Option<Option<VectorOp>> {
    match node {
        Node::Op { inst, .. } => VectorOp::lanewise(func.op(*inst)).map(Some),
        Node::Choice { is_lazy, .. } => (!is_lazy).then_some(Some(VectorOp::Select)),
        Node::Index(poly) => poly
            .terms()
            .all(|(atoms, _)| atoms.iter().filter_map(|&atom| depth_of(atom)).count() < 2)
            .then_some(None),
        Node::Pointer(_) => None,
        Node::Outside(_) | Node::Truth(_) | Node::Read(_) => Some(None),
    }
}

/// Whether several instances of `statement` can be computed as the lanes of vectors.
pub fn is_lanewise(func: &Function, statement: &Statement) -> bool {
    let is_lane = |ty: Type| Lane::of(ty).is_some();
    let is_plain = |place: &Place| !matches!(place, Place::Computed { .. });
    statement.guard.is_none()
        && statement.nodes.iter().all(|(node, ty)| is_lane(*ty) && lanewise(func, node).is_some())
        && statement
            .accesses
            .iter()
            .all(|access| access.is_certain && access.ty != Type::I1 && is_plain(&access.place))
}

fn operands(node: &Node) -> Vec<usize> {
    match node {
        Node::Op { args, .. } => args.to_vec(),
        Node::Choice { condition, arms, .. } => vec![*condition, arms[0], arms[1]],
        _ => Vec::new(),
    }
}

fn op_of(func: &Function, node: &Node) -> Option<Op> {
    match node {
        Node::Op { inst, .. } => Some(func.op(*inst)),
        Node::Choice { .. } => Some(Op::Select),
        _ => None,
    }
}

impl<'k> Kernel<'k> {
    pub fn new(
        view: &'k LoopView<'k>,
        region: &Region,
        body: Group,
        trips: Trips,
        dependences: &[Rc<Dependence>],
    ) -> Self {
        let (func, target, statements) =
            (view.func, view.target, || body.iter().map(|at| &region.statements[at]));
        let loops = &region.statements[body.first()].loops;
        let widths = statements()
            .flat_map(|statement| &statement.nodes)
            .filter_map(|node| Lane::of(node.1))
            .map(Lane::bits);
        let (narrowest, widest) = widths
            .filter(|&bits| bits > 1)
            .fold((64, 8), |(low, high), bits| (bits.min(low), bits.max(high)));
        let mut kernel = Self {
            target,
            view,
            trips,
            hints: loops.iter().map(|&lp| func.loop_hints(view.loops.header(lp))).collect(),
            walks: Vec::new(),
            sweeps: Vec::new(),
            operations: Vec::new(),
            chains: [0.0; MAX_DEPTH],
            carries: 0,
            recurs: 0,
            lanes: (target.vector_bits / widest).max(1),
            is_lanewise: statements().all(|statement| is_lanewise(func, statement)),
            branches: statements().any(Statement::branches),
            is_planned: loops
                .last()
                .is_some_and(|&lp| view.loops.height(lp) == 0 && vectorize::is_possible(view, lp)),
        };
        body.iter().for_each(|statement| kernel.add_statement(region, statement));
        kernel.recurs = if kernel.is_lanewise { 0 } else { Depths::MAX };
        // Narrow lanes are better left to the vectorizer, which knows their patterns.
        kernel.is_lanewise &= narrowest >= 32 && target.has_vectors() && !view.globals.is_big_endian();
        kernel.sweeps = Sweep::gather(&kernel.walks);
        let own =
            dependences.iter().filter(|dependence| body.has(dependence.from) && body.has(dependence.to));
        own.for_each(|dependence| kernel.add_dependence(region, dependence));
        kernel
    }

    pub fn depth(&self) -> usize {
        self.hints.len()
    }

    fn add_statement(&mut self, region: &Region, at: usize) {
        let (func, statement) = (self.view.func, &region.statements[at]);
        let mut depths: Vec<Depths> = Vec::new();
        for (node, ty) in &statement.nodes {
            let own = match node {
                Node::Index(poly) => depths_in(poly),
                Node::Pointer(pointer) => depths_in(&pointer.offset),
                &Node::Read(read) => {
                    let moves = self.add_walk(region, (at, read), &depths);
                    // What the statement itself updates changes in every loop.
                    if statement.accesses[read].place.is_same(&statement.write().place) {
                        Depths::MAX
                    } else {
                        moves
                    }
                }
                _ => operands(node).into_iter().fold(0, |all, operand| all | depths[operand]),
            };
            depths.push(own);
            if let Some(op) = op_of(func, node) {
                let vector_cost = self.vector_cost(statement, node, *ty);
                self.is_lanewise &= vector_cost.is_some();
                self.operations.push(Operation {
                    op,
                    is_float: ty.is_float(),
                    depths: own,
                    vector_cost: vector_cost.unwrap_or(1),
                });
            }
        }
        self.add_walk(region, (at, statement.accesses.len() - 1), &depths);
    }

    /// What the vectorizer's tables say that `node` costs for one register.
    fn vector_cost(&self, statement: &Statement, node: &Node, ty: Type) -> Option<usize> {
        let (op, args, count) = (lanewise(self.view.func, node)??, operands(node), self.lanes as u16);
        let mask = Lane::of(Type::Int((self.target.vector_bits / self.lanes).clamp(8, 64) as u8));
        let lanes = |ty: Type| Some((if ty == Type::I1 { mask } else { Lane::of(ty) }?, count));
        let (from, to) = (lanes(statement.nodes[*args.first()?].1)?, lanes(ty)?);
        let is_by_splat = args.get(1).is_some_and(|&arg| matches!(statement.nodes[arg].0, Node::Outside(_)));
        let flags =
            if let Node::Op { inst, .. } = node { self.view.func.flags(*inst) } else { Default::default() };
        self.target.vector_cost(VectorInst {
            op,
            flags,
            from,
            to,
            operands: args.len(),
            is_by_splat,
            is_widening: false,
        })
    }

    /// Returns the loops in which the address changes. `depths` has those of the nodes so far.
    fn add_walk(&mut self, region: &Region, end: End, depths: &[Depths]) -> Depths {
        let access = &region.statements[end.0].accesses[end.1];
        let size = i64::from(access.ty.bits(self.view.func.pointer_bits()).unwrap_or(64).div_ceil(8));
        let far = |moves: Depths| {
            std::array::from_fn(|depth| i64::from(moves >> depth & 1) * FAR * (1 << (4 * depth)))
        };
        let (array, offset, strides) = match &access.place {
            &Place::Variable(variable) => match region.variables[variable].scope {
                // It lives in a register for the length of one iteration.
                scope if scope == self.depth() => return Depths::MAX,
                scope => (Array::Variable(variable), 0, far((1 << scope) - 1)),
            },
            &Place::Computed { address, .. } => (Array::Unknown(end), 0, far(depths[address])),
            Place::Affine { pointer, .. } => {
                // A symbol that is not counted in elements is where an array begins within a larger memory.
                let origin = pointer.offset.filter(|atoms, factor| {
                    matches!(atoms, [Atom::Symbol(_)]) && atoms != [ROW] && factor.abs() < size.into()
                });
                (
                    Array::Memory(pointer.base),
                    assumed(&pointer.offset) + ((assumed(&origin) % (1 << 20)) << 28),
                    std::array::from_fn(|depth| stride(access, depth).unwrap_or(FAR)),
                )
            }
        };
        let (reads, writes) = (!access.is_write, access.is_write);
        match self
            .walks
            .iter_mut()
            .find(|walk| (walk.array, walk.offset, walk.strides) == (array, offset, strides))
        {
            Some(walk) => {
                (walk.reads, walk.writes) = (walk.reads || reads && !walk.writes, walk.writes || writes)
            }
            None => self.walks.push(Walk {
                end,
                array,
                offset,
                strides,
                size,
                is_float: access.ty.is_float(),
                reads,
                writes,
            }),
        }
        (0..MAX_DEPTH).fold(0, |all, depth| all | Depths::from(strides[depth] != 0) << depth)
    }

    /// Notes each loop that carries `dependence` by itself.
    fn add_dependence(&mut self, region: &Region, dependence: &Rc<Dependence>) {
        let distance =
            |part: &Dependence, depth: usize| part.pairs.distance(&dim(depth).into(), &dim(depth).into());
        let (source, sink) = (&region.statements[dependence.from], &region.statements[dependence.to]);
        for depth in 0..self.depth() {
            let mut others = (0..self.depth()).filter(|&other| other != depth);
            let part = others
                .try_fold(Rc::clone(dependence), |part, other| part.nearer_than(&distance(&part, other)?, 1));
            let least = part.and_then(|part| part.least(&distance(&part, depth)?));
            if least <= Some(0) {
                continue;
            }
            self.carries |= 1 << depth;
            for &[from, to] in dependence
                .conflicts
                .iter()
                .filter(|[from, _]| source.accesses[from.1].is_write && from.0 >= dependence.to)
            {
                let is_update = sink.accesses[to.1].place.is_same(&source.accesses[from.1].place);
                self.recurs |= Depths::from(!is_update || source.reduction.is_none()) << depth;
                // Accesses that move at different speeds cross just once, which makes no chain.
                if stride(&source.accesses[from.1], depth)
                    .zip(stride(&sink.accesses[to.1], depth))
                    .is_some_and(|(a, b)| a != b)
                {
                    continue;
                }
                // What the next iteration reads is kept in a register, and anything else passes through memory.
                let rest = if from.0 == to.0 { 0.0 } else { self.latency(source, |_| true) };
                let latency = self.latency(sink, |read| read == to.1)
                    + rest
                    + if is_update || least == Some(1) && from.0 == to.0 {
                        0.0
                    } else {
                        self.target.forwarding_latency()
                    };
                self.chains[depth] = self.chains[depth].max(latency);
            }
        }
    }

    /// The cycles from the chosen reads of `statement` to its value.
    fn latency(&self, statement: &Statement, is_chosen: impl Fn(usize) -> bool) -> f64 {
        let mut times: Vec<f64> = Vec::new();
        for (node, _) in &statement.nodes {
            let start =
                operands(node).into_iter().map(|operand| times[operand]).fold(f64::NEG_INFINITY, f64::max);
            times.push(match (node, op_of(self.view.func, node)) {
                (&Node::Read(read), _) if is_chosen(read) => 0.0,
                (_, op) => start + op.map_or(0.0, |op| self.target.op_latency(op)),
            });
        }
        times[statement.value]
    }

    pub fn may_vectorize(&self) -> bool {
        self.lanes > 1 && !self.hints.iter().any(|hints| hints.disabled.contains(Disabled::VECTORIZE))
    }

    /// Whether a vectorizer after us would take the loop at `depth` as an innermost one.
    pub fn is_vectorized_later(&self, depth: usize) -> bool {
        let is_near = |walk: &Walk| walk.strides[depth].abs() <= 4 * walk.size || walk.is_dense(depth);
        self.may_vectorize()
            && (self.recurs >> depth & 1 == 0 && self.walks.iter().all(is_near)
                || self.is_planned && depth + 1 == self.depth())
    }
}
