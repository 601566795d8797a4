//! Counters that are twins, and instructions that the ranges of counters decide.

use super::{Edit, Planner};
use crate::passes::induction::counters::{Counter, branch_of};
use crate::tools::expand::adds_no_poison;
use loopwright_ir::{BinOp, CastOp, Flags, Inst, IntPred, Op, OverflowOp, UnOp, Value};
use loopwright_scev::Sign;
use rustc_hash::FxHashSet;

/// What an invariant that replaces an instruction of the loop may cost.
const MAX_HOISTED: usize = 4;
/// How many instructions of one loop are looked at.
const MAX_USERS: usize = 400;

impl Planner<'_> {
    /// Replaces each counter that equals another, or the low bits of another.
    pub(super) fn merge_counters(&mut self, counters: &[Counter]) {
        let (func, scev, header) = (self.view.func, self.view.scev, self.body.header());
        let Some(first) = func.first_inst(header) else { return };
        let mut by_width = counters.to_vec();
        by_width.sort_by_key(|counter| std::cmp::Reverse(scev.width(counter.expr)));
        let mut kept: Vec<Counter> = Vec::new();
        for twin in by_width {
            let ty = func.ty(twin.param);
            let covers = |keeper: &&Counter| {
                keeper.expr == twin.expr
                    || func.ty(keeper.param).is_int()
                        && scev.resize(keeper.expr, Sign::Unsigned, scev.width(twin.expr)) == twin.expr
                        && adds_no_poison(self.view, keeper.expr, twin.expr, self.body.entry)
            };
            // The one that stays must not be poison where its twin was not.
            let can_be_exact = |keeper: &&Counter| {
                let is_exact = |value| scev.is_exact(value, self.body.entry);
                keeper.increment.is_some_and(|inst| {
                    func.is_constant(func.args(inst)[1])
                        && (keeper.initial == twin.initial || is_exact(keeper.initial))
                }) || scev.is_exact(keeper.param, header)
            };
            let Some(&keeper) = kept.iter().filter(covers).find(can_be_exact) else {
                kept.push(twin);
                continue;
            };
            if !scev.is_exact(keeper.param, header) {
                self.edits.extend(keeper.increment.map(Edit::DropPromises));
            }
            self.rewrite(twin.param, first, |recipe| {
                let whole = recipe.value(func, keeper.param);
                recipe.resize(whole, ty, false)
            });
        }
    }

    pub(super) fn simplify_users(&mut self) {
        let (func, scev, body) = (self.view.func, self.view.scev, self.body);
        let mut derived = FxHashSet::default();
        for &param in func.params(body.header()) {
            match scev.expr(param) {
                Some(expr) if scev.loop_of(expr) == Some(self.lp) => drop(derived.insert(param)),
                Some(expr) if scev.is_invariant(expr, self.lp) => drop(self.hoist(param)),
                _ => {}
            }
        }
        let mut comparisons = 0;
        for inst in body.insts(func) {
            if derived.is_empty() || derived.len() + comparisons > MAX_USERS {
                return;
            }
            let is_arithmetic = match func.op(inst) {
                Op::Binary(op) => !op.is_float(),
                Op::Cast(op) => matches!(op, CastOp::Trunc | CastOp::ZExt | CastOp::SExt | CastOp::PtrToInt),
                op => matches!(
                    op,
                    Op::Unary(UnOp::Abs) | Op::ICmp(_) | Op::Overflow(_) | Op::PtrAdd | Op::Select
                ),
            };
            if is_arithmetic && func.args(inst).iter().any(|arg| derived.contains(arg)) {
                if matches!(func.op(inst), Op::ICmp(_)) {
                    comparisons += 1;
                } else {
                    derived.insert(func.result(inst));
                }
                self.simplify(inst);
            }
        }
    }

    fn hoist(&mut self, value: Value) -> Option<()> {
        let scev = self.view.scev;
        let expr = scev.expr(value).filter(|&expr| scev.is_invariant(expr, self.lp))?;
        let term = self.invariant(expr, value, MAX_HOISTED)?;
        self.edits.push(Edit::Hoist(value, term));
        Some(())
    }

    fn simplify(&mut self, inst: Inst) -> Option<()> {
        let (func, scev) = (self.view.func, self.view.scev);
        let (value, args) = (func.result(inst), func.args(inst));
        let expr = scev.expr(value)?;
        if self.hoist(value).is_some() {
            return None;
        }
        // A mask, a remainder or a pair of casts that changes nothing.
        let inner = func.def_op(args[0]).filter(|(op, _)| matches!(op, Op::Cast(_))).map(|(_, args)| args[0]);
        let is_same = |&source: &Value| {
            func.op(inst) != Op::Select
                && func.ty(source) == func.ty(value)
                && scev.expr(source) == Some(expr)
        };
        if let Some(source) = [args[0]]
            .into_iter()
            .chain(inner)
            .find(is_same)
            .filter(|_| !matches!(func.op(inst), Op::Overflow(_)))
        {
            self.rewrite(value, inst, |recipe| recipe.value(func, source));
            return None;
        }
        match (func.op(inst), args) {
            (Op::ICmp(pred), &[a, b]) if self.view.force || self.may_be_decided(inst) => {
                let outcome = scev.decide_values(pred, a, b, inst)?;
                self.rewrite(value, inst, |recipe| recipe.int(outcome));
            }
            (Op::Overflow(op), &[a, b]) => {
                self.without_overflow(inst, op, a, b)?;
                self.rewrite(func.results(inst).last()?, inst, |recipe| recipe.int(false));
            }
            (Op::Binary(BinOp::UAddSat), &[a, b]) => self.without_overflow(inst, OverflowOp::UAdd, a, b)?,
            (Op::Binary(BinOp::USubSat), &[a, b]) => self.without_overflow(inst, OverflowOp::USub, a, b)?,
            (Op::Binary(op), &[a, b]) => self.simplify_binary(inst, op, a, b)?,
            (Op::Unary(UnOp::Abs), &[a]) if self.is_natural(a, inst) => {
                self.rewrite(value, inst, |recipe| recipe.value(func, a))
            }
            _ => {}
        }
        None
    }

    /// Whether a comparison is worth a proof: it is about a counter, and is not all that ends the loop.
    fn may_be_decided(&self, comparison: Inst) -> bool {
        let (func, scev) = (self.view.func, self.view.scev);
        let is_counter =
            |&side: &Value| scev.expr(side).is_some_and(|expr| scev.loop_of(expr) == Some(self.lp));
        let is_only_test = matches!(self.body.exits[..], [exit] if func.args(branch_of(func, exit)) == [func.result(comparison)]);
        !is_only_test && func.args(comparison).iter().any(is_counter)
    }

    fn is_natural(&self, value: Value, at: Inst) -> bool {
        let scev = self.view.scev;
        scev.expr(value).is_some_and(|expr| scev.proves(IntPred::Sge, expr, scev.constant_like(expr, 0), at))
    }

    fn replace_operation(&mut self, inst: Inst, op: BinOp, flags: Flags) {
        let func = self.view.func;
        self.rewrite(func.result(inst), inst, |recipe| {
            let args = [0, 1].map(|index| recipe.value(func, func.args(inst)[index]));
            recipe.op(Op::Binary(op), flags, &args, recipe.ty(args[0]))
        });
    }

    fn without_overflow(&mut self, inst: Inst, op: OverflowOp, a: Value, b: Value) -> Option<()> {
        let (plain, flag) = op.parts();
        self.view.scev.never_overflows(op, a, b, inst).then(|| self.replace_operation(inst, plain, flag))
    }

    fn simplify_binary(&mut self, inst: Inst, op: BinOp, a: Value, b: Value) -> Option<()> {
        let (func, scev) = (self.view.func, self.view.scev);
        let value = func.result(inst);
        let holds = |pred| scev.proves_values(pred, a, b, inst);
        match op {
            BinOp::UMin | BinOp::UMax | BinOp::SMin | BinOp::SMax => {
                let sign =
                    if matches!(op, BinOp::SMin | BinOp::SMax) { Sign::Signed } else { Sign::Unsigned };
                let is_first_less = [true, false]
                    .into_iter()
                    .find(|&less| holds(if less { sign.at_most() } else { sign.at_most().swapped() }))?;
                let chosen = if is_first_less == matches!(op, BinOp::UMin | BinOp::SMin) { a } else { b };
                self.rewrite(value, inst, |recipe| recipe.value(func, chosen));
            }
            BinOp::URem | BinOp::SRem
                if (op == BinOp::URem || self.is_natural(a, inst))
                    && holds(if op == BinOp::URem { IntPred::Ult } else { IntPred::Slt }) =>
            {
                self.rewrite(value, inst, |recipe| recipe.value(func, a));
                self.edits.push(Edit::Remove(inst));
            }
            BinOp::URem | BinOp::SRem
                if !func.flags(inst).contains(Flags::TRAPS)
                    && (op == BinOp::URem || self.is_natural(a, inst))
                    && holds(if op == BinOp::URem { IntPred::Ule } else { IntPred::Sle }) =>
            {
                self.rewrite(value, inst, |recipe| {
                    let (a, b) = (recipe.value(func, a), recipe.value(func, b));
                    let (wraps, zero) = (recipe.icmp(IntPred::Eq, a, b), recipe.int_like(a, 0));
                    recipe.select(wraps, zero, a)
                });
            }
            BinOp::SDiv | BinOp::SRem | BinOp::AShr
                if self.is_natural(a, inst) && (op == BinOp::AShr || self.is_natural(b, inst)) =>
            {
                let unsigned = match op {
                    BinOp::SDiv => BinOp::UDiv,
                    BinOp::SRem => BinOp::URem,
                    _ => BinOp::LShr,
                };
                self.edits.push(Edit::SetOp(inst, Op::Binary(unsigned)));
            }
            _ => {}
        }
        Some(())
    }
}
