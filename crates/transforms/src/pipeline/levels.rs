//! The standard pipelines.

use crate::Level::{O1, O2, O3};
use crate::{Level, Target};

/// Whether a target needs a pass.
type Need = fn(&Target) -> bool;

const ANY: Need = |_| true;

/// Each pass, the lowest level that runs it, and the targets that need it.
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
    ("licm<no-speculate>", O3, |target| !target.serves_runtimes()),
    ("licm<no-speculate>", O2, Target::serves_runtimes),
    // A poll in a header would keep the loop from being rotated, or be copied by it.
    ("fast-copy", O2, Target::serves_runtimes),
    ("simplify", O2, Target::serves_runtimes),
    ("rotate", O1, ANY),
    ("simplify", O1, ANY),
    ("licm", O1, ANY),
    ("unswitch<no-nontrivial>", O1, ANY),
    ("indvars<no-exit-tests>", O2, ANY),
    ("loop-delete", O1, ANY),
    ("unroll<full>", O2, ANY),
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
    ("unswitch", O2, ANY),
    ("peel", O2, ANY),
    ("gvn", O3, ANY),
    ("simplify", O2, ANY),
    ("licm", O2, ANY),
    ("carry-loads", O3, ANY),
    ("gvn", O3, ANY),
    ("simplify", O3, ANY),
    ("licm", O3, ANY),
    // Library calls, vectors, unrolling, and what the back end cannot do itself.
    ("idioms", O2, ANY),
    ("indvars", O3, ANY),
    ("loop-delete", O3, ANY),
    ("vectorize", O2, Target::needs_vectorizing),
    ("unroll", O2, ANY),
    ("gvn", O3, Target::reduces_strength),
    ("gvn", O2, |target| !target.reduces_strength()),
    ("strength-reduce", O2, |target| !target.reduces_strength()),
    ("simplify", O2, ANY),
];

pub(super) fn standard(level: Level, target: Target) -> impl Iterator<Item = &'static str> {
    let wanted = STANDARD.iter().filter(move |&&(_, from, is_needed)| level >= from && is_needed(&target));
    wanted.map(|&(pass, ..)| pass)
}
