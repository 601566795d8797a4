//! Runs a function symbolically with each loop in an arbitrary iteration, and says when a statement fails there.
//!
//! ```text
//!   entry ──> iteration k - 1 ──> iteration k ──> exits
//!     └──────── if k is 0 ─────────────┘ └──> back edge: must meet the invariants for k + 1
//! ```
//! The parameters of iteration `k - 1` are anything that meets the invariants. That iteration is there only to show
//! that the loop has not ended in it. Loops are taken to have fewer than 2^60 iterations.
//!
//! For a dependence the nest is run twice from one entry, so that each access is in an arbitrary iteration of its own.

use crate::accesses::{Dependence, LinearAccess};
use crate::assumptions::Assumed;
use crate::claims::{Count, Invariant, Statement};
use crate::probes;
use crate::run::{Passage, Run};
use crate::semantics::{Scalar, evaluate};
use crate::smt::{Formulas, Term};
use crate::sums::{State, Sum};
use loopwright_ir::{BinOp, Block, Flags, Globals, Inst, Int, IntPred, Op, Value};
use loopwright_loops::Loop;
use loopwright_scev::{Assumption, Expr, Kind, Scev, Sign};
use rustc_hash::FxHashMap;

/// The bits of the number of an iteration, with a sign. That of the next one cannot wrap in 64 bits.
const COUNT_BITS: u32 = 61;

/// One run of a load or a store.
struct Visit<'f> {
    /// When it is reached with an address that is not poison.
    happens: Term<'f>,
    address: Term<'f>,
    size: u32,
    iterations: FxHashMap<Loop, Term<'f>>,
}

impl<'f> Visit<'f> {
    fn overlaps(&self, other: &Self) -> Term<'f> {
        let starts_within =
            |a: &Self, b: &Self| (a.address - b.address).compare(IntPred::Ult, b.address.with(b.size.into()));
        self.happens & other.happens & (starts_within(self, other) | starts_within(other, self))
    }
}

pub struct Induction<'f> {
    run: Run<'f>,
    scev: &'f Scev<'f>,
    /// For each loop, an unused parameter of 64 bits that stands for the number of its iteration in closed forms.
    placeholders: &'f [Value],
    /// The statements whose invariants are taken to hold.
    given: &'f [&'f Statement],
    /// Whether closed forms take the place of parameters, which suits a proof of one and hinders all others.
    substitutes: bool,
    /// If present, only the loops around this block are run, and the others may do anything.
    focus: Option<Block>,
    pub call: Passage<'f>,
    /// How many back edges each loop has taken.
    iterations: FxHashMap<Loop, Term<'f>>,
    /// All variables that have stood for such a number.
    counters: Vec<Term<'f>>,
    /// The first access of a dependence, from the first run of its nest.
    first_visit: Option<Visit<'f>>,
}

impl<'f> Induction<'f> {
    /// Runs a function without irreducible cycles, that has an unused `i64` for each loop as its last parameters.
    /// The last of the `given` statements is the one to prove.
    pub fn new(
        formulas: &'f Formulas,
        globals: &'f Globals,
        scev: &'f Scev<'f>,
        given: &'f [&'f Statement],
        focus: Option<Block>,
    ) -> Self {
        let func = scev.subject().0;
        let mut run = Run::new(formulas, globals, func, Formulas::variable);
        (run.has_floats, run.checks_addresses) = (false, focus.is_none());
        let (call, params) = (run.any_call(), func.params(func.entry()));
        let placeholders = &params[params.len() - scev.subject().2.len()..];
        let substitutes = given.last().is_some_and(|goal| goal.is_closed_form(scev));
        let mut this = Self {
            run,
            scev,
            placeholders,
            given,
            substitutes,
            focus,
            call,
            iterations: FxHashMap::default(),
            counters: Vec::new(),
            first_visit: None,
        };
        this.run.block(func.entry(), this.call.clone());
        this.run_blocks(None, true);
        this
    }

    /// Runs the blocks of `lp` or of the function, but for the first.
    fn run_blocks(&mut self, lp: Option<Loop>, looks_back: bool) {
        let (func, dom, loops) = self.scev.subject();
        for &block in &dom.reverse_postorder()[1..] {
            match loops.loop_with_header(block) {
                Some(inner) if loops.parent(inner) == lp => {
                    self.run_loop(inner, looks_back);
                    if let Some((root, [first, second])) =
                        self.given.last().and_then(|goal| goal.across_iterations())
                        && root == inner
                        && looks_back
                    {
                        self.first_visit = Some(self.visit(first));
                        self.focus = self.focus.and(Some(func.block_of(second)));
                        self.run_loop(inner, looks_back);
                    }
                }
                None if loops.innermost(block) == lp => {
                    let entry = self.join(block, |_| true);
                    // This says nothing new, but spares the solver a case for each way from the dominator.
                    let dominator = dom.idom(block).and_then(|idom| func.terminator(idom));
                    let taken = dominator.map_or(entry.taken, |last| self.run.reached[&last] & entry.taken);
                    self.run.block(block, Passage { taken, ..entry });
                }
                _ => {}
            }
        }
    }

    fn join(&self, block: Block, is_source: impl Fn(Block) -> bool) -> Passage<'f> {
        let func = self.run.func;
        let edges = func.incoming(block).iter().copied().filter(|&edge| is_source(func.source(edge)));
        self.run.join(edges).expect("blocks are run after those that lead to them")
    }

    /// The edges into the header of `lp` from outside, or those from inside.
    fn way_in(&self, lp: Loop, is_back_edge: bool) -> Passage<'f> {
        let loops = self.scev.subject().2;
        self.join(loops.header(lp), |source| loops.contains(lp, source) == is_back_edge)
    }

    fn run_loop(&mut self, lp: Loop, looks_back: bool) {
        let (func, dom, loops) = self.scev.subject();
        let (entry, now) = (self.way_in(lp, false), self.run.formulas.variable(COUNT_BITS).resize(64, true));
        if self.focus.is_some_and(|focus| !looks_back || !loops.contains(lp, focus)) {
            for &block in dom.reverse_postorder().iter().filter(|&&block| loops.contains(lp, block)) {
                self.run.skip(block, entry.taken);
            }
            return self
                .iterations
                .extend(loops.nest(lp).map(|inner| (inner, self.run.formulas.variable(64))));
        }
        self.counters.push(now);

        let params = func.params(loops.header(lp)).iter().map(|&param| self.run.anything(param));
        let mut earlier = Passage { taken: self.run.formulas.truth(true), args: params.collect() };
        if looks_back {
            self.run_iteration(lp, now - now.with(1), &entry, earlier, false);
            earlier = self.way_in(lp, true);
        }
        let entry = Passage { taken: entry.taken & !now.is_negative(), ..entry };
        self.run_iteration(lp, now, &entry, earlier, looks_back);
    }

    /// Runs iteration `number`, which comes from `entry` if it is the first, and else from `earlier`.
    fn run_iteration(
        &mut self,
        lp: Loop,
        number: Term<'f>,
        entry: &Passage<'f>,
        earlier: Passage<'f>,
        looks_back: bool,
    ) {
        self.iterations.insert(lp, number);
        let mut start = Passage { taken: number.is_zero(), args: entry.args.clone() }.or(earlier);
        start.taken = entry.taken & start.taken;
        for statement in self.given {
            let Statement::Invariant(own, invariant) = statement else { continue };
            if *own != lp {
                continue;
            }
            if let &Invariant::Equals(param, expr) = invariant {
                let says_more = |other: &&Statement| matches!(other, &&Statement::Invariant(_, Invariant::Unwrapped(own, ..)) if own == param);
                if self.substitutes {
                    // The bits of poison mean nothing, so the closed form can take their place in any case.
                    start.args[self.position(lp, param)].bits = self.expr(expr).bits;
                } else if self.given.iter().any(says_more) || self.scev.affine(expr, lp).is_none() {
                    continue;
                }
            }
            start.taken = start.taken & self.holds(lp, invariant, &start.args);
        }
        self.run.block(self.scev.subject().2.header(lp), start);
        self.run_blocks(Some(lp), looks_back);
    }

    fn position(&self, lp: Loop, param: Value) -> usize {
        let params = self.run.func.params(self.scev.subject().2.header(lp));
        params.iter().position(|&other| other == param).expect("invariants name parameters of their loop")
    }

    /// Whether `invariant` holds of these parameters in the present iteration of `lp`.
    fn holds(&mut self, lp: Loop, invariant: &Invariant, params: &[Scalar<'f>]) -> Term<'f> {
        match *invariant {
            Invariant::Equals(param, expr) => params[self.position(lp, param)].is_refined_by(self.expr(expr)),
            Invariant::Unwrapped(param, expr, sign) => {
                let (Scalar { bits, poison }, signed) =
                    (params[self.position(lp, param)], sign == Sign::Signed);
                let line = self.scev.affine(expr, lp).expect("the claim is about an affine recurrence");
                let wide = bits.width() + 66;
                let travelled =
                    self.expr(line.step).bits.resize(wide, true) * self.iterations[&lp].resize(wide, true);
                let start = self.expr(line.start);
                poison
                    | !start.poison
                        & bits.resize(wide, signed).equals(start.bits.resize(wide, signed) + travelled)
            }
            Invariant::AtMost(ref count) => self.compare_count(lp, IntPred::Sle, count),
            Invariant::Within(ref sums) => {
                let [holds, poison] = Sum::are_non_negative(sums, self);
                holds | poison
            }
            Invariant::Behind(edge, ref inner) => {
                self.run.edges[&edge].taken.implies(self.holds(lp, inner, params))
            }
        }
    }

    fn compare_count(&mut self, lp: Loop, pred: IntPred, Count(count, assumptions): &Count) -> Term<'f> {
        let Scalar { bits, poison } = self.expr(*count);
        let poison = poison | !self.all_hold(assumptions);
        let wide = 64.max(bits.width() + 1);
        poison | self.iterations[&lp].resize(wide, true).compare(pred, bits.resize(wide, false))
    }

    /// Whether the assumptions are true, and none is poison.
    fn all_hold(&mut self, assumptions: &[Assumption]) -> Term<'f> {
        let formulas = self.run.formulas;
        let mut compare = |pred: IntPred, a: Expr, b: Expr| {
            let (a, b) = (self.expr(a), self.expr(b));
            !a.poison & !b.poison & a.bits.compare(pred, b.bits)
        };
        formulas.all(assumptions.iter().map(|assumption| match *assumption {
            Assumption::Holds(pred, a, b) => compare(pred, a, b),
            Assumption::Disjoint(a, b) => compare(IntPred::Ule, a.1, b.0) | compare(IntPred::Ule, b.1, a.0),
            _ => unreachable!("there is no other kind"),
        }))
    }

    /// The last run of `access`.
    fn visit(&mut self, access: Inst) -> Visit<'f> {
        let (Op::Load(bytes) | Op::Store(bytes)) = self.run.func.op(access) else {
            unreachable!("it is an access")
        };
        let address = self.run.value(self.run.func.args(access)[0]);
        // A block that was skipped may do anything.
        let reached = self.run.reached.get(&access).copied().unwrap_or(self.run.formulas.truth(true));
        Visit {
            happens: reached & !address.poison,
            address: address.bits,
            size: bytes.size(),
            iterations: self.iterations.clone(),
        }
    }

    fn first_visit(&self) -> &Visit<'f> {
        self.first_visit.as_ref().expect("its nest has run twice")
    }

    /// When the two accesses share a byte although the dependence rules that out.
    fn meet_unforeseen(&mut self, Dependence { pair, distances, assumptions, .. }: &Dependence) -> Term<'f> {
        let (is_assumed, second) = (self.all_hold(assumptions), self.visit(pair[1]));
        let (first, formulas) = (self.first_visit(), self.run.formulas);
        let is_allowed = distances.iter().map(|distances| {
            formulas.all(distances.iter().map(|(lp, distance)| {
                let actual = second.iterations[lp] - first.iterations[lp];
                let signs = [
                    (distance.may_be_backward(), IntPred::Slt),
                    (distance.allows(0), IntPred::Eq),
                    (distance.may_be_forward(), IntPred::Sgt),
                ];
                let has_sign =
                    signs.map(|(may, pred)| formulas.truth(may) & actual.compare(pred, actual.with(0)));
                distance.exact().map_or(formulas.any(has_sign), |exact| actual.equals(actual.with(exact)))
            }))
        });
        is_assumed & first.overlaps(&second) & !formulas.any(is_allowed)
    }

    /// When an access has moved, or reaches beyond its memory.
    fn strays(&mut self, &LinearAccess { access, address, base, ref lengths }: &LinearAccess) -> Term<'f> {
        let (old, new) = (self.run.value(address), self.run.value(self.run.func.args(access)[0]));
        let index = (old.bits - self.run.value(base).bits).resize(66, false);
        let end = index + index.with(self.visit(access).size.into());
        let (formulas, reached) = (self.run.formulas, self.run.reached[&access]);
        let fits = lengths
            .iter()
            .map(|&length| end.compare(IntPred::Sle, self.run.value(length).bits.resize(66, false)));
        reached & !old.poison & !(old.is_refined_by(new) & formulas.any(fits))
    }

    /// When the nest does not do what has been `assumed`.
    fn breaks(&mut self, assumed: &Assumed) -> Term<'f> {
        match *assumed {
            Assumed::Congruent(inst, value, ref sum) => {
                let value = self.run.value(value);
                let sum = sum.wrapped(value.bits.width(), self);
                self.run.reached[&inst] & !sum.poison & !value.is_refined_by(sum)
            }
            Assumed::Taken(edge, ref sums, truth) => {
                let [holds, poison] = Sum::are_non_negative(sums, self);
                self.run.edges[&edge].taken & !poison & if truth { !holds } else { holds }
            }
            Assumed::Apart { pair, ref wherever, .. } => {
                let ([holds, poison], second) = (Sum::are_non_negative(wherever, self), self.visit(pair[1]));
                holds & !poison & self.first_visit().overlaps(&second)
            }
        }
    }

    /// When `statement` fails. For an invariant, which must be among the given ones, that is in the first iteration
    /// or in the next.
    pub fn failure(&mut self, statement: &Statement) -> Term<'f> {
        match *statement {
            Statement::Invariant(lp, ref invariant) => {
                let now = self.iterations[&lp];
                let [first, next] =
                    [(false, now.with(0)), (true, now + now.with(1))].map(|(is_back_edge, number)| {
                        let Passage { taken, args } = self.way_in(lp, is_back_edge);
                        self.iterations.insert(lp, number);
                        taken & !self.holds(lp, invariant, &args)
                    });
                self.iterations.insert(lp, now);
                first | next
            }
            Statement::Leaves(lp, exit, ref count) => {
                self.run.edges[&exit].taken & !self.compare_count(lp, IntPred::Eq, count)
            }
            Statement::ExitValue(exit, value, expr) => {
                let closed = self.expr(expr);
                self.run.edges[&exit].taken & !closed.poison & !self.run.value(value).is_refined_by(closed)
            }
            Statement::Probe(probe) => {
                let (pred, a, b) = probes::comparison(self.run.func, probe).expect("it is a probe");
                let (a, b) = (self.run.value(a), self.run.value(b));
                let reached = self.run.reached.get(&probe).copied().unwrap_or(self.run.formulas.truth(false));
                reached & !a.poison & !b.poison & !a.bits.compare(pred, b.bits)
            }
            Statement::Meets(ref dependence) => self.meet_unforeseen(dependence),
            Statement::Spares { store, load } => self.visit(store).overlaps(&self.visit(load)),
            Statement::Fits(ref access) => self.strays(access),
            Statement::Definite(branch) => {
                self.run.reached[&branch] & self.run.value(self.run.func.args(branch)[0]).poison
            }
            Statement::Behind(passed, ref assumed) => self.run.edges[&passed].taken & self.breaks(assumed),
        }
    }

    /// Whether no loop has taken more than `most` back edges.
    pub fn is_early(&self, most: i128) -> Term<'f> {
        self.run
            .formulas
            .all(self.counters.iter().map(|counter| counter.compare(IntPred::Sle, counter.with(most))))
    }
}

impl<'f> State<'f> for Induction<'f> {
    fn formulas(&self) -> &'f Formulas {
        self.run.formulas
    }

    fn counter(&self, lp: Loop) -> Term<'f> {
        self.iterations[&lp]
    }

    fn first_counter(&self, lp: Loop) -> Term<'f> {
        self.first_visit().iterations[&lp]
    }

    /// The twin of [`Scev::evaluate`].
    fn expr(&mut self, expr: Expr) -> Scalar<'f> {
        let (scev, formulas) = (self.scev, self.run.formulas);
        let (kind, width) = (scev.kind(expr), scev.width(expr));
        if let Kind::Recurrence { lp, start, .. } = kind {
            let placeholder = scev.expr(self.placeholders[lp.index()]).expect("it is an integer");
            let (closed, number) = (scev.at_iteration(expr, lp, placeholder), self.iterations[&lp]);
            let Some(closed) = closed else { return Scalar::variable(formulas, width) };
            // A step that has not been taken yet may be poison.
            let (first, later) = (self.expr(start), self.expr(closed));
            return Scalar { poison: number.is_zero().choose(first.poison, later.poison), ..later };
        }
        let args: Vec<Scalar<'f>> = kind.operands().map(|operand| self.expr(operand)).collect();
        let binary = |op: BinOp, a: Scalar<'f>, b: Scalar<'f>| {
            evaluate(Op::Binary(op), Flags::empty(), [scev.ty(expr); 2], width, &[a, b])
                .expect("the twin has it")
                .results[0]
        };
        match (kind, &args[..]) {
            (Kind::Constant(int), _) => Scalar::defined(formulas.number(int)),
            (Kind::Unknown(value), _) => {
                let counted = self.iterations.iter().find(|(lp, _)| self.placeholders[lp.index()] == value);
                counted.map(|(_, &number)| Scalar::defined(number)).unwrap_or_else(|| self.run.value(value))
            }
            (Kind::Symbol(symbol), _) => Scalar::defined(self.run.symbol(symbol)),
            (Kind::Anywhere, _) => Scalar::defined(formulas.number(Int::new(width, 0))),
            (_, &[a]) => {
                Scalar { bits: a.bits.resize(width, matches!(kind, Kind::Extend(Sign::Signed, _))), ..a }
            }
            (Kind::Add(..), &[a, b]) => binary(BinOp::Add, a, b),
            (Kind::Mul(..), &[a, b]) => binary(BinOp::Mul, a, b),
            (Kind::UDiv(..) | Kind::URem(..), &[a, b]) => {
                let divisor = Scalar {
                    bits: b.bits.is_zero().choose(b.bits.with(1), b.bits),
                    poison: b.poison & !a.bits.is_zero(),
                };
                binary(if matches!(kind, Kind::UDiv(..)) { BinOp::UDiv } else { BinOp::URem }, a, divisor)
            }
            (Kind::SequentialMin(..), &[a, b]) => {
                binary(BinOp::UMin, a, Scalar { poison: b.poison & !a.bits.is_zero(), ..b })
            }
            (_, &[a, b]) if let Some(op) = kind.choice() => binary(op, a, b),
            _ => Scalar::variable(formulas, width),
        }
    }
}
