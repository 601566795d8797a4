//! What the caller decides about a run, apart from the list of passes.

/// How hard to optimize.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Level {
    /// No passes.
    O0,
    /// Clean-up, rotation and hoisting, with hardly any growth.
    O1,
    /// Also inlining, check removal, unswitching and unrolling.
    #[default]
    O2,
    /// Also the nest transforms, and larger budgets.
    O3,
}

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

/// The machine, as the cost models see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Target {
    /// The code generator.
    pub backend: Backend,
    /// The integer registers that a loop can use.
    pub int_registers: u32,
    /// The floating-point registers.
    pub float_registers: u32,
    /// The bytes in a cache line.
    pub cache_line: u32,
    /// The bytes in the first-level data cache.
    pub l1_cache: u32,
    /// The bytes in the second-level cache.
    pub l2_cache: u32,
}

impl Target {
    /// A modest x86-64 machine behind this code generator.
    pub fn new(backend: Backend) -> Self {
        Self {
            backend,
            int_registers: 14,
            float_registers: 16,
            cache_line: 64,
            l1_cache: 32 << 10,
            l2_cache: 512 << 10,
        }
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::new(Backend::default())
    }
}

/// How to run a pipeline.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The machine to optimize for.
    pub target: Target,
    /// Skip the profit tests; never the legality tests or the growth budget.
    pub force: bool,
    /// Verify a function after each pass that changed it.
    pub verify_each: bool,
    /// Fill [`Report::remarks`](crate::Report::remarks).
    pub remarks: bool,
    /// Fill [`Report::costs`](crate::Report::costs).
    pub time_passes: bool,
    /// Take only this many steps, on one thread. A step is one application of a loop pass to a loop, or one
    /// run of another pass on a function.
    pub bisect_limit: Option<u64>,
    /// Keep a copy of each function after each run of the pass of this name.
    pub snapshot_after: Option<String>,
}
