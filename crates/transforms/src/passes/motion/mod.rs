//! Moving code and memory traffic out of loops.

use super::Pass;

pub(super) const PASSES: &[Pass] = &[];
