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
use crate::driver::LoopView;
use crate::tools::body::LoopBody;
use crate::tools::expand::Expander;
use crate::tools::recipe::{Recipe, Term};
use loopwright_affine::Clauses;
use loopwright_ir::{BinOp, IntPred, Lane};
use loopwright_memory::{Alias, Dependences, Location};
use loopwright_scev::Expr;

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

    /// Conditions under which `lanes` iterations may run at once. Ranges that lie close are tested as one.
    pub fn tests(
        &self,
        view: &LoopView<'_>,
        body: &LoopBody,
        lanes: u16,
        ahead: &mut Recipe,
    ) -> Option<Vec<Term>> {
        const CLOSE: i128 = 4096;
        let mut ranges: Vec<(Expr, i128, i128)> = Vec::new();
        for distance in &self.distances {
            let (least, most) = distance.forbidden(lanes);
            let is_close = |range: &&mut (Expr, i128, i128)| {
                range.0 == distance.bytes && (range.1 - least).abs() < CLOSE
            };
            match ranges.iter_mut().find(is_close) {
                Some(range) => (range.1, range.2) = (range.1.min(least), range.2.max(most)),
                None => ranges.push((distance.bytes, least, most)),
            }
        }
        let test = |(bytes, least, most): (Expr, i128, i128)| {
            let bytes = Expander::new(view, ahead, body.entry).expr(bytes)?;
            let (past_least, length) =
                (ahead.binary_int(BinOp::Sub, bytes, least), ahead.int_like(bytes, most - least));
            let is_outside = ahead.icmp(IntPred::Ugt, past_least, length);
            Some(ahead.freeze(is_outside))
        };
        ranges.into_iter().map(test).collect()
    }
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
