//! What can go wrong in reading and in writing.

/// Why the input was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ReadError {
    /// The byte offset in the input.
    pub offset: usize,
    /// What is wrong there.
    pub message: String,
}

impl ReadError {
    #[cold]
    pub(crate) fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, message: message.into() }
    }
}

/// Why a module could not be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WriteError {
    /// The output failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The function of this name holds a payload that is not in the given [`Source`](crate::Source).
    #[error("@{0} has an operation, type or constant that cannot be written as LLVM IR")]
    Foreign(String),
}

pub(crate) type Result<T, E = ReadError> = std::result::Result<T, E>;
