//! What a branch tests, and which way it is expected to go.

use crate::{BinOp, Block, Edge, Function, IntPred, Op, Value};
use smallvec::{SmallVec, smallvec};

/// The most parts of one condition that are visited.
const MAX_PARTS: usize = 96;
/// An edge is unlikely if the other edge of its branch weighs this many times as much.
const UNLIKELY_RATIO: u64 = 100;
/// The most blocks that are searched on the ways from an edge to the end of the program.
const MAX_FAILURE_BLOCKS: usize = 16;

/// The statement that a value of type `i1` is true, or that it is false.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    /// The value that is tested.
    pub value: Value,
    /// What it is said to be.
    pub truth: bool,
}

/// How a [`Condition`] follows from others. The second of two may be poison where the first decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Logic {
    /// It is another spelling of this one, as `not x` being true is of `x` being false.
    Same(Condition),
    /// It holds if both do.
    And(Condition, Condition),
    /// It holds if either does.
    Or(Condition, Condition),
}

impl Condition {
    /// The opposite statement.
    pub fn negated(self) -> Self {
        Self { truth: !self.truth, ..self }
    }

    /// The comparison of integers or pointers that it states, if it is one.
    pub fn comparison(self, func: &Function) -> Option<(IntPred, Value, Value)> {
        let (Op::ICmp(pred), &[a, b]) = func.def_op(self.value)? else { return None };
        Some((if self.truth { pred } else { pred.inverse() }, a, b))
    }

    /// Whether it states that a widenable condition is true.
    pub fn is_widenable(self, func: &Function) -> bool {
        self.truth && matches!(func.def_op(self.value), Some((Op::WidenableCondition, _)))
    }

    /// Takes apart one negation, `and` or `or`, also in the form of a `select`.
    pub fn logic(self, func: &Function) -> Option<Logic> {
        let is = |value: Value, truth: bool| func.as_int(value) == Some(truth.into());
        let (is_and, a, b) = match func.def_op(self.value)? {
            (Op::Binary(BinOp::Xor), &[a, b]) if is(b, true) => {
                return Some(Logic::Same(Self { value: a, truth: !self.truth }));
            }
            (Op::Binary(BinOp::And), &[a, b]) => (true, a, b),
            (Op::Binary(BinOp::Or), &[a, b]) => (false, a, b),
            (Op::Select, &[a, b, otherwise]) if is(otherwise, false) => (true, a, b),
            (Op::Select, &[a, then, b]) if is(then, true) => (false, a, b),
            _ => return None,
        };
        let [a, b] = [a, b].map(|value| Self { value, ..self });
        Some(if is_and == self.truth { Logic::And(a, b) } else { Logic::Or(a, b) })
    }

    /// The conditions that all hold exactly when this one does, in the order of evaluation.
    pub fn conjuncts(self, func: &Function) -> impl Iterator<Item = Self> + use<> {
        self.conjuncts_where(func, |_| true)
    }

    /// Like [`conjuncts`](Self::conjuncts), but a part is taken apart further only if `opens` accepts it.
    /// That sees each part once, the whole and the leaves included.
    pub fn conjuncts_where<F: FnMut(Self) -> bool>(
        self,
        func: &Function,
        mut opens: F,
    ) -> impl Iterator<Item = Self> + use<F> {
        let (mut leaves, mut seen) = (SmallVec::<[Self; 4]>::new(), SmallVec::<[Self; 8]>::new());
        let mut pending: SmallVec<[Self; 4]> = smallvec![self];
        while let Some(part) = pending.pop() {
            if seen.contains(&part) {
                continue;
            }
            seen.push(part);
            match (opens(part) && seen.len() < MAX_PARTS).then(|| part.logic(func)).flatten() {
                Some(Logic::Same(inner)) => pending.push(inner),
                Some(Logic::And(first, second)) => pending.extend([second, first]),
                Some(Logic::Or(..)) | None => leaves.push(part),
            }
        }
        leaves.into_iter()
    }
}

impl Function {
    /// Whether `edge` is taken only when something has gone wrong, as when a check fails. That is so if it has
    /// under a hundredth of its branch's weight, or if every way on from it turns cold or ends the program.
    pub fn is_unlikely(&self, edge: Edge) -> bool {
        let source = self.source(edge);
        if let &[a, b] = self.outgoing(source)
            && let (Some(own), Some(other)) = (self.weight(edge), self.weight(if edge == a { b } else { a }))
            && u64::from(own) * UNLIKELY_RATIO < other.into()
        {
            return true;
        }
        let mut pending: SmallVec<[Block; 8]> = smallvec![self.target(edge)];
        for _ in 0..MAX_FAILURE_BLOCKS {
            let Some(block) = pending.pop() else { return true };
            let onward = match self.terminator(block).map(|inst| self.op(inst)) {
                // Within cold code, being cold says nothing.
                _ if self.is_cold(block) && !self.is_cold(source) => continue,
                Some(Op::Return) | None => return false,
                // The handlers of a throw may well go on.
                Some(Op::Invoke(..)) => &self.outgoing(block)[..1],
                _ => self.outgoing(block),
            };
            onward.iter().take(MAX_FAILURE_BLOCKS).for_each(|&edge| pending.push(self.target(edge)));
        }
        false
    }
}
