//! Passes on whole functions, which prepare for the loop passes and clean up after them.

use super::{Kind, Pass};

pub(super) const PASSES: &[Pass] = &[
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
