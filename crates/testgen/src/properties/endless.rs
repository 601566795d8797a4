//! Proves that a run never ends, by seeing it come back to a state that it was in.

use loopwright_interp::{Datum, Frame, Observer};
use loopwright_ir::{Block, Edge, Inst, Module, Op, Traits, Value};

/// Runs of fewer blocks are not looked at.
const FIRST_SNAPSHOT: u64 = 1024;

/// Brent's method: each state is compared with a snapshot that is renewed at every power of two.
#[derive(Default)]
pub(super) struct CycleFinder {
    blocks: u64,
    /// Dropped at the next side effect or call, so that one frame is all of the state.
    snapshot: Option<(Block, Vec<Datum>)>,
    has_cycled: bool,
    may_fail_early: bool,
}

impl CycleFinder {
    /// Whether the run is endless, and an optimized `module` must be so too.
    pub fn must_stay_endless(&self, module: &Module) -> bool {
        let promises_progress = module.functions.iter().any(|func| {
            module.globals.traits(func).contains(Traits::MUST_PROGRESS)
                || func.blocks().any(|block| func.loop_hints(block).must_progress)
        });
        self.has_cycled && !self.may_fail_early && !promises_progress
    }
}

impl Observer for CycleFinder {
    fn enter(&mut self, frame: Frame<'_>, block: Block, _: Option<Edge>) {
        let values = || (0..frame.func().value_bound()).map(|index| frame.value(Value::new(index)));
        if let Some((at, old)) = self.snapshot.as_ref().filter(|_| !self.has_cycled) {
            self.has_cycled = *at == block && values().eq(old.iter().copied());
        }
        self.blocks += 1;
        if self.blocks >= FIRST_SNAPSHOT && self.blocks.is_power_of_two() {
            self.snapshot = Some((block, values().collect()));
        }
    }

    fn before(&mut self, frame: Frame<'_>, inst: Inst) {
        let (func, op) = (frame.func(), frame.func().op(inst));
        self.snapshot.take_if(|_| func.effects(inst).has_side_effects() || op.is_call() || op == Op::Return);
        self.may_fail_early |= matches!(op, Op::Guard(_) | Op::WidenableCondition);
    }
}
