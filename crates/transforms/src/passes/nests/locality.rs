//! How the accesses of a nest move through memory.

use super::dependences::NestDependences;
use super::distribute::Distribution;
use super::nest::{Nest, Place};
use crate::driver::LoopView;
use loopwright_memory::{Reference, Subscripted};
use loopwright_scev::Expr;

/// Accesses of the band that walk through one array together.
pub struct Walk {
    pub size: u64,
    /// For each loop of the nest, the bytes between iterations. A stride that is not constant counts as a
    /// cache line, as all larger ones do.
    pub strides: Vec<u64>,
    pub writes: bool,
}

pub fn walks(
    view: &LoopView<'_>,
    nest: &Nest,
    parts: &Distribution,
    deps: &NestDependences<'_>,
) -> Vec<Walk> {
    let (scev, line) = (view.scev, u64::from(view.target.cache_line));
    let is_in_band = |&(reference, place): &(&Reference, Place)| {
        place == Place::Body
            || parts.band.insts.contains(&reference.inst())
            || parts.is_cell(reference.inst())
    };
    let mut walks: Vec<(Option<Subscripted>, Walk)> = Vec::new();
    for (reference, _) in nest.accesses(deps.references()).into_iter().filter(is_in_band) {
        let shape = deps.guess_address(reference);
        let is_near = |a: Expr, b: Expr| {
            scev.as_constant(scev.sub(a, b)).is_some_and(|gap| gap.signed().unsigned_abs() < line.into())
        };
        let twin = walks.iter_mut().find(|(other, _)| {
            shape
                .as_ref()
                .zip(other.as_ref())
                .is_some_and(|(a, b)| a.strides == b.strides && is_near(a.start, b.start))
        });
        if let Some((_, walk)) = twin {
            walk.writes |= reference.is_store();
            continue;
        }
        let stride = |depth: usize| match &shape {
            _ if depth >= reference.loops().len() => 0,
            Some(Subscripted { strides, .. }) => scev
                .as_constant(strides[depth])
                .map_or(line, |bytes| bytes.signed().unsigned_abs().min(line.into()) as u64),
            None => line,
        };
        let strides = (0..nest.levels.len()).map(stride).collect();
        walks.push((shape, Walk { size: reference.size().into(), strides, writes: reference.is_store() }));
    }
    walks.into_iter().map(|(_, walk)| walk).collect()
}
