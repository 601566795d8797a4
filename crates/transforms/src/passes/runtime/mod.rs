//! `fast-copy`: turns a nest as a runtime emits it into the nest that a C programmer would have written.
//!
//! ```text
//!   for i in 0..n {                        if flag == 0, fuel > n and p + 4n <= length {
//!       if flag != 0 { interrupt() }           for i in 0..n { (base + p)[i] = 0 }        in strips, if n is large
//!       fuel -= 1; check fuel > 0     =>       fuel -= n
//!       *(base + zext(p)) = 0, may trap    } else {
//!       p += 4                                 the original, cold
//!   }                                      }
//! ```
//! The test for this cannot be worked out on the nest as it comes: a cold call hides what is invariant, and the
//! remainder of an unrolled loop has no counter. So the pass has two phases.
//!
//! 1. [`prepare`] puts the nest behind a test that is still open, and edits the fast copy as if the test were known
//!    already. That copy is now wrong, and a [`Debt`] says what must be shown to make it right.
//! 2. [`establish`] completes the test. It settles the debt, and removes the traps and checks that it can.
//!
//! If a debt is left, the function goes back to what it was, and the pass starts again without preparing that nest.
//! So no debt outlives the pass.

mod addresses;
mod establish;
mod fuel;
mod polls;
mod prepare;
mod reroll;
mod strips;
mod warm_up;

use super::{Kind, OptionKind, Pass, PassOption};
use crate::driver::{Assessment, Context, LoopView, Refusal, Visit, advice};
use crate::tools::blame;
use crate::tools::body::Obstacle;
use crate::tools::linear::LinearAccess;
use loopwright_ir::{Block, Effects, Function, Inst, Op};
use loopwright_loops::Loop;
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};

/// How often nests are prepared. Each time gets one level further in.
const ATTEMPTS: usize = 3;
/// A few milliseconds of work.
const DEFAULT_POLL_INTERVAL: u32 = 1 << 22;

pub(super) const PASSES: &[Pass] = &[Pass {
    name: "fast-copy",
    summary: "copy a runtime's nest without its trapping addresses, polls, fuel checks and unrolling",
    options: &[PassOption {
        name: "interval",
        kind: OptionKind::Number(1, u32::MAX),
        help: "the most iterations between two reads of a poll",
    }],
    kind: Kind::Loop,
    run,
}];

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the loop has none of a runtime's obstacles")]
    NothingToDo,
    #[error("the loop has a call, or another effect that the test cannot foresee")]
    Call,
    #[error("the loop is too large for a fast copy")]
    TooLarge,
    #[error("no test ahead of the loop shows that its accesses stay in their memory")]
    Unbounded,
    #[error("no test ahead of the loop settles its polls or its checks")]
    Unsettled,
    #[error("a store may touch the fuel")]
    FuelTouched,
    #[error("nothing bounds the work of a strip between two polls")]
    NoStrips,
    #[error("a fast copy would not pay for its test")]
    Unprofitable,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            Self::Call => blame::insts(view, lp, |inst| is_unforeseeable(view.func, inst)),
            Self::Unbounded => blame::insts(view, lp, |inst| LinearAccess::of(view.func, inst).is_some()),
            _ => Vec::new(),
        }
    }

    fn assess(&self, view: &LoopView<'_>, lp: Loop) -> Assessment {
        match self {
            Self::Obstacle(obstacle) => obstacle.assess(view, lp),
            Self::NothingToDo => Assessment::INAPPLICABLE,
            Self::Call => Assessment::advising(advice::CALL),
            Self::TooLarge => Assessment::advising(advice::SIZE),
            Self::Unbounded | Self::Unsettled | Self::FuelTouched | Self::NoStrips => Assessment::BLOCKED,
            Self::Unprofitable => Assessment::DECLINED,
        }
    }
}

/// What the test of a prepared nest has yet to show, and what it may count on.
#[derive(Default)]
struct Debt {
    /// Accesses that stand for several of the original, and so must not trap.
    accesses: Vec<Inst>,
    /// Checks that stand for a branch to a cold call, and so must not fail.
    detours: Vec<Inst>,
    /// Checks of what rolling up has assumed, which must not fail either.
    assumptions: Vec<Inst>,
    /// Polls that stand for several of the original, and so must be read ahead of the nest.
    polls: Vec<Inst>,
    /// Stores of fuel that is now read from a register. No other store may touch their bytes.
    fuel_stores: Vec<Inst>,
    /// Where the next strip begins, if the nest has polls.
    restart: Option<strips::Restart>,
    /// Loads that have run before the nest, and so cannot fail.
    readable: Vec<Inst>,
    /// Whether the nest has been edited, and stands behind an open test.
    is_edited: bool,
    /// Whether it has lost detours, which may have hidden that a loop is unrolled.
    may_reroll: bool,
}

/// By the header of the nest.
type Debts = FxHashMap<Block, Debt>;
/// Why the debts of an earlier attempt could not be settled.
type Failures = FxHashMap<Block, Reason>;

fn run(cx: &mut Context<'_>) {
    let interval = cx.args.number("interval").or(cx.options.poll_interval).unwrap_or(DEFAULT_POLL_INTERVAL);
    let failed = RefCell::new(Failures::default());
    for attempt in 0..=ATTEMPTS {
        let (checkpoint, before, debts) = (cx.checkpoint(), OnceCell::new(), RefCell::new(Debts::default()));
        if attempt < ATTEMPTS {
            let plan = |view: &LoopView<'_>, lp| prepare::plan(view, lp, &debts.borrow(), &failed.borrow());
            let apply = |func: &mut Function, plan: prepare::Plan| {
                before.get_or_init(|| func.clone());
                let header = plan.header();
                prepare::apply(func, plan, debts.borrow_mut().entry(header).or_default());
            };
            cx.each_loop(Visit::OuterFirst, plan, apply);
            if debts.borrow().values().any(|debt| debt.may_reroll) {
                let plan = |view: &LoopView<'_>, lp| prepare::plan_after_detours(view, lp, &debts.borrow());
                cx.each_loop(Visit::OuterFirst, plan, apply);
            }
        }
        let plan = |view: &LoopView<'_>, lp| {
            let (header, debts) = (view.loops.header(lp), debts.borrow());
            establish::plan(view, lp, &debts, interval).inspect_err(|&reason| {
                failed.borrow_mut().extend(debts.contains_key(&header).then_some((header, reason)));
            })
        };
        cx.each_loop(Visit::OuterFirst, plan, |func, plan| {
            debts.borrow_mut().remove(&plan.header());
            establish::apply(func, plan);
        });
        let debts = debts.into_inner();
        let Some(before) = before.into_inner().filter(|_| !debts.is_empty()) else { return };
        // The driver may have refused the plan, for its budget.
        debts
            .into_keys()
            .for_each(|header| _ = failed.borrow_mut().entry(header).or_insert(Reason::TooLarge));
        cx.restore(checkpoint, before);
    }
}

/// Whether `lp` lies inside or around a prepared nest.
fn meets_debt(view: &LoopView<'_>, lp: Loop, debts: &Debts) -> bool {
    let loops = view.loops;
    let mut others = loops.ancestors(lp).chain(loops.nest(lp)).filter(|&other| other != lp);
    !debts.is_empty() && others.any(|other| debts.contains_key(&loops.header(other)))
}

/// Whether `inst` may touch, move or free memory in a way that no test could cover.
fn is_unforeseeable(func: &Function, inst: Inst) -> bool {
    let harmless = Effects::MAY_TRAP | Effects::MAY_BE_UNDEFINED | Effects::UNIQUE | Effects::MARKER;
    !matches!(func.op(inst), Op::Load(_) | Op::Store(_)) && !harmless.contains(func.effects(inst))
}
