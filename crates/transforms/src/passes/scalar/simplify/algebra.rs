//! Algebra: rewrites an instruction in place into a cheaper or more canonical one.
//!
//! Constants go to the right, a constant is added and not subtracted, and a comparison with one is strict.

use crate::tools::fold::{build, min_or_max, operands_of};
use crate::tools::known::Bits;
use loopwright_ir::semantics::{Outcome, Shape, evaluate};
use loopwright_ir::{
    BinOp, CastOp, Constant, Flags, Function, Inst, Int, IntPred, Op, OverflowOp, Type, Use, Value,
};

/// The instruction that takes the place of another, with the same result.
struct Rewrite(Op, Flags, smallvec::SmallVec<[Value; 3]>);

fn to(op: Op, flags: Flags, args: &[Value]) -> Option<Rewrite> {
    Some(Rewrite(op, flags, args.into()))
}

fn with_constant(func: &mut Function, op: Op, flags: Flags, a: Value, constant: Int) -> Option<Rewrite> {
    to(op, flags, &[a, func.int_constant(constant)])
}

const NONE: Flags = Flags::empty();

/// Returns whether `inst`, which has one result, changed.
pub fn rewrite(func: &mut Function, inst: Inst) -> bool {
    let (flags, ty) = (func.flags(inst), func.ty(func.result(inst)));
    let is_backwards = |a: Value, b: Value| func.is_constant(a) && !func.is_constant(b);
    let rewrite = match (func.op(inst), func.args(inst)) {
        (Op::Binary(BinOp::Xor), &[a, b]) if let Some(mask) = completed_mask(func, inst, b) => {
            with_constant(func, Op::Binary(BinOp::Xor), NONE, a, mask)
        }
        (op @ Op::Binary(kind), &[a, b]) if kind.is_commutative() && is_backwards(a, b) => {
            to(op, flags, &[b, a])
        }
        (Op::ICmp(pred), &[a, b]) if is_backwards(a, b) => to(Op::ICmp(pred.swapped()), flags, &[b, a]),
        (Op::Binary(kind), &[a, b]) => match func.as_int(b) {
            Some(constant) => binary_constant(func, kind, flags, a, constant),
            None => binary(func, kind, a, b),
        },
        (Op::ICmp(pred), &[a, b]) => match func.as_int(b) {
            Some(constant) => compare_constant(func, pred, a, constant),
            None => compare(func, pred, a, b),
        },
        (Op::Cast(kind), &[a]) => cast(func, inst, kind, a, ty),
        (Op::Select, &[condition, a, b]) => select(func, flags, condition, a, b),
        (Op::PtrAdd, &[pointer, offset]) => ptr_add(func, flags, pointer, offset),
        _ => None,
    };
    let Some(Rewrite(op, flags, args)) = rewrite else { return false };
    func.set_op(inst, op);
    func.set_flags(inst, flags);
    func.set_args(inst, &args);
    *func.notes_mut(inst) = func.notes(inst).position();
    true
}

/// LLVM writes `(-2 - i) << 2` for an even `i` as `(i ^ 0x3ffffffe) << 2`. This is that mask with the bits that the
/// shift drops, which lets scalar evolution see the difference again.
fn completed_mask(func: &Function, xor: Inst, mask: Value) -> Option<Int> {
    let (mask, Use::Operand(shift, 0)) = (func.as_int(mask)?, func.single_use(func.result(xor))?) else {
        return None;
    };
    let is_plain_shift = func.op(shift) == Op::Binary(BinOp::Shl) && func.flags(shift).is_empty();
    let amount = func.as_int(*func.args(shift).get(1)?).filter(|_| is_plain_shift)?.unsigned();
    let whole = mask | !mask.with(mask.with(u128::MAX).unsigned().checked_shr(amount.try_into().ok()?)?);
    (whole != mask && (2..=16).contains(&(-whole).unsigned()) && (-whole).unsigned().is_power_of_two())
        .then_some(whole)
}

fn flags_of(func: &Function, value: Value) -> Flags {
    func.def_inst(value).map(|inst| func.flags(inst)).unwrap_or_default()
}

/// `x` and `c`, if `value` is `x op c`.
fn constant_operand(func: &Function, op: BinOp, value: Value) -> Option<(Value, Int)> {
    operands_of(func, op, value).and_then(|(x, c)| Some((x, func.as_int(c)?)))
}

/// The condition of which `value` is the negation.
pub fn negated(func: &Function, value: Value) -> Option<Value> {
    constant_operand(func, BinOp::Xor, value).filter(|&(_, c)| c == true.into()).map(|(x, _)| x)
}

fn extension(func: &Function, value: Value) -> Option<(CastOp, Value)> {
    match func.def_op(value)? {
        (Op::Cast(kind @ (CastOp::ZExt | CastOp::SExt)), &[narrow]) => Some((kind, narrow)),
        _ => None,
    }
}

fn binary_constant(func: &mut Function, op: BinOp, flags: Flags, a: Value, c: Int) -> Option<Rewrite> {
    use BinOp::*;
    let is_positive_power = c.unsigned().is_power_of_two() && !c.is_negative();
    let log = c.with(c.trailing_zeros().into());
    if op.is_associative()
        && let Some((x, inner)) = constant_operand(func, op, a)
    {
        let shape = Shape::new(c.ty(), c.ty(), func.pointer_bits());
        let combine = |flags| match evaluate(
            Op::Binary(op),
            flags,
            shape,
            &[Some(inner.unsigned()), Some(c.unsigned())],
        ) {
            Some(Outcome::One(bits)) => bits,
            _ => None,
        };
        // A flag that both have survives if it also holds of the two constants.
        let kept = (flags & flags_of(func, a)).iter().filter(|&flag| combine(flag).is_some()).collect();
        return with_constant(func, Op::Binary(op), kept, x, c.with(combine(NONE)?));
    }
    match op {
        Sub => with_constant(
            func,
            Op::Binary(Add),
            if c.is_signed_min() { NONE } else { flags & Flags::NSW },
            a,
            -c,
        ),
        Or if flags.contains(Flags::DISJOINT) => {
            with_constant(func, Op::Binary(Add), Flags::NSW | Flags::NUW, a, c)
        }
        UDiv if c.unsigned().is_power_of_two() => {
            with_constant(func, Op::Binary(LShr), flags & Flags::EXACT, a, log)
        }
        URem if c.unsigned().is_power_of_two() => {
            with_constant(func, Op::Binary(And), NONE, a, c - c.with(1))
        }
        SDiv if is_positive_power && flags.contains(Flags::EXACT) => {
            with_constant(func, Op::Binary(AShr), Flags::EXACT, a, log)
        }
        SDiv | SRem if c.signed() > 0 && Bits::of(func, a).is_non_negative() => {
            with_constant(func, Op::Binary(if op == SDiv { UDiv } else { URem }), flags & Flags::EXACT, a, c)
        }
        Shl | LShr | AShr => {
            let (x, inner) = constant_operand(func, op, a)?;
            let total =
                inner.unsigned().checked_add(c.unsigned()).filter(|&total| total < c.width().into())?;
            with_constant(func, Op::Binary(op), flags & flags_of(func, a), x, c.with(total))
        }
        Xor if c.width() == 1 && c.is_one() => match func.def_op(a)? {
            (Op::ICmp(pred), args) => to(Op::ICmp(pred.inverse()), flags_of(func, a), args),
            (Op::FCmp(pred), args) => to(Op::FCmp(pred.inverse()), flags_of(func, a), args),
            _ => None,
        },
        _ => None,
    }
}

fn binary(func: &Function, op: BinOp, a: Value, b: Value) -> Option<Rewrite> {
    let negation = |value| {
        operands_of(func, BinOp::Sub, value).filter(|&(zero, _)| func.as_int(zero).is_some_and(Int::is_zero))
    };
    match op {
        BinOp::Add => to(Op::Binary(BinOp::Sub), NONE, &[a, negation(b)?.1]),
        BinOp::Sub => to(Op::Binary(BinOp::Add), NONE, &[a, negation(b)?.1]),
        _ => None,
    }
}

/// The comparison of narrow values that equals `pred` on their extensions.
fn narrowed(pred: IntPred, kind: CastOp) -> IntPred {
    if kind == CastOp::ZExt && pred.is_signed() { pred.other_sign() } else { pred }
}

fn compare(func: &mut Function, pred: IntPred, a: Value, b: Value) -> Option<Rewrite> {
    let offset = |pointer, base| match func.def_op(pointer)? {
        (Op::PtrAdd, &[from, bytes]) if from == base && pred.is_equality() => Some(bytes),
        _ => None,
    };
    if let Some(bytes) = offset(a, b).or_else(|| offset(b, a)) {
        return with_constant(func, Op::ICmp(pred), NONE, bytes, Int::new(func.ty(bytes).int_width()?, 0));
    }
    let ((kind, x), (other_kind, y)) = (extension(func, a)?, extension(func, b)?);
    (kind == other_kind && func.ty(x) == func.ty(y))
        .then(|| to(Op::ICmp(narrowed(pred, kind)), NONE, &[x, y]))?
}

fn compare_constant(func: &mut Function, pred: IntPred, a: Value, c: Int) -> Option<Rewrite> {
    if let Some((kind, x)) = extension(func, a) {
        let narrow = c.zext(func.ty(x).int_width()?);
        if c == if kind == CastOp::ZExt { narrow.zext(c.width()) } else { narrow.sext(c.width()) } {
            return with_constant(func, Op::ICmp(narrowed(pred, kind)), NONE, x, narrow);
        }
    }
    // A boolean, or a choice between two constants, is tested through its condition.
    let choice = match func.def_op(a) {
        Some((Op::Select, &[condition, x, y])) => {
            func.as_int(x).zip(func.as_int(y)).map(|(x, y)| (condition, x, y))
        }
        _ => (c.width() == 1).then(|| (a, true.into(), false.into())),
    };
    if let Some((condition, x, y)) = choice {
        let (if_true, if_false) = (pred.holds(x, c), pred.holds(y, c));
        let op = if if_true != if_false {
            BinOp::Xor
        } else if if_true {
            BinOp::Or
        } else {
            BinOp::And
        };
        return with_constant(func, Op::Binary(op), NONE, condition, if_false.into());
    }
    if pred.is_equality() {
        return match func.def_op(a)? {
            (Op::Binary(BinOp::Sub | BinOp::Xor), args) if c.is_zero() => to(Op::ICmp(pred), NONE, args),
            (Op::Cast(CastOp::PtrToInt), &[pointer]) if c.is_zero() && c.width() >= func.pointer_bits() => {
                to(Op::ICmp(pred), NONE, &[pointer, func.constant(Type::Ptr, Constant::Bits(0))])
            }
            (Op::Binary(BinOp::Mul), &[x, factor]) if c.is_zero() => {
                let is_exact = flags_of(func, a).intersects(Flags::NSW | Flags::NUW);
                (is_exact && !func.as_int(factor)?.is_zero())
                    .then(|| with_constant(func, Op::ICmp(pred), NONE, x, c))?
            }
            // The sum would be kept alive beside its operand if it had other uses, as a loop's counter has.
            _ => {
                let (x, added) =
                    constant_operand(func, BinOp::Add, a).filter(|_| func.single_use(a).is_some())?;
                with_constant(func, Op::ICmp(pred), NONE, x, c - added)
            }
        };
    }
    let beyond = if pred.is_less() { c + c.with(1) } else { c - c.with(1) };
    if pred.is_reflexive() && pred.holds(c, beyond) {
        return with_constant(func, Op::ICmp(pred.other_strictness()), NONE, a, beyond);
    }
    None
}

fn cast(func: &mut Function, inst: Inst, op: CastOp, a: Value, ty: Type) -> Option<Rewrite> {
    use CastOp::{SExt, Trunc, ZExt};
    let (flags, inner_flags) = (func.flags(inst), flags_of(func, a));
    match (op, func.def_op(a)) {
        (ZExt | SExt, Some((Op::Cast(ZExt), &[x]))) => to(Op::Cast(ZExt), inner_flags, &[x]),
        (SExt, Some((Op::Cast(SExt), &[x]))) => to(Op::Cast(SExt), NONE, &[x]),
        (Trunc, Some((Op::Cast(Trunc), &[x]))) => to(Op::Cast(Trunc), flags & inner_flags, &[x]),
        (Trunc, Some((Op::Cast(ZExt | SExt), &[x]))) if func.ty(x) > ty => to(Op::Cast(Trunc), NONE, &[x]),
        (Trunc, Some((inner @ Op::Cast(ZExt | SExt), &[x]))) if func.ty(x) < ty => {
            to(inner, inner_flags, &[x])
        }
        (ZExt | SExt, Some((Op::Cast(Trunc), &[x]))) if func.ty(x) == ty => {
            let is_lossless = inner_flags.contains(if op == ZExt { Flags::NUW } else { Flags::NSW });
            is_lossless
                .then(|| with_constant(func, Op::Binary(BinOp::Add), NONE, x, Int::new(ty.int_width()?, 0)))?
        }
        // Rust tests an `Option` by the low bit of a choice between two tags.
        (Trunc, Some((Op::Select, &[condition, x, y])))
            if func.as_int(x).is_some() && func.as_int(y).is_some() =>
        {
            let [x, y] = [x, y].map(|tag| build(&mut func.before(inst), Op::Cast(Trunc), NONE, &[tag], ty));
            to(Op::Select, NONE, &[condition, x, y])
        }
        // C computes on bytes in `int`; where all operands are narrow, so can the operation be.
        (
            Trunc,
            Some((
                Op::Binary(kind @ (BinOp::Add | BinOp::Sub | BinOp::And | BinOp::Or | BinOp::Xor)),
                &[x, y],
            )),
        ) => {
            let is_narrow = |value| {
                func.as_int(value).is_some() || extension(func, value).is_some_and(|(_, x)| func.ty(x) == ty)
            };
            (is_narrow(x) && is_narrow(y) && func.single_use(a).is_some()).then(|| {
                to(
                    Op::Binary(kind),
                    NONE,
                    &[x, y].map(|value| build(&mut func.before(inst), Op::Cast(Trunc), NONE, &[value], ty)),
                )
            })?
        }
        (SExt, _) if Bits::of(func, a).is_non_negative() => to(Op::Cast(ZExt), Flags::NNEG, &[a]),
        _ => None,
    }
}

fn select(func: &mut Function, flags: Flags, condition: Value, a: Value, b: Value) -> Option<Rewrite> {
    if let Some(plain) = negated(func, condition) {
        return to(Op::Select, flags, &[plain, b, a]);
    }
    if let (Some(x), Some(y)) = (func.as_int(a), func.as_int(b)) {
        return match x.width() {
            1 if x.is_zero() && y.is_one() => with_constant(func, Op::Binary(BinOp::Xor), NONE, condition, y),
            2.. if x.is_one() && y.is_zero() => to(Op::Cast(CastOp::ZExt), NONE, &[condition]),
            _ => None,
        };
    }
    let (Op::ICmp(pred), &[x, y]) = func.def_op(condition)? else { return None };
    let picks_left = if (a, b) == (x, y) { true } else { ((a, b) == (y, x)).then_some(false)? };
    if pred.is_equality() || !func.ty(a).is_int() {
        return None;
    }
    to(Op::Binary(min_or_max(pred, picks_left)), NONE, &[x, y])
}

fn ptr_add(func: &mut Function, flags: Flags, pointer: Value, offset: Value) -> Option<Rewrite> {
    let (Op::PtrAdd, &[base, inner]) = func.def_op(pointer)? else { return None };
    let (sum, overflowed) = OverflowOp::SAdd.apply(func.as_int(inner)?, func.as_int(offset)?);
    let kept = if overflowed { NONE } else { flags & flags_of(func, pointer) };
    with_constant(func, Op::PtrAdd, kept, base, sum)
}
