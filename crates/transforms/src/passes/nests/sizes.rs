//! The test on the size of a problem, by which a small one takes the original loops.

use super::region::{Place, Region, Statement, dim};
use super::search::{Footprint, Part};
use crate::driver::LoopView;
use loopwright_affine::{Poly, Polyhedron};

/// What holds of the symbols if `part` is likely to pay. If it `is_for_cache`, it computes no faster than the original.
pub fn wanted(view: &LoopView<'_>, region: &Region, part: &Part, is_for_cache: bool) -> Option<Polyhedron> {
    let mut wanted = Polyhedron::default();
    for &(statement, depth, trips) in &part.extents {
        // There are two instances that lie so far apart in this loop, and nowhere else.
        let (statement, far) =
            (&region.statements[statement], &Poly::from(dim(depth)) + (i128::from(trips) - 1));
        let both = statement.domain.meet(&statement.domain.map(|poly| poly.with(dim(depth), &far))?);
        wanted = wanted.meet(&without_indices(both, statement, None)?);
    }
    if let Some(Footprint { access: (statement, access), bytes }) = part.footprint.filter(|_| is_for_cache) {
        wanted.push(&footprint(view, &region.statements[statement], access)? - i128::from(bytes));
    }
    Some(wanted)
}

/// What `set` says of all but the indices of `statement`, and of the one at the depth `but`.
pub fn without_indices(set: Polyhedron, statement: &Statement, but: Option<usize>) -> Option<Polyhedron> {
    let mut depths = (0..statement.depth()).rev().filter(|&depth| Some(depth) != but);
    depths.try_fold(set, |set, depth| Some(set.eliminated(dim(depth))?.0))
}

/// Roughly the bytes that an access passes through.
fn footprint(view: &LoopView<'_>, statement: &Statement, access: usize) -> Option<Poly> {
    let access = &statement.accesses[access];
    let bytes = Poly::from(i128::from(access.ty.bits(view.func.pointer_bits()).unwrap_or(64) / 8));
    let moves = |depth: usize| !matches!(&access.place, Place::Affine { pointer, .. } if !pointer.offset.mentions(dim(depth)));
    bytes.times(&instances(statement, moves)?)
}

/// Roughly the instances of the deepest statement.
pub fn work(region: &Region) -> Option<Poly> {
    instances(region.statements.iter().max_by_key(|statement| statement.depth())?, |_| true)
}

/// The points of the box around the domain of `statement`, in the loops at the chosen depths.
fn instances(statement: &Statement, is_chosen: impl Fn(usize) -> bool) -> Option<Poly> {
    (0..statement.depth()).filter(|&depth| is_chosen(depth)).try_fold(Poly::from(1), |points, depth| {
        let range = without_indices(statement.domain.clone(), statement, Some(depth))?;
        let end = |sign: i128| range.constraints().iter().find(|bound| bound.coefficient(dim(depth)) == sign);
        points.times(&end(1).zip(end(-1)).map_or(Poly::from(1), |(lower, upper)| &(lower + upper) + 1))
    })
}
