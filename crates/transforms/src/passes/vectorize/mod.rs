//! The vectorizer: several iterations of an innermost loop at once, one in each lane.
//!
//! ```text
//!                                 if n >= 4 and a does not overtake b:
//!   for i in 0..n                   for i in steps of 16:  a[i..i+16] = b[i..i+16] * k      the first stage
//!     a[i] = b[i] * k      =>       for i in steps of 4:   a[i..i+4] = b[i..i+4] * k        the second
//!                                 for i in the rest:       a[i] = b[i] * k                  the original
//! ```
//! The original loop stays as it is. It runs the last iterations, and all of them if a test fails. Every exit is
//! taken from there, or after the last iteration, so no vector loop has to know in which lane it left.
//!
//! A plan is made in this order:
//!
//! | module | finds |
//! | --- | --- |
//! | [`flow`] | which blocks run when, and for how many iterations no counted exit is taken |
//! | [`accesses`] | the windows of memory that a vector loads or stores, and why it may |
//! | [`hazards`] | how many lanes the dependences allow, and the test for those that are unknown |
//! | [`convert`] | what one lane computes, as a [`graph`] without branches, in [`narrow`] types |
//! | [`stage`] | the code of a loop with a given number of lanes |
//! | [`profit`] | the stages that pay |
//! | [`test`](mod@test) | the code that checks the assumptions, ahead of the loop and of its nest |

mod accesses;
mod choices;
mod convert;
mod emit;
mod flow;
mod forecast;
mod graph;
mod groups;
mod hazards;
mod narrow;
mod patterns;
mod profit;
mod stage;
mod sums;
mod test;

use super::{Kind, OptionKind, Pass, PassOption};
use crate::driver::{Assessment, LoopView, Plan, Refusal, Visit, advice};
use crate::tools::blame;
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::recipe::{Recipe, Term};
use accesses::{Accesses, Deferred};
use convert::{Carried, Kernel};
use flow::{Flow, Trips};
use hazards::Hazards;
use loopwright_affine::Clauses;
use loopwright_ir::{BinOp, Disabled, Inst, Int, IntPred, Lane, Request};
use loopwright_loops::Loop;
use loopwright_memory::Dependences;
use stage::Stage;
use test::{Assumed, Test};

/// The most instructions of a loop. It also bounds the depth of the recursions over its graph.
const MAX_SIZE: usize = 160;
/// The most that the test ahead of the loop may cost.
const MAX_TEST_COST: usize = 96;

pub(super) const PASSES: &[Pass] = &[Pass {
    name: "vectorize",
    summary: "run several iterations of an innermost loop at once, in the lanes of vectors",
    options: &[PassOption {
        name: "lanes",
        kind: OptionKind::Number(2, Lane::MAX_COUNT as u32 / 4),
        help: "the iterations that run at once, rounded down to a power of two",
    }],
    kind: Kind::Loop,
    run: |cx| cx.each_loop(Visit::InnerFirst, plan, emit::apply),
}];

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the target has no vectors that we can use")]
    NoVectors,
    #[error("the loop has a loop inside it")]
    NotInnermost,
    #[error("the loop is too large for vectors")]
    TooLarge,
    #[error("the loop has an effect other than a plain load or store")]
    Effects,
    #[error("nothing tells how often the loop runs")]
    UnknownCount,
    #[error("an access does not walk through neighbouring elements")]
    Scattered(Inst),
    #[error("a vector would read memory that the loop may not read")]
    Unreadable(Inst),
    #[error("a vector would write memory that the loop may not write")]
    PartialStore(Inst),
    #[error("an iteration depends on memory that the one before it touches")]
    Dependence(Inst, Inst),
    #[error("a load would have to wait for a store that it partly overlaps")]
    Stall(Inst, Inst),
    #[error("an iteration needs a value from the one before it")]
    Recurrence,
    #[error("an operation or its type has no vector form")]
    NoVectorForm(Inst),
    #[error("the target lacks a vector instruction that the loop needs")]
    Unsupported,
    #[error("the run-time test would be too large")]
    CostlyTest,
    #[error("the loop runs too few times to fill a vector")]
    FewTrips,
    #[error("vectors would not be faster")]
    Unprofitable,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        use Reason::*;
        match *self {
            Obstacle(obstacle) => obstacle.culprits(view, lp),
            Effects => blame::beyond_plain_accesses(view, lp),
            UnknownCount => blame::uncounted_exits(view, lp),
            Scattered(inst) | Unreadable(inst) | PartialStore(inst) | NoVectorForm(inst) => vec![inst],
            Dependence(first, second) | Stall(first, second) => vec![first, second],
            _ => Vec::new(),
        }
    }

    fn assess(&self, view: &LoopView<'_>, lp: Loop) -> Assessment {
        use Reason::*;
        match self {
            Obstacle(obstacle) => obstacle.assess(view, lp),
            NoVectors | NotInnermost => Assessment::INAPPLICABLE,
            FewTrips | Unprofitable | Stall(..) => Assessment::DECLINED,
            Effects => blame::assess_effects(view, lp),
            TooLarge => Assessment::advising(advice::SIZE),
            UnknownCount => Assessment::advising(advice::COUNT),
            Scattered(_) => Assessment::advising("make the loop that walks along memory the innermost one"),
            Unreadable(_) | PartialStore(_) => Assessment::advising(
                "make the access in every iteration, and put only the value under the condition",
            ),
            _ => Assessment::BLOCKED,
        }
    }
}

pub struct Vectorized {
    body: LoopBody,
    /// The scalars that are computed ahead of the loop.
    ahead: Recipe,
    trips: Trips,
    /// Whether there are iterations for a vector.
    is_long_enough: Term,
    test: Test,
    /// What becomes of each parameter of the header.
    carried: Vec<Carried>,
    deferred: Vec<Deferred>,
    /// The widest first.
    stages: Vec<Stage>,
}

impl Plan for Vectorized {
    fn summary(&self) -> String {
        format!("vectorized with {} lanes", self.stages[0].lanes)
    }

    fn growth(&self) -> usize {
        self.ahead.cost(&[self.is_long_enough, self.test.is_safe])
            + self.test.outer_cost()
            + self.stages.iter().map(Stage::size).sum::<usize>()
    }
}

/// Whether `lp` gets vectors if it stays as it is: from the standard pipeline, or from the vectorizer that follows it.
pub(super) fn is_expected(view: &LoopView<'_>, lp: Loop) -> bool {
    if view.target.needs_vectorizing() {
        plan(view, lp).is_ok()
    } else {
        view.target.vectorizer_follows() && forecast::suits_later_vectorizer(view, lp)
    }
}

/// Whether a vectorizer can take `lp` to its gain, be that ours or one that runs after us.
pub(super) fn is_possible(view: &LoopView<'_>, lp: Loop) -> bool {
    plan(view, lp).is_ok()
}

fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Vectorized, Reason> {
    if !view.target.has_vectors() || view.globals.is_big_endian() {
        return Err(Reason::NoVectors);
    } else if view.loops.height(lp) > 0 {
        return Err(Reason::NotInnermost);
    }
    // A loop that asks for vectors is barred from growing in any other way.
    let hints = view.func.loop_hints(view.loops.header(lp));
    let is_asked_for = hints.vectorize != Request::None || matches!(hints.interleave, Request::Factor(2..));
    let barring = if is_asked_for { Disabled::VECTORIZE } else { Disabled::VECTORIZE | Disabled::GROWTH };
    if hints.disabled.intersects(barring) {
        return Err(Obstacle::Disabled.into());
    }
    let body = LoopBody::new(view, lp)?;
    body.check_duplicable()?;
    body.check_worth_growing(view)?;
    let (mut ahead, mut clauses) = (Recipe::default(), Clauses::default());
    let flow = Flow::new(view, lp, &body, &mut ahead)?;
    let deps = Dependences::new(view.scev, &view.aliases, view.loops, lp);
    let accesses = Accesses::new(view, &flow, &deps, &mut ahead, &mut clauses)?;
    let mut kernel = Kernel::new(view, &flow, &accesses, ahead)?;
    let hazards = Hazards::new(view, &flow, &accesses, &deps, &mut clauses)?;
    let trips = flow.trips(view.func, &accesses, &mut kernel.graph.ahead)?;
    let stages = profit::choose(view, &flow, &accesses, &kernel, &hazards)?;

    let Kernel { graph, carried, .. } = kernel;
    let mut ahead = graph.ahead;
    let fewest = ahead.int_like(trips.count, stages[stages.len() - 1].lanes.into());
    let is_long_enough = ahead.icmp(IntPred::Uge, trips.count, fewest);
    let is_long_enough = ahead.binary(BinOp::And, is_long_enough, flow.premise);
    deps.simplify(&mut clauses);
    let assumed = Assumed {
        hazards: &hazards,
        lanes: stages[0].lanes,
        symbols: &deps.symbols(),
        clauses: &clauses,
        conditions: &accesses.conditions,
    };
    let test = Test::new(view, (lp, &body), assumed, &mut ahead)?;
    if [is_long_enough, test.is_safe].iter().any(|&test| ahead.as_int(test).is_some_and(Int::is_zero)) {
        return Err(Reason::FewTrips);
    }
    Ok(Vectorized { body, ahead, trips, is_long_enough, test, carried, deferred: accesses.deferred, stages })
}
