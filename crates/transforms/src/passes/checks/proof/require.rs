//! Turns what must hold in every iteration into conditions ahead of the nest.

use super::facts::Fact;
use super::hoist::Risks;
use super::linear::Linear;
use super::poly::{Atom, Poly};
use super::{Clause, Prover};
use loopwright_ir::{BinOp, Block, Condition, Flags, Inst, IntPred, Op, ValueDef};
use loopwright_loops::Loop;
use loopwright_memory::Location;
use loopwright_scev::Sign;
use std::rc::Rc;

/// The most unrelated facts that are tried on one counter, and the most alternatives of one condition.
const MAX_BOUNDS: usize = 2;
const MAX_ALTERNATIVES: usize = 6;
/// The most conditions of one test. Every step of a proof looks at all of them.
const MAX_CONDITIONS: usize = 32;

impl Prover<'_> {
    /// Adds to the test what gives `part` its outcome whenever `place` runs. Returns whether that was possible.
    pub fn ensure(&mut self, part: Condition, place: Block) -> bool {
        self.attempt(|prover| prover.require_part(part, place)).is_some()
    }

    /// Whether the test, as it is, gives `part` its outcome whenever `place` runs.
    pub fn implies(&mut self, part: Condition, place: Block) -> bool {
        self.is_free(|prover| prover.require_part(part, place))
    }

    /// Whether `part` compares counters and invariants only.
    pub fn follows_counter(&mut self, part: Condition) -> bool {
        self.goal(part).is_some()
    }

    /// The most iterations of `lp` if its limit holds, when that is a constant.
    pub fn most_iterations(&mut self, lp: Loop) -> Option<i128> {
        let (slope, base) = self.limit(lp)?.fact.poly.along(lp)?;
        Some(self.numbers.greatest(&base)? / self.numbers.least(&-&slope)?.max(1) + 1)
    }

    fn require_part(&mut self, part: Condition, place: Block) -> Option<()> {
        // Reading the exit tests first settles how the counters are read.
        let running = self.running_loops(place);
        running.iter().for_each(|&lp| drop(self.limit(lp)));
        if self.invariant(part.value).is_some() {
            return self.require_invariant(part);
        }
        let goal = self.goal(part)?;
        self.take(goal.risks)?;
        goal.provisos.iter().rev().try_for_each(|poly| self.require(poly, place))
    }

    fn require_invariant(&mut self, part: Condition) -> Option<()> {
        let outcome = self.first_outcome(part)?;
        let condition = Clause::Holds { term: outcome.term, overflows: Vec::new() };
        match self.numbers.recipe.as_int(outcome.term) {
            Some(constant) if constant.is_zero() => return None,
            Some(_) => {}
            None => self.add_condition(condition)?,
        }
        self.take(outcome.risks)
    }

    /// A value whose provisos give `part` its outcome. The last of them is the comparison proper.
    pub(super) fn goal(&mut self, part: Condition) -> Option<Linear> {
        let func = self.view.func;
        if let ValueDef::Result(inst, 1) = func.def(part.value)
            && let (Op::Overflow(op), false) = (func.op(inst), part.truth)
        {
            let (op, flag) = op.parts();
            let sign = if flag == Flags::NSW { Sign::Signed } else { Sign::Unsigned };
            let [a, b] = [0, 1].map(|at| Some(self.linear(func.args(inst)[at], sign)?.exactly(sign)));
            return Some(a?.combine(op, Flags::empty(), b?)?.exactly(sign));
        }
        let mut gap = match part.comparison(func)? {
            (IntPred::Eq, ..) => return None,
            (IntPred::Ne, a, b) => {
                let mut gap = self.approach(a, b)?;
                gap.provisos.push(&-&gap.poly + ((1 << gap.width) - 1));
                gap.poly = &gap.poly + -1;
                gap
            }
            (pred, a, b) => {
                let mut order = self.order(pred, a, b)?;
                order.a.bound_above(order.sign);
                order.b.bound_below(order.sign);
                order.gap()?
            }
        };
        gap.provisos.push(gap.poly.clone());
        Some(gap)
    }

    /// Requires `poly >= 0` whenever `place` runs.
    fn require(&mut self, poly: &Poly, place: Block) -> Option<()> {
        let bounds = self.lower_bounds(poly, place)?;
        self.require_any(bounds)
    }

    fn require_any(&mut self, mut polys: Vec<Poly>) -> Option<()> {
        if polys.iter().any(|poly| self.is_implied(poly)) {
            return Some(());
        }
        polys.retain(|poly| {
            self.numbers.greatest(poly).is_none_or(|greatest| greatest >= 0)
                && self.numbers.non_negative(poly, &mut Vec::new()).is_some()
        });
        let condition = (1..=MAX_ALTERNATIVES).contains(&polys.len()).then_some(Clause::AnyOf(polys))?;
        self.add_condition(condition)
    }

    fn add_condition(&mut self, condition: Clause) -> Option<()> {
        if !self.conditions.contains(&condition) {
            (self.conditions.len() < MAX_CONDITIONS).then(|| self.conditions.push(condition))?;
        }
        Some(())
    }

    /// Whether ranges, or one condition of the test, show that `poly >= 0`.
    pub(super) fn is_implied(&self, poly: &Poly) -> bool {
        self.numbers.is_non_negative(poly)
            || self.conditions.iter().any(|condition| match condition {
                Clause::AnyOf(polys) => {
                    polys.iter().all(|known| self.numbers.is_non_negative(&(poly - known)))
                }
                Clause::Holds { .. } => false,
            })
    }

    /// Invariants, any one of which being non-negative gives `poly >= 0` whenever `place` runs.
    fn lower_bounds(&mut self, poly: &Poly, place: Block) -> Option<Vec<Poly>> {
        let certain = || Some(vec![Poly::default()]);
        if self.is_implied(poly) {
            return certain();
        }
        self.nested(|prover| {
            let facts = prover.facts(place);
            for fact in facts.iter() {
                if prover.numbers.is_non_negative(&(poly - &fact.poly)) && prover.is_free(|p| p.assume(fact))
                {
                    return certain();
                }
            }
            let Some(lp) = poly.last_loop() else { return Some(vec![poly.clone()]) };
            let mut bounds = Vec::new();
            for outer in prover.eliminate(poly, lp, place, &facts)? {
                bounds.extend(
                    prover.attempt(|prover| prover.lower_bounds(&outer, place)).into_iter().flatten(),
                );
            }
            Some(bounds).filter(|bounds| !bounds.is_empty())
        })
    }

    /// Polynomials without the counter of `lp`, none of which is above `poly` in `place`.
    fn eliminate(&mut self, poly: &Poly, lp: Loop, place: Block, facts: &[Rc<Fact>]) -> Option<Vec<Poly>> {
        let (mut slope, base) = poly.along(lp)?;
        let counter = Poly::from(Atom::Counter(lp));
        // The limit comes first, because its provisos often give the sign of a symbolic slope.
        let limit = self.limit(lp).map(|limit| limit.fact).filter(|_| !self.numbers.is_non_negative(&slope));
        let limit = limit.filter(|fact| self.attempt(|prover| prover.assume(fact)).is_some());
        let looks_falling = slope.negative_terms() == -&slope;
        let magnitude = if looks_falling { -&slope } else { slope.clone() };
        let mut falls = looks_falling;
        if !self.is_free(|prover| prover.require(&magnitude, place)) {
            if slope.last_loop().is_some() {
                self.require(&magnitude, place)?;
            } else {
                (slope, falls) = (self.numbers.negative_part(&slope)?, true);
            }
        }
        let own = if falls { limit } else { Some(Rc::new(Fact { poly: counter, ..Fact::default() })) };
        let mut chosen: Vec<Rc<Fact>> = own.into_iter().collect();
        for fact in facts.iter().filter(|fact| fact.poly.last_loop() == Some(lp)) {
            let Some((own_slope, _)) = fact.poly.along(lp) else { continue };
            let follows = |a: &Fact, from: &Fact, prover: &Self| {
                prover.numbers.is_non_negative(&(&a.poly - &from.poly))
            };
            if !self.is_implied(&(&if falls { -&own_slope } else { own_slope } + -1))
                || chosen.iter().any(|old| follows(fact, old, self))
            {
                continue;
            }
            let room = chosen.iter().filter(|old| !follows(old, fact, self)).count() < MAX_BOUNDS;
            let assume = |prover: &mut Self| prover.assume(fact);
            if room && if fact.is_guess { self.is_free(assume) } else { self.attempt(assume).is_some() } {
                chosen.retain(|old| !follows(old, fact, self));
                chosen.push(Rc::clone(fact));
            }
        }
        let substitute = |fact: &Rc<Fact>| {
            let (own_slope, own_base) = fact.poly.along(lp)?;
            // Taking away a non-negative multiple of the fact cancels the counter.
            let plain =
                slope.exactly_over(&own_slope).and_then(|times| Some(&base - &times.times(&own_base)?));
            let is_best = |plain: &Poly| {
                !falls
                    || own_base.last_loop().is_some()
                    || own_base.exactly_over(&own_slope).is_some()
                    || self.is_implied(plain)
            };
            if plain.as_ref().is_some_and(is_best) || !falls {
                return plain;
            }
            // A counter with a stride may stop short of its limit.
            let last = self.numbers.quotient(&own_base, &-&own_slope);
            last.and_then(|last| Some(&base + &slope.times(&last)?)).or(plain)
        };
        Some(chosen.iter().filter_map(substitute).collect())
    }

    /// Adds the provisos of `fact` to the test. Those of a limit may rest on the limit, for an earlier iteration.
    fn assume(&mut self, fact: &Rc<Fact>) -> Option<()> {
        if self.assumed.iter().any(|old| Rc::ptr_eq(old, fact)) {
            return Some(());
        }
        self.assumed.push(Rc::clone(fact));
        self.take(fact.risks)?;
        if let Some((poly, step)) = &fact.multiple
            && poly.exactly_over(&(*step).into()).is_none()
        {
            let (number, step) = (self.numbers.evaluate(poly)?, i64::try_from(*step).ok()?);
            let recipe = &mut self.numbers.recipe;
            let (rest, zero) =
                (recipe.binary_int(BinOp::URem, number.term, step.into()), recipe.int_like(number.term, 0));
            let term = recipe.icmp(IntPred::Eq, rest, zero);
            self.conditions.push(Clause::Holds { term, overflows: number.overflows });
        }
        fact.provisos.iter().try_for_each(|(poly, place)| self.require(poly, *place))
    }

    /// Lets these instructions run ahead of the nest, and requires that its stores miss the loads among them.
    pub(super) fn take(&mut self, risks: Risks) -> Option<()> {
        let new = risks & !self.taken;
        self.taken |= risks;
        for index in (0..self.risks.len()).filter(|index| new >> index & 1 == 1) {
            for store in self.risks[index].rivals.clone() {
                self.nested(|prover| prover.require_miss(store, prover.risks[index].inst))?;
            }
        }
        Some(())
    }

    /// Requires that `store` always writes below what `load` reads, or always above.
    fn require_miss(&mut self, store: Inst, load: Inst) -> Option<()> {
        let func = self.view.func;
        let place = func.block_of(store);

        let [written, read] = [store, load].map(|inst| {
            let location = Location::of(func, inst)?;
            Some((self.linear(location.pointer, Sign::Unsigned)?, i128::from(location.size?)))
        });
        let ((written, written_size), (read, read_size)) = (written?, read?);
        let mut gap = written.combine(BinOp::Sub, Flags::empty(), read)?;
        // Addresses wrap, so the store must not come round to the load from the other side.
        let space = 1 << gap.width;
        gap.provisos.extend([&gap.poly + (space - read_size), &-&gap.poly + (space - written_size)]);
        self.take(gap.risks)?;
        gap.provisos.iter().try_for_each(|poly| self.require(poly, place))?;
        let sides = [&gap.poly + -read_size, &-&gap.poly + -written_size];
        let bounds = sides.iter().filter_map(|side| self.attempt(|prover| prover.lower_bounds(side, place)));
        let bounds = bounds.flatten().collect();
        self.require_any(bounds)
    }

    /// The loops of the nest around `place`, outermost first.
    fn running_loops(&self, place: Block) -> Vec<Loop> {
        let loops = self.view.loops;
        let around = loops.innermost(place).into_iter().flat_map(|lp| loops.ancestors(lp));
        let mut running: Vec<Loop> = around.take_while(|&lp| loops.contains_loop(self.region, lp)).collect();
        running.reverse();
        running
    }
}
