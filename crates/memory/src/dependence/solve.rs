//! The tests on one subscript: zero index, GCD, strong single index, and Banerjee's bounds.

use super::Distance;
use super::poly::{Poly, gcd};
use super::subscripts::Subscript;

/// Larger numbers are not tested, so that sums of their products with iteration counts fit in 128 bits.
const MAX_COEFFICIENT: i64 = 1 << 48;
const MAX_CONSTANT: i128 = 1 << 120;

/// What one loop adds to a subscript: `first * t + second * t'`, with both iterations from 0 to `last`.
#[derive(Clone, Copy, Default)]
struct Share {
    first: i128,
    second: i128,
    last: i128,
}

impl Share {
    /// Its extremes where `t' - t` lies in `distance`. They are at the corners of that part of the square.
    fn extremes(self, distance: Distance) -> Option<(i128, i128)> {
        let Distance { min, max } = distance.within(-self.last, self.last)?;
        let corners = [min, max, 0.clamp(min, max)].into_iter().flat_map(|d| {
            [0.max(-d), self.last.min(self.last - d)].map(|t| self.first * t + self.second * (t + d))
        });
        Some((corners.clone().min()?, corners.max()?))
    }
}

/// Narrows the `distances` of the common loops to what `subscript` allows; none if that is nothing.
pub(super) fn narrow(subscript: &Subscript<'_>, distances: &mut [Distance]) -> Option<()> {
    if misses_symbolically(subscript) {
        return None;
    }
    let Some((shares, (low, high))) = numeric(subscript, distances.len()) else { return Some(()) };
    let divisor = subscript.terms.iter().fold(0, |divisor, &(_, coefficient, _)| gcd(divisor, coefficient));
    if divisor > 0 && high.div_euclid(divisor.into()) * i128::from(divisor) < low {
        return None;
    }
    let distance_at = |distances: &[Distance], at: usize| distances.get(at).copied().unwrap_or(Distance::ANY);
    let involved = || shares.iter().enumerate().filter(|(_, share)| share.first != 0 || share.second != 0);
    // What the loop at `except` may add, given all that the others can.
    let room = |distances: &[Distance], except: Option<usize>| {
        involved().filter(|&(at, _)| Some(at) != except).try_fold((low, high), |(low, high), (at, share)| {
            let (min, max) = share.extremes(distance_at(distances, at))?;
            Some((low - max, high - min))
        })
    };
    room(distances, None).filter(|&(low, high)| low <= 0 && high >= 0)?;
    for (at, share) in involved() {
        let Some(&distance) = distances.get(at) else { break };
        let (low, high) = room(distances, Some(at))?;
        distances[at] = if share.first == -share.second {
            let (step, low, high) =
                if share.second > 0 { (share.second, low, high) } else { (share.first, -high, -low) };
            distance.within(-(-low).div_euclid(step), high.div_euclid(step))?
        } else {
            let directions = [(distance.min, -1), (0, 0), (1, distance.max)].into_iter();
            let feasible =
                |&part: &Distance| share.extremes(part).is_some_and(|(a, b)| a <= high && b >= low);
            let mut parts = directions.filter_map(|(min, max)| distance.within(min, max)).filter(feasible);
            let first = parts.next()?;
            Distance { min: first.min, max: parts.next_back().unwrap_or(first).max }
        };
    }
    Some(())
}

/// Whether the subscript's extremes, in which symbolic bounds may cancel, lie outside its window.
fn misses_symbolically(subscript: &Subscript<'_>) -> bool {
    let (mut low, mut high) = (subscript.constant.clone(), subscript.constant.clone());
    for &(_, coefficient, last) in &subscript.terms {
        let end = if coefficient < 0 { &mut low } else { &mut high };
        *end = &*end + &(last * &Poly::from(coefficient));
    }
    low.bounds().is_some_and(|(min, _)| min > subscript.window.1.into())
        || high.bounds().is_some_and(|(_, max)| max < subscript.window.0.into())
}

/// The share of each loop, the `common` ones first, and the range in which their sum must lie.
fn numeric(subscript: &Subscript<'_>, common: usize) -> Option<(Vec<Share>, (i128, i128))> {
    let (min, max) =
        subscript.constant.bounds().filter(|&(min, max)| min > -MAX_CONSTANT && max < MAX_CONSTANT)?;
    let mut shares = vec![Share::default(); common];
    for &(counter, coefficient, last) in &subscript.terms {
        if coefficient.abs() > MAX_COEFFICIENT {
            return None;
        }
        let at = if counter.depth < common { counter.depth } else { shares.len() };
        shares.resize(shares.len().max(at + 1), Share::default());
        let share = &mut shares[at];
        share.last = last.bounds().map_or(i128::MAX, |(_, max)| max).clamp(0, u64::MAX.into());
        *(if counter.second { &mut share.second } else { &mut share.first }) = coefficient.into();
    }
    Some((shares, (i128::from(subscript.window.0) - max, i128::from(subscript.window.1) - min)))
}
