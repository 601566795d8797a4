//! What dominating branches and checks say about values.

use super::scoped::{Scope, Scoped};
use fixedbitset::FixedBitSet;
use loopwright_ir::{Condition, Constant, Function, Inst, Int, IntPred, Op, Use, Value};

#[derive(Default)]
pub struct Conditions {
    /// Integers that are constant here. `mentioned` has all that ever were, to spare most lookups.
    constants: Scoped<Value, Int>,
    mentioned: FixedBitSet,
    orders: Scoped<(Value, Value), Orders>,
    ranges: Scoped<Value, Bounds>,
}

/// A set of the five ways in which two numbers can stand: equal, or less or greater with and without sign.
#[derive(Clone, Copy)]
struct Orders(u8);

impl Orders {
    fn of(pred: IntPred) -> Self {
        let samples = [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)]
            .map(|(a, b)| pred.holds(Int::from_signed(8, a), Int::from_signed(8, b)));
        Self(samples.into_iter().fold(0, |set, holds| set << 1 | u8::from(holds)))
    }
}

/// The least and the greatest value of a number: without a sign, then with one.
#[derive(Clone, Copy)]
struct Bounds([(Int, Int); 2]);

impl Bounds {
    fn full(width: u32) -> Self {
        Self([
            (Int::new(width, 0), Int::unsigned_max(width)),
            (Int::signed_min(width), Int::signed_max(width)),
        ])
    }

    fn decide(self, pred: IntPred, c: Int) -> Option<bool> {
        if pred.is_equality() {
            let is_outside = [IntPred::Ult, IntPred::Ugt, IntPred::Slt, IntPred::Sgt]
                .iter()
                .any(|&side| self.decide(side, c) == Some(true));
            return is_outside.then_some(pred == IntPred::Ne);
        }
        let (least, most) = self.0[usize::from(pred.is_signed())];
        Some(pred.holds(least, c)).filter(|&outcome| outcome == pred.holds(most, c))
    }

    /// The bounds of a number of which `pred` with `c` also holds.
    fn restricted(mut self, pred: IntPred, c: Int) -> Self {
        if pred.is_equality() || self.decide(pred, c).is_some() {
            return self;
        }
        let (side, gap) = (usize::from(pred.is_signed()), c.with((!pred.is_reflexive()).into()));
        let (least, most) = self.0[side];
        let (least, most) = if pred.is_less() { (least, c - gap) } else { (c + gap, most) };
        self.0[side] = (least, most);
        if least.is_negative() == most.is_negative() {
            self.0[1 - side] = (least, most);
        }
        self
    }
}

impl Conditions {
    /// Learns from the only edge into the block.
    pub fn enter(&mut self, func: &Function, scope: Scope<'_>) {
        let &[edge] = func.incoming(scope.block) else { return };
        let source = func.source(edge);
        let Some(inst) = func.terminator(source) else { return };
        match (func.op(inst), func.args(inst)) {
            (Op::Branch, &[condition]) => {
                self.assume(func, scope, condition, edge == func.outgoing(source)[0])
            }
            // Edges are made in order, so a search by handle finds the case unless the switch was edited.
            (Op::Switch, args) => {
                let at = func.outgoing(source).binary_search(&edge).ok().filter(|&at| at > 0);
                if let Some(case) = at.and_then(|at| func.as_int(args[at])) {
                    self.equate(func, scope, args[0], case);
                }
            }
            _ => {}
        }
    }

    /// Learns what holds once `inst` has been passed.
    pub fn learn_from(&mut self, func: &Function, scope: Scope<'_>, inst: Inst) {
        if let (op @ (Op::Assume | Op::Guard(_) | Op::TrapIf(_)), &[condition, ..]) =
            (func.op(inst), func.args(inst))
        {
            self.assume(func, scope, condition, !matches!(op, Op::TrapIf(_)));
        }
    }

    fn assume(&mut self, func: &Function, scope: Scope<'_>, value: Value, truth: bool) {
        let learn = |part: Condition| {
            if let Some((pred, a, b)) = part.comparison(func) {
                self.relate(func, scope, pred, a, b);
            }
            let is_widenable = matches!(func.def_op(part.value), Some((Op::WidenableCondition, _)));
            if !is_widenable {
                self.equate(func, scope, part.value, part.truth.into());
            }
            true
        };
        Condition { value, truth }.conjuncts_where(func, learn).for_each(drop);
    }

    /// A constant stays itself, also in an arm that it never takes.
    fn equate(&mut self, func: &Function, scope: Scope<'_>, value: Value, constant: Int) {
        if !func.is_constant(value) {
            self.mentioned.grow_and_insert(value.index());
            self.constants.insert(scope, value, constant);
        }
    }

    fn relate(&mut self, func: &Function, scope: Scope<'_>, pred: IntPred, a: Value, b: Value) {
        if [a, b].iter().any(|&value| func.as_constant(value) == Some(Constant::Undef)) {
            return;
        }
        let (key, orders) = ordered(pred, a, b);
        let known = self.orders.get(scope, &key).map_or(orders.0, |known| known.0 & orders.0);
        self.orders.insert(scope, key, Orders(known));
        match func.as_int(b).filter(|_| !func.is_constant(a)) {
            Some(c) if pred == IntPred::Eq => self.equate(func, scope, a, c),
            Some(c) if pred != IntPred::Ne => {
                let bounds = self.ranges.get(scope, &a).unwrap_or_else(|| Bounds::full(c.width()));
                self.ranges.insert(scope, a, bounds.restricted(pred, c));
            }
            _ => {}
        }
    }

    /// Replaces the operands of `inst` that are constant here. Edge arguments stay: a constant there would
    /// hide that a parameter always gets the same value. So do the operands of an opaque instruction, which we
    /// could not fold, and with which a bridge keeps a value from what the branches say about it.
    pub fn substitute(&mut self, func: &mut Function, scope: Scope<'_>, inst: Inst) {
        if matches!(func.op(inst), Op::Opaque(..)) {
            return;
        }
        for index in 0..func.args(inst).len() {
            let arg = func.args(inst)[index];
            if self.mentioned.contains(arg.index())
                && let Some(constant) = self.constants.get(scope, &arg)
            {
                let constant = func.int_constant(constant);
                func.set_use(Use::Operand(inst, index), constant);
            }
        }
    }

    /// The outcome of `inst`, if it is a comparison that is decided here.
    pub fn outcome(&mut self, func: &Function, scope: Scope<'_>, inst: Inst) -> Option<bool> {
        let (Op::ICmp(pred), &[a, b]) = (func.op(inst), func.args(inst)) else { return None };
        let (key, wanted) = ordered(pred, a, b);
        match self.orders.get(scope, &key) {
            Some(Orders(known)) if known & wanted.0 == known => Some(true),
            Some(Orders(known)) if known & wanted.0 == 0 => Some(false),
            _ => func.as_int(b).and_then(|c| self.ranges.get(scope, &a)?.decide(pred, c)),
        }
    }
}

fn ordered(pred: IntPred, a: Value, b: Value) -> ((Value, Value), Orders) {
    if a < b { ((a, b), Orders::of(pred)) } else { ((b, a), Orders::of(pred.swapped())) }
}
