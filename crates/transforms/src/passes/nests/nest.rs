//! A rectangular nest, described well enough to be built again.
//!
//! ```text
//!   loop 0:  fore 0
//!     loop 1:  fore 1
//!       innermost loop: any acyclic code
//!     aft 1
//!   aft 0
//! ```
//! Every loop is tested at its bottom. A branch in fore code must be the same in all iterations, as the guard
//! of an inner loop is. The description follows the arm toward that loop, and the run-time test checks it.

use super::Reason;
use super::test::NestTest;
use crate::driver::LoopView;
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::recipe::Term;
use loopwright_ir::{BinOp, Block, Disabled, Edge, Flags, Function, Inst, Op, Request, Value};
use loopwright_loops::Loop;
use loopwright_memory::Reference;
use rustc_hash::FxHashMap;

/// Dependences are tested pair by pair.
const MAX_ACCESSES: usize = 64;

/// A piece of the straight path between two loops.
#[derive(Clone, Copy)]
pub enum Step {
    Inst(Inst),
    /// A block's parameter, and what it gets on this path.
    Bind(Value, Value),
}

/// A parameter of a header.
#[derive(Clone, Copy)]
pub struct Param {
    pub value: Value,
    pub first: Value,
    pub next: Value,
    /// What each iteration adds, if that is the same throughout the nest, and the flags of the addition.
    pub step: Option<(Term, Flags)>,
}

pub struct Level {
    pub lp: Loop,
    pub body: LoopBody,
    pub params: Vec<Param>,
    pub fore: Vec<Step>,
    pub aft: Vec<Step>,
    /// The number of back edges, as an `i64`.
    pub last: Term,
}

/// Where an instruction stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Fore(usize),
    Body,
    Aft(usize),
}

pub struct Nest {
    /// From the outside in. The last has neither fore nor aft code.
    pub levels: Vec<Level>,
    pub test: NestTest,
    places: FxHashMap<Inst, Place>,
    bound: FxHashMap<Value, Value>,
}

/// `root` and the loops inside it, if each has at most one child.
pub fn chain(view: &LoopView<'_>, root: Loop) -> Result<Vec<Loop>, Reason> {
    if view.loops.children(root).next().is_none() {
        Err(Reason::Innermost)
    } else if view.loops.nest(root).any(|lp| view.loops.children(lp).nth(1).is_some()) {
        Err(Reason::Siblings)
    } else {
        Ok(view.loops.nest(root).collect())
    }
}

impl Nest {
    /// Describes the loops of a [`chain`], for the pass that hints call `pass`.
    pub fn new(view: &LoopView<'_>, loops: &[Loop], pass: Disabled) -> Result<Self, Reason> {
        let func = view.func;
        let wish = func.loop_hints(view.loops.header(loops[0])).unroll_and_jam;
        let is_asked_for = pass == Disabled::UNROLL_AND_JAM && wish != Request::None;
        let mut bodies = Vec::new();
        for &lp in loops {
            // What is said of jamming an inner loop has no bearing on jamming the loop around it.
            let own = if lp == loops[0] { pass } else { pass - Disabled::UNROLL_AND_JAM };
            let forbidding = if is_asked_for { own } else { own | Disabled::GROWTH };
            if func.loop_hints(view.loops.header(lp)).disabled.intersects(forbidding) {
                return Err(Obstacle::Disabled.into());
            }
            let body = LoopBody::new(view, lp)?;
            body.check_duplicable()?;
            let leaves_from_latch = matches!(body.exits[..], [exit] if func.source(exit) == body.latch(func));
            if !leaves_from_latch || func.outgoing(body.latch(func)).len() != 2 {
                return Err(Reason::Exits);
            }
            bodies.push(body);
        }
        bodies[0].check_worth_growing(view)?;
        if view.loops.has_irreducible_cycle(loops[0]) {
            return Err(Reason::Branches);
        }
        let test = NestTest::new(view, loops[0], &bodies[0]);
        let mut nest =
            Self { levels: Vec::new(), test, places: FxHashMap::default(), bound: FxHashMap::default() };
        for (&lp, body) in loops.iter().zip(bodies) {
            let last = nest.test.backedges(view, lp)?;
            nest.levels.push(Level { lp, body, params: Vec::new(), fore: Vec::new(), aft: Vec::new(), last });
        }
        let mut invariants = FxHashMap::default();
        for depth in 0..loops.len() - 1 {
            nest.walk_fore(view, depth, &mut invariants)?;
            nest.walk_aft(func, depth)?;
        }
        let body: Vec<Inst> = nest.innermost().body.insts(func).collect();
        nest.places.extend(body.into_iter().map(|inst| (inst, Place::Body)));
        if !nest.places.iter().all(|(&inst, &place)| is_movable(func, inst, place)) {
            return Err(Reason::Effects);
        }
        let is_access = |&&inst: &&Inst| matches!(func.op(inst), Op::Load(_) | Op::Store(_));
        if nest.places.keys().filter(is_access).count() > MAX_ACCESSES {
            return Err(Reason::TooLarge);
        }
        (0..loops.len()).for_each(|depth| nest.describe_params(view, depth));
        Ok(nest)
    }

    fn walk_fore(
        &mut self,
        view: &LoopView<'_>,
        depth: usize,
        invariants: &mut FxHashMap<Value, Term>,
    ) -> Result<(), Reason> {
        let func = view.func;
        let (mut block, goal) = (self.levels[depth].body.header(), self.levels[depth + 1].body.header());
        let mut steps = Vec::new();
        loop {
            let start = steps.len();
            self.add_insts(func, block, Place::Fore(depth), &mut steps);
            for inst in insts(&steps[start..]).filter(|&inst| is_speculatable(func, inst)) {
                let args = func.args(inst).iter().map(|&arg| self.invariant(func, invariants, arg));
                if let Some(args) = args.collect::<Option<Vec<_>>>() {
                    let result = func.result(inst);
                    let term = self.test.recipe.op(func.op(inst), func.flags(inst), &args, func.ty(result));
                    invariants.insert(result, term);
                }
            }
            let edge = match only_way_out(func, block) {
                Some(edge) => edge,
                None => {
                    let branch = func.terminator(block).filter(|&inst| func.op(inst) == Op::Branch);
                    let condition = func.args(branch.ok_or(Reason::Branches)?)[0];
                    let condition = self.invariant(func, invariants, condition).ok_or(Reason::Branches)?;
                    let leads_in = |&edge: &Edge| {
                        let target = func.target(edge);
                        !view.dom.dominates(target, block) && view.dom.dominates(target, goal)
                    };
                    let arm = func.outgoing(block).iter().position(leads_in).ok_or(Reason::Branches)?;
                    self.test.require(condition, arm == 0);
                    func.outgoing(block)[arm]
                }
            };
            block = func.target(edge);
            if block == goal {
                self.levels[depth].fore = steps;
                return Ok(());
            }
            self.cross(func, edge, &mut steps);
        }
    }

    fn walk_aft(&mut self, func: &Function, depth: usize) -> Result<(), Reason> {
        let (mut edge, mut steps) = (self.levels[depth + 1].body.exits[0], Vec::new());
        loop {
            self.cross(func, edge, &mut steps);
            let block = func.target(edge);
            self.add_insts(func, block, Place::Aft(depth), &mut steps);
            if block == self.levels[depth].body.latch(func) {
                let is_branch = func.terminator(block).is_some_and(|inst| func.op(inst) == Op::Branch);
                self.levels[depth].aft = steps;
                return is_branch.then_some(()).ok_or(Reason::Exits);
            }
            edge = only_way_out(func, block).ok_or(Reason::Branches)?;
        }
    }

    /// Assumptions are left out, and so are the declarations of scopes, which move ahead of the nest.
    fn add_insts(&mut self, func: &Function, block: Block, place: Place, steps: &mut Vec<Step>) {
        for inst in func.insts(block) {
            if !func.op(inst).is_terminator() && !matches!(func.op(inst), Op::Assume | Op::DeclareScope(_)) {
                self.places.insert(inst, place);
                steps.push(Step::Inst(inst));
            }
        }
    }

    fn cross(&mut self, func: &Function, edge: Edge, steps: &mut Vec<Step>) {
        for (&param, &arg) in func.params(func.target(edge)).iter().zip(func.edge_args(edge)) {
            steps.push(Step::Bind(param, arg));
            self.bound.insert(param, arg);
        }
    }

    fn invariant(&mut self, func: &Function, known: &FxHashMap<Value, Term>, value: Value) -> Option<Term> {
        let value = self.source(value);
        if self.is_invariant(func, value) {
            Some(self.test.recipe.value(func, value))
        } else {
            known.get(&value).copied()
        }
    }

    fn describe_params(&mut self, view: &LoopView<'_>, depth: usize) {
        let (func, Level { lp, body, .. }) = (view.func, &self.levels[depth]);
        let (lp, header, entry, back_edge) = (*lp, body.header(), body.entry, body.back_edge);
        for (index, &value) in func.params(header).iter().enumerate() {
            let [first, next] = [entry, back_edge].map(|edge| self.source(func.edge_args(edge)[index]));
            let flags = match (func.def_op(next), func.def_inst(next)) {
                (Some((Op::Binary(BinOp::Add) | Op::PtrAdd, args)), Some(inst)) if args.contains(&value) => {
                    func.flags(inst)
                }
                _ => Flags::empty(),
            };
            let step = self.test.step(view, lp, value).map(|step| (step, flags));
            self.levels[depth].params.push(Param { value, first, next, step });
        }
    }

    pub fn root(&self) -> &Level {
        &self.levels[0]
    }

    pub fn innermost(&self) -> &Level {
        &self.levels[self.levels.len() - 1]
    }

    /// Where `inst` stands; nowhere if it is outside the nest, or on an arm that the test rules out.
    pub fn place(&self, inst: Inst) -> Option<Place> {
        self.places.get(&inst).copied()
    }

    /// The references that the description covers, with their places.
    pub fn accesses<'r>(&self, references: &'r [Reference]) -> Vec<(&'r Reference, Place)> {
        references.iter().filter_map(|reference| Some((reference, self.place(reference.inst())?))).collect()
    }

    /// What `value` is, seen through the parameters of the blocks between the loops.
    pub fn source(&self, mut value: Value) -> Value {
        while let Some(&arg) = self.bound.get(&value) {
            value = arg;
        }
        value
    }

    pub fn is_invariant(&self, func: &Function, value: Value) -> bool {
        self.root().body.is_invariant(func, value)
    }

    /// The number of back edges of a loop, if it is a constant.
    pub fn constant_last(&self, depth: usize) -> Option<u128> {
        self.test.recipe.as_int(self.levels[depth].last).map(|last| last.unsigned())
    }
}

pub fn insts(steps: &[Step]) -> impl Iterator<Item = Inst> {
    steps.iter().filter_map(|step| if let Step::Inst(inst) = *step { Some(inst) } else { None })
}

/// An edge that stands for all ways out of `block`.
fn only_way_out(func: &Function, block: Block) -> Option<Edge> {
    match (func.op(func.terminator(block)?), func.outgoing(block)) {
        (Op::Jump, &[edge]) => Some(edge),
        (Op::Branch, &[a, b])
            if func.target(a) == func.target(b) && func.edge_args(a) == func.edge_args(b) =>
        {
            Some(a)
        }
        _ => None,
    }
}

fn is_speculatable(func: &Function, inst: Inst) -> bool {
    func.effects(inst).is_empty()
        && matches!(func.op(inst), Op::Binary(_) | Op::Cast(_) | Op::ICmp(_) | Op::Select | Op::PtrAdd)
}

/// Whether nothing but dependences fixes when `inst` runs. Code between the loops may also be repeated, and
/// each run of a `freeze` could choose another value.
fn is_movable(func: &Function, inst: Inst, place: Place) -> bool {
    match func.op(inst) {
        Op::Load(_) | Op::Store(_) => !func.flags(inst).intersects(Flags::VOLATILE | Flags::TRAPS),
        Op::Assume | Op::DeclareScope(_) | Op::Jump | Op::Branch | Op::Switch => true,
        op => {
            (place == Place::Body || op != Op::Freeze) && !op.is_terminator() && func.effects(inst).is_pure()
        }
    }
}
