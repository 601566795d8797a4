//! The ways in which a run ends without returning.

use crate::Datum;

/// Why a run ended without returning.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Stop {
    /// The program did something undefined.
    #[error("undefined behaviour: {0}")]
    Undefined(#[from] Undefined),
    /// The program trapped.
    #[error("{0}")]
    Trap(#[from] Trap),
    /// A guard with this code and these state operands failed.
    #[error("guard {0} failed")]
    Guard(u32, Vec<Datum>),
    /// An exception left the outermost function.
    #[error("an exception was not caught")]
    Unwind(Datum),
    /// The program asked to end with this status.
    #[error("exit with status {0}")]
    Exit(i32),
    /// The program called `abort`.
    #[error("abort was called")]
    Abort,
    /// [`Settings::steps`](crate::Settings::steps) instructions have run.
    #[error("the step limit was reached")]
    StepLimit,
    /// The program needs more than [`Settings::memory`](crate::Settings::memory) bytes, stack included.
    #[error("the memory limit was reached")]
    MemoryLimit,
    /// The program needs this, which neither the interpreter nor the host can do.
    #[error("the interpreter cannot run {0}")]
    Unsupported(String),
    /// The program's output could not be written.
    #[error("cannot write the program's output: {0}")]
    Output(std::io::ErrorKind),
}

impl Stop {
    pub(crate) fn unknown_value() -> Self {
        Self::Unsupported("an operation on a constant or an initializer that the IR does not model".into())
    }
}

/// A stop that is part of the program's meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Trap {
    /// `trap` or `trap_if` with this code.
    #[error("trap {0}")]
    Code(u32),
    /// A division with the flag `traps`.
    #[error("trap in a division")]
    Division,
    /// An access with the flag `traps`.
    #[error("trap in a memory access")]
    Access,
}

/// A kind of undefined behaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Undefined {
    /// Poison or undef was branched on, used as an address, or passed where it must not be.
    #[error("poison or undef is used where a definite value is needed")]
    Poison,
    /// A division by zero, or of the least number by -1.
    #[error("a division has no result")]
    Division,
    /// An access outside the object that the pointer belongs to.
    #[error("an access is out of bounds")]
    OutOfBounds,
    /// An access to an object that is freed or outside its lifetime.
    #[error("an object is used outside its lifetime")]
    Dead,
    /// An access with less than its promised alignment.
    #[error("an access is misaligned")]
    Misaligned,
    /// A store to a constant.
    #[error("a constant is written")]
    ReadOnly,
    /// A `memcpy` between ranges that overlap in part.
    #[error("the ranges of a memcpy overlap")]
    Overlap,
    /// `free` of something that is no allocation.
    #[error("what is freed is not an allocation")]
    BadFree,
    /// A call to something that is no function, or with the wrong types.
    #[error("a call does not fit its callee")]
    BadCall,
    /// `unreachable` was reached, or a call returned that promised not to.
    #[error("unreachable code is reached")]
    Unreachable,
    /// An `assume` of false.
    #[error("an assumption is false")]
    Assumption,
}
