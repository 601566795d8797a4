//! Conversions of lanes. A change of width goes in steps, each of which doubles or halves the registers.

use super::super::{Lowering, Values};
use super::{Parts, integers, register_type, registers_for};
use crate::error::{Refusal, refuse};
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use loopwright_ir::{BinOp, CastOp, Flags, Lane, Op, Value, VectorOp};

/// What is known of the numbers that are made narrower. Packing saturates, so it is right only for those that fit.
#[derive(Clone, Copy, PartialEq)]
enum Fits {
    Signed,
    Unsigned,
    Unknown,
}

impl Lowering<'_> {
    pub(super) fn cast_lanes(
        &mut self,
        kind: CastOp,
        flags: Flags,
        value: Value,
        to: Lane,
    ) -> Result<Parts, Refusal> {
        use CastOp::*;
        let (from, ty) = (self.shape(value).0, register_type(to));
        if from == Lane::I1 && matches!(kind, SExt | ZExt) {
            let ones = self.parts_as(value, ty)?;
            let one = self.filled(ty, 1);
            return Ok(if kind == SExt {
                ones
            } else {
                self.each(ones, ty, |lowering, mask| lowering.at.ins().band(mask, one))
            });
        }
        let parts = self.parts(value)?;
        Ok(match (kind, from, to) {
            (SExt | ZExt, ..) => {
                let parts = self.widen_in_place(value, kind == SExt)?.unwrap_or(parts);
                self.widen(parts, to.bits(), kind == SExt)
            }
            (Trunc, ..) if to != Lane::I1 => {
                let promises = [(Flags::NUW, Fits::Unsigned), (Flags::NSW, Fits::Signed)];
                let fits = promises.into_iter().find(|&(flag, _)| flags.contains(flag));
                let fits = fits.map_or(Fits::Unknown, |(_, fits)| fits);
                let parts = self.parts(self.unclamped(value, to.bits(), fits))?;
                self.narrow(parts, to.bits(), fits)
            }
            (Bitcast, ..) => self.each(parts, ty, |lowering, register| lowering.reinterpret(register, ty)),
            (SiToFp, Lane::I32, Lane::F32) | (SiToFp, Lane::I64, Lane::F64) => {
                self.each(parts, ty, |lowering, register| lowering.at.ins().fcvt_from_sint(ty, register))
            }
            (UiToFp, Lane::I32, Lane::F32) | (UiToFp, Lane::I64, Lane::F64) => {
                self.each(parts, ty, |lowering, register| lowering.at.ins().fcvt_from_uint(ty, register))
            }
            (SiToFp, Lane::I32, Lane::F64) => self.each_half(parts, ty, |lowering, low| {
                let wide = lowering.at.ins().swiden_low(low);
                lowering.at.ins().fcvt_from_sint(ty, wide)
            }),
            (UiToFp, Lane::I32, Lane::F64) => self.each_half(parts, ty, |lowering, low| {
                let wide = lowering.at.ins().uwiden_low(low);
                lowering.at.ins().fcvt_from_uint(ty, wide)
            }),
            (FpExt, ..) => self.each_half(parts, ty, |lowering, low| lowering.at.ins().fvpromote_low(low)),
            (FpTrunc, ..) => {
                self.join_halves(parts, ty, |lowering, register| lowering.at.ins().fvdemote(register))
            }
            (FpToSi, Lane::F32, Lane::I32) => {
                self.each(parts, ty, |lowering, register| lowering.round_to_zero(ty, register))
            }
            (FpToUi, Lane::F32, Lane::I32) => {
                self.each(parts, ty, |lowering, register| lowering.at.ins().fcvt_to_uint_sat(ty, register))
            }
            (FpToSi, Lane::F64, Lane::I32) => self.join_halves(parts, ty, |lowering, register| {
                let (wide, zero) =
                    (lowering.round_to_zero(types::I64X2, register), lowering.filled(types::I64X2, 0));
                lowering.at.ins().snarrow(wide, zero)
            }),
            _ => return refuse(format!("`{}` from lanes of {} to {}", kind.name(), from.ty(), to.ty())),
        })
    }

    /// `value` without the clamps to the limits of `bits` bits, which packing does by itself.
    fn unclamped(&self, mut value: Value, bits: u32, fits: Fits) -> Value {
        let (least, most) = match fits {
            // Nothing packs 64-bit lanes with saturation.
            _ if self.shape(value).0 == Lane::I64 => return value,
            Fits::Signed => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
            Fits::Unsigned => (0, (1 << bits) - 1),
            Fits::Unknown => return value,
        };
        while let Some((Op::Vector(VectorOp::Binary(kind)), &[inner, limit])) = self.func.def_op(value)
            && let Some(limit) = self.splatted(limit).and_then(|limit| self.func.as_int(limit))
            && [(BinOp::SMax, least), (BinOp::SMin, most)].contains(&(kind, limit.signed()))
        {
            value = inner;
        }
        value
    }

    /// A number that does not fit becomes poison, so x86 can do without the instructions that saturate.
    fn round_to_zero(&mut self, ty: clif::Type, floats: clif::Value) -> clif::Value {
        if self.env.is_x86() {
            self.at.ins().x86_cvtt2dq(ty, floats)
        } else {
            self.at.ins().fcvt_to_sint_sat(ty, floats)
        }
    }

    fn each(
        &mut self,
        parts: Parts,
        ty: clif::Type,
        convert: impl Fn(&mut Self, clif::Value) -> clif::Value,
    ) -> Parts {
        Parts {
            registers: parts.registers.into_iter().map(|register| convert(self, register)).collect(),
            ty,
            ..parts
        }
    }

    /// For a conversion that makes a whole register of the low half of one.
    fn each_half(
        &mut self,
        parts: Parts,
        ty: clif::Type,
        convert: impl Fn(&mut Self, clif::Value) -> clif::Value,
    ) -> Parts {
        let register = |index: usize| {
            let source = parts.registers[index / 2];
            let low = if index % 2 == 1 { self.upper_half(source, 64) } else { source };
            convert(self, low)
        };
        Parts { registers: (0..registers_for(ty, parts.count)).map(register).collect(), ty, ..parts }
    }

    /// For a conversion that makes the low half of a register of a whole one.
    fn join_halves(
        &mut self,
        parts: Parts,
        ty: clif::Type,
        convert: impl Fn(&mut Self, clif::Value) -> clif::Value,
    ) -> Parts {
        let halves = self.each(parts, ty, convert);
        self.in_pairs(halves, ty, |lowering, pair| {
            lowering.shuffle_bytes(pair, std::array::from_fn(|at| (at / 8 * 16 + at % 8) as u8))
        })
    }

    /// Makes one register of each two. An odd one is paired with itself.
    pub(super) fn in_pairs(
        &mut self,
        parts: Parts,
        ty: clif::Type,
        join: impl Fn(&mut Self, [clif::Value; 2]) -> clif::Value,
    ) -> Parts {
        let register = |pair: &[clif::Value]| {
            let joined = join(self, [pair[0], pair[pair.len() - 1]]);
            self.reinterpret(joined, ty)
        };
        Parts { registers: parts.registers.chunks(2).map(register).collect(), ty, ..parts }
    }

    /// Every other byte or halfword of a vector, in lanes of twice the width. Each already lies in its wide lane, so
    /// a mask or shifts take the place of the shuffles.
    fn widen_in_place(&mut self, value: Value, is_signed: bool) -> Result<Option<Parts>, Refusal> {
        let Some((whole, start, step @ (2 | 4))) = self.as_slot(value) else { return Ok(None) };
        let (lane, count) = self.shape(value);
        if !matches!(lane, Lane::I8 | Lane::I16) {
            return Ok(None);
        }
        let (mut pairs, mut is_odd) = (self.parts(whole)?, start == 1);
        if step == 4 {
            (pairs, is_odd) = (
                self.permute(VectorOp::Stride { start: start % 2, step: 2 }, &[pairs], 2 * count),
                start >= 2,
            );
        }
        let ty = integers(2 * lane.bits());
        let (half, low_half) =
            (self.constant(types::I32, lane.bits().into()), self.filled(ty, (1 << lane.bits()) - 1));
        let wide = self.each(pairs, ty, |lowering, register| {
            let pair = lowering.reinterpret(register, ty);
            match (is_signed, is_odd) {
                (false, false) => lowering.at.ins().band(pair, low_half),
                (false, true) => lowering.at.ins().ushr(pair, half),
                (true, false) => {
                    let raised = lowering.at.ins().ishl(pair, half);
                    lowering.at.ins().sshr(raised, half)
                }
                (true, true) => lowering.at.ins().sshr(pair, half),
            }
        });
        Ok(Some(Parts { count, ..wide }))
    }

    pub(super) fn resize_mask(&mut self, mask: Parts, ty: clif::Type) -> Parts {
        let wide_enough = self.widen(mask, ty.lane_bits(), true);
        self.narrow(wide_enough, ty.lane_bits(), Fits::Signed)
    }

    pub(super) fn widen(&mut self, mut parts: Parts, bits: u32, is_signed: bool) -> Parts {
        while parts.ty.lane_bits() < bits {
            let ty = integers(2 * parts.ty.lane_bits());
            let register = |index: usize| match (parts.registers[index / 2], index % 2, is_signed) {
                (source, 0, true) => self.at.ins().swiden_low(source),
                (source, _, true) => self.at.ins().swiden_high(source),
                (source, 0, false) => self.at.ins().uwiden_low(source),
                (source, _, false) => self.at.ins().uwiden_high(source),
            };
            let registers: Values = (0..registers_for(ty, parts.count)).map(register).collect();
            parts = Parts { registers, ty, ..parts };
        }
        parts
    }

    fn narrow(&mut self, mut parts: Parts, bits: u32, mut fits: Fits) -> Parts {
        while parts.ty.lane_bits() > bits {
            let (from, ty) = (parts.ty, integers(parts.ty.lane_bits() / 2));
            if from == types::I64X2 {
                let even_words = std::array::from_fn(|at| (at / 4 * 8 + at % 4) as u8);
                parts = self.in_pairs(parts, ty, |lowering, pair| lowering.shuffle_bytes(pair, even_words));
                continue;
            }
            if fits == Fits::Unknown {
                let low_bits = self.filled(from, (1 << bits) - 1);
                parts =
                    self.each(parts, from, |lowering, register| lowering.at.ins().band(register, low_bits));
                fits = Fits::Unsigned;
            }
            // Before the last step, an unsigned number fits a signed lane too, and that packing needs only SSE2.
            let is_unsigned = fits == Fits::Unsigned && ty.lane_bits() == bits;
            parts = self.in_pairs(parts, ty, |lowering, [low, high]| {
                if is_unsigned {
                    lowering.at.ins().unarrow(low, high)
                } else {
                    lowering.at.ins().snarrow(low, high)
                }
            });
        }
        parts
    }
}
