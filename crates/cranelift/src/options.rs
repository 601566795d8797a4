//! What the caller of [`optimize`](crate::optimize) decides and promises.

use crate::LinearMemory;
use cranelift_codegen::ir::{Endianness, FuncRef, Inst, TrapCode};
use cranelift_codegen::isa::TargetIsa;
use loopwright_transforms::{Architecture, Backend, Level, Pipeline, Target};

/// How to optimize, and the facts that CLIF cannot state. The default is `-O2` for this machine.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) pipeline: Pipeline,
    pub(crate) driver: loopwright_transforms::Options,
    pub(crate) endianness: Endianness,
    pub(crate) is_x86: bool,
    pub(crate) without_loops: bool,
    pub(crate) guards: Vec<TrapCode>,
    pub(crate) noalias: Vec<usize>,
    pub(crate) pure: Vec<FuncRef>,
    pub(crate) memories: Vec<LinearMemory>,
    pub(crate) checked: Vec<TrapCode>,
    pub(crate) polls: Option<Vec<Inst>>,
    pub(crate) budget: Option<usize>,
    pub(crate) may_recur: bool,
    /// Whether an exit that calls and returns looks like a failed check. In an outlined nest all exits do that.
    pub(crate) guesses_failures: bool,
    /// Whether a call may come before an access to a linear memory, and so move it.
    pub(crate) may_move_memories: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self::new(Level::default())
    }
}

impl Options {
    /// The standard pipeline of `level`, for this machine.
    pub fn new(level: Level) -> Self {
        Self::with_pipeline(Pipeline::standard(level, Backend::Cranelift))
    }

    /// A pipeline of the caller's choice, such as `"rotate,licm".parse()?`.
    pub fn with_pipeline(pipeline: Pipeline) -> Self {
        let mut driver = loopwright_transforms::Options::default();
        driver.target =
            Target::for_cpu(Backend::Cranelift, Architecture::from_triple(std::env::consts::ARCH), "", "");
        Self {
            pipeline,
            driver,
            endianness: if cfg!(target_endian = "big") { Endianness::Big } else { Endianness::Little },
            is_x86: false,
            without_loops: false,
            guards: Vec::new(),
            noalias: Vec::new(),
            pure: Vec::new(),
            memories: Vec::new(),
            checked: Vec::new(),
            polls: None,
            budget: None,
            may_recur: true,
            guesses_failures: true,
            may_move_memories: true,
        }
    }

    /// Takes the byte order, the registers and the vector instructions from `isa`. A cross compiler must call this.
    /// Without it, vectors use only what every processor of this machine's architecture has.
    #[must_use]
    pub fn isa(mut self, isa: &dyn TargetIsa) -> Self {
        self.endianness = isa.endianness();
        self.driver.target = target_of(isa);
        self.is_x86 = self.driver.target.architecture == Architecture::X86_64;
        self
    }

    /// Promises that a check with this trap code may fail earlier than written, and even where it would
    /// have passed, as a deoptimization may. Such checks are widened and leave their loops.
    #[must_use]
    pub fn guard(mut self, code: TrapCode) -> Self {
        self.guards.push(code);
        self
    }

    /// Promises what C's `restrict` does of the parameter at `index`: memory that is reached through it and
    /// written during the call is reached through nothing else.
    #[must_use]
    pub fn noalias(mut self, index: usize) -> Self {
        self.noalias.push(index);
        self
    }

    /// Promises that `callee` always returns, touches no memory, and has results that depend on its
    /// arguments alone. The promise is ignored at a call with a stack map.
    #[must_use]
    pub fn pure(mut self, callee: FuncRef) -> Self {
        self.pure.push(callee);
        self
    }

    /// Describes a linear memory, so that loops over it can get addresses that neither wrap nor trap. Only the nests
    /// that do are then changed, unless [`force`](Self::force) is set.
    #[must_use]
    pub fn memory(mut self, memory: LinearMemory) -> Self {
        self.memories.push(memory);
        self
    }

    /// Promises that checks protect each access with this trap code, so that none traps where it stands. Such an
    /// access then counts as `notrap`. The default memory flags have the code `HEAP_OUT_OF_BOUNDS`.
    #[must_use]
    pub fn checked(mut self, code: TrapCode) -> Self {
        self.checked.push(code);
        self
    }

    /// Promises that no loads but these wait for another thread or a signal handler. Without this, each load that
    /// looks like an interrupt poll is taken for one. `polls([])` says that there are none.
    #[must_use]
    pub fn polls(mut self, loads: impl IntoIterator<Item = Inst>) -> Self {
        self.polls.get_or_insert_default().extend(loads);
        self
    }

    /// The most loop iterations between two reads of a poll, those of inner loops included. The default is 2^22.
    #[must_use]
    pub fn poll_interval(mut self, iterations: u32) -> Self {
        self.driver.poll_interval = Some(iterations);
        self
    }

    /// Says that no call of the function leads back to it. Its frame may then take the buffers of a reordered nest, up to
    /// 48 KiB, as that of a function without calls may.
    #[must_use]
    pub fn not_recursive(mut self) -> Self {
        self.may_recur = false;
        self
    }

    /// Gives the passes at most this many instructions of a function. Of a larger one they get single nests, the
    /// deepest first, and the rest stays as it is. The outcome depends on the function alone, and never on a clock.
    #[must_use]
    pub fn budget(mut self, instructions: usize) -> Self {
        self.budget = Some(instructions);
        self
    }

    /// Fills [`Report::remarks`](crate::Report::remarks).
    #[must_use]
    pub fn remarks(mut self, wanted: bool) -> Self {
        self.driver.remarks = wanted;
        self
    }

    /// Skips the profit tests, and takes functions without loops too. Legality is still tested.
    #[must_use]
    pub fn force(mut self, wanted: bool) -> Self {
        (self.driver.force, self.without_loops) = (wanted, wanted);
        self
    }

    /// Verifies the input, the function after each pass, and the output.
    #[must_use]
    pub fn verify(mut self, wanted: bool) -> Self {
        self.driver.verify_each = wanted;
        self
    }

    /// The remaining settings of the pass driver, such as register counts and cache sizes.
    pub fn driver_mut(&mut self) -> &mut loopwright_transforms::Options {
        &mut self.driver
    }
}

/// The machine that `isa` generates code for.
pub(crate) fn target_of(isa: &dyn TargetIsa) -> Target {
    let has =
        |name: &str| isa.isa_flags().iter().any(|flag| flag.name == name && flag.as_bool() == Some(true));
    let features = if ["has_ssse3", "has_sse41", "has_sse42"].into_iter().all(has) { "+sse4.2" } else { "" };
    Target::for_cpu(Backend::Cranelift, Architecture::from_triple(&isa.triple().to_string()), "", features)
}
