//! Hands what Loopwright does to the Z3 solver, as SMT-LIB text. `cargo xtask prove` is the command.
//!
//! Invariants:
//! - What is proved is the output of the real passes and analyses. No rule of theirs is written down here.
//! - A formula admits every run of its function, and perhaps more. So "proved" is sure, and a solution counts as a
//!   refutation only if the formula is exact, or if the interpreter confirms it.
//! - Poison is modelled. Undef, the contents of memory and the objects of pointers are not.

mod accesses;
mod chains;
mod claims;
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
mod table;
#[cfg(test)]
mod tests;

pub use ledger::{Ledger, Topic, Verdict};
pub use loops::{Subject, prove_loops};
pub use rewrites::prove_rewrites;
pub use smt::Solver;
pub use table::compare_tables;

use loopwright_ir::Module;
use loopwright_transforms::{Options, optimize};

/// A module after a list of passes, which skip their profit tests.
fn transformed(module: &Module, passes: &str) -> Module {
    let (mut module, mut options) = (module.clone(), Options::default());
    (options.force, options.verify_each) = (true, true);
    let pipeline = passes.parse().expect("the lists of this crate are pipelines");
    if let Err(error) = optimize(&mut module, &pipeline, &options) {
        panic!("{error}, after {passes} in\n{module}");
    }
    module
}
