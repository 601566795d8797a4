//! Instructions, and their order within a block.

use super::Function;
use super::operands::List;
use super::values::Origin;
use crate::{BinOp, Block, Constant, Effects, Flags, Inst, Notes, Op, Symbol, Type, Use, Value};
use cranelift_entity::packed_option::PackedOption;

/// The distance between the ranks of appended instructions.
const RANK_GAP: u64 = 1 << 24;

#[derive(Clone, Debug)]
pub(super) struct InstData {
    pub(super) op: Op,
    flags: Flags,
    /// What the operation may do with these flags. Nearly every walk asks.
    effects: Effects,
    pub(super) args: List,
    first_result: u32,
    result_count: u32,
    block: PackedOption<Block>,
    prev: PackedOption<Inst>,
    next: PackedOption<Inst>,
    /// Rises along a block, so that order is one comparison.
    rank: u64,
}

impl Function {
    /// One more than the greatest index of an instruction, for sizing tables.
    pub fn inst_bound(&self) -> usize {
        self.insts.len()
    }

    /// The operation of `inst`.
    #[inline]
    pub fn op(&self, inst: Inst) -> Op {
        self.insts[inst].op
    }

    /// The flags of `inst`.
    #[inline]
    pub fn flags(&self, inst: Inst) -> Flags {
        self.insts[inst].flags
    }

    /// Whether neither the flags nor the notes of `inst` promise anything of its result, so that they cannot make it poison.
    #[inline]
    pub fn promises_nothing(&self, inst: Inst) -> bool {
        !self.flags(inst).intersects(Flags::POISON) && self.notes(inst).facts.is_none()
    }

    /// The operands of `inst`, without the arguments of its edges.
    #[inline]
    pub fn args(&self, inst: Inst) -> &[Value] {
        self.operands.get(self.insts[inst].args)
    }

    /// The results of `inst`.
    #[inline]
    pub fn results(
        &self,
        inst: Inst,
    ) -> impl ExactSizeIterator<Item = Value> + DoubleEndedIterator + Clone + use<> {
        let InstData { first_result, result_count, .. } = self.insts[inst];
        (first_result..first_result + result_count).map(Value::from_u32)
    }

    /// The first result of an instruction that has one.
    #[inline]
    pub fn result(&self, inst: Inst) -> Value {
        debug_assert!(self.insts[inst].result_count > 0, "{inst} has no result");
        Value::from_u32(self.insts[inst].first_result)
    }

    /// The annotations of `inst`.
    #[inline]
    pub fn notes(&self, inst: Inst) -> Notes {
        self.notes[inst]
    }

    /// The annotations of `inst`, for editing.
    pub fn notes_mut(&mut self, inst: Inst) -> &mut Notes {
        &mut self.notes[inst]
    }

    /// What `inst` may do. A division by a harmless constant has no effects.
    #[inline]
    pub fn effects(&self, inst: Inst) -> Effects {
        let InstData { op, effects, .. } = self.insts[inst];
        match op {
            Op::Binary(kind) if !effects.is_empty() && self.has_harmless_divisor(inst, kind) => {
                Effects::empty()
            }
            _ => effects,
        }
    }

    fn has_harmless_divisor(&self, inst: Inst, kind: BinOp) -> bool {
        self.args(inst).get(1).and_then(|&divisor| self.as_int(divisor)).is_some_and(|divisor| {
            !divisor.is_zero() && (matches!(kind, BinOp::UDiv | BinOp::URem) || !divisor.is_all_ones())
        })
    }

    /// The symbol that a direct call calls.
    #[inline]
    pub fn callee(&self, inst: Inst) -> Option<Symbol> {
        let &callee = self.args(inst).first().filter(|_| self.op(inst).is_call())?;
        if let Constant::Address(symbol, 0) = self.as_constant(callee)? { Some(symbol) } else { None }
    }

    /// Whether `inst` has not been removed.
    #[inline]
    pub fn has_inst(&self, inst: Inst) -> bool {
        self.insts[inst].block.is_some()
    }

    /// The block of an instruction that has not been removed.
    #[inline]
    pub fn block_of(&self, inst: Inst) -> Block {
        self.insts[inst].block.expect("the instruction was removed")
    }

    /// Whether `a` stands before `b`, which is in the same block.
    #[inline]
    pub fn precedes(&self, a: Inst, b: Inst) -> bool {
        self.insts[a].rank < self.insts[b].rank
    }

    /// The instructions of `block` in order, the terminator included.
    #[inline]
    pub fn insts(&self, block: Block) -> impl Iterator<Item = Inst> {
        self.insts_and_records(block).filter(|&inst| !self.op(inst).is_record())
    }

    /// The instructions of `block` with the debug records between them, for copying and writing.
    ///
    /// A record's operand is not a use: [`resolve`](Self::resolve) it, and treat the variable as lost if
    /// the value is detached or does not dominate the record.
    #[inline]
    pub fn insts_and_records(&self, block: Block) -> impl Iterator<Item = Inst> {
        std::iter::successors(self.blocks[block].first.expand(), |&inst| self.insts[inst].next.expand())
    }

    /// The first instruction of `block`.
    #[inline]
    pub fn first_inst(&self, block: Block) -> Option<Inst> {
        self.insts(block).next()
    }

    /// The instruction after `inst` in its block.
    #[inline]
    pub fn next_inst(&self, inst: Inst) -> Option<Inst> {
        let step = |&inst: &Inst| self.insts[inst].next.expand();
        std::iter::successors(step(&inst), step).find(|&inst| !self.op(inst).is_record())
    }

    /// The instruction before `inst` in its block.
    #[inline]
    pub fn prev_inst(&self, inst: Inst) -> Option<Inst> {
        let step = |&inst: &Inst| self.insts[inst].prev.expand();
        std::iter::successors(step(&inst), step).find(|&inst| !self.op(inst).is_record())
    }

    /// The instruction that ends `block`; a verified function has one in every block.
    #[inline]
    pub fn terminator(&self, block: Block) -> Option<Inst> {
        self.blocks[block].last.expand().filter(|&inst| self.op(inst).is_terminator())
    }

    /// Changes the operation, keeping the results. A terminator must stay one, and so must a record.
    pub fn set_op(&mut self, inst: Inst, op: Op) {
        self.edits += 1;
        let data = &mut self.insts[inst];
        (data.op, data.effects) = (op, op.effects(data.flags));
    }

    /// Replaces the flags.
    pub fn set_flags(&mut self, inst: Inst, flags: Flags) {
        let data = &mut self.insts[inst];
        self.edits += u64::from(data.flags != flags);
        (data.flags, data.effects) = (flags, data.op.effects(flags));
    }

    /// Replaces one operand.
    pub fn set_arg(&mut self, inst: Inst, index: usize, value: Value) {
        self.set_use(Use::Operand(inst, index), value);
    }

    /// Replaces all operands.
    pub fn set_args(&mut self, inst: Inst, args: &[Value]) {
        self.insts[inst].args = self.fill_list(self.insts[inst].args, self.owner_of(inst), args);
    }

    /// Removes `inst`, and a terminator's edges with it. Remaining uses of its results must go too before
    /// the function is valid again.
    pub fn remove_inst(&mut self, inst: Inst) {
        if self.op(inst).is_terminator() {
            self.remove_edges(self.block_of(inst), |_| true);
        }
        self.set_args(inst, &[]);
        self.unplace(inst);
        self.live_insts -= usize::from(!self.op(inst).is_record());
        for result in self.results(inst) {
            self.values[result].origin = Origin::Detached;
        }
    }

    /// Replaces the uses of the only result of `inst` by `value`, and removes `inst`.
    pub fn replace_inst(&mut self, inst: Inst, value: Value) {
        self.replace_uses(self.result(inst), value);
        self.remove_inst(inst);
    }

    /// Moves an instruction that is no terminator to just before `before`.
    pub fn move_before(&mut self, inst: Inst, before: Inst) {
        self.unplace(inst);
        self.place(inst, self.block_of(before), Some(before));
    }

    /// Moves an instruction that is no terminator to the end of `block`, before its terminator.
    pub fn move_to_end(&mut self, inst: Inst, block: Block) {
        self.unplace(inst);
        self.place(inst, block, self.terminator(block));
    }

    /// Makes an instruction that is in no block yet.
    pub(crate) fn create_inst(
        &mut self,
        op: Op,
        flags: Flags,
        args: &[Value],
        results: &[Type],
        notes: Notes,
    ) -> Inst {
        let inst = self.insts.push(InstData {
            op,
            flags,
            effects: op.effects(flags),
            args: List::default(),
            first_result: self.values.len() as u32,
            result_count: results.len() as u32,
            block: None.into(),
            prev: None.into(),
            next: None.into(),
            rank: 0,
        });
        self.notes.push(notes);
        self.live_insts += usize::from(!op.is_record());
        for (index, &ty) in (0..).zip(results) {
            self.add_value(ty, Origin::Result(inst, index));
        }
        self.set_args(inst, args);
        inst
    }

    /// Links `inst` into `block` before `next`, or last.
    pub(crate) fn place(&mut self, inst: Inst, block: Block, next: Option<Inst>) {
        self.edits += 1;
        let prev = match next {
            Some(next) => std::mem::replace(&mut self.insts[next].prev, inst.into()),
            None => std::mem::replace(&mut self.blocks[block].last, inst.into()),
        };
        match prev.expand() {
            Some(prev) => self.insts[prev].next = inst.into(),
            None => self.blocks[block].first = inst.into(),
        }
        let data = &mut self.insts[inst];
        (data.block, data.prev, data.next) = (block.into(), prev, next.into());
        self.assign_rank(inst, prev.map(|prev| self.insts[prev].rank).unwrap_or(0));
    }

    /// Ranks `inst` above `floor`. Where there is no gap, it spreads out the shortest run of followers
    /// that leaves ample room, which takes logarithmic amortized time.
    fn assign_rank(&mut self, inst: Inst, floor: u64) {
        let mut count = 1;
        let mut beyond = self.insts[inst].next.expand();
        while let Some(next) = beyond.filter(|&next| self.insts[next].rank - floor <= count * count) {
            count += 1;
            beyond = self.insts[next].next.expand();
        }
        let gap = beyond.map_or(RANK_GAP, |next| (self.insts[next].rank - floor) / (count + 1));
        let mut current = inst;
        for step in 1..=count {
            self.insts[current].rank = floor + step * gap;
            current = self.insts[current].next.expand().unwrap_or(current);
        }
    }

    pub(super) fn unplace(&mut self, inst: Inst) {
        self.edits += 1;
        let block = self.block_of(inst);
        let InstData { prev, next, .. } = self.insts[inst];
        self.insts[inst].block = None.into();
        match prev.expand() {
            Some(prev) => self.insts[prev].next = next,
            None => self.blocks[block].first = next,
        }
        match next.expand() {
            Some(next) => self.insts[next].prev = prev,
            None => self.blocks[block].last = prev,
        }
    }

    /// Appends `first` and all that follows it, with the edges, to a block that has no terminator.
    pub(super) fn move_tail(&mut self, first: Inst, to: Block) {
        self.hand_over_edges(self.block_of(first), to);
        let mut next = Some(first);
        while let Some(inst) = next {
            next = self.insts[inst].next.expand();
            self.unplace(inst);
            self.place(inst, to, None);
        }
    }
}
