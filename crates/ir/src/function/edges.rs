//! Edges: the successor and predecessor lists, and the arguments that travel along them.

use super::Function;
use super::operands::{List, Owner};
use crate::{Block, Edge, Flags, Op, Use, Value};
use smallvec::SmallVec;

#[derive(Clone, Debug)]
pub(super) struct EdgeData {
    source: Block,
    target: Block,
    pub(super) args: List,
    /// Its index among the target's incoming edges; none once it is removed.
    position: Option<u32>,
    weight: Option<u32>,
}

impl Function {
    /// The edges out of `block`, in the order that its terminator gives them meaning.
    #[inline]
    pub fn outgoing(&self, block: Block) -> &[Edge] {
        &self.blocks[block].outgoing
    }

    /// The edges into `block`. Several may come from one source, with different arguments.
    #[inline]
    pub fn incoming(&self, block: Block) -> &[Edge] {
        &self.blocks[block].incoming
    }

    /// The block that `edge` leaves.
    #[inline]
    pub fn source(&self, edge: Edge) -> Block {
        self.edges[edge].source
    }

    /// The block that `edge` enters.
    #[inline]
    pub fn target(&self, edge: Edge) -> Block {
        self.edges[edge].target
    }

    /// The values that `edge` gives to its target's parameters, all at once.
    #[inline]
    pub fn edge_args(&self, edge: Edge) -> &[Value] {
        self.operands.get(self.edges[edge].args)
    }

    /// Whether `edge` has not been removed.
    pub fn has_edge(&self, edge: Edge) -> bool {
        self.edges[edge].position.is_some()
    }

    /// Whether `edge` belongs to an indirect jump, and so cannot be split or redirected.
    pub fn is_fixed(&self, edge: Edge) -> bool {
        self.terminator(self.source(edge)).is_some_and(|inst| self.op(inst) == Op::IndirectJump)
    }

    /// How often `edge` is taken, relative to the other edges of its source.
    pub fn weight(&self, edge: Edge) -> Option<u32> {
        self.edges[edge].weight
    }

    /// Sets the weight. Writers keep weights only where all edges of a block have one.
    pub fn set_weight(&mut self, edge: Edge, weight: Option<u32>) {
        self.edges[edge].weight = weight;
    }

    /// Appends an edge to the terminator of `source`.
    pub fn add_edge(&mut self, source: Block, target: Block, args: &[Value]) -> Edge {
        let edge =
            self.edges.push(EdgeData { source, target, args: List::default(), position: None, weight: None });
        self.blocks[source].outgoing.push(edge);
        self.redirect(edge, target, args);
        edge
    }

    /// Points `edge` at another block, with new arguments.
    pub fn redirect(&mut self, edge: Edge, target: Block, args: &[Value]) {
        self.set_target(edge, target);
        self.set_edge_args(edge, args);
    }

    /// Points `edge` at another block, keeping its arguments.
    pub fn set_target(&mut self, edge: Edge, target: Block) {
        self.leave_target(edge);
        let incoming = &mut self.blocks[target].incoming;
        (self.edges[edge].target, self.edges[edge].position) = (target, Some(incoming.len() as u32));
        incoming.push(edge);
    }

    /// Replaces all arguments.
    pub fn set_edge_args(&mut self, edge: Edge, args: &[Value]) {
        self.edges[edge].args = self.fill_list(self.edges[edge].args, Owner::Edge(edge), args);
    }

    /// Replaces one argument.
    pub fn set_edge_arg(&mut self, edge: Edge, index: usize, value: Value) {
        self.set_use(Use::Argument(edge, index), value);
    }

    /// Appends an argument.
    pub fn push_edge_arg(&mut self, edge: Edge, value: Value) {
        self.edges[edge].args = self.push_to_list(self.edges[edge].args, Owner::Edge(edge), value);
    }

    /// Exchanges the two edges of a branch, as goes with inverting its condition.
    pub fn swap_edges(&mut self, block: Block) {
        self.graph_edits += 1;
        self.blocks[block].outgoing.swap(0, 1);
    }

    /// Removes the chosen edges out of `block`. The caller adapts the terminator's operands.
    pub fn remove_edges(&mut self, block: Block, mut remove: impl FnMut(Edge) -> bool) {
        for edge in std::mem::take(&mut self.blocks[block].outgoing) {
            if remove(edge) {
                self.leave_target(edge);
                self.set_edge_args(edge, &[]);
            } else {
                self.blocks[block].outgoing.push(edge);
            }
        }
    }

    /// Turns the branch or switch that `edge` belongs to into a jump along it. The handle stays valid.
    pub fn keep_only_edge(&mut self, edge: Edge) {
        let block = self.source(edge);
        self.remove_edges(block, |other| other != edge);
        self.set_weight(edge, None);
        if let Some(inst) = self.terminator(block) {
            self.set_op(inst, Op::Jump);
            self.set_args(inst, &[]);
            self.set_flags(inst, Flags::empty());
            *self.notes_mut(inst) = self.notes(inst).position();
        }
    }

    /// Puts a new block on an edge that is not fixed, and returns it. `edge` then leads to the new block,
    /// which has a parameter for each argument and jumps on with them.
    pub fn split_edge(&mut self, edge: Edge) -> Block {
        self.gather_edges(self.target(edge), &[edge])
    }

    /// Leads some of the edges into `target`, none of them fixed, through one new block, and returns it.
    /// The new block has the same parameters as `target` and jumps on with them.
    pub fn gather_edges(&mut self, target: Block, edges: &[Edge]) -> Block {
        let block = self.add_block();
        let originals: SmallVec<[Value; 8]> = self.params(target).into();
        let params: SmallVec<[Value; 8]> =
            originals.iter().map(|&old| self.add_param(block, self.ty(old))).collect();
        self.set_cold(
            block,
            self.is_cold(target) || edges.iter().all(|&edge| self.is_cold(self.source(edge))),
        );
        for &edge in edges {
            self.set_target(edge, block);
        }
        let origin = edges.first().and_then(|&edge| self.terminator(self.source(edge)));
        let notes = origin.map(|inst| self.notes(inst)).unwrap_or_default();
        self.at_end(block).located(notes).jump(target, &params);
        block
    }

    pub(super) fn hand_over_edges(&mut self, from: Block, to: Block) {
        self.graph_edits += 1;
        let edges = std::mem::take(&mut self.blocks[from].outgoing);
        for &edge in &edges {
            self.edges[edge].source = to;
        }
        self.blocks[to].outgoing = edges;
    }

    fn leave_target(&mut self, edge: Edge) {
        self.graph_edits += 1;
        let Some(position) = self.edges[edge].position.take() else { return };
        let incoming = &mut self.blocks[self.edges[edge].target].incoming;
        incoming.swap_remove(position as usize);
        if let Some(&moved) = incoming.get(position as usize) {
            self.edges[moved].position = Some(position);
        }
    }
}
