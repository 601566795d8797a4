//! Interrupt polls: the plain loads that must stay in their loops.
//!
//! A runtime interrupts a loop by writing a flag from another thread or a signal handler. The loop reads the
//! flag with a plain load, which is enough because Cranelift never hoists one. CLIF does not say which loads
//! these are, so we take for a poll each load in a cycle that is not `readonly` and decides a branch or a trap,
//! unless it does so by way of a comparison with a counter:
//!
//! ```text
//! brif (load flag) & 4                      a poll
//! brif (load epoch) >= deadline             a poll, also if the slow path moves the deadline
//! brif (load flag) | (i >= load length)     the flag is a poll, the length is none
//! brif (load a[i]) > (load threshold)       neither is a poll
//! ```
//!
//! A poll becomes a volatile load, which only strip-mining takes out of a loop. [`find`] finds the polls, and
//! [`barriers`] keeps Cranelift from undoing that in the code that the passes leave.

mod counters;
mod places;

use counters::Counters;
use loopwright_cfg::DomTree;
use loopwright_ir::{BinOp, Block, Constant, Effects, Flags, Function, Inst, Op, Value, ValueDef};
use loopwright_loops::LoopForest;
use places::{Stored, split};
use rustc_hash::FxHashSet;
use std::cell::LazyCell;
use std::cmp::Reverse;

/// Makes the polls of a function that was just imported volatile.
pub(crate) fn mark(func: &mut Function, polls: Vec<Inst>) {
    for poll in polls {
        match func.op(poll) {
            Op::Opaque(payload, effects) => {
                func.set_op(poll, Op::Opaque(payload, effects | Effects::OBSERVABLE))
            }
            _ => func.set_flags(poll, func.flags(poll) | Flags::VOLATILE | Flags::POLL),
        }
    }
}

/// The polls that need a `sequence_point` before them.
///
/// Cranelift replaces a load by an earlier access to its address, even by one before the loop, and rotation
/// and peeling put such accesses there. Polls with no store and no join between them share a barrier, so that
/// Cranelift can still merge them.
pub(crate) fn barriers(func: &Function) -> FxHashSet<Inst> {
    let is_poll = |inst| is_plain_load(func, inst) && func.effects(inst).contains(Effects::OBSERVABLE);
    let mut barriers = FxHashSet::default();
    if !func.blocks().flat_map(|block| func.insts(block)).any(is_poll) {
        return barriers;
    }
    let mut ends_fenced = vec![false; func.block_bound()];
    for &block in DomTree::new(func).reverse_postorder() {
        let mut is_fenced = matches!(func.incoming(block), &[edge] if ends_fenced[func.source(edge).index()]);
        for inst in func.insts(block) {
            is_fenced &= !func.effects(inst).writes();
            if is_poll(inst) && !std::mem::replace(&mut is_fenced, true) {
                barriers.insert(inst);
            }
        }
        ends_fenced[block.index()] = is_fenced;
    }
    barriers
}

/// Whether `inst` reads memory that may change, and writes none. A load in the other byte order is opaque.
pub(crate) fn is_plain_load(func: &Function, inst: Inst) -> bool {
    match func.op(inst) {
        Op::Load(_) => !func.flags(inst).contains(Flags::INVARIANT),
        Op::Opaque(_, effects) => effects.reads() && !effects.writes(),
        _ => false,
    }
}

/// The loads that may be polls.
pub(crate) fn find(func: &Function, dom: &DomTree<Block>, loops: &LoopForest<Block>) -> Vec<Inst> {
    if loops.is_empty() && loops.is_reducible() {
        return Vec::new();
    }
    let mut search = Search {
        func,
        counters: Counters::new(func, dom, loops),
        stored: Stored::default(),
        pending: Vec::new(),
        seen: FxHashSet::default(),
        polls: Vec::new(),
    };
    let (mut decisions, needed) = (Vec::new(), LazyCell::new(|| needed_values(func)));
    for block in func.blocks().filter(|&block| search.counters.repeats(block)) {
        for inst in func.insts(block) {
            search.stored.add(func, inst);
            let stays_in = if func.op(inst).is_terminator() { depth_kept(func, loops, block) } else { 0 };
            decisions.extend(deciding_values(func, inst).iter().map(|&value| (stays_in, value)));
            decisions.extend(diverting_value(func, inst).map(|value| (0, value)));
            // A runtime may also take away the page that the loop reads for no other purpose.
            if is_plain_load(func, inst)
                && func.effects(inst).may_leave()
                && !needed[func.result(inst).index()]
            {
                decisions.push((0, func.result(inst)));
            }
        }
    }
    // The fewer loops a decision leaves, the more loads it makes polls. In this order no value needs a second visit.
    decisions.sort_by_key(|&(stays_in, _)| Reverse(stays_in));
    for (stays_in, condition) in decisions {
        search.pending.push((condition, Role::Decides));
        while let Some((value, role)) = search.pending.pop() {
            search.visit(value, role, stays_in);
        }
    }
    search.polls
}

/// The operands that decide where control goes from `inst`, or whether it traps.
fn deciding_values(func: &Function, inst: Inst) -> &[Value] {
    let (args, effects) = (func.args(inst), func.effects(inst));
    match func.op(inst) {
        Op::Branch | Op::Switch | Op::TrapIf(_) | Op::Guard(_) => &args[..1],
        Op::Binary(_) if effects.may_leave() => &args[1..],
        Op::Opaque(..) if effects == Effects::MAY_TRAP => args,
        _ => &[],
    }
}

/// The number of loops around `block` that none of its edges leaves.
fn depth_kept(func: &Function, loops: &LoopForest<Block>, block: Block) -> usize {
    let common = |edge| loops.common_loop(loops.innermost(block)?, loops.innermost(func.target(edge))?);
    let depths = func.outgoing(block).iter().map(|&edge| common(edge).map_or(0, |lp| loops.depth(lp)));
    depths.min().unwrap_or(0)
}

/// The condition that gives `inst`, an access that may trap, a fixed address such as null in place of its own.
fn diverting_value(func: &Function, inst: Inst) -> Option<Value> {
    let traps = matches!(func.op(inst), Op::Load(_) | Op::Store(_)) && func.effects(inst).may_leave();
    let address = *func.args(inst).first().filter(|_| traps)?;
    let (Op::Select, &[condition, a, b]) = func.def_op(split(func, address).0)? else { return None };
    let is_number = |arm| matches!(func.as_constant(split(func, arm).0), Some(Constant::Bits(_)));
    (is_number(a) || is_number(b)).then_some(condition)
}

/// By value: whether it reaches an effect or a terminator's operand.
fn needed_values(func: &Function) -> Vec<bool> {
    let is_root = |&inst: &Inst| {
        let effects = func.effects(inst);
        func.op(inst).is_terminator() || effects.writes() || effects.may_leave()
    };
    let roots = func.blocks().flat_map(|block| func.insts(block)).filter(is_root);
    let mut pending: Vec<Value> = roots.flat_map(|inst| func.args(inst)).copied().collect();
    let mut needed = vec![false; func.value_bound()];
    while let Some(value) = pending.pop() {
        match func.def(value) {
            _ if std::mem::replace(&mut needed[value.index()], true) => {}
            ValueDef::Result(inst, _) => pending.extend(func.args(inst)),
            ValueDef::Param(block, index) => {
                pending.extend(func.incoming(block).iter().map(|&edge| func.edge_args(edge)[index]));
            }
            _ => {}
        }
    }
    needed
}

/// What a value is to the decision that it feeds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    /// A change of the value may be all that the loop waits for.
    Decides,
    /// It is compared with a counter or combined with one, as a length is.
    Bounds,
}

/// A walk back from the conditions to the loads that they are computed from.
struct Search<'a> {
    func: &'a Function,
    counters: Counters<'a>,
    stored: Stored,
    pending: Vec<(Value, Role)>,
    seen: FxHashSet<(Value, Role)>,
    polls: Vec<Inst>,
}

impl Search<'_> {
    fn push(&mut self, values: &[Value], role: Role) {
        self.pending.extend(values.iter().map(|&value| (value, role)));
    }

    /// Follows `value` for a decision that leaves all but the `stays_in` outermost loops.
    fn visit(&mut self, value: Value, role: Role, stays_in: usize) {
        let func = self.func;
        let Some(block) = func.def_block(value).filter(|&block| self.counters.repeats(block)) else { return };
        if !self.seen.insert((value, role)) {
            return;
        }
        let counts = |value: Value| self.counters.drives(value, block, stays_in);
        let inherited = if counts(value) { Role::Bounds } else { role };
        let inst = match func.def(value) {
            ValueDef::Result(inst, _) => inst,
            ValueDef::Param(_, index) => {
                let args = func.incoming(block).iter().map(|&edge| (func.edge_args(edge)[index], inherited));
                // In `total += load flag`, the flag moves the counter.
                let steps = self.counters.steps(value).iter().map(|&step| (step, Role::Decides));
                return self.pending.extend(args.chain(steps));
            }
            _ => return,
        };
        match (func.op(inst), func.args(inst)) {
            // Against a constant, an operand such as `flag | i` is still taken apart.
            (Op::ICmp(_) | Op::FCmp(_), args @ &[a, b]) => {
                let is_bound = (counts(a) || counts(b)) && !func.is_constant(a) && !func.is_constant(b);
                self.push(args, if is_bound { Role::Bounds } else { Role::Decides });
            }
            (Op::Select, &[condition, a, b]) => {
                let is_arm = |&value: &Value| (value == a || value == b) && !func.is_constant(value);
                let is_clamp =
                    matches!(func.def_op(condition), Some((Op::ICmp(_), args)) if args.iter().any(is_arm));
                if role == Role::Decides || !is_clamp {
                    self.push(&[condition], Role::Decides);
                }
                self.push(&[a, b], role);
            }
            (Op::Binary(BinOp::And | BinOp::Or | BinOp::Xor) | Op::Cast(_), args) => self.push(args, role),
            (_, args) => {
                if role == Role::Decides && is_plain_load(func, inst) {
                    self.polls.extend((inherited == Role::Decides).then_some(inst));
                    let earlier = self.stored.take(func, inst);
                    self.push(&earlier, Role::Decides);
                }
                self.push(args, inherited);
            }
        }
    }
}
