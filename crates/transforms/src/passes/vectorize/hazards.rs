//! The dependences that vectors could break.
//!
//! Within a vector, one access is made for all lanes before the next is made for any. So the `first` of two accesses,
//! in iteration `i + t`, overtakes the `second` in iteration `i`, for each `t` from 1 to the lanes less one. If a store
//! has moved down to the end of its window, that also happens for `t = 0`.
//!
//! ```text
//!   first:   load  b[i]      at  B + 4i         they meet if  -4 < (A - B) - 4t < 4
//!   second:  store a[i]      at  A + 4i         with 8 lanes, that is  0 < A - B < 32
//! ```
//! If `A - B` is a constant, that limits the lanes. Otherwise one unsigned comparison tests it ahead of the loop, and
//! passes for an update in place. Accesses with different steps are left to dependence analysis.

use super::Reason;
use super::accesses::{Accesses, Member};
use super::flow::Flow;
use super::test::nests_around;
use crate::driver::LoopView;
use crate::tools::recipe::{Recipe, Term};
use loopwright_affine::Clauses;
use loopwright_ir::{BinOp, Inst, IntPred, Lane};
use loopwright_memory::{Alias, Dependences, Location};
use loopwright_scev::Expr;
use std::cell::LazyCell;

/// The most iterations that run at once. A window has four times as many elements.
pub const MAX_LANES: u16 = Lane::MAX_COUNT / 4;

/// A distance that is known only at run time, and the values that it must not have.
struct Distance {
    bytes: Expr,
    step: i128,
    /// The two accesses meet if `bytes - step * t` is in this closed range, for a `t` from `nearest` on.
    meeting: (i128, i128),
    nearest: i128,
}

impl Distance {
    fn forbidden(&self, lanes: u16) -> (i128, i128) {
        let shifts = [self.nearest, i128::from(lanes) - 1].map(|t| self.step * t);
        (self.meeting.0 + shifts[0].min(shifts[1]), self.meeting.1 + shifts[0].max(shifts[1]))
    }
}

pub struct Hazards {
    /// The most iterations that may run at once.
    pub max_lanes: u16,
    distances: Vec<Distance>,
}

impl Hazards {
    pub fn new(
        view: &LoopView<'_>,
        flow: &Flow<'_>,
        accesses: &Accesses,
        deps: &Dependences<'_>,
        clauses: &mut Clauses,
    ) -> Result<Self, Reason> {
        let (members, aliases) = (&accesses.members, view.aliases.across(view.loops, flow.lp));
        let place = |at: usize| {
            if members[at].reference.is_store() { accesses.windows[members[at].window].last } else { at }
        };
        let mut hazards = Self { max_lanes: MAX_LANES, distances: Vec::new() };
        let of_nest = |root| Dependences::new(view.scev, &view.aliases, view.loops, root);
        let nests = LazyCell::new(|| nests_around(view, flow.lp).map(of_nest).collect::<Vec<_>>());
        let pairs = (0..members.len()).flat_map(|a| (0..members.len()).map(move |b| (a, b)));
        for (a, b) in pairs.filter(|&(a, b)| place(a) < place(b)) {
            let (first, second) = (&members[a], &members[b]);
            let [first_inst, second_inst] = [first, second].map(|member| member.reference.inst());
            let locations = Location::of(view.func, first_inst).zip(Location::of(view.func, second_inst));
            // Types show only that a load does not read an earlier store.
            let is_apart = |(ahead, behind): (Location, Location)| {
                aliases.alias(if first.reference.is_store() { ahead.untyped() } else { ahead }, behind)
                    == Alias::No
            };
            if !first.reference.is_store() && !second.reference.is_store() || locations.is_some_and(is_apart)
            {
                continue;
            }
            let is_tested = |nest: &Dependences<'_>| are_known_apart(nest, [first_inst, second_inst]);
            if first.family != second.family && nests.iter().any(is_tested) {
                continue;
            }
            let nearest = if b < a && flow.leads(second.block, first.block) { 0 } else { 1 };
            let limit = if first.step == second.step {
                hazards.side_by_side(view, members, [first, second], nearest)
            } else {
                let distances = deps.between_assuming(&first.reference, &second.reference, clauses);
                distances.and_then(|distances| (nearest..MAX_LANES.into()).find(|&t| distances[0].allows(-t)))
            };
            hazards.max_lanes = limit.map_or(hazards.max_lanes, |t| hazards.max_lanes.min(t as u16));
            if hazards.max_lanes < 2 {
                return Err(Reason::Dependence(first_inst, second_inst));
            } else if !view.force && stalls(view, accesses, [first, second]) {
                return Err(Reason::Stall(first_inst, second_inst));
            }
        }
        // A deferred store passes all other accesses, in whichever iteration.
        for store in accesses.deferred.iter().map(|deferred| &deferred.reference) {
            for other in deps.references().iter().filter(|other| other.inst() != store.inst()) {
                if deps.between_assuming(store, other, clauses).is_some() {
                    return Err(Reason::Dependence(store.inst(), other.inst()));
                }
            }
        }
        Ok(hazards)
    }

    /// The least `t` for which two accesses of one step are known to meet. What is not known is noted for the test.
    fn side_by_side(
        &mut self,
        view: &LoopView<'_>,
        members: &[Member],
        [first, second]: [&Member; 2],
        nearest: i128,
    ) -> Option<i128> {
        let (step, known) = (first.step, second.offset - first.offset);
        let meeting = (1 - second.size() - known, first.size() - 1 - known);
        if first.family == second.family {
            return (nearest..MAX_LANES.into()).find(|t| (meeting.0..=meeting.1).contains(&(-step * t)));
        }
        let bytes = view.scev.sub(members[second.family].start, members[first.family].start);
        self.distances.push(Distance { bytes, step, meeting, nearest });
        None
    }

    /// What must be avoided for `lanes` iterations to run at once. Ranges that lie close are tested as one.
    pub fn forbidden_gaps(&self, lanes: u16) -> Vec<Gap> {
        const CLOSE: i128 = 4096;
        let mut gaps: Vec<Gap> = Vec::new();
        for distance in &self.distances {
            let (bytes, (least, most)) = (distance.bytes, distance.forbidden(lanes));
            match gaps.iter_mut().find(|gap| gap.bytes == bytes && (gap.least - least).abs() < CLOSE) {
                Some(gap) => (gap.least, gap.most) = (gap.least.min(least), gap.most.max(most)),
                None => gaps.push(Gap { bytes, least, most }),
            }
        }
        gaps
    }
}

/// The bytes between two addresses, and the closed range in which they must not be.
pub struct Gap {
    pub bytes: Expr,
    least: i128,
    most: i128,
}

impl Gap {
    /// The test, given the code for its `bytes`.
    pub fn is_avoided(&self, recipe: &mut Recipe, bytes: Term) -> Term {
        let past_least = recipe.binary_int(BinOp::Sub, bytes, self.least);
        let length = recipe.int_like(bytes, self.most - self.least);
        let is_outside = recipe.icmp(IntPred::Ugt, past_least, length);
        recipe.freeze(is_outside)
    }
}

/// Whether an earlier test of the `nest` has shown two of its accesses to share no byte.
fn are_known_apart(nest: &Dependences<'_>, pair: [Inst; 2]) -> bool {
    let find = |inst: Inst| nest.references().iter().find(|reference| reference.inst() == inst);
    let [Some(first), Some(second)] = pair.map(find) else { return false };
    let mut needed = Clauses::default();
    if nest.between_assuming(first, second, &mut needed).is_some() {
        return false;
    }
    nest.simplify(&mut needed);
    needed.is_empty()
}

/// Whether a vector is loaded from parts of two that were just stored, which no processor forwards.
fn stalls(view: &LoopView<'_>, accesses: &Accesses, mut pair: [&Member; 2]) -> bool {
    pair.sort_by_key(|member| member.reference.is_store());
    let [load, store] = pair;
    let behind =
        (accesses.windows[store.window].offset - accesses.windows[load.window].offset) * load.step.signum();
    !load.reference.is_store()
        && (load.family, load.step) == (store.family, store.step)
        && (1..view.target.store_queue_bytes()).contains(&behind)
        && behind % i128::from(view.target.vector_bits / 8) != 0
}
