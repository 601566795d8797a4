//! Hardening against transient hardware faults.

use super::Pass;

pub(super) const PASSES: &[Pass] = &[];
