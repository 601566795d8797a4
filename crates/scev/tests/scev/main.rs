//! Tests of scalar evolution.

mod budgets;
mod claims;
mod counts;
mod programs;
mod values;

use loopwright_cfg::DomTree;
use loopwright_ir::text::parse;
use loopwright_ir::{Block, Module};
use loopwright_loops::LoopForest;
use loopwright_scev::Scev;

/// Analyses the first function of `text`.
fn analyse<T>(text: &str, ask: impl FnOnce(&Module, &LoopForest<Block>, &Scev<'_>) -> T) -> T {
    let module =
        parse(text).unwrap_or_else(|error| panic!("{error} at `{:.30}` in\n{text}", &text[error.offset..]));
    let func = &module.functions[0];
    let dom = DomTree::new(func);
    let loops = LoopForest::new(func, &dom);
    ask(&module, &loops, &Scev::new(func, &module.globals, &dom, &loops))
}
