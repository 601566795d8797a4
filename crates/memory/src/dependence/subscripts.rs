//! Recovers subscripts from the difference of two flat addresses, which is known as delinearization.
//!
//! The difference is cut into `row * upper + lower`. If `lower` always stays closer to 0 than one row, less an
//! access, then the accesses meet only where `upper` is 0, and `lower` is left to be cut further:
//!
//! ```text
//!   a[i*n + j] against a[(i' - 1)*n + j'],  j and j' in 0..m
//!   8n*(i' - i - 1) + 8*(j' - j)            i' - i - 1 = 0,  provided m <= n
//! ```
//! Any choice of row is sound, because that proviso is proved or tested.

use super::footprint::{Footprint, Footprints};
use loopwright_affine::{Atom, Clauses, Poly, gcd};
use loopwright_loops::Loop;
use std::cmp::Reverse;

/// A constant stride is taken for a row only if it is this many times the next one.
const LIKELY_ROW: i128 = 8;
const MAX_DIMENSIONS: usize = 8;

/// The counter of a loop, as the first access sees it or as the second does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Counter {
    pub access: usize,
    pub lp: Loop,
}

/// Where the accesses meet, `offset + Σ coefficient * counter` lies from `window.0` to `window.1`.
pub struct Subscript {
    pub terms: Vec<(Counter, i128)>,
    pub offset: Poly,
    pub window: (i128, i128),
}

/// `offset + Σ stride * counter`, outer loops first. No stride is 0.
struct Difference {
    terms: Vec<(Counter, Poly)>,
    offset: Poly,
}

/// One way to take a subscript off a difference.
struct Cut {
    upper: Subscript,
    lower: Difference,
    /// What bounding the lower part takes, and what keeping it within a row takes.
    bounded_if: Clauses,
    fits_if: Clauses,
}

/// What must hold for the two accesses to meet, outermost dimension first.
pub fn recover(
    footprints: &mut Footprints<'_>,
    both: [&Footprint; 2],
    clauses: &mut Clauses,
) -> Vec<Subscript> {
    let window = (1 - i128::from(both[1].reference.size), i128::from(both[0].reference.size) - 1);
    let (mut rest, mut subscripts) = (Difference::of(both), Vec::new());
    while subscripts.len() < MAX_DIMENSIONS
        && let Some(cut) = best_cut(footprints, both, &rest, window)
    {
        clauses.include(&cut.bounded_if);
        clauses.include(&cut.fits_if);
        subscripts.push(cut.upper);
        rest = cut.lower;
    }
    // What still has a symbolic stride is not linear, and is left out.
    let terms: Option<_> =
        rest.terms.iter().map(|(counter, stride)| Some((*counter, stride.as_constant()?))).collect();
    subscripts.extend(terms.map(|terms| Subscript { terms, offset: rest.offset, window }));
    subscripts
}

/// The first cut that is proved, or else the first that can be tested.
fn best_cut(
    footprints: &mut Footprints<'_>,
    both: [&Footprint; 2],
    difference: &Difference,
    window: (i128, i128),
) -> Option<Cut> {
    let mut tested = None;
    for cut in
        difference.likely_rows().iter().filter_map(|row| cut(footprints, both, difference, row, window))
    {
        if cut.fits_if.is_empty() {
            return Some(cut);
        }
        tested.get_or_insert(cut);
    }
    tested
}

fn cut(
    footprints: &mut Footprints<'_>,
    both: [&Footprint; 2],
    difference: &Difference,
    row: &Poly,
    window: (i128, i128),
) -> Option<Cut> {
    let (mut upper, mut lower) = difference.divided(row)?;
    let (mut low, mut high, mut bounded_if) =
        (lower.offset.clone(), lower.offset.clone(), Clauses::default());
    for (access, footprint) in both.iter().enumerate() {
        let (least, greatest, needed) =
            &*footprints.range(lower.share(access)?, footprint.reference.block)?;
        (low, high) = (&low + least, &high + greatest);
        bounded_if.include(needed);
    }
    // With `upper >= 1` the difference is at least `row + low`, which must lie above the window. The same holds
    // the other way round. Together they make the row positive.
    let rooms = |low: &Poly, high: &Poly| [&(row + low) + -(window.1 + 1), &(row - high) + (window.0 - 1)];
    // A test such as `n <= 2`, for a row of `n`, shows that the guess was wrong.
    let only_shrinks =
        |room: &Poly| room.degree() > 0 && room.terms().all(|(atoms, c)| atoms.is_empty() || c < 0);
    let is_hopeless = |room: &Poly| {
        row.degree() > 0 && only_shrinks(room) || room.as_constant().is_some_and(|room| room < 0)
    };

    // A loop that runs backward from the end of a row seems to start in the next. The middle of the range tells.
    if rooms(&low, &high).iter().any(is_hopeless)
        && let Some((rows, _)) = (&low + &high).divided(&row.times(&2.into())?)
    {
        let bytes = rows.times(row)?;
        (upper.offset, lower.offset) = (&upper.offset + &rows, &lower.offset - &bytes);
        (low, high) = (&low - &bytes, &high - &bytes);
    }
    let rooms = rooms(&low, &high);
    let fits_if = footprints.require(&rooms, both[0].reference.block)?;
    let is_wrong = rooms.iter().any(is_hopeless);
    // If no counter moves within the row, nothing suggests that an unknown offset stays inside it.
    let is_unfounded = lower.terms.is_empty() && lower.offset.degree() > 0;
    (fits_if.is_empty() || !is_wrong && !is_unfounded).then_some(Cut { upper, lower, bounded_if, fits_if })
}

impl Difference {
    /// The second address less the first.
    fn of([first, second]: [&Footprint; 2]) -> Self {
        let mut terms = Vec::new();
        for (access, Footprint { reference, address, .. }) in [first, second].into_iter().enumerate() {
            for (&lp, stride) in reference.loops.iter().zip(&address.strides) {
                terms.push((Counter { access, lp }, if access == 0 { -stride } else { stride.clone() }));
            }
        }
        terms.retain(|(_, stride)| stride.as_constant() != Some(0));
        terms.sort_by_key(|(counter, _)| counter.lp);
        Self { terms, offset: &second.address.start - &first.address.start }
    }

    /// The sum of the terms of one access.
    fn share(&self, access: usize) -> Option<Poly> {
        let mut own = self.terms.iter().filter(|(counter, _)| counter.access == access);
        own.try_fold(Poly::default(), |sum, (counter, stride)| {
            Some(&sum + &stride.times(&Atom::Counter(counter.lp).into())?)
        })
    }

    /// The quotient by `row`, if that is linear and has a counter, and the remainder.
    fn divided(&self, row: &Poly) -> Option<(Subscript, Self)> {
        let (offset, rest) = self.offset.divided(row)?;
        let mut upper = Subscript { terms: Vec::new(), offset, window: (0, 0) };
        let mut lower = Self { terms: Vec::new(), offset: rest };
        for &(counter, ref stride) in &self.terms {
            let (rows, rest) = stride.divided(row)?;
            upper.terms.extend(Some((counter, rows.as_constant()?)).filter(|term| term.1 != 0));
            lower.terms.extend((rest.as_constant() != Some(0)).then_some((counter, rest)));
        }
        (!upper.terms.is_empty()).then_some((upper, lower))
    }

    /// Guesses at the length of the longest row, the likeliest first.
    fn likely_rows(&self) -> Vec<Poly> {
        let degree = self.terms.iter().map(|(_, stride)| stride.degree()).max().unwrap_or(0);
        let longest =
            || self.terms.iter().map(|(_, stride)| stride).filter(|stride| stride.degree() == degree);
        let mut rows = Vec::new();
        let mut add = |row: Option<Poly>| rows.extend(row.filter(|row| !rows.contains(row)));
        // A stride of `8n + 8` may be a row of `n + 1`, or a step along the diagonal of rows of `n`.
        let units = longest().map(|stride| stride.factored().1);
        let leading = longest().map(|stride| stride.filter(|atoms, _| atoms.len() == degree).factored().1);
        for unit in units.chain(leading) {
            let multiple = |stride: &Poly| stride.divided(&unit)?.0.as_constant().map(i128::abs);
            let mut multiples: Vec<i128> =
                longest().filter_map(multiple).filter(|&multiple| multiple > 0).collect();
            multiples.sort_unstable_by_key(|&multiple| Reverse(multiple));
            // The larger multiples may step over several rows, and the smaller ones within one.
            let mut common = 0;
            for (at, &multiple) in multiples.iter().enumerate() {
                common = gcd(common, multiple);
                let is_row = multiples.get(at + 1).map_or(degree > 0, |&next| next * LIKELY_ROW <= common);
                add(is_row.then(|| unit.times(&common.into())).flatten());
            }
        }
        rows
    }
}
