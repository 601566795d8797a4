//! The numbers that are known ahead of a nest, and what their ranges say about a polynomial.

use crate::{Atom, Poly};
use loopwright_ir::Value;
use loopwright_scev::Sign;

/// The least and the greatest value.
pub type Span = (i128, i128);

/// The numbers that `sign` reads from `width` bits.
pub(crate) fn span_of(sign: Sign, width: u32) -> Span {
    debug_assert!((1..=64).contains(&width));
    sign.pick((0, (1 << width) - 1), (-1 << (width - 1), (1 << (width - 1)) - 1))
}

/// What a symbol stands for. It names earlier symbols only.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Definition<K> {
    /// An invariant of the client, read with this sign.
    Invariant(K, Sign),
    /// `min(poly, 0)`.
    NegativePart(Poly),
    /// As [`Symbols::quotient`] describes it.
    Quotient(Poly, Poly),
    /// A value that changes in the nest. It is a symbol only until its ends are put in its place.
    Clamped(Value),
}

/// The symbols of one nest. `K` is how the client names an invariant.
#[derive(Clone, Debug)]
pub struct Symbols<K>(pub(crate) Vec<(Definition<K>, Span)>);

impl<K: PartialEq> Symbols<K> {
    pub(crate) fn intern(&mut self, definition: Definition<K>, span: Span) -> Poly {
        let index = self.0.iter().position(|(known, _)| *known == definition).unwrap_or_else(|| {
            self.0.push((definition, span));
            self.0.len() - 1
        });
        Atom::Symbol(index as u32).into()
    }

    /// The invariant that `atom` is, if it is one, and the sign with which it is read.
    pub fn invariant(&self, atom: Atom) -> Option<(&K, Sign)> {
        let Atom::Symbol(index) = atom else { return None };
        let Definition::Invariant(key, sign) = &self.0.get(index as usize)?.0 else { return None };
        Some((key, *sign))
    }

    /// The values that a product of symbols can have.
    pub fn span(&self, atoms: &[Atom]) -> Option<Span> {
        atoms.iter().try_fold((1, 1), |span, atom| match *atom {
            Atom::Symbol(index) => product(span, self.0.get(index as usize)?.1),
            Atom::Index(_) | Atom::Counter(_) => None,
        })
    }

    fn least_of<'p>(&self, mut terms: impl Iterator<Item = (&'p [Atom], i128)>) -> Option<i128> {
        terms.try_fold(0i128, |sum, (atoms, coefficient)| {
            debug_assert!(!atoms.iter().any(|atom| matches!(atom, Atom::Index(_))), "an index has no sign");
            let symbols = &atoms[..atoms.partition_point(|atom| matches!(atom, Atom::Symbol(_)))];
            let (low, high) = self.span(symbols)?;
            let least = coefficient.checked_mul(if coefficient > 0 { low } else { high })?;
            // A counter is any number from 0 up.
            if symbols.len() < atoms.len() { (least >= 0).then_some(sum) } else { sum.checked_add(least) }
        })
    }

    /// A number that `poly` is never below, for any values of the counters.
    pub fn least(&self, poly: &Poly) -> Option<i128> {
        self.least_of(poly.terms())
    }

    /// A number that `poly` is never above, for any values of the counters.
    pub fn greatest(&self, poly: &Poly) -> Option<i128> {
        self.least_of(poly.terms().map(|(atoms, coefficient)| (atoms, -coefficient)))?.checked_neg()
    }

    /// Whether ranges alone show that `poly >= 0`.
    pub fn is_non_negative(&self, poly: &Poly) -> bool {
        self.least(poly).is_some_and(|least| least >= 0)
    }

    /// Whether ranges alone show that `poly < 0`.
    pub fn is_negative(&self, poly: &Poly) -> bool {
        self.greatest(poly).is_some_and(|greatest| greatest < 0)
    }

    /// Whether ranges alone show that `a >= b`.
    pub fn is_at_least(&self, a: &Poly, b: &Poly) -> bool {
        self.least_of(a.merged(-1, b)).is_some_and(|least| least >= 0)
    }

    /// `min(poly, 0)`.
    pub(crate) fn negative_part(&mut self, poly: &Poly) -> Option<Poly> {
        let least = self.least(poly).filter(|_| poly.is_computable())?.min(0);
        Some(match poly.as_constant() {
            Some(_) => Poly::from(least),
            None => self.intern(Definition::NegativePart(poly.clone()), (least, 0)),
        })
    }

    /// `dividend / divisor` for a positive divisor, rounded down or, if it is negative, perhaps up.
    pub fn quotient(&mut self, dividend: &Poly, divisor: &Poly) -> Option<Poly> {
        if let Some(exact) = dividend.exactly_over(divisor) {
            return Some(exact);
        }
        if !dividend.is_computable() || !divisor.is_computable() {
            return None;
        }
        let (least, greatest) = (self.least(dividend)?, self.greatest(dividend)?);
        let span = match divisor.as_constant() {
            Some(number @ 1..) if dividend.degree() == 0 => {
                return Some(Poly::from(least.div_euclid(number)));
            }
            Some(number @ 1..) => (least.div_euclid(number), greatest / number),
            _ => (least.min(0), greatest.max(0)),
        };
        Some(self.intern(Definition::Quotient(dividend.clone(), divisor.clone()), span))
    }
}

pub(crate) fn product(a: Span, b: Span) -> Option<Span> {
    if a == (1, 1) {
        return Some(b);
    }
    let corners =
        [a.0.checked_mul(b.0)?, a.0.checked_mul(b.1)?, a.1.checked_mul(b.0)?, a.1.checked_mul(b.1)?];
    Some((corners.into_iter().min()?, corners.into_iter().max()?))
}
