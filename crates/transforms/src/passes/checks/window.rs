//! The iterations of one loop in which conditions hold, for splitting it.
//!
//! With `j = c + 1` in iteration `c`, the check `j - k <u len` asks for `c + 1 - k >= 0` and `len + k - 2 - c >= 0`.
//! Its window runs from `k - 1` up to, but without, `len + k - 1`.

use super::test::TestBuilder;
use crate::tools::recipe::Term;
use loopwright_affine::{Clause, Goal, Poly};
use loopwright_ir::{BinOp, Block, Condition, Int};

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

impl TestBuilder<'_> {
    /// Iterations of the outermost loop in which `condition` holds at `place`, if it follows that loop's counter.
    pub fn window(&mut self, condition: Condition, place: Block) -> Option<Window> {
        let goal = self.prover.goal(condition, place)?;
        self.window_of(goal)
    }

    /// The same for the inequalities of a condition.
    pub fn window_of(&mut self, goal: Goal) -> Option<Window> {
        // A condition on a clamp may be fixed only where that is settled.
        (goal.varies || !self.hoister().clamps.is_empty()).then_some(())?;
        let (comparison, provisos) = goal.polys.split_last()?;
        let open = provisos.iter().filter(|proviso| !self.prover.symbols().is_non_negative(proviso));
        let bound = |poly: &Poly| {
            let (slope, base) = poly.along(self.root)?;
            let slope = i128::from(i32::try_from(slope.as_constant()?).ok()?);
            let excess = if slope == 0 { 0 } else { (base.constant_term() - HORIZON).max(0) };
            let base = &base + -excess;
            let is_near = slope == 0 || base.constant_term() >= -HORIZON;
            (is_near && (&base + -base.constant_term()).is_computable()).then_some(Bound { slope, base })
        };
        let window = Window(open.chain([comparison]).map(bound).collect::<Option<_>>()?);
        self.prover.hoist(goal.hoists).then_some(window)
    }

    /// Whether `window` surely has fewer than `count` iterations.
    pub fn is_shorter(&self, window: &Window, count: i128) -> bool {
        let (symbols, from_start) = (self.prover.symbols(), Bound { slope: 1, base: Poly::default() });
        // The distance between the two ends, scaled by both slopes.
        let leaves_less = |start: &Bound, end: &Bound| {
            let (rise, fall) = (start.slope, -end.slope);
            let length = &end.base.times(&rise.into())? + &start.base.times(&fall.into())?;
            Some(symbols.is_negative(&(&length + -((count - 1) * rise * fall))))
        };
        let starts = || window.0.iter().chain([&from_start]).filter(|start| start.slope > 0);
        window.0.iter().any(|end| match end.slope {
            0 => symbols.is_negative(&end.base),
            1.. => false,
            _ => starts().any(|start| leaves_less(start, end) == Some(true)),
        })
    }

    /// Whether `window` may begin after the first iteration.
    pub fn may_start_late(&self, window: &Window) -> bool {
        window.0.iter().any(|bound| bound.slope > 0 && !self.prover.symbols().is_non_negative(&bound.base))
    }

    /// The first iteration of `window` and the one after its last, as 64-bit terms. If a bound without the counter
    /// is false, or computing the ends overflows, the window is empty.
    pub fn ends(&mut self, window: &Window) -> Option<(Term, Term)> {
        let (hoister, symbols) = self.prover.parts();
        let mut code = hoister.code();
        let (mut starts, mut ends, mut clauses) = (Vec::new(), Vec::new(), Vec::new());
        for (index, Bound { slope, base }) in window.0.iter().enumerate() {
            // Of two bounds that are the same, the first stays.
            let is_covered_by = |(at, other): (usize, &Bound)| {
                other.slope == *slope
                    && symbols.is_at_least(base, &other.base)
                    && (at < index || !symbols.is_at_least(&other.base, base))
            };
            if window.0.iter().enumerate().any(is_covered_by) || *slope >= 0 && symbols.is_non_negative(base)
            {
                continue;
            }
            // A quotient may be rounded up only where it is negative, and so before the first iteration.
            let (dividend, list) = match *slope {
                0 => {
                    clauses.push(Clause::AnyOf(vec![base.clone()]));
                    continue;
                }
                1.. => (&-base + (slope - 1), &mut starts),
                _ => (base + -slope, &mut ends),
            };
            let quotient = symbols.quotient(&dividend, &slope.abs().into())?;
            list.push(code.word(symbols, &quotient)?);
        }
        let (is_valid, recipe) = (code.all(symbols, &clauses, Vec::new())?, &mut hoister.recipe);
        let start = recipe.fold(BinOp::SMax, starts, Int::signed_min(64));
        let end = recipe.fold(BinOp::SMin, ends, Int::signed_max(64));
        let empty = recipe.int_like(end, 0);
        Some((start, recipe.select(is_valid, end, empty)))
    }
}
