//! Loop-invariant code motion.
//!
//! ```text
//!   pre:                          pre:  k = a * b;  s0 = load p
//!   head: k = a * b               head(s = s0, s1):
//!         s = load p        =>          s1 = s + k
//!         store p, s + k
//!         t = i * i               exit: store p, s1;  t = i * i
//!   exit(t)
//! ```
//! Each kind of motion argues its own legality: [`hoist`], [`sink`], [`promote`] and [`regroup`]. One often
//! opens the way for another, so a loop is planned again until nothing moves.

mod certain;
mod hoist;
mod promote;
mod regroup;
mod sink;

use crate::driver::{self, Assessment, Impact, LoopView, Refusal, advice};
use crate::report::counted;
use crate::tools::blame;
use crate::tools::body::{LoopBody, Obstacle};
use loopwright_ir::{Block, Disabled, Edge, Effects, Function, Inst, Notes, Op};
use loopwright_loops::Loop;
use loopwright_memory::{Location, LoopMemory};
use rustc_hash::FxHashSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("nothing in the loop is invariant")]
    NothingInvariant,
    #[error("a value is read again in each iteration, because the loop may change the memory that holds it")]
    Clobbered(Inst),
    #[error("an invariant operation may not run, and is not safe to run regardless")]
    MayNotRun(Inst),
    #[error("an invariant check comes after a side effect")]
    OutOfOrder(Inst),
    #[error("only cold blocks have invariant code")]
    Cold(Inst),
    #[error("an invariant address would live across a safepoint")]
    Safepoint(Inst),
    #[error("the loop has a call that returns twice")]
    ReturnsTwice,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            Self::Clobbered(access) => [access].into_iter().chain(disturbers(view, lp, access)).collect(),
            Self::MayNotRun(inst) | Self::OutOfOrder(inst) | Self::Cold(inst) | Self::Safepoint(inst) => {
                vec![inst]
            }
            Self::ReturnsTwice => blame::with_effects(view, lp, Effects::RETURNS_TWICE),
            Self::NothingInvariant => Vec::new(),
        }
    }

    fn assess(&self, view: &LoopView<'_>, lp: Loop) -> Assessment {
        match self {
            Self::Obstacle(obstacle) => obstacle.assess(view, lp),
            Self::Clobbered(access) if view.func.effects(*access).writes() => Assessment::advising(
                advice::OVERLAP,
            )
            .worded("a value is stored again in each iteration, because the loop may touch the same memory"),
            Self::Clobbered(access) => match disturbers(view, lp, *access).first() {
                Some(&other) if view.func.op(other).is_call() => Assessment::advising(advice::RELOAD),
                _ => Assessment::advising(advice::OVERLAP),
            },
            Self::ReturnsTwice => Assessment::BLOCKED,
            Self::MayNotRun(_) | Self::OutOfOrder(_) | Self::Safepoint(_) => Assessment::DECLINED,
            Self::NothingInvariant | Self::Cold(_) => Assessment::INAPPLICABLE,
        }
    }
}

/// The other instructions of `lp` that may write what `access` touches, or read what it writes.
fn disturbers(view: &LoopView<'_>, lp: Loop, access: Inst) -> Vec<Inst> {
    let aliases = view.aliases.across(view.loops, lp);
    let written = Location::destination(view.func, access).map(Location::untyped);
    blame::insts(view, lp, |other| {
        other != access
            && match written {
                Some(written) => aliases.may_write(other, written) || aliases.may_read(other, written),
                None => aliases.may_clobber(other, access),
            }
    })
}

pub struct Plan {
    body: LoopBody,
    hoists: Vec<hoist::Hoist>,
    sinks: sink::Sinks,
    promotions: Vec<promote::Promotion>,
    regrouping: Option<regroup::Regrouping>,
    declares_scopes: bool,
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        let regrouped = self.regrouping.map_or(0, |regrouping| regrouping.count);
        let parts = [
            ("hoisted", self.hoists.len(), "operation", "out of the loop"),
            ("sank", self.sinks.len(), "operation", "to after the loop"),
            ("promoted", self.promotions.len(), "value", "from memory to a register"),
            ("regrouped", regrouped, "expression", "so that a part is invariant"),
        ];
        let done = parts.iter().filter(|&&(_, count, ..)| count > 0);
        let done = done.map(|&(verb, count, noun, place)| format!("{verb} {} {place}", counted(count, noun)));
        done.collect::<Vec<_>>().join(", and ")
    }

    fn impact(&self) -> Impact {
        if self.promotions.is_empty() { Impact::Routine } else { Impact::Major }
    }

    fn growth(&self) -> usize {
        self.sinks.growth()
            + self.promotions.iter().map(|promotion| promotion.growth(&self.body)).sum::<usize>()
    }
}

/// What all kinds of motion need to know of the loop.
struct Survey<'a> {
    view: &'a LoopView<'a>,
    body: &'a LoopBody,
    memory: LoopMemory<'a>,
    /// The loop's blocks in reverse postorder.
    order: Vec<Block>,
    /// The blocks that run much less often than the header.
    cold: FxHashSet<Block>,
}

impl<'a> Survey<'a> {
    fn new(view: &'a LoopView<'a>, lp: Loop, body: &'a LoopBody) -> Self {
        let func = view.func;
        let mut order = body.blocks.clone();
        order.sort_unstable_by_key(|&block| view.dom.rpo_index(block));
        let mut cold = FxHashSet::default();
        // Each of its blocks leads back to the header, so only a mark or a weight can make one cold.
        let is_ranked = |&block: &Block| {
            func.is_cold(block) || func.outgoing(block).iter().any(|&edge| func.weight(edge).is_some())
        };
        let may_have_cold = !view.force && order.iter().any(is_ranked);
        for &block in order.iter().skip(1).filter(|_| may_have_cold) {
            let is_cold_edge = |&edge: &Edge| cold.contains(&func.source(edge)) || func.is_unlikely(edge);
            let mut entering =
                func.incoming(block).iter().filter(|&&edge| !view.dom.dominates(block, func.source(edge)));
            let is_marked = func.is_cold(block) && !func.is_cold(body.header());
            if !view.dom.dominates(block, body.latch(func)) && (is_marked || entering.all(is_cold_edge)) {
                cold.insert(block);
            }
        }
        Self {
            view,
            body,
            memory: LoopMemory::new(&view.aliases, view.loops, lp).with_ranges(view.scev),
            order,
            cold,
        }
    }

    fn has_safepoint(&self) -> bool {
        self.body.effects.contains(Effects::SAFEPOINT)
    }

    /// Whether `first` has run before `second` in every iteration that comes to `second`.
    fn precedes(&self, first: Inst, second: Inst) -> bool {
        let func = self.view.func;
        let (a, b) = (func.block_of(first), func.block_of(second));
        if a == b { func.precedes(first, second) } else { self.view.dom.dominates(a, b) }
    }
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Plan, Reason> {
    let func = view.func;
    if func.loop_hints(view.loops.header(lp)).disabled.contains(Disabled::LICM) {
        return Err(Obstacle::Disabled.into());
    }
    let body = LoopBody::new(view, lp)?;
    if body.effects.contains(Effects::RETURNS_TWICE) {
        return Err(Reason::ReturnsTwice);
    }
    let survey = Survey::new(view, lp, &body);
    let hoisting = hoist::plan(&survey);
    let sinks = sink::plan(&survey, &hoisting);
    let promotions = match view.args.flag("promote") {
        Some(false) => Vec::new(),
        _ => promote::plan(&survey, &hoisting, view.budget.saturating_sub(sinks.growth())),
    };
    let regrouping = (view.args.flag("reassociate") != Some(false)).then(|| regroup::plan(&survey));
    let regroups = regrouping.is_some_and(|regrouping| regrouping.count > 0);
    if hoisting.hoists.is_empty() && sinks.len() == 0 && promotions.is_empty() && !regroups {
        return Err(hoisting.refusal.unwrap_or(Reason::NothingInvariant));
    }
    let declares_scopes = body.effects.contains(Effects::MARKER)
        && body.insts(func).any(|inst| matches!(func.op(inst), Op::DeclareScope(_)));
    Ok(Plan { hoists: hoisting.hoists, sinks, promotions, regrouping, declares_scopes, body })
}

pub fn apply(func: &mut Function, plan: Plan) {
    let Plan { body, declares_scopes, .. } = &plan;
    // Outside the loop, an access is in no instance of the scopes that the loop declares.
    let outside = |notes: Notes| if *declares_scopes { notes.in_new_scope() } else { notes };
    hoist::apply(func, body, &plan.hoists, outside);
    sink::apply(func, body, &plan.sinks, outside);
    for promotion in &plan.promotions {
        promote::apply(func, body, promotion, outside);
    }
    if let Some(regrouping) = plan.regrouping {
        regroup::apply(func, body, regrouping);
    }
}

/// A block that only `exit` enters.
fn landing(func: &mut Function, exit: Edge) -> Block {
    if func.incoming(func.target(exit)).len() == 1 { func.target(exit) } else { func.split_edge(exit) }
}
