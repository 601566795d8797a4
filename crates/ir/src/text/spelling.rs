//! What the parser and the printer must agree on: the names of operations, and what may be left unsaid.

use crate::{Access, BinOp, CastOp, Op, OverflowOp, Type, UnOp, VectorOp};

/// The operations that carry nothing, and have no name of their own.
const PLAIN: &[(&str, Op)] = &[
    ("fshl", Op::FunnelLeft),
    ("fshr", Op::FunnelRight),
    ("muladd", Op::MulAdd),
    ("select", Op::Select),
    ("freeze", Op::Freeze),
    ("hide", Op::Hide),
    ("ptradd", Op::PtrAdd),
    ("linear_memory", Op::LinearMemory),
    ("memcpy", Op::MemCopy),
    ("memmove", Op::MemMove),
    ("memset", Op::MemSet),
    ("lifetime_start", Op::LifetimeStart),
    ("lifetime_end", Op::LifetimeEnd),
    ("stack_save", Op::StackSave),
    ("stack_restore", Op::StackRestore),
    ("assume", Op::Assume),
    ("widenable_condition", Op::WidenableCondition),
    ("jump", Op::Jump),
    ("br", Op::Branch),
    ("switch", Op::Switch),
    ("indirect_jump", Op::IndirectJump),
    ("ret", Op::Return),
    ("unreachable", Op::Unreachable),
    ("resume", Op::Resume),
];

/// The operation that this word spells completely.
pub(super) fn plain_op(word: &str) -> Option<Op> {
    (BinOp::from_name(word).map(Op::Binary))
        .or_else(|| UnOp::from_name(word).map(Op::Unary))
        .or_else(|| CastOp::from_name(word).map(Op::Cast))
        .or_else(|| OverflowOp::from_name(word).map(Op::Overflow))
        .or_else(|| PLAIN.iter().find(|&&(name, _)| name == word).map(|&(_, op)| op))
}

/// The operations on vectors that carry nothing, and are no scalar operation in each lane.
pub(super) const PLAIN_VECTOR: &[(&str, VectorOp)] = &[
    ("sadd_sat", VectorOp::SAddSat),
    ("ssub_sat", VectorOp::SSubSat),
    ("average", VectorOp::Average),
    ("add_pairs", VectorOp::AddPairs),
    ("splat", VectorOp::Splat),
    ("pack", VectorOp::Pack),
    ("interleave", VectorOp::Interleave),
];

/// The words after `vector`.
pub(super) fn vector_words(op: VectorOp) -> [&'static str; 2] {
    match op {
        VectorOp::ICmp(pred) => ["icmp", pred.name()],
        VectorOp::FCmp(pred) => ["fcmp", pred.name()],
        VectorOp::Reduce(kind) => ["reduce", kind.name()],
        VectorOp::Binary(kind) => [kind.name(), ""],
        VectorOp::Extract(_) => ["extract", ""],
        VectorOp::Stride { .. } => ["stride", ""],
        _ if let Some(scalar) = op.scalar() => [mnemonic(scalar), ""],
        _ => [PLAIN_VECTOR.iter().find(|&&(_, plain)| plain == op).map_or("unknown", |&(name, _)| name), ""],
    }
}

/// The first word of an operation.
pub(super) fn mnemonic(op: Op) -> &'static str {
    match op {
        Op::Binary(kind) => kind.name(),
        Op::Unary(kind) => kind.name(),
        Op::Cast(kind) => kind.name(),
        Op::Overflow(kind) => kind.name(),
        Op::ICmp(_) => "icmp",
        Op::FCmp(_) => "fcmp",
        Op::Alloca(_) => "alloca",
        Op::Load(_) => "load",
        Op::Store(_) => "store",
        Op::DeclareScope(_) => "declare_scope",
        Op::Call(_) => "call",
        Op::TrapIf(_) => "trap_if",
        Op::Guard(_) => "guard",
        Op::Opaque(..) => "opaque",
        Op::Record(..) => "record",
        Op::Trap(_) => "trap",
        Op::Invoke(..) => "invoke",
        Op::OpaqueTerminator(..) => "opaque_terminator",
        Op::Vector(_) => "vector",
        _ => PLAIN.iter().find(|&&(_, plain)| plain == op).map_or("unknown", |&(name, _)| name),
    }
}

/// What an operation says about the type of one operand or result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Slot {
    /// It has this type, or usually does.
    Is(Type),
    /// It has the type of all the others that say so.
    Shared,
    /// Nothing.
    Free,
}

pub(super) fn operand_slot(op: Op, index: usize, offset_type: Type, returns: &[Type]) -> Slot {
    use Op::*;
    match (op, index) {
        (Select | Assume | TrapIf(_) | Guard(_) | Branch, 0) => Slot::Is(Type::I1),
        (ICmp(_) | FCmp(_) | Switch, _) => Slot::Shared,
        (Alloca(_), 0) | (PtrAdd, 1) | (MemCopy | MemMove | MemSet, 2) => Slot::Is(offset_type),
        (MemSet, 1) => Slot::Is(Type::I8),
        (PtrAdd | Load(_) | Store(_) | MemSet | Call(_) | Invoke(..), 0) => Slot::Is(Type::Ptr),
        (MemCopy | MemMove | LifetimeStart | LifetimeEnd | StackRestore | IndirectJump | LinearMemory, _) => {
            Slot::Is(Type::Ptr)
        }
        (Return, _) => returns.get(index).map_or(Slot::Free, |&ty| Slot::Is(ty)),
        _ if result_slot(op, 0) == Slot::Shared => Slot::Shared,
        _ => Slot::Free,
    }
}

pub(super) fn result_slot(op: Op, index: usize) -> Slot {
    use Op::*;
    match (op, index) {
        (ICmp(_) | FCmp(_) | WidenableCondition, 0) | (Overflow(_), 1) => Slot::Is(Type::I1),
        (PtrAdd | LinearMemory | Alloca(_) | StackSave | Cast(CastOp::IntToPtr), 0) => Slot::Is(Type::Ptr),
        (Binary(_) | Unary(_) | Overflow(_) | FunnelLeft | FunnelRight | MulAdd, 0) => Slot::Shared,
        (Select | Freeze | Hide, 0) => Slot::Shared,
        _ => Slot::Free,
    }
}

/// The number of bytes that a value of this type takes in memory, if the type tells.
pub(super) fn natural_size(ty: Type, pointer_bits: u32) -> Option<u32> {
    let of_vector = || ty.lanes().map(|(lane, count)| lane.bits() * u32::from(count));
    ty.bits(pointer_bits).or_else(of_vector).map(|bits| bits.div_ceil(8))
}

/// An access that is aligned to the greatest power of two, up to 16, that divides its size.
pub(super) fn natural_access(size: u32) -> Access {
    Access::new(size, u64::from(size | 16))
}
