//! Which statements a body gets, and those that are neither memory nor control.

use super::Generator;
use super::memory::ARRAYS;
use loopwright_ir::{BinOp, CastOp, Effects, Flags, IntPred, Op, Payload, RecordKind, Type};

/// A bias in the choice of statements. Most passes refuse a loop that has a bit of everything.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Theme {
    Mixed,
    Arithmetic,
    Memory,
    Checks,
    Guards,
    Branches,
}

impl Theme {
    pub const ALL: [Self; 6] =
        [Self::Arithmetic, Self::Memory, Self::Checks, Self::Guards, Self::Branches, Self::Mixed];
}

impl Generator<'_, '_> {
    /// At least one statement, and at most `most`.
    pub(super) fn statements(&mut self, most: usize) {
        self.statement();
        for _ in 0..self.dice.below(most) {
            if self.fuel > 0 {
                self.statement();
            }
        }
    }

    pub(super) fn statement(&mut self) {
        self.fuel = self.fuel.saturating_sub(1);
        // Weights by theme, in the order of its variants.
        type Row<G> = ([usize; 6], fn(&mut G));
        let simple: [Row<Self>; 16] = [
            ([6, 10, 2, 1, 1, 4], Self::step_variable),
            ([6, 5, 2, 1, 1, 4], Self::assign),
            ([1, 3, 1, 0, 0, 0], Self::alternating_sum),
            ([1, 2, 1, 0, 0, 1], Self::dubious_statement),
            ([2, 2, 0, 0, 0, 1], Self::rotate_variables),
            ([5, 0, 8, 2, 2, 2], Self::load_statement),
            ([5, 0, 8, 2, 2, 3], Self::store_statement),
            ([4, 0, 8, 0, 0, 1], Self::update_cell),
            ([3, 0, 6, 0, 0, 0], Self::rare_memory_statement),
            ([2, 0, 6, 0, 0, 0], Self::stencil),
            ([2, 0, 2, 3, 2, 1], Self::invariant_check),
            ([3, 0, 0, 14, 2, 0], Self::exact_check),
            ([2, 0, 0, 0, 14, 0], Self::guard),
            ([5, 0, 1, 1, 1, 3], Self::effect),
            ([4, 2, 2, 2, 2, 2], Self::call_helper),
            ([3, 2, 1, 1, 1, 4], Self::leave),
        ];
        let compound: [Row<Self>; 8] = [
            ([5, 2, 2, 1, 1, 12], Self::diamond),
            ([3, 1, 3, 1, 2, 5], Self::gated),
            ([1, 0, 0, 0, 0, 2], Self::switch),
            ([2, 0, 0, 0, 0, 0], Self::invoke),
            ([1, 0, 0, 0, 0, 1], Self::irreducible_cycle),
            ([7, 4, 3, 3, 3, 3], Self::any_loop),
            ([usize::from(self.scope.repeats == 1), 0, 0, 0, 0, 0], Self::affine_nest),
            ([usize::from(self.scope.repeats <= 7); 6], Self::kernel),
        ];
        let has_room = self.fuel > 0 && self.scope.depth < 5;
        let rows = simple.iter().chain(compound.iter().filter(|_| has_room));
        let choices: Vec<_> =
            rows.map(|&(weights, make)| (weights[self.scope.theme as usize], make)).collect();
        self.dice.weighted(&choices)(self);
    }

    /// Makes an induction variable, a polynomial or a reduction.
    pub(super) fn step_variable(&mut self) {
        let var = self.int_var();
        let ty = self.func.ty(self.vars[var]);
        let term = match (self.dice.below(5), self.scope.counters.last()) {
            (0 | 1, _) => self.invariant(ty),
            (2, Some(&counter)) => self.convert_anyhow(counter.value, ty),
            (3, _) => self.operand(ty),
            _ => self.expression(ty),
        };
        let op = self.dice.weighted(&[
            (10, BinOp::Add),
            (3, BinOp::Sub),
            (1, BinOp::Xor),
            (1, BinOp::Mul),
            (1, BinOp::SMax),
        ]);
        self.vars[var] = self.binary(op, self.vars[var], term);
    }

    /// Adds and subtracts a large number in turn. The sum stays in range only in that order.
    fn alternating_sum(&mut self) {
        let Some(counter) = self.scope.counters.last().copied() else { return self.step_variable() };
        let var = self.int_var();
        let ty = self.func.ty(self.vars[var]);
        let large = 3 << (super::inputs::width(ty) - 3);
        let (is_odd, up, down) = (
            self.at().cast(CastOp::Trunc, counter.value, Type::I1),
            self.func.int(ty, large),
            self.func.int(ty, -large),
        );
        let args = [self.vars[var], self.at().select(is_odd, up, down)];
        self.vars[var] = self.at().value(Op::Binary(BinOp::Add), Flags::NSW, &args, ty);
    }

    fn assign(&mut self) {
        let var = self.int_var();
        let value = self.expression(self.func.ty(self.vars[var]));
        match self.dice.below(8) {
            0..4 => self.vars[var] = value,
            4 => self.accumulate_float(value),
            _ => self.absorb(value),
        }
        if self.dice.one_in(4) {
            self.emit(Op::Record(RecordKind::Value, Payload::from_u32(0)), &[value]);
        }
    }

    /// Lets `value` show in the result.
    pub(super) fn absorb(&mut self, value: loopwright_ir::Value) {
        self.scope.values.push(value);
        let var = self.int_var();
        let term = self.convert_anyhow(value, self.func.ty(self.vars[var]));
        let old =
            if self.dice.flip() { self.binary_int(BinOp::Mul, self.vars[var], 3) } else { self.vars[var] };
        self.vars[var] = self.binary(BinOp::Add, old, term);
    }

    /// Passes the variables of one type round, which makes a cycle of parameters, or delays a counter.
    fn rotate_variables(&mut self) {
        let first = self.int_var();
        let ty = self.func.ty(self.vars[first]);
        let alike: Vec<usize> =
            (0..self.vars.len()).filter(|&var| self.func.ty(self.vars[var]) == ty).collect();
        alike.windows(2).for_each(|pair| self.vars.swap(pair[0], pair[1]));
        if alike.len() == 1 || self.dice.one_in(4) {
            self.vars[first] = self.operand(ty);
        }
    }

    pub(super) fn effect(&mut self) {
        let value = self.varying();
        let opaque = |number, effects| Op::Opaque(Payload::from_u32(number), effects);
        let inst = match self.dice.below(12) {
            0..4 => self.call("log", &[value], &[]),
            4 => self.call("unknown", &[value], &[Type::I32]),
            5 | 6 => self.call("peek", &[], &[Type::I32]),
            7 | 8 => {
                let (leaves, name) = (self.rare_condition(), self.dice.pick(&["throw_if", "exit_if"]));
                self.call(name, &[leaves], &[])
            }
            9 => {
                let effects =
                    self.dice.pick(&[Effects::WRITES_OTHER, Effects::NO_DUPLICATE, Effects::CONVERGENT]);
                self.emit(opaque(2, effects | Effects::OBSERVABLE), &[value])
            }
            _ if self.scope.is_gated => {
                let effects = self.dice.pick(&[Effects::MAY_TRAP, Effects::MAY_BE_UNDEFINED]);
                let divisor = self.hazard("divisor", Type::I32, "3", "0");
                self.at().inst(opaque(3, effects), Flags::empty(), &[divisor], &[Type::I32])
            }
            _ => self.at().inst(opaque(4, Effects::READS_OTHER), Flags::empty(), &[], &[Type::I32]),
        };
        self.func.results(inst).for_each(|result| self.absorb(result));
    }

    /// The callee and the arguments for a call of a helper, if there is one and time to run it.
    pub(super) fn helper_operands(&mut self) -> Option<(loopwright_ir::Symbol, Vec<loopwright_ir::Value>)> {
        let chosen = self.dice.below(self.shared.helpers.len());
        let (symbol, inputs) = self.shared.helpers.get(chosen).filter(|_| self.scope.repeats <= 60)?.clone();
        let mut args = self.func.params(self.func.entry())[..ARRAYS].to_vec();
        args.push(self.operand(Type::I32));
        args.extend(inputs.into_iter().map(|input| self.input(input.name, input.ty, input.texts)));
        Some((symbol, args))
    }

    /// Calls the function itself, up to two levels deep. It can take no more parameters after this.
    pub(super) fn recurse(&mut self) {
        let depths = std::array::from_fn(|_| self.dice.below(3).to_string());
        let depth = self.input("depth", Type::I8, depths);
        let goes_on = self.compare_int(IntPred::Ne, depth, 0);
        self.when(goes_on, |this| {
            let fewer = this.binary_int(BinOp::Sub, depth, 1);
            let params = this.func.params(this.func.entry()).iter();
            let mut args: Vec<_> = params.map(|&param| if param == depth { fewer } else { param }).collect();
            args[ARRAYS] = this.vars[0];
            let symbol = this.func.symbol();
            let call = this.at().call(symbol, Effects::UNKNOWN_CALL, &args, &[Type::I64]);
            this.absorb(this.func.result(call));
        });
    }

    pub(super) fn call_helper(&mut self) {
        let Some((symbol, args)) = self.helper_operands() else { return self.step_variable() };
        let call = self.at().call(symbol, Effects::UNKNOWN_CALL, &args, &[Type::I64]);
        self.absorb(self.func.result(call));
    }
}
