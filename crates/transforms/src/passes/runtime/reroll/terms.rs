//! Runs code on symbols, so that two ways to compute the same thing yield equal terms.
//!
//! Every term is a polynomial. One of 32 bits is multiplied out modulo 2^32, so `(p + 4) + 4*i` equals `p + 4*(i + 1)`.
//! Any other value is a single atom, which stands for its operation and the terms of its operands. Memory is such a
//! value too: a store makes a new one, and a load takes it as an operand.
//!
//! | atom | stands for |
//! | --- | --- |
//! | `Symbol` | the value of that number, from outside the region |
//! | `Counter` | the back edges that a loop around the region has taken, in all strips |
//! | `Index` | one of the constants below, an operation, or a value of which nothing is known |

use super::region::Region;
use crate::driver::LoopView;
use crate::tools::fold::is_delicate;
use crate::tools::linear::LinearAccess;
use crate::tools::version::is_quiet_poll;
use loopwright_affine::{Atom, Poly};
use loopwright_ir::{
    BinOp, Block, Condition, Constant, Edge, Flags, Function, Inst, IntPred, Notes, Op, Type, Value, ValueDef,
};
use loopwright_loops::Loop;
use rustc_hash::FxHashMap;

/// The iteration of the rolled loop, and how many it has.
pub const ITERATION: Atom = Atom::Index(0);
pub const ITERATIONS: Atom = Atom::Index(1);
/// An iteration of the unrolled loop that is not its last, and how many it has.
pub const TURN: Atom = Atom::Index(2);
pub const TURNS: Atom = Atom::Index(3);
/// The turns between `TURN` and the last one.
const BETWEEN: Atom = Atom::Index(4);
const RESERVED_INDICES: u32 = 5;

/// The test keeps the iterations below this, so that comparisons of them can be decided.
pub const MAX_ITERATIONS: i128 = 1 << 30;
const MODULUS: i128 = 1 << 32;
/// How far definitions are followed outside the region.
const MAX_DEPTH: u32 = 16;
/// The most additions between a counter and its next value.
const MAX_INCREMENTS: usize = 8;

#[derive(PartialEq, Eq, Hash)]
struct Operation {
    op: Op,
    flags: Flags,
    notes: Notes,
    /// The number and the type of the result.
    result: (usize, Type),
    args: Vec<Poly>,
}

/// The bytes of an access.
#[derive(Clone, PartialEq)]
pub struct Place {
    base: Poly,
    /// The index and the offset together.
    address: Poly,
    size: u32,
}

/// Something that may trap.
#[derive(Clone, PartialEq)]
pub enum Hazard {
    Access(Place),
    Check(Poly),
}

/// Where a run has got to.
#[derive(Clone, Default)]
pub struct State {
    pub values: FxHashMap<Value, Poly>,
    pub memory: Poly,
    /// Each with the offset of its access.
    pub hazards: Vec<(Hazard, i128)>,
}

pub struct Evaluator<'a> {
    pub view: &'a LoopView<'a>,
    pub region: &'a Region,
    /// An atom that is known to equal a polynomial in the others.
    pub equation: Option<(Atom, Poly)>,
    /// Whether `n & -4` is taken for `n`. That is good only for a guess.
    pub ignores_rounding: bool,
    most_turns: i128,
    outside: FxHashMap<Value, Poly>,
    operations: FxHashMap<Operation, Atom>,
    /// By the state of memory: the last store, its place, and what that holds.
    last_stores: FxHashMap<Poly, (Inst, Place, Poly)>,
    indices: u32,
    depth: u32,
}

/// `poly` with coefficients of 32 bits.
pub fn wrapped(poly: Poly) -> Poly {
    poly.map_coefficients(|coefficient| (coefficient as i32).into())
}

/// Whether all atoms of `poly` but `variable` can be computed ahead of the region.
pub fn is_known_ahead(poly: &Poly, variable: Option<Atom>) -> bool {
    poly.atoms().all(|atom| Some(atom) == variable || !matches!(atom, Atom::Index(_)))
}

/// `poly` in terms of `multiple`, which is `factor * variable`.
pub fn rescaled(poly: &Poly, variable: Atom, factor: usize, multiple: Atom) -> Option<Poly> {
    let (slope, base) = poly.linear_in(variable)?;
    let is_divisible = slope.terms().all(|(_, coefficient)| coefficient % factor as i128 == 0);
    let slope = is_divisible.then(|| slope.map_coefficients(|coefficient| coefficient / factor as i128))?;
    Some(&base + &slope.times(&multiple.into())?)
}

/// Whether `store`, to the same place, has the type of `load` and promises as much about that place.
fn is_vouched_for(func: &Function, load: Inst, store: Inst) -> bool {
    let (Op::Load(read), Op::Store(written)) = (func.op(load), func.op(store)) else { return false };
    let (own, theirs) = (func.notes(load), func.notes(store));
    func.ty(func.result(load)) == func.ty(func.args(store)[1])
        && read.align() <= written.align()
        && (own.type_tag, own.scopes) == (theirs.type_tag, theirs.scopes)
        && func.flags(store).contains(func.flags(load))
}

/// Whether a part of `args` has cancelled in a `term` of data. The rolled loop would still compute that part, with its
/// poison and the promises of its loads, for the copies that never did.
fn drops_operand(term: &Poly, args: &[Poly]) -> bool {
    let is_computed = |atom: Atom| matches!(atom, Atom::Index(at) if at >= RESERVED_INDICES);
    let is_lost = |atom: Atom| (is_computed(atom) || matches!(atom, Atom::Symbol(_))) && !term.mentions(atom);
    term.atoms().any(is_computed) && args.iter().flat_map(Poly::atoms).any(is_lost)
}

impl<'a> Evaluator<'a> {
    pub fn new(view: &'a LoopView<'a>, region: &'a Region, factor: usize) -> Self {
        Self {
            view,
            region,
            equation: None,
            ignores_rounding: false,
            most_turns: (MAX_ITERATIONS - 1) / factor as i128,
            outside: FxHashMap::default(),
            operations: FxHashMap::default(),
            last_stores: FxHashMap::default(),
            indices: RESERVED_INDICES,
            depth: 0,
        }
    }

    /// A term that equals no other.
    pub fn unknown(&mut self) -> Poly {
        self.new_atom().into()
    }

    fn new_atom(&mut self) -> Atom {
        self.indices += 1;
        Atom::Index(self.indices)
    }

    /// `poly` with `value` for `variable`, and without the atom of the equation.
    pub fn instance(&self, poly: &Poly, variable: Atom, value: &Poly) -> Option<Poly> {
        let replacement = |atom| match &self.equation {
            Some((solved, solution)) if *solved == atom => Some(solution),
            _ => (atom == variable).then_some(value),
        };
        poly.substituted(replacement).map(wrapped)
    }

    fn atom(&self, atom: Atom) -> Poly {
        self.equation
            .as_ref()
            .filter(|(solved, _)| *solved == atom)
            .map_or(atom.into(), |pair| pair.1.clone())
    }

    /// The term of `value`. An operation without effects is worked out when it is first asked for.
    pub fn value(&mut self, state: &mut State, value: Value) -> Poly {
        let func = self.view.func;
        if !self.region.defines(func, value) {
            return self.outside(value);
        } else if let Some(known) = state.values.get(&value) {
            return known.clone();
        }
        let term = match func.def(value) {
            // Two runs of a `freeze` need not agree.
            ValueDef::Result(inst, index) if func.effects(inst).is_empty() && func.op(inst) != Op::Freeze => {
                let args: Vec<Poly> = func.args(inst).iter().map(|&arg| self.value(state, arg)).collect();
                let result = (index, func.ty(value));
                let term = self.arithmetic(value, &args).filter(|term| !drops_operand(term, &args));
                term.unwrap_or_else(|| self.operation(inst, result, args))
            }
            _ => self.unknown(),
        };
        state.values.insert(value, term.clone());
        term
    }

    fn outside(&mut self, value: Value) -> Poly {
        let func = self.view.func;
        let is_word = func.ty(value) == Type::I32;
        if let Some(number) = func.as_int(value).filter(|_| is_word) {
            return number.signed().into();
        } else if let Some(known) = self.outside.get(&value) {
            return known.clone();
        }
        self.depth += 1;
        let opened = match func.def(value) {
            _ if !is_word || self.depth > MAX_DEPTH => None,
            ValueDef::Param(block, index) => self.outer_counter(block, index),
            ValueDef::Result(inst, _) if let (Op::Binary(_), &[a, b]) = (func.op(inst), func.args(inst)) => {
                let args = [a, b].map(|arg| self.outside(arg));
                self.arithmetic(value, &args)
            }
            _ => None,
        };
        self.depth -= 1;
        let term = opened.unwrap_or_else(|| self.atom(Atom::Symbol(value.index() as u32)));
        self.outside.insert(value, term.clone());
        term
    }

    /// A parameter of `block`, if it is a counter of a loop of the nest around the region.
    fn outer_counter(&mut self, block: Block, index: usize) -> Option<Poly> {
        let LoopView { func, loops, .. } = *self.view;
        let is_around =
            |&lp: &Loop| loops.contains_loop(self.region.root, lp) && loops.contains(lp, self.region.fork);
        let lp = loops.loop_with_header(block).filter(is_around)?;
        let &[a, b] = func.incoming(block) else { return None };
        let (entry, back_edge) = if loops.contains(lp, func.source(a)) { (b, a) } else { (a, b) };
        let step = self.step(&mut State::default(), lp, back_edge, index)?;
        let travelled = step.times(&self.atom(Atom::Counter(lp)))?;
        // The counter runs on from strip to strip. So the parameters start together, and are seen to stay in step.
        let start = func.edge_args(entry)[index];
        let restart = self.region.restart.as_ref().filter(|_| lp == self.region.root);
        let start = restart.map_or(Some(start), |restart| restart.initial(func, start))?;
        Some(wrapped(&self.outside(start) + &travelled))
    }

    /// What each iteration of `lp` adds to a parameter of its header, if that is a counter of 32 bits or never changes.
    pub fn step(&mut self, state: &mut State, lp: Loop, back_edge: Edge, index: usize) -> Option<Poly> {
        let view = self.view;
        let param = view.func.params(view.loops.header(lp))[index];
        let (mut link, mut step) = (view.func.edge_args(back_edge)[index], Poly::default());
        for _ in 0..MAX_INCREMENTS {
            (link, step) = match view.func.def_op(link) {
                _ if link == param => return Some(wrapped(step)),
                _ if view.func.ty(param) != Type::I32 => return None,
                Some((Op::Binary(BinOp::Add), &[rest, added] | &[added, rest]))
                    if view.is_invariant(lp, added) =>
                {
                    (rest, &step + &self.value(state, added))
                }
                Some((Op::Binary(BinOp::Sub), &[rest, taken])) if view.is_invariant(lp, taken) => {
                    (rest, &step - &self.value(state, taken))
                }
                _ => return None,
            };
        }
        None
    }

    /// The polynomial that `value` is, given those of its operands.
    fn arithmetic(&self, value: Value, args: &[Poly]) -> Option<Poly> {
        let func = self.view.func;
        let ((Op::Binary(op), _), [a, b], Type::I32) = (func.def_op(value)?, args, func.ty(value)) else {
            return None;
        };
        Some(wrapped(match (op, b.as_constant()) {
            (BinOp::Add, _) => a + b,
            (BinOp::Sub, _) => a - b,
            (BinOp::Mul, _) => a.times(b)?,
            (BinOp::Shl, Some(amount @ 0..32)) => a.times(&(1 << amount).into())?,
            (BinOp::Xor, Some(mask)) => &(a + mask) - &self.masked(a, mask as u32)?.times(&2.into())?,
            (BinOp::And, Some(mask)) => self.masked(a, mask as u32)?,
            (BinOp::Or, Some(mask)) => &(a + mask) - &self.masked(a, mask as u32)?,
            _ => return None,
        }))
    }

    /// `poly & mask`, if the mask takes all or none of the bits that the atoms can change.
    fn masked(&self, poly: &Poly, mask: u32) -> Option<Poly> {
        let varying = poly.terms().filter(|(atoms, _)| !atoms.is_empty());
        let zeros = varying.map(|(_, coefficient)| coefficient.trailing_zeros()).min().unwrap_or(32);
        let (fixed, constant) = (((1u64 << zeros) - 1) as u32, poly.constant_term() as u32);
        let is_within_mask = || {
            let ones = i128::from(mask | fixed);
            (ones + 1).count_ones() == 1
                && (ones == MODULUS - 1 || self.span(poly).is_some_and(|span| span.0 >= 0 && span.1 <= ones))
        };
        if mask & !fixed == 0 {
            Some(i128::from(constant & mask).into())
        } else if is_within_mask() {
            Some(poly - i128::from(constant & fixed & !mask))
        } else {
            (self.ignores_rounding && i128::from(mask | 7) >= MAX_ITERATIONS - 1).then(|| poly.clone())
        }
    }

    /// The least and the greatest value of a polynomial that is linear in the turns.
    fn span(&self, poly: &Poly) -> Option<(i128, i128)> {
        poly.terms().try_fold((0, 0), |(least, greatest), (atoms, coefficient)| {
            let ends = match *atoms {
                [] => [1, 1],
                [TURNS] => [1, self.most_turns],
                [TURN | BETWEEN] => [0, self.most_turns],
                _ => return None,
            };
            let [a, b] = ends.map(|end| end * coefficient);
            Some((least + a.min(b), greatest + a.max(b)))
        })
    }

    fn operation(&mut self, inst: Inst, result: (usize, Type), args: Vec<Poly>) -> Poly {
        let func = self.view.func;
        let mut notes = func.notes(inst);
        (notes.offset, notes.location, notes.inlined_at) = (0, None, None);
        let mut operation = Operation { op: func.op(inst), flags: func.flags(inst), notes, result, args };
        let is_number = |value: Value| match func.as_constant(value) {
            Some(Constant::Bits(bits)) => !is_delicate(func.ty(value), bits),
            _ => false,
        };
        let is_constant = |arg: &Poly| {
            arg.atoms().all(|atom| matches!(atom, Atom::Symbol(at) if is_number(Value::new(at as usize))))
        };
        // The order of two floats decides which of two NaNs comes out.
        if let Op::Binary(op) = operation.op
            && op.is_commutative()
            && (!op.is_float() || operation.args.iter().any(is_constant))
            && !self.operations.contains_key(&operation)
        {
            operation.args.reverse();
        }
        let fresh = self.new_atom();
        (*self.operations.entry(operation).or_insert(fresh)).into()
    }

    /// The state at the fork. The producer may have used a value that it stored just before, where the loop loads it.
    pub fn start(&mut self) -> State {
        let (func, mut state) = (self.view.func, State::default());
        let last = func.insts(self.region.fork).filter(|&inst| func.effects(inst).writes()).last();
        if let Some(store) = last.filter(|&inst| LinearAccess::of(func, inst).is_some()) {
            self.execute(&mut state, store);
        }
        State { memory: state.memory, ..State::default() }
    }

    /// Has the effect of `inst` on `state`, unless it is of a kind that is not understood.
    pub fn execute(&mut self, state: &mut State, inst: Inst) -> Option<()> {
        let (func, detours) = (self.view.func, &self.region.detours);
        if let Some(access) =
            LinearAccess::of(func, inst).filter(|_| !func.flags(inst).contains(Flags::VOLATILE))
        {
            return self.access(state, inst, access);
        } else if detours.contains(&inst) {
            let condition = self.value(state, func.args(inst)[0]);
            state.hazards.push((Hazard::Check(condition), 0));
        } else if is_quiet_poll(func, inst) && !detours.is_empty() {
            // The rolled loop owes the proof that its polls can be read once, for the whole nest.
            let (address, flag) = (self.value(state, func.args(inst)[0]), func.result(inst));
            state.values.insert(flag, self.operation(inst, (0, func.ty(flag)), vec![address]));
        } else if !func.effects(inst).is_empty() {
            return None;
        }
        Some(())
    }

    fn access(&mut self, state: &mut State, inst: Inst, access: LinearAccess) -> Option<()> {
        let func = self.view.func;
        let index = match access.index {
            Some(index) => (func.ty(index) == Type::I32).then(|| self.value(state, index))?,
            None => Poly::default(),
        };
        let (base, offset) = (self.value(state, func.result(access.memory)), access.offset.into());
        let place = Place { base, address: wrapped(&index + offset), size: access.size };
        let mut args = vec![place.base.clone(), place.address.clone(), state.memory.clone()];
        if let Op::Store(_) = func.op(inst) {
            let (ty, stored) = (func.ty(func.args(inst)[1]), self.value(state, func.args(inst)[1]));
            args.push(stored.clone());
            state.memory = self.operation(inst, (0, ty), args);
            self.last_stores.insert(state.memory.clone(), (inst, place.clone(), stored));
        } else {
            let ty = func.ty(func.result(inst));
            let loaded = match self.last_stores.get(&state.memory) {
                Some((store, written, stored)) if *written == place && is_vouched_for(func, inst, *store) => {
                    stored.clone()
                }
                _ => self.operation(inst, (0, ty), args),
            };
            state.values.insert(func.result(inst), loaded);
        }
        state.hazards.push((Hazard::Access(place), offset));
        Some(())
    }

    /// The edge by which `block` is left, if the terms decide that.
    pub fn way_out(&mut self, state: &mut State, block: Block) -> Option<Edge> {
        let func = self.view.func;
        let last = func.terminator(block)?;
        match (func.op(last), func.outgoing(block)) {
            (Op::Jump, &[edge]) => Some(edge),
            (Op::Branch, &[yes, no]) => {
                let (pred, a, b) = self.comparison(state, last)?;
                Some(if self.decide(pred, &a, &b)? { yes } else { no })
            }
            _ => None,
        }
    }

    /// The comparison of two words under which `branch` takes its first edge.
    pub fn comparison(&mut self, state: &mut State, branch: Inst) -> Option<(IntPred, Poly, Poly)> {
        let func = self.view.func;
        let (pred, a, b) = Condition { value: *func.args(branch).first()?, truth: true }.comparison(func)?;
        (func.ty(a) == Type::I32).then(|| (pred, self.value(state, a), self.value(state, b)))
    }

    fn decide(&self, pred: IntPred, a: &Poly, b: &Poly) -> Option<bool> {
        // The multiple of 2^32 that brings a side into the range of the comparison.
        let as_number = |poly: &Poly| {
            let (lowest, (least, greatest)) =
                (if pred.is_signed() { -MODULUS / 2 } else { 0 }, self.span(poly)?);
            let wraps = (least - lowest).div_euclid(MODULUS);
            (wraps == (greatest - lowest).div_euclid(MODULUS)).then(|| poly - wraps * MODULUS)
        };
        let mut gap = if pred.is_equality() { wrapped(a - b) } else { &as_number(a)? - &as_number(b)? };
        if gap.mentions(TURN) {
            gap = gap.with(TURNS, &(&(&Poly::from(TURN) + &BETWEEN.into()) + 2))?;
        }
        let (least, greatest) = self.span(&gap)?;
        if pred.is_equality() {
            let is_zero = (least, greatest) == (0, 0);
            let misses_zero = 0 < least && greatest < MODULUS || -MODULUS < least && greatest < 0;
            return (is_zero || misses_zero).then_some(is_zero == (pred == IntPred::Eq));
        }
        let holds = |gap: i128| if gap == 0 { pred.is_reflexive() } else { (gap < 0) == pred.is_less() };
        Some(holds(least)).filter(|&outcome| outcome == holds(greatest))
    }

    /// The terms of the arguments of `edge`.
    pub fn arguments(&mut self, state: &mut State, edge: Edge) -> Vec<Poly> {
        self.view.func.edge_args(edge).iter().map(|&arg| self.value(state, arg)).collect()
    }

    /// Begins `block` anew with these parameters.
    pub fn enter(&self, state: &mut State, block: Block, params: Vec<Poly>) {
        let func = self.view.func;
        func.insts(block).flat_map(|inst| func.results(inst)).for_each(|old| _ = state.values.remove(&old));
        state.values.extend(func.params(block).iter().copied().zip(params));
    }

    /// Runs `block` up to its terminator.
    pub fn run(&mut self, state: &mut State, block: Block, params: Vec<Poly>) -> Option<()> {
        self.enter(state, block, params);
        self.view.func.insts(block).try_for_each(|inst| self.execute(state, inst))
    }
}
