//! The machine and the code generator, described once for all cost models.
//!
//! This file holds what a caller can set, [`processors`] fills it in from a processor's name and features, and
//! [`costs`] and [`vectors`] derive what the passes ask. No pass tests [`Target::backend`] or [`Target::architecture`] itself.

mod costs;
mod processors;
mod vectors;

pub(crate) use vectors::VectorInst;
use vectors::VectorSet;

/// The code generator that gets our output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// It reduces strength and schedules by itself, and a vectorizer may run before it.
    #[default]
    Llvm,
    /// It has no loop passes of its own.
    Cranelift,
}

/// An instruction set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Architecture {
    /// 64-bit x86.
    #[default]
    X86_64,
    /// 32-bit x86.
    X86,
    /// 64-bit Arm.
    AArch64,
    /// 32-bit Arm and Thumb.
    Arm,
    /// RISC-V of either width.
    RiscV,
    /// PowerPC of either width.
    PowerPc,
    /// IBM Z.
    S390x,
    /// WebAssembly, which is compiled again for a machine that we do not know.
    Wasm,
    /// Any other, of which little is assumed.
    Other,
}

/// The machine, as the cost models see it. It decides what pays, and never what is legal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Target {
    /// The code generator.
    pub backend: Backend,
    /// The instruction set.
    pub architecture: Architecture,
    /// The integer registers that a loop can use.
    pub int_registers: u32,
    /// The floating-point registers, which also hold the vectors.
    pub float_registers: u32,
    /// The width of the vectors that the code generator uses, or 0 if there are none.
    pub vector_bits: u32,
    /// The instructions that the processor starts in a cycle.
    pub issue_width: u32,
    /// The bytes in a cache line.
    pub cache_line: u32,
    /// The bytes in the first-level data cache.
    pub l1_cache: u32,
    /// The bytes in the second-level cache.
    pub l2_cache: u32,
    /// The vector instructions, if they are ones whose costs we know.
    vector_set: Option<VectorSet>,
}

impl Target {
    /// A modest x86-64 machine behind this code generator.
    pub fn new(backend: Backend) -> Self {
        Self::for_cpu(backend, Architecture::X86_64, "", "")
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::new(Backend::default())
    }
}
