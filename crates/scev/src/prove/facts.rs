//! The comparisons that are known to have held on the way to a place.

use super::Point;
use crate::Scev;
use loopwright_ir::{BinOp, Block, Condition, Edge, Inst, IntPred, Op, Type, Value, ValueDef};
use loopwright_loops::Loop;
use std::rc::Rc;

/// How many dominators are searched, and how many facts are taken from them.
const MAX_DOMINATORS: usize = 48;
const MAX_FACTS: usize = 32;
/// How many parts of one condition are looked at.
const MAX_PARTS: usize = 16;

/// `a pred b` is true, and neither is poison.
#[derive(Clone, Copy)]
pub(crate) struct Fact {
    pub pred: IntPred,
    pub a: Value,
    pub b: Value,
    /// The guard, trap or assumption that established it; none for an edge.
    check: Option<Inst>,
}

impl Scev<'_> {
    /// The comparison that `condition` states, if it is of integers or pointers.
    pub(crate) fn comparison(&self, condition: Condition) -> Option<(IntPred, Value, Value)> {
        condition
            .comparison(self.func)
            .filter(|&(_, a, _)| matches!(self.func.ty(a), Type::Int(_) | Type::Ptr))
    }

    fn push_condition(&self, value: Value, truth: bool, check: Option<Inst>, facts: &mut Vec<Fact>) {
        let parts = Condition { value, truth }.conjuncts(self.func).filter_map(|part| self.comparison(part));
        facts.extend(parts.take(MAX_PARTS).map(|(pred, a, b)| Fact { pred, a, b, check }));
    }

    fn push_edge(&self, edge: Edge, facts: &mut Vec<Fact>) {
        let func = self.func;
        let Some(inst) = func.terminator(func.source(edge)) else { return };
        let edges = func.outgoing(func.source(edge));
        match (func.op(inst), func.args(inst)) {
            (Op::Branch, &[condition]) => self.push_condition(condition, edges[0] == edge, None, facts),
            (Op::Switch, &[a, ref cases @ ..]) if cases.len() <= MAX_PARTS => {
                let fact = |pred, b| Fact { pred, a, b, check: None };
                match edges[1..].iter().position(|&case| case == edge) {
                    Some(case) => facts.push(fact(IntPred::Eq, cases[case])),
                    None => facts.extend(cases.iter().take(4).map(|&b| fact(IntPred::Ne, b))),
                }
            }
            _ => {}
        }
    }

    /// What the only way into `block` shows, and for a header what holds by induction.
    fn entry_facts(&self, block: Block) -> Option<Rc<[Fact]>> {
        let (func, table) = (self.func, &self.cache.entry_facts);
        table.get(block).unwrap_or_else(|| {
            let mut entering =
                func.incoming(block).iter().filter(|&&edge| !self.dom.dominates(block, func.source(edge)));
            let mut facts = Vec::new();
            let only = entering.next().filter(|_| entering.next().is_none());
            if let Some(&edge) = only {
                self.push_edge(edge, &mut facts);
            }
            let store = |facts: &[Fact]| table.set(block, (!facts.is_empty()).then(|| facts.into()));
            store(&facts);
            if let (Some(&edge), Some(lp)) = (only, self.loops.loop_with_header(block)) {
                self.push_invariants(lp, edge, &mut facts);
                store(&facts);
            }
            table.get(block).flatten()
        })
    }

    /// A comparison that the back edge makes of a parameter's next value holds of the parameter, if it does on
    /// entry. Counters with a constant step need no such help: the loop's count bounds them.
    fn push_invariants(&self, lp: Loop, entry: Edge, facts: &mut Vec<Fact>) {
        let (func, header) = (self.func, self.loops.header(lp));
        let mut back_edges = self.back_edges(lp);
        let Some(back_edge) = back_edges.next().filter(|_| back_edges.next().is_none()) else { return };
        let mut tested = Vec::new();
        self.push_edge(back_edge, &mut tested);
        if let &[only] = func.incoming(func.source(back_edge)) {
            self.push_edge(only, &mut tested);
        }
        for (pred, next, b) in tested
            .iter()
            .flat_map(|fact| [(fact.pred, fact.a, fact.b), (fact.pred.swapped(), fact.b, fact.a)])
        {
            let Some(index) = func.edge_args(back_edge).iter().position(|&arg| arg == next) else { continue };
            let (a, initial) = (func.params(header)[index], func.edge_args(entry)[index]);
            let has_constant_step = matches!(func.def_op(next), Some((Op::Binary(BinOp::Add) | Op::PtrAdd, &[from, step])) if from == a && func.is_constant(step));
            // The other side is invariant, or the next value of another parameter.
            let (b, first_b) = match func.edge_args(back_edge).iter().position(|&arg| arg == b) {
                _ if func.def_block(b).is_none_or(|block| !self.loops.contains(lp, block)) => (b, b),
                Some(other) if other > index => (func.params(header)[other], func.edge_args(entry)[other]),
                _ => continue,
            };
            // In the first iteration nothing says that they are not poison, so their flags must not be trusted.
            let is_plain =
                |value| matches!(func.def(value), ValueDef::Constant) || self.is_tested(value, entry);
            if !has_constant_step
                && is_plain(initial)
                && is_plain(first_b)
                && self.proves(pred, self.expr_of(initial), self.expr_of(first_b), entry)
            {
                facts.push(Fact { pred, a, b, check: None });
            }
        }
    }

    /// What the guards, traps and assumptions of `block` show, in their order.
    fn checks(&self, block: Block) -> Option<Rc<[Fact]>> {
        self.cache.checks.get(block).unwrap_or_else(|| {
            let mut facts = Vec::new();
            for inst in self.func.insts(block) {
                let op = self.func.op(inst);
                if matches!(op, Op::Assume | Op::Guard(_) | Op::TrapIf(_)) {
                    self.push_condition(
                        self.func.args(inst)[0],
                        !matches!(op, Op::TrapIf(_)),
                        Some(inst),
                        &mut facts,
                    );
                }
            }
            let facts = (!facts.is_empty()).then(|| Rc::from(facts));
            self.cache.checks.set(block, facts.clone());
            facts
        })
    }

    /// What is known at `at`, nearest first.
    pub(super) fn facts(&self, at: Point) -> Vec<Fact> {
        let mut facts = Vec::new();
        if let Point::Along(edge) = at {
            self.push_edge(edge, &mut facts);
        }
        let here = self.block_at(at);
        // The tests of a loop that has ended are about its own values, so the walk goes on from ahead of it.
        let step = |&block: &Block| {
            let above = self.dom.idom(block)?;
            self.ended_loop(above, here).map_or(Some(above), |lp| self.dom.idom(self.loops.header(lp)))
        };
        for block in std::iter::successors(Some(here), step).take(MAX_DOMINATORS) {
            if let Some(checks) = self.checks(block) {
                let passed =
                    checks.partition_point(|fact| fact.check.is_some_and(|inst| self.has_run(inst, at)));
                facts.extend(checks[..passed].iter().rev().take(MAX_FACTS));
            }
            if self.dom.idom(block).is_none_or(|above| self.ended_loop(above, here).is_none()) {
                facts.extend(self.entry_facts(block).iter().flat_map(|facts| facts.iter()));
            }
            if facts.len() >= MAX_FACTS {
                break;
            }
        }
        facts
    }
}
