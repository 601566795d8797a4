//! The meaning of expressions and assumptions, at one moment of a run.

use loopwright_interp::Frame;
use loopwright_ir::{Block, Int, Value};
use loopwright_loops::LoopForest;
use loopwright_scev::{Assumption, Expr, Kind, Scev, Sign};

#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub scev: &'a Scev<'a>,
    pub loops: &'a LoopForest<Block>,
    pub frame: Frame<'a>,
    pub iterations: &'a [u128],
}

impl Moment<'_> {
    /// The integer or the address that `value` is, unless it is poison.
    pub fn observed(self, value: Value) -> Option<Int> {
        let func = self.frame.func();
        Some(Int::new(func.ty(value).bits(func.pointer_bits())?, self.frame.value(value).bits()?))
    }

    /// The value of `expr`, unless it is poison. Scalar evolution bounds the recursion.
    pub fn evaluate(self, expr: Expr) -> Option<Int> {
        let (width, kind) = (self.scev.width(expr), self.scev.kind(expr));
        let both = |a, b| self.evaluate(a).zip(self.evaluate(b));
        let lesser = |sign: Sign, (a, b): (Int, Int)| if sign.less().holds(a, b) { a } else { b };
        Some(match kind {
            Kind::Constant(int) => int,
            Kind::Unknown(value) => self.observed(value)?,
            Kind::Symbol(symbol) => Int::new(width, self.frame.address(symbol).bits()?),
            Kind::Anywhere => Int::new(width, 0),
            Kind::Address(a) | Kind::Trunc(a) | Kind::Extend(Sign::Unsigned, a) => {
                self.evaluate(a)?.zext(width)
            }
            Kind::Extend(_, a) => self.evaluate(a)?.sext(width),
            Kind::Add(a, b) => both(a, b).map(|(a, b)| a + b)?,
            Kind::Mul(a, b) => both(a, b).map(|(a, b)| a * b)?,
            Kind::UDiv(a, b) => both(a, b).map(|(a, b)| a.with(a.unsigned() / b.unsigned().max(1)))?,
            Kind::URem(a, b) => both(a, b).map(|(a, b)| a.with(a.unsigned() % b.unsigned().max(1)))?,
            Kind::Min(sign, a, b) => lesser(sign, both(a, b)?),
            Kind::Max(sign, a, b) => both(a, b).map(|(a, b)| a ^ b ^ lesser(sign, (a, b)))?,
            Kind::SequentialMin(a, _) if self.evaluate(a)?.is_zero() => Int::new(width, 0),
            Kind::SequentialMin(a, b) => lesser(Sign::Unsigned, both(a, b)?),
            Kind::Recurrence { lp, start, .. } if self.iterations[lp.index()] == 0 => self.evaluate(start)?,
            Kind::Recurrence { lp, .. } => {
                let (mut rest, mut differences) = (expr, Vec::new());
                while let Kind::Recurrence { lp: of, start, step } = self.scev.kind(rest)
                    && of == lp
                {
                    differences.push(self.evaluate(start)?);
                    rest = step;
                }
                differences.push(self.evaluate(rest)?);
                for _ in 0..self.iterations[lp.index()] {
                    (1..differences.len())
                        .for_each(|k| differences[k - 1] = differences[k - 1] + differences[k]);
                }
                differences[0]
            }
            _ => unreachable!("the fuzzer cannot evaluate {kind:?}"),
        })
    }

    /// Whether the assumptions are all true.
    pub fn satisfies(self, assumptions: &[Assumption]) -> bool {
        assumptions.iter().all(|assumption| self.truth(assumption) == Some(true))
    }

    fn truth(self, assumption: &Assumption) -> Option<bool> {
        Some(match *assumption {
            Assumption::Holds(pred, a, b) => pred.holds(self.evaluate(a)?, self.evaluate(b)?),
            Assumption::NoWrap { sign, start, ref strides } => {
                let moves = strides
                    .iter()
                    .map(|&(step, count)| Some((self.evaluate(step)?, self.evaluate(count)?.unsigned())));
                stays_within(sign, self.evaluate(start)?, &moves.collect::<Option<Vec<_>>>()?)
            }
            Assumption::Disjoint(a, b) => {
                let address = |expr| self.evaluate(expr).map(Int::unsigned);
                address(a.1)? <= address(b.0)? || address(b.1)? <= address(a.0)?
            }
            _ => unreachable!("the fuzzer cannot evaluate {assumption:?}"),
        })
    }
}

/// Whether `start` plus each signed step, up to its count of times, stays within what `sign` reads.
pub(super) fn stays_within(sign: Sign, start: Int, moves: &[(Int, u128)]) -> bool {
    let mut room =
        [sign.greatest(start.width()) - start, start - sign.least(start.width())].map(Int::unsigned);
    moves.iter().all(|&(step, count)| {
        let room = &mut room[usize::from(step.is_negative())];
        let distance = step.signed().unsigned_abs().checked_mul(count);
        distance.and_then(|distance| room.checked_sub(distance)).map(|left| *room = left).is_some()
    })
}
