//! Reordering loop nests.
//!
//! ```text
//!   region ──> dependences ──> search ──> schedule ──> check ──> storage ──> generate
//! ```
//! [`plan`] goes through these steps. `schedule` may do all that the search can, and the passes `interchange`, `tile` and
//! `unroll-and-jam` each leave it one [`Freedom`]. Every byte sees the same operations in the same order.

mod carry;
mod check;
mod dependences;
mod gaps;
mod generate;
mod plan;
mod region;
mod schedule;
mod search;
mod sizes;
mod storage;

use super::scalar::mem2reg;
use super::{Kind, OptionKind, Pass, PassOption};
use crate::driver::{Assessment, Context, LoopView, Refusal, Visit, advice};
use crate::tools::blame;
use crate::tools::body::Obstacle;
use loopwright_ir::{Inst, Op};
use loopwright_loops::Loop;
use search::Freedom;
use std::cell::Cell;
use std::fmt;

const SIZE: PassOption = PassOption {
    name: "size",
    kind: OptionKind::Number(2, 1 << 20),
    help: "the iterations of each loop in one tile",
};
const CACHE: PassOption =
    PassOption { name: "cache", kind: OptionKind::Number(1, 1 << 20), help: "the size of the cache, in KiB" };

pub(super) const PASSES: &[Pass] = &[
    Pass {
        name: "schedule",
        summary: "find a better order for the iterations of neighbouring nests, with blocks in registers and tiles",
        options: &[
            SIZE,
            CACHE,
            PassOption {
                name: "checked",
                kind: OptionKind::Flag,
                help: "take only the nests that check indices against the lengths of rows",
            },
        ],
        kind: Kind::Loop,
        run: |cx| run(cx, Freedom::all()),
    },
    Pass {
        name: "interchange",
        summary: "reorder the loops of a nest so that the inner ones walk along cache lines",
        options: &[],
        kind: Kind::Loop,
        run: |cx| run(cx, Freedom::REORDER),
    },
    Pass {
        name: "tile",
        summary: "run a nest block by block, so that what it reuses stays in the cache",
        options: &[SIZE, CACHE],
        kind: Kind::Loop,
        run: |cx| run(cx, Freedom::TILE),
    },
    Pass {
        name: "unroll-and-jam",
        summary: "unroll an outer loop and fuse the copies of the inner one",
        options: &[
            PassOption { name: "factor", kind: OptionKind::Number(2, 32), help: "the number of copies" },
            PassOption {
                name: "registers",
                kind: OptionKind::Number(4, 256),
                help: "the registers of each class that the fused loop may use",
            },
        ],
        kind: Kind::Loop,
        run: |cx| run(cx, Freedom::JAM),
    },
    Pass {
        name: "carry-loads",
        summary: "keep a value in a register if a later iteration would load it again",
        options: &[],
        kind: Kind::Loop,
        run: |cx| cx.each_loop(Visit::InnerFirst, carry::plan, carry::apply),
    },
];

fn run(cx: &mut Context<'_>, freedom: Freedom) {
    let has_changed = Cell::new(false);
    let apply = |func: &mut _, schedule| {
        has_changed.set(true);
        plan::apply(func, schedule);
    };
    cx.each_loop(Visit::OuterFirst, |view, root| plan::plan(view, root, freedom), apply);
    // The new code keeps all its variables on the stack.
    if has_changed.get() {
        mem2reg::run(cx);
    }
}

/// What a schedule does, in the order in which a remark tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    UnitStride,
    Split,
    Distributed,
    Fused,
    Reordered,
    Skewed,
    Tiled,
    TiledAcrossSteps,
    Packed,
    Jammed(u32),
    Vectorized(u32),
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::UnitStride => write!(f, "made a version for a stride of 1"),
            Self::Split => write!(f, "split a loop at the iteration that the others depend on"),
            Self::Distributed => write!(f, "gave the statements of a loop a loop each"),
            Self::Fused => write!(f, "fused loops that pass through the same array"),
            Self::Reordered => write!(f, "changed the order of the loops"),
            Self::Skewed => write!(f, "skewed the loops into a wavefront"),
            Self::Tiled => write!(f, "tiled the loops for the cache"),
            Self::TiledAcrossSteps => write!(f, "ran all steps on a strip while it is in the cache"),
            Self::Packed => write!(f, "copied strided data to a small buffer"),
            Self::Jammed(factor) => write!(f, "jammed {factor} iterations of an outer loop together"),
            Self::Vectorized(lanes) => write!(f, "ran {lanes} iterations in the lanes of vectors"),
        }
    }
}

/// Why a nest is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the loop has no loop inside it")]
    Innermost,
    #[error("the inner loop has loops inside it")]
    TooDeep,
    #[error("the nest checks no index against the length of a row")]
    NoRowChecks,
    #[error("a loop of the nest can be left early")]
    Exits,
    #[error("a switch, or a branch on data around a loop, is in the way")]
    Branches,
    #[error("the nest has an effect other than a plain load or store")]
    Effects,
    #[error("the nest is too large to be reordered")]
    TooLarge,
    #[error("the bounds of a loop are not linear in the counters around it")]
    UnknownCount,
    #[error("a value of unknown size passes from one statement to another")]
    OpaqueValue,
    #[error("a dependence forbids a better order")]
    Dependence([Option<Inst>; 2]),
    #[error("an address does not follow the counters linearly, so no other order is known to be safe")]
    Address(Inst),
    #[error("the test that a new order is safe would be too large, or always fail")]
    CostlyTest,
    #[error("no other order is clearly faster")]
    NoGain,
    #[error("the loops run too few times for a new order to pay")]
    FewTrips,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            Self::Effects => blame::beyond_plain_accesses(view, lp),
            Self::Exits => view.loops.nest(lp).flat_map(|inner| early_exits(view, inner)).collect(),
            Self::Branches => blame::insts(view, lp, |inst| {
                view.func.op(inst) == Op::Switch
                    || region::arm_with_loops(view, view.func.block_of(inst)).is_some()
                        && view.func.op(inst) == Op::Branch
            }),
            Self::Dependence(accesses) => accesses.into_iter().flatten().collect(),
            Self::Address(access) => vec![access],
            Self::UnknownCount => {
                view.loops.nest(lp).flat_map(|inner| blame::uncounted_exits(view, inner)).collect()
            }
            _ => Vec::new(),
        }
    }

    fn assess(&self, view: &LoopView<'_>, lp: Loop) -> Assessment {
        match *self {
            Self::Obstacle(obstacle) => obstacle.assess(view, lp),
            Self::Innermost | Self::TooDeep | Self::NoRowChecks => Assessment::INAPPLICABLE,
            Self::NoGain | Self::FewTrips => Assessment::DECLINED,
            Self::Exits | Self::UnknownCount => Assessment::advising(advice::COUNT),
            Self::Effects => blame::assess_effects(view, lp),
            Self::Address(_) => Assessment::advising(
                "index by sums of multiples of the counters, and read pointers and strides before the nest",
            ),
            Self::TooLarge => Assessment::advising(advice::SIZE),
            _ => Assessment::BLOCKED,
        }
    }
}

fn early_exits(view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
    let latch = view.loops.latch(view.func, lp);
    blame::exits(view, lp, |exit| Some(view.func.source(exit)) != latch)
}
