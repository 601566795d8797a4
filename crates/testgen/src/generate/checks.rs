//! Bounds checks and guards, with lengths at and around the edge.

use super::Generator;
use super::inputs::{Spanned, width};
use loopwright_ir::{Access, BinOp, Flags, Int, IntPred, Op, Type, Value};

impl Generator<'_, '_> {
    pub(super) fn exact_check(&mut self) {
        self.checked_access(Self::require);
    }

    pub(super) fn guard(&mut self) {
        self.checked_access(Self::guard_on);
    }

    /// A check that fails in the first iteration or never, often just after a store.
    pub(super) fn invariant_check(&mut self) {
        if self.dice.flip() {
            self.store_statement();
        }
        let (is_trapping, code) = (self.dice.flip(), self.dice.below(4) as u32);
        let condition =
            self.drawn("flag", Type::I1, |dice, call| (is_trapping == (call > 0 && dice.one_in(3))).into());
        self.emit(if is_trapping { Op::TrapIf(code) } else { Op::Guard(code) }, &[condition.value]);
    }

    fn checked_access(&mut self, check: fn(&mut Self, Value)) {
        let from_zero = !self.dice.one_in(8);
        let Some(index) = self.affine_index(from_zero).filter(|_| !self.dice.one_in(8)) else {
            let fails = self.rare_condition();
            let holds = self.at().binary_int(BinOp::Xor, fails, 1);
            return check(self, holds);
        };
        let length = self.length(index);
        let holds = match self.dice.below(10) {
            0..6 => self.compare(IntPred::Ult, index.value, length),
            6 => {
                let pred = self.dice.pick(&[IntPred::Slt, IntPred::Sle, IntPred::Ule, IntPred::Ne]);
                self.compare(pred, index.value, length)
            }
            choice => {
                let (pred, zero) = self.dice.pick(&[(IntPred::Sge, 0), (IntPred::Sgt, -1)]);
                let above = self.compare_int(pred, index.value, zero);
                if choice == 7 {
                    check(self, above);
                }
                let below = self.compare(IntPred::Slt, index.value, length);
                if choice == 7 { below } else { self.join_conditions(true, above, below) }
            }
        };
        check(self, holds);
        if !self.fits(index) {
            return self.absorb(index.value);
        }
        let array = self.array();
        let pointer = self.element(array, index.value);
        if self.dice.flip() {
            let value = self.operand(Type::I32);
            self.store(pointer, value);
        } else {
            let value = self.load(Type::I32, pointer);
            self.absorb(value);
        }
    }

    /// A length that `index` mostly stays below, and often only just.
    fn length(&mut self, index: Spanned) -> Value {
        let ty = self.func.ty(index.value);
        let lengths = index.spans.map(|(least, greatest)| match self.dice.below(12) {
            0..4 => greatest + 1,
            4..7 => greatest + self.dice.between(2..=40),
            7 | 8 => greatest,
            9 | 10 => self.dice.between(least..=greatest),
            _ => self.dice.extreme(width(ty)).signed(),
        });
        let lengths = lengths.map(|length| Int::from_signed(width(ty), length));
        let access = Access::new(width(ty).div_ceil(8), 1);
        match self.dice.below(12) {
            0..6 => self.hidden("length", lengths).value,
            6 => self.func.int(ty, index.greatest() + self.dice.between(0..=1)),
            7 if self.scope.is_gated => {
                let header = if self.dice.flip() { self.nullable() } else { self.promised_readable() };
                let length = self.at().load(Type::I64, Access::new(8, 8), header);
                self.convert(length, ty, true)
            }
            8 => {
                // The loop's stores may really change this one.
                let (array, at) = (self.array(), self.func.int(Type::I64, self.dice.between(0..=5)));
                let pointer = self.element(array, at);
                let length = self.load(Type::I32, pointer);
                self.convert(length, ty, true)
            }
            _ => {
                let header =
                    self.input("header", Type::Ptr, lengths.map(|length| format!("[{ty} {length}]")));
                if self.dice.one_in(4) {
                    self.load_with_false_range(access, header, lengths);
                }
                let flags = self.hopeful(Flags::INVARIANT);
                self.at().value(Op::Load(access), flags, &[header], ty)
            }
        }
    }

    /// A check that must fail exactly here.
    pub(super) fn require(&mut self, holds: Value) {
        let code = self.dice.below(4) as u32;
        if self.dice.one_in(3) {
            let fails = match self.func.def_op(holds) {
                Some((Op::ICmp(pred), &[a, b])) => self.at().icmp(pred.inverse(), a, b),
                _ => self.at().binary_int(BinOp::Xor, holds, 1),
            };
            self.emit(Op::TrapIf(code), &[fails]);
            return;
        }
        self.or_else(holds, |this| {
            if this.dice.one_in(3) {
                this.emit(Op::Trap(code), &[]);
            } else {
                let shown = this.varying();
                let call = this.call("panic", &[shown], &[]);
                this.func.set_flags(call, Flags::NO_RETURN);
                this.at().unreachable();
            }
        });
    }

    /// A check that may fail early.
    pub(super) fn guard_on(&mut self, holds: Value) {
        if !self.dice.one_in(3) {
            let state = self.dice.flip().then(|| self.varying());
            let code = self.dice.below(4) as u32;
            self.emit(Op::Guard(code), &[holds].into_iter().chain(state).collect::<Vec<_>>());
            return;
        }
        let widenable = self.widenable_condition();
        let both = self.at().binary(BinOp::And, holds, widenable);
        self.deoptimize_unless(both, &[both, holds]);
    }

    pub(super) fn widenable_condition(&mut self) -> Value {
        self.at().value(Op::WidenableCondition, Flags::empty(), &[], Type::I1)
    }

    /// Leaves the function if `condition` is false. The failing arm now and then looks at one of `parts`.
    pub(super) fn deoptimize_unless(&mut self, condition: Value, parts: &[Value]) {
        self.or_else(condition, |this| {
            let shows_part = !parts.is_empty() && this.dice.one_in(6);
            let state = if shows_part { this.dice.pick(parts) } else { this.varying() };
            let resumed = this.call("unknown", &[state], &[Type::I64]);
            let result = this.func.result(resumed);
            this.at().ret(&[result]);
        });
    }

    /// Goes on if `holds`, and otherwise to a block that `fail` ends.
    fn or_else(&mut self, holds: Value, fail: impl FnOnce(&mut Self)) {
        let (passed, failed) = (self.junction("passed", &[]), self.junction("failed", &[]));
        self.func.set_cold(failed, self.dice.flip());
        self.branch(holds, (passed, &[]), (failed, &[]));
        self.scoped(|this| {
            this.enter(failed);
            fail(this);
        });
        self.enter(passed);
    }
}
