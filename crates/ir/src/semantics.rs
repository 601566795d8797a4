//! What the arithmetic operations compute: one table for the interpreter and the constant folder.

use crate::{BinOp, CastOp, Flags, Int, Op, OverflowOp, Type, UnOp};

/// The bits of an integer, a float or an address; `None` is poison.
pub type Scalar = Option<u128>;

/// What an operation does with given operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Its only result.
    One(Scalar),
    /// The two results of an overflow operation.
    Two(Scalar, Scalar),
    /// Undefined behaviour.
    Undefined,
    /// A division with [`Flags::TRAPS`] fails.
    Trap,
}

/// The types of an operation's first operand and first result, and the width of pointers.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    operand: Type,
    result: Type,
    pointer_bits: u32,
}

impl Shape {
    /// The shape of an operation from `operand` to `result`.
    pub fn new(operand: Type, result: Type, pointer_bits: u32) -> Self {
        Self { operand, result, pointer_bits }
    }
}

/// Computes `op`. Returns `None` if it is no function of its operands' bits, or they do not fit it.
///
/// Where several results are allowed, this picks one: `freeze` of poison is 0, and `muladd` rounds twice.
/// `INBOUNDS` is checked as far as addresses tell, since objects are not known here.
pub fn evaluate(op: Op, flags: Flags, shape: Shape, args: &[Scalar]) -> Option<Outcome> {
    match (op, args) {
        (Op::Select, &[condition, a, b]) => {
            let chosen = condition.and_then(|truth| if truth != 0 { a } else { b });
            return Some(Outcome::One(chosen.filter(|&bits| float_allowed(flags, shape.result, bits))));
        }
        (Op::Freeze, &[a]) => return Some(Outcome::One(a.or(Some(0)))),
        (Op::Hide, &[a]) => return Some(Outcome::One(a)),
        _ => {}
    }
    let width = shape.operand.bits(shape.pointer_bits)?;
    let int = |index: usize| args[index].map(|bits| Int::new(width, bits));
    let two = || int(0).zip(int(1));
    let allowed = args.iter().flatten().all(|&bits| float_allowed(flags, shape.operand, bits));
    let result = match (op, args.len()) {
        (Op::Binary(kind), 2) if kind.is_division() => return Some(divide(kind, flags, int(0), int(1))),
        (Op::Binary(kind), 2) if kind.is_float() => two().map(|(a, b)| float_binary(kind, a, b)),
        (Op::Binary(kind), 2) => two().and_then(|(a, b)| binary(kind, flags, a, b)),
        (Op::Unary(kind), 1) => int(0).and_then(|a| unary(kind, flags, a)),
        (Op::Cast(kind), 1) => {
            let to = shape.result.bits(shape.pointer_bits)?;
            int(0).and_then(|a| cast(kind, flags, a, to))
        }
        (Op::ICmp(pred), 2) => two()
            .filter(|(a, b)| !flags.contains(Flags::SAMESIGN) || a.is_negative() == b.is_negative())
            .map(|(a, b)| pred.holds(a, b).into()),
        (Op::FCmp(pred), 2) => two().map(|(a, b)| pred.holds(to_f64(a), to_f64(b)).into()),
        (Op::Overflow(kind), 2) => {
            let (wrapped, overflowed) = two().map(|(a, b)| kind.apply(a, b)).unzip();
            return Some(Outcome::Two(wrapped.map(Int::unsigned), overflowed.map(u128::from)));
        }
        (Op::FunnelLeft | Op::FunnelRight, 3) => {
            two().zip(int(2)).map(|((high, low), amount)| funnel(op == Op::FunnelLeft, high, low, amount))
        }
        (Op::MulAdd, 3) => {
            two().zip(int(2)).map(|((a, b), c)| float_binary(BinOp::FAdd, float_binary(BinOp::FMul, a, b), c))
        }
        (Op::PtrAdd, 2) => two().and_then(|(address, offset)| ptr_add(flags, address, offset)),
        _ => return None,
    };
    let result = result.map(Int::unsigned);
    Some(Outcome::One(result.filter(|&bits| allowed && float_allowed(flags, shape.result, bits))))
}

fn float_allowed(flags: Flags, ty: Type, bits: u128) -> bool {
    let number = match ty {
        Type::F32 => f32::from_bits(bits as u32).into(),
        Type::F64 => f64::from_bits(bits as u64),
        _ => return true,
    };
    !(flags.contains(Flags::NNAN) && number.is_nan() || flags.contains(Flags::NINF) && number.is_infinite())
}

fn divide(op: BinOp, flags: Flags, a: Option<Int>, b: Option<Int>) -> Outcome {
    let traps = flags.contains(Flags::TRAPS);
    let failure = if traps { Outcome::Trap } else { Outcome::Undefined };
    let Some(b) = b else { return Outcome::Undefined };
    let signed = matches!(op, BinOp::SDiv | BinOp::SRem);
    let may_overflow = signed && b.is_all_ones() && !(traps && op == BinOp::SRem);
    // Poison may be replaced by any number, so it cannot decide whether the program traps.
    if may_overflow && a.is_none() {
        return Outcome::Undefined;
    }
    if b.is_zero() || may_overflow && a.is_some_and(Int::is_signed_min) {
        return failure;
    }
    Outcome::One(a.and_then(|a| {
        let (quotient, remainder) = if signed {
            (a.signed().wrapping_div(b.signed()) as u128, a.signed().wrapping_rem(b.signed()) as u128)
        } else {
            (a.unsigned() / b.unsigned(), a.unsigned() % b.unsigned())
        };
        let result = if matches!(op, BinOp::UDiv | BinOp::SDiv) { quotient } else { remainder };
        (!flags.contains(Flags::EXACT) || remainder == 0).then(|| a.with(result).unsigned())
    }))
}

fn binary(op: BinOp, flags: Flags, a: Int, b: Int) -> Option<Int> {
    let unless = |flag: Flags, broken: bool| (!(flags.contains(flag) && broken)).then_some(());
    let wrapping = |unsigned: OverflowOp, signed: OverflowOp| {
        let (result, carried) = unsigned.apply(a, b);
        unless(Flags::NUW, carried)?;
        unless(Flags::NSW, flags.contains(Flags::NSW) && signed.apply(a, b).1).map(|()| result)
    };
    let amount = || (b.unsigned() < a.width().into()).then_some(b.unsigned() as u32);
    Some(match op {
        BinOp::Add => wrapping(OverflowOp::UAdd, OverflowOp::SAdd)?,
        BinOp::Sub => wrapping(OverflowOp::USub, OverflowOp::SSub)?,
        BinOp::Mul => wrapping(OverflowOp::UMul, OverflowOp::SMul)?,
        BinOp::And => a & b,
        BinOp::Or => unless(Flags::DISJOINT, !(a & b).is_zero()).map(|()| a | b)?,
        BinOp::Xor => a ^ b,
        BinOp::Shl => {
            let amount = amount()?;
            let result = a.with(a.unsigned() << amount);
            unless(Flags::NUW, result.unsigned() >> amount != a.unsigned())?;
            unless(Flags::NSW, result.signed() >> amount != a.signed()).map(|()| result)?
        }
        BinOp::LShr | BinOp::AShr => {
            let amount = amount()?;
            unless(Flags::EXACT, a.trailing_zeros() < amount)?;
            a.with(if op == BinOp::LShr { a.unsigned() >> amount } else { (a.signed() >> amount) as u128 })
        }
        BinOp::UMin => a.with(a.unsigned().min(b.unsigned())),
        BinOp::UMax => a.with(a.unsigned().max(b.unsigned())),
        BinOp::SMin => a.with(a.signed().min(b.signed()) as u128),
        BinOp::SMax => a.with(a.signed().max(b.signed()) as u128),
        BinOp::UAddSat if OverflowOp::UAdd.apply(a, b).1 => a.with(u128::MAX),
        BinOp::UAddSat => a + b,
        BinOp::USubSat => a.with(a.unsigned().saturating_sub(b.unsigned())),
        _ => return None,
    })
}

fn unary(op: UnOp, flags: Flags, a: Int) -> Option<Int> {
    let sign = Int::signed_min(a.width());
    Some(match op {
        UnOp::Abs if a == sign && flags.contains(Flags::NSW) => return None,
        UnOp::Abs => a.with(a.signed().unsigned_abs()),
        UnOp::Ctlz | UnOp::Cttz if a.is_zero() && flags.contains(Flags::NONZERO) => return None,
        UnOp::Ctpop => a.with(a.unsigned().count_ones().into()),
        UnOp::Ctlz => a.with(a.leading_zeros().into()),
        UnOp::Cttz => a.with(a.trailing_zeros().into()),
        UnOp::Bswap => a.with(a.unsigned().swap_bytes() >> (128 - a.width())),
        UnOp::FNeg => a ^ sign,
        UnOp::FAbs => a & !sign,
        UnOp::Sqrt => from_f64(a.width(), to_f64(a).sqrt()),
    })
}

fn cast(op: CastOp, flags: Flags, a: Int, width: u32) -> Option<Int> {
    if flags.contains(Flags::NNEG) && a.is_negative() {
        return None;
    }
    // A 128-bit integer is rounded once, straight to the float's own precision.
    let float = |single: f32, double: f64| from_f64(width, if width == 32 { single.into() } else { double });
    match op {
        CastOp::Trunc => Some(a.zext(width)).filter(|narrow| {
            (!flags.contains(Flags::NUW) || narrow.unsigned() == a.unsigned())
                && (!flags.contains(Flags::NSW) || narrow.signed() == a.signed())
        }),
        CastOp::ZExt | CastOp::PtrToInt | CastOp::IntToPtr | CastOp::Bitcast => Some(a.zext(width)),
        CastOp::SExt => Some(a.sext(width)),
        CastOp::FpTrunc | CastOp::FpExt => Some(from_f64(width, to_f64(a))),
        CastOp::FpToUi => {
            let whole = to_f64(a).trunc();
            (0.0..power_of_two(width)).contains(&whole).then(|| Int::new(width, whole as u128))
        }
        CastOp::FpToSi => {
            let (whole, limit) = (to_f64(a).trunc(), power_of_two(width - 1));
            (-limit..limit).contains(&whole).then(|| Int::from_signed(width, whole as i128))
        }
        CastOp::UiToFp => Some(float(a.unsigned() as f32, a.unsigned() as f64)),
        CastOp::SiToFp => Some(float(a.signed() as f32, a.signed() as f64)),
    }
}

fn power_of_two(exponent: u32) -> f64 {
    f64::from_bits(u64::from(1023 + exponent) << 52)
}

fn funnel(left: bool, high: Int, low: Int, amount: Int) -> Int {
    let width = high.width();
    match (amount.unsigned() % u128::from(width)) as u32 {
        0 if left => high,
        0 => low,
        amount => {
            let up = if left { amount } else { width - amount };
            high.with(high.unsigned() << up | low.unsigned() >> (width - up))
        }
    }
}

fn ptr_add(flags: Flags, address: Int, offset: Int) -> Option<Int> {
    let (sum, carried) = OverflowOp::UAdd.apply(address, offset);
    // Adding a negative offset carries unless it goes below zero.
    let wrapped = carried != offset.is_negative();
    let poison =
        flags.contains(Flags::NUW) && carried || flags.intersects(Flags::NSW | Flags::INBOUNDS) && wrapped;
    (!poison).then_some(sum)
}

/// `f64` has more than twice the precision of `f32`, so rounding these through it is exact.
fn float_binary(op: BinOp, a: Int, b: Int) -> Int {
    let (x, y) = (to_f64(a), to_f64(b));
    let result = match op {
        BinOp::FAdd => x + y,
        BinOp::FSub => x - y,
        BinOp::FMul => x * y,
        BinOp::FDiv => x / y,
        _ => x % y,
    };
    from_f64(a.width(), result)
}

fn to_f64(bits: Int) -> f64 {
    if bits.width() == 32 {
        f32::from_bits(bits.unsigned() as u32).into()
    } else {
        f64::from_bits(bits.unsigned() as u64)
    }
}

/// Every NaN that arithmetic yields is the one quiet NaN, so that operand order does not show.
fn from_f64(width: u32, number: f64) -> Int {
    let bits = match (width, number.is_nan()) {
        (32, true) => 0x7fc0_0000,
        (32, false) => (number as f32).to_bits().into(),
        (_, true) => 0x7ff8 << 48,
        (_, false) => number.to_bits().into(),
    };
    Int::new(width, bits)
}
