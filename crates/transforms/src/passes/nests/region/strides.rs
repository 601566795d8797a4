//! Guesses which of the strides that are known only at run time are 1. The test ahead of the region makes sure.
//!
//! An access such as `a[i * rows + j * columns]` has no constant stride, so no order of the loops would get vectors.
//! Arrays are mostly stored row by row and described in that order, so the guess is the stride that is declared last.

use super::{Coordinates, Place, Region, dim};
use crate::driver::LoopView;
use loopwright_affine::{Atom, Poly};
use loopwright_ir::Op;
use loopwright_scev::{Expr, Kind};

pub fn likely_units(view: &LoopView<'_>, region: &Region, coordinates: &Coordinates<'_>) -> Vec<Expr> {
    let mut walks: Vec<Vec<Poly>> = Vec::new();
    for statement in &region.statements {
        for access in &statement.accesses {
            let Place::Affine { pointer, .. } = &access.place else { continue };
            let strides = (0..statement.depth()).filter_map(|depth| pointer.offset.linear_in(dim(depth)));
            walks.push(
                strides.map(|stride| stride.0).filter(|stride| stride.as_constant() != Some(0)).collect(),
            );
        }
    }
    let (dense, strided): (Vec<_>, Vec<_>) =
        walks.iter().partition(|strides| strides.iter().any(|stride| stride.degree() == 0));
    // What bounds a loop, or is the row of another access, is a size.
    let bounds = region.statements.iter().flat_map(|statement| statement.domain.constraints());
    let is_size =
        |atom: Atom| bounds.clone().chain(dense.iter().copied().flatten()).any(|poly| poly.mentions(atom));
    let mut units = Vec::new();
    for strides in strided {
        let alone = strides
            .iter()
            .filter(|stride| stride.atoms().count() == 1)
            .flat_map(Poly::atoms)
            .filter(|&atom| !is_size(atom));
        let symbols: Vec<Expr> =
            alone.filter_map(|atom| Some(*coordinates.affine.symbols().invariant(atom)?.0)).collect();
        if !symbols.iter().any(|symbol| units.contains(symbol)) {
            units.extend(symbols.into_iter().max_by_key(|&symbol| declared_at(view, symbol)));
        }
    }
    units
}

/// The place of a field in its structure, or else of a value in the function.
fn declared_at(view: &LoopView<'_>, symbol: Expr) -> Option<i64> {
    let Kind::Unknown(value) = view.scev.kind(symbol) else { return None };
    match view.func.def_op(value) {
        Some((Op::Load(_), &[field])) => view.aliases.base_and_offset(field).map(|place| place.1),
        _ => Some(value.index() as i64),
    }
}
