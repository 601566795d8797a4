//! Passes on induction variables.

mod counters;
mod delete;
mod exit_test;
mod first_iteration;
mod idioms;
mod indvars;
mod strength;

use super::{Kind, OptionKind, Pass, PassOption};
use crate::driver::{Context, Visit};

pub(super) const PASSES: &[Pass] = &[
    Pass {
        name: "indvars",
        summary: "simplify and widen counters, and compute what they leave behind",
        options: &[
            PassOption {
                name: "widen",
                kind: OptionKind::Flag,
                help: "widen counters that are extended to the pointer's width",
            },
            PassOption {
                name: "exit-tests",
                kind: OptionKind::Flag,
                help: "restate exit tests from their counts",
            },
        ],
        kind: Kind::Loop,
        run: run_indvars,
    },
    Pass {
        name: "loop-delete",
        summary: "remove loops that do nothing, and back edges that are never taken",
        options: &[],
        kind: Kind::Loop,
        run: |cx| cx.each_loop(Visit::InnerFirst, delete::plan, delete::apply),
    },
    Pass {
        name: "idioms",
        summary: "replace loops that fill or copy memory by memset, memcpy or memmove",
        options: &[],
        kind: Kind::Loop,
        run: idioms::run,
    },
    Pass {
        name: "strength-reduce",
        summary: "turn multiplied indices and addresses into running sums and pointers",
        options: &[PassOption {
            name: "registers",
            kind: OptionKind::Number(0, 1000),
            help: "the most registers that bases and running sums may take in one loop",
        }],
        kind: Kind::Loop,
        run: |cx| {
            cx.each_loop(Visit::InnerFirst, strength::plan, strength::apply);
            cx.each_loop(Visit::InnerFirst, exit_test::plan, exit_test::apply);
        },
    },
];

fn run_indvars(cx: &mut Context<'_>) {
    cx.each_loop(Visit::InnerFirst, indvars::plan, indvars::apply);
    if cx.args.flag("widen") != Some(false) {
        cx.each_loop(Visit::InnerFirst, indvars::widen::plan, indvars::widen::apply);
    }
    if cx.args.flag("exit-tests") != Some(false) {
        cx.each_loop(Visit::InnerFirst, exit_test::plan, exit_test::apply);
    }
}
