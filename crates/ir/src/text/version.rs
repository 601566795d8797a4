//! The versions of the format. A file names the oldest one that can say what it holds, so that earlier releases
//! read all that they could understand.

use crate::{Function, Module, Traits};

/// The newest version. Every older one can be read.
pub(super) const VERSION: u32 = 2;

pub(super) fn needed_by(module: &Module) -> u32 {
    let mut callables = module.globals.symbols().filter_map(|(_, symbol)| symbol.callable());
    let has_new_trait = callables.any(|callable| callable.traits.contains(Traits::WATCHED));
    if has_new_trait || module.functions.iter().any(has_new_construct) { 2 } else { 1 }
}

fn has_new_construct(func: &Function) -> bool {
    func.blocks().flat_map(|block| func.insts(block)).any(|inst| func.notes(inst).parallel.is_some())
}
