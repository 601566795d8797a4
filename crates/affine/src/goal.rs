//! Restates a condition of the program, and the independence of a hoisted load, as inequalities.

use crate::lift::Lifted;
use crate::{Hoists, Invariants, Poly, Prover};
use loopwright_ir::{BinOp, Block, Condition, Flags, Inst, IntPred, Op, Value, ValueDef};
use loopwright_scev::Sign;

/// Inequalities that together make a condition hold.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Goal {
    /// None of these may be negative. The last is the comparison proper, and the others rule out wrapping.
    pub polys: Vec<Poly>,
    /// What must run ahead of the nest to compute their symbols.
    pub hoists: Hoists,
    /// Whether what is compared depends on a counter.
    pub varies: bool,
}

impl Goal {
    fn new(lifted: Lifted) -> Self {
        Self { varies: lifted.poly.innermost_loop().is_some(), polys: lifted.provisos, hoists: lifted.hoists }
    }
}

impl<I: Invariants> Prover<'_, I> {
    /// Adds to the test what makes `condition` hold whenever `place` runs. Returns whether that was possible.
    pub fn ensure(&mut self, condition: Condition, place: Block) -> bool {
        self.attempt(|prover| prover.require_condition(condition, place)).is_some()
    }

    /// Whether the test, as it is, makes `condition` hold whenever `place` runs.
    pub fn implies(&mut self, condition: Condition, place: Block) -> bool {
        self.is_free(|prover| prover.require_condition(condition, place))
    }

    fn require_condition(&mut self, condition: Condition, place: Block) -> Option<()> {
        let Goal { polys, hoists, .. } = self.goal(condition, place)?;
        self.require_all(&polys, hoists, place)
    }

    /// The inequalities for a comparison other than `==`, or for the absence of an overflow, at `place`.
    pub fn goal(&mut self, condition: Condition, place: Block) -> Option<Goal> {
        let func = self.func;
        let (ValueDef::Result(inst, 1), false) = (func.def(condition.value), condition.truth) else {
            return self.comparison_goal(condition.comparison(func)?, place);
        };
        let Op::Overflow(op) = func.op(inst) else { return None };
        self.read_limits(place);
        let (op, flag) = op.parts();
        let sign = if flag == Flags::NSW { Sign::Signed } else { Sign::Unsigned };
        let [a, b] = [0, 1].map(|at| Some(self.lifted(func.args(inst)[at], sign)?.exactly(sign)));
        Some(Goal::new(a?.combine(op, Flags::empty(), b?)?.exactly(sign)))
    }

    /// The same for a comparison that need not be an instruction.
    pub fn comparison_goal(&mut self, comparison: (IntPred, Value, Value), place: Block) -> Option<Goal> {
        self.read_limits(place);
        let mut gap = match comparison {
            (IntPred::Eq, ..) => return None,
            // A number from 1 to 2^width - 1 is not congruent to 0.
            (IntPred::Ne, a, b) => {
                let mut gap = self.remaining(a, b)?;
                gap.provisos.push(&-&gap.poly + ((1 << gap.width) - 1));
                gap.poly = &gap.poly + -1;
                gap
            }
            (pred, a, b) if let Some(gap) = self.shifted_gap(pred, a, b) => gap,
            // a <= poly(a) < poly(b) <= b
            (pred, a, b) => {
                let mut order = self.order(pred, a, b)?;
                order.lesser.bound_above(order.sign);
                order.greater.bound_below(order.sign);
                order.gap()?
            }
        };
        gap.provisos.push(gap.poly.clone());
        Some(Goal::new(gap))
    }

    /// The gap for `x >> k <u len`, as an index into a bitmap has it. That holds if `x < len * 2^k`.
    fn shifted_gap(&mut self, pred: IntPred, a: Value, b: Value) -> Option<Lifted> {
        let (index, length) = match pred {
            IntPred::Ult => (a, b),
            IntPred::Ugt => (b, a),
            _ => return None,
        };
        let (Op::Binary(BinOp::LShr), &[whole, amount]) = self.func.def_op(index)? else { return None };
        let amount =
            self.func.as_int(amount).filter(|amount| amount.unsigned() < amount.width().min(32).into())?;
        if self.invariants.is_invariant(index) {
            return None;
        }
        let mut order = self.order(IntPred::Ult, whole, length)?;
        order.lesser.bound_above(order.sign);
        order.greater.bound_below(order.sign);
        order.greater.poly = order.greater.poly.times(&(1 << amount.unsigned()).into())?;
        order.gap()
    }

    /// Lets these instructions run ahead of the nest, and adds to the test that its stores miss the loads among
    /// them. Returns whether that was possible.
    pub fn hoist(&mut self, hoists: Hoists) -> bool {
        self.attempt(|prover| prover.require_hoists(hoists)).is_some()
    }

    /// The address of a store may rest on the very load that it must miss. That is an induction too: if no
    /// earlier store has hit the load, the address is as computed, and this store misses as well.
    pub(crate) fn require_hoists(&mut self, hoists: Hoists) -> Option<()> {
        let new = hoists & !self.hoists;
        self.hoists |= hoists;
        for index in (0..Hoists::BITS - new.leading_zeros()).filter(|index| new >> index & 1 == 1) {
            let Some((load, stores)) = self.invariants.conflicts(index) else { continue };
            for store in stores {
                self.nested(|prover| prover.require_miss(store, load))?;
            }
        }
        Some(())
    }

    /// Adds to the test that the load or store `moving` never touches the bytes of `fixed`, whose address is
    /// invariant. Returns whether that was possible.
    pub fn keep_apart(&mut self, moving: Inst, fixed: Inst) -> bool {
        self.read_limits(self.func.block_of(moving));
        self.attempt(|prover| prover.require_miss(moving, fixed)).is_some()
    }

    /// Requires that `store` always writes below what `load` reads, or always above.
    fn require_miss(&mut self, store: Inst, load: Inst) -> Option<()> {
        let (func, place) = (self.func, self.func.block_of(store));
        let [written, read] = [store, load].map(|inst| {
            let (Op::Load(access) | Op::Store(access)) = func.op(inst) else { return None };
            Some((self.lifted(func.args(inst)[0], Sign::Unsigned)?, i128::from(access.size())))
        });
        let ((written, written_size), (read, read_size)) = (written?, read?);
        let mut gap = written.combine(BinOp::Sub, Flags::empty(), read)?;
        // Addresses wrap, so the store must not come round to the load from the other side.
        let space = 1 << gap.width;
        gap.provisos.extend([&gap.poly + (space - read_size), &-&gap.poly + (space - written_size)]);
        gap.provisos.reverse();
        self.require_all(&gap.provisos, gap.hoists, place)?;
        let sides = [&gap.poly + -read_size, &-&gap.poly + -written_size];
        let bounds = sides.iter().filter_map(|side| self.attempt(|prover| prover.sufficient(side, place)));
        let bounds = bounds.flatten().collect();
        self.require_any(bounds)
    }
}
