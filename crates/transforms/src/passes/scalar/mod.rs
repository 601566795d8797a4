//! Passes on whole functions, which prepare for the loop passes and clean up after them.

mod gvn;
pub(crate) mod inline;
pub(super) mod mem2reg;
pub(super) mod simplify;

use super::{Kind, OptionKind, Pass, PassOption};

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
        name: "gvn",
        summary: "remove repeated computations, loads and stores, and tests that earlier ones decide",
        options: &[],
        kind: Kind::Function,
        run: gvn::run,
    },
    Pass {
        name: "inline",
        summary: "replace calls by their callees, bottom-up, favouring calls in loops",
        options: &[PassOption {
            name: "threshold",
            kind: OptionKind::Number(0, 10_000),
            help: "the cost of a callee that is inlined outside loops; in loops it is multiplied",
        }],
        kind: Kind::Calls,
        run: inline::run,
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
