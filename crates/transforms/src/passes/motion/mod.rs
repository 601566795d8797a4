//! Passes that move code out of loops.

mod licm;

use super::{Kind, OptionKind, Pass, PassOption};
use crate::driver::Visit;

pub(super) const PASSES: &[Pass] = &[Pass {
    name: "licm",
    summary: "move what does not change out of a loop, and keep memory in registers across it",
    options: &[
        PassOption { name: "promote", kind: OptionKind::Flag, help: "keep memory locations in registers" },
        PassOption { name: "speculate", kind: OptionKind::Flag, help: "hoist loads that may not have run" },
        PassOption {
            name: "reassociate",
            kind: OptionKind::Flag,
            help: "regroup arithmetic so that its invariant operands meet",
        },
    ],
    kind: Kind::Loop,
    run: |cx| cx.each_loop(Visit::Repeatedly, licm::plan, licm::apply),
}];
