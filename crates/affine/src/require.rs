//! Turns what must hold in every iteration into clauses about symbols.
//!
//! A polynomial is `slope * counter + base`. If the slope is not negative, it is least where the counter is
//! least, and otherwise where that is greatest. Putting a bound of the [domain](crate::domain) in the counter's
//! place removes the counter. This goes from the innermost loop outward, since bounds name outer counters only.
//!
//! ```text
//!   for i in 0..n, j in 0..=i:   len - 1 - w*i - j >= 0
//!     j falls, and i - j >= 0         len - 1 - (w + 1)*i
//!     i falls, and n - 1 - i >= 0     len + w - w*n - n       if w + 1 is not negative
//! ```
//! Unlike the projection of a [`System`](crate::System), this copes with symbolic slopes such as `w`.

use crate::domain::Fact;
use crate::{Atom, Clause, Hoists, Invariants, Poly, Prover, Purpose};
use loopwright_ir::Block;
use loopwright_loops::Loop;
use std::rc::Rc;

/// The most unrelated bounds that are tried on one counter, and the most alternatives of one clause.
const MAX_BOUNDS: usize = 2;
const MAX_ALTERNATIVES: usize = 6;

/// The answer to [`Prover::require`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// It follows from the test as it was.
    Proved,
    /// It follows from the test, which has become stricter for it.
    Conditional,
    /// No test was found, and none has changed.
    Unknown,
}

/// A polynomial as `slope * counter + base`, with a slope of known sign.
struct Line {
    slope: Poly,
    base: Poly,
    falls: bool,
}

impl<I: Invariants> Prover<'_, I> {
    /// Sees to it that `poly >= 0` whenever `place` runs.
    pub fn require(&mut self, poly: &Poly, place: Block) -> Proof {
        let before = self.strictness();
        match self.attempt(|prover| prover.require_one(poly, place)) {
            Some(()) if self.strictness() == before => Proof::Proved,
            Some(()) => Proof::Conditional,
            None => Proof::Unknown,
        }
    }

    /// A polynomial without counters that is at most `poly` whenever `place` runs. Its provisos join the test.
    pub fn lower_bound(&mut self, poly: &Poly, place: Block) -> Option<Poly> {
        self.attempt(|prover| {
            let mut bound = poly.clone();
            while let Some(lp) = bound.innermost_loop() {
                let bounds = prover.nested(|prover| prover.eliminate(&bound, lp, place))?;
                bound = bounds.into_iter().next()?;
            }
            Some(bound)
        })
    }

    fn require_one(&mut self, poly: &Poly, place: Block) -> Option<()> {
        let alternatives = self.sufficient(poly, place)?;
        self.require_any(alternatives)
    }

    /// The last polynomial goes first: it is the comparison proper, whose clause often covers the others.
    pub(crate) fn require_all(&mut self, polys: &[Poly], hoists: Hoists, place: Block) -> Option<()> {
        self.require_hoists(hoists)?;
        polys.iter().rev().try_for_each(|poly| self.require_one(poly, place))
    }

    /// Adds the clause that one of these polynomials, which have no counters, is not negative.
    pub(crate) fn require_any(&mut self, mut polys: Vec<Poly>) -> Option<()> {
        debug_assert!(polys.iter().all(|poly| poly.innermost_loop().is_none()));
        if polys.iter().any(|poly| self.is_implied(poly)) {
            return Some(());
        }
        polys.retain(|poly| !self.symbols.is_negative(poly) && poly.as_comparison().is_some());
        let has_room =
            (1..=MAX_ALTERNATIVES).contains(&polys.len()) && self.clauses.0.len() < self.max_clauses;
        let clause = Clause::AnyOf(polys);
        (has_room || self.clauses.0.contains(&clause)).then(|| self.clauses.push(clause))
    }

    /// Whether ranges, or one clause of the test, show that `poly >= 0`.
    fn is_implied(&self, poly: &Poly) -> bool {
        let shows_it = |clause: &Clause| matches!(clause, Clause::AnyOf(known) if known.iter().all(|known| self.symbols.is_at_least(poly, known)));
        self.symbols.is_non_negative(poly) || self.clauses.0.iter().chain(&self.granted.0).any(shows_it)
    }

    /// Polynomials without counters. If any one of them is not negative, then `poly >= 0` whenever `place` runs.
    pub(crate) fn sufficient(&mut self, poly: &Poly, place: Block) -> Option<Vec<Poly>> {
        let certain = || Some(vec![Poly::default()]);
        if self.is_implied(poly) {
            return certain();
        }
        self.nested(|prover| {
            for fact in prover.facts(place).iter() {
                if prover.symbols.is_at_least(poly, &fact.poly)
                    && prover.is_free(|prover| prover.assume(fact))
                {
                    return certain();
                }
            }
            let Some(lp) = poly.innermost_loop() else { return Some(vec![poly.clone()]) };
            let mut alternatives = Vec::new();
            for outer in prover.eliminate(poly, lp, place)? {
                alternatives
                    .extend(prover.attempt(|prover| prover.sufficient(&outer, place)).into_iter().flatten());
            }
            Some(alternatives).filter(|alternatives| !alternatives.is_empty())
        })
    }

    /// Polynomials without the counter of `lp`, none of which is above `poly` in `place`.
    fn eliminate(&mut self, poly: &Poly, lp: Loop, place: Block) -> Option<Vec<Poly>> {
        let (slope, base) = poly.along(lp)?;
        // The limit comes first, because its provisos often give the sign of a symbolic slope.
        let may_fall = !self.symbols.is_non_negative(&slope);
        let limit = self.limit(lp).map(|limit| limit.fact);
        let limit = limit.filter(|fact| may_fall && self.attempt(|prover| prover.assume(fact)).is_some());

        let line = self.orient(slope, base, place)?;
        let from_zero = || Rc::new(Fact { poly: Atom::Counter(lp).into(), ..Fact::default() });
        let bounds =
            self.choose_bounds(lp, place, line.falls, if line.falls { limit } else { Some(from_zero()) });
        let outer: Vec<Poly> =
            bounds.iter().filter_map(|bound| self.substitute(&line, lp, &bound.poly)).collect();
        debug_assert!(
            outer.iter().all(|poly| poly.along(lp).is_some_and(|(slope, _)| slope == Poly::default()))
        );
        Some(outer)
    }

    /// A line that is never above `slope * counter + base`, and whose direction is known.
    fn orient(&mut self, slope: Poly, base: Poly, place: Block) -> Option<Line> {
        let falls = match I::PURPOSE {
            Purpose::Checks => slope.terms().all(|(_, coefficient)| coefficient < 0),
            Purpose::Subscripts => slope.leading().is_some_and(|(_, coefficient)| coefficient < 0),
        };
        let magnitude = if falls { -&slope } else { slope.clone() };
        if self.is_free(|prover| prover.require_one(&magnitude, place)) {
            return Some(Line { slope, base, falls });
        }
        // A slope such as `w` may have either sign. `min(w, 0)` is never above it, and surely falls.
        if I::PURPOSE == Purpose::Checks && slope.innermost_loop().is_none() {
            return Some(Line { slope: self.symbols.negative_part(&slope)?, base, falls: true });
        }
        self.require_one(&magnitude, place)?;
        Some(Line { slope, base, falls })
    }

    /// Facts that bound the counter of `lp` in `place`, from above if `upper`. The loop's `own` bound is joined
    /// or displaced by those of branches: under `if (i > 0)`, `i - 1 >= 0` displaces `i >= 0`.
    fn choose_bounds(&mut self, lp: Loop, place: Block, upper: bool, own: Option<Rc<Fact>>) -> Vec<Rc<Fact>> {
        let mut chosen: Vec<Rc<Fact>> = own.into_iter().collect();
        for fact in self.facts(place).iter().filter(|fact| fact.poly.innermost_loop() == Some(lp)) {
            let Some((slope, _)) = fact.poly.along(lp) else { continue };
            let is_on_that_side = self.is_implied(&(&if upper { -&slope } else { slope } + -1));
            if !is_on_that_side || chosen.iter().any(|old| self.symbols.is_at_least(&fact.poly, &old.poly)) {
                continue;
            }
            let mut unrelated = chosen.clone();
            unrelated.retain(|old| !self.symbols.is_at_least(&old.poly, &fact.poly));
            if unrelated.len() < MAX_BOUNDS && self.adopt(fact) {
                chosen = unrelated;
                chosen.push(Rc::clone(fact));
            }
        }
        chosen
    }

    /// Makes the fact of a branch usable, if it is worth its provisos. A guess never is: were it wrong, the test
    /// would fail in every run.
    fn adopt(&mut self, fact: &Rc<Fact>) -> bool {
        if fact.is_guess || I::PURPOSE == Purpose::Subscripts {
            self.is_free(|prover| prover.assume(fact))
        } else {
            self.attempt(|prover| prover.assume(fact)).is_some()
        }
    }

    /// The value of `line` where the counter of `lp` is at the end that `bound >= 0` gives it.
    fn substitute(&mut self, line: &Line, lp: Loop, bound: &Poly) -> Option<Poly> {
        let (step, room) = bound.along(lp)?;
        // Both slopes have one sign, so this takes away a multiple of the bound that is not negative.
        let unrounded =
            line.slope.exactly_over(&step).and_then(|times| Some(&line.base - &times.times(&room)?));
        let is_good_enough = |unrounded: &Poly| {
            I::PURPOSE == Purpose::Subscripts
                || room.innermost_loop().is_some()
                || room.exactly_over(&step).is_some()
                || self.is_implied(unrounded)
        };
        if !line.falls || unrounded.as_ref().is_some_and(is_good_enough) {
            return unrounded;
        }
        // A counter with a stride may stop short of its limit: `i = 0, 4, ...; i < 10` ends at 8, not at 9.
        let last = self.symbols.quotient(&room, &-&step);
        last.and_then(|last| Some(&line.base + &line.slope.times(&last)?)).or(unrounded)
    }

    /// Adds the provisos of `fact` to the test.
    ///
    /// The fact counts as assumed while they are proved. This is the induction of a limit: its provisos are
    /// those of the exit test in an iteration that has begun, and the limit holds there already.
    pub(crate) fn assume(&mut self, fact: &Rc<Fact>) -> Option<()> {
        if self.assumed.iter().any(|old| Rc::ptr_eq(old, fact)) {
            return Some(());
        }
        self.assumed.push(Rc::clone(fact));
        self.require_hoists(fact.hoists)?;
        if let Some((poly, step)) = &fact.multiple
            && poly.exactly_over(&Poly::from(*step)).is_none()
        {
            let step = i64::try_from(*step).ok().filter(|_| poly.degree() > 0 && poly.is_computable())?;
            self.clauses.push(Clause::Multiple(poly.clone(), step));
        }
        fact.provisos.iter().try_for_each(|(poly, place)| self.require_one(poly, *place))
    }
}
