//! Unrolling by a factor.
//!
//! ```text
//!   none                epilog                         prolog
//!                       br enough ------+              br (count + 1) % factor --+
//!   A A A A <-+         A A A A <-+     |              A <-+  that many times    |
//!     |-------+           |-------+     |              |---+                     |
//!    exit               the last A's test --> exit     A A A A <-+ <-------------+
//!                       A <-+ <---------+                |-------+
//!                       |---+                           exit
//!                      exit
//! ```
//! Only tests that cannot fire are dropped; all other exits stay in every copy. The arithmetic is on the number
//! of back edges and never adds one to it, so it holds when the number of trips wraps to zero.

use super::accumulators::Accumulators;
use crate::passes::restructure::counts::{CountedExit, Trips};
use crate::passes::restructure::replicate::{Replicator, Stop, Taken, add_join};
use crate::tools::body::LoopBody;
use crate::tools::recipe::{Recipe, Term};
use crate::tools::reduction::Reduction;
use loopwright_ir::{Block, Disabled, Edge, Function, IntPred, LoopRole, Request, Value};

/// How to unroll by a factor.
pub struct Partial {
    pub factor: usize,
    /// For each copy, the edges that it is sure to take.
    pub taken: Vec<Taken>,
    /// The reductions that are split, each with its number of accumulators.
    pub reductions: Vec<(Reduction, usize)>,
    pub remainder: Option<Remainder>,
}

/// The iterations that do not fill a trip of the unrolled loop.
pub struct Remainder {
    pub recipe: Recipe,
    pub place: Place,
    /// Whether it is straight code and not a loop.
    pub is_straight: bool,
}

pub enum Place {
    /// This many iterations come first.
    Prolog(Term),
    /// The unrolled loop makes these trips, and the original does the rest.
    Epilog(Trips, CountedExit),
}

/// A loop of copies that is yet to be closed.
struct OpenLoop<'a> {
    header: Block,
    /// The last copy's back edge.
    open: Edge,
    accumulators: Vec<Accumulators<'a>>,
}

impl OpenLoop<'_> {
    fn back_args(&self, func: &Function) -> Vec<Value> {
        let mut args = func.edge_args(self.open).to_vec();
        self.accumulators.iter().for_each(|split| split.carry_around(&mut args));
        args
    }
}

pub fn apply(func: &mut Function, body: &LoopBody, mut plan: Partial) {
    // Every loop that comes of this one inherits the hints.
    let hints = func.loop_hints_mut(body.header());
    hints.unroll = Request::None;
    hints.disabled |= Disabled::UNROLL;
    let mut copier = Replicator::new(func, body);
    match plan.remainder.take() {
        None => plan.whole_loop(func, &mut copier, body.entry),
        Some(Remainder { mut recipe, place: Place::Prolog(count), is_straight }) => {
            let count = recipe.emit(&mut func.at_end(body.preheader(func)), count);
            let (join, rest) = add_join(func, body);
            if let Some(open) = prolog(func, &mut copier, count, join, is_straight.then_some(plan.factor - 1))
            {
                func.set_target(open, join);
            }
            plan.whole_loop(func, &mut copier, rest);
        }
        Some(Remainder { mut recipe, place: Place::Epilog(trips, exit), is_straight }) => {
            let (enough, stop) = trips.emit(func, body, &mut recipe);
            let (join, rest) = add_join(func, body);
            let entry = copier.only_if(func, body.entry, enough, join);
            plan.counted_loop(func, &mut copier, entry, &exit, stop, join);
            if is_straight {
                // An exit above the latch fires in an iteration that the unrolled loop never starts.
                let mut taken = vec![Taken::new(); plan.factor - 1 - usize::from(exit.is_at_latch)];
                taken.push(Taken::from_slice(&[exit.leave]));
                copier.last_iterations(func, rest, &taken);
            } else {
                body.add_role(func, LoopRole::REMAINDER);
            }
        }
    }
    copier.finish(func);
}

/// Runs `count` iterations: in a loop, or as straight code if the most that there can be is given.
fn prolog(
    func: &mut Function,
    copier: &mut Replicator<'_>,
    count: Value,
    join: Block,
    straight: Option<usize>,
) -> Option<Edge> {
    let (mut open, preheader) = (copier.body.entry, copier.body.preheader(func));
    let is_more_than = |number: usize| {
        let done = func.int(func.ty(count), number as i128);
        func.at_end(preheader).icmp(IntPred::Ne, count, done)
    };
    let tests: Vec<Value> = (0..straight.unwrap_or(1)).map(is_more_than).collect();
    if straight.is_some() {
        for test in tests {
            open = copier.only_if(func, open, test, join);
            open = copier.iteration(func, open, &[]).1?;
        }
        return Some(open);
    }
    let entry = copier.only_if(func, open, tests[0], join);
    let open = copier.repeat(func, entry, &[], Stop::After(count, 1));
    func.loop_hints_mut(func.target(entry)).role |= LoopRole::REMAINDER;
    open
}

impl Partial {
    /// A loop of copies that ends only by the original's exits.
    fn whole_loop(&self, func: &mut Function, copier: &mut Replicator<'_>, entry: Edge) {
        if let Some(unrolled) = self.copies(func, copier, entry) {
            func.redirect(unrolled.open, unrolled.header, &unrolled.back_args(func));
            self.scale_weight(func, unrolled.open);
        }
    }

    /// A loop of copies that runs until `stop`, and goes on to `join` unless the last copy's test ends it all.
    fn counted_loop(
        &self,
        func: &mut Function,
        copier: &mut Replicator<'_>,
        entry: Edge,
        exit: &CountedExit,
        stop: Stop,
        join: Block,
    ) {
        let Some(mut unrolled) = self.copies(func, copier, entry) else { return };
        let body = copier.body;
        // Only the counted test is sure not to fire before the last trip, and so can wait until after it.
        if !exit.is_at_latch {
            unrolled.open = copier.through_block(func, unrolled.open);
        }
        let back_edge = copier.end_loop(func, entry, unrolled.open, &unrolled.back_args(func), stop);
        func.set_weight(back_edge, func.weight(exit.stay));
        func.set_weight(func.outgoing(func.source(back_edge))[1], func.weight(exit.leave));
        self.scale_weight(func, back_edge);
        func.set_target(unrolled.open, join);
        complete(func, copier, &unrolled.accumulators, body.back_edge, unrolled.open);
    }

    fn copies(&self, func: &mut Function, copier: &mut Replicator<'_>, entry: Edge) -> Option<OpenLoop<'_>> {
        let (header, mut open) = copier.begin_loop(func, entry);
        let mut accumulators: Vec<_> = self
            .reductions
            .iter()
            .map(|(reduction, count)| Accumulators::new(func, reduction, *count, entry))
            .collect();
        for (number, taken) in self.taken.iter().enumerate() {
            if number > 0 {
                accumulators.iter_mut().for_each(|split| split.take_turn(func, open));
            }
            let (copies, next) = copier.iteration(func, open, taken);
            for &exit in &copier.body.exits {
                if let Some(copy) = copies.edge(exit).filter(|&copy| func.has_edge(copy)) {
                    complete(func, copier, &accumulators, exit, copy);
                }
            }
            open = next?;
        }
        Some(OpenLoop { header, open, accumulators })
    }

    fn scale_weight(&self, func: &mut Function, back_edge: Edge) {
        func.set_weight(back_edge, func.weight(back_edge).map(|weight| (weight / self.factor as u32).max(1)));
    }
}

/// Puts the accumulators together on `copy`, which stands for the edge `original` and leaves the new loop.
fn complete(
    func: &mut Function,
    copier: &mut Replicator<'_>,
    all: &[Accumulators<'_>],
    original: Edge,
    copy: Edge,
) {
    if all.iter().any(|split| split.travels_on(func, original)) {
        let jump = copier.through_block(func, copy);
        all.iter().for_each(|split| split.complete(func, original, jump));
    }
}
