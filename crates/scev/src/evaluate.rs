//! What expressions and assumptions come to in one state of a run. This is their definition, and lets a test
//! compare the analysis with an execution.

use crate::{Assumption, Expr, Kind, Scev, Sign};
use loopwright_ir::{Int, Symbol, Value};
use loopwright_loops::Loop;

/// One state of a run. `None` stands for poison, or for what is not known.
pub trait Environment {
    /// The bits of an integer or the address of a pointer.
    fn value(&self, value: Value) -> Option<u128>;

    /// The address of a symbol.
    fn symbol(&self, symbol: Symbol) -> Option<u128>;

    /// How many back edges `lp` has taken since it was last entered.
    fn iteration(&self, lp: Loop) -> Option<u64>;
}

impl Scev<'_> {
    /// The number that `expr` is in this state.
    pub fn evaluate(&self, expr: Expr, state: &dyn Environment) -> Option<Int> {
        let zero = Int::new(self.width(expr), 0);
        let of = |operand| self.evaluate(operand, state);
        let lesser = |sign: Sign, a, b| if sign.less().holds(a, b) { a } else { b };
        Some(match self.kind(expr) {
            Kind::Constant(int) => int,
            Kind::Unknown(value) => zero.with(state.value(value)?),
            Kind::Symbol(symbol) => zero.with(state.symbol(symbol)?),
            Kind::Anywhere => zero,
            Kind::Address(a) | Kind::Trunc(a) | Kind::Extend(Sign::Unsigned, a) => of(a)?.zext(zero.width()),
            Kind::Extend(Sign::Signed, a) => of(a)?.sext(zero.width()),
            Kind::Add(a, b) => of(a)? + of(b)?,
            Kind::Mul(a, b) => of(a)? * of(b)?,
            kind @ (Kind::UDiv(a, b) | Kind::URem(a, b)) => {
                // The divisor may be a step that was never taken, and so poison. Code for it freezes that.
                let dividend = of(a)?.unsigned();
                let divisor = if dividend == 0 { 1 } else { of(b)?.unsigned().max(1) };
                zero.with(if matches!(kind, Kind::UDiv(..)) {
                    dividend / divisor
                } else {
                    dividend % divisor
                })
            }
            Kind::Min(sign, a, b) => lesser(sign, of(a)?, of(b)?),
            Kind::Max(sign, a, b) => !lesser(sign, !of(a)?, !of(b)?),
            Kind::SequentialMin(a, b) => {
                let first = of(a)?;
                if first.is_zero() { zero } else { lesser(Sign::Unsigned, first, of(b)?) }
            }
            // A step that has not been taken yet may be poison.
            Kind::Recurrence { lp, start, .. } if state.iteration(lp)? == 0 => of(start)?,
            Kind::Recurrence { lp, start, step } if self.is_invariant(step, lp) => {
                of(start)? + of(step)? * zero.with(state.iteration(lp)?.into())
            }
            Kind::Recurrence { lp, .. } => {
                let links = std::iter::successors(Some(expr), |&link| {
                    self.kind(link).operands().nth(1).filter(|_| self.loop_of(link) == Some(lp))
                });
                let first = |link| {
                    if self.loop_of(link) == Some(lp) {
                        of(self.kind(link).operands().next()?)
                    } else {
                        of(link)
                    }
                };
                let reached = usize::try_from(state.iteration(lp)?).ok()?.saturating_add(1);
                let mut differences = links.take(reached).map(first).collect::<Option<Vec<Int>>>()?;
                for _ in 0..state.iteration(lp)? {
                    for order in 1..differences.len() {
                        differences[order - 1] = differences[order - 1] + differences[order];
                    }
                }
                differences[0]
            }
        })
    }

    /// Whether an assumption is true in this state.
    pub fn is_met(&self, assumption: &Assumption, state: &dyn Environment) -> Option<bool> {
        let of = |expr| self.evaluate(expr, state);
        Some(match *assumption {
            Assumption::Holds(pred, a, b) => pred.holds(of(a)?, of(b)?),
            Assumption::Disjoint(a, b) => {
                of(a.1)?.unsigned() <= of(b.0)?.unsigned() || of(b.1)?.unsigned() <= of(a.0)?.unsigned()
            }
        })
    }
}
