//! Prepares a nest whose innermost loops the producer has unrolled, by rolling them up.
//!
//! ```text
//!   if m >= 2 {                                          test m >= 2
//!       for i in (0..m & -2).step(2) {                   for t in 0..(m & -2) + (m & 1) {
//!           s += a[i];  s += a[i + 1]         =>             s += a[t]
//!       }                                                }
//!   }
//!   if m & 1 { s += a[i] }
//! ```
//! [`copies`] shows that the body is several copies of a *template*, and [`remainder`] that the code after the loop
//! is more of them. A remainder is taken in only where the loop is an inner one, whose nest it would spoil.
//!
//! The rolled loop makes the same accesses in the same order with respect to its stores. But one access now stands for
//! several, which would trap with different source locations. So it owes the proof that none traps.

mod copies;
mod remainder;

use super::Debt;
use crate::driver::LoopView;
use crate::passes::checks::hoist::Hoister;
use crate::tools::body::LoopBody;
use crate::tools::expand::Expander;
use crate::tools::linear::LinearAccess;
use crate::tools::recipe::{Recipe, Term};
use crate::tools::version::Fallback;
use copies::Template;
use loopwright_ir::{
    BinOp, Block, CastOp, Condition, Disabled, Edge, Flags, Function, Inst, IntPred, LoopRole, Op, Type,
    Value,
};
use loopwright_loops::Loop;
use loopwright_scev::{Expr, Kind};
use remainder::Tail;

/// How many blocks above a loop are searched for its guards.
const MAX_GUARDS: usize = 4;

pub struct Rerolled {
    loops: Vec<Rolled>,
    /// The trip counts and what they assume, ahead of the nest.
    ahead: Recipe,
    assumption: Term,
}

struct Rolled {
    body: LoopBody,
    factor: usize,
    /// The instructions that stay.
    template: Vec<Inst>,
    /// What each parameter of the header becomes in the next iteration, unless it is a counter and goes.
    next: Vec<Option<Value>>,
    /// Code for the loop's own preheader.
    entering: Recipe,
    /// The values that follow a counter, each with its first value and its step.
    counters: Vec<(Value, Term, Term)>,
    trips: Term,
    exit: (Block, Vec<Leaving>),
    /// The edges toward the loop that the assumption decides.
    guards: Vec<Edge>,
    /// The header of a remainder that stays.
    remainder: Option<Block>,
}

/// An argument of the exit.
enum Leaving {
    Value(Value),
    Computed(Term),
}

impl Rerolled {
    pub fn plan(view: &LoopView<'_>, root: Loop, body: &LoopBody) -> Option<Self> {
        let (mut ahead, mut assumptions, mut loops) = (Recipe::default(), Vec::new(), Vec::new());
        for lp in view.loops.nest(root).filter(|&lp| view.loops.blocks(lp).len() == 1) {
            let Ok(own) = LoopBody::duplicable(view, lp, Disabled::RCE) else { continue };
            let Some(template) = Template::find(view, lp, &own) else { continue };
            let mut nest =
                Nest { view, root, entry: body.entry, ahead: &mut ahead, assumptions: &mut assumptions };
            // A loop that cannot be rolled up behind this test may have better luck further in.
            loops.push(nest.roll(lp, own, &template)?);
        }
        let assumption = ahead.fold(BinOp::And, assumptions, true);
        (!loops.is_empty()).then_some(Self { loops, ahead, assumption })
    }

    pub fn summary(&self) -> String {
        let factors: Vec<String> = self.loops.iter().map(|rolled| rolled.factor.to_string()).collect();
        format!("rolled up what was unrolled by {}", factors.join(" and by "))
    }

    pub fn apply(mut self, func: &mut Function, body: &LoopBody) -> Debt {
        let assumption = self.ahead.emit(&mut func.at_end(body.preheader(func)), self.assumption);
        Fallback::create(func, body, assumption, true);
        let preheader = body.preheader(func);
        let mut accesses = Vec::new();
        for rolled in self.loops {
            let trips = self.ahead.emit(&mut func.at_end(preheader), rolled.trips);
            accesses.extend(rolled.template.iter().filter(|&&inst| func.effects(inst).may_leave()));
            rolled.apply(func, trips);
        }
        Debt { accesses, ..Debt::default() }
    }
}

/// The nest around a loop that is rolled up, and the code ahead of it.
struct Nest<'a> {
    view: &'a LoopView<'a>,
    root: Loop,
    entry: Edge,
    ahead: &'a mut Recipe,
    assumptions: &'a mut Vec<Term>,
}

impl Nest<'_> {
    fn roll(&mut self, lp: Loop, body: LoopBody, template: &Template) -> Option<Rolled> {
        let LoopView { func, scev, .. } = *self.view;
        let mut assumed = Vec::new();
        let count = scev.count_assuming(lp, &mut assumed).ok()?;
        let is_regular =
            |&(value, _): &(Value, Expr)| scev.expr(value).is_some_and(|expr| self.is_polynomial(expr));
        let is_affine = |&inst: &Inst| {
            let index = LinearAccess::of(func, inst).and_then(|access| access.index);
            index.is_none_or(|index| scev.expr(index).is_some_and(|expr| self.is_polynomial(expr)))
        };
        let is_invariant = assumed.iter().all(|assumption| assumption.is_invariant(scev, self.root));
        if !is_invariant || !template.counters.iter().all(is_regular) || !template.insts.iter().all(is_affine)
        {
            return None;
        }
        let unrolled = self.trips(count)?;
        let mut trips = self.ahead.binary_int(BinOp::Mul, unrolled, template.factor as i128);
        let holds = Expander::new(self.view, self.ahead, self.entry).assumptions(&assumed)?;

        let mut hoister = Hoister::new(self.view, lp, false);
        let mut counters = Vec::new();
        for &(value, step) in &template.counters {
            let first = hoister.first_value(value)?;
            counters.push((
                value,
                first,
                Expander::new(self.view, &mut hoister.recipe, body.entry).expr(step)?,
            ));
        }
        let tail = Tail::find(self.view, lp, &body);
        let is_short = |&lp: &Loop| scev.max_count(lp).is_some_and(|most| most < template.factor as u128);
        let remainder = tail.as_ref().and_then(|tail| tail.own_loop).filter(is_short);
        let mut remainder = remainder.map(|lp| self.view.loops.header(lp));
        let absorbed = tail.filter(|_| lp != self.root).and_then(|tail| {
            let results = tail.repeats(self.view, template, count)?;
            Some((self.further_trips(&tail)?, tail.join, results))
        });
        let exit = if let Some((further, join, results)) = absorbed {
            (trips, remainder) = (self.ahead.binary(BinOp::Add, trips, further), None);
            (join, results.into_iter().map(Leaving::Value).collect())
        } else {
            let leaving = |&value: &Value| {
                if let Some(own) = template.in_last_copy(self.view, value) {
                    return Some(Leaving::Value(own));
                }
                let step = scev.affine(scev.expr(value).filter(|_| func.ty(value).is_int())?, lp)?.step;
                let first = hoister.first_value(value)?;
                let mut expander = Expander::new(self.view, &mut hoister.recipe, body.entry);
                let (step, count) = (expander.expr(step)?, expander.expr(count)?);
                let count = hoister.recipe.resize(count, func.ty(value), false);
                let travelled = hoister.recipe.binary(BinOp::Mul, step, count);
                Some(Leaving::Computed(hoister.recipe.binary(BinOp::Add, first, travelled)))
            };
            (
                func.target(body.exits[0]),
                func.edge_args(body.exits[0]).iter().map(leaving).collect::<Option<_>>()?,
            )
        };
        self.assumptions.push(holds);
        Some(Rolled {
            guards: self.assume_guards(&body, count),
            body,
            factor: template.factor,
            template: template.insts.clone(),
            next: template.next.clone(),
            entering: hoister.recipe,
            counters,
            trips,
            exit,
            remainder,
        })
    }

    /// Whether the test of the nest is likely to bound `expr`.
    fn is_polynomial(&self, expr: Expr) -> bool {
        let scev = self.view.scev;
        !scev.any_part(expr, |part| {
            !matches!(scev.kind(part), Kind::Add(..) | Kind::Mul(..) | Kind::Recurrence { .. })
                && !scev.is_invariant(part, self.root)
        })
    }

    /// One more than a count of back edges, in 64 bits.
    fn trips(&mut self, count: Expr) -> Option<Term> {
        let scev = self.view.scev;
        (scev.width(count) <= 32 && scev.is_invariant(count, self.root)).then_some(())?;
        let mut expander = Expander::new(self.view, self.ahead, self.entry);
        let (term, may_be_poison) = (expander.expr(count)?, expander.may_be_poison(count));
        let term = if may_be_poison { self.ahead.freeze(term) } else { term };
        let wide = self.ahead.cast(CastOp::ZExt, term, Type::I64);
        Some(self.ahead.binary_int(BinOp::Add, wide, 1))
    }

    /// The iterations that the remainder adds.
    fn further_trips(&mut self, tail: &Tail) -> Option<Term> {
        let [zero, one] = [0, 1].map(|number| self.ahead.int(loopwright_ir::Int::new(64, number)));
        let trips = tail.own_loop.map_or(Some(one), |lp| self.trips(self.view.scev.count(lp).ok()?))?;
        let runs = self.outcome(tail.runs)?;
        Some(self.ahead.select(runs, trips, zero))
    }

    fn outcome(&mut self, condition: Condition) -> Option<Term> {
        self.view.is_invariant(self.root, condition.value).then_some(())?;
        let value = self.ahead.value(self.view.func, condition.value);
        let value = self.ahead.freeze(value);
        Some(self.ahead.binary_int(BinOp::Xor, value, (!condition.truth).into()))
    }

    /// Assumes that the loop has iterations enough to be entered. Returns the edges that are then taken.
    fn assume_guards(&mut self, body: &LoopBody, count: Expr) -> Vec<Edge> {
        let LoopView { func, loops, scev, .. } = *self.view;
        let is_in_count =
            |part| matches!(scev.kind(part), Kind::Unknown(_)) && scev.any_part(count, |own| own == part);
        let (mut guards, mut block) = (Vec::new(), body.preheader(func));
        for _ in 0..MAX_GUARDS {
            let &[edge] = func.incoming(block) else { break };
            let above = func.source(edge);
            if !loops.contains(self.root, above) || loops.innermost(above) != loops.innermost(block) {
                break;
            }
            block = above;
            let Some(branch) = func.terminator(block).filter(|&inst| func.op(inst) == Op::Branch) else {
                continue;
            };
            let enters = Condition { value: func.args(branch)[0], truth: func.outgoing(block)[0] == edge };
            let size =
                enters.comparison(func).and_then(|(_, size, bound)| func.as_int(bound).and(scev.expr(size)));
            if size.is_some_and(|size| scev.any_part(size, is_in_count))
                && let Some(holds) = self.outcome(enters)
            {
                self.assumptions.push(holds);
                guards.push(edge);
            }
        }
        guards
    }
}

impl Rolled {
    fn apply(mut self, func: &mut Function, trips: Value) {
        let (block, preheader) = (self.body.header(), self.body.preheader(func));
        let old: Vec<Inst> = func.insts(block).collect();
        let params = func.params(block).to_vec();
        let mut emit = |func: &mut Function, term| self.entering.emit(&mut func.at_end(preheader), term);
        let (zero, one, counter) =
            (func.int(Type::I64, 0), func.int(Type::I64, 1), func.add_param(block, Type::I64));
        func.push_edge_arg(self.body.entry, zero);

        let mut replaced = Vec::new();
        for &(value, first, step) in &self.counters {
            let (first, step, ty) = (emit(func, first), emit(func, step), func.ty(value));
            let mut builder = func.before(old[0]);
            let iteration = if ty == Type::I64 { counter } else { builder.cast(CastOp::Trunc, counter, ty) };
            let travelled = builder.binary(BinOp::Mul, iteration, step);
            replaced.push((value, builder.binary(BinOp::Add, first, travelled)));
        }
        let renew = |value: Value| replaced.iter().find(|pair| pair.0 == value).map_or(value, |pair| pair.1);
        for &inst in &self.template {
            func.set_args(inst, &func.args(inst).iter().map(|&arg| renew(arg)).collect::<Vec<_>>());
        }
        let leaving = self.exit.1.iter().map(|leaving| match *leaving {
            Leaving::Value(value) => renew(value),
            Leaving::Computed(term) => emit(func, term),
        });
        let results: Vec<Value> = leaving.collect();

        let mut builder = func.at_end(block);
        let next = builder.value(Op::Binary(BinOp::Add), Flags::NSW | Flags::NUW, &[counter, one], Type::I64);
        let goes_on = builder.icmp(IntPred::Slt, next, trips);
        let carried = self.next.iter().zip(&params).map(|(next, &param)| next.map_or(param, renew));
        builder.branch(goes_on, (block, &carried.chain([next]).collect::<Vec<_>>()), (self.exit.0, &results));
        for inst in old.into_iter().filter(|inst| !self.template.contains(inst)) {
            if func.has_inst(inst) {
                func.remove_inst(inst);
            }
        }
        let mut stays = self.next.iter().map(Option::is_some);
        func.retain_params(block, |_, _| stays.next().unwrap_or(true));

        self.guards.into_iter().for_each(|guard| func.keep_only_edge(guard));
        if let Some(remainder) = self.remainder {
            let hints = func.loop_hints_mut(remainder);
            hints.disabled |= Disabled::GROWTH | Disabled::UNROLL;
            hints.role |= LoopRole::REMAINDER;
        }
    }
}
