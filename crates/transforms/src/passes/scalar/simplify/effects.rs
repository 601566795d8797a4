//! Instructions that turn out to be simpler than they look, but have effects or several results, or need the module's promises.

use super::algebra::negated;
use crate::tools::fold::build;
use crate::tools::known::{Bits, is_nonnull};
use loopwright_ir::{
    Callable, Constant, Effects, Flags, Function, Globals, Inst, IntPred, Op, OverflowOp, Traits, Type, Value,
};

pub fn simplify(func: &mut Function, globals: &Globals, inst: Inst) {
    let is = |value: Value, truth: bool| func.as_int(value) == Some(truth.into());
    let is_plain = !func.flags(inst).contains(Flags::VOLATILE);
    match (func.op(inst), func.args(inst)) {
        (Op::Assume | Op::Guard(_), &[condition, ..]) if is(condition, true) => func.remove_inst(inst),
        (Op::TrapIf(_), &[condition]) if is(condition, false) => func.remove_inst(inst),
        (Op::MemCopy | Op::MemMove | Op::MemSet, &[_, _, length])
            if is_plain && func.as_int(length).is_some_and(|n| n.is_zero()) =>
        {
            func.remove_inst(inst);
        }
        (Op::Call(effects), _) => {
            let refined = call_effects(func, globals, inst, effects);
            if refined != effects {
                func.set_op(inst, Op::Call(refined));
            }
        }
        (Op::Load(access), &[address]) if is_plain => {
            let ty = func.ty(func.result(inst));
            if let Some(constant) =
                func.as_constant(address).and_then(|at| constant_memory(globals, at, access.size(), ty))
            {
                let value = func.constant(ty, constant);
                func.replace_inst(inst, value);
            }
        }
        (Op::ICmp(pred), &[pointer, other])
            if pred.is_equality()
                && func.ty(pointer) == Type::Ptr
                && func.as_constant(other) == Some(Constant::Bits(0))
                && is_nonnull(func, globals, pointer) =>
        {
            let outcome = func.int_constant(pred == IntPred::Ne);
            func.replace_inst(inst, outcome);
        }
        (Op::Overflow(kind), &[a, b]) => overflow(func, inst, kind, a, b),
        _ => {}
    }
}

/// The effects of a call, less those that its callee is known not to have.
pub fn call_effects(func: &Function, globals: &Globals, call: Inst, effects: Effects) -> Effects {
    // Operands that a bridge has added, and the copies of `byval` arguments, are read by the call itself.
    let is_plain = !func.flags(call).contains(Flags::NO_INLINE) && !effects.contains(Effects::SAFEPOINT);
    let callee = func.callee(call).and_then(|symbol| globals[symbol].callable());
    let may_copy =
        |callee: &Callable| callee.traits.contains(Traits::VARIADIC) || callee.copies_an_argument();
    let Some(callee) = callee.filter(|callee| is_plain && !may_copy(callee)) else {
        return effects;
    };
    let mut possible = callee.effects | !Effects::UNKNOWN_CALL | Effects::MAY_BE_UNDEFINED;
    for (other, args) in
        [(Effects::READS_OTHER, Effects::READS_ARGS), (Effects::WRITES_OTHER, Effects::WRITES_ARGS)]
    {
        possible.set(args, possible.intersects(other | args));
    }
    effects & possible
}

/// What a load from a constant global yields.
fn constant_memory(globals: &Globals, address: Constant, size: u32, ty: Type) -> Option<Constant> {
    let Constant::Address(symbol, offset) = address else { return None };
    let (data, initializer) = (globals[symbol].data()?, globals[symbol].fixed_contents()?);
    let start = u64::try_from(offset).ok()?;
    let end = start.checked_add(size.into()).filter(|&end| end <= data.size)?;
    let pointer_bytes = u64::from(globals.pointer_bits() / 8);
    let next_pointer = initializer
        .pointers
        .get(initializer.pointers.partition_point(|&(at, ..)| at + pointer_bytes <= start));
    if let Some(&(at, target, addend)) = next_pointer.filter(|&&(at, ..)| at < end) {
        return (at == start && ty == Type::Ptr).then_some(Constant::Address(target, addend));
    }
    if ty.bits(globals.pointer_bits())? != 8 * size {
        return None;
    }
    let byte = |at: u64| initializer.bytes.get(at as usize).copied().unwrap_or(0);
    let append = |bits: u128, at: u64| bits << 8 | u128::from(byte(at));
    let bits = if globals.is_big_endian() {
        (start..end).fold(0, append)
    } else {
        (start..end).rev().fold(0, append)
    };
    (ty != Type::Ptr || bits == 0).then_some(Constant::Bits(bits))
}

/// An overflow operation becomes a plain one if its flag is known or unused.
fn overflow(func: &mut Function, inst: Inst, kind: OverflowOp, a: Value, b: Value) {
    let Some((wrapped, flag)) = func.results(inst).next().zip(func.results(inst).last()) else { return };
    let never = matches!(kind, OverflowOp::UAdd | OverflowOp::UMul)
        && !kind.apply(Bits::of(func, a).max(), Bits::of(func, b).max()).1
        || is_assumed_false(func, inst, flag);
    let known =
        func.as_int(a).zip(func.as_int(b)).map(|(a, b)| kind.apply(a, b).1).or(never.then_some(false));
    if known.is_some() || !func.is_used(flag) {
        let (ty, (op, no_wrap)) = (func.ty(a), kind.parts());
        let plain = build(
            &mut func.before(inst),
            Op::Binary(op),
            if never { no_wrap } else { Flags::empty() },
            &[a, b],
            ty,
        );
        if let Some(overflowed) = known {
            let overflowed = func.int_constant(overflowed);
            func.replace_uses(flag, overflowed);
        }
        func.replace_uses(wrapped, plain);
        func.remove_inst(inst);
    }
}

/// Whether the two instructions after `inst` assume that its result `flag` is false, as Rust's signed ranges do.
fn is_assumed_false(func: &Function, inst: Inst, flag: Value) -> bool {
    let assumption = func
        .next_inst(inst)
        .filter(|&next| func.effects(next).is_empty())
        .and_then(|next| func.next_inst(next));
    assumption
        .is_some_and(|inst| func.op(inst) == Op::Assume && negated(func, func.args(inst)[0]) == Some(flag))
}
