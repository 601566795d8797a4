//! Vectors: their types, their operations, and what those compute.
//!
//! A vector may be wider than any register, and a back end cuts it up. Vector operations are apart from the scalar
//! ones in [`Op`], so code that matches those never meets a vector. Loads, stores, `freeze`, and `select` with a
//! scalar condition take vectors as they take any type.

use crate::semantics::{Outcome, Scalar, Shape, evaluate};
use crate::{BinOp, CastOp, Flags, FloatPred, Int, IntPred, Op, Type, UnOp};

/// The type of one lane of a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Lane {
    /// A condition. A vector of them is a mask, and cannot be loaded or stored.
    I1,
    /// An 8-bit integer.
    I8,
    /// A 16-bit integer.
    I16,
    /// A 32-bit integer.
    I32,
    /// A 64-bit integer.
    I64,
    /// IEEE 754 single precision.
    F32,
    /// IEEE 754 double precision.
    F64,
}

impl Lane {
    /// The most lanes of a vector. The fewest is two.
    pub const MAX_COUNT: u16 = 256;

    /// The lane that holds a value of type `ty`.
    pub fn of(ty: Type) -> Option<Self> {
        use Lane::*;
        [I1, I8, I16, I32, I64, F32, F64].into_iter().find(|lane| lane.ty() == ty)
    }

    /// The type of the lane's value.
    pub fn ty(self) -> Type {
        match self {
            Self::F32 => Type::F32,
            Self::F64 => Type::F64,
            _ => Type::Int(self.bits() as u8),
        }
    }

    /// Its width.
    pub fn bits(self) -> u32 {
        match self {
            Self::I1 => 1,
            Self::I8 => 8,
            Self::I16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 => 64,
        }
    }
}

/// An operation on vectors. None has effects, and poison stays within its lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum VectorOp {
    /// The scalar operation in each lane, but no integer division.
    Binary(BinOp),
    /// The scalar operation in each lane.
    Unary(UnOp),
    /// The scalar conversion of each lane. The number of lanes stays.
    Cast(CastOp),
    /// `a, b -> mask`
    ICmp(IntPred),
    /// `a, b -> mask`
    FCmp(FloatPred),
    /// `mask, a, b -> r`
    Select,
    /// `a, b, c -> a * b + c` on floats, rounded once or twice.
    MulAdd,
    /// `a, b -> r`: the signed sum, which stops at the limits.
    SAddSat,
    /// `a, b -> r`: the signed difference, which stops at the limits.
    SSubSat,
    /// `a, b -> r`: the unsigned mean, rounded up.
    Average,
    /// `a -> r` on integers, with half as many lanes: `r[i] = a[2i] + a[2i + 1]`.
    AddPairs,
    /// `scalar -> r`: the same in every lane.
    Splat,
    /// `scalars... -> r`: one for each lane.
    Pack,
    /// `a -> scalar`: the lane of this number.
    Extract(u16),
    /// `a, [b] -> r`: `r[i]` is the lane `start + i * step` of `a` followed by `b`. It reverses, takes a part, joins
    /// the end of one vector to the start of the next, or picks one member out of interleaved groups.
    Stride {
        /// The lane that comes first.
        start: u16,
        /// The distance to the next.
        step: i16,
    },
    /// `a, b, ... -> r`, of two to four operands: `a[0], b[0], ..., a[1], b[1], ...`
    Interleave,
    /// `a -> scalar`: all lanes put together, from the first to the last, by a sum, a product or an associative
    /// operation.
    Reduce(BinOp),
}

impl VectorOp {
    /// The operation that does `op` in each lane.
    pub fn lanewise(op: Op) -> Option<Self> {
        Some(match op {
            Op::Binary(kind) if !kind.is_division() => Self::Binary(kind),
            Op::Unary(kind) => Self::Unary(kind),
            Op::Cast(kind) => Self::Cast(kind),
            Op::ICmp(pred) => Self::ICmp(pred),
            Op::FCmp(pred) => Self::FCmp(pred),
            Op::Select => Self::Select,
            Op::MulAdd => Self::MulAdd,
            _ => return None,
        })
    }

    /// The operation that it does in each lane, if there is such a scalar one.
    pub fn scalar(self) -> Option<Op> {
        Some(match self {
            Self::Binary(kind) if !kind.is_division() => Op::Binary(kind),
            Self::Unary(kind) => Op::Unary(kind),
            Self::Cast(kind) => Op::Cast(kind),
            Self::ICmp(pred) => Op::ICmp(pred),
            Self::FCmp(pred) => Op::FCmp(pred),
            Self::Select => Op::Select,
            Self::MulAdd => Op::MulAdd,
            _ => return None,
        })
    }

    /// For a shuffle of `operands` vectors with `count` lanes each: the lane that goes to position `at`, counted
    /// through all the operands.
    pub fn source_lane(self, operands: usize, count: usize, at: usize) -> Option<usize> {
        let lane = match self {
            Self::Stride { start, step } => {
                usize::from(start).checked_add_signed(at as isize * isize::from(step))?
            }
            Self::Interleave => at.checked_rem(operands)? * count + at / operands,
            _ => return None,
        };
        (lane < operands * count).then_some(lane)
    }

    /// Whether it takes and gives these types. `scalar_fits` says the same of a scalar operation.
    pub(crate) fn fits(
        self,
        operands: &[Type],
        result: Type,
        scalar_fits: impl Fn(Op, &[Type], Type) -> bool,
    ) -> bool {
        let Some((&first, others)) = operands.split_first() else { return false };
        let are_alike = others.iter().all(|&other| other == first);
        let is_integer = |lane: Lane| lane != Lane::I1 && lane.ty().is_int();
        match (self, first.lanes(), result.lanes()) {
            (_, _, Some((to, count))) if let Some(op) = self.scalar() => {
                let lane_of =
                    |ty: &Type| ty.lanes().filter(|lanes| lanes.1 == count).map(|(lane, _)| lane.ty());
                let lanes: Option<Vec<Type>> = operands.iter().map(lane_of).collect();
                lanes.is_some_and(|lanes| scalar_fits(op, &lanes, to.ty()))
            }
            (Self::SAddSat | Self::SSubSat | Self::Average, Some((lane, _)), _) => {
                is_integer(lane) && others == [first] && result == first
            }
            (Self::AddPairs, Some((lane, count)), Some((to, half))) => {
                is_integer(lane) && others.is_empty() && (lane, count) == (to, 2 * half)
            }
            (Self::Splat, _, Some((lane, _))) => operands == [lane.ty()],
            (Self::Pack, _, Some((lane, count))) => {
                first == lane.ty() && are_alike && operands.len() == count.into()
            }
            (Self::Extract(at), Some((lane, count)), _) => {
                others.is_empty() && at < count && result == lane.ty()
            }
            (Self::Stride { .. }, Some((lane, count)), Some((to, length))) => {
                let is_inside = |at: u16| self.source_lane(operands.len(), count.into(), at.into()).is_some();
                lane == to && are_alike && others.len() < 2 && is_inside(0) && is_inside(length - 1)
            }
            (Self::Interleave, Some((lane, count)), Some((to, length))) => {
                let is_whole = usize::from(length) == operands.len() * usize::from(count);
                lane == to && are_alike && (2..=4).contains(&operands.len()) && is_whole
            }
            (Self::Reduce(kind), Some((lane, _)), _) => {
                let is_fit = if lane.ty().is_float() {
                    matches!(kind, BinOp::FAdd | BinOp::FMul)
                } else {
                    kind.is_associative()
                };
                is_fit && others.is_empty() && result == lane.ty()
            }
            _ => false,
        }
    }

    /// Computes the lanes of the result from those of operands that fit the operation. A scalar counts as one lane.
    /// `operand` is the type of the first.
    pub fn evaluate(
        self,
        flags: Flags,
        operand: Type,
        result: Type,
        args: &[&[Scalar]],
    ) -> Option<Vec<Scalar>> {
        let lane_type = |ty: Type| ty.lanes().map_or(ty, |(lane, _)| lane.ty());
        let (from, count) = (lane_type(operand), result.lanes().map_or(1, |(_, count)| count.into()));
        let one = |op: Op, flags: Flags, args: &[Scalar]| match evaluate(
            op,
            flags,
            Shape::new(from, lane_type(result), 64),
            args,
        )? {
            Outcome::One(result) => Some(result),
            _ => None,
        };
        let first = *args.first()?;
        let lane = |at: usize| match self {
            _ if let Some(op) = self.scalar() => {
                one(op, flags, &args.iter().map(|arg| arg.get(at).copied()).collect::<Option<Vec<_>>>()?)
            }
            Self::SAddSat | Self::SSubSat | Self::Average => {
                let (width, pair) = (from.int_width()?, first.get(at)?.zip(*args.get(1)?.get(at)?));
                Some(pair.map(|(a, b)| self.on_pair(Int::new(width, a), Int::new(width, b)).unsigned()))
            }
            Self::AddPairs => one(Op::Binary(BinOp::Add), Flags::empty(), first.get(2 * at..2 * at + 2)?),
            Self::Splat => first.first().copied(),
            Self::Pack => args.get(at)?.first().copied(),
            Self::Extract(at) => first.get(usize::from(at)).copied(),
            Self::Reduce(kind) => {
                let (&start, rest) = first.split_first()?;
                rest.iter().try_fold(start, |all, &next| one(Op::Binary(kind), Flags::empty(), &[all, next]))
            }
            _ => {
                let source = self.source_lane(args.len(), first.len(), at)?;
                args[source / first.len()].get(source % first.len()).copied()
            }
        };
        (0..count).map(lane).collect()
    }

    fn on_pair(self, a: Int, b: Int) -> Int {
        let (least, most) = (Int::signed_min(a.width()).signed(), Int::signed_max(a.width()).signed());
        a.with(match self {
            Self::SAddSat => (a.signed() + b.signed()).clamp(least, most) as u128,
            Self::SSubSat => (a.signed() - b.signed()).clamp(least, most) as u128,
            _ => (a.unsigned() + b.unsigned()).div_ceil(2),
        })
    }
}
