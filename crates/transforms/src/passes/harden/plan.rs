//! Decides where to compare, and so which values need a shadow.

use super::hide::Vector;
use fixedbitset::FixedBitSet;
use loopwright_cfg::DomTree;
use loopwright_ir::{Block, CastOp, Effects, Flags, Function, Globals, Inst, Op, Type, Value, ValueDef};
use smallvec::SmallVec;

/// Which plain loads are repeated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Loads {
    None,
    /// Those that a checked value is computed from. A value that is only passed on is read once.
    Operands,
    All,
}

pub(super) struct Plan {
    /// In program order.
    pub checks: Vec<Check>,
    /// By value: those that get a shadow.
    pub copied: FixedBitSet,
    /// By value: those that can be computed a second time. The shadow of any other is a hidden copy.
    repeated: FixedBitSet,
}

/// The operands at these positions are compared with their shadows just before the instruction.
pub(super) struct Check {
    pub before: Inst,
    pub operands: SmallVec<[usize; 2]>,
}

impl Plan {
    pub fn is_copied(&self, value: Value) -> bool {
        self.copied.contains(value.index())
    }

    pub fn is_repeated(&self, value: Value) -> bool {
        self.repeated.contains(value.index())
    }
}

pub(super) fn plan(func: &Function, globals: &Globals, dom: &DomTree<Block>, loads: Loads) -> Plan {
    let is_comparable =
        |ty: Type| ty.bits(func.pointer_bits()).is_some() || Vector::of(globals, ty).is_some();
    let set = || FixedBitSet::with_capacity(func.value_bound());
    let mut plan = Plan { checks: Vec::new(), copied: set(), repeated: set() };
    // Those that are computed here, unlike an argument, a load, or a mere cast of one.
    let mut independent = set();
    let mut checked_in: Vec<Option<Block>> = vec![None; func.value_bound()];

    for &block in dom.preorder() {
        for (index, &param) in func.params(block).iter().enumerate() {
            let from_terminator = |&edge| func.is_edge_result(func.edge_args(edge)[index]);
            if block != func.entry()
                && is_comparable(func.ty(param))
                && !func.incoming(block).iter().any(from_terminator)
            {
                plan.repeated.insert(param.index());
                independent.insert(param.index());
            }
        }
        for inst in func.insts(block) {
            let (op, args) = (func.op(inst), func.args(inst));
            let is_repeated = match op {
                Op::Load(_) => loads != Loads::None && !func.flags(inst).contains(Flags::VOLATILE),
                // A load that an optimizer has speculated may race, and reaches a branch only through this.
                Op::Freeze if loads != Loads::None => continue,
                _ => is_deterministic(func, inst) && !args.iter().all(|&arg| func.is_constant(arg)),
            } && args
                .iter()
                .copied()
                .chain(func.results(inst))
                .all(|value| is_comparable(func.ty(value)));

            if (!is_repeated || matches!(op, Op::Load(_))) && !func.effects(inst).contains(Effects::MARKER) {
                // In preorder, a check that does not dominate this block dominates no later one either.
                let mut operands: SmallVec<[usize; 2]> =
                    (0..args.len()).filter(|&at| independent.contains(args[at].index())).collect();
                operands.retain(|at| {
                    let earlier = &mut checked_in[args[*at].index()];
                    let is_news = !earlier.is_some_and(|earlier| dom.dominates(earlier, block));
                    if is_news {
                        *earlier = Some(block);
                    }
                    is_news
                });
                if !operands.is_empty() {
                    plan.checks.push(Check { before: inst, operands });
                }
            }
            if is_repeated {
                let is_independent = match op {
                    Op::Load(_) => loads == Loads::All,
                    Op::Cast(_) | Op::Freeze => independent.contains(args[0].index()),
                    _ => true,
                };
                for result in func.results(inst) {
                    plan.repeated.insert(result.index());
                    independent.set(result.index(), is_independent);
                }
            }
        }
    }
    mark_copied(func, &mut plan);
    plan
}

/// Marks the checked values, and all that their shadows are computed from.
fn mark_copied(func: &Function, plan: &mut Plan) {
    let checked =
        plan.checks.iter().flat_map(|check| check.operands.iter().map(|&at| func.args(check.before)[at]));
    let mut stack: Vec<Value> = checked.collect();
    while let Some(value) = stack.pop() {
        if func.is_constant(value) || plan.copied.put(value.index()) || !plan.is_repeated(value) {
            continue;
        }
        match func.def(value) {
            ValueDef::Param(block, index) => {
                stack.extend(func.incoming(block).iter().map(|&edge| func.edge_args(edge)[index]))
            }
            ValueDef::Result(inst, _) => stack.extend(func.args(inst)),
            ValueDef::Constant | ValueDef::Detached => {}
        }
    }
}

/// Whether, once it is settled, the operands alone decide the results.
fn is_deterministic(func: &Function, inst: Inst) -> bool {
    match func.op(inst) {
        // Poison for a number that does not fit.
        Op::Cast(CastOp::FpToSi | CastOp::FpToUi) => false,
        // Two computations of a NaN may differ in their bits, which this would expose.
        Op::Cast(CastOp::Bitcast) => !func.ty(func.args(inst)[0]).is_float(),
        Op::Binary(_) | Op::Unary(_) | Op::Cast(_) | Op::ICmp(_) | Op::FCmp(_) | Op::Overflow(_) => true,
        Op::FunnelLeft | Op::FunnelRight | Op::MulAdd | Op::Select | Op::Freeze | Op::PtrAdd => true,
        Op::Opaque(..) => func.flags(inst).contains(Flags::LANEWISE),
        _ => false,
    }
}
