//! Passes that copy a loop or a part of it.

mod counts;
mod inclusive;
mod peel;
mod replicate;
mod rotate;
mod specialize;
mod unroll;
mod unswitch;

use super::{Kind, OptionKind, Pass, PassOption};
use crate::driver::Visit;
use crate::tools::body::LoopBody;
use loopwright_ir::{Block, Edge, Function, Op};

pub(super) const PASSES: &[Pass] = &[
    Pass {
        name: "rotate",
        summary: "move a loop's test from its top to its bottom, behind a guard",
        options: &[PassOption {
            name: "max-header-size",
            kind: OptionKind::Number(0, 10_000),
            help: "the size of the largest header that is copied",
        }],
        kind: Kind::Loop,
        run: |cx| cx.each_loop(Visit::InnerFirst, rotate::plan, rotate::apply),
    },
    Pass {
        name: "inclusive",
        summary: "make a loop over an inclusive range, which ends through a flag, a counted one",
        options: &[],
        kind: Kind::Loop,
        run: inclusive::run,
    },
    Pass {
        name: "unswitch",
        summary: "test a loop-invariant condition once, ahead of the loop",
        options: &[
            PassOption {
                name: "nontrivial",
                kind: OptionKind::Flag,
                help: "copy the loop for each outcome; without it only invariant exits move",
            },
            PassOption {
                name: "threshold",
                kind: OptionKind::Number(0, 100_000),
                help: "the most code that one condition may add",
            },
        ],
        kind: Kind::Loop,
        run: |cx| cx.each_loop(Visit::Repeatedly, unswitch::plan, unswitch::apply),
    },
    Pass {
        name: "peel",
        summary: "run a loop's first iterations or its last apart, where that simplifies the others",
        options: &[
            PassOption {
                name: "count",
                kind: OptionKind::Number(1, 64),
                help: "peel this many first iterations",
            },
            PassOption { name: "last", kind: OptionKind::Flag, help: "also consider the last iteration" },
            PassOption {
                name: "threshold",
                kind: OptionKind::Number(0, 100_000),
                help: "the most code that peeling one loop may add",
            },
        ],
        kind: Kind::Loop,
        run: |cx| cx.each_loop(Visit::InnerFirst, peel::plan, peel::apply),
    },
    Pass {
        name: "unroll",
        summary: "run several iterations for each test, or all of them without a loop",
        options: &[
            PassOption { name: "full", kind: OptionKind::Flag, help: "unroll completely or not at all" },
            PassOption {
                name: "long-rows",
                kind: OptionKind::Flag,
                help: "also unroll an inner loop of over 16 trips completely, which hides it from the scheduler",
            },
            PassOption {
                name: "fast-versions",
                kind: OptionKind::Flag,
                help: "unroll only the loops that other passes have freed of checks",
            },
            PassOption { name: "factor", kind: OptionKind::Number(2, 1024), help: "unroll by this factor" },
            PassOption {
                name: "runtime",
                kind: OptionKind::Flag,
                help: "allow a remainder, for counts that are known only at run time",
            },
            PassOption {
                name: "remainder",
                kind: OptionKind::Choice(&["epilog", "prolog"]),
                help: "where the iterations that do not fill a trip run",
            },
            PassOption {
                name: "unroll-remainder",
                kind: OptionKind::Flag,
                help: "make the remainder straight code; the default for a factor of 2",
            },
            PassOption {
                name: "accumulators",
                kind: OptionKind::Number(1, 16),
                help: "split each reduction over this many",
            },
            PassOption {
                name: "vectorizable",
                kind: OptionKind::Flag,
                help: "also unroll loops that a vectorizer could take; the default unless LLVM follows",
            },
            PassOption {
                name: "threshold",
                kind: OptionKind::Number(0, 100_000),
                help: "the size to which a loop may grow",
            },
        ],
        kind: Kind::Loop,
        run: |cx| cx.each_loop(Visit::InnerFirst, unroll::plan, unroll::apply),
    },
];

/// For a block that ends in a branch with one edge out of the loop: the edge that stays, and that one.
fn stays_in_loop(func: &Function, body: &LoopBody, block: Block) -> Option<(Edge, Edge)> {
    let (Op::Branch, &[a, b]) = (func.op(func.terminator(block)?), func.outgoing(block)) else { return None };
    match [a, b].map(|edge| body.contains(func.target(edge))) {
        [true, false] => Some((a, b)),
        [false, true] => Some((b, a)),
        _ => None,
    }
}
