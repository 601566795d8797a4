//! Slots that are computed alike stay interleaved, as they lie in memory.
//!
//! ```text
//!   z[3i] = x[3i] * a;  z[3i+1] = x[3i+1] * b;  z[3i+2] = x[3i+2] * c
//!
//!   z[3i..3i+12] = x[3i..3i+12] * (a, b, c, a, b, c, ...)       no shuffle is left in the loop
//! ```
//! Every operation of the graph works lane by lane, so interleaving its results is the same as doing it on the
//! interleaved operands. That moves the shuffle toward the loads, where it undoes the one that took them apart.

use super::graph::{Kind, Node};
use super::stage::{Widener, vector_of};
use crate::tools::recipe::Term;
use loopwright_ir::{BinOp, Op, Type, VectorOp};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// How the slots of a stored window are computed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// Each in a vector of its own.
    Apart,
    /// In one vector, as far as they are alike.
    Grouped,
}

/// One node for each slot.
type Group = SmallVec<[Node; 4]>;

impl Widener<'_> {
    /// The interleaved vectors of `nodes`, which have one type. `None` for masks that would have to be shuffled.
    pub fn grouped(&mut self, nodes: &[Node], known: &mut FxHashMap<Group, Option<Term>>) -> Option<Term> {
        if let Some(&term) = known.get(nodes) {
            return term;
        }
        let lane = self.kernel.graph.ty(nodes[0]);
        let ty = vector_of(lane, self.stage.lanes * nodes.len() as u16);
        let term = (self.group_of_loads(nodes))
            .or_else(|| self.group_of_invariants(nodes, ty))
            .or_else(|| self.group_of_operations(nodes, ty, known))
            .or_else(|| {
                (lane != Type::I1).then(|| {
                    let vectors: Vec<Term> = nodes.iter().map(|&node| self.vector(node)).collect();
                    self.op(VectorOp::Interleave, &vectors, ty)
                })
            });
        known.insert(nodes.into(), term);
        term
    }

    /// All slots of one window, in their order.
    fn group_of_loads(&mut self, nodes: &[Node]) -> Option<Term> {
        let graph = &self.kernel.graph;
        let Kind::Load { window, stores, .. } = *graph.kind(nodes[0]) else { return None };
        let is_in_place =
            |(slot, &node): (u16, &Node)| *graph.kind(node) == Kind::Load { window, slot, stores };
        let loaded = &self.accesses.windows[window];
        (usize::from(loaded.slots) == nodes.len()
            && !self.is_reversed(loaded)
            && (0..).zip(nodes).all(is_in_place))
        .then(|| self.whole(window, stores))
    }

    fn group_of_invariants(&mut self, nodes: &[Node], ty: Type) -> Option<Term> {
        let (graph, lanes) = (&self.kernel.graph, self.stage.lanes);
        let invariant =
            |&node: &Node| if let Kind::Invariant(term) = *graph.kind(node) { Some(term) } else { None };
        let terms: Vec<Term> = nodes.iter().map(invariant).collect::<Option<_>>()?;
        let scalars: Vec<Term> = terms.into_iter().map(|term| self.import(term)).collect();
        let pattern = if is_uniform(nodes) {
            self.op(VectorOp::Splat, &scalars[..1], ty)
        } else if graph.ty(nodes[0]) == Type::I1 {
            return None;
        } else if scalars.iter().all(|&scalar| self.stage.recipe.as_constant(scalar).is_some()) {
            self.op(VectorOp::Pack, &scalars.repeat(lanes.into()), ty)
        } else {
            let splats: Vec<Term> = scalars.into_iter().map(|scalar| self.splat(scalar, lanes)).collect();
            self.op(VectorOp::Interleave, &splats, ty)
        };
        self.stage.splats.push(pattern);
        Some(pattern)
    }

    fn group_of_operations(
        &mut self,
        nodes: &[Node],
        ty: Type,
        known: &mut FxHashMap<Group, Option<Term>>,
    ) -> Option<Term> {
        let graph = &self.kernel.graph;
        let Kind::Op(op, flags, ref first) = *graph.kind(nodes[0]) else { return None };
        let mut operands = vec![Group::new(); first.len()];
        for &node in nodes {
            let Kind::Op(own_op, own_flags, ref args) = *graph.kind(node) else { return None };
            if (own_op, own_flags, graph.ty(args[0])) != (op, flags, graph.ty(first[0])) {
                return None;
            }
            operands.iter_mut().zip(args).for_each(|(group, &arg)| group.push(arg));
        }
        // What all slots share is computed once, and machines shift all lanes by one amount.
        let is_shift = matches!(op, VectorOp::Binary(BinOp::Shl | BinOp::LShr | BinOp::AShr));
        if is_uniform(nodes) || is_shift && !is_uniform(&operands[1]) {
            return None;
        }
        let args: Vec<Term> =
            operands.iter().map(|group| self.grouped(group, known)).collect::<Option<_>>()?;
        Some(self.stage.recipe.op(Op::Vector(op), flags, &args, ty))
    }
}

fn is_uniform(nodes: &[Node]) -> bool {
    nodes.iter().all(|&node| node == nodes[0])
}
