//! What the caller decides about a run, apart from the list of passes.

use crate::Target;
use std::collections::{BTreeMap, BTreeSet};

/// How hard to optimize.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Level {
    /// No passes.
    O0,
    /// Clean-up, rotation and hoisting, with hardly any growth.
    O1,
    /// Also inlining, check removal, unswitching and unrolling.
    #[default]
    O2,
    /// Also the nest transforms, and larger budgets.
    O3,
}

/// How to run a pipeline.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The machine to optimize for. If it has the default back end, that of a
    /// [standard pipeline](crate::Pipeline::standard) takes its place.
    pub target: Target,
    /// The machine for the functions of these names, such as those that are compiled with further features.
    pub function_targets: BTreeMap<String, Target>,
    /// The names of functions to leave as they are. They are not inlined either.
    pub skip_functions: BTreeSet<String>,
    /// Skip the profit tests; never the legality tests or the growth budget.
    pub force: bool,
    /// Verify a function after each pass that changed it.
    pub verify_each: bool,
    /// Fill [`Report::remarks`](crate::Report::remarks).
    pub remarks: bool,
    /// Fill [`Report::costs`](crate::Report::costs).
    pub time_passes: bool,
    /// Take only this many steps, on one thread. A step is one application of a loop pass to a loop, or one
    /// run of another pass on a function.
    pub bisect_limit: Option<u64>,
    /// For input that has been optimized once, and gains only through the pass of this name. Later loop passes skip
    /// a function in which that improves no loop, and all the cold originals.
    pub decisive_pass: Option<&'static str>,
    /// The most loop iterations between two reads of an interrupt poll. The default is 2^22.
    pub poll_interval: Option<u32>,
    /// Keep a copy of each function after each run of the pass of this name.
    pub snapshot_after: Option<String>,
}
