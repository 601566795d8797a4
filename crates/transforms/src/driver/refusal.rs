//! What a pass says when it leaves a loop alone.

use super::LoopView;
use crate::Miss;
use loopwright_ir::Inst;
use loopwright_loops::Loop;
use std::fmt::Display;

/// Why `plan` leaves a loop alone. It prints as the text of the remark.
///
/// The methods are asked only when remarks are wanted, and right after `plan`, so they can search for what would
/// have been dear to collect.
pub(crate) trait Refusal: Display {
    /// The instructions that stand in the way, the one to point at first.
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst>;

    /// What the refusal means to the loop's author. By default, a reason that blames an instruction is an
    /// obstacle, and any other says that the pass has nothing to do here.
    fn assess(&self, view: &LoopView<'_>, lp: Loop) -> Assessment {
        if self.culprits(view, lp).is_empty() { Assessment::INAPPLICABLE } else { Assessment::BLOCKED }
    }
}

/// How much a refusal matters, and what could be done about it.
pub(crate) struct Assessment {
    pub miss: Miss,
    pub advice: Option<&'static str>,
    /// A more exact text than the reason's own.
    pub wording: Option<String>,
}

impl Assessment {
    /// The pass is not for such a loop. People see this only on request.
    pub const INAPPLICABLE: Self = Self { miss: Miss::Inapplicable, advice: None, wording: None };
    /// The change would not pay, or is not wanted.
    pub const DECLINED: Self = Self { miss: Miss::Declined, advice: None, wording: None };
    /// The change might well pay, and something stands in the way.
    pub const BLOCKED: Self = Self { miss: Miss::Blocked, advice: None, wording: None };

    /// An obstacle, and what the author could change: an imperative in the terms of the source, not of the IR.
    pub fn advising(advice: &'static str) -> Self {
        Self { miss: Miss::Blocked, advice: Some(advice), wording: None }
    }

    pub fn worded(self, wording: impl Display) -> Self {
        Self { wording: Some(wording.to_string()), ..self }
    }
}

/// Advice that several passes give.
pub(crate) mod advice {
    pub const CALL: &str = "let the callee be inlined, or move the call into a loop of its own";
    pub const OVERLAP: &str = "keep the value in a local variable while the loop runs, or promise that the pointers are apart, as with `restrict`";
    pub const RELOAD: &str = "if the call does not change the value, read it into a local variable or take a slice before the loop";
    pub const COUNT: &str = "loop over a range that is known before the loop starts, with no other way out";
    pub const BUDGET: &str = "move the loop into a function of its own, which is not inlined";
    pub const SIZE: &str = "split the loop, or move its rare cases into a function of their own";
}
