//! The standard pipelines.

use crate::Level::{O1, O2, O3};
use crate::{Backend, Level};

const ANY: Option<Backend> = None;

/// Each pass, the lowest level that runs it, and the only back end that needs it.
const STANDARD: &[(&str, Level, Option<Backend>)] = &[
    // Into SSA, with calls out of the way.
    ("loop-simplify", O1, ANY),
    // Canonical loops: rotate, licm, indvars.
    ("lcssa", O2, ANY),
    // Checks and invariant branches leave: predicate, rce, unswitch, peel.
    ("lcssa", O3, ANY),
    // Nests are reordered.
    // Unrolling, and what is left for the back end.
];

pub(super) fn standard(level: Level, backend: Backend) -> impl Iterator<Item = &'static str> {
    let wanted = move |&&(_, from, only): &&(_, Level, Option<Backend>)| {
        level >= from && only.is_none_or(|b| b == backend)
    };
    STANDARD.iter().filter(wanted).map(|&(pass, ..)| pass)
}
