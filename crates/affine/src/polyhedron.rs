//! Sets of integer points, as conjunctions of inequalities between polynomials.
//!
//! Each product of atoms counts as a variable of its own. That forgets what relates it to its factors, and so
//! can only add points.

use crate::{Atom, Bounds, Poly, System};
use smallvec::SmallVec;

/// The points at which none of some polynomials is negative.
///
/// A question that runs out of budget gets the answer that claims the least: the set is not known to be empty,
/// implies nothing and has no bounds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Polyhedron(Vec<Poly>);

/// The constant `a - b`, or `a + b` if `sign` is 1, if all other terms cancel.
fn constant_of(a: &Poly, sign: i128, b: &Poly) -> Option<i128> {
    a.merged(sign, b).try_fold(0, |_, (atoms, number)| atoms.is_empty().then_some(number))
}

impl Polyhedron {
    /// The polynomials that are not negative. No two differ by a constant alone.
    pub fn constraints(&self) -> &[Poly] {
        &self.0
    }

    /// Keeps the points at which `poly >= 0`.
    pub fn push(&mut self, poly: Poly) {
        let poly = poly.tightened();
        if poly.as_constant().is_some_and(|number| number >= 0) {
            return;
        }
        match self.0.iter_mut().find_map(|old| Some((constant_of(&poly, -1, old)?, old))) {
            Some((..0, old)) => *old = poly,
            Some(_) => {}
            None => self.0.push(poly),
        }
    }

    /// Keeps the points at which `poly == 0`.
    pub fn push_equality(&mut self, poly: Poly) {
        self.push(-&poly);
        self.push(poly);
    }

    /// Keeps the constraints that `keep` accepts.
    pub fn retain(&mut self, keep: impl FnMut(&Poly) -> bool) {
        self.0.retain(keep);
    }

    /// Its points at which `poly >= 0`.
    #[must_use]
    pub fn and(&self, poly: Poly) -> Self {
        let mut result = self.clone();
        result.push(poly);
        result
    }

    /// The points that it shares with `other`.
    #[must_use]
    pub fn meet(&self, other: &Self) -> Self {
        let mut result = self.clone();
        result.extend(other.0.iter().cloned());
        result
    }

    /// The set whose constraints `change` makes of these, unless that fails for one.
    pub fn map(&self, change: impl FnMut(&Poly) -> Option<Poly>) -> Option<Self> {
        self.0.iter().map(change).collect()
    }

    /// The constraints whose negations are among them too, so that they are 0.
    pub fn equalities(&self) -> impl Iterator<Item = &Poly> {
        self.0.iter().filter(|a| self.0.iter().any(|b| constant_of(a, 1, b) == Some(0)))
    }

    /// Whether it is known to have no point.
    pub fn is_empty(&self) -> bool {
        self.system(None).is_empty() == Ok(true)
    }

    /// Whether `poly >= 0` is known to hold at all its points.
    pub fn implies(&self, poly: &Poly) -> bool {
        let is_weaker = |own: &Poly| constant_of(poly, -1, own).is_some_and(|gap| gap >= 0);
        poly.as_constant().is_some_and(|number| number >= 0)
            || self.0.iter().any(is_weaker)
            || self.and(&-poly - 1).is_empty()
    }

    /// The least and the greatest value of `poly`, unless it has no point.
    pub fn range(&self, poly: &Poly) -> Option<Bounds> {
        self.system(Some(poly)).bounds(0).unwrap_or(Some((None, None)))
    }

    /// Without the constraints that follow from `context` and from the others.
    #[must_use]
    pub fn given(&self, context: &Self) -> Self {
        let mut rest = self.clone();
        for at in (0..self.0.len()).rev() {
            let constraint = rest.0.remove(at);
            if !context.meet(&rest).implies(&constraint) {
                rest.0.insert(at, constraint);
            }
        }
        rest
    }

    /// Its shadow along `variable`, which must occur in no product, and whether each point of that is the shadow
    /// of an integer point. `None` if the numbers get too large.
    pub fn eliminated(&self, variable: Atom) -> Option<(Self, bool)> {
        let with_sign = |sign: i128| {
            let all = self.0.iter().map(move |poly| (poly, sign * poly.coefficient(variable)));
            all.filter(|&(_, factor)| factor > 0)
        };
        let mut shadow = Self(self.0.iter().filter(|poly| !poly.mentions(variable)).cloned().collect());
        let mut is_exact = true;
        for (lower, a) in with_sign(1) {
            for (upper, b) in with_sign(-1) {
                is_exact &= a == 1 || b == 1;
                shadow.push(&lower.times(&b.into())? + &upper.times(&a.into())?);
            }
        }
        debug_assert!(shadow.0.iter().all(|poly| !poly.mentions(variable)));
        Some((shadow, is_exact))
    }

    /// Its constraints, and the equation that variable 0 is `objective`.
    fn system<'p>(&'p self, objective: Option<&'p Poly>) -> System {
        let (mut system, mut products) = (System::default(), SmallVec::<[&[Atom]; 16]>::new());
        let mut terms = |poly: &'p Poly| {
            let variable = |(atoms, coefficient): (&'p [Atom], i128)| {
                let at = products.iter().position(|known| *known == atoms).unwrap_or_else(|| {
                    products.push(atoms);
                    products.len() - 1
                });
                (at + usize::from(objective.is_some()), coefficient)
            };
            poly.terms().filter(|term| !term.0.is_empty()).map(variable).collect::<SmallVec<[_; 8]>>()
        };
        if let Some(objective) = objective {
            let mut equation = terms(objective);
            equation.push((0, -1));
            system.add_equality(&equation, objective.constant_term());
        }
        self.0.iter().for_each(|poly| system.add_inequality(&terms(poly), poly.constant_term()));
        system
    }
}

impl Extend<Poly> for Polyhedron {
    fn extend<I: IntoIterator<Item = Poly>>(&mut self, polys: I) {
        polys.into_iter().for_each(|poly| self.push(poly));
    }
}

impl FromIterator<Poly> for Polyhedron {
    fn from_iter<I: IntoIterator<Item = Poly>>(polys: I) -> Self {
        let mut result = Self::default();
        result.extend(polys);
        result
    }
}
