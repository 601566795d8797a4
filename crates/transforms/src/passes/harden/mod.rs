//! Hardening against transient hardware faults: compute everything twice, and compare before it matters.
//!
//! ```text
//!                          a' = hide a
//!     x = a + 1            x  = a + 1
//!     store p, x    =>     x' = a' + 1
//!                          br hide(x != x'), fault, go
//!                      go: store p, x
//! ```
//!
//! A shadow starts from `hide` of a value that exists only once, so no later optimizer can merge it with
//! the original. The verdict is hidden too, or the optimizer would learn `x == x'` from the branch and
//! merge them after all. Without a fault the two are equal, because [`settle`] first removes every
//! liberty that would let them differ.

mod compare;
mod hide;
mod plan;
mod settle;
mod shadow;

use super::{Kind, OptionKind, Pass, PassOption};
use crate::driver::Context;
use crate::pipeline::Args;
use crate::{Error, Outcome};
use loopwright_ir::{Callable, Function, Globals, Module, Symbol, SymbolData, SymbolKind};

use plan::Loads;

pub(super) const PASSES: &[Pass] = &[Pass {
    name: "harden",
    summary: "compute each value twice and compare, against transient hardware faults",
    options: &[
        PassOption {
            name: "handler",
            kind: OptionKind::Text,
            help: "a `void NAME(void)` to call on a mismatch, before the trap",
        },
        PassOption {
            name: "loads",
            kind: OptionKind::Choice(&["none", "operands", "all"]),
            help: "which plain loads are repeated; by default the operands of computations",
        },
    ],
    kind: Kind::Declaring(declare_handler),
    run,
}];

fn run(cx: &mut Context<'_>) {
    let handler = cx.args.text("handler").and_then(|name| find(cx.globals, name));
    if handler == Some(cx.func.symbol()) {
        return cx.remark(Outcome::Missed, "this is the handler");
    }
    let loads = match cx.args.text("loads") {
        Some("none") => Loads::None,
        Some("all") => Loads::All,
        _ => Loads::Operands,
    };
    let graphs = cx.graphs();
    let plan = plan::plan(cx.func, cx.globals, &graphs.dom, loads);
    if plan.checks.is_empty() {
        return cx.remark(Outcome::Missed, "no computed value is stored, passed or branched on");
    }
    let (copies, checks) = (plan.copied.count_ones(..), plan.checks.len());
    cx.remark(Outcome::Applied, format_args!("checks: {checks}, values copied: {copies}"));
    let mut hider = hide::Hider::new(cx.globals);
    let shadows = shadow::add(cx.func, &mut hider, graphs.dom.preorder(), &plan);
    compare::insert(cx.func, &mut hider, &plan.checks, &shadows, handler);
}

/// Gives the handler a symbol, and keeps the inliner from dropping it as unused.
fn declare_handler(module: &mut Module, args: &Args) -> Result<(), Error> {
    let Some(name) = args.text("handler") else { return Ok(()) };
    let globals = &mut module.globals;
    let handler = find(globals, name)
        .unwrap_or_else(|| globals.declare(SymbolData::new(name, SymbolKind::Function(Callable::default()))));
    globals[handler].hidden_uses = true;
    let has_params = globals[handler].callable().is_some_and(|callable| !callable.params.is_empty());
    let has_signature = |func: &Function| !func.params(func.entry()).is_empty() || !func.returns().is_empty();
    if globals[handler].data().is_some() || has_params || module.function(name).is_some_and(has_signature) {
        return Err(Error::Handler { name: name.to_owned() });
    }
    Ok(())
}

fn find(globals: &Globals, name: &str) -> Option<Symbol> {
    globals.symbols().find(|(_, data)| data.name == name).map(|(symbol, _)| symbol)
}
