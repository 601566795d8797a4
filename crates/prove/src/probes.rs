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
//!
//! A probe behind a load only uses its result, and so shows if the load has left the loop. One behind an access
//! that may trap keeps its address, for which the pass computes another.

use loopwright_cfg::DomTree;
use loopwright_ir::{
    Block, Condition, Edge, Effects, Flags, Function, Inst, IntPred, Op, Payload, Value, ValueDef,
};
use loopwright_loops::LoopForest;

/// A probe stays where it is, and hinders nothing.
const EFFECTS: Effects = Effects::MARKER.union(Effects::MAY_BE_UNDEFINED).union(Effects::UNIQUE);
/// The payload of the first predicate. No bridge has made this many.
const FIRST_PAYLOAD: u32 = 1 << 30;

/// The blocks that passes put on an edge are fewer than this.
const MAX_JUMPS: u32 = 3;

type Comparison = (IntPred, Value, Value);

/// It is not `unique`, since `reloads` leaves a loop with such an instruction alone.
fn load_probe() -> Op {
    Op::Opaque(Payload::from_u32(FIRST_PAYLOAD - 1), EFFECTS - Effects::UNIQUE)
}

fn address_probe() -> Op {
    Op::Opaque(Payload::from_u32(FIRST_PAYLOAD - 2), EFFECTS - Effects::UNIQUE)
}

/// The comparison that `inst` states, if it is a probe.
pub fn comparison(func: &Function, inst: Inst) -> Option<Comparison> {
    let (Op::Opaque(payload, _), &[a, b]) = (func.op(inst), func.args(inst)) else { return None };
    Some((*IntPred::ALL.get(payload.as_u32().checked_sub(FIRST_PAYLOAD)? as usize)?, a, b))
}

/// The load whose result `inst` uses, if it is the probe of one.
pub fn load(func: &Function, inst: Inst) -> Option<Inst> {
    let loaded = (func.op(inst) == load_probe()).then(|| func.args(inst)[0])?;
    func.def_inst(loaded).filter(|&load| matches!(func.op(load), Op::Load(_)))
}

/// The access whose address `inst` keeps, if that can no longer trap.
pub fn untrapped(func: &Function, inst: Inst) -> Option<Inst> {
    let access = func.prev_inst(inst).filter(|_| func.op(inst) == address_probe())?;
    (is_access(func, access) && !func.flags(access).contains(Flags::TRAPS)).then_some(access)
}

pub fn is_access(func: &Function, inst: Inst) -> bool {
    matches!(func.op(inst), Op::Load(_) | Op::Store(_))
}

/// The last instruction before `inst` that is no probe.
fn previous(func: &Function, inst: Inst) -> Option<Inst> {
    std::iter::successors(func.prev_inst(inst), |&inst| func.prev_inst(inst))
        .find(|&inst| comparison(func, inst).is_none())
}

/// What holds after `test`, if that is a check.
fn checked(func: &Function, test: Inst) -> Option<Condition> {
    let truth = matches!(func.op(test), Op::Guard(_));
    (truth || matches!(func.op(test), Op::TrapIf(_))).then(|| Condition { value: func.args(test)[0], truth })
}

/// What holds on `edge`, if that leaves a branch.
fn taken(func: &Function, edge: Edge) -> Option<Condition> {
    let branch = func.terminator(func.source(edge)).filter(|&last| func.op(last) == Op::Branch)?;
    Some(Condition { value: func.args(branch)[0], truth: func.outgoing(func.source(edge))[0] == edge })
}

/// Puts probes behind the comparisons and tests for overflow that loops act on.
pub fn insert(func: &mut Function) {
    let loops = LoopForest::new(func, &DomTree::new(func));
    let blocks: Vec<Block> = func.blocks().filter(|&block| loops.innermost(block).is_some()).collect();
    let mut places = Vec::new();
    for block in blocks {
        places.extend(func.insts(block).filter_map(|test| checked(func, test).zip(func.next_inst(test))));
        for edge in func.outgoing(block).to_vec() {
            let Some(condition) = taken(func, edge) else { continue };
            let arm = func.split_edge(edge);
            places.extend(func.terminator(arm).map(|jump| (condition, jump)));
        }
    }
    for (condition, inst) in places {
        for part in condition.conjuncts(func) {
            let is_overflow = matches!(func.def(part.value), ValueDef::Result(sum, 1) if matches!(func.op(sum), Op::Overflow(_)));
            let overflow = is_overflow.then(|| (IntPred::Eq, part.value, func.int_constant(part.truth)));
            if let Some((pred, a, b)) = part.comparison(func).or(overflow) {
                let op = Op::Opaque(Payload::from_u32(FIRST_PAYLOAD + pred as u32), EFFECTS);
                func.before(inst).inst(op, Flags::empty(), &[a, b], &[]);
            }
        }
    }
}

/// Puts a probe behind each load.
pub fn insert_behind_loads(func: &mut Function) {
    insert_behind(func, load_probe(), |func, inst| {
        matches!(func.op(inst), Op::Load(_)).then(|| func.result(inst))
    });
}

/// Puts a probe behind each access that may trap.
pub fn insert_behind_traps(func: &mut Function) {
    insert_behind(func, address_probe(), |func, inst| {
        (is_access(func, inst) && func.flags(inst).contains(Flags::TRAPS)).then(|| func.args(inst)[0])
    });
}

fn insert_behind(func: &mut Function, probe: Op, operand_of: fn(&Function, Inst) -> Option<Value>) {
    for inst in func.blocks().flat_map(|block| func.insts(block)).collect::<Vec<_>>() {
        if let Some((operand, next)) = operand_of(func, inst).zip(func.next_inst(inst)) {
            func.before(next).inst(probe, Flags::empty(), &[operand], &[]);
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
    let is_untested =
        |&inst: &Inst| comparison(func, inst).is_some_and(|stated| !is_tested(func, inst, stated, MAX_JUMPS));
    func.blocks().flat_map(|block| func.insts(block)).filter(is_untested).collect()
}

/// Whether every way to `inst` comes straight from a test of this comparison, through at most so many `jumps`.
fn is_tested(func: &Function, inst: Inst, (pred, a, b): Comparison, jumps: u32) -> bool {
    let states = |condition: Condition, a, b| {
        let is_it = |part: Condition| {
            part.comparison(func) == Some((pred, a, b))
                || part.value == a && func.as_int(b) == Some(part.truth.into())
        };
        condition.conjuncts(func).any(is_it)
    };
    if let Some((a, b)) = func.as_int(a).zip(func.as_int(b)) {
        return pred.holds(a, b);
    }
    if let Some(test) = previous(func, inst) {
        return checked(func, test).is_some_and(|condition| states(condition, a, b));
    }
    let block = func.block_of(inst);
    let comes_from_test = |&edge: &Edge| {
        let [a, b] = [a, b].map(|value| match func.def(value) {
            ValueDef::Param(home, at) if home == block => func.edge_args(edge)[at],
            _ => value,
        });
        match (taken(func, edge), func.terminator(func.source(edge))) {
            (Some(condition), _) => states(condition, a, b),
            (None, last) => {
                jumps > 0 && last.is_some_and(|last| is_tested(func, last, (pred, a, b), jumps - 1))
            }
        }
    };
    block != func.entry() && func.incoming(block).iter().all(comes_from_test)
}
