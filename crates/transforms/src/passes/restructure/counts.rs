//! What scalar evolution knows of a loop's exits, in the form that unrolling and peeling need.

use super::replicate::{Stop, Taken, step_of};
use super::stays_in_loop;
use crate::driver::LoopView;
use crate::tools::body::LoopBody;
use crate::tools::expand::Expander;
use crate::tools::recipe::{Recipe, Term};
use loopwright_ir::{BinOp, Edge, Function, Int, IntPred, Op, Value};
use loopwright_loops::Loop;
use loopwright_scev::{Expr, Sign};

/// A test that every iteration makes, of which it is known when it leaves the loop.
#[derive(Clone, Copy)]
pub struct CountedExit {
    pub stay: Edge,
    pub leave: Edge,
    /// Whether `stay` is the back edge.
    pub is_at_latch: bool,
    /// The number of times that it stays first, unless another exit comes before.
    pub count: Expr,
    constant: Option<u128>,
    max: u128,
    /// A divisor of the count plus one.
    multiple: u128,
}

pub struct Counts {
    /// In program order.
    pub exits: Vec<CountedExit>,
    max_back_edges: Option<u128>,
}

impl Counts {
    pub fn new(view: &LoopView<'_>, lp: Loop, body: &LoopBody) -> Self {
        let (func, scev) = (view.func, view.scev);
        let latch = body.latch(func);
        let counted = |&exit: &Edge| {
            let block = func.source(exit);
            let is_made_once = view.loops.innermost(block) == Some(lp) && view.dom.dominates(block, latch);
            let (stay, leave) = stays_in_loop(func, body, block).filter(|_| is_made_once)?;
            let count = scev.exit_count(lp, leave).ok()?;
            Some(CountedExit {
                stay,
                leave,
                is_at_latch: stay == body.back_edge,
                count,
                constant: scev.as_constant(count).map(Int::unsigned),
                max: scev.range_at(count, body.entry).max(Sign::Unsigned).unsigned(),
                multiple: scev.trip_multiple_of(count, lp),
            })
        };
        Self { exits: body.exits.iter().filter_map(counted).collect(), max_back_edges: scev.max_count(lp) }
    }

    /// Whether some exit is known to wait until the most trips are made.
    pub fn is_exact(&self) -> bool {
        self.exits.iter().any(|exit| exit.constant.is_some() && exit.constant == self.max_back_edges)
    }

    /// The edges that the iteration of this number is sure to take, if it comes to their tests.
    pub fn taken_in(&self, number: usize) -> Taken {
        let taken = |exit: &CountedExit| {
            if number as u128 >= exit.max { Some(exit.leave) } else { exit.constant.map(|_| exit.stay) }
        };
        self.exits.iter().filter_map(taken).collect()
    }

    /// The same for all iterations that this copy makes, in a loop of `factor` copies.
    pub fn taken_in_copy(&self, copy: usize, factor: usize) -> Taken {
        let stays = |exit: &&CountedExit| exit.copy_that_leaves(factor).is_some_and(|leaves| leaves != copy);
        self.exits.iter().filter(stays).map(|exit| exit.stay).collect()
    }
}

impl CountedExit {
    /// The only one of `factor` copies in which the exit can be taken.
    pub fn copy_that_leaves(&self, factor: usize) -> Option<usize> {
        match self.constant {
            Some(count) => Some((count % factor as u128) as usize),
            None => self.multiple.is_multiple_of(factor as u128).then_some(factor - 1),
        }
    }

    /// The count, for the preheader. It is frozen if the loop might have left before it tested poison.
    pub fn expand(
        &self,
        view: &LoopView<'_>,
        lp: Loop,
        body: &LoopBody,
        recipe: &mut Recipe,
    ) -> Option<Term> {
        let count = Expander::new(view, recipe, body.entry).expr(self.count)?;
        let is_sure = body.exits.len() == 1 && view.scev.runs_to_an_exit(lp);
        Some(if is_sure { count } else { recipe.freeze(count) })
    }

    /// The trips of a loop that makes `factor` iterations at a time, as long as this exit stays in all of
    /// them. With `may_end`, it may leave in the last one. `count` is from [`expand`](Self::expand).
    pub fn groups(
        &self,
        func: &Function,
        body: &LoopBody,
        recipe: &mut Recipe,
        count: Term,
        factor: usize,
        may_end: bool,
    ) -> Trips {
        let least = recipe.int_like(count, (factor - usize::from(may_end)) as i128);
        let enough = recipe.icmp(IntPred::Uge, count, least);
        // Where this wraps to zero, so does the counter that is compared with it.
        let iterations = if factor.is_power_of_two() || !may_end {
            let all = recipe.binary_int(BinOp::Add, count, may_end.into());
            round_down(recipe, all, factor)
        } else {
            let after_first = recipe.binary(BinOp::Sub, count, least);
            let whole = round_down(recipe, after_first, factor);
            recipe.binary_int(BinOp::Add, whole, factor as i128)
        };
        let counter = self.tested_counter(func, body).filter(|(_, step)| step.ty() == recipe.ty(count));
        let Some((index, step)) = counter else {
            return Trips { enough, end: iterations, counter: None, factor };
        };
        let start = recipe.value(func, func.edge_args(body.entry)[index]);
        let end = recipe.binary(if step.is_one() { BinOp::Add } else { BinOp::Sub }, start, iterations);
        Trips { enough, end, counter: Some(index), factor }
    }

    /// The parameter that goes up or down by one and that the latch compares. Its next value is never
    /// poison, and comes round only after 2^N iterations, so it can count the trips of a new loop too.
    fn tested_counter(&self, func: &Function, body: &LoopBody) -> Option<(usize, Int)> {
        let branch = func.terminator(func.source(self.stay)).filter(|_| self.is_at_latch)?;
        let (Op::ICmp(_), compared) = func.def_op(func.args(branch)[0])? else { return None };
        let mut next = func.edge_args(body.back_edge).iter().enumerate();
        next.find_map(|(index, next)| {
            let (inst, step) = step_of(func, body, index)?;
            let is_defined = compared.contains(next)
                || func.promises_nothing(inst) && compared.contains(&func.args(inst)[0]);
            let is_unit = func.ty(*next).is_int() && (step.is_one() || step.is_all_ones());
            (is_unit && is_defined).then_some((index, step))
        })
    }
}

/// How long a new loop runs, as terms of a recipe.
pub struct Trips {
    /// Whether it runs at all.
    enough: Term,
    /// The value at which `counter` stops; without one, the number of iterations.
    end: Term,
    counter: Option<usize>,
    factor: usize,
}

impl Trips {
    /// Emits the terms in the preheader. Returns whether the loop runs, and when it stops.
    pub fn emit(&self, func: &mut Function, body: &LoopBody, recipe: &mut Recipe) -> (Value, Stop) {
        let mut builder = func.at_end(body.preheader(func));
        let [enough, end] = [self.enough, self.end].map(|term| recipe.emit(&mut builder, term));
        (enough, self.counter.map_or(Stop::After(end, self.factor), |index| Stop::At(index, end)))
    }
}

/// The remainder of `term`, unsigned.
pub fn modulo(recipe: &mut Recipe, term: Term, divisor: usize) -> Term {
    if divisor.is_power_of_two() {
        recipe.binary_int(BinOp::And, term, divisor as i128 - 1)
    } else {
        recipe.binary_int(BinOp::URem, term, divisor as i128)
    }
}

fn round_down(recipe: &mut Recipe, term: Term, divisor: usize) -> Term {
    if divisor.is_power_of_two() {
        return recipe.binary_int(BinOp::And, term, -(divisor as i128));
    }
    let excess = modulo(recipe, term, divisor);
    recipe.binary(BinOp::Sub, term, excess)
}

/// The most times that the header can run.
pub fn max_trips(view: &LoopView<'_>, lp: Loop) -> Option<usize> {
    usize::try_from(view.scev.max_count(lp)?).ok()?.checked_add(1)
}

/// The trips that the loop makes on average, by the weights of its latch.
pub fn average_trips(func: &Function, body: &LoopBody) -> Option<usize> {
    let (stay, leave) = stays_in_loop(func, body, body.latch(func))?;
    Some(func.weight(stay)?.checked_div(func.weight(leave)?)? as usize + 1)
}
