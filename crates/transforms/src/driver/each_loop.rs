//! Runs a loop pass in rounds.
//!
//! A round takes loops that are disjoint. It plans them all on one set of analyses, applies what the growth
//! budget allows, and then restores the form and the analyses once. So an `apply` must keep to its own loop,
//! its preheader and its exit edges. It may replace a value outside (edits follow replacements) but must not
//! otherwise delete one, and it finds its preheader afresh, because a neighbour may have split that block.
//! It may leave unreachable blocks, shared exit blocks, and values that leave the loop unclosed, provided
//! that they are not those of a neighbour.

use super::analyses::Findings;
use super::verdicts::Ledger;
use super::{Assessment, Context, Graphs, Impact, Refusal, advice, sources};
use crate::pipeline::Args;
use crate::tools::body::Bodies;
use crate::{Culprit, Level, Miss, Target};
use loopwright_cfg::DomTree;
use loopwright_ir::{Block, Function, Globals, Inst, LoopRole, Value};
use loopwright_loops::{Loop, LoopForest};
use loopwright_memory::Aliases;
use loopwright_scev::Scev;
use rustc_hash::FxHashSet;
use std::fmt::Display;

/// Loops with more levels inside them are left alone, which keeps the work linear in a nest's depth.
const MAX_HEIGHT: usize = 10;
/// The most rounds that change the function in one run of a pass.
const MAX_ROUNDS: usize = 40;
/// Scalar evolution starts afresh after this many loops, so that its tables stay in the processor's cache.
const LOOPS_PER_BATCH: usize = 128;

/// What `plan` can read.
pub(crate) struct LoopView<'a> {
    pub func: &'a Function,
    pub globals: &'a Globals,
    pub dom: &'a DomTree<Block>,
    pub loops: &'a LoopForest<Block>,
    pub scev: &'a Scev<'a>,
    pub aliases: Aliases<'a>,
    pub bodies: &'a Bodies,
    /// It serves only the wording of remarks.
    pub ledger: &'a Ledger,
    pub target: &'a Target,
    pub level: Level,
    /// The options of this pass.
    pub args: &'a Args,
    /// Whether to skip the profit test.
    pub force: bool,
    /// How many instructions could still be added to the function when the round began.
    pub budget: usize,
}

impl LoopView<'_> {
    /// Whether `value` is defined outside `lp`.
    pub fn is_invariant(&self, lp: Loop, value: Value) -> bool {
        self.func.def_block(value).is_none_or(|block| !self.loops.contains(lp, block))
    }
}

/// What `apply` will do. It owns what it needs and borrows no analysis.
pub(crate) trait Plan {
    /// The text of the remark, such as "unrolled by 4".
    fn summary(&self) -> String;

    /// The number of instructions that it adds.
    fn growth(&self) -> usize {
        0
    }

    /// Whether the loop gains by it, and is not merely prepared for other passes.
    fn is_improvement(&self) -> bool {
        true
    }

    /// The sibling loops after its own that it also works on. No further loop is planned in its round, so it may
    /// repair any use of the values between them.
    fn neighbours(&self) -> &[Loop] {
        &[]
    }

    /// How much of it a verdict on the loop tells.
    fn impact(&self) -> Impact {
        if self.is_improvement() { Impact::Major } else { Impact::Preparation }
    }

    /// An assumption that may well be false whenever the loop runs, so that nothing is gained.
    fn caveat(&self, _: &Function) -> Option<Caveat> {
        None
    }
}

pub(crate) struct Caveat {
    /// A clause that follows the summary.
    pub text: &'static str,
    /// The instructions that it is about.
    pub insts: Vec<Inst>,
}

/// Why the driver itself leaves a loop alone.
#[derive(Debug, thiserror::Error)]
enum Limit {
    #[error("the nest inside it is too deep")]
    TooDeep,
    #[error("the function's growth budget is used up")]
    Budget,
    #[error("the pass ran out of rounds")]
    Rounds,
}

/// The order in which a pass sees loops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Visit {
    /// Each loop once, after the loops inside it. Copies that `apply` makes are not visited.
    InnerFirst,
    /// Each loop once, before the loops inside it. Copies that `apply` makes are not visited.
    OuterFirst,
    /// Inner loops first, and a changed loop and its copies again until `plan` refuses.
    Repeatedly,
}

impl Context<'_> {
    /// Plans and applies a transform on each loop, in simplified and loop-closed form.
    pub fn each_loop<P: Plan, R: Refusal>(
        &mut self,
        visit: Visit,
        plan: impl Fn(&LoopView<'_>, Loop) -> Result<P, R>,
        apply: impl Fn(&mut Function, P),
    ) {
        self.close_loops();
        let graphs = self.graphs();
        let is_wanted = |&header: &Block| {
            self.options.decisive_pass.is_none()
                || !self.func.loop_hints(header).role.contains(LoopRole::ORIGINAL)
        };
        let mut pending: FxHashSet<Block> =
            graphs.loops.loops().map(|lp| graphs.loops.header(lp)).filter(is_wanted).collect();
        for round in 1.. {
            let graphs = self.graphs();
            let mut applied = false;
            let first_new_block = self.func.block_bound();
            for (lp, decision) in self.plan_round(&graphs, visit, &mut pending, &plan) {
                let body = graphs.loops.blocks(lp);
                let header = body[0];
                match decision {
                    Decision::TooDeep => self.miss(body, Limit::TooDeep, Assessment::DECLINED),
                    Decision::Refused(reason, assessment, culprits) => {
                        self.remark_on_miss(body, reason, assessment, culprits)
                    }
                    Decision::Planned(plan) if plan.growth() > self.budget => {
                        self.miss(body, Limit::Budget, Assessment::advising(advice::BUDGET))
                    }
                    Decision::Planned(plan) if self.step(header) => {
                        self.budget -= plan.growth();
                        if self.options.remarks {
                            self.remark_on_change(body, &plan);
                        }
                        if plan.is_improvement() {
                            self.count_improvement(header);
                        }
                        apply(self.func, plan);
                        pending.extend((visit == Visit::Repeatedly).then_some(header));
                        applied = true;
                    }
                    Decision::Planned(_) => {}
                }
            }
            if applied {
                self.findings = None;
                self.graphs();
            }
            if pending.is_empty() || !self.verify() {
                return;
            }
            self.close_loops();
            let loops = &self.graphs().loops;
            let headers = loops.loops().map(|lp| loops.header(lp));
            let revisited = |header: Block| visit == Visit::Repeatedly && header.index() >= first_new_block;
            pending = headers.filter(|&header| pending.contains(&header) || revisited(header)).collect();
            if round == MAX_ROUNDS {
                for lp in loops.loops().filter(|&lp| pending.contains(&loops.header(lp))) {
                    self.miss(loops.blocks(lp), Limit::Rounds, Assessment::BLOCKED);
                }
                return;
            }
        }
    }

    /// Leaves every loop alone for one reason, without the work of putting it into form.
    pub fn refuse_all(&mut self, reason: impl Display) {
        let loops = &self.graphs().loops;
        for lp in loops.loops() {
            self.miss(loops.blocks(lp), &reason, Assessment::INAPPLICABLE);
        }
    }

    fn miss(&mut self, body: &[Block], reason: impl Display, assessment: Assessment) {
        self.remark_on_miss(body, reason, assessment, Vec::new());
    }

    /// Plans layer after layer of pending loops, until one has a plan or none is left.
    fn plan_round<P: Plan, R: Refusal>(
        &mut self,
        graphs: &Graphs,
        visit: Visit,
        pending: &mut FxHashSet<Block>,
        plan: impl Fn(&LoopView<'_>, Loop) -> Result<P, R>,
    ) -> Vec<(Loop, Decision<P, R>)> {
        let (dom, loops) = (&graphs.dom, &*graphs.loops);
        let kept = self.findings.take().filter(|findings| findings.revision == self.func.revision());
        let mut findings = kept.unwrap_or_else(|| Findings::new(self.func, graphs));
        let too_deep = |&lp: &Loop| loops.height(lp) > MAX_HEIGHT && pending.remove(&loops.header(lp));
        let mut decisions: Vec<_> =
            loops.loops().filter(too_deep).map(|lp| (lp, Decision::TooDeep)).collect();
        let mut planned = false;
        'round: while !planned && !pending.is_empty() {
            for batch in next_layer(loops, visit, pending).chunks(LOOPS_PER_BATCH) {
                let scev =
                    Scev::resume(self.func, self.globals, dom, loops, std::mem::take(&mut findings.scev));
                let view = LoopView {
                    func: self.func,
                    globals: self.globals,
                    dom,
                    loops,
                    scev: &scev,
                    aliases: findings.aliases.view(self.func, self.globals),
                    bodies: &findings.bodies,
                    ledger: &self.ledger,
                    target: &self.target,
                    level: self.level,
                    args: self.args,
                    force: self.options.force,
                    budget: self.budget,
                };
                for &lp in batch {
                    pending.remove(&loops.header(lp));
                    let decision = plan(&view, lp);
                    planned |= decision.is_ok();
                    let neighbours = decision.as_ref().map_or(Vec::new(), |plan| plan.neighbours().to_vec());
                    let refuse = |reason: R| {
                        if self.options.remarks {
                            examine(&view, lp, reason)
                        } else {
                            Decision::Refused(reason, Assessment::INAPPLICABLE, Vec::new())
                        }
                    };
                    decisions.push((lp, decision.map_or_else(refuse, Decision::Planned)));
                    if !neighbours.is_empty() {
                        pending
                            .retain(|&header| !neighbours.iter().any(|&other| loops.header(other) == header));
                        break 'round;
                    }
                }
                if loops.len() <= LOOPS_PER_BATCH {
                    findings.scev = scev.into_memo();
                }
            }
        }
        self.findings = Some(findings);
        decisions
    }
}

/// The search gets a scalar evolution of its own. Budgets make that analysis depend on earlier questions, and
/// asking for remarks must not change the code.
fn examine<P, R: Refusal>(view: &LoopView<'_>, lp: Loop, reason: R) -> Decision<P, R> {
    let scev = &Scev::new(view.func, view.globals, view.dom, view.loops);
    let view = &LoopView { scev, aliases: view.aliases.clone(), ..*view };
    let (mut assessment, blamed) = (reason.assess(view, lp), reason.culprits(view, lp));
    if assessment.miss == Miss::Blocked && blamed.first().is_some_and(|&inst| view.func.op(inst).is_call()) {
        assessment.advice.get_or_insert(advice::CALL);
    }
    Decision::Refused(reason, assessment, sources::culprits(view.func, blamed))
}

enum Decision<P, R> {
    Planned(P),
    Refused(R, Assessment, Vec<Culprit>),
    TooDeep,
}

/// The pending loops that wait for no other, in program order.
fn next_layer(loops: &LoopForest<Block>, visit: Visit, pending: &FxHashSet<Block>) -> Vec<Loop> {
    let is_pending = |lp: Loop| pending.contains(&loops.header(lp));
    let mut waits = vec![false; loops.len()];
    let nested = loops.loops().filter_map(|lp| Some((loops.parent(lp)?, lp)));
    if visit == Visit::OuterFirst {
        nested.for_each(|(outer, inner)| waits[inner.index()] = waits[outer.index()] || is_pending(outer));
    } else {
        nested
            .rev()
            .for_each(|(outer, inner)| waits[outer.index()] |= waits[inner.index()] || is_pending(inner));
    }
    loops.loops().filter(|&lp| is_pending(lp) && !waits[lp.index()]).collect()
}
