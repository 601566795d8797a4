//! Puts the vector loops ahead of the original.
//!
//! ```text
//!   preheader:            br is_long_enough, tests, original(first values)
//!   tests:                br is_safe, stage(0, first values), original(first values)
//!   stage(i, scalars):    end = trips rounded down to whole vectors
//!                         br i >= end, next(i, scalars), setup
//!   setup:                splats;  jump vectors(i, ...)
//!   vectors(i, ...):      br i + lanes != end, vectors(i + lanes, ...), done(end, ...)
//!   done(i, ...):         reduce;  jump next(i, scalars)
//!   next(i, scalars):     the next stage, or:  br i == trips, exit, original(counters at i, scalars)
//! ```

use super::Vectorized;
use super::accesses::Deferred;
use super::convert::Carried;
use super::stage::{Action, Stage};
use crate::tools::recipe::{Recipe, Term};
use loopwright_ir::{
    BinOp, Block, Disabled, Flags, Function, IntPred, LoopHints, LoopRole, Notes, Op, Type, Value,
};

/// The number of the next iteration, and then the values of the parameters that are no counters.
type State = Vec<Value>;

pub fn apply(func: &mut Function, plan: Vectorized) {
    let Vectorized { body, mut ahead, trips, is_long_enough, test, carried, deferred, stages } = plan;
    let tests = [is_long_enough, test.is_safe];
    test.emit_outer(func, &mut ahead);
    let (header, preheader) = (body.header(), body.preheader(func));
    let notes = func.notes(func.terminator(body.latch(func)).expect("a latch has an edge")).position();
    let firsts = func.edge_args(body.entry).to_vec();
    let mut hints = func.loop_hints(header);
    hints.disabled |= Disabled::GROWTH | Disabled::UNROLL | Disabled::VECTORIZE;
    (hints.vectorize, hints.interleave, hints.unroll) = Default::default();
    *func.loop_hints_mut(header) = hints;
    body.add_role(func, LoopRole::REMAINDER);

    let original = add_block_like(func, &firsts);
    let params = func.params(original).to_vec();
    func.at_end(original).located(notes).jump(header, &params);
    let (mut block, count) = (preheader, ahead.emit(&mut func.at_end(preheader).located(notes), trips.count));
    for test in tests {
        let (passing, passes) = (func.add_block(), ahead.emit(&mut func.at_end(block).located(notes), test));
        func.at_end(block).located(notes).branch(passes, (passing, &[]), (original, &firsts));
        block = passing;
    }

    let is_counter = |index: usize| matches!(carried[index], Carried::Counter { .. });
    let scalars = firsts.iter().enumerate().filter(|&(index, _)| !is_counter(index)).map(|(_, &first)| first);
    let ty = func.ty(count);
    let mut state: State = [func.at_end(block).int(ty, 0)].into_iter().chain(scalars).collect();
    // The most iterations that are left for the next stage.
    let mut most_left = func.as_int(count).map_or(u128::MAX, |count| count.unsigned());
    for mut stage in stages {
        let (lanes, is_search) =
            (u128::from(stage.lanes), stage.actions.iter().any(|action| matches!(action, Action::Leave(_))));
        let repeats = most_left >= 2 * lanes;
        if !is_search {
            most_left = most_left.min(lanes - 1);
        }
        for &(input, term) in &stage.imports {
            stage.recipe.bind(input, ahead.emit(&mut func.at_end(block).located(notes), term));
        }
        block = Emitter { func, stage, notes, hints, repeats }.stage(block, &state, count);
        state = func.params(block).to_vec();
    }

    let (index, mut scalars) = (ahead.value(func, state[0]), state[1..].iter().copied());
    let resume = |carried: &Carried| match *carried {
        Carried::Counter { start, step } => {
            let value = counter_at(&mut ahead, start, step, index);
            ahead.emit(&mut func.at_end(block).located(notes), value)
        }
        _ => scalars.next().expect("each other parameter is in the state"),
    };
    let nexts: Vec<Value> = carried.iter().map(resume).collect();
    for Deferred { reference, address, param } in deferred {
        let (store, address) = (reference.inst(), ahead.emit(&mut func.at_end(block), address));
        let (op, notes) = (func.op(store), func.notes(store).in_new_scope());
        func.at_end(block).annotated(notes).inst(op, Flags::empty(), &[address, nexts[param]], &[]);
    }
    if !trips.is_all {
        func.at_end(block).located(notes).jump(original, &nexts);
        return;
    }
    let (exit, back_args) = (body.exits[0], func.edge_args(body.back_edge));
    let last = |&arg: &Value| {
        back_args
            .iter()
            .position(|&next| next == arg)
            .filter(|_| !body.is_invariant(func, arg))
            .map_or(arg, |at| nexts[at])
    };
    let (target, lasts): (_, Vec<Value>) =
        (func.target(exit), func.edge_args(exit).iter().map(last).collect());
    let mut builder = func.at_end(block).located(notes);
    let is_done = builder.icmp(IntPred::Eq, state[0], count);
    builder.branch(is_done, (target, &lasts), (original, &nexts));
}

pub fn counter_at(ahead: &mut Recipe, start: Term, step: Term, iteration: Term) -> Term {
    let iteration = ahead.resize(iteration, ahead.ty(step), false);
    let passed = ahead.binary(BinOp::Mul, iteration, step);
    if ahead.ty(start) == Type::Ptr {
        ahead.ptr_add(start, passed)
    } else {
        ahead.binary(BinOp::Add, start, passed)
    }
}

/// A new block that takes these values.
fn add_block_like(func: &mut Function, values: &[Value]) -> Block {
    let block = func.add_block();
    for &value in values {
        func.add_param(block, func.ty(value));
    }
    block
}

struct Emitter<'f> {
    func: &'f mut Function,
    stage: Stage,
    notes: Notes,
    hints: LoopHints,
    /// Whether there may be iterations for more than one vector.
    repeats: bool,
}

impl Emitter<'_> {
    fn emit(&mut self, block: Block, term: Term) -> Value {
        self.stage.recipe.emit(&mut self.func.at_end(block).located(self.notes), term)
    }

    /// Emits the stage at the end of `entry`. Returns the block that follows, whose parameters are the new state.
    fn stage(&mut self, entry: Block, state: &State, count: Value) -> Block {
        let (notes, lanes) = (self.notes, i128::from(self.stage.lanes));
        let (setup, next) = (self.func.add_block(), add_block_like(self.func, state));
        let mut builder = self.func.at_end(entry).located(notes);
        // Each stage before this one ran a multiple of its lanes.
        let end = builder.binary_int(BinOp::And, count, -lanes);
        let is_empty = builder.icmp(IntPred::Uge, state[0], end);
        builder.branch(is_empty, (next, state), (setup, &[]));

        self.stage.recipe.bind(self.stage.begin, state[0]);
        for (&(input, _), &value) in self.stage.scalars.iter().zip(&state[1..]) {
            self.stage.recipe.bind(input, value);
        }
        for splat in self.stage.splats.clone() {
            self.emit(setup, splat);
        }
        let params = std::mem::take(&mut self.stage.params);
        let firsts: Vec<Value> =
            [state[0]].into_iter().chain(params.iter().map(|param| self.emit(setup, param.first))).collect();
        let (header, done) = (add_block_like(self.func, &firsts), add_block_like(self.func, &firsts));
        self.func.at_end(setup).located(notes).jump(header, &firsts);

        let (currents, lasts) = (self.func.params(header).to_vec(), self.func.params(done).to_vec());
        self.stage.recipe.bind(self.stage.index, currents[0]);
        for (at, param) in params.iter().enumerate() {
            self.stage.recipe.bind(param.current, currents[at + 1]);
            self.stage.recipe.bind(param.last, lasts[at + 1]);
        }
        let actions = std::mem::take(&mut self.stage.actions);
        let latch =
            actions.iter().fold(header, |block, action| self.action(block, action, (done, &currents)));
        let mut nexts: Vec<Value> = params.iter().map(|param| self.emit(latch, param.next)).collect();
        let ty = self.func.ty(count);
        let mut builder = self.func.at_end(latch).located(notes);
        let stride = builder.int(ty, lanes);
        nexts.insert(0, builder.value(Op::Binary(BinOp::Add), Flags::NUW, &[currents[0], stride], ty));
        // With a constant count, the stages that have nothing to do then fold away.
        let next_index = if builder.func().is_constant(count) { end } else { nexts[0] };
        let at_end = [&[next_index], &nexts[1..]].concat();
        if self.repeats {
            let goes_on = builder.icmp(IntPred::Ne, nexts[0], end);
            builder.branch(goes_on, (header, &nexts), (done, &at_end));
            *self.func.loop_hints_mut(header) = self.hints;
        } else {
            builder.jump(done, &at_end);
        }

        let results = self.stage.scalars.clone().into_iter().map(|(_, result)| self.emit(done, result));
        let after: State = [lasts[0]].into_iter().chain(results).collect();
        self.func.at_end(done).located(notes).jump(next, &after);
        next
    }

    /// Emits `action` at the end of `block`, and returns the block in which the loop goes on.
    fn action(&mut self, block: Block, action: &Action, leave: (Block, &[Value])) -> Block {
        match *action {
            Action::Load { value, address, access, notes } => {
                let (address, ty) = (self.emit(block, address), self.stage.recipe.ty(value));
                let loaded = self.func.at_end(block).annotated(notes).load(ty, access, address);
                self.stage.recipe.bind(value, loaded);
            }
            Action::Store { value, address, access, notes } => {
                let (value, address) = (self.emit(block, value), self.emit(block, address));
                self.func.at_end(block).annotated(notes).store(access, address, value);
            }
            Action::Leave(condition) => {
                let (condition, rest) = (self.emit(block, condition), self.func.add_block());
                self.func.at_end(block).located(self.notes).branch(condition, leave, (rest, &[]));
                return rest;
            }
        }
        block
    }
}
