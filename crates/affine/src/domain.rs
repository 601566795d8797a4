//! The iteration domain: what the exit tests and the branches on the way to a block say about the counters there.
//!
//! ```text
//!   for i in 0..n            i >= 0,  n - 1 - i >= 0        the limit of i
//!     for j in i..n          c >= 0,  n - 1 - i - c >= 0    the limit of c, where j is i + c
//!       if j > 2             i + c - 3 >= 0                 a fact
//! ```
//! A limit is read from the exit test and not from the trip count, which hides it in a maximum or a quotient, and
//! which does not exist if the bound is loaded in the loop.

use crate::exact::Extreme;
use crate::lift::Lifted;
use crate::{Atom, Hoists, Invariants, Poly, Prover, Purpose};
use loopwright_ir::{BinOp, Block, Condition, Flags, Inst, IntPred, Op, Value};
use loopwright_loops::Loop;
use loopwright_scev::Sign;
use std::rc::Rc;

/// The most dominators that are searched for facts, and the most facts that are kept for one block.
pub(crate) const MAX_DOMINATORS: usize = 48;
const MAX_FACTS: usize = 12;

/// The inequality `poly >= 0`. It may be used once the test covers the other fields.
#[derive(Debug, Default)]
pub(crate) struct Fact {
    pub poly: Poly,
    /// Polynomials that must not be negative at these blocks.
    pub provisos: Vec<(Poly, Block)>,
    /// A polynomial that must be a multiple of a number, for a counter to meet its limit and not jump it.
    pub multiple: Option<(Poly, i128)>,
    pub hoists: Hoists,
    /// Whether it reads `a != b` as `a > b`, where the program may as well mean `a < b`. The last proviso is
    /// then `a - b >= 0`.
    pub is_guess: bool,
}

impl Fact {
    /// That `gap` is not negative, with its provisos at `block`.
    fn new(gap: Lifted, block: Block) -> Self {
        let provisos = gap.provisos.into_iter().map(|proviso| (proviso, block)).collect();
        Self { poly: gap.poly, provisos, hoists: gap.hoists, ..Self::default() }
    }
}

/// A limit on the counter of a loop, which holds throughout each iteration.
#[derive(Clone, Debug)]
pub(crate) struct Limit {
    /// Of the form `base - step * counter`, with a positive step.
    pub fact: Rc<Fact>,
    /// Further bounds on the counter, from the other parts of the exit test and from a late start.
    pub others: Vec<Rc<Fact>>,
    /// The branch that ends the loop.
    pub exit: Option<Inst>,
    /// The condition under which that goes on, if the facts cover all of it.
    pub whole_condition: Option<Condition>,
}

/// `lesser < greater` or `lesser <= greater`.
pub(crate) struct Order {
    pub lesser: Lifted,
    pub greater: Lifted,
    pub sign: Sign,
    is_strict: bool,
}

impl Order {
    /// The polynomial that is not negative if the order holds, with the provisos of both sides.
    pub fn gap(self) -> Option<Lifted> {
        let mut gap = self.greater.combine(BinOp::Sub, Flags::empty(), self.lesser)?;
        gap.poly = &gap.poly + -i128::from(self.is_strict);
        Some(gap)
    }
}

/// A branch with one edge out of its loop.
struct Exit {
    branch: Inst,
    stays: Condition,
    /// Whether it leaves only when something has gone wrong.
    is_check: bool,
    /// Whether it may leave although its comparisons hold.
    is_widenable: bool,
}

impl<I: Invariants> Prover<'_, I> {
    /// Polynomials that are not negative whenever `place` runs, as far as the present test shows that.
    pub fn domain(&mut self, place: Block) -> Vec<Poly> {
        let (mut domain, mut facts) = (Vec::new(), Vec::new());
        for lp in self.loops_around(place) {
            domain.push(Atom::Counter(lp).into());
            facts.extend(self.limit(lp).map(|limit| limit.fact));
        }
        facts.extend(self.facts(place).iter().cloned());
        let usable = facts.iter().filter(|fact| self.is_free(|prover| prover.assume(fact)));
        domain.extend(usable.map(|fact| fact.poly.clone()));
        domain
    }

    /// The branch whose test limits the counter of `lp`.
    pub fn limiting_exit(&mut self, lp: Loop) -> Option<Inst> {
        self.limit(lp)?.exit
    }

    /// The most iterations of `lp` if its limit holds, when that is a constant.
    pub fn most_iterations(&mut self, lp: Loop) -> Option<i128> {
        let (slope, base) = self.limit(lp)?.fact.poly.along(lp)?;
        Some(self.symbols.greatest(&base)? / self.symbols.least(&-&slope)?.max(1) + 1)
    }

    /// A polynomial without counters that the counter of `lp` never exceeds. Its provisos join the test.
    pub fn most_back_edges(&mut self, lp: Loop) -> Option<Poly> {
        let header = self.loops.header(lp);
        self.read_limits(header);
        self.attempt(|prover| {
            let limit = prover.limit(lp)?.fact;
            prover.assume(&limit)?;
            let (slope, room) = limit.poly.along(lp)?;
            let room = -&prover.lower_bound(&-&room, header)?;
            // A step that is no constant is at least 1.
            prover.symbols.quotient(&room, &slope.as_constant().map_or(1, |slope| -slope).into())
        })
    }

    /// A polynomial that is negative exactly when the [limiting exit](Self::limiting_exit) of `lp` is taken. Its
    /// provisos join the test.
    pub fn exit_gap(&mut self, lp: Loop) -> Option<Poly> {
        self.read_limits(self.loops.header(lp));
        let place = self.func.block_of(self.limiting_exit(lp)?);
        let gap = match self.exit(place)?.stays.comparison(self.func)? {
            (IntPred::Eq, ..) => return None,
            // From 0 to 2^width - 1, only 0 is congruent to 0.
            (IntPred::Ne, a, b) => {
                let mut gap = self.remaining(a, b)?;
                gap.provisos.extend([&-&gap.poly + ((1 << gap.width) - 1), gap.poly.clone()]);
                gap.poly = &gap.poly + -1;
                gap
            }
            (pred, a, b) => {
                let Order { lesser, greater, sign, is_strict } = self.order(pred, a, b)?;
                Order { lesser: lesser.exactly(sign), greater: greater.exactly(sign), sign, is_strict }
                    .gap()?
            }
        };
        self.attempt(|prover| prover.require_all(&gap.provisos, gap.hoists, place))?;
        Some(gap.poly)
    }

    /// The loops of the nest around `place`, outermost first.
    pub fn loops_around(&self, place: Block) -> Vec<Loop> {
        let loops = self.loops;
        let around = loops.innermost(place).into_iter().flat_map(|lp| loops.ancestors(lp));
        let mut around: Vec<Loop> = around.take_while(|&lp| self.is_own(lp)).collect();
        around.reverse();
        around
    }

    /// The first reading of a counter serves all its uses, and its exit test knows best which sign it has.
    pub(crate) fn read_limits(&mut self, place: Block) {
        self.loops_around(place).into_iter().for_each(|lp| drop(self.limit(lp)));
    }

    /// Both sides of a comparison that is no equality.
    pub(crate) fn order(&mut self, pred: IntPred, a: Value, b: Value) -> Option<Order> {
        debug_assert!(!pred.is_equality());
        let (sign, (a, b)) = (Sign::of(pred), if pred.is_less() { (a, b) } else { (b, a) });
        let (lesser, greater) = (self.lifted(a, sign)?, self.lifted(b, sign)?);
        Some(Order { lesser, greater, sign, is_strict: !pred.is_reflexive() })
    }

    /// The orders that all hold just when the comparison does: several if it is with a minimum or a maximum.
    pub(crate) fn orders(&mut self, pred: IntPred, a: Value, b: Value) -> Option<Vec<Order>> {
        debug_assert!(!pred.is_equality());
        let (sign, (a, b)) = (Sign::of(pred), if pred.is_less() { (a, b) } else { (b, a) });
        let (lesser, greater) =
            (self.pieces(a, sign, Extreme::Greatest)?, self.pieces(b, sign, Extreme::Least)?);
        let pairs = lesser.iter().flat_map(|a| greater.iter().map(move |b| (a.clone(), b.clone())));
        Some(
            pairs
                .map(|(lesser, greater)| Order { lesser, greater, sign, is_strict: !pred.is_reflexive() })
                .collect(),
        )
    }

    /// A polynomial that is congruent to 0 just when `a == b`. It is `a - b` or `b - a`: the one that falls as
    /// the innermost counter in it rises, or else the first.
    pub(crate) fn remaining(&mut self, a: Value, b: Value) -> Option<Lifted> {
        let (a, b) = (self.lifted(a, Sign::Signed)?, self.lifted(b, Sign::Signed)?);
        let mut gap = a.combine(BinOp::Sub, Flags::empty(), b)?;
        let Some(lp) = gap.poly.innermost_loop() else { return Some(gap) };
        if gap.poly.along(lp)?.0.terms().all(|(_, coefficient)| coefficient > 0) {
            gap.poly = -&gap.poly;
        }
        // A counter that starts past a constant limit reaches it by wrapping.
        if gap.poly.along(lp)?.1.as_constant().is_some_and(|start| start < 0) {
            gap.poly = &gap.poly + (1 << gap.width);
        }
        Some(gap)
    }

    /// The facts that hold in `place`, nearest first, apart from the first limit of each loop.
    pub(crate) fn facts(&mut self, place: Block) -> Rc<[Rc<Fact>]> {
        if let Some(known) = self.facts.get(&place) {
            return Rc::clone(known);
        }
        let (func, dom, loops) = (self.func, self.dom, self.loops);
        let mut facts = Vec::new();
        for lp in self.loops_around(place) {
            facts.extend(self.limit(lp).into_iter().flat_map(|limit| limit.others));
        }
        for block in std::iter::successors(Some(place), |&block| dom.idom(block)).take(MAX_DOMINATORS) {
            let &[edge] = func.incoming(block) else { continue };
            let source = func.source(edge);
            // The tests of a loop that has ended speak of counters that mean nothing here.
            let is_running = loops.innermost(source).is_none_or(|lp| loops.contains(lp, place));
            if facts.len() < MAX_FACTS && is_running {
                if !self.entry_facts.contains_key(&block) {
                    let found = self.facts_of_branch(source, func.outgoing(source)[0] == edge);
                    self.entry_facts.insert(block, found);
                }
                facts.extend(self.entry_facts[&block].iter().cloned());
            }
        }
        Rc::clone(self.facts.entry(place).or_insert(facts.into()))
    }

    /// What one outcome of the branch that ends `block` shows.
    fn facts_of_branch(&mut self, block: Block, truth: bool) -> Vec<Rc<Fact>> {
        let func = self.func;
        let Some(branch) = func.terminator(block).filter(|&inst| func.op(inst) == Op::Branch) else {
            return Vec::new();
        };
        // The nest's own checks are about to be removed, so they are no witnesses.
        if self.is_in_own_loop(block)
            && self.exit(block).is_some_and(|exit| exit.is_check || exit.is_widenable)
        {
            return Vec::new();
        }
        let parts = Condition { value: func.args(branch)[0], truth }.conjuncts(func);
        // The many parts of an earlier test would crowd out the guards of the loops.
        let parts: Vec<Condition> = parts.filter(|part| !self.is_checked_arithmetic(*part)).collect();
        parts.into_iter().filter_map(|part| self.consequences(part, block)).flatten().map(Rc::new).collect()
    }

    fn is_checked_arithmetic(&self, part: Condition) -> bool {
        let is_checked = |value: Value| matches!(self.func.def_op(value), Some((Op::Overflow(_), _)));
        I::PURPOSE == Purpose::Subscripts
            && part.comparison(self.func).is_some_and(|(_, a, b)| is_checked(a) || is_checked(b))
    }

    /// What follows from `condition` holding in `block`.
    fn consequences(&mut self, condition: Condition, block: Block) -> Option<Vec<Fact>> {
        let (pred, a, b) = condition.comparison(self.func)?;
        let gaps = match pred {
            IntPred::Eq => return None,
            // A number that is not 0 and not negative is at least 1.
            IntPred::Ne => {
                let mut gap = self.remaining(a, b)?;
                if self.symbols.is_non_negative(&-&gap.poly) {
                    gap.poly = -&gap.poly;
                }
                gap.provisos.push(gap.poly.clone());
                gap.poly = &gap.poly + -1;
                vec![gap]
            }
            // poly(a) <= a < b <= poly(b)
            _ => {
                let gap = |mut order: Order| {
                    order.lesser.bound_below(order.sign);
                    order.greater.bound_above(order.sign);
                    order.gap()
                };
                self.orders(pred, a, b)?.into_iter().map(gap).collect::<Option<_>>()?
            }
        };
        Some(
            gaps.into_iter()
                .map(|gap| Fact { is_guess: pred == IntPred::Ne, ..Fact::new(gap, block) })
                .collect(),
        )
    }

    fn exit(&self, block: Block) -> Option<Exit> {
        let (func, lp) = (self.func, self.loops.innermost(block)?);
        let branch = func.terminator(block).filter(|&inst| func.op(inst) == Op::Branch)?;
        let edges = func.outgoing(block);
        let leaving = edges.iter().position(|&edge| !self.loops.contains(lp, func.target(edge)))?;
        let stays = Condition { value: func.args(branch)[0], truth: leaving == 1 };
        let is_widenable = stays.conjuncts(func).any(|part| part.is_widenable(func));
        Some(Exit { branch, stays, is_check: func.is_unlikely(edges[leaving]), is_widenable })
    }

    /// The limit that a test in every iteration of `lp` sets on its counter.
    pub(crate) fn limit(&mut self, lp: Loop) -> Option<Limit> {
        if let Some(known) = self.limits.get(&lp) {
            return known.clone();
        }
        let limit = self.tested_limit(lp).or_else(|| self.counted_limit(lp));
        self.limits.insert(lp, limit.clone());
        limit
    }

    fn tested_limit(&mut self, lp: Loop) -> Option<Limit> {
        let (func, loops, dom) = (self.func, self.loops, self.dom);
        let (entry, back_edge) = self.header_edges(lp)?;
        let latch = func.source(back_edge);
        let always_run = std::iter::successors(Some(latch), |&block| dom.idom(block))
            .take_while(|&block| loops.contains(lp, block))
            .filter(|&block| loops.innermost(block) == Some(lp));
        let mut exits: Vec<Exit> = always_run.filter_map(|block| self.exit(block)).collect();
        // The real exit looks like a failed check if the program ends after it, or if the loop runs long.
        let is_at_an_end = |exit: &Exit| [latch, loops.header(lp)].contains(&func.block_of(exit.branch));
        exits.retain(|exit| !exit.is_widenable && (!exit.is_check || is_at_an_end(exit)));
        exits.sort_by_key(|exit| exit.is_check);
        exits.iter().find_map(|exit| self.limit_of_exit(lp, exit, func.source(entry)))
    }

    fn limit_of_exit(&mut self, lp: Loop, exit: &Exit, entering: Block) -> Option<Limit> {
        let (mut limits, mut is_whole) = (Vec::new(), true);
        for part in exit.stays.conjuncts(self.func) {
            let passed = self.consequences(part, self.func.block_of(exit.branch));
            is_whole &= passed.is_some();
            for fact in passed.into_iter().flatten() {
                let limit = self.by_induction(lp, fact, entering);
                is_whole &= limit.is_some();
                limits.extend(limit.map(Rc::new));
            }
        }
        let fact = (!limits.is_empty()).then(|| limits.remove(0))?;
        for delay in self.late_start(lp).into_iter().flat_map(|late| late.delays) {
            let poly = &Poly::from(Atom::Counter(lp)) - &delay.poly;
            limits.push(Rc::new(Fact { poly, ..Fact::new(delay, entering) }));
        }
        Some(Limit {
            fact,
            others: limits,
            exit: Some(exit.branch),
            whole_condition: is_whole.then_some(exit.stays),
        })
    }

    /// A constant bound from scalar evolution. It may rest on the loop's checks, so it cannot serve to remove them.
    fn counted_limit(&mut self, lp: Loop) -> Option<Limit> {
        let is_usable = I::PURPOSE != Purpose::Checks && self.late_start(lp).is_none();
        let most = is_usable.then(|| self.scev.max_count(lp))??;
        let poly = &Poly::from(i128::from(u64::try_from(most).ok()?)) - &Atom::Counter(lp).into();
        let fact = Rc::new(Fact { poly, ..Fact::default() });
        Some(Limit { fact, others: Vec::new(), exit: None, whole_condition: None })
    }

    /// Turns what is known once an iteration has `passed` its exit test into a limit for all of each iteration.
    ///
    /// In `do { i += 2 } while (i < n)`, iteration `c` passes if `n - 3 - 2c >= 0`. So the next one begins with
    /// `n - 1 - 2c >= 0`. That this holds for the first as well is a proviso at `entering`: `n - 1 >= 0`.
    fn by_induction(&mut self, lp: Loop, passed: Fact, entering: Block) -> Option<Fact> {
        let mut limit = Some(passed).filter(|fact| fact.poly.innermost_loop() == Some(lp))?;
        let step = -&limit.poly.along(lp)?.0;
        if self.symbols.is_negative(&(&step + -1)) {
            return None;
        }
        if limit.is_guess {
            // With `i != n`, the gap stays a multiple of the step, so it cannot turn negative without being 0
            // first. What was guessed of it becomes the limit itself.
            (limit.poly, _) = limit.provisos.pop()?;
            limit.multiple = Some((limit.poly.along(lp)?.1, step.as_constant()?));
        } else {
            limit.poly = &limit.poly + &step;
        }
        debug_assert_eq!(limit.poly.along(lp).map(|(slope, _)| -&slope).as_ref(), Some(&step));
        let mut at_entry = vec![limit.poly.along(lp)?.1, &step + -1];
        for delay in self.late_start(lp).into_iter().flat_map(|late| late.delays) {
            // A counter that begins anywhere may jump over a limit that it would have met from 0.
            step.as_constant().filter(|&step| step == 1)?;
            at_entry.push(limit.poly.with(Atom::Counter(lp), &delay.poly)?);
        }
        limit.provisos.splice(0..0, at_entry.into_iter().map(|poly| (poly, entering)));
        Some(Fact { is_guess: false, ..limit })
    }
}
