//! Finding the invariant parts of conditions.

use crate::driver::LoopView;
use crate::passes::restructure::rotate::speculate;
use crate::tools::body::LoopBody;
use crate::tools::known::is_well_defined;
use loopwright_ir::{Condition, Function, Inst, Value};
use smallvec::{SmallVec, smallvec};

/// The most instructions that are looked at for one condition.
const MAX_STEPS: usize = 12;

/// The instructions of the loop that compute a value, operands first.
pub type Slice = SmallVec<[Inst; 4]>;

/// How `value` follows from invariants by instructions that `admit` accepts, if it does.
pub fn slice(func: &Function, body: &LoopBody, value: Value, admit: impl Fn(Inst) -> bool) -> Option<Slice> {
    let mut insts = Slice::new();
    let mut work: SmallVec<[Value; 8]> = smallvec![value];
    while let Some(value) = work.pop() {
        if !body.is_invariant(func, value) {
            let inst = func.def_inst(value).filter(|&inst| insts.len() < MAX_STEPS && admit(inst))?;
            insts.push(inst);
            work.extend_from_slice(func.args(inst));
        }
    }
    // An instruction is listed after each of its users, so its last mention is the one to keep.
    let mut ordered = Slice::new();
    for inst in insts.into_iter().rev() {
        if !ordered.contains(&inst) {
            ordered.push(inst);
        }
    }
    Some(ordered)
}

/// Whether `inst` may run anywhere.
pub fn is_speculatable(func: &Function, inst: Inst) -> bool {
    func.effects(inst).is_empty() && !func.op(inst).is_terminator()
}

/// Whether `value` is the same in all iterations and can be had in the preheader. Constants do not count.
pub fn is_hoistable(func: &Function, body: &LoopBody, value: Value) -> bool {
    !func.is_constant(value) && slice(func, body, value, |inst| is_speculatable(func, inst)).is_some()
}

/// Whether `value` could be poison or undef in the preheader. What is promised inside the loop stays there.
pub fn needs_freeze(view: &LoopView<'_>, body: &LoopBody, value: Value) -> bool {
    !is_well_defined(view.func, body.is_invariant(view.func, value).then_some(view.globals), value)
}

/// Makes a value that [`is_hoistable`] available in the preheader.
pub fn hoist(func: &mut Function, body: &LoopBody, value: Value) -> Value {
    let value = func.resolve(value);
    for inst in slice(func, body, value, |_| true).unwrap_or_default() {
        speculate(func, inst, body.preheader(func));
    }
    value
}

/// The invariant values of which each, if it is `outcome`, makes `condition` so too: the operands of a
/// tree of ors for true, and of ands for false.
pub fn deciding_parts(
    func: &Function,
    body: &LoopBody,
    condition: Value,
    outcome: bool,
) -> SmallVec<[Value; 2]> {
    // Each conjunct of the opposite outcome decides by failing. Negated ones are left closed.
    let opposite = Condition { value: condition, truth: !outcome };
    let mut parts = SmallVec::new();
    let mut steps = 0;
    let opens = |part: Condition| {
        steps += 1;
        let is_open = steps <= MAX_STEPS && part.truth == opposite.truth;
        let is_found = is_open && is_hoistable(func, body, part.value);
        parts.extend(is_found.then_some(part.value));
        is_open && !is_found
    };
    opposite.conjuncts_where(func, opens).for_each(drop);
    parts
}
