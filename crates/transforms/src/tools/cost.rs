//! The size of instructions, as all cost models count it.

use loopwright_ir::{BinOp, Block, CastOp, Effects, Function, Inst, Op};

/// Roughly the number of machine instructions that an operation becomes.
#[inline]
pub fn of_op(op: Op) -> usize {
    match op {
        Op::Cast(CastOp::Trunc | CastOp::PtrToInt | CastOp::IntToPtr)
        | Op::Freeze
        | Op::LinearMemory
        | Op::Jump
        | Op::Unreachable => 0,
        Op::Alloca(_) | Op::Record(..) | Op::WidenableCondition => 0,
        Op::Binary(BinOp::UDiv | BinOp::SDiv | BinOp::URem | BinOp::SRem) => 4,
        Op::Binary(
            BinOp::UMin | BinOp::UMax | BinOp::SMin | BinOp::SMax | BinOp::UAddSat | BinOp::USubSat,
        ) => 2,
        Op::Call(_) | Op::Invoke(..) | Op::MemCopy | Op::MemMove | Op::MemSet => 4,
        Op::LifetimeStart | Op::LifetimeEnd | Op::Assume | Op::DeclareScope(_) => 0,
        Op::Opaque(_, effects) if effects.contains(Effects::MARKER) => 0,
        _ => 1,
    }
}

/// Roughly the number of machine instructions that `inst` becomes.
#[inline]
pub fn of_inst(func: &Function, inst: Inst) -> usize {
    match (func.op(inst), func.args(inst)) {
        (Op::PtrAdd, &[_, offset]) if func.is_constant(offset) => 0,
        (op @ (Op::Call(_) | Op::Invoke(..) | Op::Switch), args) => of_op(op) + args.len() - 1,
        (op, _) => of_op(op),
    }
}

/// The cost of all instructions of `block`.
pub fn of_block(func: &Function, block: Block) -> usize {
    func.insts(block).map(|inst| of_inst(func, inst)).sum()
}
