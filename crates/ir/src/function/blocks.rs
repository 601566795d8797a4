//! Blocks and their parameters.

use super::values::Origin;
use super::{Function, Name};
use crate::{Block, Edge, Inst, LoopHints, Type, Value};
use cranelift_entity::packed_option::PackedOption;
use smallvec::SmallVec;

#[derive(Clone, Debug, Default)]
pub(super) struct BlockData {
    params: SmallVec<[Value; 4]>,
    pub(super) incoming: SmallVec<[Edge; 4]>,
    pub(super) outgoing: SmallVec<[Edge; 4]>,
    pub(super) first: PackedOption<Inst>,
    pub(super) last: PackedOption<Inst>,
    name: Name,
    pub(super) hints: LoopHints,
    cold: bool,
    address_taken: bool,
    removed: bool,
}

impl Function {
    /// The block where execution starts. No edge leads to it.
    #[inline]
    pub fn entry(&self) -> Block {
        Block::from_u32(0)
    }

    /// One more than the greatest index of a block, for sizing tables.
    pub fn block_bound(&self) -> usize {
        self.blocks.len()
    }

    /// The blocks, reachable or not, in the order of their creation.
    #[inline]
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Block> {
        self.blocks.keys().filter(|&block| self.has_block(block))
    }

    /// Whether `block` has not been removed.
    #[inline]
    pub fn has_block(&self, block: Block) -> bool {
        !self.blocks[block].removed
    }

    /// Adds an empty block.
    pub fn add_block(&mut self) -> Block {
        self.graph_edits += 1;
        self.blocks.push(BlockData::default())
    }

    /// Removes a block with its instructions and outgoing edges. The edges into it and the uses of its
    /// values must go too before the function is valid again.
    pub fn remove_block(&mut self, block: Block) {
        self.graph_edits += 1;
        while let Some(inst) = self.blocks[block].last.expand() {
            self.remove_inst(inst);
        }
        for param in std::mem::take(&mut self.blocks[block].params) {
            self.values[param].origin = Origin::Detached;
        }
        self.blocks[block].removed = true;
    }

    /// Moves `inst` and all that follows it into a new block, to which the old one then jumps.
    pub fn split_block(&mut self, inst: Inst) -> Block {
        let (head, tail) = (self.block_of(inst), self.add_block());
        self.blocks[tail].cold = self.blocks[head].cold;
        self.move_tail(inst, tail);
        let notes = self.notes(inst);
        self.at_end(head).located(notes).jump(tail, &[]);
        tail
    }

    /// Appends the target of `edge` to its source. The edge must be a jump, and the only way into its target.
    pub fn merge_blocks(&mut self, edge: Edge) {
        let (head, tail) = (self.source(edge), self.target(edge));
        for index in 0..self.params(tail).len() {
            self.replace_uses(self.params(tail)[index], self.edge_args(edge)[index]);
        }
        if let Some(jump) = self.terminator(head) {
            self.remove_inst(jump);
        }
        if let Some(first) = self.blocks[tail].first.expand() {
            self.move_tail(first, head);
        }
        self.remove_block(tail);
    }

    /// The parameters of `block`.
    #[inline]
    pub fn params(&self, block: Block) -> &[Value] {
        &self.blocks[block].params
    }

    /// Appends a parameter. Each edge into the block then needs [`push_edge_arg`](Self::push_edge_arg).
    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        self.edits += 1;
        let param = self.add_value(ty, Origin::Param(block, self.params(block).len() as u32));
        self.blocks[block].params.push(param);
        param
    }

    /// Removes the parameters that `keep` rejects, with their arguments on all edges.
    pub fn retain_params(&mut self, block: Block, mut keep: impl FnMut(&Self, Value) -> bool) {
        let kept: SmallVec<[bool; 16]> = self.params(block).iter().map(|&param| keep(self, param)).collect();
        if !kept.contains(&false) {
            return;
        }
        self.edits += 1;
        for position in 0..self.incoming(block).len() {
            let edge = self.incoming(block)[position];
            let args = self.edge_args(edge).iter().zip(&kept).filter(|(_, kept)| **kept);
            let args: SmallVec<[Value; 8]> = args.map(|(&arg, _)| arg).collect();
            self.set_edge_args(edge, &args);
        }
        for (param, kept) in std::mem::take(&mut self.blocks[block].params).into_iter().zip(kept) {
            let params = &mut self.blocks[block].params;
            self.values[param].origin =
                if kept { Origin::Param(block, params.len() as u32) } else { Origin::Detached };
            params.extend(kept.then_some(param));
        }
    }

    /// The name that the input gave `block`. Copies share it, so writers make names unique.
    pub fn block_name(&self, block: Block) -> Option<&str> {
        self.name_text(self.blocks[block].name)
    }

    /// The block's name, or else its number as `block7`.
    pub fn block_label(&self, block: Block) -> String {
        self.block_name(block).map_or_else(|| block.to_string(), str::to_owned)
    }

    /// Names a block.
    pub fn set_block_name(&mut self, block: Block, name: &str) {
        self.blocks[block].name = self.store_name(name);
    }

    /// Adds an empty block with the name and coldness of `model`.
    pub fn add_block_like(&mut self, model: Block) -> Block {
        let block = self.add_block();
        (self.blocks[block].name, self.blocks[block].cold) =
            (self.blocks[model].name, self.blocks[model].cold);
        block
    }

    /// Whether `block` is marked as seldom run.
    pub fn is_cold(&self, block: Block) -> bool {
        self.blocks[block].cold
    }

    /// Marks `block` as seldom run, or not.
    pub fn set_cold(&mut self, block: Block, cold: bool) {
        self.blocks[block].cold = cold;
    }

    /// Whether a constant holds the address of `block`. Such a block keeps its name, and is never copied,
    /// removed, or merged into a predecessor.
    pub fn is_address_taken(&self, block: Block) -> bool {
        self.blocks[block].address_taken
    }

    /// Records that a constant holds the address of `block`.
    pub fn set_address_taken(&mut self, block: Block) {
        self.blocks[block].address_taken = true;
    }

    /// The hints of the loop whose header is `block`.
    pub fn loop_hints(&self, block: Block) -> LoopHints {
        self.blocks[block].hints
    }

    /// The hints of the loop whose header is `block`, for editing. Whoever gives a loop another header
    /// moves them there.
    #[inline]
    pub fn loop_hints_mut(&mut self, block: Block) -> &mut LoopHints {
        &mut self.blocks[block].hints
    }
}
