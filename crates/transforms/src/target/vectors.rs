//! What vector operations cost, in machine instructions, as Cranelift lowers them.

use super::{Backend, Target};
use loopwright_ir::{BinOp, CastOp, Flags, FloatPred, IntPred, Lane, UnOp, VectorOp};

/// A family of vector instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum VectorSet {
    /// What every x86-64 processor has. It cannot shuffle bytes freely.
    Sse2,
    /// x86-64 from SSSE3 and SSE4.2 on.
    Sse4,
    Neon,
}

/// An operation, and all that its cost depends on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct VectorInst {
    pub op: VectorOp,
    pub flags: Flags,
    /// The lanes of the first operand and of the result. A mask counts as integers of the width that it has in a
    /// register, and a scalar as one lane.
    pub from: (Lane, u16),
    pub to: (Lane, u16),
    pub operands: usize,
    /// Whether the second operand is the same in all lanes.
    pub is_by_splat: bool,
    /// Whether both operands are words that are extended alike.
    pub is_widening: bool,
}

impl Target {
    /// Whether we make vectors for this machine at all.
    pub(crate) fn has_vectors(&self) -> bool {
        self.vector_set.is_some() && self.vector_bits >= 128
    }

    /// Whether the standard pipelines make vectors, because nothing after them will.
    pub(crate) fn needs_vectorizing(&self) -> bool {
        self.backend == Backend::Cranelift
    }

    /// The registers that hold `count` lanes of this type.
    pub(crate) fn vector_registers(&self, (lane, count): (Lane, u16)) -> usize {
        (lane.bits() * u32::from(count)).div_ceil(self.vector_bits.max(1)) as usize
    }

    /// A load that overlaps a store in part waits until that has reached the cache. After this many bytes of
    /// further stores, it has.
    pub(crate) fn store_queue_bytes(&self) -> i128 {
        i128::from(self.vector_bits)
    }

    /// A loop that never runs this often is better unrolled than entered through a test.
    pub(crate) fn min_vector_trips(&self) -> u128 {
        8
    }

    /// The cost to which a vector loop may grow by working on several registers side by side.
    pub(crate) fn interleaved_cost(&self) -> usize {
        72
    }

    /// The instructions that `inst` becomes. `None` if the code generator has no way to do it, or calls a library.
    pub(crate) fn vector_cost(&self, inst: VectorInst) -> Option<usize> {
        let set = self.vector_set?;
        let VectorInst { op, from, to, .. } = inst;
        let (sources, results) = (self.vector_registers(from), self.vector_registers(to));
        let is_whole = |(lane, count): (Lane, u16)| (lane.bits() * u32::from(count)).is_multiple_of(128);
        let bits = from.0.bits();
        Some(match op {
            VectorOp::Splat => 0,
            VectorOp::Pack => to.1.into(),
            VectorOp::Extract(_) => set.pick(3, 2, 1),
            VectorOp::Reduce(_) => sources + 1,
            VectorOp::Cast(kind) => set.cast(kind, inst.flags, (from.0, sources), (to.0, results))?,
            VectorOp::Stride { start, step: 1 } if is_whole((from.0, start)) => 0,
            VectorOp::Stride { .. } | VectorOp::Interleave => {
                if set == VectorSet::Sse2 && !(is_whole(from) && is_whole(to) && is_plain_shuffle(inst)) {
                    return None;
                }
                results * set.shuffle(inst)
            }
            // x86 has this as one instruction only with the widening before it, which is counted apart.
            VectorOp::AddPairs => results * set.pick(4, 0, 0),
            VectorOp::Binary(BinOp::Shl | BinOp::LShr | BinOp::AShr) if !inst.is_by_splat => {
                5 * usize::from(to.1)
            }
            // SSE2 has only the unsigned one.
            VectorOp::Binary(BinOp::Mul) if inst.is_widening && bits == 64 => results * set.pick(8, 2, 1),
            _ => sources.max(results) * set.lanewise(op, bits)?,
        })
    }
}

/// Whether SSE2 has one or two instructions for each register of a shuffle.
fn is_plain_shuffle(VectorInst { op, from: (lane, _), operands, .. }: VectorInst) -> bool {
    match op {
        VectorOp::Interleave => operands != 3,
        VectorOp::Stride { step: -1 | 2 | 4, .. } => lane.bits() >= 32,
        _ => lane.bits() == 64,
    }
}

impl VectorSet {
    fn pick(self, sse2: usize, sse4: usize, neon: usize) -> usize {
        [sse2, sse4, neon][self as usize]
    }

    /// The cost for each register of an operation on lanes of `bits` bits.
    fn lanewise(self, op: VectorOp, bits: u32) -> Option<usize> {
        use BinOp::*;
        Some(match (op, bits) {
            (VectorOp::Binary(FRem), _) => return None,
            (
                VectorOp::Binary(UAddSat | USubSat)
                | VectorOp::SAddSat
                | VectorOp::SSubSat
                | VectorOp::Average,
                32..,
            ) => return None,
            (VectorOp::Unary(UnOp::Ctpop), 8) => self.pick(12, 8, 1),
            (VectorOp::Unary(UnOp::Bswap), _) if self != Self::Sse2 => 1,
            (VectorOp::Unary(UnOp::Ctpop | UnOp::Ctlz | UnOp::Cttz | UnOp::Bswap), _) => return None,
            (VectorOp::Unary(UnOp::Abs), 64) => self.pick(5, 3, 1),
            (VectorOp::Unary(UnOp::Abs), _) => self.pick(3, 1, 1),
            (VectorOp::Binary(Mul), 8) => 7,
            (VectorOp::Binary(Mul), 32) => self.pick(7, 2, 1),
            (VectorOp::Binary(Mul), 64) => 8,
            (VectorOp::Binary(AShr), 8 | 64) => self.pick(5, 5, 1),
            (VectorOp::Binary(Shl | LShr), 8) => self.pick(3, 3, 1),
            (VectorOp::Binary(SMin | SMax | UMin | UMax), 64) => self.pick(12, 5, 2),
            (VectorOp::Binary(SMin | SMax), 16) | (VectorOp::Binary(UMin | UMax), 8) => 1,
            (VectorOp::Binary(SMin | SMax | UMin | UMax), _) => self.pick(5, 1, 1),
            (VectorOp::ICmp(pred), _) => {
                let is_direct = matches!(pred, IntPred::Eq | IntPred::Slt | IntPred::Sgt);
                self.pick(if bits == 64 { 8 } else { 0 }, 0, 0)
                    + if is_direct { 1 } else { self.pick(3, 2, 1) }
            }
            (VectorOp::FCmp(FloatPred::One | FloatPred::Ueq), _) => 3,
            (VectorOp::Select, _) => self.pick(3, 2, 1),
            (VectorOp::MulAdd, _) => 2,
            _ => 1,
        })
    }

    /// The cost for each register of the result.
    fn shuffle(self, VectorInst { op, from: (lane, _), operands, .. }: VectorInst) -> usize {
        let members = match op {
            VectorOp::Stride { step, .. } => step.unsigned_abs().into(),
            _ => operands,
        };
        // Narrow lanes from two registers take two byte shuffles and a union.
        let each = if lane.bits() >= 32 || op == VectorOp::Interleave { 1 } else { self.pick(3, 3, 1) };
        match members {
            1 => 1,
            3 if lane.bits() < 64 => 2 * self.pick(3, 3, 2),
            4 => 2 * each,
            _ => each,
        }
    }

    /// The cost of a whole conversion. Each lane type comes with the number of its registers.
    fn cast(
        self,
        kind: CastOp,
        flags: Flags,
        (from, sources): (Lane, usize),
        (to, results): (Lane, usize),
    ) -> Option<usize> {
        use {CastOp::*, Lane::*};
        // A change of width goes in steps that double or halve the registers, so all steps sum to this.
        let steps = |wide: usize, narrow: usize| (2 * wide).saturating_sub(2 * narrow).max(1);
        let is_partial = sources == results && from.bits() != to.bits();
        Some(match (kind, from, to) {
            (Bitcast, ..) => 0,
            (ZExt | SExt, ..) if from == to => results * usize::from(kind == ZExt),
            (ZExt, ..) => steps(results, sources),
            (SExt, ..) => steps(results, sources) * self.pick(4, 3, 2) / 2,
            (Trunc | FpTrunc | FpExt | SiToFp | UiToFp | FpToSi, ..) if is_partial && self == Self::Sse2 => {
                return None;
            }
            (Trunc, I32 | I64, I16) if self == Self::Sse2 && !flags.contains(Flags::NSW) => 6 * sources,
            (Trunc, ..) => steps(sources, results).div_ceil(2) + if flags.is_empty() { sources } else { 0 },
            (SiToFp, I32, F32) | (FpToSi, F32, I32) => results,
            (SiToFp, I32, F64) | (FpExt, ..) => results * 3 / 2,
            (FpTrunc, ..) | (FpToSi, F64, I32) => sources + results,
            (UiToFp, I32, F32 | F64) => results * self.pick(8, 8, 2),
            (SiToFp | UiToFp, I64, F64) => results * self.pick(8, 8, 1),
            (FpToUi, F32, I32) => results * self.pick(14, 14, 1),
            _ => return None,
        })
    }
}
