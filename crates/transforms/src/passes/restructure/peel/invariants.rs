//! What stops changing, or need not be done again, after a loop's first iterations.

use crate::Level;
use crate::driver::LoopView;
use crate::passes::restructure::replicate::step_of;
use crate::passes::restructure::stays_in_loop;
use crate::tools::body::LoopBody;
use crate::tools::clone::Copies;
use loopwright_ir::{CastOp, Edge, Effects, Flags, Function, Inst, Int, Op, Use, Value, ValueDef};
use loopwright_loops::Loop;
use loopwright_memory::LoopMemory;
use rustc_hash::FxHashSet;
use std::cell::LazyCell;

/// The number of iterations, at most `most`, after which the most parameters that matter are invariant.
pub fn until_invariant(func: &Function, body: &LoopBody, most: usize) -> Option<usize> {
    let params = func.params(body.header());
    // The values that are invariant once the iterations counted so far have run.
    let mut steady: FxHashSet<Value> = FxHashSet::default();
    let mut needed = None;
    for round in 1..=most {
        let is_fixed =
            |steady: &FxHashSet<_>, value: Value| body.is_invariant(func, value) || steady.contains(&value);
        let pairs = params.iter().zip(func.edge_args(body.back_edge));
        let fixed: Vec<Value> = pairs
            .filter(|&(param, &next)| !steady.contains(param) && is_fixed(&steady, next))
            .map(|(&param, _)| param)
            .collect();
        if fixed.is_empty() {
            break;
        }
        if fixed.iter().any(|&param| is_computed_with(func, param)) {
            needed = Some(round);
        }
        steady.extend(fixed);
        for inst in body.insts(func) {
            if func.effects(inst).is_empty() && func.args(inst).iter().all(|&arg| is_fixed(&steady, arg)) {
                steady.extend(func.results(inst));
            }
        }
    }
    needed
}

/// Whether an instruction looks at `value`, which is more than handing it on.
fn is_computed_with(func: &Function, value: Value) -> bool {
    func.uses(value).any(|site| matches!(site, Use::Operand(..)))
}

/// Work on invariants that every complete iteration does, so that one iteration can do it for all. It could
/// not simply be hoisted if it may fail and something observable comes before it.
#[derive(Default)]
pub struct Settled {
    insts: Vec<Inst>,
    /// The edges that stay in the loop, of invariant exit tests.
    passed: Vec<Edge>,
    pub is_worthwhile: bool,
}

impl Settled {
    pub fn find(view: &LoopView<'_>, lp: Loop, body: &LoopBody) -> Self {
        let (func, latch) = (view.func, body.latch(view.func));
        let memory = LazyCell::new(|| LoopMemory::new(&view.aliases, view.loops, lp));
        let (mut settled, mut values) = (Self::default(), FxHashSet::default());
        for &block in body.blocks.iter().filter(|&&block| view.dom.dominates(block, latch)) {
            for inst in func.insts(block) {
                let (op, args, effects) = (func.op(inst), func.args(inst), func.effects(inst));
                let is_fixed = |arg: &Value| body.is_invariant(func, *arg) || values.contains(arg);
                let looked_at = if matches!(op, Op::Guard(_)) { &args[..1] } else { args };
                if !looked_at.iter().all(is_fixed) {
                    continue;
                }
                if op == Op::Branch
                    && let Some((stay, leave)) = stays_in_loop(func, body, block)
                {
                    settled.passed.push(stay);
                    settled.is_worthwhile |= func.is_unlikely(leave) || view.level >= Level::O3;
                }
                let is_repeatable = match op {
                    Op::TrapIf(_) | Op::Guard(_) => true,
                    Op::Load(_) => !effects.contains(Effects::OBSERVABLE) && !memory.clobbers(inst),
                    Op::Binary(_) => true,
                    _ => effects.is_pure() && !op.is_terminator(),
                };
                if is_repeatable {
                    settled.insts.push(inst);
                    values.extend(func.results(inst));
                    let is_costly = effects.contains(Effects::MAY_TRAP) || view.level >= Level::O3;
                    settled.is_worthwhile |= !effects.is_empty() && is_costly;
                }
            }
        }
        settled
    }

    /// Lets the loop use the results of a peeled iteration that dominates it.
    pub fn apply(&self, func: &mut Function, peeled: &Copies) {
        for &edge in &self.passed {
            func.keep_only_edge(edge);
        }
        for &inst in &self.insts {
            if func.has_inst(inst) {
                for result in func.results(inst) {
                    func.replace_uses(result, peeled.value(result));
                }
                func.remove_inst(inst);
            }
        }
    }
}

/// A parameter that trails a counter by one iteration, and so is a counter itself after the first.
pub struct Follower {
    index: usize,
    op: Op,
    flags: Flags,
    step: Int,
}

pub fn followers(func: &Function, body: &LoopBody) -> Vec<Follower> {
    let follower = |(index, &next): (usize, &Value)| {
        let narrowed = func.def_op(next).filter(|&(op, _)| op == Op::Cast(CastOp::Trunc));
        let ValueDef::Param(block, leader) = func.def(narrowed.map_or(next, |(_, args)| args[0])) else {
            return None;
        };
        let is_wanted = block == body.header() && is_computed_with(func, func.params(block)[index]);
        let (inst, step) = is_wanted.then(|| step_of(func, body, leader))??;
        // It repeats the sums that its leader made an iteration earlier, so their flags hold.
        let (flags, step) = match func.ty(next).int_width() {
            Some(width) if narrowed.is_some() => (Flags::empty(), step.zext(width)),
            _ => (func.flags(inst), step),
        };
        let is_exact =
            narrowed.is_none() || func.def_inst(next).is_some_and(|cast| func.promises_nothing(cast));
        is_exact.then_some(Follower { index, op: func.op(inst), flags, step })
    };
    func.edge_args(body.back_edge).iter().enumerate().filter_map(follower).collect()
}

impl Follower {
    pub fn apply(&self, func: &mut Function, body: &LoopBody) {
        let (param, step) = (func.params(body.header())[self.index], func.int_constant(self.step));
        let ty = func.ty(param);
        let next = func.at_end(body.latch(func)).value(self.op, self.flags, &[param, step], ty);
        func.set_edge_arg(body.back_edge, self.index, next);
    }
}
