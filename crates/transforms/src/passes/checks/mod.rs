//! Passes that take checks out of loops.

pub(crate) mod cause;
mod clamps;
pub(super) mod hoist;
mod predicate;
pub(super) mod rce;
mod reloads;
pub(super) mod site;
mod split;
pub(super) mod test;
mod trace;
mod window;

use super::{Kind, OptionKind, Pass, PassOption};
use crate::driver::Visit;

// Outer loops come first, so that one test serves a whole nest. What that leaves is tried again further in.
pub(super) const PASSES: &[Pass] = &[
    Pass {
        name: "predicate",
        summary: "replace the guards of a loop by one that covers all its iterations",
        options: &[],
        kind: Kind::Loop,
        run: |cx| cx.each_loop(Visit::OuterFirst, predicate::plan, predicate::apply),
    },
    Pass {
        name: "reloads",
        summary: "test that a loop's stores miss the bounds and pointers that it loads, and load those once",
        options: &[],
        kind: Kind::Loop,
        run: |cx| cx.each_loop(Visit::OuterFirst, reloads::plan, reloads::apply),
    },
    Pass {
        name: "rce",
        summary: "remove range checks by proof, by versioning a nest or by splitting a loop",
        options: &[
            PassOption {
                name: "strategy",
                kind: OptionKind::Choice(&["auto", "version", "split"]),
                help: "how checks that may fail are removed",
            },
            PassOption {
                name: "overlap",
                kind: OptionKind::Flag,
                help: "test at run time that stores miss the lengths and pointers that checks load",
            },
            PassOption {
                name: "threshold",
                kind: OptionKind::Number(0, 100_000),
                help: "the most code that the copies of one loop may add",
            },
        ],
        kind: Kind::Loop,
        run: |cx| cx.each_loop(Visit::OuterFirst, rce::plan, rce::apply),
    },
];
