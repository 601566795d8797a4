//! Stack objects that are never alive together share a slot.
//!
//! Inlining brings many short-lived objects into one frame, and Cranelift gives each slot bytes of its own. So the
//! instructions are numbered, and each object gets the ranges of numbers at which it may be alive: all that can be
//! reached from a `lifetime_start` without passing a `lifetime_end`. The largest objects then choose first.

use super::memory::STACK_ALIGN;
use cranelift_codegen::ir::{self as clif, StackSlot, StackSlotData, StackSlotKind};
use loopwright_ir::{Access, Block, Function, Inst, Op};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

/// The most slots that are shared. Each object tries all of them.
const MAX_SLOTS: usize = 32;
/// How often, on average, a block may be visited for all objects together.
const VISITS_PER_BLOCK: usize = 64;
/// Larger objects stay apart, so that the limit on a slot's size is checked in one place.
const MAX_SIZE: u32 = 1 << 24;

/// The slot of each `alloca` that has lifetime markers and got one.
pub(super) fn share(func: &Function, out: &mut clif::Function) -> FxHashMap<Inst, StackSlot> {
    let plain = |inst: Inst| match func.op(inst) {
        Op::Alloca(access) if func.args(inst).is_empty() => Some((inst, access)),
        _ => None,
    };
    let fits = |&(_, access): &(Inst, Access)| access.align() <= STACK_ALIGN && access.size() <= MAX_SIZE;
    let mut objects: Vec<(Inst, Access)> = func.insts(func.entry()).filter_map(plain).filter(fits).collect();
    let mut chosen = FxHashMap::default();
    let Some(mut lives) = (objects.len() > 1).then(|| Lives::new(func)).flatten() else { return chosen };
    objects.sort_by_key(|&(_, access)| Reverse(access.size()));
    // Each slot, with the end of each range in which it is taken, by its start.
    let mut slots: Vec<(StackSlot, BTreeMap<usize, usize>)> = Vec::new();
    for (alloca, access) in objects {
        let Some(life) = lives.of(alloca) else { continue };
        let is_free = |taken: &BTreeMap<usize, usize>| {
            life.iter()
                .all(|range| taken.range(..range.end).next_back().is_none_or(|(_, &end)| end <= range.start))
        };
        let at = slots.iter().position(|(_, taken)| is_free(taken)).unwrap_or(slots.len());
        if at == slots.len() && at < MAX_SLOTS {
            let data = StackSlotData::new(StackSlotKind::ExplicitSlot, access.size().max(1), 0);
            slots.push((out.create_sized_stack_slot(data), BTreeMap::new()));
        }
        if let Some((slot, taken)) = slots.get_mut(at) {
            let shift = &mut out.sized_stack_slots[*slot].align_shift;
            *shift = (*shift).max(access.align().ilog2() as u8);
            taken.extend(life.into_iter().map(|range| (range.start, range.end)));
            chosen.insert(alloca, *slot);
        }
    }
    chosen
}

struct Lives<'f> {
    func: &'f Function,
    /// The numbers of each block's instructions.
    blocks: FxHashMap<Block, Range<usize>>,
    /// The markers of each `alloca`, by their numbers.
    markers: FxHashMap<Inst, BTreeMap<usize, Inst>>,
    visits_left: usize,
}

impl<'f> Lives<'f> {
    /// None if a marker does not stand directly on an `alloca`, since it may then be about any of them.
    fn new(func: &'f Function) -> Option<Self> {
        let visits_left = VISITS_PER_BLOCK * func.block_bound();
        let mut lives =
            Self { func, blocks: FxHashMap::default(), markers: FxHashMap::default(), visits_left };
        let mut number = 0;
        for block in func.blocks() {
            let first = number;
            for inst in func.insts(block) {
                if let Op::LifetimeStart | Op::LifetimeEnd = func.op(inst) {
                    let object = func.def_inst(func.args(inst)[0]);
                    let alloca = object.filter(|&object| matches!(func.op(object), Op::Alloca(_)))?;
                    lives.markers.entry(alloca).or_default().insert(number, inst);
                }
                number += 1;
            }
            lives.blocks.insert(block, first..number);
        }
        Some(lives)
    }

    /// The ranges in which `alloca` may be alive, which do not overlap. None if that is always, or not known.
    fn of(&mut self, alloca: Inst) -> Option<Vec<Range<usize>>> {
        let (func, markers) = (self.func, self.markers.get(&alloca)?);
        let starts = markers.iter().filter(|&(_, &marker)| func.op(marker) == Op::LifetimeStart);
        let mut work: Vec<(Block, usize)> =
            starts.map(|(&number, &start)| (func.block_of(start), number + 1)).collect();
        let (mut life, mut entered) = (Vec::new(), FxHashSet::default());
        while let Some((block, from)) = work.pop() {
            self.visits_left = self.visits_left.checked_sub(1)?;
            // A further start has its own entry in the list, so any marker ends this range.
            let end = self.blocks[&block].end;
            let next = markers.range(from..end).next().map(|(&number, _)| number + 1);
            life.push(from..next.unwrap_or(end));
            let targets =
                func.outgoing(block).iter().filter(|_| next.is_none()).map(|&edge| func.target(edge));
            work.extend(
                targets
                    .filter(|&target| entered.insert(target))
                    .map(|target| (target, self.blocks[&target].start)),
            );
        }
        (!life.is_empty()).then_some(life)
    }
}
