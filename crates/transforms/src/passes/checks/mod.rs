//! Taking checks out of loops.

use super::Pass;

pub(super) const PASSES: &[Pass] = &[];
