//! Arithmetic that reports overflow, at the widths for which Cranelift has no instruction too.

use super::{Lowering, OVERFLOW};
use crate::error::Refusal;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, Opcode, types};
use loopwright_ir::{BinOp, Flags, OverflowOp, Value};

impl Lowering<'_> {
    /// The wrapped result, and whether it overflowed.
    pub(super) fn overflow(
        &mut self,
        kind: OverflowOp,
        a: Value,
        b: Value,
    ) -> Result<[clif::Value; 2], Refusal> {
        let (plain, flag) = kind.parts();
        let (x, y) = (self.value(a)?, self.number(b, flag == Flags::NSW && plain == BinOp::Mul)?);
        let ty = self.type_of(x);
        // At the top of its container, a narrow number overflows exactly when the container does.
        let spare = u128::from(ty.bits() - self.width(a));
        let mut raised = |value| if spare > 0 { self.emit_with(Opcode::Ishl, value, spare) } else { value };
        let (x, y) = (raised(x), if plain == BinOp::Mul { y } else { raised(y) });
        let [result, overflowed] = match kind {
            OverflowOp::UMul if ty == types::I128 => self.wide_product(x, y),
            OverflowOp::SMul if ty == types::I128 => self.wide_signed_product(x, y),
            _ => {
                let (inst, dfg) = self.at.ins().Binary(OVERFLOW[kind as usize].1, ty, x, y);
                [0, 1].map(|index| dfg.inst_results(inst)[index])
            }
        };
        Ok([if spare > 0 { self.emit_with(Opcode::Ushr, result, spare) } else { result }, overflowed])
    }

    fn wide_product(&mut self, x: clif::Value, y: clif::Value) -> [clif::Value; 2] {
        let ((x_low, x_high), (y_low, y_high)) = (self.at.ins().isplit(x), self.at.ins().isplit(y));
        let smaller_high = self.at.ins().umin(x_high, y_high);
        let both_wide = self.compare_with(IntCC::NotEqual, smaller_high, 0);
        let (first, first_overflows) = self.at.ins().umul_overflow(x_high, y_low);
        let (second, second_overflows) = self.at.ins().umul_overflow(x_low, y_high);
        // Unless both are wide, one of the cross products is zero.
        let cross = self.at.ins().bor(first, second);
        let carry = self.at.ins().umulhi(x_low, y_low);
        let (_, sum_overflows) = self.at.ins().uadd_overflow(cross, carry);
        let reasons = [first_overflows, second_overflows, sum_overflows];
        let overflows = reasons.into_iter().fold(both_wide, |any, reason| self.at.ins().bor(any, reason));
        [self.at.ins().imul(x, y), overflows]
    }

    fn wide_signed_product(&mut self, x: clif::Value, y: clif::Value) -> [clif::Value; 2] {
        let (x_size, y_size) = (self.at.ins().iabs(x), self.at.ins().iabs(y));
        let [size, too_wide] = self.wide_product(x_size, y_size);
        // A negative product may be larger by one.
        let signs = self.at.ins().bxor(x, y);
        let negative = self.emit_with(Opcode::Ushr, signs, 127);
        let limit = self.emit_with(Opcode::Iadd, negative, i128::MAX as u128);
        let too_large = self.at.ins().icmp(IntCC::UnsignedGreaterThan, size, limit);
        [self.at.ins().imul(x, y), self.at.ins().bor(too_wide, too_large)]
    }
}
