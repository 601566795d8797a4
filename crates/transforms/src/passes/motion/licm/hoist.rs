//! Hoisting: an instruction whose operands and memory do not change runs once, in the preheader.
//!
//! One that can do no harm may be speculated, and loses the promises that held only where it stood. One that
//! may be undefined must be certain to run. One that may trap, unwind or hang must also come before every side
//! effect that stays behind; hoisted ones keep their order, so a run of checks leaves together.

use super::certain::FirstIteration;
use super::{Reason, Survey};
use crate::tools::body::LoopBody;
use loopwright_ir::{CastOp, Effects, Flags, Function, Inst, Notes, Op, Type, Value};
use loopwright_memory::{Base, Location};
use rustc_hash::{FxHashMap, FxHashSet};

/// What ties an instruction to each of its executions.
const PINNED: Effects = Effects::OBSERVABLE
    .union(Effects::UNIQUE)
    .union(Effects::NO_DUPLICATE)
    .union(Effects::CONVERGENT)
    .union(Effects::SAFEPOINT);

pub(super) struct Hoist {
    inst: Inst,
    is_speculated: bool,
}

#[derive(Default)]
pub(super) struct Hoisting {
    pub hoists: Vec<Hoist>,
    /// Why the first invariant instruction that stays does so. One whose memory may change tells most, and goes first.
    pub refusal: Option<Reason>,
    /// The loads and stores that stay and are certain to run.
    pub certain: FxHashSet<Inst>,
    /// For each hoisted instruction, whether it is speculated.
    moved: FxHashMap<Inst, bool>,
}

impl Hoisting {
    pub fn moves(&self, inst: Inst) -> bool {
        self.moved.contains_key(&inst)
    }

    /// Whether `value` is available in the preheader after hoisting.
    pub fn is_invariant(&self, survey: &Survey<'_>, value: Value) -> bool {
        let func = survey.view.func;
        survey.body.is_invariant(func, value) || func.def_inst(value).is_some_and(|inst| self.moves(inst))
    }

    /// Whether `location` can be read in the preheader.
    pub fn is_readable(&self, survey: &Survey<'_>, location: Location, align: u64) -> bool {
        let (func, aliases) = (survey.view.func, &survey.view.aliases);
        let keeps_promises = || match aliases.base_and_offset(location.pointer) {
            Some((Base::Value(base), _)) => {
                func.def_inst(base).is_none_or(|inst| self.moved.get(&inst) != Some(&true))
            }
            _ => true,
        };
        aliases.is_dereferenceable(location, align, survey.body.preheader(func)) && keeps_promises()
    }

    /// Whether an instruction with invariant operands is speculated by hoisting it, or why it must stay.
    fn judge(&self, survey: &Survey<'_>, first: &FirstIteration<'_>, inst: Inst) -> Result<bool, Reason> {
        let func = survey.view.func;
        let (op, effects) = (func.op(inst), func.effects(inst));
        let is_address =
            op == Op::Cast(CastOp::PtrToInt) || func.results(inst).any(|result| func.ty(result) == Type::Ptr);
        if survey.has_safepoint() && is_address {
            return Err(Reason::Safepoint(inst));
        } else if survey.cold.contains(&func.block_of(inst)) {
            return Err(Reason::Cold(inst));
        } else if !first.is_certain() && !self.is_harmless(survey, inst) {
            return Err(Reason::MayNotRun(inst));
        } else if effects.may_leave() && !first.is_clean() {
            return Err(Reason::OutOfOrder(inst));
        }
        let is_undisturbed = match Location::destination(func, inst).map(Location::untyped) {
            Some(location) => {
                survey.memory.writers_of(location).all(|writer| writer == inst)
                    && survey.memory.readers_of(location).all(|reader| survey.precedes(inst, reader))
            }
            // A guard reads memory only when it fails, which it does the first time or never.
            None => matches!(op, Op::Guard(_)) || !effects.reads() || !survey.memory.clobbers(inst),
        };
        if is_undisturbed { Ok(!first.is_certain()) } else { Err(Reason::Clobbered(inst)) }
    }

    fn is_harmless(&self, survey: &Survey<'_>, inst: Inst) -> bool {
        let func = survey.view.func;
        match (func.op(inst), Location::of(func, inst)) {
            _ if func.effects(inst).has_side_effects() => false,
            (Op::Load(_), _) if survey.view.args.flag("speculate") == Some(false) => false,
            (Op::Load(access), Some(location)) => {
                func.flags(inst).contains(Flags::CAN_MOVE)
                    || self.is_readable(survey, location, access.align())
            }
            _ => Effects::READS.contains(func.effects(inst)),
        }
    }
}

/// Whether running `inst` again with the same operands and memory does nothing new.
fn is_idempotent(func: &Function, inst: Inst) -> bool {
    let (op, effects) = (func.op(inst), func.effects(inst));
    !op.is_terminator()
        && !effects.intersects(PINNED)
        && (!effects.contains(Effects::MARKER) || op == Op::Assume)
        && (!effects.writes() || matches!(op, Op::Store(_) | Op::MemSet))
}

pub(super) fn plan(survey: &Survey<'_>) -> Hoisting {
    let func = survey.view.func;
    let (mut hoisting, mut first) = (Hoisting::default(), FirstIteration::new(survey));
    for &block in &survey.order {
        first.enter(block);
        for inst in func.insts(block) {
            if func.args(inst).iter().all(|&arg| hoisting.is_invariant(survey, arg))
                && is_idempotent(func, inst)
            {
                match hoisting.judge(survey, &first, inst) {
                    Ok(is_speculated) => {
                        hoisting.hoists.push(Hoist { inst, is_speculated });
                        hoisting.moved.insert(inst, is_speculated);
                        continue;
                    }
                    Err(_) if matches!(hoisting.refusal, Some(Reason::Clobbered(_))) => {}
                    Err(reason @ Reason::Clobbered(_)) => hoisting.refusal = Some(reason),
                    Err(reason) => hoisting.refusal = hoisting.refusal.or(Some(reason)),
                }
            }
            if first.is_certain() && matches!(func.op(inst), Op::Load(_) | Op::Store(_)) {
                hoisting.certain.insert(inst);
            }
            first.pass(inst);
        }
    }
    hoisting
}

pub(super) fn apply(
    func: &mut Function,
    body: &LoopBody,
    hoists: &[Hoist],
    outside: impl Fn(Notes) -> Notes,
) {
    for &Hoist { inst, is_speculated } in hoists {
        func.move_to_end(inst, body.preheader(func));
        let notes = outside(func.notes(inst));
        *func.notes_mut(inst) = if is_speculated { notes.speculated() } else { notes };
        if is_speculated && !func.flags(inst).contains(Flags::CAN_MOVE) {
            func.set_flags(inst, func.flags(inst) - Flags::INVARIANT);
        }
    }
}
