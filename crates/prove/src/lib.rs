//! Hands what Loopwright does to the Z3 solver, as SMT-LIB text. `cargo xtask prove` is the command.
//!
//! Invariants:
//! - What is proved is the output of the real passes and analyses. No rule of theirs is written down here.
//! - A formula admits every run of its function, and perhaps more. So "proved" is sure, and a solution counts as a
//!   refutation only if the formula is exact, or if the interpreter confirms it.
//! - Poison is modelled. Undef, the contents of memory and the objects of pointers are not.

mod accesses;
mod assumptions;
mod chains;
mod claims;
mod exposed;
mod induction;
mod ledger;
mod loops;
mod nests;
mod operations;
mod patterns;
mod probes;
mod rewrites;
mod run;
mod semantics;
mod smt;
mod sums;
mod table;
#[cfg(test)]
mod tests;

pub use ledger::{Ledger, Topic, Verdict};
pub use loops::{Subject, prove_loops};
pub use rewrites::prove_rewrites;
pub use smt::Solver;
pub use table::compare_tables;

use loopwright_ir::Module;
use loopwright_transforms::{Options, Report, optimize};

/// A module after a list of passes, which skip their profit tests.
fn transformed(module: &Module, passes: &str) -> Module {
    run_passes(module, passes, None).0
}

/// The same, but each loop still has the roles that the passes have given it. Only a snapshot keeps those.
fn transformed_with_roles(module: &Module, passes: &str) -> Module {
    let last = passes.rsplit(',').next().and_then(|pass| pass.split('<').next());
    let (mut module, report) = run_passes(module, passes, last);
    for snapshot in report.snapshots {
        let at = module.functions.iter().position(|func| func.name() == snapshot.name());
        module.functions[at.expect("no loop pass removes a function")] = snapshot;
    }
    module
}

fn run_passes(module: &Module, passes: &str, snapshot_after: Option<&str>) -> (Module, Report) {
    let (mut module, mut options) = (module.clone(), Options::default());
    (options.force, options.verify_each, options.snapshot_after) =
        (true, true, snapshot_after.map(str::to_owned));
    let pipeline = passes.parse().expect("the lists of this crate are pipelines");
    match optimize(&mut module, &pipeline, &options) {
        Ok(report) => (module, report),
        Err(error) => panic!("{error}, after {passes} in\n{module}"),
    }
}
