//! Confirms that a schedule keeps every dependence. It trusts nothing that the search has found out.
//!
//! A dependence is followed from the root down, as long as both its statements are in one loop. There the second
//! instance must never have the lesser value, and only the pairs that may share an iteration go on. For
//! `(i, j) -> (i + 1, j - 1)` under a block of `i`, the pairs within one block remain. A loop over `j` inside it then
//! has the distance -1, and is refused; a loop over `i + j` has the distance 0, and leaves the pairs to the copies.

use super::dependences::{Dependence, Pairs};
use super::schedule::{Kind, Tree};

/// Whether `schedule` runs the first instance of each pair before the second.
pub fn keeps(schedule: &[Tree], dependence: &Dependence) -> bool {
    follow(schedule, dependence, dependence.pairs.clone()).unwrap_or(false)
}

fn follow(sequence: &[Tree], dependence: &Dependence, pairs: Pairs) -> Option<bool> {
    let [first, second] =
        [dependence.from, dependence.to].map(|end| sequence.iter().position(|tree| tree.contains(end)));
    if first? != second? {
        return Some(first < second);
    }
    // Two instances that no loop has told apart would run in no known order.
    let Tree::Loop(band, body) = &sequence[first?] else { return Some(false) };
    // A copy that was made before the loop would miss a write within it.
    if dependence.conflicts.iter().flatten().any(|end| band.panels.contains(end)) {
        return Some(false);
    }
    let distance = pairs.distance(band.functions.of(dependence.from)?, band.functions.of(dependence.to)?)?;
    let are_lanes = matches!(band.kind, Kind::Copies { are_lanes: true, .. });
    // Lanes run at once, so nothing may pass from one to another.
    if !pairs.constraints.implies(&distance) || are_lanes && !pairs.constraints.implies(&-&distance) {
        return Some(false);
    }
    pairs.nearer_than(&distance, band.kind.size()).map_or(Some(true), |rest| follow(body, dependence, rest))
}
