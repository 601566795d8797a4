//! What can go wrong.

use cranelift_codegen::ir::{Function, InstructionData, Opcode, TrapCode};
use cranelift_codegen::print_errors::pretty_verifier_error;
use cranelift_codegen::settings::{self, Flags};
use cranelift_codegen::verifier::VerifierErrors;
use std::borrow::Cow;

/// Why a function was left as it was, or a program was not compiled.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not CLIF, or Cranelift's verifier rejects it.
    #[error("{message}")]
    #[non_exhaustive]
    Invalid {
        /// What is wrong.
        message: String,
        /// The byte offset of the line in the text, if there is a text.
        offset: Option<usize>,
    },
    /// Cranelift has no way to express something.
    #[error("cannot compile @{symbol}: {what} is not supported")]
    #[non_exhaustive]
    Unsupported {
        /// The function or variable.
        symbol: String,
        /// What stands in the way.
        what: String,
        /// The byte offset of the instruction in the text that it was read from.
        offset: Option<usize>,
    },
    /// Cranelift has no way to express something that concerns a whole module.
    #[error("cannot compile the module: {what} is not supported")]
    #[non_exhaustive]
    UnsupportedModule {
        /// What stands in the way.
        what: String,
        /// Its byte offset in the text that the module was read from.
        offset: usize,
    },
    /// Neither the program nor this process defines the symbol.
    #[error("@{0} is not defined")]
    Undefined(String),
    /// A call from outside does not fit the function's signature.
    #[error("@{function} takes {expected} arguments, not {given}")]
    #[non_exhaustive]
    Arguments {
        /// The function.
        function: String,
        /// The number of its parameters.
        expected: usize,
        /// The number of arguments.
        given: usize,
    },
    /// Cranelift's linker failed, or it has no back end for this machine.
    #[error("Cranelift failed: {0}")]
    Backend(String),
    /// We produced a function that Cranelift's verifier rejects, which is a bug in Loopwright.
    #[error("internal error: the result is invalid CLIF: {0}")]
    Broken(String),
    /// A pass failed.
    #[error(transparent)]
    Pass(#[from] loopwright_transforms::Error),
}

impl Error {
    /// The byte offset in the input's text that the error is about.
    pub fn offset(&self) -> Option<usize> {
        match *self {
            Self::Invalid { offset, .. } | Self::Unsupported { offset, .. } => offset,
            Self::UnsupportedModule { offset, .. } => Some(offset),
            _ => None,
        }
    }
}

/// The name of something that cannot be lowered. The lowering adds the place.
#[derive(Debug)]
pub(crate) struct Refusal(pub String);

pub(crate) fn refuse<T>(what: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(what.into()))
}

/// Runs `work`, in which Cranelift may panic on the input. The panic hook stays silent about that, and about
/// nothing else, since the caller reports an error.
#[cfg(any(feature = "reader", feature = "jit", feature = "object"))]
pub(crate) fn unless_panicking<T>(work: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static IS_EXPECTED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    static SILENCE: std::sync::Once = std::sync::Once::new();
    if cfg!(panic = "unwind") && !std::thread::panicking() {
        SILENCE.call_once(|| {
            let earlier = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                if !IS_EXPECTED.get() {
                    earlier(panic);
                }
            }));
        });
    }
    IS_EXPECTED.set(true);
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    IS_EXPECTED.set(false);
    outcome.ok()
}

/// Runs the checks of Cranelift's verifier that need no target.
pub(crate) fn verify(func: &Function) -> Result<(), VerifierErrors> {
    // Without a target it gives up at the instructions for special registers, so it sees stand-ins.
    let mut checked = Cow::Borrowed(func);
    for inst in func.layout.blocks().flat_map(|block| func.layout.block_insts(block)) {
        let stand_in = match func.dfg.insts[inst] {
            InstructionData::NullAry {
                opcode: Opcode::GetPinnedReg | Opcode::GetFramePointer | Opcode::GetReturnAddress,
            } => InstructionData::UnaryImm { opcode: Opcode::Iconst, imm: 0.into() },
            InstructionData::Unary { opcode: Opcode::SetPinnedReg, arg } => {
                InstructionData::CondTrap { opcode: Opcode::Trapnz, arg, code: TrapCode::STACK_OVERFLOW }
            }
            _ => continue,
        };
        checked.to_mut().dfg.insts[inst] = stand_in;
    }
    cranelift_codegen::verify_function(&checked, &Flags::new(settings::builder()))
}

pub(crate) fn verify_output(func: &Function) -> Result<(), Error> {
    verify(func).map_err(|errors| Error::Broken(pretty_verifier_error(func, None, errors)))
}
