//! What the cost models ask of the machine, each with the reason for its value.
//!
//! Bounds on our own effort are not here: they say nothing of a machine, and stand beside the work they bound.

use super::{Backend, Target};
use crate::Level;
use loopwright_ir::BinOp;

/// What the code generator does after us.
impl Target {
    /// Whether a loop vectorizer runs after us, which a transform could spoil a loop for.
    pub(crate) fn vectorizer_follows(&self) -> bool {
        self.backend == Backend::Llvm && self.vector_bits > 0
    }

    /// Whether the code generator turns multiplied indices into running pointers by itself.
    pub(crate) fn reduces_strength(&self) -> bool {
        self.backend == Backend::Llvm
    }

    /// The cost to which partial unrolling may grow a loop. Below `-O3` only small bodies are worth it, in
    /// which the step and the test are a large part. Where no later pass tightens those, they weigh double.
    pub(crate) fn unrolled_cost(&self, level: Level) -> usize {
        match level {
            Level::O3 => 96,
            _ if self.reduces_strength() => 24,
            _ => 48,
        }
    }

    /// The cost to which complete unrolling may grow a loop. It is larger than for partial unrolling, since
    /// the counter becomes a constant in each copy, and later passes fold much of what is counted here.
    pub(crate) fn fully_unrolled_cost(&self, level: Level) -> usize {
        if level >= Level::O3 { 200 } else { 48 }
    }

    /// The most that a jammed inner loop may cost, so that it still runs from the cache of decoded instructions.
    pub(crate) fn jammed_cost(&self) -> usize {
        200
    }
}

/// Registers and addresses.
impl Target {
    /// The registers of each class that any loop needs: for its counter, its bound and a passing value.
    pub(crate) fn reserved_registers(&self) -> usize {
        3
    }

    /// The accumulators that a loop may get beyond its own: a quarter of the registers, which leaves the rest
    /// for the operands of the unrolled copies.
    pub(crate) fn extra_accumulators(&self) -> usize {
        self.float_registers as usize / 4
    }

    /// The loaded values that may be carried into later iterations. Each takes a register throughout the
    /// loop, so they get half of those that the counter and its bound leave.
    pub(crate) fn carried_values(&self) -> usize {
        self.int_registers.saturating_sub(2) as usize / 2
    }

    /// Addresses this close are one pointer and a displacement. x86 encodes that in the access, and
    /// elsewhere it costs at most an addition, which is cheaper than the register for a second pointer.
    pub(crate) fn max_displacement(&self) -> u128 {
        1 << 20
    }
}

/// Time, on a processor that runs instructions out of order.
impl Target {
    /// The cycles until the result of an operation can be used. A minimum is a comparison and a move.
    pub(crate) fn latency(&self, op: BinOp) -> usize {
        match op {
            _ if op.is_float() => 4,
            BinOp::Mul => 3,
            BinOp::UMin | BinOp::UMax | BinOp::SMin | BinOp::SMax => 2,
            _ => 1,
        }
    }

    /// The independent chains of floating-point operations that keep two pipelines busy.
    pub(crate) fn independent_chains(&self) -> usize {
        2 * self.latency(BinOp::FAdd)
    }

    /// What a call adds to the time of an iteration, in instructions: saved registers and a short callee.
    pub(crate) fn call_time(&self) -> usize {
        40
    }

    /// The iterations of a filling or copying loop that cost as much as a call to the C library.
    pub(crate) fn library_call_trips(&self) -> u128 {
        8
    }

    /// An inner loop with fewer back edges does not repay its set-up, and stays within a line of doubles.
    pub(crate) fn min_inner_backedges(&self) -> u128 {
        7
    }

    /// The cost that may be executed needlessly, and the selects that may be added, to save a branch. Together
    /// they take about a cycle, which a branch that is mispredicted once in twenty times costs too.
    pub(crate) fn speculation(&self) -> (usize, usize) {
        (4, 2)
    }

    /// A branch that goes one way this many times as often as the other is predicted, and beats a select.
    pub(crate) fn predictable_ratio(&self) -> u64 {
        50
    }
}

/// Caches.
impl Target {
    /// The bytes of cache that a tile can count on. Lines that lie a large stride apart fall into few sets, so
    /// they can use only a part of it.
    pub(crate) fn tile_cache(&self, is_strided: bool) -> u32 {
        if is_strided { self.l2_cache / 8 } else { self.l2_cache }
    }

    /// The elements in one row of a tile, so that this many rows of doubles fill half the first-level cache.
    pub(crate) fn tile_row(&self, rows: u64) -> u64 {
        u64::from(self.l1_cache) / 2 / 8 / rows
    }
}
