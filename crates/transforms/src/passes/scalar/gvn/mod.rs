//! Value numbering along the dominator tree.
//!
//! An instruction is replaced by an equal one that dominates it, a load by what memory is known to hold, and
//! a comparison by its outcome where a dominating branch or check decides that.

mod conditions;
mod memory;
mod scoped;

use crate::driver::Context;
use crate::tools::fold::fold;
use conditions::Conditions;
use loopwright_ir::{Block, Effects, Flags, Function, Inst, Op, Payload, Type, Value};
use memory::Memory;
use rustc_hash::FxHashMap;
use scoped::{Scope, Scoped};
use smallvec::SmallVec;

/// What makes two instructions compute the same. The payload may hold a calling convention, or the accuracy
/// of a float.
type Key = (Op, Type, SmallVec<[Value; 3]>, Option<Payload>);

pub(super) fn run(cx: &mut Context<'_>) {
    let graphs = cx.graphs();
    let (func, dom) = (&mut *cx.func, &graphs.dom);
    let mut numbers: Scoped<Key, Inst> = Scoped::with_capacity(func.size() / 2);
    let mut conditions = Conditions::default();
    let mut memory = Memory::new(func, cx.globals, dom);
    for &block in dom.preorder() {
        let scope = Scope { dom, block };
        merge_equal_params(func, block);
        conditions.enter(func, scope);
        memory.enter(func, block);
        let mut next = func.first_inst(block);
        while let Some(inst) = next {
            next = func.next_inst(inst);
            conditions.substitute(func, scope, inst);
            if func.results(inst).len() == 1 && !func.op(inst).is_terminator() {
                let ty = func.ty(func.result(inst));
                let folded = fold(func, func.op(inst), func.flags(inst), func.args(inst), ty)
                    .map(|it| it.value(func, ty));
                if let Some(value) =
                    folded.or_else(|| conditions.outcome(func, scope, inst).map(|it| func.int_constant(it)))
                {
                    func.replace_inst(inst, value);
                    continue;
                }
            }
            // A trapping division that dominates its twin has trapped already, if ever.
            let is_function = func.effects(inst).is_pure() || matches!(func.op(inst), Op::Binary(_));
            let key = is_function.then(|| key(func, inst)).flatten();
            match key.map(|key| numbers.get_or_insert(scope, key, inst)) {
                Some(Some(earlier)) => memory.replace(func, inst, earlier),
                // The first of its kind may still trap, and so show the stores before it.
                Some(None) if !func.effects(inst).may_leave() => {}
                _ => {
                    conditions.learn_from(func, scope, inst);
                    memory.visit(func, scope, inst);
                }
            }
        }
        memory.leave(block);
    }
}

fn key(func: &Function, inst: Inst) -> Option<Key> {
    let (mut op, ty) = (func.op(inst), func.ty(func.results(inst).next()?));
    if op.is_terminator()
        || func.flags(inst).contains(Flags::MUST_TAIL)
        || func.effects(inst).contains(Effects::CONVERGENT)
    {
        return None;
    }
    let mut args = SmallVec::<[Value; 3]>::from_slice(func.args(inst));
    match op {
        Op::Binary(kind) if kind.is_commutative() => args.sort_unstable(),
        Op::ICmp(pred) if args[0] > args[1] => {
            args.swap(0, 1);
            op = Op::ICmp(pred.swapped());
        }
        _ => {}
    }
    Some((op, ty, args, func.notes(inst).kept.filter(|_| op.is_call() || !(ty.is_int() || ty == Type::Ptr))))
}

/// Merges parameters that get the same arguments on every edge.
fn merge_equal_params(func: &mut Function, block: Block) {
    if func.params(block).len() < 2 || block == func.entry() {
        return;
    }
    let mut first_with: FxHashMap<SmallVec<[Value; 4]>, Value> = FxHashMap::default();
    let mut merged = Vec::new();
    for index in 0..func.params(block).len() {
        let param = func.params(block)[index];
        let column = func.incoming(block).iter().map(|&edge| func.edge_args(edge)[index]).collect();
        let first = *first_with.entry(column).or_insert(param);
        func.replace_uses(param, first);
        merged.push(first != param);
    }
    let mut merged = merged.into_iter();
    func.retain_params(block, |_, _| merged.next() == Some(false));
}
