//! Passes that copy a loop or a part of it.

mod rotate;
mod unswitch;

use super::{Kind, OptionKind, Pass, PassOption};
use crate::driver::Visit;
use loopwright_ir::{Edge, Function, Op};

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
];

/// Whether `edge` looks like the failure of a check: it leads to cold code, or to the program's end.
fn is_unlikely(func: &Function, edge: Edge) -> bool {
    let follow = |&block: &_| match *func.outgoing(block) {
        [only] => Some(func.target(only)),
        _ => None,
    };
    std::iter::successors(Some(func.target(edge)), follow).take(4).any(|block| {
        let end = func.terminator(block).map(|inst| func.op(inst));
        func.is_cold(block) || matches!(end, Some(Op::Unreachable | Op::Trap(_) | Op::Resume))
    })
}
