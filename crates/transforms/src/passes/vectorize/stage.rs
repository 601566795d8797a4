//! The code of one vector loop, as a recipe that can be costed before it is emitted.

use super::accesses::{Accesses, Window};
use super::convert::{Carried, Kernel};
use super::graph::{Kind, Node};
use super::groups::Layout;
use super::narrow::on_narrow_lanes;
use crate::tools::recipe::{Recipe, Term};
use crate::tools::reduction::Reduction;
use loopwright_ir::{Access, BinOp, Flags, Int, Lane, Notes, Op, Type, VectorOp};
use loopwright_scev::Sign;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// What the loop does in order. All else is computed where it is first needed.
pub enum Action {
    /// Binds `value` to what it loads.
    Load {
        value: Term,
        address: Term,
        access: Access,
        notes: Notes,
    },
    Store {
        value: Term,
        address: Term,
        access: Access,
        notes: Notes,
    },
    /// Ends the loop before this vector if the condition holds.
    Leave(Term),
}

/// A value that the loop hands from one vector to the next.
pub struct Param {
    /// The inputs for it within the loop, and after the loop.
    pub current: Term,
    pub last: Term,
    pub first: Term,
    pub next: Term,
}

pub struct Stage {
    pub lanes: u16,
    pub recipe: Recipe,
    /// Each input that stands for a term ahead of the loop, and that term.
    pub imports: Vec<(Term, Term)>,
    /// The inputs for the number of the first iteration: of the stage, and of the current vector.
    pub begin: Term,
    pub index: Term,
    /// For each parameter of the original that is no counter: the input for its value when the stage begins, and its
    /// value when the stage ends.
    pub scalars: Vec<(Term, Term)>,
    pub splats: Vec<Term>,
    pub params: Vec<Param>,
    pub actions: Vec<Action>,
}

impl Stage {
    /// `None` if a serial value needs an operation that only vectors have.
    pub fn new(
        kernel: &Kernel,
        accesses: &Accesses,
        offset_type: Type,
        lanes: u16,
        layout: Layout,
    ) -> Option<Self> {
        let mut recipe = Recipe::default();
        let (begin, index) = (recipe.input(offset_type), recipe.input(offset_type));
        let (imports, scalars, splats, params, actions) = Default::default();
        let stage = Self { lanes, recipe, imports, begin, index, scalars, splats, params, actions };
        let is_mirrored = accesses.windows.iter().map(|window| window.step.signum()).sum::<i128>() < 0;
        let (vectors, own_params, windows) = Default::default();
        let mut widener =
            Widener { kernel, accesses, stage, layout, is_mirrored, vectors, own_params, windows };
        widener.build()?;
        Some(widener.stage)
    }

    /// What the loop itself computes.
    pub fn roots(&self) -> Vec<Term> {
        let operands = self.actions.iter().map(|action| match *action {
            Action::Load { value, .. } | Action::Store { value, .. } | Action::Leave(value) => value,
        });
        operands.chain(self.params.iter().map(|param| param.next)).collect()
    }

    /// Roughly its instructions, with those that count and branch.
    pub fn size(&self) -> usize {
        self.recipe.cost(&self.roots()) + 2 * (self.actions.len() + self.params.len()) + 8
    }
}

pub struct Widener<'a> {
    pub kernel: &'a Kernel,
    pub accesses: &'a Accesses,
    pub stage: Stage,
    layout: Layout,
    /// Whether the last iteration is in the first lane, as it is in memory when the loop walks backward.
    is_mirrored: bool,
    vectors: FxHashMap<Node, Term>,
    /// For a parameter of the original, the input that holds its state within the loop.
    own_params: FxHashMap<usize, Term>,
    /// The loads, by the stores before them and their window.
    windows: Vec<((usize, usize), Term)>,
}

pub fn vector_of(ty: Type, count: u16) -> Type {
    Type::Vector(Lane::of(ty).expect("the graph has only types of lanes"), count)
}

impl Widener<'_> {
    fn build(&mut self) -> Option<()> {
        let (kernel, lanes) = (self.kernel, self.stage.lanes);
        for (index, &carried) in kernel.carried.iter().enumerate() {
            let ty = match carried {
                Carried::Previous { next } => vector_of(kernel.graph.ty(next), lanes),
                Carried::Serial { next } => kernel.graph.ty(next),
                _ => continue,
            };
            self.own_params.insert(index, self.stage.recipe.input(ty));
        }
        let serial_nexts = self.run_serially()?;
        kernel
            .carried
            .iter()
            .enumerate()
            .for_each(|(index, &carried)| self.carry(index, carried, &serial_nexts));
        let leaves = kernel.leaves.map(|leaves| {
            let mask = self.vector(leaves);
            self.op(VectorOp::Reduce(BinOp::Or), &[mask], Type::I1)
        });
        let values: Vec<Term> = kernel
            .stores
            .iter()
            .map(|(window, slots)| self.stored(&self.accesses.windows[*window], slots))
            .collect();

        self.windows.sort_unstable();
        for stores in 0..=values.len() {
            for ((_, window), value) in self.windows.clone().into_iter().filter(|load| load.0.0 == stores) {
                let (address, access, notes) = self.place(window);
                self.stage.actions.push(Action::Load { value, address, access, notes });
            }
            self.stage.actions.extend(leaves.filter(|_| stores == 0).map(Action::Leave));
            if let Some(&value) = values.get(stores) {
                let (address, access, notes) = self.place(kernel.stores[stores].0);
                self.stage.actions.push(Action::Store { value, address, access, notes });
            }
        }
        Some(())
    }

    fn carry(&mut self, index: usize, carried: Carried, serial_nexts: &FxHashMap<usize, Term>) {
        let (graph, lanes) = (&self.kernel.graph, self.stage.lanes);
        let scalar = match carried {
            Carried::Counter { .. } => return,
            Carried::Serial { next } => {
                let first = self.stage.recipe.input(graph.ty(next));
                (first, self.add_param(self.own_params[&index], first, serial_nexts[&index]))
            }
            Carried::Previous { next } => {
                let (ty, next) = (graph.ty(next), self.vector(next));
                let scalar = self.stage.recipe.input(ty);
                let first = self.splat(scalar, lanes);
                let last = self.add_param(self.own_params[&index], first, next);
                (scalar, self.op(VectorOp::Extract(self.lane_of(lanes - 1)), &[last], ty))
            }
            Carried::Chosen { stamp, value } => self.choose(stamp, value),
            Carried::Reduction { op, part, sign, range, ty } => {
                let part = self.vector(part);
                let part = if op == BinOp::Add && ty != Type::I1 {
                    self.partial_sums(part, (sign, range), ty)
                } else {
                    part
                };
                self.accumulate(op, part, sign, ty)
            }
        };
        self.stage.scalars.push(scalar);
    }

    /// Returns the input for the scalar of type `ty` before the loop, and its value afterwards.
    fn accumulate(&mut self, op: BinOp, part: Term, sign: Sign, ty: Type) -> (Term, Term) {
        let (total, recipe) = (self.reduce(on_narrow_lanes(op, sign), part), &mut self.stage.recipe);
        let (before, total) = (recipe.input(ty), recipe.resize(total, ty, sign == Sign::Signed));
        (before, recipe.binary(op, before, total))
    }

    /// All lanes of `part` in all iterations, put together by `op`. It is available after the loop.
    pub fn reduce(&mut self, op: BinOp, part: Term) -> Term {
        let (lane, count) = self.shape(part);
        let identity = self.stage.recipe.constant(lane.ty(), Reduction::identity_of(op, lane.ty()));
        let (first, current) =
            (self.splat(identity, count), self.stage.recipe.input(Type::Vector(lane, count)));
        let next = self.binary(op, current, part);
        let last = self.add_param(current, first, next);
        self.op(VectorOp::Reduce(op), &[last], lane.ty())
    }

    /// Returns the input for its value after the loop.
    fn add_param(&mut self, current: Term, first: Term, next: Term) -> Term {
        let last = self.stage.recipe.input(self.stage.recipe.ty(current));
        self.stage.params.push(Param { current, last, first, next });
        last
    }

    pub fn shape(&self, vector: Term) -> (Lane, u16) {
        self.stage.recipe.ty(vector).lanes().expect("the term is a vector")
    }

    pub fn op(&mut self, op: VectorOp, args: &[Term], ty: Type) -> Term {
        self.stage.recipe.op(Op::Vector(op), Flags::empty(), args, ty)
    }

    pub fn binary(&mut self, op: BinOp, a: Term, b: Term) -> Term {
        self.op(VectorOp::Binary(op), &[a, b], self.stage.recipe.ty(a))
    }

    /// The lanes `start + i * step` of the operands in a row, `count` of them.
    pub fn stride(&mut self, args: &[Term], (start, step): (u16, i16), count: u16) -> Term {
        let (lane, length) = self.shape(args[0]);
        if (start, step, count) == (0, 1, length) {
            args[0]
        } else {
            self.op(VectorOp::Stride { start, step }, args, Type::Vector(lane, count))
        }
    }

    pub fn splat(&mut self, scalar: Term, count: u16) -> Term {
        self.op(VectorOp::Splat, &[scalar], vector_of(self.stage.recipe.ty(scalar), count))
    }

    fn invariant_splat(&mut self, scalar: Term) -> Term {
        let splat = self.splat(scalar, self.stage.lanes);
        self.stage.splats.push(splat);
        splat
    }

    pub fn import(&mut self, term: Term) -> Term {
        let (ahead, stage) = (&self.kernel.graph.ahead, &mut self.stage);
        if let Some(constant) = ahead.as_constant(term) {
            return stage.recipe.constant(ahead.ty(term), constant);
        }
        stage.imports.iter().find(|import| import.1 == term).map(|import| import.0).unwrap_or_else(|| {
            let input = stage.recipe.input(ahead.ty(term));
            stage.imports.push((input, term));
            input
        })
    }

    /// The lane of an iteration within the vector, and also the iteration of a lane.
    fn lane_of(&self, iteration: u16) -> u16 {
        if self.is_mirrored { self.stage.lanes - 1 - iteration } else { iteration }
    }

    /// The vector of a node that is not serial.
    pub fn vector(&mut self, node: Node) -> Term {
        if let Some(&term) = self.vectors.get(&node) {
            return term;
        }
        let (graph, lanes) = (&self.kernel.graph, self.stage.lanes);
        let ty = vector_of(graph.ty(node), lanes);
        let term = match *graph.kind(node) {
            Kind::Invariant(term) => {
                let scalar = self.import(term);
                self.invariant_splat(scalar)
            }
            Kind::Counter { start, step } => self.counter(start, step),
            Kind::Load { window, slot, stores } => self.loaded(window, slot, stores),
            Kind::Carried(index) => {
                let Carried::Previous { next } = self.kernel.carried[index] else {
                    unreachable!("only these have vectors")
                };
                let (old, new) = (self.own_params[&index], self.vector(next));
                if self.is_mirrored {
                    self.stride(&[new, old], (1, 1), lanes)
                } else {
                    self.stride(&[old, new], (lanes - 1, 1), lanes)
                }
            }
            Kind::Freeze(operand) | Kind::Definite(operand) => {
                let operand = self.vector(operand);
                self.stage.recipe.freeze(operand)
            }
            _ if let Some(product) = self.product_by_shifts(node) => product,
            Kind::Op(op, flags, ref args) => {
                let args: SmallVec<[Term; 3]> = args.iter().map(|&arg| self.vector(arg)).collect();
                self.stage.recipe.op(Op::Vector(op), flags, &args, ty)
            }
        };
        self.vectors.insert(node, term);
        term
    }

    /// Machines do not multiply 64-bit lanes, so `x * 10` is `(x << 3) + (x << 1)`, and `x * 7` is `(x << 3) - x`.
    fn product_by_shifts(&mut self, node: Node) -> Option<Term> {
        let graph = &self.kernel.graph;
        let [x, factor] = graph.as_binary(node, BinOp::Mul).filter(|_| graph.bits(node) == 64)?;
        let factor = graph.as_int(factor).filter(|&factor| factor > 0)?;
        let low = 1 << factor.trailing_zeros();
        let mut forms = [(BinOp::Add, factor - low), (BinOp::Sub, factor + low)].into_iter();
        let (op, high) = forms.find(|(_, high)| high.count_ones() == 1)?;
        // Undef must be the same in both parts.
        let x = self.vector(x);
        let x = self.stage.recipe.freeze(x);
        let [high, low] = [high, low].map(|power| match power.ilog2() {
            0 => x,
            shift => {
                let shift = self.stage.recipe.int(Int::new(64, shift.into()));
                let shift = self.splat(shift, self.stage.lanes);
                self.binary(BinOp::Shl, x, shift)
            }
        });
        Some(self.binary(op, high, low))
    }

    fn counter(&mut self, start: Term, step: Term) -> Term {
        let (start, step, lanes) = (self.import(start), self.import(step), self.stage.lanes);
        let (iterations, recipe): (Vec<u16>, _) =
            ((0..lanes).map(|lane| self.lane_of(lane)).collect(), &mut self.stage.recipe);
        let ty = recipe.ty(start);
        let begin = recipe.resize(self.stage.begin, ty, false);
        let passed = recipe.binary(BinOp::Mul, begin, step);
        let (at_begin, stride) =
            (recipe.binary(BinOp::Add, start, passed), recipe.binary_int(BinOp::Mul, step, lanes.into()));
        let ramp: Vec<Term> = iterations
            .into_iter()
            .map(|iteration| recipe.binary_int(BinOp::Mul, step, iteration.into()))
            .collect();
        let current = recipe.input(vector_of(ty, lanes));
        let (ramp, at_begin, stride) = (
            self.op(VectorOp::Pack, &ramp, vector_of(ty, lanes)),
            self.splat(at_begin, lanes),
            self.invariant_splat(stride),
        );
        let (first, next) =
            (self.binary(BinOp::Add, at_begin, ramp), self.binary(BinOp::Add, current, stride));
        self.add_param(current, first, next);
        current
    }

    /// The lowest address of a window in the current vector, and the access for all of it.
    fn place(&mut self, window: usize) -> (Term, Access, Notes) {
        let (window, lanes) = (&self.accesses.windows[window], i128::from(self.stage.lanes));
        let (start, recipe) = (self.import(window.start), &mut self.stage.recipe);
        let passed = recipe.binary_int(BinOp::Mul, self.stage.index, window.step);
        let (first, back) =
            (recipe.ptr_add(start, passed), recipe.int_like(passed, window.step.min(0) * (lanes - 1)));
        let size = if window.step == 0 { window.lane.bits() / 8 } else { (window.step.abs() * lanes) as u32 };
        (recipe.ptr_add(first, back), Access::new(size, window.align), window.notes)
    }

    /// Whether the lanes are in the order opposite to that of the window's elements.
    pub fn is_reversed(&self, window: &Window) -> bool {
        (window.step < 0) != self.is_mirrored
    }

    /// What is loaded from the window `at`, after this many stores.
    pub fn whole(&mut self, at: usize, stores: usize) -> Term {
        let (window, lanes) = (&self.accesses.windows[at], self.stage.lanes);
        let ty =
            if window.step == 0 { window.lane.ty() } else { Type::Vector(window.lane, lanes * window.slots) };
        self.windows.iter().find(|load| load.0 == (stores, at)).map(|load| load.1).unwrap_or_else(|| {
            let input = self.stage.recipe.input(ty);
            self.windows.push(((stores, at), input));
            input
        })
    }

    fn loaded(&mut self, at: usize, slot: u16, stores: usize) -> Term {
        let (window, lanes, whole) = (&self.accesses.windows[at], self.stage.lanes, self.whole(at, stores));
        if window.step == 0 {
            return self.splat(whole, lanes);
        }
        let in_memory_order = self.stride(&[whole], (slot, window.slots as i16), lanes);
        if self.is_reversed(window) {
            self.stride(&[in_memory_order], (lanes - 1, -1), lanes)
        } else {
            in_memory_order
        }
    }

    fn stored(&mut self, window: &Window, slots: &[Node]) -> Term {
        if self.layout == Layout::Grouped
            && slots.len() > 1
            && !self.is_reversed(window)
            && let Some(grouped) = self.grouped(slots, &mut FxHashMap::default())
        {
            return grouped;
        }
        let lanes = self.stage.lanes;
        let in_memory_order = |&slot: &Node| {
            let vector = self.vector(slot);
            if self.is_reversed(window) { self.stride(&[vector], (lanes - 1, -1), lanes) } else { vector }
        };
        match slots.iter().map(in_memory_order).collect::<Vec<Term>>()[..] {
            [only] => only,
            ref several => {
                self.op(VectorOp::Interleave, several, Type::Vector(window.lane, lanes * window.slots))
            }
        }
    }

    /// The values of the serial parameters after all iterations of a vector, by their indices.
    fn run_serially(&mut self) -> Option<FxHashMap<usize, Term>> {
        let serial = |(index, carried): (usize, &Carried)| {
            if let Carried::Serial { next } = *carried { Some((index, next)) } else { None }
        };
        let serial: Vec<(usize, Node)> = self.kernel.carried.iter().enumerate().filter_map(serial).collect();
        let mut state: FxHashMap<usize, Term> =
            serial.iter().map(|&(index, _)| (index, self.own_params[&index])).collect();
        for iteration in 0..self.stage.lanes {
            let (lane, mut known) = (self.lane_of(iteration), FxHashMap::default());
            let advance =
                |&(index, next): &(usize, Node)| Some((index, self.scalar(next, lane, &state, &mut known)?));
            state = serial.iter().map(advance).collect::<Option<_>>()?;
        }
        Some(state)
    }

    fn scalar(
        &mut self,
        node: Node,
        lane: u16,
        state: &FxHashMap<usize, Term>,
        known: &mut FxHashMap<Node, Term>,
    ) -> Option<Term> {
        let graph = &self.kernel.graph;
        let term = match *graph.kind(node) {
            _ if let Some(&term) = known.get(&node) => term,
            Kind::Invariant(term) => self.import(term),
            _ if graph.needs(node).carried & self.kernel.serial == 0 => {
                let vector = self.vector(node);
                self.op(VectorOp::Extract(lane), &[vector], graph.ty(node))
            }
            Kind::Carried(index) => state[&index],
            Kind::Freeze(operand) | Kind::Definite(operand) => {
                let operand = self.scalar(operand, lane, state, known)?;
                self.stage.recipe.freeze(operand)
            }
            Kind::Op(op, flags, ref args) => {
                let args: Option<SmallVec<[Term; 3]>> =
                    args.iter().map(|&arg| self.scalar(arg, lane, state, known)).collect();
                self.stage.recipe.op(op.scalar()?, flags, &args?, graph.ty(node))
            }
            Kind::Counter { .. } | Kind::Load { .. } => return None,
        };
        known.insert(node, term);
        Some(term)
    }
}
