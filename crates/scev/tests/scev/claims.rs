//! Everything that the analysis says of random programs, checked at each step of their runs.

use crate::analyse;
use crate::programs::{Dice, program};
use loopwright_interp::trial::Trial;
use loopwright_interp::{Frame, Observer, Stop};
use loopwright_ir::{Block, Edge, Inst, Int, IntPred, Op, OverflowOp, Symbol, Value};
use loopwright_loops::{Loop, LoopForest};
use loopwright_scev::{Assumption, Environment, Expr, Range, Scev, Sign};
use rustc_hash::FxHashMap;

const SIGNS: [Sign; 2] = [Sign::Unsigned, Sign::Signed];

/// What is said of a value where it is defined.
enum Claim {
    Equals(Expr),
    Within(Range),
    MultipleOf(u128),
    Compares(IntPred, Expr),
    NeverOverflows(OverflowOp, Value, Value),
    DoesNotWrap(Sign, Loop, Expr, Expr),
}

struct State<'a> {
    frame: Frame<'a>,
    iterations: &'a [u64],
}

impl Environment for State<'_> {
    fn value(&self, value: Value) -> Option<u128> {
        self.frame
            .func()
            .as_int(value)
            .map_or_else(|| self.frame.value(value).bits(), |int| Some(int.unsigned()))
    }

    fn symbol(&self, _: Symbol) -> Option<u128> {
        None
    }

    fn iteration(&self, lp: Loop) -> Option<u64> {
        Some(self.iterations[lp.index()])
    }
}

struct Checker<'a> {
    scev: &'a Scev<'a>,
    loops: &'a LoopForest<Block>,
    iterations: Vec<u64>,
    claims: FxHashMap<Value, Vec<Claim>>,
    exact: FxHashMap<Value, bool>,
    assumed_counts: FxHashMap<Loop, Option<(Expr, Vec<Assumption>)>>,
    multiples: FxHashMap<Loop, u128>,
    /// The value that the last instruction defined.
    pending: Option<Value>,
    fault: Option<String>,
    symbolic_counts: u64,
}

impl Checker<'_> {
    fn claims(&self, frame: Frame<'_>, value: Value, at: Inst) -> Vec<Claim> {
        let (scev, func) = (self.scev, frame.func());
        let expr = scev.expr(value).unwrap();
        let mut claims = vec![
            Claim::Equals(expr),
            Claim::Within(scev.range_at(expr, at)),
            Claim::MultipleOf(scev.known_multiple_at(expr, at)),
        ];
        if let Some((op, &[a, b])) = func.def_op(value) {
            if let Op::ICmp(pred) = op {
                claims.extend(
                    scev.decide_values(pred, a, b, at)
                        .map(|outcome| Claim::Equals(scev.constant(outcome.into()))),
                );
            }
            let safe = OverflowOp::ALL
                .iter()
                .filter(|kind| Op::Binary(kind.parts().0) == op && scev.never_overflows(**kind, a, b, at));
            claims.extend(safe.map(|&kind| Claim::NeverOverflows(kind, a, b)));
            for other in [a, b]
                .map(|operand| scev.expr(operand).unwrap())
                .into_iter()
                .filter(|&other| scev.ty(other) == scev.ty(expr))
            {
                let proved = IntPred::ALL.iter().filter(|&&pred| scev.proves(pred, expr, other, at));
                claims.extend(proved.map(|&pred| Claim::Compares(pred, other)));
            }
        }
        for lp in self.loops.innermost(func.block_of(at)).into_iter().flat_map(|lp| self.loops.ancestors(lp))
        {
            for sign in SIGNS {
                let steady = scev
                    .affine(expr, lp)
                    .filter(|_| scev.loop_of(expr) == Some(lp) && scev.does_not_wrap(expr, sign));
                claims.extend(steady.map(|affine| Claim::DoesNotWrap(sign, lp, affine.start, affine.step)));
            }
        }
        claims
    }

    /// What a claim says, if it is false.
    fn refute(&self, claim: &Claim, int: Int, state: &State<'_>) -> Option<String> {
        let scev = self.scev;
        let read = |sign: Sign, int: Int| sign.pick(int.unsigned() as i128, int.signed());
        match *claim {
            Claim::Equals(expr) => {
                (scev.evaluate(expr, state)? != int).then(|| format!("is {}", scev.display(expr)))
            }
            Claim::Within(range) => (!range.contains(int)).then(|| format!("is in {range:?}")),
            Claim::MultipleOf(factor) => {
                (!int.unsigned().is_multiple_of(factor)).then(|| format!("is a multiple of {factor}"))
            }
            Claim::Compares(pred, other) => (!pred.holds(int, scev.evaluate(other, state)?))
                .then(|| format!("is {} {}", pred.name(), scev.display(other))),
            Claim::NeverOverflows(op, a, b) => op
                .apply(int.with(state.value(a)?), int.with(state.value(b)?))
                .1
                .then(|| format!("has no {}", op.name())),
            Claim::DoesNotWrap(sign, lp, start, step) => {
                let travelled =
                    scev.evaluate(step, state)?.signed() * i128::from(self.iterations[lp.index()]);
                (read(sign, scev.evaluate(start, state)?) + travelled != read(sign, int))
                    .then(|| format!("does not wrap {sign:?}"))
            }
        }
    }

    fn check_value(&mut self, frame: Frame<'_>, value: Value, at: Inst) {
        let (scev, func) = (self.scev, frame.func());
        if !self.claims.contains_key(&value) {
            self.claims.insert(value, self.claims(frame, value, at));
            self.exact.insert(value, scev.is_exact(value, at));
        }
        let (state, expr) = (State { frame, iterations: &self.iterations }, scev.expr(value).unwrap());
        let fault = match frame.value(value).bits() {
            Some(bits) => self.claims[&value]
                .iter()
                .find_map(|claim| self.refute(claim, Int::new(scev.width(expr), bits), &state)),
            None => {
                (self.exact[&value] && scev.evaluate(expr, &state).is_some()).then(|| "is exact".to_owned())
            }
        };
        let name = func.value_name(value).unwrap();
        let fault = fault.map(|fault| {
            format!(
                "%{name} {fault}, but is {:?} in iterations {:?}",
                frame.value(value).bits(),
                self.iterations
            )
        });
        self.fault = self.fault.take().or(fault);
    }

    fn check_count(&mut self, frame: Frame<'_>, lp: Loop, what: &str, count: Option<Expr>, pred: IntPred) {
        let Some(count) = count else { return };
        let iteration = self.iterations[lp.index()];
        self.symbolic_counts += u64::from(pred == IntPred::Eq && self.scev.as_constant(count).is_none());
        let claimed = self.scev.evaluate(count, &State { frame, iterations: &self.iterations });
        if claimed.is_some_and(|claimed| !pred.holds(Int::new(128, iteration.into()), claimed.zext(128))) {
            self.fault.get_or_insert(format!(
                "the {what} of {lp:?} is {} = {claimed:?}, not {iteration}",
                self.scev.display(count)
            ));
        }
    }

    fn check_exit(&mut self, frame: Frame<'_>, lp: Loop, edge: Edge) {
        let scev = self.scev;
        self.check_count(frame, lp, "count", scev.count(lp).ok(), IntPred::Eq);
        self.check_count(frame, lp, "exit count", scev.exit_count(lp, edge).ok(), IntPred::Eq);
        let state = State { frame, iterations: &self.iterations };
        let assumed = self.assumed_counts.entry(lp).or_insert_with(|| {
            let mut assumptions = Vec::new();
            Some((scev.count_assuming(lp, &mut assumptions).ok()?, assumptions))
        });
        let assumed = assumed
            .as_ref()
            .filter(|(_, all)| all.iter().all(|one| scev.is_met(one, &state) == Some(true)))
            .map(|assumed| assumed.0);
        let multiple = *self.multiples.entry(lp).or_insert_with(|| scev.trip_multiple(lp));
        let is_off = |&param: &Value| {
            let closed = scev
                .value_at_exit(scev.expr(param).unwrap(), lp, edge)
                .and_then(|closed| scev.evaluate(closed, &state));
            closed.zip(state.value(param)).is_some_and(|(closed, real)| closed.unsigned() != real)
        };
        if frame.func().params(self.loops.header(lp)).iter().any(is_off)
            || !u128::from(self.iterations[lp.index()] + 1).is_multiple_of(multiple)
            || scev.exit_count(lp, edge) == Err(loopwright_scev::CountError::NeverTaken)
        {
            self.fault.get_or_insert(format!(
                "{lp:?} has a wrong exit value or trip multiple, or took a dead exit"
            ));
        }
        self.check_count(frame, lp, "assumed count", assumed, IntPred::Eq);
    }
}

impl Observer for Checker<'_> {
    fn enter(&mut self, frame: Frame<'_>, block: Block, by: Option<Edge>) {
        let (Some(edge), func) = (by, frame.func()) else { return };
        if let Some(lp) =
            self.loops.innermost(func.source(edge)).filter(|&lp| !self.loops.contains(lp, block))
        {
            self.check_exit(frame, lp, edge);
        }
        let Some(lp) = self.loops.loop_with_header(block) else { return };
        let iteration = &mut self.iterations[lp.index()];
        *iteration = if self.loops.contains(lp, func.source(edge)) { *iteration + 1 } else { 0 };
        self.check_count(frame, lp, "symbolic maximum", self.scev.symbolic_max(lp), IntPred::Ule);
        let max = self.scev.max_count(lp).map(|max| self.scev.constant(Int::new(128, max)));
        self.check_count(frame, lp, "maximum", max, IntPred::Ule);
        for &param in func.params(block) {
            self.check_value(frame, param, func.first_inst(block).unwrap());
        }
    }

    fn before(&mut self, frame: Frame<'_>, inst: Inst) {
        if let Some(value) = std::mem::replace(&mut self.pending, frame.func().results(inst).next()) {
            self.check_value(frame, value, inst);
        }
    }
}

/// `SCEV_PROGRAMS=100000` makes it search for longer.
#[test]
fn claims_hold_in_every_defined_run() {
    let programs = std::env::var("SCEV_PROGRAMS").map_or(500, |number| number.parse().unwrap());
    let mut symbolic_counts = 0;
    let mut faults = Vec::new();
    for seed in 0..programs {
        let mut dice = Dice(seed);
        let text = program(&mut dice);
        analyse(&text, |module, loops, scev| {
            let (claims, exact, assumed_counts, multiples) = Default::default();
            let iterations = vec![0; loops.len()];
            let mut checker = Checker {
                scev,
                loops,
                iterations,
                claims,
                exact,
                assumed_counts,
                multiples,
                pending: None,
                fault: None,
                symbolic_counts: 0,
            };
            for _ in 0..16 {
                let trial: Trial =
                    format!("@f({}, {}, {})", dice.byte(), dice.byte(), dice.byte()).parse().unwrap();
                let run = trial.run(module, 4000, &mut ()).unwrap();
                if matches!(run.ending(), Ok(_) | Err(Stop::Trap(_))) {
                    trial.run(module, 4000, &mut checker).unwrap();
                    if let Some(fault) = checker.fault.take() {
                        return faults.push(format!("seed {seed}, {trial}: {fault}\n{text}"));
                    }
                }
            }
            symbolic_counts += checker.symbolic_counts;
        });
    }
    faults.sort_by_key(String::len);
    assert!(
        faults.is_empty(),
        "{} programs fail; the shortest:\n{}",
        faults.len(),
        faults[..faults.len().min(4)].join("\n")
    );
    assert!(symbolic_counts > programs, "only {symbolic_counts} symbolic counts were checked");
}
