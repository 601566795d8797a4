//! Conditions and loop bounds as inequalities that hold just when they do, for a client that builds loops anew.
//!
//! A minimum or a maximum is no polynomial, but on the right side of a comparison it is several:
//!
//! ```text
//!   k < min(i, j) + 1           i - k >= 0  and  j - k >= 0
//!   for j in max(0, i - b)..    j is 0 + c, where the counter c begins at the least number with c >= i - b
//! ```

use crate::lift::Lifted;
use crate::{Atom, Invariants, Poly, Prover};
use loopwright_ir::{BinOp, Block, CastOp, Condition, Flags, IntPred, Op, Value};
use loopwright_loops::Loop;
use loopwright_scev::Sign;

/// The most operands of one minimum or maximum.
const MAX_PIECES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extreme {
    Least,
    Greatest,
}

impl Extreme {
    fn other(self) -> Self {
        if self == Self::Least { Self::Greatest } else { Self::Least }
    }
}

/// A loop whose index rises by 1 from a maximum, or falls by 1 from a minimum.
#[derive(Clone)]
pub(crate) struct LateStart {
    /// The position of the index among the header's parameters. No other of them can be lifted.
    pub index: usize,
    /// The operand that the index would be if the counter were 0.
    pub origin: Lifted,
    /// For each other operand, the counter at which the index equals it. The loop begins at the greatest, or at 0.
    pub delays: Vec<Lifted>,
}

impl<I: Invariants> Prover<'_, I> {
    /// Polynomials of which none is negative just when `condition` holds at `place`. Provisos join the test.
    pub fn exact_condition(&mut self, condition: Condition, place: Block) -> Option<Vec<Poly>> {
        self.read_limits(place);
        self.attempt(|prover| {
            let mut polys = Vec::new();
            for part in condition.conjuncts(prover.func) {
                let gaps = match part.comparison(prover.func)? {
                    (IntPred::Eq, a, b) => {
                        let at_most = prover.exact_gaps(IntPred::Sle, a, b, place)?;
                        [at_most, prover.exact_gaps(IntPred::Sge, a, b, place)?].concat()
                    }
                    (IntPred::Ne, ..) => return None,
                    (pred, a, b) => prover.exact_gaps(pred, a, b, place)?,
                };
                polys.extend(gaps);
            }
            Some(polys)
        })
    }

    /// Polynomials of which none is negative in just the iterations that `lp` runs once it is entered. It must
    /// have no exit but the one that [limits](Self::limiting_exit) it. Provisos join the test.
    pub fn exact_bounds(&mut self, lp: Loop) -> Option<Vec<Poly>> {
        self.read_limits(self.loops.header(lp));
        let limit = self.limit(lp)?;
        let (place, stays) = (self.func.block_of(limit.exit?), limit.whole_condition?);
        self.attempt(|prover| {
            let mut polys = vec![Poly::from(Atom::Counter(lp))];
            for fact in std::iter::once(&limit.fact).chain(&limit.others) {
                prover.assume(fact)?;
                polys.push(fact.poly.clone());
            }
            // No iteration lies beyond the limits. That none within them is missed takes the other provisos.
            for part in stays.conjuncts(prover.func) {
                match part.comparison(prover.func)? {
                    (IntPred::Ne, a, b) => {
                        let mut gap = prover.remaining(a, b)?;
                        gap.provisos.push(&-&gap.poly + ((1 << gap.width) - 1));
                        prover.require_all(&gap.provisos, gap.hoists, place)?;
                    }
                    (pred, a, b) => drop(prover.exact_gaps(pred, a, b, place)?),
                }
            }
            Some(polys)
        })
    }

    fn exact_gaps(&mut self, pred: IntPred, a: Value, b: Value, place: Block) -> Option<Vec<Poly>> {
        let exact_gap = |mut order: crate::domain::Order| {
            (order.lesser, order.greater) =
                (order.lesser.exactly(order.sign), order.greater.exactly(order.sign));
            order.gap()
        };
        let gaps: Vec<Lifted> = self.orders(pred, a, b)?.into_iter().map(exact_gap).collect::<Option<_>>()?;
        gaps.iter().try_for_each(|gap| self.require_all(&gap.provisos, gap.hoists, place))?;
        Some(gaps.into_iter().map(|gap| gap.poly).collect())
    }

    /// Polynomials of which `value` is the least or the greatest, those without a counter first. If there are
    /// several, their provisos make that exact for `sign`.
    pub(crate) fn pieces(&mut self, value: Value, sign: Sign, extreme: Extreme) -> Option<Vec<Lifted>> {
        if let Some(whole) = self.lifted(value, sign) {
            return Some(vec![whole]);
        }
        let width = self.width(value)?;
        let opened = self.nested(|prover| prover.open_pieces(value, sign, extreme))?;
        let exact = |piece: Lifted| self.tidied(Lifted { width, ..piece }.exactly(sign), width);
        let mut pieces: Vec<Lifted> = opened.into_iter().map(exact).collect::<Option<_>>()?;
        pieces.sort_by_key(|piece| piece.poly.innermost_loop());
        Some(pieces).filter(|pieces| pieces.len() <= MAX_PIECES)
    }

    fn open_pieces(&mut self, value: Value, sign: Sign, extreme: Extreme) -> Option<Vec<Lifted>> {
        let inst = self.func.def_inst(value)?;
        let (op, args, flags) = (self.func.op(inst), self.func.args(inst), self.func.flags(inst));
        let mut read = |values: &[Value], own: Sign, exact: Flags| {
            let all =
                values.iter().map(|&value| self.pieces(value, own, extreme)).collect::<Option<Vec<_>>>()?;
            Some(all.concat().into_iter().map(|piece| Lifted { exact, ..piece.exactly(own) }).collect())
        };
        match (op, extreme) {
            (Op::Binary(BinOp::SMin), Extreme::Least)
            | (Op::Binary(BinOp::SMax), Extreme::Greatest)
            | (Op::Cast(CastOp::SExt), _) => read(args, Sign::Signed, Flags::NSW),
            (Op::Binary(BinOp::UMin), Extreme::Least) | (Op::Binary(BinOp::UMax), Extreme::Greatest) => {
                read(args, Sign::Unsigned, Flags::NUW)
            }
            (Op::Cast(CastOp::ZExt), _) => read(args, Sign::Unsigned, Flags::NSW | Flags::NUW),
            (Op::Cast(CastOp::Trunc), _) => read(args, sign, Flags::empty()),
            (Op::Binary(op @ (BinOp::Add | BinOp::Sub)), _) => {
                let subtracted = if op == BinOp::Sub { extreme.other() } else { extreme };
                let (a, b) = (self.pieces(args[0], sign, extreme)?, self.pieces(args[1], sign, subtracted)?);
                // A flag speaks of the sum of the extremes alone, and only for the reading that found them.
                let flags = flags & sign.no_wrap();
                a.iter()
                    .flat_map(|a| b.iter().map(move |b| a.clone().combine(op, flags, b.clone())))
                    .collect()
            }
            _ => None,
        }
    }

    /// How `lp` starts, if that is at a minimum or a maximum and the client allows counters to begin above 0.
    pub(crate) fn late_start(&mut self, lp: Loop) -> Option<LateStart> {
        if !self.allows_late_starts || !self.is_own(lp) {
            return None;
        } else if let Some(known) = self.late_starts.get(&lp) {
            return known.clone();
        }
        let (func, (entry, back_edge)) = (self.func, self.header_edges(lp)?);
        let start = func.params(self.loops.header(lp)).iter().enumerate().find_map(|(index, &param)| {
            let (first, next) = (func.edge_args(entry)[index], func.edge_args(back_edge)[index]);
            self.width(param)?;
            let step = self.step(lp, param, next)?.poly.as_constant().filter(|step| step.abs() == 1)?;
            let extreme = if step == 1 { Extreme::Greatest } else { Extreme::Least };
            let mut others = self.pieces(first, Sign::Signed, extreme).filter(|pieces| pieces.len() > 1)?;
            let origin = others.remove(0);
            let delay = |other: Lifted| {
                let (later, earlier) =
                    if step == 1 { (other, origin.clone()) } else { (origin.clone(), other) };
                later.combine(BinOp::Sub, Flags::empty(), earlier)
            };
            let delays: Vec<Lifted> = others.into_iter().map(delay).collect::<Option<_>>()?;
            // Which operand wins rests on the provisos of all.
            let provisos = delays.iter().flat_map(|delay| delay.provisos.iter().cloned()).collect();
            let hoists = delays.iter().fold(0, |all, delay| all | delay.hoists);
            Some(LateStart {
                index,
                origin: Lifted { provisos, hoists, exact: Flags::NSW, ..origin },
                delays,
            })
        });
        self.late_starts.insert(lp, start.clone());
        start
    }
}
