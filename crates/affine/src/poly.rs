//! Polynomials over the integers, which unlike the program's arithmetic never wrap.

use loopwright_loops::Loop;
use smallvec::{SmallVec, smallvec};
use std::cmp::Ordering;
use std::ops::{Add, Neg, Sub};

/// Products give up beyond these, which leaves sums ample room in an `i128`.
const MAX_COEFFICIENT: u128 = 1 << 80;
const MAX_TERMS: usize = 24;
const MAX_DEGREE: usize = 6;

/// A variable. Along one nest, the counter of an inner loop is greater than that of an outer one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Atom {
    /// A number that is known ahead of the nest, by its place in [`Symbols`](crate::Symbols).
    Symbol(u32),
    /// A variable of the client's own, such as the index of a loop that it is going to build.
    Index(u32),
    /// The back edges that a loop has taken since it was entered.
    Counter(Loop),
}

/// A sorted product of atoms.
type Monomial = SmallVec<[Atom; 2]>;

/// A sum of products of atoms, with integer coefficients. Equal polynomials compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Poly(
    /// Sorted by monomial, so the constant comes first. No coefficient is zero.
    Vec<(Monomial, i128)>,
);

impl From<i128> for Poly {
    fn from(number: i128) -> Self {
        Self(if number == 0 { Vec::new() } else { vec![(Monomial::new(), number)] })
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
            let is_like = next.0 == kept.0;
            kept.1 += if is_like { next.1 } else { 0 };
            is_like
        });
        terms.retain(|term| term.1 != 0);
        Self(terms)
    }

    /// Each product of atoms with its coefficient, the constant first.
    pub fn terms(&self) -> impl DoubleEndedIterator<Item = (&[Atom], i128)> {
        self.0.iter().map(|(monomial, coefficient)| (&monomial[..], *coefficient))
    }

    /// The terms of `self + sign * other`, without building it.
    pub(crate) fn merged<'p>(
        &'p self,
        sign: i128,
        other: &'p Self,
    ) -> impl Iterator<Item = (&'p [Atom], i128)> {
        let (mut ours, mut theirs) = (self.terms().peekable(), other.terms().peekable());
        let next = move || {
            let order = match (ours.peek(), theirs.peek()) {
                (Some(a), Some(b)) => a.0.cmp(b.0),
                (Some(_), None) => Ordering::Less,
                (None, _) => Ordering::Greater,
            };
            let (a, b) = (ours.next_if(|_| order.is_le()), theirs.next_if(|_| order.is_ge()));
            Some((a.or(b)?.0, a.map_or(0, |a| a.1) + b.map_or(0, |b| sign * b.1)))
        };
        std::iter::from_fn(next).filter(|term| term.1 != 0)
    }

    fn plus(&self, sign: i128, other: &Self) -> Self {
        Self(self.merged(sign, other).map(|(atoms, factor)| (Monomial::from_slice(atoms), factor)).collect())
    }

    /// The sum of the terms that `keep` accepts.
    pub fn filter(&self, keep: impl Fn(&[Atom], i128) -> bool) -> Self {
        Self(self.0.iter().filter(|term| keep(&term.0, term.1)).cloned().collect())
    }

    /// With what `change` makes of each coefficient.
    #[must_use]
    pub fn map_coefficients(mut self, change: impl Fn(i128) -> i128) -> Self {
        self.0.iter_mut().for_each(|term| term.1 = change(term.1));
        self.0.retain(|term| term.1 != 0);
        self
    }

    /// Its value where all atoms are 0.
    pub fn constant_term(&self) -> i128 {
        self.0.first().filter(|term| term.0.is_empty()).map_or(0, |term| term.1)
    }

    /// The number that it is, if it has no atoms.
    pub fn as_constant(&self) -> Option<i128> {
        (self.degree() == 0).then(|| self.constant_term())
    }

    /// The atoms of each product in turn.
    pub fn atoms(&self) -> impl Iterator<Item = Atom> {
        self.0.iter().flat_map(|term| term.0.iter().copied())
    }

    /// Whether `atom` occurs in it.
    pub fn mentions(&self, atom: Atom) -> bool {
        self.0.iter().any(|term| term.0.contains(&atom))
    }

    /// The coefficient of the term that has `atom` and no other.
    pub fn coefficient(&self, atom: Atom) -> i128 {
        self.0.iter().find(|term| term.0[..] == [atom]).map_or(0, |term| term.1)
    }

    /// With a polynomial in the place of each atom for which `replacement` has one, unless that is too large.
    pub fn substituted<'r>(&self, replacement: impl Fn(Atom) -> Option<&'r Self>) -> Option<Self> {
        let mut terms = Vec::with_capacity(self.0.len() + 2);
        for (monomial, coefficient) in &self.0 {
            let kept = monomial.iter().copied().filter(|&atom| replacement(atom).is_none()).collect();
            let mut factors = monomial.iter().filter_map(|&atom| replacement(atom)).peekable();
            if factors.peek().is_none() {
                terms.push((kept, *coefficient));
            } else {
                let start = Self(vec![(kept, *coefficient)]);
                terms.extend(factors.try_fold(start, |product, factor| factor.times(&product))?.0);
            }
        }
        Some(Self::collect(terms)).filter(Self::is_small)
    }

    /// With `value` in the place of `atom`, unless that is too large.
    pub fn with(&self, atom: Atom, value: &Self) -> Option<Self> {
        self.substituted(|other| (other == atom).then_some(value))
    }

    /// Divides by the common factor of the atoms' coefficients, and rounds the constant down. The result is
    /// negative for the same integers: `2x - 1` becomes `x - 1`.
    pub(crate) fn tightened(mut self) -> Self {
        let factor = self.0.iter().filter(|term| !term.0.is_empty()).fold(0, |all, term| gcd(all, term.1));
        if factor > 1 {
            self.0.iter_mut().for_each(|term| term.1 = term.1.div_euclid(factor));
            self.0.retain(|term| term.1 != 0);
        }
        self
    }

    /// The most atoms in one product.
    pub fn degree(&self) -> usize {
        self.0.iter().map(|term| term.0.len()).max().unwrap_or(0)
    }

    /// The magnitudes of the terms that are subtracted.
    pub(crate) fn negative_terms(&self) -> Self {
        -&self.filter(|_, coefficient| coefficient < 0)
    }

    /// The innermost loop whose counter occurs.
    pub fn innermost_loop(&self) -> Option<Loop> {
        let Atom::Counter(lp) = self.0.iter().filter_map(|term| term.0.last()).max()? else { return None };
        Some(*lp)
    }

    /// Whether it is small enough to go on with.
    pub(crate) fn is_small(&self) -> bool {
        self.0.len() <= MAX_TERMS
            && self
                .0
                .iter()
                .all(|term| term.0.len() <= MAX_DEGREE && term.1.unsigned_abs() <= MAX_COEFFICIENT)
    }

    /// The product, unless it is too large.
    pub fn times(&self, other: &Self) -> Option<Self> {
        // A constant factor keeps the order of the terms.
        if let Some(factor) = other.as_constant().filter(|&factor| factor != 0) {
            let scale = |(monomial, c): &(Monomial, i128)| Some((monomial.clone(), c.checked_mul(factor)?));
            return self.0.iter().map(scale).collect::<Option<_>>().map(Self).filter(Self::is_small);
        }
        let mut terms = Vec::new();
        for (left, a) in &self.0 {
            for (right, b) in &other.0 {
                let mut monomial: Monomial = left.iter().chain(right).copied().collect();
                monomial.sort_unstable();
                terms.push((monomial, a.checked_mul(*b).filter(|c| c.unsigned_abs() <= MAX_COEFFICIENT)?));
            }
        }
        Some(Self::collect(terms)).filter(Self::is_small)
    }

    /// The `slope` and `base` of `slope * counter + base`, unless the counter of `lp` is raised to a power.
    pub fn along(&self, lp: Loop) -> Option<(Self, Self)> {
        self.linear_in(Atom::Counter(lp))
    }

    /// The `slope` and `base` of `slope * variable + base`, unless `variable` is raised to a power.
    pub fn linear_in(&self, variable: Atom) -> Option<(Self, Self)> {
        let (mut slope, mut base) = (Vec::new(), Vec::new());
        for (monomial, coefficient) in &self.0 {
            let rest: Monomial = monomial.iter().copied().filter(|&atom| atom != variable).collect();
            match monomial.len() - rest.len() {
                0 => base.push((rest, *coefficient)),
                1 => slope.push((rest, *coefficient)),
                _ => return None,
            }
        }
        Some((Self::collect(slope), Self(base)))
    }

    /// A term of the highest degree.
    pub(crate) fn leading(&self) -> Option<(&[Atom], i128)> {
        self.terms().max_by_key(|term| term.0.len())
    }

    /// A quotient and a small remainder, such that `self` is `quotient * divisor + remainder`.
    ///
    /// Each term that the divisor's leading term divides goes into the quotient, and a constant quotient is
    /// rounded to the nearest. So `8n - 4` over `4n` is 2 with -4 left, and 396 over 400 is 1 with -4 left.
    pub fn divided(&self, divisor: &Self) -> Option<(Self, Self)> {
        let (lead, by) = divisor.leading()?;
        let divide = |(monomial, coefficient): &(Monomial, i128)| {
            let mut rest = monomial.clone();
            for atom in lead {
                rest.remove(rest.iter().position(|other| other == atom)?);
            }
            let nearest = (2 * coefficient + by.abs()).div_euclid(2 * by.abs()) * by.signum();
            (rest.is_empty() || coefficient % by == 0).then_some((rest, nearest))
        };
        let quotient = Self::collect(self.0.iter().filter_map(divide).collect());
        let remainder =
            if quotient.0.is_empty() { self.clone() } else { self - &divisor.times(&quotient)? };
        Some((quotient, remainder))
    }

    /// `self / divisor`, if nothing is left over and the quotient or the divisor is a constant.
    pub(crate) fn exactly_over(&self, divisor: &Self) -> Option<Self> {
        // Nearly all counters step by 1.
        match divisor.as_constant() {
            Some(1) => return Some(self.clone()),
            Some(-1) => return Some(-self),
            _ => {}
        }
        let (quotient, remainder) = self.divided(divisor)?;
        (remainder.0.is_empty() && (quotient.degree() == 0 || divisor.degree() == 0)).then_some(quotient)
    }

    /// A number and a polynomial whose product this is. The polynomial's coefficients are coprime, and its
    /// leading one is positive. So `-8n - 4` is -4 times `2n + 1`.
    pub fn factored(&self) -> (i128, Self) {
        let sign = self.leading().map_or(0, |term| term.1.signum());
        let content = sign * self.terms().fold(0, |content, term| gcd(content, term.1));
        (content, Self(self.0.iter().map(|(monomial, c)| (monomial.clone(), c / content)).collect()))
    }
}

/// The greatest common divisor of two numbers above `i128::MIN`.
pub fn gcd(mut a: i128, mut b: i128) -> i128 {
    while b != 0 && a != 1 {
        (a, b) = (b, a % b);
    }
    a.abs()
}

impl Add for &Poly {
    type Output = Poly;

    fn add(self, other: Self) -> Poly {
        self.plus(1, other)
    }
}

impl Add<i128> for &Poly {
    type Output = Poly;

    fn add(self, number: i128) -> Poly {
        self + &Poly::from(number)
    }
}

impl Sub for &Poly {
    type Output = Poly;

    fn sub(self, other: Self) -> Poly {
        self.plus(-1, other)
    }
}

impl Sub<i128> for &Poly {
    type Output = Poly;

    fn sub(self, number: i128) -> Poly {
        self - &Poly::from(number)
    }
}

impl Neg for &Poly {
    type Output = Poly;

    fn neg(self) -> Poly {
        Poly(self.0.iter().map(|(monomial, coefficient)| (monomial.clone(), -coefficient)).collect())
    }
}
