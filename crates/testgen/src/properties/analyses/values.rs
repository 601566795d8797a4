//! Claims about single values: expressions, ranges, multiples, no-wrap proofs and decided comparisons.

use super::Ledger;
use super::evaluate::Moment;
use loopwright_ir::text::display_value;
use loopwright_ir::{Globals, Inst, Int, Op, Value};
use loopwright_scev::{Expr, Kind, Range, Sign};
use rustc_hash::FxHashMap;

/// What is claimed of a value just after its definition.
struct Claim {
    expr: Expr,
    ranges: [Range; 2],
    multiples: [u128; 2],
    is_exact: bool,
    /// The readings under which it is a recurrence that does not wrap.
    unwrapped: Vec<Sign>,
    /// The outcome, if it is a comparison that is decided.
    outcome: Option<bool>,
}

pub(super) struct Claims<'a> {
    globals: &'a Globals,
    known: FxHashMap<Value, Option<Claim>>,
}

impl<'a> Claims<'a> {
    pub fn new(globals: &'a Globals) -> Self {
        Self { globals, known: FxHashMap::default() }
    }

    /// Checks the values that were defined last before `inst`.
    pub fn before(&mut self, now: Moment<'_>, inst: Inst, ledger: &mut Ledger<'_>) {
        let func = now.frame.func();
        match func.prev_inst(inst) {
            Some(last) => func.results(last).for_each(|result| self.check(now, result, inst, ledger)),
            None => func
                .params(func.block_of(inst))
                .iter()
                .for_each(|&param| self.check(now, param, inst, ledger)),
        }
    }

    fn check(&mut self, now: Moment<'_>, value: Value, at: Inst, ledger: &mut Ledger<'_>) {
        let Some(claim) = self.known.entry(value).or_insert_with(|| Claim::new(now, value, at)) else {
            return;
        };
        let (observed, computed) = (now.observed(value), now.evaluate(claim.expr));
        let details = || {
            let [observed, computed] =
                [observed, computed].map(|int| int.map_or("poison".into(), |int| int.to_string()));
            let (name, expr) =
                (display_value(self.globals, now.frame.func(), value), now.scev.display(claim.expr));
            format!("{name} is {observed}, and its expression {expr} is {computed}")
        };
        if claim.is_exact && now.frame.value(value).is_poison() {
            ledger.note("exactness", computed.is_none(), details);
        }
        if let Some(observed) = observed {
            ledger.note("an expression", computed == Some(observed), details);
            if let Some(outcome) = claim.outcome {
                ledger.note("a comparison", outcome == observed.is_one(), details);
            }
        }
        let Some(computed) = computed.filter(|_| !now.scev.is_pointer(claim.expr)) else { return };
        let in_range = claim.ranges.iter().all(|range| range.contains(computed));
        ledger.note("a range", in_range, || format!("{}, outside {:?}", details(), claim.ranges));
        let divides = claim.multiples.iter().all(|&multiple| computed.unsigned().is_multiple_of(multiple));
        ledger.note("a multiple", divides, || format!("{}, no multiple of {:?}", details(), claim.multiples));
        if let Kind::Recurrence { lp, start, step } = now.scev.kind(claim.expr)
            && let Some((start, step)) = now.evaluate(start).zip(now.evaluate(step))
        {
            for &sign in &claim.unwrapped {
                let holds = stays_within(sign, start, step, now.iterations[lp.index()]);
                ledger.note("wrapping", holds, || format!("{}, which has wrapped as {sign:?}", details()));
            }
        }
    }
}

impl Claim {
    fn new(now: Moment<'_>, value: Value, at: Inst) -> Option<Self> {
        let (scev, func) = (now.scev, now.frame.func());
        let expr = scev.expr(value)?;
        let is_affine = scev.loop_of(expr).is_some_and(|lp| scev.affine(expr, lp).is_some());
        Some(Self {
            expr,
            ranges: [scev.range(expr), scev.range_at(expr, at)],
            multiples: [scev.known_multiple(expr), scev.known_multiple_at(expr, at)],
            is_exact: scev.is_exact(value, at),
            unwrapped: [Sign::Unsigned, Sign::Signed]
                .into_iter()
                .filter(|&sign| is_affine && scev.does_not_wrap(expr, sign))
                .collect(),
            outcome: match func.def_op(value) {
                Some((Op::ICmp(pred), &[a, b])) => scev.decide_values(pred, a, b, at),
                _ => None,
            },
        })
    }
}

/// Whether `start` plus `count` signed steps stays within what `sign` reads.
fn stays_within(sign: Sign, start: Int, step: Int, count: u128) -> bool {
    let room = if step.is_negative() {
        start - sign.least(start.width())
    } else {
        sign.greatest(start.width()) - start
    };
    step.signed().unsigned_abs().checked_mul(count).is_some_and(|distance| distance <= room.unsigned())
}
