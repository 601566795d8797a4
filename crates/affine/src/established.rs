//! Reads back what an earlier test has established, so that a later pass does not test it again.
//!
//! ```text
//!   %bytes, %o1 = smul_overflow %n, 8
//!   %end, %o2   = sadd_overflow %a, %bytes
//!   br (%b >= %end or ...) and not (%o1 or %o2), fast, cold      b - a - 8n >= 0, or ...
//! ```
//! This undoes the [`Emitter`](crate::Emitter). It trusts no marker: any dominating branch of this shape will do,
//! and an operation is read only if its range or a tested flag shows that it did not wrap.

use crate::domain::MAX_DOMINATORS;
use crate::emit::{WORD, span_of_result};
use crate::symbols::{Definition, span_of};
use crate::{Atom, Clause, Clauses, Invariants, Poly, Prover, Span};
use loopwright_ir::{BinOp, CastOp, Condition, Flags, Inst, IntPred, Op, Value, ValueDef};
use loopwright_scev::Sign;
use rustc_hash::FxHashMap;

/// What the branches ahead of a nest show.
#[derive(Default)]
struct Reading {
    /// The checked operations that have not overflowed.
    unwrapped: Vec<Inst>,
    words: FxHashMap<Value, Option<(Poly, Span)>>,
}

impl<I: Invariants> Prover<'_, I> {
    /// Drops the clauses that the branches ahead of the nest have established. Call it last, since each clause
    /// may then stand for others only by itself.
    pub fn drop_established(&mut self, clauses: &mut Clauses) {
        if clauses.is_empty() {
            return;
        }
        let established = self.established();
        // With a constant difference the same symbols occur, so it does not matter what a `freeze` chose for one.
        let is_at_least =
            |a: &Poly, b: &Poly| a.merged(-1, b).all(|(atoms, gap)| atoms.is_empty() && gap > 0);
        clauses.0.retain(|clause| {
            !established.iter().any(|known| match (known, clause) {
                // Each known side is a difference of two words. So the one that is false is still at least
                // -2^64, and the extents cannot meet by wrapping either.
                (Clause::AnyOf(known), Clause::Apart(extents)) if known.len() == 2 => {
                    let gaps = [0, 1].map(|at| &extents[1 - at].start - &extents[at].end);
                    (0..2)
                        .any(|at| is_at_least(&gaps[0], &known[at]) && is_at_least(&gaps[1], &known[1 - at]))
                }
                _ => known.implies(clause, is_at_least),
            })
        });
    }

    fn established(&mut self) -> Vec<Clause> {
        let (func, dom) = (self.func, self.dom);
        let above = std::iter::successors(dom.idom(self.loops.header(self.root)), |&block| dom.idom(block));
        let mut conditions = Vec::new();
        for block in above.take(MAX_DOMINATORS) {
            let &[edge] = func.incoming(block) else { continue };
            let source = func.source(edge);
            let is_running =
                self.loops.innermost(source).is_none_or(|lp| self.loops.contains_loop(lp, self.root));
            if let Some(branch) =
                func.terminator(source).filter(|&inst| is_running && func.op(inst) == Op::Branch)
            {
                let truth = func.outgoing(source)[0] == edge;
                conditions.extend(Condition { value: func.args(branch)[0], truth }.conjuncts(func));
            }
        }
        let unwrapped = conditions.iter().filter_map(|condition| match func.def(condition.value) {
            ValueDef::Result(inst, 1) if !condition.truth => {
                matches!(func.op(inst), Op::Overflow(op) if op.parts().1 == Flags::NSW).then_some(inst)
            }
            _ => None,
        });
        let mut reading = Reading { unwrapped: unwrapped.collect(), ..Reading::default() };

        let mut clauses = Vec::new();
        for inst in reading.unwrapped.clone() {
            let Some((poly, _)) = self.read_word(func.result(inst), &mut reading) else { continue };
            clauses.extend([&poly + -WORD.0, &-&poly + WORD.1].map(|room| Clause::AnyOf(vec![room])));
        }
        for condition in conditions {
            let alternatives = condition.negated().conjuncts(func).map(Condition::negated);
            let gaps: Option<_> = alternatives.map(|part| self.read_comparison(part, &mut reading)).collect();
            clauses.extend(gaps.map(Clause::AnyOf));
        }
        clauses
    }

    /// The polynomial that `condition` shows not to be negative.
    fn read_comparison(&mut self, condition: Condition, reading: &mut Reading) -> Option<Poly> {
        let (pred, a, b) = condition.comparison(self.func).filter(|(pred, ..)| pred.is_signed())?;
        let (pred, a, b) = if pred.is_less() { (pred.swapped(), b, a) } else { (pred, a, b) };
        let gap = &self.read_word(a, reading)?.0 - &self.read_word(b, reading)?.0;
        Some(&gap + -i128::from(pred == IntPred::Sgt))
    }

    /// The polynomial that a 64-bit `value` equals, and its range.
    fn read_word(&mut self, value: Value, reading: &mut Reading) -> Option<(Poly, Span)> {
        let func = self.func;
        if let Some(known) = reading.words.get(&value) {
            return known.clone();
        }
        self.width(value).filter(|&width| width == 64)?;
        if let Some(number) = func.as_int(value).map(|int| int.signed()) {
            return Some((Poly::from(number), (number, number)));
        }
        let word = self.read_symbol(value).or_else(|| {
            let inst = func.def_inst(value)?;
            let (op, &[a, b]) = (func.op(inst), func.args(inst)) else { return None };
            let op = match op {
                Op::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul)) => op,
                Op::Overflow(op) => op.parts().0,
                _ => return None,
            };
            let (a, b) =
                self.nested(|prover| prover.read_word(a, reading).zip(prover.read_word(b, reading)))?;
            let span = span_of_result(op, a.1, b.1)?;
            let clamped = (span.0.clamp(WORD.0, WORD.1), span.1.clamp(WORD.0, WORD.1));
            let poly = match op {
                BinOp::Add => &a.0 + &b.0,
                BinOp::Sub => &a.0 - &b.0,
                _ => a.0.times(&b.0)?,
            };
            let is_exact = clamped == span || reading.unwrapped.contains(&inst);
            (is_exact && poly.is_small()).then_some((poly, clamped))
        });
        reading.words.insert(value, word.clone());
        word
    }

    /// The symbol that `value` computes, as `sext(clamp(freeze(invariant)))` with any of these steps left out.
    fn read_symbol(&mut self, value: Value) -> Option<(Poly, Span)> {
        let func = self.func;
        let narrow = match func.def_op(value) {
            Some((Op::Cast(CastOp::SExt), &[narrow])) => narrow,
            _ => value,
        };
        let strip = |value: Value, op: BinOp| match func.def_op(value) {
            Some((Op::Binary(found), &[inner, end])) if found == op => {
                Some((inner, func.as_int(end)?.signed()))
            }
            _ => None,
        };
        let whole = span_of(Sign::Signed, self.width(narrow)?);
        let (below, high) = strip(narrow, BinOp::SMin).unwrap_or((narrow, whole.1));
        let (frozen, low) = strip(below, BinOp::SMax).unwrap_or((below, whole.0));
        let thawed = match func.def_op(frozen) {
            // The operand must be poison only where the invariant of that name is.
            Some((Op::Freeze, &[operand])) if self.scev.is_exact(operand, self.loops.header(self.root)) => {
                Some((operand, Some((low, high))))
            }
            _ => None,
        };
        [Some((value, None)), Some((narrow, None)), thawed].into_iter().flatten().find_map(
            |(value, clamp)| {
                let value = match func.def_op(value) {
                    Some((Op::Cast(CastOp::PtrToInt), &[pointer]))
                        if self.width(pointer) == self.width(value) =>
                    {
                        pointer
                    }
                    _ => value,
                };
                let invariant =
                    self.invariants.is_invariant(value).then(|| self.invariants.describe(value))??;
                let key = (invariant.offset == 0).then_some(invariant.key)?;
                let definition = Definition::Invariant(key, Sign::Signed);
                let index = self.symbols.0.iter().position(|(known, _)| *known == definition)?;
                let span = self.symbols.0[index].1;
                clamp.is_none_or(|clamp| clamp == span).then(|| (Atom::Symbol(index as u32).into(), span))
            },
        )
    }
}
