//! Polynomials over the integers, in values that do not change while a nest runs.

use loopwright_ir::Int;
use loopwright_scev::{Expr, Scev, Sign};
use smallvec::SmallVec;
use std::ops::{Add, Mul, Neg, Sub};

const MAX_TERMS: usize = 24;
const MAX_DEGREE: usize = 6;

/// An integer expression that is invariant in the nest, read with a sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Factor {
    /// The expression, of at most 64 bits.
    pub expr: Expr,
    /// The least value that it can have.
    pub min: i64,
    /// The greatest value that it can have.
    pub max: i64,
}

type Monomial = SmallVec<[Factor; 2]>;

/// A sum of products in exact arithmetic: nothing wraps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Poly {
    /// By rising degree, without zero coefficients.
    terms: Vec<(Monomial, i64)>,
    /// Whether it outgrew its representation. Nothing can be proved of it then.
    lost: bool,
}

impl From<i64> for Poly {
    fn from(number: i64) -> Self {
        Self::collect([(Monomial::new(), Some(number))], false)
    }
}

impl From<Factor> for Poly {
    fn from(factor: Factor) -> Self {
        Self::collect([([factor][..].into(), Some(1))], false)
    }
}

impl Poly {
    fn collect(terms: impl IntoIterator<Item = (Monomial, Option<i64>)>, lost: bool) -> Self {
        let mut terms: Vec<_> = terms.into_iter().collect();
        terms.sort_unstable_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
        let sums = terms.chunk_by(|a, b| a.0 == b.0).map(|like| {
            let sum = like.iter().try_fold(0i64, |sum, &(_, coefficient)| sum.checked_add(coefficient?))?;
            (sum != i64::MIN && like[0].0.len() <= MAX_DEGREE).then(|| (like[0].0.clone(), sum))
        });
        match sums.filter(|term| !matches!(term, Some((_, 0)))).collect::<Option<Vec<_>>>() {
            Some(terms) if !lost && terms.len() <= MAX_TERMS => Self { terms, lost },
            _ => Self { terms: Vec::new(), lost: true },
        }
    }

    /// Each product, as its coefficient and its factors.
    pub fn terms(&self) -> impl Iterator<Item = (i64, &[Factor])> {
        self.terms.iter().map(|(monomial, coefficient)| (*coefficient, &monomial[..]))
    }

    /// The number that it is, if it has no factors.
    pub fn as_constant(&self) -> Option<i64> {
        (!self.lost && self.degree() == 0).then(|| self.leading())
    }

    /// Whether it is the number 0.
    pub fn is_zero(&self) -> bool {
        self.as_constant() == Some(0)
    }

    pub fn is_lost(&self) -> bool {
        self.lost
    }

    pub fn degree(&self) -> usize {
        self.terms.last().map_or(0, |(monomial, _)| monomial.len())
    }

    /// The coefficient of the highest product.
    pub fn leading(&self) -> i64 {
        self.terms.last().map_or(0, |&(_, coefficient)| coefficient)
    }

    /// The least and the greatest value that the ranges of the factors allow.
    pub fn bounds(&self) -> Option<(i128, i128)> {
        self.bounds_within(i64::MAX)
    }

    /// The same, if no factor is above `limit` or below `-limit - 1`.
    pub fn bounds_within(&self, limit: i64) -> Option<(i128, i128)> {
        let clamp = |end: i64| i128::from(end.clamp(!limit, limit));
        self.terms().try_fold((!self.lost).then_some((0i128, 0i128))?, |sum, (coefficient, factors)| {
            let mut ranges = factors.iter().map(|factor| (clamp(factor.min), clamp(factor.max)));
            let (min, max) = ranges.try_fold((coefficient.into(), coefficient.into()), product)?;
            Some((sum.0.checked_add(min)?, sum.1.checked_add(max)?))
        })
    }

    /// Its low `width` bits.
    pub fn to_expr(&self, scev: &Scev<'_>, width: u32) -> Expr {
        let number = |number: i64| scev.constant(Int::from_signed(width, number.into()));
        self.terms().fold(number(0), |sum, (coefficient, factors)| {
            let factors = factors.iter().map(|factor| scev.resize(factor.expr, Sign::Signed, width));
            scev.add(sum, factors.fold(number(coefficient), |product, factor| scev.mul(product, factor)))
        })
    }

    /// Whether it is at least 0, if that is the same for all values of the factors.
    pub fn is_nonnegative(&self) -> Option<bool> {
        match self.bounds() {
            Some((0.., _)) => Some(true),
            Some((_, ..0)) => Some(false),
            _ => self.lost.then_some(false),
        }
    }

    /// A number and a polynomial whose product this is. The polynomial's coefficients are coprime, and its
    /// leading one is positive.
    pub fn factored(&self) -> (i64, Self) {
        let content = self.terms().fold(0, |content, (coefficient, _)| gcd(content, coefficient));
        let content = content * self.leading().signum();
        let terms = self.terms.iter().map(|(monomial, c)| (monomial.clone(), c.checked_div(content)));
        (content, Self::collect(terms, self.lost))
    }

    /// A quotient and a small remainder, such that `self` is `quotient * divisor + remainder`.
    pub fn divided(&self, divisor: &Self) -> (Self, Self) {
        let Some((lead, by)) = divisor.terms.last() else { return (Self::default(), self.clone()) };
        let parts = self.terms.iter().filter_map(|(monomial, coefficient)| {
            let mut rest = monomial.clone();
            for factor in lead {
                rest.remove(rest.iter().position(|other| other == factor)?);
            }
            let (coefficient, by) = (i128::from(*coefficient), i128::from(*by));
            let nearest = (2 * coefficient + by).div_euclid(2 * by);
            (rest.is_empty() || coefficient % by == 0).then(|| (rest, nearest.try_into().ok()))
        });
        let quotient = Self::collect(parts, self.lost);
        let remainder = self - &(&quotient * divisor);
        (quotient, remainder)
    }
}

fn product((min, max): (i128, i128), (low, high): (i128, i128)) -> Option<(i128, i128)> {
    let corners =
        [min.checked_mul(low)?, min.checked_mul(high)?, max.checked_mul(low)?, max.checked_mul(high)?];
    Some((corners.into_iter().min()?, corners.into_iter().max()?))
}

/// The greatest common divisor of two numbers above `i64::MIN`.
pub fn gcd(mut a: i64, mut b: i64) -> i64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a.abs()
}

impl Add for &Poly {
    type Output = Poly;

    fn add(self, other: Self) -> Poly {
        let terms = self.terms.iter().chain(&other.terms);
        Poly::collect(terms.map(|(monomial, c)| (monomial.clone(), Some(*c))), self.lost || other.lost)
    }
}

impl Neg for &Poly {
    type Output = Poly;

    fn neg(self) -> Poly {
        Poly { terms: self.terms.iter().map(|(monomial, c)| (monomial.clone(), -c)).collect(), ..*self }
    }
}

impl Sub for &Poly {
    type Output = Poly;

    fn sub(self, other: Self) -> Poly {
        self + &-other
    }
}

impl Mul for &Poly {
    type Output = Poly;

    fn mul(self, other: Self) -> Poly {
        let pairs = self.terms.iter().flat_map(|a| other.terms.iter().map(move |b| (a, b)));
        let products = pairs.map(|((left, a), (right, b))| {
            let mut monomial: Monomial = left.iter().chain(right).copied().collect();
            monomial.sort_unstable();
            (monomial, a.checked_mul(*b))
        });
        Poly::collect(products, self.lost || other.lost)
    }
}
