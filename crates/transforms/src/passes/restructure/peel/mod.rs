//! Peeling: run a loop's first iterations, or its last one, as straight code.
//!
//! ```text
//!    first                last
//!      A                   br count != 0 --+
//!      A <-+               A <-+           |
//!      |---+               |---+           |
//!    exit                  A <-------------+
//!                         exit
//! ```
//! Every iteration still runs once and in its turn. The gain is in the loop that remains, which is simplified
//! here by what the special iterations have settled.

mod conditions;
mod invariants;

use super::counts::{CountedExit, Counts, Trips, max_trips};
use super::replicate::{Replicator, Taken, add_join};
use super::specialize::Knowledge;
use crate::Level;
use crate::driver::{self, Assessment, LoopView, Refusal};
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::prune::drop_trivial_params;
use crate::tools::recipe::Recipe;
use conditions::{Comparison, Decision};
use invariants::{Follower, Settled};
use loopwright_ir::{Disabled, Function, Inst, Use};
use loopwright_loops::Loop;

/// The most iterations that are peeled unasked.
const MAX_COUNT: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the first and the last iterations are like the others")]
    NothingToGain,
    #[error("the loop has size {0}, over the limit of {1}")]
    TooLarge(usize, usize),
    #[error("no loop would remain")]
    FewTrips,
    #[error("the loop has a loop inside")]
    NotInnermost,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            _ => Vec::new(),
        }
    }

    fn assess(&self, view: &LoopView<'_>, lp: Loop) -> Assessment {
        match self {
            Self::Obstacle(obstacle) => obstacle.assess(view, lp),
            Self::TooLarge(..) => Assessment::DECLINED,
            Self::NothingToGain | Self::FewTrips | Self::NotInnermost => Assessment::INAPPLICABLE,
        }
    }
}

pub struct Plan {
    body: LoopBody,
    /// What holds in the loop that remains.
    decisions: Vec<Decision>,
    end: End,
}

enum End {
    First { count: usize, settled: Settled, followers: Vec<Follower> },
    Last { exit: CountedExit, recipe: Recipe, trips: Trips },
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        match self.end {
            End::First { count: 1, .. } => "peeled the first iteration".to_owned(),
            End::First { count, .. } => format!("peeled the first {count} iterations"),
            End::Last { .. } => "peeled the last iteration".to_owned(),
        }
    }

    fn growth(&self) -> usize {
        self.body.size * if let End::First { count, .. } = self.end { count } else { 1 }
    }
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Plan, Reason> {
    let func = view.func;
    let body = LoopBody::duplicable(view, lp, Disabled::PEEL)?;
    let asked = view.args.number("count").map(|count| count as usize);
    let is_demanded = view.force || asked.is_some();
    let usual = if view.level >= Level::O3 { 120 } else { 24 };
    let limit = view.args.number("threshold").map_or(usual, |limit| limit as usize);
    if !is_demanded {
        body.check_worth_growing(view)?;
        // It would gain little beside the inner loop, and could spoil the nest for interchange.
        if view.loops.height(lp) > 0 {
            return Err(Reason::NotInnermost);
        } else if body.cost > limit {
            return Err(Reason::TooLarge(body.cost, limit));
        }
    }
    let affordable = if is_demanded { MAX_COUNT } else { MAX_COUNT.min(limit / body.cost.max(1)) };
    let most = asked.unwrap_or(affordable);

    let comparisons = conditions::comparisons(view, lp, &body);
    let early = conditions::decided_early(view, lp, &body, &comparisons, most);
    let settled = Settled::find(view, lp, &body);
    let followers = invariants::followers(func, &body);
    let needed = (early.iter().map(|&(count, _)| count))
        .chain(invariants::until_invariant(func, &body, most))
        .chain((settled.is_worthwhile || !followers.is_empty()).then_some(1))
        .max();
    if asked.or(needed).is_none()
        && !comparisons.is_empty()
        && view.args.flag("last") != Some(false)
        && let Some((decisions, end)) = plan_last(view, lp, &body, &comparisons)
    {
        return Ok(Plan { body, decisions, end });
    }
    let count = asked.or(needed).or(view.force.then_some(1)).ok_or(Reason::NothingToGain)?;
    if !is_demanded && max_trips(view, lp).is_some_and(|trips| trips <= count) {
        return Err(Reason::FewTrips);
    }
    let decisions = early.into_iter().map(|(_, decision)| decision).collect();
    Ok(Plan { body, decisions, end: End::First { count, settled, followers } })
}

fn plan_last(
    view: &LoopView<'_>,
    lp: Loop,
    body: &LoopBody,
    comparisons: &[Comparison],
) -> Option<(Vec<Decision>, End)> {
    let exit = *Counts::new(view, lp, body).exits.last()?;
    let decisions = conditions::decided_until_last(view, lp, body, comparisons, &exit);
    if decisions.is_empty() {
        return None;
    }
    let mut recipe = Recipe::default();
    let count = exit.expand(view, lp, body, &mut recipe)?;
    let trips = exit.groups(view.func, body, &mut recipe, count, 1, false);
    Some((decisions, End::Last { exit, recipe, trips }))
}

pub fn apply(func: &mut Function, Plan { body, decisions, end }: Plan) {
    let mut copier = Replicator::new(func, &body);
    match end {
        End::First { count, settled, followers } => {
            let (mut open, mut last) = (Some(body.entry), None);
            for _ in 0..count {
                let Some(edge) = open else { break };
                let (copies, next) = copier.iteration(func, edge, &[]);
                (open, last) = (next, Some(copies));
            }
            if let (Some(_), Some(last)) = (open, last) {
                for decision in &decisions {
                    let value = decision.value(func, decision.outcome);
                    func.replace_inst(decision.inst, value);
                }
                settled.apply(func, &last);
                followers.iter().for_each(|follower| follower.apply(func, &body));
                (0..count).for_each(|_| drop_trivial_params(func, body.header()));
                Knowledge::default().specialize(func, &body.blocks);
            }
        }
        End::Last { exit, mut recipe, trips } => {
            let (enough, stop) = trips.emit(func, &body, &mut recipe);
            let (join, rest) = add_join(func, &body);
            let uses_of = |decision: &Decision| func.uses(func.result(decision.inst)).collect();
            let uses: Vec<Vec<Use>> = decisions.iter().map(uses_of).collect();
            let decide = |func: &mut Function, is_last: bool| {
                for (decision, uses) in decisions.iter().zip(&uses) {
                    let value = decision.value(func, decision.outcome != is_last);
                    uses.iter().for_each(|&site| func.set_use(site, value));
                }
            };
            decide(func, false);
            let entry = copier.only_if(func, body.entry, enough, join);
            if let Some(open) = copier.repeat(func, entry, &[exit.stay], stop) {
                func.set_target(open, join);
            }
            decide(func, true);
            copier.last_iterations(func, rest, &[Taken::from_slice(&[exit.leave])]);
        }
    }
    copier.finish(func);
}
