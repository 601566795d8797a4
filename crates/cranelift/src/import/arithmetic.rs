//! Scalar operations that the IR has too.

use super::Importer;
use crate::lower::{BINARY, FLOAT_CONDITIONS, INT_CONDITIONS, OVERFLOW, UNARY, key_of};
use cranelift_codegen::ir::{self as clif, InstructionData, Opcode};
use loopwright_ir::{BinOp, CastOp, Constant, Flags, Op, Type, Value};

impl Importer<'_> {
    fn is_scalar(&self, old: clif::Value) -> bool {
        let ty = self.source.dfg.value_type(old);
        ty.is_int() || ty == clif::types::F32 || ty == clif::types::F64
    }

    /// The one result of `inst`, if the IR can compute it.
    pub(super) fn arithmetic(&mut self, inst: clif::Inst) -> Option<Value> {
        let (data, args) = (self.data(inst), self.source.dfg.inst_args(inst));
        let &[result] = self.source.dfg.inst_results(inst) else { return None };
        if data.opcode() == Opcode::Select {
            return Some(self.select(result, args[0], [args[1], args[2]]));
        }
        if !self.is_scalar(result) || !args.iter().all(|&arg| self.is_scalar(arg)) {
            return None;
        }
        let ty = self.type_of(result);
        Some(match data {
            InstructionData::UnaryImm { imm, .. } => self.func.int(ty, imm.bits().into()),
            InstructionData::UnaryIeee32 { imm, .. } => {
                self.func.constant(ty, Constant::Bits(imm.bits().into()))
            }
            InstructionData::UnaryIeee64 { imm, .. } => {
                self.func.constant(ty, Constant::Bits(imm.bits().into()))
            }
            InstructionData::IntCompare { cond, args, .. } => {
                let [a, b] = self.in_common_type(args, false);
                self.build().icmp(key_of(INT_CONDITIONS, cond)?, a, b)
            }
            InstructionData::FloatCompare { cond, args, .. } => {
                let [a, b] = args.map(|arg| self.get(arg));
                self.build().fcmp(key_of(FLOAT_CONDITIONS, cond)?, a, b)
            }
            InstructionData::Binary { opcode, args, .. } => {
                self.address_sum(inst).or_else(|| self.binary(opcode, args, ty))?
            }
            InstructionData::Unary { opcode, arg } | InstructionData::LoadNoOffset { opcode, arg, .. } => {
                self.unary(opcode, arg, ty)?
            }
            _ => self.fixed_address(inst)?,
        })
    }

    /// Two operands as pointers if one is, or if `addresses` says so.
    fn in_common_type(&mut self, args: [clif::Value; 2], addresses: bool) -> [Value; 2] {
        if addresses || args.iter().any(|&arg| self.func.ty(self.get(arg)) == Type::Ptr) {
            args.map(|arg| self.as_pointer(arg))
        } else {
            args.map(|arg| self.plain(arg))
        }
    }

    fn select(&mut self, result: clif::Value, condition: clif::Value, arms: [clif::Value; 2]) -> Value {
        let condition = self.truth(condition, true);
        let [a, b] = self.in_common_type(arms, self.addresses.contains(result));
        self.build().select(condition, a, b)
    }

    fn address_sum(&mut self, inst: clif::Inst) -> Option<Value> {
        let (base, offset) = self.addresses.split(self.source, inst)?;
        let is_pointer = |old| self.addresses.contains(old) || self.func.ty(self.get(old)) == Type::Ptr;
        let is_wanted = self.addresses.contains(self.source.dfg.first_result(inst));
        if !is_wanted && (!is_pointer(base) || is_pointer(offset)) {
            return None;
        }
        let (base, mut offset) = (self.as_pointer(base), self.plain(offset));
        if self.data(inst).opcode() == Opcode::Isub {
            offset = self.negated(offset);
        }
        Some(self.build().ptr_add(base, offset))
    }

    fn negated(&mut self, value: Value) -> Value {
        if let Some(int) = self.func.as_int(value) {
            return self.func.int_constant(-int);
        }
        let zero = self.func.int(self.func.ty(value), 0);
        self.build().binary(BinOp::Sub, zero, value)
    }

    fn binary(&mut self, opcode: Opcode, args: [clif::Value; 2], ty: Type) -> Option<Value> {
        if let Opcode::Rotl | Opcode::Rotr = opcode {
            let [value, amount] = args.map(|arg| self.plain(arg));
            let amount = self.resized(amount, ty);
            let op = if opcode == Opcode::Rotl { Op::FunnelLeft } else { Op::FunnelRight };
            return Some(self.build().value(op, Flags::empty(), &[value, value, amount], ty));
        }
        // The bitwise operations take floats too.
        let kind = key_of(BINARY, opcode).filter(|kind| kind.is_float() == ty.is_float())?;
        if matches!(kind, BinOp::And | BinOp::Or | BinOp::Xor)
            && ty == Type::I8
            && let [Some(a), Some(b)] = args.map(|arg| self.as_flag(arg).or_else(|| self.constant_flag(arg)))
        {
            return Some(self.build().binary(kind, a, b));
        }
        let [a, mut b] = args.map(|arg| self.plain(arg));
        if let BinOp::Shl | BinOp::LShr | BinOp::AShr = kind {
            let mask = ty.int_width()? - 1;
            b = self.resized(b, ty);
            b = match self.func.as_int(b) {
                Some(amount) => self.func.int_constant(amount & amount.with(mask.into())),
                None => self.build().binary_int(BinOp::And, b, mask.into()),
            };
        }
        let flags = if kind.is_division() { Flags::TRAPS } else { Flags::empty() };
        Some(self.build().value(Op::Binary(kind), flags, &[a, b], ty))
    }

    fn constant_flag(&mut self, old: clif::Value) -> Option<Value> {
        let int = self.func.as_int(self.get(old)).filter(|int| int.unsigned() <= 1)?;
        Some(self.func.int_constant(int.is_one()))
    }

    fn unary(&mut self, opcode: Opcode, arg: clif::Value, ty: Type) -> Option<Value> {
        let from = self.type_of(arg);
        let cast = match opcode {
            Opcode::Uextend | Opcode::Ireduce => {
                let value = self.as_flag(arg).unwrap_or_else(|| self.plain(arg));
                return Some(self.resized(value, ty));
            }
            Opcode::Bmask => {
                let flag = self.truth(arg, true);
                return Some(self.build().cast(CastOp::SExt, flag, ty));
            }
            Opcode::Ineg => {
                let value = self.plain(arg);
                return Some(self.negated(value));
            }
            Opcode::Bnot if ty.is_int() => {
                let value = self.plain(arg);
                return Some(self.build().binary_int(BinOp::Xor, value, -1));
            }
            Opcode::Bitcast if from == ty => return Some(self.get(arg)),
            Opcode::Bitcast => CastOp::Bitcast,
            Opcode::Sextend => CastOp::SExt,
            Opcode::Fpromote => CastOp::FpExt,
            Opcode::Fdemote => CastOp::FpTrunc,
            Opcode::FcvtFromSint if from != Type::I128 => CastOp::SiToFp,
            Opcode::FcvtFromUint if from != Type::I128 => CastOp::UiToFp,
            _ => {
                let (kind, value) = (key_of(UNARY, opcode)?, self.plain(arg));
                return Some(self.build().unary(kind, value));
            }
        };
        let value = self.plain(arg);
        Some(self.build().cast(cast, value, ty))
    }

    /// Translates `inst` if it yields a result and whether that overflowed.
    pub(super) fn overflow(&mut self, inst: clif::Inst) -> bool {
        let Some(kind) = key_of(OVERFLOW, self.data(inst).opcode()) else { return false };
        let args = self.plain_args(inst);
        let types = [self.func.ty(args[0]), Type::I1];
        let new = self.build().inst(Op::Overflow(kind), Flags::empty(), &args, &types);
        self.bind_results(inst, new);
        true
    }

    pub(super) fn bind_results(&mut self, old: clif::Inst, new: loopwright_ir::Inst) {
        for (&old, new) in self.source.dfg.inst_results(old).iter().zip(self.func.results(new)) {
            self.values[old] = new.into();
        }
    }
}
