//! One moment of a run, as scalar evolution reads it.

use loopwright_interp::Frame;
use loopwright_ir::{Block, Int, Symbol, Value};
use loopwright_loops::{Loop, LoopForest};
use loopwright_scev::{Assumption, Environment, Expr, Scev};

#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub scev: &'a Scev<'a>,
    pub loops: &'a LoopForest<Block>,
    pub frame: Frame<'a>,
    pub iterations: &'a [u128],
}

impl Moment<'_> {
    /// The integer or the address that `value` is, unless it is poison.
    pub fn observed(self, value: Value) -> Option<Int> {
        let func = self.frame.func();
        Some(Int::new(func.ty(value).bits(func.pointer_bits())?, self.frame.value(value).bits()?))
    }

    /// The value of `expr`, unless it is poison.
    pub fn evaluate(self, expr: Expr) -> Option<Int> {
        self.scev.evaluate(expr, &self)
    }

    /// Whether the assumptions are all true.
    pub fn satisfies(self, assumptions: &[Assumption]) -> bool {
        assumptions.iter().all(|assumption| self.scev.is_met(assumption, &self) == Some(true))
    }
}

impl Environment for Moment<'_> {
    fn value(&self, value: Value) -> Option<u128> {
        // Undef is no poison: the interpreter computes with it as zero.
        let datum = self.frame.value(value);
        datum.bits().or((!datum.is_poison()).then_some(0))
    }

    fn symbol(&self, symbol: Symbol) -> Option<u128> {
        self.frame.address(symbol).bits()
    }

    fn iteration(&self, lp: Loop) -> Option<u64> {
        self.iterations[lp.index()].try_into().ok()
    }
}
