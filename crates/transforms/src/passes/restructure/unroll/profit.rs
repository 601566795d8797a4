//! The cost model of unrolling.

use super::simulate::predict;
use super::{Candidate, Reason};
use crate::passes::restructure::counts::{average_trips, max_trips};
use crate::passes::restructure::replicate::step_of;
use crate::passes::vectorize;
use crate::tools::reduction::Reduction;
use loopwright_ir::{Function, Inst, Op, Request};

/// The most trips that are unrolled completely, unless the source asks for it.
const MAX_FULL_TRIPS: usize = 128;
/// The same where the count is only a bound, so that each copy keeps its test.
const MAX_BOUNDED_TRIPS: usize = 8;
/// The same for an inner loop whose nest may yet be reordered.
const MAX_SHORT_ROW: usize = 16;
/// The same without a profit test.
const MAX_FORCED_TRIPS: usize = 32;
/// The most instructions that are simulated or copied for one loop.
const MAX_WORK: usize = 1 << 15;
/// The most by which savings at run time multiply the size limit.
const MAX_BOOST: usize = 3;
/// In a larger loop, the step and the test are too small a part to be worth saving.
const MAX_BODY_COST: usize = 32;
const MAX_FACTOR: usize = 8;
const FORCED_FACTOR: usize = 4;

/// Whether to unroll completely. If so, the number of trips, and of the instructions that they make.
pub(super) fn check_full(candidate: Candidate<'_>) -> Result<(usize, usize), Reason> {
    let Candidate { view, lp, body, request, .. } = candidate;
    // Counting is the dearest part, so it comes after this.
    if request == Request::None && !view.force && body.cost > MAX_BOOST * full_limit(candidate, true) {
        return Err(Reason::TooLarge);
    }
    let trips = max_trips(view, lp).filter(|&trips| trips <= MAX_WORK).ok_or(Reason::NoConstantCount)?;
    let most = trips.saturating_mul(body.size);
    if most > MAX_WORK && trips > 1 {
        return Err(Reason::TooLarge);
    }
    let is_demanded = match request {
        Request::Factor(factor) if trips > factor as usize => return Err(Reason::TooLarge),
        Request::Factor(_) | Request::Full => true,
        Request::Enable => trips <= MAX_FULL_TRIPS,
        _ => trips == 1 || view.force && trips <= MAX_FORCED_TRIPS,
    };
    if is_demanded && most - body.size <= view.budget {
        return Ok((trips, most));
    }
    let counts = candidate.counts();
    if trips > if counts.is_exact() { MAX_FULL_TRIPS } else { MAX_BOUNDED_TRIPS } {
        return Err(Reason::NoConstantCount);
    }
    let limit = full_limit(candidate, counts.is_exact());
    let prediction =
        predict(view, body, counts, trips, body.cost.max(limit * MAX_BOOST)).ok_or(Reason::TooLarge)?;
    // Code that runs in half the time may be four times as large.
    let (rolled, unrolled) = (prediction.rolled, prediction.unrolled.max(1));
    let boosted =
        if prediction.frees_locals { usize::MAX } else { limit * rolled / unrolled * rolled / unrolled };
    if prediction.unrolled > body.cost {
        body.check_worth_growing(view)?;
        if unrolled > boosted {
            return Err(Reason::TooLarge);
        }
        let is_long_row =
            trips > MAX_SHORT_ROW && view.loops.parent(lp).is_some() && !prediction.frees_locals;
        if is_long_row && view.args.flag("long-rows") == Some(false) {
            return Err(Reason::LongRow);
        }
        // Nothing makes vectors of straight code for this target.
        if view.target.needs_vectorizing() && !prediction.frees_locals && vectorize::is_expected(view, lp) {
            return Err(Reason::Vectorizable);
        }
    }
    if prediction.insts > view.budget + body.size {
        Err(Reason::TooLarge)
    } else {
        Ok((trips, prediction.insts))
    }
}

/// The cost up to which a loop is unrolled completely, if its count is exact or else only a bound.
fn full_limit(candidate: Candidate<'_>, is_exact: bool) -> usize {
    let Candidate { view, lp, .. } = candidate;
    let by_level = view.target.fully_unrolled_cost(view.level);
    let usual = view.args.number("threshold").map_or(by_level, |limit| limit as usize);
    // Where tests, calls or inner loops remain, the loop's own test was a small part of the time.
    let gains_little = !is_exact || view.loops.height(lp) > 0 || has_call(candidate);
    if gains_little { usual / 4 } else { usual }
}

/// The factor by which to unroll a loop that stays one.
pub(super) fn factor(candidate: Candidate<'_>) -> Result<usize, Reason> {
    let Candidate { view, lp, body, request, .. } = candidate;
    // The remainder may take as much as the loop.
    let affordable = (view.budget / (2 * body.size)).max(2);
    if let Request::Factor(factor) = request {
        return Ok(affordable.min(factor as usize));
    }
    let cost = body.cost.max(1);
    let usual = view.target.unrolled_cost(view.level);
    let limit = view.args.number("threshold").map_or(usual, |limit| limit as usize);
    let mut most = (limit / cost).min(MAX_FACTOR);
    if candidate.is_demanded() {
        most = most.max(FORCED_FACTOR).min(affordable);
    } else {
        body.check_worth_growing(view)?;
        if view.loops.height(lp) > 0 {
            return Err(Reason::NotInnermost);
        } else if has_call(candidate) {
            return Err(Reason::HasCall);
        } else if most < 2 || cost > MAX_BODY_COST {
            return Err(Reason::TooLarge);
        }
        // The unrolled loop should still go round.
        let trips = max_trips(view, lp).into_iter().chain(average_trips(view.func, body)).min();
        most = most.min(trips.map_or(most, |trips| trips / 2));
        if most < 2 {
            return Err(Reason::FewTrips);
        }
        let is_ours = view.args.flag("vectorizable").unwrap_or(!view.target.vectorizer_follows());
        // A vectorizer would make far worse code of an unrolled loop.
        if !is_ours && vectorize::is_expected(view, lp) {
            return Err(Reason::Vectorizable);
        }
    }
    let divides = |&factor: &usize| {
        candidate.counts().exits.iter().any(|exit| exit.copy_that_leaves(factor) == Some(factor - 1))
    };
    Ok((most.div_ceil(2).max(2)..=most).rev().find(divides).unwrap_or(1 << most.ilog2()))
}

fn has_call(Candidate { view, body, .. }: Candidate<'_>) -> bool {
    body.insts(view.func).any(|inst| is_hot_call(view.func, inst))
}

pub(super) fn is_hot_call(func: &Function, inst: Inst) -> bool {
    let is_library_call = matches!(func.op(inst), Op::MemCopy | Op::MemMove | Op::MemSet if !func.is_constant(func.args(inst)[2]));
    (is_library_call || func.op(inst).is_call()) && !func.is_cold(func.block_of(inst))
}

/// The reductions whose chain of operations would hold the loop up, and how many accumulators each needs.
pub(super) fn accumulators(
    Candidate { view, body, .. }: Candidate<'_>,
    factor: usize,
) -> Vec<(Reduction, usize)> {
    let func = view.func;
    let indices = (0..func.params(body.header()).len()).filter(|&index| step_of(func, body, index).is_none());
    let reductions: Vec<_> = indices.clone().filter_map(|index| Reduction::find(func, body, index)).collect();
    let most = 1 + view.target.extra_accumulators() / reductions.len().max(1);
    // Another chain that cannot be split takes a cycle at least.
    let has_other_chain = indices.count() > reductions.len();
    let issue_width = view.target.issue_width as usize;
    let with_count = |reduction: Reduction| {
        // The counter's step and the test are not in every copy.
        let others = body.cost.saturating_sub(3).max(if has_other_chain { issue_width } else { 1 });
        let needed = (reduction.latency(func, view.target) * issue_width).div_ceil(others);
        let chosen =
            if view.force { 2.max(needed) } else { 1 << needed.next_power_of_two().min(most).ilog2() };
        let count = view.args.number("accumulators").map_or(chosen, |count| count as usize).min(factor);
        (count > 1).then_some((reduction, count))
    };
    reductions.into_iter().filter_map(with_count).collect()
}
