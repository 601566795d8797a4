//! Conditions on values that follow no counter, but lie between two invariants.
//!
//! ```text
//!   x = clamp(anything, 0, w - 1)          x lies between 0 and w - 1
//!   check y * w + x < len                  len - 1 - y*w - x >= 0
//!                                    =>    len - 1 - y*w >= 0   and   len - y*w - w >= 0
//! ```
//! 1. The comparison is followed back to such values. Each becomes a symbol, for this one goal.
//! 2. A polynomial that is linear in a symbol is least at one of its ends, so it is required at both. The ends may
//!    come in either order. With several symbols that gives the corners of a box.
//!
//! The way back passes no block parameter, so each symbol stands for one execution of its instruction.

use crate::lift::Lifted;
use crate::symbols::{Definition, span_of};
use crate::{Atom, Goal, Invariants, Poly, Prover};
use loopwright_ir::{BinOp, Block, CastOp, Condition, Op, Value};
use loopwright_scev::Sign;

/// Each doubles the inequalities.
const MAX_CLAMPED: usize = 3;
/// The most values between them and the comparison.
const MAX_BETWEEN: usize = 16;
/// A constant end beyond this narrows a number, and is hardly the size of a table.
const MAX_CONSTANT_END: u128 = 0xffff;
/// A constant term beyond this comes from the range of a type.
const HUGE: i128 = 1 << 30;

/// A value that is poison, or lies between its ends as `sign` reads all three.
struct Clamped {
    value: Value,
    symbol: Atom,
    sign: Sign,
    /// The one that is meant to be the lesser comes first.
    ends: [Lifted; 2],
}

/// Whether `poly >= 0` is likely to hold at the lower ends. In `i < min(i + 4, n)` the minimum is never near 0, and a
/// test that supposes so would always fail.
fn is_plausible(poly: &Poly, clamped: &[Clamped]) -> bool {
    let lower_end = |atom: Atom| clamped.iter().find(|it| it.symbol == atom).map(|it| &it.ends[0].poly);
    let rises =
        poly.terms().any(|(atoms, factor)| factor > 0 && atoms.iter().any(|&it| lower_end(it).is_some()));
    let is_roomy = |low: Poly| low.constant_term() >= HUGE || low.negative_terms() == Poly::default();
    !rises || poly.substituted(lower_end).is_some_and(is_roomy)
}

impl<I: Invariants> Prover<'_, I> {
    /// Like [`ensure`](Self::ensure), for a condition on clamped values. The test covers all that their clamps allow,
    /// so it may fail where the program's own checks never would.
    pub fn ensure_at_ends(&mut self, condition: Condition, place: Block) -> bool {
        let require = |prover: &mut Self| {
            let Goal { polys, hoists, .. } = prover.goal_at_ends(condition, place)?;
            prover.require_all(&polys, hoists, place)
        };
        self.attempt(require).is_some()
    }

    fn goal_at_ends(&mut self, condition: Condition, place: Block) -> Option<Goal> {
        // Limits are remembered, so they are read before there is a symbol that they could name.
        self.read_limits(place);
        let (clamped, between) = self.find_clamped(condition)?;
        between.iter().for_each(|value| drop(self.lifted.remove(value)));
        for &Clamped { value, symbol, sign, ref ends } in &clamped {
            let (poly, width) = (symbol.into(), ends[1].width);
            self.lifted
                .insert(value, Some(Lifted { poly, width, exact: sign.no_wrap(), ..Lifted::default() }));
        }
        let goal = self.goal(condition, place);
        // No other answer may name the symbols, since a test cannot compute them.
        for value in between.into_iter().chain(clamped.iter().map(|clamped| clamped.value)) {
            self.lifted.insert(value, None);
        }

        let mut goal = goal.filter(|goal| goal.polys.iter().all(|poly| is_plausible(poly, &clamped)))?;
        for Clamped { symbol, ends, .. } in clamped {
            let mut polys: Vec<Poly> = ends.iter().flat_map(|end| end.provisos.clone()).collect();
            for poly in &goal.polys {
                poly.linear_in(symbol)?;
                polys.extend([poly.with(symbol, &ends[0].poly)?, poly.with(symbol, &ends[1].poly)?]);
            }
            polys.dedup();
            (goal.polys, goal.hoists) = (polys, goal.hoists | ends[0].hoists | ends[1].hoists);
        }
        Some(goal)
    }

    /// The clamped values that keep the comparison from being lifted, and the values that are computed from them.
    fn find_clamped(&mut self, condition: Condition) -> Option<(Vec<Clamped>, Vec<Value>)> {
        let func = self.func;
        let (mut clamped, mut between) = (Vec::<Clamped>::new(), Vec::new());
        let test = func.def_inst(condition.value)?;
        let is_test = matches!(func.op(test), Op::ICmp(_) | Op::Overflow(_));
        let mut pending = is_test.then(|| func.args(test).to_vec())?;
        while let Some(value) = pending.pop() {
            let is_seen = between.contains(&value) || clamped.iter().any(|known| known.value == value);
            if is_seen || self.lifted(value, Sign::Signed).is_some() {
                continue;
            }
            match func.def_op(value).filter(|_| !self.invariants.is_invariant(value))? {
                (
                    Op::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul | BinOp::Shl)
                    | Op::Overflow(_)
                    | Op::Cast(CastOp::ZExt | CastOp::SExt | CastOp::Trunc),
                    operands,
                ) => {
                    pending.extend(operands);
                    between.push(value);
                }
                _ => clamped.push(self.clamped(value)?),
            }
            if clamped.len() > MAX_CLAMPED || between.len() > MAX_BETWEEN {
                return None;
            }
        }
        (!clamped.is_empty()).then_some((clamped, between))
    }

    fn clamped(&mut self, value: Value) -> Option<Clamped> {
        let func = self.func;
        let (op, args) = func.def_op(value)?;
        let (sign, low, high) = match (op, args) {
            (Op::Binary(BinOp::UMin | BinOp::And), &[a, b]) => (Sign::Unsigned, None, self.split(a, b)?.1),
            (Op::Binary(BinOp::URem), &[_, divisor]) => (Sign::Unsigned, None, divisor),
            (Op::Binary(outer @ (BinOp::SMin | BinOp::SMax | BinOp::UMax)), &[a, b]) => {
                let (inner, end) = self.split(a, b)?;
                match outer {
                    BinOp::SMin => (Sign::Signed, Some(self.operands_of(BinOp::SMax, inner)?.1), end),
                    BinOp::SMax => (Sign::Signed, Some(end), self.operands_of(BinOp::SMin, inner)?.1),
                    _ => (Sign::Unsigned, Some(end), self.operands_of(BinOp::UMin, inner)?.1),
                }
            }
            // Rust's `clamp` is `if x < low { low } else { min(x, high) }`.
            (Op::Select, &[value, low, rest]) => {
                let (pred, x, limit) = Condition { value, truth: true }.comparison(func)?;
                let sign = Sign::of(pred);
                let (same, high) = self.operands_of(sign.pick(BinOp::UMin, BinOp::SMin), rest)?;
                (pred == sign.less() && (same, limit) == (x, low)).then_some((sign, Some(low), high))?
            }
            _ => return None,
        };
        // A constant mask takes a field or aligns a number, whatever the size of the table.
        if op == Op::Binary(BinOp::And) && func.is_constant(high) {
            return None;
        }
        let mut high = self.end(high, sign)?;
        if op == Op::Binary(BinOp::URem) {
            high.poly = &high.poly + -1;
        }
        let low = low.map_or(Some(Lifted::default()), |low| self.end(low, sign))?;
        let symbol =
            self.symbols.intern(Definition::Clamped(value), span_of(sign, high.width)).atoms().next()?;
        Some(Clamped { value, symbol, sign, ends: [low, high] })
    }

    /// An invariant as the very number that `sign` reads.
    fn end(&mut self, value: Value, sign: Sign) -> Option<Lifted> {
        let end = self.invariants.is_invariant(value).then(|| self.lifted(value, sign))??.exactly(sign);
        end.poly.as_constant().is_none_or(|number| number.unsigned_abs() <= MAX_CONSTANT_END).then_some(end)
    }

    /// The operands of `value` if `op` computes it, the invariant one last.
    fn operands_of(&mut self, op: BinOp, value: Value) -> Option<(Value, Value)> {
        match self.func.def_op(value)? {
            (Op::Binary(own), &[a, b]) if own == op => self.split(a, b),
            _ => None,
        }
    }

    fn split(&mut self, a: Value, b: Value) -> Option<(Value, Value)> {
        [(a, b), (b, a)].into_iter().find(|&(_, fixed)| self.invariants.is_invariant(fixed))
    }
}
