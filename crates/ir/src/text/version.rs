//! The versions of the format. A file names the oldest one that can say what it holds, so that earlier releases
//! read all that they could understand.

use crate::{Disabled, Flags, Function, Module, Op, Request, Traits, Value};

/// The newest version. Every older one can be read.
pub(super) const VERSION: u32 = 2;

pub(super) fn needed_by(module: &Module) -> u32 {
    let mut callables = module.globals.symbols().filter_map(|(_, symbol)| symbol.callable());
    let has_new_trait =
        callables.any(|callable| callable.traits.intersects(Traits::WATCHED | Traits::NO_RECURSION));
    if has_new_trait || module.functions.iter().any(has_new_construct) { 2 } else { 1 }
}

fn has_new_construct(func: &Function) -> bool {
    let is_vector = |value: Value| func.ty(value).lanes().is_some();
    let is_new = |inst| {
        func.notes(inst).parallel.is_some()
            || func.flags(inst).intersects(Flags::SETS_ERRNO | Flags::ONE_ERROR | Flags::POLL)
            || func.op(inst) == Op::LinearMemory
            || func.results(inst).chain(func.args(inst).iter().copied()).any(is_vector)
    };
    func.blocks().any(|block| {
        let hints = func.loop_hints(block);
        [hints.vectorize, hints.interleave] != [Request::None; 2]
            || hints.disabled.contains(Disabled::VECTORIZE)
            || func.params(block).iter().copied().any(is_vector)
            || func.insts_and_records(block).any(is_new)
    })
}
