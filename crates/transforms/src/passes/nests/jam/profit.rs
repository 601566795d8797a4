//! Chooses the factor: the greatest whose registers suffice, if it saves accesses or overlaps slow chains.

use super::super::Reason;
use super::super::nest::{Nest, Place};
use super::super::values::{CarriedScalar, Slice, body_operands};
use super::sharing::{Accesses, Fate, Register, Sharing};
use crate::driver::LoopView;
use loopwright_ir::{BinOp, Function, Op, Type, Value};
use loopwright_scev::Expr;
use rustc_hash::FxHashSet;

/// Beyond this factor there is little left to share.
const REUSE_FACTOR: usize = 4;

pub fn choose_factor(
    view: &LoopView<'_>,
    nest: &Nest,
    accesses: &Accesses<'_>,
    limit: usize,
    trips: Option<usize>,
) -> Result<usize, Reason> {
    if view.scev.max_count(nest.innermost().lp).is_some_and(|last| last < view.target.min_inner_backedges()) {
        return Err(Reason::FewTrips);
    }
    let has_chain = has_slow_chain(view.func, nest, accesses);
    let most = (if has_chain { view.target.independent_chains() } else { REUSE_FACTOR }).min(limit);
    let is_worthwhile = |&factor: &usize| {
        let sharing = accesses.share(factor);
        let kept = sharing.fates.iter().filter(|&&fate| fate == Fate::Kept).count();
        let saves = !sharing.fates.is_empty() && 5 * kept <= 4 * sharing.fates.len();
        (has_chain || saves) && fits_registers(view, nest, accesses, &sharing, factor)
    };
    let is_round = |&factor: &usize| factor.is_power_of_two() || trips == Some(factor);
    let is_small = |&factor: &usize| factor * nest.innermost().body.cost <= view.target.jammed_cost();
    (2..=most).rev().filter(is_round).filter(is_small).find(is_worthwhile).ok_or(Reason::NoReuse)
}

/// Whether each inner iteration waits several cycles for the one before, and the copies would not wait for
/// each other. Branches would be mispredicted no less often in the copies, so their latency is not hidden.
fn has_slow_chain(func: &Function, nest: &Nest, accesses: &Accesses<'_>) -> bool {
    let is_slow = |value: Value| {
        func.ty(value).is_float() || matches!(func.def_op(value), Some((Op::Binary(BinOp::Mul), _)))
    };
    let mut carried = nest.innermost().params.iter().filter(|param| param.step.is_none());
    let is_updated =
        |register: &&Register| register.last_store.is_some() && !accesses.of(register.first).is_store;
    let written = |factor| accesses.share(factor).registers.iter().filter(is_updated).count();
    !accesses.list.is_empty()
        && (carried.any(|param| CarriedScalar::of(nest, param).depth > 0 && is_slow(param.next))
            || written(2) > written(1))
}

fn fits_registers(
    view: &LoopView<'_>,
    nest: &Nest,
    accesses: &Accesses<'_>,
    sharing: &Sharing<Expr>,
    factor: usize,
) -> bool {
    let func = view.func;
    let mut needed = [view.target.reserved_registers(); 2];
    let mut count = |ty: Type, copies: usize| needed[usize::from(!ty.is_int() && ty != Type::Ptr)] += copies;
    for param in nest.innermost().params.iter().filter(|param| param.step.is_none()) {
        count(func.ty(param.value), factor);
    }
    // A place that is only written holds a value that has a register already.
    for first in
        sharing.registers.iter().map(|register| accesses.of(register.first)).filter(|first| !first.is_store)
    {
        count(first.ty, 1);
    }
    count(Type::Ptr, sharing.streams.iter().filter(|stream| !view.scev.is_zero(stream.inner)).count());
    // What only addresses are computed from gives way to the streams.
    let operands: FxHashSet<Value> = body_operands(func, nest).into_iter().collect();
    for value in operands.into_iter().filter(|&value| !func.is_constant(value)) {
        let is_loaded =
            |&inst: &_| nest.place(inst) == Some(Place::Fore(0)) && matches!(func.op(inst), Op::Load(_));
        if func.ty(value).is_float() || Slice::of(func, nest, [value]).insts.iter().any(is_loaded) {
            count(func.ty(value), if nest.is_invariant(func, nest.source(value)) { 1 } else { factor });
        }
    }
    let available = |default: u32| view.args.number("registers").unwrap_or(default) as usize;
    needed[0] <= available(view.target.int_registers) && needed[1] <= available(view.target.float_registers)
}
