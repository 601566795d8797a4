//! Probes show whether a pass was right to remove a test, whatever its reasoning.
//!
//! ```text
//!   for i in 0..n {                 if n <= len {
//!       check i < len                   for i in 0..n { probe i < len }
//!       probe i < len       =>      } else {
//!   }                                   for i in 0..n { check i < len; probe i < len }
//!                                   }
//! ```
//! A probe is an opaque instruction behind a test, and states that test's outcome. Passes copy it with its loop. Where
//! its test has gone, it must follow from what the pass has put there instead, here `n <= len`.

use loopwright_cfg::DomTree;
use loopwright_ir::{
    Block, Condition, Effects, Flags, Function, Inst, IntPred, Op, Payload, Value, ValueDef,
};
use loopwright_loops::LoopForest;

/// A probe stays where it is, and hinders nothing.
const EFFECTS: Effects = Effects::MARKER.union(Effects::MAY_BE_UNDEFINED).union(Effects::UNIQUE);
/// The payload of the first predicate. No bridge has made this many.
const FIRST_PAYLOAD: u32 = 1 << 30;

type Comparison = (IntPred, Value, Value);

/// The comparison that `inst` states, if it is a probe.
pub fn comparison(func: &Function, inst: Inst) -> Option<Comparison> {
    let (Op::Opaque(payload, _), &[a, b]) = (func.op(inst), func.args(inst)) else { return None };
    Some((*IntPred::ALL.get(payload.as_u32().checked_sub(FIRST_PAYLOAD)? as usize)?, a, b))
}

/// What holds directly before `inst` because of the test before it, with only probes in between.
fn just_tested(func: &Function, inst: Inst) -> Option<Condition> {
    let mut earlier = std::iter::successors(func.prev_inst(inst), |&inst| func.prev_inst(inst));
    let (test, truth) =
        match (earlier.find(|&inst| comparison(func, inst).is_none()), func.incoming(func.block_of(inst))) {
            (Some(test), _) if matches!(func.op(test), Op::TrapIf(_)) => (test, false),
            (Some(test), _) if matches!(func.op(test), Op::Guard(_)) => (test, true),
            (None, &[edge]) => {
                let branch =
                    func.terminator(func.source(edge)).filter(|&last| func.op(last) == Op::Branch)?;
                (branch, func.outgoing(func.source(edge))[0] == edge)
            }
            _ => return None,
        };
    Some(Condition { value: func.args(test)[0], truth })
}

/// Puts probes behind the comparisons and tests for overflow that loops act on.
pub fn insert(func: &mut Function) {
    let loops = LoopForest::new(func, &DomTree::new(func));
    let blocks: Vec<Block> = func.blocks().filter(|&block| loops.innermost(block).is_some()).collect();
    let is_branch = |block| func.terminator(block).is_some_and(|last| func.op(last) == Op::Branch);
    let edges: Vec<_> = blocks
        .iter()
        .filter(|&&block| is_branch(block))
        .flat_map(|&block| func.outgoing(block))
        .copied()
        .collect();
    let arms: Vec<Block> = edges.into_iter().map(|edge| func.split_edge(edge)).collect();
    let insts: Vec<Inst> = blocks.iter().chain(&arms).flat_map(|&block| func.insts(block)).collect();
    for inst in insts {
        for part in just_tested(func, inst).map(|condition| condition.conjuncts(func)).into_iter().flatten() {
            let is_overflow = matches!(func.def(part.value), ValueDef::Result(sum, 1) if matches!(func.op(sum), Op::Overflow(_)));
            let overflow = is_overflow.then(|| (IntPred::Eq, part.value, func.int_constant(part.truth)));
            if let Some((pred, a, b)) = part.comparison(func).or(overflow) {
                let op = Op::Opaque(Payload::from_u32(FIRST_PAYLOAD + pred as u32), EFFECTS);
                func.before(inst).inst(op, Flags::empty(), &[a, b], &[]);
            }
        }
    }
}

pub fn remove_unless(func: &mut Function, keep: impl Fn(Inst) -> bool) {
    let insts = func.blocks().flat_map(|block| func.insts(block));
    let probes: Vec<Inst> = insts.filter(|&inst| comparison(func, inst).is_some() && !keep(inst)).collect();
    probes.into_iter().for_each(|probe| func.remove_inst(probe));
}

/// The probes whose tests are no longer before them, but for those of two constants that are plainly true.
pub fn untested(func: &Function) -> Vec<Inst> {
    let is_untested = |&inst: &Inst| {
        let Some((pred, a, b)) = comparison(func, inst) else { return false };
        let [a, b] = [a, b].map(|value| match func.def(value) {
            ValueDef::Param(block, at) if let &[edge] = func.incoming(block) => func.edge_args(edge)[at],
            _ => value,
        });
        let is_plain = func.as_int(a).zip(func.as_int(b)).is_some_and(|(a, b)| pred.holds(a, b));
        let states_it = |part: Condition| {
            part.comparison(func) == Some((pred, a, b))
                || part.value == a && func.as_int(b) == Some(part.truth.into())
        };
        !is_plain
            && !just_tested(func, inst).is_some_and(|condition| condition.conjuncts(func).any(states_it))
    };
    func.blocks().flat_map(|block| func.insts(block)).filter(is_untested).collect()
}
