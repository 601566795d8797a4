//! The constructors, which keep expressions canonical: polynomials, with recurrences outermost.
//!
//! The operands of a constructor have one width.

use crate::{Expr, Kind, Scev, Sign};
use loopwright_ir::{Int, IntPred};
use loopwright_loops::Loop;
use smallvec::{SmallVec, smallvec};

/// Products are multiplied out while the product of the operands' sizes is at most this.
const MAX_DISTRIBUTED: u32 = 300;

/// Expressions with their coefficients.
type Terms = SmallVec<[(Expr, u128); 6]>;

/// `start + iteration * step`, where both are invariant in the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Affine {
    /// The value in iteration 0.
    pub start: Expr,
    /// What each back edge adds.
    pub step: Expr,
}

/// The number that gives 1 when multiplied by an odd one. Each round doubles the correct bits.
pub(crate) fn inverse(odd: Int) -> Int {
    (0..7).fold(odd, |guess, _| guess * (odd.with(2) - odd * guess))
}

impl Scev<'_> {
    /// `a + b`, a pointer if just one of them is.
    pub fn add(&self, a: Expr, b: Expr) -> Expr {
        let (a, b) = if self.is_pointer(a) && self.is_pointer(b) {
            (self.address(a), self.address(b))
        } else {
            (a, b)
        };
        self.sum(self.width(a), &[(a, 1), (b, 1)])
    }

    /// `a + number`
    pub fn add_constant(&self, a: Expr, number: i128) -> Expr {
        self.add(a, self.constant_like(a, number))
    }

    /// `a - b`. The difference of two pointers is an integer.
    pub fn sub(&self, a: Expr, b: Expr) -> Expr {
        let (a, b) = if self.is_pointer(b) { (self.address(a), self.address(b)) } else { (a, b) };
        match self.kind(b) {
            Kind::URem(whole, divisor) if whole == a && self.as_constant(divisor).is_some() => {
                self.mul(self.udiv(a, divisor), divisor)
            }
            _ => self.sum(self.width(a), &[(a, 1), (b, u128::MAX)]),
        }
    }

    /// `-a`
    pub fn neg(&self, a: Expr) -> Expr {
        self.scaled(self.address(a), u128::MAX)
    }

    pub(crate) fn not(&self, a: Expr) -> Expr {
        self.sub(self.constant_like(a, -1), a)
    }

    fn scaled(&self, a: Expr, factor: u128) -> Expr {
        self.sum(self.width(a), &[(a, factor)])
    }

    /// `expr` as a product without a constant, and its constant factor.
    pub fn split_coefficient(&self, expr: Expr) -> (Expr, Int) {
        match self.kind(expr) {
            Kind::Mul(rest, last) if let Some(int) = self.as_constant(last) => (rest, int),
            _ => (expr, Int::new(self.width(expr), 1)),
        }
    }

    fn sum(&self, width: u32, items: &[(Expr, u128)]) -> Expr {
        let mut constant = 0u128;
        let mut terms = Terms::new();
        for &(item, scale) in items {
            debug_assert_eq!(self.width(item), width);
            for term in self.terms(item) {
                if let Some(int) = self.as_constant(term) {
                    constant = constant.wrapping_add(int.unsigned().wrapping_mul(scale));
                    continue;
                }
                let (term, coefficient) = self.split_coefficient(term);
                let coefficient = coefficient.unsigned().wrapping_mul(scale);
                match terms.iter_mut().find(|(other, _)| *other == term) {
                    Some((_, total)) => *total = total.wrapping_add(coefficient),
                    None => terms.push((term, coefficient)),
                }
            }
        }
        terms.retain(|(_, coefficient)| !Int::new(width, *coefficient).is_zero());
        let mut constant = Int::new(width, constant);
        let loops = terms.iter().filter_map(|&(term, _)| self.loop_of(term));
        if let Some(lp) = loops.max_by_key(|&lp| self.loop_rank(lp)) {
            let merged = self.merge_recurrences(lp, &mut terms, constant);
            terms.push((merged, 1));
            if self.loop_of(merged) != Some(lp) {
                return self.sum(width, &terms);
            }
            constant = constant.with(0);
        }
        terms.sort_unstable_by_key(|&(term, _)| (self.summary(term).latest, term));
        let products = terms.iter().map(|&(term, coefficient)| match Int::new(width, coefficient) {
            one if one.is_one() => term,
            factor => self.intern(Kind::Mul(term, self.constant(factor)), width),
        });
        let last = (!constant.is_zero()).then(|| self.constant(constant));
        let total = products.chain(last).reduce(|a, b| self.intern(Kind::Add(a, b), width));
        total.unwrap_or_else(|| self.constant(constant))
    }

    /// Takes the recurrences of `lp` and what is invariant in it out of `terms`, and adds them up.
    fn merge_recurrences(&self, lp: Loop, terms: &mut Terms, constant: Int) -> Expr {
        let mut starts: Terms = smallvec![(self.constant(constant), 1)];
        let mut steps = Terms::new();
        terms.retain(|&mut (term, coefficient)| {
            match self.kind(term) {
                Kind::Recurrence { lp: own, start, step } if own == lp => {
                    starts.push((start, coefficient));
                    steps.push((step, coefficient));
                }
                _ if self.is_invariant(term, lp) => starts.push((term, coefficient)),
                _ => return true,
            }
            false
        });
        self.recurrence(lp, self.sum(constant.width(), &starts), self.sum(constant.width(), &steps))
    }

    /// The loop of which `expr` is a recurrence.
    pub fn loop_of(&self, expr: Expr) -> Option<Loop> {
        if let Kind::Recurrence { lp, .. } = self.kind(expr) { Some(lp) } else { None }
    }

    /// `a * b`
    pub fn mul(&self, a: Expr, b: Expr) -> Expr {
        let (a, b) = (self.address(a), self.address(b));
        for (a, b) in [(a, b), (b, a)] {
            if let Some(factor) = self.as_constant(b) {
                return self.scaled(a, factor.unsigned());
            }
        }
        let width = self.width(a);
        if u32::from(self.summary(a).size) * u32::from(self.summary(b).size) <= MAX_DISTRIBUTED
            && let Some(product) =
                self.nested(|| self.distribute(a, b).or_else(|| self.distribute(b, a))).flatten()
        {
            return product;
        }
        let ((a, first), (b, second)) = (self.split_coefficient(a), self.split_coefficient(b));
        let mut factors: SmallVec<[Expr; 8]> = self.factors(a).chain(self.factors(b)).collect();
        factors.sort_unstable_by_key(|&factor| (self.summary(factor).latest, factor));
        let product = factors[1..].iter().fold(factors[0], |a, &b| self.intern(Kind::Mul(a, b), width));
        self.scaled(product, (first * second).unsigned())
    }

    fn distribute(&self, a: Expr, b: Expr) -> Option<Expr> {
        match (self.kind(a), self.kind(b)) {
            (Kind::Recurrence { lp, start, step }, _) if self.is_invariant(b, lp) => {
                Some(self.recurrence(lp, self.mul(start, b), self.mul(step, b)))
            }
            (
                Kind::Recurrence { lp, start, step },
                Kind::Recurrence { lp: other, start: first, step: stride },
            ) if lp == other => {
                let difference = self.add(self.mul(a, stride), self.mul(step, self.add(b, stride)));
                let start = self.mul(start, first);
                self.is_polynomial(difference, lp).then(|| self.recurrence(lp, start, difference))
            }
            (Kind::Add(x, y), _) => Some(self.add(self.mul(x, b), self.mul(y, b))),
            _ => None,
        }
    }

    /// `a / b` without a sign. A divisor of 0 counts as 1.
    pub fn udiv(&self, a: Expr, b: Expr) -> Expr {
        let (a, b) = (self.address(a), self.address(b));
        let Some(divisor) = self.as_constant(b) else {
            return if self.is_zero(a) { a } else { self.intern(Kind::UDiv(a, b), self.width(a)) };
        };
        if divisor.unsigned() <= 1 {
            return a;
        }
        let range = self.range(a);
        let [least, most] = [range.min(Sign::Unsigned), range.max(Sign::Unsigned)]
            .map(|end| end.unsigned() / divisor.unsigned());
        if least == most {
            return self.constant(divisor.with(least));
        }
        match self.kind(a) {
            Kind::UDiv(inner, first)
                if let Some(first) = self.as_constant(first)
                    && let Some(both) = first.unsigned().checked_mul(divisor.unsigned())
                    && divisor.with(both).unsigned() == both =>
            {
                self.udiv(inner, self.constant(divisor.with(both)))
            }
            Kind::Recurrence { lp, start, step }
                if let Some(step) = self.as_constant(step)
                    && !divisor.is_negative()
                    && step.signed() % divisor.signed() == 0
                    && self.does_not_wrap(a, Sign::Unsigned) =>
            {
                let step = self.constant_like(a, step.signed() / divisor.signed());
                self.recurrence(lp, self.udiv(start, b), step)
            }
            Kind::Mul(rest, factor)
                if factor == b && self.is_exact_arithmetic(a, Sign::Unsigned) && !divisor.is_negative() =>
            {
                rest
            }
            _ => self.intern(Kind::UDiv(a, b), divisor.width()),
        }
    }

    /// `a % b` without a sign. A divisor of 0 counts as 1.
    pub fn urem(&self, a: Expr, b: Expr) -> Expr {
        let (a, b) = (self.address(a), self.address(b));
        if let Some(divisor) = self.as_constant(b).map(Int::unsigned) {
            if divisor <= 1 || self.known_multiple(a).is_multiple_of(divisor) {
                return self.constant_like(a, 0);
            }
            if let Some(int) = self.as_constant(a) {
                return self.constant(int.with(int.unsigned() % divisor));
            }
        }
        if self.range(a).always(IntPred::Ult, self.range(b)) {
            a
        } else {
            self.intern(Kind::URem(a, b), self.width(a))
        }
    }

    /// The lesser of `a` and `b`, as an integer.
    pub fn min(&self, sign: Sign, a: Expr, b: Expr) -> Expr {
        self.choose(sign.at_most(), a, b)
    }

    /// The greater of `a` and `b`, as an integer.
    pub fn max(&self, sign: Sign, a: Expr, b: Expr) -> Expr {
        self.choose(sign.at_most().swapped(), a, b)
    }

    /// The one of `a` and `b` that stands in the order `wins` to the other.
    pub(crate) fn choose(&self, wins: IntPred, a: Expr, b: Expr) -> Expr {
        let link = |a, b| {
            if wins.is_less() { Kind::Min(Sign::of(wins), a, b) } else { Kind::Max(Sign::of(wins), a, b) }
        };
        let operands = |side| self.chain(self.address(side), |kind| kind.choice() == link(a, b).choice());
        let mut rivals = SmallVec::<[Expr; 8]>::new();
        let beats = |a: Expr, b: Expr| a == b || self.range(a).always(wins, self.range(b));
        for operand in operands(a).chain(operands(b)) {
            if !rivals.iter().any(|&rival| beats(rival, operand)) {
                rivals.retain(|rival| !beats(operand, *rival));
                rivals.push(operand);
            }
        }
        rivals.sort_unstable_by_key(|&rival| {
            (self.as_constant(rival).is_some(), self.summary(rival).latest, rival)
        });
        rivals[1..].iter().fold(rivals[0], |a, &b| self.intern(link(a, b), self.width(a)))
    }

    /// The unsigned minimum, in which poison in `b` does no harm if `a` is 0.
    pub(crate) fn sequential_min(&self, a: Expr, b: Expr) -> Expr {
        let plain = self.min(Sign::Unsigned, a, b);
        if plain == a || !self.range(a).contains(Int::new(self.width(a), 0)) || self.shows_unknowns_of(a, b) {
            plain
        } else {
            self.intern(Kind::SequentialMin(a, b), self.width(a))
        }
    }

    /// `{start, +, step}` in `lp`. `start` is invariant there; so is `step`, or it is a recurrence of `lp`.
    pub fn recurrence(&self, lp: Loop, start: Expr, step: Expr) -> Expr {
        debug_assert!(self.is_invariant(start, lp) && self.is_polynomial(step, lp));
        if self.is_zero(step) {
            start
        } else {
            self.intern(Kind::Recurrence { lp, start, step }, self.width(start))
        }
    }

    pub(crate) fn is_polynomial(&self, expr: Expr, lp: Loop) -> bool {
        self.is_invariant(expr, lp) || self.loop_of(expr) == Some(lp)
    }

    /// The start and the step of `expr` in `lp`; the step is 0 if it is invariant. Ask
    /// [`does_not_wrap`](Self::does_not_wrap) whether it wraps.
    pub fn affine(&self, expr: Expr, lp: Loop) -> Option<Affine> {
        match self.kind(expr) {
            Kind::Recurrence { lp: own, start, step } if own == lp => {
                self.is_invariant(step, lp).then_some(Affine { start, step })
            }
            _ => {
                self.is_invariant(expr, lp).then(|| Affine { start: expr, step: self.constant_like(expr, 0) })
            }
        }
    }

    /// The same operation on the operands that `map` gives.
    pub fn map_operands(&self, expr: Expr, mut map: impl FnMut(Expr) -> Option<Expr>) -> Option<Expr> {
        let kind = self.kind(expr);
        let mapped: SmallVec<[Expr; 2]> =
            self.nested(|| kind.operands().map(&mut map).collect::<Option<_>>()).flatten()?;
        if mapped.iter().copied().eq(kind.operands()) {
            return Some(expr);
        }
        let (a, b) = (mapped[0], mapped[mapped.len() - 1]);
        Some(match kind {
            Kind::Constant(_) | Kind::Unknown(_) | Kind::Symbol(_) | Kind::Anywhere => expr,
            Kind::Address(_) => self.address(a),
            Kind::Add(..) => self.add(a, b),
            Kind::Mul(..) => self.mul(a, b),
            Kind::UDiv(..) => self.udiv(a, b),
            Kind::URem(..) => self.urem(a, b),
            Kind::Trunc(_) => self.resize(a, Sign::Unsigned, self.width(expr)),
            Kind::Extend(sign, _) => self.resize(a, sign, self.width(expr)),
            Kind::Min(sign, ..) => self.min(sign, a, b),
            Kind::Max(sign, ..) => self.max(sign, a, b),
            Kind::SequentialMin(..) => self.sequential_min(a, b),
            Kind::Recurrence { lp, .. } if self.is_invariant(a, lp) && self.is_polynomial(b, lp) => {
                self.recurrence(lp, a, b)
            }
            Kind::Recurrence { .. } => return None,
        })
    }

    /// The value of `expr` once `lp` has taken `iteration` back edges, an unsigned number of any width.
    /// Recurrences of inner loops stay. `None` if `expr` has an unknown that is defined in the loop.
    pub fn at_iteration(&self, expr: Expr, lp: Loop, iteration: Expr) -> Option<Expr> {
        if self.is_invariant(expr, lp) {
            return Some(expr);
        }
        match self.kind(expr) {
            Kind::Unknown(value) => self
                .func
                .def_block(value)
                .is_some_and(|block| !self.loops.contains(lp, block))
                .then_some(expr),
            Kind::Recurrence { lp: own, start, step } if own == lp => {
                let (mut total, mut rest, mut order) = (start, Some(step), 0);
                while let Some(difference) = rest {
                    let coefficient;
                    (coefficient, rest) = match self.kind(difference) {
                        Kind::Recurrence { lp: own, start, step } if own == lp => (start, Some(step)),
                        _ => (difference, None),
                    };
                    order += 1;
                    total = self.add(
                        total,
                        self.mul(coefficient, self.binomial(iteration, order, self.width(expr))?),
                    );
                }
                Some(total)
            }
            _ => self.map_operands(expr, |operand| self.at_iteration(operand, lp, iteration)),
        }
    }

    /// `n` choose `k` in `width` bits. A product that has wrapped cannot be halved, so the halving comes
    /// first, or the product gets more bits. Odd divisors have inverses.
    fn binomial(&self, n: Expr, k: u32, width: u32) -> Option<Expr> {
        let factorial = (k <= 8).then(|| (1..=u128::from(k)).product::<u128>())?;
        let twos = factorial.trailing_zeros();
        let falling = |n: Expr, from: u32, first: Expr| {
            (from..k)
                .fold(first, |product, index| self.mul(product, self.add_constant(n, -i128::from(index))))
        };
        let narrow = self.resize(n, Sign::Unsigned, width);
        let product = match twos {
            0 => narrow,
            1 => {
                let half = if self.width(n) == 1 {
                    self.constant_like(n, 0)
                } else {
                    self.udiv(n, self.constant_like(n, 2))
                };
                let half = self.resize(half, Sign::Unsigned, width);
                let odd = self.add_constant(self.scaled(self.sub(narrow, half), 2), -1);
                falling(narrow, 2, self.mul(half, odd))
            }
            _ => {
                let wide = Some((width + twos).next_power_of_two()).filter(|&wide| wide <= 128)?;
                let n = self.resize(n, Sign::Unsigned, wide);
                self.resize(
                    self.udiv(falling(n, 1, n), self.constant_like(n, 1 << twos)),
                    Sign::Unsigned,
                    width,
                )
            }
        };
        Some(self.scaled(product, inverse(Int::new(width, factorial >> twos)).unsigned()))
    }
}
