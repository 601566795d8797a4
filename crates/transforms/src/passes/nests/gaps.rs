//! The test that no loop of a schedule spends its time between the ranges of its statements.
//!
//! ```text
//!   for i in 0..n:      S0(i)           one loop for both runs from min(0, q) to max(n, q + n),
//!   for i in q..q + n:  S1(i)           so it is wanted only if q <= n + 64 and 0 <= q + n + 64
//! ```
//! Each range must come near that of the loop's first statement. The loop is then about as long as they are together.

use super::region::{Region, Statement, deepest_dim, second_dim};
use super::schedule::{Kind, Tree};
use super::sizes::without_indices;
use loopwright_affine::{Atom, Poly, Polyhedron};

/// The most values that may lie between two ranges.
const MAX_GAP: i128 = 64;

/// What must hold of the symbols for the loops of `trees` to have no large gaps.
pub fn narrow_if(region: &Region, trees: &[Tree]) -> Option<Polyhedron> {
    let (mut wanted, value) = (Polyhedron::default(), second_dim(0));
    for tree in trees {
        let Tree::Loop(band, body) = tree else { continue };
        wanted = wanted.meet(&narrow_if(region, body)?);
        let own = band.functions.0.iter().filter(|entry| tree.contains(entry.0));
        let mut own = own.map(|(statement, function)| (&region.statements[*statement], function));
        let Some(first) = own.next().filter(|_| !matches!(band.kind, Kind::Copies { .. })) else { continue };
        for other in own.filter(|&other| !share_source(first, other)) {
            let ([first_start, first_end], [start, end]) = (range(first, value)?, range(other, value)?);
            for (start, end) in [(first_start, end), (start, first_end)] {
                let beyond = end.map(|bound| bound.with(value, &(&Poly::from(value) - (MAX_GAP + 1))))?;
                wanted = wanted.meet(&start.meet(&beyond).eliminated(value)?.0);
            }
        }
    }
    Some(wanted)
}

/// Whether two functions differ only by a shift, and run through loops that the source has around both statements.
fn share_source((a, of_a): (&Statement, &Poly), (b, of_b): (&Statement, &Poly)) -> bool {
    deepest_dim(of_a) < Some(a.common_depth(b))
        && (of_a - of_b).as_constant().is_some_and(|shift| shift.abs() <= MAX_GAP)
}

/// The lower and the upper bounds on the `value` of a function, over all instances of its statement.
fn range((statement, function): (&Statement, &Poly), value: Atom) -> Option<[Polyhedron; 2]> {
    let mut values = statement.domain.clone();
    values.push_equality(function - &value.into());
    let values = without_indices(values, statement, None)?;
    let end =
        |sign: i128| values.constraints().iter().filter(move |bound| sign * bound.coefficient(value) > 0);
    Some([1, -1].map(|sign| end(sign).cloned().collect()))
}
