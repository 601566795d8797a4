//! Values that some iterations set and none looks at: a flag, or the index of the last match.
//!
//! ```text
//!   found = a[i] < 0 ? 1 : found         stamp = a[i] < 0 ? -1 : 0           found = any stamp ? 1 : found
//!   last  = a[i] < 0 ? i : last          stamp = a[i] < 0 ? number : 0       last = i at the greatest stamp, if any
//! ```
//! The number of an iteration counts from 1, so the greatest stamp tells whether there was a match, and the last one.

use super::convert::{Carried, Kernel};
use super::graph::{Kind, Node};
use super::stage::Widener;
use crate::tools::recipe::Term;
use loopwright_ir::{BinOp, Int, IntPred, Type, VectorOp};
use loopwright_scev::Sign;

impl Kernel {
    /// Turns the parameters of this form from [`Carried::Previous`] into [`Carried::Chosen`].
    pub fn find_choices(&mut self, most_trips: u128, offset_type: Type) {
        for index in 0..self.carried.len() {
            let Some((condition, value)) = self.choice(index) else { continue };
            let graph = &mut self.graph;
            // A later match overwrites what a poison condition has left, but a stamp would stay poison.
            let condition = graph.add(Kind::Freeze(condition), Type::I1, None);
            let stamp = if let Kind::Counter { .. } = graph.kind(value) {
                let ty = if most_trips <= u32::MAX.into() { Type::I32 } else { offset_type.max(Type::I32) };
                let one = graph.ahead.int(Int::new(super::graph::bits_of(ty), 1));
                let (number, zero) =
                    (graph.add(Kind::Counter { start: one, step: one }, ty, None), graph.int(ty, 0));
                graph.select(condition, number, zero)
            } else {
                graph.resize(condition, Sign::Signed, graph.natural_bits(condition))
            };
            self.carried[index] = Carried::Chosen { stamp, value };
        }
    }

    /// Where the parameter of this index is set, and to what.
    fn choice(&mut self, index: usize) -> Option<(Node, Node)> {
        let (Carried::Previous { next }, graph) = (self.carried[index], &self.graph) else { return None };
        let (VectorOp::Select, &[condition, a, b]) = graph.as_op(next)? else { return None };
        let is_own = |node: Node| *graph.kind(node) == Kind::Carried(index);
        let (value, is_negated) = if is_own(b) { (a, false) } else { is_own(a).then_some((b, true))? };
        let needed = |(at, carried): (usize, &Carried)| match *carried {
            Carried::Counter { .. } => None,
            _ if at == index => Some(condition),
            Carried::Reduction { part: node, .. }
            | Carried::Chosen { stamp: node, .. }
            | Carried::Previous { next: node }
            | Carried::Serial { next: node } => Some(node),
        };
        let stored = self.stores.iter().flat_map(|(_, slots)| slots.iter().copied());
        let mut roots = self.carried.iter().enumerate().filter_map(needed).chain(stored).chain(self.leaves);
        let is_unseen = roots.all(|root| graph.needs(root).carried >> index & 1 == 0);
        (is_unseen && matches!(graph.kind(value), Kind::Invariant(_) | Kind::Counter { .. }))
            .then(|| (if is_negated { self.graph.not(condition) } else { condition }, value))
    }
}

impl Widener<'_> {
    /// Returns the input for the scalar before the loop, and its value afterwards.
    pub fn choose(&mut self, stamp: Node, value: Node) -> (Term, Term) {
        let (graph, stamps) = (&self.kernel.graph, self.vector(stamp));
        let (latest, chosen) = match *graph.kind(value) {
            Kind::Counter { start, step } => {
                let (latest, start, step) =
                    (self.reduce(BinOp::UMax, stamps), self.import(start), self.import(step));
                let iteration = self.stage.recipe.binary_int(BinOp::Sub, latest, 1);
                (latest, super::emit::counter_at(&mut self.stage.recipe, start, step, iteration))
            }
            Kind::Invariant(term) => (self.reduce(BinOp::Or, stamps), self.import(term)),
            _ => unreachable!("nothing else is chosen"),
        };
        let recipe = &mut self.stage.recipe;
        let (before, zero) = (recipe.input(graph.ty(value)), recipe.int_like(latest, 0));
        let is_set = recipe.icmp(IntPred::Ne, latest, zero);
        (before, recipe.select(is_set, chosen, before))
    }
}
