//! Confirms that a schedule keeps every dependence. It trusts nothing that the search has found out.
//!
//! A dependence is followed from the root down, as long as both its statements are in one loop. There the second
//! instance must never have the lesser value, and only the pairs that may share an iteration go on. For
//! `(i, j) -> (i + 1, j - 1)` under a block of `i`, the pairs within one block remain. A loop over `j` inside it then
//! has the distance -1, and is refused; a loop over `i + j` has the distance 0, and leaves the pairs to the copies.

use super::dependences::{Dependence, Pairs};
use super::region::Region;
use super::schedule::{Band, Kind, Tree};

/// Whether the loops of copies run through the values of their blocks, and panels copy only what is surely read.
pub fn is_well_formed(region: &Region, sequence: &[Tree], around: &[&Band]) -> bool {
    sequence.iter().all(|tree| {
        let Tree::Loop(band, body) = tree else { return true };
        let has_block = |wanted: usize| {
            let is_block = |outer: &&&Band| matches!(outer.kind, Kind::Block { id, .. } if id == wanted);
            let agrees =
                |block: &&Band| band.functions.0.iter().all(|(at, own)| block.functions.of(*at) == Some(own));
            around.iter().find(is_block).is_some_and(agrees)
        };
        !matches!(band.kind, Kind::Copies { id, .. } if !has_block(id))
            && band
                .panels
                .iter()
                .all(|&(statement, access)| region.statements[statement].accesses[access].is_certain)
            && is_well_formed(region, body, &[around, &[band]].concat())
    })
}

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
