//! What the cost models ask of the machine, each with the reason for its value.
//!
//! Bounds on our own effort are not here: they say nothing of a machine, and stand beside the work they bound.

use super::{Architecture, Backend, Target};
use crate::Level;
use loopwright_ir::{BinOp, Op, UnOp};

/// What the code generator does after us.
impl Target {
    /// Whether a loop vectorizer runs after us, which a transform could spoil a loop for.
    pub(crate) fn vectorizer_follows(&self) -> bool {
        self.backend == Backend::Llvm && self.vector_bits > 0
    }

    /// Whether it can store lanes to addresses of their own. On x86 that came together with 32 registers.
    pub(crate) fn has_scatters(&self) -> bool {
        self.architecture == Architecture::X86_64 && self.float_registers > 16
    }

    /// Whether a vector of elements of this size is had sooner by shifting two neighbours than by a load. One that is as
    /// wide as a cache line straddles two, and AVX-512 shifts words and double words in one instruction.
    pub(crate) fn shifts_lanes_for_less(&self, element_bytes: u32) -> bool {
        self.vector_bits >= 8 * self.cache_line && matches!(element_bytes, 4 | 8)
    }

    /// Whether a function can take stack for a while, and give it back.
    pub(crate) fn has_dynamic_stack(&self) -> bool {
        self.backend == Backend::Llvm && !matches!(self.architecture, Architecture::Other)
    }

    /// Whether the code generator turns multiplied indices into running pointers by itself.
    pub(crate) fn reduces_strength(&self) -> bool {
        self.backend == Backend::Llvm
    }

    /// Whether the code may come from a Wasm runtime or a JIT, with trapping accesses, polls and fuel.
    pub(crate) fn serves_runtimes(&self) -> bool {
        self.backend == Backend::Cranelift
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

    /// The same for any operation. A call is taken for a short function of the mathematical library.
    pub(crate) fn op_latency(&self, op: Op) -> f64 {
        match op {
            _ if self.is_slow(op) => 3.0 * self.issue_time(op, true),
            Op::Binary(kind) => self.latency(kind) as f64,
            Op::MulAdd | Op::FCmp(_) => self.latency(BinOp::FMul) as f64,
            _ => 1.0,
        }
    }

    /// Whether an operation blocks its unit for several cycles, so that it should not run twice or for nothing.
    pub(crate) fn is_slow(&self, op: Op) -> bool {
        self.issue_time(op, true) > 1.0
    }

    /// The cycles between two independent operations of one kind. Two to four units take floats and vectors, and
    /// three take integers. A divider is pipelined only in part.
    pub(crate) fn issue_time(&self, op: Op, is_float_unit: bool) -> f64 {
        match op {
            Op::Call(_) | Op::Binary(BinOp::FRem) => 15.0,
            Op::Binary(kind) if kind.is_division() => 6.0,
            Op::Binary(BinOp::FDiv) | Op::Unary(UnOp::Sqrt) => 4.5,
            Op::MulAdd => 0.5,
            _ if is_float_unit => 0.35,
            _ => 0.33,
        }
    }

    /// The cycles for moving one element into or out of a lane, for which there are one or two units.
    pub(crate) fn shuffle_time(&self) -> f64 {
        0.75
    }

    /// The accesses that a vector takes at an address that is aligned only for its elements: two where it crosses a line.
    pub(crate) fn unaligned_accesses(&self) -> f64 {
        1.0 + f64::from(self.vector_bits / 8) / f64::from(self.cache_line.max(1))
    }

    /// The most instructions of a loop with jammed copies, so that it still runs from the cache of decoded ones.
    pub(crate) fn jammed_cost(&self) -> f64 {
        200.0
    }

    /// The instructions that a loop gets through in a cycle. The full width is seldom reached.
    pub(crate) fn sustained_issue(&self) -> f64 {
        f64::from(self.issue_width.clamp(1, 4))
    }

    /// The cycles until a load gets what was just stored.
    pub(crate) fn forwarding_latency(&self) -> f64 {
        6.0
    }

    /// The cycles for the bounds and addresses of an inner loop, and for its exit, which is often mispredicted.
    pub(crate) fn loop_entry_time(&self) -> f64 {
        20.0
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

    /// The side of the smallest triangle that gains by blocks. In a smaller one, most iterations lie along the ragged edge.
    pub(crate) fn min_blocked_triangle(&self) -> u32 {
        48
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

    /// The bytes of cache that a byte of a working set takes, if that lies in runs of so many lines. Other data need room
    /// too, and single lines that lie a large stride apart crowd into few sets.
    pub(crate) fn cache_share(&self, run: f64) -> f64 {
        if run < 2.0 { 4.0 } else { 1.25 }
    }

    /// The cycles that a line adds if it misses the cache of this `level`, counted from 0. Misses overlap, and more so
    /// once a prefetcher has picked up their `run`, which takes it about eight lines. A written line must go back too.
    pub(crate) fn miss_time(&self, level: usize, run: f64, is_written: bool) -> f64 {
        let (streamed, single) = if level == 0 { (2.0, 7.0) } else { (6.0, 20.0) };
        (streamed + (single - streamed) * (8.0 / run).min(1.0)) * if is_written { 1.5 } else { 1.0 }
    }

    /// The bytes of the last level of cache that one program can count on. Nothing tells us its size, and it is
    /// commonly 8 to 64 times the second.
    pub(crate) fn last_cache(&self) -> u64 {
        16 * u64::from(self.l2_cache)
    }

    /// The rows that a loop can walk side by side. More defeat the prefetcher, and evict each other.
    pub(crate) fn streams(&self) -> f64 {
        10.0
    }

    /// A panel takes half the first-level cache, and leaves the rest to what streams past it. More than 16 KiB is too
    /// much to ask of the stack.
    pub(crate) fn panel_bytes(&self) -> u32 {
        (self.l1_cache / 2).min(16 << 10)
    }
}
