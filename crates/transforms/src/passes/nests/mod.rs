//! Reordering loop nests.

use super::Pass;

pub(super) const PASSES: &[Pass] = &[];
