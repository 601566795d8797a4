//! Drops the flags that turn out not to hold. What remains is as strong as the calls allow.

use crate::case::{STEP_LIMIT, trial};
use loopwright_interp::{Datum, Frame, Observer};
use loopwright_ir::semantics::{Outcome, Shape, evaluate};
use loopwright_ir::{Flags, Inst, Module, Op, Symbol};
use rustc_hash::FxHashMap;

pub(super) fn drop_false_flags(module: &mut Module, calls: &[Vec<String>], spared: &[(Symbol, Inst)]) {
    let mut observer = Repairer { spared, false_flags: FxHashMap::default() };
    for args in calls {
        trial(args).run(module, STEP_LIMIT, &mut observer).expect("the arguments fit the parameters");
    }
    for func in &mut module.functions {
        let symbol = func.symbol();
        for (&(_, inst), &false_flags) in
            observer.false_flags.iter().filter(|((owner, _), _)| *owner == symbol)
        {
            func.set_flags(inst, func.flags(inst) - false_flags);
        }
    }
}

/// Notes the flags that make poison, and lets the run go on as if they were not there.
struct Repairer<'a> {
    spared: &'a [(Symbol, Inst)],
    false_flags: FxHashMap<(Symbol, Inst), Flags>,
}

impl Observer for Repairer<'_> {
    fn after(&mut self, frame: Frame<'_>, inst: Inst, results: &mut [Datum]) {
        let (func, [result @ Datum::POISON]) = (frame.func(), results) else { return };
        let (op, flags, key) = (func.op(inst), func.flags(inst) & Flags::POISON, (func.symbol(), inst));
        if flags.is_empty() || self.spared.contains(&key) {
            return;
        }
        let args: Vec<_> = func.args(inst).iter().map(|&arg| frame.value(arg).bits()).collect();
        let shape = Shape::new(func.ty(func.args(inst)[0]), func.ty(func.result(inst)), func.pointer_bits());
        let Some(Outcome::One(Some(bits))) = evaluate(op, Flags::empty(), shape, &args) else { return };
        let guilty: Flags = flags
            .iter()
            .filter(|&flag| evaluate(op, flag, shape, &args) == Some(Outcome::One(None)))
            .collect();
        // Only `inbounds` needs more than the operands to tell.
        *self.false_flags.entry(key).or_default() |= if guilty.is_empty() { flags } else { guilty };
        *result =
            if op == Op::PtrAdd { frame.value(func.args(inst)[0]).with_bits(bits) } else { Datum::new(bits) };
    }
}
