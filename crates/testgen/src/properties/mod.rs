//! What must hold of every case.

mod analyses;
mod endless;
#[cfg(feature = "native")]
mod native;
mod parsers;
pub(crate) mod passes;
mod scopes;
#[cfg(feature = "native")]
mod sealed;

pub use parsers::{check_parsers, damage};

use crate::{Case, Tally};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Something that must hold of every [`Case`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Property {
    /// After the case's passes the module verifies, has the promised loop form, survives printing and parsing,
    /// behaves as it did, and keeps the promises of its alias scopes.
    Passes,
    /// Every expression, range, count, no-wrap proof, alias answer and dependence agrees with the runs.
    Analyses,
    /// Machine code from Cranelift does what the interpreter does, before and after the case's passes. A run is
    /// inconclusive unless it is defined and has only one possible outcome.
    #[cfg(feature = "native")]
    Native,
}

/// How a property was broken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Failure {
    /// The sort of fault, which shrinking keeps.
    pub kind: FailureKind,
    /// The details.
    pub message: String,
}

/// A sort of [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FailureKind {
    /// Loopwright panicked.
    Panic,
    /// A pass left IR that does not verify, or loops that are not in the promised form.
    InvalidIr,
    /// The program behaves differently.
    Miscompiled,
    /// An analysis claimed what a run disproved.
    FalseClaim,
    /// Printed text was refused, or read back as something else.
    RoundTrip,
}

impl FailureKind {
    pub(crate) fn because(self, message: impl ToString) -> Failure {
        Failure { kind: self, message: message.to_string() }
    }
}

impl Property {
    /// Checks the property on one case, and counts what that exercised.
    ///
    /// # Errors
    /// If it does not hold. A panic is caught, unless the panic hook aborts as libFuzzer's does.
    pub fn check(self, case: &Case, tally: &mut Tally) -> Result<(), Failure> {
        tally.programs += 1;
        catching(|| match self {
            Self::Passes => passes::check(case, u64::MAX, tally),
            Self::Analyses => analyses::check(case, tally),
            #[cfg(feature = "native")]
            Self::Native => native::check(case, tally),
        })
    }
}

pub(crate) fn catching<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(FailureKind::Panic.because(format!("panicked: {}", text.unwrap_or("without a message"))))
    })
}
