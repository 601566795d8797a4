//! Loops of every shape.

use super::counters::{Counter, Shape, Test};
use super::inputs::Spanned;
use super::statements::Theme;
use super::{CALLS, Generator};
use loopwright_ir::{BinOp, Block, Flags, Int, IntPred, Op, Request, Type, Value};

/// About the most times that a statement runs in one call.
const MAX_REPEATS: i128 = 240;
/// The most trips of one loop.
pub(super) const MAX_TRIPS: i128 = 70;

/// Where `break` and `continue` go.
#[derive(Clone, Copy)]
pub(super) struct Targets {
    /// A junction that also takes the counter.
    pub exit: Block,
    pub latch: Block,
    pub counter: Value,
    /// The header and the step, if `continue` may be a back edge of its own.
    pub own_back_edge: Option<(Block, Value)>,
}

impl Generator<'_, '_> {
    pub(super) fn any_loop(&mut self) {
        let most = (MAX_REPEATS / self.scope.repeats).min(self.dice.weighted(&[
            (3, 7),
            (3, 12),
            (5, 20),
            (1, MAX_TRIPS),
        ]));
        if most < 2 {
            return self.step_variable();
        }
        let theme = if self.scope.loops.is_empty() || self.dice.one_in(3) {
            self.dice.pick(&Theme::ALL)
        } else {
            self.scope.theme
        };
        let shape = self.dice.pick(&[Shape::Top, Shape::Guarded]);
        let outer = self
            .scope
            .counters
            .last()
            .copied()
            .filter(|outer| outer.least() >= 0 && outer.greatest() <= most.min(14));
        let (counter, is_gate) = match (self.dice.below(16), outer) {
            (6..9, _) if self.shared.may_hang && self.scope.repeats <= 20 => return self.spin(),
            (15, _) => return self.pointer_loop(most.min(20), theme),
            (14, _) if most >= 9 => return self.halving_loop(theme),
            (5, _) if most >= 7 && self.dice.flip() => return self.loop_with_risky_limit(theme),
            (4, _) if most >= 16 => (self.full_circle(), false),
            (13, _) => {
                let limits = self.shared.unlocked.map(|unlocked| if unlocked { most } else { 0 });
                (self.upward_counter(Type::I32, shape, 0, limits), true)
            }
            (9..13, Some(outer)) => (self.triangular_counter(shape, outer), false),
            _ => (self.counter(most), false),
        };
        let last = self.counted_loop(counter, &mut |this| {
            this.scope.theme = theme;
            if is_gate {
                this.hazardous_code();
            }
            this.statements(4);
        });
        if self.dice.flip() {
            self.absorb(last);
        }
    }

    /// A loop whose start, step or limit is poison in the calls where it is left before its first test.
    fn loop_with_risky_limit(&mut self, theme: Theme) {
        let mut counter = self.upward_counter(Type::I32, Shape::Bottom, 0, [7; CALLS]);
        match self.dice.below(4) {
            2 => counter.start = self.hazard("start", Type::I32, "0", "poison"),
            3 => counter.step = self.hazard("step", Type::I32, "1", "poison"),
            _ => counter.limit = self.hazard("n", Type::I32, "7", "poison"),
        }
        self.counted_loop(counter, &mut |this| {
            let closed = this.hazard("closed", Type::I1, "false", "true");
            match this.scope.loops.last().copied().filter(|_| this.dice.flip()) {
                Some(Targets { exit, counter, .. }) => {
                    let stay = this.junction("stay", &[]);
                    this.branch(closed, (exit, &[counter]), (stay, &[]));
                    this.enter(stay);
                }
                None => drop(this.call("exit_if", &[closed], &[])),
            }
            this.scope.theme = theme;
            this.statements(2);
        });
    }

    /// A counter of four bits that takes all 16 trips in some calls, so that its trip count wraps to zero.
    pub(super) fn full_circle(&mut self) -> Counter {
        let ty = Type::Int(4);
        let limit =
            self.drawn("limit", ty, |dice, _| if dice.flip() { dice.between(0..=15) } else { 0 }).value;
        let test =
            Test { shape: Shape::Bottom, pred: IntPred::Ne, tests_next: true, compared_as: (ty, true) };
        let (start, step) = (self.func.int(ty, 0), self.func.int(ty, 1));
        Counter {
            test,
            start,
            step,
            limit,
            flags: Flags::empty(),
            spans: [(-8, 7); CALLS],
            most_trips: 16,
            is_idle: [false; CALLS],
        }
    }

    /// Counts up to the counter of an outer loop, or up from it.
    pub(super) fn triangular_counter(&mut self, shape: Shape, outer: Spanned) -> Counter {
        let number = |value: i128| Int::from_signed(super::inputs::width(self.func.ty(outer.value)), value);
        let (zero, limits) = (number(0), outer.spans.map(|(_, greatest)| number(greatest + 1)));
        if self.dice.flip() {
            let limit = self.known_or_hidden("n", limits);
            return self.counter_between(shape, outer, limit);
        }
        let zero = self.known(zero);
        self.counter_between(shape, zero, outer)
    }

    fn header(&mut self, counters: &[Type]) -> Block {
        let header = self.junction("head", counters);
        let hints = self.func.loop_hints_mut(header);
        hints.must_progress = !self.shared.may_hang && self.dice.one_in(4);
        hints.unroll = self.dice.weighted(&[
            (40, Request::None),
            (1, Request::Enable),
            (1, Request::Full),
            (1, Request::Factor(3)),
        ]);
        header
    }

    fn loop_condition(&mut self, counter: &Counter, tested: Value) -> Value {
        let (ty, signed) = counter.test.compared_as;
        let tested = self.convert(tested, ty, signed);
        self.compare(counter.test.pred, tested, counter.limit)
    }

    /// Builds a loop whose `body` is called for each stretch of statements. Returns the counter's last value.
    pub(super) fn counted_loop(&mut self, counter: Counter, body: &mut dyn FnMut(&mut Self)) -> Value {
        let (ty, shape) = (self.func.ty(counter.start), counter.test.shape);
        let rarity = if self.scope.is_plain { 12 } else { 4 };
        let rider = self.dice.one_in(rarity).then(|| self.rider(&counter));
        let idle_step =
            (counter.is_idle.contains(&true) && self.dice.one_in(rarity)).then(|| self.idle_step(&counter));
        // The rider stands first, where a pass that looks for any counter finds it.
        let starts: Vec<Value> = rider.map(|rider| rider.start).into_iter().chain([counter.start]).collect();
        let types: Vec<Type> = starts.iter().map(|&start| self.func.ty(start)).collect();
        let (header, latch, exit) =
            (self.header(&types), self.junction("latch", &[]), self.junction("exit", &[ty]));
        if shape == Shape::Guarded {
            let enters = self.loop_condition(&counter, counter.start);
            self.branch(enters, (header, &starts), (exit, &[counter.start]));
        } else {
            self.jump(header, &starts);
        }
        // Only without a guard does the header dominate the code after the loop.
        let shows_rider_late = shape != Shape::Guarded && !self.dice.one_in(4);
        let riding = self.scoped(|this| {
            let counters = this.enter(header);
            let (value, riding) =
                (counters[counters.len() - 1], rider.map(|rider| (counters[0], rider.step)));
            this.func.set_value_name(value, ["i", "j", "l"][this.scope.counters.len() % 3]);
            this.scope.counters.push(Spanned { value, spans: counter.spans });
            this.scope.repeats *= counter.most_trips.max(1);
            let is_tested_early = matches!(shape, Shape::Top | Shape::Middle);
            if shape == Shape::Middle {
                // There is no `continue` before the test, which it would skip.
                body(this);
            }
            if is_tested_early {
                let (goes_on, rest) = (this.loop_condition(&counter, value), this.junction("body", &[]));
                this.branch(goes_on, (rest, &[]), (exit, &[value]));
                this.enter(rest);
            }
            let own_back_edge =
                (is_tested_early && rider.is_none() && this.dice.flip()).then_some((header, counter.step));
            this.scope.loops.push(Targets { exit, latch, counter: value, own_back_edge });
            // A `continue` reaches the latch without the values that the body defines.
            let before_body = this.scope.clone();
            body(this);
            this.scope = before_body;
            this.jump(latch, &[]);

            this.enter(latch);
            if let Some((riding, _)) = riding.filter(|_| !shows_rider_late) {
                this.show_dubious(riding);
            }
            let mut carried = this.vars.clone();
            if let Some((var, step)) = idle_step {
                carried[var] = this.binary(BinOp::Add, carried[var], step);
            }
            carried.extend(riding.map(|(riding, step)| this.binary(BinOp::Add, riding, step)));
            this.close_loop(&counter, value, (header, carried), exit);
            riding
        });
        let last = self.enter(exit)[0];
        if let Some((riding, _)) = riding.filter(|_| shows_rider_late) {
            self.show_dubious(riding);
        }
        last
    }

    /// Steps the counter, whose value is `value`, and ends the latch. `back` has the header's other arguments.
    fn close_loop(&mut self, counter: &Counter, value: Value, mut back: (Block, Vec<Value>), exit: Block) {
        let flags = if self.dice.one_in(4) { self.hopeful(counter.flags) } else { counter.flags };
        let ty = self.func.ty(value);
        let next = self.at().value(Op::Binary(BinOp::Add), flags, &[value, counter.step], ty);
        self.spare(next);
        back.1.push(next);
        if matches!(counter.test.shape, Shape::Top | Shape::Middle) {
            self.at().jump(back.0, &back.1);
            return;
        }
        let tested = if counter.test.tests_next { next } else { value };
        let mut goes_on = self.loop_condition(counter, tested);
        if self.scope.theme == Theme::Branches && !self.scope.is_plain && self.dice.one_in(3) {
            let stops = self.rare_condition();
            let stays = self.at().binary_int(BinOp::Xor, stops, 1);
            goes_on = self.join_conditions(true, goes_on, stays);
        }
        self.branch_with(goes_on, [back, (exit, [&self.vars[..], &[tested]].concat())]);
    }

    /// A loop that is tested at the top and the bottom, whose `body` yields the next value.
    fn while_loop(
        &mut self,
        start: Value,
        (pred, limit): (IntPred, Value),
        body: impl FnOnce(&mut Self, Value) -> Value,
    ) {
        let (header, exit) = (self.header(&[self.func.ty(start)]), self.junction("exit", &[]));
        let enters = self.compare(pred, start, limit);
        self.branch(enters, (header, &[start]), (exit, &[]));
        self.scoped(|this| {
            let value = this.enter(header)[0];
            let next = body(this, value);
            let goes_on = this.compare(pred, next, limit);
            this.branch(goes_on, (header, &[next]), (exit, &[]));
        });
        self.enter(exit);
    }

    /// Moves a pointer from `start` to an end that is at most `most` strides away.
    pub(super) fn pointer_walk(
        &mut self,
        start: Value,
        stride: i128,
        most: i128,
        body: impl FnOnce(&mut Self, Value),
    ) {
        let count = self.drawn("n", Type::I64, |dice, _| dice.between(0..=most));
        let bytes = self.binary_int(BinOp::Mul, count.value, stride);
        let end = self.offset(start, bytes);
        let pred = self.dice.pick(&[IntPred::Ne, if stride > 0 { IntPred::Ult } else { IntPred::Ugt }]);
        self.while_loop(start, (pred, end), |this, pointer| {
            this.scope.repeats *= most;
            body(this, pointer);
            let stride = this.func.int(Type::I64, stride);
            this.offset(pointer, stride)
        });
    }

    /// Walks a pointer over part of an array, upward or downward.
    fn pointer_loop(&mut self, most: i128, theme: Theme) {
        let (array, first, stride) =
            (self.array(), self.func.int(Type::I64, 96), self.dice.pick(&[4, 8, -4]));
        let start = self.offset(array, first);
        self.pointer_walk(start, stride, most, |this, pointer| {
            this.scope.theme = theme;
            let element = this.load(Type::I32, pointer);
            this.absorb(element);
            this.statements(2);
            if this.dice.flip() {
                let value = this.operand(Type::I32);
                this.store(pointer, value);
            }
        });
    }

    /// An empty loop that steps over its limit, and so never ends, in the calls where gated code must not run.
    fn spin(&mut self) {
        let (start, step) = (self.func.int(Type::I8, 0), self.dice.pick(&[32, -64]));
        let limit = self.hazard("limit", Type::I8, "64", "65");
        self.while_loop(start, (IntPred::Ne, limit), |this, value| {
            this.at().binary_int(BinOp::Add, value, step)
        });
        if self.dice.flip() {
            self.hazardous_code();
        }
    }

    /// Shifts a byte until it is zero.
    fn halving_loop(&mut self, theme: Theme) {
        let (start, zero) = (self.operand(Type::I8), self.func.int(Type::I8, 0));
        self.while_loop(start, (IntPred::Ne, zero), |this, value| {
            (this.scope.theme, this.scope.repeats) = (theme, this.scope.repeats * 8);
            this.scope.values.push(value);
            this.statements(2);
            let (op, one) = (this.dice.pick(&[BinOp::LShr, BinOp::Shl]), this.func.int(Type::I8, 1));
            this.at().value(Op::Binary(op), Flags::empty(), &[value, one], Type::I8)
        });
    }
}
