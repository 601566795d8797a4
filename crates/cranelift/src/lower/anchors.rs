//! Keeping a computation where the IR has it.
//!
//! Cranelift's e-graph emits a pure operation at its first use, and one with a constant operand again in each
//! block that uses it. In loops that costs registers and time:
//!
//! - An unrolled reduction becomes all its loads and then all its arithmetic, so the loaded values spill.
//! - A bound such as `n & -8`, and each float constant, is computed again in every iteration.
//! - A use of `i + 1` after the loop keeps `i` alive, which puts a move and a jump on the back edge.
//!
//! A block parameter is where the e-graph stops looking. So an anchor is `brif 1, next(x), next(0)`: the second
//! edge keeps the parameter through the pass that removes trivial ones, and then the e-graph folds the branch
//! into a jump, which takes no machine code.

use super::{Lowering, Values};
use crate::error::Refusal;
use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::{self as clif, BlockArg, InstBuilder, types};
use loopwright_ir::{BinOp, Block, Constant, Inst, Op, Type, Use, Value};
use loopwright_loops::Loop;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Arithmetic is anchored once that frees this many registers.
const WORTH: usize = 2;
/// The most values that are followed in a block, and the most of a register class that a loop pins.
const MOST_PENDING: usize = 16;
const MOST_PINNED: usize = 4;

#[derive(Default)]
pub(super) struct Anchors {
    /// The values of this block that come from loads, and that nothing has made Cranelift compute yet.
    pending: Vec<Value>,
    /// How many loaded values stay in registers until each value is computed.
    held: FxHashMap<Value, usize>,
    /// The anchored copies of invariants that a loop uses in their place.
    pinned: FxHashMap<Loop, Vec<(Value, clif::Value)>>,
}

impl Lowering<'_> {
    /// Continues in a new block, and returns its parameters, which are `values`.
    fn anchor(&mut self, values: &[Value]) -> Result<Values, Refusal> {
        let values = self.all(values)?;
        let (Some(block), false) = (self.at.current_block(), values.is_empty()) else { return Ok(values) };
        let next = self.at.func.dfg.make_block();
        let (mut params, mut real, mut decoys) = (Values::new(), Vec::new(), Vec::new());
        for value in values {
            let ty = self.type_of(value);
            params.push(self.at.func.dfg.append_block_param(next, ty));
            real.push(BlockArg::Value(value));
            decoys.push(BlockArg::Value(self.constant(ty, 0)));
        }
        let always = self.constant(types::I8, 1);
        self.at.ins().brif(always, next, &real, next, &decoys);
        self.continue_in(next, block);
        Ok(params)
    }

    /// Anchors values of the present block for all their later uses.
    fn settle(&mut self, values: &[Value]) -> Result<(), Refusal> {
        for (&value, param) in values.iter().zip(self.anchor(values)?) {
            self.values[value] = param.into();
            self.anchors.held.remove(&value);
        }
        Ok(())
    }

    /// Lowers an opaque copy, which takes no instruction. If it may not be speculated and its operand now comes
    /// from an earlier block, an anchor keeps Cranelift from hoisting a `can_move` load above this one.
    pub(super) fn copy(&mut self, inst: Inst) -> Result<(), Refusal> {
        let (func, original) = (self.func, self.func.args(inst)[0]);
        self.values[func.result(inst)] = self.value(original)?.into();
        if !func.effects(inst).is_empty() && func.def_block(original) != Some(func.block_of(inst)) {
            self.settle(&[func.result(inst)])?;
        }
        Ok(())
    }

    pub(super) fn enter_anchors(&mut self, block: Block) {
        self.anchors.pending.clear();
        let pinned = self.loops.innermost(block).and_then(|lp| self.anchors.pinned.get(&lp));
        for &(value, copy) in pinned.into_iter().flatten() {
            self.shadowed.push((value, std::mem::replace(&mut self.values[value], copy.into())));
        }
    }

    /// Runs before `inst` is lowered, in a block of a loop.
    pub(super) fn anchor_loaded(&mut self, inst: Inst) -> Result<(), Refusal> {
        let func = self.func;
        let (op, args, Anchors { pending, held, .. }) = (func.op(inst), func.args(inst), &mut self.anchors);
        let carried: usize = args.iter().filter_map(|arg| held.get_mut(arg).map(std::mem::take)).sum();
        let is_pure =
            !op.is_terminator() && func.results(inst).len() == 1 && op.effects(func.flags(inst)).is_empty();
        if is_pure {
            if args.iter().any(|arg| held.contains_key(arg)) && pending.len() < MOST_PENDING {
                held.insert(func.result(inst), carried);
                pending.push(func.result(inst));
            }
            return Ok(());
        }
        for arg in args {
            held.remove(arg);
        }
        if !matches!(op, Op::Load(_)) {
            return Ok(());
        }

        // A condition must stay beside its branch, and an offset beside its access.
        let is_needed_later = |user: Inst| {
            func.op(user) != Op::PtrAdd
                && (func.block_of(user) != func.block_of(inst) || func.precedes(inst, user))
        };
        pending.retain(|&value| {
            held.contains_key(&value)
                && !matches!(func.ty(value), Type::I1 | Type::Ptr)
                && func.users(value).any(is_needed_later)
        });
        held.insert(func.result(inst), 1);
        if pending.iter().map(|value| held[value].saturating_sub(1)).sum::<usize>() >= WORTH {
            let values = std::mem::take(pending);
            self.settle(&values)?;
        }
        Ok(())
    }

    /// Whether Cranelift would compute `value` again in each block that uses it.
    fn is_repeated(&self, value: Value) -> bool {
        use BinOp::{Add, And, Or, Sub, Xor};
        let func = self.func;
        match (func.def_op(value), func.as_constant(value)) {
            (Some((Op::Binary(Add | Sub | And | Or | Xor) | Op::PtrAdd, args)), _) => {
                func.ty(value) != Type::I1 && args.iter().any(|&arg| func.as_int(arg).is_some())
            }
            (_, Some(Constant::Bits(bits))) if func.ty(value).is_float() => bits != 0,
            (_, Some(Constant::Bits(bits))) => {
                func.ty(value) == Type::I64 && i32::try_from(bits as i64).is_err()
            }
            _ => false,
        }
    }

    /// Runs before the terminator of `block` is lowered.
    pub(super) fn anchor_edges(&mut self, block: Block) -> Result<(), Refusal> {
        let func = self.func;
        for &edge in func.outgoing(block).iter().take(2) {
            let Some(lp) = self.loops.loop_with_header(func.target(edge)) else { continue };
            if self.loops.contains(lp, block) {
                let keeps_old_alive = |site: Use| match site {
                    Use::Argument(other, _) => other != edge,
                    Use::Operand(user, _) if matches!(func.op(user), Op::ICmp(_)) => {
                        func.args(user).iter().any(|&arg| func.is_constant(arg))
                    }
                    Use::Operand(user, _) => func.block_of(user) != block,
                };
                let steps: SmallVec<[Value; 4]> = (func.edge_args(edge).iter().copied())
                    .filter(|&step| func.def_block(step) == Some(block) && self.is_repeated(step))
                    .filter(|&step| func.uses(step).any(keeps_old_alive))
                    .collect();
                self.settle(&steps)?;
            } else if self.loops.children(lp).next().is_none()
                && func
                    .incoming(func.target(edge))
                    .iter()
                    .all(|&other| other == edge || self.loops.contains(lp, func.source(other)))
            {
                let invariants = self.repeated_invariants(lp);
                let copies = self.anchor(&invariants)?;
                self.anchors.pinned.insert(lp, invariants.into_iter().zip(copies).collect());
            }
        }
        Ok(())
    }

    /// The values from outside that are worth a register throughout `lp`.
    fn repeated_invariants(&self, lp: Loop) -> Vec<Value> {
        let (func, mut found) = (self.func, Vec::new());
        for inst in self.loops.blocks(lp).iter().flat_map(|&block| func.insts(block)) {
            let operands = match (func.op(inst), func.args(inst)) {
                // They would not stay in registers.
                (op, _) if op.is_call() => return Vec::new(),
                // The constant becomes part of an address, or is what makes the instruction cheap.
                (Op::Load(_) | Op::PtrAdd | Op::Switch, _) => &[][..],
                (Op::Store(_), args) => &args[1..],
                (Op::Binary(kind), args) if kind.is_division() || kind == BinOp::Mul => &args[..1],
                (_, args) => args,
            };
            for &value in operands {
                let same_class = |other: &&Value| func.ty(**other).is_float() == func.ty(value).is_float();
                if self.is_repeated(value)
                    && func.def_block(value).is_none_or(|block| !self.loops.contains(lp, block))
                    && !found.contains(&value)
                    && found.iter().filter(same_class).count() < MOST_PINNED
                {
                    found.push(value);
                }
            }
        }
        found
    }
}
