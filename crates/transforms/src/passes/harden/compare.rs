//! The comparisons, and the block that a mismatch leads to.

use super::hide::{Hider, Vector};
use super::plan::Check;
use super::shadow::Shadows;
use loopwright_ir::{
    BinOp, Block, Builder, CastOp, Effects, Flags, FloatPred, Function, Inst, IntPred, Notes, Op, Symbol,
    Type, Value,
};

/// The code of the trap that ends a run in which a fault was seen.
const FAULT_TRAP: u32 = 0xfa;

/// How many times a check passes for each time that it fails, as far as block placement is concerned.
const PASSING_WEIGHT: u32 = 1 << 20;

pub(super) fn insert(
    func: &mut Function,
    hider: &mut Hider<'_>,
    checks: &[Check],
    shadows: &Shadows,
    handler: Option<Symbol>,
) {
    gather_allocas(func);
    let located = checks.iter().map(|check| func.notes(check.before)).find(|notes| notes.location.is_some());
    let fault = fault_block(func, handler, located.unwrap_or_default());

    // Splitting a block costs its tail, so the last check comes first.
    for Check { before, operands } in checks.iter().rev() {
        let (head, notes) = (func.block_of(*before), func.notes(*before));
        let values: Vec<Value> = operands.iter().map(|&at| func.args(*before)[at]).collect();
        let tail = func.split_block(*before);
        let mut at = func.at_end(head).located(notes);
        let mut differences = Vec::new();
        for value in values {
            let pair = [value, shadows[&value]];
            let [a, b] = match Vector::of(hider.globals, at.func().ty(value)) {
                Some(vector) => pair.map(|value| hider.lanes(&mut at, value, vector)),
                None => pair.map(|value| vec![value]),
            };
            differences.extend(a.into_iter().zip(b).map(|(a, b)| differs(&mut at, a, b)));
        }
        let any = differences[1..].iter().fold(differences[0], |any, &next| at.binary(BinOp::Or, any, next));
        let verdict = hider.hide(&mut at, any);
        let [failing, passing] = at.branch(verdict, (fault, &[]), (tail, &[]));
        func.set_weight(failing, Some(1));
        func.set_weight(passing, Some(PASSING_WEIGHT));
    }
}

/// Stack slots are static only in the entry block, so they move ahead of the first check.
fn gather_allocas(func: &mut Function) {
    let is_slot = |&inst: &Inst| {
        matches!(func.op(inst), Op::Alloca(_)) && func.args(inst).iter().all(|&count| func.is_constant(count))
    };
    let mut rest = func.insts(func.entry()).skip_while(is_slot);
    let (first, late): (_, Vec<Inst>) = (rest.next(), rest.filter(is_slot).collect());
    if let Some(first) = first {
        late.into_iter().for_each(|slot| func.move_before(slot, first));
    }
}

fn fault_block(func: &mut Function, handler: Option<Symbol>, notes: Notes) -> Block {
    let block = func.add_block();
    func.set_block_name(block, "fault");
    func.set_cold(block, true);
    let mut at = func.at_end(block).located(notes);
    if let Some(handler) = handler {
        at.call(handler, Effects::UNKNOWN_CALL - Effects::MAY_UNWIND, &[], &[]);
    }
    at.inst(Op::Trap(FAULT_TRAP), Flags::empty(), &[], &[]);
    block
}

/// Whether the bits differ. Any two NaNs count as equal, since an operation may yield any of them.
fn differs(at: &mut Builder<'_>, a: Value, b: Value) -> Value {
    let bits = match at.func().ty(a) {
        Type::F32 => Type::I32,
        Type::F64 => Type::I64,
        _ => return at.icmp(IntPred::Ne, a, b),
    };
    let [a_bits, b_bits] = [a, b].map(|value| at.cast(CastOp::Bitcast, value, bits));
    let [a_is_number, b_is_number] = [a, b].map(|value| at.fcmp(FloatPred::Ord, value, value));
    let unequal = at.icmp(IntPred::Ne, a_bits, b_bits);
    let either_is_number = at.binary(BinOp::Or, a_is_number, b_is_number);
    at.binary(BinOp::And, unequal, either_is_number)
}
