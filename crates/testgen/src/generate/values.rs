//! Expressions and conditions.

use super::Generator;
use super::inputs::width;
use loopwright_ir::{
    BinOp, CastOp, Constant, Effects, Flags, FloatPred, IntPred, Op, OverflowOp, Payload, Type, UnOp, Value,
};

impl Generator<'_, '_> {
    pub(super) fn int_type(&mut self) -> Type {
        Type::Int(self.dice.weighted(&[(12, 32), (10, 64), (8, 8), (3, 16), (2, 4), (1, 128)]))
    }

    /// Some of `flags`, in the hope that they hold. Those that do not are dropped after a first run.
    pub(super) fn hopeful(&mut self, flags: Flags) -> Flags {
        flags.iter().filter(|_| self.dice.flip()).collect()
    }

    pub(super) fn binary(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        let flags = self.hopeful(match op {
            BinOp::Add | BinOp::Sub | BinOp::Mul | BinOp::Shl => Flags::NSW | Flags::NUW,
            BinOp::UDiv | BinOp::SDiv | BinOp::LShr | BinOp::AShr => Flags::EXACT,
            BinOp::Or => Flags::DISJOINT,
            _ => Flags::empty(),
        });
        let ty = self.func.ty(a);
        self.at().value(Op::Binary(op), flags, &[a, b], ty)
    }

    pub(super) fn binary_int(&mut self, op: BinOp, a: Value, number: i128) -> Value {
        let b = self.func.int(self.func.ty(a), number);
        self.binary(op, a, b)
    }

    pub(super) fn compare(&mut self, pred: IntPred, a: Value, b: Value) -> Value {
        let flags =
            if self.dice.one_in(8) && self.func.ty(a).is_int() { Flags::SAMESIGN } else { Flags::empty() };
        let (pred, args) = if self.dice.one_in(4) { (pred.swapped(), [b, a]) } else { (pred, [a, b]) };
        self.at().value(Op::ICmp(pred), flags, &args, Type::I1)
    }

    pub(super) fn compare_int(&mut self, pred: IntPred, a: Value, number: i128) -> Value {
        let b = self.func.int(self.func.ty(a), number);
        self.compare(pred, a, b)
    }

    pub(super) fn convert(&mut self, value: Value, ty: Type, signed: bool) -> Value {
        let (op, flags) = match width(self.func.ty(value)).cmp(&width(ty)) {
            std::cmp::Ordering::Equal => return value,
            std::cmp::Ordering::Greater => (CastOp::Trunc, Flags::NSW | Flags::NUW),
            std::cmp::Ordering::Less if signed => (CastOp::SExt, Flags::empty()),
            std::cmp::Ordering::Less => (CastOp::ZExt, Flags::NNEG),
        };
        let flags = self.hopeful(flags);
        self.at().value(Op::Cast(op), flags, &[value], ty)
    }

    pub(super) fn convert_anyhow(&mut self, value: Value, ty: Type) -> Value {
        let signed = self.dice.flip();
        self.convert(value, ty, signed)
    }

    /// A constant or a parameter.
    pub(super) fn invariant(&mut self, ty: Type) -> Value {
        if !self.dice.flip() {
            return self.func.int_constant(self.dice.number(width(ty)));
        }
        let earlier: Vec<Value> = self
            .inputs
            .iter()
            .filter(|input| input.name == "k" && input.ty == ty)
            .map(|input| input.value)
            .collect();
        if !earlier.is_empty() && self.dice.flip() {
            return self.dice.pick(&earlier);
        }
        self.drawn("k", ty, |dice, _| dice.number(width(ty)).signed()).value
    }

    pub(super) fn int_var(&mut self) -> usize {
        self.dice.below(self.vars.len() - 1)
    }

    /// An integer that is there already, and likely to vary.
    pub(super) fn varying(&mut self) -> Value {
        match self.dice.below(3) {
            0 if !self.scope.counters.is_empty() => self.dice.pick(&self.scope.counters).value,
            1 if !self.scope.values.is_empty() => self.dice.pick(&self.scope.values),
            _ => {
                let var = self.int_var();
                self.vars[var]
            }
        }
    }

    pub(super) fn operand(&mut self, ty: Type) -> Value {
        if self.dice.one_in(3) {
            return self.invariant(ty);
        }
        let value = self.varying();
        self.convert_anyhow(value, ty)
    }

    /// A new computation without effects, of one or two levels.
    pub(super) fn expression(&mut self, ty: Type) -> Value {
        let [a, b] = match self.dice.below(6) {
            0 => [self.invariant(ty), self.invariant(ty)],
            1 => {
                let (a, b) = (self.operand(ty), self.operand(ty));
                [self.operation(a, b), self.operand(ty)]
            }
            _ => [self.operand(ty), self.operand(ty)],
        };
        let value = self.operation(a, b);
        self.scope.values.push(value);
        value
    }

    fn operation(&mut self, a: Value, b: Value) -> Value {
        use BinOp::*;
        let (ty, bits) = (self.func.ty(a), i128::from(width(self.func.ty(a))));
        match self.dice.below(25) {
            0..10 => {
                let op = self.dice.pick(&[Add, Add, Add, Sub, Sub, Mul, Mul, And, Or, Xor]);
                self.binary(op, a, b)
            }
            10 | 11 => {
                let op = self.dice.pick(&[UMin, UMax, SMin, SMax, UAddSat, USubSat]);
                self.binary(op, a, b)
            }
            12..15 => {
                let (op, amount) =
                    (self.dice.pick(&[Shl, LShr, AShr]), self.dice.pick(&[1, 2, 3, bits - 1, 0]));
                let amount =
                    if self.dice.one_in(4) { self.binary_int(And, b, 3) } else { self.func.int(ty, amount) };
                self.binary(op, a, amount)
            }
            15..18 => self.division(a, b),
            18 => {
                let condition = self.condition();
                self.at().select(condition, a, b)
            }
            19 => {
                let narrow = self.int_type();
                let other = self.convert_anyhow(a, narrow);
                self.convert_anyhow(other, ty)
            }
            20 => {
                let (op, flags) = self.dice.pick(&[
                    (UnOp::Abs, Flags::NSW),
                    (UnOp::Ctpop, Flags::empty()),
                    (UnOp::Ctlz, Flags::NONZERO),
                    (UnOp::Cttz, Flags::NONZERO),
                ]);
                let flags = self.hopeful(flags);
                self.at().value(Op::Unary(op), flags, &[a], ty)
            }
            21 | 24 => self.unless_overflow(a, b),
            22 => {
                let (op, args) = self.dice.pick(&[
                    (Op::FunnelLeft, 3),
                    (Op::FunnelRight, 3),
                    (Op::Freeze, 1),
                    (Op::Hide, 1),
                ]);
                self.at().value(op, Flags::empty(), &[a, b, b][..args], ty)
            }
            _ if self.dice.flip() => self.at().value(
                Op::Opaque(Payload::from_u32(1), Effects::empty()),
                Flags::empty(),
                &[a, b],
                ty,
            ),
            _ => {
                let call = self.call("hash", &[a], &[ty]);
                self.func.result(call)
            }
        }
    }

    fn division(&mut self, a: Value, b: Value) -> Value {
        let (op, ty) =
            (self.dice.pick(&[BinOp::UDiv, BinOp::SDiv, BinOp::URem, BinOp::SRem]), self.func.ty(a));
        let divisor = match self.dice.below(8) {
            7 => return self.at().value(Op::Binary(op), Flags::TRAPS, &[a, b], ty),
            _ if self.scope.is_gated => self.hazard("divisor", ty, "3", "0"),
            0..4 => self.func.int(ty, self.dice.pick(&[2, 3, 4, 7, 8, 1, -3])),
            4 | 5 => self.drawn("divisor", ty, |dice, _| dice.between(1..=9)).value,
            _ => {
                let small = self.binary_int(BinOp::And, b, 7);
                self.binary_int(BinOp::Add, small, 1)
            }
        };
        self.binary(op, a, divisor)
    }

    /// Arithmetic that is poison on overflow, and is then not chosen.
    fn unless_overflow(&mut self, a: Value, b: Value) -> Value {
        let (kind, ty) = (self.dice.pick(OverflowOp::ALL), self.func.ty(a));
        let test = self.at().inst(Op::Overflow(kind), Flags::empty(), &[a, b], &[ty, Type::I1]);
        let results: Vec<Value> = self.func.results(test).collect();
        let (op, flag) = kind.parts();
        let exact = self.at().value(Op::Binary(op), flag, &[a, b], ty);
        self.spare(exact);
        let wrapped = self.at().binary(op, a, b);
        let fallback = self.dice.pick(&[results[0], a, wrapped, wrapped]);
        self.at().select(results[1], fallback, exact)
    }

    pub(super) fn float(&mut self, number: f32) -> Value {
        self.func.constant(Type::F32, Constant::Bits(number.to_bits().into()))
    }

    /// Adds a fraction of `value` to the float variable, so that the order of the additions shows.
    pub(super) fn accumulate_float(&mut self, value: Value) {
        if self.shared.is_fast_math {
            return self.accumulate_exactly(value);
        }
        let (last, tenth) = (self.vars.len() - 1, self.float(0.1));
        let (sum, real) = (self.vars[last], self.at().cast(CastOp::SiToFp, value, Type::F32));
        // None of these flags lets the additions change their order.
        let flags = self.hopeful(Flags::NNAN | Flags::NINF | Flags::NSZ | Flags::ARCP);
        let term = self.at().value(Op::Binary(BinOp::FMul), flags, &[real, tenth], Type::F32);
        self.vars[last] = self.at().value(Op::Binary(BinOp::FAdd), flags, &[sum, term], Type::F32);
    }

    /// Updates the float variable under fast-math flags, with numbers so small that nothing is ever rounded.
    fn accumulate_exactly(&mut self, value: Value) {
        let small = |this: &mut Self, value: Value| {
            let low = this.binary_int(BinOp::And, value, 3);
            this.at().cast(CastOp::UiToFp, low, Type::F32)
        };
        let fast = |this: &mut Self, op: Op, args: &[Value]| {
            let flags = if this.dice.one_in(6) { this.hopeful(Flags::FAST_MATH) } else { Flags::FAST_MATH };
            this.at().value(op, flags, args, Type::F32)
        };
        let (last, mut term) = (self.vars.len() - 1, small(self, value));
        let op = Op::Binary(self.dice.pick(&[BinOp::FMul, BinOp::FAdd]));
        for _ in 0..self.dice.below(3) {
            let invariant = self.invariant(Type::I32);
            let operand = small(self, invariant);
            term = fast(self, op, &[term, operand]);
        }
        let (sum, two) = (self.vars[last], self.float(2.0));
        self.vars[last] = match self.dice.below(8) {
            0..3 => fast(self, Op::Binary(BinOp::FAdd), &[sum, term]),
            3 => fast(self, Op::Binary(BinOp::FSub), &[sum, term]),
            4 => fast(self, Op::Binary(BinOp::FSub), &[term, sum]),
            5 => fast(self, Op::MulAdd, &[term, two, sum]),
            6 => {
                let (is_low, signs) =
                    (self.at().fcmp(FloatPred::Olt, term, two), [-1.0, 1.0].map(|sign| self.float(sign)));
                let sign = self.at().select(is_low, signs[0], signs[1]);
                fast(self, Op::Binary(BinOp::FMul), &[sum, sign])
            }
            _ => fast(self, Op::Binary(BinOp::FAdd), &[term, sum]),
        };
    }

    pub(super) fn condition(&mut self) -> Value {
        if !self.dice.one_in(4) {
            return self.simple_condition();
        }
        let (a, b) = (self.simple_condition(), self.simple_condition());
        let is_and = self.dice.flip();
        self.join_conditions(is_and, a, b)
    }

    /// `a && b` or `a || b`, bitwise or as a `select`.
    pub(super) fn join_conditions(&mut self, is_and: bool, a: Value, b: Value) -> Value {
        let decided = self.func.int_constant(!is_and);
        match (self.dice.flip(), is_and) {
            (false, _) => self.at().binary(if is_and { BinOp::And } else { BinOp::Or }, a, b),
            (true, true) => self.at().select(a, b, decided),
            (true, false) => self.at().select(a, decided, b),
        }
    }

    fn simple_condition(&mut self) -> Value {
        let pred = self.dice.pick(IntPred::ALL);
        match (self.dice.below(12), self.scope.counters.last().copied()) {
            (0..6, _) if self.scope.is_gated => self.risky_condition(),
            (0..3, _) => self.drawn("flag", Type::I1, |dice, _| dice.between(0..=1)).value,
            (3, _) => {
                let ty = self.int_type();
                let (a, b) = (self.invariant(ty), self.invariant(ty));
                self.compare(pred, a, b)
            }
            (4 | 5, Some(counter)) => {
                let (least, greatest) = counter.spans[0];
                let edge = self.dice.pick(&[least, least + 1, least + 2, greatest]);
                self.compare_int(pred, counter.value, edge)
            }
            (6 | 7, Some(counter)) => {
                let ty = self.func.ty(counter.value);
                let within = self.drawn("split", ty, |dice, call| {
                    dice.between(counter.spans[call].0 - 1..=counter.spans[call].1 + 1)
                });
                self.compare(pred, counter.value, within.value)
            }
            (8, _) => {
                let value = self.varying();
                let low = self.binary_int(BinOp::And, value, 1);
                self.compare_int(IntPred::Eq, low, 0)
            }
            (9, _) if self.dice.flip() => {
                let (sum, bound, pred) =
                    (self.vars[self.vars.len() - 1], self.float(1.0), self.dice.pick(FloatPred::ALL));
                self.at().fcmp(pred, sum, bound)
            }
            (9, _) => {
                let (gate, risky, no) = (self.gate(), self.risky_condition(), self.func.int_constant(false));
                self.at().select(gate, risky, no)
            }
            _ => {
                let a = self.varying();
                let b = self.operand(self.func.ty(a));
                self.compare(pred, a, b)
            }
        }
    }

    /// An invariant condition that is poison unless gated code runs.
    fn risky_condition(&mut self) -> Value {
        let truth = self.dice.pick(&["true", "false"]);
        self.hazard("risky", Type::I1, truth, "poison")
    }

    /// A condition that holds only in calls where gated code may run.
    pub(super) fn gate(&mut self) -> Value {
        if self.dice.one_in(3) {
            return self.hazard("open", Type::I1, "true", "false");
        }
        let value = self.varying();
        let (low, threshold) =
            (self.binary_int(BinOp::And, value, 7), self.hazard("gate", self.func.ty(value), "1", "9"));
        self.compare(IntPred::Uge, low, threshold)
    }

    /// A condition that holds in few iterations, and in many calls never.
    pub(super) fn rare_condition(&mut self) -> Value {
        match (self.dice.below(6), self.scope.counters.last().copied()) {
            (0..4, Some(counter)) => {
                let pred = self.dice.pick(&[IntPred::Eq, IntPred::Eq, IntPred::Sge, IntPred::Ugt]);
                let stop = self.drawn("stop", self.func.ty(counter.value), |dice, call| {
                    let (least, greatest) = counter.spans[call];
                    if dice.flip() { dice.between(least..=greatest) } else { greatest + dice.between(0..=2) }
                });
                self.compare(pred, counter.value, stop.value)
            }
            (4, _) => self.drawn("flag", Type::I1, |dice, _| dice.one_in(4).into()).value,
            _ => {
                let value = self.varying();
                let low = self.binary_int(BinOp::And, value, 15);
                self.compare_int(IntPred::Eq, low, 11)
            }
        }
    }
}
