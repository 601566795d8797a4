//! A statement on its way down a schedule: what the loops so far say of its indices, and what is left to enforce.
//!
//! ```text
//!                          indices          free      constraints
//!   at the start           (i, j)           i, j      0 <= j <= i < n
//!   in a block V of i      (V + O, j)       j, O      0 <= j <= V + O < n,  0 <= O < 4
//!   in a loop W over j     (V + O, W)       O         0 <= W <= V + O < n,  0 <= O < 4
//! ```
//! Each instance of the statement is one value of the free variables in one iteration of the loops so far.

use super::{loop_index, tile_offset};
use crate::passes::nests::region::{Statement, at_instance, depth_of, dim};
use loopwright_affine::{Atom, Poly, Polyhedron};

#[derive(Clone)]
pub struct Pending {
    pub statement: usize,
    pub indices: Vec<Poly>,
    pub constraints: Polyhedron,
    /// The indices of the statement and the offsets in tiles that no loop has a value for yet.
    pub free: Vec<Atom>,
    /// The same for the offsets in blocks, each with the size of its block.
    pub free_in_blocks: Vec<(Atom, u32)>,
}

/// That `offset` lies in a tile of `size`.
pub fn within(offset: Atom, size: u32) -> [Poly; 2] {
    [offset.into(), &-&Poly::from(offset) + (i128::from(size) - 1)]
}

impl Pending {
    pub fn new(at: usize, statement: &Statement) -> Self {
        let free: Vec<Atom> = (0..statement.depth()).map(dim).collect();
        let indices = free.iter().map(|&index| index.into()).collect();
        Self {
            statement: at,
            indices,
            constraints: statement.domain.clone(),
            free,
            free_in_blocks: Vec::new(),
        }
    }

    pub fn unknowns(&self) -> impl DoubleEndedIterator<Item = Atom> {
        self.free_in_blocks.iter().map(|offset| offset.0).chain(self.free.iter().copied())
    }

    pub fn is_known(&self, poly: &Poly) -> bool {
        !self.unknowns().any(|unknown| poly.mentions(unknown))
    }

    pub fn substitute(&mut self, atom: Atom, value: &Poly) -> Option<()> {
        self.constraints = self.constraints.map(|poly| poly.with(atom, value))?;
        self.indices = self.indices.iter().map(|poly| poly.with(atom, value)).collect::<Option<_>>()?;
        self.settle(atom);
        Some(())
    }

    /// Says that a loop now gives `atom` its values.
    pub fn settle(&mut self, atom: Atom) {
        self.free.retain(|&other| other != atom);
        self.free_in_blocks.retain(|other| other.0 != atom);
    }

    /// Keeps the instances for which `function` is `value`. That gives a free variable, or else is a constraint.
    pub fn bind(&mut self, function: &Poly, value: &Poly) -> Option<()> {
        let gap = &at_instance(function, &self.indices)? - value;
        let solvable = || self.unknowns().rev().filter(|&unknown| gap.coefficient(unknown).abs() == 1);
        // The offsets of blocks go last, since their copies are to run through them.
        let Some(unknown) = solvable().find(|&atom| depth_of(atom).is_some()).or(solvable().next()) else {
            self.constraints.push_equality(gap);
            return Some(());
        };
        self.substitute(unknown, &(&Poly::from(unknown) - &gap.times(&gap.coefficient(unknown).into())?))
    }

    /// Keeps the instances for which `function` lies in the tile of `size` at `level`.
    pub fn enter(&mut self, function: &Poly, level: usize, size: u32, is_block: bool) -> Option<()> {
        let (start, offset) = (Poly::from(loop_index(level)), tile_offset(level));
        if size == 1 {
            return self.bind(function, &start);
        }
        self.bind(function, &(&start + &offset.into()))?;
        self.constraints.extend(within(offset, size));
        if is_block {
            self.free_in_blocks.push((offset, size))
        } else {
            self.free.push(offset)
        }
        Some(())
    }

    /// What its constraints demand of the known variables, and whether an instance exists wherever that holds.
    pub fn shadow(&self) -> Option<(Polyhedron, bool)> {
        self.unknowns().rev().try_fold((self.constraints.clone(), true), |(set, is_exact), unknown| {
            let (shadow, stays_exact) = set.eliminated(unknown)?;
            Some((shadow, is_exact && stays_exact))
        })
    }

    /// What must hold of `index` for every copy in each block to be an instance, as far as it is up to that index.
    pub fn for_whole_blocks(&self, index: Atom) -> Option<Vec<Poly>> {
        let own = self.constraints.constraints().iter().filter(|poly| poly.mentions(index));
        let worst = |poly: &Poly| {
            self.free_in_blocks.iter().try_fold(poly.clone(), |poly, &(offset, size)| {
                poly.with(
                    offset,
                    &Poly::from(if poly.coefficient(offset) > 0 { 0 } else { i128::from(size) - 1 }),
                )
            })
        };
        own.filter(|poly| !self.free.iter().any(|&free| poly.mentions(free))).map(worst).collect()
    }
}
