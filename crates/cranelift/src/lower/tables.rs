//! The operations that CLIF and the IR share, for both directions.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use loopwright_ir::{BinOp, FloatPred, IntPred, OverflowOp, UnOp};

pub(crate) const BINARY: &[(BinOp, Opcode)] = &[
    (BinOp::Add, Opcode::Iadd),
    (BinOp::Sub, Opcode::Isub),
    (BinOp::Mul, Opcode::Imul),
    (BinOp::And, Opcode::Band),
    (BinOp::Or, Opcode::Bor),
    (BinOp::Xor, Opcode::Bxor),
    (BinOp::Shl, Opcode::Ishl),
    (BinOp::LShr, Opcode::Ushr),
    (BinOp::AShr, Opcode::Sshr),
    (BinOp::FAdd, Opcode::Fadd),
    (BinOp::FSub, Opcode::Fsub),
    (BinOp::FMul, Opcode::Fmul),
    (BinOp::FDiv, Opcode::Fdiv),
    (BinOp::UDiv, Opcode::Udiv),
    (BinOp::SDiv, Opcode::Sdiv),
    (BinOp::URem, Opcode::Urem),
    (BinOp::SRem, Opcode::Srem),
    (BinOp::UMin, Opcode::Umin),
    (BinOp::UMax, Opcode::Umax),
    (BinOp::SMin, Opcode::Smin),
    (BinOp::SMax, Opcode::Smax),
];

pub(crate) const UNARY: &[(UnOp, Opcode)] = &[
    (UnOp::Abs, Opcode::Iabs),
    (UnOp::Ctpop, Opcode::Popcnt),
    (UnOp::Ctlz, Opcode::Clz),
    (UnOp::Cttz, Opcode::Ctz),
    (UnOp::Bswap, Opcode::Bswap),
    (UnOp::FNeg, Opcode::Fneg),
    (UnOp::FAbs, Opcode::Fabs),
    (UnOp::Sqrt, Opcode::Sqrt),
];

pub(crate) const OVERFLOW: &[(OverflowOp, Opcode)] = &[
    (OverflowOp::UAdd, Opcode::UaddOverflow),
    (OverflowOp::SAdd, Opcode::SaddOverflow),
    (OverflowOp::USub, Opcode::UsubOverflow),
    (OverflowOp::SSub, Opcode::SsubOverflow),
    (OverflowOp::UMul, Opcode::UmulOverflow),
    (OverflowOp::SMul, Opcode::SmulOverflow),
];

pub(crate) const INT_CONDITIONS: &[(IntPred, IntCC)] = &[
    (IntPred::Eq, IntCC::Equal),
    (IntPred::Ne, IntCC::NotEqual),
    (IntPred::Ult, IntCC::UnsignedLessThan),
    (IntPred::Ule, IntCC::UnsignedLessThanOrEqual),
    (IntPred::Ugt, IntCC::UnsignedGreaterThan),
    (IntPred::Uge, IntCC::UnsignedGreaterThanOrEqual),
    (IntPred::Slt, IntCC::SignedLessThan),
    (IntPred::Sle, IntCC::SignedLessThanOrEqual),
    (IntPred::Sgt, IntCC::SignedGreaterThan),
    (IntPred::Sge, IntCC::SignedGreaterThanOrEqual),
];

pub(crate) const FLOAT_CONDITIONS: &[(FloatPred, FloatCC)] = &[
    (FloatPred::Oeq, FloatCC::Equal),
    (FloatPred::Ogt, FloatCC::GreaterThan),
    (FloatPred::Oge, FloatCC::GreaterThanOrEqual),
    (FloatPred::Olt, FloatCC::LessThan),
    (FloatPred::Ole, FloatCC::LessThanOrEqual),
    (FloatPred::One, FloatCC::OrderedNotEqual),
    (FloatPred::Ord, FloatCC::Ordered),
    (FloatPred::Uno, FloatCC::Unordered),
    (FloatPred::Ueq, FloatCC::UnorderedOrEqual),
    (FloatPred::Ugt, FloatCC::UnorderedOrGreaterThan),
    (FloatPred::Uge, FloatCC::UnorderedOrGreaterThanOrEqual),
    (FloatPred::Ult, FloatCC::UnorderedOrLessThan),
    (FloatPred::Ule, FloatCC::UnorderedOrLessThanOrEqual),
    (FloatPred::Une, FloatCC::NotEqual),
];

/// The IR's name for CLIF's `value`.
pub(crate) fn key_of<K: Copy, V: PartialEq>(table: &[(K, V)], value: V) -> Option<K> {
    table.iter().find(|row| row.1 == value).map(|row| row.0)
}

/// CLIF's name for the IR's `key`.
pub(super) fn value_of<K: PartialEq, V: Copy>(table: &[(K, V)], key: K) -> Option<V> {
    table.iter().find(|row| row.0 == key).map(|row| row.1)
}
