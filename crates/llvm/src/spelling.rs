//! How LLVM spells what the IR models. The reader and the writer share these tables.

use loopwright_ir::{BinOp, CastOp, Disabled, Flags, Op, OverflowOp, UnOp};

/// In the order in which LLVM prints them.
pub(crate) const FLAGS: &[(&str, Flags)] = &[
    ("inbounds", Flags::INBOUNDS.union(Flags::NSW)),
    ("nuw", Flags::NUW),
    ("nsw", Flags::NSW),
    ("exact", Flags::EXACT),
    ("disjoint", Flags::DISJOINT),
    ("nneg", Flags::NNEG),
    ("samesign", Flags::SAMESIGN),
    ("fast", Flags::FAST_MATH),
    ("reassoc", Flags::REASSOC),
    ("nnan", Flags::NNAN),
    ("ninf", Flags::NINF),
    ("nsz", Flags::NSZ),
    ("arcp", Flags::ARCP),
    ("contract", Flags::CONTRACT),
    ("afn", Flags::AFN),
    ("volatile", Flags::VOLATILE),
    ("nusw", Flags::NSW),
];

/// The flags that LLVM allows on an arithmetic operation.
pub(crate) fn allowed_flags(op: Op) -> Flags {
    match op {
        Op::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul | BinOp::Shl) | Op::Cast(CastOp::Trunc) => {
            Flags::NUW | Flags::NSW
        }
        Op::Binary(BinOp::UDiv | BinOp::SDiv | BinOp::LShr | BinOp::AShr) => Flags::EXACT,
        Op::Binary(BinOp::Or) => Flags::DISJOINT,
        Op::Cast(CastOp::ZExt | CastOp::UiToFp) => Flags::NNEG,
        Op::ICmp(_) => Flags::SAMESIGN,
        Op::Binary(kind) if kind.is_float() => Flags::FAST_MATH,
        Op::Unary(kind) if kind.is_float() => Flags::FAST_MATH,
        Op::Cast(CastOp::FpTrunc | CastOp::FpExt) | Op::FCmp(_) | Op::MulAdd => Flags::FAST_MATH,
        _ => Flags::empty(),
    }
}

/// The arithmetic intrinsics, without `llvm.` and the type.
pub(crate) const ARITHMETIC: &[(&str, Op)] = &[
    ("umin", Op::Binary(BinOp::UMin)),
    ("umax", Op::Binary(BinOp::UMax)),
    ("smin", Op::Binary(BinOp::SMin)),
    ("smax", Op::Binary(BinOp::SMax)),
    ("uadd.sat", Op::Binary(BinOp::UAddSat)),
    ("usub.sat", Op::Binary(BinOp::USubSat)),
    ("abs", Op::Unary(UnOp::Abs)),
    ("ctpop", Op::Unary(UnOp::Ctpop)),
    ("ctlz", Op::Unary(UnOp::Ctlz)),
    ("cttz", Op::Unary(UnOp::Cttz)),
    ("bswap", Op::Unary(UnOp::Bswap)),
    ("fabs", Op::Unary(UnOp::FAbs)),
    ("sqrt", Op::Unary(UnOp::Sqrt)),
    ("fshl", Op::FunnelLeft),
    ("fshr", Op::FunnelRight),
    ("fmuladd", Op::MulAdd),
    ("uadd.with.overflow", Op::Overflow(OverflowOp::UAdd)),
    ("sadd.with.overflow", Op::Overflow(OverflowOp::SAdd)),
    ("usub.with.overflow", Op::Overflow(OverflowOp::USub)),
    ("ssub.with.overflow", Op::Overflow(OverflowOp::SSub)),
    ("umul.with.overflow", Op::Overflow(OverflowOp::UMul)),
    ("smul.with.overflow", Op::Overflow(OverflowOp::SMul)),
];

/// The flag that an intrinsic takes as a last, constant operand.
pub(crate) fn flag_operand(op: Op) -> Option<Flags> {
    match op {
        Op::Unary(UnOp::Abs) => Some(Flags::NSW),
        Op::Unary(UnOp::Ctlz | UnOp::Cttz) => Some(Flags::NONZERO),
        Op::MemCopy | Op::MemMove | Op::MemSet => Some(Flags::VOLATILE),
        _ => None,
    }
}

/// The loop properties that forbid a transform.
pub(crate) const DISABLING: &[(&str, Disabled)] = &[
    ("llvm.loop.unroll.disable", Disabled::UNROLL),
    ("llvm.loop.unroll.runtime.disable", Disabled::RUNTIME_UNROLL),
    ("llvm.loop.unroll_and_jam.disable", Disabled::UNROLL_AND_JAM),
    ("llvm.loop.unswitch.nontrivial.disable", Disabled::UNSWITCH),
    ("llvm.licm.disable", Disabled::LICM),
];

/// LLVM wants a call of it to stand directly before a return, without being marked `musttail`.
pub(crate) const DEOPTIMIZE: &str = "llvm.experimental.deoptimize";
