//! Sinking: what only the code after the loop uses is computed at the exits that carry it.
//!
//! An instruction dominates the exits that carry its result, so there its operands still have the values of its
//! last execution. It has run with those values, so it is defined for them. If it reads, the loop must not write
//! that memory. What nothing uses sinks to no exit, and so disappears.

use super::hoist::Hoisting;
use super::{Survey, landing};
use crate::tools::body::LoopBody;
use loopwright_ir::{Edge, Effects, Function, Inst, Notes, Type, Use, Value};
use loopwright_memory::Location;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The most exits that get a copy of one instruction.
const MAX_COPIES: usize = 4;

type Exits = SmallVec<[Edge; MAX_COPIES]>;

#[derive(Default)]
pub(super) struct Sinks {
    /// Users first.
    order: Vec<Inst>,
    exits: FxHashMap<Inst, Exits>,
    growth: usize,
}

impl Sinks {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn growth(&self) -> usize {
        self.growth
    }

    /// The exits that need `inst`, unless the loop needs it too.
    fn needing(&self, func: &Function, body: &LoopBody, inst: Inst) -> Option<Exits> {
        let mut exits = Exits::new();
        for site in func.results(inst).flat_map(|result| func.uses(result)) {
            let more = match &site {
                Use::Operand(user, _) => &self.exits.get(user)?[..],
                Use::Argument(edge, _) => {
                    let leaves = body.contains(func.source(*edge)) && !body.contains(func.target(*edge));
                    (leaves && !func.is_fixed(*edge)).then_some(std::slice::from_ref(edge))?
                }
            };
            for &exit in more {
                if !exits.contains(&exit) {
                    exits.push(exit);
                }
            }
            if exits.len() > MAX_COPIES {
                return None;
            }
        }
        Some(exits)
    }
}

pub(super) fn plan(survey: &Survey<'_>, hoisting: &Hoisting) -> Sinks {
    let (func, mut sinks) = (survey.view.func, Sinks::default());
    for &block in survey.order.iter().rev() {
        let last = func.terminator(block).and_then(|terminator| func.prev_inst(terminator));
        for inst in std::iter::successors(last, |&inst| func.prev_inst(inst)) {
            let effects = func.effects(inst);
            if !(Effects::READS | Effects::MAY_BE_UNDEFINED).contains(effects) {
                continue;
            }
            let Some(exits) = sinks.needing(func, survey.body, inst).filter(|_| !hoisting.moves(inst)) else {
                continue;
            };
            // Its operands come to live until the exit, which a token or a movable object's address cannot.
            let is_tied = |&arg: &Value| {
                func.ty(arg) == Type::Token || (func.ty(arg) == Type::Ptr && survey.has_safepoint())
            };
            let growth = sinks.growth + exits.len().saturating_sub(1);
            let must_stay =
                || func.args(inst).iter().any(is_tied) || (effects.reads() && is_overtaken(survey, inst));
            if exits.is_empty() || (growth <= survey.view.budget && !must_stay()) {
                sinks.growth = growth;
                sinks.order.push(inst);
                sinks.exits.insert(inst, exits);
            }
        }
    }
    sinks
}

/// Whether a write that comes after `reader` may hit or free its memory. Neither its type nor its being
/// invariant rules that out.
fn is_overtaken(survey: &Survey<'_>, reader: Inst) -> bool {
    let func = survey.view.func;
    match Location::source(func, reader) {
        Some(mut location) => {
            location.invariant = false;
            survey.memory.is_written(location.untyped())
        }
        None => func.notes(reader).type_tag.is_some() || survey.memory.clobbers(reader),
    }
}

pub(super) fn apply(func: &mut Function, body: &LoopBody, sinks: &Sinks, outside: impl Fn(Notes) -> Notes) {
    let mut by_exit: FxHashMap<Edge, Vec<Inst>> = FxHashMap::default();
    for inst in sinks.order.iter().rev() {
        sinks.exits[inst].iter().for_each(|&exit| by_exit.entry(exit).or_default().push(*inst));
    }
    for (&exit, insts) in body.exits.iter().filter_map(|exit| Some((exit, by_exit.get(exit)?))) {
        let block = landing(func, exit);
        let Some(start) = func.first_inst(block) else { continue };
        let mut copies: FxHashMap<Value, Value> = FxHashMap::default();
        for &inst in insts {
            let args: SmallVec<[Value; 4]> =
                func.args(inst).iter().map(|arg| *copies.get(arg).unwrap_or(arg)).collect();
            let types: SmallVec<[Type; 2]> = func.results(inst).map(|result| func.ty(result)).collect();
            let (op, flags, notes) = (func.op(inst), func.flags(inst), outside(func.notes(inst)));
            let copy = func.before(start).annotated(notes).inst(op, flags, &args, &types);
            for (result, copied) in func.results(inst).zip(func.results(copy)) {
                func.copy_value_name(result, copied);
                copies.insert(result, copied);
            }
        }
        let received = func.params(block).iter().zip(func.edge_args(exit));
        let replaced: FxHashMap<Value, Value> =
            received.filter_map(|(&param, arg)| Some((param, *copies.get(arg)?))).collect();
        replaced.iter().for_each(|(&param, &copy)| func.replace_uses(param, copy));
        func.retain_params(block, |_, param| !replaced.contains_key(&param));
    }
    sinks.order.iter().for_each(|&inst| func.remove_inst(inst));
}
