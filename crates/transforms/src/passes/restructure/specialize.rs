//! Simplifying a loop by what a test ahead of it has shown.
//!
//! The test may have been on a frozen copy of a value. If the two differ then the value is poison or undef,
//! and the constant is one of the things that it may be.

use crate::tools::fold::{fold, taken_edge};
use loopwright_ir::{Block, Function, Inst, IntPred, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// What is known of some values, throughout a loop.
#[derive(Default)]
pub struct Knowledge {
    constants: FxHashMap<Value, Value>,
    /// Pairs of a value and a constant that it is not.
    excluded: FxHashSet<(Value, Value)>,
}

impl Knowledge {
    pub fn learn_condition(&mut self, func: &mut Function, condition: Value, truth: bool) {
        self.learn_equal(condition, func.int_constant(truth));
        // With a flag the comparison could be poison for an operand that is not.
        if let Some((Op::ICmp(pred), &[subject, constant])) = func.def_op(condition)
            && pred.is_equality()
            && func.as_int(constant).is_some()
            && !func.is_constant(subject)
            && func.def_inst(condition).is_some_and(|inst| func.promises_nothing(inst))
        {
            if truth == (pred == IntPred::Eq) {
                self.learn_equal(subject, constant);
            } else {
                self.learn_unequal(subject, constant);
            }
        }
    }

    pub fn learn_equal(&mut self, value: Value, constant: Value) {
        self.constants.insert(value, constant);
    }

    pub fn learn_unequal(&mut self, value: Value, constant: Value) {
        self.excluded.insert((value, constant));
    }

    /// The constant that `value` is: known outright, or as a comparison of what is known.
    fn constant(&self, func: &mut Function, value: Value) -> Option<Value> {
        self.constants.get(&value).copied().or_else(|| {
            let (Op::ICmp(pred), &[a, b]) = func.def_op(value)? else { return None };
            let truth = if pred.is_equality() && self.excluded.contains(&(a, b)) {
                pred == IntPred::Ne
            } else {
                pred.holds(func.as_int(*self.constants.get(&a)?)?, func.as_int(b)?)
            };
            Some(func.int_constant(truth))
        })
    }

    /// Puts the constants into these blocks, which have definitions before uses, and folds what follows.
    pub fn specialize(&self, func: &mut Function, blocks: &[Block]) {
        for &block in blocks {
            for inst in func.insts(block).collect::<SmallVec<[Inst; 32]>>() {
                // With an opaque instruction, a bridge keeps a value from what the branches say about it.
                let operands =
                    if matches!(func.op(inst), Op::Opaque(..)) { 0 } else { func.args(inst).len() };
                for index in 0..operands {
                    if let Some(constant) = self.constant(func, func.args(inst)[index]) {
                        func.set_arg(inst, index, constant);
                    }
                }
                self.fold_in_place(func, inst);
            }
            for position in 0..func.outgoing(block).len() {
                let edge = func.outgoing(block)[position];
                for index in 0..func.edge_args(edge).len() {
                    if let Some(constant) = self.constant(func, func.edge_args(edge)[index]) {
                        func.set_edge_arg(edge, index, constant);
                    }
                }
            }
        }
    }

    fn fold_in_place(&self, func: &mut Function, inst: Inst) {
        let (op, args) = (func.op(inst), func.args(inst));
        if let Some(taken) = taken_edge(func, inst) {
            func.keep_only_edge(func.outgoing(func.block_of(inst))[taken]);
        } else if op == Op::Switch {
            let subject = args[0];
            retain_cases(func, inst, |case| !self.excluded.contains(&(subject, case)));
        } else if matches!(op, Op::TrapIf(_) | Op::Guard(_))
            && func.as_int(args[0]) == Some(matches!(op, Op::Guard(_)).into())
        {
            func.remove_inst(inst);
        } else if func.results(inst).len() == 1 {
            let ty = func.ty(func.result(inst));
            if let Some(folded) = fold(func, op, func.flags(inst), args, ty) {
                let value = folded.value(func, ty);
                func.replace_inst(inst, value);
            }
        }
    }
}

/// Removes the cases of a switch that `keep` rejects. Without any it becomes a jump.
pub fn retain_cases(func: &mut Function, switch: Inst, keep: impl Fn(Value) -> bool) {
    let (block, old) = (func.block_of(switch), func.args(switch));
    let kept: Vec<bool> = old.iter().enumerate().map(|(at, &case)| at == 0 || keep(case)).collect();
    let args: Vec<Value> = old.iter().zip(&kept).filter(|(_, kept)| **kept).map(|(&arg, _)| arg).collect();
    if args.len() == 1 {
        func.keep_only_edge(func.outgoing(block)[0]);
    } else if args.len() < kept.len() {
        let mut kept = kept.into_iter();
        func.remove_edges(block, |_| kept.next() == Some(false));
        func.set_args(switch, &args);
    }
}
