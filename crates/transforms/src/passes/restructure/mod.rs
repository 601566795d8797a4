//! Passes that copy a loop or a part of it.

use super::Pass;

pub(super) const PASSES: &[Pass] = &[];
