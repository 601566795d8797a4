//! The addresses that an access covers while a loop runs.

use crate::Location;
use loopwright_ir::{Block, IntPred};
use loopwright_loops::Loop;
use loopwright_scev::{Assumption, Expr, Scev, Sign};

/// The address of the first byte that `location` may be in any iteration of `nest`, and the one past the last.
///
/// Both are invariant in the nest, as [`Assumption::Disjoint`] needs them. They hold under what is appended to
/// `assumptions`.
pub fn footprint(
    scev: &Scev<'_>,
    location: Location,
    nest: Loop,
    assumptions: &mut Vec<Assumption>,
) -> Option<(Expr, Expr)> {
    let size = location.size?;
    let mut needed = assumptions.clone();
    let address = scev.widen_assuming(scev.address(scev.expr(location.pointer)?), nest, &mut needed);
    let (first, last) = scev.extremes(address, Sign::Unsigned, nest, &mut needed)?;
    let end = scev.add_constant(last, size.into());
    scev.assume(IntPred::Ule, last, end, nest, &mut needed).then(|| {
        *assumptions = needed;
        (first, end)
    })
}

/// Whether `moving`, whenever `place` runs, lies wholly to one side of `fixed`, which has the same base pointer.
pub(crate) fn stays_clear(scev: &Scev<'_>, moving: Location, place: Block, fixed: Location) -> Option<bool> {
    let [(base, offset), (fixed_base, fixed_offset)] =
        [scev.base_and_offset(scev.expr(moving.pointer)?)?, scev.base_and_offset(scev.expr(fixed.pointer)?)?];
    if base != fixed_base {
        return None;
    }
    let distance = scev.range_at(scev.sub(offset, fixed_offset), place);
    let (least, greatest) = (distance.min(Sign::Signed).signed(), distance.max(Sign::Signed).signed());
    Some(least >= fixed.size?.into() || greatest <= -i128::from(moving.size?))
}
