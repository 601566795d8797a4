//! What one loop does to memory.

use crate::{Aliases, Base, Location};
use loopwright_ir::{Block, Effects, Inst};
use loopwright_loops::{Loop, LoopForest};
use loopwright_scev::{Scev, Sign};
use std::cell::Cell;

/// The comparisons that any loop may spend, and those that each memory instruction adds.
const BASE_BUDGET: usize = 4096;
const BUDGET_PER_INST: usize = 48;

/// The memory instructions and effects of a loop, its inner loops included.
///
/// Its answers hold across iterations. All queries together take time linear in the loop's size: once the
/// budget is spent, every instruction is taken to touch everything.
#[derive(Debug)]
pub struct LoopMemory<'a> {
    scev: Option<&'a Scev<'a>>,
    aliases: Aliases<'a>,
    effects: Effects,
    readers: Vec<Inst>,
    writers: Vec<Inst>,
    budget: Cell<usize>,
}

impl<'a> LoopMemory<'a> {
    /// Walks `lp` once.
    pub fn new(aliases: &Aliases<'a>, loops: &'a LoopForest<Block>, lp: Loop) -> Self {
        let func = aliases.func;
        let (mut effects, mut readers, mut writers) = (Effects::empty(), Vec::new(), Vec::new());
        for inst in loops.blocks(lp).iter().flat_map(|&block| func.insts(block)) {
            let own = func.effects(inst);
            effects |= own;
            readers.extend((own.reads() || func.op(inst).is_call()).then_some(inst));
            writers.extend((own.writes() || own.contains(Effects::RETURNS_TWICE)).then_some(inst));
        }
        let budget = Cell::new(BASE_BUDGET + BUDGET_PER_INST * (readers.len() + writers.len()));
        Self { scev: None, aliases: aliases.across(loops, lp), effects, readers, writers, budget }
    }

    /// Also tells an invariant location from loads and stores whose offsets never reach it, as `a[0]` from
    /// `a[i]` where `i` runs from 1 to 99.
    pub fn with_ranges(self, scev: &'a Scev<'a>) -> Self {
        Self { scev: Some(scev), ..self }
    }

    /// Alias analysis across the iterations of the loop.
    pub fn aliases(&self) -> &Aliases<'a> {
        &self.aliases
    }

    /// The effects of all instructions together.
    pub fn effects(&self) -> Effects {
        self.effects
    }

    /// The instructions that may read memory, in the order of the loop's blocks.
    pub fn readers(&self) -> &[Inst] {
        &self.readers
    }

    /// The instructions that may write memory, in the order of the loop's blocks.
    pub fn writers(&self) -> &[Inst] {
        &self.writers
    }

    /// The instructions that may read `location`.
    pub fn readers_of(&self, location: Location) -> impl Iterator<Item = Inst> {
        self.readers.iter().copied().filter(move |&inst| {
            !self.spend() || self.aliases.may_read(inst, location) && !self.is_out_of_range(inst, location)
        })
    }

    /// The instructions that may write `location`.
    pub fn writers_of(&self, location: Location) -> impl Iterator<Item = Inst> {
        let writers = if self.aliases.is_constant(location) { &[] } else { &self.writers[..] };
        writers.iter().copied().filter(move |&inst| {
            !self.spend() || self.aliases.may_write(inst, location) && !self.is_out_of_range(inst, location)
        })
    }

    /// Whether the loop may read `location`.
    pub fn is_read(&self, location: Location) -> bool {
        self.readers_of(location).next().is_some()
    }

    /// Whether the loop may write `location`.
    pub fn is_written(&self, location: Location) -> bool {
        self.writers_of(location).next().is_some()
    }

    /// Whether the loop may change what `reader`, a load or any other instruction, reads.
    pub fn clobbers(&self, reader: Inst) -> bool {
        let func = self.aliases.func;
        match Location::source(func, reader) {
            Some(location) => self.is_written(location),
            None => {
                func.effects(reader).reads()
                    && self
                        .writers
                        .iter()
                        .any(|&writer| !self.spend() || self.aliases.may_clobber(writer, reader))
            }
        }
    }

    /// Whether the budget is spent, so that answers have become pessimistic.
    pub fn is_exhausted(&self) -> bool {
        self.budget.get() == 0
    }

    fn is_out_of_range(&self, access: Inst, location: Location) -> bool {
        let func = self.aliases.func;
        let (Some(scev), Some(moving)) = (self.scev, Location::of(func, access)) else { return false };
        // A pointer that the loop steps may come from any base. These questions are far cheaper than a range.
        let [first, second] = [moving, location].map(|at| self.aliases.pointer(at.pointer).address.base);
        (first == second || matches!(first, Base::Value(base) if !self.aliases.is_stable(base)))
            && self.aliases.object(moving.pointer) == self.aliases.object(location.pointer)
            && self.aliases.is_stable(location.pointer)
            && stays_clear(scev, moving, func.block_of(access), location) == Some(true)
    }

    fn spend(&self) -> bool {
        self.budget.replace(self.budget.get().saturating_sub(1)) > 0
    }
}

/// Whether `moving`, whenever `place` runs, lies wholly to one side of `fixed`, which has the same base pointer.
fn stays_clear(scev: &Scev<'_>, moving: Location, place: Block, fixed: Location) -> Option<bool> {
    let [(base, offset), (fixed_base, fixed_offset)] =
        [scev.base_and_offset(scev.expr(moving.pointer)?)?, scev.base_and_offset(scev.expr(fixed.pointer)?)?];
    if base != fixed_base {
        return None;
    }
    let distance = scev.range_at(scev.sub(offset, fixed_offset), place);
    let (least, greatest) = (distance.min(Sign::Signed).signed(), distance.max(Sign::Signed).signed());
    Some(least >= fixed.size?.into() || greatest <= -i128::from(moving.size?))
}
