//! Takes away the liberties that would let two copies of a computation differ without a fault.
//!
//! A correct program may store or pass poison and undef, and each copy may then turn out differently. Every
//! edit here picks one of the behaviours that the program already allowed.

use super::hide::Hider;
use crate::tools::promises::drop_promises;
use loopwright_ir::{BinOp, Builder, Constant, Flags, Function, Globals, Inst, Op, Type, Value};

/// `value`, or a definite stand-in if it is a constant that may be or hold poison or undef.
pub(super) fn constant(at: &mut Builder<'_>, hider: &mut Hider<'_>, value: Value) -> Value {
    let func = at.func();
    match func.as_constant(value) {
        Some(Constant::Poison | Constant::Undef) => func.constant(func.ty(value), Constant::Bits(0)),
        Some(Constant::Opaque(_)) => hider.pin(at, value),
        _ => value,
    }
}

/// Whether a value that exists only once must be frozen before it is copied.
pub(super) fn may_be_undefined(func: &Function, globals: &Globals, value: Value) -> bool {
    !matches!(func.def_op(value), Some((Op::Alloca(_), _)))
        && !globals.attributes(func, value).is_some_and(|promised| promised.noundef)
}

/// Whether an optimizer that sees the operands may give `inst` another result than the machine would. It
/// takes two stack slots to differ though they share an address, and the x87 unit computes with more bits.
pub(super) fn may_differ_when_folded(func: &Function, inst: Inst) -> bool {
    let ty = func.ty(func.args(inst)[0]);
    match func.op(inst) {
        Op::ICmp(_) | Op::Cast(_) if ty == Type::Ptr => true,
        _ => ty.is_float() && func.pointer_bits() == 32,
    }
}

/// Makes the results of `inst` depend on its operands alone. Returns an instruction that it has put just
/// before `inst`, and that needs a shadow too.
pub(super) fn inst(func: &mut Function, hider: &mut Hider<'_>, inst: Inst) -> Option<Inst> {
    drop_promises(func, inst);
    func.set_flags(inst, func.flags(inst) - Flags::FAST_MATH);
    for index in 0..func.args(inst).len() {
        let arg = func.args(inst)[index];
        let arg = constant(&mut func.before(inst), hider, arg);
        func.set_arg(inst, index, arg);
    }

    let helper = match (func.op(inst), func.args(inst)) {
        (Op::Binary(BinOp::Shl | BinOp::LShr | BinOp::AShr), &[_, amount]) => {
            let width = func.ty(amount).int_width()?;
            if func.as_int(amount).is_some_and(|amount| amount.unsigned() < width.into()) {
                return None;
            }
            let limit = if width.is_power_of_two() { BinOp::And } else { BinOp::UMin };
            let amount = func.before(inst).binary_int(limit, amount, (width - 1).into());
            func.set_arg(inst, 1, amount);
            amount
        }
        // The back end could fuse one copy and not the other.
        (Op::MulAdd, &[a, b, c]) => {
            let product = func.before(inst).binary(BinOp::FMul, a, b);
            func.set_op(inst, Op::Binary(BinOp::FAdd));
            func.set_args(inst, &[product, c]);
            product
        }
        _ => return None,
    };
    func.def_inst(helper)
}
