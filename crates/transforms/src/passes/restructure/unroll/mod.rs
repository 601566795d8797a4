//! Unrolling: several iterations for each test, or all of them and no loop.
//!
//! This file chooses the form and checks that it is legal. `profit` says whether and how far to go,
//! `simulate` predicts what complete unrolling leaves, and `partial` builds the unrolled loops.

mod accumulators;
mod partial;
mod profit;
mod simulate;

use super::counts::{CountedExit, Counts, modulo};
use super::replicate::{Replicator, Taken};
use crate::driver::{self, Assessment, Impact, LoopView, Refusal, advice};
use crate::report::counted;
use crate::tools::blame;
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::recipe::Recipe;
use loopwright_ir::{BinOp, Disabled, Function, Inst, LoopRole, Request, Type};
use loopwright_loops::Loop;
use partial::{Partial, Place, Remainder};
use std::cell::OnceCell;

/// The most code that may be spent on working out the number of trips.
const MAX_COUNT_COST: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the number of trips has no small constant bound")]
    NoConstantCount,
    #[error("the unrolled loop would be too large")]
    TooLarge,
    #[error("the number of trips cannot be computed ahead of the loop")]
    NoCount,
    #[error("computing the number of trips costs too much")]
    CostlyCount,
    #[error("the loop makes too few trips")]
    FewTrips,
    #[error("the loop has a loop inside")]
    NotInnermost,
    #[error("the loop's time goes to a call")]
    HasCall,
    #[error("the loop is left to the vectorizer")]
    Vectorizable,
    #[error("the loop would need a remainder, and that is turned off")]
    NeedsRemainder,
    #[error("the loop is no fast version")]
    NotFast,
    #[error("the loop is left to the scheduler")]
    LongRow,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            Self::NoCount => blame::uncounted_exits(view, lp),
            Self::HasCall => blame::insts(view, lp, |inst| profit::is_hot_call(view.func, inst)),
            _ => Vec::new(),
        }
    }

    fn assess(&self, view: &LoopView<'_>, lp: Loop) -> Assessment {
        match self {
            Self::Obstacle(obstacle) => obstacle.assess(view, lp),
            Self::HasCall => Assessment::advising(advice::CALL),
            Self::NoConstantCount | Self::NotInnermost | Self::NotFast | Self::LongRow => {
                Assessment::INAPPLICABLE
            }
            _ => Assessment::DECLINED,
        }
    }
}

pub struct Plan {
    body: LoopBody,
    form: Form,
    growth: usize,
    /// Whether a later vectorizer must leave the copies alone. With scatters it would take them, and lose.
    bars_vectors: bool,
}

enum Form {
    /// For each trip, the edges that it is sure to take.
    Full(Vec<Taken>),
    Partial(Box<Partial>),
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        let partial = match &self.form {
            Form::Full(trips) => return format!("unrolled completely, {}", counted(trips.len(), "time")),
            Form::Partial(partial) => partial,
        };
        let remainder = match partial.remainder {
            Some(Remainder { place: Place::Prolog(_), .. }) => "a prolog",
            Some(_) => "an epilog",
            None => "no remainder",
        };
        let split = if partial.reductions.is_empty() { "" } else { " and several accumulators" };
        format!("unrolled by {} with {remainder}{split}", partial.factor)
    }

    fn impact(&self) -> Impact {
        if let Form::Full(_) = self.form { Impact::Removal } else { Impact::Major }
    }

    fn growth(&self) -> usize {
        self.growth
    }
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Plan, Reason> {
    let func = view.func;
    let hints = func.loop_hints(view.loops.header(lp));
    // A nest that asks for unroll-and-jam must stay a nest until then.
    let awaits_jam = |lp: Loop| func.loop_hints(view.loops.header(lp)).unroll_and_jam != Request::None;
    let is_barred =
        hints.disabled.contains(Disabled::GROWTH) || view.loops.ancestors(lp).take(2).any(awaits_jam);
    let request = match hints.unroll {
        _ if hints.disabled.contains(Disabled::UNROLL) => return Err(Obstacle::Disabled.into()),
        Request::Factor(0 | 1) => return Err(Obstacle::Disabled.into()),
        _ if view.args.flag("fast-versions") == Some(true) && !hints.role.contains(LoopRole::FAST) => {
            return Err(Reason::NotFast);
        }
        Request::None if is_barred => return Err(Obstacle::Disabled.into()),
        Request::None | Request::Enable if let Some(factor) = view.args.number("factor") => {
            Request::Factor(factor)
        }
        request => request,
    };
    let body = LoopBody::new(view, lp)?;
    // Without a remainder a convergent operation comes under no new condition, unless a token ties it to the loop.
    let has_token =
        || body.insts(func).flat_map(|inst| func.results(inst)).any(|value| func.ty(value) == Type::Token);
    let may_have_remainder = match body.check_duplicable() {
        Err(Obstacle::Convergent) if !has_token() => Err(Obstacle::Convergent.into()),
        Err(obstacle) => return Err(obstacle.into()),
        Ok(()) if hints.disabled.contains(Disabled::RUNTIME_UNROLL) => Err(Reason::NeedsRemainder),
        Ok(()) if view.args.flag("runtime") == Some(false) => Err(Reason::NeedsRemainder),
        Ok(()) => Ok(()),
    };
    let counts = OnceCell::new();
    let candidate = Candidate { view, lp, body: &body, counts: &counts, request };
    let (form, growth) = match candidate.full() {
        Ok(full) => full,
        Err(reason) if view.args.flag("full") == Some(true) => return Err(reason),
        Err(_) => candidate.partial(may_have_remainder)?,
    };
    let bars_vectors = view.args.flag("fast-versions") == Some(true)
        && view.target.has_scatters()
        && !candidate.is_demanded();
    Ok(Plan { body, form, growth, bars_vectors })
}

/// A loop that may be unrolled, and what is asked for it.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    view: &'a LoopView<'a>,
    lp: Loop,
    body: &'a LoopBody,
    counts: &'a OnceCell<Counts>,
    request: Request,
}

impl<'a> Candidate<'a> {
    /// Most loops are refused before this is needed.
    fn counts(self) -> &'a Counts {
        self.counts.get_or_init(|| Counts::new(self.view, self.lp, self.body))
    }

    /// Whether the source or the command line wants it done, whatever the profit.
    fn is_demanded(self) -> bool {
        self.view.force || matches!(self.request, Request::Enable | Request::Factor(_))
    }

    fn full(self) -> Result<(Form, usize), Reason> {
        let (trips, insts) = profit::check_full(self)?;
        let taken = (0..trips).map(|number| self.counts().taken_in(number)).collect();
        Ok((Form::Full(taken), insts.saturating_sub(self.body.size)))
    }

    fn partial(self, may_have_remainder: Result<(), Reason>) -> Result<(Form, usize), Reason> {
        let factor = profit::factor(self)?;
        let (view, body, counts) = (self.view, self.body, self.counts());
        let reductions = profit::accumulators(self, factor);
        let finish = |taken, remainder: Option<Remainder>| {
            let copies =
                factor - 1 + remainder.as_ref().map_or(0, |rest| if rest.is_straight { factor } else { 1 });
            (Form::Partial(Box::new(Partial { factor, taken, reductions, remainder })), copies * body.size)
        };
        let without_remainder = || (0..factor).map(|copy| counts.taken_in_copy(copy, factor)).collect();
        if counts.exits.iter().any(|exit| exit.copy_that_leaves(factor).is_some()) {
            return Ok(finish(without_remainder(), None));
        }
        match may_have_remainder.and_then(|()| self.remainder(factor)) {
            Ok((exit, remainder)) => {
                let last_is_tested = exit.is_at_latch || matches!(remainder.place, Place::Prolog(_));
                let taken =
                    |copy| Taken::from_iter((copy + 1 < factor || !last_is_tested).then_some(exit.stay));
                Ok(finish((0..factor).map(taken).collect(), Some(remainder)))
            }
            // Every copy keeps its tests.
            Err(_) if view.force || matches!(self.request, Request::Factor(_)) => {
                Ok(finish(without_remainder(), None))
            }
            Err(reason) => Err(reason),
        }
    }

    /// The remainder for the last exit whose count can be had ahead of the loop.
    fn remainder(self, factor: usize) -> Result<(CountedExit, Remainder), Reason> {
        let Self { view, body, .. } = self;
        let mut recipe = Recipe::default();
        let mut exits = self.counts().exits.iter().rev();
        let expanded = exits.find_map(|exit| Some((*exit, exit.expand(view, self.lp, body, &mut recipe)?)));
        let (exit, count) = expanded.ok_or(Reason::NoCount)?;
        if recipe.cost(&[count]) > MAX_COUNT_COST && !self.is_demanded() {
            return Err(Reason::CostlyCount);
        }
        if recipe.ty(count).int_width().is_none_or(|width| width <= factor.ilog2()) {
            return Err(Reason::FewTrips);
        }
        let place = if view.args.text("remainder") == Some("prolog") {
            let reduce = |recipe: &mut Recipe, term| modulo(recipe, term, factor);
            // A sum that wraps keeps its remainder only for a power of two.
            let small = if factor.is_power_of_two() { count } else { reduce(&mut recipe, count) };
            let trips = recipe.binary_int(BinOp::Add, small, 1);
            Place::Prolog(reduce(&mut recipe, trips))
        } else {
            let groups = exit.groups(view.func, body, &mut recipe, count, factor, exit.is_at_latch);
            Place::Epilog(groups, exit)
        };
        let is_straight = view.args.flag("unroll-remainder").unwrap_or(factor == 2);
        Ok((exit, Remainder { recipe, place, is_straight }))
    }
}

pub fn apply(func: &mut Function, Plan { body, form, bars_vectors, .. }: Plan) {
    if bars_vectors {
        func.loop_hints_mut(body.header()).disabled |= Disabled::VECTORIZE;
    }
    match form {
        Form::Full(taken) => {
            let mut copier = Replicator::new(func, &body);
            copier.last_iterations(func, body.entry, &taken);
            copier.finish(func);
        }
        Form::Partial(partial) => partial::apply(func, &body, *partial),
    }
}
