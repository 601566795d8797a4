//! Loops for the vectorizer: walks over arrays of small integers, with the arithmetic that C does on those.

use super::Generator;
use super::inputs::width;
use super::loops::MAX_TRIPS;
use super::memory::ARRAY_BYTES;
use loopwright_ir::{BinOp, CastOp, FloatPred, IntPred, Type, UnOp, Value};

/// The most elements by which a walk is shifted, and the most slots that an iteration passes over.
const MAX_SHIFT: i128 = 5;
const MAX_SLOTS: i128 = 4;

/// What the statements of one loop have in common.
#[derive(Clone, Copy)]
struct Lanes {
    /// The usual type in memory, how it is extended, and the type in which the loop computes.
    element: Type,
    is_signed: bool,
    wide: Type,
    /// The usual number of elements that one more in the counter adds to an address.
    slots: i128,
    /// The greatest value of the counter.
    most: i128,
}

impl Generator<'_, '_> {
    pub(super) fn vector_loop(&mut self) {
        let element = self.dice.pick(&[Type::I8, Type::I8, Type::I16, Type::I32, Type::I32, Type::I64]);
        let slots = self.dice.weighted(&[(12, 1), (3, -1), (2, 2), (1, 3), (1, 4), (1, -2)]);
        let room =
            (ARRAY_BYTES as i128 / i128::from(width(element) / 8) - MAX_SHIFT - MAX_SLOTS) / i128::abs(slots);
        let wide = element.max(self.dice.pick(&[Type::I32, Type::I32, Type::I16, Type::I64]));
        let trips =
            if self.scope.repeats == 1 && self.dice.one_in(4) { room } else { room.min(2 * MAX_TRIPS) };
        let lanes = Lanes { element, is_signed: self.dice.flip(), wide, slots, most: trips - 1 };
        let counter = self.kernel_counter(lanes.most);
        self.counted_loop(counter, &mut |this| {
            for _ in 0..this.dice.pick(&[1, 1, 2, 3]) {
                this.lane_statement(lanes);
            }
        });
    }

    fn lane_statement(&mut self, lanes: Lanes) {
        let (var, value) = (self.int_var(), self.lane_value(lanes, 2));
        let ty = self.func.ty(self.vars[var]);
        match self.dice.below(18) {
            0..7 => self.store_slots(lanes, value),
            15 => self.store_slots_alike(lanes),
            16 => {
                let (counter, invariant) = (self.innermost_counter().value, self.invariant(ty));
                let (chosen, condition) = (self.dice.pick(&[counter, invariant]), self.lane_condition(lanes));
                let chosen = self.convert(chosen, ty, lanes.is_signed);
                self.when(condition, |this| this.vars[var] = chosen);
            }
            17 => {
                let (array, part) = (self.array(), self.convert(value, ty, lanes.is_signed));
                self.vars[var] = self.binary(BinOp::Add, self.vars[var], part);
                self.store(array, self.vars[var]);
            }
            7..11 => {
                use BinOp::*;
                let op =
                    self.dice.pick(&[Add, Add, Add, Add, Sub, Mul, And, Or, Xor, SMin, SMax, UMin, UMax]);
                let part = self.convert(value, ty, lanes.is_signed);
                self.perhaps_in_branch(lanes, |this| this.vars[var] = this.binary(op, this.vars[var], part));
            }
            11 => {
                let before = self.convert_anyhow(self.vars[var], lanes.wide);
                self.vars[var] = self.convert_anyhow(value, ty);
                self.store_slots(lanes, before);
            }
            12 => self.perhaps_in_branch(lanes, |this| this.accumulate_float(value)),
            13 if self.shared.is_fast_math => self.accumulate_float(value),
            13 => self.absorb(value),
            _ => {
                let (low, Some(inner)) =
                    (self.binary_int(BinOp::And, value, 63), self.scope.loops.last().copied())
                else {
                    return;
                };
                let (is_found, stay) = (self.compare_int(IntPred::Eq, low, 21), self.junction("stay", &[]));
                self.branch(is_found, (inner.exit, &[inner.counter]), (stay, &[]));
                self.enter(stay);
            }
        }
    }

    fn perhaps_in_branch(&mut self, lanes: Lanes, build: impl FnOnce(&mut Self)) {
        if self.dice.one_in(3) {
            let condition = self.lane_condition(lanes);
            self.when(condition, build);
        } else {
            build(self);
        }
    }

    /// Stores to all slots of a walk. Now and then one is left out, or is stored in one arm or in both.
    fn store_slots(&mut self, lanes: Lanes, mut value: Value) {
        let (array, shift) = (self.array(), self.dice.weighted(&[(6, 0), (1, 1), (1, 4), (1, MAX_SHIFT)]));
        let lanes = Lanes { slots: self.unusual_slots(lanes), ..lanes };
        for slot in 0..lanes.slots.abs() {
            let pointer = self.walked(lanes, array, shift + slot);
            let store = |this: &mut Self, value: Value| {
                let narrow = this.convert(value, lanes.element, lanes.is_signed);
                this.store(pointer, narrow);
            };
            match self.dice.below(24) {
                0..4 => {
                    let condition = self.lane_condition(lanes);
                    self.either(
                        condition,
                        |this| store(this, value),
                        |this| {
                            let other = this.lane_value(lanes, 0);
                            store(this, other);
                        },
                    );
                }
                4 => self.perhaps_in_branch(lanes, |this| store(this, value)),
                5 if slot > 0 => {}
                _ => store(self, value),
            }
            value = self.binary_int(BinOp::Xor, value, 85);
        }
    }

    /// Computes each slot of a walk in the same way from a slot of another, mostly the one in the same place.
    fn store_slots_alike(&mut self, lanes: Lanes) {
        use BinOp::*;
        let (from, to, slots) = (self.array(), self.array(), lanes.slots.abs());
        let (op, turn) = (self.dice.pick(&[Add, Mul, And, SMin, UMax]), self.dice.pick(&[0, 0, 1]));
        let (shared, is_selected) = (self.lane_leaf(lanes), self.dice.flip());
        let compute = |slot: i128| {
            let pointer = self.walked(lanes, from, (slot + turn) % slots);
            let loaded = self.load(lanes.element, pointer);
            let own =
                if self.dice.one_in(4) { self.invariant(lanes.wide) } else { self.lane_constant(lanes) };
            let loaded = self.convert(loaded, lanes.wide, lanes.is_signed);
            let (combined, is_less) =
                (self.binary(op, loaded, own), self.compare(IntPred::Slt, loaded, shared));
            let result = if is_selected { self.at().select(is_less, combined, loaded) } else { combined };
            self.convert(if turn == 0 { result } else { loaded }, lanes.element, lanes.is_signed)
        };
        for (slot, value) in (0..).zip((0..slots).map(compute).collect::<Vec<_>>()) {
            let pointer = self.walked(lanes, to, slot);
            self.store(pointer, value);
        }
    }

    fn unusual_slots(&mut self, lanes: Lanes) -> i128 {
        self.dice.weighted(&[(12, lanes.slots), (1, 1), (1, -1)])
    }

    /// The address of the element `shift` places past where the walk is in this iteration.
    fn walked(&mut self, lanes: Lanes, array: Value, shift: i128) -> Value {
        let size = i128::from(width(lanes.element) / 8);
        let start = self.func.int(Type::I64, size * (shift + (-lanes.slots * lanes.most).max(0)));
        let (start, index) =
            (self.offset(array, start), self.convert_anyhow(self.innermost_counter().value, Type::I64));
        let bytes = self.binary_int(BinOp::Mul, index, size * lanes.slots);
        self.offset(start, bytes)
    }

    fn lane_condition(&mut self, lanes: Lanes) -> Value {
        let (a, b, pred) =
            (self.lane_value(lanes, 0), self.lane_value(lanes, 0), self.dice.pick(IntPred::ALL));
        if self.dice.one_in(4) {
            let [first, second] = [pred, self.dice.pick(IntPred::ALL)].map(|pred| {
                let bound = self.lane_constant(lanes);
                self.compare(pred, a, bound)
            });
            return self.binary(BinOp::And, first, second);
        }
        self.compare(pred, a, b)
    }

    /// A number near a limit of the elements, or a small one.
    fn lane_constant(&mut self, lanes: Lanes) -> Value {
        let half = 1 << (width(lanes.element) - 1);
        let edge = self.dice.pick(&[0, 0, 1, 7, 100, half - 1, -half, 2 * half - 1]);
        self.func.int(lanes.wide, edge + self.dice.weighted(&[(8, 0), (1, 1), (1, -1)]))
    }

    fn lane_leaf(&mut self, lanes: Lanes) -> Value {
        let narrow = match self.dice.below(12) {
            0 => return self.lane_constant(lanes),
            1 => self.invariant(lanes.element),
            2 => self.innermost_counter().value,
            choice => {
                let element = if choice == 3 { lanes.element.min(Type::I16) } else { lanes.element };
                let slots = if self.dice.one_in(20) { 0 } else { self.unusual_slots(lanes) };
                let (array, shift) =
                    (self.array(), self.dice.weighted(&[(6, 0), (2, 1), (1, 2), (1, MAX_SHIFT)]));
                let pointer = self.walked(Lanes { element, slots, ..lanes }, array, shift);
                self.load(element, pointer)
            }
        };
        let is_signed = lanes.is_signed != self.dice.one_in(10);
        self.convert(narrow, lanes.wide, is_signed)
    }

    fn lane_value(&mut self, lanes: Lanes, depth: usize) -> Value {
        use BinOp::*;
        if depth == 0 || self.dice.one_in(5) {
            return self.lane_leaf(lanes);
        }
        let (a, b, bits) =
            (self.lane_value(lanes, depth - 1), self.lane_value(lanes, depth - 1), width(lanes.wide));
        match self.dice.below(17) {
            16 if self.dice.flip() => self.at().unary(UnOp::Bswap, a),
            16 => {
                let factor = self.dice.pick(&[3, 7, 10, 11, 24]);
                self.binary_int(Mul, a, factor)
            }
            0..4 => {
                let op = self.dice.pick(&[Add, Sub, Mul, Mul, And, Or, Xor, SMin, SMax, UMin, UMax]);
                self.binary(op, a, b)
            }
            4 | 5 => {
                let (op, amount) =
                    (self.dice.pick(&[Shl, LShr, AShr]), self.dice.pick(&[1, 3, 7, 8, 9, 15, 16, 31]));
                let product = if self.dice.flip() { self.binary(Mul, a, b) } else { a };
                self.binary_int(op, product, (amount % bits).into())
            }
            6..9 => {
                let op = self.dice.pick(&[Add, Sub]);
                let exact = self.binary(op, a, b);
                self.clamped(lanes, exact)
            }
            9 => {
                let (sum, op) = (self.binary(Add, a, b), self.dice.pick(&[LShr, AShr]));
                let rounded = self.binary_int(Add, sum, 1);
                self.binary_int(op, rounded, 1)
            }
            10 => {
                let difference = self.binary(Sub, a, b);
                if self.dice.flip() {
                    return self.at().unary(UnOp::Abs, difference);
                }
                let (zero, limit) = (self.func.int(lanes.wide, 0), self.dice.pick(&[0, 0, 1, 2]));
                let (opposite, is_below) =
                    (self.binary(Sub, zero, difference), self.compare_int(IntPred::Slt, difference, limit));
                self.at().select(is_below, opposite, difference)
            }
            11 => {
                let (op, divisor) =
                    (self.dice.pick(&[UDiv, SDiv, URem, SRem]), self.dice.pick(&[2, 3, 7, 8, 10, 255]));
                let dividend = if self.dice.flip() { self.binary(Mul, a, b) } else { a };
                self.binary_int(op, dividend, divisor)
            }
            12 => self.through_floats(a, b),
            13 => {
                let (condition, is_signed) = (self.lane_condition(lanes), self.dice.one_in(3));
                self.convert(condition, lanes.wide, is_signed)
            }
            _ => {
                let condition = self.lane_condition(lanes);
                self.at().select(condition, a, b)
            }
        }
    }

    /// `value` held to the limits of the elements, or to nearly those, in one of the ways that people write it.
    fn clamped(&mut self, lanes: Lanes, value: Value) -> Value {
        let half = 1 << (width(lanes.element) - 1);
        let (least, most) = if lanes.is_signed { (-half, half - 1) } else { (0, 2 * half - 1) };
        let mut sides = [(BinOp::SMax, IntPred::Slt, least), (BinOp::SMin, IntPred::Sgt, most)];
        sides.rotate_left(self.dice.below(2));
        sides.into_iter().take(self.dice.pick(&[1, 2, 2])).fold(value, |so_far, (op, pred, limit)| {
            let [limit, bound] = [(); 2].map(|()| limit + self.dice.weighted(&[(12, 0), (1, 1), (1, -1)]));
            if self.dice.flip() {
                return self.binary_int(op, so_far, limit);
            }
            let (is_beyond, limit) = (self.compare_int(pred, value, bound), self.func.int(lanes.wide, limit));
            self.at().select(is_beyond, limit, so_far)
        })
    }

    /// Computes with floats on bytes of `a` and `b`, so that the result fits any integer but a byte.
    fn through_floats(&mut self, a: Value, b: Value) -> Value {
        let (ty, real) = (self.func.ty(a), self.dice.pick(&[Type::F32, Type::F64]));
        let [a, b] = [a, b].map(|value| {
            let (byte, kind) =
                (self.binary_int(BinOp::And, value, 127), self.dice.pick(&[CastOp::SiToFp, CastOp::UiToFp]));
            self.at().cast(kind, byte, real)
        });
        let (op, pred) = (self.dice.pick(&[BinOp::FAdd, BinOp::FMul]), self.dice.pick(FloatPred::ALL));
        let (back, is_converted) = (self.dice.pick(&[CastOp::FpToSi, CastOp::FpToUi]), self.dice.one_in(3));
        let mut at = self.at();
        let (root, holds) = (at.unary(UnOp::Sqrt, b), at.fcmp(pred, a, b));
        let combined = at.binary(op, a, root);
        let chosen = match (at.select(holds, combined, b), real) {
            (chosen, Type::F32) if is_converted => at.cast(CastOp::FpExt, chosen, Type::F64),
            (chosen, _) if is_converted => at.cast(CastOp::FpTrunc, chosen, Type::F32),
            (chosen, _) => chosen,
        };
        at.cast(back, chosen, ty)
    }
}
