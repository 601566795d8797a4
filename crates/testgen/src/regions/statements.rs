//! The statements of a region.

use super::{Generator, Slot};
use loopwright_ir::{BinOp, CastOp, Constant, Effects, FloatPred, IntPred, Type, Value};

impl Generator<'_, '_> {
    pub(super) fn statement(&mut self) {
        self.fuel = self.fuel.saturating_sub(1);
        let target = self.element(true);
        match self.dice.below(13) {
            0..5 => {
                let term = self.term();
                self.update(target, term);
            }
            5..8 => {
                let value = self.term();
                self.write(target, value);
            }
            8 => {
                let (variable, term) = (self.dice.pick(&self.variables), self.term());
                self.update(variable, term);
            }
            9 => {
                let (other, held) = (self.element(true), self.read(target));
                let moved = self.read(other);
                self.write(target, moved);
                self.write(other, held);
            }
            10 => {
                let value = self.term();
                self.declare(value);
                self.write(target, value);
            }
            11 => {
                // Memory holds the value only where the test of it has passed.
                let (value, zero) = (self.term(), self.number(0));
                let value =
                    if target.ty.is_float() { value } else { self.at().binary_int(BinOp::SDiv, value, 3) };
                let (condition, [arm, after]) =
                    (self.is_less(zero, value), [(); 2].map(|()| self.func.add_block()));
                self.at().branch(condition, (arm, &[]), (after, &[]));
                self.block = arm;
                self.write(target, value);
                let other = self.element(true);
                self.write(other, zero);
                self.at().jump(after, &[]);
                self.block = after;
            }
            _ => {
                let (condition, [arm, after]) = (self.condition(), [(); 2].map(|()| self.func.add_block()));
                let (old, chosen) = (self.read(target), self.func.add_param(after, target.ty));
                self.at().branch(condition, (arm, &[]), (after, &[old]));
                self.block = arm;
                let new = self.term();
                self.at().jump(after, &[new]);
                self.block = after;
                self.write(target, chosen);
            }
        }
    }

    /// A variable that inner loops update, and what is then done with it.
    pub(super) fn accumulation(&mut self) {
        self.fuel = self.fuel.saturating_sub(1);
        let target = self.element(true);
        let first = if self.dice.flip() { self.read(target) } else { self.number(0) };
        let sum = self.declare(first);
        // The sum may be stored in each iteration, and so live in its cell, which a statement on the way in may hit.
        let cell = self.dice.one_in(3).then_some(target);
        if self.dice.one_in(4) {
            self.guarded(&|this| {
                if this.dice.flip() {
                    this.statement()
                } else {
                    this.write(target, first)
                }
                this.accumulate(sum, cell);
            });
        } else {
            self.accumulate(sum, cell);
        }
        if self.dice.one_in(4) {
            self.nest();
        }
        let result = self.read(sum);
        if self.dice.one_in(3) { self.update(target, result) } else { self.write(target, result) }
    }

    fn accumulate(&mut self, sum: Slot, cell: Option<Slot>) {
        // What is added may depend on the sum as it was ahead of this loop.
        if self.dice.one_in(6) {
            let earlier = self.read(sum);
            self.declare(earlier);
        }
        self.counted_loop(|this| {
            if this.indices.len() < this.depth && this.dice.flip() {
                return this.accumulate(sum, cell);
            }
            let term = this.term();
            this.update(sum, term);
            let now = this.read(sum);
            cell.into_iter().for_each(|cell| this.write(cell, now));
        });
    }

    /// Adds `term` to the old value, which is mostly scaled first so that the order of the updates shows.
    fn update(&mut self, target: Slot, term: Value) {
        let mut old = self.read(target);
        if !target.ty.is_float() && !self.dice.one_in(3) {
            old = self.at().binary_int(BinOp::Mul, old, 3);
        }
        let new = self.at().binary(if target.ty.is_float() { BinOp::FAdd } else { BinOp::Add }, old, term);
        self.write(target, new);
    }

    pub(super) fn number(&mut self, number: i128) -> Value {
        let ty = self.arrays.element;
        match ty {
            Type::F32 => self.func.constant(ty, Constant::Bits((number as f32).to_bits().into())),
            Type::F64 => self.func.constant(ty, Constant::Bits((number as f64).to_bits().into())),
            _ => self.func.int(ty, number),
        }
    }

    /// Floats are only added and divided by constants, so that none becomes a NaN.
    fn term(&mut self) -> Value {
        let (ty, a) = (self.arrays.element, self.factor());
        let b = if self.dice.one_in(4) { return a } else { self.factor() };
        if ty.is_float() {
            let (difference, seven) = (self.at().binary(BinOp::FSub, a, b), self.number(7));
            return self.at().binary(BinOp::FDiv, difference, seven);
        }
        let op = self.dice.pick(&[BinOp::Mul, BinOp::Add, BinOp::Sub, BinOp::Xor, BinOp::SMin]);
        let value = self.at().binary(op, a, b);
        match self.dice.below(16) {
            14 => self.at().freeze(value),
            15 => {
                let hash = self.module.globals.symbols().next().expect("the prelude declares it").0;
                let call = self.at().call(hash, Effects::empty(), &[value], &[ty]);
                self.func.result(call)
            }
            _ => value,
        }
    }

    fn factor(&mut self) -> Value {
        let ty = self.arrays.element;
        match self.dice.below(16) {
            13 | 14 if self.variables.len() > 1 => {
                let variable = self.dice.pick(&self.variables[1..]);
                self.read(variable)
            }
            15 if !self.indices.is_empty() => {
                let index = self.dice.pick(&self.indices);
                match ty {
                    Type::I64 => index,
                    _ => {
                        self.at().cast(if ty.is_float() { CastOp::SiToFp } else { CastOp::Trunc }, index, ty)
                    }
                }
            }
            _ => {
                let element = self.element(false);
                self.read(element)
            }
        }
    }

    pub(super) fn test_of_data(&mut self) -> Value {
        let (a, b) = (self.factor(), self.factor());
        self.is_less(a, b)
    }

    fn is_less(&mut self, a: Value, b: Value) -> Value {
        if self.arrays.element.is_float() {
            self.at().fcmp(FloatPred::Olt, a, b)
        } else {
            self.at().icmp(IntPred::Slt, a, b)
        }
    }
}
