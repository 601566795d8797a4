//! The folder: operations whose result is a constant or a value that exists already.

use super::known::{Bits, is_well_defined};
use loopwright_ir::semantics::{Outcome, Scalar, Shape, evaluate};
use loopwright_ir::{
    BinOp, Builder, CastOp, Constant, Flags, Function, Inst, Int, IntPred, Op, Type, UnOp, Value, VectorOp,
};
use smallvec::SmallVec;

/// What an operation comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Folded {
    Value(Value),
    Constant(Constant),
}

impl Folded {
    pub fn value(self, func: &mut Function, ty: Type) -> Value {
        match self {
            Self::Value(value) => value,
            Self::Constant(constant) => func.constant(ty, constant),
        }
    }

    fn int(int: impl Into<Int>) -> Self {
        Self::Constant(Constant::Bits(int.into().unsigned()))
    }
}

const ZERO: Folded = Folded::Constant(Constant::Bits(0));

/// Inserts an operation with one result, unless it folds.
pub fn build(builder: &mut Builder<'_>, op: Op, flags: Flags, args: &[Value], ty: Type) -> Value {
    match fold(builder.func(), op, flags, args, ty) {
        Some(folded) => folded.value(builder.func(), ty),
        None => builder.value(op, flags, args, ty),
    }
}

/// The index of the edge that a branch or a switch on a constant takes.
pub fn taken_edge(func: &Function, terminator: Inst) -> Option<usize> {
    let (&subject, cases) = func.args(terminator).split_first()?;
    match func.op(terminator) {
        Op::Branch => Some(func.as_int(subject)?.is_zero().into()),
        Op::Switch => func
            .as_int(subject)
            .map(|_| cases.iter().position(|&case| case == subject).map_or(0, |at| at + 1)),
        _ => None,
    }
}

/// Folds an operation with one result, of type `ty`. The answer may be less often poison than the operation.
pub fn fold(func: &Function, op: Op, flags: Flags, args: &[Value], ty: Type) -> Option<Folded> {
    let same = |value: Value| Some(Folded::Value(value));
    match (op, args) {
        (Op::Hide | Op::LinearMemory | Op::Load(_) | Op::Call(_) | Op::Opaque(..) | Op::Alloca(_), _) => None,
        _ if args.iter().all(|&arg| func.is_constant(arg))
            && let Some(folded) = fold_constants(func, op, flags, args, ty) =>
        {
            Some(folded)
        }
        (Op::Binary(kind), &[a, b]) if !kind.is_float() => {
            let swapped = || kind.is_commutative().then(|| fold_binary(func, kind, flags, b, a)).flatten();
            fold_binary(func, kind, flags, a, b).or_else(swapped)
        }
        (Op::ICmp(pred), &[a, b]) => fold_compare(func, pred, a, b),
        (Op::Cast(kind), &[a]) => match (kind, func.def_op(a)?) {
            (CastOp::Trunc, (Op::Cast(CastOp::ZExt | CastOp::SExt), &[x]))
            | (CastOp::Bitcast, (Op::Cast(CastOp::Bitcast), &[x]))
                if func.ty(x) == ty =>
            {
                same(x)
            }
            (CastOp::PtrToInt, (Op::Cast(CastOp::IntToPtr), &[x]))
                if func.ty(x) == ty && ty == func.offset_type() =>
            {
                same(x)
            }
            _ => None,
        },
        (Op::Unary(UnOp::FNeg), &[a]) => match func.def_op(a)? {
            (Op::Unary(UnOp::FNeg), &[x]) => same(x),
            _ => None,
        },
        (Op::Select, &[condition, a, b]) => fold_select(func, condition, a, b),
        (Op::Vector(kind), _) => fold_vector(func, kind, args, ty).map(Folded::Value),
        (Op::Freeze, &[a])
            if matches!(func.as_constant(a), Some(Constant::Undef | Constant::Poison))
                && ty.bits(64).is_some() =>
        {
            Some(ZERO)
        }
        (Op::Freeze, &[a]) if is_well_defined(func, None, a) => same(a),
        (Op::PtrAdd, &[pointer, offset]) => match (func.as_constant(pointer), func.as_int(offset)?) {
            (_, bytes) if bytes.is_zero() => same(pointer),
            (Some(Constant::Address(symbol, at)), bytes) => Some(Folded::Constant(Constant::Address(
                symbol,
                (bytes.with(at as u128) + bytes).signed() as i64,
            ))),
            _ => None,
        },
        _ => None,
    }
}

/// Vector operations that only hand on what they were given.
fn fold_vector(func: &Function, op: VectorOp, args: &[Value], ty: Type) -> Option<Value> {
    match (op, args) {
        (VectorOp::Select, &[_, a, b]) if a == b => Some(a),
        (VectorOp::Stride { start: 0, step: 1 }, &[a, ..]) if func.ty(a) == ty => Some(a),
        (VectorOp::Extract(at), &[a]) => match func.def_op(a)? {
            (Op::Vector(VectorOp::Splat), &[scalar]) => Some(scalar),
            (Op::Vector(VectorOp::Pack), scalars) => scalars.get(usize::from(at)).copied(),
            _ => None,
        },
        _ => None,
    }
}

fn fold_constants(func: &Function, op: Op, flags: Flags, args: &[Value], ty: Type) -> Option<Folded> {
    let scalar = |&arg: &Value| match func.as_constant(arg)? {
        Constant::Bits(bits) if !is_delicate(func.ty(arg), bits) => Some(Some(bits)),
        Constant::Poison => Some(None),
        _ => None,
    };
    let scalars: SmallVec<[Scalar; 3]> = args.iter().map(scalar).collect::<Option<_>>()?;
    let shape = Shape::new(func.ty(*args.first()?), ty, func.pointer_bits());
    match evaluate(op, flags, shape, &scalars).filter(|_| op != Op::MulAdd)? {
        Outcome::One(None) => Some(Folded::Constant(Constant::Poison)),
        Outcome::One(Some(bits)) if is_delicate(ty, bits) || ty == Type::Ptr && bits != 0 => None,
        Outcome::One(Some(bits)) => Some(Folded::Constant(Constant::Bits(bits))),
        _ => None,
    }
}

/// What becomes of a NaN or a subnormal number depends on the machine and its mode, so they are not folded.
pub fn is_delicate(ty: Type, bits: u128) -> bool {
    let class = match ty {
        Type::F32 => f32::from_bits(bits as u32).classify(),
        Type::F64 => f64::from_bits(bits as u64).classify(),
        _ => return false,
    };
    matches!(class, std::num::FpCategory::Nan | std::num::FpCategory::Subnormal)
}

/// The minimum or maximum that gives its first operand where the ordering `pred` comes out as `outcome`.
pub fn min_or_max(pred: IntPred, outcome: bool) -> BinOp {
    match (pred.is_signed(), pred.is_less() == outcome) {
        (true, true) => BinOp::SMin,
        (true, false) => BinOp::SMax,
        (false, true) => BinOp::UMin,
        (false, false) => BinOp::UMax,
    }
}

/// The operands of `value`, if it is the operation `op`.
pub fn operands_of(func: &Function, op: BinOp, value: Value) -> Option<(Value, Value)> {
    match func.def_op(value)? {
        (Op::Binary(kind), &[a, b]) if kind == op => Some((a, b)),
        _ => None,
    }
}

fn fold_binary(func: &Function, op: BinOp, flags: Flags, a: Value, b: Value) -> Option<Folded> {
    use BinOp::*;
    let same = |value: Value| Some(Folded::Value(value));
    if let Some(c) = func.as_int(b) {
        if op.identity(c.width()) == Some(c) {
            return same(a);
        }
        return match op {
            Mul | And | UMin if c.is_zero() => same(b),
            Or | UMax | UAddSat if c.is_all_ones() => same(b),
            URem if c.is_one() => Some(ZERO),
            SRem if c.is_one() && !flags.contains(Flags::TRAPS) => Some(ZERO),
            And => {
                let known = Bits::of(func, a);
                if (known.zeros | c).is_all_ones() {
                    same(a)
                } else {
                    (known.max() & c).is_zero().then_some(ZERO)
                }
            }
            URem | UDiv if IntPred::Ult.holds(Bits::of(func, a).max(), c) => {
                if op == URem {
                    same(a)
                } else {
                    Some(ZERO)
                }
            }
            UMin | UMax | SMin | SMax => {
                let pred = if matches!(op, UMin | UMax) { IntPred::Ule } else { IntPred::Sle };
                let is_less = Bits::of(func, a).compare(pred, Bits::of(func, b))?;
                same(if is_less == matches!(op, UMin | SMin) { a } else { b })
            }
            // A slice's length, worked out from its size.
            UDiv | SDiv | LShr | AShr if !flags.contains(Flags::TRAPS) => {
                let (x, factor) = operands_of(func, Mul, a)?;
                let no_wrap = if matches!(op, UDiv | LShr) { Flags::NUW } else { Flags::NSW };
                let divisor = if op.is_division() {
                    c
                } else {
                    c.with(1u128.checked_shl(c.unsigned().try_into().ok()?)?)
                };
                let is_undone = func.as_int(factor) == Some(divisor) && divisor.signed() > 0;
                (is_undone && func.flags(func.def_inst(a)?).contains(no_wrap)).then_some(Folded::Value(x))
            }
            Xor => operands_of(func, Xor, a).filter(|&(_, y)| y == b).and_then(|(x, _)| same(x)),
            _ => None,
        };
    }
    let other_of = |(x, y): (Value, Value)| if y == b { Some(x) } else { (x == b).then_some(y) };
    match op {
        Sub | Xor | USubSat if a == b => Some(ZERO),
        And | Or | UMin | UMax | SMin | SMax
            if a == b || operands_of(func, op, a).and_then(other_of).is_some() =>
        {
            same(a)
        }
        Shl | LShr | AShr if func.as_int(a).is_some_and(Int::is_zero) => same(a),
        Xor => same(other_of(operands_of(func, Xor, a)?)?),
        Add => operands_of(func, Sub, a).filter(|&(_, y)| y == b).and_then(|(x, _)| same(x)),
        Sub if let Some(bytes) = bytes_between(func, b, a) => same(bytes),
        Sub => {
            let undone = operands_of(func, Sub, b).filter(|&(x, _)| x == a).map(|(_, y)| y);
            same(operands_of(func, Add, a).and_then(other_of).or(undone)?)
        }
        _ => None,
    }
}

/// What was added to the pointer whose address is `start` to get the one whose address is `end`.
fn bytes_between(func: &Function, start: Value, end: Value) -> Option<Value> {
    let pointer = |address: Value| match func.def_op(address)? {
        (Op::Cast(CastOp::PtrToInt), &[pointer]) => Some(pointer),
        _ => None,
    };
    let (Op::PtrAdd, &[base, bytes]) = func.def_op(pointer(end)?)? else { return None };
    (base == pointer(start)? && func.ty(bytes) == func.ty(end)).then_some(bytes)
}

fn fold_compare(func: &Function, pred: IntPred, a: Value, b: Value) -> Option<Folded> {
    if a == b {
        return Some(Folded::int(pred.is_reflexive()));
    }
    if func.ty(a) == Type::I1 && pred.is_equality() && func.as_int(b) == Some((pred == IntPred::Eq).into()) {
        return Some(Folded::Value(a));
    }
    if !func.ty(a).is_int() || !func.is_constant(a) && !func.is_constant(b) {
        return None;
    }
    Bits::of(func, a).compare(pred, Bits::of(func, b)).map(Folded::int)
}

fn fold_select(func: &Function, condition: Value, a: Value, b: Value) -> Option<Folded> {
    let is_poison = |value: Value| func.as_constant(value) == Some(Constant::Poison);
    let (a_is_true, b_is_false) = (func.as_int(a) == Some(true.into()), func.as_int(b) == Some(false.into()));
    Some(Folded::Value(match (func.as_int(condition), func.def_op(condition)) {
        (Some(truth), _) => {
            if truth.is_zero() {
                b
            } else {
                a
            }
        }
        _ if a == b || is_poison(b) => a,
        _ if is_poison(a) => b,
        _ if (a_is_true || a == condition) && (b_is_false || b == condition) => condition,
        // Equal pointers may differ in what they may reach, so this is for integers only.
        (_, Some((Op::ICmp(pred), &[x, y])))
            if pred.is_equality() && func.ty(a).is_int() && ((x, y) == (a, b) || (x, y) == (b, a)) =>
        {
            if pred == IntPred::Eq { b } else { a }
        }
        _ => return None,
    }))
}
