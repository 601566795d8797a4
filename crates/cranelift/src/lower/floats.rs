//! Floating-point arithmetic and conversions.

use super::tables::value_of;
use super::{BINARY, FLOAT_CONDITIONS, Lowering};
use crate::error::{Refusal, refuse};
use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData, Opcode, types};
use loopwright_ir::{BinOp, CastOp, FloatPred, Value};

/// Whether every back end has an instruction for `pred`. AArch64 lacks the rest.
pub(super) fn is_native(pred: FloatPred) -> bool {
    use FloatPred::*;
    matches!(pred, Oeq | Une | Ogt | Oge | Olt | Ole | Ord | Uno)
}

/// The letters for a float type in the names of the compiler's run-time routines.
fn mode(ty: clif::Type) -> &'static str {
    if ty == types::F32 { "sf" } else { "df" }
}

impl Lowering<'_> {
    pub(super) fn float_binary(&mut self, kind: BinOp, a: Value, b: Value) -> Result<clif::Value, Refusal> {
        let (x, y) = (self.value(a)?, self.value(b)?);
        let ty = self.type_of(x);
        match value_of(BINARY, kind) {
            Some(opcode) => Ok(self.emit_binary(opcode, x, y)),
            None => {
                self.env.library(&mut self.at, if ty == types::F32 { "fmodf" } else { "fmod" }, &[x, y], ty)
            }
        }
    }

    pub(super) fn float_compare(
        &mut self,
        pred: FloatPred,
        a: Value,
        b: Value,
    ) -> Result<clif::Value, Refusal> {
        Ok(match value_of(FLOAT_CONDITIONS, pred) {
            None => self.constant(types::I8, (pred == FloatPred::True).into()),
            Some(cond) if is_native(pred) => {
                let (x, y) = (self.value(a)?, self.value(b)?);
                self.at.ins().fcmp(cond, x, y)
            }
            Some(_) if pred == FloatPred::One => {
                let less = self.float_compare(FloatPred::Olt, a, b)?;
                let greater = self.float_compare(FloatPred::Ogt, a, b)?;
                self.at.ins().bor(less, greater)
            }
            Some(_) => {
                let opposite = self.float_compare(pred.inverse(), a, b)?;
                self.emit_with(Opcode::Bxor, opposite, 1)
            }
        })
    }

    /// A conversion from or to a float. An integer result has `width` bits.
    pub(super) fn float_cast(
        &mut self,
        kind: CastOp,
        a: Value,
        width: u32,
        ty: clif::Type,
    ) -> Result<clif::Value, Refusal> {
        let signed = matches!(kind, CastOp::SiToFp | CastOp::FpToSi);
        let x = self.number(a, kind == CastOp::SiToFp)?;
        let from = self.type_of(x);
        Ok(match kind {
            CastOp::FpTrunc => self.at.ins().fdemote(ty, x),
            CastOp::FpExt => self.at.ins().fpromote(ty, x),
            CastOp::Bitcast => self.at.ins().bitcast(ty, MemFlagsData::new(), x),
            CastOp::SiToFp | CastOp::UiToFp if from == types::I128 => {
                let routine = format!("__float{}ti{}", if signed { "" } else { "un" }, mode(ty));
                self.env.library(&mut self.at, &routine, &[x], ty)?
            }
            CastOp::SiToFp => self.at.ins().fcvt_from_sint(ty, x),
            CastOp::UiToFp => self.at.ins().fcvt_from_uint(ty, x),
            CastOp::FpToSi | CastOp::FpToUi => {
                // The conversions that saturate are the ones that do not trap. The signed one is faster.
                let wide = match width {
                    65.. => {
                        let routine = format!("__fix{}{}ti", if signed { "" } else { "uns" }, mode(from));
                        self.env.library(&mut self.at, &routine, &[x], ty)?
                    }
                    64 if !signed => self.at.ins().fcvt_to_uint_sat(types::I64, x),
                    32 if signed => self.at.ins().fcvt_to_sint_sat(types::I32, x),
                    _ => self.at.ins().fcvt_to_sint_sat(types::I64, x),
                };
                let narrow = self.resize(wide, ty, false);
                self.wrap(narrow, width)
            }
            _ => return refuse(format!("`{}`", kind.name())),
        })
    }
}
