//! The loops and the branches of a region.

use super::Generator;
use loopwright_ir::{BinOp, CastOp, Flags, IntPred, Op, Type, Value};

impl Generator<'_, '_> {
    /// Loops down to the full depth, with something in the innermost.
    pub(super) fn nest(&mut self) {
        self.counted_loop(|this| {
            if this.indices.len() == this.depth {
                return (0..1 + this.dice.below(4) / 3).for_each(|_| this.maybe_guarded(Self::statement));
            }
            match this.dice.below(8) {
                0..3 => this.nest(),
                3..5 => this.accumulation(),
                5 => this.guarded(&Self::nest),
                _ => {
                    for _ in 0..2 {
                        if this.dice.flip() { this.nest() } else { this.maybe_guarded(Self::statement) }
                    }
                }
            }
        });
    }

    /// `value + number`, which does not overflow.
    pub(super) fn plus(&mut self, value: Value, number: i128) -> Value {
        let (ty, flags) = (self.func.ty(value), Flags::NSW);
        let number = self.func.int(ty, number);
        self.at().value(Op::Binary(BinOp::Add), flags, &[value, number], ty)
    }

    /// An index to or from the `origin` that its loop counts from, if that is not 0.
    fn moved(&mut self, op: BinOp, index: Value, origin: Option<Value>) -> Value {
        origin
            .map_or(index, |origin| self.at().value(Op::Binary(op), Flags::NSW, &[index, origin], Type::I64))
    }

    /// The first index of a loop, and the one after its last.
    fn range(&mut self) -> [Value; 2] {
        let (zero, size) = (self.word(0), self.dice.pick(&[0, 0, 1]));
        let (size, outer) =
            (self.sizes[size], (!self.indices.is_empty()).then(|| self.dice.pick(&self.indices)));
        let shift = self.dice.pick(&[0, 1]);
        match (self.dice.below(15), outer) {
            (8, _) => [self.word(1), self.plus(size, -1)],
            (9, _) => {
                let end = self.dice.pick(&[9, 3, 8]);
                [zero, self.word(end)]
            }
            (10, Some(outer)) => [zero, self.plus(outer, shift)],
            (11, Some(outer)) => [self.plus(outer, shift), size],
            (12, Some(outer)) => {
                let other = if self.dice.flip() { size } else { self.dice.pick(&self.indices) };
                [zero, self.at().binary(BinOp::SMin, outer, other)]
            }
            (13, Some(outer)) => {
                let [low, high] = [-4, 5].map(|reach| self.plus(outer, reach));
                [self.at().binary(BinOp::SMax, low, zero), self.at().binary(BinOp::SMin, high, size)]
            }
            (14, Some(outer)) => {
                let next = self.plus(outer, 1);
                [outer, self.at().binary(BinOp::SMin, next, size)]
            }
            _ => [zero, size],
        }
    }

    pub(super) fn counted_loop(&mut self, body: impl FnOnce(&mut Self)) {
        let (range, ty) = (self.range(), self.dice.pick(&[Type::I64, Type::I64, Type::I32]));
        let origin = self.dice.one_in(10).then(|| self.dice.pick(&self.origins));
        let [low, high] = range.map(|end| {
            let end = self.moved(BinOp::Add, end, origin);
            if ty == Type::I64 {
                end
            } else {
                self.at().value(Op::Cast(CastOp::Trunc), Flags::NSW, &[end], ty)
            }
        });
        let step = self.dice.weighted(&[(12, 1), (3, -1), (1, 2), (1, -3)]);
        let (first, limit, goes_on) =
            if step > 0 { (low, high, IntPred::Slt) } else { (self.plus(high, -1), low, IntPred::Sge) };
        let (counter, [header, inside, after]) = (self.slot(first), [(); 3].map(|()| self.func.add_block()));
        self.at().jump(header, &[]);
        self.block = header;
        let index = self.read(counter);
        let condition = self.at().icmp(goes_on, index, limit);
        self.at().branch(condition, (inside, &[]), (after, &[]));
        self.block = inside;
        let (wide, variables) = (
            if ty == Type::I64 { index } else { self.at().cast(CastOp::SExt, index, Type::I64) },
            self.variables.len(),
        );
        let near = self.moved(BinOp::Sub, wide, origin);
        self.indices.push(near);
        body(self);
        self.indices.pop();
        self.variables.truncate(variables);
        let next = self.plus(index, step);
        self.write(counter, next);
        self.at().jump(header, &[]);
        self.block = after;
    }

    fn maybe_guarded(&mut self, body: fn(&mut Self)) {
        if self.dice.one_in(6) { self.guarded(&body) } else { body(self) }
    }

    /// A condition on the indices, on the flag or on data.
    pub(super) fn condition(&mut self) -> Value {
        let pred = self.dice.pick(&[IntPred::Slt, IntPred::Sge, IntPred::Ne, IntPred::Eq, IntPred::Ule]);
        let (a, b) = match self.dice.below(6) {
            0..4 if !self.indices.is_empty() => {
                let others =
                    [&self.indices[..self.indices.len() - 1], &[self.sizes[1], self.func.int(Type::I64, 4)]]
                        .concat();
                (self.indices[self.indices.len() - 1], self.dice.pick(&others))
            }
            4 => return self.test_of_data(),
            _ => (self.flag, self.word(1)),
        };
        self.at().icmp(pred, a, b)
    }

    pub(super) fn guarded(&mut self, body: &dyn Fn(&mut Self)) {
        let (condition, [inside, other, after]) = (self.condition(), [(); 3].map(|()| self.func.add_block()));
        self.at().branch(condition, (inside, &[]), (other, &[]));
        for arm in [inside, other] {
            let variables = self.variables.len();
            self.block = arm;
            if arm == inside {
                body(self);
            } else if self.dice.one_in(3) {
                self.statement();
            }
            self.variables.truncate(variables);
            self.at().jump(after, &[]);
        }
        self.block = after;
    }
}
