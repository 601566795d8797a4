//! Integer arithmetic of any width.

use super::tables::value_of;
use super::{BINARY, INT_CONDITIONS, Lowering, UNARY, int_container};
use crate::error::{Refusal, refuse};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, Opcode, TrapCode, types};
use loopwright_ir::{BinOp, CastOp, Flags, Int, IntPred, Op, UnOp, Value};
use std::cmp::Ordering;

impl Lowering<'_> {
    /// Clears the bits above `width`.
    pub(super) fn wrap(&mut self, value: clif::Value, width: u32) -> clif::Value {
        if self.type_of(value).bits() == width {
            return value;
        }
        self.emit_with(Opcode::Band, value, Int::unsigned_max(width).unsigned())
    }

    /// Copies the sign of an integer of `width` bits into the bits above.
    pub(super) fn spread_sign(&mut self, value: clif::Value, width: u32) -> clif::Value {
        let spare = self.type_of(value).bits() - width;
        match width {
            _ if spare == 0 => value,
            1 => self.at.ins().ineg(value),
            _ => {
                let raised = self.emit_with(Opcode::Ishl, value, spare.into());
                self.emit_with(Opcode::Sshr, raised, spare.into())
            }
        }
    }

    /// `value` as a signed or an unsigned number that fills its container.
    pub(super) fn number(&mut self, value: Value, signed: bool) -> Result<clif::Value, Refusal> {
        let new = self.value(value)?;
        Ok(if signed { self.spread_sign(new, self.width(value)) } else { new })
    }

    pub(super) fn resize(&mut self, value: clif::Value, to: clif::Type, signed: bool) -> clif::Value {
        match self.type_of(value).bits().cmp(&to.bits()) {
            Ordering::Less if signed => self.at.ins().sextend(to, value),
            Ordering::Less => self.at.ins().uextend(to, value),
            Ordering::Equal => value,
            Ordering::Greater => self.at.ins().ireduce(to, value),
        }
    }

    pub(super) fn compare_with(&mut self, cond: IntCC, value: clif::Value, number: u128) -> clif::Value {
        let number = self.constant(self.type_of(value), number);
        self.at.ins().icmp(cond, value, number)
    }

    pub(super) fn int_compare(&mut self, pred: IntPred, a: Value, b: Value) -> Result<clif::Value, Refusal> {
        let (a, b) = (self.number(a, pred.is_signed())?, self.number(b, pred.is_signed())?);
        Ok(self.at.ins().icmp(INT_CONDITIONS[pred as usize].1, a, b))
    }

    pub(super) fn int_binary(&mut self, kind: BinOp, a: Value, b: Value) -> Result<clif::Value, Refusal> {
        use BinOp::*;
        let width = self.width(a);
        let x = self.number(a, matches!(kind, AShr | SMin | SMax))?;
        let y = match kind {
            Shl | LShr | AShr => self.shift_amount(b)?,
            _ => self.number(b, matches!(kind, SMin | SMax))?,
        };
        let result = match (kind, value_of(BINARY, kind)) {
            (UMin | UMax | SMin | SMax, _) if width > 64 => {
                let less =
                    if matches!(kind, UMin | UMax) { IntCC::UnsignedLessThan } else { IntCC::SignedLessThan };
                let less = self.at.ins().icmp(less, x, y);
                let (first, second) = if matches!(kind, UMin | SMin) { (x, y) } else { (y, x) };
                self.select(less, first, second)
            }
            // One addition with a scaled operand, which Cranelift does not find by itself.
            (Mul, _) if let Some(factor @ (3 | 5 | 9)) = self.func.as_int(b).map(Int::unsigned) => {
                let scaled = self.emit_with(Opcode::Ishl, x, factor.ilog2().into());
                self.at.ins().iadd(x, scaled)
            }
            (UAddSat, _) => {
                let sum = self.at.ins().iadd(x, y);
                let sum = self.wrap(sum, width);
                let wrapped = self.at.ins().icmp(IntCC::UnsignedLessThan, sum, x);
                let most = self.constant(self.type_of(x), Int::unsigned_max(width).unsigned());
                return Ok(self.select(wrapped, most, sum));
            }
            (USubSat, _) => {
                let difference = self.at.ins().isub(x, y);
                let wraps = self.at.ins().icmp(IntCC::UnsignedLessThan, x, y);
                let zero = self.constant(self.type_of(x), 0);
                return Ok(self.select(wraps, zero, difference));
            }
            (_, Some(opcode)) => self.emit_binary(opcode, x, y),
            (_, None) => return refuse(format!("`{}`", kind.name())),
        };
        Ok(if matches!(kind, And | Or | Xor | LShr | UMin | UMax) {
            result
        } else {
            self.wrap(result, width)
        })
    }

    /// The amount of a shift, without a mask that CLIF applies anyway.
    fn shift_amount(&mut self, amount: Value) -> Result<clif::Value, Refusal> {
        let mask = u128::from(int_container(self.width(amount)).bits() - 1);
        let amount = match self.func.def_op(amount) {
            Some((Op::Binary(BinOp::And), &[whole, bits]))
                if self.func.as_int(bits).is_some_and(|bits| bits.unsigned() == mask) =>
            {
                self.value(whole)?
            }
            _ => self.value(amount)?,
        };
        Ok(if self.type_of(amount) == types::I128 {
            self.at.ins().ireduce(types::I64, amount)
        } else {
            amount
        })
    }

    pub(super) fn division(
        &mut self,
        kind: BinOp,
        a: Value,
        b: Value,
        flags: Flags,
    ) -> Result<clif::Value, Refusal> {
        let (width, signed) = (self.width(a), matches!(kind, BinOp::SDiv | BinOp::SRem));
        let (x, y) = (self.number(a, signed)?, self.number(b, signed)?);
        let (ty, traps) = (self.type_of(x), flags.contains(Flags::TRAPS));
        if let Some(divisor) =
            self.func.as_int(b).map(Int::unsigned).filter(|n| !signed && n.is_power_of_two())
        {
            return Ok(match kind {
                BinOp::UDiv => self.emit_with(Opcode::Ushr, x, divisor.ilog2().into()),
                _ => self.emit_with(Opcode::Band, x, divisor - 1),
            });
        }
        // Few back ends divide 128 bits. One that traps came from CLIF and goes back as it was.
        let by_call = ty == types::I128 && (self.env.has_library() || !traps);
        if traps && by_call {
            self.at.ins().trapz(y, TrapCode::INTEGER_DIVISION_BY_ZERO);
        }
        if traps && kind == BinOp::SDiv && (by_call || width < ty.bits()) {
            let least = self.compare_with(IntCC::Equal, x, Int::signed_min(width).signed() as u128);
            let minus_one = self.compare_with(IntCC::Equal, y, u128::MAX);
            let overflows = self.at.ins().band(least, minus_one);
            self.at.ins().trapnz(overflows, TrapCode::INTEGER_OVERFLOW);
        }
        let (opcode, routine) = match kind {
            BinOp::UDiv => (Opcode::Udiv, "__udivti3"),
            BinOp::SDiv => (Opcode::Sdiv, "__divti3"),
            BinOp::URem => (Opcode::Urem, "__umodti3"),
            _ => (Opcode::Srem, "__modti3"),
        };
        let result = if by_call {
            self.env.library(&mut self.at, routine, &[x, y], ty)?
        } else {
            self.emit_binary(opcode, x, y)
        };
        Ok(if signed { self.wrap(result, width) } else { result })
    }

    pub(super) fn unary(&mut self, kind: UnOp, a: Value) -> Result<clif::Value, Refusal> {
        let Some(opcode) = value_of(UNARY, kind) else { return refuse(format!("`{}`", kind.name())) };
        let mut x = self.number(a, kind == UnOp::Abs)?;
        let ty = self.type_of(x);
        let width = if kind.is_float() { ty.bits() } else { self.width(a) };
        let spare = ty.bits() - width;
        if kind == UnOp::Cttz && spare > 0 {
            x = self.emit_with(Opcode::Bor, x, 1 << width);
        }
        let (inst, dfg) = self.at.ins().Unary(opcode, ty, x);
        let result = dfg.first_result(inst);
        Ok(match kind {
            UnOp::Ctlz if spare > 0 => self.emit_with(Opcode::Isub, result, spare.into()),
            UnOp::Bswap if spare > 0 => self.emit_with(Opcode::Ushr, result, spare.into()),
            _ => result,
        })
    }

    pub(super) fn cast(
        &mut self,
        kind: CastOp,
        a: Value,
        result: Value,
        flags: Flags,
    ) -> Result<clif::Value, Refusal> {
        let (from, to, ty) = (self.width(a), self.width(result), self.container(self.func.ty(result))?);
        match kind {
            CastOp::Trunc | CastOp::ZExt | CastOp::SExt | CastOp::PtrToInt | CastOp::IntToPtr => {
                let signed = kind == CastOp::SExt;
                let x = self.number(a, signed)?;
                let x = self.resize(x, ty, signed);
                Ok(if signed || to < from { self.wrap(x, to) } else { x })
            }
            CastOp::UiToFp if flags.contains(Flags::NNEG) => self.float_cast(CastOp::SiToFp, a, to, ty),
            _ => self.float_cast(kind, a, to, ty),
        }
    }

    pub(super) fn funnel(&mut self, left: bool, args: &[Value]) -> Result<clif::Value, Refusal> {
        let width = self.width(args[0]);
        let (high, low) = (self.value(args[0])?, self.value(args[1])?);
        let ty = self.type_of(high);
        if args[0] == args[1] && width == ty.bits() {
            let amount = self.shift_amount(args[2])?;
            return Ok(self.emit_binary(if left { Opcode::Rotl } else { Opcode::Rotr }, high, amount));
        }
        let amount = self.value(args[2])?;
        let amount = self.modulo(amount, width);
        let most = self.constant(self.type_of(amount), (width - 1).into());
        let rest = self.at.ins().isub(most, amount);
        // The other half moves in two steps, since one step of the whole width would be no step.
        let (upper, lower) = if left {
            let once = self.emit_with(Opcode::Ushr, low, 1);
            (self.at.ins().ishl(high, amount), self.at.ins().ushr(once, rest))
        } else {
            let once = self.emit_with(Opcode::Ishl, high, 1);
            (self.at.ins().ishl(once, rest), self.at.ins().ushr(low, amount))
        };
        let joined = self.at.ins().bor(upper, lower);
        Ok(self.wrap(joined, width))
    }

    /// `value % width`, in at most 64 bits.
    fn modulo(&mut self, mut value: clif::Value, width: u32) -> clif::Value {
        let width = u128::from(width);
        if self.type_of(value) == types::I128 {
            let (low, high) = self.at.ins().isplit(value);
            let [low, high] = [low, high].map(|half| self.emit_with(Opcode::Urem, half, width));
            let high = self.emit_with(Opcode::Imul, high, (1 << 64) % width);
            value = self.at.ins().iadd(low, high);
        }
        if width.is_power_of_two() {
            self.emit_with(Opcode::Band, value, width - 1)
        } else {
            self.emit_with(Opcode::Urem, value, width)
        }
    }
}
