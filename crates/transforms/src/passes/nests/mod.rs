//! Reordering loop nests.
//!
//! Each pass describes a nest ([`nest`]), builds new loops beside it ([`emit`]), and enters them if a test of
//! what the dependence analysis had to assume succeeds ([`test`]). The nest's fallback serves in the other case.

mod carry;
mod dependences;
mod distribute;
mod emit;
mod interchange;
mod jam;
mod locality;
mod nest;
mod schedule;
mod test;
mod tile;
mod values;

use super::{Kind, OptionKind, Pass, PassOption};
use crate::driver::{LoopView, Refusal, Visit};
use crate::tools::blame;
use crate::tools::body::Obstacle;
use loopwright_ir::Inst;
use loopwright_loops::Loop;

pub(super) const PASSES: &[Pass] = &[
    Pass {
        name: "interchange",
        summary: "reorder the loops of a nest so that the inner ones walk along cache lines",
        options: &[],
        kind: Kind::Loop,
        run: |cx| cx.each_loop(Visit::OuterFirst, interchange::plan, schedule::apply),
    },
    Pass {
        name: "tile",
        summary: "run a nest block by block, so that what it reuses stays in the cache",
        options: &[
            PassOption {
                name: "size",
                kind: OptionKind::Number(2, 1 << 20),
                help: "the iterations of each loop in one tile",
            },
            PassOption {
                name: "cache",
                kind: OptionKind::Number(1, 1 << 20),
                help: "the size of the cache, in KiB",
            },
        ],
        kind: Kind::Loop,
        run: |cx| cx.each_loop(Visit::OuterFirst, tile::plan, schedule::apply),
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
        run: |cx| cx.each_loop(Visit::OuterFirst, jam::plan, jam::apply),
    },
    Pass {
        name: "carry-loads",
        summary: "keep a value in a register if a later iteration would load it again",
        options: &[],
        kind: Kind::Loop,
        run: |cx| cx.each_loop(Visit::InnerFirst, carry::plan, carry::apply),
    },
];

/// Why a nest is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the loop has no loop inside it")]
    Innermost,
    #[error("a loop of the nest has several loops directly inside it")]
    Siblings,
    #[error("the inner loop has loops inside it")]
    TooDeep,
    #[error("a loop of the nest does not leave from its latch alone")]
    Exits,
    #[error("a branch between the loops depends on the iteration")]
    Branches,
    #[error("the nest has an effect other than a plain load or store")]
    Effects,
    #[error("the nest has too many memory accesses")]
    TooLarge,
    #[error("a trip count is unknown")]
    UnknownCount,
    #[error("the nest is triangular: an inner bound depends on an outer iteration")]
    Triangular,
    #[error("a value passes from one iteration to the next in an order that matters")]
    Recurrence,
    #[error("the code between the loops cannot be moved into loops of its own")]
    Imperfect,
    #[error("a dependence forbids the new order")]
    Dependence,
    #[error("the run-time test would be too large")]
    CostlyTest,
    #[error("no other order is better")]
    BestOrder,
    #[error("nothing is reused after it has left the cache")]
    FitsCache,
    #[error("the copies would share too few loads and hide no latency")]
    NoReuse,
    #[error("the loops run too few times")]
    FewTrips,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            Self::Effects => blame::beyond_plain_accesses(view, lp),
            Self::Exits => view.loops.nest(lp).flat_map(|inner| early_exits(view, inner)).collect(),
            Self::Dependence => dependences::crossing_pair(view, lp).map_or(Vec::new(), Vec::from),
            Self::UnknownCount => {
                view.loops.nest(lp).flat_map(|inner| blame::uncounted_exits(view, inner)).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn early_exits(view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
    let latch = view.loops.latch(view.func, lp);
    blame::exits(view, lp, |exit| Some(view.func.source(exit)) != latch)
}
