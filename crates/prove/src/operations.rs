//! Draws operations, with the flags and types that they may have, and operands at the edges of a type.

use loopwright_ir::{BinOp, CastOp, Flags, FloatPred, Int, IntPred, Op, OverflowOp, Type, UnOp};
use loopwright_testgen::Dice;

/// An operation, and the types of its operands and results.
#[derive(Clone, Debug)]
pub struct Signature {
    pub op: Op,
    pub operands: Vec<Type>,
    pub results: Vec<Type>,
}

impl Signature {
    /// The operations of the table on these integer types, on pointers of 64 bits and on `floats`.
    pub fn all(integers: &[Type], floats: &[Type]) -> Vec<Self> {
        let mut all = Vec::new();
        let mut add = |op, operands: &[Type], results: &[Type]| {
            all.push(Self { op, operands: operands.to_vec(), results: results.to_vec() });
        };
        let types = [integers, floats, &[Type::Ptr]].concat();
        for &ty in &types {
            add(Op::Select, &[Type::I1, ty, ty], &[ty]);
            add(Op::Freeze, &[ty], &[ty]);
            for &to in &types {
                casts(ty, to).iter().for_each(|&op| add(Op::Cast(op), &[ty], &[to]));
            }
            if ty.is_float() {
                FloatPred::ALL.iter().for_each(|&pred| add(Op::FCmp(pred), &[ty, ty], &[Type::I1]));
                add(Op::MulAdd, &[ty; 3], &[ty]);
            } else {
                IntPred::ALL.iter().for_each(|&pred| add(Op::ICmp(pred), &[ty, ty], &[Type::I1]));
            }
            if ty == Type::Ptr {
                add(Op::PtrAdd, &[ty, Type::I64], &[ty]);
                continue;
            }
            for &op in BinOp::ALL.iter().filter(|&&op| op.is_float() == ty.is_float() && op != BinOp::FRem) {
                add(Op::Binary(op), &[ty, ty], &[ty]);
            }
            let has_bytes = ty.int_width().is_some_and(|width| width % 16 == 0);
            for &op in UnOp::ALL
                .iter()
                .filter(|&&op| op.is_float() == ty.is_float() && (op != UnOp::Bswap || has_bytes))
            {
                add(Op::Unary(op), &[ty], &[ty]);
            }
            if ty.is_int() {
                OverflowOp::ALL.iter().for_each(|&op| add(Op::Overflow(op), &[ty, ty], &[ty, Type::I1]));
                [Op::FunnelLeft, Op::FunnelRight].into_iter().for_each(|op| add(op, &[ty; 3], &[ty]));
            }
        }
        all
    }

    /// Some of the flags that it may have.
    pub fn draw_flags(&self, dice: &mut Dice<'_>) -> Flags {
        use BinOp::*;
        let allowed = match self.op {
            Op::Binary(Add | Sub | Mul | Shl) | Op::Cast(CastOp::Trunc) => Flags::NSW | Flags::NUW,
            Op::Binary(UDiv | SDiv) => Flags::EXACT | Flags::TRAPS,
            Op::Binary(URem | SRem) => Flags::TRAPS,
            Op::Binary(LShr | AShr) => Flags::EXACT,
            Op::Binary(Or) => Flags::DISJOINT,
            Op::Unary(UnOp::Abs) => Flags::NSW,
            Op::Unary(UnOp::Ctlz | UnOp::Cttz) => Flags::NONZERO,
            Op::Cast(CastOp::ZExt | CastOp::UiToFp) => Flags::NNEG,
            Op::ICmp(_) => Flags::SAMESIGN,
            Op::PtrAdd => Flags::NSW | Flags::NUW | Flags::INBOUNDS,
            Op::Cast(_) | Op::Freeze => Flags::empty(),
            _ if self.operands.iter().any(|ty| ty.is_float()) => Flags::NNAN | Flags::NINF,
            _ => Flags::empty(),
        };
        let has_any = !dice.one_in(4);
        allowed.iter().filter(|_| has_any && !dice.one_in(3)).collect()
    }
}

fn casts(from: Type, to: Type) -> &'static [CastOp] {
    use CastOp::*;
    match (from, to) {
        (Type::Int(a), Type::Int(b)) if a > b => &[Trunc],
        (Type::Int(a), Type::Int(b)) if a < b => &[ZExt, SExt],
        (Type::Int(_), Type::Ptr) => &[IntToPtr],
        (Type::Ptr, Type::Int(_)) => &[PtrToInt],
        (Type::I32, Type::F32) | (Type::I64, Type::F64) => &[UiToFp, SiToFp, Bitcast],
        (Type::F32, Type::I32) | (Type::F64, Type::I64) => &[FpToUi, FpToSi, Bitcast],
        (Type::Int(_), Type::F32 | Type::F64) => &[UiToFp, SiToFp],
        (Type::F32 | Type::F64, Type::Int(_)) => &[FpToUi, FpToSi],
        (Type::F32, Type::F64) => &[FpExt],
        (Type::F64, Type::F32) => &[FpTrunc],
        _ => &[],
    }
}

/// The bits of a number that is likely to be a special case.
pub fn draw_bits(dice: &mut Dice<'_>, ty: Type) -> Int {
    let width = ty.bits(64).expect("operands are scalars");
    if ty.is_float() && !dice.one_in(4) {
        let power = 2f64.powi(dice.pick(&[0, 7, 8, 31, 32, 63, 64, 127, 128, -140, -1030]));
        let number = dice.pick(&[0.0, 0.5, 1.5, power, power - 1.0, power + 1.0, f64::INFINITY, f64::NAN]);
        let number = if dice.flip() { -number } else { number };
        return Int::new(
            width,
            if width == 32 { (number as f32).to_bits().into() } else { number.to_bits().into() },
        );
    }
    let power = Int::new(width, 1 << dice.below(width as usize));
    match dice.below(8) {
        0 => power.with(0),
        1 => power,
        2 | 5 => power - power.with(dice.pick(&[1, 1, 2, 4])),
        3 => power.with(dice.below(width as usize + 1) as u128),
        4 => dice.extreme(width),
        _ => dice.number(width),
    }
}
