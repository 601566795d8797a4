//! Passes on induction variables.

use super::Pass;

pub(super) const PASSES: &[Pass] = &[];
