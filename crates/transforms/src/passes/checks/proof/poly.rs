//! Polynomials over the integers, which unlike the program's arithmetic never wrap.

use loopwright_loops::Loop;
use smallvec::{SmallVec, smallvec};
use std::ops::{Add, Neg, Sub};

/// Products give up beyond these, which leaves sums ample room in an `i128`.
const MAX_COEFFICIENT: u128 = 1 << 80;
const MAX_MONOMIALS: usize = 16;
const MAX_DEGREE: usize = 4;

/// A variable. Along one nest, the counter of an inner loop is greater than that of an outer one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Atom {
    /// A number that is known ahead of the loops, by its place in [`Numbers`](super::numbers::Numbers).
    Number(u32),
    /// The back edges that a loop has taken since it was entered.
    Counter(Loop),
}

/// A sorted product of atoms.
pub(crate) type Monomial = SmallVec<[Atom; 2]>;

/// Sorted monomials with their coefficients, none of them zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Poly(Vec<(Monomial, i128)>);

impl From<i128> for Poly {
    fn from(number: i128) -> Self {
        Self::collect(vec![(Monomial::new(), number)])
    }
}

impl From<Atom> for Poly {
    fn from(atom: Atom) -> Self {
        Self(vec![(smallvec![atom], 1)])
    }
}

impl Poly {
    fn collect(mut terms: Vec<(Monomial, i128)>) -> Self {
        terms.sort_by(|a, b| a.0.cmp(&b.0));
        terms.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            kept.1 += if same { next.1 } else { 0 };
            same
        });
        terms.retain(|term| term.1 != 0);
        Self(terms)
    }

    pub fn terms(&self) -> &[(Monomial, i128)] {
        &self.0
    }

    pub fn constant_term(&self) -> i128 {
        self.0.first().filter(|term| term.0.is_empty()).map_or(0, |term| term.1)
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.0.iter().all(|term| term.0.is_empty()).then(|| self.constant_term())
    }

    /// The magnitudes of the terms that are subtracted.
    pub fn negative_terms(&self) -> Self {
        Self((-self).0.into_iter().filter(|term| term.1 > 0).collect())
    }

    /// The innermost loop whose counter occurs.
    pub fn last_loop(&self) -> Option<Loop> {
        let Atom::Counter(lp) = self.0.iter().filter_map(|term| term.0.last()).max()? else { return None };
        Some(*lp)
    }

    /// Whether it is small enough to go on with.
    pub fn is_tame(&self) -> bool {
        self.0.len() <= MAX_MONOMIALS
            && self
                .0
                .iter()
                .all(|term| term.0.len() <= MAX_DEGREE && term.1.unsigned_abs() <= MAX_COEFFICIENT)
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let mut terms = Vec::new();
        for (left, a) in &self.0 {
            for (right, b) in &other.0 {
                let mut monomial: Monomial = left.iter().chain(right).copied().collect();
                monomial.sort_unstable();
                terms.push((monomial, a.checked_mul(*b).filter(|c| c.unsigned_abs() <= MAX_COEFFICIENT)?));
            }
        }
        Some(Self::collect(terms)).filter(Self::is_tame)
    }

    /// The `slope` and `base` of `slope * counter + base`, unless the counter is raised to a power.
    pub fn along(&self, lp: Loop) -> Option<(Self, Self)> {
        let (mut slope, mut base) = (Vec::new(), Vec::new());
        for (monomial, coefficient) in &self.0 {
            let rest: Monomial = monomial.iter().copied().filter(|&atom| atom != Atom::Counter(lp)).collect();
            match monomial.len() - rest.len() {
                0 => base.push((rest, *coefficient)),
                1 => slope.push((rest, *coefficient)),
                _ => return None,
            }
        }
        Some((Self::collect(slope), Self(base)))
    }

    /// `self / divisor`, if that is a constant or the divisor is one, and nothing is left over.
    pub fn exactly_over(&self, divisor: &Self) -> Option<Self> {
        let quotient = match divisor.as_constant() {
            Some(0) => return None,
            Some(number) => Self::collect(self.0.iter().map(|(m, c)| (m.clone(), c / number)).collect()),
            None => Self::from(self.0.first()?.1 / divisor.0.first()?.1),
        };
        (quotient.times(divisor)? == *self).then_some(quotient)
    }
}

impl Add for &Poly {
    type Output = Poly;

    fn add(self, other: Self) -> Poly {
        Poly::collect(self.0.iter().chain(&other.0).cloned().collect())
    }
}

impl Add<i128> for &Poly {
    type Output = Poly;

    fn add(self, number: i128) -> Poly {
        self + &Poly::from(number)
    }
}

impl Neg for &Poly {
    type Output = Poly;

    fn neg(self) -> Poly {
        Poly(self.0.iter().map(|(monomial, coefficient)| (monomial.clone(), -coefficient)).collect())
    }
}

impl Sub for &Poly {
    type Output = Poly;

    fn sub(self, other: Self) -> Poly {
        Poly::collect(self.0.iter().cloned().chain((-other).0).collect())
    }
}
