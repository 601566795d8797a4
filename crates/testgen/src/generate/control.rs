//! Branches, exceptions and cycles that are no loops.

use super::Generator;
use loopwright_ir::{BinOp, Block, Constant, Effects, Flags, IntPred, Op, Payload, Type, Value};

impl Generator<'_, '_> {
    /// Fills the junction `arm`, and jumps on to `join`.
    fn arm(&mut self, arm: Block, join: Block, build: impl FnOnce(&mut Self)) {
        self.scoped(|this| {
            this.enter(arm);
            build(this);
            this.jump(join, &[]);
        });
    }

    pub(super) fn when(&mut self, condition: Value, build: impl FnOnce(&mut Self)) {
        let (then, join) = (self.junction("then", &[]), self.junction("join", &[]));
        self.branch(condition, (then, &[]), (join, &[]));
        self.arm(then, join, build);
        self.enter(join);
    }

    pub(super) fn diamond(&mut self) {
        let condition = self.condition();
        if self.dice.flip() {
            return self.when(condition, |this| this.statements(2));
        }
        self.either(condition, |this| this.statements(2), |this| this.statements(2));
    }

    pub(super) fn either(
        &mut self,
        condition: Value,
        first: impl FnOnce(&mut Self),
        second: impl FnOnce(&mut Self),
    ) {
        let [then, other, join] = ["then", "else", "join"].map(|name| self.junction(name, &[]));
        self.branch(condition, (then, &[]), (other, &[]));
        self.arm(then, join, first);
        self.arm(other, join, second);
        self.enter(join);
    }

    /// Code that is undefined in the calls where a branch, a check or a call keeps it from running.
    pub(super) fn gated(&mut self) {
        if self.dice.flip() {
            let gate = self.gate();
            return self.when(gate, Self::hazardous_code);
        }
        let open = if self.dice.flip() {
            let (pointer, null) = (self.nullable(), self.func.constant(Type::Ptr, Constant::Bits(0)));
            self.compare(IntPred::Ne, pointer, null)
        } else {
            self.hazard("open", Type::I1, "true", "false")
        };
        match self.dice.below(4) {
            0 => self.guard_on(open),
            1 => self.require(open),
            _ => {
                let (closed, name) =
                    (self.at().binary_int(BinOp::Xor, open, 1), self.dice.pick(&["throw_if", "exit_if"]));
                self.call(name, &[closed], &[]);
            }
        }
        self.hazardous_code();
    }

    pub(super) fn hazardous_code(&mut self) {
        self.scope.is_gated = true;
        match self.dice.below(5) {
            0 => {
                let (dividend, divisor) =
                    (self.invariant(Type::I32), self.hazard("divisor", Type::I32, "3", "0"));
                let quotient = self.at().binary(BinOp::UDiv, dividend, divisor);
                self.absorb(quotient);
            }
            1 => self.hazardous_access(),
            2 => {
                let risky = self.hazard("risky", Type::I1, "true", "poison");
                self.when(risky, Self::statement);
            }
            _ => self.statements(2),
        }
    }

    pub(super) fn switch(&mut self) {
        let value = if self.dice.flip() {
            self.operand(Type::I8)
        } else {
            self.drawn("mode", Type::I8, |dice, _| dice.between(0..=3)).value
        };
        let (selector, join) = (self.binary_int(BinOp::And, value, 3), self.junction("join", &[]));
        let arms = [self.junction("case", &[]), self.junction("case", &[])];
        let targets = [self.dice.pick(&[join, arms[1]]), arms[0], arms[1], self.dice.pick(&[join, arms[0]])];
        if self.dice.one_in(3) {
            self.emit(Op::OpaqueTerminator(Payload::from_u32(5), Effects::empty()), &[selector]);
        } else {
            let [zero, one, three] = [0, 1, 3].map(|case| self.func.int(Type::I8, case));
            self.emit(Op::Switch, &[selector, zero, one, three]);
        }
        for target in targets {
            self.func.add_edge(self.block, target, &self.vars);
        }
        let after_first = self.dice.pick(&[join, arms[1]]);
        self.arm(arms[0], after_first, Self::statement);
        self.arm(arms[1], join, Self::statement);
        self.enter(join);
    }

    /// A call with a handler that cleans up and goes on unwinding, leaves the loop, or carries on.
    pub(super) fn invoke(&mut self) {
        let (callee, mut operands, effects) = match self.helper_operands() {
            Some((helper, args)) => (helper, args, Effects::UNKNOWN_CALL),
            None => (
                self.symbol("throw_if"),
                vec![self.rare_condition()],
                Effects::OBSERVABLE | Effects::MAY_UNWIND,
            ),
        };
        operands.insert(0, self.func.constant(Type::Ptr, Constant::Address(callee, 0)));
        let (exception, catches) =
            (Type::Opaque(Payload::from_u32(0)), self.func.add_chain(Payload::from_u32(0), None));
        let invoke =
            self.at().inst(Op::Invoke(effects, catches), Flags::empty(), &operands, &[Type::I64, exception]);
        let targets = [self.junction("returned", &[Type::I64]), self.junction("pad", &[exception])];
        for (target, result) in targets.into_iter().zip(self.func.results(invoke)) {
            self.func.add_edge(self.block, target, &[&self.vars[..], &[result]].concat());
        }
        let join = self.junction("join", &[]);
        self.scoped(|this| {
            let caught = this.enter(targets[1]);
            let shown = this.varying();
            this.call("log", &[shown], &[]);
            match (this.dice.below(3), this.scope.loops.last().copied()) {
                (0, _) => drop(this.emit(Op::Resume, &caught)),
                (1, Some(inner)) => this.jump(inner.exit, &[inner.counter]),
                _ => this.jump(join, &[]),
            }
        });
        self.scoped(|this| {
            let results = this.enter(targets[0]);
            this.absorb(results[0]);
            this.jump(join, &[]);
        });
        self.enter(join);
    }

    /// Now and then breaks out of a loop, continues one, or returns.
    pub(super) fn leave(&mut self) {
        if self.scope.loops.is_empty() {
            return self.step_variable();
        }
        let target = if self.dice.one_in(4) {
            self.dice.pick(&self.scope.loops)
        } else {
            self.scope.loops[self.scope.loops.len() - 1]
        };
        let (how, stay) = (self.dice.below(8), self.junction("stay", &[]));
        let condition = if how < 5 { self.rare_condition() } else { self.condition() };
        if how < 3 {
            self.branch(condition, (target.exit, &[target.counter]), (stay, &[]));
        } else {
            let away = self.junction("away", &[]);
            self.branch(condition, (away, &[]), (stay, &[]));
            self.scoped(|this| {
                this.enter(away);
                this.step_variable();
                match (how, target.own_back_edge) {
                    (3, _) => this.jump(target.exit, &[target.counter]),
                    (4, _) => this.finish_with_return(),
                    (_, Some((header, step))) => {
                        let next = this.binary(BinOp::Add, target.counter, step);
                        this.jump(header, &[next]);
                    }
                    _ => this.jump(target.latch, &[]),
                }
            });
        }
        self.enter(stay);
    }

    /// Two blocks that jump to each other, either of which may be entered first.
    pub(super) fn irreducible_cycle(&mut self) {
        let sides = ["left", "right"].map(|name| self.junction(name, &[Type::I8]));
        let (out, condition, rounds) =
            (self.junction("out", &[]), self.condition(), self.func.int(Type::I8, 3));
        self.branch(condition, (sides[0], &[rounds]), (sides[1], &[rounds]));
        for (side, other) in [(sides[0], sides[1]), (sides[1], sides[0])] {
            self.scoped(|this| {
                this.scope.repeats *= 2;
                let left = this.enter(side)[0];
                this.statement();
                let fewer = this.binary_int(BinOp::Sub, left, 1);
                let more = this.compare_int(IntPred::Sgt, fewer, 0);
                this.branch(more, (other, &[fewer]), (out, &[]));
            });
        }
        self.enter(out);
    }
}
