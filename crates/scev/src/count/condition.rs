//! From an exit's branch to the comparisons that it is made of.

use super::{Count, CountError};
use crate::{Assumption, Expr, Scev, Sign};
use loopwright_ir::{BinOp, Condition, Edge, Int, IntPred, Logic, Op, Value, ValueDef};
use loopwright_loops::Loop;

/// How many parts of one condition are counted.
const MAX_PARTS: u32 = 16;

/// The counting of one exit that every iteration passes.
pub(super) struct Test<'s> {
    pub scev: &'s Scev<'s>,
    pub lp: Loop,
    /// Whether no other edge, and no other part of the condition, leaves the loop.
    pub is_alone: bool,
    pub assumptions: Option<&'s mut Vec<Assumption>>,
    parts: u32,
}

impl Scev<'_> {
    /// The condition of the branch that `edge` belongs to, and the outcome that takes it.
    pub(super) fn condition_of(&self, edge: Edge) -> Option<(Value, bool)> {
        let block = self.func.source(edge);
        let branch = self.func.terminator(block).filter(|&inst| self.func.op(inst) == Op::Branch)?;
        Some((self.func.args(branch)[0], self.func.outgoing(block)[0] == edge))
    }
}

impl<'s> Test<'s> {
    pub fn new(
        scev: &'s Scev<'s>,
        lp: Loop,
        is_alone: bool,
        assumptions: Option<&'s mut Vec<Assumption>>,
    ) -> Self {
        Self { scev, lp, is_alone, assumptions, parts: 0 }
    }

    pub fn exit(&mut self, edge: Edge) -> Count {
        let (scev, func) = (self.scev, self.scev.func);
        if let Some((condition, taken_if)) = scev.condition_of(edge) {
            return self.condition(condition, !taken_if);
        }
        let switch = func.terminator(func.source(edge)).filter(|&inst| func.op(inst) == Op::Switch);
        let position = func.outgoing(func.source(edge)).iter().position(|&other| other == edge);
        match (switch.map(|inst| func.args(inst)), position) {
            (Some(args), Some(case @ 1..)) => self.values(IntPred::Ne, args[0], args[case]),
            (Some(&[value, only]), _) => self.values(IntPred::Eq, value, only),
            _ => Err(CountError::NotAComparison).into(),
        }
    }

    /// The number of the first iteration in which `condition` is not `stays`.
    fn condition(&mut self, condition: Value, stays: bool) -> Count {
        let scev = self.scev;
        if let Some(truth) = scev.func.as_int(condition) {
            return if truth == stays.into() {
                Err(CountError::NeverTaken)
            } else {
                Ok(scev.constant(false.into()))
            }
            .into();
        }
        self.parts += 1;
        if self.parts > MAX_PARTS {
            return Err(CountError::Budget).into();
        }
        let staying = Condition { value: condition, truth: stays };
        let count = match staying.logic(scev.func) {
            Some(Logic::Same(inner)) => return self.condition(inner.value, inner.truth),
            Some(Logic::And(first, second)) => self.pair([first.value, second.value], stays, true),
            Some(Logic::Or(first, second)) => self.pair([first.value, second.value], stays, false),
            _ if let Some((pred, a, b)) = scev.comparison(staying) => self.values(pred, a, b),
            _ => self.overflow(condition, stays).unwrap_or_else(|| {
                let is_counter = scev.affine(scev.expr_of(condition), self.lp).is_some();
                let constant = scev.constant(stays.into());
                if is_counter {
                    self.exprs(IntPred::Eq, scev.expr_of(condition), constant)
                } else {
                    Err(CountError::NotAComparison).into()
                }
            }),
        };
        match count.exact {
            Ok(_) | Err(CountError::NeverTaken) => count,
            Err(_) => match scev.simulate(self.lp, condition, stays) {
                Some(steps) => Ok(scev.constant(Int::new(32, steps.into()))).into(),
                None => count,
            },
        }
    }

    fn pair(&mut self, parts: [Value; 2], stays: bool, either_leaves: bool) -> Count {
        let scev = self.scev;
        for (part, other) in [(parts[0], parts[1]), (parts[1], parts[0])] {
            if let Some(truth) = scev.func.as_int(part) {
                return self
                    .condition(if (truth == stays.into()) == either_leaves { other } else { part }, stays);
            }
        }
        self.is_alone = false;
        let [a, b] = parts.map(|part| self.condition(part, stays));
        if either_leaves {
            let max = scev.earliest([a.max, b.max].into_iter().flatten().map(Ok)).ok();
            return Count { exact: scev.earliest([a.exact, b.exact].into_iter()), max };
        }
        // The second part of a `select` may be poison unnoticed while the first keeps the loop going.
        match (a.exact, b.exact) {
            (Err(CountError::NeverTaken), _) => a,
            (Ok(a), Ok(b)) if a == b => Ok(a).into(),
            (Err(reason), _) => Err(reason).into(),
            _ => Err(CountError::NotAffine).into(),
        }
    }

    /// Staying until adding or subtracting a constant overflows is a comparison with the last safe value.
    fn overflow(&mut self, condition: Value, stays: bool) -> Option<Count> {
        let (scev, func) = (self.scev, self.scev.func);
        let ValueDef::Result(inst, 1) = func.def(condition) else { return None };
        let (Op::Overflow(kind), &[a, b]) = (func.op(inst), func.args(inst)) else { return None };
        let (op, flag) = kind.parts();
        let sign = if flag == loopwright_ir::Flags::NSW { Sign::Signed } else { Sign::Unsigned };
        let amount = func.as_int(b).filter(|_| op != BinOp::Mul)?;
        let change = if op == BinOp::Add { amount } else { -amount };
        let rises = (op == BinOp::Add) != (sign == Sign::Signed && amount.is_negative());
        let (safe, end) = if rises {
            (sign.at_most(), sign.greatest(amount.width()))
        } else {
            (sign.at_most().swapped(), sign.least(amount.width()))
        };
        Some(self.exprs(
            if stays { safe.inverse() } else { safe },
            scev.expr_of(a),
            scev.constant(end - change),
        ))
    }

    /// `expr`, with what inner loops leave behind in closed form, and with reloaded values as they were ahead of the loop.
    pub fn in_closed_form(&self, expr: Expr) -> Option<Expr> {
        let scev = self.scev;
        match scev.kind(expr) {
            _ if scev.is_polynomial(expr, self.lp) => Some(expr),
            crate::Kind::Unknown(value) if let Some((Op::Load(_), _)) = scev.func.def_op(value) => {
                scev.nested(|| self.earlier_load(scev.func.def_inst(value)?))?
            }
            crate::Kind::Unknown(value) => {
                let ValueDef::Param(block, index) = scev.func.def(value) else { return None };
                let &[edge] = scev.func.incoming(block) else { return None };
                let inner = scev
                    .loops
                    .innermost(scev.func.source(edge))
                    .filter(|&inner| !scev.loops.contains(inner, block))?;
                let inside = scev.expr_of(scev.func.edge_args(edge)[index]);
                let first = scev.at_iteration(inside, inner, scev.constant(false.into()))?;
                let left = scev
                    .value_at_exit(inside, inner, edge)
                    .filter(|_| scev.shows_unknowns_of(first, inside))?;
                scev.nested(|| self.in_closed_form(left))?
            }
            crate::Kind::Recurrence { .. } => None,
            _ => scev.map_operands(expr, |operand| self.in_closed_form(operand)),
        }
    }
}
