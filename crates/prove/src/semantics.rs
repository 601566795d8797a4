//! The symbolic twin of [`loopwright_ir::semantics`], which [`table`](crate::table) holds against it.
//!
//! It has every operation of that table but `frem`, which SMT-LIB lacks, and `freeze`, whose choice is the caller's.

use crate::smt::{Formulas, Term};
use loopwright_ir::{BinOp, CastOp, Flags, FloatPred, Int, IntPred, Op, OverflowOp, Type, UnOp};

/// An integer, a float or an address. Its bits mean nothing if it is poison.
#[derive(Clone, Copy)]
pub struct Scalar<'f> {
    pub bits: Term<'f>,
    pub poison: Term<'f>,
}

impl<'f> Scalar<'f> {
    pub fn defined(bits: Term<'f>) -> Self {
        Self { bits, poison: bits.formulas.truth(false) }
    }

    /// Any value, or poison.
    pub fn variable(formulas: &'f Formulas, width: u32) -> Self {
        Self { bits: formulas.variable(width), poison: formulas.truth_variable() }
    }

    pub fn choose(condition: Term<'f>, a: Self, b: Self) -> Self {
        Self { bits: condition.choose(a.bits, b.bits), poison: condition.choose(a.poison, b.poison) }
    }

    /// Whether `other` may take its place.
    pub fn is_refined_by(self, other: Self) -> Term<'f> {
        self.poison | !other.poison & self.bits.equals(other.bits)
    }
}

/// What an operation does. The results count only if it is neither undefined nor traps.
pub struct Outcome<'f> {
    pub results: Vec<Scalar<'f>>,
    pub undefined: Term<'f>,
    pub traps: Term<'f>,
}

/// The flags of one operation, and the conditions under which its result is poison.
struct Promises<'f> {
    flags: Flags,
    poison: Term<'f>,
}

impl<'f> Promises<'f> {
    fn broken_if(&mut self, flags: Flags, condition: Term<'f>) {
        if self.flags.intersects(flags) {
            self.poison = self.poison | condition;
        }
    }

    fn check_float(&mut self, ty: Type, bits: Term<'f>) {
        if ty.is_float() {
            self.broken_if(Flags::NNAN, bits.formulas.apply("fp.isNaN", &[float(bits)]));
            self.broken_if(Flags::NINF, bits.formulas.apply("fp.isInfinite", &[float(bits)]));
        }
    }
}

/// Computes `op` from a first operand of type `operand` to a first result of type `result`.
pub fn evaluate<'f>(
    op: Op,
    flags: Flags,
    [operand, result]: [Type; 2],
    pointer_bits: u32,
    args: &[Scalar<'f>],
) -> Option<Outcome<'f>> {
    let formulas = args.first()?.bits.formulas;
    let mut outcome =
        Outcome { results: Vec::new(), undefined: formulas.truth(false), traps: formulas.truth(false) };
    let promises = &mut Promises { flags, poison: formulas.any(args.iter().map(|arg| arg.poison)) };
    let inputs: Vec<Term<'f>> = args.iter().map(|arg| arg.bits).collect();
    inputs.iter().for_each(|&bits| promises.check_float(operand, bits));
    let bits = match (op, &inputs[..]) {
        (Op::Hide, &[a]) => a,
        (Op::Select, &[condition, ..]) => {
            let chosen = Scalar::choose(condition.is_set(), args[1], args[2]);
            promises.poison = args[0].poison | chosen.poison;
            chosen.bits
        }
        (Op::Binary(kind), &[_, _]) if kind.is_division() => {
            divide(kind, promises, args[0], args[1], &mut outcome)
        }
        (Op::Binary(kind), &[a, b]) => binary(kind, promises, a, b)?,
        (Op::Unary(kind), &[a]) => unary(kind, promises, a)?,
        (Op::Cast(kind), &[a]) => cast(kind, promises, a, result.bits(pointer_bits)?)?,
        (Op::ICmp(pred), &[a, b]) => {
            promises.broken_if(Flags::SAMESIGN, a.is_negative() ^ b.is_negative());
            a.compare(pred, b).to_bit()
        }
        (Op::FCmp(pred), &[a, b]) => compare_floats(pred, a, b).to_bit(),
        (Op::Overflow(kind), &[a, b]) => {
            let (wrapped, overflowed) = overflow(kind, a, b);
            outcome.results.push(Scalar { bits: overflowed.to_bit(), poison: promises.poison });
            wrapped
        }
        (Op::FunnelLeft | Op::FunnelRight, &[high, low, amount]) => {
            let width = amount.with(amount.width().into());
            let amount = amount.binary("bvurem", width);
            // A shift by the width gives zero here.
            let up = if op == Op::FunnelLeft { amount } else { width - amount };
            high.binary("bvshl", up) | low.binary("bvlshr", width - up)
        }
        (Op::MulAdd, &[a, b, c]) => rounded("fp.add RNE", &[rounded("fp.mul RNE", &[a, b]), c]),
        (Op::PtrAdd, &[address, offset]) => {
            let (sum, carried) = overflow(OverflowOp::UAdd, address, offset);
            promises.broken_if(Flags::NUW, carried);
            promises.broken_if(Flags::NSW | Flags::INBOUNDS, carried ^ offset.is_negative());
            sum
        }
        _ => return None,
    };
    promises.check_float(result, bits);
    outcome.results.insert(0, Scalar { bits, poison: promises.poison });
    Some(outcome)
}

/// The wrapped result, and whether it differs from the true one.
fn overflow<'f>(op: OverflowOp, a: Term<'f>, b: Term<'f>) -> (Term<'f>, Term<'f>) {
    let (function, wide) = match op.parts().0 {
        BinOp::Add => ("bvadd", a.width() + 2),
        BinOp::Sub => ("bvsub", a.width() + 2),
        _ => ("bvmul", 2 * a.width() + 2),
    };
    let extend = |bits: Term<'f>| bits.resize(wide, op.parts().1 == Flags::NSW);
    let wrapped = a.binary(function, b);
    (wrapped, !extend(wrapped).equals(extend(a).binary(function, extend(b))))
}

fn least(like: Term<'_>) -> Term<'_> {
    like.formulas.number(Int::signed_min(like.width()))
}

fn divide<'f>(
    op: BinOp,
    promises: &mut Promises<'f>,
    a: Scalar<'f>,
    b: Scalar<'f>,
    outcome: &mut Outcome<'f>,
) -> Term<'f> {
    let (signed, traps) = (matches!(op, BinOp::SDiv | BinOp::SRem), promises.flags.contains(Flags::TRAPS));
    let mut fails = b.bits.is_zero();
    let mut is_unsure = b.poison;
    if signed && !(traps && op == BinOp::SRem) {
        let negates = b.bits.equals(b.bits.with(-1));
        (fails, is_unsure) = (fails | negates & a.bits.equals(least(a.bits)), is_unsure | negates & a.poison);
    }
    if traps {
        (outcome.undefined, outcome.traps) = (is_unsure, !is_unsure & fails);
    } else {
        outcome.undefined = is_unsure | fails;
    }
    let functions = if signed { ["bvsdiv", "bvsrem"] } else { ["bvudiv", "bvurem"] };
    let [quotient, remainder] = functions.map(|function| a.bits.binary(function, b.bits));
    promises.broken_if(Flags::EXACT, !remainder.is_zero());
    if matches!(op, BinOp::UDiv | BinOp::SDiv) { quotient } else { remainder }
}

fn binary<'f>(op: BinOp, promises: &mut Promises<'f>, a: Term<'f>, b: Term<'f>) -> Option<Term<'f>> {
    let first_if = |pred| a.compare(pred, b).choose(a, b);
    if matches!(op, BinOp::Shl | BinOp::LShr | BinOp::AShr) {
        promises.poison = promises.poison | b.compare(IntPred::Uge, b.with(b.width().into()));
    }
    Some(match op {
        BinOp::Add | BinOp::Sub | BinOp::Mul => {
            let kinds = OverflowOp::ALL.iter().filter(|kind| kind.parts().0 == op);
            kinds.fold(a, |_, &kind| {
                let (wrapped, overflowed) = overflow(kind, a, b);
                promises.broken_if(kind.parts().1, overflowed);
                wrapped
            })
        }
        BinOp::And => a & b,
        BinOp::Or => {
            promises.broken_if(Flags::DISJOINT, !(a & b).is_zero());
            a | b
        }
        BinOp::Xor => a ^ b,
        BinOp::Shl => {
            let result = a.binary("bvshl", b);
            promises.broken_if(Flags::NUW, !result.binary("bvlshr", b).equals(a));
            promises.broken_if(Flags::NSW, !result.binary("bvashr", b).equals(a));
            result
        }
        BinOp::LShr | BinOp::AShr => {
            let result = a.binary(if op == BinOp::LShr { "bvlshr" } else { "bvashr" }, b);
            promises.broken_if(Flags::EXACT, !result.binary("bvshl", b).equals(a));
            result
        }
        BinOp::UMin => first_if(IntPred::Ult),
        BinOp::UMax => first_if(IntPred::Ugt),
        BinOp::SMin => first_if(IntPred::Slt),
        BinOp::SMax => first_if(IntPred::Sgt),
        BinOp::UAddSat => overflow(OverflowOp::UAdd, a, b).1.choose(a.with(-1), a + b),
        BinOp::USubSat => a.compare(IntPred::Ult, b).choose(a.with(0), a - b),
        BinOp::FAdd => rounded("fp.add RNE", &[a, b]),
        BinOp::FSub => rounded("fp.sub RNE", &[a, b]),
        BinOp::FMul => rounded("fp.mul RNE", &[a, b]),
        BinOp::FDiv => rounded("fp.div RNE", &[a, b]),
        _ => return None,
    })
}

fn unary<'f>(op: UnOp, promises: &mut Promises<'f>, a: Term<'f>) -> Option<Term<'f>> {
    let width = i128::from(a.width());
    let field = |at: i128, bits: u32| a.binary("bvlshr", a.with(at)).resize(bits, false);
    Some(match op {
        UnOp::Abs => {
            promises.broken_if(Flags::NSW, a.equals(least(a)));
            a.is_negative().choose(a.with(0) - a, a)
        }
        UnOp::Ctpop => (0..width).fold(a.with(0), |sum, at| sum + field(at, 1).resize(a.width(), false)),
        UnOp::Ctlz | UnOp::Cttz => {
            promises.broken_if(Flags::NONZERO, a.is_zero());
            (0..width).rev().fold(a.with(width), |further, count| {
                let at = if op == UnOp::Cttz { count } else { width - 1 - count };
                field(at, 1).is_set().choose(a.with(count), further)
            })
        }
        UnOp::Bswap => (0..width).step_by(8).fold(a.with(0), |swapped, at| {
            swapped.binary("bvshl", a.with(8)) | field(at, 8).resize(a.width(), false)
        }),
        UnOp::FNeg => a ^ least(a),
        UnOp::FAbs => a & !least(a),
        UnOp::Sqrt => rounded("fp.sqrt RNE", &[a]),
        _ => return None,
    })
}

fn cast<'f>(op: CastOp, promises: &mut Promises<'f>, a: Term<'f>, width: u32) -> Option<Term<'f>> {
    let formulas = a.formulas;
    let convert = |functions: [&'static str; 2], from| {
        float_bits(formulas.apply(functions[usize::from(width == 64)], &[from]), width)
    };
    let to_float = ["(_ to_fp 8 24) RNE", "(_ to_fp 11 53) RNE"];
    promises.broken_if(Flags::NNEG, a.is_negative());
    Some(match op {
        CastOp::Trunc => {
            let narrow = a.resize(width, false);
            promises.broken_if(Flags::NUW, !narrow.resize(a.width(), false).equals(a));
            promises.broken_if(Flags::NSW, !narrow.resize(a.width(), true).equals(a));
            narrow
        }
        CastOp::ZExt | CastOp::PtrToInt | CastOp::IntToPtr | CastOp::Bitcast => a.resize(width, false),
        CastOp::SExt => a.resize(width, true),
        CastOp::FpTrunc | CastOp::FpExt => convert(to_float, float(a)),
        CastOp::SiToFp => convert(to_float, a),
        CastOp::UiToFp => convert(to_float, a.resize(a.width() + 1, false)),
        CastOp::FpToUi | CastOp::FpToSi => {
            // What is below 2^129 converts exactly, and then it shows whether it fits.
            let double = formulas.apply(to_float[1], &[float(a)]);
            let limit = float(formulas.number(Int::new(64, 2f64.powi(129).to_bits().into())));
            let is_small = formulas.apply("fp.lt", &[formulas.apply("fp.abs", &[double]), limit]);
            let whole = formulas.bits("(_ fp.to_sbv 131) RTZ", &[double], 131);
            let narrow = whole.resize(width, false);
            promises.poison =
                promises.poison | !(is_small & narrow.resize(131, op == CastOp::FpToSi).equals(whole));
            narrow
        }
        _ => return None,
    })
}

fn float(bits: Term<'_>) -> Term<'_> {
    bits.formulas.apply(if bits.width() == 32 { "(_ to_fp 8 24)" } else { "(_ to_fp 11 53)" }, &[bits])
}

/// Every NaN that arithmetic yields is the one quiet NaN.
fn float_bits(number: Term<'_>, width: u32) -> Term<'_> {
    let formulas = number.formulas;
    let nan = formulas.number(Int::new(width, if width == 32 { 0x7fc0_0000 } else { 0x7ff8 << 48 }));
    formulas.apply("fp.isNaN", &[number]).choose(nan, formulas.bits("fp.to_ieee_bv", &[number], width))
}

fn rounded<'f>(function: &'static str, args: &[Term<'f>]) -> Term<'f> {
    let floats: Vec<Term<'f>> = args.iter().copied().map(float).collect();
    float_bits(args[0].formulas.apply(function, &floats), args[0].width())
}

fn compare_floats<'f>(pred: FloatPred, a: Term<'f>, b: Term<'f>) -> Term<'f> {
    let [equal, greater, less] =
        ["fp.eq", "fp.gt", "fp.lt"].map(|order| a.formulas.apply(order, &[float(a), float(b)]));
    let outcomes = [(equal, 0.0), (greater, -1.0), (less, 1.0), (!(equal | greater | less), f64::NAN)];
    a.formulas
        .any(outcomes.into_iter().filter(|&(_, right)| pred.holds(0.0, right)).map(|(outcome, _)| outcome))
}
