//! Arithmetic, comparisons and selection on each lane, and reductions.

use super::super::tables::value_of;
use super::super::{BINARY, FLOAT_CONDITIONS, INT_CONDITIONS, Lowering, floats};
use super::{Parts, REGISTER_BITS, integers, register_type};
use crate::error::{Refusal, refuse};
use cranelift_codegen::ir::{self as clif, InstBuilder, Opcode, types};
use loopwright_ir::{BinOp, Constant, FloatPred, Lane, Op, UnOp, Value, VectorOp};

impl Lowering<'_> {
    pub(super) fn lanewise(&mut self, op: VectorOp, args: &[Value], lane: Lane) -> Result<Parts, Refusal> {
        let is_comparison = matches!(op, VectorOp::ICmp(_) | VectorOp::FCmp(_));
        let data = if is_comparison { self.shape(args[0]).0 } else { lane };
        let is_logic = matches!(op, VectorOp::Select | VectorOp::Binary(BinOp::And | BinOp::Or | BinOp::Xor));
        if data == Lane::I1 && !is_logic {
            return refuse("arithmetic on a mask");
        } else if let VectorOp::Binary(kind @ (BinOp::Shl | BinOp::LShr | BinOp::AShr)) = op {
            return self.shift_lanes(kind, args[0], args[1]);
        }
        let ty = if data == Lane::I1 { self.narrowest_mask(args) } else { register_type(data) };
        let mask = integers(ty.lane_bits());
        let type_of = |at: usize| if op == VectorOp::Select && at == 0 { mask } else { ty };
        let operands = (0..args.len()).map(|at| self.parts_as(args[at], type_of(at)));
        let mut operands = operands.collect::<Result<Vec<Parts>, _>>()?;
        if op == VectorOp::Binary(BinOp::Mul)
            && let Some(factor) = self.widened_word(args[1])
        {
            operands[1] = factor;
        }
        let is_masking = op == VectorOp::Select && self.is_zero(args[2]);
        let register = |index: usize| {
            let operand = |at: usize| operands[at].registers[index];
            match op {
                VectorOp::Binary(kind) => self.binary_lanes(kind, operand(0), operand(1)),
                VectorOp::Unary(kind) => self.unary_lanes(kind, operand(0)),
                VectorOp::ICmp(pred) => {
                    Ok(self.at.ins().icmp(INT_CONDITIONS[pred as usize].1, operand(0), operand(1)))
                }
                VectorOp::FCmp(pred) => Ok(self.compare_floats(pred, operand(0), operand(1))),
                VectorOp::Select => {
                    let mask = self.reinterpret(operand(0), ty);
                    Ok(if is_masking {
                        self.at.ins().band(mask, operand(1))
                    } else {
                        self.at.ins().bitselect(mask, operand(1), operand(2))
                    })
                }
                VectorOp::MulAdd => {
                    let product = self.at.ins().fmul(operand(0), operand(1));
                    Ok(self.at.ins().fadd(product, operand(2)))
                }
                VectorOp::SAddSat if ty.lane_bits() <= 16 => {
                    Ok(self.at.ins().sadd_sat(operand(0), operand(1)))
                }
                VectorOp::SSubSat if ty.lane_bits() <= 16 => {
                    Ok(self.at.ins().ssub_sat(operand(0), operand(1)))
                }
                VectorOp::Average if ty.lane_bits() <= 16 => {
                    Ok(self.at.ins().avg_round(operand(0), operand(1)))
                }
                _ => refuse(format!("{op:?} on lanes of {} bits", ty.lane_bits())),
            }
        };
        let registers = (0..operands[0].registers.len()).map(register).collect::<Result<_, _>>()?;
        Ok(Parts { registers, ty: if is_comparison { mask } else { ty }, count: operands[0].count })
    }

    /// The scalar that is in every lane of `vector`.
    pub(super) fn splatted(&self, vector: Value) -> Option<Value> {
        if let (Op::Vector(VectorOp::Splat), &[scalar]) = self.func.def_op(vector)? {
            Some(scalar)
        } else {
            None
        }
    }

    /// A small 64-bit constant as an extended word. Two of those take one multiplication, and not three.
    fn widened_word(&mut self, vector: Value) -> Option<Parts> {
        let ((lane, count), word) =
            (self.shape(vector), self.func.as_int(self.splatted(vector)?)?.unsigned());
        (lane == Lane::I64 && word >> 32 == 0).then(|| {
            let words = self.repeated(types::I32X4, count, |lowering| lowering.filled(types::I32X4, word));
            self.widen(words, 64, false)
        })
    }

    fn is_zero(&self, vector: Value) -> bool {
        self.func.as_constant(self.splatted(vector).unwrap_or(vector)) == Some(Constant::Bits(0))
    }

    /// The registers in which masks meet. Those that are the same in all lanes have no width of their own.
    fn narrowest_mask(&self, masks: &[Value]) -> clif::Type {
        let varying = masks.iter().filter(|&&mask| self.splatted(mask).is_none());
        let types = varying.filter_map(|mask| Some(self.vectors.get(mask)?.ty));
        types.min_by_key(|ty| ty.lane_bits()).unwrap_or(types::I8X16)
    }

    fn binary_lanes(&mut self, kind: BinOp, a: clif::Value, b: clif::Value) -> Result<clif::Value, Refusal> {
        let bits = self.type_of(a).lane_bits();
        match (kind, value_of(BINARY, kind)) {
            (BinOp::UAddSat, _) if bits <= 16 => Ok(self.at.ins().uadd_sat(a, b)),
            (BinOp::USubSat, _) if bits <= 16 => Ok(self.at.ins().usub_sat(a, b)),
            // x86 multiplies no bytes. The low byte of a 16-bit product depends on the low bytes alone.
            (BinOp::Mul, _) if bits == 8 => {
                let [a, b] = [a, b].map(|bytes| self.reinterpret(bytes, types::I16X8));
                let (eight, low_bytes) = (self.constant(types::I32, 8), self.filled(types::I16X8, 0xff));
                let (even, odd_a, odd_b) = (
                    self.at.ins().imul(a, b),
                    self.at.ins().ushr(a, eight),
                    self.at.ins().band_not(b, low_bytes),
                );
                let (even, odd) = (self.at.ins().band(even, low_bytes), self.at.ins().imul(odd_a, odd_b));
                let product = self.at.ins().bor(even, odd);
                Ok(self.reinterpret(product, types::I8X16))
            }
            (_, Some(opcode)) => Ok(self.emit_binary(opcode, a, b)),
            _ => refuse(format!("`{}` on lanes of {bits} bits", kind.name())),
        }
    }

    fn unary_lanes(&mut self, kind: UnOp, a: clif::Value) -> Result<clif::Value, Refusal> {
        Ok(match kind {
            UnOp::Abs => self.at.ins().iabs(a),
            UnOp::FNeg => self.at.ins().fneg(a),
            UnOp::FAbs => self.at.ins().fabs(a),
            UnOp::Sqrt => self.at.ins().sqrt(a),
            UnOp::Bswap => {
                let (ty, last) = (self.type_of(a), self.type_of(a).lane_type().bytes() as u8 - 1);
                let swapped = self.shuffle_bytes([a; 2], std::array::from_fn(|at| at as u8 ^ last));
                self.reinterpret(swapped, ty)
            }
            UnOp::Ctpop if self.type_of(a) == types::I8X16 => self.at.ins().popcnt(a),
            _ => {
                return refuse(format!("`{}` on lanes of {} bits", kind.name(), self.type_of(a).lane_bits()));
            }
        })
    }

    /// CLIF shifts all lanes by one amount.
    fn shift_lanes(&mut self, kind: BinOp, vector: Value, amounts: Value) -> Result<Parts, Refusal> {
        let (mut parts, opcode) = (self.parts(vector)?, value_of(BINARY, kind).unwrap_or(Opcode::Ishl));
        let Some(amount) = self.splatted(amounts) else {
            let amounts = self.parts(amounts)?;
            let shifted = |at: usize| {
                let (lane, amount) = (self.lane(&parts, at), self.lane(&amounts, at));
                self.emit_binary(opcode, lane, amount)
            };
            let lanes: Vec<clif::Value> = (0..parts.count).map(shifted).collect();
            return Ok(self.pack(parts.ty, &lanes));
        };
        let amount = self.value(amount)?;
        parts
            .registers
            .iter_mut()
            .for_each(|register| *register = self.emit_binary(opcode, *register, amount));
        Ok(parts)
    }

    fn compare_floats(&mut self, pred: FloatPred, a: clif::Value, b: clif::Value) -> clif::Value {
        match value_of(FLOAT_CONDITIONS, pred) {
            None => self.filled(
                integers(self.type_of(a).lane_bits()),
                if pred == FloatPred::True { u128::MAX } else { 0 },
            ),
            // A selection by `<` is x86's minimum or maximum.
            Some(_) if pred == FloatPred::Ogt => self.compare_floats(FloatPred::Olt, b, a),
            Some(cond) if floats::is_native(pred) => self.at.ins().fcmp(cond, a, b),
            Some(_) if pred == FloatPred::One => {
                let [less, greater] =
                    [(a, b), (b, a)].map(|(a, b)| self.compare_floats(FloatPred::Olt, a, b));
                self.at.ins().bor(less, greater)
            }
            Some(_) => {
                let opposite = self.compare_floats(pred.inverse(), a, b);
                self.at.ins().bnot(opposite)
            }
        }
    }

    pub(super) fn reduce(&mut self, kind: BinOp, vector: Value) -> Result<clif::Value, Refusal> {
        let (parts, is_mask) = (self.parts(vector)?, self.shape(vector).0 == Lane::I1);
        let opcode = match value_of(BINARY, kind) {
            Some(opcode) if !is_mask || matches!(kind, BinOp::And | BinOp::Or | BinOp::Xor) => opcode,
            _ => return refuse("arithmetic on a mask"),
        };
        // Floats go in order, and a partial register has lanes that must stay out.
        let whole = if kind.is_float() || !parts.count.is_multiple_of(parts.lanes_per_register()) {
            let first = self.lane(&parts, 0);
            (1..parts.count).fold(first, |all, at| {
                let lane = self.lane(&parts, at);
                self.emit_binary(opcode, all, lane)
            })
        } else {
            let mut all = parts.registers[0];
            for &register in &parts.registers[1..] {
                all = self.binary_lanes(kind, all, register)?;
            }
            if is_mask && kind == BinOp::Or {
                return Ok(self.at.ins().vany_true(all));
            }
            let mut half = REGISTER_BITS / 2;
            while half >= parts.ty.lane_bits() {
                let upper = self.upper_half(all, half);
                (all, half) = (self.binary_lanes(kind, all, upper)?, half / 2);
            }
            self.at.ins().extractlane(all, 0)
        };
        Ok(if is_mask { self.compare_with(clif::condcodes::IntCC::NotEqual, whole, 0) } else { whole })
    }

    /// The bits from `bits` to `2 * bits` of `register`, moved to its start.
    pub(super) fn upper_half(&mut self, register: clif::Value, bits: u32) -> clif::Value {
        let ty = self.type_of(register);
        let moved = if bits == 64 {
            self.shuffle_bytes([register; 2], std::array::from_fn(|at| 8 + at as u8 % 8))
        } else {
            let (wide, amount) =
                (self.reinterpret(register, types::I64X2), self.constant(types::I32, bits.into()));
            self.at.ins().ushr(wide, amount)
        };
        self.reinterpret(moved, ty)
    }
}
