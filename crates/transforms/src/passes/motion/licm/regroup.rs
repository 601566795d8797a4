//! Regrouping: two operations that each have one invariant operand become one, and another in the preheader.
//!
//! ```text
//!   (v + a) + b     =>  v + (a + b)        likewise for any associative operation, and for `ptradd`
//!   v + a < b       =>  v < b - a          if neither side wraps
//!   v < a && v < b  =>  v < min(a, b)
//! ```
//! The new intermediate value may wrap where the old one did not, so most flags go. Later passes live on those
//! flags, so a regrouping that loses one is not worth it.

use super::Survey;
use crate::tools::body::LoopBody;
use crate::tools::fold;
use crate::tools::fold::min_or_max;
use crate::tools::known::Bits;
use loopwright_ir::{BinOp, Flags, Function, Inst, IntPred, Op, Type, Value};
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Copy)]
pub(super) struct Regrouping {
    /// How many instructions match as the loop stands. `apply` also takes those that come to match.
    pub count: usize,
    may_lose_flags: bool,
    may_move_addresses: bool,
}

/// `op` on the variant and on the result of `combine`, in place of an instruction and of `absorbed`.
struct Rewrite {
    op: Op,
    variant: Value,
    combine: Op,
    invariants: [Value; 2],
    /// For both new operations.
    flags: Flags,
    absorbed: SmallVec<[Inst; 2]>,
}

struct Matcher<'a> {
    func: &'a Function,
    body: &'a LoopBody,
    regrouping: Regrouping,
}

/// An instruction with one invariant operand.
#[derive(Clone, Copy)]
struct Half {
    inst: Inst,
    /// A comparison is turned so that the variant comes first.
    op: Op,
    variant: Value,
    invariant: Value,
    /// Whether the invariant operand comes first, and that matters.
    is_reversed: bool,
}

impl Matcher<'_> {
    fn half(&self, inst: Inst) -> Option<Half> {
        let &[a, b] = self.func.args(inst) else { return None };
        let op = self.func.op(inst);
        match (self.body.is_invariant(self.func, a), self.body.is_invariant(self.func, b), op) {
            (false, true, _) => Some(Half { inst, op, variant: a, invariant: b, is_reversed: false }),
            (true, false, Op::ICmp(pred)) => Some(Half {
                inst,
                op: Op::ICmp(pred.swapped()),
                variant: b,
                invariant: a,
                is_reversed: false,
            }),
            (true, false, _) => {
                let is_reversed = !matches!(op, Op::Binary(kind) if kind.is_commutative());
                Some(Half { inst, op, variant: b, invariant: a, is_reversed })
            }
            _ => None,
        }
    }

    /// The definition of `value`, if it would go with its one user.
    fn inner(&self, value: Value) -> Option<Half> {
        self.func.single_use(value)?;
        self.half(self.func.def_inst(value).filter(|_| !self.body.is_invariant(self.func, value))?)
    }

    fn rewrite(&self, inst: Inst) -> Option<Rewrite> {
        let func = self.func;
        let is_int =
            |value: Value, number: u128| func.as_int(value).is_some_and(|int| int.unsigned() == number);
        let bounds = match (func.op(inst), func.args(inst)) {
            (Op::Binary(kind @ (BinOp::And | BinOp::Or)), &[a, b]) => self.bounds(a, b, kind == BinOp::And),
            (Op::Select, &[a, b, otherwise]) if is_int(otherwise, 0) => self.bounds(a, b, true),
            (Op::Select, &[a, then, b]) if is_int(then, 1) => self.bounds(a, b, false),
            (Op::Binary(_) | Op::PtrAdd | Op::ICmp(_), _) => None,
            _ => return None,
        };
        bounds.or_else(|| self.chain(self.half(inst)?))
    }

    fn bounds(&self, a: Value, b: Value, both: bool) -> Option<Rewrite> {
        let (a, b) = (self.inner(a)?, self.inner(b)?);
        let Op::ICmp(pred) = a.op else { return None };
        (a.op == b.op && a.variant == b.variant && !pred.is_equality() && self.func.ty(a.variant).is_int())
            .then(|| Rewrite {
                op: a.op,
                variant: a.variant,
                combine: Op::Binary(min_or_max(pred, both)),
                invariants: [a.invariant, b.invariant],
                flags: Flags::empty(),
                absorbed: smallvec![a.inst, b.inst],
            })
    }

    fn chain(&self, outer: Half) -> Option<Rewrite> {
        use BinOp::{Add, FAdd, FMul, Sub};
        let (func, inner) = (self.func, self.inner(outer.variant)?);
        let (a, b, shared) =
            (inner.invariant, outer.invariant, func.flags(inner.inst) & func.flags(outer.inst));
        let is_non_negative = |value: Value| Bits::of(func, value).is_non_negative();
        let (op, combine, invariants, flags) =
            match (inner.op, inner.is_reversed, outer.op, outer.is_reversed) {
                (Op::Binary(kind @ (Add | Sub)), false, Op::ICmp(pred), _)
                    if self.offset_moves(inner, pred, b) =>
                {
                    let undo = Op::Binary(if kind == Add { Sub } else { Add });
                    let absorbed = smallvec![inner.inst];
                    let (variant, flags) = (inner.variant, Flags::empty());
                    return Some(Rewrite {
                        op: outer.op,
                        variant,
                        combine: undo,
                        invariants: [b, a],
                        flags,
                        absorbed,
                    });
                }
                (Op::Binary(first @ (Add | Sub)), false, Op::Binary(second @ (Add | Sub)), false) => {
                    // Without unsigned wrapping, each part of a sum is at most the whole.
                    let is_bounded = first == Add && second == Add && shared.contains(Flags::NUW);
                    let flags = if is_bounded { shared } else { Flags::empty() };
                    (inner.op, Op::Binary(if first == second { Add } else { Sub }), [a, b], flags)
                }
                (Op::Binary(kind), _, _, _) if inner.op == outer.op && kind.is_associative() => {
                    (inner.op, inner.op, [a, b], shared & Flags::DISJOINT)
                }
                (Op::Binary(FAdd | FMul), _, _, _)
                    if inner.op == outer.op && shared.contains(Flags::REASSOC | Flags::NSZ) =>
                {
                    (inner.op, inner.op, [a, b], shared - Flags::POISON)
                }
                // A constant offset is free in an address.
                _ if outer.op != Op::PtrAdd || !self.regrouping.may_move_addresses => return None,
                (Op::PtrAdd, true, _, false) if !func.is_constant(b) => {
                    let is_forward = is_non_negative(inner.variant) && is_non_negative(b);
                    (Op::PtrAdd, Op::PtrAdd, [a, b], if is_forward { shared } else { shared & Flags::NUW })
                }
                (Op::PtrAdd, false, _, false) if !func.is_constant(b) => {
                    (Op::PtrAdd, Op::Binary(Add), [a, b], shared & Flags::NUW)
                }
                (Op::Binary(Add), _, _, true) if !func.is_constant(a) => {
                    (Op::PtrAdd, Op::PtrAdd, [b, a], shared & Flags::NUW)
                }
                _ => return None,
            };
        let loses_flags = shared.intersects((Flags::NSW | Flags::NUW | Flags::INBOUNDS) - flags)
            || (outer.op == Op::PtrAdd && !flags.contains(func.flags(outer.inst)));
        (!loses_flags || self.regrouping.may_lose_flags).then(|| Rewrite {
            op,
            variant: inner.variant,
            combine,
            invariants,
            flags,
            absorbed: smallvec![inner.inst],
        })
    }

    /// Whether the offset that `sum` applies can be taken from the other side of a comparison instead.
    fn offset_moves(&self, sum: Half, pred: IntPred, bound: Value) -> bool {
        let (offset, bound) = (Bits::of(self.func, sum.invariant), Bits::of(self.func, bound));
        let (flags, adds) = (self.func.flags(sum.inst), sum.op == Op::Binary(BinOp::Add));
        let are_small = offset.is_non_negative() && bound.is_non_negative();
        match (pred.is_signed(), adds) {
            _ if pred.is_equality() => true,
            (true, true) => flags.contains(Flags::NSW) && are_small,
            (true, false) => {
                flags.contains(Flags::NSW) && are_small && !(offset.max() + bound.max()).is_negative()
            }
            (false, true) => flags.contains(Flags::NUW) && bound.compare(IntPred::Uge, offset) == Some(true),
            (false, false) => flags.contains(Flags::NUW) && are_small,
        }
    }
}

pub(super) fn plan(survey: &Survey<'_>) -> Regrouping {
    let (func, body) = (survey.view.func, survey.body);
    let regrouping = Regrouping {
        count: 0,
        may_lose_flags: survey.view.force,
        may_move_addresses: !survey.has_safepoint(),
    };
    let matcher = Matcher { func, body, regrouping };
    Regrouping {
        count: body.insts(func).filter(|&inst| matcher.rewrite(inst).is_some()).count(),
        ..regrouping
    }
}

/// Goes from definitions to uses, so that a chain of any length collapses in one walk.
pub(super) fn apply(func: &mut Function, body: &LoopBody, regrouping: Regrouping) {
    for inst in body.insts(func).collect::<Vec<_>>() {
        let Some(rewrite) = (Matcher { func, body, regrouping }).rewrite(inst) else { continue };
        let Rewrite { op, variant, combine, mut invariants, flags, absorbed } = rewrite;
        let (notes, was_select, ty) =
            (func.notes(inst).position(), func.op(inst) == Op::Select, func.ty(invariants[0]));
        let mut builder = func.at_end(body.preheader(func)).located(notes);
        if was_select {
            // The second comparison did not count when the first one decided.
            invariants[1] = builder.freeze(invariants[1]);
        }
        let combined = fold::build(&mut builder, combine, flags, &invariants, ty);
        func.set_op(inst, op);
        func.set_args(inst, &if ty == Type::Ptr { [combined, variant] } else { [variant, combined] });
        func.set_flags(inst, flags);
        *func.notes_mut(inst) = notes;
        absorbed.into_iter().for_each(|inner| func.remove_inst(inner));
    }
}
