//! Cuts the range of an innermost loop at the one iteration that writes what all the others read.
//!
//! ```text
//!   for j in 0..n                        for j in 0..k:       w[j] = f(w[j], w[k])
//!     w[j] = f(w[j], w[k])        =>     w[k] = f(w[k], w[k])
//!                                        for j in k + 1..n:   w[j] = f(w[j], w[k])
//! ```
//! Neither loop then carries a dependence. Any cut is legal, since it only gives the same instances to three
//! statements.

use super::coordinates::same_iteration;
use super::{Access, Coordinates, MAX_DEPTH, MAX_STATEMENTS, Place, Region, Statement, dim, second_dim};
use loopwright_affine::{Poly, Polyhedron};

/// Returns whether a range was cut.
pub fn split_ranges(region: &mut Region, coordinates: &mut Coordinates<'_>) -> bool {
    let (before, mut first) = (region.statements.len(), 0);
    while first < region.statements.len() {
        let length = (first..region.statements.len())
            .take_while(|&other| region.are_in_one_body(first, other))
            .count();
        let body = first..first + length;
        first = body.end;
        let has_room = region.statements.len() + 2 * length <= MAX_STATEMENTS;
        let Some(gap) =
            gap_to_crossing(region, &region.statements[body.clone()], coordinates).filter(|_| has_room)
        else {
            continue;
        };
        let sides = [vec![&-&gap - 1], vec![gap.clone(), -&gap], vec![&gap - 1]];
        let mut pieces = Vec::new();
        for (side, share) in sides.into_iter().zip([0.5, 1.0, 0.5]) {
            let domain = region.statements[body.start].domain.meet(&Polyhedron::from_iter(side));
            if !domain.meet(&region.context).is_empty() {
                let piece = |whole: &Statement| Statement { domain: domain.clone(), share, ..whole.clone() };
                pieces.extend(region.statements[body.clone()].iter().map(piece));
            }
        }
        first = body.start + pieces.len();
        region.statements.splice(body, pieces);
    }
    region.statements.len() > before
}

/// The innermost index less its value in the iteration that writes a cell which stays the same in that loop.
fn gap_to_crossing(region: &Region, body: &[Statement], coordinates: &mut Coordinates<'_>) -> Option<Poly> {
    let inner = body[0].depth().checked_sub(1)?;
    let moves = |access: &Access| match &access.place {
        Place::Affine { pointer, .. } => Some(pointer.offset.mentions(dim(inner))),
        _ => None,
    };
    let accesses =
        || body.iter().flat_map(|statement| statement.accesses.iter().map(move |access| (statement, access)));
    let first_instance: [Poly; MAX_DEPTH] = std::array::from_fn(|depth| dim(depth).into());
    for write in accesses().filter(|(_, access)| access.is_write && moves(access) == Some(true)) {
        for read in accesses().filter(|(_, access)| !access.is_write && moves(access) == Some(false)) {
            let Some(pairs) = coordinates.contacts(&region.variables, write, read) else { continue };
            let outer = |atom| {
                (0..inner).find(|&depth| second_dim(depth) == atom).map(|depth| &first_instance[depth])
            };
            let is_met = !pairs.meet(&same_iteration(inner)).meet(&region.context).is_empty();
            let mut gaps = pairs.equalities().filter_map(|equation| equation.substituted(outer));
            if let Some(gap) = gaps
                .find(|gap| is_met && gap.coefficient(dim(inner)) == 1 && !gap.mentions(second_dim(inner)))
            {
                return Some(gap);
            }
        }
    }
    None
}
