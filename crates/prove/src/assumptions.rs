//! What the scheduler and the vectorizer assume of the loops behind a test, as statements to prove.
//!
//! The analyses are asked what the pass has asked them. The clauses that their answers need are thrown away, so the
//! answers must follow from the code that the pass has emitted.

use crate::Topic;
use crate::accesses::{MAX_PAIRS, may_alias};
use crate::claims::{Claim, Invariant, Statement};
use crate::exposed::{RunTimeTest, Vectors};
use crate::probes::is_access;
use crate::sums::{Factor, Sum};
use loopwright_affine::{Atom, Clauses, Poly};
use loopwright_ir::{Condition, Edge, Globals, Inst, IntPred, Op, Type, Value};
use loopwright_loops::Loop;
use loopwright_memory::{AffineRegion, Aliases, Dependences, Meeting, Reference};
use loopwright_scev::{Expr, Scev, Sign};
use rustc_hash::FxHashMap;

/// What holds of a nest once its test has passed, unless a part of it is poison.
#[derive(Clone, Debug, PartialEq)]
pub enum Assumed {
    /// Where the instruction is reached, the value has the low bits of the sum.
    Congruent(Inst, Value, Sum),
    /// Where the edge is taken, it has this truth that none of the sums is negative.
    Taken(Edge, Vec<Sum>, bool),
    /// Where none of the sums is negative, the accesses share no byte. The first is in the nest `root`.
    Apart { root: Loop, pair: [Inst; 2], wherever: Vec<Sum> },
}

/// The claims about `test`, and about the loops behind it.
pub fn behind(test: &RunTimeTest, scev: &Scev<'_>, globals: &Globals) -> Vec<Claim> {
    let (func, _, loops) = scev.subject();
    let roots: Vec<Loop> = test.headers.iter().filter_map(|&header| loops.loop_with_header(header)).collect();
    let aliases = Aliases::new(func, globals);
    let (topic, (invariants, assumed)) = match test.vectors {
        Some(vectors) => (Topic::Vectors, (Vec::new(), of_vectorizer(scev, &aliases, roots[0], vectors))),
        None => (Topic::Schedule, of_scheduler(scev, &aliases, &roots, units(test, scev))),
    };
    let conditional =
        |(lp, invariant)| Statement::Invariant(lp, Invariant::Behind(test.passed, Box::new(invariant)));
    let branches = test.branches.iter().filter(|&&branch| !func.is_constant(func.args(branch)[0]));
    invariants
        .into_iter()
        .map(conditional)
        .chain(branches.map(|&branch| Statement::Definite(branch)))
        .chain(assumed.into_iter().map(|assumed| Statement::Behind(test.passed, assumed)))
        .map(|statement| Claim { statement, topic: Some(topic) })
        .collect()
}

/// The instructions of these loops, each after those that can run before it in an iteration.
fn insts_of(scev: &Scev<'_>, roots: &[Loop]) -> Vec<Inst> {
    let (func, dom, loops) = scev.subject();
    let blocks = dom.reverse_postorder().iter().copied();
    let inside = blocks.filter(|&block| roots.iter().any(|&root| loops.contains(root, block)));
    inside.flat_map(|block| func.insts(block)).collect()
}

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

/// The new loops are built from the bounds, the conditions, the counters and the addresses as polynomials. Their order
/// rests on where the accesses meet.
fn of_scheduler(
    scev: &Scev<'_>,
    aliases: &Aliases<'_>,
    roots: &[Loop],
    units: Vec<Expr>,
) -> (Vec<(Loop, Invariant)>, Vec<Assumed>) {
    let (func, _, loops) = scev.subject();
    let mut questions = Questions {
        scev,
        region: AffineRegion::new(scev, aliases, [roots[0], roots[roots.len() - 1]], units),
        delays: FxHashMap::default(),
        invariants: Vec::new(),
        assumed: Vec::new(),
    };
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
    (questions.invariants, questions.assumed)
}

/// Each question notes its answer as a statement, and returns `None` if there is none.
struct Questions<'a> {
    scev: &'a Scev<'a>,
    region: AffineRegion<'a>,
    /// The lower bounds of each counter that does not begin at 0, as in `for j in max(0, i - b)..`.
    delays: FxHashMap<Loop, Vec<Poly>>,
    invariants: Vec<(Loop, Invariant)>,
    assumed: Vec<Assumed>,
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
        self.invariants.push((lp, Invariant::Within(self.sums(&bounds)?)));
        self.assumed.push(Assumed::Taken(exit, self.sums(&next?)?, false));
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
        self.assumed.push(Assumed::Congruent(inst, value, sum));
        Some(())
    }

    fn condition(&mut self, branch: Inst, truth: bool) -> Option<()> {
        let func = self.scev.subject().0;
        let (condition, block) = (Condition { value: func.args(branch)[0], truth }, func.block_of(branch));
        let polys = self.region.condition(condition, block)?;
        for (&edge, truth) in func.outgoing(block).iter().zip([truth, !truth]) {
            self.assumed.push(Assumed::Taken(edge, self.sums(&polys)?, truth));
        }
        Some(())
    }

    fn meeting(&mut self, root: Loop, pair: [Inst; 2]) -> Option<()> {
        let Meeting::Where(limits) = self.region.meeting(pair[0], pair[1]) else {
            self.assumed.push(Assumed::Apart { root, pair, wherever: Vec::new() });
            return Some(());
        };
        for [first, second] in &limits {
            let limit = self.sum(first, Factor::FirstCounter)? + self.sum(second, Factor::Counter)?;
            self.assumed.push(Assumed::Apart { root, pair, wherever: vec![limit.complement()] });
        }
        Some(())
    }
}

/// A load or a store of a loop that has vectors.
struct Walk<'r> {
    reference: &'r Reference,
    start: Expr,
    step: i128,
}

/// The vectors count on the number of iterations, on addresses that go by even steps, and on no access touching what
/// another touches in the iterations that it overtakes.
fn of_vectorizer(scev: &Scev<'_>, aliases: &Aliases<'_>, lp: Loop, vectors: Vectors) -> Vec<Assumed> {
    let (func, _, loops) = scev.subject();
    let (analysis, insts) = (Dependences::new(scev, aliases, loops, lp), insts_of(scev, &[lp]));
    let walk = |&inst: &Inst| {
        let reference = analysis.references().iter().find(|reference| reference.inst() == inst)?;
        let address = analysis.address_assuming(reference, &mut Clauses::default())?;
        Some(Walk {
            reference,
            start: address.start,
            step: scev.as_constant(*address.strides.first()?)?.signed(),
        })
    };
    let walks: Vec<Walk<'_>> = insts.iter().filter_map(walk).collect();
    let mut assumed = counted_exits(scev, lp, vectors);
    for &Walk { reference, start, step } in &walks {
        let address = Sum::from(Factor::Counter(lp)).times(step) + Factor::Invariant(start, Sign::Unsigned);
        assumed.push(Assumed::Congruent(reference.inst(), func.args(reference.inst())[0], address));
    }

    let (places, across) = (places_in_vectors(scev, &walks), aliases.across(loops, lp));
    let pairs = (0..walks.len()).flat_map(|a| (0..walks.len()).map(move |b| (a, b)));
    let hazards = pairs.filter(|&(a, b)| places[a] < places[b]).filter_map(|(a, b)| {
        let references = [walks[a].reference, walks[b].reference];
        let (pair, nearest) = (references.map(Reference::inst), i128::from(a < b));
        let lead = Sum::from(Factor::Counter(lp)).times(-1) + Factor::FirstCounter(lp);
        let wherever = match places[b] {
            AFTER_THE_VECTORS => Vec::new(),
            _ => vec![lead.clone() + -nearest, (lead + -vectors.lanes).complement()],
        };
        let conflicts = references.into_iter().any(Reference::is_store) && may_alias(scev, &across, pair);
        conflicts.then_some(Assumed::Apart { root: lp, pair, wherever })
    });
    assumed.extend(hazards.take(MAX_PAIRS));
    assumed
}

/// The place of a store to one address, which is made once.
const AFTER_THE_VECTORS: usize = usize::MAX;

/// When the vectors make each access. The stores that fill the bytes of one step are made at the last of them.
fn places_in_vectors(scev: &Scev<'_>, walks: &[Walk<'_>]) -> Vec<usize> {
    let place = |(at, walk): (usize, &Walk<'_>)| {
        let is_beside = |other: &Walk<'_>| {
            let gap = scev.as_constant(scev.sub(other.start, walk.start));
            other.reference.is_store() && gap.is_some_and(|gap| gap.signed().abs() < walk.step.abs())
        };
        if walk.reference.is_store() {
            walks.iter().rposition(is_beside).unwrap_or(AFTER_THE_VECTORS)
        } else {
            at
        }
    };
    walks.iter().enumerate().map(place).collect()
}

/// The exits that the vectors do not test are not taken in the iterations that they run.
fn counted_exits(scev: &Scev<'_>, lp: Loop, Vectors { count, is_all, .. }: Vectors) -> Vec<Assumed> {
    let (func, _, loops) = scev.subject();
    // The vectors may test an exit whose count is wider than an address, or poison because a step is.
    let has_unknown_step = |&param: &Value| {
        let line = scev.expr(param).and_then(|expr| scev.affine(expr, lp));
        line.is_some_and(|line| scev.as_constant(line.step).is_none())
    };
    let is_counted = |&exit: &Edge| {
        let count = scev.exit_count_assuming(lp, exit, &mut Vec::new());
        count.is_ok_and(|count| scev.width(count) <= func.pointer_bits())
            && (is_all || !func.params(loops.header(lp)).iter().any(has_unknown_step))
    };
    let count = Factor::Invariant(scev.expr(count).expect("it is an integer"), Sign::Unsigned);
    let spare = Sum::from(count).times(-1) + Factor::Counter(lp);
    let limits = if is_all { vec![spare.complement(), spare + 1] } else { vec![spare] };
    let edges = loops.blocks(lp).iter().flat_map(|&block| func.outgoing(block)).copied();
    edges
        .filter(|&edge| !loops.contains(lp, func.target(edge)))
        .filter(is_counted)
        .map(|exit| Assumed::Taken(exit, limits.clone(), true))
        .collect()
}
