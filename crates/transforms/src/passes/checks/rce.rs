//! Range-check elimination, for checks that must fail exactly where they stand.
//!
//! ```text
//!   for i in 0..n {                  if n <= len {
//!       check i < len        =>          for i in 0..n { use a[i] }
//!       use a[i]                     } else {
//!   }                                    the original, cold
//!                                    }
//! ```
//! A check goes for good if it can never fail. Otherwise it goes from a version of the nest that runs only if a
//! test shows that it will not fail, or from a stretch of the iterations (see [`split`](super::split)). Legal
//! because every run in which it does fail is left to the original code.

use super::cause::{self, Cause};
use super::clamps::Clamp;
use super::site::{Edit, Role, Site};
use super::split::{self, Split};
use super::test::{StagedTest, TestBuilder};
use crate::Level;
use crate::driver::{self, Assessment, Caveat, Impact, LoopView, Refusal, advice};
use crate::report::counted;
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::cost;
use crate::tools::fold::operands_of;
use crate::tools::prune::sweep;
use crate::tools::version::Fallback;
use loopwright_ir::{BinOp, Condition, Disabled, Function, Inst, IntPred};
use loopwright_loops::Loop;

/// Fewer iterations than this do not pay for a test.
pub const FEW_ITERATIONS: i128 = 4;
/// A test that is removed must be at least one in this many instructions of its loop.
const INSTS_PER_CHECK: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the loop has no check, and no branch on its counter")]
    NoCheck,
    #[error("no check can leave the loop")]
    NotAffine,
    #[error("the loops inside it would keep checks, so a copy of the whole nest does not pay")]
    LeftToInnerLoops,
    #[error("the analysis ran out of budget")]
    OutOfBudget,
    #[error("the loop is too large to copy")]
    TooLarge,
    #[error("the loop has too few iterations to pay for a test")]
    TooShort,
    #[error("the tests that could go are too small a part of the loop")]
    TooLittleGain,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            Self::NotAffine if let Some((check, cause)) = first_cause(view, lp) => {
                cause.culprits(view, lp, check)
            }
            _ => Vec::new(),
        }
    }

    fn assess(&self, view: &LoopView<'_>, lp: Loop) -> Assessment {
        match self {
            Self::Obstacle(obstacle) => obstacle.assess(view, lp),
            Self::NotAffine if let Some((_, cause)) = first_cause(view, lp) => {
                let assessment = Assessment { advice: cause.advice(), ..Assessment::BLOCKED };
                assessment.worded(format_args!("{self}: the first stays because {cause}"))
            }
            Self::NotAffine => Assessment::BLOCKED,
            Self::OutOfBudget | Self::TooLarge => Assessment::advising(advice::SIZE),
            Self::LeftToInnerLoops | Self::TooShort | Self::TooLittleGain => Assessment::DECLINED,
            Self::NoCheck => Assessment::INAPPLICABLE,
        }
    }
}

fn first_cause(view: &LoopView<'_>, lp: Loop) -> Option<(Inst, Cause)> {
    let checks = cause::checks(view, lp, view.loops.blocks(lp));
    checks.iter().take(cause::MAX_CHECKS).find_map(|site| Some((site.inst, cause::find(view, lp, site)?)))
}

pub struct Plan {
    body: LoopBody,
    /// The checks that never fail.
    proved: Vec<Edit>,
    strategy: Option<Strategy>,
}

enum Strategy {
    Version(StagedTest, Fallback, Vec<Edit>),
    Split(Split),
}

impl Strategy {
    /// Whether a copy of the loop is without this check, or without a part of it.
    fn settles(&self, check: Inst) -> bool {
        match self {
            Self::Version(.., edits) => edits.iter().any(|edit| edit.inst == check),
            Self::Split(split) => split.edits().any(|edit| edit.inst == check),
        }
    }
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        let proved = (!self.proved.is_empty())
            .then(|| format!("proved {} needless", counted(self.proved.len(), "check")));
        let copied = self.strategy.as_ref().map(|strategy| match strategy {
            Strategy::Version(.., edits) => {
                format!("made a fast version without {}", counted(edits.len(), "check"))
            }
            Strategy::Split(split) => split.summary(),
        });
        proved.into_iter().chain(copied).collect::<Vec<_>>().join(" and ")
    }

    /// What needs no test and no copy, a later optimizer nearly always proves too.
    fn is_improvement(&self) -> bool {
        self.strategy.is_some()
    }

    fn impact(&self) -> Impact {
        Impact::Major
    }

    fn caveat(&self, func: &Function) -> Option<Caveat> {
        let Some(Strategy::Version(test, ..)) = &self.strategy else { return None };
        test.caveat(func)
    }

    fn growth(&self) -> usize {
        match &self.strategy {
            Some(Strategy::Version(test, ..)) => self.body.size + test.cost,
            Some(Strategy::Split(split)) => split.growth(&self.body),
            None => 0,
        }
    }
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Plan, Reason> {
    let header = view.loops.header(lp);
    if view.func.loop_hints(header).disabled.intersects(Disabled::RCE | Disabled::GROWTH) {
        return Err(Obstacle::Disabled.into());
    }
    let mut sites: Vec<Site> = Site::all(view, view.loops.blocks(lp)).collect();
    let may_split = split::is_candidate(view, lp, &sites);
    if !may_split && !sites.iter().any(is_check) {
        return Err(Reason::NoCheck);
    }
    let body = LoopBody::new(view, lp)?;
    let mut builder = TestBuilder::new(view, lp, false);
    let mut proved = Vec::new();
    // Scalar evolution has the same answer for each loop around a check, so it is asked once.
    let is_outermost = view.loops.parent(lp).is_none();
    for site in sites.iter_mut().filter(|site| is_check(site) || view.force) {
        let Site { block, inst, .. } = *site;
        proved.extend(
            site.settle(|part| builder.implies(part, block) || is_outermost && is_decided(view, part, inst)),
        );
    }
    sites.retain(|site| !site.parts.is_empty());
    match choose(view, lp, &body, &sites, may_split) {
        Err(reason) if proved.is_empty() => Err(reason),
        strategy => {
            let mut plan = Plan { body, proved, strategy: strategy.ok() };
            if !plan.proved.is_empty() && driver::Plan::growth(&plan) > view.budget {
                plan.strategy = None;
            }
            Ok(plan)
        }
    }
}

/// Whether scalar evolution shows that `part` has its outcome at `inst`. It knows of more operations than the
/// affine library, such as masks and minima.
fn is_decided(view: &LoopView<'_>, part: Condition, inst: Inst) -> bool {
    let Some((pred, a, b)) = part.comparison(view.func) else { return false };
    // The remainder has been computed, so its divisor is not zero.
    let is_remainder =
        |rest, whole| operands_of(view.func, BinOp::URem, rest).is_some_and(|(_, by)| by == whole);
    pred == IntPred::Ult && is_remainder(a, b)
        || pred == IntPred::Ugt && is_remainder(b, a)
        || view.scev.proves_values(pred, a, b, inst)
}

fn is_check(site: &Site) -> bool {
    matches!(site.role, Role::Check | Role::Guard)
}

/// Versioning leaves the simplest code, so it is the choice unless only splitting removes a branch. Even then it is, if
/// only versioning removes all checks.
fn choose(
    view: &LoopView<'_>,
    lp: Loop,
    body: &LoopBody,
    sites: &[Site],
    may_split: bool,
) -> Result<Strategy, Reason> {
    body.check_duplicable()?;
    body.check_worth_growing(view)?;
    let only = view.args.text("strategy");
    let split = || {
        if may_split && only != Some("version") {
            split::plan(view, lp, body, sites)
        } else {
            Err(Reason::NoCheck)
        }
    };
    if only == Some("split") {
        return split().map(Strategy::Split);
    }
    let has_choice = sites.iter().any(|site| site.role == Role::Choice) || !Clamp::all(view, lp).is_empty();
    if let Some(Ok(split)) = has_choice.then(split)
        && split.settles_choice()
    {
        let removes_all =
            |strategy: &Strategy| sites.iter().all(|site| !is_check(site) || strategy.settles(site.inst));
        let split = Strategy::Split(split);
        let version = || plan_version(view, lp, body, sites).ok().filter(removes_all);
        return Ok((!removes_all(&split)).then(version).flatten().unwrap_or(split));
    }
    plan_version(view, lp, body, sites).or_else(|reason| match split() {
        Ok(split) if reason != Reason::LeftToInnerLoops => Ok(Strategy::Split(split)),
        Err(other) if reason == Reason::NoCheck => Err(other),
        _ => Err(reason),
    })
}

fn plan_version(view: &LoopView<'_>, lp: Loop, body: &LoopBody, sites: &[Site]) -> Result<Strategy, Reason> {
    let loops = view.loops;
    let mut builder = TestBuilder::new(view, lp, view.args.flag("overlap").unwrap_or(true));
    let (mut edits, mut kept) = (Vec::new(), Vec::new());
    for site in sites.iter().filter(|site| is_check(site)) {
        let limit = loops.innermost(site.block).and_then(|inner| builder.prover.limiting_exit(inner));
        if limit != Some(site.inst) {
            let mut rest = site.clone();
            edits.extend(rest.settle(|part| builder.ensure_with_clamps(part, site.block)));
            kept.extend(rest.parts.iter().any(|part| !part.is_widenable(view.func)).then_some(site.block));
        }
    }
    if edits.is_empty() {
        let reason = if kept.is_empty() { Reason::NoCheck } else { Reason::NotAffine };
        return Err(if builder.prover.is_exhausted() { Reason::OutOfBudget } else { reason });
    }
    let removed_from = |inner: Loop| {
        edits.iter().filter(|edit| loops.contains(inner, view.func.block_of(edit.inst))).count()
    };
    let is_clean =
        |inner: Loop| loops.height(lp) == 0 || !kept.iter().any(|&block| loops.contains(inner, block));
    let mut gainers: Vec<Loop> = loops
        .nest(lp)
        .filter(|&inner| loops.height(inner) == 0 && removed_from(inner) > 0 && is_clean(inner))
        .collect();
    if gainers.is_empty() {
        let inner_checks = kept.iter().any(|&block| loops.innermost(block) != Some(lp));
        if inner_checks || !view.force {
            return Err(if inner_checks { Reason::LeftToInnerLoops } else { Reason::TooLittleGain });
        }
    }
    if !view.force {
        check_size(view, body, 1)?;
        if loops.height(lp) == 0
            && builder.prover.most_iterations(lp).is_some_and(|most| most < FEW_ITERATIONS)
        {
            return Err(Reason::TooShort);
        }
        gainers.retain(|&inner| is_gain(view, inner, removed_from(inner)));
        if gainers.is_empty() {
            return Err(Reason::TooLittleGain);
        }
    }
    // Once the stores have been bounded, hoisting passes could not repeat that for the other loads.
    if builder.has_overlap_test() {
        builder.hoist_other_loads();
    }
    let test = builder.finish(&[]).ok_or(Reason::NotAffine)?;
    Ok(Strategy::Version(test, Fallback::find(view, lp, body), edits))
}

/// Whether this many copies of `body` are affordable.
pub(super) fn check_size(view: &LoopView<'_>, body: &LoopBody, copies: usize) -> Result<(), Reason> {
    let limit = view.args.number("threshold").unwrap_or(if view.level >= Level::O3 { 600 } else { 200 });
    if body.cost * copies > limit as usize { Err(Reason::TooLarge) } else { Ok(()) }
}

/// Whether `lp` gets noticeably faster without this many of its tests.
pub fn is_gain(view: &LoopView<'_>, lp: Loop, removed: usize) -> bool {
    let func = view.func;
    let insts = view
        .loops
        .blocks(lp)
        .iter()
        .filter(|&&block| !func.is_cold(block))
        .flat_map(|&block| func.insts(block));
    let time: usize = insts
        .map(|inst| if func.op(inst).is_call() { view.target.call_time() } else { cost::of_inst(func, inst) })
        .sum();
    removed * INSTS_PER_CHECK >= time
}

pub fn apply(func: &mut Function, Plan { body, proved, strategy }: Plan) {
    proved.iter().for_each(|edit| edit.apply(func));
    match strategy {
        Some(Strategy::Version(mut test, mut fallback, edits)) => {
            test.emit(func, &body, |func, condition| fallback.require(func, &body, condition));
            edits.iter().for_each(|edit| edit.apply(func));
            test.reuse(func, &body, |inst| inst);
        }
        Some(Strategy::Split(split)) => split::apply(func, &body, split),
        None => {}
    }
    sweep(func, &body.blocks);
}
