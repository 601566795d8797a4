//! What the branches on the way to a block say about the counters there.

use super::super::site::{Role, Site};
use super::Prover;
use super::hoist::Risks;
use super::linear::Linear;
use super::poly::Poly;
use crate::driver::LoopView;
use loopwright_ir::{BinOp, Block, Condition, Flags, Inst, IntPred, Op, Value};
use loopwright_loops::Loop;
use loopwright_scev::Sign;
use std::rc::Rc;

/// The most dominators that are searched for facts, and the most facts that are kept for one block.
const MAX_DOMINATORS: usize = 48;
const MAX_FACTS: usize = 12;

/// `poly >= 0`, if the rest can be had.
#[derive(Debug, Default)]
pub struct Fact {
    pub poly: Poly,
    /// Polynomials that must not be negative at these blocks.
    pub provisos: Vec<(Poly, Block)>,
    /// A polynomial that must be a multiple of a number, for a counter to meet its limit.
    pub multiple: Option<(Poly, i128)>,
    pub risks: Risks,
    /// Whether the provisos pick one of two cases, either of which the program may mean.
    pub is_guess: bool,
}

/// A limit on the counter of a loop, which holds throughout each iteration.
#[derive(Clone, Debug)]
pub struct Limit {
    /// Of the form `base - step * counter`, with a positive step.
    pub fact: Rc<Fact>,
    /// The test that ends the loop.
    pub exit: Inst,
}

/// `a < b` or `a <= b`.
pub struct Order {
    pub a: Linear,
    pub b: Linear,
    pub sign: Sign,
    pub strict: bool,
}

impl Order {
    /// The polynomial that is not negative if the order holds, with the provisos of both sides.
    pub fn gap(self) -> Option<Linear> {
        let mut gap = self.b.combine(BinOp::Sub, Flags::empty(), self.a)?;
        gap.poly = &gap.poly + -i128::from(self.strict);
        Some(gap)
    }
}

impl Prover<'_> {
    /// Both sides of a comparison that is no equality, the lesser one first.
    pub(super) fn order(&mut self, pred: IntPred, a: Value, b: Value) -> Option<Order> {
        let (sign, (a, b)) = (Sign::of(pred), if pred.is_less() { (a, b) } else { (b, a) });
        Some(Order { a: self.linear(a, sign)?, b: self.linear(b, sign)?, sign, strict: !pred.is_reflexive() })
    }

    /// `a - b` or `b - a`: the one that falls as the innermost counter in it rises, or else the first.
    pub(super) fn approach(&mut self, a: Value, b: Value) -> Option<Linear> {
        let (a, b) = (self.linear(a, Sign::Signed)?, self.linear(b, Sign::Signed)?);
        let mut gap = a.combine(BinOp::Sub, Flags::empty(), b)?;
        if let Some(lp) = gap.poly.last_loop()
            && gap.poly.along(lp)?.0.negative_terms().terms().is_empty()
        {
            gap.poly = -&gap.poly;
        }
        // A counter that starts past a constant limit reaches it by wrapping.
        if gap
            .poly
            .last_loop()
            .and_then(|lp| gap.poly.along(lp)?.1.as_constant())
            .is_some_and(|start| start < 0)
        {
            gap.poly = &gap.poly + (1 << gap.width);
        }
        Some(gap)
    }

    /// The facts that hold in `place`, nearest first, apart from the limits of its loops.
    pub(super) fn facts(&mut self, place: Block) -> Rc<[Rc<Fact>]> {
        if let Some(known) = self.facts.get(&place) {
            return Rc::clone(known);
        }
        let LoopView { func, dom, loops, .. } = *self.view;
        let mut facts = Vec::new();
        for block in std::iter::successors(Some(place), |&block| dom.idom(block)).take(MAX_DOMINATORS) {
            let &[edge] = func.incoming(block) else { continue };
            let source = func.source(edge);
            if facts.len() < MAX_FACTS && loops.innermost(source).is_none_or(|lp| loops.contains(lp, place)) {
                if !self.entry_facts.contains_key(&block) {
                    let found = self.facts_of_branch(source, func.outgoing(source)[0] == edge);
                    self.entry_facts.insert(block, found);
                }
                facts.extend(self.entry_facts[&block].iter().cloned());
            }
        }
        Rc::clone(self.facts.entry(place).or_insert(facts.into()))
    }

    /// What one outcome of the branch that ends `block` shows. The nest's own checks are no witnesses.
    fn facts_of_branch(&mut self, block: Block, wanted: bool) -> Vec<Rc<Fact>> {
        let view = self.view;
        let is_own_check = |inst| {
            view.loops.contains(self.region, block)
                && Site::of(view, inst).is_some_and(|site| matches!(site.role, Role::Check | Role::Guard))
        };
        match view.func.terminator(block) {
            Some(branch) if view.func.op(branch) == Op::Branch && !is_own_check(branch) => {
                let parts =
                    Condition { value: view.func.args(branch)[0], truth: wanted }.conjuncts(view.func);
                parts.into_iter().filter_map(|part| self.fact(part, block).map(Rc::new)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// What follows from `part` having its outcome in `block`.
    fn fact(&mut self, part: Condition, block: Block) -> Option<Fact> {
        let (pred, a, b) = part.comparison(self.view.func)?;
        let gap = match pred {
            IntPred::Eq => return None,
            IntPred::Ne => {
                let mut gap = self.approach(a, b)?;
                if self.numbers.is_non_negative(&-&gap.poly) {
                    gap.poly = -&gap.poly;
                }
                gap.provisos.push(gap.poly.clone());
                gap.poly = &gap.poly + -1;
                gap
            }
            _ => {
                let mut order = self.order(pred, a, b)?;
                order.a.bound_below(order.sign);
                order.b.bound_above(order.sign);
                order.gap()?
            }
        };
        let provisos = gap.provisos.into_iter().map(|proviso| (proviso, block)).collect();
        Some(Fact {
            poly: gap.poly,
            provisos,
            multiple: None,
            risks: gap.risks,
            is_guess: pred == IntPred::Ne,
        })
    }

    /// The limit that a test in every iteration of `lp` sets on its counter.
    pub fn limit(&mut self, lp: Loop) -> Option<Limit> {
        if let Some(known) = self.limits.get(&lp) {
            return known.clone();
        }
        let LoopView { func, loops, dom, .. } = *self.view;
        let spine = std::iter::successors(loops.latch(func, lp), |&block| dom.idom(block));
        let mut exits: Vec<Site> = spine
            .take_while(|&block| loops.contains(lp, block))
            .filter(|&block| loops.innermost(block) == Some(lp))
            .filter_map(|block| Site::of(self.view, func.terminator(block)?))
            .collect();
        // The exit of a loop looks like a failed check if the program ends after it, or if it runs long.
        let is_end = |block: Block| Some(block) == loops.latch(func, lp) || block == loops.header(lp);
        exits.retain(|site| site.role == Role::Exit || site.role == Role::Check && is_end(site.block));
        exits.sort_by_key(|site| site.role != Role::Exit);
        let limit = exits.iter().find_map(|site| {
            let fact = site.parts.iter().find_map(|&part| self.limit_from(lp, part, site.block))?;
            Some(Limit { fact: Rc::new(fact), exit: site.inst })
        });
        self.limits.insert(lp, limit.clone());
        limit
    }

    /// An induction: the limit holds on entry, and passing the test in one iteration gives it for the next.
    fn limit_from(&mut self, lp: Loop, part: Condition, block: Block) -> Option<Fact> {
        let preheader = self.view.loops.preheader(self.view.func, lp)?;
        let mut fact = self.fact(part, block).filter(|fact| fact.poly.last_loop() == Some(lp))?;
        let step = -&fact.poly.along(lp)?.0;
        if self.numbers.greatest(&step).is_some_and(|greatest| greatest <= 0) {
            return None;
        }
        if fact.is_guess {
            // The gap stays a multiple of the step, so it cannot turn negative without being zero first.
            (fact.poly, _) = fact.provisos.pop()?;
            fact.multiple = Some((fact.poly.along(lp)?.1, step.as_constant()?));
        } else {
            fact.poly = &fact.poly + &step;
        }
        let entry = [(fact.poly.along(lp)?.1, preheader), (&step + -1, preheader)];
        fact.provisos.splice(0..0, entry);
        Some(Fact { is_guess: false, ..fact })
    }
}
