//! The scheduler builds its loops from the bounds, the conditions, the counters and the addresses as polynomials. Their
//! order rests on where the accesses meet.

use super::{Assumed, Assumptions, insts_of};
use crate::accesses::MAX_PAIRS;
use crate::claims::Invariant;
use crate::exposed::RunTimeTest;
use crate::probes::is_access;
use crate::sums::{Factor, Sum};
use loopwright_affine::{Atom, Poly};
use loopwright_ir::{Condition, Inst, IntPred, Op, Type, Value};
use loopwright_loops::Loop;
use loopwright_memory::{AffineRegion, Aliases, Meeting};
use loopwright_scev::{Expr, Scev, Sign};
use rustc_hash::FxHashMap;

/// The invariants that `test` shows to be 1.
fn units(test: &RunTimeTest, scev: &Scev<'_>) -> Vec<Expr> {
    let func = scev.subject().0;
    let unit = |part: Condition| {
        let value =
            if let Some((Op::Freeze, &[inner])) = func.def_op(part.value) { inner } else { part.value };
        let (pred, stride, one) = Condition { value, ..part }.comparison(func)?;
        scev.expr(stride)
            .filter(|_| pred == IntPred::Eq && func.as_int(one).is_some_and(|one| one.signed() == 1))
    };
    let parts = |&branch: &Inst| Condition { value: func.args(branch)[0], truth: true }.conjuncts(func);
    test.branches.iter().flat_map(parts).filter_map(unit).collect()
}

pub fn assumptions(
    scev: &Scev<'_>,
    aliases: &Aliases<'_>,
    roots: &[Loop],
    test: &RunTimeTest,
) -> Assumptions {
    let (func, _, loops) = scev.subject();
    let region = AffineRegion::new(scev, aliases, [roots[0], roots[roots.len() - 1]], units(test, scev));
    let mut questions =
        Questions { scev, region, delays: FxHashMap::default(), found: Assumptions::default() };
    // An answer may count on those before it, so the questions come in the scheduler's order.
    let insts = insts_of(scev, roots);
    let header_of = |inst: Inst| {
        let block = func.block_of(inst);
        loops.loop_with_header(block).filter(|_| func.first_inst(block) == Some(inst))
    };
    for &inst in &insts {
        header_of(inst).and_then(|lp| questions.bounds(lp));
        let block = func.block_of(inst);
        let is_latch = loops.innermost(block).and_then(|lp| loops.latch(func, lp)) == Some(block);
        if func.op(inst) == Op::Branch && !is_latch {
            [true, false].into_iter().find_map(|truth| questions.condition(inst, truth));
        }
    }
    for &inst in insts.iter().filter(|&&inst| header_of(inst).is_some()) {
        func.params(func.block_of(inst)).iter().for_each(|&param| _ = questions.value(inst, param));
    }
    let accesses: Vec<Inst> = insts.into_iter().filter(|&inst| is_access(func, inst)).collect();
    accesses.iter().for_each(|&access| _ = questions.value(access, func.args(access)[0]));
    let pairs = accesses.iter().enumerate().flat_map(|(at, &a)| accesses[at..].iter().map(move |&b| [a, b]));
    let conflicts = |pair: &[Inst; 2]| {
        pair.iter().any(|&access| matches!(func.op(access), Op::Store(_)))
            && questions.region.may_alias(pair[0], pair[1])
    };
    for pair in pairs.filter(conflicts).take(MAX_PAIRS).collect::<Vec<_>>() {
        let root = roots.iter().find(|&&root| loops.contains(root, func.block_of(pair[0])));
        questions.meeting(*root.expect("the accesses are from these nests"), pair);
    }
    questions.found
}

/// Each question notes its answer as a statement, and returns `None` if there is none.
struct Questions<'a> {
    scev: &'a Scev<'a>,
    region: AffineRegion<'a>,
    /// The lower bounds of each counter that does not begin at 0, as in `for j in max(0, i - b)..`.
    delays: FxHashMap<Loop, Vec<Poly>>,
    found: Assumptions,
}

impl Questions<'_> {
    /// `None` if `poly` has a symbol that the affine library has derived from others.
    fn sum(&self, poly: &Poly, counter: fn(Loop) -> Factor) -> Option<Sum> {
        let factor = |atom: Atom| {
            let Atom::Counter(lp) = atom else {
                return self
                    .region
                    .symbols()
                    .invariant(atom)
                    .map(|(&expr, sign)| Factor::Invariant(expr, sign).into());
            };
            let Some(delays) = self.delays.get(&lp) else { return Some(counter(lp).into()) };
            let delays = delays.iter().map(|delay| self.sum(delay, counter)).collect::<Option<_>>()?;
            Some(Sum::from(counter(lp)) + Factor::Greatest(delays))
        };
        poly.terms().try_fold(Sum::from(0), |sum, (atoms, coefficient)| {
            let times = |product: Sum, &atom: &Atom| Some(product.times(factor(atom)?));
            Some(sum + atoms.iter().try_fold(Sum::from(coefficient), times)?)
        })
    }

    fn sums(&self, polys: &[Poly]) -> Option<Vec<Sum>> {
        polys.iter().map(|poly| self.sum(poly, Factor::Counter)).collect()
    }

    /// The bounds hold in each iteration that runs, and not in the one after the last.
    fn bounds(&mut self, lp: Loop) -> Option<()> {
        let ((func, _, loops), counter) = (self.scev.subject(), Poly::from(Atom::Counter(lp)));
        let bounds = self.region.bounds(lp)?;
        let lower =
            bounds.iter().filter(|&poly| poly.coefficient(Atom::Counter(lp)) == 1 && *poly != counter);
        let delays: Vec<Poly> = lower.map(|poly| &counter - poly).collect();
        self.delays.extend((!delays.is_empty()).then_some((lp, delays)));
        let next: Option<Vec<Poly>> =
            bounds.iter().map(|poly| poly.with(Atom::Counter(lp), &(&counter + 1))).collect();
        let mut ways = func.outgoing(loops.latch(func, lp)?).iter();
        let exit = *ways.find(|&&edge| !loops.contains(lp, func.target(edge)))?;
        self.found.invariants.push((lp, Invariant::Within(self.sums(&bounds)?)));
        self.found.others.push(Assumed::Taken(exit, self.sums(&next?)?, false));
        Some(())
    }

    fn value(&mut self, inst: Inst, value: Value) -> Option<()> {
        let func = self.scev.subject().0;
        let (poly, base) = match func.ty(value) {
            Type::Ptr => self.region.pointer(value, func.block_of(inst)).map(|at| (at.offset, at.base))?,
            Type::Int(_) => (self.region.integer(value, func.block_of(inst))?, None),
            _ => return None,
        };
        let start = base.map_or(0.into(), |base| Sum::from(Factor::Invariant(base, Sign::Unsigned)));
        let sum = start + self.sum(&poly, Factor::Counter)?;
        self.found.others.push(Assumed::Congruent(inst, value, sum));
        Some(())
    }

    fn condition(&mut self, branch: Inst, truth: bool) -> Option<()> {
        let func = self.scev.subject().0;
        let (condition, block) = (Condition { value: func.args(branch)[0], truth }, func.block_of(branch));
        let polys = self.region.condition(condition, block)?;
        for (&edge, truth) in func.outgoing(block).iter().zip([truth, !truth]) {
            self.found.others.push(Assumed::Taken(edge, self.sums(&polys)?, truth));
        }
        Some(())
    }

    fn meeting(&mut self, root: Loop, pair: [Inst; 2]) -> Option<()> {
        let Meeting::Where(limits) = self.region.meeting(pair[0], pair[1]) else {
            self.found.others.push(Assumed::Apart { root, pair, wherever: Vec::new() });
            return Some(());
        };
        for [first, second] in &limits {
            let limit = self.sum(first, Factor::FirstCounter)? + self.sum(second, Factor::Counter)?;
            self.found.others.push(Assumed::Apart { root, pair, wherever: vec![limit.complement()] });
        }
        Some(())
    }
}
