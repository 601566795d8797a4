//! What a short look at a value's definition shows: its known bits, and whether it can be null or poison.

use loopwright_ir::{
    BinOp, CastOp, Constant, Flags, Function, Globals, Inst, Int, IntPred, Op, Traits, UnOp, Value, ValueDef,
};
use smallvec::{SmallVec, smallvec};

/// How many definitions deep the analyses look.
const DEPTH: u32 = 4;
/// How many pointers are looked at for where one comes from.
const MAX_ORIGINS: usize = 12;

/// The bits of an integer that are known, unless it is poison.
#[derive(Clone, Copy, Debug)]
pub struct Bits {
    pub zeros: Int,
    pub ones: Int,
}

impl Bits {
    /// The known bits of the integer `value`.
    pub fn of(func: &Function, value: Value) -> Self {
        Self::within(func, value, DEPTH)
    }

    fn within(func: &Function, value: Value, depth: u32) -> Self {
        if let Some(int) = func.as_int(value) {
            return Self { zeros: !int, ones: int };
        }
        let width = func.ty(value).int_width().unwrap_or(128);
        let none = Int::new(width, 0);
        let only_zeros = |zeros: Int| Self { zeros, ones: none };
        let low = |count: u32| none.with(1u128.checked_shl(count).unwrap_or(0).wrapping_sub(1));
        let high = |count: u32| !low(width.saturating_sub(count));
        let Some((op, args)) = func.def_op(value).filter(|_| depth > 0) else { return only_zeros(none) };
        let flags = func.def_inst(value).map(|inst| func.flags(inst)).unwrap_or_default();
        let arg = |index: usize| Self::within(func, args[index], depth - 1);
        let map = |bits: Self, f: &dyn Fn(Int) -> Int| Self { zeros: f(bits.zeros), ones: f(bits.ones) };
        match op {
            Op::Cast(CastOp::ZExt) => {
                let narrow = arg(0);
                let zeros = if flags.contains(Flags::NNEG) {
                    narrow.zeros | Int::signed_min(narrow.zeros.width())
                } else {
                    narrow.zeros
                };
                Self { zeros: !(!zeros).zext(width), ones: (narrow.ones & !zeros).zext(width) }
            }
            Op::Cast(CastOp::SExt | CastOp::Trunc) => map(arg(0), &|bits| bits.sext(width)),
            Op::Select => arg(1).common(arg(2)),
            Op::Unary(UnOp::Ctpop | UnOp::Ctlz | UnOp::Cttz) => only_zeros(!low(width.ilog2() + 1)),
            Op::Binary(kind @ (BinOp::Shl | BinOp::LShr | BinOp::AShr)) => {
                let Some(amount) = func.as_int(args[1]).map(Int::unsigned).filter(|&n| n < width.into())
                else {
                    return only_zeros(none);
                };
                let (moved, vacated) = match kind {
                    BinOp::Shl => {
                        (map(arg(0), &|bits| bits.with(bits.unsigned() << amount)), low(amount as u32))
                    }
                    BinOp::LShr => {
                        (map(arg(0), &|bits| bits.with(bits.unsigned() >> amount)), high(amount as u32))
                    }
                    _ => (map(arg(0), &|bits| bits.with((bits.signed() >> amount) as u128)), none),
                };
                Self { zeros: moved.zeros | vacated, ..moved }
            }
            Op::Binary(kind) if !kind.is_float() => {
                let (a, b) = (arg(0), arg(1));
                let (lead_a, lead_b) = (a.max().leading_zeros(), b.max().leading_zeros());
                let (trail_a, trail_b) = (a.max().trailing_zeros(), b.max().trailing_zeros());
                let sign = high((flags.contains(Flags::NSW) && lead_a > 0 && lead_b > 0).into());
                match kind {
                    BinOp::And => Self { zeros: a.zeros | b.zeros, ones: a.ones & b.ones },
                    BinOp::Or => Self { zeros: a.zeros & b.zeros, ones: a.ones | b.ones },
                    BinOp::Xor => Self {
                        zeros: a.zeros & b.zeros | a.ones & b.ones,
                        ones: a.zeros & b.ones | a.ones & b.zeros,
                    },
                    BinOp::Add => only_zeros(
                        low(trail_a.min(trail_b)) | high(lead_a.min(lead_b).saturating_sub(1)) | sign,
                    ),
                    BinOp::Sub => only_zeros(low(trail_a.min(trail_b))),
                    BinOp::Mul => only_zeros(
                        low(trail_a + trail_b) | high((lead_a + lead_b).saturating_sub(width)) | sign,
                    ),
                    BinOp::UDiv | BinOp::USubSat => only_zeros(high(lead_a)),
                    BinOp::URem | BinOp::UMin => only_zeros(high(lead_a.max(lead_b))),
                    BinOp::SMax if (lead_a == 0) != (lead_b == 0) => only_zeros(high(1)),
                    BinOp::UMax | BinOp::SMin | BinOp::SMax => a.common(b),
                    _ => only_zeros(none),
                }
            }
            _ => only_zeros(none),
        }
    }

    fn common(self, other: Self) -> Self {
        Self { zeros: self.zeros & other.zeros, ones: self.ones & other.ones }
    }

    /// The greatest unsigned value.
    pub fn max(self) -> Int {
        !self.zeros
    }

    pub fn is_non_negative(self) -> bool {
        self.zeros.is_negative()
    }

    /// The least and the greatest value, with or without a sign.
    fn bounds(self, signed: bool) -> (Int, Int) {
        let sign = Int::signed_min(self.zeros.width());
        let open_sign = if signed { sign & !self.zeros & !self.ones } else { sign.with(0) };
        (self.ones | open_sign, self.max() & !open_sign)
    }

    /// The outcome of a comparison, if the bits decide it.
    pub fn compare(self, pred: IntPred, other: Self) -> Option<bool> {
        if pred.is_equality() {
            let differ = !(self.zeros & other.ones | self.ones & other.zeros).is_zero();
            return differ.then_some(pred == IntPred::Ne);
        }
        let ((least, most), (other_least, other_most)) =
            (self.bounds(pred.is_signed()), other.bounds(pred.is_signed()));
        let outcome = pred.holds(most, other_least);
        (outcome == pred.holds(least, other_most)).then_some(outcome)
    }
}

/// Whether `pointer` is poison or not null: on every way, it starts from one with that promise and never wraps.
pub fn is_nonnull(func: &Function, globals: &Globals, pointer: Value) -> bool {
    let mut keeps_clear = Flags::NUW;
    keeps_clear.set(Flags::INBOUNDS, !globals.traits(func).contains(Traits::NULL_IS_VALID));
    let (mut origins, mut next): (SmallVec<[Value; MAX_ORIGINS]>, _) = (smallvec![pointer], 0);
    while let Some(&origin) = origins.get(next) {
        next += 1;
        let earlier: SmallVec<[Value; 2]> = match (func.def(origin), func.def_op(origin)) {
            _ if globals.attributes(func, origin).is_some_and(|promise| promise.nonnull) => continue,
            (ValueDef::Result(inst, _), Some((Op::PtrAdd, &[base, _])))
                if func.flags(inst).intersects(keeps_clear) =>
            {
                smallvec![base]
            }
            (_, Some((Op::Select, &[_, a, b]))) => smallvec![a, b],
            (ValueDef::Param(block, index), _) if (1..MAX_ORIGINS).contains(&func.incoming(block).len()) => {
                func.incoming(block).iter().map(|&edge| func.edge_args(edge)[index]).collect()
            }
            _ => return false,
        };
        for value in earlier {
            origins.extend((!origins.contains(&value)).then_some(value));
        }
        if origins.len() > MAX_ORIGINS {
            return false;
        }
    }
    true
}

/// Whether `value` is surely neither poison nor undef, so that a new branch on it needs no `freeze`.
/// With `globals`, the promises about parameters and loads count too.
pub fn is_well_defined(func: &Function, globals: Option<&Globals>, value: Value) -> bool {
    well_defined_within(func, globals, value, DEPTH)
}

fn well_defined_within(func: &Function, globals: Option<&Globals>, value: Value, depth: u32) -> bool {
    if let Some(constant) = func.as_constant(value) {
        return matches!(constant, Constant::Bits(_) | Constant::Address(_, 0));
    }
    if globals.and_then(|globals| globals.attributes(func, value)).is_some_and(|promise| promise.noundef) {
        return true;
    }
    let Some(inst) = func.def_inst(value) else { return false };
    let args = func.args(inst);
    let preserves = match func.op(inst) {
        Op::Freeze | Op::Alloca(_) | Op::WidenableCondition => return true,
        Op::Binary(BinOp::Shl | BinOp::LShr | BinOp::AShr) => {
            func.as_int(args[1]).is_some_and(|n| n.unsigned() < n.width().into())
        }
        Op::Cast(kind) => !matches!(kind, CastOp::FpToSi | CastOp::FpToUi),
        Op::Binary(_)
        | Op::Unary(_)
        | Op::ICmp(_)
        | Op::FCmp(_)
        | Op::Select
        | Op::PtrAdd
        | Op::LinearMemory
        | Op::Overflow(_) => true,
        _ => false,
    };
    preserves
        && depth > 0
        && func.promises_nothing(inst)
        && args.iter().all(|&arg| well_defined_within(func, globals, arg, depth - 1))
}

/// Whether `inst` may run where it did not before. A further instance of an alias scope only promises less.
pub fn is_harmless(func: &Function, inst: Inst) -> bool {
    func.effects(inst).is_empty() || matches!(func.op(inst), Op::DeclareScope(_))
}
