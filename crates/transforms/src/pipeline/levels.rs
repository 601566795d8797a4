//! The standard pipelines.

use crate::Level::{O1, O2, O3};
use crate::{Level, Target};

/// What comes after the passes.
#[derive(Clone, Copy)]
pub(super) struct Sequel {
    pub target: Target,
    /// Whether all of LLVM's optimizer runs, and not just a code generator.
    pub optimizes: bool,
}

/// Whether a pass is needed.
type Need = fn(Sequel) -> bool;

const ANY: Need = |_| true;
/// LLVM has such a pass, and no pass of ours builds on this run. It would only hide the loop from LLVM's vectorizer.
const ALONE: Need = |sequel| !sequel.optimizes;
const RUNTIMES: Need = |sequel| sequel.target.serves_runtimes();

/// Each pass, the lowest level that runs it, and when it is needed.
const STANDARD: &[(&str, Level, Need)] = &[
    // Into SSA, with calls out of the way.
    ("mem2reg", O1, ANY),
    ("simplify", O1, ANY),
    ("inline", O2, ANY),
    ("mem2reg", O2, ANY),
    ("simplify", O3, ANY),
    ("gvn", O1, ANY),
    ("simplify", O1, ANY),
    // Canonical loops. Hoisting first keeps headers small enough to rotate. The loads of the body wait, because
    // after rotation they are certain to run, and keep their type tags.
    ("licm<no-speculate>", O3, |sequel| !sequel.target.serves_runtimes()),
    ("licm<no-speculate>", O2, RUNTIMES),
    // A poll in a header would keep the loop from being rotated, or be copied by it.
    ("fast-copy", O2, RUNTIMES),
    ("simplify", O2, RUNTIMES),
    ("reloads", O2, |sequel| !sequel.target.serves_runtimes()),
    ("inclusive", O2, |sequel| !sequel.target.serves_runtimes()),
    ("rotate", O1, ANY),
    ("simplify", O1, ANY),
    ("licm", O1, ANY),
    ("unswitch<no-nontrivial>", O1, ANY),
    ("indvars<no-exit-tests>", O2, ANY),
    ("loop-delete", O1, ANY),
    ("unroll<full;no-long-rows>", O2, ANY),
    ("mem2reg", O2, ANY),
    ("gvn", O2, ANY),
    ("simplify", O1, ANY),
    // Checks and invariant branches leave the loops. Those on the lengths of rows can leave a nest only as a whole.
    ("schedule<checked>", O3, ANY),
    ("predicate", O2, ANY),
    ("rce", O2, ANY),
    ("simplify", O2, ANY),
    ("licm", O2, ANY),
    // Nests are reordered before unswitching and peeling make several of each.
    ("unswitch<no-nontrivial>", O3, ANY),
    ("gvn", O3, ANY),
    ("schedule", O3, ANY),
    ("licm", O3, ANY),
    ("unswitch", O2, ALONE),
    ("peel", O2, ANY),
    ("gvn", O3, ANY),
    ("simplify", O2, ANY),
    ("licm", O2, ALONE),
    ("carry-loads", O3, ANY),
    ("gvn", O3, ALONE),
    ("simplify", O3, ALONE),
    ("licm", O3, ALONE),
    // Library calls, vectors, unrolling, and what the back end cannot do itself.
    ("idioms", O2, ALONE),
    ("indvars", O3, ALONE),
    ("loop-delete", O3, ALONE),
    ("vectorize", O2, |sequel| sequel.target.needs_vectorizing()),
    ("unroll", O2, ALONE),
    ("unroll<fast-versions>", O2, |sequel| sequel.optimizes),
    ("gvn", O3, |sequel| sequel.target.reduces_strength() && !sequel.optimizes),
    ("gvn", O2, |sequel| !sequel.target.reduces_strength()),
    ("strength-reduce", O2, |sequel| !sequel.target.reduces_strength()),
    ("simplify", O2, ANY),
];

pub(super) fn standard(level: Level, sequel: Sequel) -> impl Iterator<Item = &'static str> {
    let wanted = STANDARD.iter().filter(move |&&(_, from, is_needed)| level >= from && is_needed(sequel));
    wanted.map(|&(pass, ..)| pass)
}
