//! Recovers subscripts from the difference of two flat addresses.
//!
//! The difference is `stride * upper + lower`, where `upper` gathers the terms with the largest strides. If
//! `lower` always stays closer to 0 than one stride, less an access, then the accesses meet only where
//! `upper` is 0. That is the `j < n` of `a[i * n + j]`. Any way to cut is sound, because this is tested.

use super::condition::Conditions;
use super::poly::Poly;
use super::poly::gcd;
use std::cmp::Reverse;

/// A constant stride is taken for a row, without proof, only if it is this many times the next one.
const LIKELY_ROW: i64 = 8;

/// `stride` times an iteration number, which runs from 0 to `last`.
#[derive(Clone)]
pub(super) struct Term<'a> {
    pub counter: Counter,
    pub stride: Poly,
    pub last: &'a Poly,
}

/// The iteration number of the loop at this depth, around the first access or around the second.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Counter {
    pub depth: usize,
    pub second: bool,
}

/// `constant + Σ coefficient * counter` lies in `window`.
pub(super) struct Subscript<'a> {
    pub terms: Vec<(Counter, i64, &'a Poly)>,
    pub constant: Poly,
    pub window: (i64, i64),
}

/// The least and the greatest value of `constant` plus the terms. A symbolic stride is taken to have the sign
/// of its leading coefficient.
pub(super) fn span(constant: &Poly, terms: &[Term<'_>], conditions: &mut Conditions) -> Option<(Poly, Poly)> {
    let (mut low, mut high) = (constant.clone(), constant.clone());
    for Term { stride, last, .. } in terms.iter().filter(|term| !term.stride.is_zero()) {
        let (multiple, unit) = stride.factored();
        conditions.nonnegative(unit)?;
        let end = if multiple < 0 { &mut low } else { &mut high };
        *end = &*end + &(stride * last);
    }
    Some((low, high))
}

/// What must hold for `constant` plus the terms to lie in `window`, outermost dimension first.
pub(super) fn recover<'a>(
    mut constant: Poly,
    mut terms: Vec<Term<'a>>,
    window: (i64, i64),
    conditions: &mut Conditions,
) -> Vec<Subscript<'a>> {
    // A symbolic stride ranks with the outermost loop that has a multiple of it.
    let ranks: Vec<_> = terms.iter().map(|term| (term.stride.factored().1, term.counter.depth)).collect();
    terms.sort_by_cached_key(|term| {
        let (multiple, unit) = term.stride.factored();
        let rank = ranks.iter().filter(|(other, _)| *other == unit).map(|&(_, depth)| depth).min();
        (Reverse(unit.degree()), rank, unit.terms().count(), Reverse(multiple.abs()))
    });
    let (mut subscripts, mut rest) = (Vec::new(), &terms[..]);
    while let Some((subscript, remainder, needed)) =
        (1..=rest.len()).find_map(|at| cut(&constant, rest.split_at(at), window))
    {
        rest = &rest[subscript.terms.len()..];
        constant = remainder;
        conditions.include(&needed);
        subscripts.push(subscript);
    }
    let plain = rest.iter().map(|term| Some((term.counter, term.stride.as_constant()?, term.last)));
    subscripts.extend(plain.collect::<Option<_>>().map(|terms| Subscript { terms, constant, window }));
    subscripts
}

/// The subscript of the `upper` terms, what it leaves of `constant`, and the conditions of the cut.
fn cut<'a>(
    constant: &Poly,
    (upper, lower): (&[Term<'a>], &[Term<'a>]),
    window: (i64, i64),
) -> Option<(Subscript<'a>, Poly, Conditions)> {
    let unit = upper[0].stride.factored().1;
    let multiple_of_unit = |term: &Term<'_>| {
        let (multiple, other) = term.stride.factored();
        (other == unit).then_some(multiple)
    };
    let multiples: Vec<i64> = upper.iter().map(multiple_of_unit).collect::<Option<_>>()?;
    let common = multiples.iter().copied().fold(0, gcd);
    let next = lower.first().and_then(multiple_of_unit).map_or(0, i64::abs);
    if next >= common {
        return None;
    }
    let stride = &unit * &common.into();
    let (quotient, remainder) = constant.divided(&stride);
    let mut conditions = Conditions::default();
    let (low, high) = span(&remainder, lower, &mut conditions)?;
    conditions.nonnegative(&(&stride + &low) - &(window.1 + 1).into())?;
    conditions.nonnegative(&(&stride - &high) + &(window.0 - 1).into())?;
    // A row is no longer than a constant if the offset into it is an unknown.
    let is_guess = next > common / LIKELY_ROW || (remainder.degree() > 0 && lower.is_empty());
    if is_guess && !conditions.0.is_empty() {
        return None;
    }
    let terms = upper.iter().zip(multiples).map(|(term, m)| (term.counter, m / common, term.last)).collect();
    Some((Subscript { terms, constant: quotient, window: (0, 0) }, remainder, conditions))
}
