//! Header parameters as recurrences, and what the flags on their increments promise.

use crate::{Expr, Kind, Scev, Sign};
use loopwright_ir::{BinOp, CastOp, Edge, Flags, Int, Op, OverflowOp, Value, ValueDef};
use loopwright_loops::Loop;

/// How many definitions are searched for the way from a back edge to its parameter.
const MAX_SEARCHED: u32 = 100;
/// How many definitions are followed from a value to the counter that it is derived from.
const MAX_DERIVED: u32 = 8;

bitflags::bitflags! {
    /// The ways in which a value's steps are exact until it is poison.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(crate) struct Steady: u8 {
        /// A signed value with a signed step.
        const SIGNED = 1;
        /// An unsigned value with a signed step.
        const UNSIGNED = 2;
        /// An unsigned value with an unsigned step.
        const RISING = 4;
    }
}

impl Steady {
    pub fn of(sign: Sign) -> Self {
        sign.pick(Self::UNSIGNED, Self::SIGNED)
    }
}

/// A header parameter that is an affine recurrence.
#[derive(Clone, Copy)]
pub(crate) struct Counter {
    pub lp: Loop,
    pub initial: Value,
    pub step: Expr,
    pub steady: Steady,
}

/// The search for what a back edge adds to a parameter.
struct Search<'s> {
    scev: &'s Scev<'s>,
    lp: Loop,
    param: Value,
    fuel: u32,
}

impl Search<'_> {
    /// The common distance of what these edges pass from the parameter.
    fn along(&mut self, edges: impl Iterator<Item = Edge>, index: usize) -> Option<(Expr, Steady)> {
        let mut common: Option<(Expr, Steady)> = None;
        let mut last = None;
        for edge in edges {
            let arg = self.scev.func.edge_args(edge)[index];
            if last.replace(arg) != Some(arg) {
                let (step, steady) = self.distance(arg)?;
                let (first, so_far) = common.unwrap_or((step, steady));
                common = Some((first == step).then_some((step, steady & so_far))?);
            }
        }
        common
    }

    /// `value` minus the parameter, in the parameter's width.
    fn distance(&mut self, value: Value) -> Option<(Expr, Steady)> {
        let scev = self.scev;
        let width = scev.width_of(self.param);
        if value == self.param {
            return Some((scev.constant(Int::new(width, 0)), Steady::all()));
        }
        self.fuel = self.fuel.checked_sub(1)?;
        let block = scev.func.def_block(value).filter(|&block| scev.loops.contains(self.lp, block))?;
        scev.nested(|| match (scev.func.def(value), scev.func.def_op(value)) {
            (ValueDef::Param(_, index), _) if scev.loops.loop_with_header(block).is_none() => {
                self.along(scev.func.incoming(block).iter().copied(), index)
            }
            (_, Some((Op::Cast(CastOp::Trunc | CastOp::ZExt | CastOp::SExt), &[inner])))
                if scev.width_of(value) >= width =>
            {
                Some((self.distance(inner)?.0, Steady::empty()))
            }
            (_, Some((op, &[a, b]))) => self.through(value, op, a, b),
            _ => None,
        })?
    }

    fn through(&mut self, value: Value, op: Op, a: Value, b: Value) -> Option<(Expr, Steady)> {
        let scev = self.scev;
        let flags = scev.flags_of(value);
        let subtracts = match op {
            Op::Binary(BinOp::Sub) | Op::Overflow(OverflowOp::SSub | OverflowOp::USub) => true,
            Op::Binary(BinOp::Add) | Op::Overflow(OverflowOp::SAdd | OverflowOp::UAdd) | Op::PtrAdd => false,
            Op::Binary(BinOp::Or) if flags.contains(Flags::DISJOINT) => false,
            _ => return None,
        };
        let ((before, steady), addend) = match self.distance(a) {
            Some(distance) => (distance, b),
            None if subtracts || op == Op::PtrAdd => return None,
            None => (self.distance(b)?, a),
        };
        let addend = scev.resize(scev.expr_of(addend), Sign::Unsigned, scev.width(before));
        let change = if subtracts { scev.neg(addend) } else { addend };
        let mut own = Steady::empty();
        if flags.intersects(Flags::NSW | Flags::NUW) && scev.is_invariant(addend, self.lp) {
            let (range, nsw, nuw) =
                (scev.range(addend), flags.contains(Flags::NSW), flags.contains(Flags::NUW));
            own.set(
                Steady::SIGNED,
                nsw && op != Op::PtrAdd && !(subtracts && range.min(Sign::Signed).is_signed_min()),
            );
            own.set(Steady::UNSIGNED, nsw && op == Op::PtrAdd || nuw && range.is_non_negative());
            own.set(Steady::RISING, nuw && !subtracts);
        }
        let adds_up = |kind: OverflowOp| {
            let constants = scev.as_constant(before).zip(scev.as_constant(change));
            scev.is_zero(before) || constants.is_some_and(|(a, b)| !kind.apply(a, b).1)
        };
        if !adds_up(OverflowOp::SAdd) {
            own &= Steady::RISING;
        }
        if !adds_up(OverflowOp::UAdd) {
            own -= Steady::RISING;
        }
        Some((scev.add(before, change), steady & own))
    }
}

impl Scev<'_> {
    pub(crate) fn back_edges(&self, lp: Loop) -> impl Iterator<Item = Edge> {
        let incoming = self.func.incoming(self.loops.header(lp)).iter().copied();
        incoming.filter(move |&edge| self.loops.contains(lp, self.func.source(edge)))
    }

    /// The one value that all back edges give to a header parameter.
    pub(crate) fn next_value(&self, lp: Loop, index: usize) -> Option<Value> {
        let mut args = self.back_edges(lp).map(|edge| self.func.edge_args(edge)[index]);
        args.next().filter(|&first| args.all(|arg| arg == first))
    }

    pub(crate) fn translate_header_param(&self, lp: Loop, index: usize, initial: Value) -> Option<Expr> {
        let param = self.func.params(self.loops.header(lp))[index];
        let start = Some(self.expr_of(initial)).filter(|&start| self.is_invariant(start, lp))?;
        let mut search = Search { scev: self, lp, param, fuel: MAX_SEARCHED };
        if let Some((step, steady)) = search.along(self.back_edges(lp), index) {
            if self.is_invariant(step, lp) {
                self.cache.counters.set(param, Counter { lp, initial, step, steady });
            }
            return self.is_polynomial(step, lp).then(|| self.recurrence(lp, start, step));
        }
        // It may trail another recurrence by one iteration.
        let next = self.affine(self.expr_of(self.next_value(lp, index)?), lp)?;
        // Poison in its start would last for one iteration only, and in a recurrence for all.
        let trails = self.add(start, next.step) == next.start && self.shows_unknowns_of(next.start, start);
        trails.then(|| self.recurrence(lp, start, next.step))
    }

    pub(crate) fn counter(&self, value: Value) -> Option<Counter> {
        self.loops
            .loop_with_header(self.func.def_block(value).filter(|_| self.func.def_inst(value).is_none())?)?;
        self.expr(value)?;
        self.cache.counters.get(value)
    }

    /// Once a flagged increment wraps the counter is poison for good, so until then it is a wide recurrence.
    pub(crate) fn extend_counter(&self, value: Value, sign: Sign, width: u32) -> Option<Expr> {
        let Counter { lp, initial, step, steady } = self.counter(value)?;
        let step_sign = match sign {
            _ if steady.contains(Steady::of(sign)) => Sign::Signed,
            Sign::Unsigned if steady.contains(Steady::RISING) => Sign::Unsigned,
            _ if steady.contains(Steady::SIGNED)
                && [step, self.expr_of(initial)].iter().all(|&part| self.range(part).is_non_negative()) =>
            {
                Sign::Signed
            }
            _ => return None,
        };
        let start =
            Some(self.extension(initial, sign, width)).filter(|&start| self.is_invariant(start, lp))?;
        Some(self.recurrence(lp, start, self.resize(step, step_sign, width)))
    }

    /// Whether `value`, an affine recurrence of `lp`, is poison in any iteration in which it has wrapped,
    /// provided that it is not poison in the first. This holds of the value and not of its expression.
    pub fn wraps_to_poison(&self, value: Value, lp: Loop, sign: Sign) -> bool {
        self.expr(value).is_some() && self.steadiness(value, lp).contains(Steady::of(sign))
    }

    pub(crate) fn steadiness(&self, value: Value, lp: Loop) -> Steady {
        self.derived_steadiness(value, lp, MAX_DERIVED).unwrap_or(Steady::empty())
    }

    fn derived_steadiness(&self, value: Value, lp: Loop, depth: u32) -> Option<Steady> {
        if let Some(counter) = self.counter(value) {
            return (counter.lp == lp).then_some(counter.steady);
        }
        let depth = depth.checked_sub(1)?;
        let of = |operand| self.derived_steadiness(operand, lp, depth);
        let is_fixed = |operand| self.is_invariant(self.expr_of(operand), lp);
        let only_if = |condition: bool, steady: Steady| if condition { steady } else { Steady::empty() };
        let flags = self.flags_of(value);
        let unsigned = Steady::UNSIGNED | Steady::RISING;
        let kept = only_if(flags.contains(Flags::NSW), Steady::SIGNED)
            | only_if(flags.contains(Flags::NUW), unsigned);
        Some(match (self.func.def_op(value).map(|(op, _)| op), &self.inputs(value)[..]) {
            (None, &[only]) if self.loops.loop_with_header(self.func.def_block(value)?).is_none() => {
                of(only)?
            }
            (Some(Op::Binary(BinOp::Add | BinOp::Sub | BinOp::Or)), &[a, b]) if is_fixed(b) => of(a)? & kept,
            (Some(Op::Binary(BinOp::Add)), &[a, b]) if is_fixed(a) => of(b)? & kept,
            (Some(Op::PtrAdd), &[a, b]) if is_fixed(b) => only_if(!kept.is_empty(), of(a)? & unsigned),
            (Some(Op::PtrAdd), &[a, b]) if is_fixed(a) => {
                only_if((of(b)? & kept).contains(Steady::SIGNED), Steady::UNSIGNED)
            }
            (Some(Op::Cast(CastOp::SExt)), &[a]) => of(a)? & Steady::SIGNED,
            (Some(Op::Cast(CastOp::ZExt)), &[a]) => {
                let enough = unsigned | only_if(flags.contains(Flags::NNEG), Steady::SIGNED);
                only_if(of(a)?.intersects(enough), Steady::SIGNED | Steady::UNSIGNED)
            }
            (Some(Op::Binary(op @ (BinOp::Mul | BinOp::Shl))), &[a, b]) => {
                let number = self.func.as_int(b)?.signed();
                let factor =
                    if op == BinOp::Mul { number } else { 1i128.checked_shl(number.try_into().ok()?)? };
                let step =
                    |value| Some(self.as_constant(self.affine(self.expr_of(value), lp)?.step)?.signed());
                let is_exact = factor > 0 && step(a)?.checked_mul(factor) == step(value);
                only_if(is_exact, of(a)? & kept & !Steady::RISING)
            }
            _ => return None,
        })
    }

    /// Whether `expr` is a counter that turns to poison when it wraps, and the loop would then trip over it.
    pub(crate) fn wrapping_is_undefined(&self, expr: Expr, sign: Sign) -> bool {
        let Kind::Recurrence { lp, step, .. } = self.kind(expr) else { return false };
        let (func, header) = (self.func, self.loops.header(lp));
        let is_undefined_for = |(index, &param): (usize, &Value)| {
            let is_candidate = func.ty(param).bits(func.pointer_bits()) == Some(self.width(expr));
            let flagged =
                self.next_value(lp, index).filter(|&next| is_candidate && !self.flags_of(next).is_empty());
            let Some((next, counter)) = flagged.and_then(|next| Some((next, self.counter(param)?))) else {
                return false;
            };
            let is = |value| self.address(self.expr_of(value)) == self.address(expr);
            counter.step == step
                && counter.steady.contains(Steady::of(sign))
                && if is(param) {
                    self.back_edges(lp).all(|edge| self.is_tested(next, edge))
                        || self.is_always_tested(param, lp)
                } else {
                    is(next) && self.is_always_tested(next, lp)
                }
        };
        func.params(header).iter().enumerate().take(16).any(is_undefined_for)
    }
}
