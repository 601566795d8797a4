//! The places where a loop tests a condition, and how a part of that condition is taken away.

use crate::driver::LoopView;
use crate::tools::fold::build;
use loopwright_ir::{BinOp, Block, Builder, Condition, Flags, Function, Inst, Op, Type, Value};
use loopwright_loops::Loop;
use smallvec::SmallVec;

pub type Parts = SmallVec<[Condition; 2]>;

/// What happens if a site's condition does not have the wanted outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A guard or a widenable branch fails.
    Guard,
    /// A check fails: the program traps, or takes an exit that is cold or never returns.
    Check,
    /// The loop ends.
    Exit,
    /// The iteration goes on in another way.
    Choice,
}

/// A branch, a `select`, a conditional trap or a guard.
#[derive(Clone, Debug)]
pub struct Site {
    pub inst: Inst,
    pub block: Block,
    pub role: Role,
    /// The outcome of the whole condition when all parts have theirs.
    pub wanted: bool,
    pub parts: Parts,
}

impl Site {
    /// The sites of these blocks, which are in loops.
    pub fn all<'a>(view: &'a LoopView<'_>, blocks: &'a [Block]) -> impl Iterator<Item = Self> {
        blocks.iter().flat_map(|&block| view.func.insts(block)).filter_map(|inst| Self::of(view, inst))
    }

    pub fn of(view: &LoopView<'_>, inst: Inst) -> Option<Self> {
        let func = view.func;
        let block = func.block_of(inst);
        let split = |wanted: bool| {
            Condition { value: func.args(inst)[0], truth: wanted }.conjuncts(func).collect::<Parts>()
        };
        let choice = || (Role::Choice, split(false).len() == 1);
        let (mut role, wanted) = match func.op(inst) {
            Op::Guard(_) => (Role::Guard, true),
            Op::TrapIf(_) => (Role::Check, false),
            Op::Select if func.ty(func.result(inst)) != Type::I1 => choice(),
            Op::Branch => {
                let (lp, edges) = (view.loops.innermost(block)?, func.outgoing(block));
                match edges.iter().position(|&edge| !view.loops.contains(lp, func.target(edge))) {
                    Some(exit) if func.is_unlikely(edges[exit]) => (Role::Check, exit == 1),
                    Some(exit) => (Role::Exit, exit == 1),
                    None => choice(),
                }
            }
            _ => return None,
        };
        let parts = split(wanted);
        if func.op(inst) == Op::Branch
            && role != Role::Choice
            && parts.iter().any(|part| part.is_widenable(func))
        {
            role = Role::Guard;
        }
        Some(Self { inst, block, role, wanted, parts })
    }

    /// The site of a choice with the other outcome wanted.
    pub fn flipped(&self, func: &Function) -> Self {
        let parts =
            Condition { value: func.args(self.inst)[0], truth: !self.wanted }.conjuncts(func).collect();
        Self { wanted: !self.wanted, parts, ..*self }
    }

    /// Whether it is in `lp` itself, and every iteration that goes on to the next one passes it.
    pub fn runs_always(&self, view: &LoopView<'_>, lp: Loop) -> bool {
        view.loops.innermost(self.block) == Some(lp)
            && view.loops.latch(view.func, lp).is_some_and(|latch| view.dom.dominates(self.block, latch))
    }

    /// Drops the parts that `is_settled` accepts. If there were any, returns the edit that does so in the IR.
    pub fn settle(&mut self, mut is_settled: impl FnMut(Condition) -> bool) -> Option<Edit> {
        let before = self.parts.len();
        self.parts.retain(|&mut part| !is_settled(part));
        (self.parts.len() < before).then(|| Edit {
            inst: self.inst,
            wanted: self.wanted,
            parts: self.parts.clone(),
        })
    }
}

/// A site's new condition: only these parts remain.
#[derive(Clone, Debug)]
pub struct Edit {
    pub inst: Inst,
    pub wanted: bool,
    pub parts: Parts,
}

impl Edit {
    /// The comparisons stay as they are, since their other uses may be where nothing is known of them.
    pub fn apply(&self, func: &mut Function) {
        let Self { inst, wanted, ref parts } = *self;
        if parts.is_empty() {
            match func.op(inst) {
                Op::Branch => func.keep_only_edge(func.outgoing(func.block_of(inst))[usize::from(!wanted)]),
                Op::Select => func.replace_inst(inst, func.args(inst)[if wanted { 1 } else { 2 }]),
                _ => func.remove_inst(inst),
            }
            return;
        }
        let builder = &mut func.before(inst);
        let mut all = builder.func().int_constant(true);
        for &part in parts {
            let (holds, no) =
                (negate_unless(builder, part.truth, part.value), builder.func().int_constant(false));
            // A later part may be poison where an earlier one fails, which only `select` tolerates.
            all = if part.is_widenable(builder.func()) {
                build(builder, Op::Binary(BinOp::And), Flags::empty(), &[all, holds], Type::I1)
            } else {
                build(builder, Op::Select, Flags::empty(), &[all, holds, no], Type::I1)
            };
        }
        let condition = negate_unless(builder, wanted, all);
        func.set_arg(inst, 0, condition);
    }
}

fn negate_unless(builder: &mut Builder<'_>, keep: bool, value: Value) -> Value {
    let (value, flip) = (builder.func().resolve(value), builder.func().int_constant(!keep));
    build(builder, Op::Binary(BinOp::Xor), Flags::empty(), &[value, flip], Type::I1)
}
