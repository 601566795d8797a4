//! The iterations of one loop in which conditions hold, for splitting it.

use super::Prover;
use super::poly::Poly;
use crate::tools::recipe::Term;
use loopwright_ir::{BinOp, Condition, Int};

/// No window reaches beyond this iteration, so that limits that no loop gets to cannot overflow.
const HORIZON: i128 = 1 << 62;

/// The iterations in which each of these polynomials is not negative.
#[derive(Clone, Debug, Default)]
pub struct Window(Vec<Bound>);

/// `slope * counter + base >= 0`
#[derive(Clone, Debug)]
struct Bound {
    slope: i128,
    base: Poly,
}

/// How a comparison changes as the loop goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trend {
    Steady,
    /// It holds at first. The number of those iterations, if it is a constant.
    Ends(Option<i128>),
    /// It holds from some iteration on.
    Begins,
}

impl Window {
    pub fn intersect(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    /// The trend of the comparison that the window was made for.
    pub fn trend(&self) -> Trend {
        match self.0.last() {
            Some(Bound { slope: slope @ ..=-1, base }) => {
                Trend::Ends(base.as_constant().map(|base| (base - slope) / -slope))
            }
            Some(Bound { slope: 1.., .. }) => Trend::Begins,
            _ => Trend::Steady,
        }
    }
}

impl Prover<'_> {
    /// Iterations of the outermost loop in which `part` has its outcome, unless there surely are none.
    pub fn window(&mut self, part: Condition) -> Option<Window> {
        self.limit(self.region);
        self.attempt(|prover| {
            let goal = prover.goal(part).filter(|goal| goal.poly.last_loop().is_some())?;
            let bound = |poly: &Poly| {
                let (slope, base) = poly.along(prover.region)?;
                let slope = i128::from(i32::try_from(slope.as_constant()?).ok()?);
                let excess = if slope == 0 { 0 } else { (base.constant_term() - HORIZON).max(0) };
                let base = &base + -excess;
                prover.numbers.evaluate(&(&base + -base.constant_term()))?;
                (slope == 0 || base.constant_term() >= -HORIZON).then_some(Bound { slope, base })
            };
            let window = Window(goal.provisos.iter().map(bound).collect::<Option<_>>()?);
            prover.take(goal.risks)?;
            Some(window)
        })
    }

    /// Whether `window` surely has fewer than `count` iterations.
    pub fn is_shorter(&self, window: &Window, count: i128) -> bool {
        let from_start = Bound { slope: 1, base: Poly::default() };
        let is_negative = |poly: &Poly| self.numbers.greatest(poly).is_some_and(|greatest| greatest < 0);
        let leaves_less = |start: &Bound, end: &Bound| {
            let (rise, fall) = (start.slope, -end.slope);
            let length = &end.base.times(&rise.into())? + &start.base.times(&fall.into())?;
            Some(is_negative(&(&length + -((count - 1) * rise * fall))))
        };
        window.0.iter().any(|end| match end.slope {
            0 => is_negative(&end.base),
            1.. => false,
            _ => window
                .0
                .iter()
                .chain([&from_start])
                .any(|start| start.slope > 0 && leaves_less(start, end) == Some(true)),
        })
    }

    /// Whether `window` may begin after the first iteration.
    pub fn may_start_late(&self, window: &Window) -> bool {
        window.0.iter().any(|bound| bound.slope > 0 && !self.numbers.is_non_negative(&bound.base))
    }

    /// The first iteration of `window` and the one after its last, as 64-bit terms.
    pub fn ends(&mut self, window: &Window) -> Option<(Term, Term)> {
        let (mut starts, mut ends, mut conditions, mut overflows) = (vec![], vec![], vec![], vec![]);
        for (index, Bound { slope, base }) in window.0.iter().enumerate() {
            let follows = |a: &Poly, from: &Poly| self.numbers.is_non_negative(&(a - from));
            let is_redundant = window.0.iter().enumerate().any(|(at, other)| {
                other.slope == *slope
                    && follows(base, &other.base)
                    && (at < index || !follows(&other.base, base))
            });
            if is_redundant || *slope >= 0 && self.numbers.is_non_negative(base) {
                continue;
            }
            // A quotient may be rounded up only where it is negative, and so before the first iteration.
            let (dividend, list) = match *slope {
                0 => {
                    conditions.push(self.numbers.non_negative(base, &mut overflows)?);
                    continue;
                }
                1.. => (&-base + (slope - 1), &mut starts),
                _ => (base + -slope, &mut ends),
            };
            let quotient = self.numbers.quotient(&dividend, &slope.abs().into())?;
            let number = self.numbers.evaluate(&quotient)?;
            list.push(number.term);
            overflows.extend(number.overflows);
        }
        let start = self.numbers.fold(BinOp::SMax, starts, Int::signed_min(64));
        let end = self.numbers.fold(BinOp::SMin, ends, Int::signed_max(64));
        let (valid, empty) = (self.numbers.all(conditions, overflows), self.numbers.recipe.int_like(end, 0));
        Some((start, self.numbers.recipe.select(valid, end, empty)))
    }
}
