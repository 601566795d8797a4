//! Shows that a region does just what `n` iterations of a template do.
//!
//! With a factor of 2 there are three cases: `n` is 1, `2q` or `2q + 1`, for some `q >= 1`. In each, that equation
//! decides every branch, so the region is run on symbols beside the template:
//!
//! ```text
//!   n = 2q + 1       the region                          the template
//!   to the loop      a remainder, or nothing             iteration 0, or nothing       the same state?
//!   some turn        from any state; it must go on       two more, from that state     the same state?
//!   the last turn    from any state; on to the join      all that are left             the same results?
//! ```
//! By induction on the turns, both leave the same memory and the same results, unless something traps. The rolled loop
//! owes the proof that it does not, and each access and check of the region must be one of its own.

use super::region::Region;
use super::template::{Template, can_be_tested, some_turn};
use super::terms::{Evaluator, ITERATIONS, State, TURN, TURNS, is_known_ahead, rescaled, wrapped};
use crate::driver::LoopView;
use loopwright_affine::{Atom, Poly};
use loopwright_ir::{Edge, Value};

/// The most blocks that are run before or after the loop. Those of a remainder count each time.
const MAX_STEPS: usize = 24;

/// What the rolled loop gives to a parameter of the join.
pub enum Outcome {
    /// A polynomial in [`ITERATIONS`] and in what is known ahead of the region.
    Computed(Poly),
    /// A value of the template, from its last iteration.
    Last(Value),
}

/// Guesses `n` from the loop's exit test, as `m` from `i + 4 != m & -4`.
pub fn guess_iterations(view: &LoopView<'_>, region: &Region, factor: usize) -> Option<Poly> {
    let mut evaluator = Evaluator::new(view, region, factor);
    evaluator.ignores_rounding = true;
    let (mut state, _) = some_turn(&mut evaluator)?;
    let (_, a, b) = evaluator.comparison(&mut state, view.func.terminator(region.body.header())?)?;
    let (slope, base) = wrapped(&a - &b).linear_in(TURN)?;
    let slope = slope.as_constant().filter(|slope| slope.abs() == factor as i128)?;
    let iterations = wrapped(&if slope > 0 { -&base } else { base } + factor as i128);
    (is_known_ahead(&iterations, None) && can_be_tested(view, region, &iterations)).then_some(iterations)
}

/// If the region is so many `iterations` of `template`, at least one and below the limit: what the join receives.
///
/// Without `iterations` the region is the loop alone, and has `factor` of them for each of its turns.
pub fn prove(
    view: &LoopView<'_>,
    region: &Region,
    template: &Template,
    iterations: Option<&Poly>,
) -> Option<Vec<Outcome>> {
    let case = |has_turns: bool, rest: usize| Case::run(view, region, template, iterations, has_turns, rest);
    let mut whole_turns = case(true, 0)?;
    let outcomes = whole_turns.guess_outcomes()?;
    whole_turns.check(&outcomes)?;
    for rest in (1..template.guess.factor).filter(|_| iterations.is_some()) {
        [true, false].into_iter().try_for_each(|has_turns| case(has_turns, rest)?.check(&outcomes))?;
    }
    Some(outcomes)
}

/// The two runs for one form of `n`.
struct Case<'a> {
    evaluator: Evaluator<'a>,
    template: &'a Template,
    iterations: Poly,
    original: State,
    rolled: State,
    /// What the template carries, and what the original gives to the join.
    carried: Vec<Poly>,
    results: Vec<Poly>,
}

impl<'a> Case<'a> {
    /// `n` is `rest`, plus whole turns if it `has_turns`.
    fn run(
        view: &'a LoopView<'a>,
        region: &'a Region,
        template: &'a Template,
        guessed: Option<&Poly>,
        has_turns: bool,
        rest: usize,
    ) -> Option<Self> {
        let factor = template.guess.factor;
        let in_turns = Poly::from(TURNS).times(&(factor as i128 * i128::from(has_turns)).into())?;
        let (iterations, mut evaluator) = (&in_turns + rest as i128, Evaluator::new(view, region, factor));
        if let Some(guessed) = guessed {
            evaluator.equation = Some(solve(guessed, &iterations)?);
        }
        let initial = template.initial.iter().map(|term| evaluator.instance(term, ITERATIONS, &iterations));
        let (carried, original) = (initial.collect::<Option<_>>()?, evaluator.start());
        let (rolled, results) = (original.clone(), Vec::new());
        let mut case = Self { evaluator, template, iterations, original, rolled, carried, results };

        let first = case.evaluator.way_out(&mut case.original, region.fork)?;
        let mut last = case.walk(first)?;
        if has_turns {
            let exit = (last == region.body.entry).then(|| case.run_loop(rest, guessed.is_some()))??;
            last = case.walk(exit)?;
        } else {
            case.run_template(&Poly::default(), rest)?;
        }
        case.results = case.evaluator.arguments(&mut case.original, last);
        (view.func.target(last) == region.join).then_some(case)
    }

    /// Follows the original along `edge`. Returns the edge on which it gets to the unrolled loop or to the join.
    fn walk(&mut self, mut edge: Edge) -> Option<Edge> {
        let (evaluator, state) = (&mut self.evaluator, &mut self.original);
        for _ in 0..MAX_STEPS {
            let block = evaluator.view.func.target(edge);
            if [evaluator.region.join, evaluator.region.body.header()].contains(&block) {
                return Some(edge);
            }
            let args = evaluator.arguments(state, edge);
            evaluator.run(state, block, args)?;
            edge = evaluator.way_out(state, block)?;
        }
        None
    }

    fn run_template(&mut self, first: &Poly, count: usize) -> Option<()> {
        self.template.run(&mut self.evaluator, &mut self.rolled, &mut self.carried, (first, count))
    }

    /// Whether the template is where the original is, when that hands these arguments to the header.
    fn is_in_step(&self, args: &[Poly]) -> bool {
        let handed = self.template.guess.carried.iter().map(|&(index, _)| &args[index]);
        self.original.memory == self.rolled.memory && handed.eq(&self.carried)
    }

    /// Takes the original through its loop, and the template to its end. Returns the loop's exit.
    fn run_loop(&mut self, rest: usize, checks_exit: bool) -> Option<Edge> {
        let (region, factor) = (self.evaluator.region, self.template.guess.factor);
        let (header, back_edge, exit) = (region.body.header(), region.body.back_edge, region.body.exits[0]);
        let entering = self.evaluator.arguments(&mut self.original, region.body.entry);
        let before = if self.is_in_step(&entering) { 0 } else { rest };
        self.run_template(&Poly::default(), before)?;
        self.is_in_step(&entering).then_some(())?;

        let step = |index| self.evaluator.step(&mut self.original, region.lp, back_edge, index);
        let steps: Vec<Option<Poly>> = (0..entering.len()).map(step).collect();
        let last_turn = &Poly::from(TURNS) - 1;
        for (turn, after, way_out) in [(TURN.into(), 0, back_edge), (last_turn, rest - before, exit)] {
            // Earlier turns have left any state at all, but the same in both.
            let mut params = Vec::new();
            for (first, step) in entering.iter().zip(&steps) {
                params.push(match step {
                    Some(step) => wrapped(first + &step.times(&turn)?),
                    None => self.evaluator.unknown(),
                });
            }
            self.carried = self.template.guess.carried.iter().map(|&(at, _)| params[at].clone()).collect();
            if region.body.effects.writes() {
                self.original.memory = self.evaluator.unknown();
                self.rolled.memory = self.original.memory.clone();
            }
            self.evaluator.run(&mut self.original, header, params)?;
            self.run_template(&(&turn.times(&(factor as i128).into())? + before as i128), factor + after)?;

            let handed = self.evaluator.arguments(&mut self.original, back_edge);
            (way_out == exit || self.is_in_step(&handed)).then_some(())?;
            (!checks_exit || self.evaluator.way_out(&mut self.original, header)? == way_out).then_some(())?;
        }
        Some(exit)
    }

    fn guess_outcomes(&mut self) -> Option<Vec<Outcome>> {
        let (func, template) = (self.evaluator.view.func, self.template);
        let guess = |result: &Poly| {
            let computed = rescaled(result, TURNS, template.guess.factor, ITERATIONS);
            let computed = computed.filter(|term| is_known_ahead(term, Some(ITERATIONS)));
            let mut values = template.insts.iter().flat_map(|&inst| func.results(inst));
            let is_it = |&value: &Value| self.evaluator.value(&mut self.rolled, value) == *result;
            computed.map(Outcome::Computed).or_else(|| values.find(is_it).map(Outcome::Last))
        };
        self.results.iter().map(guess).collect()
    }

    fn check(mut self, outcomes: &[Outcome]) -> Option<()> {
        for (outcome, result) in outcomes.iter().zip(&self.results) {
            let term = match outcome {
                Outcome::Computed(term) => self.evaluator.instance(term, ITERATIONS, &self.iterations)?,
                Outcome::Last(value) => self.evaluator.value(&mut self.rolled, *value),
            };
            (term == *result).then_some(())?;
        }
        // Two addresses that are equal modulo 2^32 may still differ: `zext(p - 8) + 8` is not `zext(p)` if `p` is 0. They
        // are the same if the rolled loop's, which the test keeps in the memory, is at least the other's offset.
        let is_covered = |(hazard, offset): &(_, i128)| {
            self.rolled.hazards.iter().any(|(own, least_address)| own == hazard && offset <= least_address)
        };
        (self.original.memory == self.rolled.memory && self.original.hazards.iter().all(is_covered))
            .then_some(())
    }
}

/// An atom of `left`, and what it must be for that to equal `right`.
fn solve(left: &Poly, right: &Poly) -> Option<(Atom, Poly)> {
    left.atoms().find_map(|atom| {
        let (slope, base) = left.linear_in(atom)?;
        slope.as_constant().filter(|slope| slope.abs() == 1)?;
        Some((atom, wrapped((right - &base).times(&slope)?)))
    })
}
