//! Finds one loop for several statements: a function for each, under which no dependence runs backward.
//!
//! The caller names the index for one statement. The others try a few functions each, and are shifted by constants:
//!
//! ```text
//!   for j                            asked:  S1 by k
//!     for k in 0..j:  S1(j, k)       S2 has no k. By 0 it would come before the S1(j, k) that it needs,
//!     S2(j)                          and by j it comes after those, and before the S1(j', j) that need it.
//! ```
//! A dependence whose least distance is `d` demands `shift(to) >= shift(from) - d`. The least shifts are the longest
//! paths among these demands, and there are none if a cycle keeps growing.

use super::groups::Group;
use super::recipes::Step;
use super::{Freedom, Level, Search};
use crate::passes::nests::dependences::Dependence;
use crate::passes::nests::region::{deepest_dim, dim};
use crate::passes::nests::schedule::{Band, Functions, Kind};
use loopwright_affine::Poly;
use std::rc::Rc;

/// A greater shift keeps statements too far apart to be of use.
const MAX_SHIFT: i128 = 64;
/// The greatest factor of a skew. A stencil of radius 2 in two stages needs it.
pub const MAX_SKEW: i128 = 4;
/// The functions that one call may try.
const MAX_TRIES: usize = 96;

/// The outer indices that are added to a function, by depth and factor.
pub type Skew = [(usize, i128)];

pub fn distance(dependence: &Dependence, functions: &Functions) -> Option<Poly> {
    dependence.pairs.distance(functions.of(dependence.from)?, functions.of(dependence.to)?)
}

/// The skews by the last two of `depths`, the mildest first.
fn skews(depths: &[usize]) -> Vec<Vec<(usize, i128)>> {
    let mut all: Vec<Vec<(usize, i128)>> = match *depths {
        [] => vec![Vec::new()],
        [only] => (0..=MAX_SKEW).map(|factor| vec![(only, factor)]).collect(),
        [.., a, b] => (0..9).map(|both| vec![(a, both / 3), (b, both % 3)]).collect(),
    };
    all.sort_by_key(|skew| skew.iter().map(|term| term.1).sum::<i128>());
    all
}

impl Search<'_> {
    /// The loop that `step` describes for `main`, and whether it had to be skewed.
    pub(super) fn band_for(
        &self,
        step: &Step,
        group: Group,
        main: Group,
        level: &Level,
    ) -> Option<(Rc<Band>, bool)> {
        let is_read_twice = |dependence: &Rc<Dependence>| {
            dependence.conflicts.iter().flatten().any(|end| step.panels.contains(end))
        };
        if level.live_in(group).any(is_read_twice) {
            return None;
        }
        let (functions, is_skewed) = match step.kind {
            Kind::Copies { id, are_lanes } => (self.copies(id, are_lanes, group, main, level)?, false),
            _ => self.skewed_if_need_be(step, group, main.first(), level)?,
        };
        Some((Rc::new(Band { functions, kind: step.kind, panels: step.panels.clone() }), is_skewed))
    }

    /// The functions of the block `id`. They were legal for more pairs than are left.
    fn copies(
        &self,
        id: usize,
        are_lanes: bool,
        group: Group,
        main: Group,
        level: &Level,
    ) -> Option<Functions> {
        let block =
            level.around.iter().find(|band| matches!(band.kind, Kind::Block { id: own, .. } if own == id))?;
        let is_within_lane = |dependence: &Rc<Dependence>| {
            distance(dependence, &block.functions).and_then(|distance| dependence.least(&-&distance))
                >= Some(0)
        };
        (!are_lanes || group == main && level.live_in(group).all(is_within_lane))
            .then(|| block.functions.clone())
    }

    fn skewed_if_need_be(
        &self,
        step: &Step,
        group: Group,
        main: usize,
        level: &Level,
    ) -> Option<(Functions, bool)> {
        // A skew by a loop that stands further in changes the walk of that loop, unless a tile keeps it short.
        let is_tiled =
            |depth: usize| level.around.iter().any(|band| band.functions.index_of(main) == Some(depth));
        let may_skew = |&depth: &usize| {
            self.freedom.contains(Freedom::RESHAPE)
                && depth < step.depth
                && (matches!(step.kind, Kind::Tile(_)) || is_tiled(depth))
        };
        let outer: Vec<usize> = level.open(self.region, main).into_iter().filter(may_skew).collect();
        let attempt = |skew: &Skew| self.hyperplane(group, &[(main, step.depth)], skew, level);
        let (functions, mut skew) =
            skews(&outer).into_iter().find_map(|skew| Some((attempt(&skew)?, skew)))?;
        if let Some(term) = skew.iter_mut().find(|term| Some(term.0) == step.lags_behind) {
            term.1 += 1;
            return Some((attempt(&skew)?, true));
        }
        Some((functions, skew.iter().any(|term| term.1 > 0)))
    }

    /// Functions for `group` that keep the live dependences. The statements of `seeds` get the indices at those depths.
    pub(super) fn hyperplane(
        &self,
        group: Group,
        seeds: &[(usize, usize)],
        skew: &Skew,
        level: &Level,
    ) -> Option<Functions> {
        self.fuel.set(self.fuel.get().checked_sub(1)?);
        let main = seeds[0].0;
        let order: Vec<usize> =
            std::iter::once(main).chain(group.iter().filter(|&other| other != main)).collect();
        let candidates: Vec<Vec<Poly>> =
            order.iter().map(|&statement| self.candidates(statement, seeds, skew, level)).collect();
        // The choice for each statement so far. A dead end moves the last one on.
        let mut choices = vec![0];
        for _ in 0..MAX_TRIES {
            let last = choices.len() - 1;
            if choices[last] == candidates[last].len() {
                choices.pop();
                *choices.last_mut()? += 1;
                continue;
            }
            let chosen =
                choices.iter().enumerate().map(|(at, &choice)| (order[at], candidates[at][choice].clone()));
            match self.shifted(Functions(chosen.collect()), level) {
                Some(functions) if choices.len() == order.len() => return Some(functions),
                Some(_) => choices.push(0),
                None => choices[last] += 1,
            }
        }
        None
    }

    /// The functions that `statement` may have beside the seeds, the most natural first.
    fn candidates(
        &self,
        statement: usize,
        seeds: &[(usize, usize)],
        skew: &Skew,
        level: &Level,
    ) -> Vec<Poly> {
        let (own, (main, depth)) = (&self.region.statements[statement], seeds[0]);
        let common = |other: usize| own.common_depth(&self.region.statements[other]);
        let seeded = seeds
            .iter()
            .find(|seed| seed.0 == statement)
            .or(seeds.iter().find(|seed| seed.1 < common(seed.0)));
        let mut functions: Vec<Poly> = match seeded {
            Some(&(_, depth)) => vec![dim(depth).into()],
            None => {
                let (mut depths, open) =
                    (Vec::from_iter((0..own.depth()).rev()), level.open(self.region, statement));
                depths
                    .sort_by_key(|depth| open.iter().position(|other| other == depth).unwrap_or(usize::MAX));
                // A statement without such a loop may run where that loop begins or ends.
                let ends = self.region.statements[main].domain.constraints().iter().filter_map(|bound| {
                    let sign = Some(bound.coefficient(dim(depth))).filter(|sign| sign.abs() == 1)?;
                    let end = &Poly::from(dim(depth)) - &bound.times(&sign.into())?;
                    (deepest_dim(&end) < Some(common(main))).then_some(end)
                });
                depths.into_iter().map(|depth| dim(depth).into()).chain(ends).collect()
            }
        };
        for &(outer, factor) in skew.iter().filter(|term| term.0 < common(main)) {
            let term = Poly::from(dim(outer)).times(&factor.into()).unwrap_or_default();
            functions.iter_mut().for_each(|function| *function = &*function + &term);
        }
        functions
    }

    /// `functions` with the least shifts that make them legal. The first is not shifted.
    fn shifted(&self, mut functions: Functions, level: &Level) -> Option<Functions> {
        let group: Group = functions.0.iter().map(|entry| entry.0).collect();
        let mut demands = Vec::new();
        for dependence in level.live_in(group) {
            let least = distance(dependence, &functions).and_then(|distance| dependence.least(&distance));
            let least =
                least.filter(|&least| least >= if dependence.from == dependence.to { 0 } else { -MAX_SHIFT });
            if least.is_none_or(|least| least < 0) {
                self.last_conflict.set(Some(dependence.culprits(self.region)));
            }
            demands.push((dependence.from, dependence.to, -least?));
        }
        // The uses of a variable's cell are best kept in one iteration.
        for (variable, data) in self.region.variables.iter().enumerate() {
            let users = self
                .region
                .users(variable)
                .filter(|&user| functions.of(user).is_some_and(|f| deepest_dim(f) < Some(data.scope)));
            let pairs = users.clone().flat_map(|a| users.clone().map(move |b| (a, b, 0)));
            demands.extend(pairs.filter(|&(a, b, _)| functions.of(a) == functions.of(b)));
        }
        let mut shifts = vec![0; self.region.statements.len()];
        for _ in 0..=group.len() {
            let before = shifts.clone();
            demands.iter().for_each(|&(from, to, gap)| shifts[to] = shifts[to].max(shifts[from] + gap));
            if shifts == before {
                let base = shifts[functions.0[0].0];
                functions
                    .0
                    .iter_mut()
                    .for_each(|(statement, function)| *function = &*function + (shifts[*statement] - base));
                return Some(functions);
            }
        }
        None
    }
}
