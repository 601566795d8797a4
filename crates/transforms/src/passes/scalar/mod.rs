//! Passes on whole functions, which prepare for the loop passes and clean up after them.

mod mem2reg;
mod simplify;

use super::{Kind, Pass};

pub(super) const PASSES: &[Pass] = &[
    Pass {
        name: "mem2reg",
        summary: "turn stack slots, and aggregates accessed at constant offsets, into SSA values",
        options: &[],
        kind: Kind::Function,
        run: mem2reg::run,
    },
    Pass {
        name: "simplify",
        summary: "fold, rewrite by algebra, clean up control flow and remove dead code",
        options: &[],
        kind: Kind::Function,
        run: simplify::run,
    },
    Pass {
        name: "loop-simplify",
        summary: "give each loop a preheader, one back edge and exit blocks of its own",
        options: &[],
        kind: Kind::Function,
        run: |cx| cx.simplify_loops(),
    },
    Pass {
        name: "lcssa",
        summary: "let values leave a loop only as arguments of its exit edges",
        options: &[],
        kind: Kind::Function,
        run: |cx| cx.close_loops(),
    },
];
